"""Keeping a function or a test that runs many times from changing real files.

It shares this process with its caller, so it cannot be given a copy of them, as a command is.
SQLite files are the exception: see sqlite_copies.py.
"""

import fcntl
import gc
import io
import json
import os
import socket
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from threading import get_ident
from typing import TYPE_CHECKING, Any

from windtunnel.agents import scratch
from windtunnel.agents.sqlite_copies import SqliteCopies
from windtunnel.core.call import Problem
from windtunnel.core.errors import UsageError
from windtunnel.shim.patches import Patches
from windtunnel.world.assembly import Assembly

if TYPE_CHECKING:
    from windtunnel.execution.real_files import RealFiles
    from windtunnel.landlock import Rules

_ENVIRONMENT = 7  # its place among the arguments of Popen._execute_child
_nobodys: set[tuple[int, int]] = set()  # descriptors, with their inodes, that no object of the agent's holds


@contextmanager
def confined(world: Assembly, databases: SqliteCopies) -> Iterator[None]:
    if not world.options.repeated:
        yield
        return
    from windtunnel.execution.real_files import RealFiles
    from windtunnel.transports.functions.watch import watching

    def refuse(why: str, path: str | None) -> Exception:
        place = "/" if path is None or "\0" in path else os.path.abspath(path)
        message = (
            f"the agent {why}, which it would do on every run. Give it a temporary folder, or "
            "hunt it as a command, which works in a copy of its files. To allow it, pass "
            f"writable=[{json.dumps(place, ensure_ascii=False)}] (in pytest, to @pytest.mark.world)."
        )
        if (problem := Problem(code="live-write", message=message)) not in world.path.problems:
            world.path.report(problem)
        return PermissionError(f"windtunnel: {message}")

    def server_rules() -> list["Rules"]:
        from windtunnel.sandbox import users_servers
        from windtunnel.world.database_access import DOORS

        try:
            return users_servers.rules(world.listener, {*world.options.local, *DOORS})
        except UsageError as error:  # the agent may swallow it
            if (problem := Problem(code="live-write", message=str(error))) not in world.path.problems:
                world.path.report(problem)
            raise PermissionError(f"windtunnel: {error}") from None

    runners = (folder for find in scratch.finders if (folder := find()))
    files = RealFiles(refuse, [*world.options.writable, *runners], world.listener, server_rules)
    patches = Patches()
    with files.cleanup, watching(files):
        files.cleanup.callback(patches.undo)
        _bind_programs(files, patches, world)
        _guard_what_is_open(files, patches)
        _guard_unix_sockets(files, patches)
        databases.files = files
        files.cleanup.callback(setattr, databases, "files", None)
        yield


def _bind_programs(files: "RealFiles", patches: Patches, world: Assembly) -> None:
    """Where the kernel cannot, a program that may write is refused."""
    from windtunnel import landlock
    from windtunnel.sandbox.restrictions import refuses_writes

    def under_rules(start: Callable[[], Any]) -> Any:
        context = copy_context()  # a tool's own watch goes with it

        def bound() -> Any:
            files.bound.add(get_ident())
            try:
                return context.run(start)
            finally:
                files.bound.discard(get_ident())

        with files.rules() as rules:
            return landlock.under([rules, *files.server_rules()], bound)

    def popen(original: Any, *args: Any) -> Any:
        if not files.applies():
            return original(*args)
        given = os.environ if args[_ENVIRONMENT] is None else args[_ENVIRONMENT]
        environment = {**given, "TMPDIR": unless_scratch(given.get("TMPDIR"))}
        return under_rules(lambda: original(*args[:_ENVIRONMENT], environment, *args[_ENVIRONMENT + 1 :]))

    def unless_scratch(folder: str | None) -> str:
        is_scratch = folder and files.may_change(os.path.join(os.path.realpath(folder), "a", "b"))
        return folder if folder and is_scratch else files.programs_folder

    def system(original: Any, command: Any) -> Any:
        return under_rules(lambda: original(command)) if files.applies() else original(command)

    def advise() -> None:
        if files.started_a_program and not world.trace.header.faults:
            world.path.report(Problem(code="read-only-program", message=_READ_ONLY, fatal=False))

    def unbound(original: Any, *args: Any) -> Any:
        if files.applies():
            files.server_rules()  # there can be none, so it raises if one is needed
        return original(*args)

    if not refuses_writes():
        patches.on_import("subprocess", lambda module: patches.wrap(module, "Popen._execute_child", unbound))
        patches.wrap(os, "system", unbound)
    else:
        patches.on_import("subprocess", lambda module: patches.wrap(module, "Popen._execute_child", popen))
        patches.wrap(os, "system", system)
        files.cleanup.callback(advise)


_READ_ONLY = (
    "the programs that the agent started could write only to temporary folders and caches. If one must "
    "change real files on every run, pass writable=[PATH] (in pytest, to @pytest.mark.world)."
)


def _guard_unix_sockets(files: "RealFiles", patches: Patches) -> None:
    """A fixture's client may have connected before the run."""

    def send(original: Any, sock: socket.socket, *args: Any) -> Any:
        if sock.family == socket.AF_UNIX and files.applies():
            try:
                peer = sock.getpeername()
            except OSError:
                peer = ""
            if peer:  # one of a pair has no name
                files.check_socket(os.fsdecode(peer))
        return original(sock, *args)

    for name in ("send", "sendall", "sendmsg"):
        patches.wrap(socket, f"socket.{name}", send)


def _open_for_writing() -> Iterator[tuple[int, int]]:
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            status = os.fstat(descriptor)
            is_a_file = descriptor > 2 and stat.S_ISREG(status.st_mode) and status.st_nlink
            if is_a_file and fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_WRONLY | os.O_RDWR):
                yield descriptor, status.st_ino


def _guard_what_is_open(files: "RealFiles", patches: Patches) -> None:
    """No audit event tells of a write to a file or a database that was opened before the run."""
    from windtunnel.sandbox.changes import is_incidental
    from windtunnel.transports.functions.watch import guard_database

    opened = set(_open_for_writing()) - _nobodys
    if not opened:
        return
    descriptors = {descriptor for descriptor, _ in opened}
    sqlite = sys.modules.get("sqlite3")
    kinds = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom, io.FileIO)
    wanted = (*kinds, sqlite.Connection) if sqlite else kinds
    real: list[tuple[Any, str]] = []
    for each in [each for each in gc.get_objects() if issubclass(type(each), wanted)]:
        if sqlite and isinstance(each, sqlite.Connection):
            with suppress(sqlite.Error):  # closed, or another thread's
                guard_database(each)
            continue
        with suppress(ValueError, OSError, AttributeError):  # closed, or in memory
            # The name of a standard stream, or of a capture, is no path.
            if each.fileno() not in descriptors or isinstance(each.name, int):
                continue
            path = os.path.realpath(os.fsdecode(each.name))
            if not (files.may_change(path) or is_incidental(os.path.basename(path))):
                each.flush()
                real.append((each, path))
    for file, path in real:
        _guard_file(file, path, files, patches)
    if not real:
        _nobodys.update(each for each in opened if not _is_a_database(each[0]))


def _is_a_database(descriptor: int) -> bool:
    """A fixture may open it again for each run, and get the same descriptor."""
    with suppress(OSError):
        return os.pread(descriptor, 6, 0) in (b"SQLite", b"")
    return False


def _guard_file(file: Any, path: str, files: "RealFiles", patches: Patches) -> None:
    """What is refused is dropped: after an error it would stay in the buffer, and be written later."""

    def write(original: Any, data: Any) -> Any:
        if not files.is_the_agents_turn() or is_logged():
            return original(data)
        files.refuse(f"was about to change {path}", path)
        return len(data)

    def is_logged() -> bool:
        from windtunnel.shim.own_code import namespaces

        return any(each.get("__name__") == "logging" for each in namespaces(sys._getframe()))

    def flush() -> None:
        with suppress(ValueError, OSError):
            file.flush()

    files.cleanup.callback(flush)
    if isinstance(file, io.FileIO):
        patches.wrap(file, "write", write)
