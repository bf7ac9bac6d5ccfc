"""The findings that a team lives with for now, and the agent's statements that it has reviewed."""

import fcntl
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from windtunnel.core.errors import UsageError, suggest
from windtunnel.core.files import check_writable, replacing
from windtunnel.core.formats import StoredFormat
from windtunnel.core.wording import count
from windtunnel.experiments.particulars import Target, Usual
from windtunnel.experiments.results import Finding, HuntResult, Note
from windtunnel.faults.spec import Fault, struck_by
from windtunnel.judge.codes import Verdict

ACCEPTED = StoredFormat("file of accepted findings", 3, "windtunnel-accepted")


class Targets(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    what: str
    source: str = ""
    names: list[str]


class Entry(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    verdict: str
    code: str
    faults: list[str]
    operation: str = ""  # where it shows
    summary: str = ""
    reason: str = ""  # the user's own words
    task: str | msgspec.UnsetType = msgspec.UNSET  # without one, it holds for every task
    tool: str | msgspec.UnsetType = msgspec.UNSET  # of an MCP server
    # What it may lose or do wrong. Version 2 may leave them out, and then accepts any.
    impacts: list[str] | None = msgspec.field(name="stakes", default=None)
    # Version 2 has none of these. Its entries hold for any target.
    targets: list[Targets] | msgspec.UnsetType = msgspec.UNSET
    seed: int | msgspec.UnsetType | None = msgspec.UNSET  # of the world that the targets are from
    said: list[str] | msgspec.UnsetType = msgspec.UNSET  # the reviewed statements, of unverified runs

    @classmethod
    def of(cls, *runs: Finding) -> "Entry":
        """From the runs of one cause."""
        first = runs[0]
        names = defaultdict(list)
        for target in sorted(frozenset().union(*(each.targets for each in runs))):
            names[target.what, target.source].append(target.name)
        is_unverified = first.verdict == Verdict.UNVERIFIED
        return cls(
            verdict=first.verdict,
            code=first.code,
            faults=first.shrunk_to or first.faults,
            operation=first.trace[first.calls[0] - 1].operation if first.calls else "",
            summary=first.summary,
            tool=first.tool or msgspec.UNSET,
            impacts=sorted({str(impact) for each in runs for impact in each.own_impacts}),
            targets=[Targets(what=what, source=source, names=them) for (what, source), them in names.items()],
            seed=first.trace.header.seed,
            said=sorted({each.said for each in runs}) if is_unverified else msgspec.UNSET,
        )

    @property
    def cause(self) -> tuple[Any, ...]:
        """As a hunt merges findings: not by ids, amounts or wording, nor by which call met which error."""
        return self.tool, self.verdict, self.code, struck_by(map(Fault.parse, self.faults)) or self.operation

    def _each_target(self) -> list[Target]:
        return [Target(each.what, name, each.source) for each in self.targets or () for name in each.names]

    def beyond(self, other: "Entry", usual: Usual) -> list[str]:
        """What `other`, which has the same cause, loses, does or says that this does not accept."""
        impacts = [] if self.impacts is None else sorted(set(other.impacts or ()) - set(self.impacts))
        said = [f'the words "{each}"' for each in other.said or () if each not in (self.said or ())]
        if impacts or self.targets is msgspec.UNSET:
            return [*impacts, *said]
        mine, theirs = self._each_target(), other._each_target()
        known, present = {(each.what, each.name) for each in mine}, usual.names | {it.name for it in theirs}
        # A target that is gone from the world may live on under another name, if chance named it.
        gone = {(each.what, each.source) for each in mine if each.name not in present}
        new = [
            each
            for each in theirs
            if (each.what, each.name) not in known
            if (each.what, each.source) not in gone
            or not (each.has_a_generated_id or (each.source and self.seed != other.seed))
        ]
        return [*(f"the {each}" for each in new), *said]

    def covers(self, other: "Entry", usual: Usual) -> bool:
        return self.cause == other.cause and not self.beyond(other, usual)

    def includes(self, other: "Entry") -> bool:
        """To the letter, so that `other` is of no more use."""
        return (
            self.cause == other.cause
            and other.targets is not msgspec.UNSET
            and set(other.impacts or ()) <= set(self.impacts or ())
            and set(other._each_target()) <= set(self._each_target())
            and set(other.said or ()) <= set(self.said or ())
        )

    def overlaps(self, other: "Entry") -> bool:
        shared = not (self.impacts and other.impacts) or not set(self.impacts).isdisjoint(other.impacts)
        return shared and self.cause == other.cause

    def __str__(self) -> str:
        return f"{self.code} ({' '.join(self.faults) or self.operation})"


class _File(msgspec.Struct, forbid_unknown_fields=True):
    format: str
    version: int
    findings: list[Entry]


def read_accepted(path: Path, remedy: str) -> list[Entry]:
    """`remedy` is the advice for a file that is missing or of another kind."""
    entries = replace(ACCEPTED, remedy=remedy).read_json(path, _File).findings
    for number, entry in enumerate(entries, 1):
        if entry.verdict not in list(Verdict):  # it would accept nothing, and not say why
            hint = suggest(entry.verdict, map(str, Verdict))
            raise UsageError(f"{path}: finding {number} has the unknown verdict {entry.verdict!r}. {hint}")
    try:
        for spec in (spec for entry in entries for spec in entry.faults):
            Fault.parse(spec)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    return entries


class Acceptance:
    """Made before the hunt, so that a mistake in a file costs no runs.

    `writer` is how this user writes such a file. A `shared` one may serve other hunts too, so writing it
    drops nothing. Nor does a hunt ever drop what was written for another `task`.
    """

    def __init__(
        self,
        read: Path | None,
        write: Path | None = None,
        *,
        writer: str,
        shared: bool = False,
        task: str | None = None,
    ) -> None:
        self._read, self._write, self._shared, self._writer = read, write, shared, writer
        self._task = task or msgspec.UNSET
        if write:
            check_writable(write)
        known = read_accepted(read, f"Write it with {writer}.") if read and read != write else []
        self._known = [each for each in known if not task or each.task in (task, msgspec.UNSET)]
        self._written_before()

    def _written_before(self) -> list[Entry]:
        if self._write is None or not self._write.exists():
            return []
        return read_accepted(self._write, "Name another file.")

    def accepts(self, finding: Finding, result: HuntResult) -> bool:
        """While the hunt goes on: whether it is known already."""
        usual = Usual(result.baselines)
        return all(any(each.covers(new, usual) for each in self._known) for new, _ in _entries_of(finding))

    def apply(self, result: HuntResult) -> list[Note]:
        """Move the known findings aside, and give notes for the user."""
        usual = Usual(result.baselines)
        # A guess is settled by a line of the world file, and a what-if that fails nothing needs no entry.
        reviewable = [each for each in result.unjudged if each.verdict == Verdict.UNVERIFIED]
        listed = [*result.findings, *(each for each in reviewable if each.code != "guessed-tier")]
        entries_of = {finding: _entries_of(finding) for finding in listed}
        found = [entry for entries in entries_of.values() for entry, _ in entries]
        whole = result.is_whole
        if self._write:
            with _one_at_a_time(self._write):
                known = [*self._written_before(), *self._known]
                entries = self._merged(known, found, usual, drop_the_rest=whole and not self._shared)
                content = msgspec.json.format(
                    msgspec.json.encode(_File(ACCEPTED.name, ACCEPTED.version, entries))
                )
                with replacing(self._write) as file:  # it has been read, so it is one of these
                    file.write(content + b"\n")
            notes = [Note("accepted", f"{self._write} now accepts {_what_is_in(entries)}.")]
        else:
            entries, notes = self._known, [*self._stale(found, whole=whole)]
        for finding, parts in entries_of.items():
            new = [part for part in parts if not any(entry.covers(part[0], usual) for entry in entries)]
            shown = [self._what_is_new(finding, *new[0], usual, notes)] if new else []
            for place in (result.findings, result.what_if, result.unverified):
                if finding in place:
                    place[place.index(finding) : place.index(finding) + 1] = shown
            result.accepted += [] if new else [finding]
        return notes

    def _merged(
        self, known: list[Entry], found: list[Entry], usual: Usual, *, drop_the_rest: bool
    ) -> list[Entry]:
        by_task: dict[str | msgspec.UnsetType, list[Entry]] = defaultdict(list)
        for entry in known:
            if entry not in by_task[entry.task]:
                by_task[entry.task].append(entry)
        for entry in found:
            entry.task = self._task
        by_task[self._task] = _updated(by_task[self._task], found, usual, drop_the_rest=drop_the_rest)
        return [entry for task in sorted(by_task, key=lambda each: each or "") for entry in by_task[task]]

    def _stale(self, found: list[Entry], *, whole: bool) -> Iterator[Note]:
        for entry in self._known:
            overlapping = [each for each in found if entry.overlaps(each)]
            if whole and not overlapping and entry.task == self._task:
                text = f"{self._read} accepts {entry}, which this hunt did not find."
                yield Note("accepted-not-found", f"{text} If it is fixed, take it out.")
            elif entry.targets is msgspec.UNSET and any(
                each.targets or entry.impacts is None for each in overlapping
            ):
                text = f"{self._read} accepts {entry} for any recipient or target."
                yield Note("accepted-widely", f"{text} Write it again with {self._writer} to name them.")

    def _what_is_new(
        self, finding: Finding, new: Entry, runs: list[Finding], usual: Usual, notes: list[Note]
    ) -> Finding:
        """The finding, told by a run that shows what is not accepted."""
        if alike := [entry for entry in self._known if entry.cause == new.cause]:
            nearest = min(alike, key=lambda entry: len(entry.beyond(new, usual)))
            beyond = nearest.beyond(new, usual)
            some = ", ".join(beyond[:3]) + (f" and {len(beyond) - 3:,} more" if len(beyond) > 3 else "")
            notes.append(Note("beyond-accepted", f"{self._read} accepts {new}, but not with {some}."))
            runs = [run for run in runs if nearest.beyond(Entry.of(run), usual)] or runs
        if (run := runs[0]) is finding:
            return finding
        return replace(
            run,
            also=[plan for plan in (finding.faults, *finding.also) if plan != run.faults],
            impacts=finding.impacts,
            others=[replace(each, others=[]) for each in (finding, *finding.others) if each is not run],
        )


def _entries_of(finding: Finding) -> list[tuple[Entry, list[Finding]]]:
    """One for each operation on which a fault brings it about, with its runs: a further one is new."""
    runs = defaultdict(list)
    for run in (finding, *finding.others):
        runs[Entry.of(run).cause].append(run)
    return [(Entry.of(*each), each) for each in runs.values()]


def _what_is_in(entries: list[Entry]) -> str:
    findings = count(sum(entry.said is msgspec.UNSET for entry in entries), "finding")
    statements = {each for entry in entries for each in entry.said or ()}
    return f"{findings} and {count(len(statements), 'statement')}" if statements else findings


def _updated(known: list[Entry], found: list[Entry], usual: Usual, *, drop_the_rest: bool) -> list[Entry]:
    for new in found:
        earlier = [*(old for old in known if old.covers(new, usual)), *filter(new.overlaps, known)]
        new.reason = next((old.reason for old in earlier if old.reason), "")
    # An entry of version 2 gives way to one that names its targets, once this hunt has seen all its stakes.
    kept = [
        old
        for old in ([] if drop_the_rest else known)
        if old.targets is not msgspec.UNSET or not any(new.covers(old, usual) for new in found)
    ]
    entries: list[Entry] = []
    for entry in (*kept, *found):
        if not any(other.covers(entry, usual) for other in entries):
            entries = [*(other for other in entries if not entry.includes(other)), entry]
    return sorted(entries, key=lambda each: (each.code, each.operation, each.faults, each.impacts or []))


@contextmanager
def _one_at_a_time(path: Path) -> Iterator[None]:
    """pytest's workers may write one file. The lock is on its folder, because the file gets replaced."""
    with ExitStack() as held:
        with suppress(OSError):  # some network file systems lock no folders
            held.callback(os.close, folder := os.open(path.parent, os.O_RDONLY))
            fcntl.flock(folder, fcntl.LOCK_EX)
        yield
