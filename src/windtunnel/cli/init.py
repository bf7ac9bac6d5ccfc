"""windtunnel init"""

import os
import re
import sys
from pathlib import Path
from typing import Any

import click

from windtunnel.agents.command import Command
from windtunnel.agents.experiment import Experiment
from windtunnel.cli.confinement import SANDBOX, confined, may_call_tools, refuse_unconfined_tools
from windtunnel.cli.console import ProgressLine, say_how_it_is_confined
from windtunnel.cli.options import AGENT, TAKES_A_COMMAND, WORLD, Given, agent_command, beside, shared
from windtunnel.cli.stdin import input_for_many_runs
from windtunnel.core.errors import UsageError
from windtunnel.core.files import check_writable
from windtunnel.experiments.discovery.explore import Discovery, discover
from windtunnel.experiments.discovery.proposal import Table
from windtunnel.reports.first_world import summary, world_file
from windtunnel.sandbox.launch import Launch
from windtunnel.secrets.commands import Shown
from windtunnel.secrets.names import SecretNames
from windtunnel.services.models.options import ModelOptions
from windtunnel.world.file import DEFAULT_NAME
from windtunnel.world.options import WorldOptions

EXISTS = (
    f"{DEFAULT_NAME} is already here, and init never replaces a file. See what it would write with --print."
)
_SCRIPT = re.compile(r"([A-Za-z][\w-]*)\.(?:py|[cm]?[jt]s|sh|rb)")


@shared([option for option in AGENT if option.name in ("timeout", "input")], SANDBOX)
@shared([option for option in WORLD if option.name == "spec"])
@click.command(context_settings=TAKES_A_COMMAND)
@agent_command
@click.option("--task", metavar="NAME", help="The task's name [default: the script's].")
@click.option("--print", is_flag=True, help="Print the world file, and write nothing.")
def init(**given: Any) -> None:
    """Write a first ./windtunnel.toml, from what the agent reaches.

    The agent is run as in a hunt, so no host is real and its writes are thrown away. Each time it misses
    something, its world is given that and it is run again.
    """
    path, command = Path(DEFAULT_NAME), given["command"]
    if not given["print"]:
        if os.path.lexists(path):
            raise UsageError(EXISTS)
        check_writable(path)
    name = _name_for(command) if given["task"] is None else given["task"]
    if not re.fullmatch(r"[A-Za-z][\w-]*", name):
        raise UsageError(f"name the task with letters, digits, - and _, not {name!r}.")
    if re.search("[\ud800-\udfff]", " ".join([*command, *given["env"]])):
        raise UsageError("a world file is UTF-8, and this command is not. Put it in a script, and name that.")
    launch = confined(Launch(command, stdin=input_for_many_runs(given["input"])), given)
    world = WorldOptions(specs=given["spec"], model=ModelOptions(auto=may_call_tools(launch, given)))
    progress = ProgressLine()
    try:
        found = discover(
            Experiment(Command(launch), beside(launch, world), timeout=given["timeout"]),
            lambda number: progress.show(f"run {number}: learning what the agent needs"),
        )
    finally:
        progress.clear()
    if found.has_a_model:
        refuse_unconfined_tools(launch, given, "this agent has a model. To play it, init")
    say_how_it_is_confined()

    shown = Shown(
        [word for each in given["env"] for word in ("--env", each)], command, launch.env, SecretNames()
    )
    task = Table(
        ("tasks", name),
        _task(found, shown, given),
        "What `windtunnel hunt` runs. Any option of hunt can go here.",
    )
    if shown.command != list(command):
        found.proposal.to_do.append(
            "A secret was left out of the task's `command`. Put any made-up key in its place."
        )
    if shown.left_out:
        found.proposal.to_do.append(
            f"Set {', '.join(shown.left_out)} when you hunt: the file holds no secret."
        )
    if launch.stdin and not given["input"]:
        found.proposal.to_do.append(
            "Save what you piped to the agent, and name that file as the task's `input`."
        )
    # A file alone may not widen the sandbox, as these can.
    names_a_path = any(name.endswith(("PATH", "HOME", "PROXY")) for name in found.variables)
    needs_trust = given["mount"] or given["image"] or given["kernel"] or given["env"] or names_a_path
    if needs_trust:
        found.proposal.to_do.append("Hunt with --trust-world: the task gives the agent variables or files.")
    text = shown.scrubber.by_value(world_file(found, task))
    if given["print"]:
        click.echo(text, nl=False)
    else:
        _create(path, text)
    done = "Wrote nothing" if given["print"] else f"Wrote {path}"
    hunt = "windtunnel hunt --trust-world" if needs_trust else "windtunnel hunt"
    next_step = f"put it in {path}, and run {hunt}" if given["print"] else hunt
    click.echo(shown.scrubber.by_value(summary(found, done, next_step)), err=given["print"])
    sys.exit(0 if found.is_ready else 3)


def _name_for(command: tuple[str, ...]) -> str:
    scripts = (_SCRIPT.fullmatch(os.path.basename(word)) for word in command)
    return next((found[1] for found in scripts if found), "agent")


def _task(found: Discovery, shown: Shown, given: Given) -> dict[str, Any]:
    values = {
        "command": shown.command,
        "model": any(each.keys == ("model",) for each in found.proposal.tables) and "auto",
        "output": found.outputs,
        "env": [*shown.options[1::2], *(f"{name}={value}" for name, value in found.variables.items())],
        "input": given["input"] and str(given["input"]),
        "mount": [str(each) for each in given["mount"]],
        "timeout": given["timeout"],
        "sandbox": (given["image"] or given["sandbox"] == "microvm") and given["sandbox"],
        "image": given["image"],
        **{name: given[name] and str(given[name]) for name in ("memory", "disk", "kernel")},
    }
    return {key: value for key, value in values.items() if value}


def _create(path: Path, text: str) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise UsageError(EXISTS) from None
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}.") from error
