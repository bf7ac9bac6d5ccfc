"""A working call, with the calls that it needs before it, to be made again in a new world."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from windtunnel.core.shapes import leaves
from windtunnel.services.calling.grading import Grade, data_of, turns_out_to_read
from windtunnel.services.calling.knowledge import Step
from windtunnel.services.calling.terms import Attempt, Move
from windtunnel.services.calling.things import Origin, things_in
from windtunnel.services.calling.tools import Act


@dataclass(frozen=True)
class Recipe:
    steps: tuple[Attempt, ...]  # as they were learnt. The last is the tool's own call

    def next(self, done: Sequence[Attempt]) -> Move | None:
        """The step after those `done`, with the ids that they gave this time."""
        if len(done) >= len(self.steps):
            return None
        renamed: dict[str, Any] = {}
        for then, now in zip(self.steps, done, strict=False):
            renamed |= {str(old): new for old, new in zip(_ids(then), _ids(now), strict=False) if old != new}
        step = self.steps[len(done)]
        return Move(step.tool, _renamed(step.arguments, renamed))


def _ids(attempt: Attempt) -> list[Any]:
    told = [each.id for each in things_in(data_of(attempt.result), {})]
    return told or [id for call in attempt.behind for effect in call.effects for id in effect.created]


def _renamed(value: Any, names: dict[str, Any]) -> Any:
    if isinstance(value, dict):
        return {name: _renamed(each, names) for name, each in value.items()}
    if isinstance(value, list):
        return [_renamed(each, names) for each in value]
    if type(value) in (str, int) and str(value) in names:
        new = str(names[str(value)])
        return int(new) if type(value) is int and new.isdecimal() else new
    return value


def recipe_of(steps: Sequence[Step], last: int) -> Recipe:
    """It keeps the writes that made, or went on with, something that the call names or finds."""
    goal = steps[last]
    kept = {last}
    found = goal.things if turns_out_to_read(goal.tool, goal.attempt) else []
    needed = _named(goal) | {str(each.id) for each in found}
    missed = min((at for at, each in enumerate(steps[:last]) if each.tool is goal.tool), default=last)
    made = {str(each.id) for step in steps[:last] for each in step.things if each.origin == Origin.MADE}
    for at in reversed(range(last)):
        step = steps[at]
        if step.tool.reads or step.grade != Grade.GOOD:
            continue
        own = {
            str(value)
            for each in step.things
            if each.origin == Origin.MADE
            for value in (each.id, each.fields.get(("name",)), each.fields.get(("email",)))
        }
        goes_on = step.tool.act != Act.UPDATE and _named(step) & needed & made
        mended = at > missed and step.tool.links
        if own & needed or goes_on or mended or any(steps[each].tool.takes_back(step.tool) for each in kept):
            kept.add(at)
            needed |= _named(step)
    return Recipe(tuple(steps[at].attempt for at in sorted(kept)))


def _named(step: Step) -> set[str]:
    return {str(value) for _, value in leaves(step.attempt.arguments)}
