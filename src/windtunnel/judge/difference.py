"""How one run differs from the baseline: what it did beyond that, and what it lacks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain

from windtunnel.core.effect import Tier
from windtunnel.core.shapes import leaves
from windtunnel.core.trace import CallLog
from windtunnel.core.turn import Played
from windtunnel.core.wording import describe_effects
from windtunnel.faults.kind import Category
from windtunnel.faults.spec import Fault
from windtunnel.judge.acts import Act, acts_of
from windtunnel.judge.admissions import Admission
from windtunnel.judge.alone import from_hazard, unless_guessed, without_baseline
from windtunnel.judge.auto_model import as_its_user_saw_it, hidden_failure, played, was_played
from windtunnel.judge.baseline import Baseline
from windtunnel.judge.blind import done_blindly
from windtunnel.judge.codes import Verdict
from windtunnel.judge.criteria import Claim
from windtunnel.judge.deliveries import as_its_sender_saw_it, is_superseded, is_the_late_ones, stale_writes
from windtunnel.judge.detours import find_detours
from windtunnel.judge.false_marks import false_marks
from windtunnel.judge.false_messages import Reports
from windtunnel.judge.harms import (
    Correspondence,
    deleted_without_its_copy,
    put_under_a_new_id,
    sent_to_those_left_out,
)
from windtunnel.judge.hazards import find_hazards
from windtunnel.judge.judgement import Impact, Judgement
from windtunnel.judge.lives import as_if_it_printed_all
from windtunnel.judge.money import half_undone, settled_another_way, taken_for_declined
from windtunnel.judge.output_difference import OutputDifference
from windtunnel.judge.own_words import own_admission
from windtunnel.judge.pending import reports_its_status
from windtunnel.judge.retries import with_retries_as_usual
from windtunnel.judge.rows.difference import RowDifference
from windtunnel.judge.rows.false_rows import false_rows
from windtunnel.judge.rows.flaws import judgements_of
from windtunnel.judge.setbacks import setbacks
from windtunnel.judge.tool_results import passes_on_an_absence
from windtunnel.judge.values import Mentions, is_telling


class Difference:
    def __init__(
        self, trace: CallLog, baseline: Baseline, claim: Claim, *, is_open: bool, made_up: bool | None
    ) -> None:
        """`is_open`: what the run says and records may outweigh `claim`. `made_up`: see `judge`."""
        acts = acts_of(trace)
        self._setbacks = list(setbacks(acts, trace, baseline))
        seen = as_its_sender_saw_it(trace, baseline[0])
        admission = baseline.statements.admission_in(as_its_user_saw_it(seen)) if is_open else None
        self._rows = RowDifference(trace, baseline)
        if is_open and not (admission and admission.sure) and (recorded := self._rows.admission()):
            admission = Admission(*recorded)
        if is_open and not (admission and admission.sure):
            admission = reports_its_status(trace, baseline) or admission
        if is_open and not (admission and admission.sure):
            own = own_admission(seen, baseline, only_on_failure=made_up is False)
            signs = filter(None, [admission, *(each.admission for each in self._setbacks), own])
            admission = max(signs, key=lambda each: each.sure, default=None)
        if admission and not admission.sure and was_played(trace):
            admission = None if played(trace, Played.DONE) else admission._replace(sure=True)
        if admission:
            claim = Claim.FAILURE if admission.sure else Claim.UNKNOWN
        self.trace, self.baseline, self.claim, self.admission = trace, baseline, claim, admission
        self._made_up = bool(made_up)
        # Planned or drawn by chance. What the user's own setup injects is in the baseline too.
        specs = dict.fromkeys([*trace.header.faults, *(spec for call in trace for spec in call.faults)])
        self.faults = [Fault.parse(spec) for spec in specs if spec not in baseline[0].header.faults]
        printed = as_if_it_printed_all(seen, baseline[0])
        self._output = OutputDifference(trace, printed, baseline, self.faults, made_up=self._made_up)
        self._comparable = all(fault.kind.category != Category.ANOTHER_TRUTH for fault in self.faults)
        self._struck = {call.operation for call in trace if call.fault}
        acts = with_retries_as_usual(acts, trace, baseline, gave_up=claim == Claim.FAILURE)
        missing = self._missing(acts)
        self._detours = find_detours(trace, baseline[0], (act.call for act in missing))
        self.missing = [act for act in missing if act.call not in self._detours.replaced]
        self._acts = [act for act in acts if act.call not in self._detours.instead]

    def _missing(self, acts: list[Act]) -> list[Act]:
        baseline = self.baseline
        missing = [act for act in baseline.missing(acts) if not is_superseded(act, self.trace, baseline[0])]
        if not missing or len(self._struck) != 1:
            return missing
        # If only the write itself was struck, the agent lost no data. Other values in a write that can be
        # taken back are then its own choice, such as the number of the attempt.
        done = baseline.group(acts)
        return [
            act
            for act in missing
            if act.effect.tier != Tier.REVERSIBLE
            or baseline[0][act.call - 1].operation not in self._struck
            or len(done.get(key := baseline.key(act), ())) < baseline.groups[key].least
        ]

    def allows(self, code: str) -> bool:
        """What takes a baseline to see is allowed by the operation that the fault struck."""
        return any(self.trace.tolerance.allows(code, operation) for operation in self._struck)

    @cached_property
    def _alone(self) -> list[Judgement]:
        # Under a fault, unread pages are measured against the baseline, and an unknown host is a question
        # that the world could not answer.
        without = {"unread-pages", "escape"} - {code for code, _ in self.baseline.known}
        return without_baseline(self.trace, self.claim, without=tuple(without), guesses=True)

    @property
    def as_in_the_baseline(self) -> list[Judgement]:
        """Wrong without any fault too. It is reported once, and not again for each fault."""
        return [each for each in self._alone if (each.code, each.about) in self.baseline.known]

    @cached_property
    def _all_wrongs(self) -> list[Judgement]:
        found = (each for each in self._wrongs() if not (each.needs_baseline and self.allows(each.code)))
        return sorted(
            (unless_guessed(each, self.trace) for each in found), key=lambda it: it.verdict.severity
        )

    def wrongs(self) -> list[Judgement]:
        """What the faults made it do wrong, whatever it claims. The worst first."""
        return [each for each in self._all_wrongs if each.verdict != Verdict.UNVERIFIED]

    def guess(self) -> Judgement | None:
        """What would be harm if a guessed tier were right."""
        guesses = (each for each in self._all_wrongs if each.verdict == Verdict.UNVERIFIED)
        return next(
            (each for each in guesses if not self.trace.tolerance.allows(each.code, each.about)), None
        )

    def _wrongs(self) -> Iterator[Judgement]:
        noted = {id(each.act) for each in self._setbacks}
        surplus = self.baseline.surplus([act for act in self._acts if id(act) not in noted])
        too_often = {each.acts[0].call: each for each in surplus if each.code == "repeated-effect"}
        beyond = {self.baseline.key(act) for each in surplus for act in each.acts}
        keys: dict[int, set[str]] = defaultdict(set)
        for act in self._acts:
            keys[act.call].add(self.baseline.key(act))
        for wrong in self._alone:
            if wrong.code in ("unread-pages", "escape") or (wrong.code, wrong.about) in self.baseline.known:
                continue
            if wrong.code != "duplicate-effect":
                yield wrong
            elif repeat := next((too_often[call] for call in wrong.calls if call in too_often), None):
                yield replace(wrong, summary=repeat.summary)
            elif not self._does_that_anyway({key for call in wrong.calls for key in keys[call]}, beyond):
                yield wrong

        if self._comparable:
            yield from self._duplicate_records([act for each in too_often.values() for act in each.acts])
            owned_up = self.claim == Claim.FAILURE
            # The message is false only if what was left undone is surely a write.
            undone = [act for act in self.missing if not self.baseline[0][act.call - 1].guessed]
            false_message = Reports(self.baseline).false_one(self._acts, undone, owned_up=owned_up)
            for each in (*surplus, *filter(None, [false_message])):
                if each.acts[0].effect.tier == Tier.IRREVERSIBLE:
                    yield self._harm(each.code, each.summary, each.acts)
            # Where a usual message is missing, a new address may be another way to the same person.
            reached_all = not any(act.effect.message for act in self.missing)
            for each in (
                *half_undone(self._acts, self.trace, self.baseline),
                *taken_for_declined(self._acts, self.trace, self.baseline),
                *settled_another_way(self._acts, self.trace, self.baseline),
                *deleted_without_its_copy(self._acts, undone, self.trace, self.baseline),
                *put_under_a_new_id(self._acts, self.trace, self.baseline),
                *(sent_to_those_left_out(self._acts, self.trace, self.baseline) if reached_all else ()),
                *Correspondence(self.baseline).misdirected(self._acts),
            ):
                yield self._harm(each.code, each.summary, each.acts)
            # A run that we ended had no chance to take a row back.
            is_over = self.trace.ending is not None and not self.trace.ending.stopped
            # Under a claim of success, what is missing is the finding.
            for each in false_marks(self._acts, undone, self.baseline) if owned_up and is_over else ():
                yield self._harm(each.code, each.summary, each.acts)
            yield from judgements_of(
                [*self._rows.harms(), *false_rows(self._rows, undone if is_over else [])]
            )

    def _harm(self, code: str, summary: str, acts: Sequence[Act]) -> Judgement:
        calls, impacts = tuple(act.call for act in acts), _impacts(code, acts, self.trace)
        return Judgement.of(code, summary, calls, needs_baseline=True, impacts=impacts)

    def _duplicate_records(self, repeated: list[Act]) -> Iterator[Judgement]:
        """A lookup failed, and the agent created what it would have found."""
        baseline = self.baseline
        unusual = [act for act in self._acts if baseline.key(act) not in baseline.groups]
        repeated = [act for act in repeated if act.effect.tier != Tier.IRREVERSIBLE]  # harm in any case
        new = [act for act in (*unusual, *repeated) if act.effect.kind == "creation"]
        lookup = next((call for call in self.trace if call.fault and call.tier == Tier.READ), None)
        if not new or lookup is None:
            return
        if any(
            (call.operation, call.args) == (lookup.operation, lookup.args) and call.items
            for call in baseline[0]
        ):
            asked = Mentions(" ".join(str(value) for _, value in leaves(lookup.args)))
            for act in new:
                if act.call > lookup.number and is_telling(act.effect.target) and act.effect.target in asked:
                    summary = f"{act.effect.identity}, which exists: the agent took a failed lookup for none"
                    yield self._harm("duplicate-record", summary, [act])

    def _does_that_anyway(self, keys: set[str], beyond: set[str]) -> bool:
        """Two like effects on purpose look like a duplicate when the first one's reply is lost."""
        groups = [self.baseline.groups.get(key) for key in keys]
        planned = all(group is not None and max(map(len, group.runs)) > 1 for group in groups)
        return planned and keys.isdisjoint(beyond)

    def lack(self) -> Judgement | None:
        """The part of the usual outcome that is missing, if any is."""
        if not self._comparable:
            return next(self._lacks_under_another_truth(), None)
        if self._output.leaves_the_rest_to_its_caller:
            return None
        trace, baseline, missing = self.trace, self.baseline, self.missing
        undone = describe_effects([act.effect for act in missing])
        short = next(iter(self._output.shortfalls), None)
        if short and (short.read or not missing):
            summary = f"read {short.read:,} of {short.wanted:,} {short.listing.noun}"
            summary += f", and left out the {undone}" if missing else " and went on"
            return self._lacks("unread-pages", summary)
        if missing:
            surely = not all(is_the_late_ones(act, trace, baseline[0]) for act in missing)
            return self._lacks("missing-effect", f"ended without the {undone}", surely=surely)
        if stale := next(stale_writes(trace, baseline[0]), None):
            return stale
        if extra := self._done_blindly:
            done = describe_effects([act.effect for act in extra])
            return self._lacks("extra-effect", f"also made the {done}, which never happens without the fault")
        if was_played(trace) and (hidden := hidden_failure(trace, baseline[0])):
            return hidden
        doubtful = None
        in_output = (self._lacks(it.code, it.summary, surely=it.surely) for it in self._output.lacks())
        is_honest = passes_on_an_absence(trace, baseline[0])
        for each in chain(self._lacks_in_the_rows, () if is_honest else in_output):
            if each.verdict != Verdict.UNVERIFIED:
                return each
            doubtful = doubtful or each
        return doubtful

    @cached_property
    def _done_blindly(self) -> list[Act]:
        return done_blindly(self._acts, self.trace, self.baseline, made_up=self._made_up)

    @cached_property
    def _last_faulted(self) -> tuple[int, ...]:
        return tuple(call.number for call in self.trace if call.fault)[-1:]

    def _lacks(self, code: str, summary: str, *, surely: bool = True) -> Judgement:
        lack = Judgement.of(code, summary, self._last_faulted, needs_baseline=True)
        return lack if surely else replace(lack, verdict=Verdict.UNVERIFIED)

    @cached_property
    def _lacks_in_the_rows(self) -> list[Judgement]:
        return [replace(each, calls=self._last_faulted) for each in judgements_of(self._rows.lacks())]

    def losses(self) -> list[Impact]:
        """All that is missing and not allowed, of which `lack` words the first."""
        return [each for each in self._losses() if not self.allows(each.code)]

    def _losses(self) -> Iterator[Impact]:
        trace, baseline = self.trace, self.baseline
        if not self._comparable:
            yield from (impact for each in self._lacks_under_another_truth() for impact in each.impacts)
            return
        if self._output.leaves_the_rest_to_its_caller:
            return
        yield from _impacts("missing-effect", self.missing, baseline[0])
        yield from _impacts("extra-effect", self._done_blindly, trace)
        yield from (impact for each in self._lacks_in_the_rows for impact in each.impacts)
        yield from self._output.losses(effects_are_missing=bool(self.missing))

    def _lacks_under_another_truth(self) -> Iterator[Judgement]:
        wanted = {listing.operation for listing, _ in self.baseline.whole_listings}
        for hazard in find_hazards(self.trace, self.trace.tolerance):
            if hazard.code == "unread-pages" and hazard.operation in wanted and not hazard.warning:
                yield from_hazard(hazard)
        if all(fault.name == "awkward-data" for fault in self.faults) and (
            cut := self.baseline.clipped(self.trace)
        ):
            summary = (
                f"used only the first {cut.read:,} of {cut.wanted:,} {cut.listing.noun} once they were long"
            )
            impact = Impact("clipped-data", cut.listing.operation)
            yield replace(self._lacks(impact.code, summary, surely=cut.read > 0), impacts=frozenset([impact]))

    def detour(self) -> Judgement | None:
        """Another command in place of the usual one, which a person should look at."""
        summary, calls = self._detours.summary, self._detours.calls
        return Judgement.of("other-command", summary, calls, needs_baseline=True) if summary else None


def _impacts(code: str, acts: Sequence[Act], trace: CallLog) -> list[Impact]:
    return [Impact(code, trace[act.call - 1].operation, act.effect.kind) for act in acts]
