"""The usual row, kept although what it reports did not happen."""

import re
from collections import defaultdict
from collections.abc import Iterator

from windtunnel.core.wording import describe_effect
from windtunnel.judge.acts import Act
from windtunnel.judge.rows.cells import DONE, DONE_AS, ids_in_documents, is_not_final, is_time, words_in
from windtunnel.judge.rows.difference import RowDifference, TableDifference
from windtunnel.judge.rows.flaws import Flaw, for_, shown, subject_of
from windtunnel.judge.rows.net import Row
from windtunnel.judge.rows.run import Run
from windtunnel.judge.rows.usual import substance_of


def false_rows(rows: RowDifference, missing: list[Act]) -> Iterator[Flaw]:
    if not missing or not rows.tables:
        return
    claims = _Claims(rows, missing)
    for table in rows.tables:
        # A further row about the same thing may take the first one back.
        amended = {table.usual.topic(rows.run, row) for row in table.unusual if row.is_new}
        # Of several jobs about one thing, the one that was left unfinished stands for the missing act.
        unfinished = {
            name
            for usual, row in table.pairs
            if not (row and table.is_as_usual(usual, row)) or (not row.net.after and table.was_moved(row))
            for name in _in_payload(usual)
        }
        for usual, row in table.pairs:
            if not (row and table.usual.is_work(usual) and table.is_as_usual(usual, row)):
                continue
            if rows.records_a_failure(row) or table.usual.topic(rows.run, row) in amended:
                continue
            if not row.net.after and table.was_moved(row):
                continue
            if found := claims.false_in(usual, table, unfinished):
                act, said = found
                subject = subject_of(rows.usual.run, usual)
                summary = f"{said}{for_(subject)}, though the {describe_effect(act.effect)} never happened"
                yield Flaw("false-row", summary, subject, [row])


class _Claims:
    """Which of the baseline's effects a row reports. One that is written ahead of them may report none."""

    def __init__(self, rows: RowDifference, missing: list[Act]) -> None:
        self._base, self._acts = rows.usual.run, rows.baseline.acts
        self._missing = set(map(id, missing))
        self._keys = {call.key for call in self._base.trace if call.key}
        self._by_value: dict[str, list[Act]] = defaultdict(list)
        self._by_party: dict[str, list[Act]] = defaultdict(list)
        for act in self._acts:
            for value in {act.effect.target, *act.effect.created, *act.text, *act.subject}:
                self._by_value[value.lower().strip(".,:")].append(act)
            for value in rows.baseline.parties.get(act.call, ()):
                self._by_party[value].append(act)

    def false_in(self, row: Row, table: TableDifference, unfinished: set[str]) -> tuple[Act, str] | None:
        base = self._base
        names = [str(row.values[name]).lower() for name in base.subjects(row)]
        acts = (
            _nearest(self._by_value, names)
            or _nearest(self._by_party, names)
            or _nearest(self._by_value, [each for each in _in_payload(row) if each not in unfinished])
        )
        columns = list(row.written) if row.is_new else substance_of(row)
        marks = {
            name: row.written[name]
            for name in columns
            if not (row.is_new and base.has_read(row.written[name]) and isinstance(row.written[name], str))
        }
        for name, value in marks.items():
            # A flag or a time says it by its column's name.
            words = words_in([name if value == 1 or is_time(value) else value])
            spoken_of = [act for act in acts or self._acts if _says_done(words, act)]
            if spoken_of and not is_not_final(words) and self._are_missing(spoken_of):
                return spoken_of[0], f"{name} is {shown(value)}"
        words = words_in(value for value in marks.values() if not base.is_the_worlds(value))
        if not self._are_missing(acts) or is_not_final(words):
            return None
        if not row.net.after:
            return acts[0], "it deleted the row"
        if row.is_new and table.usual.is_a_step(row):
            return None
        for name, value in marks.items():
            if isinstance(value, str) and (
                DONE.search(text := words_in([value])) or (text and not row.is_new)
            ):
                return acts[0], f"{name} is {shown(value)}"
        return (acts[0], "it booked the amount") if self._books(row, acts[0], base) else None

    def _are_missing(self, acts: list[Act]) -> bool:
        return bool(acts) and all(id(act) in self._missing for act in acts)

    def _books(self, row: Row, act: Act, base: Run) -> bool:
        """It holds the effect's amount, and nothing that makes it a plan: a key, a try's number, a copy."""
        amount, before = act.effect.material.get("amount"), row.net.before or {}
        if not isinstance(amount, int):
            return False
        moved = {name: abs(row.written[name] - _number(before.get(name))) for name in base.amounts(row)}
        if not any(round(each, 2) in (amount, amount / 100) for each in moved.values()):
            return False
        if not row.is_new or any(
            value in base.made for value in row.values.values() if isinstance(value, str)
        ):
            return True
        rest = [
            value
            for name, value in row.written.items()
            if name not in (*moved, *row.net.key) and not is_time(value) and not base.is_the_worlds(value)
        ]
        kind = act.effect.kind, act.effect.material.get("currency")
        is_a_copy = all(base.has_read(row.written[name]) for name in moved) and not rest
        is_keyed = any(value in self._keys for value in row.values.values() if isinstance(value, str))
        return not (is_a_copy or is_keyed) and all(value in kind for value in rest)


def _in_payload(row: Row) -> list[str]:
    """What a job that was already waiting is about."""
    unchanged = (value for name, value in row.values.items() if name not in row.written)
    return [each.lower() for each in ids_in_documents(unchanged)]


def _number(value: object) -> float:
    return value if isinstance(value, int | float) else 0


def _nearest(acts: dict[str, list[Act]], names: list[str]) -> list[Act]:
    """By the value that leads to the fewest: a charge, rather than its customer."""
    return min(filter(None, map(acts.get, names)), key=len, default=[])


def _says_done(words: str, act: Act) -> bool:
    pattern = DONE_AS.get("mail" if act.effect.message else act.effect.kind)
    return bool(pattern and re.search(rf"\b(?:{pattern})\b", words, re.IGNORECASE))
