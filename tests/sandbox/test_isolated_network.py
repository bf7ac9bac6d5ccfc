"""What an isolated command can reach."""

import asyncio
import socket
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.sandbox.conftest import python
from tests.support.gateway import output_of, real_server, run
from windtunnel.core.reply import DeliveryFailure, Reply
from windtunnel.sandbox.names import Names

pytestmark = pytest.mark.slow


def test_clients_trust_the_listener_without_the_shim_or_any_variable(bwrap, listener, gateway, program):
    code = """
        import pycurl, requests, stripe, urllib.request
        curl = pycurl.Curl()
        curl.setopt(pycurl.URL, "https://pycurl.example.test/")
        curl.perform()
        requests.get("https://requests.example.test/")
        urllib.request.urlopen("https://urllib.example.test/")
        stripe.Customer.retrieve("cus_1", api_key="sk_test_x")
    """
    output_of(listener, "env", "-i", *python(code), sandbox=bwrap)
    output_of(listener, "env", "-i", program("curl"), "https://curl.example.test/", sandbox=bwrap)
    output_of(listener, program("node"), "-e", "fetch('https://node.example.test/')", sandbox=bwrap)
    hosts = [request.host.split(".")[0] for request in gateway.requests]
    assert hosts == ["pycurl", "requests", "urllib", "api", "curl", "node"]
    assert gateway.problems == []


@pytest.mark.parametrize("kind", ["bwrap", "microvm"])
def test_the_agents_own_server_is_no_escape_though_the_user_has_one_on_that_port(
    request, kind, listener, gateway
):
    with real_server() as server:
        code = f"""
            import socket
            place = ("127.0.0.1", {server.port})
            assert socket.socket().connect_ex(place)
            with socket.create_server(place):
                socket.create_connection(place)
        """
        output_of(listener, *python(code), sandbox=request.getfixturevalue(kind))
    assert (server.seen, gateway.problems) == ([], [])


def test_another_protocol_is_served_on_its_port(bwrap, listener):
    class Greeter(asyncio.Protocol):
        def __init__(self, destination):
            self.destination = destination

        def connection_made(self, transport):
            transport.write(f"220 {self.destination}".encode())
            transport.close()

    listener.protocols[587] = Greeter
    assert (
        output_of(listener, "busybox", "nc", "mail.example.test", 587, sandbox=bwrap)
        == "220 mail.example.test:587"
    )


@pytest.mark.parametrize("kind", ["bwrap", "microvm"])
def test_back_off_and_timeouts_are_still_skipped_and_a_hang_is_seen(request, kind, listener, gateway):
    gateway.script = [Reply(429), Reply(mishap=DeliveryFailure.STALL), Reply(mishap=DeliveryFailure.STALL)]
    code = """
        import time, urllib.request
        for timeout in (500, 600, None):
            try:
                urllib.request.urlopen("https://api.example.test/", timeout=timeout)
            except OSError:
                time.sleep(700)
    """
    assert run(listener, *python(code), sandbox=request.getfixturevalue(kind)).stopped == "hung"
    assert gateway.skipped == [700, 600, 700]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    st.lists(st.from_regex(r"[a-zA-Z0-9]{1,20}\.test", fullmatch=True), max_size=5), st.binary(max_size=40)
)
def test_each_name_keeps_an_address_of_its_own_whatever_else_is_sent(hosts, noise):
    names = Names()
    names.answer(noise)
    for host in hosts * 2:
        labels = b"".join(bytes([len(each)]) + each.encode() for each in host.split("."))
        answer = names.answer(struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + labels + b"\0\0\1\0\1")
        assert names.by_address[socket.inet_ntoa(answer[-4:])] == host.lower()
    assert len(set(names.by_address.values())) == len(names.by_address)
