"""A sandbox's network: every name and address leads to the listener, and what leads nowhere is reported."""

import atexit
import os
import socket
import struct
import subprocess
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any, Self

from windtunnel.core.call import Problem
from windtunnel.core.errors import UsageError
from windtunnel.core.wording import last_words
from windtunnel.sandbox.activity import in_network
from windtunnel.sandbox.inside import IP_PKTINFO, handshake_in
from windtunnel.sandbox.names import Names
from windtunnel.sandbox.processes import listeners_on
from windtunnel.sandbox.protocol import CannotJoin
from windtunnel.shim.state import is_for_postgres, is_loopback
from windtunnel.transports.connection import ADD_A_DATABASE
from windtunnel.transports.destination import Destination
from windtunnel.transports.listener import Listener
from windtunnel.transports.loop import shared_loop

WEB_PORTS = (80, 443)
MAX_PORTS = 250  # the kernel passes 253 descriptors at once
MAX_REPORTS = 20  # of each kind
PATIENCE = 60


def _start(command: list[str], **options: Any) -> "subprocess.Popen[bytes]":
    nowhere = subprocess.DEVNULL
    return subprocess.Popen(command, stdin=nowhere, stdout=nowhere, start_new_session=True, **options)


class _Joiner:
    """The process of joiner.py. Forked workers share it, and it ends with the last of us."""

    def __init__(self) -> None:
        self._orders, theirs = socket.socketpair()
        with theirs:
            script = Path(__file__).with_name("joiner.py")
            command = [sys.executable, "-I", "-S", "-B", str(script), str(theirs.fileno())]
            self._process = _start(command, stderr=subprocess.DEVNULL, pass_fds=[theirs.fileno()], cwd="/")
        self._owner = os.getpid()
        atexit.register(self.close)

    def fork_for(self, link: socket.socket) -> None:
        socket.send_fds(self._orders, [b"."], [link.fileno()])

    def close(self) -> None:
        self._orders.close()
        if os.getpid() == self._owner:
            self._process.kill()
            self._process.wait()


_joiner = cache(_Joiner)


class Network:
    """`local` ports lead to the user's own servers. `ports` are served for every host, as 80 and 443 are."""

    script = Path(__file__).with_name("inside.py")

    def __init__(
        self, listener: Listener, local: Iterable[int], ports: Iterable[int] = (), *, stays: bool = False
    ) -> None:
        self._stays = stays  # so that `new_socket` works
        self._namespace = ""
        self._listener = listener
        self._local = sorted({*local} - listener.loopback - {listener.port})
        served = {*WEB_PORTS, *listener.protocols, *listener.loopback, *ports} - {listener.port}
        self._served = sorted(port for port in served if 0 < port < 65536)
        if len(self._local) + len(self._served) >= MAX_PORTS:
            raise UsageError(f"a sandbox takes fewer than {MAX_PORTS} ports. Name fewer with --local.")
        self._names = Names()
        self._refused: dict[tuple[str, int], None] = {}
        self._accepted: set[tuple[str, int]] = set()
        self._readers: dict[socket.socket, Callable[[socket.socket], None]] = {}
        self._held = ExitStack()

    def __enter__(self) -> Self:
        # Asked for now, so that it gets ready while the sandbox does.
        self._link, theirs = socket.socketpair()
        self._held.enter_context(self._link)
        with theirs:
            try:
                _joiner().fork_for(theirs)
            except ConnectionError:  # it has been killed
                _joiner().close()
                _joiner.cache_clear()
                _joiner().fork_for(theirs)
        return self

    @property
    def places(self) -> list[str]:
        """Where it listens, each as ADDRESS:PORT."""
        own = (f"127.0.0.1:{port}" for port in (self._listener.port, *self._local))
        return [*own, *(f"0.0.0.0:{port}" for port in self._served)]

    def join(self, pid: int) -> None:
        """Serve the network of that process."""
        self._take_sockets(self._link, pid)
        with suppress(OSError):
            self._namespace = os.readlink(f"/proc/{pid}/ns/net")

    def members(self) -> set[int]:
        return in_network(self._namespace)

    def new_socket(self, family: int) -> socket.socket:
        """One that is in this network, and not yet connected."""
        self._link.sendall(bytes([family]))
        if not (descriptors := socket.recv_fds(self._link, 1024, 1, socket.MSG_CMSG_CLOEXEC)[1]):
            raise ConnectionError("the sandbox's network has gone")
        return socket.socket(fileno=descriptors[0])

    def join_from_inside(self, command: list[str], meeting: Path) -> None:
        """Where we may not enter it: `command` runs `script` in there, which connects to `meeting`."""
        if self._stays:
            raise UsageError(
                "--deliver cannot watch a service in a container that only root may enter. "
                "Use bubblewrap, podman or rootless Docker."
            )
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(str(meeting))
            server.listen()
            server.settimeout(0.05)
            script = self._held.enter_context(_start(command, stderr=subprocess.PIPE))
            self._held.callback(script.kill)
            while script.poll() is None:
                with suppress(TimeoutError, CannotJoin), server.accept()[0] as link:
                    self._take_sockets(link, 0)
                    return
        raise CannotJoin(_complaint_of(script))

    def _take_sockets(self, link: socket.socket, pid: int) -> None:
        listener, places = self._listener, self.places
        said, descriptors = b"", list[int]()
        with suppress(OSError):
            link.settimeout(PATIENCE)
            link.sendall(" ".join([str(pid), *places, *(["stay"] if self._stays else [])]).encode())
            said, descriptors, *_ = socket.recv_fds(link, 1024, len(places) + 2)
        if not descriptors:
            raise CannotJoin(said.decode(errors="replace") or "no answer")
        name_server, watcher, own, *server_sockets = (socket.socket(fileno=each) for each in descriptors)
        self._readers = {name_server: self._answer_lookups, watcher: self._read_handshakes}
        for each in (*self._readers, own, *server_sockets):
            each.set_inheritable(False)
            each.setblocking(False)
        listener.adopt(own)
        for port in self._local:
            listener.adopt(server_sockets.pop(0), Destination("localhost", port), relayed=True)
        for server_socket in server_sockets:
            listener.adopt(server_socket, self._destination_of)
        for each, read in self._readers.items():
            listener.loop.call_soon_threadsafe(listener.loop.add_reader, each, read, each)

    def _destination_of(self, accepted: socket.socket) -> Destination:
        address, port = accepted.getsockname()
        return Destination(self._names.by_address.get(address, address), port)

    def _answer_lookups(self, server: socket.socket) -> None:
        with suppress(OSError):
            query, extras, _, client = server.recvmsg(4096, socket.CMSG_SPACE(12))
            if answer := self._names.answer(query):
                # From the address that was asked, for clients with a name server of their own.
                source = struct.pack("i4s4x", 0, extras[0][2][8:12])
                server.sendmsg([answer], [(socket.IPPROTO_IP, IP_PKTINFO, source)], 0, client)

    def _read_handshakes(self, watcher: socket.socket) -> None:
        with suppress(OSError):
            while packet := watcher.recv(80):
                address, port, is_accepted = handshake_in(packet)
                if is_accepted:
                    self._accepted.add((address, port))
                else:
                    self._refused[address, port] = None

    def __exit__(self, *_: object) -> None:
        with self._held:
            shared_loop().call(self._stop_reading)
            for problem in (*self._escapes()[:MAX_REPORTS], *self._idle_lookups()):
                self._listener.report(problem)

    def _stop_reading(self) -> None:
        for each, read in self._readers.items():
            read(each)
            self._listener.loop.remove_reader(each)
            each.close()

    def _escapes(self) -> list[Problem]:
        problems = []
        opened = {port for address, port in self._accepted if is_loopback(address)}
        for address, port in self._refused:
            place = Destination(self._names.by_address.get(address, address), port)
            if not is_loopback(address) or port not in opened:
                self._listener.refused.add(place)
            table = f"{ADD_A_DATABASE} " * is_for_postgres(port)
            if not is_loopback(address):
                advice = (
                    f"Run that service on this machine, point the agent at 127.0.0.1, and add --local {port}."
                )
                advice = ADD_A_DATABASE if table else advice
                message = f"the agent connected to {place}, which the sandbox does not serve. {advice}"
            # Where nobody listens it is refused outside too, and a port that opened later is the agent's own.
            elif port not in opened and listeners_on(port):
                advice = f"{table}If the agent may use that server, add --local {port}."
                advice += "" if table else f" If it is a model, add --live 127.0.0.1:{port} instead."
                message = f"the agent connected to port {port} of this machine, outside its sandbox. {advice}"
            else:
                continue
            problems.append(Problem(code="escape", operation=str(place), message=message))
        return problems

    def _idle_lookups(self) -> list[Problem]:
        tried = {address for address, _ in (*self._refused, *self._accepted)}
        names = [
            name
            for address, name in self._names.by_address.items()
            if address not in tried and name not in self._listener.hosts_reached
        ]
        return [
            Problem(
                code="lookup",
                operation=name,
                message=f"the agent looked up {name} and made no TCP connection to it. UDP goes nowhere.",
                fatal=False,
            )
            for name in names[:MAX_REPORTS]
        ]


def _complaint_of(script: "subprocess.Popen[bytes]") -> str:
    with suppress(subprocess.TimeoutExpired):
        return last_words(script.communicate(timeout=5)[1].decode(errors="replace")) or "no reason given"
    return "no answer"
