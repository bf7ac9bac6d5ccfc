"""Runs in which the agent failed by itself, as when a slow machine makes its own timeouts expire.

Such a run may never have come to what the fault would show, so it is no pass.
"""

from collections.abc import Sequence

from windtunnel.core.call import CRASH, Call
from windtunnel.core.reply import DeliveryFailure
from windtunnel.core.source import Source
from windtunnel.core.trace import CallLog
from windtunnel.faults.deliveries import RACE
from windtunnel.judge.criteria import Claim
from windtunnel.judge.judgement import Judgement

SPOILED = "spoiled"


def spoiled(trace: CallLog, baselines: Sequence[CallLog], claim: Claim) -> Judgement | None:
    if not any(call.fault for call in trace):
        is_a_failure = claim == Claim.FAILURE
        return Judgement.of(SPOILED, "it failed before any fault had fired") if is_a_failure else None
    if any(CRASH in call.fault_kinds for call in trace):
        return None  # the dead hear no reply
    if call := _given_up(trace, baselines):
        summary = f"it stopped waiting for {call.operation}, which no fault delayed"
    elif call := _failed_alone(trace, baselines):
        summary = "the two deliveries never met, as the first failed before it had made a call"
    else:
        return None
    return Judgement.of(SPOILED, summary, (call.number,))


def _given_up(trace: CallLog, baselines: Sequence[CallLog]) -> Call | None:
    """Not just any call that it left: when one fails, an agent rightly cancels those beside it."""
    usual = {call.operation for run in baselines for call in run if _was_left(call)}
    faulted = [call for call in trace if call.fault]
    if any(call.wraps for call in faulted):
        return None  # a tool's lost reply is that of its own calls too
    for call in trace:
        if not _was_left(call) or call.operation in usual:
            continue
        is_a_retry = any(_is_same(call, each) for each in faulted if each.number < call.number)
        unprovoked = trace.calls[call.number : faulted[0].number]
        if call.lane or is_a_retry or any(_is_same(call, each) for each in unprovoked):
            return call
    return None


def _was_left(call: Call) -> bool:
    """A recording or a live host may drop a call by itself, but not one that it has answered."""
    is_answered = call.status is not None and call.status < 500 and call.source != Source.DELIVERY
    return is_answered and call.mishap == DeliveryFailure.DROP and not call.fault


def _is_same(one: Call, other: Call) -> bool:
    return (one.operation, one.args) == (other.operation, other.args)


def _failed_alone(trace: CallLog, baselines: Sequence[CallLog]) -> Call | None:
    """Until the second of a race is sent, the first meets nothing that it does not in the baseline."""
    for first, second in zip(trace.calls, trace.calls[1:], strict=False):
        if first.delivery and RACE.name in second.fault_kinds and (first.status or 500) >= 500:
            usual = [call for run in baselines for call in run if call.delivery == first.delivery]
            has_had_a_turn = any(call.lane == 1 for call in trace.calls[second.number :])
            if all(call.succeeded for call in usual) and not has_had_a_turn:
                return first
    return None
