"""Run the agent, give its world what it missed, and run it again, until it misses nothing new."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from windtunnel.agents.command import Command
from windtunnel.agents.experiment import Experiment
from windtunnel.agents.watchdog import Limits
from windtunnel.core.errors import UsageError
from windtunnel.core.hosts import Host
from windtunnel.core.request import Request
from windtunnel.core.settings import Section
from windtunnel.experiments.baseline import why_it_failed
from windtunnel.experiments.discovery.files import about_files, outputs_of
from windtunnel.experiments.discovery.hosts import Hosts
from windtunnel.experiments.discovery.model import Model
from windtunnel.experiments.discovery.ports import Ports
from windtunnel.experiments.discovery.proposal import Proposal, Seen, Table, settings_of
from windtunnel.experiments.discovery.records import Records
from windtunnel.experiments.discovery.variables import Variables
from windtunnel.experiments.gaps import gaps_in
from windtunnel.experiments.pool import BASELINE_SECONDS
from windtunnel.world.assembly import Assembly
from windtunnel.world.options import WorldOptions
from windtunnel.world.part import Part
from windtunnel.world.specs import with_specs

MOST_RUNS = 30
MOST_STOPPED = 2  # runs that do not end by themselves, each of which may take minutes
MOST_CALLS = 5000  # in a run: a fixed reply may keep a loop going for ever


@dataclass(frozen=True)
class Discovery:
    proposal: Proposal
    variables: dict[str, str]  # made up, for the task
    outputs: list[str]
    has_a_model: bool
    runs: int
    is_ready: bool  # the agent ran to its end in the proposed world


def discover(experiment: Experiment, on_run: Callable[[int], None] = lambda number: None) -> Discovery:
    """Every run has the guards of a hunt's, and no host is live."""
    with experiment.subject.repeatedly():
        return _Explorer(experiment.repeated(), on_run).explore()


class _Explorer:
    def __init__(self, experiment: Experiment, on_run: Callable[[int], None]) -> None:
        assert isinstance(experiment.subject, Command)
        self._experiment, self._command, self._on_run = experiment, experiment.subject, on_run
        self._runs = 0
        self._described = with_specs(Section({}), experiment.world.specs).values
        self._model, self._ports, self._records = Model(), Ports(), Records(_loads)
        self._hosts = Hosts(self._described)
        self._variables = Variables(self._command.launch.command, self._command.launch.env)

    def explore(self) -> Discovery:
        is_learning, stopped = True, 0
        while is_learning and self._runs < MOST_RUNS and stopped < MOST_STOPPED:
            seen = self._run(exploring=True)
            stopped += bool(seen.ending.stopped)
            is_learning = self._learn(seen)
        files, outputs = about_files(seen), outputs_of(seen)
        # What we played ourselves is not in the file, so see that the file alone will do.
        if (is_learning or self._model.hosts) and not (self._ports.has_unanswered or seen.ending.stopped):
            seen = self._run(exploring=False)
        proposal = self._proposal()
        proposal.add(files)
        proposal.to_do += _left_over(seen)
        if is_learning:
            proposal.to_do.append(f"The agent was still finding new things after {self._runs} runs.")
        is_ready = bool(seen.trace) and not (seen.failure or self._ports.has_unanswered)
        is_unplayed = any(each.code == "model-not-live" for each in seen.ending.problems)
        has_a_model = bool(self._model.hosts) or (is_unplayed and not self._experiment.world.model.auto)
        return Discovery(proposal, self._variables.made_up, outputs, has_a_model, self._runs, is_ready)

    def _learn(self, seen: Seen) -> bool:
        self._model.learn(seen)
        is_new = self._ports.learn(seen) | self._hosts.learn(seen) | self._records.learn(seen)
        variables = {**self._variables.made_up, **self._command.launch.env}
        is_new |= self._ports.try_a_database(variables, self._prepare)
        # Its error may be only the echo of what we have just mended.
        return is_new or self._variables.learn(seen) or self._hosts.guess(seen) or self._variables.guess(seen)

    def _prepare(self, database: Table) -> None:
        world = replace(self._experiment.world, file=Section(settings_of([database])))
        replace(self._experiment, world=world).prepare_databases()

    def _proposal(self) -> Proposal:
        whole = Proposal([Table(("services", name), table) for name, table in self._described.items()])
        whole.found += [
            (table["openapi"], f"a spec: the service {name}") for name, table in self._described.items()
        ]
        for each in (self._model, self._records, self._ports, self._hosts, self._variables):
            whole.add(each.proposal())
        return whole

    def _run(self, *, exploring: bool) -> Seen:
        self._runs += 1
        self._on_run(self._runs)
        launch, settings = self._command.launch, settings_of(self._proposal().tables)
        if not self._ports.has_a_database:
            settings.pop("databases", None)
        experiment = replace(
            self._experiment,
            subject=replace(
                self._command, launch=replace(launch, env={**self._variables.made_up, **launch.env})
            ),
            world=replace(
                self._experiment.world,
                file=Section(settings),
                specs=(),
            ),
        )
        world = experiment.prepare()
        sent: dict[str, list[Request]] = {}

        def hear(request: Request) -> None:
            sent.setdefault(f"{request.method} {request.authority}{request.path}", []).append(request)

        world.join(Part(sinks=[hear]))
        if exploring:
            world.join(self._ports.part())
        listener = world.listener
        trace = experiment.run_in(world, Limits(experiment.timeout or BASELINE_SECONDS, MOST_CALLS))
        requests = {call.number: sent[call.target].pop(0) for call in world.trace if sent.get(call.target)}
        refused = [Host(*place) for place in sorted(listener.refused)]
        for problem in trace.fatal_problems():
            if problem.code == "escape" and problem.call is None:
                with suppress(UsageError):
                    refused.append(Host.parse(problem.operation))
        # A probe takes its port on every host, and these two are the web's.
        refused = [
            host for host in refused if host.port and (host.port not in (80, 443) or host.name == "127.0.0.1")
        ]
        return Seen(trace, requests, refused, why_it_failed(trace, experiment.criteria))


def _loads(settings: dict[str, Any]) -> bool:
    try:
        Assembly(WorldOptions(file=Section(settings))).close()
    except UsageError:
        return False
    return True


def _left_over(seen: Seen) -> list[str]:
    if seen.failure:
        hints = [each.message for each in seen.ending.problems if each.code == "hidden-file"]
        return [f"The agent still fails, so it may reach more than is listed: {seen.failure}", *hints]
    if not seen.trace:
        return ["The agent made no call that windtunnel saw, so a hunt has nothing to break."]
    return [gap.text for gap in gaps_in([seen.trace])]
