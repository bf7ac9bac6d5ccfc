"""An agent that is a service: a command that listens, is sent its work, and is stopped once that is done."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from queue import SimpleQueue
from typing import TypeVar

from windtunnel.agents.command import Command
from windtunnel.agents.deliver import Answer, Sender, answered
from windtunnel.agents.experiment import ShouldStop
from windtunnel.agents.kept_work import after_a_further_start, left_undone
from windtunnel.agents.lives import Lives
from windtunnel.agents.ports import turn_on
from windtunnel.agents.receiver import Gone, NotListening, Receiver
from windtunnel.agents.webhooks import Signer
from windtunnel.core.call import Ending
from windtunnel.core.delivery import Delivery
from windtunnel.core.errors import UsageError
from windtunnel.core.stderr import last_error
from windtunnel.core.wording import last_words
from windtunnel.sandbox import activity
from windtunnel.sandbox.launch import Launch
from windtunnel.sandbox.protocol import Session, agent_environment
from windtunnel.sandbox.supervise import Process
from windtunnel.secrets.environment import project_variables
from windtunnel.shim.state import SERVICE_VARIABLE
from windtunnel.transports.loop import start_thread
from windtunnel.transports.timers import Timers
from windtunnel.world.assembly import Assembly

T = TypeVar("T")
DONE = "done"  # why a service is stopped when all went well


@dataclass(frozen=True, kw_only=True)
class Service(Command):
    deliveries: tuple[Delivery, ...]

    def _live(self, world: Assembly, session: Session, launch: Launch, should_stop: ShouldStop) -> Ending:
        if not activity.can_be_seen():
            raise UsageError("--deliver needs Linux, whose /proc tells when a service's work is done.")
        with ExitStack() as stack:
            for port in () if launch.sandbox.isolated else sorted({each.port for each in self.deliveries}):
                stack.enter_context(turn_on(port))
            signer = Signer(world, _variables_of(launch, world))
            run = _Run(world, session, signer.prepare(self.deliveries), signer)
            launch = replace(launch, env={**signer.given, **launch.env, SERVICE_VARIABLE: "1"}, serves=True)
            return run.live(launch, should_stop, restart=self.restart)


def _variables_of(launch: Launch, world: Assembly) -> dict[str, str]:
    """As the agent sees them: its environment, and what it may load from a file such as .env."""
    vault = world.listener.vault
    environment = agent_environment(world.listener, launch.env, isolated=launch.sandbox.isolated)
    in_files = {name: value for name, value in project_variables().items() if name not in environment}
    return {name: vault.disguise(name, value) for name, value in in_files.items()} | environment


class _Run:
    """The sender has a thread of its own, and outlasts a crash. This thread watches each life's process."""

    def __init__(self, world: Assembly, session: Session, deliveries: list[Delivery], signer: Signer) -> None:
        self._signer = signer
        self._world, self._session, self._deliveries = world, session, deliveries
        self._lives = Lives(world, session)
        self._started: SimpleQueue[Receiver | None] = SimpleQueue()  # None: there will be no other life
        self._receiver: Receiver | None = None  # of the latest life
        self._served: Receiver | None = None  # the one that the sender is with
        self._sent: Future[None] = Future()
        self._further_start: int | None = None  # the number of restarts before it
        session.on_start = self._start

    def live(self, launch: Launch, should_stop: ShouldStop, *, restart: bool) -> Ending:
        def life() -> Ending:
            self._world.listener.timers = Timers(self._world.listener.timers)
            try:
                return self._session.run(launch, lambda: DONE if self._sent.done() else should_stop())
            finally:
                if self._receiver:
                    self._receiver.gone.set()

        start_thread(self._send_all, "windtunnel-sender")
        try:
            ending = self._lives.live(life, after_failure=restart)
        finally:
            self._session.on_start = None
            self._started.put(None)
            self._sent.exception()
        with suppress(Gone, NotListening):
            self._sent.result()
        return self._ending(ending)

    def _start(self, process: Process) -> None:
        self._lives.hold(process)
        timers = self._world.listener.timers
        assert timers
        self._receiver = Receiver(self._world, process, timers, lambda: self._lives.crashed)
        self._started.put(self._receiver)

    def _send_all(self) -> None:
        try:
            self._with_a_life(lambda _: None)
            Sender(
                self._world,
                lambda delivery: self._with_a_life(lambda it: self._send(delivery, it)),
                lambda: self._with_a_life(Receiver.settle),
                lambda: self._with_a_life(Receiver.pause),
            ).deliver(self._deliveries)
            self._with_a_life(self._see_what_it_kept)
        except Exception as error:
            self._sent.set_exception(error)
        else:
            self._sent.set_result(None)
        if self._receiver:
            self._receiver.wake()

    def _see_what_it_kept(self, receiver: Receiver) -> None:
        """Acknowledged work that failed is not lost if the next start takes it up."""
        world, work = self._world, receiver.work
        if (
            self._further_start is None
            and left_undone(world.trace)
            and not (work.still_trying or work.put_off())
        ):
            self._further_start = len(world.path.restarts)
            self._lives.crash()
        if self._further_start is not None:
            receiver.settle()

    def _send(self, delivery: Delivery, receiver: Receiver) -> Answer:
        return self._signer.send(delivery, receiver.send, time.time() + self._world.path.waits.skipped)

    def _with_a_life(self, act: Callable[[Receiver], T]) -> T:
        """The present one, or else the next, once that listens."""
        while True:
            is_new = self._served is None
            if (receiver := self._served or self._started.get()) is None:
                raise Gone
            try:
                for delivery in self._deliveries if is_new else ():
                    receiver.await_port(delivery.port)
                if is_new and self._world.path.restarts:
                    receiver.work.expect()  # it may take up what it had kept
                self._served = receiver
                return act(receiver)
            except Gone:
                self._served = None

    def _ending(self, ended: Ending) -> Ending:
        assert self._receiver
        calls, work = self._world.trace.calls, self._receiver.work
        restarts, kept = self._world.path.restarts, work.still_trying
        if self._further_start is not None and len(restarts) > self._further_start:
            kept = after_a_further_start(self._world.trace, restarts, ended) or kept
        log = ended.output + ended.errors
        sent = {call.delivery for call in calls if call.delivery}
        if not sent and ended.stopped != "interrupt" and not any(call.fault for call in calls):
            raise UsageError(self._why_nothing_was_sent(ended))
        ending = answered(calls, log)
        ending.problems, ending.files = [*ended.problems, *work.put_off()], ended.files
        if ended.stopped not in (None, DONE):
            ending.exit_status, ending.stopped = None, ended.stopped
        elif len(sent) < len(self._deliveries):  # it ended, and their senders will try again
            ending.exit_status = ended.exit_status or 1
        elif kept:
            ending.exit_status = 1
            ending.errors += f"\nit has kept the work, and still tries {kept.operation}\n"
        return ending

    def _why_nothing_was_sent(self, ended: Ending) -> str:
        assert self._receiver
        ports = self._receiver.ports
        port = next(
            (each.port for each in self._deliveries if each.port not in ports), self._deliveries[0].port
        )
        words = last_error(ended.errors, 300) or last_words(ended.errors or ended.output, 300)
        said = f'Its last words: "{words}"' if words else "It printed nothing."
        if not ended.stopped:
            return (
                f"the service exited {ended.exit_status} before it listened on port {port}. "
                f"--deliver needs a command that serves in the foreground. {said}"
            )
        if ports:
            others = ", ".join(map(str, sorted(ports)))
            return f"the service listens on port {others}, not on {port}. Give --deliver that port. {said}"
        return f"the service never listened on port {port}. Check the command, and --deliver's port. {said}"
