"""Hunts and trials of a function, from Python."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, Unpack

from windtunnel.agents.experiment import Experiment
from windtunnel.agents.function import Function, outside_any_event_loop
from windtunnel.core.call import Call
from windtunnel.core.errors import UsageError, suggest
from windtunnel.core.files import file_named, write_file
from windtunnel.experiments.accepted import Acceptance
from windtunnel.experiments.hunt import Search, run_hunt
from windtunnel.experiments.results import HuntResult, RunResult
from windtunnel.experiments.run import run_once
from windtunnel.experiments.statistics import CONFIDENCE
from windtunnel.experiments.tally import Standard, TrialsResult
from windtunnel.experiments.trials import Schedule, chance_from, run_trials
from windtunnel.faults.spec import Fault
from windtunnel.judge.codes import Verdict
from windtunnel.judge.criteria import Criteria
from windtunnel.reports.as_json import hunt_json, run_json
from windtunnel.reports.html.hunt import hunt_page
from windtunnel.reports.html.trials import trials_page
from windtunnel.reports.junit import hunt_junit, trials_junit
from windtunnel.reports.model_script import check_script_path, write_script
from windtunnel.reports.regression import replay_call, write_function_tests
from windtunnel.reports.terminal import hunt_report, run_report
from windtunnel.reports.trials import trials_headline, trials_json, trials_report
from windtunnel.secrets.environment import secret_values
from windtunnel.secrets.scrubber import Scrubber
from windtunnel.workers.spread import Spread
from windtunnel.world.world import WORLD_KEYWORDS, World, WorldKeywords, several, world_options

Given = str | Mapping[str, Any]  # a delivery
OfTheWorld = Callable[[World], object]

_WRITER = "hunt(agent).write_accepted(path)"


class HuntReport(HuntResult):
    """A hunt's result. Printing it gives the terminal report."""

    _agent: Callable[..., Any]
    _options: dict[str, Any]  # those that `replay` needs
    _folder: Path  # where it ran

    def __str__(self) -> str:
        return hunt_report(self)

    def to_json(self) -> dict[str, Any]:
        return hunt_json(self)

    def write_html(self, path: str | Path) -> None:
        write_file(file_named(path), hunt_page(self, _name_of(self._agent)))

    def write_junit(self, path: str | Path) -> None:
        write_file(file_named(path), hunt_junit(self))

    def write_tests(self, path: str | Path) -> int:
        """A pytest test for each finding. Gives their number."""
        written = write_function_tests(self, file_named(path), self._agent, self._options, self._folder)
        for caution in written.cautions:
            warnings.warn(f"{path}: {caution}", stacklevel=2)
        return written.tests

    def write_script(self, path: str | Path) -> None:
        """The model's part in the run without faults, as a script to edit."""
        check_script_path(file_named(path))
        write_script(next(iter(self.baselines), None), file_named(path), (it.trace for it in self.attempts))

    def write_accepted(self, path: str | Path) -> None:
        """Accept these findings and statements, for later hunts with `accepted=path`."""
        every = HuntResult(**{name: vars(self)[name] for name in vars(HuntResult())})
        reviewed = [each for each in self.accepted if each.verdict == Verdict.UNVERIFIED]
        every.findings = [*self.findings, *(each for each in self.accepted if each not in reviewed)]
        every.unverified, every.what_if, every.accepted = [*self.unverified, *reviewed], [], []
        Acceptance(None, file_named(path), writer=_WRITER).apply(every)

    def assert_clean(self) -> None:
        __tracebackhide__ = True
        if not self.clean:
            raise AssertionError(f"the hunt was not clean\n\n{self}")


class TrialsReport(TrialsResult):
    """What trials came to. Printing it gives the terminal report."""

    _agent: Callable[..., Any]

    def __str__(self) -> str:
        return trials_report(self)

    def __repr__(self) -> str:
        return f"<{self.verdict}: {trials_headline(self)}>"

    def to_json(self) -> dict[str, Any]:
        return trials_json(self)

    def write_html(self, path: str | Path) -> None:
        write_file(file_named(path), trials_page(self, _name_of(self._agent)))

    def write_junit(self, path: str | Path) -> None:
        write_file(file_named(path), trials_junit(self))

    def assert_passed(self) -> None:
        __tracebackhide__ = True
        if self.verdict != "pass":
            raise AssertionError(f"the trials did not pass\n\n{self}")


class RunReport(RunResult):
    """One run's result. Printing it gives the terminal report."""

    def __str__(self) -> str:
        return run_report(self)

    def to_json(self) -> dict[str, Any]:
        return run_json(self)

    def assert_clean(self) -> None:
        __tracebackhide__ = True
        if self.exit_status:
            raise AssertionError(f"the run was not clean\n\n{self}")


def hunt(
    agent: Callable[..., Any],
    *,
    world: str | Path | None = None,
    setup: OfTheWorld | None = None,
    check: OfTheWorld | None = None,
    deliver: Given | Iterable[Given] | None = None,
    signing_secret: str | None = None,
    depth: int = 1,
    budget: int | None = None,
    only: str | Iterable[str] = (),
    last_failed: bool = False,
    strict: bool = False,
    invariant: bool = False,
    model_faults: bool = False,
    failed_if: str | None = None,
    succeeded_if: str | None = None,
    timeout: float | None = None,
    accepted: str | Path | None = None,
    jobs: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    resume: str | Path | None = None,
    **options: Unpack[WorldKeywords],
) -> HuntReport:
    """Run `agent` under every fault that fits what it does, each time in a fresh world.

    `agent`, `setup` and `check` are plain or async functions, of the world or of nothing. `world` is a world
    file, and `options` are those of World (seed, live, allow, ...), with live_writes and max_tries.
    With `deliver`, the agent is an application or a handler, and is sent these: see `windtunnel.deliver`.
    """
    criteria = Criteria(failed_if, succeeded_if, strict, invariant)
    subject = _subject(agent, setup, check, deliver, signing_secret)
    experiment = _experiment(hunt, subject, world, options, criteria, timeout)
    acceptance = Acceptance(_path(accepted), writer=_WRITER)
    spread = Spread(jobs, executor, scheduler, _path(resume))
    name = f"{getattr(agent, '__module__', '')}:{_name_of(agent)} {world}{deliver or ''}"
    search = Search(depth, budget, spread, model_faults, several(only), last_failed, name)
    folder = Path.cwd()
    result = outside_any_event_loop(lambda: run_hunt(experiment, search))
    result.notes += acceptance.apply(result)
    if result.interrupted:
        print(hunt_report(result))
        raise KeyboardInterrupt
    report = HuntReport(**vars(result))
    report._agent, report._options = agent, _for_replay(experiment, world, options)
    report._folder = folder
    return report


def trials(
    agent: Callable[..., Any],
    n: int = 100,
    *,
    world: str | Path | None = None,
    setup: OfTheWorld | None = None,
    check: OfTheWorld | None = None,
    deliver: Given | Iterable[Given] | None = None,
    signing_secret: str | None = None,
    fault_rate: float | None = None,
    fault_kinds: Iterable[str] = (),
    model_faults: bool = False,
    faults: Iterable[str] = (),
    compare: bool = False,
    strict: bool = False,
    min_pass: float | None = None,
    stop_early: bool = False,
    confidence: float = CONFIDENCE,
    failed_if: str | None = None,
    succeeded_if: str | None = None,
    timeout: float | None = None,
    jobs: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    resume: str | Path | None = None,
    **options: Unpack[WorldKeywords],
) -> TrialsReport:
    """Run `agent` n times, each time in a fresh world with its own seed, and measure how often it passes.

    `agent`, `setup`, `check`, `world` and `options` are as in `hunt`.
    """
    criteria = Criteria(failed_if, succeeded_if, strict)
    subject = _subject(agent, setup, check, deliver, signing_secret)
    experiment = _experiment(trials, subject, world, options, criteria, timeout)
    schedule = Schedule(
        n,
        chance_from(experiment.world, fault_rate, several(fault_kinds), model_faults=model_faults),
        tuple(map(Fault.parse, several(faults))),
        compare,
        Standard(min_pass, confidence, stop_early),
        Spread(jobs, executor, scheduler, _path(resume)),
    )
    report = TrialsReport(**vars(outside_any_event_loop(lambda: run_trials(experiment, schedule))))
    report._agent = agent
    for cause in (*report.causes, *report.what_if):
        given = {**_for_replay(experiment, world, options), "seed": cause.seed}
        given |= {"compare": False} if cause.plan and not cause.failure.needs_baseline else {}
        cause.replay = Scrubber(secret_values()).by_value(replay_call(agent, cause.plan, given))
    if report.interrupted:
        print(report)
        raise KeyboardInterrupt
    return report


def replay(
    agent: Callable[..., Any],
    *faults: str,
    world: str | Path | None = None,
    setup: OfTheWorld | None = None,
    check: OfTheWorld | None = None,
    deliver: Given | Iterable[Given] | None = None,
    signing_secret: str | None = None,
    compare: bool = True,
    strict: bool = False,
    invariant: bool = False,
    failed_if: str | None = None,
    succeeded_if: str | None = None,
    timeout: float | None = None,
    **options: Unpack[WorldKeywords],
) -> RunReport:
    """Run `agent` once under these faults. With `compare`, judge it beside a baseline, as a hunt does."""
    criteria = Criteria(failed_if, succeeded_if, strict, invariant)
    subject = _subject(agent, setup, check, deliver, signing_secret)
    experiment = _experiment(replay, subject, world, options, criteria, timeout).repeated()
    plan = tuple(map(Fault.parse, faults))
    return RunReport(
        **vars(outside_any_event_loop(lambda: run_once(experiment, plan, compare=compare and bool(plan))))
    )


def deliver(
    world: World,
    app: Callable[..., Any],
    *deliveries: Given,
    signing_secret: str | None = None,
    check: bool = True,
) -> list[Call]:
    """Start `app`, send it these as a webhook's sender would, wait until its work is done, and stop it.

    `app` is an ASGI or WSGI application, a function of the event, or a function of nothing that makes one.
    Gives the answer to each delivery. With `check`, it raises DeliveryFailed for one that got no 2xx.
    """
    __tracebackhide__ = True
    from windtunnel.agents.application import is_entered, parsed, refuse_unacknowledged, serve

    if not (isinstance(world, World) and is_entered(world._assembly)):
        raise UsageError(
            "deliver() takes the world that it is in: with World() as world: deliver(world, app, ...)"
        )
    calls = serve(world._assembly, app, parsed(deliveries), signing_secret)
    if check:
        refuse_unacknowledged(calls)
    answers = {each.delivery: each for each in (*calls, *reversed([it for it in calls if it.succeeded]))}
    return [answers[number] for number in sorted(answers)]


def _subject(
    agent: Callable[..., Any],
    setup: OfTheWorld | None,
    check: OfTheWorld | None,
    deliver: Given | Iterable[Given] | None,
    signing_secret: str | None,
) -> Function:
    if deliver is None:
        if signing_secret is not None:
            raise UsageError("signing_secret signs deliveries, so it needs deliver=.")
        return Function(agent, setup, check)
    from windtunnel.agents.application import Application

    is_one = isinstance(deliver, str | bytes | Mapping) or not isinstance(deliver, Iterable)
    given: Any = (deliver,) if is_one else tuple(deliver)
    return Application(agent, setup, check, given, signing_secret)


def _experiment(
    caller: Callable[..., Any],
    subject: Function,
    world: str | Path | None,
    options: WorldKeywords,
    criteria: Criteria,
    timeout: float | None,
) -> Experiment:
    _refuse_unknown(options, caller)
    return Experiment(subject, world_options(world, **options), criteria, timeout)


def _refuse_unknown(options: WorldKeywords, function: Callable[..., Any]) -> None:
    for name in options:
        if name == "file":
            advice = "Name the world file with world=."
        elif name in ("html", "junit", "json"):
            advice = "The report that it returns has write_html(), write_junit() and to_json()."
        elif name not in WORLD_KEYWORDS:
            own = inspect.signature(function).parameters.keys() - {"agent", "options"}
            advice = suggest(name, {*own, *WORLD_KEYWORDS} - {"file"}, most=40)
        else:
            continue
        raise UsageError(f"{function.__name__}() has no option {name!r}. {advice}")


def _for_replay(experiment: Experiment, world: str | Path | None, options: WorldKeywords) -> dict[str, Any]:
    """The keywords that make `replay` run the same experiment."""
    given = {"world": world, **vars(experiment.subject), **vars(experiment.criteria), **options}
    given |= {"timeout": experiment.timeout, "agent": None}
    return {name: value for name, value in given.items() if value is not None and value is not False}


def _path(name: str | Path | None) -> Path | None:
    return None if name is None else Path(name)


def _name_of(agent: object) -> str:
    return str(getattr(getattr(agent, "func", agent), "__qualname__", type(agent).__name__))
