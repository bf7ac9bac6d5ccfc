"""The `[[tools]]` tables of the world file, which have the last word on a tool."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from windtunnel.core.call import Call, Problem
from windtunnel.core.effect import Tier
from windtunnel.core.errors import suggest
from windtunnel.core.settings import Section
from windtunnel.core.shapes import value_at
from windtunnel.services.tools.use import MCP, TOOL_LIST, Tool, operation_name

TABLE = "tools"
RARER_FAULTS = ("committed-error", "stale-read", "empty-page", "reordered-batch", "late-failure")


@dataclass(frozen=True)
class Override:
    match: str
    tier: Tier | None = None
    run: bool | None = None
    idempotent: bool | None = None
    replay: bool | None = None
    faults: frozenset[str] = frozenset()  # the rarer ones that the service behind the tool has
    arguments: dict[str, Any] | None = None  # for a call that windtunnel makes itself


def read_overrides(file: Section) -> list[Override]:
    return [_read(table) for table in file.tables(TABLE)]


def _read(table: Section) -> Override:
    table.allow_only(Override.__dataclass_fields__)
    match = table.get("match", str, "").strip()
    if not match.startswith(("tools.", "mcp.", "*")):
        raise table.error(
            "match" if match else None,
            '`match` names an operation, such as "tools.refund" or "mcp.write_file", or is a glob.',
        )
    tier = table.get("tier", str)
    if tier is not None and (tier := tier.strip().lower()) not in list(Tier):
        raise table.error("tier", f"no tier is called {tier!r}. {suggest(tier, map(str, Tier))}")
    faults = table.get("faults", list, [])
    if unknown := [each for each in faults if each not in RARER_FAULTS]:
        raise table.error(
            "faults", f"a tool cannot take {unknown[0]!r}. Choose from {', '.join(RARER_FAULTS)}."
        )
    return Override(
        match,
        Tier(tier) if tier else None,
        table.get("run", bool),
        table.get("idempotent", bool),
        table.get("replay", bool),
        frozenset(faults),
        _as_json(table.get("arguments", dict)),
    )


def _as_json(arguments: dict[str, Any] | None) -> dict[str, Any] | None:
    """TOML has dates, which JSON writes as text."""
    return None if arguments is None else dict(msgspec.to_builtins(arguments))


def unmatched(overrides: list[Override], calls: list[Call], defined: set[str]) -> list[Problem]:
    """A warning for each table that fits no tool that was called, listed by a server or wrapped."""
    used: set[str] = set()
    for call in calls:
        if call.operation.startswith("mcp.") and call.operation.endswith(TOOL_LIST):
            server = call.operation.removeprefix("mcp.").removesuffix(TOOL_LIST).rstrip(".")
            listed = value_at(call.result, ("tools",))
            names = (value_at(each, ("name",)) for each in (listed if isinstance(listed, list) else ()))
            used.update(operation_name(MCP, Tool(str(name), server=server)) for name in names)
        elif call.operation.startswith(("tools.", "mcp.")):
            used.add(call.operation)
    return [
        Problem(
            code="unmatched-tool",
            message=f"[[tools]] match = {match!r} fits no tool of this run, so it did nothing. "
            f"{suggest(match, used)}",
            fatal=False,
        )
        for match in dict.fromkeys(each.match for each in overrides)
        if used and not any(fnmatchcase(name, match) for name in used | defined)
    ]
