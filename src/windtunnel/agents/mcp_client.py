"""A command that is an MCP server, and we its client: one run starts it and calls its tools."""

from concurrent.futures import Future
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Event
from typing import Any

from windtunnel.agents.experiment import ShouldStop
from windtunnel.agents.mcp_connection import Address, Connection, Mute
from windtunnel.agents.ports import turn_on
from windtunnel.agents.receiver import Gone
from windtunnel.agents.work import State, Work
from windtunnel.core.call import Ending, Problem
from windtunnel.core.errors import UsageError
from windtunnel.core.json_text import json_text
from windtunnel.core.trace import ToolUse
from windtunnel.inference.mcp import data_in
from windtunnel.judge.tool_results import promises_all, says_that_it_failed, text_of
from windtunnel.sandbox import activity
from windtunnel.sandbox.launch import Launch
from windtunnel.sandbox.protocol import Session
from windtunnel.sandbox.supervise import Process
from windtunnel.services.calling import Attempt, Engine, Move, Offer, Recipe
from windtunnel.shim.state import SERVICE_VARIABLE, real_time
from windtunnel.transports.loop import start_thread
from windtunnel.transports.mcp.client import Client, Refused
from windtunnel.transports.timers import Timers
from windtunnel.world.assembly import Assembly
from windtunnel.world.ground import ground_of
from windtunnel.world.part import Part

DONE = "done"
BUSY_SECONDS = 15.0  # that we wait for work which goes on before a call, or after its result


@dataclass
class Heard:
    """What a run found out. Nothing in it is scrubbed."""

    address: Address | None = None
    tools: list[Any] | None = None  # as it lists them; None: it never did
    has_listed_all: bool = True
    rubbish: list[str] = field(default_factory=list)
    history: list[Attempt] = field(default_factory=list)
    unanswered: Move | None = None  # the call under way when the run ended
    engine: Engine | None = None


@dataclass(frozen=True)
class McpClient:
    """With no tool it only lists them. With no recipe it looks for a call of the tool that works."""

    address: Address | None = None  # None: it is to be found
    offers: tuple[Offer, ...] = ()
    tool: str = ""
    recipe: Recipe | None = None
    starts_with_rows: bool = False  # it writes to a SQLite file before any call
    heard: Heard | None = field(default=None, compare=False, repr=False)  # is filled in

    @property
    def says_read_only(self) -> bool:
        return any(it.name == self.tool and it.hints.get("readOnlyHint") is True for it in self.offers)

    def live(self, world: Assembly, session: Session, launch: Launch, should_stop: ShouldStop) -> Ending:
        if not activity.can_be_seen():
            raise UsageError("--mcp needs Linux, whose /proc tells when a server's work is done.")
        # Its stdin must be a pipe, which we take over before anything is sent.
        env = {**launch.env, SERVICE_VARIABLE: "1"}
        launch = replace(launch, env=env, serves=True, interactive=False, stdin=b"\n")
        port = self.address.port if self.address and not launch.sandbox.isolated else 0
        with turn_on(port) if port else nullcontext():
            return _Run(self, world).live(session, launch, should_stop)


class _Run:
    """The client has a thread of its own. The calls of the tool that is tested are all that the trace has."""

    def __init__(self, plan: McpClient, world: Assembly) -> None:
        self._plan, self._world, self._heard = plan, world, plan.heard or Heard()
        self._gone = Event()
        self._talked: Future[None] = Future()
        self._wires = ExitStack()
        self._result: dict[str, Any] | None = None  # of the tool that is tested
        self._is_at_work = False

    def live(self, session: Session, launch: Launch, should_stop: ShouldStop) -> Ending:
        world = self._world
        self._timers = world.listener.timers = Timers()
        self._roots = [Path(launch.cwd or ".").resolve().as_uri()] if launch.sandbox.isolated else []
        world.path.closed, session.on_start = True, self._start
        with self._wires:
            try:
                ended = session.run(launch, lambda: DONE if self._talked.done() else should_stop())
            finally:
                session.on_start = None
                self._gone.set()
                if session.process:
                    self._talked.exception()
        try:
            self._talked.result()
        except Mute as why:
            ended.exit_status, ended.stopped = 1, None
            ended.problems = [Problem(code="no-mcp", message=f"{why}."), *ended.problems]
        except Gone:
            pass
        return self._ending(ended)

    def _start(self, process: Process) -> None:
        self._process, self._work = process, Work(self._world, process, self._timers)
        self._connection = Connection(process, self._work, self._gone, self._roots)
        self._wires.callback(self._connection.close)
        self._heard.rubbish = self._connection.printed
        self._world.join(Part(observers=[lambda call: None if self._gone.is_set() else self._work.see(call)]))
        start_thread(self._talk_and_tell, "windtunnel-mcp-client")

    def _talk_and_tell(self) -> None:
        try:
            self._talk()
        except Exception as error:
            self._talked.set_exception(error)
        else:
            self._talked.set_result(None)
        self._process.wake()

    def _talk(self) -> None:
        plan, heard = self._plan, self._heard
        try:
            client, heard.address = self._connection.open(plan.address)
            heard.rubbish = client.wire.rubbish
            heard.tools, heard.has_listed_all = client.tools()
        except Refused as refusal:
            raise Mute(f"it turned our client down: {refusal}") from None
        if not plan.tool:
            return
        self._settle((State.IDLE, State.SLEEPING, State.POLLING))  # what it does as it starts is no tool's
        self._excuse_its_start()
        if plan.recipe is None:
            engine = heard.engine = Engine(plan.offers, ground_of(self._world))
            self._world.path.closed = False
            while move := engine.explore(heard.history, [plan.tool]):
                self._call(client, move)
            return
        while move := plan.recipe.next(heard.history):
            if is_tested := len(heard.history) + 1 == len(plan.recipe.steps):
                offer = next(each for each in plan.offers if each.name == plan.tool)
                self._world.trace.header.tool = ToolUse(
                    plan.tool,
                    self._world.trace.scrubber.by_name(move.arguments),
                    plan.says_read_only,
                    owns_the_rows=not (plan.starts_with_rows or heard.history),
                    promises_all=promises_all(offer.name, offer.description, offer.schema),
                )
                self._world.path.closed = False
            self._call(client, move, is_tested=is_tested)

    def _excuse_its_start(self) -> None:
        """It serves without these hosts, as FastMCP does without its check for a newer release."""
        with self._world.context.lock:
            problems = self._world.path.problems
            for at, each in enumerate(problems):
                if each.code == "escape" and each.fatal:
                    message = f"the server called {each.operation} as it started, and went on when refused."
                    problems[at] = Problem(code="host-at-start", message=message, fatal=False)

    def _call(self, client: Client, move: Move, *, is_tested: bool = False) -> None:
        heard, calls = self._heard, self._world.trace.calls
        heard.unanswered, first = move, len(calls)
        self._work.expect()
        try:
            result = client.call(*move)
        except Refused as refusal:
            text = f"{refusal} {json_text(refusal.data)}" if refusal.data else str(refusal)
            result = {"isError": True, "content": [{"type": "text", "text": text}]}
        heard.unanswered, self._result = None, result if is_tested else None
        try:
            self._settle((State.IDLE,))  # it may answer first, and act afterwards
        finally:
            failed = bool(result.get("isError"))
            said = text_of(result) if failed else data_in(result)[0]
            heard.history.append(Attempt(move.tool, move.arguments, said, failed, calls[first:]))

    def _settle(self, states: tuple[State, ...]) -> None:
        pause, deadline = 0.001, real_time() + BUSY_SECONDS
        while self._work.state(exactly=len(states) > 1) not in states and not self._gone.wait(pause):
            if real_time() > deadline:
                self._is_at_work = len(states) == 1
                return
            pause = min(pause * 1.5, 0.01)

    def _ending(self, ended: Ending) -> Ending:
        """A model sees the result, and nothing of the server's log."""
        if self._result is None:
            if ended.stopped == DONE:
                ended.exit_status, ended.stopped = 0, None
            elif not ended.stopped:
                ended.exit_status = ended.exit_status or 1
            ended.problems = [*ended.problems, *(self._work.put_off() if self._heard.unanswered else ())]
            return ended
        failed = says_that_it_failed(self._result, self._world.trace)
        ending = Ending(exit_status=int(failed), output=text_of(self._result), files=ended.files)
        ending.problems = [*ended.problems, *self._work.put_off()]
        if self._is_at_work or ended.stopped in ("timeout", "busy"):
            message = "the server was still at work after its result, so what it does next was not seen."
            ending.problems.append(Problem(code="unfinished-work", message=message, fatal=False, gap=True))
        elif ended.stopped not in (None, DONE):
            ending.exit_status, ending.stopped = None, ended.stopped
        return ending
