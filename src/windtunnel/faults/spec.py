"""A fault as users write it: KIND[=ARG]@OPERATION[:WHEN]."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, Self

from windtunnel.core.delivery import DELIVER
from windtunnel.core.errors import UsageError, suggest
from windtunnel.core.turn import CHOICES
from windtunnel.faults.catalogue import CATALOGUE
from windtunnel.faults.deliveries import DELIVERY_FAULTS, RECEIVE, REDELIVER
from windtunnel.faults.kind import ERROR, Category, Kind
from windtunnel.secrets.scrubber import REDACTED

_WHEN = re.compile(r"([0-9]{1,9})(-([0-9]{1,9})?)?")
# A field may hold spaces and an @, but two faults are two specs.
_ANOTHER = re.compile(rf"@\S+\s+(?:{'|'.join(CATALOGUE)})(?:=|$)")
_FORM = "Write KIND[=ARG]@OPERATION[:WHEN], such as lost-reply@stripe.refunds.create:1-3."


@dataclass(frozen=True)
class Fault:
    name: str
    operation: str  # a name or a glob; a colon in it would be taken for the start of WHEN
    first: int = 1
    last: int | None = 1  # None: it lasts
    argument: str | None = None

    @classmethod
    def parse(cls, spec: str) -> Self:
        def mistake(message: str) -> UsageError:
            return UsageError(f"fault {spec!r}: {message}")

        if spec.strip() in DELIVERY_FAULTS:
            return cls(spec.strip(), DELIVER)
        head, _, tail = spec.strip().rpartition("@")
        name, equals, argument = head.partition("=")
        operation, colon, when = tail.partition(":")
        if not name or not operation or len(f"{name}@{tail}".split()) > 1 or _ANOTHER.search(argument):
            raise mistake(_FORM)
        if name not in CATALOGUE:
            raise mistake(
                f"unknown kind {name!r}. {suggest(name, CATALOGUE)} `windtunnel faults` lists them."
            )
        if (
            name in DELIVERY_FAULTS
            and operation != DELIVER
            and (name, operation) != (REDELIVER.name, RECEIVE)
        ):
            raise mistake(f"{name} strikes a delivery. Write {name}, or {name}@{DELIVER}:2 for the second.")
        window = _WHEN.fullmatch(when if colon else "1")
        first = int(window[1]) if window else 0
        last = None if not window or (window[2] and not window[3]) else int(window[3] or first)
        if first < 1 or (last is not None and last < first):
            raise mistake(f"{when!r} is not a range of calls. They count from 1: write 3, 1-3 or 2-.")

        wanted = CATALOGUE[name].argument
        if wanted is None and equals:
            raise mistake(f"{name} takes no argument.")
        if wanted is not None and (equals or wanted.required):
            try:
                if not argument:
                    raise ValueError
                wanted.parse(argument)
            except ValueError:
                raise mistake(
                    f"write {name}={wanted.name}, where {wanted.name} is {wanted.meaning}."
                ) from None
        return cls(name, operation, first, last, argument or None)

    def __str__(self) -> str:
        when = str(self.first) if self.last == self.first else f"{self.first}-{self.last or ''}"
        if self.name in DELIVERY_FAULTS and self.operation == DELIVER and when == "1":
            return self.name
        argument = "" if self.argument is None else f"={self.argument}"
        return f"{self.name}{argument}@{self.operation}{'' if when == '1' else f':{when}'}"

    @property
    def kind(self) -> Kind:
        return CATALOGUE[self.name]

    @property
    def value(self) -> Any:
        """The argument, parsed."""
        wanted = self.kind.argument
        if wanted is None:
            return None
        return wanted.default if self.argument is None else wanted.parse(self.argument)

    @property
    def family(self) -> str:
        """Whichever error a call ends in, an agent that mishandles it has one bug there."""
        if self.kind.family:
            return self.kind.family(self.value)
        return ERROR if self.kind.category == Category.LOUD else self.name

    @property
    def lasting(self) -> bool:
        return self.last is None

    def covers(self, operation: str, ordinal: int) -> bool:
        pattern = self.operation.replace(REDACTED, "*")  # it may have been derived from a scrubbed trace
        return self.first <= ordinal <= (self.last or ordinal) and fnmatchcase(operation, pattern)

    def during(self, first: int, last: int | None) -> Self:
        return replace(self, first=first, last=last)


def struck_by(faults: Iterable[Fault]) -> frozenset[tuple[str, str]]:
    """What plans of one cause have in common: each operation, and the family of its fault."""
    return frozenset((fault.operation, fault.family) for fault in faults if str(fault) not in CHOICES)
