"""What a restart changes in the verdict. Effects and rows need no rule: they count over all the lives."""

from bisect import bisect_left
from copy import copy

from msgspec.structs import replace

from windtunnel.core.call import Call
from windtunnel.core.trace import CallLog
from windtunnel.core.turn import Played

REPEATS = ("duplicate-effect", "repeated-effect")


def life_of(trace: CallLog, call: int) -> int:
    """From 0."""
    return bisect_left(trace.restarts, call, key=lambda restart: restart.after)


def as_if_it_printed_all(trace: CallLog, usual: CallLog) -> CallLog:
    """To compare output by. A life that finds work done need not print it, and a dead one could not."""
    if not (trace.ending and usual.ending and trace.restarts):
        return trace
    # SQLite rows do not say which life wrote them.
    if not (trace.ending.rows or any(call.effects for call in trace[: trace.restarts[-1].after])):
        return trace
    whole = copy(trace)
    whole.ending = replace(trace.ending, output=usual.ending.output)
    return whole


def without_the_unavoidable(trace: CallLog) -> CallLog | None:
    """As if an act had failed that was repeated for want of a way to tell. None if there is none."""
    blind = {call.number for call in trace if call.untraceable and _is_repeated_later(call, trace)}
    if not blind:
        return None
    rest = copy(trace)
    rest.calls = [replace(call, effects=[]) if call.number in blind else call for call in trace]
    return rest


def _is_repeated_later(call: Call, trace: CallLog) -> bool:
    """With no restart, delivery or retry of our model's in between, a repeat is the agent's choice."""
    acts = {effect.identity for effect in call.effects}
    again = (each for each in trace[call.number :] if any(it.identity in acts for it in each.effects))
    if (first := next(again, None)) is None:
        return False
    was_sent_again = any(
        each.delivery or (each.turn and each.turn.played == Played.AGAIN)
        for each in trace[call.number : first.number]
    )
    return was_sent_again or life_of(trace, first.number) > life_of(trace, call.number)


def spans_a_restart(trace: CallLog, calls: tuple[int, ...]) -> bool:
    """Whether the first of these calls repeats what an earlier life did."""
    if not (calls and (life := life_of(trace, calls[0]))):
        return False
    acts = {effect.identity for effect in trace[calls[0] - 1].effects}
    earlier = trace[: trace.restarts[life - 1].after]
    return any(effect.identity in acts for call in earlier for effect in call.effects)
