"""windtunnel trials"""

import sys
import time
from typing import Any

import click
from click.core import ParameterSource

from windtunnel.cli.console import ProgressLine, paint, say_how_it_is_confined
from windtunnel.cli.options import (
    experiment_from,
    runs_an_agent,
)
from windtunnel.cli.reporting import REPORTS, SPREAD, check_files, spread_from, write_reports
from windtunnel.cli.tasks import one_task
from windtunnel.experiments.chance import OUTRIGHT
from windtunnel.experiments.statistics import CONFIDENCE
from windtunnel.experiments.tally import Standard, TrialsResult
from windtunnel.experiments.trials import MOST_RUNS, Schedule, chance_from, run_trials
from windtunnel.faults.spec import Fault
from windtunnel.reports.trials import trials_report

REDRAW_SECONDS = 0.1


class _Share(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """0.02, or 2%."""

    name = "share"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = str(value).strip()
        try:
            return round(float(text[:-1]) / 100, 12) if text.endswith("%") else float(text)
        except ValueError:
            self.fail(f"{value!r} is not a number such as 0.02, or a percentage such as 2%.", param, ctx)


class _Progress:
    def __init__(self) -> None:
        self.line = ProgressLine()
        self._drawn: float | None = None

    def __call__(self, result: TrialsResult) -> None:
        if self._drawn is None:
            say_how_it_is_confined()
        elif time.monotonic() - self._drawn < REDRAW_SECONDS:
            return
        self._drawn = time.monotonic()
        self.line.show(f"Trials: {result.runs:,} of {result.planned:,} done, {result.failed:,} failed")


@runs_an_agent(SPREAD, REPORTS)
@click.option(
    "-n",
    "--runs",
    type=click.IntRange(1, MOST_RUNS),
    default=100,
    metavar="N",
    help="How many [default: 100].",
)
@click.option("--fault-rate", type=_Share(), metavar="P", help="Each call's chance of meeting a fault.")
@click.option(
    "--fault-kind",
    multiple=True,
    metavar="KIND[@OPERATION]",
    help=f"What that fault may be [default: {', '.join(OUTRIGHT)}].",
)
@click.option("--model-faults", is_flag=True, help="Let chance strike calls to models too.")
@click.option("--fault", multiple=True, metavar="SPEC", help="Inject this fault into every run.")
@click.option("--compare", is_flag=True, help="A run that met a fault must reach the usual outcome too.")
@click.option("--strict", is_flag=True, help="A what-if fails its run too.")
@click.option("--min-pass", type=_Share(), metavar="P", help="Pass, fail or inconclusive against this rate.")
@click.option("--stop-early", is_flag=True, help="Stop as soon as --min-pass is decided.")
@click.option(
    "--confidence",
    type=_Share(),
    default=CONFIDENCE,
    metavar="P",
    help=f"Of the interval [default: {CONFIDENCE}].",
)
def trials(**given: Any) -> None:
    """Measure how often an agent succeeds, in many fresh worlds and under random faults."""
    given = one_task(given)
    check_files(given)
    # Each replay command has the seed of its own run.
    click.get_current_context().set_parameter_source("seed", ParameterSource.DEFAULT)
    experiment = experiment_from(given, many_runs=True)
    if given["mcp"] or given["mcp_url"]:
        from windtunnel.experiments.mcp_tools import with_one_tool

        experiment = with_one_tool(experiment, given["tool"])
    schedule = Schedule(
        given["runs"],
        chance_from(
            experiment.world, given["fault_rate"], given["fault_kind"], model_faults=given["model_faults"]
        ),
        tuple(map(Fault.parse, given["fault"])),
        given["compare"],
        Standard(given["min_pass"], given["confidence"], given["stop_early"]),
        spread_from(given, experiment),
    )
    progress = _Progress()
    result = run_trials(experiment, schedule, progress)
    progress.line.clear()
    click.echo(trials_report(result, paint))
    write_reports(given, "trials", result)
    sys.exit(result.exit_status)
