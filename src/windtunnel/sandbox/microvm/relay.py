"""The process that stands for the agent in the run's bubblewrap sandbox, where it starts QEMU.

Its stdin, output, exit status, connections and lookups are the agent's, so the world treats it as it would
the agent. It trusts nothing that the guest says. To windtunnel it speaks lines of JSON, on one socket.
"""

import json
import os
import resource
import socket
import time
from contextlib import suppress
from typing import Any

from windtunnel.sandbox.microvm.channel import HOSTS_FIRST, STDERR, STDIN, STDOUT, Broken, Channel
from windtunnel.sandbox.microvm.guest import PATIENCE_SECONDS, Guest, NoAnswer
from windtunnel.sandbox.microvm.limits import DiskWatch, Limits

LOOK_SECONDS = 0.1  # between two looks at the disk
HELD_SECONDS = 0.1
KILLED, FAILED = 137, 125
MOST_MIRRORS = 250
_REFUSED_A_SPECIAL_FILE = b"attempt to open special file"
NO_SPECIAL_FILES = (
    "this QEMU cannot make a Unix socket or a named pipe in a shared folder. Have it made in /tmp, or "
    "use a later QEMU."
)


class _Full(Exception):
    """The guest's /tmp has passed the limit of the disk."""


class Rest:
    """Asks the guest whether its processes rest, and if they do, holds that moment for a while.

    A slow guest that polls may never rest for as long as it takes to ask it twice. So what it does next waits
    in the channel, as if it had happened later, and until the world stirs we give its answer again.
    """

    def __init__(self, channel: Channel, control: socket.socket) -> None:
        self._channel, self._control = channel, control
        self._question: int | None = None
        self._asked = (-1, 0)  # the latest question, and how much had been sent before it
        self._answer: tuple[object, str] = (None, "")
        self._moved, self._until = 0, 0.0

    def ask(self, number: int) -> None:
        self._question = number

    def after_a_turn(self) -> None:
        """Not sooner: all that the world did before it asked must count, such as its answer to a lookup."""
        channel, number, self._question = self._channel, self._question, None
        if channel.is_paused and (channel.moved != self._moved or time.monotonic() > self._until):
            channel.resume()
        if number is None:
            return
        if channel.is_paused and channel.moved == self._moved:
            tell(self._control, "seen", number, *self._answer)
        else:
            self._asked = number, channel.sent
            channel.note("question", number, "rest")

    def hear(self, number: int, sleepers: object, moved: object) -> None:
        channel = self._channel
        self._answer = sleepers, f"{moved} {channel.moved}"
        tell(self._control, "seen", number, *self._answer)
        if sleepers is not None and self._asked == (number, channel.sent):
            channel.is_paused, self._moved, self._until = True, channel.moved, time.monotonic() + HELD_SECONDS


class Relay:
    def __init__(self, control: socket.socket, guest: Guest, plan: dict[str, Any]) -> None:
        self._control, self._guest, self._plan = control, guest, plan
        self._limits = Limits(*plan["limits"])
        self._disk = DiskWatch(guest.qemu.pid, plan["written"], self._limits.disk)
        self._status: int | None = None
        self._has_started = False
        self._questions = b""
        self._lacking: set[str] = set()
        self._mirrors: set[tuple[str, int]] = set()
        self._lookups = socket.socket(socket.AF_INET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)

    def run(self) -> int:
        """Gives the agent's exit status. Raises NoAnswer."""
        self._guest.wake()
        self._channel = channel = Channel(self._guest.channel.fileno(), HOSTS_FIRST, self._hear)
        self._rest = Rest(channel, self._control)
        channel.readers[self._control.fileno()] = self._pass_questions
        channel.readers[self._lookups.fileno()] = self._pass_lookup
        os.umask(mask := os.umask(0))
        channel.note("order", {**self._plan["order"], "umask": mask})
        channel.send_from(STDIN, os.dup(0))
        channel.receive_into(STDOUT, os.dup(1))
        channel.receive_into(STDERR, os.dup(2))
        try:
            return self._serve()
        except _Full:
            return self._exhausted("disk")
        except Broken as error:
            if self._guest.ran_out_of_memory():
                return self._exhausted("memory")
            raise self._guest.failure(f"failed while the command ran ({error})") from None

    def _serve(self) -> int:
        began = looked = time.monotonic()
        while self._status is None:
            self._channel.turn(LOOK_SECONDS)
            self._rest.after_a_turn()
            if (now := time.monotonic()) - looked < LOOK_SECONDS:
                continue
            self._look_at_the_console()
            if self._disk.is_exhausted():
                return self._exhausted("disk")
            looked = time.monotonic()  # a long look must leave the channel its time
            if not self._has_started and now - began > PATIENCE_SECONDS:
                raise self._guest.failure(f"did not start the command in {PATIENCE_SECONDS:g} s")
        self._channel.write_the_rest()
        if self._disk.is_exhausted():
            return self._exhausted("disk")
        self._guest.end()
        self._look_at_the_console()
        return self._status

    def _look_at_the_console(self) -> None:
        if self._guest.has_said(_REFUSED_A_SPECIAL_FILE):
            self._lacks(NO_SPECIAL_FILES)

    def _lacks(self, what: str) -> None:
        """The agent met something that bubblewrap has and we have not, so what it did next proves nothing."""
        if what not in self._lacking:
            self._lacking.add(what)
            tell(self._control, "lacks", *sorted(self._lacking))
            _say(what)

    def _exhausted(self, which: str) -> int:
        self._guest.end()
        tell(self._control, "exhausted", why := self._limits.exhausted(which))
        _say(why)
        return KILLED

    def _hear(self, note: list[Any]) -> None:
        match note:
            case ["started"] if not self._has_started:
                self._has_started = True
                tell(self._control, "started")
            case ["cannot", int(code)] if not self._has_started:
                tell(self._control, "cannot", code)
                self._status = FAILED
            case ["exit", int(status)]:
                self._status = status & 0xFF
            case ["full"]:
                raise _Full
            case ["unkept", str(why)]:
                self._lacks(f"the microVM could not keep what the agent left in /tmp: {why[:100]}.")
            case ["stopped"]:
                tell(self._control, "stopped")
            case ["lookup", str(address), str(query)]:
                with suppress(OSError):
                    self._lookups.sendto(bytes.fromhex(query), (address, 53))
            case ["handshake", str(address), int(port), bool(is_accepted)]:
                if not self._plan["online"]:
                    _shake_hands(address, port, is_accepted)
                elif not (is_accepted or address.startswith("127.")):
                    self._lacks(f"a microVM does not carry connections to port {port} of other machines.")
            case ["seen", int(number), "rest", sleepers, moved]:
                self._rest.hear(number, sleepers, moved)
            case ["seen", int(number), "listening", ports, _]:
                for port, address in ports if self._plan["serves"] else ():
                    self._mirror(address, port)
                tell(self._control, "seen", number, ports, "")
            case _:
                raise Broken("what came makes no sense")

    def _mirror(self, address: str, port: int) -> None:
        """A port of the guest's, for deliveries."""
        if (address, port) not in self._mirrors and len(self._mirrors) < MOST_MIRRORS:
            self._mirrors.add((address, port))
            family = socket.AF_INET6 if ":" in address else socket.AF_INET
            with suppress(OSError):  # it is one that the world serves
                self._channel.serve(socket.create_server((address, port), family=family))

    def _pass_lookup(self) -> None:
        with suppress(OSError):
            self._channel.datagram("lookup", self._lookups.recv(4096).hex())

    def _pass_questions(self) -> None:
        if not (data := self._control.recv(4096)):
            raise SystemExit(KILLED)
        *lines, self._questions = (self._questions + data).split(b"\n")
        for number, question in map(json.loads, lines):
            if question == "rest":
                self._rest.ask(number)
            elif question == "stop":
                self._channel.has_hung_up = True  # to the world, the agent is dead from now on
                self._channel.note("stop")
            else:
                self._channel.note("question", number, question)


def _shake_hands(address: str, port: int, is_accepted: bool) -> None:
    """Again, here, where escapes are noticed."""
    with suppress(OSError), socket.socket() as server, socket.socket() as client:
        if is_accepted:
            server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            server.bind((address, port))
            server.listen()
        client.settimeout(1)
        client.connect((address, port))


def _say(text: str) -> None:
    with suppress(OSError):
        os.write(2, f"windtunnel: {text}\n".encode())


def tell(control: socket.socket, *items: object) -> None:
    control.sendall(json.dumps(items).encode() + b"\n")


def main(descriptor: int) -> int:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # QEMU holds each file that the guest does
    with socket.socket(fileno=descriptor) as control:
        with control.makefile("rb") as lines:
            [plan] = json.loads(lines.readline())
        try:
            with Guest(plan["qemu"]) as guest:
                tell(control, "ended", status := Relay(control, guest, plan).run())
                return status
        except NoAnswer as error:
            tell(control, "failed", str(error))
            return FAILED
