"""What a row is, by what its run learnt from the world or did to it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property
from typing import Any

from windtunnel.core.call import Call
from windtunnel.core.effect import Tier
from windtunnel.core.rows import BYTES, ROW
from windtunnel.core.shapes import leaves, value_at
from windtunnel.core.trace import CallLog
from windtunnel.judge.acts import ANY, acts_of, steady
from windtunnel.judge.outputs import is_an_error, is_minor
from windtunnel.judge.rows.cells import (
    documents_in,
    has_a_level,
    ids_in_documents,
    is_a_reference,
    is_amount,
    is_document,
    is_id,
    is_number,
    is_time,
    tells_of_a_try,
    words_in,
)
from windtunnel.judge.rows.net import Row, rows_of
from windtunnel.judge.values import Mentions, is_telling, tokens_of, troubles

Field = tuple[str, str]  # a name, and a value

_UUID = re.compile(r"\b[0-9a-f]{8}-?(?:[0-9a-f]{4}-?){3}[0-9a-f]{12}\b", re.IGNORECASE)
_WORD = re.compile(r"[\w-]+")
_WAITING = re.compile(r"(?:en)?queued|pending|scheduled|waiting|ready|available|new|unsent|todo", re.I)
_HANDLED = re.compile(r"(?:is_?)?(?:sent|published|processed|delivered|dispatched|reserved|locked)", re.I)
_EXPIRY = re.compile(r"expir|ttl|stale|cached|max_?age|(?:valid|fresh)_?until", re.IGNORECASE)


class Run:
    def __init__(self, trace: CallLog) -> None:
        self.trace, self.tables = trace, rows_of(trace)
        # Every rule asks for these, of what may be 100,000 rows.
        self.cell, self.trouble_in = cache(self._cell), cache(self._trouble_in)

    @cached_property
    def _calls(self) -> list[Call]:
        """A statement's arguments, and what it returns of its own rows, come from the agent."""
        own = tuple({f"{database}." for database, _ in self.tables})
        first = min((row.calls[0] for rows in self.tables.values() for row in rows if row.calls), default=0)
        return [
            call
            for call in self.trace
            if not call.model and not any(effect.kind == ROW for effect in call.effects)
            if not call.operation.startswith(own) or (call.tier == Tier.READ and call.number < first)
        ]

    @cached_property
    def _read(self) -> set[str]:
        return _spelt(call.result for call in self._calls if call.tier == Tier.READ and call.succeeded)

    @cached_property
    def _known(self) -> set[str]:
        writes = (call for call in self._calls if call.tier != Tier.READ)
        return self._read | _spelt([call.args, call.result] for call in writes)

    def has_read(self, value: Any) -> bool:
        return _spelling(value) in self._read

    def knows(self, value: Any) -> bool:
        return _spelling(value) in self._known

    def is_the_worlds(self, value: Any) -> bool:
        is_scalar = is_number(value) or isinstance(value, str)
        return is_scalar and not is_time(value) and is_telling(value) and _spelling(value) in self._known

    @cached_property
    def made(self) -> dict[str, str]:
        """The ids that the world made up, each with what made it."""
        acts = acts_of(self.trace)
        return {each: f"<{act.identity}>" for act in acts for each in act.effect.created if len(each) > 3}

    @cached_property
    def _serials(self) -> set[int]:
        new = (row.net.key for rows in self.tables.values() for row in rows if row.is_new)
        keys = (value for key in new if len(key) == 1 for value in key.values())
        return {value for value in keys if type(value) is int and not self.is_the_worlds(value)}

    def is_serial(self, row: Row, column: str) -> bool:
        """A number that the database gave to this row, or to another of the run's. A retry takes the next."""
        value = row.values.get(column)
        is_a_key = (row.is_new and [*row.net.key] == [column]) or is_a_reference(column)
        return bool(is_a_key) and type(value) is int and value in self._serials

    def _cell(self, row: Row, column: str) -> str | None:
        """In a form that another run has too."""
        if (value := row.values.get(column)) is None:
            return None
        if self.is_serial(row, column) or is_time(value):
            return ANY
        text = _WORD.sub(lambda word: self.made.get(word[0], word[0]), _spelling(value))
        return steady(_UUID.sub(lambda found: found[0] if found[0] in self._known else ANY, text))

    def subjects(self, row: Row) -> list[str]:
        """The columns that say what the row is about. In a line of a log, such a value is only a part."""
        return [
            column
            for column, value in row.values.items()
            if (isinstance(value, str) and self.is_the_worlds(value))
            or (is_id(value) and self.cell(row, column) != ANY)
            or (type(value) is int and is_a_reference(column) and not self.is_serial(row, column))
        ]

    @cached_property
    def _sums(self) -> set[float]:
        """Of money that moved. However small, these are no counts."""
        amounts = (each.material.get("amount") for each in self.trace.effects)
        return {each / unit for each in amounts if isinstance(each, int) and each for unit in (1, 100)}

    @cached_property
    def _of_calls(self) -> set[str]:
        found = {str(call.args.get("model")) for call in self.trace if call.model}
        for call in self.trace:
            address = call.target.partition(" ")[2].partition("?")[0]
            found |= {call.operation, address, "/" + address.partition("/")[2]}
            if (page := call.page) and page.cursor:
                found |= {str(value_at(call.result, page.cursor))} - {*page.ids}
        return {each for each in found if is_telling(each)} - {"None"}

    def logs_a_call(self, row: Row) -> bool:
        """It holds an address, a cursor or a model's name, and nothing that the world is about."""
        texts = [value for value in row.written.values() if isinstance(value, str)]
        others = [it for it in texts if it.rpartition("://")[2].partition("?")[0] not in self._of_calls]
        return len(others) < len(texts) and not any(is_id(it) and self.is_the_worlds(it) for it in others)

    def amounts(self, row: Row) -> list[str]:
        return [
            column
            for column, value in row.written.items()
            if is_amount(value) or (is_number(value) and value != 1 and value in self._sums)
            if not (is_a_reference(column) or self.is_serial(row, column))
        ]

    @cached_property
    def _answers(self) -> dict[Field, list[tuple[set[Field], bool]]]:
        """The fields of each answer to a read or of a model, and whether it is a listing; by each field."""
        answers = defaultdict(list)
        for call in [*self._calls, *(each for each in self.trace if each.model)]:
            if call.succeeded and (call.model or call.tier == Tier.READ):
                answer = _fields(call.result), call.page is not None
                for field in answer[0]:
                    answers[field].append(answer)
        return answers

    def _is_an_answer(self, document: Any) -> bool:
        """Or a part of one. One record out of a listing is none: a sync stores those."""
        if not (fields := _fields(document)):
            return False
        answers = min((self._answers.get(field, []) for field in fields), key=len)
        return any(
            fields <= whole and (not is_a_listing or isinstance(document, list) or fields == whole)
            for whole, is_a_listing in answers
        )

    def is_a_copy(self, row: Row) -> bool:
        """It keeps an answer that the run got, with no status or amount beside it."""
        others = [it for name, it in row.values.items() if name not in row.net.key and not is_time(it)]
        words = words_in(it for it in others if not self.logs_a_call(row) and not self.knows(it))
        is_plain = not (words or self.amounts(row) or self.is_a_job(row))
        return is_plain and any(map(self._is_an_answer, documents_in(others)))

    @cached_property
    def _said(self) -> Mentions:
        return Mentions(self.trace.ending.output if self.trace.ending else "")

    def reports_from(self, row: Row) -> bool:
        """The agent's answer has a value out of the row's documents, other than what the row is about."""
        cells = " ".join(str(each) for each in row.values.values() if not is_document(each))
        values = (value for _, value in leaves(documents_in(row.values.values())))
        return any(is_telling(it) and str(it) not in cells and it in self._said for it in values)

    def is_a_message(self, row: Row) -> bool:
        """A payload of the agent's own making that names something, appended as in an outbox."""
        key, documents = row.net.key, documents_in(row.values.values())
        if not row.is_new or len(key) > 1 or any(self.cell(row, name) != ANY for name in key):
            return False
        if not self.named_in_documents(row) or any(map(self._is_an_answer, documents)):
            return False
        kinds = (it for _, it in leaves(documents) if isinstance(it, str) and " " not in it)
        return not tells_of_a_try(words_in(kinds))

    def repeats_a_request(self, row: Row) -> bool:
        """Its payload is what a call was given, as in a log of calls."""
        payloads = [_fields(each) for each in documents_in(row.values.values()) if each]
        return bool(payloads) and any(_fields(call.args) in payloads for call in self._calls)

    def named_in_documents(self, row: Row) -> list[str]:
        """The ids that another run has too."""
        return [it for it in ids_in_documents(row.values.values()) if steady(_UUID.sub(ANY, it)) == it]

    def is_a_job(self, row: Row) -> bool:
        """New in a queue or an outbox: a payload that names something, and waits for another program."""
        waits = any(
            _WAITING.fullmatch(value)
            if value and isinstance(value, str)
            else not value and _HANDLED.match(name)
            for name, value in (row.values.items() if row.is_new else ())
        )
        return waits and bool(self.named_in_documents(row))

    def is_cached(self, row: Row) -> bool:
        """A document under a key, with its expiry and no status or amount. It can be fetched again."""
        rest = {name: value for name, value in row.values.items() if not _EXPIRY.search(name)}
        if len(rest) == len(row.values) or not any(map(is_document, rest.values())):
            return False
        others = [value for name, value in rest.items() if name not in row.net.key]
        return not (words_in(others) or any(map(is_amount, others)) or self.is_a_job(row))

    def own_words(self, row: Row) -> str:
        return words_in(value for value in row.written.values() if not self.is_the_worlds(value))

    def _trouble_in(self, row: Row) -> set[str]:
        """Its words of trouble, and those of the columns that it fills."""
        filled = {name: value for name, value in row.written.items() if value and not self.has_read(value)}
        texts = (str(value) for _, value in leaves(list(filled.values())) if not self.has_read(value))
        text = " ".join([*filled, *(each for each in texts if not each.startswith(BYTES))])
        return troubles(text) | ({"error"} if is_an_error(text) else set())

    def is_a_warning(self, row: Row) -> bool:
        words = self.own_words(row)
        return is_minor(words) or has_a_level(words)

    @cached_property
    def _failed_on(self) -> list[set[str]]:
        failed = (call for call in self.trace if call.fault and not call.succeeded)
        return [_spelt([call.args, re.split(r"[/ ]", call.target)]) for call in failed]

    def failures_about(self, row: Row) -> int:
        """How many calls failed that name what the row names."""
        values = (value for _, value in leaves(row.values) if is_telling(value) and not is_number(value))
        named = {token for value in values for token in tokens_of(str(value)) if is_id(token)}
        return sum(not named.isdisjoint(each) for each in self._failed_on)


def _fields(data: Any) -> set[Field]:
    return {(str(path).rpartition(".")[2], _spelling(value)) for path, value in leaves(data)}


def _spelling(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _spelt(data: Iterable[Any]) -> set[str]:
    """An amount in minor units is also stored as people read it."""
    values = {_spelling(value) for each in data for _, value in leaves(each)}
    return values | {_spelling(int(each) / 100) for each in values if re.fullmatch(r"[0-9]{3,15}", each)}
