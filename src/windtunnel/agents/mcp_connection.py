"""Reaching an MCP server that has just been started: on its stdio, or on a port that it opens."""

import socket
from contextlib import ExitStack
from functools import partial
from threading import Event
from typing import NamedTuple

from windtunnel.agents.receiver import NO_PORT, WRONG_PORT, Gone
from windtunnel.agents.work import State, Work
from windtunnel.sandbox import activity
from windtunnel.sandbox.supervise import Process
from windtunnel.shim.state import real_time
from windtunnel.transports.mcp.client import LOOK_SECONDS, Client, Refused
from windtunnel.transports.mcp.wires import Http, Pipes, Sse

USUAL_PATHS = ("/mcp", "/", "/sse")
CALM_SECONDS = 0.2  # before a port that nobody named is tried: a stdio server may have one for a login


class Address(NamedTuple):
    port: int = 0  # 0: stdio
    path: str = ""
    sse: bool = False
    found: bool = False  # and not given, so the next run may have another port


class Mute(Exception):
    """It runs, and is no MCP server that we can reach. This says why."""


class _Reached(Exception):
    """Ends the wait on stdio."""


class Connection:
    """Only ports of the server's own count, so nothing is ever sent to another program."""

    def __init__(self, process: Process, work: Work, gone: Event, roots: list[str]) -> None:
        self._process, self._work, self._gone, self._roots = process, work, gone, roots
        self._pipes = Pipes(*process.take_streams())
        self.printed = self._pipes.rubbish
        self._wires = ExitStack()
        self._wires.callback(self._pipes.close)
        self.close = self._wires.close
        self._calm_since = real_time()
        self._refusals: dict[int, str] = {}  # by port

    def open(self, known: Address | None) -> tuple[Client, Address]:
        """A client that has greeted it. Raises Gone, Mute or Refused."""
        client = Client(self._pipes, self._roots, partial(self._try_its_ports, known))
        try:
            while known and known.port:
                client.meanwhile()
                self._gone.wait(LOOK_SECONDS)
            client.meanwhile = self._is_there if known else client.meanwhile
            client.greet()
        except _Reached:
            return self._reached
        client.meanwhile = self._is_there
        return client, Address()

    def _is_there(self) -> None:
        if self._gone.is_set():
            self._pipes.drain()
            raise Gone

    def _try_its_ports(self, known: Address | None) -> None:
        self._is_there()
        if all(self._work.state(exactly=True) in (State.WORKING, State.CALLING) for _ in range(3)):
            self._calm_since = real_time()  # one look may meet just the tick of a timer
        calm, ports = real_time() - self._calm_since, activity.listening(self._process.members())
        may_guess = calm > CALM_SECONDS and (known is None or known.found)
        for port in sorted(ports.keys() - self._refusals.keys()):
            if may_guess or (known and port == known.port):
                self._try(ports[port], port, known or Address(found=True))
        if calm < (WRONG_PORT if known and ports else NO_PORT):
            return
        if why := next(iter(self._refusals.values()), None):
            raise Mute(f"it listens, but {why}. Say where it serves MCP: --mcp-url :PORT/PATH")
        if known:
            others = f", but on {', '.join(map(str, sorted(ports)))}" if ports else ""
            raise Mute(f"it does not listen on port {known.port}{others}")
        raise Mute("it neither answered `initialize` on stdio nor opened a port")

    def _try(self, host: str, port: int, known: Address) -> None:
        for sse in (True,) if known.sse else (False, True):
            for path in [known.path] if known.path else USUAL_PATHS:
                wire = (Sse if sse else Http)(partial(self._connect, host, port), port, path)
                self._wires.callback(wire.close)
                try:
                    (client := Client(wire, self._roots, self._is_there)).greet()
                except Refused as refusal:
                    self._refusals.setdefault(port, str(refusal).strip())
                else:
                    self._reached = client, Address(port, path, sse, known.found)
                    raise _Reached

    def _connect(self, host: str, port: int) -> socket.socket:
        link = self._process.new_socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
        try:
            link.connect((host, port))
        except OSError:
            link.close()
            raise
        return link
