"""A forked run against a fresh one. `lib` stands for an installed package, so that a template is cheap."""

import json
import os
import signal
import socket
import subprocess
import sys
import textwrap
import time
from dataclasses import replace
from pathlib import Path

import pytest

from tests.conftest import missing
from tests.sandbox.conftest import processes_with
from tests.shim.test_pythons import PYTHONS, VERSIONS
from windtunnel.agents.command import Command
from windtunnel.agents.experiment import Experiment
from windtunnel.agents.watchdog import Limits
from windtunnel.experiments.chance import FaultRate
from windtunnel.experiments.forking import carried_out
from windtunnel.experiments.hunt import Search, run_hunt
from windtunnel.experiments.trials import Schedule, run_trials
from windtunnel.faults.spec import Fault
from windtunnel.sandbox import restrictions
from windtunnel.sandbox.host import Unsandboxed
from windtunnel.sandbox.launch import Launch
from windtunnel.sandbox.recipe import Forking, entry_point
from windtunnel.workers.spread import Spread
from windtunnel.world.world import world_options

pytestmark = pytest.mark.slow

LIB = """
import os, socket
IMPORTED_IN = os.readlink("/proc/self/ns/pid"), os.getpid()

def is_forked():
    return IMPORTED_IN != (os.readlink("/proc/self/ns/pid"), os.getpid())

def refund(key="", timeout=10):
    with socket.create_connection(("api.stripe.com", 80), timeout) as link:
        link.sendall(
            b"POST /v1/refunds HTTP/1.1\\r\\nHost: api.stripe.com\\r\\nAuthorization: Bearer sk_test_a\\r\\n"
            + (b"Idempotency-Key: %s\\r\\n" % key.encode() if key else b"")
            + b"Content-Type: application/x-www-form-urlencoded\\r\\nContent-Length: 22\\r\\n\\r\\n"
            + b"charge=ch_1&amount=100"
        )
        if link.recv(4096)[9:12] != b"200":
            raise OSError("no refund")
"""
RETRIES = """
import lib
try:
    lib.refund()
except OSError:
    lib.refund()
print("done")
"""


@pytest.fixture
def install(home, tmp_path, monkeypatch):
    (site := tmp_path / "env/site-packages").mkdir(parents=True)
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    Path("world.toml").write_text('[stripe]\ncharges = [{ id = "ch_1", amount = 5000 }]\n')

    def install(name, code):
        (site / f"{name}.py").write_text(textwrap.dedent(code))

    install("lib", LIB)
    return install


@pytest.fixture(params=["sealed", "unsealed"])
def sandbox(request, install):
    return request.getfixturevalue("working_bwrap") if request.param == "sealed" else Unsandboxed()


def experiment_of(code, sandbox=None, command=(sys.executable, "agent.py"), **launch):
    Path("agent.py").write_text(textwrap.dedent(code))
    subject = Command(Launch(tuple(command), sandbox=sandbox or Unsandboxed(), **launch))
    return Experiment(subject, world_options(file=Path("world.toml"))).repeated()


def run(experiment, forking, *faults, seconds=60):
    plan = tuple(map(Fault.parse, faults))
    return carried_out(lambda each: each.run(plan, Limits(seconds)), experiment, forking).ending


def fresh_and_forked(experiment, forks=1):
    with experiment.subject.repeatedly():
        endings = [run(experiment, learning := Forking())]
        assert learning.learnt, (learning, endings)
        for _ in range(forks):
            endings.append(run(experiment, forking := Forking(learning.learnt)))
            assert forking.forked, forking.why_not
    return endings


def test_a_fork_starts_and_ends_as_a_fresh_process_does(sandbox):
    code = """
        import atexit, gzip, lib, os, random, sys, threading, time
        class Last:
            def __del__(self):
                print("finalized")
        last, unflushed = Last(), open(1, "w", closefd=False)
        lib.kept = unflushed
        unflushed.write("unflushed")
        atexit.register(print, "at exit")
        threading.Thread(target=lambda: (threading.main_thread().join(), print("thread"))).start()
        random.seed(42)
        print(__name__, sys.stdin.read(), random.random(), sorted(os.listdir("/proc/self/fd"))[:3])
        print(sys.argv, len(os.environ), os.getcwd(), sys.path)
        print([line for line in open("/proc/self/status") if line.startswith(("Cap", "NoNew", "Sig", "Uid"))
               if not line.startswith("SigQ")])
        lib.refund()
        raise ValueError("the end")
    """
    fresh, forked = fresh_and_forked(
        experiment_of(code, sandbox, [sys.executable, "agent.py", "x"], stdin=b"in")
    )
    assert (forked.exit_status, forked.output, forked.errors) == (1, fresh.output, fresh.errors)
    for words in ("finalized", "unflushed", "at exit", "thread", "__main__ in "):
        assert words in forked.output


@pytest.mark.parametrize(("end", "status"), [("raise SystemExit(7)", 7), ("os.kill(os.getpid(), 15)", 143)])
def test_exit_codes_and_signals(sandbox, end, status):
    endings = fresh_and_forked(experiment_of(f"import lib, os; {end}", sandbox))
    assert [each.exit_status for each in endings] == [status, status]


def test_no_run_sees_the_files_memory_or_draws_of_another(sandbox, install):
    install("dice", "import random; loose, fixed = random.Random(), random.Random(1)")
    code = """
        import dice, json, lib, numpy.random, os, random, tempfile
        files = ["left", os.path.join(tempfile.gettempdir(), "left-by-a-fork"), os.path.expanduser("~/left")]
        seen = [*filter(os.path.exists, files), *vars(lib).get("left", []), *os.environ.get("LEFT", "")]
        lib.left = os.environ["LEFT"] = "x"
        for each in files:
            open(each, "w").close()
        draws = random.random(), dice.loose.random(), numpy.random.random()
        descriptors = len(os.listdir("/proc/self/fd"))
        print(json.dumps([lib.is_forked(), seen, dice.fixed.random(), descriptors, draws]))
    """
    fresh, *forks = (json.loads(each.output) for each in fresh_and_forked(experiment_of(code, sandbox), 2))
    assert [each[:4] for each in forks] == [[True, [], fresh[2], 4]] * 2
    assert len({draw for each in (fresh, *forks) for draw in each[4]}) == 9
    assert not os.path.exists("left")


def test_a_fork_is_as_confined_as_a_fresh_run(sandbox, home):
    if not sandbox.isolated and not restrictions.refuses_connections():
        pytest.skip("needs Landlock for TCP")
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"""
            import _socket, lib, subprocess
            subprocess.run(["sh", "-c", "echo changed >{home}/notes.txt"])
            print(_socket.socket().connect_ex(("127.0.0.1", {server.getsockname()[1]})) != 0)
        """
        endings = fresh_and_forked(experiment_of(code, sandbox))
    assert [each.output for each in endings] == ["True\n"] * 2
    assert (home / "notes.txt").read_text() == "canary-in-home"


def test_a_hang_is_seen_and_nothing_outlives_a_fork(sandbox, tmp_path):
    code = """
        import lib, os, signal
        if not os.fork():
            os.setsid()
            os._exit(0) if os.fork() else signal.pause()
        lib.refund(timeout=None)
    """
    experiment = experiment_of(code, sandbox, [sys.executable, "agent.py", mark := os.urandom(8).hex()])
    with experiment.subject.repeatedly():
        run(experiment, learning := Forking())
        ending = run(experiment, forking := Forking(learning.learnt), "timeout@stripe.refunds.create")
    assert (forking.forked, ending.stopped) == (True, "hung")
    wait_until(lambda: not processes_with(mark))


@pytest.mark.parametrize("command", [[sys.executable, "-m", "uvicorn"], ["uvicorn"], ["flask"]])
def test_a_server_is_a_library_and_not_the_agent(command):
    assert entry_point([*command, "app:app"], Path(), os.path.dirname(sys.executable)) == []


@pytest.mark.parametrize("how", ["module", "console script"])
def test_an_installed_agent_is_not_in_the_template(install, how):
    install(
        "tool",
        "import lib\nforked = lib.is_forked()\ndef main():\n    print(forked)\n__name__ == 'tool' or main()",
    )
    Path("tool").write_text(f"#!{sys.executable}\nimport sys\nfrom tool import main\nsys.exit(main())\n")
    Path("tool").chmod(0o755)
    command = [sys.executable, "-m", "tool"] if how == "module" else ["./tool"]
    assert [each.output for each in fresh_and_forked(experiment_of("", None, command))] == [
        "False\n",
        "True\n",
    ]


@pytest.mark.parametrize(
    ("before", "module", "why"),
    [
        ("os.environ['MODE'] = 'x'", "import os; MODE = os.getenv('MODE')", "sets MODE"),
        ("import lib; lib.IMPORTED_IN = 0", "import lib, v2.a, v2.b; USED = lib.IMPORTED_IN", "sets lib."),
        ("import logging; logging.basicConfig()", "import logging; logging.debug('')", "configures logging"),
        (
            "import logging; logging.basicConfig(level=10)",
            "import logging; LOUD = logging.getLogger('odd').isEnabledFor(10)",
            "configures logging",
        ),
        ("import logging.config; logging.basicConfig()", "", "configures logging"),
        ("import socket; socket.create_connection = print", "", "patches socket.create_connection"),
        ("sys.modules['json'] = type(sys)('stub')", "", "patches sys.modules['json']"),
        ("sys.path.insert(0, os.environ['PYTHONPATH'].split(':')[1] + '/v2')", "", "sys.path"),
        ("open('helper.py', 'w').close()", "import helper", "the agent's own code"),
        ("import random; random.seed(1)", "import random; random.random()", "draws from random"),
        ("import random", "import random; random.seed(1)", "draws from random"),
        ("", "import os; KEY = os.urandom(16).hex()", "random value"),
        ("", "import _thread, time; _thread.start_new_thread(time.sleep, (99,)); time.sleep(.05)", "thread"),
        ("", "kept = open(__file__)", "keeps a file open"),
        ("", "open('made', 'w').close()", "writes a file"),
        ("", "KEY = open('world.toml').read()", "reads world.toml"),
        ("", "import lib; lib.refund()", "uses the network"),
        ("", "print('hello')", "prints"),
    ],
)
def test_what_a_template_would_change_starts_afresh(install, tmp_path, before, module, why):
    (tmp_path / "env/site-packages/v2").mkdir()
    install("v2/odd", "") if why == "sys.path" else None
    for name, code in {"odd": module, "v2/a": "", "v2/b": ""}.items():
        install(name, code)
    experiment = experiment_of(f"import os, sys\n{before}\nimport odd\nprint(getattr(odd, 'KEY', 'fine'))")
    with experiment.subject.repeatedly():
        endings = [run(experiment, forking := Forking())]
        if not forking.why_not:
            endings.append(run(experiment, forking := Forking(forking.learnt)))
    assert why in forking.why_not and not forking.forked
    assert {each.exit_status for each in endings} == {0}


def test_what_is_imported_after_a_monkey_patch_is_not_in_the_template(install):
    code = "from gevent import monkey; monkey.patch_all(); import lib; lib.refund(); print(lib.is_forked())"
    experiment = experiment_of(code)
    with experiment.subject.repeatedly():
        endings = [run(experiment, learning := Forking()), run(experiment, Forking(learning.learnt))]
    assert [(each.output, each.errors) for each in endings] == [("False\n", "")] * 2


def test_a_draw_that_nobody_has_seeded_is_no_obstacle(install):
    install("lib", LIB + "import random; FIRST_ID = random.getrandbits(24)")
    experiment = experiment_of("import random, lib; print(lib.is_forked())")
    with experiment.subject.repeatedly():
        run(experiment, learning := Forking())
        assert run(experiment, Forking(learning.learnt)).output == "True\n"


def test_logging_that_no_import_uses_is_no_obstacle(install):
    install("lib", LIB + "import logging; log = logging.getLogger('lib'); log.debug('loading')")
    code = "import logging; logging.basicConfig(level=20); import lib; lib.log.info(lib.is_forked())"
    assert [each.errors for each in fresh_and_forked(experiment_of(code))] == [
        "INFO:lib:False\n",
        "INFO:lib:True\n",
    ]


def test_a_setting_that_no_import_reads_is_no_obstacle(install):
    install("late", "import lib\nclass Options:\n    LIMIT = 1\ndef limit():\n    return lib.LIMIT")
    install("lib", LIB + "LIMIT = 1")
    code = "import lib; lib.LIMIT = 2; import late; print(late.limit())"
    assert fresh_and_forked(experiment_of(code))[1].output == "2\n"
    code = "import os; os.environ['MY_MODE'] = 'x'; import lib; print(lib.is_forked())"
    assert fresh_and_forked(experiment_of(code))[1].output == "True\n"


@pytest.mark.parametrize("version", [VERSIONS[0], VERSIONS[-1]])
def test_the_oldest_and_the_newest_python_fork(install, version):
    if not (python := PYTHONS / version / "bin/python").exists():
        missing(f"Python {version}; see .ci/setup.d")
    experiment = experiment_of(
        "import lib; lib.refund(); print(lib.is_forked())", None, [str(python), "agent.py"]
    )
    assert [(each.output, each.errors) for each in fresh_and_forked(experiment)] == [
        ("False\n", ""),
        ("True\n", ""),
    ]


def test_the_standard_library_alone_gets_no_template(install):
    experiment = experiment_of("import json")
    with experiment.subject.repeatedly():
        run(experiment, learning := Forking())
    assert learning == Forking()


def test_a_service_that_never_exits_can_be_forked(sandbox, listener):
    Path("serve.py").write_text("import lib, signal; print(lib.is_forked(), end=''); signal.pause()")

    def first_words(forking):
        said, launch = (
            [],
            Launch((sys.executable, "serve.py"), sandbox=sandbox, throw_away=True, forking=forking),
        )
        with launch.session(listener) as session, session.start(launch) as process:
            process.watch(lambda data, _: said.append(data), lambda: "up" if said else None)
            assert process.is_running
        return said[0]

    with Command(Launch(())).repeatedly():
        assert first_words(learning := Forking()) == b"False"
        assert first_words(Forking(learning.learnt)) == b"True"


def test_a_template_that_dies_is_replaced(sandbox):
    code = "import lib; print(lib.is_forked())"
    experiment = experiment_of(code, sandbox, [sys.executable, "agent.py", mark := os.urandom(8).hex()])
    with experiment.subject.repeatedly():
        run(experiment, learning := Forking())
        run(experiment, Forking(learning.learnt))
        templates = processes_with(mark)
        assert templates
        for pid in templates:
            os.kill(pid, signal.SIGKILL)
        assert run(experiment, Forking(learning.learnt)).output == "True\n"


def test_a_run_whose_parent_dies_is_made_again(install):
    code = (
        "import lib, os, signal\nif lib.is_forked(): os.kill(os.getppid(), 9); signal.pause()\nprint('whole')"
    )
    assert fresh_and_forked(experiment_of(code))[1].output == "whole\n"


def verdicts(result):
    return [(each.specs, each.judgement.verdict, each.judgement.code) for each in result.attempts]


def test_a_forked_hunt_gives_the_verdicts_of_a_fresh_one(bwrap, install):
    experiment = experiment_of(RETRIES + "import sys; print(lib.is_forked(), file=sys.stderr)", bwrap)
    forked, fresh = (
        run_hunt(experiment, Search(budget=6, spread=Spread(2, fresh=each))) for each in (False, True)
    )
    assert verdicts(forked) == verdicts(fresh) and forked.findings and forked.notes == fresh.notes
    assert [each.ending.errors for each in forked.baselines[:2]] == ["False\n", "True\n"]
    assert forked.findings[0].confirmed
    assert {"False\n", "True\n"} <= {each.trace.ending.errors for each in forked.attempts}
    assert "True\n" not in {each.trace.ending.errors for each in fresh.attempts}


@pytest.mark.parametrize(
    ("code", "why"),
    [
        ("import lib; lib.refund('a'); lib.is_forked() and lib.refund('b')", "without faults"),
        (
            RETRIES.replace(
                "    lib.refund()\nprint", "    lib.refund() if lib.is_forked() else exit(1)\nprint"
            ),
            "differ",
        ),
    ],
    ids=["baseline", "finding"],
)
def test_a_hunt_in_which_forks_differ_goes_afresh(install, code, why):
    result = run_hunt(experiment_of(code), Search(budget=5))
    assert not result.findings
    assert [why in each.text for each in result.notes if each.code == "fresh"] == [True]


def test_a_fork_that_was_doubted_is_not_resumed(install, tmp_path):
    experiment = experiment_of("import lib; lib.refund('a'); exit(lib.is_forked())")
    search = Search(budget=1, spread=Spread(resume=tmp_path / "journal"))
    first, again = (run_hunt(experiment, search) for _ in range(2))
    assert verdicts(first) == verdicts(again) != []


def test_trials_are_forked_unless_a_set_has_a_say(install):
    schedule = Schedule(6, FaultRate.parse(0.5, ["lost-reply"], model_faults=False))
    experiment = experiment_of(RETRIES)
    forked, fresh = (
        run_trials(experiment, replace(schedule, spread=Spread(fresh=each))) for each in (False, True)
    )
    assert 0 < forked.failed == fresh.failed and forked.notes == fresh.notes
    result = run_trials(experiment_of("import lib; lib.refund(); print(*{'a', 'b'})"), Schedule(5))
    assert "PYTHONHASHSEED" in dict(each[:2] for each in result.notes)["fresh"]


def wait_until(is_so):
    deadline = time.monotonic() + 120
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_hunt_leaves_nothing(sandbox, tmp_path, ending):
    experiment_of(
        "import lib, os\nif lib.is_forked(): os.execlp('tail', 'tail', '-f', *os.sys.argv)\nlib.refund()"
    )
    (temporary := tmp_path / "tmp").mkdir()
    options = ["--sandbox", "bwrap" if sandbox.isolated else "none", "--jobs", "2", "--world", "world.toml"]
    command = [sys.executable, "-m", "windtunnel", "hunt", *options, "--", sys.executable, "agent.py"]
    mark = os.urandom(8).hex()
    with subprocess.Popen([*command, mark], env={**os.environ, "TMPDIR": str(temporary)}) as hunt:
        try:
            wait_until(lambda: processes_with(f"-f\0agent.py\0{mark}"))
        finally:
            hunt.send_signal(ending)
    wait_until(lambda: not (processes_with(mark) or processes_with(str(temporary)) or os.listdir(temporary)))
