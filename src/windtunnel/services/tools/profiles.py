"""What is known of a tool at its first call: by the world file, its transport, a cassette, or its name."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from windtunnel.core.effect import Tier
from windtunnel.core.service import API_FAULTS, HTTP_FAULTS, PAGE_FAULTS, Operation, Service
from windtunnel.inference.corrections import NO_CORRECTION
from windtunnel.inference.operations import Endpoint, tool_endpoint
from windtunnel.services.cassettes.settings import Settings
from windtunnel.services.tools.settings import RARER_FAULTS, Override
from windtunnel.services.tools.use import FUNCTION, MCP, TOOL_LIST, Tool, operation_name

_FAULTS = (API_FAULTS | PAGE_FAULTS) - HTTP_FAULTS - {"cut-body"}  # to a tool's caller, a lost reply
_LIST_FAULTS = frozenset({"null-schema-type", "server-error"})


@dataclass(slots=True)
class Profile:
    operation: Operation
    endpoint: Endpoint
    captured: bool = False
    may_repeat: bool = True  # whether someone has said that it may really run in each of many runs
    overruled: bool = False  # the world file alone would have had it write
    recordable: bool = True
    cassettes: list[Service] = field(default_factory=list)  # those that may answer for it
    is_the_list: bool = False


def profile_of(
    scheme: str,
    tool: Tool,
    overrides: list[Override],
    settings: Settings,
    cassettes: list[Service],
    *,
    trusted: bool,
) -> Profile:
    """Unless it is `trusted`, the world file cannot let a tool write, even by calling it a read."""
    name = operation_name(scheme, tool)
    sources = [*(each for each in overrides if fnmatchcase(name, each.match)), tool]

    def chosen(setting: str) -> Any:
        return next((value for each in sources if (value := getattr(each, setting)) is not None), None)

    # A server is replayed as a whole, for it is not started. Functions are replayed one by one.
    recordable = chosen("replay") or (scheme == MCP and tool.replay)
    cassettes = [each for each in cassettes if recordable and (scheme == MCP or name in each.operations)]
    endpoint = tool_endpoint(name, tool.name)
    if tool.name == TOOL_LIST and scheme == MCP:
        operation = Operation(name, Tier.READ, _LIST_FAULTS)
        return Profile(operation, endpoint, recordable=recordable, cassettes=cassettes, is_the_list=True)

    endpoint.correction = next((each for each in settings.corrections if each.names(name)), NO_CORRECTION)
    declared = endpoint.correction.tier or chosen("tier")
    run = chosen("run")
    captured, may_repeat = _permission(scheme, declared, run)
    overruled = False
    if not trusted and not captured:
        captured, by_its_code = _permission(scheme, tool.tier, tool.run)
        allowed = not captured and by_its_code
        overruled, may_repeat = may_repeat and not allowed, may_repeat and allowed
    if scheme == MCP and not declared:
        recorded = (each.operations[name].tier for each in cassettes if name in each.operations)
        declared = next((each for each in recorded if each != Tier.UNKNOWN), None)
    endpoint.declare(declared)
    endpoint.idempotent = chosen("idempotent")
    faults = _FAULTS.union(*(each.faults for each in overrides if fnmatchcase(name, each.match)))
    for cassette in (each for each in cassettes if name in each.operations):
        faults |= cassette.operations[name].faults & {*RARER_FAULTS, "soft-error"}
    takes_soft_errors = scheme == MCP and tool.typed is False
    return Profile(
        Operation(name, endpoint.tier, faults | {"soft-rate-limit"} if takes_soft_errors else faults),
        endpoint,
        captured=captured,
        may_repeat=may_repeat,
        overruled=overruled,
        recordable=recordable,
        cassettes=cassettes,
    )


def _permission(scheme: str, tier: Tier | None, run: bool | None) -> tuple[bool, bool]:
    """By what was declared, never by a name: whether it is captured, and whether it may run repeatedly."""
    if run is not None:
        return not run, run
    if scheme == FUNCTION:
        return tier == Tier.IRREVERSIBLE, tier in (Tier.READ, Tier.REVERSIBLE)
    return False, tier == Tier.READ
