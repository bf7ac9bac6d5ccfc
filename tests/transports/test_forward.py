"""Live calls, against loopback servers, and the secrets that go with them."""

import base64
import gzip
import json
import socket
import ssl
import threading
from dataclasses import replace

import pytest
import requests
import trustme
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.gateway import eventually, real_server
from windtunnel.core.reply import DeliveryFailure, Forward, Reply
from windtunnel.secrets.vault import Vault
from windtunnel.transports.listener import Listener
from windtunnel.transports.redirect import redirect_process

URL = "http://live.example.test/path"
REAL = "sk_live_" + "NotARealKey0" * 2


def forward_to(gateway, port, *, scheme="http", instead=None):
    """Send the next call to a loopback port. The list fills with what `finish` is given."""
    answers = []

    def finish(answer):
        answers.append(answer)
        return instead or answer

    gateway.script.append(
        lambda request: Forward(
            replace(request, host="localhost", port=port, scheme=scheme), finish, not instead
        )
    )
    return answers


def respond(handler, body, **headers):
    handler.send_response(200)
    for name, value in {"Content_Length": len(body), **headers}.items():
        handler.send_header(name.replace("_", "-"), value)
    handler.end_headers()
    handler.wfile.write(body)


def test_a_named_loopback_port_is_reached_for_real_and_its_body_left_as_sent(gateway):
    packed, answers = gzip.compress(b"hello"), []
    gateway.script = [lambda request: Forward(request, lambda answer: answers.append(answer) or answer)]
    with (
        real_server(lambda handler: respond(handler, packed, Content_Encoding="gzip")) as server,
        Listener(gateway, loopback=frozenset({server.port})) as listener,
        redirect_process(listener),
    ):
        assert requests.post(f"http://127.0.0.1:{server.port}/a?b=c", data=iter([b"x", b"y"])).text == "hello"
    assert [(each.path, each.body) for each in server.seen] == [("/a?b=c", b"xy")]
    assert [(each.body, each.elapsed > 0) for each in answers] == [(packed, True)]


def test_the_agent_gets_what_finish_returns(gateway, redirected):
    with real_server() as server:
        forward_to(gateway, server.port, instead=Reply(503))
        assert requests.get(URL).status_code == 503


def test_events_reach_the_agent_as_they_come(gateway, redirected):
    first_was_read = threading.Event()

    def answer(handler):
        respond(handler, b"data: 1\n\n", Content_Type="text/event-stream", Content_Length=18)
        first_was_read.wait(10)
        handler.wfile.write(b"data: 2\n\n")

    with real_server(answer) as server:
        answers = forward_to(gateway, server.port)
        events = requests.get(URL, stream=True, timeout=5).iter_content(None)
        assert next(events) == b"data: 1\n\n"
        first_was_read.set()
        assert list(events) == [b"data: 2\n\n"]
    assert [chunk.data for chunk in answers[0].body] == [b"data: 1\n\n", b"data: 2\n\n"]
    assert answers[0].body[1].delay > 0


def test_leaving_after_the_last_event_is_no_loss(gateway, listener, redirected):
    client_left = threading.Event()

    def answer(handler):
        handler.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: [DONE]\n\n")
        handler.close_connection = client_left.wait(10)

    with real_server(answer) as server:
        answers = forward_to(gateway, server.port)
        with requests.get(URL, stream=True) as response:
            next(response.iter_content(None))
        eventually(lambda: not listener.connections)
        client_left.set()
        eventually(lambda: answers)
    listener.close()
    assert (answers[0].mishap, gateway.lost) == (None, [])


@pytest.mark.parametrize("trusted", [True, False])
def test_a_live_host_is_verified_against_the_users_trust(gateway, tmp_path, monkeypatch, trusted):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost").configure_cert(context)
    if trusted:
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with real_server(tls=context) as server, Listener(gateway) as listener, redirect_process(listener):
        answers = forward_to(gateway, server.port, scheme="https", instead=Reply())
        requests.get(URL)
    assert (answers[0].mishap is None) == bool(server.seen) == trusted
    assert ["CERTIFICATE_VERIFY_FAILED" in each.message for each in gateway.problems] == [True] * (
        not trusted
    )


def test_a_live_call_goes_through_the_users_proxy(gateway, monkeypatch):
    gateway.script = [Forward]
    with real_server() as proxy:
        monkeypatch.setenv("http_proxy", f"http://me:pw@127.0.0.1:{proxy.port}")
        with Listener(gateway) as listener, redirect_process(listener):
            assert requests.get(URL).text == "real"
    assert [(each.path, each.headers["Proxy-Authorization"]) for each in proxy.seen] == [
        (URL, "Basic bWU6cHc=")
    ]


def test_upstream_failures_become_failed_deliveries(gateway, redirected):
    def break_off(handler):
        respond(handler, b"half", Content_Length=8)
        handler.close_connection = True

    with socket.socket() as deaf, real_server(break_off) as server:
        deaf.bind(("127.0.0.1", 0))
        for port, failure in [
            (deaf.getsockname()[1], DeliveryFailure.RESET),
            (server.port, DeliveryFailure.CUT),
        ]:
            answers = forward_to(gateway, port)
            with pytest.raises(requests.RequestException):
                requests.get(URL)
            assert [each.mishap for each in answers] == [failure]


def test_closing_the_listener_finishes_an_open_forward_once(gateway, listener, redirected):
    with real_server(lambda handler: handler.rfile.read(1)) as server:
        answers = forward_to(gateway, server.port)
        with pytest.raises(requests.Timeout):
            requests.get(URL, timeout=0.05)
        eventually(lambda: server.seen)
        listener.close()
        assert [each.mishap for each in answers] == [DeliveryFailure.STALL]
    eventually(lambda: all(each.name != "windtunnel-upstream" for each in threading.enumerate()))
    assert len(answers) == 1


def test_real_values_go_where_credentials_go_and_never_into_prose(gateway, listener, redirected):
    dummy = listener.vault.disguise("STRIPE_API_KEY", REAL)
    prose = f'my key is "{dummy}", or {dummy}'
    with real_server() as server:
        forward_to(gateway, server.port)
        forward_to(gateway, server.port)
        requests.post(
            f"{URL}/bot{dummy}", params={"key": dummy, "q": prose}, auth=(dummy, ""), json=[dummy, prose]
        )
        requests.post(
            URL, headers={"Authorization": f"Bearer {dummy}"}, data={"secret": dummy, "text": prose}
        )
    first, second = server.seen
    assert first.path.startswith(f"/path/bot{REAL}?key={REAL}&") and first.path.count(dummy) == 2
    assert base64.b64decode(first.headers["Authorization"][6:]).decode() == f"{REAL}:"
    assert json.loads(first.body) == [REAL, prose]
    assert second.headers["Authorization"] == f"Bearer {REAL}"
    assert second.body.startswith(f"secret={REAL}&".encode()) and second.body.count(dummy.encode()) == 2
    assert REAL not in repr(gateway.requests)


@pytest.mark.parametrize(("pack", "encoding"), [(bytes, "identity"), (gzip.compress, "gzip")])
def test_real_values_in_an_answer_turn_back_into_dummies(gateway, listener, redirected, pack, encoding):
    dummy = listener.vault.disguise("STRIPE_API_KEY", REAL)
    body = pack(f"bad key {REAL}".encode())
    with real_server(lambda handler: respond(handler, body, Content_Encoding=encoding, X_Key=REAL)) as server:
        forward_to(gateway, server.port)
        response = requests.get(URL)
    assert (response.text, response.headers["X-Key"]) == (f"bad key {dummy}", dummy)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 90), max_size=6).map(sorted))
def test_a_secret_is_masked_wherever_a_stream_is_split(cuts):
    vault = Vault()
    dummy = vault.disguise("API_KEY", REAL)
    stream, passed, withheld = f"sk_ {REAL} and {REAL} sk".encode(), b"", b""
    for start, end in zip([0, *cuts], [*cuts, None], strict=True):
        ready, withheld = vault.mask_part(withheld + stream[start:end])
        passed += ready
    assert (passed + withheld).decode() == f"sk_ {dummy} and {dummy} sk"
