"""@pytest.mark.trials"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import pytest

from windtunnel.core.call import Problem
from windtunnel.core.errors import UsageError
from windtunnel.experiments.criteria import Criteria
from windtunnel.experiments.experiment import Experiment
from windtunnel.experiments.tally import Standard
from windtunnel.experiments.trial import MakeTrial
from windtunnel.experiments.trials import Schedule, chance_from, run_trials
from windtunnel.faults.spec import Fault
from windtunnel.pytest_plugin.reruns import Test, needs_a_world
from windtunnel.pytest_plugin.worlds import FAILURE, RERUN, Rerun, faults_given, marker_options, options_for
from windtunnel.reports.trials import facts, trials_headline, trials_report
from windtunnel.world.assembly import Assembly
from windtunnel.world.world import several

_STANDARD = ["min_pass", "confidence", "stop_early"]
_CRITERIA = ["failed_if", "succeeded_if"]
_OTHERS = ["n", "fault_rate", "fault_kinds", "model_faults", "faults", "compare", "timeout"]


def try_test(item: pytest.Item) -> None:
    """Make the trials before pytest runs the test itself, and leave the outcome for that run to report."""
    needs_a_world(item)
    if item.config.getoption("setuponly", False):
        return
    try:
        with _noting_skips(item) as skips:
            failure = _try(item)
        skip = skips[0] if skips and all(skips) else None
        _report_in_place_of_the_body(item, failure or item.stash.get(FAILURE, None), skip)
    except UsageError as error:
        item.stash[FAILURE] = f"windtunnel: {error}"


@contextmanager
def _noting_skips(item: pytest.Item) -> Iterator[list[BaseException | None]]:
    """For each run of the body, how it skipped itself, if it did."""
    skips: list[BaseException | None] = []
    body = item.runtest

    def runtest() -> None:
        skips.append(None)
        try:
            body()
        except pytest.skip.Exception as skip:
            skips[-1] = skips[0] or skip
            problem = Problem(code="skipped", message=f"the test skipped itself: {skip.msg}")
            item.stash[RERUN].assembly.path.report(problem)
            raise

    vars(item)["runtest"] = runtest
    try:
        yield skips
    finally:
        del vars(item)["runtest"]


def _try(item: pytest.Item) -> str | None:
    given = marker_options(item, "trials", [*_OTHERS, *_STANDARD, *_CRITERIA], "n")
    criteria = Criteria(**{name: given[name] for name in _CRITERIA if name in given}, check_is_a_test=True)
    experiment = Experiment(Test(item), options_for(item), criteria, given.get("timeout"))
    schedule = Schedule(
        given.get("n", 100),
        chance_from(
            experiment.world,
            given.get("fault_rate"),
            several(given.get("fault_kinds", ())),
            model_faults=given.get("model_faults", False),
        ),
        (*map(Fault.parse, several(given.get("faults", ()))), *faults_given(item)),
        given.get("compare", False),
        Standard(**{name: given[name] for name in _STANDARD if name in given}),
    )

    if (seed := item.config.getoption("windtunnel_seed")) is not None:
        experiment.prepare(schedule.faults).close()
        trial = MakeTrial(experiment.repeated(), None, schedule.faults, schedule.compare)(seed)
        item.user_properties.append(("windtunnel", f"one trial only, that of seed {seed}"))
        if (failure := trial.failure) is None:
            return None
        return "\n  ".join([f"{failure.code}: {failure.summary}", *failure.calls])

    result = run_trials(experiment, schedule)
    if result.interrupted:
        pytest.exit(f"interrupted during the trials of {item.nodeid}\n\n{trials_report(result)}")
    item.user_properties.append(
        ("windtunnel", "\n  ".join([trials_headline(result), *facts(result), *result.warnings]))
    )
    return None if result.verdict == "pass" else trials_report(result)


def _report_in_place_of_the_body(item: pytest.Item, failure: str | None, skip: BaseException | None) -> None:
    """One more run could fail by chance, and would then overrule the rate."""

    @contextmanager
    def verdict() -> Iterator[None]:
        __tracebackhide__ = True
        vars(item)["runtest"] = lambda: None
        try:
            yield
        finally:
            del vars(item)["runtest"], item.stash[RERUN]
        if skip:
            raise skip
        if failure:
            pytest.fail(failure, pytrace=False)

    item.stash[RERUN] = Rerun(Assembly(replace(options_for(item), repeated=True)), verdict)
