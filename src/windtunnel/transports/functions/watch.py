"""Stopping code in this process before it changes a real file: one tool's call, or a whole run."""

import functools
import inspect
import os
import shlex
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from pathlib import PurePath
from typing import Any

from windtunnel.services.tools.execution import only_looks
from windtunnel.shim.files import CHANGING_EVENTS, STARTING_EVENTS, changed_by, real_path

_EVENTS = CHANGING_EVENTS | {
    *STARTING_EVENTS,
    *("tempfile.mkstemp", "tempfile.mkdtemp", "sqlite3.connect/handle", "socket.connect", "socket.sendto"),
}


class Watch:
    """`refuse` is told what the code is about to do, and to which path. It gives the exception to raise."""

    def __init__(self, refuse: Callable[[str, str | None], Exception]) -> None:
        self.refuse = refuse

    def applies(self) -> bool:
        """Whether the code that is running is the watched code."""
        return True

    def may_change(self, path: str) -> bool:
        # tempfile opens the folder itself, to make a file that has no name yet.
        if path == real_path(sys.modules["tempfile"].gettempdir()):
            return True
        if not temporary.isdisjoint((path, *map(str, PurePath(path).parents))):
            return True
        is_a_device = path.startswith(("/dev/", "/proc/")) and not path.startswith("/dev/shm/")
        return is_a_device or "__pycache__" in path

    def may_start(self, line: str) -> bool:
        return only_looks(line)

    def check_socket(self, path: str) -> None:
        """A Unix socket. It is for a run to refuse one, and not for a single call."""

    def check(self, path: str, *, follow: bool = True) -> None:
        if path not in ("/dev/stdout", "/dev/stderr") and not self.may_change(real_path(path, follow)):
            raise self.refuse(f"was about to change {path}", path)


_watch: ContextVar[Watch | None] = ContextVar("windtunnel_watch", default=None)
runs: list[Watch] = []  # each holds for every thread; the innermost is last
temporary: set[str] = set()  # what watched code, or what sets it up, has made with tempfile
_setting_up: list[None] = []


def _current() -> Watch | None:
    return _watch.get() or (runs[-1] if runs else None)


@contextmanager
def setting_up() -> Iterator[None]:
    """What is made with tempfile meanwhile is no real file."""
    _install()
    _setting_up.append(None)
    try:
        yield
    finally:
        _setting_up.pop()


@contextmanager
def watching(watch: Watch) -> Iterator[None]:
    _install()
    runs.append(watch)
    try:
        yield
    finally:
        runs.remove(watch)


def watched(function: Callable[..., Any], refuse: Callable[[str], Exception]) -> Callable[..., Any]:
    """`refuse` is told what the function is about to do, and gives the exception to raise in it."""
    _install()
    watch = Watch(lambda why, _: refuse(why))

    async def awaited(result: Awaitable[Any]) -> Any:
        token = _watch.set(watch)
        try:
            return await result
        finally:
            _watch.reset(token)

    def call(*args: Any, **kwargs: Any) -> Any:
        token = _watch.set(watch)
        try:
            result = function(*args, **kwargs)
        finally:
            _watch.reset(token)
        return awaited(result) if inspect.iscoroutine(result) else result

    return call


@functools.cache
def _install() -> None:
    import tempfile

    tempfile.gettempdir()  # its first call writes a file, to try the folder
    sys.addaudithook(_audit)


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event not in _EVENTS:
        return
    watch = _current()
    if event.startswith("tempfile."):
        if watch or _setting_up:
            temporary.add(real_path(os.fsdecode(args[0])))
    elif watch is None:
        return
    elif event in CHANGING_EVENTS:
        for path, follow in changed_by(event, args):
            if watch.applies():
                watch.check(path, follow=follow)
    elif event.startswith("socket."):
        if isinstance(args[1], str | bytes) and runs and runs[-1].applies():
            runs[-1].check_socket(os.fsdecode(args[1]))
    elif not watch.applies():
        return
    elif event in STARTING_EVENTS:
        words = args[0] if event == "os.system" else args[1]
        words = [os.fsdecode(each) for each in (words if isinstance(words, list | tuple) else [words])]
        is_a_line = event == "os.system" or words[:2] == ["/bin/sh", "-c"]
        if not watch.may_start(words[-1] if is_a_line else shlex.join(words)):
            raise watch.refuse("was about to start a program", ".")
    else:
        _once_open(args[0])


def _once_open(connection: Any) -> None:
    """The event comes before the connection can be used, so it is guarded at the thread's next step."""
    profiler = sys.getprofile()

    def guard(*_: object) -> None:
        sys.setprofile(None)
        if hasattr(profiler, "enable"):  # cProfile's is no function
            profiler.enable()  # type: ignore[union-attr]
        else:
            sys.setprofile(profiler)
        guard_database(connection)

    sys.setprofile(guard)


def guard_database(connection: Any) -> None:
    """SQLite writes in native code, where no audit event is raised."""
    import sqlite3

    def authorize(action: int, first: str | None, _: object, schema: str | None, __: object) -> int:
        if action == sqlite3.SQLITE_ALTER_TABLE:
            schema = first
        elif action not in (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE):
            return sqlite3.SQLITE_OK
        # SQLite asks this of its own accord when a query opens a virtual table, such as json_each.
        is_its_own = action == sqlite3.SQLITE_UPDATE and first == "sqlite_master"
        if (watch := _current()) is None or is_its_own or schema == "temp" or not watch.applies():
            return sqlite3.SQLITE_OK
        if schema == "main" and (not path or watch.may_change(path)):
            return sqlite3.SQLITE_OK
        file = path if schema == "main" else None
        watch.refuse(f"was about to change the database {file or schema}", file)
        return sqlite3.SQLITE_DENY

    with closing(sqlite3.Cursor(connection)) as cursor:
        cursor.row_factory = None
        path = os.fsdecode(cursor.execute("PRAGMA database_list").fetchall()[0][2])  # empty for one in memory
    connection.set_authorizer(authorize)
