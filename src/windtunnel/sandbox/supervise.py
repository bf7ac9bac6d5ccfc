"""The one way to start a process, to watch it, and to end all that it started."""

import errno
import os
import select
import selectors
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from threading import RLock
from typing import IO, Any, Protocol, Self, TextIO

from windtunnel.core.call import Ending, Problem
from windtunnel.core.errors import UsageError
from windtunnel.core.limits import MAX_OUTPUT_BYTES
from windtunnel.sandbox import activity

POLL_SECONDS = 0.05
KEPT_ERROR_BYTES = 64 * 1024
READ_SIZE = 64 * 1024
LAST_READS = 32  # more than a pipe holds, yet an end to a stray process that goes on writing

Take = Callable[[bytes, bool], object]  # is given output as it comes, and whether that is stderr's


class Child(Protocol):
    """What is used of a Popen."""

    pid: int
    stdin: IO[bytes] | None
    stdout: IO[bytes] | None
    stderr: IO[bytes] | None

    def poll(self) -> int | None: ...
    def wait(self) -> int: ...
    def kill(self) -> None: ...
    def __enter__(self) -> object: ...
    def __exit__(self, kind: Any, error: Any, traceback: Any, /) -> None: ...


class Activity(Protocol):
    """What is used of activity.py."""

    def rest(self, pids: Iterable[int]) -> dict[str, bytes] | None: ...
    def sleepers(self, pids: Iterable[int]) -> set[str]: ...
    def listening(self, pids: Iterable[int]) -> dict[int, str]: ...


class Process:
    """A command that leads its own session. It is ended on leaving the `with` block, at the latest."""

    def __init__(self, command: Sequence[str], stdin: bytes | None = b"", **options: Any) -> None:
        """With None for `stdin` it reads ours. `options` are Popen's."""
        try:
            child = subprocess.Popen(
                command,
                stdin=None if stdin is None else subprocess.PIPE if stdin else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
                **options,
            )
        except OSError as error:
            raise cannot_run(command[0], error) from error
        self._adopt(child, stdin, _exit_signal(child))

    @classmethod
    def of(cls, child: Child, stdin: bytes | None, exited: int) -> Self:
        """One that something else started. `exited` is a descriptor that turns readable when it exits."""
        process = cls.__new__(cls)
        process._adopt(child, stdin, exited)
        return process

    def _adopt(self, child: Child, stdin: bytes | None, exited: int) -> None:
        assert child.stdout and child.stderr
        self._child = child
        self.pid = child.pid
        # A sandbox sets these two: how to end what the command started, and what raises UsageError, given
        # stderr, if the exit was the sandbox's failure and not the command's.
        self.end_all: Callable[[], object] = self.kill_group
        self.confirm: Callable[[str], None] = lambda errors: None
        # One with a kernel of its own sets these two: how to see into it, and the limits that were met.
        self.activity: Activity = activity
        self.problems: Callable[[], list[Problem]] = list
        # A session sets these two: its processes, and how to make a socket in its network.
        self.members: Callable[[], set[int]] = lambda: {self.pid}
        self.new_socket: Callable[[int], socket.socket] = socket.socket
        self._woken: tuple[socket.socket, socket.socket] = socket.socketpair()
        self._unsent = memoryview(stdin or b"")
        self._stderr = child.stderr.fileno()
        self._pipes = {child.stdout.fileno(), self._stderr}
        self._exited = exited
        self._ended = False
        self._ending = RLock()
        for pipe in filter(None, (child.stdin, child.stdout, child.stderr)):
            os.set_blocking(pipe.fileno(), False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._child:
            try:
                self._end()
            finally:
                os.close(self._exited)
                for each in self._woken:
                    each.close()

    def take_streams(self) -> tuple[int, int]:
        """Its stdin and stdout, for the caller to use and close. A later `watch` leaves them alone."""
        stdin, stdout = self._child.stdin, self._child.stdout
        assert stdin and stdout
        self._pipes.discard(stdout.fileno())
        with stdin:
            return os.dup(stdin.fileno()), os.dup(stdout.fileno())

    def wake(self) -> None:
        """Have `watch` ask now whether to stop. It is safe from any thread."""
        with suppress(OSError):
            self._woken[1].send(b".")

    @property
    def is_running(self) -> bool:
        return self._child.poll() is None

    def watch(
        self, take: Take, should_stop: Callable[[], str | None], every: float = POLL_SECONDS
    ) -> str | None:
        """Until it exits, or `should_stop` gives a reason. Then it runs on, and may be watched again."""
        stdin = self._child.stdin
        with selectors.DefaultSelector() as selector:
            for descriptor in (*self._pipes, self._exited, woken := self._woken[0].fileno()):
                selector.register(descriptor, selectors.EVENT_READ)
            if stdin and not stdin.closed:
                selector.register(stdin, selectors.EVENT_WRITE)
            next_poll = time.monotonic() + every
            while True:
                for key, _ in selector.select(max(0.0, next_poll - time.monotonic())):
                    if key.fd == self._exited:
                        return None
                    if key.fd == woken:
                        os.read(woken, READ_SIZE)
                        next_poll = 0.0
                    elif key.fd in self._pipes:
                        if not self._read(key.fd, take):
                            selector.unregister(key.fd)
                    elif stdin and not self._feed(key.fd):
                        selector.unregister(stdin)
                        stdin.close()
                if time.monotonic() >= next_poll:
                    if reason := should_stop():
                        return reason
                    next_poll = time.monotonic() + every

    def finish(self, take: Take) -> int:
        """End it and all that it started, and take the last output. Gives the status as a shell does."""
        self._end()
        self.drain(take)
        status = self._child.wait()
        return status if status >= 0 else 128 - status

    def drain(self, take: Take) -> None:
        """Take the output that is waiting."""
        for descriptor in self._pipes:
            for _ in range(LAST_READS):
                if not self._read(descriptor, take):
                    break

    def has_printed(self) -> bool:
        """Wait for its first output, or for its end."""
        assert self._child.stdout
        select.select([stdout := self._child.stdout.fileno(), self._exited], [], [])
        return self._read(stdout, lambda *_: None)

    def complaint(self) -> str:
        """What is on stderr within a second, from a sandbox that did not come up."""
        if not select.select([self._stderr], [], [], 1)[0]:
            return ""
        return os.read(self._stderr, READ_SIZE).decode(errors="replace")

    def kill_group(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)

    def kill(self) -> None:
        """From any thread. Once this returns, it and all that it started run no more."""
        self.confirm = lambda errors: None
        self._end()

    def _end(self) -> None:
        with self._ending:
            if self._ended:
                return
            try:
                self.end_all()
                self._ended = True
            finally:
                self._child.kill()
                self._child.wait()

    def _read(self, descriptor: int, take: Take) -> bool:
        """False at the end, or if there was nothing."""
        try:
            data = os.read(descriptor, READ_SIZE)
        except BlockingIOError:
            return False
        if data:
            take(data, descriptor == self._stderr)
        return bool(data)

    def _feed(self, descriptor: int) -> bool:
        """Whether more is left to send."""
        try:
            self._unsent = self._unsent[os.write(descriptor, self._unsent[:READ_SIZE]) :]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            return False
        return bool(self._unsent)


def _exit_signal(child: "subprocess.Popen[bytes]") -> int:
    """A descriptor that turns readable when the process exits. Its pipes cannot tell: children share them."""
    with suppress(AttributeError, OSError):
        return os.pidfd_open(child.pid)
    from windtunnel.transports.loop import start_thread

    readable, writable = os.pipe()

    def wait() -> None:
        child.wait()
        os.close(writable)

    start_thread(wait, "windtunnel-wait")
    return readable


def cannot_run(program: str, error: OSError) -> UsageError:
    if os.path.isdir(program):
        why = "it is a folder."
    elif error.filename not in (None, program):  # the working folder
        why = f"{error.filename}: {error.strerror}."
    elif os.path.isfile(program) and error.errno in (errno.ENOENT, errno.EACCES, errno.ENOEXEC):
        interpreter = (
            "node" if program.endswith(("js", ".ts")) else "sh" if program.endswith(".sh") else "python"
        )
        why = f"it is not an executable program. Name its interpreter first, as in: {interpreter} {program}"
    elif error.errno == errno.ENOENT and " " in program:
        why = "there is no such program. Give the command and its arguments as separate words, unquoted."
    elif error.errno == errno.ENOENT:
        why = "there is no such program. Check its spelling and your PATH."
    else:
        why = f"{error.strerror}."
    return UsageError(f"cannot run {program!r}: {why}")


class Transcript:
    """What an agent printed: the start of its stdout and the end of its stderr. `echo` passes both on too."""

    def __init__(self, *, echo: bool) -> None:
        self._output, self._errors = bytearray(), bytearray()
        self._echoes: dict[bool, TextIO] = {False: sys.stdout, True: sys.stderr} if echo else {}

    def take(self, data: bytes, errors: bool) -> None:
        if errors:
            self._errors += data
            del self._errors[:-KEPT_ERROR_BYTES]
        elif len(self._output) <= MAX_OUTPUT_BYTES:
            self._output += data
        if (echo := self._echoes.get(errors)) is None:
            return
        try:
            if hasattr(echo, "buffer"):
                echo.flush()
                echo.buffer.write(data)
            else:
                echo.write(data.decode(errors="replace"))
            echo.flush()
        except OSError:  # our own reader has gone, as with `| head`
            del self._echoes[errors]

    def ending(self, status: int, stopped: str | None) -> Ending:
        ending = Ending(
            exit_status=None if stopped else status,
            output=self._output[:MAX_OUTPUT_BYTES].decode(errors="replace"),
            errors=self._errors.decode(errors="replace"),
            stopped=stopped,
        )
        if len(self._output) > MAX_OUTPUT_BYTES:
            limit = f"the limit of {MAX_OUTPUT_BYTES >> 20} MiB"
            message = f"the agent printed more than {limit}. The rest was not kept."
            ending.problems = [Problem(code="over-limit", message=message, fatal=False)]
        return ending
