"""Which listener this process is sent to, and how to talk to it."""

from __future__ import annotations

import _thread
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

MARK = b"\0windtunnel "
# Set if the world has a database: the ports of the servers that PostgreSQL's clients may still reach.
DATABASES_VARIABLE = "WINDTUNNEL_DATABASES"
SERVICE_VARIABLE = "WINDTUNNEL_SERVICE"  # set if the agent is given its work by deliveries
ASK_TIMEOUT = 10.0
NO_LAUNCHER = -1


class Target:
    """A listener, and what this process has done since it was sent there."""

    def __init__(
        self,
        port: int,
        ca_file: str,
        loopback: Iterable[int],
        guarded: bool,
        launcher: int,
        sandboxed: bool = False,
    ) -> None:
        self.port = port
        self.ca_file = ca_file
        self.loopback = frozenset(loopback)  # loopback ports that go to the listener
        self.guarded = guarded  # other loopback ports need the listener's consent
        self.launcher = launcher  # the process that ends a hung agent, or NO_LAUNCHER
        self.sandboxed = sandboxed  # in a network of its own, where every name leads to the listener
        self.holder = 0  # the process that holds the listener, if the agent runs in it
        self.on_missing: Callable[[str], None] | None = None  # how that process tells its listener
        self.owner = _thread.get_ident()
        self.bystanders = set(sys._current_frames()) - {self.owner}  # threads that were here before
        self.alarm: object = None  # the handler of an alarm that was set before
        self.names: dict[int, str] = {}  # what the listener calls each connection, by descriptor
        self.earlier: dict[int, int] = {}  # the ports of loopback connections made before, by descriptor
        self.skips_left: dict[int, int] = {}  # by thread, since it last heard from the listener
        self.ahead: dict[int, float] = {}  # how far each thread's clock is ahead of the real one
        self.waits: dict[int, Wait] = {}  # those that have a time limit, by thread
        self.turns: dict[int, int] = {}  # how often another's skip has ended a wait of each thread
        self.children: set[int] = set()  # processes that may still run
        self.at_work: dict[int, float] = {}  # how long each thread or child has been waited for
        self.looked = 0.0  # when that was last noted
        self.used = False

    def encode(self) -> str:
        ports = ",".join(str(port) for port in sorted(self.loopback))
        mode = "sandboxed" if self.sandboxed else int(self.guarded)
        return f"{self.port};{ports};{mode};{self.launcher};{self.ca_file}"

    @classmethod
    def decode(cls, text: str) -> Target:
        port, ports, mode, launcher, ca_file = text.split(";", 4)
        loopback = [int(each) for each in ports.split(",") if each]
        return cls(int(port), ca_file, loopback, mode == "1", int(launcher), mode == "sandboxed")

    @property
    def in_process(self) -> bool:
        return self.holder == os.getpid()

    def report_missing(self, name: str) -> None:
        """Say that a patch had no target."""
        if self.on_missing and self.in_process:  # this may be the listener's thread, which cannot ask itself
            self.on_missing(name)
        else:
            self.ask(f"missing {name}")

    def ask(self, question: str) -> str:
        """Put one question to the listener. A listener that has gone says no."""
        import _socket

        link = _socket.socket()
        try:
            link.settimeout(ASK_TIMEOUT)
            link.connect(("127.0.0.1", self.port))
            link.sendall(MARK + question.encode() + b"\n")
            return link.recv(256).decode().strip() or "no"
        except OSError:
            return "no"
        finally:
            link.close()


class Wait:
    """`due` is on the clock of the thread that is furthest ahead."""

    def __init__(self, target: Target, due: float, *, skipping: bool = False) -> None:
        self._waits, self.thread = target.waits, _thread.get_ident()
        self.due = due
        self.skipping = skipping  # it moves on by itself
        self.ended = False

    def __enter__(self) -> Wait:
        self._waits[self.thread] = self
        return self

    def __exit__(self, *_: object) -> None:
        self._waits.pop(self.thread, None)


lock = _thread.allocate_lock()
targets: list[Target] = []  # the innermost is last
exempt: set[int] = set()  # the listener's own threads


def current() -> Target | None:
    innermost = targets[-1:]
    return innermost[0] if innermost and _thread.get_ident() not in exempt else None


def real_time() -> float:
    """A clock that neither we nor freezegun replace."""
    return time.clock_gettime(time.CLOCK_MONOTONIC)


def lead() -> float:
    """How far this thread's clock is ahead."""
    for target in targets[-1:]:
        if target.ahead and (thread := _thread.get_ident()) not in exempt:
            return target.ahead.get(thread, 0.0)
    return 0.0


def is_for_postgres(port: int) -> bool:
    """Of a connection that was refused before it spoke: the usual port, or that of the user's own URL."""
    import re

    url = re.compile(rf"postgres(?:ql)?(?:\+\w+)?://[^/]*:{port}(?:[/?]|$)")
    return str(port) in ("5432", os.environ.get("PGPORT")) or any(map(url.match, os.environ.values()))


def is_address(host: str) -> bool:
    return ":" in host or (host.count(".") == 3 and host.replace(".", "").isdigit())


def is_loopback(host: str) -> bool:
    host = host.lower().rstrip(".")
    if host.startswith("::ffff:"):
        host = host[7:]
    if is_address(host):
        return host.startswith("127.") or host in ("::1", "::", "0.0.0.0", "0:0:0:0:0:0:0:1")
    return host in ("", "localhost", "ip6-localhost", "localhost.localdomain") or host.endswith(".localhost")
