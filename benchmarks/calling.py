"""How many tools of an MCP server the engine makes work, and in how many calls.

scripts/offline .venv/bin/python benchmarks/calling.py [--world FILE] [--spec FILE] -- SERVER...

As in a hunt, each tool has a world of its own, and counts only if its calls work again in a new one.
"""

import argparse
import json
import subprocess
from collections import Counter
from contextlib import contextmanager

from windtunnel import World
from windtunnel.core.effect import Tier
from windtunnel.core.wording import excerpt
from windtunnel.inference.mcp import data_in
from windtunnel.services.calling import Attempt, Engine, Offer
from windtunnel.services.calling.grading import unserved
from windtunnel.world.ground import ground_of


class Server:
    def __init__(self, command):
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        client = {"name": "benchmark", "version": "1"}
        self.ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self.send(method="notifications/initialized")

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def ask(self, method, **params):
        self.send(id=1, method=method, params=params)
        for each in (json.loads(line) for line in self.process.stdout if line.startswith("{")):
            if "method" not in each:
                return each
            if "id" in each:
                self.send(id=each["id"], error={"code": -32601, "message": "Method not found"})
        raise SystemExit("the server has ended")

    def tools(self):
        return [
            Offer(each["name"], each.get("description", ""), each["inputSchema"], each.get("annotations", {}))
            for each in self.ask("tools/list")["result"]["tools"]
        ]

    def call(self, move, calls):
        before = len(calls)
        reply = self.ask("tools/call", name=move.tool, arguments=move.arguments)
        if "error" in reply:
            return Attempt(*move, reply["error"]["message"], True, calls[before:])
        result = reply["result"]
        return Attempt(*move, data_in(result)[0], bool(result.get("isError")), calls[before:])


def show(attempt, engine):
    print("FAILED" if engine.failed(attempt) else "ok", attempt.tool, json.dumps(attempt.arguments))
    print("    ", *(f"{each.operation}:{each.status}:{len(each.effects)}" for each in attempt.behind))
    print("    ", excerpt(str(attempt.result), 260))


@contextmanager
def started(given):
    """A new world, and the server in it."""
    with World(given.world, spec=given.spec) as world:
        server = Server(given.command)
        try:
            yield server, world._assembly
        finally:
            server.process.kill()
            server.process.wait()
            world._assembly.path.problems.clear()  # what no fake serves is counted, and no failure


def learn(given, tools, wanted):
    history = []
    with started(given) as (server, assembly):
        engine = Engine(tools, ground_of(assembly))
        while move := engine.explore(history, wanted):
            history.append(server.call(move, assembly.trace.calls))
            if given.v:
                show(history[-1], engine)
    return engine, history


def replays(given, engine, recipe):
    done = []
    with started(given) as (server, assembly):
        while move := recipe.next(done):
            done.append(server.call(move, assembly.trace.calls))
    return engine.outcome(done[-1].tool, done[-1:]).works


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--world")
    parser.add_argument("--spec", action="append", default=[])
    parser.add_argument("--together", action="store_true", help="one world for all tools, which is quicker")
    parser.add_argument("-v", action="store_true", help="show each call")
    parser.add_argument("command", nargs="+")
    given = parser.parse_args()
    with started(given) as (server, _):
        tools = server.tools()
    names, counts = [each.name for each in tools], Counter()
    for wanted in [names] if given.together else [[each] for each in names]:
        engine, history = learn(given, tools, wanted)
        counts["all calls"] += len(history)
        for name in wanted:
            outcome, recipe = engine.outcome(name, history), engine.recipe(name, history)
            own = [each for each in history if each.tool == name]
            counts["own calls"] += outcome.calls
            if not outcome.works:
                lacks_a_fake = any(map(unserved, own))
                counts["no fake"] += lacks_a_fake
                print(f"{name}{' (no fake)' if lacks_a_fake else ''}: {outcome.why_not}")
            elif not (given.together or len(recipe.steps) == len(history) or replays(given, engine, recipe)):
                print(f"{name}: it worked, but not again in a new world.")
            else:
                counts["work"] += 1
                if engine.tier(name) in (Tier.REVERSIBLE, Tier.IRREVERSIBLE):
                    counts["writers"] += 1
                    counts["wrote"] += any(call.effects for call in recipe.steps[-1].behind)
    print(
        f"{counts['work']} of {len(tools)} tools work, and {counts['no fake']} others lack a fake. "
        f"{counts['own calls']} calls of the tools themselves, {counts['all calls']} with their suppliers'. "
        f"{counts['wrote']} of the {counts['writers']} working tools that are named as writes changed a fake."
    )


if __name__ == "__main__":
    main()
