"""What the judge says of a run."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from windtunnel.core.call import Ending
from windtunnel.core.effect import Effect
from windtunnel.core.rows import RowChange
from windtunnel.core.trace import CallLog
from windtunnel.judge.codes import CODES, Verdict


class Impact(NamedTuple):
    """One thing that a run lost or did wrong, with no id, amount or wording. Accepted files hold these."""

    code: str
    operation: str  # or a host, a type of file, or a table
    detail: str = ""  # the kind of effect, the field, or the operations of the rule

    def __str__(self) -> str:
        return f"{self.code}@{self.operation}" + (f" ({self.detail})" if self.detail else "")


class ShownRow(NamedTuple):
    subject: str  # what it is about: "ch_1"
    is_usual: bool  # a baseline's, to compare with
    row: RowChange


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    code: str = ""
    summary: str = ""
    calls: tuple[int, ...] = ()  # the calls that show it
    about: str = ""  # the operation or host that it is about, where that is not the faulted one
    needs_baseline: bool = False  # a lone run does not show it
    impacts: frozenset[Impact] = frozenset()  # all that is wrong with the run: the summary tells the worst
    committed: tuple[Effect, ...] = ()  # the irreversible effects of a run that gave up
    rows: tuple[ShownRow, ...] = ()  # those of a database that show it
    unavoidable: bool = False  # a what-if: no agent could have prevented it, or many rightly risk it
    # These two are on the judgement of a whole run.
    findings: tuple["Judgement", ...] = ()  # what to report: beside a baseline, the worst alone
    failures: tuple["Judgement", ...] = ()  # why it is no success, whether or not a fault is to blame

    @classmethod
    def of(
        cls,
        code: str,
        summary: str,
        calls: tuple[int, ...] = (),
        *,
        about: str = "",
        needs_baseline: bool = False,
        impacts: Iterable[Impact] = (),
    ) -> "Judgement":
        """With the verdict that the code has."""
        return cls(CODES[code].verdict, code, summary, calls, about, needs_baseline, frozenset(impacts))

    @property
    def failure(self) -> "Judgement | None":
        """Why the run does not pass. A run that gave up is no finding, and yet no pass."""
        if self.unavoidable and self.failures:
            return self.failures[0]
        return next(iter(self.failures), None) if self.verdict.is_success else self

    @property
    def reach(self) -> frozenset[str]:
        """The operations that its own code is about."""
        return frozenset(each.operation for each in self.impacts if each.code == self.code)

    def same_as(self, other: "Judgement") -> bool:
        """Whether it fails in the way that `other` does, and no less widely."""
        is_alike = (self.verdict, self.code, self.unavoidable) == (
            other.verdict,
            other.code,
            other.unavoidable,
        )
        return is_alike and self.reach >= other.reach


def ending_of(trace: CallLog) -> Ending:
    assert trace.ending is not None, "the run has not ended"
    return trace.ending
