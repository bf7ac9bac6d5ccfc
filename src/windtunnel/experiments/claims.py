"""Finding out by experiment what an agent's unusual words and acts claim.

No rule can tell `{"eligible": false}` from `{"sent": false}`. But the first is also what the agent says when
the read succeeds with other values, so it passes a failure off as a fact.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from windtunnel.agents.experiment import Faults
from windtunnel.core.call import Call
from windtunnel.core.shapes import Scalar
from windtunnel.core.trace import CallLog
from windtunnel.experiments.used_fields import RECORDS_SAMPLED, can_be_named, values_in
from windtunnel.faults.spec import Fault
from windtunnel.judge.acts import acts_of
from windtunnel.judge.admissions import Statements
from windtunnel.judge.alone import unanswered
from windtunnel.judge.baseline import Baseline
from windtunnel.judge.blame import reads_gone_without
from windtunnel.judge.judgement import ending_of
from windtunnel.judge.model_claims import has_a_model
from windtunnel.judge.own_words import all_words, own_words
from windtunnel.judge.results import steady_row
from windtunnel.judge.trace import Trace
from windtunnel.judge.values import is_telling, leaves_it_open

Rerun = Callable[[Faults], Trace]
Changes = list[tuple[str, str | None]]  # kinds of fault with their arguments, for one run

MOST_FIELDS_SET = 40
OTHER_TEXT = "other"
# In Spanish, "no" stands before a verb, and denies no record.
_ABSENCE = re.compile(
    r"found|exist|\bno[ _](?!(?:se|es|fue|ha|hemos|está|pud\w+|disponible)\b)\w|\bnot? (?:such|know|have)"
    r"|unknown[ _]\w",
    re.IGNORECASE,
)


def makes_up_an_answer(trace: Trace, usual: CallLog, rerun: Rerun) -> bool:
    """Whether all that is unusual about it also happens when the data that it went without is different."""
    before, now = _outcome(usual), _outcome(trace)
    news = " ".join(now - before)
    if now == before or leaves_it_open(news, " ".join(before)):
        return False
    may_deny = bool(_ABSENCE.search(news)) or len(trace.effects) > len(usual.effects)
    others = _with_other_data(trace, usual, rerun, partial(other_truths, may_deny=may_deny))
    return any(now ^ before <= _outcome(other) ^ before for other in others)


def speaks_only_of_failure(trace: Trace, baseline: Baseline, rerun: Rerun) -> bool:
    """Whether it has words of its own for the data that it went without, which no other data brings out."""
    if not reads_gone_without(trace) or (own := own_words(trace, baseline)) is None:
        return False
    truths = partial(other_truths, may_deny=bool(_ABSENCE.search(own.row)))
    tried = False
    for other in _with_other_data(trace, baseline[0], rerun, truths):
        if len(own.words & all_words(other)) * 2 >= len(own.words):
            return False
        tried = True
    # If it picks its words by a status, some status that we did not try may bring these out.
    usual = all_words(baseline[0]) | {OTHER_TEXT}
    others = _with_other_data(trace, baseline[0], rerun, _other_texts)
    return tried and all(all_words(other) <= usual for other in others)


def _with_other_data(
    trace: Trace, usual: CallLog, rerun: Rerun, truths: Callable[[Call, Call], Iterator[Changes]]
) -> Iterator[Trace]:
    """The runs that go well, where the read that it went without gives something else."""
    unread = reads_gone_without(trace)
    if len({call.operation for call in unread}) != 1 or has_a_model(trace):
        return
    asked = {repr(call.args) for call in unread}
    calls = [call for call in usual if call.operation == unread[0].operation]
    places = [place for place, call in enumerate(calls, 1) if repr(call.args) in asked]
    for changes in truths(unread[0], calls[places[0] - 1]) if places else ():
        other = rerun(
            tuple(Fault(kind, unread[0].operation, places[0], places[-1], it) for kind, it in changes)
        )
        if ending_of(other).exit_status == 0 and not unanswered(other):
            yield other


def _fields(unread: Call, usual: Call) -> dict[str, Scalar]:
    """Those that it may have chosen by, each with a usual value. What names a record is left as it is."""
    fields: dict[str, Scalar] = {}
    for record in usual.items[:RECORDS_SAMPLED]:
        for field, value in values_in(record):
            if "=" not in field and can_be_named(field, usual.operation):
                fields.setdefault(field, value)
    chosen_by = [name for name, value in fields.items() if not (isinstance(value, str) and is_telling(value))]
    names = [name for name in _renamed(unread) if name in fields] or chosen_by[:MOST_FIELDS_SET]
    return {name: fields[name] for name in names}


def _renamed(unread: Call) -> list[str]:
    return [str(Fault.parse(spec).argument) for spec in unread.faults] if unread.succeeded else []


def _set(values: Mapping[str, Scalar]) -> Changes:
    return [("set-field", f"{name}={json.dumps(value)}") for name, value in values.items()]


def other_truths(unread: Call, usual: Call, *, may_deny: bool) -> Iterator[Changes]:
    fields, renamed = _fields(unread, usual), _renamed(unread)
    if usual.page and not renamed:
        yield [("empty-list", None)]
    for end in (0, 1) if fields else ():
        yield _set({name: _ends(value)[end] for name, value in fields.items()})
    if len(flags := {name: not value for name, value in fields.items() if isinstance(value, bool)}) > 1:
        yield _set(flags)
    if may_deny and not (usual.page or renamed):
        yield [("client-error", "404")]


def _other_texts(unread: Call, usual: Call) -> Iterator[Changes]:
    if texts := {name: OTHER_TEXT for name, it in _fields(unread, usual).items() if isinstance(it, str)}:
        yield _set(texts)


def _ends(value: Scalar) -> tuple[Scalar, Scalar]:
    """Values of its type that fall on either side of whatever the agent compares it with."""
    if isinstance(value, bool):
        return False, True
    return (OTHER_TEXT, "") if isinstance(value, str) else (type(value)(0), abs(value) * 1000 + 1000)


def _outcome(trace: CallLog) -> set[str]:
    """All that it did and said, but its warnings."""
    said = Statements(trace)
    lines = (*said.error_lines, *map(str, said.fields), *said.prose, *said.asides)
    files = (
        f"{name}: {line}" for name, text in said.ending.files.items() for line in (text or "").splitlines()
    )
    acts = (repr((act.identity, act.material, act.subject, act.text)) for act in acts_of(trace))
    return {*map(steady_row, (*lines, *files)), *acts}
