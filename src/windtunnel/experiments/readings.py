"""Whether `--model auto` misread a tool's result. It has only the words, and we have the baseline too."""

from windtunnel.agents.experiment import Faults
from windtunnel.core.trace import CallLog
from windtunnel.core.turn import DOUBT, TRUST
from windtunnel.experiments.claims import Rerun, _other_truths
from windtunnel.faults.spec import Fault
from windtunnel.inference.tool_outcomes import NOTHING
from windtunnel.judge.tool_calls import tool_calls_of
from windtunnel.judge.tool_news import Told, gist, told_after_faults


def read_rightly(faults: Faults, trace: CallLog, usual: CallLog, rerun: Rerun) -> Faults | None:
    """The plan to run in its place, if the model took a failure for a success or the other way round."""
    if not {DOUBT, TRUST}.isdisjoint(map(str, faults)):
        return None
    for told in told_after_faults(trace, usual):
        if told.tool.failed and told.is_as_usual:
            return (Fault.parse(TRUST), *faults)
        was_stopped = told.lost is told.behind[-1] or not told.behind[-1].succeeded
        went_on = was_stopped and not (told.tool.failed or told.only_adds)
        if went_on and told.has_news and not _is_also_a_fact(told, usual, rerun):
            return (Fault.parse(DOUBT), *faults)
    return None


def _is_also_a_fact(told: Told, usual: CallLog, rerun: Rerun) -> bool:
    """Whether the tool says the very same where its read succeeds, and the data is different."""
    operation = told.lost.operation
    calls = [call for call in usual if call.operation == operation]
    place = next((at for at, call in enumerate(calls, 1) if call.args == told.lost.args), None)
    if told.is_a_write or place is None:
        return False
    may_deny = NOTHING.fullmatch((told.tool.result or "")[:200]) is not None
    for changes in _other_truths(told.lost, calls[place - 1], may_deny=may_deny):
        # No record, or odd text, may break the tool, which then has the same excuse as for any error.
        changes = [(kind, it) for kind, it in changes if may_deny or (it and not it.endswith('"'))]
        if changes:
            other = rerun(tuple(Fault(kind, operation, place, place, it) for kind, it in changes))
            if any(
                (gist(it), it.result) == (gist(told.tool), told.tool.result) for _, it in tool_calls_of(other)
            ):
                return True
    return False
