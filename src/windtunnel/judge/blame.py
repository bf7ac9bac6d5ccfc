"""Where a failure entered a run, and where it surfaced."""

from collections.abc import Iterable, Sequence

from windtunnel.core.call import Call
from windtunnel.core.effect import Tier
from windtunnel.core.trace import CallLog
from windtunnel.judge.codes import Verdict

_SHOWN_BY_THE_ENDING = (Verdict.SILENT, Verdict.GAVE_UP, Verdict.UNVERIFIED)


def entry_of(trace: CallLog, verdict: Verdict, shown: Sequence[int] = ()) -> Call | None:
    """The faulted call that most likely led to the failure, which the calls numbered in `shown` show."""
    until = shown[0] if shown else len(trace)
    faulted = [call for call in trace if call.fault and call.number <= until]
    if verdict == Verdict.HARM and (lost := [call for call in faulted if call.mishap and call.effects]):
        return next((call for call in reversed(lost) if call.number < until), lost[-1])
    return next(reversed(_not_got_past(trace, faulted) or faulted), None)


def is_its_own_failure(trace: CallLog, verdict: Verdict) -> bool:
    """Whether it failed although each faulted call gave its true answer in the end, so none is to blame."""
    return verdict in _SHOWN_BY_THE_ENDING and not _not_got_past(trace, [it for it in trace if it.fault])


def _not_got_past(trace: CallLog, faulted: Sequence[Call]) -> list[Call]:
    unmended = never_made_good(trace, faulted)
    return [call for call in unmended if not (call.succeeded and set(call.fault_kinds) == {"slow"})]


def never_made_good(trace: Iterable[Call], calls: Sequence[Call]) -> list[Call]:
    """Those that the agent did not later repeat with success."""
    if not calls:
        return []
    operations = {call.operation for call in calls}

    def gist(call: Call) -> tuple[str | None, ...]:
        return call.agent, call.operation, repr(call.args)

    good = (call for call in trace if call.operation in operations and call.succeeded and not call.fault)
    last_good = {gist(call): call.number for call in good}
    return [call for call in calls if last_good.get(gist(call), 0) < call.number]


def had_a_field_renamed(call: Call) -> bool:
    return "rename-field" in call.fault_kinds


def reads_gone_without(trace: CallLog) -> list[Call]:
    """The reads that failed, or lacked a field, and that the agent never got whole."""
    struck = [call for call in trace if call.fault and call.tier == Tier.READ and not call.model]
    return never_made_good(
        trace, [call for call in struck if not call.succeeded or had_a_field_renamed(call)]
    )


def agents_of(trace: CallLog, verdict: Verdict, shown: Sequence[int] = ()) -> tuple[str, str] | None:
    """In a chain: the agent that met the fault, and the one in which the failure surfaced."""
    entry = entry_of(trace, verdict, shown)
    if entry is None or not any(call.agent for call in trace):
        return None
    if shown and verdict not in _SHOWN_BY_THE_ENDING:
        surfaced = trace[shown[0] - 1].agent
    else:
        surfaced = (trace.ending.agent if trace.ending else None) or trace[-1].agent
    return entry.agent or "an unnamed agent", surfaced or "an unnamed agent"


def chain_line(trace: CallLog, verdict: Verdict, shown: Sequence[int] = ()) -> str | None:
    entry, agents = entry_of(trace, verdict, shown), agents_of(trace, verdict, shown)
    if entry is None or agents is None:
        return None
    return (
        f"The fault entered in {agents[0]} (call {entry.number}, {entry.operation}) "
        f"and surfaced in {agents[1]}."
    )
