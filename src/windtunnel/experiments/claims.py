"""Finding out by experiment what an agent's unusual words and acts claim.

No rule can tell `{"eligible": false}` from `{"sent": false}`. But the first is also what the agent says when
the read succeeds with other values, so it passes a failure off as a fact.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator

from windtunnel.agents.experiment import Faults
from windtunnel.core.call import Call
from windtunnel.core.shapes import Scalar
from windtunnel.core.trace import CallLog
from windtunnel.experiments.used_fields import RECORDS_SAMPLED, can_be_named, values_in
from windtunnel.faults.spec import Fault
from windtunnel.judge.acts import acts_of
from windtunnel.judge.admissions import Statements
from windtunnel.judge.alone import unanswered
from windtunnel.judge.blame import reads_gone_without
from windtunnel.judge.judgement import ending_of
from windtunnel.judge.model_claims import has_a_model
from windtunnel.judge.results import steady_row
from windtunnel.judge.trace import Trace
from windtunnel.judge.values import is_telling, leaves_it_open

Rerun = Callable[[Faults], Trace]

MOST_FIELDS_SET = 40
_ABSENCE = re.compile(r"found|exist|\bno[ _]\w|\bnot? (?:such|know|have)|unknown[ _]\w", re.IGNORECASE)


def makes_up_an_answer(trace: Trace, usual: CallLog, rerun: Rerun) -> bool:
    """Whether all that is unusual about it also happens when the data that it went without is different."""
    unread = reads_gone_without(trace)
    if len({call.operation for call in unread}) != 1 or has_a_model(trace):
        return False
    asked = {repr(call.args) for call in unread}
    calls = [call for call in usual if call.operation == unread[0].operation]
    places = [place for place, call in enumerate(calls, 1) if repr(call.args) in asked]
    before, now = _outcome(usual), _outcome(trace)
    news = " ".join(now - before)
    if not places or now == before or leaves_it_open(news, " ".join(before)):
        return False
    may_deny = bool(_ABSENCE.search(news)) or len(trace.effects) > len(usual.effects)
    for changes in _other_truths(unread[0], calls[places[0] - 1], may_deny=may_deny):
        other = rerun(
            tuple(Fault(kind, unread[0].operation, places[0], places[-1], it) for kind, it in changes)
        )
        went_well = ending_of(other).exit_status == 0 and not unanswered(other)
        if went_well and now ^ before <= _outcome(other) ^ before:
            return True
    return False


def _other_truths(unread: Call, usual: Call, *, may_deny: bool) -> Iterator[list[tuple[str, str | None]]]:
    """Kinds of fault with their arguments, for each run. What names a record is left as it is."""
    fields: dict[str, list[Scalar]] = defaultdict(list)
    for record in usual.items[:RECORDS_SAMPLED]:
        for field, value in values_in(record):
            if "=" not in field and can_be_named(field, usual.operation):
                fields[field].append(value)
    renamed = [str(Fault.parse(spec).argument) for spec in unread.faults] if unread.succeeded else []
    if usual.page and not renamed:
        yield [("empty-list", None)]
    chosen_by = [
        name for name, seen in fields.items() if not (isinstance(seen[0], str) and is_telling(seen[0]))
    ]
    names = [name for name in renamed if name in fields] or chosen_by[:MOST_FIELDS_SET]
    for end in (0, 1) if names else ():
        yield [("set-field", f"{name}={json.dumps(_ends(fields[name][0])[end])}") for name in names]
    flags = [name for name in names if isinstance(fields[name][0], bool)]
    if len(flags) > 1:
        yield [("set-field", f"{name}={json.dumps(not fields[name][0])}") for name in flags]
    if may_deny and not (usual.page or renamed):
        yield [("client-error", "404")]


def _ends(value: Scalar) -> tuple[Scalar, Scalar]:
    """Values of its type that fall on either side of whatever the agent compares it with."""
    if isinstance(value, bool):
        return False, True
    return ("other", "") if isinstance(value, str) else (type(value)(0), abs(value) * 1000 + 1000)


def _outcome(trace: CallLog) -> set[str]:
    """All that it did and said, but its warnings."""
    said = Statements(trace)
    lines = (*said.error_lines, *map(str, said.fields), *said.prose, *said.asides)
    files = (
        f"{name}: {line}" for name, text in said.ending.files.items() for line in (text or "").splitlines()
    )
    acts = (repr((act.identity, act.material, act.subject, act.text)) for act in acts_of(trace))
    return {*map(steady_row, (*lines, *files)), *acts}
