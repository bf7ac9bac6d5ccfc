"""windtunnel hunt"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from windtunnel.agents.command import Command
from windtunnel.cli.console import paint
from windtunnel.cli.options import AT_LEAST_ONE, PATH, TARGET, experiment_from, runs_an_agent, writes_a_script
from windtunnel.cli.progress import HuntProgress
from windtunnel.cli.reporting import REPORTS, SPREAD, check_files, spread_from, write_reports
from windtunnel.cli.tasks import Given, Tasks
from windtunnel.core.errors import UsageError
from windtunnel.core.wording import count, printable
from windtunnel.experiments.accepted import Acceptance
from windtunnel.experiments.hunt import Search, run_hunt
from windtunnel.experiments.results import HuntResult
from windtunnel.experiments.task_hunts import TaskHunts
from windtunnel.reports.model_script import write_script
from windtunnel.reports.regression import write_command_tests
from windtunnel.reports.tasks import tasks_summary
from windtunnel.reports.terminal import hunt_report

_OF_THE_WHOLE = (
    "json",
    "junit",
    "html",
    "write_tests",
)  # one file for all tasks, unless a task names its own


@runs_an_agent(SPREAD, REPORTS)
@click.option(
    "--depth", type=AT_LEAST_ONE, default=1, metavar="N", help="Combine up to N faults [default: 1]."
)
@click.option(
    "--budget",
    type=AT_LEAST_ONE,
    metavar="RUNS",
    help="The most runs under faults [default: no limit].",
)
@click.option("--only", multiple=True, metavar="GLOB", help="Break only these operations. It is never CLEAN.")
@click.option("--last-failed", is_flag=True, help="Only replay the last findings. It is never CLEAN.")
@click.option("--strict", is_flag=True, help="Giving up and what-ifs are findings too.")
@click.option("--model-faults", is_flag=True, help="Break calls to models too.")
@click.option("--accepted", type=PATH, metavar="FILE", help="Known findings, which do not fail the hunt.")
@click.option(
    "--write-accepted", type=TARGET, metavar="FILE", help="Accept what this hunt finds, in this file."
)
@click.option("--write-tests", type=TARGET, metavar="FILE", help="Write a pytest test for each finding.")
@writes_a_script
def hunt(**given: Any) -> None:
    """Find the faults under which an agent fails silently or does harm.

    With no command, it hunts the world file's tasks: those that you name, or all of them.
    """
    tasks = Tasks(given)
    chosen = tasks.each()
    for each in chosen:
        check_files(each)
    if len(chosen) > 1 and given["write_script"]:
        raise UsageError("--write-script writes the conversation of one task. Name it.")
    if len(chosen) > 1:
        sys.exit(_hunt_all(chosen, tasks.shared(_OF_THE_WHOLE)))
    only = _Hunt(chosen[0])
    only.run()
    only.report()
    sys.exit(only.result.exit_status)


class _Hunt:
    """Made before any run, so that a mistake in one task costs no runs of the others."""

    def __init__(self, given: Given, *, alone: bool = True) -> None:
        self.given, self.task = given, given["task"] or ""
        self.result = HuntResult(interrupted=True)  # until it has run
        self._acceptance = Acceptance(
            given["accepted"], given["write_accepted"], writer="--write-accepted", task=self.task
        )
        self._experiment = experiment_from(given, many_runs=True)
        assert isinstance(self._experiment.subject, Command)
        self.command = self._experiment.subject
        self.line = self.command.shown().line()
        file = self._experiment.world.file.file
        self._search = Search(
            given["depth"],
            given["budget"],
            spread_from(given, self._experiment),
            given["model_faults"],
            given["only"],
            given["last_failed"],
            name=repr((file and file.resolve(), self.task, self.line)),
            alone=alone,
        )
        self._progress = HuntProgress(self._acceptance.accepts, given["budget"])
        self._notes: list[str] = []

    def run(self) -> None:
        try:
            if self.command.client:
                from windtunnel.experiments.mcp_hunt import hunt_tools

                self.result = hunt_tools(self._experiment, self._search, self.given["tool"], self._progress)
            else:
                self.result = run_hunt(self._experiment, self._search, self._progress)
        finally:
            self._progress.line.clear()
        later = self.result.warnings[self._progress.warned :] if self._progress.has_shown_baseline else []
        self._notes = [*later, *(each.text for each in self._acceptance.apply(self.result))]

    def report(self) -> None:
        try:
            write_reports(self.given, "hunt", self.result, self.line)
            self._notes += _write_tests([self], self.given["write_tests"])
            if path := self.given["write_script"]:
                others = (each.trace for each in self.result.attempts)
                self._notes.append(write_script(next(iter(self.result.baselines), None), path, others))
        finally:  # a file that cannot be written must not cost the report
            baseline = not self._progress.has_shown_baseline
            click.echo(hunt_report(self.result, paint, baseline=baseline, remarks=self._notes))


def _hunt_all(chosen: list[Given], shared: Given) -> int:
    hunts = [_Hunt(each, alone=False) for each in _with_files_of_their_own(chosen, shared)]
    for each in hunts:
        click.echo(printable(f"== Task {each.task}: {each.line}"))
        try:
            each.run()
        except UsageError as error:  # the other tasks' findings are still worth having
            each.result = HuntResult(stopped=each.command.shown().scrubber.by_value(str(error)))
        except KeyboardInterrupt:
            each.result.interrupted = True
        each.report()
        click.echo()
        if each.result.interrupted:
            break
    whole = TaskHunts({each.task: each.result for each in hunts}, {each.task: each.line for each in hunts})
    try:
        write_reports(shared, "tasks", whole, count(len(hunts), "task"))
        for note in _write_tests(hunts, shared["write_tests"]):
            click.echo(printable(note))
    finally:
        click.echo(tasks_summary(whole, paint))
    return whole.worst.exit_status


def _with_files_of_their_own(chosen: list[Given], shared: Given) -> list[Given]:
    writers: dict[Path, str] = {path.resolve(): "the whole hunt" for path in shared.values() if path}
    for given in chosen:
        task = f"the task {given['task']}"
        for name in _OF_THE_WHOLE:
            if (path := given[name]) == shared[name]:
                given[name] = None
            elif (other := writers.setdefault(path.resolve(), task)) != task:
                raise UsageError(f"{other} and {task} both write {path}. Give each a file of its own.")
    journals = [given["resume"] for given in chosen]
    for given in chosen:
        if (path := given["resume"]) and journals.count(path) > 1:
            given["resume"] = path.with_name(f"{path.stem}.{quote(given['task'], safe='')}{path.suffix}")
    return chosen


def _write_tests(hunts: Sequence[_Hunt], path: Path | None) -> list[str]:
    if path is None:
        return []
    written = write_command_tests([(each.task, each.result, each.command) for each in hunts], path)
    done = (
        f"Wrote {count(written.tests, 'test')} to {path}." if written.tests else f"No finding, so no {path}."
    )
    return [done, *written.cautions]
