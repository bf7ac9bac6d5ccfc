"""Carrying out a Forward: the one place where a request reaches a real host."""

import base64
import http.client
import socket
import ssl
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Protocol
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from windtunnel.core.call import Problem
from windtunnel.core.limits import MAX_BODY_BYTES
from windtunnel.core.reply import Chunk, DeliveryFailure, Forward, Reply
from windtunnel.core.request import DEFAULT_PORTS, Request
from windtunnel.secrets.vault import Vault
from windtunnel.shim.state import is_loopback
from windtunnel.transports.connection import BaseListener
from windtunnel.transports.http.wire import HOP_BY_HOP, has_body
from windtunnel.transports.loop import start_thread

CONNECT_TIMEOUT = 30.0
READ_SIZE = 256 * 1024
STREAM_TYPES = ("event-stream", "eventstream", "ndjson", "jsonl", "json-seq", "stream+json")
TRUST_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


class Receiver(Protocol):
    """Who takes a live answer: in parts as it comes, if it is a stream, and at last whole."""

    @property
    def wanted(self) -> bool: ...
    def stream_head(self, head: Reply) -> None: ...
    def stream_data(self, data: bytes) -> None: ...
    def act(self, reply: Reply) -> None: ...


class Fetch:
    """One forwarded request, on a thread of its own. The forward is finished exactly once, on the loop."""

    def __init__(
        self, listener: BaseListener, forward: Forward, receiver: Receiver, *, with_secrets: bool
    ) -> None:
        self._listener = listener
        self._forward = forward
        self._receiver = receiver
        self._vault = listener.vault if with_secrets else Vault()
        self._recorded = with_secrets
        self._socket: socket.socket | None = None
        self._cancelled = threading.Event()
        self._head: Reply | None = None
        self._chunks: list[Chunk] = []
        self._is_stream = False
        self._started = 0.0

    def start(self) -> None:
        self._listener.fetches.add(self)
        self._started = time.monotonic()
        start_thread(self._run, "windtunnel-upstream")

    def cancel(self) -> None:
        self._cancelled.set()
        if self._socket is not None:
            with suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)
        self._finish(self._answer(DeliveryFailure.STALL))  # the host has not hung up: we have

    def _finish(self, answer: Reply) -> None:
        if self in self._listener.fetches:
            self._listener.fetches.discard(self)
            self._receiver.act(self._forward.finish(answer))

    def _run(self) -> None:
        answer = self._forward.fetch(self._go_live)
        self._listener.loop.call_soon_threadsafe(self._finish, answer)

    def _go_live(self) -> Reply:
        request = self._forward.request
        failure = None
        try:
            self._fetch(self._vault.restore(request))
        except Exception as error:  # whatever it was, the agent and the trace are owed an answer
            orderly = isinstance(error, http.client.RemoteDisconnected)
            failure = DeliveryFailure.DROP if orderly else DeliveryFailure.RESET
            if self._socket is None and self._recorded and not self._cancelled.is_set():
                reason = self._vault.mask(str(error).encode()).decode()
                self._report("live-unreachable", f"cannot reach {request.authority}: {reason}.", fatal=False)
        return self._answer(failure)

    def _report(self, code: str, message: str, *, fatal: bool) -> None:
        problem = Problem(code=code, operation=self._forward.request.authority, message=message, fatal=fatal)
        self._listener.loop.call_soon_threadsafe(self._listener.report, problem)

    def _fetch(self, request: Request) -> None:
        link, target, proxy_headers = _plan(request, self._listener.environment)
        try:
            link.connect()
            self._socket = link.sock
            link.sock.settimeout(None)  # the agent's own timeout, or the end of the run, ends the wait
            if self._cancelled.is_set():
                return
            link.putrequest(request.method, target, skip_host=True, skip_accept_encoding=True)
            link.putheader("Host", request.authority)
            for name, value in [*request.headers, *proxy_headers.items()]:
                if name in proxy_headers or name.lower() not in {*HOP_BY_HOP, "host", "content-length"}:
                    link.putheader(name, value)
            if request.body or request.method in ("POST", "PUT", "PATCH"):
                link.putheader("Content-Length", str(len(request.body)))
            link.endheaders(request.body)
            with link.getresponse() as response:
                self._read(response)
        finally:
            link.close()

    def _read(self, response: http.client.HTTPResponse) -> None:
        headers = [(name, value) for name, value in response.getheaders() if name.lower() not in HOP_BY_HOP]
        head = Reply(response.status, headers=self._vault.mask_headers(headers))
        kind = (head.header("content-type") or "").lower()
        self._is_stream = has_body(self._forward.request.method, head.status) and any(
            each in kind for each in STREAM_TYPES
        )
        # A secret cannot be found in a compressed stream until the whole of it has come.
        if self._vault and head.header("content-encoding"):
            self._is_stream = False
        self._head = head
        passing_on = self._is_stream and self._forward.may_stream
        if passing_on:
            self._listener.loop.call_soon_threadsafe(self._receiver.stream_head, head)
        size, last, withheld = 0, time.monotonic(), b""
        while True:
            data = response.read1(READ_SIZE)
            if (size := size + len(data)) > MAX_BODY_BYTES:
                message = f"an answer is larger than the limit of {MAX_BODY_BYTES >> 20} MiB. Ask for less."
                self._report("over-limit", message, fatal=True)
                raise OverflowError
            if data and passing_on and not self._receiver.wanted:
                raise ConnectionAbortedError
            ready, withheld = self._vault.mask_part(withheld + data) if data else (withheld, b"")
            if ready:
                now = time.monotonic()
                self._chunks.append(Chunk(ready, now - last))
                last = now
                if passing_on:
                    self._listener.loop.call_soon_threadsafe(self._receiver.stream_data, ready)
            if not data:
                break
        if response.length:
            raise http.client.IncompleteRead(b"", response.length)

    def _answer(self, failure: DeliveryFailure | None) -> Reply:
        elapsed = time.monotonic() - self._started
        if self._head is None:
            return Reply(502, body=b"", mishap=failure or DeliveryFailure.DROP, elapsed=elapsed)
        answer = Reply(self._head.status, headers=self._head.headers, elapsed=elapsed)
        answer.mishap = DeliveryFailure.CUT if failure else None
        if self._is_stream:
            answer.body = list(self._chunks)
        else:
            whole = b"".join(each.data for each in self._chunks)
            answer.body = self._vault.mask_compressed(whole, answer.header("content-encoding"))
        return answer


def _plan(
    request: Request, environment: Mapping[str, str]
) -> tuple[http.client.HTTPConnection, str, dict[str, str]]:
    """The connection to make, the target to ask it for, and the headers that the user's proxy needs."""
    port = request.port or DEFAULT_PORTS[request.scheme]
    target = f"{request.path}{'?' if request.query else ''}{request.query}"
    proxy = _users_proxy(request, environment)
    address = (proxy.hostname or "", proxy.port or 80) if proxy else (request.host, port)
    proxy_headers = {}
    if proxy and proxy.username:
        login = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
        proxy_headers["Proxy-Authorization"] = f"Basic {base64.b64encode(login).decode()}"
    if request.scheme == "http":
        plain = http.client.HTTPConnection(*address, timeout=CONNECT_TIMEOUT)
        return plain, request.url if proxy else target, proxy_headers
    trust = _real_trust(tuple(environment[name] for name in TRUST_VARIABLES if environment.get(name)))
    secure = http.client.HTTPSConnection(*address, timeout=CONNECT_TIMEOUT, context=trust)
    if proxy:
        secure.set_tunnel(request.host, port, proxy_headers)
    return secure, target, {}


def _users_proxy(request: Request, environment: Mapping[str, str]) -> SplitResult | None:
    def setting(name: str) -> str:
        return environment.get(name) or environment.get(name.upper(), "")

    url = setting(f"{request.scheme}_proxy") or setting("all_proxy")
    bypassed = proxy_bypass_environment(request.authority, {"no": setting("no_proxy")})
    if not url or bypassed or is_loopback(request.host):
        return None
    proxy = urlsplit(url if "://" in url else f"http://{url}")
    if proxy.scheme != "http":
        raise OSError(
            f"only http:// proxies are supported, and the environment names a {proxy.scheme}:// one"
        )
    return proxy


@lru_cache(maxsize=4)
def _real_trust(extra_files: tuple[str, ...]) -> ssl.SSLContext:
    context = ssl.create_default_context()
    for path in extra_files:
        with suppress(OSError):
            context.load_verify_locations(path)
    with suppress(ImportError):  # what the agent's own client would trust; some Pythons have nothing else
        import certifi

        context.load_verify_locations(certifi.where())
    return context
