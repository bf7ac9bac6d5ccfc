"""`windtunnel hunt --standin` finds hosts that hang, claim success or leave processes, and no others."""

import json
import os
import shlex
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from windtunnel.standins.hunted import HUNTED

pytestmark = pytest.mark.slow
HOSTS = Path(__file__).parents[2] / "examples/hosts"
ASK = """\
import json, subprocess, sys
def ask(prompt="Hello", *flags):
    command = ["claude", "-p", prompt, *flags]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
"""


@pytest.fixture
def windtunnel(tmp_path):
    """Gives the exit status, the JSON report and all that was printed."""
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def run(words, host=None):
        if host:
            (tmp_path / "host.py").write_text(ASK + host)
        command, *rest = shlex.split(words.removeprefix("windtunnel "))
        report = tmp_path / "report.json"
        report.unlink(missing_ok=True)
        full = ["windtunnel", command, "--json", str(report), *rest]
        done = subprocess.run(full, cwd=tmp_path, env=env, input="", capture_output=True, text=True)
        return done.returncode, report.exists() and json.loads(report.read_text()), done.stdout + done.stderr

    return run


def scenarios_in(finding):
    plans = [finding["faults"], *finding["also"]]
    return {spec.partition("=")[2].partition("@")[0] for plan in plans for spec in plan}


def test_every_hunted_scenario_exists():
    for operation, outcomes in HUNTED.items():
        known = import_module(f"windtunnel.standins.{operation.partition('.')[0]}.scenarios").SCENARIOS
        assert {name for names in outcomes.values() for name in names} <= set(known)


def test_a_hasty_host_hangs_claims_success_and_leaves_processes(windtunnel):
    status, report, _ = windtunnel(
        f"hunt --standin claude --timeout 4 --jobs 4 -- python {HOSTS}/hasty_host.py"
    )
    found = {}
    for finding in report["findings"]:
        found.setdefault((finding["verdict"], finding["code"]), set()).update(scenarios_in(finding))
    assert (status, set(found)) == (
        1,
        {("silent", "missing-effect"), ("stuck", "hung"), ("stuck", "left-running")},
    )
    assert {"exit-without-result", "api-401", "killed-mid-turn"} <= found["silent", "missing-effect"]
    assert {"stuck-tool", "missing-result"} <= found["stuck", "hung"]
    assert {"hang-after-result", "hang-after-result-deaf"} <= found["stuck", "left-running"]
    for finding in {each["code"]: each for each in report["findings"] if each["code"] != "hung"}.values():
        status, again, _ = windtunnel(finding["replay"])
        assert (status, again["findings"][0]["code"]) == (1, finding["code"])


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_careful_host_is_clean(windtunnel, name):
    status, report, printed = windtunnel(
        f"hunt --standin {name} --jobs 4 -- python {HOSTS}/careful_host.py {name} 3"
    )
    assert (status, set(report["verdicts"])) == (0, {"recovered", "gave-up"}), printed


def test_a_host_that_starts_again_recovers_unless_the_fault_lasts(windtunnel):
    host = "done = ask()\nprint((ask() if done.returncode else done).stdout)"
    run = "run --standin claude --compare --fault scenario=killed-mid-turn@claude.turn:{} -- python host.py"
    assert "RECOVERED" in windtunnel(run.format("1"), host)[2]
    assert windtunnel(run.format("1-"))[1]["findings"][0]["verdict"] == "silent"


def test_a_host_that_loses_an_answer_it_was_sent_is_silent(windtunnel):
    host = "print(ask('Hello', '--output-format=json').stdout.partition('\\n')[0].count('Hello') * 'Hello')"
    _, report, _ = windtunnel(
        "run --standin claude --compare --fault scenario=banner@claude.turn -- python host.py", host
    )
    assert report["findings"][0]["summary"].endswith("without the answer in the output")


def test_prompts_do_not_run_under_bash_unless_a_script_says_so(windtunnel, tmp_path):
    host = "print(ask('echo hi').stdout, ask('echo $((6*7))').stdout)"
    assert "hi\n echo $((6*7))\n" in windtunnel("run --standin claude -- python host.py", host)[2]
    (tmp_path / "bash.toml").write_text('[[rules]]\ndo = [{ run = "{{prompt}}" }, { say = "{{output}}" }]')
    assert "hi\n 42\n" in windtunnel("run --standin claude --standin-script bash.toml -- python host.py")[2]


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("hunt --standin codex -- python host.py", None, "never started the stand-in for codex"),
        ("run --standin claude --fault scenario=stuk-tool@claude.turn -- python host.py", 2, "'stuck-tool'"),
        (
            "run --standin claude --fault rate-limit@claude.turn -- python host.py",
            1,
            "only a stand-in's scenarios",
        ),
        ("run --standin claude --standin-script host.py -- python host.py", 2, "A script is TOML"),
    ],
)
def test_mistakes_are_named(windtunnel, words, status, said):
    got, _, printed = windtunnel(words, "ask()")
    assert said in printed and got != 0 and status in (None, got)


def test_a_turn_that_never_ends_is_recorded_with_its_fault(windtunnel, tmp_path):
    fault = "scenario=hang-mid-turn@claude.turn"
    words = f"run --standin claude --timeout 4 --trace t.jsonl --fault {fault} -- python host.py"
    _, _, printed = windtunnel(words, "ask()")
    rows = map(json.loads, (tmp_path / "t.jsonl").read_text().splitlines())
    (turn,) = [row for row in rows if row.get("operation") == "claude.turn"]
    assert (turn["fault"], turn["result"]) == (fault, {"error": "no result (hang-mid-turn)"})
    assert "STUCK" in printed and "never fired" not in printed
