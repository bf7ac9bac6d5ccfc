"""Getting to know an MCP server: the variables that it needs, where it serves, and its tools."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from threading import Event
from typing import Any

from windtunnel.agents.command import Command, for_one_tool
from windtunnel.agents.experiment import Experiment
from windtunnel.agents.mcp_client import Heard, McpClient
from windtunnel.agents.watchdog import Limits
from windtunnel.core.errors import UsageError, suggest
from windtunnel.core.json_text import json_text
from windtunnel.core.stderr import last_error
from windtunnel.core.wording import excerpt
from windtunnel.experiments.discovery.variables import Variables
from windtunnel.experiments.forking import Forks, carried_out
from windtunnel.experiments.results import Gap, Note
from windtunnel.judge.judgement import ending_of
from windtunnel.judge.trace import Trace
from windtunnel.sandbox.recipe import Forking, Recipe
from windtunnel.services.calling import Offer
from windtunnel.transports.mcp.client import MOST_PAGES
from windtunnel.workers.spread import Spread

START_SECONDS = 120
MOST_STARTS = 10  # each of which may name one more variable
MOST_CALLS = 5000


@dataclass
class Server:
    experiment: Experiment  # with its address, its tools, and the variables that it needs to start
    trace: Trace
    has_started: bool
    stopped: str | None = None  # why it cannot be hunted
    notes: list[Note] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    recipe: Recipe | None = None  # for its forks

    @property
    def name(self) -> str:
        return f"the MCP server `{excerpt(command_of(self.experiment).shown().line(), 80)}`"

    @property
    def tools(self) -> list[str]:
        return [each.name for each in client_of(self.experiment).offers]

    def matching(self, globs: Sequence[str]) -> list[str]:
        for glob in globs:
            if not any(fnmatchcase(name, glob) for name in self.tools):
                raise UsageError(
                    f"--tool {glob!r} matches no tool of the server. {suggest(glob, self.tools)}"
                )
        return [name for name in self.tools if not globs or any(fnmatchcase(name, it) for it in globs)]


def meet(experiment: Experiment, spread: Spread) -> Server:
    """Start it until it lists its tools, or names no more variables."""
    command = command_of(experiment)
    variables = Variables(command.launch.command, command.launch.env)
    for _ in range(MOST_STARTS):
        forks = Forks(experiment, spread)
        client, forking = client_of(experiment), forks.for_next_run()
        limits = Limits(experiment.timeout or START_SECONDS, MOST_CALLS)
        trace, heard = run_and_hear(with_client(experiment, client, variables.made_up), limits, forking)
        complaint = "\n".join([*heard.rubbish, ending_of(trace).errors])
        # Some offer only the tools that they have a key for.
        if heard.tools or not (variables.learn_from(complaint) or variables.guess_the_keys()):
            break
    forks.hear(forking)
    offers = _offers(heard.tools or [])
    client = replace(client, address=heard.address, offers=tuple(offers.values()))
    client = replace(client, starts_with_rows=bool(ending_of(trace).rows))
    server = Server(
        with_client(experiment, client, variables.made_up),
        trace,
        heard.tools is not None,
        recipe=forks.recipe,
    )
    name = server.name
    server.notes = [*notes_on(variables.made_up, heard, trace, name), *forks.notes]
    if heard.tools is None:
        server.stopped = f"T{name[1:]} did not start: {why_it_ended(trace)}"
        if heard.rubbish:
            server.stopped += f' It printed: "{trace.scrubber.text(heard.rubbish[0])}"'
    elif not offers:
        server.stopped = f"T{name[1:]} offers no tools, so there is nothing to hunt."
    for place, each in enumerate(heard.tools or (), 1):
        if not _name_of(each):
            shown = trace.scrubber.text(excerpt(json_text(each), 100))
            text = f"tool {place} in the list of {name} has no name, so it was not tested: {shown}"
            server.gaps.append(Gap("tool-not-working", text, f"#{place}"))
    if not heard.has_listed_all:
        text = f"{name} lists its tools in a circle, or on over {MOST_PAGES} pages, so some may be unseen."
        server.gaps.append(Gap("tool-not-working", text, "tools/list"))
    return server


def run_and_hear(
    experiment: Experiment, limits: Limits, forking: Forking | None, cancelled: Event | None = None
) -> tuple[Trace, Heard]:
    def work(each: Experiment) -> tuple[Trace, Heard]:
        client = replace(client_of(each), heard=(heard := Heard()))
        return with_client(each, client, {}).run((), limits, cancelled), heard

    return carried_out(work, experiment, forking)


def command_of(experiment: Experiment) -> Command:
    assert isinstance(experiment.subject, Command)
    return experiment.subject


def client_of(experiment: Experiment) -> McpClient:
    client = command_of(experiment).client
    assert client
    return client


def with_client(experiment: Experiment, client: McpClient, variables: dict[str, str]) -> Experiment:
    command = command_of(experiment)
    launch = replace(command.launch, env={**variables, **command.launch.env})
    options = for_one_tool(command.replay_options, client.tool) if client.tool else command.replay_options
    return replace(experiment, subject=replace(command, client=client, launch=launch, replay_options=options))


def _name_of(listed: Any) -> str:
    name = listed.get("name") if isinstance(listed, dict) else None
    return name if isinstance(name, str) else ""


def _offers(listed: list[Any]) -> dict[str, Offer]:
    offers: dict[str, Offer] = {}
    for each in filter(_name_of, listed):
        hints = each["annotations"] if isinstance(each.get("annotations"), dict) else {}
        offer = Offer(each["name"], str(each.get("description") or ""), each.get("inputSchema", {}), hints)
        offers.setdefault(offer.name, offer)
    return offers


def notes_on(made_up: dict[str, str], heard: Heard, trace: Trace, name: str) -> list[Note]:
    notes = [
        Note(
            "made-up-variable",
            f"{each} is not set, so the server got a dummy. --env gives it another.",
        )
        for each in made_up
    ]
    if heard.rubbish:
        text = f"{name} prints what is no message, which breaks strict clients. Log to stderr: "
        notes.append(Note("not-a-message", f'{text}"{trace.scrubber.text(heard.rubbish[0])}"'))
    return notes


def why_it_ended(trace: Trace) -> str:
    ending = ending_of(trace)
    how = "the time ran out (--timeout)." if ending.stopped else f"it exited {ending.exit_status}."
    said = last_error(ending.errors, 300)
    hints = (
        each.message
        for each in ending.problems
        if each.code == "hidden-file" or (each.fatal and each.code != "no-mcp")
    )
    mute = next((each.message for each in ending.problems if each.code == "no-mcp"), None)
    return " ".join([mute or how, *([f'Its last words: "{said}"'] if said else []), *hints])
