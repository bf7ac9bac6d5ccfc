"""Runs whose writes are thrown away, with no sandbox."""

import os
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.sandbox.conftest import processes_with, python
from tests.support.databases import without_landlock
from tests.support.project import ann, project, until
from windtunnel import landlock
from windtunnel.core.errors import UsageError
from windtunnel.sandbox import mirror_plan
from windtunnel.sandbox.launch import Launch
from windtunnel.sandbox.mirror import discard_idle

__all__ = ["ann", "project"]

needs_landlock = pytest.mark.skipif(landlock.abi() < landlock.TCP, reason="needs Landlock ABI 4")


@pytest.fixture(params=["landlock", "no landlock"])
def any_kernel(request, monkeypatch):
    if request.param == "no landlock":
        without_landlock(monkeypatch)
    elif landlock.abi() < landlock.WRITES:
        pytest.skip("needs Landlock")


@pytest.fixture
def run(home, listener):
    def run(*command, status=0, **options):
        launch = Launch(command, throw_away=True, **{"local": frozenset(), **options})
        with launch.session(listener) as session:
            ending = session.run(launch, lambda: None)
            ending.files = session.changes.outcome(())
        assert ending.exit_status == status, ending.errors
        return ending

    yield run
    discard_idle()


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def contents(folder):
    return {each: each.is_file() and each.read_bytes() for each in folder.rglob("*")}


def test_each_run_starts_from_the_real_files_and_leaves_them(any_kernel, run, home):
    write({"inbox/1.txt": "one\n", "ledger.csv": "old\n", "notes/a.txt": "a\n", "same.txt": "x"})
    before = contents(home)
    script = """ls . inbox; cat ledger.csv notes/a.txt
        rm inbox/1.txt; echo new >>ledger.csv; echo hi >made.txt
        rm -r notes; ln -s /nowhere notes; mkdir -p deep/er; chmod 0 deep; echo $PWD/made.txt
        test ! -e ~/.agent && mkdir ~/.agent && test ! -e $TMPDIR/lock && touch $TMPDIR/lock"""
    first, second = run("sh", "-c", script), run("sh", "-c", script, same_files=True)
    assert first.output == second.output and first.output.endswith(f"old\na\n{home}/project/made.txt\n")
    assert first.files == second.files == {"ledger.csv": "old\nnew\n", "made.txt": "hi\n"}
    assert contents(home) == before
    write({"same.txt": "y"})  # as a --reset does
    assert run("cat", "same.txt").output == "y"


def test_no_spelling_of_a_path_leads_a_write_to_the_real_file(any_kernel, run, home, monkeypatch):
    project = home / "project"
    write({"data.txt": "real\n", ".env": f"DATA={project}/data.txt\n"})
    os.link("data.txt", "hard.txt")
    Path("absolute").symlink_to(project / "data.txt")
    Path("roundabout").symlink_to("../project/data.txt")
    Path("outside").symlink_to("../other")
    (home / "alias").symlink_to(project)
    monkeypatch.setenv("URL", f"sqlite:///{project}/data.txt")
    monkeypatch.setenv("SITE", f"https://example.test{project}")
    before = contents(home)
    script = f"""set -e; . ./.env; read piped
        for each in {project}/data.txt {home}/alias/data.txt "${{1#--out=}}" "${{2#-o}}" \\
            "${{URL#sqlite:///}}" $DATA $GIVEN $piped absolute roundabout ~/project/data.txt ../alias/data.txt
        do printf + >>$each; done
        echo x >hard.txt; echo x >outside/plan.txt; cat data.txt; echo $SITE"""
    data = f"{project}/data.txt"
    ending = run(
        "sh",
        "-c",
        script,
        "sh",
        f"--out={data}",
        f"-o{data}",
        env={"GIVEN": data},
        stdin=f"{data}\n".encode(),
    )
    assert ending.output == f"real\n{'+' * 12}https://example.test{project}\n"
    assert contents(home) == before


def test_paths_that_python_code_spells_out_lead_to_the_copy(any_kernel, run, home):
    scratch = Path(f"/tmp/windtunnel-test-{os.urandom(4).hex()}.txt")
    with closing(sqlite3.connect("state.db")) as db:
        db.execute("create table handled(id)")
    agent = f"""
import pathlib, shutil, sqlite3
here = pathlib.Path({str(home / "project")!r})
with sqlite3.connect(here / "state.db") as db:
    db.execute("insert into handled values (1)")
(here / "a/b").mkdir(parents=True)
open({str(scratch)!r}, "a").write("done")
shutil.copy2({str(scratch)!r}, here / "result.txt")
shutil.rmtree(here / "a")
print(db.execute("select count(*) from handled").fetchone())
"""
    write({"agent.py": agent})
    before = contents(home)
    for _ in range(2):
        ending = run(sys.executable, "agent.py")
        assert (ending.output, ending.files) == ("(1,)\n", {"result.txt": "done"})
    assert contents(home) == before and not scratch.exists()


@pytest.mark.parametrize(
    "act",
    ["open(path, 'a')", "os.remove(path)", "sqlite3.connect(path + '.db').execute('create table t(a)')"],
)
def test_python_may_not_write_outside_the_copy(any_kernel, run, home, act, monkeypatch):
    write({"node_modules/left-pad/index.js": "real"})
    before = contents(home)
    ending = run(*python(f"import os, sqlite3; path = 'node_modules/left-pad/index.js'; {act}"), status=1)
    assert "--mount" in ending.problems[0].message
    assert contents(home) == before


def test_paths_that_a_named_script_spells_out_lead_to_the_copy(any_kernel, run, home):
    scratch = Path(f"/tmp/windtunnel-test-{os.urandom(4).hex()}.txt")
    write({"agent.sh": f"echo a >>{scratch}; cp {scratch} {home}/project/result.txt"})
    before = contents(home)
    assert [run("sh", "agent.sh").files["result.txt"] for _ in range(2)] == ["a\n", "a\n"]
    assert contents(home) == before and not scratch.exists()


@needs_landlock
def test_the_kernel_refuses_any_program_a_write_outside_the_copy(run, home):
    write({"agent.sh": f"cat ../other/plan.txt; echo x >{home}/notes.txt; rm ../other/plan.txt"})
    before = contents(home)
    assert run("sh", "agent.sh", status=1).output == "canary-in-home"
    assert contents(home) == before


def test_named_and_mounted_folders_are_copied_too(any_kernel, run, home):
    write({home / "queue/1.txt": "one", home / ".agent/seen": "none\n"})
    before = contents(home)
    script = 'echo x >"$0"; rm ../queue/1.txt; echo t1 >>~/.agent/seen; cat ~/.agent/seen'
    ending = run("sh", "-c", script, str(home / "other/plan.txt"), mounts=(home / "queue",))
    assert (ending.output, [*ending.files.values()]) == ("none\nt1\n", ["x\n"])
    assert contents(home) == before


@pytest.mark.parametrize("folder", [".", "../tree"])
def test_git_has_its_history_and_commits_to_the_copy(any_kernel, run, home, program, folder):
    git = f"{program('git')} -c user.name=a -c user.email=a@example.test"
    start = f"{git} init -q && {git} commit -q --allow-empty -m first && {git} worktree add -q ../tree"
    subprocess.run(start, shell=True, check=True)
    before = contents(home)
    script = f"echo a >a; {git} add a; {git} commit -qm second; {git} gc -q; {git} log --format=%s"
    assert run("sh", "-c", script, cwd=folder).output == "second\nfirst\n"
    assert contents(home) == before


def test_packages_are_not_copied_but_the_projects_own_lead_to_the_copy(any_kernel, run, home):
    write({"node_modules/big/index.js": "big", "packages/mine/data.txt": "real"})
    Path("node_modules/@me").mkdir()
    Path("node_modules/@me/mine").symlink_to("../../packages/mine")
    before = contents(home)
    script = "set -e; cd node_modules; test -L big; mkdir .cache; echo x >@me/mine/data.txt; cat big/index.js"
    ending = run("sh", "-c", script)
    assert (ending.output, ending.files) == ("big", {"packages/mine/data.txt": "x\n"})
    assert contents(home) == before


def test_an_editable_install_imports_the_copy(run, home):
    write({"src/mine/__init__.py": "import os; print(os.path.relpath(__file__))"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], check=True)
    (next(Path(".venv/lib").glob("*/site-packages")) / "mine.pth").write_text(f"{home}/project/src\n")
    assert run(".venv/bin/python", "-c", "import mine").output == "src/mine/__init__.py\n"


def test_a_folder_too_large_to_copy_is_refused(run, monkeypatch):
    monkeypatch.setattr(mirror_plan, "MAX_COPIED_BYTES", 1000)
    write({"large.txt": "x" * 2000})
    with pytest.raises(UsageError, match="smaller folder"):
        run("true")


@needs_landlock
def test_a_client_that_goes_round_us_reaches_only_the_ports_that_are_named(run):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        client = (
            sys.executable,
            "-I",
            "-S",
            "-c",
            f"import socket; socket.socket().connect(('127.0.0.1', {port}))",
        )
        assert "--local" in run(*client, status=1).problems[0].message
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
        run(*client, local=frozenset({port}))
        server.accept()[0].close()


OWN_SERVERS = {
    "python": """
import socket, sys
port = int(sys.argv[1])
assert not port or socket.socket().connect_ex(("127.0.0.1", port)) == 111
server = socket.create_server(("127.0.0.1", port))
client = socket.create_connection(server.getsockname())
server.accept()[0].sendall(b"hello")
print(client.recv(5).decode())
""",
    "node": """
const get = (port) => fetch(`http://127.0.0.1:${port}/`).then((reply) => reply.text());
const port = Number(process.argv[2]);
(port ? get(port) : Promise.reject({ cause: { code: 'ECONNREFUSED' } })).catch((error) => {
  require('assert').equal(error.cause.code, 'ECONNREFUSED');
  const server = require('http').createServer((_, reply) => reply.end('hello'));
  server.listen(port, '127.0.0.1', () =>
    get(server.address().port).then((text) => (console.log(text), process.exit())));
});
""",
}


@needs_landlock
@pytest.mark.parametrize("port", [0, 20000 + os.getpid() % 10000], ids=["any port", "a fixed port"])
@pytest.mark.parametrize("language", OWN_SERVERS)
def test_an_agent_reaches_its_own_server(run, gateway, program, language, port):
    write({"agent": OWN_SERVERS[language]})
    assert (
        run(sys.executable if language == "python" else program("node"), "agent", str(port)).output
        == "hello\n"
    )
    assert gateway.problems == []


@pytest.fixture(params=["none", "bwrap"])
def kind(request):
    if request.param == "bwrap":
        request.getfixturevalue("working_bwrap")
    return request.param


REFUND = """
from urllib.request import Request, urlopen
urlopen(Request("http://api.stripe.com/v1/charges/ch_1", None, {"Authorization": "Bearer sk_test_x"}))
open("ledger.csv", "a").write("refunded\\n")
"""


@pytest.mark.slow
def test_a_run_with_faults_is_a_rehearsal_unless_its_writes_are_asked_for(project, kind):
    ledger = project.folder / "ledger.csv"
    write({project.folder / "refund.py": REFUND, ledger: ""})
    line = f"windtunnel run --sandbox {kind} --output ledger.csv --check 'grep -q refunded ledger.csv'"
    fault = "--fault 'slow=0.01@stripe.*'"
    for options in (fault, "--discard-writes"):
        assert "--keep-writes" in project.run(f"{line} {options} -- python refund.py", 0)
        assert ledger.read_text() == ""
    assert "rehearsal" not in project.run(f"{line} --compare --keep-writes -- python refund.py", 0)
    assert ledger.read_text() == "refunded\n"


@pytest.mark.slow
@pytest.mark.parametrize("job", ["run", "trials --jobs 1", "trials --jobs 2"])
def test_a_kill_leaves_no_agent_no_folder_and_no_change(project, kind, job, tmp_path_factory):
    temporary, mark = tmp_path_factory.mktemp("temporary"), f"{os.getpid()}.{len(job)}"
    write({project.folder / "out.txt": "real"})
    agent = (
        f"setsid sleep 9{mark} & sleep 8{mark}"
        if job == "run"
        else f"echo x >out.txt; setsid sleep 9{mark} & wait"
    )
    write({project.folder / "agent.sh": agent})
    with project.start(f"env TMPDIR={temporary} windtunnel {job} --sandbox {kind} -- sh agent.sh") as process:
        until(lambda: processes_with(f"sleep\x009{mark}"))
        process.send_signal(signal.SIGKILL)
    until(lambda: not processes_with(mark) and not processes_with(str(temporary)))
    until(lambda: not list(temporary.iterdir()))
    assert (project.folder / "out.txt").read_text() == "real"


def built(path):
    """For a shell: a path that no rewriting finds."""
    return f"$(echo {str(path).replace('/', '@')} | tr @ /)"


def test_python_changes_no_real_files_mode_or_times(any_kernel, run, home):
    (real := home / "other/plan.txt").chmod(0o644)
    before = real.stat()
    agent = f"""import os
path = {str(real)[::-1]!r}[::-1]
for change in (lambda: os.chmod(path, 0), lambda: os.utime(path, (0, 0)), lambda: os.chown(path, -1, -1)):
    try: change()
    except PermissionError: print("refused")
open("own", "w").close(); os.chmod("own", 0o600); os.utime("own")"""
    assert run(*python(agent)).output.split() == ["refused"] * 3
    assert real.stat().st_ctime_ns == before.st_ctime_ns


@pytest.mark.parametrize(
    ("change", "said"),
    [("chmod 600", "went from mode 644 to 600"), ("touch -t 200101010000", "another time")],
)
def test_another_program_that_does_so_ends_the_job(any_kernel, run, home, change, said):
    write({"ledger.csv": "old\n"})
    os.chmod("ledger.csv", 0o644)
    with pytest.raises(UsageError, match=f"ledger.csv .*{said}"):
        run("sh", "-c", f"{change} {built(home / 'project/ledger.csv')}")


def test_without_landlock_a_write_to_a_real_file_ends_the_job(run, home, monkeypatch):
    without_landlock(monkeypatch)
    write({"ledger.csv": "old\n", "inbox/1.txt": "one\n"})
    script = f"cd {built(home / 'project')}; echo new >>ledger.csv; mv inbox/1.txt inbox/2.txt; echo >a.log"
    with pytest.raises(UsageError) as stopped:
        run("sh", "-c", script)
    changes = [line.partition("project/")[2] for line in str(stopped.value).splitlines()[1:-1]]
    assert changes == [
        "inbox/1.txt was deleted",
        "inbox/2.txt was made",
        "ledger.csv was written to (it had 4 bytes)",
    ]


def test_what_we_write_during_a_run_is_not_blamed_on_the_agent(home, listener, monkeypatch):
    without_landlock(monkeypatch)
    launch = Launch(
        ("sh", "-c", f"until test -e {built(home / 'project/answers')}; do sleep .01; done"), throw_away=True
    )
    with launch.session(listener) as session:
        assert session.run(launch, lambda: write({"answers/1.json": "{}"})).exit_status == 0
    discard_idle()
