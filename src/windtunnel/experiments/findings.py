"""One cause is one finding: the runs of a hunt that a single change would mend are listed once."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace

from windtunnel.core.call import CRASH
from windtunnel.experiments.results import Attempt, Finding, HuntResult
from windtunnel.faults.kind import ERROR
from windtunnel.faults.spec import struck_by
from windtunnel.judge.advice import operation_of
from windtunnel.judge.codes import CODES, Verdict
from windtunnel.judge.judgement import Judgement
from windtunnel.judge.lives import REPEATS


class Findings:
    """Fills the lists of a hunt's result."""

    def __init__(self, result: HuntResult, describe: Callable[[Attempt, Judgement], Finding]) -> None:
        self._result = result
        self._describe = describe
        # Under each cause, a finding for each reach: a lost refund is not folded into a lost mail.
        self._by_cause: dict[Hashable, dict[frozenset[str], Finding]] = defaultdict(dict)

    def add(self, attempt: Attempt, judgement: Judgement, *, confirmed: bool = True) -> Finding:
        if known := self.merged(attempt, judgement):
            known.confirmed |= confirmed
            return known
        finding = self.add_apart(attempt, judgement)
        finding.confirmed = confirmed
        alike = self._by_cause[_cause(attempt, judgement)]
        for lesser in [alike.pop(reach) for reach in list(alike) if reach <= _reach(judgement)]:
            self.remove(lesser)
            _fold_into(finding, lesser)
        alike[_reach(judgement)] = finding
        return finding

    def add_apart(self, attempt: Attempt, judgement: Judgement) -> Finding:
        """Lists a finding that no other is merged with."""
        finding = self._finding(attempt, judgement)
        self._list_for(finding).append(finding)
        return finding

    def remove(self, finding: Finding) -> None:
        self._list_for(finding).remove(finding)

    def merged(self, attempt: Attempt, judgement: Judgement) -> Finding | None:
        """The listed finding that says as much, which now names this run too."""
        for reach, known in self._by_cause[_cause(attempt, judgement)].items():
            if _reach(judgement) < reach or (_reach(judgement) == reach and not _says_more(judgement, known)):
                _fold_into(known, self._finding(attempt, judgement))
                return known
        return None

    def _finding(self, attempt: Attempt, judgement: Judgement) -> Finding:
        finding = self._describe(attempt, judgement)
        finding.what_if = _is_a_what_if(attempt)
        return finding

    def _list_for(self, finding: Finding) -> list[Finding]:
        result = self._result
        lists = {Verdict.UNVERIFIED: result.unverified, Verdict.INCONCLUSIVE: result.inconclusive}
        return lists.get(finding.verdict, result.what_if if finding.what_if else result.findings)


def _is_a_what_if(attempt: Attempt) -> bool:
    """Shrinking has by then taken out every fault that the damage does not need."""
    return attempt.judgement.unavoidable or any(call.what_if for call in attempt.trace)


def _cause(attempt: Attempt, judgement: Judgement) -> Hashable:
    """What one change to the agent, or to the world, would mend."""
    verdict, code, struck = judgement.verdict, judgement.code, struck_by(attempt.faults)
    cause: Hashable = verdict, code, struck
    if verdict == Verdict.INCONCLUSIVE and code not in ("out-of-time", "not-reproduced"):
        cause = code, judgement.summary
    elif code == "guessed-tier":
        cause = code, operation_of(judgement, attempt.trace)
    elif (
        code in REPEATS
        and len(struck) == 1
        and all(family in (ERROR, CRASH) or name in judgement.reach for name, family in struck)
    ):
        # A write that is not safe to repeat, whichever error, or answer of its own, made the agent do so.
        cause = REPEATS, judgement.reach
    elif code in ("false-message", "false-record", "lost-record") and _came_first(judgement, attempt):
        cause = code, judgement.reach  # steps in the wrong order, whichever call then failed
    elif verdict == Verdict.SILENT and code != "repeated-output":
        cause = verdict, struck  # one swallowed failure, whatever goes missing after it
    return cause, _is_a_what_if(attempt)


def _came_first(judgement: Judgement, attempt: Attempt) -> bool:
    """Whether it did the harm before it could know of any fault."""
    return not any(call.fault for call in attempt.trace[: min(judgement.calls, default=1) - 1])


def _reach(judgement: Judgement) -> frozenset[str]:
    if judgement.verdict == Verdict.SILENT:
        return frozenset(each.operation for each in judgement.impacts)
    return judgement.reach


def _says_more(judgement: Judgement, known: Finding) -> bool:
    """Of the codes of one cause, the table has the most exact one first."""
    order = [*CODES, known.code, judgement.code]
    return order.index(judgement.code) < order.index(known.code)


def _fold_into(finding: Finding, other: Finding) -> None:
    finding.also += [
        plan for plan in (other.faults, *other.also) if plan not in (finding.faults, *finding.also)
    ]
    finding.impacts |= other.impacts
    finding.others += [replace(other, others=[]), *other.others]
