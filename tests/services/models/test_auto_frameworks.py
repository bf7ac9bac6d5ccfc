"""`--model auto` on unmodified agents."""

import runpy
import shutil
import sys
from pathlib import Path

import pytest

import windtunnel
from tests.conftest import missing
from tests.support.project import Project

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
LOST = "--fault lost-reply@stripe.refunds.create"


@pytest.fixture
def project(tmp_path):
    shutil.copytree(HERE / "agents", tmp_path, dirs_exist_ok=True)
    return Project(tmp_path)


@pytest.mark.parametrize("framework", ["openai_agents", "pydantic_ai", "langgraph", "genai"])
def test_it_tells_a_buggy_agent_from_its_twin(framework, monkeypatch):
    """In this process, which imports each framework once."""
    monkeypatch.syspath_prepend(HERE / "agents")
    for vendor in ("OPENAI", "ANTHROPIC", "GEMINI"):
        monkeypatch.setenv(f"{vendor}_API_KEY", "any")

    def agent():
        if framework == "openai_agents":  # it keeps one client, which is tied to the last run's event loop
            monkeypatch.setattr("agents.models.openai_provider._http_client", None)
        runpy.run_path(str(HERE / f"agents/on_{framework}.py"))

    def hunt(*arguments):
        monkeypatch.setattr(sys, "argv", ["agent", *arguments])
        world = HERE / "agents/windtunnel.toml"
        return windtunnel.hunt(agent, world=world, model="auto", only="*.refunds.*", budget=3, jobs=1)

    assert [(each.code, each.tool) for each in hunt("buggy").findings] == [("duplicate-effect", "refund")]
    twin = hunt()
    assert {each.judgement.verdict for each in twin.attempts} == {"recovered", "gave-up"}
    assert not twin.findings and {each.code for each in twin.gaps} == {"narrowed", "plans-left"}


def test_and_on_the_vercel_ai_sdk(project):
    if not (shutil.which("node") and (HERE / "node/node_modules/ai").is_dir()):
        missing("the Vercel AI SDK: run .ci/setup.d/models.sh")
    command = f"windtunnel run --model auto {LOST} -- node {HERE / 'node/agent.js'}"
    assert "duplicate-effect" in project.run(f"{command} buggy", 1)
    twin = project.run(command, 0)
    assert twin.count("called refund(") == 2 and "not a model's judgement" in twin


def test_tasks_trials_and_the_marker_have_it(project):
    (project.folder / "loop.py").write_text(
        f"import sys\nsys.path.append({str(HERE.parents[2])!r})\n"
        "from corpus.pairs.tool_loops import converse\nfrom shop import *\n"
        "def run():\n    return converse(TASK, last_charge, refund)\n"
        "if __name__ == '__main__':\n    print(run())\n"
    )
    (project.folder / "test_loop.py").write_text(
        "import pytest, loop\n@pytest.mark.world(allow=['plans-left'])\n"
        "@pytest.mark.hunt(model='auto', budget=4)\n"
        "def test_it(world):\n    assert loop.run() == 'Done.'\n"
    )
    assert "1 passed" in project.run("pytest -q -p no:cacheprovider test_loop.py", 0)
    world = project.folder / "windtunnel.toml"
    world.write_text(f'model = "auto"\n{world.read_text()}[tasks.refund]\ncommand = "python loop.py buggy"\n')
    assert "played the model" in project.run("windtunnel trials refund --runs 2", 0)
    hunted = project.run("windtunnel hunt refund --only '*.refunds.*' --budget 3 --write-script part.py", 1)
    assert "duplicate-effect" in hunted and "'tool': 'refund'" in (project.folder / "part.py").read_text()
    assert "never kept" in project.run("windtunnel run refund --keep-writes", 2)
