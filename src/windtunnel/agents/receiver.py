"""One life of a command that is a service, as its sender sees it."""

import http.client
import socket
from collections.abc import Callable
from threading import Event

from windtunnel.agents.deliver import Answer
from windtunnel.agents.work import State, Work
from windtunnel.core.delivery import Delivery
from windtunnel.core.limits import MAX_BODY_BYTES
from windtunnel.core.reply import Reply
from windtunnel.sandbox.supervise import Process
from windtunnel.shim.state import real_time
from windtunnel.transports.loop import start_thread
from windtunnel.transports.timers import Timers
from windtunnel.world.assembly import Assembly
from windtunnel.world.hold import Hold
from windtunnel.world.part import Part

FIRST_LOOK, LAST_LOOK = 0.001, 0.01  # seconds between two looks
LATENESS = 0.05  # the share of a wait by which its end may be seen late
BUSY_LOOKS = 20  # in a row: more than a timer's tick explains
# Seconds of doing nothing, after which a port is not going to open: with another one open, and without.
WRONG_PORT, NO_PORT = 3.0, 10.0
# Seconds that a race waits for a handler that sleeps or is in a call: it may want the other's lock.
FIRST_PATIENCE, LATER_PATIENCE = 1.0, 0.05


class Gone(Exception):
    """The service has ended."""


class NotListening(Exception):
    """It rests, and its port is shut."""


class Receiver:
    def __init__(
        self, world: Assembly, process: Process, timers: Timers, is_killed: Callable[[], bool]
    ) -> None:
        self.work = Work(world, process, timers)
        self.ports: dict[int, str] = {}  # on which it listens, with their addresses
        self.gone = Event()
        self._process, self._is_killed = process, is_killed
        self._path = world.path
        self._race: Hold | None = None
        self.wake = process.wake
        self._patience = FIRST_PATIENCE
        world.join(Part(observers=[lambda call: None if self.gone.is_set() else self.work.see(call)]))

    def await_port(self, port: int) -> None:
        """Only a port of the service's own counts, so nothing is ever sent to another program."""
        since, busy_looks = real_time(), 0

        def is_open() -> bool:
            nonlocal since, busy_looks
            if (state := self.work.state(exactly=True)) == State.WORKING:
                busy_looks += 1
                since = real_time() if busy_looks > BUSY_LOOKS else since
                return False
            if state == State.CALLING and real_time() - since < FIRST_PATIENCE:
                return False  # a poll that begins with a call has yet to show where it rests
            self.ports, busy_looks = self.work.listening(), 0
            if port not in self.ports and real_time() - since > (WRONG_PORT if self.ports else NO_PORT):
                raise NotListening
            return port in self.ports

        if port not in self.ports:
            self._until(is_open)

    def send(self, delivery: Delivery) -> Answer:
        self.await_port(delivery.port)
        self.work.expect()
        address, answer = self.ports[delivery.port], Answer()
        link = http.client.HTTPConnection("127.0.0.1", delivery.port)
        try:
            link.sock = self._process.new_socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
            link.sock.connect((address, delivery.port))
            link.request(delivery.method, delivery.path, delivery.body or None, dict(delivery.headers))
        except OSError:
            if link.sock is None:
                raise Gone from None
        start_thread(lambda: answer.set_result(_answer_on(link)), "windtunnel-delivery")
        return answer

    def settle(self) -> None:
        self._until(lambda: self.work.state() == State.IDLE)
        self._patience = FIRST_PATIENCE

    def pause(self) -> None:
        began: dict[State, float] = {}
        hold = self._path.hold
        is_alone = hold is not self._race  # the first pause of a race

        def can_do_no_more() -> bool:
            state = self.work.state(exactly=True)
            if state != State.CALLING:  # only one long call may be a wait for a lock
                began.pop(State.CALLING, None)
            if state == State.IDLE or (is_alone and state in (State.SLEEPING, State.POLLING)):
                return True  # the second is best sent while the first sleeps
            if state == State.WORKING or real_time() - began.setdefault(state, real_time()) < self._patience:
                return False
            self._patience = LATER_PATIENCE
            return True

        self._race = hold
        self._until(can_do_no_more)

    def _until(self, is_so: Callable[[], bool]) -> None:
        began = real_time()
        while not self.gone.is_set():
            if is_so() and not (self._is_killed() or self.gone.is_set()):  # the dead are idle too
                return
            self.gone.wait(min(FIRST_LOOK + LATENESS * (real_time() - began), LAST_LOOK))
        raise Gone


def _answer_on(link: http.client.HTTPConnection) -> Reply | None:
    try:
        response = link.getresponse()
        return Reply(response.status, headers=response.getheaders(), body=response.read(MAX_BODY_BYTES))
    except (OSError, http.client.HTTPException):
        return None
    finally:
        link.close()
