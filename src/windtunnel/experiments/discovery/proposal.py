"""What a run showed, and what is proposed because of it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from windtunnel.core.call import Ending
from windtunnel.core.hosts import Host
from windtunnel.core.request import Request
from windtunnel.judge.judgement import ending_of
from windtunnel.judge.trace import Trace


@dataclass(frozen=True)
class Seen:
    trace: Trace  # scrubbed
    requests: dict[int, Request]  # by the call's number, as they were sent: these may hold secrets
    refused: list[Host]  # where a connection found nothing
    failure: str | None  # why it would not do as a baseline

    @property
    def ending(self) -> Ending:
        return ending_of(self.trace)

    @property
    def complaint(self) -> str:
        """Where a failed agent says why."""
        return (self.ending.errors.strip() or self.ending.output) if self.ending.exit_status else ""


@dataclass(frozen=True)
class Table:
    keys: tuple[str, ...]
    values: dict[str, Any] = field(default_factory=dict)
    comment: str = ""
    several: bool = False  # [[routes]]


@dataclass
class Proposal:
    tables: list[Table] = field(default_factory=list)
    found: list[tuple[str, str]] = field(default_factory=list)  # a thing, and what answers it
    to_do: list[str] = field(default_factory=list)

    def add(self, other: "Proposal") -> None:
        self.tables += other.tables
        self.found += other.found
        self.to_do += other.to_do


def settings_of(tables: Iterable[Table]) -> dict[str, Any]:
    """As the world file will be read."""
    settings: dict[str, Any] = {}
    for table in (each for each in tables if each.keys):  # the rest are options, and no part of the world
        if table.several:
            settings.setdefault(table.keys[0], []).append(table.values)
            continue
        place = settings
        for key in table.keys:
            place = place.setdefault(key, {})
        place.update(table.values)
    return settings
