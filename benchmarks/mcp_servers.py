"""A sealed hunt of an MCP server, beside the server's own time for as many starts and calls.

    scripts/offline python benchmarks/mcp_servers.py [FOLDER OPTION... -- SERVER]

With no arguments it hunts the example. A stdio server's own time is what it takes, with no windtunnel, to
start and list its tools, once for each run. Its calls are left out, which counts against the hunt.
So the time that our client waited for the server is given too: that has the calls, and the shim's cost.
All use one core. It needs bubblewrap.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path

from windtunnel.agents.experiment import Experiment
from windtunnel.agents.mcp_connection import Connection
from windtunnel.cli import windtunnel
from windtunnel.transports.mcp.client import Client

EXAMPLE = [
    str(Path(__file__).resolve().parents[1] / "examples/mcp_server"),
    "--",
    sys.executable,
    "server.py",
]
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bare", "version": "1"}}
TALK = [
    {"id": 1, "method": "initialize", "params": HELLO},
    {"method": "notifications/initialized"},
    {"id": 2, "method": "tools/list"},
]
EVERY = 4  # runs of the hunt, for each bare start: taking turns evens out the machine's load


def bare_start(launch):
    start, pipe = time.perf_counter(), subprocess.PIPE
    options = {
        "stdin": pipe,
        "stdout": pipe,
        "stderr": subprocess.DEVNULL,
        "env": {**os.environ, **launch.env},
    }
    with subprocess.Popen(launch.command, text=True, **options) as server:
        for message in TALK:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            if "id" in message and not server.stdout.readline():
                return None
        server.kill()
    return time.perf_counter() - start


def timed(owner, name, into):
    original = getattr(owner, name)

    def timing(*args):
        start = time.perf_counter()
        try:
            return original(*args)
        finally:
            into.append(time.perf_counter() - start)

    setattr(owner, name, timing)


def main():
    folder, *words = sys.argv[1:] or EXAMPLE
    runs, bare, run_in = [], [], Experiment.run_in

    def counting(experiment, *args):
        runs.append(experiment)
        if len(runs) % EVERY == 0 and (seconds := bare_start(experiment.subject.launch)):
            bare.append(seconds)
        return run_in(experiment, *args)

    Experiment.run_in, waits = counting, []
    for owner, name in ((Connection, "open"), (Client, "tools"), (Client, "call")):
        timed(owner, name, waits)
    with tempfile.TemporaryDirectory() as copy:
        os.chdir(shutil.copytree(folder, copy, dirs_exist_ok=True))
        start = time.perf_counter()
        with open("log", "w") as log, redirect_stdout(log), redirect_stderr(log), suppress(SystemExit):
            windtunnel.main(
                ["hunt", "--mcp", "--sandbox", "bwrap", "--jobs", "1", "--json", "r.json", *words]
            )
        hunt = time.perf_counter() - start - sum(bare)
        if not bare:
            sys.exit(Path("log").read_text())
        tools = json.loads(Path("r.json").read_text())["tools"]
    own = statistics.mean(bare) * len(runs)
    working, tries = sum(each["works"] for each in tools), statistics.mean(each["tries"] for each in tools)
    print(f"{working} of {len(tools)} tools work, after {tries:.1f} calls of each")
    print(f"{len(runs)} runs in {hunt:.1f} s; the server's own time is {own:.1f} s: {hunt / own:.2f} times")
    print(f"the client waited {sum(waits):.1f} s for its starts and answers: {hunt / sum(waits):.2f} times")


if __name__ == "__main__":
    main()
