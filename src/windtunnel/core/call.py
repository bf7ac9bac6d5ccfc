"""The one record that every call leaves, and the record of how a run ended."""

from fnmatch import fnmatchcase
from typing import Any

from msgspec import Struct

from windtunnel.core.effect import Effect, Tier
from windtunnel.core.reply import DeliveryFailure, Objection
from windtunnel.core.rows import RowChange
from windtunnel.core.shapes import Page, Shape, items_of
from windtunnel.core.source import Source
from windtunnel.core.turn import Turn

RANDOM_KEY = "random-"  # and a number, in place of an idempotency key that was made by chance
CRASH = "crash"  # the fault that kills the agent


class Call(Struct, kw_only=True, omit_defaults=True):
    number: int  # from 1, in order of arrival
    operation: str
    args: dict[str, Any]
    result: Any  # the reply after any fault, whether or not it arrived
    fault: str | None  # `faults` as one line, for people to read
    effects: list[Effect]
    faults: list[str] = []  # the specs that fired on this call
    tier: Tier = Tier.UNKNOWN
    guessed: bool = False  # its tier is a guess, which may word a report but never accuses
    what_if: bool = False  # it met a fault that its vendor promises not to produce
    untraceable: bool = False  # its reply was lost, and neither a key nor a read could tell the agent of it
    target: str = ""  # "POST api.stripe.com/v1/refunds"
    plain_http: bool = False  # its URL began with http://
    status: int | None = None  # None if no reply was made
    failed: bool = False  # the service said no
    mishap: DeliveryFailure | None = None  # the reply never arrived, or only part of it
    shape: Shape | None = None
    key: str | None = None  # the idempotency key; a random one is shown by its order of appearance
    replayed: bool = False
    retry_after: float | None = None
    time: float = 0  # Unix seconds on the world's clock
    waited: float = 0  # seconds that the agent waited before this call, after one that failed
    elapsed: float | None = None  # how long a real service took
    source: Source = Source.FAKE
    agent: str | None = None
    delivery: int = 0  # if it is one, its place among those given, from 1: each try of it has the same
    lane: int = 0  # in a race, 1 or 2: whose turn it was
    model: bool = False
    turn: Turn | None = None  # what the model answered
    objection: Objection | None = None  # a precondition or an enforced rule refused it
    rolled_back: bool = False  # a write in a transaction that never committed
    wraps: bool = False  # a tool whose own calls, and so its effects, are in the trace too
    left_running: bool = False  # the process that it started outlived the agent
    unsent: bool = False  # by its span, it never reached the service
    raised: bool = False  # by its span, it ended in an exception, and its status only stands for that
    detail: dict[str, Any] | None = None  # its service's own notes, which no other module reads

    def add_fault(self, spec: str) -> None:
        self.faults = [*self.faults, spec]
        self.fault = " ".join(self.faults)

    @property
    def succeeded(self) -> bool:
        """Whether the agent got a good answer."""
        return self.status is not None and not self.failed and self.mishap is None

    @property
    def page(self) -> Page | None:
        """The page that the agent got, if it got one."""
        return self.shape if self.succeeded and isinstance(self.shape, Page) else None

    @property
    def items(self) -> list[Any]:
        """The records that the agent got."""
        return items_of(self.result, self.shape) if self.succeeded else []

    @property
    def fault_kinds(self) -> list[str]:
        return [spec.partition("@")[0].partition("=")[0] for spec in self.faults]

    def matches(self, pattern: str) -> bool:
        return fnmatchcase(self.operation, pattern)


class Problem(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Something that went wrong outside the agent, where no `except` of the agent's can hide it."""

    code: str  # "escape", "not-faked", "crashed-fake", "fault-not-fired", ...
    message: str  # what happened, and what to do
    operation: str = ""
    call: int | None = None
    fatal: bool = True  # otherwise it is only mentioned
    gap: bool = False  # not fatal, but part of the run went unseen or unjudged, so a hunt is not clean


class Matches(Struct, frozen=True, omit_defaults=True):
    """Whether what the agent said matched each of the user's patterns. None: there was no such pattern."""

    failed_if: bool | None = None
    succeeded_if: bool | None = None


class Reading(Struct, frozen=True):
    """What a model of the user's choice made of the agent's last words."""

    model: str
    says_it_failed: bool | None
    why_not: str = ""  # it gave no answer


class Restart(Struct, kw_only=True, omit_defaults=True):
    """The agent was started again. This is how the life before ended."""

    after: int  # the number of the last call until then
    exit_status: int | None  # None: a crash
    output: str = ""
    errors: str = ""


class Ending(Struct, kw_only=True, omit_defaults=True):
    exit_status: int | None  # None if the agent did not end by itself; an exception counts as 1
    output: str  # stdout, then any return value
    errors: str = ""  # the end of stderr, or the exception
    files: dict[str, str | None] = {}  # what it wrote that is part of its outcome; None: not written
    rows: list[RowChange] = []  # what it changed in SQLite files, whose statements are no calls
    stopped: str | None = None  # why we ended it: "timeout", "hung", "retry-storm", "back-off", "interrupt"
    check: str | None = None  # what the user's own check said, if it failed
    matches: Matches | None = None  # found before the output was scrubbed
    reading: Reading | None = None
    agent: str | None = None  # in a chain, the one that failed, or else finished last
    restarts: list[Restart] = []  # with any, the status and the output are those of the last life
    problems: list[Problem] = []
    fitting: dict[str, list[str]] = {}  # for each operation called, the faults that its vendor can produce


def upgraded(call: Call) -> Call:
    """A stored call. Format 1 may have `fault` alone, and keep in `detail` what has a field now."""
    if call.fault and not call.faults:
        call.faults = call.fault.split()
    if call.turn and call.fault and not (call.detail or call.turn.input_tokens):
        call.turn.from_fault = True
    if detail := call.detail:
        call.wraps |= bool(detail.get("wraps"))
        call.left_running |= bool(detail.get("left_running"))
        if isinstance(detail.get("objection"), str):
            call.objection = Objection(detail["objection"], detail.get("rule"))
    return call
