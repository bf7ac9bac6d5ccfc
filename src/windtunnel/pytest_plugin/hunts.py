"""@pytest.mark.hunt"""

from contextlib import AbstractContextManager

import pytest

from windtunnel.agents.experiment import Experiment
from windtunnel.core.errors import UsageError
from windtunnel.experiments.accepted import Acceptance
from windtunnel.experiments.hunt import Search, run_hunt
from windtunnel.experiments.results import Note
from windtunnel.experiments.run import run_once
from windtunnel.judge.criteria import Criteria
from windtunnel.pytest_plugin.reports import write_reports
from windtunnel.pytest_plugin.reruns import Test, in_place_of_the_test, needs_a_world, out_of_time
from windtunnel.pytest_plugin.worlds import FAILURE, faults_given, marker_options, options_for
from windtunnel.reports.as_json import hunt_json
from windtunnel.reports.html.hunt import hunt_page
from windtunnel.reports.terminal import hunt_headline, hunt_report, run_report
from windtunnel.world.world import several

_SEARCH = ["depth", "budget", "model_faults", "last_failed"]
_CRITERIA = ["strict", "invariant", "failed_if", "succeeded_if"]


def hunt_test(item: pytest.Item) -> AbstractContextManager[None] | None:
    """Hunt before pytest runs the test itself, and leave the outcome for that run to report.

    If the test is out of time, this gives what to hold around that run, so that it only says so.
    """
    needs_a_world(item)
    if item.config.getoption("setuponly", False):
        return None
    try:
        if failure := _hunt(item):
            item.stash[FAILURE] = failure
    except UsageError as error:
        item.stash[FAILURE] = f"windtunnel: {error}"
    except pytest.fail.Exception as timeout:
        return in_place_of_the_test(item, out_of_time(timeout))
    return None


def _hunt(item: pytest.Item) -> str | None:
    given = marker_options(
        item, "hunt", [*_SEARCH, *_CRITERIA, "only", "timeout", "accepted", "model"], "depth"
    )
    criteria = Criteria(**{name: given[name] for name in _CRITERIA if name in given}, check_is_a_test=True)
    experiment = Experiment(Test(item), options_for(item), criteria, given.get("timeout"))

    if faults := faults_given(item):
        replayed = run_once(experiment.repeated(), faults, compare=True)
        return run_report(replayed) if replayed.exit_status else None

    path = item.path.parent / given["accepted"] if given.get("accepted") else None
    writes = item.config.getoption("windtunnel_write_accepted")
    acceptance = Acceptance(
        path, path if writes else None, writer="pytest --windtunnel-write-accepted", shared=True
    )
    search = {name: given[name] for name in _SEARCH if name in given}
    result = run_hunt(experiment, Search(**search, only=several(given.get("only", ())), name=item.nodeid))
    result.notes += acceptance.apply(result)
    if writes and path is None and (result.findings or result.unverified):
        text = 'to accept these findings, give the marker a file: accepted="accepted.json".'
        result.notes.append(Note("no-accepted-file", text))
    write_reports(item, "hunt", result, hunt_page, hunt_json)
    if result.interrupted:
        pytest.exit(f"interrupted while hunting {item.nodeid}\n\n{hunt_report(result)}")
    notes = [
        f"{result.outcome.upper()}  {hunt_headline(result)}",
        *result.warnings,
        *(f"gap: {each.code}  {each.message}" for each in result.gaps),
        *(f"allowed gap: {each.code}  {each.text}" for each in result.allowed_gaps),
        *(f"what-if: {each.summary}" for each in result.what_if),
    ]
    item.user_properties.append(("windtunnel", "\n  ".join(notes)))
    return None if result.clean else hunt_report(result)
