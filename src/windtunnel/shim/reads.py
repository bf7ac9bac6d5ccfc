"""In a job that can be resumed: a log of the files that the agent reads. boot/node-reads.cjs is Node's.

Each record is a sign, a path and a NUL.
"""

from __future__ import annotations

import os
import sys

from . import files, state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .patches import Patches

LOG_VARIABLE = "WINDTUNNEL_READS"
WATCHING, READ, LISTED, LOOKED_FOR, STARTED_A_PROGRAM = "+", "<", "*", "?", "!"
_SIGNS = {"open": READ, "sqlite3.connect": READ, "os.listdir": LISTED, "os.scandir": LISTED}
_DESCRIBE_THE_SYSTEM = ("uname", "ldconfig")  # the standard library runs these
_open = os.open


class _Log:
    def __init__(self, path: str) -> None:
        self.path = path
        self._file = _open(path, os.O_WRONLY | os.O_APPEND)
        self._root = os.fsdecode(bytes.fromhex(os.environ.get(files.VIEW_VARIABLE, "")).split(b"\0")[0])
        self._noted: set[str] = set()
        self._libraries = tuple({f"{sys.prefix}/lib", f"{sys.base_prefix}/lib"})

    def note(self, sign: str, given: Any) -> None:
        try:
            path = os.fsdecode(given)
            path = path if path.startswith("/") else os.path.join(os.getcwd(), path)
            if self._root and path.startswith(f"{self._root}/"):
                path = path[len(self._root) :]
            if sign + path not in self._noted and not path.startswith(self._libraries):
                self._noted.add(sign + path)
                os.write(self._file, os.fsencode(f"{sign}{path}\0"))
        except (OSError, TypeError, ValueError):  # a descriptor, or no path at all
            pass

    def close(self) -> None:
        os.close(self._file)


_log: _Log | None = None
_is_hooked = False


def log_to(path: str | None) -> None:
    """For an agent in this process."""
    global _log
    old, _log = _log, _Log(path) if path else None
    if old:
        old.close()


def install(patches: Patches) -> None:
    global _is_hooked
    if not _log and os.access(path := os.environ.get(LOG_VARIABLE, ""), os.W_OK):
        log_to(path)
    if not _log:
        return
    _log.note(WATCHING, "/")
    if not _is_hooked:
        _is_hooked = True
        sys.addaudithook(_hear)
    for name in ("stat", "lstat", "access"):  # these raise no audit event
        files.move(patches, os, name, _looking)


def _looking(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    if _log and args:
        _log.note(LOOKED_FOR, args[0])
    return original(*args, **kwargs)


def _hear(event: str, details: tuple[Any, ...]) -> None:
    if not (_log and state.targets):
        return
    if event in _SIGNS:
        if event != "open" or not details[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
            _log.note(_SIGNS[event], details[0])
    elif event in files.STARTING_EVENTS and os.path.basename(str(details[0])) not in _DESCRIBE_THE_SYSTEM:
        _log.note(STARTED_A_PROGRAM, "/")
