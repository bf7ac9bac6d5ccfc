"""The protocol that a service speaks: a fake, a cassette, a live host or a wrapped function."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from fnmatch import fnmatchcase
from threading import RLock
from typing import Any

from windtunnel.core.call import Call, Problem
from windtunnel.core.clock import Clock
from windtunnel.core.effect import Tier
from windtunnel.core.reply import Forward, Reply
from windtunnel.core.request import Request
from windtunnel.core.source import Source
from windtunnel.core.statuses import JobWords

# Sets of fault kinds, from which a service composes `Operation.faults`.
NETWORK_FAULTS = frozenset({"timeout", "reset", "cut-body", "slow", "lost-reply"})
HTTP_FAULTS = frozenset({"committed-error", "key-in-use", "expired-token"})
API_FAULTS = NETWORK_FAULTS | HTTP_FAULTS | {"rate-limit", "server-error", "unauthorized"}
RECORD_FAULTS = frozenset({"rename-field", "null-field", "awkward-data"})
PAGE_FAULTS = RECORD_FAULTS | {"expired-cursor", "short-page", "missing-has-more", "empty-list"}


class Failure(StrEnum):
    """An error that a fault or a rule asks for, and that each service words as its vendor does."""

    RATE_LIMITED = "rate-limited"
    SERVER_ERROR = "server-error"
    UNAUTHORIZED = "unauthorized"
    EXPIRED_CURSOR = "expired-cursor"
    PRECONDITION = "precondition"


class Cause(StrEnum):
    """What lies behind a failure. A service that has no words of its own for it may pass over it."""

    COMMITTED = "committed"  # a server error, after the call was carried out
    KEY_IN_USE = "key-in-use"
    TOKEN_EXPIRED = "token-expired"
    DECLINED = "declined"  # to be said inside a 200
    SERIALIZATION = "serialization"  # this and the next abort a database's transaction
    DEADLOCK = "deadlock"


@dataclass(frozen=True, slots=True)
class Refusal:
    failure: Failure
    retry_after: float | None = None
    status: int | None = None  # only where the user chose one
    reason: str = ""  # words for the message, where the vendor has none of its own
    cause: Cause | None = None


@dataclass(frozen=True, slots=True)
class Operation:
    name: str  # "stripe.refunds.create"
    tier: Tier  # the most that it can do
    faults: frozenset[str] = API_FAULTS  # what this vendor can produce here, and so what a hunt tries
    model: bool = False  # a call to a language model
    guessed: bool = False  # nothing but a name or a method says what its tier is
    # What the vendor promises not to produce: KIND or KIND=ARG, as globs. A leading ! makes an exception.
    what_if: frozenset[str] = frozenset()
    untraceable: bool = False  # it takes no idempotency key, and nothing reads back what it did

    def rules_out(self, kind: str, argument: str | None = None) -> bool:
        names = kind, f"{kind}={argument}"
        found = [each for each in self.what_if if _matches_any(each.lstrip("!"), names)]
        return bool(found) and not any(each.startswith("!") for each in found)


def smallest_batch(tier: Tier) -> int:
    """That can have an item refused inside a 200. A write that does nothing at all is mostly an error."""
    return 1 if tier == Tier.READ else 2


def _matches_any(glob: str, names: tuple[str, str]) -> bool:
    """A vendor has hundreds of globs, and their plain starts spare nearly all from being compiled."""
    start = glob.partition("*")[0].partition("?")[0].partition("[")[0]
    return names[1].startswith(start) and any(fnmatchcase(name, glob) for name in names)


def always_present(fields: str) -> frozenset[str]:
    """For `Operation.what_if`: the vendor requires these fields in each record. Spaces separate them."""
    return frozenset(f"{kind}={name}" for kind in ("rename-field", "null-field") for name in fields.split())


@dataclass(frozen=True, slots=True)
class Allowance:
    """What a quota leaves after a call, for a vendor that says so in its headers."""

    calls: int
    left: int
    per: float  # seconds
    resets_in: float


@dataclass(slots=True)
class Ask:
    """A request that a service has understood, and has not yet acted on."""

    request: Request
    operation: Operation
    args: dict[str, Any] = field(default_factory=dict)  # path, query and body, decoded; never credentials
    key: str | None = None  # the idempotency key
    continues: bool = False  # whether it asks for a later page
    context: Any = None  # the service's own, from `route` to `serve`
    source: Source = Source.FAKE
    time: float = 0  # on the world's clock
    sequel: "Sequel | None" = None  # set by a fault that goes on after this call
    allowance: Allowance | None = None  # of the quota that has least left

    # These faults change what the service does, not what it says. They set these, and it asks below.
    page_cap: int | None = None  # 0 stands for half
    refuse_items: int | None = None  # 0 stands for half
    as_of: float | None = None  # a read is to show no write that is later than this
    redeliver: bool = False  # the messages that it receives are to come again
    mutated: bool = False

    def page_size(self, available: int) -> int:
        """How many records to put on a page that would hold `available`."""
        if self.page_cap is None or available < 2:
            return available
        size = min(available, self.page_cap or available // 2)
        self.mutated = size < available
        return size

    def refused_items(self, count: int) -> range:
        """Which items of a batch of `count` to refuse, while the others are carried out."""
        if self.refuse_items is None or count < smallest_batch(self.operation.tier):
            return range(0)
        self.mutated = True
        return range(count - max(1, min(count - 1, self.refuse_items or count // 2)), count)


class Sequel:
    """What a fault does to the calls after the one that it struck, whatever their operation."""

    call: Call  # the one that it struck
    is_over = False

    def answer(self, service: "Service", ask: Ask) -> Reply | None:
        """A reply in place of the service's."""
        return None

    def amend(self, ask: Ask, reply: Reply) -> bool:
        """Sees the service's reply, and says whether it changed it."""
        return False


@dataclass(slots=True)
class Changes:
    """What the agent's writes did to the fakes' records."""

    writing_at: float | None = None  # the time of the write that is being served
    made: list[tuple[float, Any, str, Any]] = field(default_factory=list)  # time, collection, id, old record


@dataclass(frozen=True, slots=True)
class Context:
    """All that a service may draw on. With nothing else, the same seed gives the same bytes."""

    seed: int
    clock: Clock
    # Held around every call. A fake takes it where the user reads or changes state from outside a call.
    lock: RLock = field(default_factory=RLock)
    changes: Changes = field(default_factory=Changes)


class Service(ABC):
    """Methods run under the world's lock, so they neither wait nor do I/O."""

    @property
    def operations(self) -> Mapping[str, Operation]:
        """The operations that are known before any call, by name."""
        return {}

    def may_serve(self, pattern: str) -> bool:
        """Whether calls could bring an operation that matches `pattern`, beyond those known now."""
        return False

    @abstractmethod
    def route(self, request: Request) -> Ask | None:
        """Name the operation and change nothing. None: not ours. Unanswerable: ours, but not built."""

    @abstractmethod
    def serve(self, ask: Ask) -> Reply | Forward:
        """Carry the call out. The vendor's own errors are replies too."""

    @abstractmethod
    def refuse(self, ask: Ask, refusal: Refusal) -> Reply:
        """The vendor's words for an error. Nothing is carried out."""

    def job_words(self, ask: Ask) -> JobWords:
        """For `late-failure` on this call."""
        return JobWords()

    def fail_later(self, id: str) -> None:
        """The job or refund with this id, which was accepted, has failed: take back what it did."""
        return

    def finish(self) -> Sequence[Problem]:
        """Called once, when the run has ended: what the service has to report."""
        return ()
