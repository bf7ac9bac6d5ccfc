"""Which of a run's rows stands for which of the baselines'."""

from collections import Counter, defaultdict
from functools import cached_property

from windtunnel.core.call import Call
from windtunnel.core.effect import Tier
from windtunnel.core.trace import CallLog
from windtunnel.judge.baseline import Baseline
from windtunnel.judge.blame import never_made_good
from windtunnel.judge.rows.cells import is_number, says_done
from windtunnel.judge.rows.flaws import for_, shown, subject_of
from windtunnel.judge.rows.net import Row, Table
from windtunnel.judge.rows.run import Run
from windtunnel.judge.rows.usual import Form, substance_of


class Circumstances:
    """One run beside the baselines, and what it never got past."""

    def __init__(self, trace: CallLog, baseline: Baseline) -> None:
        self.run, self.baseline, self.usual = Run(trace), baseline, baseline.rows

    @cached_property
    def unmended(self) -> list[Call]:
        return never_made_good(self.run.trace, [call for call in self.run.trace if call.fault])

    @cached_property
    def lost_data(self) -> bool:
        reads = any(call.tier == Tier.READ for call in self.unmended)
        return reads and self.baseline.data_withheld(self.run.trace) is not None

    def records_a_failure(self, row: Row) -> bool:
        return bool(self.run.trouble_in(row) - self.usual.troubles)


class MatchedTable:
    def __init__(self, name: Table, whole: Circumstances) -> None:
        self._whole, self._run, self._base = whole, whole.run, whole.usual.run
        self.usual = whole.usual.table(name)
        self.rows = whole.run.tables.get(name, [])
        self._changed = {row.place: row for row in self.rows if not row.is_new}

    @cached_property
    def _alike(self) -> dict[Form, list[Row]]:
        alike = defaultdict(list)
        for row in self.rows:
            if row.is_new and not self._whole.records_a_failure(row):
                alike[self._form(row)].append(row)
        return alike

    @cached_property
    def _usually_alike(self) -> dict[Form, list[Row]]:
        alike = defaultdict(list)
        for row in self.usual.new:
            alike[self.usual.form(self._base, row)].append(row)
        return alike

    def _form(self, row: Row) -> Form:
        """A row that only lacks the id of what it reports, or says "done" of a later try, is the usual."""
        form = self.usual.form(self._run, row)
        if form not in self._usually_alike and says_done(self._run.own_words(row)):
            form = tuple(self._first_tries.get((at, cell), cell) for at, cell in enumerate(form))
        return form if form in self._usually_alike else self._without_ids.get(form, form)

    @cached_property
    def _first_tries(self) -> dict[tuple[int, str | None], str | None]:
        """For each column that is always 0 or always 1: that value, by each count above it."""
        columns = (set(cells) for cells in zip(*self._usually_alike, strict=True))
        starts = {at: start for at, cells in enumerate(columns) for start in (0, 1) if cells == {str(start)}}
        return {(at, str(n)): str(start) for at, start in starts.items() for n in range(start + 1, 10)}

    @cached_property
    def _without_ids(self) -> dict[Form, Form]:
        made = set(self._base.made.values())
        return {
            tuple(blank if cell in made else cell for cell in form): form
            for form in self._usually_alike
            for blank in (None, "")
        }

    @cached_property
    def pairs(self) -> list[tuple[Row, Row | None]]:
        """Each row that every baseline writes, with the run's like it, or else about the same thing."""
        pairs: list[tuple[Row, Row | None]] = []
        left = []
        for form, rows in self._usually_alike.items():
            rows, found = rows[: self.usual.least(form)], self._alike.get(form, [])
            pairs += zip(rows, found, strict=False)
            left += rows[len(found) :]
        others: dict[str, list[Row]] = defaultdict(list)
        for row in reversed(self.rows if left else ()):
            if row.is_new and (self._form(row) not in self._usually_alike or self._is_a_failure(row)):
                for subject in self.usual.about(self._run, row) or [""]:
                    others[subject].append(row)
        taken: set[Row] = set()
        for row in left:
            # A value that the baselines' rows share, such as a date, tells none of them apart.
            own = [each for each in self.usual.about(self._base, row) if self._owners[each] == 1]
            names = sorted(own) or [self.usual.topic(self._base, row)]
            match = next((it for name in names for it in reversed(others[name]) if it not in taken), None)
            taken |= {match} if match else set()
            pairs.append((row, match))
        kept = (row for row in self.usual.rows if not row.is_new and self.usual.always_changes(row))
        return pairs + [(row, self._changed.get(row.place)) for row in kept]

    def _is_a_failure(self, row: Row) -> bool:
        return self._whole.records_a_failure(row)

    @cached_property
    def topics(self) -> Counter[str]:
        return Counter(self.usual.topic(self._run, row) for row in self.rows if row.is_new)

    @cached_property
    def _owners(self) -> Counter[str]:
        return Counter(each for row in self.usual.new for each in self.usual.about(self._base, row))

    def is_as_usual(self, usual: Row, row: Row) -> bool:
        if row.is_new:
            return self._form(row) == self.usual.form(self._base, usual) and not self._is_a_failure(row)
        made = set(self._base.made.values())
        return row.net.change == usual.net.change and all(
            self._base.cell(usual, name) in (self._run.cell(row, name), *made)
            for name in substance_of(usual)
            if name in self.usual.columns and not self._is_a_count(usual, row, name)
        )

    @cached_property
    def unusual(self) -> list[Row]:
        """The run's rows that say what no baseline's does."""
        usual = {row for was, row in self.pairs if row and self.is_as_usual(was, row)}
        usual.update(row for form in self._usually_alike for row in self._alike.get(form, ()))
        return [row for row in self.rows if row.net.after and (row not in usual or self._is_a_failure(row))]

    @staticmethod
    def _is_a_count(usual: Row, row: Row, name: str) -> bool:
        """Of tries, pages or seconds: it is small, and trouble adds to it."""
        was, now = usual.values.get(name), row.values.get(name)
        return is_number(was) and is_number(now) and 0 <= was < 10 and now > was  # type: ignore[operator]

    def _against(self, usual: Row, row: Row, name: str) -> str:
        now, was = shown(row.values.get(name)), shown(usual.values.get(name))
        return f"{name} is {now}{for_(subject_of(self._base, usual))}, against {was} without the fault"
