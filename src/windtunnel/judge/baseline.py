"""What the runs without faults agree on: their effects, the listings that they read, and their output."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from windtunnel.core.call import Call
from windtunnel.core.effect import Tier
from windtunnel.core.shapes import Batch, Scalar, leaves, value_at
from windtunnel.core.trace import CallLog
from windtunnel.judge.act_groups import Group, Surplus, surplus_over
from windtunnel.judge.acts import Act, acts_of, steady
from windtunnel.judge.admissions import UsualStatements
from windtunnel.judge.alone import without_baseline
from windtunnel.judge.criteria import Claim
from windtunnel.judge.listings import Listing, Usage, listings_of
from windtunnel.judge.results import UsualResults
from windtunnel.judge.rows.usual import UsualRows
from windtunnel.judge.values import Mentions, files_text, in_output, is_telling

HOPS = 3  # from a refund's arguments to its charge, to the customer, to the address
IN_BULK = 5  # values from this many records are a result, not a turn of phrase


@dataclass(frozen=True)
class Value:
    value: Scalar
    field: str
    operation: str
    record: int | None = None


@dataclass(frozen=True)
class Shortfall:
    listing: Listing  # the baseline's
    read: int
    wanted: int


class Baseline(tuple[CallLog, ...]):
    """The runs without faults. Each thing that they agree on is worked out once, when it is first needed."""

    @cached_property
    def known(self) -> set[tuple[str, str]]:
        """The code and the operation of all that is wrong before any fault."""
        return {(each.code, each.about) for each in without_baseline(self[0], Claim.SUCCESS)}

    @cached_property
    def statements(self) -> UsualStatements:
        return UsualStatements(self)

    # Effects

    @cached_property
    def _runs(self) -> list[list[Act]]:
        return [acts_of(trace) for trace in self]

    @property
    def acts(self) -> list[Act]:
        return self._runs[0]

    @cached_property
    def _shared(self) -> set[str]:
        return set.intersection(*({act.identity for act in run} for run in self._runs))

    @cached_property
    def _loose(self) -> set[str]:
        """Where the baselines differ in whom they act on, only the number of such acts can be compared."""
        return {act.effect.kind for run in self._runs for act in run if act.identity not in self._shared}

    @cached_property
    def groups(self) -> dict[str, Group]:
        grouped = [self.group(run) for run in self._runs]
        return {key: Group([run.get(key, []) for run in grouped]) for run in grouped for key in run}

    def key(self, act: Act) -> str:
        is_loose = act.identity not in self._shared and act.effect.kind in self._loose
        return f"any {act.effect.kind}" if is_loose else act.identity

    def group(self, acts: list[Act]) -> dict[str, list[Act]]:
        groups = defaultdict(list)
        for act in acts:
            groups[self.key(act)].append(act)
        return groups

    @cached_property
    def _by_request(self) -> dict[tuple[str, str], list[Act]]:
        by_call = defaultdict(list)
        for act in self.acts:
            by_call[act.call].append(act)
        always = set.intersection(*({_request(call) for call in run if call.effects} for run in self))
        requests = ((_request(self[0][number - 1]), acts) for number, acts in by_call.items())
        return {request: acts for request, acts in requests if request in always}

    def acts_like(self, call: Call) -> list[Act]:
        """What this very request does in every baseline."""
        return [] if call.tier == Tier.READ else self._by_request.get(_request(call), [])

    def missing(self, acts: list[Act]) -> list[Act]:
        """The first baseline's acts that this run lacks."""
        done = self.group(acts)
        lacking = []
        for key, group in self.groups.items():
            if group.is_steady:
                lacking += group.unmatched(group.runs[0], done.get(key, []))
            else:
                lacking += group.runs[0][len(done.get(key, [])) : group.least]
        return sorted(lacking, key=lambda act: act.call)

    def surplus(self, acts: list[Act]) -> list[Surplus]:
        found = (surplus_over(self.groups.get(key), done) for key, done in self.group(acts).items())
        return [each for each in found if each]

    @cached_property
    def parties(self) -> dict[int, set[str]]:
        """By call: the values that an effect's arguments lead to, through the records that were read."""
        records: dict[Any, Any] = {}
        for call in self[0]:
            records.update(
                (item["id"], item)
                for item in call.items
                if isinstance(item, dict) and isinstance(item.get("id"), str)
            )
        parties = {}
        for act in (act for act in self.acts if not act.effect.message):
            call = self[0][act.call - 1]
            reached = newest = _strings([call.args, call.result])
            for _ in range(HOPS):
                newest = _strings([records[each] for each in newest if each in records]) - reached
                reached = reached | newest
            parties[act.call] = {value.lower() for value in reached}
        return parties

    @cached_property
    def all_parties(self) -> set[str]:
        return set().union(*self.parties.values())

    @cached_property
    def rows(self) -> UsualRows:
        return UsualRows(self)

    # Reads and output

    @cached_property
    def has_effects(self) -> bool:
        return bool(self.acts) or self.rows.is_work

    @cached_property
    def _usage(self) -> Usage:
        return Usage(self[0])

    @cached_property
    def listings(self) -> list[Listing]:
        return listings_of(self[0])

    @cached_property
    def whole_listings(self) -> list[tuple[Listing, set[str]]]:
        """Those that the agent wanted all of, with the ids that every baseline got."""
        made = {record for effect in self[0].effects for record in effect.created}
        others = [_ids_seen(trace) for trace in self[1:]]
        return [
            (listing, ids)
            for listing in self.listings
            if listing.finished and self._wanted_whole(listing)
            if (ids := (listing.records.keys() - made).intersection(*others))
        ]

    def _wanted_whole(self, listing: Listing) -> bool:
        if listing.is_a_handful or self._usage.of(listing).found_one:
            return False
        if listing.paged or not self.has_effects:
            return True
        # One page, read on the way to some effect: the effects show if it mattered, unless it was counted.
        size = len(listing.records)
        return size > 1 and (size in self._usage.output or size in Mentions(_messages(self[0])))

    def shortfalls(self, trace: CallLog) -> list[Shortfall]:
        seen = _ids_seen(trace) if self.whole_listings else set()
        return [
            Shortfall(listing, len(ids & seen), len(ids))
            for listing, ids in self.whole_listings
            if not ids <= seen
        ]

    @cached_property
    def values(self) -> list[Value]:
        """The world's values that reached the output of every baseline."""
        distinct = {(each.value, each.field, each.operation): each for each in self._in_output()}
        found = list(distinct.values())
        for output in map(in_output, (trace.ending for trace in self[1:])):
            found = [each for each in found if each.value in output]
        return found

    def _in_output(self) -> Iterator[Value]:
        output = self._usage.output
        paged = {call.number for listing in self.listings if listing.paged for call in listing.calls}
        for call in filter(_is_a_read, self[0]):
            given = {value for _, value in leaves(call.args)}
            records = records_of(call)
            # Progress logs name the records at the edges of pages, and those move when a page is short.
            for record in records[1:-1] if call.number in paged else records:
                shown = [
                    Value(value, field, call.operation, id(record))
                    for field, value in leaves(record)
                    if is_telling(value) and value not in given and value in output
                ]
                # Among many records, a number alone matches some running count by chance.
                if call.number not in paged or any(isinstance(each.value, str) for each in shown):
                    yield from shown

    @cached_property
    def results(self) -> UsualResults:
        return UsualResults(self)

    @cached_property
    def records_read(self) -> dict[str, Any]:
        return _records_read(self[0])

    def records_withheld(self, trace: CallLog) -> list[Any]:
        """The usual records that the run did not get whole."""
        got = _records_read(trace)
        return [record for text, record in self.records_read.items() if text not in got]

    def data_withheld(self, trace: CallLog) -> set[tuple[str, Scalar]] | None:
        """The usual fields and values that the run did not get. None if it got every record whole."""
        if not (lacking := self.records_withheld(trace)):
            return None
        others = (record for text, record in _records_read(trace).items() if text not in self.records_read)
        arrived = Counter(leaf for record in others for leaf in leaves(record))
        return set(Counter(leaf for record in lacking for leaf in leaves(record)) - arrived)

    def uses_other_records(self, trace: CallLog) -> bool:
        """Whether it passes on other records of its listings than the baseline does."""
        usage = Usage(trace)
        usual = {record for listing in self.listings for record in self._usage.of(listing).ids}
        return usual != {record for listing in listings_of(trace) for record in usage.of(listing).ids}

    def clipped(self, trace: CallLog) -> Shortfall | None:
        """A listing whose last records dropped out of use, though they came, once the data grew."""
        usage, now = Usage(trace), {each.query: each for each in listings_of(trace)}
        for listing in self.listings:
            grown = now.get(listing.query)
            if grown is None or list(grown.records) != list(listing.records):
                continue
            # Only a value that both runs got can show that a record is used in one and not in the other.
            same = replace(
                listing,
                records={key: _common(record, grown.records[key]) for key, record in listing.records.items()},
            )
            usual, used = self._usage.of(same).ids, set(usage.of(same).ids)
            kept = next((place for place, each in enumerate(usual) if each not in used), len(usual))
            is_all = len(usual) == len(listing.records) > 1
            if kept == len(usual) or used != set(usual[:kept]) or not (kept or is_all):
                continue  # it chose by the text that was changed
            # What the baseline took in whole fits, so a cut can only lie beyond that length.
            ids = list(listing.records)
            before, after = list(listing.records.values()), list(grown.records.values())
            if len(repr(after[: ids.index(usual[kept]) + 1])) > len(repr(before[: ids.index(usual[-1]) + 1])):
                return Shortfall(listing, kept, len(usual))
        return None

    def lost_values(self, trace: CallLog) -> list[Value]:
        ending, usual = trace.ending, self[0].ending
        if not ending or not usual or (ending.output, ending.files) == (usual.output, usual.files):
            return []
        output = in_output(ending)
        lost = [each for each in self.values if each.value not in output]
        if not lost:
            return []

        got = {
            leaf
            for call in trace
            if _is_a_read(call)
            for record in records_of(call)
            for leaf in leaves(record)
        }
        never_got = [each for each in lost if (each.field, each.value) not in got]
        # What it got and did not print may be mere wording: "already refunded" for "refunded ch_1".
        left_out = [each for each in lost if (each.field, each.value) in got]
        return never_got if self.are_mere_mentions(left_out) else never_got + left_out

    def are_mere_mentions(self, values: list[Value]) -> bool:
        """An agent whose work is its effects may name a record or two in passing, in a log line."""
        records = {each.record for each in values}
        if not self.has_effects or len(records) >= IN_BULK or not self[0].ending:
            return False
        in_files = Mentions(files_text(self[0].ending))
        return not any(each.value in in_files for each in values)

    def repeated_records(self, trace: CallLog, *, in_files: bool) -> int:
        """How many of the records that it read twice are in its output more often than usual."""
        read = Counter(each for call in trace if call.page for each in call.page.ids)
        if len(twice := [each for each, times in read.items() if times > 1]) < IN_BULK:
            return 0
        now, usual = (
            Counter(re.findall(r"[\w-]+", files_text(each) if in_files else each.output) if each else ())
            for each in (trace.ending, self[0].ending)
        )
        repeated = sum(
            now[each] > usual[each] > 0 for each in twice if is_telling(each) and not each.isdigit()
        )
        return repeated if repeated >= IN_BULK else 0

    def unwritten_files(self, trace: CallLog) -> list[str]:
        """Output files that every baseline wrote and this run did not."""
        endings = [each.ending for each in self if each.ending]
        written = trace.ending.files if trace.ending else {}
        # A name may be chosen by chance, and the baselines may have agreed by chance.
        renamed = {_kind_of(name) for name in written if not any(name in each.files for each in endings)}
        return [
            name
            for name in endings[0].files
            if written.get(name) is None and all(each.files.get(name) is not None for each in endings)
            if name in written or _kind_of(name) not in renamed
        ]


def _common(record: Any, other: Any) -> dict[str, Scalar]:
    others = set(leaves(other))
    return dict(leaf for leaf in leaves(record) if leaf in others)


def _request(call: Call) -> tuple[str, str]:
    return call.operation, steady(repr(call.args))


def _records_read(trace: CallLog) -> dict[str, Any]:
    return {repr(record): record for call in trace if _is_a_read(call) for record in records_of(call)}


def _strings(value: Any) -> set[str]:
    return {leaf for _, leaf in leaves(value) if isinstance(leaf, str)}


def _kind_of(file: str) -> tuple[str, str]:
    folder, _, name = file.rpartition("/")
    return folder, name.partition(".")[2]


def _is_a_read(call: Call) -> bool:
    return call.tier == Tier.READ and call.succeeded and not call.model


def records_of(call: Call) -> list[Any]:
    is_by_key = isinstance(call.shape, Batch) and value_at(call.result, call.shape.items) is None
    return call.items if call.shape and not is_by_key else [call.result]


def _messages(trace: CallLog) -> str:
    return "\n".join(f"{each.message.subject}\n{each.message.text}" for each in trace.effects if each.message)


def _ids_seen(trace: CallLog) -> set[str]:
    """By any route: an agent may list again with another page size, or fall back to a search."""
    seen: set[str] = set()
    for call in trace:
        if page := call.page:
            seen.update(page.ids)
        else:
            seen.update(str(item.get("id")) for item in call.items if isinstance(item, dict))
    return seen
