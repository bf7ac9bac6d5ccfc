"""Finding a call of an MCP server's tool that works."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from threading import Event

from windtunnel.agents.experiment import Experiment
from windtunnel.agents.mcp_client import Heard, McpClient
from windtunnel.agents.watchdog import Limits
from windtunnel.core.errors import UsageError
from windtunnel.core.json_text import json_text
from windtunnel.core.trace import ToolUse
from windtunnel.core.wording import excerpt
from windtunnel.experiments.discovery.variables import Variables
from windtunnel.experiments.mcp_server import (
    MOST_CALLS,
    MOST_STARTS,
    Server,
    client_of,
    command_of,
    meet,
    notes_on,
    run_and_hear,
    why_it_ended,
    with_client,
)
from windtunnel.experiments.results import Finding, Gap, Note, ToolTried
from windtunnel.experiments.run import finding_from
from windtunnel.judge.judgement import Judgement, ending_of
from windtunnel.judge.trace import Trace
from windtunnel.sandbox.recipe import Forking
from windtunnel.services.calling import Attempt, Outcome, Recipe, Remedy
from windtunnel.workers.spread import Spread

TOOL_SECONDS = 45  # for a start and the calls that make one tool work


@dataclass
class Learnt:
    tool: ToolTried
    client: McpClient | None = None  # that makes its call: one that works, or hangs
    variables: dict[str, str] = field(default_factory=dict)  # made up for it alone
    notes: list[Note] = field(default_factory=list)
    gap: Gap | None = None
    hang: Finding | None = None
    is_suspect: bool = False  # it says that it only reads, and rows of a SQLite file changed

    def within(self, experiment: Experiment) -> Experiment:
        assert self.client
        limited = replace(experiment, timeout=experiment.timeout or TOOL_SECONDS) if self.hang else experiment
        return with_client(limited, self.client, self.variables)


def not_working(tool: str, why: str, remedy: Remedy = Remedy.ARGUMENTS) -> Gap:
    problem = Outcome(tool, 0, why, remedy).gap()
    return Gap(problem.code, problem.message, tool)


def learn(server: Server, tool: str, cancelled: Event | None = None) -> Learnt:
    """In a world of its own, so that the call is the same whichever other tools are hunted."""
    experiment, launch = server.experiment, command_of(server.experiment).launch
    variables, client = Variables(launch.command, launch.env), replace(client_of(experiment), tool=tool)
    limits, tries = Limits(experiment.timeout or TOOL_SECONDS, MOST_CALLS), 0
    for _ in range(MOST_STARTS):
        forking = Forking(server.recipe) if server.recipe else None
        trying = with_client(experiment, client, variables.made_up)
        trace, heard = run_and_hear(trying, limits, forking, cancelled)
        own = [each for each in heard.history if each.tool == tool]
        tries += len(own)
        if (recipe := heard.engine and heard.engine.recipe(tool, heard.history)) or not heard.engine:
            break
        if heard.unanswered and heard.unanswered.tool != tool:  # one that was only meant to help
            others = (each for each in client.offers if each.name != heard.unanswered.tool)
            client = replace(client, offers=tuple(others))
        elif not _learn_a_variable(variables, own, trace):
            break
    learnt = Learnt(ToolTried(tool, False, tries), variables=variables.made_up)
    learnt.notes = notes_on(variables.made_up if recipe else {}, heard, trace, server.name)
    if recipe:
        _take(learnt, replace(client, recipe=recipe), trace, server)
    elif heard.engine and not heard.unanswered:
        outcome = heard.engine.outcome(tool, heard.history)
        learnt.gap = not_working(tool, trace.scrubber.text(outcome.why_not), outcome.remedy)
    else:
        learnt.gap = not_working(tool, f"the server gave no result: {why_it_ended(trace)}")
        _see_if_it_hangs(learnt, client, trace, heard, experiment)
    return learnt


def _learn_a_variable(variables: Variables, own: list[Attempt], trace: Trace) -> bool:
    said = "\n".join([*(json_text(each.result) for each in own[-1:]), ending_of(trace).errors])
    behind = [call for each in own for call in each.behind]
    may_lack_a_key = bool(own) and (not behind or any(call.status in (401, 403) for call in behind))
    return variables.learn_from(said) or (may_lack_a_key and variables.guess_the_keys())


def _take(learnt: Learnt, client: McpClient, trace: Trace, server: Server) -> None:
    assert client.recipe
    *before, last = client.recipe.steps
    ending, at_start = ending_of(trace), ending_of(server.trace)
    known = {(each.code, each.operation) for each in at_start.problems}
    # With no call there is no hunt, which would find out that the world has failed it.
    for problem in () if last.behind else ending.problems:
        is_unseen = problem.gap and problem.code != "output-not-compared"
        if (
            (problem.fatal or is_unseen)
            and not problem.call
            and (problem.code, problem.operation) not in known
        ):
            learnt.gap = not_working(client.tool, problem.message, Remedy.NONE)
            return
    learnt.client, learnt.is_suspect = client, client.says_read_only and bool(ending.rows)
    learnt.tool = learnt.tool._replace(
        works=True,
        arguments=trace.scrubber.by_value(json_text(trace.scrubber.by_name(last.arguments))),
        after=tuple(each.tool for each in before),
        operations=tuple(dict.fromkeys(trace[call.number - 1].operation for call in last.behind)),
    )


def _see_if_it_hangs(
    learnt: Learnt, client: McpClient, trace: Trace, heard: Heard, experiment: Experiment
) -> None:
    """Not if it is known to sleep, or the world failed it."""
    ending, move = ending_of(trace), heard.unanswered
    if not move or ending.stopped != "timeout" or any(each.gap or each.fatal for each in ending.problems):
        return
    learnt.client = replace(client, recipe=Recipe((*heard.history, Attempt(*move, None))))
    trace.header.tool = ToolUse(client.tool, trace.scrubber.by_name(move.arguments))
    hung = Judgement.of("hung", f"gave no result within {experiment.timeout or TOOL_SECONDS:g} s")
    learnt.hang = finding_from(hung, (), trace, learnt.within(experiment))
    learnt.hang.confirmed = False


def with_one_tool(experiment: Experiment, globs: Sequence[str]) -> Experiment:
    """For `run` and `trials`: the call that a hunt makes of the one tool that is named."""
    with experiment.subject.repeatedly():
        server = meet(experiment.repeated(), Spread(fresh=True))
        if server.stopped:
            raise UsageError(server.stopped)
        if len(tools := server.matching(globs)) > 1:
            raise UsageError(f"name one tool with --tool: {excerpt(shlex.join(tools), 600)}")
        learnt = learn(server, tools[0])
    if learnt.gap and not learnt.client:
        raise UsageError(learnt.gap.text)
    return replace(learnt.within(server.experiment), world=experiment.world)
