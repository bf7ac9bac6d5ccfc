"""A small gateway, and a server that plays the user's own or a live host."""

import http.server
import socket
import threading
import time
from contextlib import contextmanager

from windtunnel.core.reply import Reply
from windtunnel.sandbox.launch import Launch, run_command


class Gateway:
    """Gives the scripted answers in turn, and then says which URL was asked for."""

    def __init__(self):
        self.script = []
        self.requests = []
        self.problems = []
        self.lost = []
        self.skipped = []
        self.skipping = True
        self.is_hung = False
        self._faulted = False

    def handle(self, request):
        self.requests.append(request)
        answer = self.script.pop(0) if self.script else Reply(data={"id": "x_1", "url": request.url})
        answer = answer(request) if callable(answer) else answer
        self._faulted = isinstance(answer, Reply) and bool(not answer.ok or answer.mishap or answer.delay)
        return answer

    def undelivered(self, reply):
        self.lost.append(reply)

    def report(self, problem):
        self.problems.append(problem)

    def skip_wait(self, seconds, held=False):
        if self.skipping and self._faulted:
            self.skipped.append(seconds)
        return self.skipping and self._faulted

    def hung(self):
        self.is_hung = True

    @property
    def urls(self):
        return [request.url for request in self.requests]

    @property
    def codes(self):
        return [(problem.code, problem.operation) for problem in self.problems]


def eventually(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def run(listener, *command, patience=120, **options):
    deadline = time.monotonic() + patience

    def should_stop():
        return "hung" if listener.gateway.is_hung else "timeout" if time.monotonic() > deadline else None

    return run_command(Launch(tuple(map(str, command)), **options), listener, should_stop)


def output_of(listener, *command, **options):
    ending = run(listener, *command, **options)
    assert ending.exit_status == 0, ending
    return ending.output.strip()


def connect(listener):
    return socket.create_connection(("127.0.0.1", listener.port), timeout=10)


def read_all(sock):
    return b"".join(iter(lambda: sock.recv(65536), b""))


def answer_plainly(handler):
    handler.send_response(200)
    handler.send_header("Content-Length", "4")
    handler.end_headers()
    handler.wfile.write(b"real")


@contextmanager
def real_server(answer=answer_plainly, tls=None):
    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.seen.append(self)
            answer(self)

        do_POST = do_GET

        def log_message(self, *args):
            pass

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.seen, server.port, server.handle_error = [], server.server_address[1], lambda *args: None
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
        thread.join()
