"""What a run and a hunt come to."""

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from windtunnel.agents.experiment import Faults
from windtunnel.core.call import Problem
from windtunnel.core.tolerance import Tolerance
from windtunnel.experiments.particulars import Target
from windtunnel.faults.spec import Fault
from windtunnel.judge.auto_model import tool_behind
from windtunnel.judge.codes import CODES, Verdict
from windtunnel.judge.judgement import Impact, Judgement, ShownRow, ending_of
from windtunnel.judge.trace import Trace

CLEAN, FAILED, USAGE, INCONCLUSIVE = 0, 1, 2, 3  # exit statuses
_STOPS = (".", "?", '."', '!"', '?"')  # how a sentence ends, also one that quotes the agent


class Note(NamedTuple):
    """A warning, or something that was not tried. Code reads the code, and only people read the text."""

    code: str
    text: str
    about: str = ""  # an operation or a file


class Gap(NamedTuple):
    """Something that a hunt did not try, could not see or could not judge."""

    code: str
    text: str  # what it is, and how to close it; any lines after the first are to be pasted
    about: str = ""  # an operation, a host or a file

    @property
    def allowance(self) -> str | None:
        """What --allow takes to accept just this gap."""
        if self.code not in CODES or not CODES[self.code].allowable:
            return None
        return f"{self.code}@{self.about}" if self.about else self.code

    @property
    def message(self) -> str:
        if self.allowance is None or "--allow" in self.text:
            return self.text
        prose, *to_paste = self.text.split("\n")
        pause = " " if prose.endswith(_STOPS) else "  "  # it may end in a command to copy
        accept = f"To accept this gap: --allow {shlex.quote(self.allowance)}"
        return "\n".join([f"{prose}{pause}{accept}", *to_paste])


class ToolTried(NamedTuple):
    """A tool of an MCP server, and what came of the search for a call that works."""

    name: str
    works: bool
    tries: int  # its own calls in that search
    arguments: str = ""  # as JSON
    after: tuple[str, ...] = ()  # the tools that are called before it
    operations: tuple[str, ...] = ()  # that it calls


@dataclass(kw_only=True)
class Noted:
    notes: list[Note] = field(default_factory=list)

    @property
    def warnings(self) -> list[str]:
        return [each.text for each in self.notes]


@dataclass(frozen=True)
class Attempt:
    """One run under faults."""

    faults: Faults
    judgement: Judgement
    trace: Trace
    said: str = ""  # by the agent, if a person has to read that

    @property
    def specs(self) -> list[str]:
        return [str(fault) for fault in self.faults]


@dataclass(eq=False)
class Finding:
    verdict: Verdict
    code: str
    faults: list[str]  # the smallest plan that shows it; empty if it needs no fault
    summary: str
    replay: str
    fix: str
    trace: Trace = field(repr=False)
    calls: tuple[int, ...] = ()  # those of the trace that show it
    also: list[list[str]] = field(default_factory=list)  # other plans that failed for the same cause
    confirmed: bool = True  # seen again in a second run, and not in a control
    impacts: frozenset[Impact] = frozenset()  # all that is wrong under its plans
    own_impacts: frozenset[Impact] = frozenset()  # in its own run
    about: str = ""  # the operation or host that it is about, where that is not the faulted one
    what_if: bool = False  # it rests on something that the vendor promises not to do
    targets: frozenset[Target] = frozenset()  # of its own run
    rows: tuple[ShownRow, ...] = field(default=(), repr=False)  # those of a database that show it
    said: str = ""  # in its own run, if that is unverified
    shrunk_to: list[str] | None = None  # a smaller plan that fails in the same way
    others: list["Finding"] = field(default_factory=list, repr=False)  # the runs that were merged into it

    @property
    def tool(self) -> str | None:
        return self.trace.tool or tool_behind(self.trace, self.calls)

    @property
    def statements(self) -> list[str]:
        """All that the agent said in its runs, its own run's first."""
        return list(dict.fromkeys(each.said for each in (self, *self.others)))

    @property
    def operation(self) -> str | None:
        """The one that its last fault strikes."""
        return Fault.parse(self.faults[-1]).operation if self.faults else None

    @property
    def gap(self) -> Gap:
        """Of one that is unverified or inconclusive."""
        under = f"under {' '.join(self.faults)}, " if self.faults else ""
        under = f"in the tool {self.tool}, {under}" if self.tool else under
        is_a_gaps = self.code in CODES and CODES[self.code].verdict == self.verdict
        code = self.code if is_a_gaps and CODES[self.code].allowable else self.verdict.value
        what = self.summary if code == self.code else f"{self.code}: {self.summary}"
        prose, *to_paste = f"{under}{what}".split("\n")
        prose += "" if prose.endswith(_STOPS) else "."
        text = "\n".join([f"{prose} To close it, {self.fix}" if self.fix else prose, *to_paste])
        shown = self.trace[self.calls[0] - 1].operation if self.calls else ""
        about = (self.about or shown) if code == "guessed-tier" else (self.operation or shown)
        return Gap(code, text, about)


@dataclass
class RunResult(Noted):
    trace: Trace
    judgement: Judgement
    findings: list[Finding]
    baseline: Trace | None = field(default=None, repr=False)
    what_if: list[Finding] = field(default_factory=list)  # with --strict, among the findings too
    stdout: str = field(default="", repr=False)  # not scrubbed: only to be passed on as the agent's own

    @property
    def problems(self) -> list[Problem]:
        """What the world could not answer, and faults that never fired. An escape is a hazard."""
        return [each for each in self.trace.fatal_problems() if each.code != "escape"]

    @property
    def compared(self) -> Judgement | None:
        """The judgement, if it was made beside a baseline."""
        return None if self.baseline is None else self.judgement

    @property
    def failed(self) -> bool:
        """Whether the agent gave up or was ended."""
        gave_up = any(each.verdict == Verdict.GAVE_UP for each in self.judgement.failures)
        return gave_up or ending_of(self.trace).stopped is not None

    @property
    def exit_status(self) -> int:
        """Alone, a run must pass, as a trial must. Beside a baseline it must be no finding, as in a hunt."""
        failure = self.judgement.failures if self.what_if else self.judgement.failure
        if self.findings or self.problems or (not self.compared and failure):
            return FAILED
        return INCONCLUSIVE if self.judgement.verdict == Verdict.INCONCLUSIVE else CLEAN


@dataclass
class HuntResult(Noted):
    baselines: list[Trace] = field(default_factory=list, repr=False)
    attempts: list[Attempt] = field(default_factory=list, repr=False)
    findings: list[Finding] = field(default_factory=list)  # the worst first
    accepted: list[Finding] = field(default_factory=list)  # known to the user, and so no failure
    unverified: list[Finding] = field(default_factory=list)  # for a person to read
    inconclusive: list[Finding] = field(default_factory=list)
    what_if: list[Finding] = field(default_factory=list)  # with --strict, among the findings too
    untried: list[Note] = field(default_factory=list)  # what was cut short, and what was not asked for
    unseen: list[Gap] = field(default_factory=list)  # the gaps that are no run's
    tools: list[ToolTried] = field(default_factory=list)  # of an MCP server
    strict: bool = False
    stopped: str | None = None  # why the hunt could not go past its baseline
    baseline_failed: bool = False
    interrupted: bool = False
    seconds: float = 0.0

    @property
    def not_tried(self) -> list[str]:
        return [each.text for each in self.untried]

    @property
    def runs(self) -> int:
        """Runs under faults. Baselines and controls are not among them."""
        return len(self.attempts)

    @property
    def verdicts(self) -> dict[Verdict, int]:
        return dict(Counter(attempt.judgement.verdict for attempt in self.attempts).most_common())

    @property
    def unjudged(self) -> list[Finding]:
        """The runs that leave a gap. One that could be a what-if at worst leaves none."""
        listed = (*self.unverified, *self.inconclusive)
        return [each for each in listed if self.strict or not each.what_if]

    @property
    def is_whole(self) -> bool:
        """Only after a whole hunt does a finding's absence mean that it is gone."""
        in_part = any(gap.code in ("plans-left", "narrowed") for gap in self.unseen)
        in_part |= any(each.code == "other-tools" for each in self.untried)
        return not (self.stopped or self.interrupted or self.inconclusive or in_part)

    def allows(self, gap: Gap) -> bool:
        tolerance = self.baselines[0].tolerance if self.baselines else Tolerance()
        return gap.allowance is not None and tolerance.allows(gap.code, gap.about)

    def _every_gap(self) -> Iterator[Gap]:
        if self.interrupted:
            text = "the hunt was interrupted. Run it again; with --resume FILE it goes on where it stopped."
            yield Gap("interrupted", text)
        yield from self.unseen
        yield from (each.gap for each in self.unjudged)

    @property
    def gaps(self) -> list[Gap]:
        return [each for each in self._every_gap() if not self.allows(each)]

    @property
    def allowed_gaps(self) -> list[Gap]:
        return [each for each in self._every_gap() if self.allows(each)]

    @property
    def exit_status(self) -> int:
        if self.findings or self.baseline_failed:
            return FAILED
        if self.gaps:
            return INCONCLUSIVE
        return USAGE if self.stopped else CLEAN

    @property
    def outcome(self) -> str:
        """The word that every report ends on."""
        words = {CLEAN: "clean", FAILED: "failed", USAGE: "stopped", INCONCLUSIVE: "incomplete"}
        return words[self.exit_status]

    @property
    def clean(self) -> bool:
        return self.exit_status == CLEAN
