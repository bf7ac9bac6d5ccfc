"""Landlock: how a Linux process gives up rights, for itself and all that it starts. It needs no privilege.

This uses the standard library alone, so that the stand-ins can use it too. See landlock(7).
"""

import ctypes
import os
import stat
import struct
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from threading import Thread
from typing import Self, TypeVar

T = TypeVar("T")

# The first ABI that can refuse each. Under ABI 1 (before Linux 5.19), no file could move between folders.
WRITES, TRUNCATION, TCP, UNIX = 2, 3, 4, 9
# What ordinary programs write to, and keep nothing in.
DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts")

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _PATH_RULE, _PORT_RULE, _SET_NO_NEW_PRIVS = 1, 1, 2, 38
_WRITE_FILE, _TRUNCATE, _CONNECT_TCP = 1 << 1, 1 << 14, 1 << 1
_MOVE, _CONNECT_UNIX, _SCOPE_ABSTRACT = 1 << 13, 1 << 16, 1 << 0
_CHANGE_FOLDER = sum(1 << bit for bit in range(4, 14))  # remove, make each kind of file, and move


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _call(function: str, *arguments: int | bytes | None) -> int:
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    result: int = getattr(_libc(), function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    return result


@cache
def abi() -> int:
    """The kernel's version of Landlock, or 0 if it has none or has it switched off."""
    if sys.platform == "linux":
        with suppress(OSError):
            return _call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
    return 0


class Rules:
    """Refuses writes but under `writable`, and TCP connections but to `ports`, on whichever host.

    None leaves that kind alone, and so does a kernel that cannot refuse it: ask `abi`. Reading, UDP, and
    changes to a file's mode, owner and times are never refused. `closed_sockets` are the real paths of Unix
    sockets; one that starts with @ closes all abstract ones. A process still reaches those that it makes.
    Rules of ports that are enforced `alone`, with none about files, leave it free to mount.
    """

    def __init__(
        self,
        *,
        writable: Iterable[str | os.PathLike[str]] | None = None,
        ports: Iterable[int] | None = None,
        closed_sockets: Collection[str] = (),
        alone: bool = False,
    ) -> None:
        self._descriptor: int | None = None
        self.are_of_connections = ports is not None or bool(closed_sockets)
        files = _WRITE_FILE | _CHANGE_FOLDER | (_TRUNCATE if abi() >= TRUNCATION else 0)
        files = files if writable is not None and abi() >= WRITES else 0
        network = _CONNECT_TCP if ports is not None and abi() >= TCP else 0
        closed = closed_sockets if abi() >= UNIX else ()
        paths = {each for each in closed if not each.startswith("@")}
        scope = _SCOPE_ABSTRACT if len(paths) < len(closed) else 0
        if not (files or network or closed):
            return
        # Once any rules are about files, all that do not allow a move between folders refuse it.
        moves = 0 if files or (alone and not paths) else _MOVE
        handled = struct.pack("QQQ", files | moves | (_CONNECT_UNIX if paths else 0), network, scope)
        self._descriptor = _call("syscall", _CREATE_RULESET, handled, len(handled), 0)
        if moves:
            self._allow_path("/", moves)
        for other in _all_beside(paths):
            self._allow_path(other, _CONNECT_UNIX)
        for path in (writable or ()) if files else ():
            self._allow_path(path, files)
        for port in (ports or ()) if network else ():
            _call("syscall", _ADD_RULE, self._descriptor, _PORT_RULE, struct.pack("QQ", network, port), 0)

    def _allow_path(self, path: str | os.PathLike[str], rights: int) -> None:
        try:
            opened = os.open(path, os.O_PATH)
        except (FileNotFoundError, PermissionError):
            return
        try:
            if not stat.S_ISDIR(os.fstat(opened).st_mode):
                rights &= ~_CHANGE_FOLDER
            _call("syscall", _ADD_RULE, self._descriptor, _PATH_RULE, struct.pack("=Qi", rights, opened), 0)
        finally:
            os.close(opened)

    @property
    def descriptor(self) -> int | None:
        """For another process to enforce them. None if they refuse nothing."""
        return self._descriptor

    def enforce(self) -> None:
        """On the calling thread and whatever it starts, for good. Setuid programs then gain no rights."""
        if self._descriptor is not None:
            _call("prctl", _SET_NO_NEW_PRIVS, 1, 0, 0, 0)
            _call("syscall", _RESTRICT_SELF, self._descriptor, 0)

    def close(self) -> None:
        """Where they have been enforced, they stay."""
        if self._descriptor is not None and self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1  # to enforce them now is an error

    __del__ = close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _all_beside(paths: set[str]) -> Iterator[str]:
    """The folders and sockets that hold all but `paths`: a rule can only allow."""
    above = {path[:at] or "/" for path in paths for at, letter in enumerate(path) if letter == "/"}
    for folder in above:
        with suppress(OSError), os.scandir(folder) as entries:
            for each in entries:
                if not (each.path in above or each.path in paths or each.is_symlink() or each.is_file()):
                    yield each.path


def under(rules: Iterable[Rules], start: Callable[[], T]) -> T:
    """Call `start` in a thread that alone is bound, so that a process which it starts is, and we are not."""
    results: list[T] = []
    errors: list[BaseException] = []

    def bound() -> None:
        try:
            for each in rules:
                each.enforce()
            results.append(start())
        except BaseException as error:
            errors.append(error)

    thread = Thread(target=bound, name="windtunnel-landlock")
    thread.start()
    thread.join()
    if errors:
        raise errors[0]
    return results[0]
