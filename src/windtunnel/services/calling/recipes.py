"""A working call, with the calls that it needs before it, to be made again in a new world."""

from collections.abc import Sequence
from dataclasses import dataclass

from windtunnel.services.calling.terms import Attempt, Move


@dataclass(frozen=True)
class Recipe:
    steps: tuple[Attempt, ...]  # as they were learnt. The last is the tool's own call

    def next(self, done: Sequence[Attempt]) -> Move | None:
        """The step after those `done`, with the ids that they gave this time."""
        if len(done) >= len(self.steps):
            return None
        step = self.steps[len(done)]
        return Move(step.tool, step.arguments)
