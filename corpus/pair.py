"""A pair, and how the judge did on it."""

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import windtunnel

HERE = Path(__file__).parent
Agent = Callable[[bool], object]


@dataclass(frozen=True)
class Score:
    word: str  # found or missed; clean, alarm or unjudged
    runs: int  # under faults
    other_runs: int  # baselines, and the search for the fields that matter
    baselines: int
    report: str
    what_ifs: frozenset  # of the verdicts asked for; on the buggy side, only if nothing else finds the bug


@dataclass(frozen=True)
class Pair:
    agent: Agent  # of whether it has the bug, which its docstring describes
    verdicts: tuple[str, ...]  # any of these finds the bug, or the code of a gap that reports it
    quick: bool
    known_miss: bool  # the judge does not find this bug yet
    restart: bool  # it is hunted as a command, with --restart
    deliver: tuple  # with these, the function makes a handler, which is sent them
    tool: str  # "reads" or "writes": it is the tool of an MCP server, which says that of it
    model: str | None  # "auto": windtunnel plays it

    @property
    def name(self) -> str:
        return self.agent.__name__

    def scores(self) -> tuple[Score, Score]:
        """The buggy side's and the correct one's. A what-if that both have does not tell them apart."""
        buggy, correct = self.score(buggy=True), self.score(buggy=False)
        if buggy.what_ifs and buggy.what_ifs <= correct.what_ifs:
            buggy = replace(buggy, word="missed")
        return buggy, correct

    def score(self, *, buggy: bool) -> Score:
        started = 0

        def agent() -> object:
            nonlocal started
            started += 1
            return self.agent(buggy)

        if self.restart:
            from corpus.commands import hunt_with_restarts

            result = hunt_with_restarts(self.agent, buggy, HERE / "world.toml")
            started = result.runs + len(result.baselines)
        elif self.tool:
            from corpus.commands import hunt_as_a_tool

            result = hunt_as_a_tool(self.agent, buggy, HERE / "world.toml", read_only=self.tool == "reads")
            started = result.runs + len(result.baselines)
        else:
            result = windtunnel.hunt(
                agent, world=HERE / "world.toml", jobs=1, deliver=self.deliver or None, model=self.model
            )
        counted = [] if self.restart else [each for each in result.what_if if each.verdict in self.verdicts]
        what_ifs = {(each.code, *each.faults) for each in counted}
        if result.stopped:
            word = "missed" if buggy else "unjudged"
        elif buggy:
            found = {each.verdict for each in result.findings} | {each.code for each in result.gaps}
            if found.isdisjoint(self.verdicts):
                word = "found" if what_ifs else "missed"
            else:
                word, what_ifs = "found", set()
        elif result.findings:
            word = "alarm"
        else:
            word = "unjudged" if result.exit_status or result.unverified else "clean"
        runs = result.runs
        return Score(word, runs, started - runs, len(result.baselines), str(result), frozenset(what_ifs))


_PAIRS: list[Pair] = []


def pair(
    *verdicts: str,
    quick: bool = False,
    known_miss: bool = False,
    restart: bool = False,
    deliver: Sequence = (),
    tool: str = "",
    model: str | None = None,
) -> Callable[[Agent], Agent]:
    def add(agent: Agent) -> Agent:
        _PAIRS.append(Pair(agent, verdicts, quick, known_miss, restart, tuple(deliver), tool, model))
        return agent

    return add


def files() -> list[str]:
    return [module.name for module in pkgutil.iter_modules([str(HERE / "pairs")])]


def all_pairs() -> list[Pair]:
    for name in files():
        importlib.import_module(f"corpus.pairs.{name}")
    return _PAIRS
