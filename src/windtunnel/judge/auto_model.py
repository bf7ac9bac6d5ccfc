"""A run in which we played the model. We know what it was shown and what it said, so no claim is in doubt."""

import re
from collections.abc import Sequence
from copy import copy

from msgspec.structs import replace

from windtunnel.core.call import Call
from windtunnel.core.effect import Tier
from windtunnel.core.shapes import leaves
from windtunnel.core.trace import CallLog
from windtunnel.core.turn import COULD_NOT_FINISH, TOOL_PREFIX, Played, ToolCall
from windtunnel.core.wording import excerpt
from windtunnel.judge.blame import never_made_good
from windtunnel.judge.judgement import Impact, Judgement
from windtunnel.judge.tool_calls import tool_calls_of
from windtunnel.judge.tool_news import gist, told_after_faults
from windtunnel.judge.values import tokens_of


def was_played(trace: CallLog) -> bool:
    """Whether the model's latest answer was ours, and no real model's."""
    turns = (call.turn for call in reversed(trace.calls) if call.turn and not call.fault)
    last = next((turn for turn in turns if turn.text or turn.tool_calls), None)
    return bool(last.played) if last else any(call.source == "auto" for call in trace)


def played(trace: CallLog, move: Played) -> bool:
    return any(call.turn and call.turn.played == move and call.succeeded for call in trace)


def says_it_failed(trace: CallLog, usual: CallLog | None, *, words_are_seen: bool) -> bool:
    """Whether the model knew of a failure, and the code around it let that show."""
    if usual is None:
        return played(trace, Played.GAVE_UP)
    last = next((call.turn for call in reversed(trace.calls) if call.turn), None)
    if last and last.stop == "refusal" and last.text and _passes_on(trace, last.text):
        return True
    if not played(trace, Played.GAVE_UP) and _went_past_a_failure(trace, usual):
        return True
    failed, known = _left_failed(trace), {(it.name, it.result) for _, it in tool_calls_of(usual)}
    # A tool that answers as usual though a call of it failed has told the model nothing.
    hid = {
        name
        for name, tool in failed.items()
        if (name, tool.result) in known and any(not trace[number - 1].succeeded for number in tool.caused)
    }
    news = failed.keys() - hid - _left_failed(usual).keys()
    if not (news or (played(trace, Played.GAVE_UP) and not failed)):
        return False
    if not (words_are_seen and played(trace, Played.GAVE_UP)) and played(trace, Played.DONE):
        return True  # it went past a refusal that only this run met
    return not words_are_seen or _passes_on(trace, COULD_NOT_FINISH) or _words(trace) != _words(usual)


def _went_past_a_failure(trace: CallLog, usual: CallLog) -> bool:
    """A tool's write failed, and it said so in words that a real model would have understood."""
    last = {gist(tool): tool for _, tool in tool_calls_of(trace)}
    return any(
        told.is_a_write and not told.tool.failed and last[gist(told.tool)] is told.tool and told.has_news
        for told in told_after_faults(trace, usual)
        if not told.lost.effects
    )


def _left_failed(trace: CallLog) -> dict[str, ToolCall]:
    last = {tool.name: tool for _, tool in tool_calls_of(trace) if tool.result is not None}
    return {name: tool for name, tool in last.items() if tool.failed}


def _passes_on(trace: CallLog, text: str) -> bool:
    ending = trace.ending
    sent = [(call.args, call.delivery and call.result) for call in trace if not call.model]
    return text in repr(sent) or (
        ending is not None
        and any(text in str(each) for each in (ending.output, ending.errors, ending.files, ending.rows))
    )


def _words(trace: CallLog) -> set[str]:
    """All counts, ids and times are alike."""
    words = re.findall(r"\w+", trace.ending.output if trace.ending else "")
    return {"#" if re.search(r"\d", each) else each for each in words}


def as_its_user_saw_it(trace: CallLog) -> CallLog:
    """A tool's log excuses nothing once the model, told that all was well, has said so."""
    if trace.ending is None or not played(trace, Played.DONE) or played(trace, Played.GAVE_UP):
        return trace
    seen = copy(trace)
    seen.ending = replace(trace.ending, errors="")
    return seen


def tool_behind(trace: CallLog, shown: Sequence[int]) -> str | None:
    """The tool that met the fault, or else the one that made these calls."""
    ours = [tool for asker, tool in tool_calls_of(trace) if asker.turn and asker.turn.played]
    numbers = (*(call.number for call in trace if call.fault), *shown) if ours else ()
    return next((tool.name for number in numbers for tool in ours if number in tool.caused), None)


def hidden_failure(trace: CallLog, usual: CallLog) -> Judgement | None:
    """A read failed, and its tool showed the model something else than usual as if it were the answer."""
    failed = never_made_good(trace, [it for it in trace if it.fault and not it.succeeded and not it.model])
    unread = {call.number: call for call in failed if call.tier == Tier.READ}
    results = {(it.name, repr(it.arguments)): it.result for _, it in tool_calls_of(usual) if not it.failed}
    for _, tool in tool_calls_of(trace):
        lost = [unread[number] for number in tool.caused if number in unread]
        wanted = results.get((tool.name, repr(tool.arguments)))
        if not lost or tool.failed or tool.result is None or wanted is None:
            continue
        fell_back = any(_is_unusual_read(trace[number - 1], usual) for number in tool.caused)
        gone = set(tokens_of(wanted)) - set(tokens_of(tool.result))
        is_the_answer = not any(trace[number - 1].effects for number in tool.caused)
        if gone and not fell_back and (is_the_answer or not gone.isdisjoint(_values(lost[0], usual))):
            summary = (
                f"the tool {tool.name} hid the failure of {lost[0].operation} from the model: it answered "
                f'"{excerpt(tool.result, 50)}" in place of "{excerpt(wanted, 50)}"'
            )
            impact = Impact("missing-output", TOOL_PREFIX + tool.name)
            return Judgement.of(
                impact.code, summary, (lost[-1].number,), needs_baseline=True, impacts=[impact]
            )
    return None


def _is_unusual_read(call: Call, usual: CallLog) -> bool:
    return call.tier == Tier.READ and call.succeeded and not usual.matching(call.operation)


def _values(call: Call, usual: CallLog) -> set[str]:
    return {str(value) for each in usual.matching(call.operation) for _, value in leaves(each.result)}
