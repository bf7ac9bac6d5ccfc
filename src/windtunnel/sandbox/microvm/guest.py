"""One running QEMU, seen from the host. It imports little, as every run starts it."""

import os
import socket
import subprocess
import threading
import time
from collections.abc import Sequence
from typing import Self

from windtunnel.sandbox.microvm.first import GREETING, KNOCK

PATIENCE_SECONDS = 180.0
CONSOLE_BYTES = 16_384
SHOWN_LINES = 25
_OUT_OF_MEMORY = b"Kernel panic - not syncing: Out of memory"


class NoAnswer(Exception):
    """The guest has been ended. The message holds its console."""


class Guest:
    """QEMU does not outlive the block."""

    def __init__(self, command: Sequence[str], descriptors: Sequence[int] = ()) -> None:
        """`command` is from `Machine.restore_command`. The guest sleeps until `wake`."""
        self.channel, theirs = socket.socketpair()
        with theirs:
            self.qemu = subprocess.Popen(
                [*command, "-chardev", f"socket,id=channel,fd={theirs.fileno()}"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                env={},
                cwd="/",
                pass_fds=[theirs.fileno(), *descriptors],
                start_new_session=True,  # a signal to our group is meant for the agent
            )
        self._console = b""
        self._ran_out = self._is_over = False
        self._printed = threading.Condition()
        self._reader = threading.Thread(target=self._read_console, daemon=True)
        self._reader.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.end()
        self.channel.close()

    def _read_console(self) -> None:
        assert self.qemu.stdout
        with self.qemu.stdout as console:
            while not self._is_over:
                data = console.read(CONSOLE_BYTES)
                with self._printed:
                    self._ran_out |= _OUT_OF_MEMORY in self._console[-100:] + data
                    self._console, self._is_over = (self._console + data)[-CONSOLE_BYTES:], not data
                    self._printed.notify_all()

    def await_line(self, line: str, seconds: float) -> None:
        """Raises NoAnswer unless the console shows it."""
        with self._printed:
            self._printed.wait_for(lambda: line.encode() in self._console or self._is_over, seconds)
        if line.encode() not in self._console:
            raise self.failure("stopped as it booted" if self._is_over else f"did not boot in {seconds:g} s")

    def has_said(self, words: bytes) -> bool:
        """Lately, on its console."""
        return words in self._console

    def wake(self, seconds: float = PATIENCE_SECONDS) -> None:
        """Give it random bytes of its own and the time. From then on `channel` leads to its program."""
        self.channel.settimeout(seconds)
        try:
            self._say(KNOCK)
            self._say(GREETING.pack(time.time_ns(), os.urandom(64)))
        except TimeoutError:
            raise self.failure(f"did not answer in {seconds:g} s") from None
        except OSError:
            raise self.failure("stopped before it answered") from None
        self.channel.settimeout(None)

    def _say(self, message: bytes) -> None:
        self.channel.sendall(message)
        if self.channel.recv(len(KNOCK)) != KNOCK:
            raise ConnectionError

    def end(self) -> None:
        self.qemu.kill()
        self.qemu.wait()
        self._reader.join()

    def ran_out_of_memory(self) -> bool:
        """Ask once the channel has closed: want of memory ends the whole guest."""
        self.end()
        return self._ran_out

    def failure(self, what: str) -> NoAnswer:
        """Ends it. `what` goes on from "the microVM"."""
        self.end()
        lines = self._console.decode(errors="replace").splitlines()[-SHOWN_LINES:]
        shown = "".join("\n  " + "".join(filter(str.isprintable, line)) for line in lines if line.strip())
        return NoAnswer(
            f"the microVM {what}. " + (f"Its console:{shown}" if shown else "Its console is empty.")
        )
