"""Keeping a program that has no sandbox from the user's own PostgreSQL, whatever its client."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from windtunnel import landlock
from windtunnel.core.errors import UsageError
from windtunnel.sandbox import restrictions
from windtunnel.sandbox.processes import listening_ports
from windtunnel.shim.state import is_for_postgres
from windtunnel.transports.listener import Listener

# Every client derives the name from the port, so poolers use it too.
_SOCKET = re.compile(r"/\.s\.PGSQL\.([0-9]+)$")
_OURS = re.compile(r"/windtunnel-[0-9a-f]{12}/[^/]+$")  # see postgres.py
_USUAL_FOLDERS = ("/var/run/postgresql", "/tmp")


def _candidates() -> Iterator[str]:
    with suppress(OSError):
        for row in Path("/proc/net/unix").read_bytes().splitlines():
            if b".s.PGSQL." in row:
                yield os.fsdecode(row.split(maxsplit=7)[-1])
    # The kernel lists only our own network's, and a container may share its socket.
    for folder in (*_USUAL_FOLDERS, *os.environ.get("PGHOST", "").split(",")):
        with suppress(OSError):
            names = os.listdir(folder) if folder.startswith("/") else ()
            yield from (f"{folder}/{name}" for name in names if name.startswith(".s.PGSQL."))


def sockets() -> dict[str, int]:
    """Each with its port. An abstract one starts with @."""
    found = {}
    for name in set(_candidates()):
        if (port := _SOCKET.search(name)) and not _OURS.search(name):
            if name.startswith("@"):
                found[name] = int(port[1])
            elif os.access(name, os.W_OK):
                found[os.path.realpath(name)] = int(port[1])
    return found


def rules(listener: Listener, local: Collection[int], *, by_tcp: bool = True) -> list[landlock.Rules]:
    """They close every server but those at the `local` ports. Raises UsageError if the kernel cannot."""
    closed = {name: port for name, port in sockets().items() if port not in local}
    if closed and landlock.abi() < landlock.UNIX:
        raise _unguarded(f"the socket {min(closed)}", closed[min(closed)], "7.1")
    known = {*closed.values(), *(listener.loopback if listener.postgres else ())}
    taken = listening_ports().difference(local) if by_tcp else ()
    ports = frozenset(port for port in taken if port in known or is_for_postgres(port))
    if ports and not restrictions.refuses_connections():
        raise _unguarded(f"port {min(ports)}", min(ports), "6.7")
    return [
        *([landlock.Rules(closed_sockets=closed)] if closed else ()),
        *([restrictions.all_ports_but(ports)] if ports else ()),
    ]


def _unguarded(place: str, port: int, linux: str) -> UsageError:
    return UsageError(
        f"the agent's programs could write to your own PostgreSQL, at {place}. With no sandbox, only "
        f"Landlock in Linux {linux} or later can prevent that. Run the agent as a command in a sandbox "
        "(install bubblewrap, or name an --image), or stop that server. If the agent does not use it, "
        f"or may change it on every run, add --local {port}, or local=[{port}] in Python."
    )
