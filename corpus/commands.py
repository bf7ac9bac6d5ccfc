"""A pair's function as a command, since only a process can crash or be an MCP server."""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from windtunnel.agents.command import Command
from windtunnel.agents.experiment import Experiment
from windtunnel.agents.mcp_client import McpClient
from windtunnel.api import HuntReport
from windtunnel.experiments.hunt import Search, run_hunt
from windtunnel.experiments.mcp_hunt import hunt_tools
from windtunnel.sandbox.launch import Launch
from windtunnel.workers.spread import Spread
from windtunnel.world.world import world_options


def hunt_with_restarts(agent, buggy, world):
    with TemporaryDirectory() as folder:
        script = Path(folder, "job.py")
        script.write_text(
            f"from {agent.__module__} import {agent.__name__} as job\nprint(job({buggy}) or 'Done')\n"
        )
        launch = Launch(
            (sys.executable, script.name), cwd=folder, env={"PYTHONPATH": str(Path(__file__).parents[1])}
        )
        experiment = Experiment(Command(launch, restart=True), replace(world_options(world), crashes=True))
        return HuntReport(**vars(run_hunt(experiment, Search(spread=Spread(jobs=1)))))


def hunt_as_a_tool(agent, buggy, world, *, read_only):
    with TemporaryDirectory() as folder:
        Path(folder, "server.py").write_text(
            f"from {agent.__module__} import {agent.__name__} as tool\nfrom corpus.server import serve\n"
            f"serve(tool, {buggy}, read_only={read_only})\n"
        )
        launch = Launch(
            (sys.executable, "server.py"), cwd=folder, env={"PYTHONPATH": str(Path(__file__).parents[1])}
        )
        experiment = Experiment(Command(launch, client=McpClient()), world_options(world))
        return HuntReport(**vars(hunt_tools(experiment, Search(spread=Spread(jobs=1)))))
