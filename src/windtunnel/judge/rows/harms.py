"""Rows written twice, and rows changed that the baselines leave alone."""

import json
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from windtunnel.core.rows import Change
from windtunnel.core.wording import count
from windtunnel.judge.acts import ANY
from windtunnel.judge.rows.cells import (
    documents_in,
    is_a_reference,
    is_id,
    is_number,
    tells_of_a_try,
    words_in,
)
from windtunnel.judge.rows.flaws import Flaw, change_in, content_of, for_, subject_of
from windtunnel.judge.rows.matching import MatchedTable
from windtunnel.judge.rows.net import Row
from windtunnel.judge.rows.usual import substance_of


class TableHarms(MatchedTable):
    def duplicates(self) -> Iterator[Flaw]:
        for form, usual in self._usually_alike.items():
            rows, most = self._alike.get(form, []), self.usual.most(form)
            first = usual[0]
            if len(rows) <= most or not self.usual.is_work(first) or self.usual.is_a_step(first):
                continue
            if tells_of_a_try(self._base.own_words(first)):
                continue
            # A bare name, once for each try, is a log of the tries as well as it is a record.
            holds = len(self._base.amounts(first)) + len(self.usual.about(self._base, first))
            retries = max(self._run.failures_about(rows[0]), len(self._run.trace.restarts))
            is_per_try = len(rows) - most <= retries
            is_bare = holds < 2 and not self._base.own_words(first)
            if not (holds or self._base.is_a_job(first)):
                is_bare |= self._base.repeats_a_request(first)
            sure = not (is_bare and is_per_try) or any(row.reply_lost for row in rows)
            subject = subject_of(self._base, first) or content_of(self._base, first)
            summary = f"{count(len(rows), 'row')}{for_(subject)}, against {most} without the fault"
            yield Flaw("duplicate-row", summary, subject, rows, usual, sure)
        for was, row in self.pairs:
            if row and (name := self._applied_again(was, row)):
                subject = subject_of(self._base, was)
                summary = f"{self._against(was, row, name)}: the change was applied more than once"
                yield Flaw("duplicate-row", summary, subject, [row], [was])

    def _applied_again(self, usual: Row, row: Row) -> str | None:
        """The column that moved by a multiple of its usual step."""
        for name in usual.written if row.net.after and not self._is_a_failure(row) else ():
            start, end, now = (
                (usual.net.before or {}).get(name) or 0,
                usual.values[name],
                row.values.get(name, 0),
            )
            if name not in self.usual.columns or not all(map(is_number, (start, end, now))) or end == start:
                continue
            step, times = end - start, (now - start) / (end - start)
            if times < 1.5 or abs(times - round(times)) > 1e-9 or self._base.cell(usual, name) == ANY:
                continue
            # A count of tries goes up by one, and the seconds spent go up too.
            is_an_amount = self._base.is_the_worlds(abs(step)) or (not usual.is_new and not 0 < step < 10)
            if tells_of_a_try(words_in([name])) or self._base.logs_a_call(usual):
                continue
            if row.repeated or (is_an_amount and not self._whole.lost_data):
                return name
        return None

    def stray_changes(self) -> Iterator[Flaw]:
        if self.usual.is_emptied:
            return
        row: Row | None
        for row in self._changed.values():
            if not row.values:
                verb = "dropped" if row.net.change == Change.DROP else "emptied"
                yield Flaw("stray-change", f"{verb}, which never happens without the fault", "", [row])
            elif not self.usual.ever_changes(row) and self._is_damage(row):
                subject = subject_of(self._run, row)
                summary = (
                    f"the row{for_(subject)} was {change_in(row)}, which never happens without the fault"
                )
                yield Flaw("stray-change", summary, subject, [row])
        for was, row in self.pairs:
            if row and was.net.after and not row.net.after and not self.was_moved(row):
                subject = subject_of(self._base, was)
                summary = f"the row{for_(subject)} was deleted, and without the fault is only updated"
                yield Flaw("stray-change", summary, subject, [row], [was])

    def _is_damage(self, row: Row) -> bool:
        if self._run.is_cached(row):
            return False
        if row.net.change == Change.DELETE:
            return not self.was_moved(row)
        columns = substance_of(row)
        if not columns or self._is_a_failure(row):
            return False
        if any((name, repr(row.written[name])) in self._usual_updates for name in columns):
            return True
        if self._run.failures_about(row):
            return False  # it marks what it failed on
        # Not its own state, such as a breaker or a token: a record that the world knows too, or many.
        is_known = any(map(self._base.is_the_worlds, (row.net.before or {}).values()))
        return is_known or (len(self._changed) > 1 and self._whole.lost_data)

    @cached_property
    def _usual_updates(self) -> set[tuple[str, str]]:
        updates = (row for row in self.usual.rows if row.net.change == Change.UPDATE)
        return {(name, repr(row.written[name])) for row in updates for name in substance_of(row)}

    def was_moved(self, row: Row) -> bool:
        """Replaced under another id, or put among dead letters."""
        ids = {value for value in row.values.values() if is_id(value)}
        if ids:
            return ids <= self._inserted
        # A job with a serial number is known again by its payload, or by the failure that points to it.
        payloads, key = _payloads(row), [*row.net.key.values()]
        return bool(payloads and payloads <= self._inserted_payloads) or (
            len(key) == 1 and repr(key[0]) in self._failed_references
        )

    @cached_property
    def _new_rows(self) -> list[Row]:
        return [row for rows in self._run.tables.values() for row in rows if row.is_new]

    @cached_property
    def _inserted_payloads(self) -> set[str]:
        return set().union(*map(_payloads, self._new_rows))

    @cached_property
    def _failed_references(self) -> set[str]:
        return {
            repr(value)
            for row in self._new_rows
            if self._is_a_failure(row) and not self._run.is_a_warning(row)
            for name, value in row.values.items()
            if is_a_reference(name) and name.lower() != "id"
        }

    @cached_property
    def _inserted(self) -> set[Any]:
        return {value for row in self._new_rows for value in row.values.values() if is_id(value)}


def _payloads(row: Row) -> set[str]:
    return {json.dumps(each, sort_keys=True) for each in documents_in(row.values.values()) if each}
