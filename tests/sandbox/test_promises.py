"""One suite for every kind of sandbox: bubblewrap, the container and the microVM."""

import os
from pathlib import Path

import pytest

from tests.sandbox.conftest import processes_with
from tests.sandbox.test_isolated_files import LOOK_EVERYWHERE, write
from tests.support.gateway import output_of, real_server, run
from windtunnel.core.errors import UsageError
from windtunnel.sandbox.launch import Launch

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("throw_away", [False, True])
def test_no_canary_is_visible_and_settings_are(any_sandbox, listener, home, monkeypatch, throw_away):
    monkeypatch.setenv("CRM_TOKEN", "canary-in-environment")
    write(".env", "# OLD_KEY=canary-in-comment\nDB_PASSWORD='canary-in-dotenv'\nGREETING=\"good day\"\n")
    write("deploy/.env.production", "API_KEY=canary-further-down\nLINE='use ${API_KEY} ${CRM_TOKEN}'")
    write("local.env", "PLAIN=canary-plainly-named\nDB=postgres://me:canary-in-url@localhost/db\n")
    monkeypatch.setenv("PLAIN", "canary-plainly-named")
    monkeypatch.setenv("CRM", "canary-3fA9c21Bd07e44Aa19")
    write(".git/config", '[remote "origin"]\n\turl = https://me:canary-for-git@example.test/x.git\n')
    write(".npmrc", "//registry.example.test/:_authToken=canary-for-npm")
    Path(".env.local").symlink_to(write(home / "vault/keys", "API_KEY=canary-behind-a-link"))
    seen = output_of(
        listener, "sh", write("look.sh", LOOK_EVERYWHERE), sandbox=any_sandbox, throw_away=throw_away
    )
    assert "canary-" not in seen
    assert all(each in seen for each in ("GREETING='good day'", "CRM_TOKEN=", "DB_PASSWORD="))
    assert "canary-in-dotenv" in Path(".env").read_text()


def test_a_single_run_keeps_what_it_writes(any_sandbox, listener, home):
    (home / "reports").mkdir()
    targets = [Path("here.txt"), home / "reports/there.txt", home / "loose.txt"]
    script = 'for file; do echo written > "$file"; done; echo x > ~/unnamed.txt'
    output_of(listener, "sh", "-c", script, "sh", *targets, sandbox=any_sandbox)
    assert [each.read_text() for each in targets] == ["written\n"] * 3
    assert not (home / "unnamed.txt").exists()


def test_a_repeated_run_leaves_nothing_and_its_results_are_its_outcome(any_sandbox, listener):
    write("old.txt", "old\n"), write("gone/file.txt", "old"), write("untouched.txt", "old")
    script = """echo new >> old.txt; rm -r gone; mkdir out logs .cache; ln -s ~/notes.txt link.txt
        echo a > out/page-1.csv; echo b > out/page-2.csv; printf 'x\\0y' > data.db
        touch run.log logs/today.txt .cache/entry token_cache.json job.lock draft.tmp catalog.csv
        touch agentState.json applog.txt by-state.csv r-abcdef.json r-3fa9c1.json
        echo INFO began > notes.txt"""
    launch = Launch(("sh", "-c", script), sandbox=any_sandbox, throw_away=True)
    with launch.session(listener) as session:
        assert session.run(launch, lambda: None).errors == ""
        outcome = session.changes.outcome(apart_from=())
        later = session.run(Launch(("cat", "old.txt"), sandbox=any_sandbox), lambda: None)
    assert outcome == {
        "old.txt": "old\nnew\n",
        "out/page-*.csv": "a\n\nb\n",
        "data.db": "",
        "catalog.csv": "",
        "by-state.csv": "",
        "r-*.json": "\n",
    }
    assert later.output == "old\nnew\n"
    assert sorted(os.listdir()) == ["gone", "old.txt", "untouched.txt"]
    assert Path("old.txt").read_text() == "old\n"


def test_a_command_that_is_killed_starts_again_with_its_files(any_sandbox, listener):
    stray = f"602.{os.getpid()}"
    script = f"echo life >> lives; echo life >> /tmp/lives; cat lives /tmp/lives; sleep {stray}"
    launch = Launch(("sh", "-c", script), sandbox=any_sandbox, throw_away=True)
    printed = bytearray()

    def take(data, errors):
        printed.extend(data)

    with launch.session(listener) as session:
        for lines in (2, 6):
            with session.start(launch) as process:
                assert process.watch(take, lambda n=lines: "up" if printed.count(b"life") == n else None)
                assert process.watch(take, lambda: "still up") == "still up"
            assert processes_with(stray) == []
    assert os.listdir() == []


def test_a_static_client_lands_on_the_listener_by_name_or_address(any_sandbox, listener, gateway, program):
    program("busybox")
    script = "busybox wget -qO- http://api.example.test/a http://203.0.113.9/b; env | grep -i _proxy; true"
    assert "proxy" not in output_of(listener, "sh", "-c", script, sandbox=any_sandbox).lower()
    assert (gateway.urls, gateway.problems) == (["http://api.example.test/a", "http://203.0.113.9/b"], [])


def test_an_unserved_port_is_an_escape_and_a_lookup_is_mentioned(any_sandbox, listener, gateway):
    script = "busybox nc db.example.test 5432; busybox nslookup -type=a idle.example.test"
    run(listener, "sh", "-c", script, sandbox=any_sandbox)
    assert gateway.codes == [("escape", "db.example.test:5432"), ("lookup", "idle.example.test")]
    assert [problem.fatal for problem in gateway.problems] == [True, False]


def test_a_listener_outside_is_reached_only_when_it_is_named(any_sandbox, listener, gateway):
    with real_server() as server:
        fetch = f"busybox wget -qO- http://127.0.0.1:{server.port}/"
        through_the_listener = f"http_proxy=$WINDTUNNEL_URL {fetch}"
        assert (
            run(listener, "sh", "-c", f"{fetch} || {through_the_listener}", sandbox=any_sandbox).exit_status
            == 1
        )
        assert (server.seen, set(gateway.codes)) == ([], {("escape", f"127.0.0.1:{server.port}")})
        assert (
            output_of(listener, "sh", "-c", fetch, sandbox=any_sandbox, local=frozenset({server.port}))
            == "real"
        )


def test_input_output_and_status_pass_and_loopback_is_the_only_device(any_sandbox, listener):
    given = "".join(f"line {number} é\n" for number in range(40_000))  # more than any buffer on the way
    script = "cat; grep -c : /proc/net/dev >&2; hostname >&2; sleep 600 & sh -c 'kill -TERM $$'"
    ending = run(listener, "sh", "-c", script, sandbox=any_sandbox, stdin=given.encode())
    assert (ending.exit_status, ending.errors.split()[:2]) == (143, ["1", "windtunnel"])
    assert ending.output == given


def test_a_program_that_is_not_there_is_refused(any_sandbox, listener):
    with pytest.raises(UsageError, match="no such program"):
        run(listener, "no-such-program", sandbox=any_sandbox)
