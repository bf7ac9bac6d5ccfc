"""How what one run read, printed and wrote differs from the baseline's."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import PurePath
from typing import NamedTuple

from windtunnel.core.effect import Tier
from windtunnel.core.shapes import leaves
from windtunnel.core.trace import CallLog
from windtunnel.core.wording import count, excerpt
from windtunnel.faults.kind import Category
from windtunnel.faults.quiet import FIELD
from windtunnel.faults.spec import Fault
from windtunnel.judge.baseline import Baseline, Shortfall, Value
from windtunnel.judge.blame import never_made_good
from windtunnel.judge.blind import Wrong, is_the_message_wrong
from windtunnel.judge.judgement import Impact
from windtunnel.judge.listings import Listing, Usage, listings_of
from windtunnel.judge.results import Change, Place, numbers_in
from windtunnel.judge.values import is_telling, tokens_of


class Lack(NamedTuple):
    code: str
    summary: str
    surely: bool = True


class OutputDifference:
    def __init__(
        self, trace: CallLog, printed: CallLog, baseline: Baseline, faults: list[Fault], *, made_up: bool
    ) -> None:
        """`printed` is the trace with the output of all its lives."""
        self.trace, self.baseline, self.faults = trace, baseline, faults
        self._printed, self._made_up = printed, made_up

    def lacks(self) -> Iterator[Lack]:
        baseline = self.baseline
        if unwritten := baseline.unwritten_files(self.trace):
            yield Lack("missing-output", f"ended without writing {unwritten[0]}")
        if lost := self._lost_values:
            distinct = len({each.value for each in lost})
            example = f"{lost[0].field} {excerpt(repr(lost[0].value), 50)}"
            what = example if distinct == 1 else f"{distinct:,} values that it usually has, such as {example}"
            yield Lack(
                "missing-output", f"its output lacks {what}", surely=not baseline.are_mere_mentions(lost)
            )
        for in_files in (True, False):  # a log may well repeat itself
            if repeated := baseline.repeated_records(self._printed, in_files=in_files):
                summary = f"started a listing again, and wrote {count(repeated, 'record')} out twice"
                yield Lack("repeated-output", summary, surely=in_files)
        for change, surely in self._changed_results:
            yield Lack("missing-output", change.summary, surely=surely)
        if change_twice := self._counted_twice:
            yield Lack("repeated-output", f"started a listing again, and {change_twice.summary}")

    @cached_property
    def _lost_values(self) -> list[Value]:
        return self.baseline.lost_values(self._printed)

    @cached_property
    def _cut_short(self) -> list[Listing]:
        """The listings of which it read less than the baseline does, though more pages followed."""
        usual = {each.query: len(each.records) for each in self.baseline.listings}
        return [
            each
            for each in listings_of(self.trace)
            if not each.finished and len(each.records) < usual.get(each.query, 0)
        ]

    @cached_property
    def leaves_the_rest_to_its_caller(self) -> bool:
        struck = {call.operation for call in self.trace if call.fault}
        if not self._cut_short or not struck <= {each.operation for each in self._cut_short}:
            return False
        return all(map(Usage(self.trace).hands_on, self._cut_short))

    @cached_property
    def shortfalls(self) -> list[Shortfall]:
        if found := self.baseline.shortfalls(self.trace):
            return found
        # One page, read beside some write: it mattered if what was left unread is missing from the output.
        lost = {each.operation for each in self._lost_values} if self._cut_short else set()
        usual = {each.query: each for each in self.baseline.listings}
        return [
            Shortfall(whole, len(each.records), len(whole.records))
            for each in self._cut_short
            if each.operation in lost and (whole := usual[each.query]).finished
            if not whole.is_a_handful
        ]

    @cached_property
    def _changed_results(self) -> list[tuple[Change, bool]]:
        """Each with whether it is surely wrong. An agent that got all its data only counts its tries anew."""
        trace, baseline = self.trace, self.baseline
        unmended = never_made_good(trace, [call for call in trace if call.fault and call.tier == Tier.READ])
        withheld = baseline.data_withheld(trace) if unmended else None
        if withheld is None and not self._took_the_usual_course:
            return []
        values = {str(value) for _, value in withheld or ()}
        usual_operations = {call.operation for call in baseline[0]}
        # What it read from elsewhere in their place may be as good.
        fell_back = any(
            call.tier == Tier.READ and call.succeeded and call.operation not in usual_operations
            for call in trace
        )
        found = []
        for change in baseline.results.changes_in(self._printed):
            is_a_log = change.place == Place.STDOUT and baseline.has_effects
            if change.place == Place.MESSAGE:
                wrong = is_the_message_wrong(change, trace, baseline)
            elif self._made_up and not (is_a_log and baseline.results.data.isdisjoint(change.gone)):
                wrong = Wrong.SURELY
            elif is_a_log:
                wrong = _is_the_log_wrong(change, values)
            else:
                wrong = self._is_the_result_wrong(change, values)
            if wrong != Wrong.NO:
                found.append((change, wrong == Wrong.SURELY and not fell_back))
        return found

    def _is_the_result_wrong(self, change: Change, withheld: set[str]) -> Wrong:
        gone, added = (set(tokens_of(" ".join(rows))) for rows in (change.gone, change.added))
        lost = change.altered or change.lost_numbers or withheld & (gone - added)
        if lost or self.baseline.uses_other_records(self.trace):
            return Wrong.SURELY
        return Wrong.PERHAPS if change.gone else Wrong.NO

    @property
    def _took_the_usual_course(self) -> bool:
        """The same calls, each with as good an answer: it has no tries or pages to count anew."""

        def course(trace: CallLog) -> list[tuple[str, bool, int]]:
            return [(call.operation, call.succeeded, len(call.items)) for call in trace]

        quiet = all(fault.kind.category == Category.QUIET for fault in self.faults)
        return (
            bool(self.faults)
            and quiet
            and not self.baseline.has_effects
            and (course(self.trace) == course(self.baseline[0]))
        )

    @cached_property
    def _counted_twice(self) -> Change | None:
        """A total that is too large by just what the records that it read twice add up to."""
        seen: set[tuple[str, str, str]] = set()
        sums: dict[str, float] = defaultdict(float)
        for call in self.trace:
            for record_id, record in zip(call.page.ids, call.items, strict=False) if call.page else ():
                if (key := (call.operation, call.page.listing if call.page else "", record_id)) in seen:
                    for field, value in leaves(record):
                        sums[field] += 0 if isinstance(value, str) else value
                seen.add(key)
        excess = {round(total / unit, 2) for total in sums.values() if is_telling(total) for unit in (1, 100)}
        for change in self.baseline.results.changes_in(self.trace) if excess else ():
            for usual, now in change.altered:
                pairs = zip(numbers_in(usual), numbers_in(now), strict=False)
                if any(round(after - before, 2) in excess for before, after in pairs):
                    return change
            # Totals for each of several groups, which may have changed places.
            now_in_all, usually = (sum(numbers_in(" ".join(rows))) for rows in (change.added, change.gone))
            if change.gone and round(now_in_all - usually, 2) in excess:
                return change
        return None

    def losses(self, *, effects_are_missing: bool) -> Iterator[Impact]:
        trace, baseline = self.trace, self.baseline
        unread = {each.listing.operation for each in self.shortfalls}
        yield from (Impact("unread-pages", operation) for operation in unread)
        for name in baseline.unwritten_files(trace):
            yield Impact("missing-output", f"*{PurePath(name).suffix}")  # the rest may hold a date or an id
        lost = [each for each in self._lost_values if each.operation not in unread]
        if lost and not baseline.are_mere_mentions(lost):
            yield from (Impact("missing-output", each.operation, each.field) for each in lost)
        elif not (unread or effects_are_missing) and any(surely for _, surely in self._changed_results):
            for fault in self.faults:
                field = (fault.argument or "") if fault.kind.argument is FIELD else ""
                yield Impact("missing-output", fault.operation, field)
        if baseline.repeated_records(trace, in_files=True) or self._counted_twice:
            yield Impact("repeated-output", "*")


def _is_the_log_wrong(change: Change, withheld: set[str]) -> Wrong:
    """Beside effects, stdout may only tell of the work. What it worked out there is still a result."""
    if any(withheld.isdisjoint(tokens_of(usual)) for usual, _ in change.altered):
        return Wrong.SURELY
    return Wrong.PERHAPS if change.altered else Wrong.NO
