"""A run's results, copied or computed, beside those that the baselines agree on.

A fault is an experiment: it takes data from the agent, and what then changes in the output came from that
data. So no value has to be recognised, and a sum, a ranking or a 7 counts as a name does.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from windtunnel.core.trace import CallLog
from windtunnel.core.wording import count, excerpt
from windtunnel.faults.quiet import RENAMED
from windtunnel.faults.spec import Fault
from windtunnel.judge.acts import steady
from windtunnel.judge.model_claims import has_a_model, model_said
from windtunnel.judge.outputs import parts_of

MOST_COLUMNS = 100
# Quick baselines agree by chance on how long they took.
_DURATION = re.compile(
    r"\b[\d.]+ ?(?:[mµun]?s|secs?|(?:milli)?seconds?)\b"
    r"|(?:elapsed|duration|took|latency|seconds|_ms)\w*[ :=]+[\d.e-]+",
    re.IGNORECASE,
)
_ID = re.compile(r"\b(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=\w*\d)(?=\w*[^\W\d])\w{6,})\b")
_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:,\d{3})*(?:\.\d+)?(?!\w)")
_SEPARATOR = re.compile(r"\s*[,;\t|]\s*")
NO_VALUE = re.compile(r"\b(?:None|null|undefined|nan|NaN)\b")


class Place(Enum):
    FILE = auto()
    MESSAGE = auto()
    STDOUT = auto()


Rows = dict[tuple[Place, str], Counter[str]]  # by the place and its name


@dataclass(frozen=True)
class Change:
    """How the rows in one place differ from the usual."""

    place: Place
    name: str
    gone: list[str]
    added: list[str]  # leaves out warnings

    @property
    def altered(self) -> list[tuple[str, str]]:
        """Usual rows, each with the same words around other numbers."""
        added = {_form(row): row for row in reversed(self.added)}
        return [(row, added[_form(row)]) for row in self.gone if numbers_in(row) and _form(row) in added]

    @property
    def has_a_blank_column(self) -> bool:
        """Whether rows of a table are as usual, but for one cell that is now empty in each."""
        added = {tuple(_SEPARATOR.split(row)) for row in self.added}
        blanked = Counter(
            at
            for cells in map(_SEPARATOR.split, self.gone)
            for at in range(len(cells) if 2 < len(cells) <= MOST_COLUMNS else 0)
            if cells[at] and (*cells[:at], "", *cells[at + 1 :]) in added
        )
        return max(blanked.values(), default=0) > 1

    @property
    def lost_numbers(self) -> list[str]:
        """The usual rows with a number that is no longer there in any wording."""
        kept = {number for row in self.added for number in numbers_in(row)}
        return [row for row in self.gone if not kept.issuperset(numbers_in(row))]

    @property
    def summary(self) -> str:
        where = {Place.FILE: self.name, Place.MESSAGE: f"its {self.name}", Place.STDOUT: "its output"}
        now: str | None
        if altered := self.altered:
            usual, now = altered[0]
        elif self.gone:
            usual, now = (self.lost_numbers or self.gone)[0], next(iter(self.added), None)
        else:
            more = count(len(self.added), "row")
            return f'{where[self.place]} has {more} more than usual, such as "{excerpt(self.added[0], 50)}"'
        has = "lacks" if now is None else f'has "{excerpt(now, 50)}" in place of'
        others = f", and {count(len(self.gone) - 1, 'more row')} changed" if len(self.gone) > 1 else ""
        return f'{where[self.place]} {has} "{excerpt(usual, 50)}"{others}'


def numbers_in(row: str) -> list[float]:
    return [float(each.replace(",", "")) for each in _NUMBER.findall(row)]


def _form(row: str) -> str:
    return NO_VALUE.sub("#", _NUMBER.sub("#", row))


def steady_row(row: str) -> str:
    return _ID.sub("<id>", _DURATION.sub("<time>", steady(row)))


def rows_of(trace: CallLog) -> Rows:
    """Lines of text and fields of data, less what changes by itself. Their order is not kept."""
    if (ending := trace.ending) is None:
        return {}
    made = {record for effect in trace.effects for record in effect.created}

    faults = map(Fault.parse, trace.header.faults)
    renamed = {fault.value.rpartition(".")[2] for fault in faults if fault.name == "rename-field"}

    def rows(text: str) -> Iterator[str]:
        for name in renamed:  # a record that is passed on whole has lost nothing
            text = text.replace(name + RENAMED, name)
        for part in parts_of(text):
            for row in [part] if isinstance(part, str) else map(str, part):
                row = steady_row(row)
                yield _NUMBER.sub(lambda each: "<id>" if each[0] in made else each[0], row) if made else row

    said = model_said(trace).strip()  # a model's prose is never judged
    found: Rows = {
        (Place.STDOUT, ""): Counter(rows(ending.output.replace(said, "") if said else ending.output))
    }
    found |= {
        (Place.FILE, name): Counter(rows(text)) for name, text in ending.files.items() if text is not None
    }
    for effect in () if has_a_model(trace) else trace.effects:
        if message := effect.message:
            sent = found.setdefault((Place.MESSAGE, effect.identity), Counter())
            sent.update(rows(f"{message.subject}\n{message.text}"))
    return found


class UsualResults:
    def __init__(self, baselines: Sequence[CallLog]) -> None:
        first, *others = map(rows_of, baselines)
        self._always = {key: rows for key, rows in first.items() if all(key in each for each in others)}
        printed = parts_of(baselines[0].ending.output if baselines[0].ending else "")
        # The rows of stdout that are fields of data, and so meant for a caller.
        self.data = {steady_row(str(it)) for part in printed if not isinstance(part, str) for it in part}
        self._ever = dict(self._always)
        for key in self._always:
            for each in others:
                self._always[key] = self._always[key] & each[key]
                self._ever[key] = self._ever[key] | each[key]

    def changes_in(self, trace: CallLog) -> list[Change]:
        """Those in files first."""
        changes = []
        for key, rows in rows_of(trace).items():
            if key not in self._always:
                continue
            gone = list((self._always[key] - rows).elements())
            varying = {_form(row) for row in self._ever[key] - self._always[key]}
            added = [row for row in (rows - self._ever[key]).elements() if "warn" not in row.lower()]
            if varying and not gone:
                continue  # where rows come and go by themselves, a new one says nothing
            if gone or added:
                changes.append(Change(*key, gone, [row for row in added if _form(row) not in varying]))
        return sorted(changes, key=lambda each: each.place.value)
