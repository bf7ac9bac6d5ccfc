"""What is wrong with a run's rows, and how a report says it."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from windtunnel.core.rows import Change
from windtunnel.core.wording import excerpt
from windtunnel.judge.acts import ANY
from windtunnel.judge.codes import CODES, Verdict
from windtunnel.judge.judgement import Impact, Judgement, ShownRow
from windtunnel.judge.rows.net import Row
from windtunnel.judge.rows.run import Run


class Flaw(NamedTuple):
    code: str
    summary: str  # follows the table's name
    subject: str  # what the rows are about
    rows: Sequence[Row]  # the run's
    usual: Sequence[Row] = ()  # a baseline's
    sure: bool = True

    @property
    def table(self) -> str:
        return (self.rows or self.usual)[0].net.table


def judgements_of(flaws: Iterable[Flaw]) -> list[Judgement]:
    alike = defaultdict(list)
    for each in flaws:
        alike[each.code, each.sure].append(each)
    return [*map(_judgement_of, alike.values())]


def _judgement_of(flaws: Sequence[Flaw]) -> Judgement:
    """Of flaws with one code. The first is told, and the rest are counted."""
    first = flaws[0]
    more = f", and {len(flaws) - 1:,} more like it" if len(flaws) > 1 else ""
    shown = [
        ShownRow(each.subject, is_usual, row.net)
        for each in flaws
        for is_usual, rows in ((False, each.rows), (True, each.usual))
        for row in rows
    ]
    return Judgement(
        CODES[first.code].verdict if first.sure else Verdict.UNVERIFIED,
        first.code,
        f"{first.table}: {first.summary}{more}",
        tuple(sorted({row.calls[-1] for row in first.rows[-20:] if row.calls})),
        needs_baseline=True,
        impacts=frozenset(Impact(each.code, each.table) for each in flaws),
        rows=tuple(shown),
    )


def subject_of(run: Run, row: Row) -> str:
    """Such as "ch_1", or "id 7"."""
    if not row.is_new and row.net.key:
        return ", ".join(
            excerpt(str(value) if isinstance(value, str) else f"{name} {value}", 60)
            for name, value in row.net.key.items()
        )
    named = ((name, row.values[name]) for name in run.subjects(row) if row.values[name] not in run.made)
    if subject := next((it if isinstance(it, str) else f"{name} {it}" for name, it in named), ""):
        return excerpt(subject, 60)
    within = sorted(run.named_in_documents(row), key=lambda it: (it in run.made, not run.knows(it)))
    return excerpt(within[0], 60) if within else ""


def content_of(run: Run, row: Row) -> str:
    """For a row that names nothing, such as `kind "fee", cents 250`."""
    steady = [name for name in row.values if run.cell(row, name) not in (None, ANY)]
    return ", ".join(f"{name} {shown(row.values[name])}" for name in steady[:3])


def for_(subject: str) -> str:
    return f" for {subject}" if subject else ""


def shown(value: Any) -> str:
    return excerpt(json.dumps(value, ensure_ascii=False), 60)


def change_in(row: Row) -> str:
    if row.net.change != Change.UPDATE:
        return "deleted"
    return "set to " + ", ".join(f"{name} {shown(value)}" for name, value in [*row.written.items()][:3])
