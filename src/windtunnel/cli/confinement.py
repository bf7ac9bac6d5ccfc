"""The options that say what an agent may see and reach."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from windtunnel.cli.console import CONFINEMENT
from windtunnel.core.errors import UsageError
from windtunnel.core.wording import printable
from windtunnel.sandbox.launch import Launch
from windtunnel.sandbox.microvm.limits import parse_size
from windtunnel.sandbox.view import is_too_wide
from windtunnel.secrets.environment import hidden_in_doubt, passed_through

MOST_NAMES = 8
_WARNED = "windtunnel.sandbox-warning"
SANDBOX = [
    click.Option(
        ["--sandbox"],
        type=click.Choice(["auto", "none", "bwrap", "container", "microvm"], case_sensitive=False),
        default="auto",
        envvar="WINDTUNNEL_SANDBOX",
        help="Which sandbox to run the agent in [default: auto, which is bwrap where it works].",
    ),
    click.Option(["--image"], metavar="NAME", help="The image for --sandbox container."),
    click.Option(["--memory"], type=parse_size, metavar="SIZE", help="The microVM's memory [default: 1G]."),
    click.Option(
        ["--disk"],
        type=parse_size,
        metavar="SIZE",
        help="How much a run in a microVM may write [default: 1G].",
    ),
    click.Option(
        ["--kernel"],
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="The microVM's kernel [default: the newest in /boot].",
    ),
    click.Option(
        ["--mount"],
        multiple=True,
        type=click.Path(exists=True, path_type=Path),
        metavar="PATH",
        help="Show this file or folder in the sandbox.",
    ),
    click.Option(
        ["--env"],
        multiple=True,
        metavar="NAME[=VALUE]",
        help="Give the agent this variable as it is, not as a dummy.",
    ),
]


def may_call_tools(launch: Launch, given: dict[str, Any]) -> bool:
    return launch.sandbox.isolated or given["sandbox"].lower() == "none"


def refuse_unconfined_tools(launch: Launch, given: dict[str, Any], option: str) -> None:
    """We make up the arguments, and a tool may be a shell. A world file alone cannot give --sandbox none."""
    if not may_call_tools(launch, given):
        raise UsageError(
            f"{option} calls tools with made-up arguments, and one may be a shell, so it needs the sandbox: "
            f"{click.get_current_context().meta[CONFINEMENT]} To run them in a throw-away view of this "
            "folder instead, pass --sandbox none."
        )


def confined(launch: Launch, given: dict[str, Any]) -> Launch:
    from windtunnel.sandbox.choice import choose

    for path in given["mount"]:
        if path.is_dir() and is_too_wide(path.resolve()):
            raise UsageError(
                f"--mount {path} would show a whole home or temporary folder. Name a part of it."
            )
    variables = passed_through(given["env"])
    choice = choose(
        given["sandbox"], given["image"], memory=given["memory"], disk=given["disk"], kernel=given["kernel"]
    )
    if choice.warning and choice.warning != click.get_current_context().meta.get(_WARNED):
        click.get_current_context().meta[_WARNED] = choice.warning  # once for all of a file's tasks
        click.echo(f"windtunnel: {choice.warning}", err=True)
    click.get_current_context().meta[CONFINEMENT] = choice.why_not
    if choice.sandbox.isolated and (names := [each for each in hidden_in_doubt() if each not in variables]):
        listed = printable(", ".join(names[:MOST_NAMES])) + (" and more" if len(names) > MOST_NAMES else "")
        click.echo(
            f"windtunnel: hidden in .env, in case they are secret: {listed}. --env NAME passes one.", err=True
        )
    return replace(
        launch, sandbox=choice.sandbox, mounts=tuple(given["mount"]), env={**launch.env, **variables}
    )
