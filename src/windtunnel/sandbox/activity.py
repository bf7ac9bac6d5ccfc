"""What a run's processes are doing, as Linux shows it in /proc."""

import os
import socket
import sys
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

_LISTENING = "0A"
_AT_REST = b"STtZXI"  # the others run, wait for a processor, or wait for a disk


def _threads(pids: Iterable[int]) -> Iterator[str]:
    for pid in sorted(pids):
        with suppress(OSError):
            yield from (f"/proc/{pid}/task/{each}" for each in os.listdir(f"/proc/{pid}/task"))


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:  # it has ended
        return b""


def rest(pids: Iterable[int], but: Container[str] = ()) -> dict[str, bytes] | None:
    """How often each thread has been switched out, or None if one is at work.

    Where two readings agree, all slept for the whole time between them, however busy the machine is.
    """
    switches = {}
    for thread in _threads(pids):
        if thread.rpartition("/")[2] in but:
            continue
        status = _read(f"{thread}/status")
        if not status or status.partition(b"\nState:\t")[2][0] not in _AT_REST:
            return None
        switches[thread] = status.partition(b"\nvoluntary_ctxt_switches:")[2]
    return switches


def sleepers(pids: Iterable[int]) -> set[str]:
    """The threads that wait for nothing but time to pass, as `sleep` does."""
    return {thread for thread in _threads(pids) if b"nanosleep" in _read(f"{thread}/wchan")}


def listening(pids: Iterable[int]) -> dict[int, str]:
    """The TCP ports on which these processes listen, each with the address to connect to."""
    held, member = dict[str, bytes](), 0
    for pid in pids:
        with suppress(OSError):
            for descriptor in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    if (name := os.readlink(link := f"/proc/{pid}/fd/{descriptor}")).startswith("socket:"):
                        held[name] = os.getxattr(link, "system.sockprotoname").lower()
                        member = pid
    ports = {}
    for table, family, own in (("tcp6", socket.AF_INET6, "::1"), ("tcp", socket.AF_INET, "127.0.0.1")):
        # To read a table is slow, as the kernel goes through the connections of every network.
        if not any(b"tcp" in each and (b"v6" in each) == (table == "tcp6") for each in held.values()):
            continue
        for row in map(str.split, _read(f"/proc/{member}/net/{table}").decode().splitlines()):
            if row[3] == _LISTENING and f"socket:[{row[9]}]" in held:
                words, _, port = row[1].partition(":")
                parts = (int(words[start : start + 8], 16) for start in range(0, len(words), 8))
                address = b"".join(each.to_bytes(4, sys.byteorder) for each in parts)
                ports[int(port, 16)] = socket.inet_ntop(family, address) if any(address) else own
    return ports


def in_network(namespace: str) -> set[int]:
    """The processes whose network is that one, as /proc names it."""
    found = set()
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError):
            if os.readlink(f"/proc/{name}/ns/net") == namespace:
                found.add(int(name))
    return found


def can_be_seen() -> bool:
    return Path("/proc/self/task").exists()
