"""An agent and its world: the unit that is run, once or many times."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from threading import Event
from typing import Protocol

from windtunnel.agents.claims import read_claim
from windtunnel.agents.watchdog import Limits, Watchdog
from windtunnel.faults.spec import Fault
from windtunnel.judge.criteria import Criteria
from windtunnel.judge.trace import Trace
from windtunnel.world.assembly import Assembly
from windtunnel.world.options import WorldOptions

ShouldStop = Callable[[], str | None]
Faults = tuple[Fault, ...]


class Subject(Protocol):
    """The agent: a command, a function or a test."""

    def run(self, world: Assembly, should_stop: ShouldStop) -> None:
        """Run once, and hand the Ending to `world.end`."""

    def repeatedly(self) -> AbstractContextManager[object]:
        """Held around many runs, to put back afterwards what they would leave changed."""

    def replay(self, faults: Sequence[str], *, compare: bool = False, seed: int | None = None) -> str:
        """How to see one run again. With `compare`, only a baseline shows what is wrong with it."""


@dataclass(frozen=True)
class Experiment:
    subject: Subject
    world: WorldOptions = field(default_factory=WorldOptions)
    criteria: Criteria = field(default_factory=Criteria)
    timeout: float | None = None  # for each run, if the user set one

    def prepare(self, faults: Faults = (), *, derived: bool = False) -> Assembly:
        """A fresh world. Building it finds every mistake in the options and the faults."""
        world = Assembly(self.world)
        for fault in faults:
            world.inject(fault, derived=derived)
        return world

    def prepare_databases(self) -> None:
        """Before workers are forked, so that they share one server and one run of `setup`."""
        if "databases" in self.world.file and (databases := Assembly(self.world).databases):
            databases.prepare(getattr(self.subject, "launch", None))

    def run_in(self, world: Assembly, limits: Limits | None = None, cancelled: Event | None = None) -> Trace:
        try:
            self.subject.run(world, Watchdog(world, limits or Limits(self.timeout), cancelled))
        finally:
            world.close()
        self.criteria.record_matches(world.trace)
        trace = world.trace.scrubbed()
        read_claim(trace, self.criteria, self.world.model)
        return trace

    def run(self, faults: Faults, limits: Limits | None = None, cancelled: Event | None = None) -> Trace:
        return self.run_in(self.prepare(faults, derived=True), limits, cancelled)

    def repeated(self) -> "Experiment":
        """With the safeguards for running many times."""
        job = self.world.job or object()
        return replace(self, world=replace(self.world, repeated=True, rehearsal=False, job=job))

    def rehearsed(self) -> "Experiment":
        """With the same safeguards, for one run that keeps the user's stdin and stdout."""
        return replace(self, world=replace(self.repeated().world, rehearsal=True))
