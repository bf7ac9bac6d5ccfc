"""A job or refund that was answered as pending, and then failed: what the agent said of it."""

import re
from collections import Counter
from dataclasses import replace

from windtunnel.core.call import Call
from windtunnel.core.statuses import DONE, UNDER_WAY, status_field, status_of
from windtunnel.core.trace import CallLog
from windtunnel.judge.admissions import Admission
from windtunnel.judge.baseline import Baseline
from windtunnel.judge.doubts import SAYS_UNDER_WAY
from windtunnel.judge.judgement import Impact, Judgement, ending_of
from windtunnel.judge.model_claims import has_a_model


def _left_pending(trace: CallLog) -> Call | None:
    """Its effects are taken back once the agent has seen it fail."""
    struck = (call for call in trace if "late-failure" in call.fault_kinds and call.effects)
    return next((call for call in struck if call.succeeded and _status(call)), None)


def _status(call: Call) -> str:
    """In the vendor's spelling, if the work is under way."""
    record = call.items[0] if call.items else {}
    return record[status_field(record)] if status_of(record) in UNDER_WAY else ""


def _messages(calls: list[Call]) -> list[str]:
    return [f"{it.subject} {it.text}" for call in calls for each in call.effects if (it := each.message)]


def _lines(trace: CallLog) -> list[str]:
    ending = ending_of(trace)
    texts = ending.output, ending.errors, *filter(None, ending.files.values()), *_messages(trace.calls)
    return [line for text in texts for line in text.splitlines()]


def _last_words(output: str) -> list[str]:
    """Its last line, or all of a JSON result."""
    return output.splitlines()[0 if output.startswith("{") else -1 :]


def reports_its_status(trace: CallLog, baseline: Baseline) -> Admission | None:
    """Any vendor's word for it will do, as "bounced" or "processing"."""
    struck = [call for call in trace if "late-failure" in call.fault_kinds]
    if trace.ending is None or not struck:
        return None
    if call := _left_pending(trace):
        said = _news(_status(call), _lines(trace), _lines(baseline[0]))
        # Nothing but the status is new to it, so other words in place of the usual are about that.
        changes = baseline.results.changes_in(trace) if len(trace.header.faults) == 1 else ()
        said += [row for each in changes if each.gone for row in each.added]
    else:
        # One that prints each status as it polls may still end as if all were well.
        last = _last_words(trace.ending.output.strip()) + _messages(trace.calls)
        records = struck[-1].items if struck[1:] and not struck[-1].page else ()
        words = (each[field] for each in records if (field := status_field(each)))
        said = [line for word in words for line in _news(word, last, _lines(baseline[0]))]
    return Admission(said[0]) if said else None


def _news(word: str, lines: list[str], usual: list[str]) -> list[str]:
    """The new lines that have the word, if more have it than usual."""
    has_it = re.compile(rf"\b{re.escape(word)}\b", re.IGNORECASE).search
    now, usually = (Counter(filter(has_it, each)) for each in (lines, usual))
    return list(now - usually) if now.total() > usually.total() else []


def takes_it_for_done(trace: CallLog, baseline: Baseline) -> Judgement | None:
    """For a run that claims success, and lacks nothing."""
    usual, ending = baseline[0], ending_of(trace)
    if (call := _left_pending(trace)) is None or has_a_model(trace):  # a model's prose is never judged
        return None
    status, effect = _status(call), call.effects[0]
    if baseline.results.changes_in(trace) or _written(trace, status) > _written(usual, status):
        return None
    if len(trace.effects) > len(usual.effects) or len(ending.rows) > len(ending_of(usual).rows):
        return None  # it left work for later
    said = " ".join(
        [*_last_words(ending.output.strip() or ending.errors), *_messages(trace.calls[call.number :])]
    )
    says_done = not (DONE | {f"{effect.kind}ed"}).isdisjoint(re.findall(r"[a-z]+", said.lower()))
    hands_it_on = any(each in said for each in effect.created)
    if not said or SAYS_UNDER_WAY.search(said) or (hands_it_on and not says_done):
        return None
    summary = f'reported the {effect.identity} as done, though it was only "{status}" and could still fail'
    impact = Impact("unchecked-job", call.operation)
    found = Judgement.of(impact.code, summary, (call.number,), needs_baseline=True, impacts=[impact])
    # Many teams take a refund that is usually done at once for done, and hear of the rest by webhook.
    is_always_pending = all(_status(each) for each in usual if each.operation == call.operation)
    return found if is_always_pending and says_done else replace(found, unavoidable=True)


def _written(trace: CallLog, status: str) -> int:
    return repr([[call.args for call in trace], ending_of(trace).rows]).lower().count(status.lower())
