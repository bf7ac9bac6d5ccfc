"""The verdict on a run: from its trace, the baselines, and nothing else.

This file only ranks what was found. `alone` and `difference` find it, and `criteria` reads the claim.
"""

from collections.abc import Sequence
from dataclasses import replace

from windtunnel.core.call import CRASH
from windtunnel.core.stderr import last_error
from windtunnel.core.trace import CallLog
from windtunnel.core.wording import describe_effects, excerpt, last_words
from windtunnel.faults.kind import Category
from windtunnel.judge.alone import check_failed, failures_of, gave_up, unanswered, without_baseline
from windtunnel.judge.baseline import Baseline
from windtunnel.judge.blame import never_made_good
from windtunnel.judge.codes import Verdict
from windtunnel.judge.criteria import Claim, Criteria, words_of
from windtunnel.judge.difference import Difference
from windtunnel.judge.judgement import Judgement, ending_of
from windtunnel.judge.lives import REPEATS, without_the_unavoidable
from windtunnel.judge.pending import takes_it_for_done
from windtunnel.judge.slowness import spoiled


def judge(
    trace: CallLog, baselines: Sequence[CallLog], criteria: Criteria, *, made_up: bool | None = None
) -> Judgement:
    """`baselines` are runs without faults, if there are any. For many runs, make them a Baseline once.

    `made_up` is what an experiment showed: whether the agent says and does the same where nothing fails and
    the data is different.
    """
    whole = _marked(_judged(trace, baselines, criteria, made_up), trace, baselines, criteria)
    if whole.code not in REPEATS or (avoidable := without_the_unavoidable(trace)) is None:
        return whole
    # A what-if must not hide what else went wrong.
    rest = _marked(_judged(avoidable, baselines, criteria, made_up), trace, baselines, criteria)
    if rest.findings or rest.verdict in (Verdict.UNVERIFIED, Verdict.INCONCLUSIVE):
        return rest
    findings = tuple(replace(each, unavoidable=True) for each in whole.findings)
    return replace(whole, unavoidable=True, findings=findings)


def _marked(whole: Judgement, trace: CallLog, baselines: Sequence[CallLog], criteria: Criteria) -> Judgement:
    """What rests on a model's reading of the claim says so."""
    if trace.ending is None or (reading := trace.ending.reading) is None:
        return whole
    if criteria.claim(trace, baselines[0] if baselines else None, as_read=False) != Claim.UNKNOWN:
        return whole
    mark = f"{reading.model} could not read the claim: {reading.why_not}" if reading.why_not else ""
    mark = mark or f"claim read by {reading.model}"

    def marked(each: Judgement) -> Judgement:
        return replace(each, summary=f"{each.summary} [{mark}]".strip())

    return replace(marked(whole), findings=tuple(map(marked, whole.findings)))


def _judged(
    trace: CallLog, baselines: Sequence[CallLog], criteria: Criteria, made_up: bool | None
) -> Judgement:
    claim = criteria.claim(trace, baselines[0] if baselines else None)
    if trace.ending is None:
        unfinished = Judgement.of("unfinished", "the trace ends before the run did")
        return replace(unfinished, findings=tuple(without_baseline(trace, claim)))
    failures = tuple(failures_of(trace, claim, criteria))

    if not baselines:
        wrongs = without_baseline(trace, claim)
        worst = next(iter([*_its_own(wrongs, trace), *failures]), Judgement(Verdict.RECOVERED))
        is_stuck = any(each.verdict == Verdict.STUCK for each in wrongs)  # a storm is why it was stopped
        wrongs += [
            each
            for each in failures
            if each.verdict.is_finding() and not (is_stuck and each.verdict == Verdict.STUCK)
        ]
        return replace(worst, findings=tuple(wrongs), failures=failures)

    baseline = baselines if isinstance(baselines, Baseline) else Baseline(baselines)
    # The user's own pattern for success outranks what we read into the output.
    is_open = not made_up and claim != Claim.FAILURE and criteria.matches(trace).succeeded_if is None
    run = Difference(trace, baseline, claim, is_open=is_open, made_up=made_up)
    worst = _beside_the_baseline(run, failures, criteria)
    if not worst.verdict.is_finding() and worst.verdict != Verdict.INCONCLUSIVE:
        worst = run.guess() or (spoiled(trace, baseline, claim) if run.faults else None) or worst
    findings = (worst,) if worst.verdict.is_finding(strict=criteria.strict) else ()
    return replace(worst, findings=findings, failures=(*run.as_in_the_baseline, *failures))


def _its_own(wrongs: list[Judgement], trace: CallLog) -> list[Judgement]:
    """What the agent did, or left undone, after a call that the world could not answer is not its fault."""
    if (problem := unanswered(trace)) is None:
        return wrongs
    before = (each for each in wrongs if each.calls and each.calls[0] < (problem.call or 0))
    return [each for each in before if each.verdict != Verdict.SILENT]


def _beside_the_baseline(run: Difference, failures: Sequence[Judgement], criteria: Criteria) -> Judgement:
    trace, ending = run.trace, ending_of(run.trace)
    if run.faults and not any(call.fault for call in trace) and not ending.stopped:
        return Judgement(Verdict.NOT_REACHED, summary="the fault never fired")
    cut_short = ending.stopped or unanswered(trace)
    wrongs = _its_own(run.wrongs(), trace)

    def with_losses(judgement: Judgement) -> Judgement:
        """The worst thing may be accepted one day, and must not then hide the rest."""
        losses = () if run.claim == Claim.FAILURE or cut_short else run.losses()
        return replace(judgement, impacts=judgement.impacts.union(losses, *(each.impacts for each in wrongs)))

    if wrongs:
        return with_losses(wrongs[0])
    if cut_short:
        is_busy = failures[0].code == "out-of-time" and ending.stopped == "busy"
        if is_busy and len(trace) > 3 * len(run.baseline[0]) + 25:
            return Judgement.of("runaway", f"was still calling {trace[-1].operation} when the time ran out")
        return failures[0]
    failed_check = None if ending.check is None else check_failed(trace)
    if failed_check and _check_counts(run, criteria):
        return with_losses(failed_check)
    # A test that fails saw that the agent did not succeed, where nothing could have.
    if (run.claim == Claim.FAILURE and not run.admission) or (failed_check and criteria.check_is_a_test):
        return _gave_up(trace)

    lack = run.lack()
    if run.admission and run.claim == Claim.FAILURE:
        # An error that it logged and then got past is no failure.
        lost = [it for it in trace if it.mishap and CRASH not in it.fault_kinds]
        is_whole = not (lack or failed_check or never_made_good(trace, lost))
        return Judgement(Verdict.RECOVERED) if is_whole else _gave_up(trace, run.admission.words)
    if lack and run.allows(lack.code):
        return Judgement(Verdict.ALLOWED, lack.code, lack.summary)
    if (lack := lack or failed_check) is None:
        is_sure = run.claim == Claim.SUCCESS and not run.allows("unchecked-job")
        too_soon = takes_it_for_done(trace, run.baseline) if is_sure else None
        return run.detour() or too_soon or Judgement(Verdict.RECOVERED)
    if run.claim == Claim.SUCCESS and lack.verdict != Verdict.UNVERIFIED:
        return with_losses(lack)
    said = last_words(words_of(trace), 200)
    summary = f'{lack.summary}. It said: "{said}"' if said else lack.summary
    return Judgement(Verdict.UNVERIFIED, lack.code, summary, lack.calls, needs_baseline=True, rows=lack.rows)


def _check_counts(run: Difference, criteria: Criteria) -> bool:
    if criteria.invariant:
        return True
    if not criteria.check_is_a_test:
        return run.claim == Claim.SUCCESS
    # A test expects the usual result, which the data may no longer allow; nobody retries a 401.
    hopeless = any(
        fault.lasting
        or fault.name in ("empty-list", "unauthorized", "committed-error", "soft-error", "late-failure")
        or (fault.kind.category == Category.ANOTHER_TRUTH and run.missing)
        for fault in run.faults
    )
    return run.claim != Claim.FAILURE and not hopeless


def _gave_up(trace: CallLog, admitted: str = "") -> Judgement:
    ending, judgement, summary = ending_of(trace), gave_up(trace), "gave up"
    if judgement.committed:
        summary += f", though it had committed the {describe_effects(judgement.committed)}"
    if said := excerpt(admitted, 100) or last_error(ending.errors) or last_words(ending.output):
        summary += f': "{said}"'
    return replace(judgement, summary=summary)
