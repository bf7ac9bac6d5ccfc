"""Our end of the socket to a relay: how its guest fared, and what the processes in there are doing."""

import json
import select
import socket
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from threading import Lock
from typing import Any

from windtunnel.core.call import Problem
from windtunnel.core.errors import UsageError
from windtunnel.core.wording import last_words
from windtunnel.sandbox.microvm.relay import tell
from windtunnel.shim.state import real_time

ANSWER_SECONDS, STOP_SECONDS = 3.0, 60.0
BUSY_SECONDS = 0.1  # for which a guest at work is left alone: to look takes its one processor


class Link:
    """It is an `Activity`, of all the guest's processes: the pids that it is given are the host's."""

    def __init__(self, control: socket.socket) -> None:
        self._control = control
        self._lock = Lock()
        self._unread = b""
        self._news: dict[str, list[Any]] = {}  # the latest of each kind
        self._numbers = count()
        self._unanswered = 0
        self._busy_until = 0.0
        self._sleepers: set[str] = set()

    def start(self, plan: dict[str, Any]) -> bool:
        """Whether the relay came up. Raises OSError if the command cannot be run, and else UsageError."""
        with suppress(OSError):
            tell(self._control, plan)
        while not self._news and self._listen(None):
            pass
        if "cannot" in self._news:
            raise OSError(self._news["cannot"][0], "")
        self._raise_its_failure()
        return bool(self._news)

    def confirm(self, errors: str) -> None:
        """Raises UsageError unless the relay's exit status is the command's."""
        self._raise_its_failure()
        if not self._latest("ended"):
            raise UsageError(f"the microVM's relay was lost ({last_words(errors) or 'it was killed'}).")

    def _raise_its_failure(self) -> None:
        for failure in self._latest("failed"):
            raise UsageError(failure)

    def stop(self) -> None:
        """Have the guest end its processes and hand over its /tmp, which the next in this run will find."""
        with self._lock, suppress(OSError):
            tell(self._control, 0, "stop")
            deadline = real_time() + STOP_SECONDS
            while not self._news.keys() & {"stopped", "ended", "failed"}:
                if not self._listen(max(0.0, deadline - real_time())):
                    if real_time() >= deadline:
                        self._news["lacks"] = [
                            f"the microVM did not hand over its /tmp in {STOP_SECONDS:g} s."
                        ]
                    return

    def problems(self) -> list[Problem]:
        said = [("over-limit", f"the agent was ended, as {why}.") for why in self._latest("exhausted")]
        said += [("unsupported", what) for what in self._latest("lacks")]
        return [Problem(code=code, message=message) for code, message in said]

    def _latest(self, about: str) -> list[Any]:
        with self._lock:
            while self._listen(0):
                pass
        return self._news.get(about, [])

    def rest(self, pids: Iterable[int]) -> dict[str, bytes] | None:
        """Two readings agree if all rested at both, and nothing passed through the channel between them.

        A thread may have woken meanwhile, as a server's does at each tick, but it has left nothing to do.
        """
        if real_time() < self._busy_until:
            return None
        sleepers, moved = self._ask("rest")
        if sleepers is None:
            self._busy_until = real_time() + BUSY_SECONDS
            return None
        self._sleepers = set(sleepers)
        return {"channel": f"{moved} {self._unanswered} {sleepers}".encode()}

    def sleepers(self, pids: Iterable[int]) -> set[str]:
        """As of the latest reading at which all rested."""
        return self._sleepers

    def listening(self, pids: Iterable[int]) -> dict[int, str]:
        return dict(self._ask("listening")[0] or ())

    def _ask(self, question: str) -> tuple[Any, str]:
        with self._lock, suppress(OSError):
            tell(self._control, number := next(self._numbers), question)
            deadline = real_time() + ANSWER_SECONDS
            while (left := deadline - real_time()) > 0 and self._listen(left):
                if (seen := self._news.get("seen")) and seen[0] == number:
                    return seen[1], seen[2]
        self._unanswered += 1
        return None, ""

    def _listen(self, seconds: float | None) -> bool:
        """False if nothing came."""
        try:
            poller = select.poll()
            poller.register(self._control, select.POLLIN)
            is_ready = poller.poll(None if seconds is None else seconds * 1000)
            data = self._control.recv(1 << 16) if is_ready else b""
        except (OSError, ValueError):  # it has been closed
            return False
        *lines, self._unread = (self._unread + data).split(b"\n")
        for about, *details in map(json.loads, lines):
            self._news[about] = details
        return bool(data)
