"""An accepted connection in any protocol: where it was meant to go, its TLS, and what all of them share."""

import asyncio
import socket
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, Protocol, cast

from windtunnel.core.call import Problem
from windtunnel.core.gateway import Gateway
from windtunnel.secrets.vault import Vault
from windtunnel.services.sql.postgres import wire
from windtunnel.shim import children
from windtunnel.shim.state import MARK, is_for_postgres, is_loopback
from windtunnel.transports.delivery import Delivery
from windtunnel.transports.destination import Destination
from windtunnel.transports.relay import Greeting, Pipe, connect, is_plain_http
from windtunnel.transports.timers import Timers
from windtunnel.transports.tls import TlsLayer

TLS_HANDSHAKE = 0x16
MAX_CONTROL_LINE = 1024
_NOT_HTTP = "did not speak HTTP/1.1"
ADD_A_DATABASE = (
    "For a fresh PostgreSQL database in each run, add to the world file: [databases.app] with "
    'env = "DATABASE_URL" and setup = ["schema.sql"].'
)
LOCAL_PATIENCE = 0.05  # seconds of a client's silence, after which its server may be the one to begin


def unseen_traffic(place: str, why: str) -> Problem:
    message = f"{why} To accept that, add --allow unseen-traffic@{place}."
    return Problem(code="unseen-traffic", operation=place, message=message, fatal=False, gap=True)


class Cancellable(Protocol):
    def cancel(self) -> None: ...


class BaseListener(ABC):
    """What the connections of one listener share."""

    def __init__(
        self,
        gateway: Gateway,
        loop: asyncio.AbstractEventLoop,
        loopback: frozenset[int],
        max_hold: float | None,
    ) -> None:
        self.gateway = gateway
        self.loop = loop
        self.hosts_reached: set[str] = set()  # by connections that named their host
        self.refused: set[Destination] = set()  # where the agent connected, and no server was
        self.loopback = loopback
        self.local: frozenset[int] = frozenset()  # the user's own servers: HTTP to them is a call
        self.local_unwatched: set[int] = set()  # those of them that a client may have reached without us
        self.max_hold = max_hold
        self.vault = Vault()
        self.environment = children.users_environment()
        self.proxy_ports = children.loopback_proxy_ports(self.environment)
        # For another protocol than HTTP: by the port that the agent asked for, what takes the connection.
        self.protocols: dict[int, Callable[[Destination], asyncio.Protocol]] = {}
        self.postgres: Callable[[Destination], asyncio.Protocol] | None = (
            None  # takes its clients on any port
        )
        self.libpqs_destination: Destination | None = None  # the latest that a shim has announced
        # Whether the agent may reach a loopback port that is not in `loopback`. A launcher sets it.
        self.local_rule: Callable[[int], bool] = lambda port: True
        self.connections: set[Connection] = set()
        self.fetches: set[Cancellable] = set()  # live calls under way
        self.own_ports: set[int] = set()
        self.timers: Timers | None = None  # of an agent that is a service
        self.closed = False
        self._reported: set[Problem] = set()
        self._tasks: set[asyncio.Task[Any]] = set()

    @abstractmethod
    def obey(self, connection: "Connection", line: bytes) -> Destination | None:
        """Answer a shim's question and close, or return where the connection was meant to go."""

    def spawn(self, work: Coroutine[Any, Any, Any]) -> None:
        task = self.loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def report(self, problem: Problem) -> None:
        """Tell the world once, however often a client tries again."""
        if problem not in self._reported and not self.closed:
            self._reported.add(problem)
            self.gateway.report(problem)

    def report_missing_patch(self, name: str) -> None:
        message = (
            f"the agent's Python has no {name}, which windtunnel patches to redirect calls and skip waits. "
            f"Calls that rely on it may go unseen, and waits may be real. Use another version of that "
            f"library or of Python, or upgrade windtunnel."
        )
        self.report(Problem(code="missing-patch", operation=name, message=message, fatal=False))

    def note_unseen(self, port: int, how: str) -> None:
        if port in self.local:
            self.local_unwatched.discard(port)
            why = f"a connection to local port {port} {how}, so its traffic was neither traced nor broken."
            self.report(unseen_traffic(f"127.0.0.1:{port}", why))

    def admits_local(self, port: int) -> bool:
        if self.local_rule(port):
            return True
        advice = f"If that server may take them on every run, add --local {port}, "
        advice += f"or local=[{port}] in Python."
        if is_for_postgres(port):
            advice = f"{ADD_A_DATABASE} {advice}"
        else:
            advice += f" If it is a model, add --live 127.0.0.1:{port} instead."
        message = (
            f"the agent connected to port {port} of this machine, where its acts would be real. The "
            f"connection was refused. {advice}"
        )
        self.report(Problem(code="escape", operation=f"127.0.0.1:{port}", message=message))
        return False


class Connection(asyncio.Protocol, ABC):
    """A subclass speaks the protocol of the ports that no other protocol has claimed."""

    def __init__(
        self, listener: BaseListener, sock: socket.socket, destination: Destination | None, *, relayed: bool
    ) -> None:
        self.listener = listener
        self.destination = destination
        self.name = ""  # what the shim calls it
        self.delivery: Delivery | None = None
        # Set by a protocol that passes on what is no call: whether the server still owes an answer.
        self.awaits_a_server: Callable[[], bool] = lambda: False
        self.writable = True
        self.tls: TlsLayer | None = None
        self.transport: asyncio.Transport
        self._socket = sock
        self._relayed = relayed
        self._opening: bytes | None = b""  # None once we know what the connection speaks
        self._timer: asyncio.TimerHandle | None = None
        self._sorting = False  # it is for a local port, and may or may not be HTTP
        self._server: asyncio.Transport | None = None  # connected meanwhile, in case it speaks first

    @abstractmethod
    def _expect(self, destination: Destination) -> None:
        """The connection is for this destination, and has said nothing to it yet."""

    @abstractmethod
    def _receive(self, data: bytes) -> None:
        """Take what the client sent, decrypted."""

    @abstractmethod
    def delivery_ended(self, *, keep_alive: bool) -> None: ...

    @property
    @abstractmethod
    def in_flight(self) -> bool: ...

    @property
    def agent(self) -> str | None:
        """A shim puts WINDTUNNEL_AGENT in the connection's name."""
        return self.name.partition("/")[2] or None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.listener.connections.add(self)
        if self.listener.closed:
            self.abort()
        elif self.destination is not None and self._relayed and not self._is_local(self.destination):
            self._relay(self.destination, b"", greeting=b"")
        elif self.destination is not None:
            self._direct_to(self.destination, b"")

    def connection_lost(self, exc: Exception | None) -> None:
        self.listener.connections.discard(self)
        self._stop_sorting()
        if self.delivery is not None:
            self.delivery.abandon()

    def pause_writing(self) -> None:
        self.writable = False

    def resume_writing(self) -> None:
        self.writable = True
        if self.delivery is not None:
            # Not from inside the transport's own write callback, which cannot bear a close.
            self.listener.loop.call_soon(self.delivery.pump)

    def data_received(self, data: bytes) -> None:
        if self._opening is not None:
            self._open(self._opening + data)
        else:
            self.pass_on(data, self._receive)

    def pass_on(self, data: bytes, receive: Callable[[bytes], None]) -> None:
        """Give what came from the socket to the protocol that reads it, decrypted."""
        if self.tls is not None:
            data = self.tls.decrypt(data)
        if data:
            receive(data)
        if self.tls is not None and self.tls.ended:
            self.close()

    def _open(self, data: bytes) -> None:
        if self._sorting:
            self._sort(data)
            return
        if data.startswith(b"\0") and self.destination is None and _may_be_control_line(data):
            line, whole, rest = data.partition(b"\n")
            self._opening = b"" if whole else data
            if whole and (destination := self.listener.obey(self, line)):
                self._direct_to(destination, rest)
            return
        if data[0] == 0 and self._is_for_postgres(data):
            return
        self._opening = None
        if data[0] == TLS_HANDSHAKE:
            self.start_tls("call")
        self.data_received(data)

    def _is_for_postgres(self, data: bytes) -> bool:
        if self.listener.postgres and len(data) < 8:
            self._opening = data
            return True
        if not wire.is_opening(data):
            return False
        self._opening = None
        if self.listener.postgres:
            meant = self.destination or Destination("127.0.0.1", wire.PORT)
            self.hand_over(self.listener.postgres(meant), data)
        elif self.destination is None and (announced := self.listener.libpqs_destination):
            self._direct_to(announced, data)
        else:
            place = self.destination or "this machine"
            self._escape(f"the agent connected to PostgreSQL at {place}, and was refused. {ADD_A_DATABASE}")
            self.reset()
        return True

    def _direct_to(self, destination: Destination, early: bytes) -> None:
        self.destination, self._opening = destination, b""
        self.listener.hosts_reached.add(destination.host)
        if self._is_local(destination):
            self._sorting = True
            self._timer = self.listener.loop.call_later(LOCAL_PATIENCE, self._await_greeting, destination)
        elif (factory := self.listener.protocols.get(destination.port)) is not None:
            self.hand_over(factory(destination), early)
            return
        else:
            self._expect(destination)
        if early:
            self.data_received(early)

    def _is_local(self, destination: Destination) -> bool:
        return destination.port in self.listener.local and is_loopback(destination.host)

    def _sort(self, data: bytes) -> None:
        assert self.destination is not None
        self._opening = data
        if (is_http := is_plain_http(data)) is None:
            return
        self._stop_sorting()
        self._opening = None
        self.listener.local_unwatched.discard(port := self.destination.port)
        if is_http:
            self._receive(data)
            return
        how = f"used TLS (for HTTPS, add --live 127.0.0.1:{port})" if data[0] == TLS_HANDSHAKE else _NOT_HTTP
        self.listener.note_unseen(port, how)
        self._relay(self.destination, data, greeting=b"")

    def _await_greeting(self, destination: Destination) -> None:
        def heard(server: asyncio.Transport, greeting: bytes) -> None:
            if not self._sorting:
                server.close()
                return
            self._sorting, self._server = False, None
            self.listener.note_unseen(destination.port, _NOT_HTTP)
            server.set_protocol(Pipe(self.transport))
            self.transport.write(greeting)
            self.hand_over(Pipe(server), self._opening or b"")

        async def listen() -> None:
            server = await connect(destination, Greeting(heard))
            if server is None and self._sorting:
                self.reset()
            elif self._sorting:
                self._server = server
            elif server and isinstance(server.get_protocol(), Greeting):
                server.close()

        self.listener.spawn(listen())

    def _stop_sorting(self) -> None:
        self._stop_timer()
        self._sorting = False
        if self._server is not None:
            self._server.close()
            self._server = None

    def hand_over(self, protocol: asyncio.Protocol, early: bytes) -> None:
        """Let another protocol have the connection. The listener still closes it at the end."""
        self._stop_timer()
        self.transport.set_protocol(protocol)
        protocol.connection_made(self.transport)
        if isinstance(protocol, Pipe):
            self.awaits_a_server = protocol.is_unanswered
        if early:
            protocol.data_received(early)

    def _relay(self, destination: Destination, early: bytes, *, greeting: bytes) -> None:
        self.transport.pause_reading()

        async def join() -> None:
            server = await connect(destination, Pipe(self.transport))
            if server and not self.transport.is_closing():
                self.transport.write(greeting)
                self.hand_over(Pipe(server), early)
                self.transport.resume_reading()
            elif server:
                server.close()
            elif not self.transport.is_closing():
                self.reset()

        self.listener.spawn(join())

    def start_tls(self, act: str) -> None:
        """`act` is what the client came to make or send, for the report if it refuses our certificate."""
        message = (
            f"a client of {self.destination or 'the world'} refused the world's certificate, so its {act} "
            f"was never seen. Have it trust the file that $SSL_CERT_FILE names."
        )
        host = self.destination.host if self.destination and self.destination.host else "localhost"
        self.tls = TlsLayer(self.transport, host, lambda: self._escape(message))

    def _escape(self, message: str) -> None:
        self.listener.report(Problem(code="escape", operation=str(self.destination or ""), message=message))

    def _stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def send(self, data: bytes) -> None:
        if not data or self.transport.is_closing():
            return
        if self.tls is None:
            self.transport.write(data)
        else:
            self.tls.send(data)

    def client_has_left(self) -> bool:
        """Whether an end that the loop has not yet read is waiting."""
        try:
            return not self._socket.recv(1, socket.MSG_PEEK)
        except BlockingIOError:
            return False
        except OSError:
            return True

    def close(self) -> None:
        if self.tls is not None and not self.transport.is_closing():
            self.tls.say_goodbye()
        self.transport.close()

    def reset(self) -> None:
        with suppress(OSError):
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.transport.abort()

    def abort(self) -> None:
        """End it now, so that the client's pool can see as much before this returns."""
        if self.delivery is not None:
            self.delivery.abandon()
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        if self._socket.fileno() != -1:
            self.transport.abort()


def _may_be_control_line(data: bytes) -> bool:
    is_short = len(data) < MAX_CONTROL_LINE or b"\n" in data[:MAX_CONTROL_LINE]
    return is_short and MARK.startswith(data[: len(MARK)])
