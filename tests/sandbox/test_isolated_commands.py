"""The sandbox as the command line offers it."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.sandbox.conftest import OLD_BUBBLEWRAP, processes_with
from tests.support.gateway import eventually, output_of
from tests.support.machines import SNAPSHOTS
from windtunnel.sandbox import network
from windtunnel.sandbox.choice import choose
from windtunnel.sandbox.container import Container
from windtunnel.sandbox.view import Mount

pytestmark = pytest.mark.slow

WINDTUNNEL = [sys.executable, "-m", "windtunnel"]
CUSTOMERS = 'busybox wget -qO- --header "Authorization: Bearer x" http://api.stripe.com/v1/customers/cus_ann'


def windtunnel(line, *command, **variables):
    done = subprocess.run(
        [*WINDTUNNEL, *shlex.split(line), *command],
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
    )
    assert "Traceback" not in done.stderr
    return done


def test_an_isolated_hunt_notices_a_file_that_was_not_written_and_leaves_none(bwrap):
    Path("windtunnel.toml").write_text('[stripe]\ncustomers = [{ id = "cus_ann" }]')
    agent = f"reply=$({CUSTOMERS}) && echo done > report.txt; date > agent.log; true"
    done = windtunnel("hunt --budget 2 --jobs 2 --json r.json -- sh -c", agent)
    finding = json.loads(Path("r.json").read_text())["findings"][0]
    assert (finding["verdict"], "without writing report.txt" in finding["summary"]) == ("silent", True)
    assert "not sandboxed" not in done.stderr
    assert sorted(os.listdir()) == ["r.json", "windtunnel.toml"]
    assert "without writing report.txt" in windtunnel(finding["replay"].partition(" ")[2]).stderr


@pytest.mark.parametrize("sandbox", ["bwrap", "none"])
def test_a_named_variable_is_passed_as_it_is(bwrap, sandbox):
    Path(".env").write_text("DB_PASSWORD=from-the-file\n")
    line = f"run --sandbox {sandbox} --env DB_PASSWORD --env A_TOKEN=given-here -- printenv"
    done = windtunnel(f"{line} DB_PASSWORD A_TOKEN B_TOKEN", B_TOKEN="stays-hidden")
    assert done.stdout.split()[:2] == ["from-the-file", "given-here"]
    assert "stays-hidden" not in done.stdout


def test_auto_falls_back_and_says_why_but_a_named_sandbox_does_not(home, tmp_path):
    (broken := tmp_path / "bwrap").write_text(
        '#!/bin/sh\n[ "$1" = --version ] && echo bubblewrap 0.9.0 && exit\n'
        "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1"
    )
    broken.chmod(0o755)
    path = f"{tmp_path}:{os.environ['PATH']}"
    fell_back = windtunnel("run -- touch ran", PATH=path)
    (line,) = [each for each in fell_back.stderr.splitlines() if "not sandboxed" in each]
    assert (fell_back.returncode, "uid map: Permission denied" in line) == (0, True)
    os.remove("ran")
    refused = windtunnel("run --sandbox bwrap -- touch ran", PATH=path)
    assert (refused.returncode, "namespaces" in refused.stderr, os.listdir()) == (2, True, [])


def test_doctor_says_what_works_and_how_to_mend_the_rest(bwrap):
    done = windtunnel("doctor", WINDTUNNEL_ENGINE="no-such-engine", XDG_CACHE_HOME=SNAPSHOTS)
    assert (done.returncode, "auto sandboxes the agent" in done.stdout) == (0, True)
    bare = windtunnel("doctor", PATH="/nowhere").stdout
    assert all(each in bare for each in ("apt install bubblewrap", "apt install podman", "not sandboxed"))
    assert "apt install qemu-system-x86" in bare


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("--sandbox container -- true", "needs --image"),
        ("--image localhost/absent -- true", "podman pull localhost/absent"),
        ("--image IMAGE -- python agent.py", "has no such program"),
        ("--sandbox bwrap -- ./no-interpreter", "cannot run './no-interpreter' in the sandbox"),
        ("--mount .. -- true", "a whole home"),
        ("--env NO_SUCH_NAME -- true", "there is no such variable"),
    ],
)
def test_a_mistake_exits_2_with_the_remedy(bwrap, image, line, said):
    Path("no-interpreter").write_text("#!/no/such/interpreter\n")
    os.chmod("no-interpreter", 0o755)
    done = windtunnel(f"run {line.replace('IMAGE', image)}")
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize("sandbox", ["bwrap", "container"])
def test_nothing_outlives_windtunnel_when_it_is_killed(bwrap, tmp_path, request, sandbox):
    options = ["--image", request.getfixturevalue("image")] if sandbox == "container" else []
    stray = f"601.{os.getpid()}"
    script = f"env -i setsid sleep {stray} & echo started; sleep {stray}"
    (temporary := tmp_path / "t").mkdir()
    with subprocess.Popen(
        [*WINDTUNNEL, "run", "--sandbox", sandbox, *options, "--", "sh", "-c", script],
        env={**os.environ, "TMPDIR": str(temporary)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
    ) as process:
        assert process.stdout.readline() == b"started\n"
        process.send_signal(signal.SIGKILL)
    eventually(lambda: not processes_with(stray))
    eventually(lambda: not list(temporary.glob("windtunnel-run-*")))


def test_a_container_that_we_may_not_enter_is_served_from_within(image, home, listener, gateway, monkeypatch):
    """As under Docker's daemon. This machine's Python stands in for the image's."""
    if not os.path.exists("/usr/bin/python3"):
        pytest.skip("needs /usr/bin/python3")

    def refuse(self, pid):
        raise network.CannotJoin("Operation not permitted")

    def with_python(engine, spawn, start=Container.start):
        spawn.view.show("/usr")
        spawn.view.mount(Mount(Path("/usr/bin/python3").resolve(), Path("/bin/python3")))
        for folder in filter(os.path.exists, ("/lib", "/lib64")):
            spawn.view.mount(Mount(Path(folder).resolve(), Path(folder)))
        return start(engine, spawn)

    monkeypatch.setattr(network.Network, "join", refuse)
    monkeypatch.setattr(Container, "start", with_python)
    output_of(
        listener, "wget", "-qO-", "http://api.example.test/", sandbox=choose("container", image).sandbox
    )
    assert gateway.urls == ["http://api.example.test/"]


@pytest.mark.parametrize("bubblewrap", ["", f"{OLD_BUBBLEWRAP}:"])
def test_an_ordinary_user_is_isolated_too(bwrap, program, bubblewrap):
    if os.getuid() != 0:
        pytest.skip("the other tests have been run as an ordinary user")
    # In a mount namespace of its own, the folders above this interpreter and checkout are open to all.
    needed = {Path(sys.base_prefix), Path(sys.prefix), Path(network.__file__).parents[2]}
    closed = {above for each in needed for above in each.parents if not above.stat().st_mode & 0o001}
    steps = ["mount -t tmpfs none /mnt", "mkdir /mnt/work", "chown 65534 /mnt/work", "cd /mnt/work"]
    steps += [f"mkdir /mnt/{n} && mount --bind {each} /mnt/{n}" for n, each in enumerate(needed)]
    steps += [f"mount -t tmpfs -o mode=755 none {each}" for each in sorted(closed)]
    steps += [f"mkdir -p {each} && mount --bind /mnt/{n} {each}" for n, each in enumerate(needed)]
    become = f"{program('setpriv')} --reuid 65534 --regid 65534 --clear-groups"
    agent = f"id -u && echo x > file && {CUSTOMERS.removesuffix('/cus_ann')}?limit=1 > /dev/null"
    short = "--budget", "1", "--allow", "plans-left"
    hunt = shlex.join([*WINDTUNNEL, "hunt", "--sandbox", "bwrap", *short, "--", "sh", "-c", agent])
    script = " && ".join([*steps, f"{become} {hunt}", 'test -z "$(ls -A)"'])
    variables = {"PATH": f"{bubblewrap}/usr/bin:/bin", "HOME": "/nonexistent"}
    done = subprocess.run(
        ["unshare", "-m", "sh", "-c", script], env=variables, capture_output=True, text=True
    )
    assert (done.returncode, "65534" in done.stdout) == (0, True), done.stdout + done.stderr


POST = "curl -fsS -m 10 -d a=1 http://hooks.example.test:9000/notify"
CHAT = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hi"}]})
RECORDED = {
    "request": {"method": "GET", "url": "http://old.example.test:9002/a", "headers": []},
    "response": {"status": 200, "headers": [], "content": {"mimeType": "text/plain", "text": "recorded"}},
}
NAMED_PORTS = {
    "route": ('[[routes]]\nhost = "hooks.example.test:9000"\nto = "capture"\nreply = { ok = 7 }', POST, "7"),
    "own service": (
        '[services.shop]\nhost = "shop.example.test:9001"\n'
        '[services.shop.orders]\npath = "/orders"\nrecords = [{ id = "order_1" }]',
        "curl -fsS -m 10 http://shop.example.test:9001/orders",
        "order_1",
    ),
    "cassette": ('[cassettes]\nfiles = ["old.har"]', "curl -fsS http://old.example.test:9002/a", "recorded"),
    "model": (
        '[model]\nhosts = ["llm.example.test:9003"]\nturns = [{ text = "scripted" }]',
        f"curl -fsS -m 10 --json '{CHAT}' http://llm.example.test:9003/v1/chat/completions",
        "scripted",
    ),
    "smtp": (
        "[smtp]\nports = [9004]",
        "echo Hi | curl -fsS -m 10 -T - --mail-from a@x.test --mail-rcpt b@x.test "
        "smtp://mail.example.test:9004 && echo sent",
        "sent",
    ),
}


@pytest.mark.parametrize("named_by", NAMED_PORTS)
def test_a_port_that_the_world_file_names_is_served(bwrap, program, named_by):
    program("curl")
    world, agent, answer = NAMED_PORTS[named_by]
    Path("windtunnel.toml").write_text(world)
    Path("old.har").write_text(json.dumps({"log": {"version": "1.2", "entries": [RECORDED]}}))
    done = windtunnel("run --sandbox bwrap -- sh -c", agent)
    assert (done.returncode, answer in done.stdout) == (0, True), done.stderr
