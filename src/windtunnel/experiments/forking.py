"""Deciding, for one hunt or one set of trials, whether its runs are forked."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from windtunnel.agents.command import Command
from windtunnel.agents.experiment import Experiment
from windtunnel.agents.host import Host
from windtunnel.experiments.results import Note
from windtunnel.sandbox.recipe import Forking, Recipe
from windtunnel.workers.spread import Spread

T = TypeVar("T")


class ForksDiffer(Exception):
    """A forked run did what a fresh one does not, so nothing that forks have shown can be trusted."""


class Forks:
    """The first run is fresh, and learns a recipe. Later ones are forked until there is a reason not to."""

    def __init__(self, experiment: Experiment, spread: Spread) -> None:
        self.recipe: Recipe | None = None
        self.notes: list[Note] = []
        self._known = None if spread.fresh else spread.recipe
        subject = experiment.subject
        # A host of a stand-in is wrapped in a shell, with a folder of its own for each run.
        self._to_learn = isinstance(subject, Command) and not isinstance(subject, Host) and not spread.fresh

    def for_next_run(self) -> Forking | None:
        learning, self._to_learn = self._to_learn, False
        if learning and self._known:
            self.recipe = self._known
            return None
        return Forking(self.recipe) if learning or self.recipe else None

    def forgo(self) -> None:
        self._to_learn = False

    def hear(self, forking: Forking | None) -> None:
        """What came of a run."""
        if forking and forking.why_not:
            self.stop(forking.why_not)
        elif forking and forking.learnt:
            self.recipe = forking.learnt

    def stop(self, why: str) -> None:
        self.recipe = None
        self.notes = self.notes or [
            Note("fresh", f"runs started afresh, which is slower than a fork: {why}.")
        ]


def carried_out(work: Callable[[Experiment], T], experiment: Experiment, forking: Forking | None) -> T:
    """Work that has lost a fork is done again, afresh."""
    if forking is None or not isinstance(subject := experiment.subject, Command):
        return work(experiment)
    result = work(replace(experiment, subject=replace(subject, forking=forking)))
    return work(experiment) if forking.lost else result
