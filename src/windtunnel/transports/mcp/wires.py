"""The three ways from our client to a server that we started: stdio, streamable HTTP, and HTTP with SSE."""

import http.client
import os
import select
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from threading import Lock
from typing import Protocol
from urllib.parse import urljoin, urlsplit

from windtunnel.core.limits import MAX_BODY_BYTES
from windtunnel.core.wording import excerpt
from windtunnel.transports.loop import start_thread
from windtunnel.transports.mcp import messages
from windtunnel.transports.mcp.messages import Message, Send, table

READ_SIZE = 256 * 1024
NO_ANSWER = -32000  # our own code, for a request that the transport lost or turned down
_BROKEN = (OSError, ValueError, http.client.HTTPException)


class Wire(Protocol):
    """What arrives is handed over on threads of its own."""

    rubbish: list[str]  # the first things that arrived and were no messages

    def open(self, take: Send) -> None: ...
    def send(self, message: Message) -> None: ...
    def close(self) -> None: ...


def _hand_over(text: bytes, take: Send, rubbish: list[str]) -> None:
    try:
        parsed = messages.parse(text)
    except messages.BadMessage:
        parsed = {}
    found = [each for each in (parsed if isinstance(parsed, list) else [parsed]) if "jsonrpc" in each]
    for each in found:
        take(each)
    if not found and len(rubbish) < 3:
        rubbish.append(excerpt(text[:1000].decode(errors="replace").strip(), 80))
    if not found and (start := text.find(b'{"')) > 0:  # what it printed had no end of line
        _hand_over(text[start:], take, [])


class Pipes:
    """It owns the two descriptors, which do not block."""

    def __init__(self, stdin: int, stdout: int) -> None:
        self.rubbish: list[str] = []
        self._stdin, self._stdout = stdin, stdout
        self._closing = os.pipe()
        self._read: Future[None] = Future()
        self._sending = Lock()

    def open(self, take: Send) -> None:
        start_thread(lambda: self._read_all(take), "windtunnel-mcp")

    def _read_all(self, take: Send) -> None:
        lines = messages.Lines()
        try:
            while self._stdout in select.select([self._stdout, self._closing[0]], [], [])[0]:
                data = os.read(self._stdout, READ_SIZE)
                for line in lines.feed(data or b"\n"):
                    _hand_over(line, take, self.rubbish)
                if not data:
                    return
        finally:
            self._read.set_result(None)

    def send(self, message: Message) -> None:
        unsent = memoryview(messages.encode(message) + b"\n")
        with self._sending, suppress(BrokenPipeError):  # its exit will say why
            while unsent and select.select([self._closing[0]], [self._stdin], [])[1]:
                unsent = unsent[os.write(self._stdin, unsent[: select.PIPE_BUF]) :]

    def drain(self) -> None:
        """Once the server has ended: hand over its last words."""
        os.write(self._closing[1], b".")
        with suppress(TimeoutError):
            self._read.result(5)

    def close(self) -> None:
        self.drain()
        for each in (self._stdin, self._stdout, *self._closing):
            os.close(each)


class Http:
    """`connect` gives a socket to the server's own port. Nothing is sent elsewhere, whatever it names."""

    def __init__(self, connect: Callable[[], socket.socket], port: int, path: str) -> None:
        self.rubbish: list[str] = []
        self.path = path
        self._connect, self._port = connect, port
        self._headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        self._sockets = ExitStack()

    def open(self, take: Send) -> None:
        self._take = take

    def send(self, message: Message) -> None:
        if messages.is_request(message):
            start_thread(lambda: self._post(message), "windtunnel-mcp")
            return
        self._post(message)
        if message.get("method") == "notifications/initialized":
            self._listen()

    def _listen(self) -> None:
        """For the server's own requests. It need not offer this stream."""
        with suppress(*_BROKEN):
            link = self._request("GET", self.path, None, {})
            start_thread(lambda: self._hear(link), "windtunnel-mcp")

    def _hear(self, link: http.client.HTTPConnection) -> None:
        with suppress(*_BROKEN), link.getresponse() as response:
            for _, data in _events(response):
                _hand_over(data, self._receive, self.rubbish)

    def _request(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str]
    ) -> http.client.HTTPConnection:
        link = http.client.HTTPConnection("127.0.0.1", self._port)
        link.sock = self._sockets.enter_context(self._connect())
        link.request(method, path, body, {**self._headers, **headers})
        return link

    def _post(self, message: Message) -> None:
        try:
            why = self._exchange(message)
        except _BROKEN as error:
            why = f"the connection broke: {error or type(error).__name__}"
        if why and messages.is_request(message):  # which changes nothing if it has had its answer
            self._take(messages.error(message["id"], NO_ANSWER, why))

    def _exchange(self, message: Message, redirects: int = 2) -> str | None:
        link = self._request("POST", self.path, messages.encode(message), _repeated_in_headers(message))
        with link.getresponse() as response:
            if response.status in (307, 308) and redirects:
                self.path = _path_of(self.path, response.getheader("Location", ""))
                return self._exchange(message, redirects - 1)
            if session := response.getheader("Mcp-Session-Id"):
                self._headers["Mcp-Session-Id"] = session
            if "event-stream" in response.getheader("Content-Type", ""):
                for _, data in _events(response):
                    _hand_over(data, self._receive, self.rubbish)
                return "its stream ended with no answer"
            body = response.read(MAX_BODY_BYTES + 1)
        if response.status == 202:
            return None
        if body:
            _hand_over(body, self._receive, self.rubbish if response.status < 300 else [])
        return (
            f"POST {self.path} answered {response.status} {excerpt(body[:200].decode(errors='replace'), 80)}"
        )

    def _receive(self, message: Message) -> None:
        result = table(message, "result")
        if "serverInfo" in result and "protocolVersion" in result:
            self._headers["MCP-Protocol-Version"] = str(result["protocolVersion"])
        self._take(message)

    def close(self) -> None:
        self._sockets.close()


class Sse(Http):
    """Version 2024-11-05: all answers come on one stream, whose first event says where to post."""

    def open(self, take: Send) -> None:
        self._take = take
        self._is_told: Future[bool] = Future()
        start_thread(self._hear_all, "windtunnel-mcp")

    def _hear_all(self) -> None:
        with suppress(*_BROKEN), self._request("GET", self.path, None, {}).getresponse() as response:
            for name, data in _events(response):
                if name != b"endpoint":
                    _hand_over(data, self._receive, self.rubbish)
                elif not self._is_told.done():
                    self.path = _path_of(self.path, data.decode(errors="replace"))
                    self._is_told.set_result(True)
        if not self._is_told.done():
            self._is_told.set_result(False)

    def _listen(self) -> None:
        pass

    def _exchange(self, message: Message, redirects: int = 2) -> str | None:
        if not self._is_told.result():
            return f"GET {self.path} named no endpoint"
        link = self._request("POST", self.path, messages.encode(message), {})
        with link.getresponse() as response:
            return None if response.status < 300 else f"POST {self.path} answered {response.status}"


def _path_of(base: str, url: str) -> str:
    return urlsplit(urljoin(base, url))._replace(scheme="", netloc="").geturl()


def _repeated_in_headers(message: Message) -> dict[str, str]:
    if (version := messages.stated_version(message)) is None:
        return {}
    name = table(message, "params").get("name")
    named = {"Mcp-Name": name} if isinstance(name, str) else {}
    return {"MCP-Protocol-Version": str(version), "Mcp-Method": message["method"], **named}


def _events(response: http.client.HTTPResponse) -> Iterator[tuple[bytes, bytes]]:
    """The name and the data of each server-sent event that has any."""
    name, data = b"", bytearray()
    while "event-stream" in response.getheader("Content-Type", "") and (
        line := response.readline(MAX_BODY_BYTES + 1)
    ):
        field, _, value = line.rstrip(b"\r\n").partition(b":")
        if field == b"event":
            name = value.strip()
        elif field == b"data" and len(data) <= MAX_BODY_BYTES:
            data += value.removeprefix(b" ") + b"\n"
        elif not line.strip():
            if data.strip():
                yield name, bytes(data.strip())
            name, data = b"", bytearray()
