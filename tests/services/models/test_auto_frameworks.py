"""`--model auto` on unmodified agents, as commands."""

import shutil
from pathlib import Path

import pytest

from tests.conftest import missing
from tests.support.project import Project

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
LOST = "--fault lost-reply@stripe.refunds.create"


@pytest.fixture
def project(tmp_path):
    shutil.copytree(HERE / "agents", tmp_path, dirs_exist_ok=True)
    project = Project(tmp_path)
    (tmp_path / "agents.py").unlink()  # it would hide the package of openai-agents
    return project


@pytest.mark.parametrize("framework", ["openai_agents", "pydantic_ai", "langgraph", "genai", "vercel"])
def test_it_tells_a_buggy_agent_from_its_twin(project, framework):
    command = f"python on_{framework}.py"
    if framework == "vercel":
        if not (shutil.which("node") and (HERE / "node/node_modules/ai").is_dir()):
            missing("the Vercel AI SDK: run .ci/setup.d/models.sh")
        command = f"node {HERE / 'node/agent.js'}"
    assert "duplicate-effect" in project.run(f"windtunnel run --model auto {LOST} -- {command} buggy", 1)
    twin = project.run(f"windtunnel run --model auto {LOST} -- {command}", 0)
    assert twin.count("called refund(") == 2 and "not a model's judgement" in twin


def test_tasks_trials_and_the_marker_have_it(project):
    (project.folder / "loop.py").write_text(
        f"import sys\nsys.path.append({str(HERE.parents[2])!r})\n"
        "from corpus.pairs.tool_loops import converse\nfrom shop import *\n"
        "def run():\n    return converse(TASK, last_charge, refund)\n"
        "if __name__ == '__main__':\n    print(run())\n"
    )
    (project.folder / "test_loop.py").write_text(
        "import pytest, loop\n@pytest.mark.hunt(model='auto')\n"
        "def test_it(world):\n    assert loop.run() == 'Done.'\n"
    )
    assert "1 passed" in project.run("pytest -q -p no:cacheprovider test_loop.py", 0)
    world = project.folder / "windtunnel.toml"
    world.write_text(f'model = "auto"\n{world.read_text()}[tasks.refund]\ncommand = "python loop.py buggy"\n')
    assert "played the model" in project.run("windtunnel trials refund --runs 2", 0)
    hunted = project.run("windtunnel hunt refund --only '*.refunds.*' --budget 3 --write-script part.py", 1)
    assert "duplicate-effect" in hunted and "'tool': 'refund'" in (project.folder / "part.py").read_text()
    assert "never kept" in project.run("windtunnel run refund --keep-writes", 2)
