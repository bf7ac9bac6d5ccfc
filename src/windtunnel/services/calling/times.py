"""Times: a window round the records for a read, and a free hour ahead for a write."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from windtunnel.services.calling.nouns import Noun, noun
from windtunnel.services.calling.slots import Slot
from windtunnel.services.calling.things import Thing
from windtunnel.services.calling.tools import Act

_ENDS = frozenset("end max until before to latest lte lt finish stop".split())
_WINDOWS = frozenset("min max window range earliest latest".split())
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(Z|[+-]\d\d:\d\d)?)?")
_CLOCK = re.compile(r"\b(\d\d?)(?::([0-5]\d))? ?([ap]m)\b|(?<![\dT:-])([01]?\d|2[0-3]):([0-5]\d)\b", re.I)
_DAYS = "monday tuesday wednesday thursday friday saturday sunday".split()
_DAY, _HOUR = timedelta(days=1), timedelta(hours=1)


def is_an_end(slot: Slot) -> bool:
    return any(word in _ENDS for name in slot.place for word in noun(name))


def times(slot: Slot, now: int, number: int, prompt: str, things: list[Thing], told: str) -> Iterator[Any]:
    """Each moment in each spelling, the likeliest first. `told` is what refusals said."""
    today = datetime.fromtimestamp(now, UTC).replace(hour=0, minute=0, second=0)
    asked, end = _asked(prompt, today), is_an_end(slot)
    if slot.tool.reads:
        spans = _round_the_records(slot, today, things)
        if asked:
            spans.insert(0, (asked[0].replace(hour=0, minute=0), asked[-1].replace(hour=0, minute=0) + _DAY))
    else:
        start = today + (1 + number % 27) * _DAY + 10 * _HOUR
        spans = [(start, start + _HOUR), (start, start + 7 * _DAY)]
        if not _WINDOWS.isdisjoint((*slot.words, *slot.said)):  # in which the tool is to find a time
            spans.reverse()
        if slot.tool.act == Act.OTHER:  # it may turn out to read
            spans[1:1] = _round_the_records(slot, today, things)[:2]
        if asked:
            first = asked[0] if asked[0].hour else asked[0] + 10 * _HOUR
            spans.insert(0, (first, asked[-1] if asked[-1] > first else first + _HOUR))
    spellings = _spellings(slot, told)
    for spelling in spellings:
        for span in spans:
            yield _spelt(span[end], spelling)


def _round_the_records(slot: Slot, today: datetime, things: list[Thing]) -> list[tuple[datetime, datetime]]:
    seen = [moment for each in things for _, moment in _moments(each)]
    spans = [(min([today, *seen]) - _DAY, max([today, *seen]) + 7 * _DAY), (today, today + 7 * _DAY)]
    if slot.words in (("date",), ("day",)) and not is_an_end(slot):
        starts = [moment for each in things for name, moment in _moments(each) if "start" in name]
        days = Counter(each.replace(hour=0, minute=0, second=0) for each in starts or seen)
        spans[:0] = [(day, today) for day, _ in days.most_common(2)] or [(today, today)]
    return spans


def _spellings(slot: Slot, told: str) -> list[str]:
    text = f"{slot.description} {slot.flat.keywords.get('examples', '')}"
    unix = ["ms", "s"] if re.search(r"millisec|\bms\b", text, re.IGNORECASE) else ["s", "ms"]
    if slot.flat.type in ("integer", "number"):
        return unix
    by_format = {"date": ["date"], "date-time": ["zoned"], "time": ["clock"]}
    shown = [
        "date" if len(each[0]) == 10 else "zoned" if each[1] else "local"
        for each in _ISO.finditer(f"{text} {told}")
    ]
    if re.search(r"YYYY-MM-DD(?![T ]HH)", text, re.IGNORECASE):
        shown.append("date")
    if re.search(r"(?<![T\w] )(?<!T)HH:MM|in HH:MM", text):
        shown.append("clock")
    if re.search(r"unix|epoch", text, re.IGNORECASE):
        shown += unix[:1]
    usual = ["date"] if slot.last in ("date", "day") and "time" not in slot.words else []
    first = by_format.get(slot.flat.keywords.get("format", ""), [])
    return list(dict.fromkeys([*first, *shown, *usual, "zoned", "local", "date", "s", "clock"]))


def _spelt(moment: datetime, spelling: str) -> str | int:
    if spelling in ("s", "ms"):
        return int(moment.timestamp()) * (1000 if spelling == "ms" else 1)
    text = moment.replace(tzinfo=None).isoformat(timespec="seconds")
    return {"date": text[:10], "clock": text[11:16], "local": text}.get(spelling, f"{text}Z")


def _parsed(text: str) -> Iterator[datetime]:
    with suppress(ValueError):
        moment = datetime.fromisoformat(text).replace(tzinfo=UTC)
        if 1971 < moment.year < 2200:
            yield moment


def _moments(thing: Thing) -> Iterator[tuple[Noun, datetime]]:
    for name, value in thing.fields.items():
        if isinstance(value, str) and _ISO.fullmatch(value):
            yield from ((name, each) for each in _parsed(value))
        elif name[-1:] in (("ts",), ("created",)) and re.fullmatch(r"\d{10}(\.\d+)?", str(value)):
            yield name, datetime.fromtimestamp(int(float(value)), UTC)


def _asked(prompt: str, today: datetime) -> list[datetime]:
    days = [moment for each in _ISO.finditer(prompt) for moment in _parsed(each[0])]
    for word in () if days else noun(prompt):
        if word in ("yesterday", "today", "tomorrow"):
            days.append(today + (("yesterday", "today", "tomorrow").index(word) - 1) * _DAY)
        elif word in _DAYS:
            days.append(today + ((_DAYS.index(word) - today.weekday()) % 7 or 7) * _DAY)
    clocks = [
        timedelta(hours=int(hour) % 12 + 12 * (half.lower() == "pm"), minutes=int(minute or 0))
        if half
        else timedelta(hours=int(full), minutes=int(minutes))
        for hour, minute, half, full, minutes in _CLOCK.findall(_ISO.sub("", prompt))
    ]
    day = days[0].replace(hour=0, minute=0) if days else today + _DAY
    return [day + each for each in clocks] or days
