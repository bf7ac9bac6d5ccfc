"""Faults that strike at random."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from random import Random
from typing import Protocol, Self

from windtunnel.core.call import CRASH
from windtunnel.core.effect import Tier
from windtunnel.core.errors import UsageError
from windtunnel.core.service import Ask
from windtunnel.core.trace import CallLog
from windtunnel.core.turn import CHOICES
from windtunnel.faults.spec import Fault
from windtunnel.world.assembly import Assembly
from windtunnel.world.part import Part

# The call fails, and nothing is carried out.
OUTRIGHT = ("server-error", "rate-limit", "reset")


class Chance(Protocol):
    """It pickles, keeps no state between calls, and its `str` says in a few words what it draws."""

    def draw(self, ask: Ask, ordinal: int, random: Random) -> Fault | None:
        """Perhaps a fault for this call, the `ordinal`th of its operation. It may cover later ones."""


@dataclass(frozen=True)
class FaultRate:
    rate: float
    kinds: tuple[Fault, ...]  # each on the operations that it may strike
    model_faults: bool = False

    @classmethod
    def parse(cls, rate: float, kinds: Iterable[str] = (), *, model_faults: bool = False) -> Self:
        """Each kind is KIND[=ARG][@OPERATION]."""
        if not (isinstance(rate, int | float) and 0 <= rate <= 1):
            raise UsageError(f"the fault rate is a chance from 0 to 1, such as 0.02 for 2%, not {rate!r}.")
        faults = []
        for kind in list(kinds) or OUTRIGHT:
            if ":" in kind.partition("@")[2]:
                raise UsageError(f"fault kind {kind!r}: chance picks the calls, so leave out :WHEN.")
            faults.append(Fault.parse(kind if "@" in kind else f"{kind}@*"))
        return cls(rate, tuple(faults), model_faults)

    def draw(self, ask: Ask, ordinal: int, random: Random) -> Fault | None:
        operation = ask.operation
        if random.random() >= self.rate or (operation.model and not self.model_faults):
            return None
        fitting = [
            each
            for each in self.kinds
            if (each.name in operation.faults or (each.name == CRASH and operation.tier != Tier.READ))
            if fnmatchcase(operation.name, each.operation)
        ]
        if not fitting:
            return None
        return replace(random.choice(fitting), operation=operation.name, first=ordinal, last=ordinal)

    def __str__(self) -> str:
        kinds = ", ".join(str(each).removesuffix("@*") for each in self.kinds)
        return f"faults on {self.rate * 100:g}% of calls ({kinds})"


def leave_to_chance(world: Assembly, chance: Chance) -> None:
    """A call's luck depends on the seed, its operation and its ordinal: not on the order of other calls."""
    drawn: list[Fault] = []

    def draw(ask: Ask, ordinal: int) -> Fault | None:
        name = ask.operation.name
        if lasting := next((each for each in drawn if each.covers(name, ordinal)), None):
            return lasting
        fault = chance.draw(ask, ordinal, Random(f"{world.seed} {name} {ordinal}"))
        if fault is not None and fault.last != ordinal:
            drawn.append(fault)
        return fault

    world.join(Part(draw=draw))


def faults_that_fired(trace: CallLog) -> list[str]:
    """As specs that reproduce the run."""
    chosen = [each for each in CHOICES if each in trace.header.faults]
    return [*chosen, *dict.fromkeys(spec for call in trace for spec in call.faults)]
