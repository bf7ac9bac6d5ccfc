"""The hunt of an MCP server: a hunt for each of its tools, side by side, and one result."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass, replace
from threading import Event
from typing import Any, TypeVar
from urllib.parse import quote

from windtunnel.agents.experiment import Experiment
from windtunnel.core.errors import UsageError, suggest
from windtunnel.core.wording import count
from windtunnel.experiments.hunt import Progress, Search, hunt_within_a_job
from windtunnel.experiments.mcp_server import Server, meet
from windtunnel.experiments.mcp_tools import Learnt, learn, not_working
from windtunnel.experiments.results import Finding, HuntResult, Note, ToolTried
from windtunnel.experiments.scope import Scope
from windtunnel.judge.codes import Verdict
from windtunnel.services.calling import Remedy
from windtunnel.workers.spread import LOST, Spread, Workers

T = TypeVar("T")


@dataclass(frozen=True)
class _Work:
    """Given a tool's name, it makes that work. Given what it learnt, it hunts it."""

    server: Server
    search: Search

    def __call__(self, task: str | Learnt, cancelled: Event) -> Learnt | HuntResult:
        if isinstance(task, str):
            return learn(self.server, task, cancelled)

        def go_on(*_: object) -> None:
            if cancelled.is_set():
                raise KeyboardInterrupt

        name, spread = task.tool.name, self.search.spread
        if path := spread.resume:
            spread = replace(
                spread, resume=path.with_name(f"{path.stem}.{quote(name, safe='')}{path.suffix}")
            )
        search = replace(self.search, spread=spread, name=f"{self.search.name} {name}", alone=False)
        return hunt_within_a_job(task.within(self.server.experiment), search, go_on)


def hunt_tools(
    experiment: Experiment, search: Search, globs: Sequence[str] = (), progress: Progress = lambda *_: None
) -> HuntResult:
    """On Ctrl-C, gives what it has."""
    start, result = time.monotonic(), HuntResult(strict=experiment.criteria.strict)
    with experiment.subject.repeatedly():
        try:
            _hunt(experiment.repeated(), search, globs, result, progress)
        except KeyboardInterrupt:
            result.interrupted = True
    for listed in (result.findings, result.what_if):
        listed.sort(key=lambda finding: (finding.what_if, finding.verdict.severity))
    result.notes = [*dict.fromkeys(result.notes)]
    result.unseen = [*dict.fromkeys(result.unseen)]
    result.untried = [*dict.fromkeys(result.untried)]
    result.seconds = time.monotonic() - start
    return result


def _hunt(
    experiment: Experiment, search: Search, globs: Sequence[str], result: HuntResult, progress: Progress
) -> None:
    server = meet(experiment, search.spread)
    result.notes, result.unseen = [*server.notes], [*server.gaps]
    if server.stopped:
        result.stopped, result.baseline_failed = server.stopped, not server.has_started
        return
    result.baselines, names = [server.trace], server.matching(globs)
    if others := len(server.tools) - len(names):
        result.untried.append(Note("other-tools", f"{count(others, 'other tool')} (--tool)"))
    spread = replace(search.spread, recipe=server.recipe, fresh=search.spread.fresh or not server.recipe)
    # With few tools, it is the runs of each that go side by side.
    apart = not spread.is_remote and len(names) > (spread.jobs or 1)
    work = _Work(server, replace(search, spread=replace(spread, jobs=1) if apart else spread))
    experiment.prepare_databases()
    with Workers(work, Spread(jobs=spread.jobs if apart else 1)) as workers:
        by_name = dict(_as_they_end(workers, names))
        learnt = [by_name[name] or _lost(name) for name in names]
        for each in learnt:
            result.tools.append(each.tool)
            result.notes += (note for note in each.notes if not _is_told(note, result))
            result.unseen += filter(None, [each.gap])
            result.findings += filter(None, [each.hang])
        chosen = _with_calls_to_break(learnt, search, result)
        progress(result, len(chosen))
        parts: dict[str, HuntResult] = {}
        so_far = HuntResult(result.baselines[:], findings=result.findings[:], tools=result.tools)
        try:
            for each, part in _as_they_end(workers, chosen):
                parts[each.tool.name] = part or HuntResult(stopped=LOST)
                _add(parts[each.tool.name], each.tool, so_far)
                if so_far.interrupted:
                    return
                progress(so_far, len(chosen) - len(parts))
        finally:  # in the server's order, whichever ended first
            for tool in (each for each in result.tools if each.name in parts):
                _add(parts[tool.name], tool, result)
    if not (any(each.operations for each in result.tools) or result.unseen or result.findings):
        result.stopped = (
            "No tool made a call that reached the world, so there is nothing to break. "
            "Does this server call a service over the network?"
        )


def _as_they_end(workers: Workers, tasks: Sequence[T]) -> Iterator[tuple[T, Any]]:
    batches = [workers.submit([task]) for task in tasks]
    futures = {each.future: each for each in batches if each.future}
    for batch in map(futures.__getitem__, as_completed(futures)) if futures else batches:
        yield batch.tasks[0], workers.results(batch)[0]


def _lost(name: str) -> Learnt:
    return Learnt(ToolTried(name, False, 0), gap=not_working(name, LOST, Remedy.NONE))


def _is_told(note: Note, result: HuntResult) -> bool:
    return any(it == note or it.code == note.code == "not-a-message" for it in result.notes)


def _with_calls_to_break(learnt: list[Learnt], search: Search, result: HuntResult) -> list[Learnt]:
    calling = [each for each in learnt if each.tool.operations or each.is_suspect]
    operations = {name for each in calling for name in each.tool.operations}
    unmatched = [glob for glob in search.only if not any(map(Scope([glob]).has, operations))]
    texts = [
        f"--only {glob!r} matches no call that a tool made. {suggest(glob, operations)}" for glob in unmatched
    ]
    if texts and len(texts) == len(search.only) and search.alone:
        raise UsageError(texts[0])
    result.notes += (Note("unmatched-only", text) for text in texts)
    return [
        each for each in calling if not search.only or any(map(Scope(search.only).has, each.tool.operations))
    ]


def _add(part: HuntResult, tool: ToolTried, whole: HuntResult) -> None:
    def is_news(finding: Finding) -> bool:
        """A host is no escape of the server's if we named it, and is told of once if every tool meets it."""
        if finding.verdict != Verdict.ESCAPE:
            return True
        told = (each.about for each in whole.findings if each.verdict == Verdict.ESCAPE)
        return finding.about not in told and finding.about.partition(":")[0] not in tool.arguments

    def named(text: str) -> str:
        return f"in the tool {tool.name}, {text}"

    whole.findings += [*filter(is_news, part.findings)]
    whole.what_if += part.what_if
    whole.unverified += part.unverified
    whole.inconclusive += part.inconclusive
    whole.attempts += part.attempts
    whole.baselines += part.baselines
    whole.interrupted |= part.interrupted
    whole.unseen += (it if it.code == "narrowed" else it._replace(text=named(it.text)) for it in part.unseen)
    whole.untried += (
        it._replace(text=named(it.text)) if it.code == "plans-left" else it for it in part.untried
    )
    for note in part.notes:
        if note.code != "unmatched-only":
            whole.notes.append(note._replace(text=f"{tool.name}: {note.text}") if note.about else note)
    # One that calls only a model has nothing to break, unless that is asked for.
    if part.stopped and (part.baseline_failed or not part.baselines):
        why = f"{part.stopped[0].lower()}{part.stopped[1:]}"
        whole.unseen.append(not_working(tool.name, why, Remedy.NONE))
    elif part.stopped and part.baselines[0]:
        whole.untried.append(Note("model-faults", "faults on model calls (--model-faults)"))
