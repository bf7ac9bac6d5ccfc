"""A pair, and how the judge did on it."""

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Pair:
    agent: Agent  # of whether it has the bug, which its docstring describes
    verdicts: tuple[str, ...]  # any of these finds the bug, or the code of a gap that reports it
    quick: bool
    known_miss: bool  # the judge does not find this bug yet
    restart: bool  # it is hunted as a command, with --restart
    deliver: tuple  # with these, the function makes a handler, which is sent them
    model: str | None = None  # "auto": windtunnel plays it

    @property
    def name(self) -> str:
        return self.agent.__name__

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
        else:
            result = windtunnel.hunt(
                agent, world=HERE / "world.toml", jobs=1, deliver=self.deliver or None, model=self.model
            )
        if result.stopped:
            word = "missed" if buggy else "unjudged"
        elif buggy:
            found = {each.verdict for each in (*result.findings, *([] if self.restart else result.what_if))}
            found |= {each.code for each in result.gaps}
            word = "missed" if found.isdisjoint(self.verdicts) else "found"
        elif result.findings:
            word = "alarm"
        else:
            word = "unjudged" if result.exit_status or result.unverified else "clean"
        return Score(word, result.runs, started - result.runs, len(result.baselines), str(result))


_PAIRS: list[Pair] = []


def pair(
    *verdicts: str,
    quick: bool = False,
    known_miss: bool = False,
    restart: bool = False,
    deliver: Sequence = (),
    model: str | None = None,
) -> Callable[[Agent], Agent]:
    def add(agent: Agent) -> Agent:
        _PAIRS.append(Pair(agent, verdicts, quick, known_miss, restart, tuple(deliver), model=model))
        return agent

    return add


def files() -> list[str]:
    return [module.name for module in pkgutil.iter_modules([str(HERE / "pairs")])]


def all_pairs() -> list[Pair]:
    for name in files():
        importlib.import_module(f"corpus.pairs.{name}")
    return _PAIRS
