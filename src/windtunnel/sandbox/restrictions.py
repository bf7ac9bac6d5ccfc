"""What the kernel refuses to an unsandboxed run whose writes are thrown away, where it has Landlock."""

import glob
import os
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from windtunnel import landlock, shim
from windtunnel.sandbox.processes import listening_ports
from windtunnel.transports.listener import Listener

WEB_PORTS = frozenset({80, 443})
# Services live below these, and a server that asks for any free port gets one of them.
FREE_PORTS = range(32768, 61000)
_DEVICES = ("/dev/nvidia*", "/dev/dri", "/dev/kfd", "/dev/random", "/dev/urandom")
_SHARED_MEMORY = Path("/dev/shm")  # multiprocessing keeps its locks there


def refuses_writes() -> bool:
    return landlock.abi() >= landlock.WRITES


def refuses_connections() -> bool:
    return landlock.abi() >= landlock.TCP


def writable_places(folders: Iterable[Path], real: Iterable[Path], listener: Listener) -> list[str]:
    """`folders`, and what any program needs; but nothing that holds the `real` files."""
    places = [*map(str, folders), *landlock.DEVICES, *(each for name in _DEVICES for each in glob.glob(name))]
    places += [os.path.dirname(listener.ca_file), str(Path(shim.__file__).resolve().parent / "__pycache__")]
    if not any(each.is_relative_to(_SHARED_MEMORY) for each in real):
        places.append(str(_SHARED_MEMORY))
    return places


def port_rules(listener: Listener, local: frozenset[int] | None) -> landlock.Rules:
    """Landlock knows ports and no hosts. Open are ours, the `local` ones, and free ones for its servers."""
    if not refuses_connections():
        return landlock.Rules()
    taken = listening_ports()
    redirected = listener.loopback | listener.proxy_ports
    allowed = {listener.port, *((taken - WEB_PORTS if local is None else local) - redirected)}
    # A port is open unless it is closed, or the other way round. So successive runs can share their rules.
    closed = {port for port in (taken | redirected) - allowed if port in FREE_PORTS}
    return _port_rules(frozenset(port for port in allowed if port not in FREE_PORTS), frozenset(closed))


@lru_cache(maxsize=4)
def all_ports_but(closed: frozenset[int], *, alone: bool = False) -> landlock.Rules:
    return landlock.Rules(ports={*range(1, 65536)} - closed, alone=alone)


@lru_cache(maxsize=4)
def _port_rules(opened: frozenset[int], closed: frozenset[int]) -> landlock.Rules:
    return landlock.Rules(ports={*FREE_PORTS, *opened} - closed)
