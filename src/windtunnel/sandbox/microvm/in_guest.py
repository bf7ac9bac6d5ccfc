"""Process 1 of the guest: it waits for one order, starts that command, and stands between it and the relay.

Every module that it uses is imported here at once, as the initial file system has those alone.
"""

import encodings.idna  # noqa: F401  (a socket wants it for an address)
import os
import signal
from contextlib import suppress
from typing import Any

from windtunnel.sandbox import activity
from windtunnel.sandbox.microvm import guest_system
from windtunnel.sandbox.microvm.channel import GUESTS_FIRST, STDERR, STDIN, STDOUT, Channel
from windtunnel.sandbox.microvm.guest_files import Files
from windtunnel.sandbox.microvm.guest_network import GuestNetwork

LOOK_SECONDS = 0.2  # between two looks at how full /tmp is


class Agent:
    def __init__(self, port: int) -> None:
        self._channel = Channel(port, GUESTS_FIRST, self._hear)
        self._network = GuestNetwork(self._channel)
        self._files: Files | None = None
        self._command = self._room = 0
        self._status: int | None = None
        self._questions: list[list[Any]] = []
        self._bereaved, tell = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(tell, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._channel.readers[self._bereaved] = self._reap

    def serve(self) -> None:
        channel = self._channel
        while self._status is None:
            channel.turn(LOOK_SECONDS)
            while self._questions:
                self._answer(*self._questions.pop(0))
            if self._files and self._files.bytes_in_memory() > self._room:
                guest_system.end_all()
                channel.note("full")
                break
        else:
            self._end()
            channel.send_the_rest()  # its last output, and a request that it did not wait for
            channel.note("exit", self._status)
        while True:
            channel.turn()

    def _end(self) -> None:
        guest_system.end_all()
        try:
            if self._files:
                self._files.keep()
        except (OSError, RecursionError) as error:
            self._channel.note("unkept", getattr(error, "strerror", "its folders nest too deep"))

    def _hear(self, note: list[Any]) -> None:
        about, *details = note
        if about == "order":
            self._start(*details)
        elif about == "lookup":
            self._network.answer(*details)
        elif about == "stop":
            self._end()
            self._channel.note("stopped")
        else:
            self._questions.append(details)

    def _start(self, order: dict[str, Any]) -> None:
        self._files = Files(order["files"], order["kept"], (order["user"], order["group"]))
        self._room = order["disk"]
        for path, text in order["links"].items():
            self._files.link(path, text)
        self._network.serve(order["places"])
        (stdin, feed), (output, stdout), (errors, stderr) = os.pipe(), os.pipe(), os.pipe()
        self._channel.receive_into(STDIN, feed)
        self._channel.send_from(STDOUT, output)
        self._channel.send_from(STDERR, errors)
        try:
            self._command = guest_system.start(order, (stdin, stdout, stderr))
        except OSError as error:
            self._channel.note("cannot", error.errno)
        else:
            self._channel.note("started")

    def _reap(self) -> None:
        os.read(self._bereaved, 4096)
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._command:
                    status = os.waitstatus_to_exitcode(ended[1])
                    self._status = status if status >= 0 else 128 - status

    def _answer(self, number: int, question: str) -> None:
        """What activity.py sees of the command's processes, and how much has passed through the channel.

        The look is of one moment, since none of them runs until this process waits.
        """
        members = guest_system.processes_from(self._command)
        seen: object
        if question == "rest":
            rests = self._command in members and activity.rest(members) is not None
            seen = sorted(activity.sleepers(members)) if rests else None
        else:
            seen = list(activity.listening(members).items())
        self._channel.turn(0)  # what they sent before they came to rest goes ahead of the answer
        self._channel.note("seen", number, question, seen, self._channel.moved)


def main(port: int) -> None:
    guest_system.prepare()
    Agent(port).serve()
