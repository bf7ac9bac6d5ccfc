"""The listings that a run read, and what the agent did with their records."""

import re
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from windtunnel.core.call import Call
from windtunnel.core.effect import Tier
from windtunnel.core.shapes import Page, Scalar, leaves, value_at
from windtunnel.core.trace import CallLog
from windtunnel.judge.outputs import Field, parts_of
from windtunnel.judge.tool_results import tells_of_more
from windtunnel.judge.values import Mentions, in_arguments, in_output, is_telling

HANDFUL = 10
_GOES_ON = re.compile(
    r"cursor|has_?more|next_?(?:page|token|offset|url|link)|\bnext$|after\b|page_?token", re.I
)


@dataclass
class Listing:
    """The pages of one query that reached the agent, however often it started again."""

    operation: str
    calls: list[Call] = field(default_factory=list)
    pages: list[Page] = field(default_factory=list)
    records: dict[str, Any] = field(default_factory=dict)  # by id, in order

    @property
    def query(self) -> tuple[str, str]:
        return self.operation, self.pages[0].listing

    @property
    def finished(self) -> bool:
        size = self.pages[-1].size
        return any(not page.more for page in self.pages) or (size is not None and len(self.records) >= size)

    @property
    def paged(self) -> bool:
        return any(page.continues for page in self.pages)

    @property
    def is_a_handful(self) -> bool:
        """The agent chose a small page and took just that: "the latest five"."""
        return not self.paged and all(page.limit is not None and page.limit <= HANDFUL for page in self.pages)

    @property
    def noun(self) -> str:
        parts = self.operation.split(".")
        names_them = len(parts) == 3 and "/" not in self.operation and not parts[2][:1].isupper()
        return parts[1].replace("_", " ") if names_them else "records"


def listings_of(trace: CallLog) -> list[Listing]:
    found: dict[tuple[str, str], Listing] = {}
    for call in trace:
        if (page := call.page) and not call.model:
            listing = found.setdefault((call.operation, page.listing), Listing(call.operation))
            listing.calls.append(call)
            listing.pages.append(page)
            listing.records.update(zip(page.ids, call.items, strict=False))
    return list(found.values())


@dataclass(frozen=True)
class Use:
    """The records of a listing whose own values the agent passed on."""

    listing: Listing
    ids: list[str]
    usable: list[str]  # those that have the fields through which it used them
    acted: bool  # in a later call, and not only in its output

    @property
    def found_one(self) -> bool:
        """It paged until it met the record that it wanted."""
        last_page = self.listing.pages[-1].ids
        if len(self.ids) != 1 or self.ids[0] not in last_page or len(self.listing.records) < 2:
            return False
        # A log of its progress names the last record of a page too.
        return self.acted or self.ids[0] != last_page[-1]

    @property
    def took_the_first_few(self) -> bool:
        """It stopped in the middle of a page, which only a purpose explains."""
        return 0 < len(self.ids) < len(self.usable) and self.ids == self.usable[: len(self.ids)]


class Usage:
    """Answers, for the listings of one run, which records were used."""

    def __init__(self, trace: CallLog) -> None:
        self._trace = trace
        self.output = in_output(trace.ending)
        self._arguments: dict[str, Mentions] = {}
        self._created = {record for effect in trace.effects for record in effect.created}

    def of(self, listing: Listing) -> Use:
        if listing.operation not in self._arguments:
            # A cursor names a record without using it, so the listing's own calls are left out.
            others = (call for call in self._trace if call.operation != listing.operation)
            self._arguments[listing.operation] = in_arguments(others)
        arguments = self._arguments[listing.operation]

        fields = {record_id: leaves(record) for record_id, record in listing.records.items()}
        owners = Counter(value for each in fields.values() for value in {value for _, value in each})
        own = {
            record_id: [("", record_id), *(leaf for leaf in each if owners[leaf[1]] == 1)]
            for record_id, each in fields.items()
        }

        def use_by(identifies: Callable[[str, Scalar], bool]) -> Use:
            used, through, acted = [], set(), False
            for record_id, each in own.items():
                values = [(name, value) for name, value in each if identifies(name, value)]
                sent = {name for name, value in values if value in arguments}
                if passed_on := sent or {name for name, value in values if value in self.output}:
                    used.append(record_id)
                    through |= passed_on
                    acted = acted or bool(sent)
            # A record with no address was not passed over on purpose by an agent that mails everyone.
            usable = [
                record_id for record_id, each in own.items() if any(name in through for name, _ in each)
            ]
            return Use(listing, used, usable, acted)

        use = use_by(lambda name, value: not name or _names_a_record(value))
        if use.ids or listing.paged:
            return use
        # It may have taken just a figure, such as the latest amount. A count of what it read is none.
        return use_by(lambda _, value: not isinstance(value, str) and is_telling(value) and value != len(own))

    def summed_to_mid_page(self, listing: Listing) -> bool:
        """Its output has the sum of the records up to some point on the last page, such as a date."""
        records = [each for each in listing.records.values() if isinstance(each, dict)]
        last_page = len(listing.pages[-1].ids)
        for name, value in records[0].items() if records else ():
            if type(value) is int:
                sums = list(accumulate(n if type(n := each.get(name)) is int else 0 for each in records))
                partial = (
                    total
                    for total in sums[max(2, len(sums) - last_page - 1) : -1]
                    if total > 10 * len(records)
                )
                if sums[-1] not in self.output and any(
                    is_telling(each) and each in self.output for each in partial
                ):
                    return True
        return False

    def hands_on(self, listing: Listing) -> bool:
        """Its result tells the caller where to go on, or that more follows."""
        call, page, ending = listing.calls[-1], listing.pages[-1], self._trace.ending
        if ending is None or listing.finished:
            return False
        if tells_of_more(self._trace, call, listing.records.values()):
            return True
        cursor = value_at(call.result, page.cursor) if page.cursor else None
        for text in (ending.output, *ending.files.values()):
            for last in deque(parts_of(text or ""), maxlen=1):
                if not isinstance(last, str):
                    if any(_leads_on(each, cursor) for each in last):
                        return True
                elif not listing.paged:  # a log of its progress names cursors too
                    token = str(cursor or (page.ids[-1] if page.ids else ""))
                    if token and token in last and (token not in page.ids or _GOES_ON.search(last)):
                        return is_telling(token) or _GOES_ON.search(last) is not None
        return False

    def is_a_read_back(self, listing: Listing) -> bool:
        """It looks for the agent's own write, which a newest-first list has on page one or not at all."""
        if not self._created.isdisjoint(listing.records):
            return True
        before = self._trace[: listing.calls[0].number - 1]
        last_write = next((call for call in reversed(before) if call.tier != Tier.READ), None)
        return last_write is not None and not last_write.succeeded


def _leads_on(field: Field, cursor: Any) -> bool:
    if field.in_a_list or not field.value:
        return False
    is_the_cursor = isinstance(cursor, str) and is_telling(cursor) and field.value == cursor
    return is_the_cursor or _GOES_ON.search(field.path) is not None


def _names_a_record(value: Scalar) -> bool:
    """A postal code or a one-word name turns up in an agent's text by chance."""
    return isinstance(value, str) and is_telling(value) and (len(value) >= 8 or " " in value or "@" in value)
