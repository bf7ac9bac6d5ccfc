"""The one byte stream between guest and host, which carries many: the same code runs at both ends.

A stream is a TCP connection, or stdin, stdout or stderr. Its sender may be only WINDOW ahead of its reader,
so one that stalls holds up no other. A note is a JSON list whose first item says what it is about.
"""

import errno
import json
import os
import select
import socket
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from typing import Any

HEAD = struct.Struct("!BII")  # kind, stream, length
NOTE, OPEN, DATA, END, RESET, CREDIT = range(6)
STDIN, STDOUT, STDERR = range(3)
GUESTS_FIRST, HOSTS_FIRST = 4, 5  # each numbers its connections in steps of two
WINDOW = 256 << 10
CHUNK = 32 << 10
MAX_FRAME = 8 << 20  # more than a command line with its environment
STALLED_SECONDS = 3.0
_NO_LINGER = struct.pack("ii", 1, 0)


class Broken(Exception):
    """The other end has gone, or makes no sense."""


def frame(kind: int, stream: int, body: bytes = b"") -> bytes:
    return HEAD.pack(kind, stream, len(body)) + body


class Frames:
    """Takes bytes as they come, and gives whole frames."""

    def __init__(self) -> None:
        self._held = bytearray()

    def take(self, data: bytes) -> Iterator[tuple[int, int, bytes]]:
        held = self._held
        held += data
        while len(held) >= HEAD.size:
            kind, stream, length = HEAD.unpack_from(held)
            if kind > CREDIT or length > MAX_FRAME:
                raise Broken("what came is not a frame")
            if len(held) < (end := HEAD.size + length):
                return
            body = bytes(held[HEAD.size : end])
            del held[:end]
            yield kind, stream, body


def _is_readable(descriptor: int) -> bool:
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    return bool(poller.poll(0))


class _Stream:
    def __init__(self, descriptor: int, *, reads: bool, writes: bool, link: socket.socket | None) -> None:
        self.descriptor, self.link = descriptor, link
        self.reads, self.writes = reads, writes  # each until its end
        self.room = WINDOW  # for what we send
        self.unwritten = bytearray()
        self.owed = 0  # credit, for what has been written
        self.ending: int | None = None  # END or RESET, once all is written


class Channel:
    """It never blocks but in `turn`. Raises Broken."""

    def __init__(self, descriptor: int, first: int, on_note: Callable[[list[Any]], object]) -> None:
        self.moved = 0  # counts what streams do: where two readings agree, nothing passed between them
        self.sent = 0  # those of them that were sent from this end
        self.has_hung_up = False  # what comes for a connection is dropped
        self.is_paused = False  # what comes from the other end waits
        self.readers: dict[int, Callable[[], object]] = {}  # what else to wait for, by descriptor
        self._descriptor = descriptor
        self._numbers = count(first, 2)
        self._on_note = on_note
        self._frames = Frames()
        self._unsent = bytearray()
        self._streams: dict[int, _Stream] = {}
        os.set_blocking(descriptor, False)

    def note(self, *items: object) -> None:
        self._send(NOTE, 0, json.dumps(items).encode())

    def datagram(self, *items: object) -> None:
        """A note that the agent's processes sent or await, and so counts as a stream's frames do."""
        self.note(*items)
        self.moved += 1
        self.sent += 1

    def resume(self) -> None:
        self.is_paused = False
        self._take(b"")

    def send_from(self, number: int, descriptor: int) -> None:
        self._streams[number] = _Stream(descriptor, reads=True, writes=False, link=None)

    def receive_into(self, number: int, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self._streams[number] = _Stream(descriptor, reads=False, writes=True, link=None)

    def serve(self, server: socket.socket) -> None:
        """Each connection to it is made again at the other end, to the same address and port."""

        def accept() -> None:
            with suppress(OSError):
                while True:
                    link = server.accept()[0]
                    self._send(
                        OPEN, number := next(self._numbers), json.dumps(link.getsockname()[:2]).encode()
                    )
                    self._carry(number, link)

        server.setblocking(False)
        self.readers[server.fileno()] = accept

    def write_the_rest(self) -> None:
        self._finish(lambda: [each for each in self._streams.values() if each.unwritten])

    def send_the_rest(self) -> None:
        """Once nothing more can be written to any stream."""
        self.turn(0)  # for the connections that have yet to be accepted
        self._finish(
            lambda: [it for it in self._streams.values() if it.reads and _is_readable(it.descriptor)]
        )

    def _finish(self, left: Callable[[], list[_Stream]]) -> None:
        """Output is waited for. A connection whose reader has stalled is not."""
        moved, since = self.moved, time.monotonic()
        while streams := left():
            if moved != self.moved:
                moved, since = self.moved, time.monotonic()
            if time.monotonic() - since > STALLED_SECONDS and all(each.link for each in streams):
                return
            self.turn(STALLED_SECONDS)

    def turn(self, seconds: float | None = None) -> None:
        """Wait for something to do, and do it. Older streams go first, so that events keep their order."""
        poller, streams = select.poll(), list(self._streams.items())
        self._flush()
        poller.register(
            self._descriptor, select.POLLIN * (not self.is_paused) | select.POLLOUT * bool(self._unsent)
        )
        for descriptor in self.readers:
            poller.register(descriptor, select.POLLIN)
        for _, each in streams:
            may_read = each.reads and each.room > 0
            if wanted := select.POLLIN * may_read | select.POLLOUT * bool(each.unwritten):
                poller.register(each.descriptor, wanted)
        ready = dict(poller.poll(None if seconds is None else seconds * 1000))
        for number, each in streams:
            if events := ready.pop(each.descriptor, 0):
                if each.reads and each.room > 0 and events != select.POLLOUT:
                    self._read(number, each)
                if each.unwritten and number in self._streams:
                    self._write(number, each)
        for descriptor, read in list(self.readers.items()):
            if descriptor in ready:
                read()
        if ready.get(self._descriptor, select.POLLOUT) != select.POLLOUT and not self.is_paused:
            self._receive()
        self._flush()

    def _send(self, kind: int, number: int, body: bytes = b"") -> None:
        self.moved += kind != NOTE
        self.sent += kind != NOTE
        self._unsent += frame(kind, number, body)

    def _flush(self) -> None:
        try:
            while self._unsent:
                del self._unsent[: os.write(self._descriptor, self._unsent[:CHUNK])]
        except BlockingIOError:
            pass
        except OSError as error:
            raise Broken("it has gone") from error

    def _receive(self) -> None:
        try:
            data = os.read(self._descriptor, WINDOW)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            raise Broken("it has gone")
        self._take(data)

    def _take(self, data: bytes) -> None:
        try:
            for kind, number, body in self._frames.take(data):
                if kind == NOTE:
                    self._on_note(json.loads(body))
                else:
                    self._act(kind, number, body)
                if self.is_paused:
                    return
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            raise Broken("what came makes no sense") from error

    def _act(self, kind: int, number: int, body: bytes) -> None:
        self.moved += 1
        if self.has_hung_up and number > STDERR:
            return
        if kind == OPEN:
            self._connect(number, *json.loads(body))
        elif (stream := self._streams.get(number)) is None:  # we have reset it meanwhile
            return
        elif kind == CREDIT:
            stream.room += int(body)
        elif kind == DATA:
            stream.unwritten += body
            if len(stream.unwritten) > WINDOW or not stream.writes:
                raise Broken("it sent more than there was room for")
            self._write(number, stream)
        else:
            stream.ending = kind
            self._write(number, stream)

    def _connect(self, number: int, address: str, port: int) -> None:
        """It does not wait: a write does, and fails if the connection has."""
        try:
            link = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        except OSError:
            self._send(RESET, number)
            return
        stream = self._carry(number, link)
        if link.connect_ex((address, port)) not in (0, errno.EINPROGRESS):
            self._reset(number, stream)

    def _carry(self, number: int, link: socket.socket) -> _Stream:
        link.setblocking(False)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._streams[number] = stream = _Stream(link.fileno(), reads=True, writes=True, link=link)
        return stream

    def _read(self, number: int, stream: _Stream) -> None:
        """A socket is read dry, so that its end comes close behind its last bytes. A pipe may block."""
        while stream.room > 0:
            try:
                data = os.read(stream.descriptor, min(stream.room, CHUNK))
            except BlockingIOError:
                return
            except OSError:
                self._reset(number, stream)
                return
            if not data:
                stream.reads = False
                self._send(END, number)
                self._close_if_done(number, stream)
                return
            stream.room -= len(data)
            self._send(DATA, number, data)
            if stream.link is None:
                return

    def _write(self, number: int, stream: _Stream) -> None:
        try:
            if stream.unwritten:
                written = os.write(stream.descriptor, stream.unwritten)
                del stream.unwritten[:written]
                stream.owed += written
                self.moved += 1
        except BlockingIOError:
            pass
        except OSError:
            self._give_up(number, stream)
            return
        if stream.owed >= CHUNK:
            self._send(CREDIT, number, b"%d" % stream.owed)
            stream.owed = 0
        if stream.unwritten or stream.ending is None:
            return
        if stream.ending == RESET:
            self._close(number, stream, abruptly=True)
            return
        stream.writes = False
        if stream.link:
            with suppress(OSError):
                stream.link.shutdown(socket.SHUT_WR)
        self._close_if_done(number, stream)

    def _give_up(self, number: int, stream: _Stream) -> None:
        """What its peer said before it left still counts, as when a server refuses a large body."""
        with suppress(OSError):
            while stream.reads and stream.room > 0:
                if not (data := os.read(stream.descriptor, min(stream.room, CHUNK))):
                    break
                stream.room -= len(data)
                self._send(DATA, number, data)
        self._reset(number, stream)

    def _reset(self, number: int, stream: _Stream) -> None:
        self._send(RESET, number)
        self._close(number, stream, abruptly=True)

    def _close_if_done(self, number: int, stream: _Stream) -> None:
        if not (stream.reads or stream.writes):
            self._close(number, stream, abruptly=False)

    def _close(self, number: int, stream: _Stream, *, abruptly: bool) -> None:
        del self._streams[number]
        if stream.link is None:
            os.close(stream.descriptor)
            return
        if abruptly:
            stream.link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGER)
        stream.link.close()
