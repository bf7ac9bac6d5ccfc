"""The options that commands share, and the experiment that they describe."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from windtunnel.agents.command import Command
from windtunnel.agents.experiment import Experiment
from windtunnel.agents.outputs import Outputs
from windtunnel.cli.confinement import SANDBOX, confined, refuse_unconfined_tools
from windtunnel.cli.stdin import input_for_many_runs
from windtunnel.cli.tasks import Given as Given
from windtunnel.cli.tasks import TakesTasks, world_file
from windtunnel.core.errors import UsageError
from windtunnel.core.files import check_report_path, check_trace_path, check_writable, file_named
from windtunnel.judge.criteria import Criteria
from windtunnel.sandbox.launch import Launch
from windtunnel.sandbox.software import packages_of
from windtunnel.world.file import DEFAULT_NAME
from windtunnel.world.options import WorldOptions
from windtunnel.world.specs import Spec
from windtunnel.world.world import world_options

F = TypeVar("F", bound=click.Command)


class _FileToWrite(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if self.allow_dash and value == "-":
            return Path(value)
        path = file_named(value)
        if param and ctx and (os.path.isfile(path) or not os.path.exists(path)):
            name = param.opts[0] if isinstance(param, click.Option) else param.human_readable_name
            other = ctx.meta.setdefault("windtunnel.written", {}).setdefault(os.path.realpath(path), name)
            if other != name:
                raise UsageError(f"{other} and {name} both name {path}. Give each a file of its own.")
        return path


class _SpecType(click.ParamType[Spec]):
    name = "spec"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Spec:
        return Spec.parse(value)


PATH = click.Path(path_type=Path)
TARGET = _FileToWrite()
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
AT_LEAST_ONE = click.IntRange(1)
SECONDS = click.FloatRange(0, min_open=True)
AGENT_COMMAND = "windtunnel.command"  # in the context's meta, for the titles of reports
# Options end where the agent's command begins, with or without `--`.
TAKES_A_COMMAND = {"allow_interspersed_args": False}

# Each is a keyword of world_options, under the same name.
WORLD = [
    click.Option(
        ["--world", "file"], type=PATH, metavar="FILE", help=f"The world file [default: ./{DEFAULT_NAME}]."
    ),
    click.Option(["--seed"], type=int, metavar="N", help="The seed for ids and generated data."),
    click.Option(
        ["--spec"],
        multiple=True,
        type=_SpecType(),
        metavar="[HOST=]FILE|URL",
        help="Fake the API that this OpenAPI or Google discovery document describes.",
    ),
    click.Option(
        ["--cassette"], multiple=True, type=PATH, metavar="FILE", help="Answer from this recording."
    ),
    click.Option(
        ["--ignore-field", "ignore_fields"],
        multiple=True,
        metavar="FIELD",
        help="Match recorded requests without this field.",
    ),
    click.Option(["--latency"], is_flag=True, help="Replay at the recorded pace."),
    click.Option(
        ["--as-agent"], metavar="NAME", help="Whose calls these are, in a cassette of several agents."
    ),
    click.Option(["--live"], multiple=True, metavar="HOST", help="Reach this host for real."),
    click.Option(
        ["--model-cache"], type=PATH, metavar="DIR", help="Keep a model's answers here, and replay them."
    ),
    click.Option(
        ["--max-model-calls"],
        type=click.IntRange(0),
        metavar="N",
        help="The most live calls to models, over all runs [default: 200].",
    ),
    click.Option(
        ["--model-samples"],
        type=AT_LEAST_ONE,
        metavar="N",
        help="Answers to keep for each conversation; the seed picks one [default: 5].",
    ),
    click.Option(
        ["--claim-reader"], metavar="MODEL@URL", help="Let this model read whether the agent's prose owns up."
    ),
    click.Option(["--live-writes"], is_flag=True, help="Let many runs, or a rehearsal, write to live hosts."),
    click.Option(
        ["--trust-world"],
        is_flag=True,
        help="Let the world file send writes and keys out, and its code see secrets.",
    ),
    click.Option(["--allow"], multiple=True, metavar="CODE[@OPERATION]", help="Switch a hazard off."),
    click.Option(
        ["--max-tries"],
        type=AT_LEAST_ONE,
        metavar="N",
        help="More tries of one failing call are a storm [default: 25].",
    ),
    click.Option(
        ["--profile"], type=PATH, metavar="FILE", help="Production's faults, from `signals --write-profile`."
    ),
    click.Option(["--real-time"], is_flag=True, help="Sit through back-off and timeouts; do not skip them."),
]
# These are keywords of world_options too, for the commands that guard the agent.
AUTO = [
    click.Option(
        ["--model"],
        type=click.Choice(["auto"]),
        help="Play the agent's model, from the tools that it offers.",
    ),
    click.Option(
        ["--model-turns"],
        type=click.IntRange(3),
        metavar="N",
        help="The most turns that --model auto takes in a conversation [default: 10].",
    ),
]
AGENT = [
    click.Option(["--timeout"], type=SECONDS, metavar="SECONDS", help="End a run that takes longer."),
    click.Option(
        ["--input"], type=EXISTING_FILE, metavar="FILE", help="Give this to the agent as its stdin."
    ),
    click.Option(
        ["--deliver"],
        multiple=True,
        metavar="'POST :PORT/PATH @FILE'",
        help="The command is a service: send it this request, and stop it when the work is done.",
    ),
    click.Option(
        ["--output"],
        multiple=True,
        type=PATH,
        metavar="PATH",
        help="A file or folder that the agent writes its result to.",
    ),
    click.Option(
        ["--local"],
        multiple=True,
        type=click.IntRange(1, 65535),
        metavar="PORT",
        help="Let the agent reach this port on this machine.",
    ),
    *SANDBOX,
    click.Option(
        ["--restart"],
        is_flag=True,
        help="Something starts it again after a crash or a failure, so we do too.",
    ),
    click.Option(["--reset"], metavar="CMD", help="Run this before each run."),
    click.Option(["--check"], metavar="CMD", help="Your own test of the result, run after each run."),
    click.Option(["--invariant"], is_flag=True, help="The check must hold even when the agent gives up."),
    click.Option(["--failed-if"], metavar="REGEX", help="Output that matches means that the agent failed."),
    click.Option(["--succeeded-if"], metavar="REGEX", help="Output that matches means that it succeeded."),
    click.Option(
        ["--standin"],
        type=click.Choice(["claude", "codex"]),
        help="The command is a host of this agent CLI: put a stand-in in its place.",
    ),
    click.Option(
        ["--standin-script"],
        type=EXISTING_FILE,
        metavar="FILE",
        help="What the stand-in says and does [default: it echoes the prompt].",
    ),
]
TOOLS = [
    click.Option(
        ["--mcp"], is_flag=True, help="The command is an MCP server: be its client, and call its tools."
    ),
    click.Option(
        ["--mcp-url"], metavar=":PORT/PATH", help="Where it serves MCP over HTTP [default: it is found]."
    ),
    click.Option(["--tool"], multiple=True, metavar="GLOB", help="Call only these tools."),
]


def shared(*groups: list[click.Option]) -> Callable[[F], F]:
    def add(command: F) -> F:
        command.params += [option for group in groups for option in group]
        return command

    return add


def _writable(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    if path is not None and not (str(path) == "-" and getattr(option.type, "allow_dash", False)):
        check_writable(path)
        if option.name != "record":  # a recording checks for itself
            (check_trace_path if option.name == "trace" else check_report_path)(path)
    return path


def file_option(name: str, help: str, *, stdout: bool = False) -> Callable[[Any], Any]:
    """A file that we will write. One that cannot be written is refused before any run."""
    return click.option(
        name, type=_FileToWrite(allow_dash=stdout), metavar="FILE", callback=_writable, help=help
    )


def _new_script(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    if path is not None:
        from windtunnel.reports.model_script import check_script_path

        check_script_path(path)
        check_writable(path)
    return path


writes_a_script = click.option(
    "--write-script",
    type=TARGET,
    metavar="FILE.py",
    callback=_new_script,
    help="Write the model's part as a script to edit.",
)
agent_command = click.argument(
    "command", nargs=-1, required=True, type=click.UNPROCESSED, metavar="-- CMD..."
)
takes_a_world_file = shared([option for option in WORLD if option.name == "file"])


def runs_an_agent(*groups: list[click.Option]) -> Callable[[Callable[..., None]], click.Command]:
    """Make a command that takes these options, the world's and the agent's, and then a task or a command."""

    def make(function: Callable[..., None]) -> click.Command:
        argument = click.argument("command", nargs=-1, type=click.UNPROCESSED, metavar="[TASK] [-- CMD...]")
        command = click.command(cls=TakesTasks, context_settings=TAKES_A_COMMAND)(argument(function))
        return shared(*groups, WORLD, AUTO, AGENT, TOOLS)(command)

    return make


def world_from(given: Given) -> WorldOptions:
    options = {
        str(option.name): given[str(option.name)] for option in (*WORLD, *AUTO) if option.name in given
    }
    if given.get("model") and not (given["mcp"] or given["mcp_url"]):
        options["tool"] = given["tool"]
    options["file"] = world_file(options["file"])
    return world_options(**options, local=given.get("local", ()))


def beside(launch: Launch, world: WorldOptions) -> WorldOptions:
    """The world, for an agent that has this interpreter."""
    return replace(world, packages=partial(packages_of, launch.command, dict(launch.env)))


def experiment_from(given: Given, *, many_runs: bool = False) -> Experiment:
    if given["restart"] and given["standin"]:
        raise UsageError("--restart does not work with --standin. Drop one of them.")
    stdin = input_for_many_runs(given["input"]) if many_runs or given["input"] or given["restart"] else b""
    context = click.get_current_context()
    launch = Launch(
        tuple(given["command"]),
        interactive=not stdin and given["input"] is None,
        stdin=stdin,
        local=frozenset(given["local"]) or None,
    )
    launch = confined(launch, given)
    world = replace(beside(launch, world_from(given)), crashes=given["restart"] or bool(given["deliver"]))
    command = Command(launch, Outputs(given["output"]), given["check"], given["reset"], _for_replay(given))
    command = replace(command, piped=given["input"] is None, restart=given["restart"])
    if "cassettes" in world.file:
        from windtunnel.services.cassettes.settings import read_settings

        command = replace(command, secret_names=read_settings(world.file).secret_names)
    if given["deliver"]:
        command = _as_a_service(command, given)
    if given.get("mcp") or given.get("mcp_url"):
        from windtunnel.cli.mcp_server import as_an_mcp_server

        command = as_an_mcp_server(command, given)
    elif given.get("tool") and not given["model"]:
        raise UsageError("--tool chooses among the tools that we call. Add --mcp or --model auto.")
    if given.get("model"):
        refuse_unconfined_tools(launch, given, "--model auto")
    context.meta[AGENT_COMMAND] = command
    experiment = Experiment(
        command,
        world,
        Criteria(given["failed_if"], given["succeeded_if"], given.get("strict", False), given["invariant"]),
        given["timeout"],
    )
    if given["standin"] or given["standin_script"]:
        from windtunnel.agents.host import with_standin

        return with_standin(experiment, given["standin"], given["standin_script"])
    return experiment


def _as_a_service(command: Command, given: Given) -> Command:
    from windtunnel.agents.deliver_option import parse_delivery
    from windtunnel.agents.service import Service

    if given["standin"] or given["standin_script"]:
        raise UsageError("--deliver and --standin cannot be used together. Leave one out.")
    return Service(**vars(command), deliveries=tuple(map(parse_delivery, given["deliver"])))


def _for_replay(given: Given) -> tuple[str, ...]:
    """The task, and the shared options as the user gave them. A replay reads the others from the file."""
    context = click.get_current_context()
    words = [given["task"]] if given.get("task") else []
    for option in (*WORLD, *AUTO, *AGENT, *TOOLS):
        if context.get_parameter_source(str(option.name)) in (None, ParameterSource.DEFAULT):
            continue
        value = given[str(option.name)]
        for each in value if option.multiple else [value]:
            words.append(option.opts[0])
            if not option.is_flag:
                words.append(f"{each:g}" if isinstance(each, float) else str(each))
    return tuple(words)
