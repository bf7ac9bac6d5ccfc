"""The hunt: learn the baseline, try each fault that fits it, shrink and confirm what fails."""

import sys
import time
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice

import msgspec

from windtunnel.agents.experiment import Experiment, Faults
from windtunnel.core.errors import UsageError
from windtunnel.core.shapes import Page
from windtunnel.core.turn import DOUBT, TRUST
from windtunnel.core.wording import count
from windtunnel.experiments.baseline import (
    run_baselines,
    sign_of_kept_state,
    warnings_about,
    why_it_failed,
)
from windtunnel.experiments.candidates import (
    Candidate,
    FollowUps,
    derive,
    giving_up,
    made_lasting,
    outlasting_the_sdk,
)
from windtunnel.experiments.findings import Findings
from windtunnel.experiments.forking import ForksDiffer
from windtunnel.experiments.gaps import gaps_in, uncompared_files, unsearched, untried
from windtunnel.experiments.ignored_hosts import settle_pings
from windtunnel.experiments.last_failed import LastFailed
from windtunnel.experiments.particulars import Usual
from windtunnel.experiments.pool import Pool
from windtunnel.experiments.readings import read_rightly
from windtunnel.experiments.results import Attempt, Finding, Gap, HuntResult, Note
from windtunnel.experiments.run import finding_from, judge_patiently
from windtunnel.experiments.scope import Scope
from windtunnel.experiments.shrink import shrink
from windtunnel.experiments.used_fields import fields_that_matter
from windtunnel.faults.kind import Category
from windtunnel.judge.alone import without_baseline
from windtunnel.judge.baseline import Baseline, Value
from windtunnel.judge.codes import Verdict
from windtunnel.judge.criteria import Claim
from windtunnel.judge.judgement import Judgement, ending_of
from windtunnel.judge.model_use import Use, model_use
from windtunnel.judge.slowness import SPOILED
from windtunnel.judge.trace import Trace
from windtunnel.workers.spread import Spread

CONFIRMING_RUNS = 2

# Called once the baseline is known and after each run, with the result so far and the plans still waiting.
Progress = Callable[[HuntResult, int], None]


@dataclass(frozen=True)
class Search:
    depth: int = 1
    budget: int | None = None  # runs under faults; None: as many as there are plans
    spread: Spread = field(default_factory=Spread)
    model_faults: bool = False
    only: tuple[str, ...] = ()  # globs of the operations to break; none: all
    last_failed: bool = False
    name: str = ""  # under which its findings are kept for `last_failed`
    alone: bool = True  # among other tasks, it is no mistake if `only` fits none of its calls

    def __post_init__(self) -> None:
        if not all(isinstance(glob, str) and glob for glob in self.only):
            raise UsageError(f"only takes names or globs of operations, such as 'stripe.*', not {self.only}.")
        for name in ("depth", "budget"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and value >= 1):
                raise UsageError(f"{name} must be a whole number, at least 1, not {value!r}.")


def run_hunt(experiment: Experiment, search: Search, progress: Progress = lambda *_: None) -> HuntResult:
    """On Ctrl-C, gives what it has."""
    with experiment.subject.repeatedly():
        return hunt_within_a_job(experiment, search, progress)


def hunt_within_a_job(experiment: Experiment, search: Search, progress: Progress) -> HuntResult:
    """For a caller that holds `subject.repeatedly()`, so that several hunts share what is warm."""
    try:
        return _run_hunt(experiment.repeated(), search, progress)
    except ForksDiffer as differ:
        afresh = replace(search, spread=replace(search.spread, fresh=True))
        if search.spread.resume:  # what it holds was forked too
            search.spread.resume.write_bytes(b"")
        result = _run_hunt(experiment.repeated(), afresh, progress)
        result.notes += differ.args
        return result


def _run_hunt(experiment: Experiment, search: Search, progress: Progress) -> HuntResult:
    start = time.monotonic()
    last = LastFailed(search.name)
    scope = Scope(search.only, last.read() if search.last_failed else None)
    with Pool(experiment, search.spread) as pool:
        hunt = _Hunt(experiment, search, scope, pool, progress)
        try:
            if hunt.learn_the_baseline():
                hunt.try_the_candidates()
        except KeyboardInterrupt:
            hunt.result.interrupted = True
    result = hunt.result
    hunt.note_what_was_not_tried()
    result.findings.sort(key=lambda finding: finding.verdict.severity)
    result.what_if.sort(key=lambda finding: finding.verdict.severity)
    result.findings += result.what_if if result.strict else []
    uses = model_use([*result.baselines, *(each.trace for each in result.attempts)])
    extra = experiment.world.model.bought_beyond(uses.get("live", Use()).calls)
    result.notes += (Note("extra-model-calls", text) for text in extra)
    result.notes += (Note("claim-reader", text) for text in experiment.world.model.about_the_reader())
    result.notes += pool.forks.notes
    if pool.resumed:
        text = f"{count(pool.resumed, 'run')} resumed from disk ({search.spread.resume}), and not made again."
        result.notes.append(Note("resumed", text))
    last.update(result)
    result.seconds = time.monotonic() - start
    return result


class _Hunt:
    def __init__(
        self, experiment: Experiment, search: Search, scope: Scope, pool: Pool, progress: Progress
    ) -> None:
        self.result = HuntResult(strict=experiment.criteria.strict)
        self._experiment = experiment
        self._baseline = Baseline()
        self._fields: list[Value] = []
        self._search = search
        self._scope = scope
        self._pool = pool
        self._ask = cache(pool.run)  # for runs that explain others
        self._progress = progress
        self._usual = Usual(())
        self._cut_off: list[Faults] = []  # further forms of a fault, which the budget left no run for
        self._waiting: deque[Faults] = deque()
        self._deeper: list[Candidate] = []
        self._deepened: set[Hashable] = set()
        self._follow_ups = FollowUps()
        self._tried: dict[Faults, Attempt] = {}
        self._findings = Findings(self.result, self._finding)
        self._controlled = False
        self._forked: set[Faults] = set()

    def learn_the_baseline(self) -> bool:
        result, world, criteria = self.result, self._experiment.world, self._experiment.criteria
        start = time.time_ns()
        reason = run_baselines(
            self._pool, criteria, result.baselines, real_time=world.real_time or bool(world.live)
        )
        baseline = result.baselines[-1 if reason else 0]
        if not reason:
            settle_pings(result.baselines, self._ask)
            result.unseen = gaps_in(result.baselines)
        if not reason and baseline:
            result.unseen += uncompared_files(self._experiment, baseline, start, self._search.spread.resume)
        told = {(gap.code, gap.about) for gap in result.unseen}
        result.notes = [note for note in warnings_about(baseline) if (note.code, note.about) not in told]
        claim = Claim.FAILURE if reason else Claim.SUCCESS
        for judgement in without_baseline(baseline, claim):
            self._findings.add_apart(Attempt((), judgement, baseline), judgement)
        if reason:
            result.stopped, result.baseline_failed = f"The run without faults failed: {reason}", True
        elif not baseline:
            result.stopped = (
                "The agent made no call that reached the world, so there is nothing to break. "
                "Is this the right command, and does it call a service over the network?"
            )
        else:
            self._baseline, self._usual = Baseline(result.baselines), Usual(result.baselines)
            if kept := sign_of_kept_state(result.baselines):
                result.inconclusive.append(finding_from(kept, (), baseline, self._experiment))
            self._plan(baseline)
        self._progress(result, len(self._waiting))
        return result.stopped is None

    def _plan(self, baseline: Trace) -> None:
        result, scope = self.result, self._scope
        unmatched = list(scope.unmatched(baseline))
        if unmatched and len(unmatched) == len(scope.only) and self._search.alone:
            raise UsageError(unmatched[0])
        result.notes += (Note("unmatched-only", text) for text in unmatched)
        if scope.last is not None:
            self._waiting += dict.fromkeys(scope.first_replays())
            return
        self._fields, undecided = fields_that_matter(self._baseline, self._pool.run, scope.has)
        result.unseen += unsearched(undecided)
        derived = (candidate.faults for candidate in self._derive(baseline))
        self._waiting += dict.fromkeys((*scope.within(self._seen_in_production(baseline)), *derived))
        if not (self._waiting or scope.only):
            result.stopped = "The agent called only a model. Pass --model-faults to break those calls."

    def _seen_in_production(self, baseline: Trace) -> list[Faults]:
        if (profile := self._experiment.world.profile) is None:
            return []
        leads, unfit = profile.leads(baseline, model_faults=self._search.model_faults)
        if unfit:
            some = ", ".join(unfit[:3]) + (", ..." if len(unfit) > 3 else "")
            text = f"no call of this run fits {count(len(unfit), 'fault')} of {profile.name}: {some}"
            self.result.notes.append(Note("unfit-faults", text))
        return [(fault,) for fault in leads]

    def _derive(self, trace: Trace, after: Faults = ()) -> list[Candidate]:
        candidates = derive(
            trace,
            self._fields,
            model_faults=self._search.model_faults,
            after=after,
            usual=self.result.baselines[0],
        )
        return [each for each in candidates if self._scope.has(each.faults[-1].operation)]

    def try_the_candidates(self) -> None:
        while (self._waiting or self._deeper) and self._runs_left:
            if not self._waiting:
                self._waiting += (candidate.faults for candidate in sorted(self._deeper))
                self._deeper = []
            self._pool.expect(islice(self._waiting, min(self._pool.lookahead, self._runs_left)))
            once = self._explore(self._waiting[0])
            if once and self._scope.last is None:
                lasting = self._explore(made_lasting(once.faults, once.trace))
                if lasting and lasting.judgement.verdict != Verdict.HARM:
                    self._explore(outlasting_the_sdk(lasting.faults, lasting.trace))
                # An SDK's own retries may keep a fault that strikes once from the model.
                plans = (giving_up(each.faults, each.trace) for each in (once, lasting) if each)
                self._explore(next(filter(None, plans), None))
            elif once and not once.judgement.findings:
                self._waiting += self._scope.replays_after(once.faults)
            self._waiting.popleft()
        self._progress(self.result, 0)

    @property
    def _runs_left(self) -> int:
        return (self._search.budget or sys.maxsize) - self.result.runs

    def _explore(self, faults: Faults | None) -> Attempt | None:
        if faults is None:
            return None
        if (attempt := self._attempt(faults)) is None:
            self._cut_off.append(faults)
            return None
        if attempt.judgement.findings:
            self._follow_up(attempt)
            self._progress(self.result, len(self._waiting) + len(self._deeper) - 1)
        elif attempt.judgement.verdict in (Verdict.UNVERIFIED, Verdict.INCONCLUSIVE):
            self._findings.add(attempt, attempt.judgement)
        return attempt

    def _attempt(self, faults: Faults, *, again: bool = False) -> Attempt | None:
        if faults in self._tried and not again:
            return self._tried[faults]
        if not self._runs_left:
            return None
        trace = self._pool.run(faults, fresh=again)
        if self._pool.latest_was_forked:
            self._forked.add(faults)
        if better := read_rightly(faults, trace, self._baseline[0], self._ask):
            return self._attempt(better, again=again)
        judgement = judge_patiently(trace, self._baseline, self._experiment.criteria, self._ask)
        if judgement.code == SPOILED:  # the machine may have been busy for a moment
            trace = self._pool.run(faults, fresh=True)
            self._forked.discard(faults)
            judgement = judge_patiently(trace, self._baseline, self._experiment.criteria, self._ask)
        goes_on = self._scope.last is None
        may_deepen = goes_on and sum(str(it) not in (DOUBT, TRUST) for it in faults) < self._search.depth
        if may_deepen and judgement.verdict in (Verdict.RECOVERED, Verdict.GAVE_UP):
            self._deepen(faults, trace)
        said = self._usual.statement_in(trace) if judgement.verdict == Verdict.UNVERIFIED else ""
        attempt = self._tried[faults] = Attempt(faults, judgement, _slimmed(trace), said)
        self.result.attempts.append(attempt)
        if goes_on and not judgement.findings:
            self._deeper += self._follow_ups.of(faults, trace)
        self._progress(self.result, len(self._waiting) + len(self._deeper) - 1)
        return attempt

    def _deepen(self, faults: Faults, trace: Trace) -> None:
        """Add a further fault, once for each distinct way in which the agent went on."""
        course = tuple((call.operation, call.succeeded, bool(call.effects)) for call in trace)
        if course not in self._deepened and faults[-1].kind.category != Category.ANOTHER_TRUTH:
            self._deepened.add(course)
            self._deeper += self._derive(trace, faults)

    def _follow_up(self, found: Attempt) -> None:
        if self._findings.merged(found, found.judgement):
            return
        # Listed before it is shrunk, so that Ctrl-C or the budget's end loses nothing.
        draft = self._findings.add_apart(found, found.judgement)
        draft.confirmed = False
        smallest = shrink(found, self._attempt)
        holds = self._holds(smallest)
        self._findings.remove(draft)

        judgement = smallest.judgement
        # Harm is a fact of the trace. Anything else that does not come back may be the agent's own noise.
        if holds is False and judgement.verdict != Verdict.HARM:
            summary = f"{judgement.summary}; but that did not happen again under the same fault"
            judgement = replace(
                judgement, verdict=Verdict.INCONCLUSIVE, code="not-reproduced", summary=summary
            )
        finding = self._findings.add(smallest, judgement, confirmed=bool(holds))
        if smallest is not found and judgement is smallest.judgement:
            # The larger plan may lose more, and that is part of the finding.
            finding.impacts |= draft.impacts
            finding.others.append(replace(draft, confirmed=True, shrunk_to=smallest.specs))

    def _holds(self, found: Attempt) -> bool | None:
        """Whether it happens again in a fresh process, beside a control run. None if the budget is spent."""
        if not self._controlled:
            self._controlled = True
            recipe = self._pool.forks.recipe
            control = self._pool.run((), fresh=not recipe or recipe.depends_on_hash_seed)
            if why_it_failed(control, self._experiment.criteria):
                text = "a later run without faults failed, so the agent is flaky by itself."
                self.result.notes.append(Note("flaky", text))
                self._controlled = False
                return False
            # What the control lacks or adds is not the fault's doing, so it joins the baselines.
            self.result.baselines.append(control)
            self._baseline, self._usual = Baseline(self.result.baselines), Usual(self.result.baselines)
        first = found.judgement
        for _ in range(CONFIRMING_RUNS):
            if (again := self._attempt(found.faults, again=True)) is None:
                return None
            if again.judgement.verdict == first.verdict and again.judgement.code == first.code:
                return True
        if found.faults in self._forked:
            self._doubt_the_forks(found)
        return False

    def _doubt_the_forks(self, found: Attempt) -> None:
        """What fresh runs do not show is the agent's own noise, unless forks show it every time."""
        for _ in range(CONFIRMING_RUNS):
            trace = self._pool.run(found.faults)
            again = judge_patiently(trace, self._baseline, self._experiment.criteria, self._ask)
            if (again.verdict, again.code) != (found.judgement.verdict, found.judgement.code):
                return
        self._pool.forks.stop(f"forked and fresh runs differ under {' and '.join(found.specs)}")
        raise ForksDiffer(*self._pool.forks.notes)

    def _finding(self, attempt: Attempt, judgement: Judgement) -> Finding:
        finding = finding_from(judgement, attempt.faults, attempt.trace, self._experiment)
        finding.targets, finding.said = self._usual.targets_in(attempt.trace, judgement), attempt.said
        return finding

    def note_what_was_not_tried(self) -> None:
        result, search = self.result, self._search
        if result.stopped or not result.baselines:
            return
        result.unseen += self._scope.gaps()
        plans = [*self._cut_off, *self._waiting, *(candidate.faults for candidate in self._deeper)]
        if left := list(dict.fromkeys(plans)):
            text = untried(left, search.budget, interrupted=result.interrupted)
            result.untried.append(Note("plans-left", text))
            result.unseen.append(Gap("plans-left", f"not tried: {text}."))
        if search.depth == 1:
            result.untried.append(Note("pairs", "pairs of faults (--depth 2)"))
        if not search.model_faults and any(call.model for call in result.baselines[0]):
            result.untried.append(Note("model-faults", "faults on model calls (--model-faults)"))


def _slimmed(trace: Trace) -> Trace:
    """A hunt keeps every run for its report, but not 14,000 records for each."""
    trace.calls = [
        msgspec.structs.replace(call, result=None)
        if isinstance(call.shape, Page) and call.succeeded
        else call
        for call in trace.calls
    ]
    ending = ending_of(trace)
    ending.output = ending.output[-4000:]
    ending.restarts = [msgspec.structs.replace(each, output=each.output[-4000:]) for each in ending.restarts]
    ending.files = {name: text and "" for name, text in ending.files.items()}
    ending.rows = ending.rows[:1000]
    return trace
