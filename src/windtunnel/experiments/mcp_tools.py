"""Getting to know an MCP server: the variables that it needs, its tools, and a call of each that works."""

import shlex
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
from windtunnel.core.trace import ToolUse
from windtunnel.core.wording import excerpt
from windtunnel.experiments.discovery.variables import Variables
from windtunnel.experiments.forking import Forks, carried_out
from windtunnel.experiments.results import Finding, Gap, Note, ToolTried
from windtunnel.experiments.run import finding_from
from windtunnel.judge.judgement import Judgement, ending_of
from windtunnel.judge.trace import Trace
from windtunnel.sandbox.recipe import Forking, Recipe
from windtunnel.services.calling import Offer, Outcome
from windtunnel.transports.mcp.client import MOST_PAGES
from windtunnel.workers.spread import Spread

START_SECONDS = 120
TOOL_SECONDS = 45  # for a start and the calls that make one tool work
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
    def tools(self) -> list[str]:
        return [each.name for each in _client_of(self.experiment).offers]

    def matching(self, globs: Sequence[str]) -> list[str]:
        for glob in globs:
            if not any(fnmatchcase(name, glob) for name in self.tools):
                raise UsageError(
                    f"--tool {glob!r} matches no tool of the server. {suggest(glob, self.tools)}"
                )
        return [name for name in self.tools if not globs or any(fnmatchcase(name, it) for it in globs)]


@dataclass
class Learnt:
    tool: ToolTried
    client: McpClient | None = None  # that makes its call, if it works
    variables: dict[str, str] = field(default_factory=dict)  # made up for it alone
    notes: list[Note] = field(default_factory=list)
    gap: Gap | None = None
    hang: Finding | None = None

    def within(self, experiment: Experiment) -> Experiment:
        assert self.client
        return _with(experiment, self.client, self.variables)


def meet(experiment: Experiment, spread: Spread) -> Server:
    """Start it until it lists its tools, or names no more variables."""
    command = _command_of(experiment)
    variables = Variables(command.launch.command, command.launch.env)
    for _ in range(MOST_STARTS):
        forks = Forks(experiment, spread)
        client, forking = _client_of(experiment), forks.for_next_run()
        limits = Limits(experiment.timeout or START_SECONDS, MOST_CALLS)
        trace, heard = _run(_with(experiment, client, variables.made_up), limits, forking)
        complaint = "\n".join([*heard.rubbish, ending_of(trace).errors])
        # Some offer only the tools that they have a key for.
        if heard.tools or not (variables.learn_from(complaint) or variables.guess_the_keys()):
            break
    forks.hear(forking)
    offers = _offers(heard.tools or [])
    client = replace(client, address=heard.address, offers=tuple(offers.values()))
    server = Server(
        _with(experiment, client, variables.made_up), trace, heard.tools is not None, recipe=forks.recipe
    )
    name = f"the MCP server `{excerpt(command.shown().line(), 80)}`"
    server.notes = [*_notes(variables.made_up, heard, trace, name), *forks.notes]
    if heard.tools is None:
        server.stopped = f"T{name[1:]} did not start: {_why_it_ended(trace)}"
    elif not offers:
        server.stopped = f"T{name[1:]} offers no tools, so there is nothing to hunt."
    for place, each in enumerate(heard.tools or (), 1):
        if not _name_of(each):
            shown = trace.scrubber.text(excerpt(json_text(each), 100))
            text = f"tool {place} in the list of {name} has no name, so it was not tested: {shown}"
            server.gaps.append(Gap("tool-not-working", text, f"#{place}"))
    if not heard.has_listed_all:
        text = f"the list of tools of {name} goes round in a circle, or past {MOST_PAGES} pages. The rest is unseen."
        server.gaps.append(Gap("tool-not-working", text, "tools/list"))
    return server


def learn(server: Server, tool: str, cancelled: Event | None = None) -> Learnt:
    """In a world of its own, so that the call is the same whichever other tools are hunted."""
    experiment, command = server.experiment, _command_of(server.experiment)
    variables = Variables(command.launch.command, command.launch.env)
    client, limits = (
        replace(_client_of(experiment), tool=tool),
        Limits(experiment.timeout or TOOL_SECONDS, MOST_CALLS),
    )
    tries = 0
    for _ in range(MOST_STARTS):
        forking = Forking(server.recipe) if server.recipe else None
        trace, heard = _run(_with(experiment, client, variables.made_up), limits, forking, cancelled)
        own = [each for each in heard.history if each.tool == tool]
        tries += len(own)
        if (recipe := heard.engine and heard.engine.recipe(tool, heard.history)) or not heard.engine:
            break
        if heard.unanswered and heard.unanswered.tool != tool:  # one that was only meant to help
            others = (each for each in client.offers if each.name != heard.unanswered.tool)
            client = replace(client, offers=tuple(others))
            continue
        said = "\n".join([*(json_text(each.result) for each in own[-1:]), ending_of(trace).errors])
        is_about_a_key = not any(each.behind for each in own) or any(
            call.status in (401, 403) for each in own for call in each.behind
        )
        if not (variables.learn_from(said) or (own and is_about_a_key and variables.guess_the_keys())):
            break
    learnt = Learnt(ToolTried(tool, False, tries), variables=variables.made_up)
    name = f"the MCP server `{excerpt(command.shown().line(), 80)}`"
    learnt.notes = _notes(variables.made_up if recipe else {}, heard, trace, name)
    if recipe:
        *before, last = recipe.steps
        learnt.client = replace(client, recipe=recipe)
        arguments = trace.scrubber.by_value(json_text(trace.scrubber.by_name(last.arguments)))
        operations = tuple(dict.fromkeys(trace[call.number - 1].operation for call in last.behind))
        learnt.tool = ToolTried(tool, True, tries, arguments, tuple(each.tool for each in before), operations)
        return learnt
    ending, outcome = ending_of(trace), heard.engine and heard.engine.outcome(tool, heard.history)
    if (
        heard.unanswered
        and ending.stopped == "timeout"
        and not any(it.gap or it.fatal for it in ending.problems)
    ):
        trace.header.tool = ToolUse(tool, trace.scrubber.by_name(heard.unanswered.arguments))
        hung = Judgement.of("hung", f"gave no result within {limits.seconds:g} s")
        learnt.hang = finding_from(hung, (), trace, _with(experiment, client, {}))
        learnt.hang.confirmed = False
    if heard.unanswered or not outcome:
        outcome = Outcome(tool, tries, f"the server gave no result: {_why_it_ended(trace)}")
    problem = outcome.gap()
    learnt.gap = Gap(problem.code, trace.scrubber.text(problem.message), tool)
    return learnt


def with_one_tool(experiment: Experiment, globs: Sequence[str]) -> Experiment:
    """For `run` and `trials`: the call that a hunt makes of the one tool that is named."""
    with experiment.subject.repeatedly():
        server = meet(experiment.repeated(), Spread(fresh=True))
        if server.stopped:
            raise UsageError(server.stopped)
        if len(tools := server.matching(globs)) > 1:
            raise UsageError(f"name one tool with --tool: {excerpt(shlex.join(tools), 600)}")
        learnt = learn(server, tools[0])
    if learnt.gap:
        raise UsageError(f"{tools[0]} {learnt.hang.summary}." if learnt.hang else learnt.gap.text)
    return replace(learnt.within(server.experiment), world=experiment.world)


def _run(
    experiment: Experiment, limits: Limits, forking: Forking | None, cancelled: Event | None = None
) -> tuple[Trace, Heard]:
    def work(each: Experiment) -> tuple[Trace, Heard]:
        client = replace(_client_of(each), heard=(heard := Heard()))
        return _with(each, client, {}).run((), limits, cancelled), heard

    return carried_out(work, experiment, forking)


def _command_of(experiment: Experiment) -> Command:
    assert isinstance(experiment.subject, Command)
    return experiment.subject


def _client_of(experiment: Experiment) -> McpClient:
    client = _command_of(experiment).client
    assert client
    return client


def _with(experiment: Experiment, client: McpClient, variables: dict[str, str]) -> Experiment:
    command = _command_of(experiment)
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


def _notes(made_up: dict[str, str], heard: Heard, trace: Trace, name: str) -> list[Note]:
    notes = [
        Note(
            "made-up-variable",
            f"{each} is not set, so the server got a dummy. --env {each}=VALUE gives another.",
        )
        for each in made_up
    ]
    if heard.rubbish:
        text = f"{name} prints what is no message, which breaks strict clients. Log to stderr: "
        notes.append(Note("not-a-message", f'{text}"{trace.scrubber.text(heard.rubbish[0])}"'))
    return notes


def _why_it_ended(trace: Trace) -> str:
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
