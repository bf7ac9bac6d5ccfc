"""What the baselines do to each table, and whether it holds their work or their notes to themselves."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

from windtunnel.core.rows import Change
from windtunnel.core.trace import CallLog
from windtunnel.judge.acts import ANY, acts_of
from windtunnel.judge.rows.cells import is_document, is_number, is_time, words_in
from windtunnel.judge.rows.net import Row, Table
from windtunnel.judge.rows.run import Run

Form = tuple[str | None, ...]


class UsualTable:
    def __init__(self, table: Table, runs: Sequence[Run]) -> None:
        self.name, self.run = table[1], runs[0]
        self._runs = [(run, run.tables.get(table, [])) for run in runs]
        self.rows = self._runs[0][1]
        self.new = [row for row in self.rows if row.is_new]
        self.all_is_work = self.is_a_cache = False

    @cached_property
    def columns(self) -> list[str]:
        """Those in which the baselines agree."""
        names = dict.fromkeys(name for _, rows in self._runs for row in rows for name in row.values)
        return [
            name
            for name in names
            if len({frozenset(run.cell(row, name) for row in rows) for run, rows in self._runs}) == 1
        ]

    def form(self, run: Run, row: Row) -> Form:
        return tuple(run.cell(row, name) for name in self.columns)

    @cached_property
    def _counts(self) -> list[Counter[Form]]:
        return [Counter(self.form(run, row) for row in rows if row.is_new) for run, rows in self._runs]

    def least(self, form: Form) -> int:
        return min(each[form] for each in self._counts)

    def most(self, form: Form) -> int:
        return max(each[form] for each in self._counts)

    @cached_property
    def _places(self) -> list[set[str]]:
        return [{row.place for row in rows if not row.is_new} for _, rows in self._runs]

    def always_changes(self, row: Row) -> bool:
        return all(row.place in each for each in self._places)

    def ever_changes(self, row: Row) -> bool:
        """Where the baselines differ in which rows they change, any may be meant."""
        return any(row.place in each for each in self._places) or self._is_loose

    @cached_property
    def _is_loose(self) -> bool:
        return any(each != self._places[0] for each in self._places)

    @cached_property
    def is_emptied(self) -> bool:
        return any(not row.values for _, rows in self._runs for row in rows)

    def about(self, run: Run, row: Row) -> frozenset[str]:
        cells = (run.cell(row, name) for name in run.subjects(row) if name in self.columns)
        return frozenset(filter(None, cells))

    @cached_property
    def _steps(self) -> dict[str, list[Row]]:
        """The new rows, by the first thing that each is about."""
        steps = defaultdict(list)
        for row in self.new:
            steps[self.topic(self.run, row)].append(row)
        return steps

    def topic(self, run: Run, row: Row) -> str:
        cells = (run.cell(row, name) for name in run.subjects(row) if name in self.columns)
        return next(filter(None, cells), "")

    def is_a_step(self, row: Row) -> bool:
        """A later row about the same thing says something else of it, as "done" follows "started"."""
        last = self._steps[self.topic(self.run, row)][-1]
        if self.run.is_a_job(last) and self.run.is_a_job(row):
            return False
        if self.holds_messages and {*self.run.named_in_documents(row)}.isdisjoint(
            self.run.named_in_documents(last)
        ):
            return False
        return self.about(self.run, last) >= self.about(self.run, row) and (
            self.run.own_words(last) != self.run.own_words(row)
        )

    @cached_property
    def holds_copies(self) -> bool:
        written = [row for row in self.rows if row.net.after]
        return bool(written) and all(map(self.run.is_a_copy, written))

    @cached_property
    def holds_messages(self) -> bool:
        """An outbox that has no status. Checkpoints differ: one thing has a series of them, all of a kind."""
        run = self.run
        kinds = Counter(
            (
                self.about(run, row) or frozenset(run.named_in_documents(row)[:1]),
                words_in(value for name, value in row.values.items() if run.cell(row, name) != ANY),
            )
            for row in self.new
            if run.is_a_message(row)
        )
        return set(kinds.values()) == {1}

    @cached_property
    def holds_states(self) -> bool:
        """Checkpoints: documents with no amount beside them, many to a subject or under a random key."""
        if self.is_a_cache:
            return True
        run, written = self.run, [row for row in self.rows if row.net.after]
        documents = [row for row in written if any(map(is_document, row.written.values()))]
        if not documents or any(name in self.columns for row in written for name in run.amounts(row)):
            return False
        if self.holds_messages or any(map(run.is_a_job, documents)):
            return False
        key = documents[0].net.key
        is_random = any(name not in self.columns or run.cell(documents[0], name) == ANY for name in key)
        is_a_series = len({self.about(run, row) for row in documents}) < len(documents)
        is_of_the_world = any(run.is_the_worlds(value) for row in written for value in row.values.values())
        return (is_random and len(key) > 1) or is_a_series or not is_of_the_world

    def is_work(self, row: Row) -> bool:
        """Of a baseline's row: whether it is a record of something, and no log line, counter or state."""
        if not row.values or self.holds_states or self.run.logs_a_call(row) or self.run.is_cached(row):
            return False
        if row.net.change == Change.DELETE or self.all_is_work:
            return True
        if not row.is_new:
            return any(name in self.columns for name in substance_of(row))
        has_an_amount = any(name in self.columns for name in self.run.amounts(row))
        is_sent_on = self.run.is_a_job(row) or (self.holds_messages and self.run.is_a_message(row))
        return has_an_amount or bool(self.about(self.run, row)) or is_sent_on


def substance_of(row: Row) -> list[str]:
    """The columns of an update, less times that move on and counts that go up by a few."""
    before = row.net.before or {}
    return [
        name
        for name, value in row.written.items()
        if not (is_time(value) and is_time(before.get(name)))
        if not (type(value) is int and is_number(before.get(name)) and 0 < value - before[name] < 10)
        or (before[name], value) == (0, 1)  # as likely a flag
    ]


class UsualRows:
    def __init__(self, baselines: Sequence[CallLog]) -> None:
        self._runs = [Run(trace) for trace in baselines]
        self.run = self._runs[0]
        self.tables = {table: UsualTable(table, self._runs) for run in self._runs for table in run.tables}
        if copies := [each for each in self.tables.values() if each.holds_copies]:
            # Where the agent does nothing else with what it fetches, storing that is its work.
            others = (each for each in self.tables.values() if each not in copies)
            does_more = acts_of(self.run.trace) or any(it.is_work(row) for it in others for row in it.rows)
            for each in copies:
                each.is_a_cache = bool(does_more) or any(map(self.run.reports_from, each.rows))
        self.is_work = any(each.is_work(row) for each in self.tables.values() for row in each.rows)
        # An agent that does nothing else was not run for the sake of its log.
        if not self.is_work and self.tables and not acts_of(self.run.trace):
            for each in self.tables.values():
                each.all_is_work = len(self.tables) == 1 and any(row.calls for row in each.rows)
                self.is_work |= each.all_is_work and not each.holds_states

    def table(self, table: Table) -> UsualTable:
        return self.tables.get(table) or UsualTable(table, self._runs)

    @cached_property
    def troubles(self) -> set[str]:
        """The words of trouble that are no news."""
        found = (run.trouble_in(row) for run in self._runs for rows in run.tables.values() for row in rows)
        return set().union(*found)
