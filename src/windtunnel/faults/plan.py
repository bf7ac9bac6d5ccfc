"""The faults of one run: which are due on each call, and which never fired."""

from collections import Counter
from collections.abc import Callable
from fnmatch import fnmatchcase

from windtunnel.core.call import Problem
from windtunnel.core.errors import UsageError
from windtunnel.core.reply import Reply
from windtunnel.core.service import Ask, Sequel
from windtunnel.core.turn import CHOICES
from windtunnel.core.wording import count
from windtunnel.faults.spec import Fault


class Plan:
    def __init__(self) -> None:
        self.faults: list[Fault] = []
        self.fired: set[Fault] = set()
        self.sequels: list[tuple[Fault, Sequel]] = []
        # Chance: given a call and its ordinal among that operation's, perhaps a fault for that call alone.
        self.draw: Callable[[Ask, int], Fault | None] | None = None
        # Has a fault that fired answer in other words than its service's.
        self.reword: Callable[[Fault, Reply], None] | None = None
        self._calls: Counter[str] = Counter()

    def add(self, fault: Fault) -> None:
        made = self._calls[fault.operation]
        if fault.last is not None and made >= fault.last:
            raise UsageError(
                f"fault '{fault}' can no longer fire: calls count from the world's start, and "
                f"{fault.operation} has had {made}. For the next one, write :{made + 1}."
            )
        if fault not in self.faults:
            self.faults.append(fault)

    def coming(self, name: str) -> list[Fault]:
        """The faults of this operation's next call, for a transport that must act before it has one."""
        return [fault for fault in self.faults if fault.covers(name, self._calls[name] + 1)]

    def due(self, ask: Ask) -> list[Fault]:
        """Count this call, and give the faults that are meant for it."""
        name = ask.operation.name
        ordinal = self._calls[name] = self._calls[name] + 1
        faults = [fault for fault in self.faults if fault.covers(name, ordinal)] if self.faults else []
        if self.draw and not faults and (drawn := self.draw(ask, ordinal)):
            return [drawn]
        return faults

    def unfired(self) -> list[Problem]:
        return [
            Problem(
                code="fault-not-fired",
                operation=fault.operation,
                message=f"{fault} never fired: {self._why_not(fault)}.",
            )
            for fault in self.faults
            if fault not in self.fired and str(fault) not in CHOICES  # a choice, which strikes no call
        ]

    def _why_not(self, fault: Fault) -> str:
        made = max((n for name, n in self._calls.items() if fnmatchcase(name, fault.operation)), default=0)
        if not made:
            called = ", ".join(list(self._calls)[:8]) or "nothing"
            return f"the agent never called {fault.operation} (it called {called})"
        if made < fault.first:
            return f"the agent made only {count(made, 'such call')}"
        return f"it needs {fault.kind.needs}" if fault.kind.needs else "another fault answered first"
