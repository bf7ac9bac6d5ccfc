"""Trials: the same agent many times, each time in a fresh world with its own seed."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from windtunnel.agents.experiment import Experiment, Faults
from windtunnel.core.errors import UsageError
from windtunnel.core.wording import count, times
from windtunnel.experiments.chance import Chance, FaultRate
from windtunnel.experiments.forking import Forks
from windtunnel.experiments.results import Note
from windtunnel.experiments.tally import Standard, TrialsResult
from windtunnel.experiments.trial import MakeTrial, Trial
from windtunnel.experiments.trial_order import TrialJob, in_order
from windtunnel.faults.crash import refuse_crashes
from windtunnel.judge.model_use import Use
from windtunnel.secrets.environment import secret_values
from windtunnel.secrets.scrubber import Scrubber
from windtunnel.workers.fingerprint import fingerprint
from windtunnel.workers.journal import Journal
from windtunnel.workers.reads import Witness, watching_reads
from windtunnel.workers.spread import Spread, Workers
from windtunnel.world.options import WorldOptions

MOST_RUNS = 1_000_000  # so the runs of seed 7 have the seeds 7,000,000 and up, and share none with seed 8


@dataclass(frozen=True)
class Schedule:
    runs: int
    chance: Chance | None = None
    faults: Faults = ()  # in every run
    compare: bool = False
    standard: Standard = field(default_factory=Standard)
    spread: Spread = field(default_factory=Spread)

    def __post_init__(self) -> None:
        if not (isinstance(self.runs, int) and 1 <= self.runs <= MOST_RUNS):
            raise UsageError(
                f"the number of runs is a whole number from 1 to {MOST_RUNS:,}, not {self.runs!r}."
            )


def chance_from(
    world: WorldOptions, fault_rate: float | None, kinds: Iterable[str], *, model_faults: bool
) -> Chance | None:
    """From what a user gave, in Python or on the command line."""
    kinds = list(kinds)
    if fault_rate is None and kinds:
        raise UsageError("kinds of fault need a rate at which to strike. Give fault-rate too.")
    if fault_rate is None:
        return world.profile and replace(world.profile, model_faults=model_faults)
    if world.profile:
        raise UsageError("a profile brings its own rates. Give a profile or a fault rate, not both.")
    chance = FaultRate.parse(fault_rate, kinds, model_faults=model_faults)
    if not world.crashes:
        refuse_crashes(each.name for each in chance.kinds)
    return chance


def run_trials(
    experiment: Experiment, schedule: Schedule, progress: Callable[[TrialsResult], None] = lambda _: None
) -> TrialsResult:
    """Results are counted in the order of their seeds, whoever made them. On Ctrl-C, gives what it has."""
    experiment = experiment.repeated()
    first = _first_seed(experiment, schedule)
    conditions = [str(each) for each in (schedule.chance, *schedule.faults) if each]
    result = TrialsResult(schedule.standard, schedule.runs, " and ".join(conditions))
    result.strict = experiment.criteria.strict
    make = MakeTrial(experiment, schedule.chance, schedule.faults, schedule.compare)
    workers = Workers(TrialJob(make), schedule.spread)
    forks = Forks(experiment, schedule.spread)
    start = time.monotonic()

    def is_over() -> bool:
        decided = schedule.standard.stop_early and result.verdict != "inconclusive"
        return decided or result.runs == schedule.runs

    def first_again() -> Witness | None:
        with experiment.subject.repeatedly():
            return make(first).witness

    try:
        with ExitStack() as stack:
            journal = None
            if path := schedule.spread.resume:
                job = fingerprint(
                    experiment, "trials", first, schedule.chance, schedule.faults, schedule.compare
                )
                watched = stack.enter_context(watching_reads(experiment))
                make = replace(make, experiment=watched.experiment, witnessed=first)
                workers = Workers(TrialJob(make), schedule.spread)
                journal = stack.enter_context(Journal(path, job, watched))
                journal.confirm(first_again, has_faults=bool(conditions), is_remote=schedule.spread.is_remote)
                for _, trial in journal.earlier(Trial):
                    if not is_over():
                        result.add(trial)
                result.resumed = result.runs
            if not is_over():
                stack.enter_context(experiment.subject.repeatedly())
                stack.enter_context(workers)
                progress(result)
                seeds = range(first + result.runs, first + schedule.runs)
                for trial in in_order(workers, seeds, forks, experiment.world):
                    if journal:
                        journal.add(trial)
                    result.add(trial)
                    progress(result)
                    if is_over():
                        break
    except KeyboardInterrupt:
        result.interrupted = True
    result.seconds = time.monotonic() - start
    result.notes += forks.notes
    result.notes += _caveats(result, schedule, workers, experiment.world.model.samples)
    extra = experiment.world.model.bought_beyond(result.model.get("live", Use()).calls)
    result.notes += (Note("extra-model-calls", text) for text in extra)
    result.notes += (Note("claim-reader", text) for text in experiment.world.model.about_the_reader())
    scrubber = Scrubber(secret_values())
    for cause in (*result.causes, *result.what_if):
        cause.plan = list(dict.fromkeys([*map(str, schedule.faults), *cause.faults]))
        replay = experiment.subject.replay(cause.plan, compare=cause.failure.needs_baseline, seed=cause.seed)
        cause.replay = scrubber.by_value(replay)
    return result


def _first_seed(experiment: Experiment, schedule: Schedule) -> int:
    """Building a world finds every mistake in the options and the faults."""
    world = experiment.prepare(schedule.faults)
    for kind in schedule.chance.kinds if isinstance(schedule.chance, FaultRate) else ():
        if kind.operation != "*" and (reason := world.router.why_unknown(kind.operation)):
            raise UsageError(f"fault kind '{kind}': {reason}")
    world.close()
    experiment.prepare_databases()
    return world.seed * MOST_RUNS


def _caveats(result: TrialsResult, schedule: Schedule, workers: Workers, samples: int) -> Iterator[Note]:
    """What could make the rate look better than it is."""
    if result.judged and not result.operations:
        yield Note("no-calls", "the agent made no call that reached the world. Is this the right agent?")
    elif result.judged and schedule.chance and not result.faulted:
        yield Note("no-faults", "no fault struck in any run, so the rate says nothing about faults.")
    if result.model and not getattr(schedule.chance, "model_faults", True):
        yield Note("models-spared", "calls to models were spared. --model-faults breaks them too.")
    if "cached" in result.model and result.judged > samples:
        yield Note(
            "shared-answers",
            f"runs shared the model's cached answers, at most {samples} for each conversation, so the "
            "interval is too narrow for the model itself. --model-samples N keeps more.",
        )
    if result.swallowed:
        yield Note(
            "swallowed-errors",
            f"{count(result.swallowed, 'run')} passed although a failed call never succeeded. If the agent "
            "swallows errors, --compare or --check will show it.",
        )
    if workers.lost:
        yield Note("worker-lost", f"work was lost with its worker {times(workers.lost)}, and was sent again.")
