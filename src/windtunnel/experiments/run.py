"""One run, judged alone or beside a baseline."""

from collections.abc import Callable, Sequence

from windtunnel.agents.experiment import Experiment, Faults
from windtunnel.core.errors import UsageError
from windtunnel.core.trace import CallLog
from windtunnel.experiments.baseline import run_baselines, warnings_about
from windtunnel.experiments.claims import Rerun, makes_up_an_answer, speaks_only_of_failure
from windtunnel.experiments.pool import Pool
from windtunnel.experiments.readings import read_rightly
from windtunnel.experiments.results import Finding, Note, RunResult
from windtunnel.faults.spec import Fault
from windtunnel.judge.advice import advice_for
from windtunnel.judge.baseline import Baseline
from windtunnel.judge.blame import reads_gone_without
from windtunnel.judge.codes import CODES, Verdict
from windtunnel.judge.criteria import Criteria
from windtunnel.judge.judgement import Judgement, ending_of
from windtunnel.judge.slowness import SPOILED
from windtunnel.judge.trace import Trace
from windtunnel.judge.verdict import judge
from windtunnel.workers.spread import Spread


def run_once(experiment: Experiment, faults: Faults, *, compare: bool = False) -> RunResult:
    """With `compare`, baselines are run first, and the run gets the verdict that a hunt would give it."""
    world = experiment.prepare(faults)
    baselines = _baselines(experiment) if compare else []

    def rerun(others: Faults) -> Trace:
        repeated = experiment.repeated()
        with repeated.subject.repeatedly():
            return repeated.run(others)

    def judged_under(others: Faults) -> Judgement:
        return judge(rerun(others), baselines, experiment.criteria)

    trace = experiment.run_in(world)
    if baselines and (better := read_rightly(faults, trace, baselines[0], rerun)):
        faults, world = better, experiment.prepare(better)
        trace = experiment.run_in(world)
    result = result_of(trace, experiment, faults, baselines, rerun)
    result.stdout = "".join(each.output for each in world.trace.restarts) + ending_of(world.trace).output

    is_decidable = compare or result.judgement.unavoidable
    if is_decidable and result.findings and is_a_what_if(result.trace, result.judgement, judged_under):
        result.what_if = result.findings
        result.findings = result.what_if if experiment.criteria.strict else []
        for each in result.what_if:
            each.what_if = True
    return result


def is_a_what_if(trace: Trace, found: Judgement, judged_under: Callable[[Faults], Judgement | None]) -> bool:
    """Whether it takes a fault that the vendor rules out. Among others, a run without that one tells."""
    if found.unavoidable or not any(call.what_if for call in trace):
        return found.unavoidable
    others = dict.fromkeys(spec for call in trace if not call.what_if for spec in call.faults)
    if not others and found.needs_baseline:
        return True
    without = judged_under(tuple(map(Fault.parse, others)))
    return without is None or not without.same_as(found)


def judge_patiently(
    trace: Trace, baselines: Sequence[CallLog], criteria: Criteria, rerun: Rerun | None = None
) -> Judgement:
    """Under a rate limit that never lifts, an agent that does as it is told has no ending to judge."""
    judgement = judge(trace, baselines, criteria)
    is_open = judgement.verdict in (Verdict.UNVERIFIED, Verdict.RECOVERED)
    if rerun and baselines and is_open and reads_gone_without(trace):
        if_made_up = judge(trace, baselines, criteria, made_up=True)
        if if_made_up.findings and makes_up_an_answer(trace, baselines[0], rerun):
            return if_made_up
    if rerun and baselines and judgement.verdict == Verdict.SILENT:
        baseline = baselines if isinstance(baselines, Baseline) else Baseline(baselines)
        if speaks_only_of_failure(trace, baseline, rerun):
            return judge(trace, baseline, criteria, made_up=False)
    if not baselines or judgement.code != "out-of-time" or ending_of(trace).stopped != "back-off":
        return judgement
    tries = [call for call in trace if call.fault and call.operation == trace[-1].operation]
    asked = [call.retry_after or 0 for call in tries]
    if len(tries) < 2 or not all(asked) or trace[-1].succeeded:
        return judgement
    # Threads share their waits, so it is the sum that counts.
    if sum(call.waited for call in trace.calls[tries[0].number :]) < sum(asked[:-1]) * 0.99:
        return judgement
    summary = f"waited as long as {trace[-1].operation} asked it to, for as long as it asked"
    return Judgement(Verdict.WAITING, summary=summary, calls=judgement.calls)


def _baselines(experiment: Experiment) -> list[Trace]:
    baselines: list[Trace] = []
    repeated = experiment.repeated()
    with repeated.subject.repeatedly(), Pool(repeated, Spread(jobs=1, fresh=True)) as pool:
        if reason := run_baselines(pool, experiment.criteria, baselines):
            raise UsageError(f"there is nothing to compare with. The run without faults failed: {reason}")
    return baselines


def result_of(
    trace: Trace,
    experiment: Experiment,
    faults: Faults = (),
    baselines: Sequence[Trace] = (),
    rerun: Rerun | None = None,
) -> RunResult:
    judgement, ending = judge_patiently(trace, baselines, experiment.criteria, rerun), ending_of(trace)
    notes = warnings_about(trace)
    if judgement.code == SPOILED:
        notes.append(Note(SPOILED, CODES[SPOILED].advice))
    # Say why it failed where nothing else in the report does.
    for each in judgement.failures:
        if each.code in ("out-of-time", ending.stopped) and each.verdict == Verdict.INCONCLUSIVE:
            notes.append(Note(each.code, f"the agent {each.summary}"))
        elif each.code == "no-success":
            notes.append(Note(each.code, "its output did not match --succeeded-if."))
        elif (
            each.verdict == Verdict.GAVE_UP
            and not ending.exit_status
            and experiment.criteria.matches(trace).failed_if
        ):
            notes.append(Note(each.code, "its output matched --failed-if."))
    findings = [finding_from(each, faults, trace, experiment) for each in judgement.findings]
    return RunResult(trace, judgement, findings, baselines[0] if baselines else None, notes=notes)


def finding_from(judgement: Judgement, faults: Faults, trace: Trace, experiment: Experiment) -> Finding:
    specs = [str(fault) for fault in faults]
    compare = judgement.needs_baseline or any(call.what_if for call in trace)
    return Finding(
        verdict=judgement.verdict,
        code=judgement.code,
        faults=specs,
        summary=judgement.summary,
        replay=trace.scrubber.by_value(experiment.subject.replay(specs, compare=compare)),
        fix=advice_for(judgement, faults, trace),
        trace=trace,
        calls=judgement.calls,
        impacts=judgement.impacts,
        own_impacts=judgement.impacts,
        about=judgement.about,
        rows=judgement.rows,
    )
