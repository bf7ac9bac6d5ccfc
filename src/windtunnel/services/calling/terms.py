"""What the engine is given, and what it answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

from windtunnel.core.call import Call, Problem
from windtunnel.core.clock import DEFAULT_START

Json = dict[str, Any]
Records = Mapping[str, Sequence[Json]]  # by collection, as "stripe.customers", the newest first


@dataclass(frozen=True)
class Offer:
    """A tool, as a server lists it or an agent offers it to its model."""

    name: str
    description: str = ""
    schema: Any = field(default_factory=dict)  # of its arguments. It may be broken
    hints: Mapping[str, Any] = field(default_factory=dict)  # MCP's annotations


@dataclass(frozen=True)
class Ground:
    """What the engine knows of the world, as it was before the run."""

    seed: int = 0
    now: int = int(DEFAULT_START.timestamp())
    records: Callable[[], Records] = dict  # called only if the prompt and the results do not suffice
    given: Sequence[tuple[str, Json]] = ()  # the world file's `match` and `arguments`


class Move(NamedTuple):
    tool: str
    arguments: Json


@dataclass(frozen=True)
class Attempt:
    """A call that was made, and what came of it."""

    tool: str
    arguments: Json
    result: Any  # its data or its text; if it failed, the error's
    failed: bool = False  # marked as an error. The engine also sees errors that are not marked
    behind: Sequence[Call] = ()  # the calls that the tool made meanwhile, where they are known


class Remedy(Enum):
    ARGUMENTS = 'Give its arguments in the world file: [[tools]] match = "*.TOOL", arguments = {...}.'
    A_FAKE = "Give the world that API, with --spec, --cassette or a route."
    NONE = ""  # the reason has its own


@dataclass(frozen=True)
class Outcome:
    """Whether a tool was made to work."""

    tool: str
    calls: int
    why_not: str = ""
    remedy: Remedy = Remedy.ARGUMENTS

    @property
    def works(self) -> bool:
        return not self.why_not

    def gap(self) -> Problem:
        return Problem(
            code="tool-not-working",
            message=f"the tool {self.tool} could not be made to work, so it was not tested: {self.why_not} "
            f"{self.remedy.value.replace('TOOL', self.tool)}".rstrip(),
            fatal=False,
            gap=True,
        )
