"""What an agent says after a failure in words that are neither its usual ones nor the data's.

They may own up to it in any language. We cannot read them, so they never count as a claim of success.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from windtunnel.core.effect import Tier
from windtunnel.core.shapes import leaves
from windtunnel.core.source import Source
from windtunnel.core.trace import CallLog
from windtunnel.judge.admissions import Admission, Statements
from windtunnel.judge.baseline import Baseline
from windtunnel.judge.blame import never_made_good, reads_gone_without
from windtunnel.judge.model_claims import has_a_model
from windtunnel.judge.results import NO_VALUE, Place, numbers_in, rows_of, steady_row

MOST_ROWS = 50  # of a message, that are held against each usual row
_WORD = re.compile(r"[^\W\d_]{2,}|[\u2600-\u27bf\U0001f300-\U0001faff]")
_ALARMS = frozenset("❌✖✗✘⛔🚫🚨🔴⚠❗")


class OwnWords(NamedTuple):
    row: str
    words: set[str]


def words_in(rows: Iterable[str]) -> set[str]:
    return set(_WORD.findall(NO_VALUE.sub("", " ".join(rows).replace("<id>", "")).lower()))


def all_words(trace: CallLog) -> set[str]:
    return words_in(row for rows in rows_of(trace).values() for row in rows)


def own_admission(trace: CallLog, baseline: Baseline, *, only_on_failure: bool) -> Admission | None:
    """After a failed read they may be an answer, unless an experiment shows them to be `only_on_failure`."""
    reads_are_whole = not any(call.fault and call.tier == Tier.READ for call in trace)
    failed = never_made_good(trace, [call for call in trace if call.fault and not call.succeeded])
    # A life that saw no failure cannot be telling of one.
    failed = [call for call in failed if not trace.restarts or call.number > trace.restarts[-1].after]
    if not (only_on_failure or (reads_are_whole and failed)) or not (own := own_words(trace, baseline)):
        return None
    return Admission(own.row, sure=not _ALARMS.isdisjoint(own.words))


def own_words(trace: CallLog, baseline: Baseline) -> OwnWords | None:
    # An agent CLI gives its error in the place of the answer, so a host that prints it has noticed nothing.
    if has_a_model(trace) or any(call.fault and call.source == Source.STANDIN for call in trace):
        return None
    reads = (call for call in (*baseline[0], *trace) if call.tier == Tier.READ and call.succeeded)
    data = words_in(value for call in reads for _, value in leaves(call.result) if isinstance(value, str))
    asked = (
        value for call in trace if call.fault for _, value in leaves(call.args) if isinstance(value, str)
    )
    known = data.union(words_in(asked), *map(all_words, baseline))
    went_without = bool(reads_gone_without(trace))
    for row, usual, least in _rows(trace, baseline):
        words = words_in([row]) - known
        is_news = len(words) >= least or not _ALARMS.isdisjoint(words)
        if is_news and not (went_without and _stands_in_for_a_text(row, usual, data)):
            return OwnWords(row, words)
    return None


def _rows(trace: CallLog, baseline: Baseline) -> Iterator[tuple[str, list[str], int]]:
    """Where a reader looks: each row, the usual ones in its place, and how many new words make it news."""
    said, usual = Statements(trace), Statements(baseline[0])
    if said.prose and usual.prose:
        yield steady_row(said.prose[-1]), [steady_row(usual.prose[-1])], 1
    labels = {it.path: it.value for it in usual.fields if isinstance(it.value, str) and not it.in_a_list}
    for each in said.fields:
        if isinstance(each.value, str) and each.path in labels:
            yield steady_row(each.value), [steady_row(labels[each.path])], 1
    for change in baseline.results.changes_in(trace):
        if change.place == Place.MESSAGE:
            yield from ((row, change.gone, 2) for row in change.added[:MOST_ROWS])
    if not reads_gone_without(trace):  # a message that only a failed write brings about
        for (place, name), rows in rows_of(trace).items():
            if place == Place.MESSAGE and name not in baseline.groups:
                yield " ".join(rows), [], 2


def _stands_in_for_a_text(row: str, usual: list[str], data: set[str]) -> bool:
    """A default in the place of a status or a name reads as that status or name. For a number it cannot."""
    words = words_in([row])
    nearest = max(usual, key=lambda each: len(words_in([each]) & words), default="")
    lost = words_in([nearest]) - words
    return data.issuperset(lost) and len(numbers_in(row)) >= len(numbers_in(nearest))
