"""windtunnel run"""

import sys
from contextlib import nullcontext
from typing import Any

import click

from windtunnel.agents.command import Command
from windtunnel.cli.console import paint, say_how_it_is_confined
from windtunnel.cli.options import experiment_from, file_option, runs_an_agent, writes_a_script
from windtunnel.cli.reporting import REPORTS, check_files, write_reports
from windtunnel.cli.tasks import one_task
from windtunnel.core.errors import UsageError
from windtunnel.experiments.run import run_once
from windtunnel.faults.spec import Fault
from windtunnel.reports.model_script import write_script
from windtunnel.reports.terminal import run_report

REHEARSAL = "windtunnel: this run was a rehearsal, so its writes to files were thrown away."


@runs_an_agent(REPORTS)
@click.option("--fault", multiple=True, metavar="SPEC", help="KIND[=ARG]@OPERATION[:WHEN]; see `faults`.")
@click.option("--compare", is_flag=True, help="Run without faults first, and judge as a hunt would.")
@click.option("--strict", is_flag=True, help="With --compare, giving up is a finding too.")
@click.option("--keep-writes", is_flag=True, help="No rehearsal: let it write, even with faults.")
@click.option("--discard-writes", is_flag=True, help="Rehearse, even with no faults.")
@file_option("--trace", "Write every call to this file.")
@writes_a_script
def run(**given: Any) -> None:
    """Run an agent once, with the faults that you name.

    Its stdin and stdout pass through, and the report goes to stderr. A run with faults is a rehearsal, with
    the guards of a hunt: what it writes to files is thrown away, and live hosts take only reads.
    """
    given = one_task(given)
    check_files(given)
    if given["keep_writes"] and given["discard_writes"]:
        raise UsageError("--keep-writes and --discard-writes are opposites. Give one of them.")
    if given["keep_writes"] and given["model"]:
        raise UsageError(
            "--model auto makes its arguments up, so its writes are never kept. Drop --keep-writes."
        )
    given["discard_writes"] |= bool(given["model"])
    faults = tuple(map(Fault.parse, given["fault"]))
    given["compare"] |= not given["keep_writes"] and any(fault.kind.needs_baseline for fault in faults)
    experiment = experiment_from(given, many_runs=given["compare"])
    if is_a_server := given["mcp"] or given["mcp_url"]:
        from windtunnel.experiments.mcp_tools import with_one_tool

        experiment = with_one_tool(experiment, given["tool"])
    wants_guards = faults or given["compare"] or given["discard_writes"] or is_a_server
    if rehearsal := not given["keep_writes"] and wants_guards:
        experiment = experiment.rehearsed()
    with experiment.subject.repeatedly() if rehearsal else nullcontext():
        result = run_once(experiment, faults, compare=given["compare"])
    if isinstance(command := experiment.subject, Command) and not command.launch.interactive:
        sys.stdout.write(result.stdout)  # it was fed its input, and so did not share ours
    say_how_it_is_confined()
    if rehearsal and not is_a_server:
        click.echo(REHEARSAL + ("" if given["model"] else " --keep-writes keeps them."), err=True)
    click.echo(run_report(result, paint), err=True)
    if given["trace"]:
        result.trace.save(given["trace"])
    if given["write_script"]:
        click.echo(write_script(result.baseline or result.trace, given["write_script"]), err=True)
    write_reports(given, "run", result)
    sys.exit(result.exit_status)
