"""What a tool's refusals teach."""

import re
from dataclasses import dataclass, field
from typing import Any

from windtunnel.core.shapes import leaves
from windtunnel.inference.words import folded
from windtunnel.services.calling.grading import Grade, refusal
from windtunnel.services.calling.knowledge import Step
from windtunnel.services.calling.nouns import SMALL, noun
from windtunnel.services.calling.slots import KEYS

Place = tuple[str, ...]  # a parameter's path, less the places in lists


@dataclass
class Lessons:
    shunned: dict[Place, set[str]] = field(default_factory=dict)  # the values that were refused
    told: str = ""  # the refusals, the latest first
    breadth: int = 1  # 0: required parameters alone. 1: and the tool's purpose. 2: nearly all
    option: int = 0  # which of a schema's options to take
    wanted: frozenset[str] = frozenset()  # the stems of optional parameters that another tool needs
    ignored: set[Place] = field(default_factory=set)  # optional parameters that a refusal blamed

    def names(self, name: str) -> bool:
        return _names(self.told, name)

    def shun(self, place: Place, value: Any) -> None:
        self.shunned.setdefault(place, set()).add(str(value))


def values_of(arguments: Any) -> list[tuple[Place, Any]]:
    return [(tuple(name.split(".")), value) for name, value in leaves(arguments)]


def lessons_of(steps: list[Step]) -> Lessons:
    lessons = Lessons()
    for step in steps:
        if step.grade == Grade.REFUSED:
            said = refusal(step.attempt)
            lessons.told = f"{said}\n{lessons.told}"
            for place, value in blamed(step.attempt.arguments, said):
                lessons.shun(place, value)
                lessons.ignored.add(place)
    return lessons


def blamed(arguments: Any, said: str) -> list[tuple[Place, Any]]:
    """The arguments that a refusal quotes; else those that it names; else those of the kind that it names."""
    given, words = values_of(arguments), set(noun(said)) - SMALL
    by_value = [(place, value) for place, value in given if len(str(value)) > 2 and _has(said, str(value))]
    by_name = [(place, value) for place, value in given if _names(said, place[-1])]
    both = [each for each in by_value if each in by_name]
    # "Error listing contacts: no such id 17" quotes two, and the longer is the likelier.
    quoted = sorted(by_value, key=lambda each: -len(str(each[1])))[:1]
    ids = [(place, value) for place, value in given if not KEYS.isdisjoint(noun(place[-1])[-1:])]
    by_kind = [(place, value) for place, value in ids if words & set(noun(place[-1])[:-1])]
    return both or quoted or by_name or by_kind


def _has(text: str, value: str) -> bool:
    return value in text and re.search(rf"(?<![\w-]){re.escape(value)}(?![\w-])", text) is not None


def _names(text: str, name: str) -> bool:
    """In any spelling. A small word counts only in quotes."""
    if folded(name) in SMALL or folded(name) in ("type", "error", "message", "status"):
        return re.search(rf"""(?:['"`\[.]|\bat |^){re.escape(name)}(?:['"`\]:]|$)""", text, re.M) is not None
    words = noun(name)
    return bool(words) and f" {' '.join(words)} " in f" {' '.join(noun(text))} "
