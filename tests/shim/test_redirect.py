"""Real clients in this process, with real hostnames."""

import asyncio
import gc
import multiprocessing
import os
import socket
import ssl
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import aiohttp
import certifi
import httplib2
import httpx
import httpx2
import pycurl
import pytest
import requests
import trustme
import truststore
import urllib3
import uvloop
from pydantic import EmailStr, TypeAdapter, ValidationError

from tests.support.gateway import Gateway, output_of, real_server
from windtunnel import World
from windtunnel.transports.listener import Listener
from windtunnel.transports.redirect import redirect_process

URL = "https://api.example.test/things"
FETCH = f"import urllib.request; urllib.request.urlopen({URL!r})"


def with_truststore():
    return httpx.get(URL, verify=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)).content


def with_pycurl(bundle=None):
    handle = pycurl.Curl()
    handle.setopt(pycurl.URL, URL)
    if bundle:
        handle.setopt(pycurl.CAINFO, bundle)
    return handle.perform_rb()


BLOCKING = {
    "pycurl": with_pycurl,
    "pycurl with a bundle": lambda: with_pycurl(certifi.where()),
    "requests": lambda: requests.get(URL).content,
    "httpx": lambda: httpx.get(URL).content,
    "httpx2": lambda: httpx2.get(URL).content,
    "urllib": lambda: urllib.request.urlopen(URL).read(),
    "urllib3": lambda: urllib3.PoolManager().request("GET", URL).data,
    "httplib2": lambda: httplib2.Http().request(URL)[1],
    "truststore": with_truststore,
    "own proxy": lambda: requests.get(URL, proxies={"https": "http://proxy.example.test:3128"}).content,
}


@pytest.mark.parametrize("client", BLOCKING)
def test_blocking_clients(redirected, client):
    assert URL.encode() in BLOCKING[client]()


async def with_httpx(library):
    async with library.AsyncClient() as client:
        return (await client.get(URL)).content


async def with_aiohttp(resolver):
    connector = aiohttp.TCPConnector(resolver=resolver())
    async with aiohttp.ClientSession(connector=connector) as session, session.get(URL) as response:
        return await response.read()


async def with_streams():
    reader, writer = await asyncio.open_connection("api.example.test", 443, ssl=True)
    writer.write(b"GET /things HTTP/1.1\r\nHost: api.example.test\r\nConnection: close\r\n\r\n")
    try:
        return await reader.read()
    finally:
        writer.close()


ASYNC = {
    "httpx": lambda: with_httpx(httpx),
    "httpx2": lambda: with_httpx(httpx2),
    "aiohttp": lambda: with_aiohttp(aiohttp.ThreadedResolver),
    "aiohttp with aiodns": lambda: with_aiohttp(aiohttp.AsyncResolver),
    "streams": with_streams,
}


@pytest.mark.parametrize("loop", [asyncio, uvloop], ids=["asyncio", "uvloop"])
@pytest.mark.parametrize("client", ASYNC)
def test_async_clients(redirected, client, loop):
    assert URL.encode() in loop.run(ASYNC[client]())


@pytest.mark.slow
def test_official_sdks(gateway, redirected, monkeypatch):
    import anthropic
    import hubspot
    import openai
    import resend
    import slack_sdk
    import stripe

    from windtunnel.core.reply import Reply

    gateway.script = [Reply(data={"id": "x_1", "ok": True}) for _ in range(7)]
    monkeypatch.setattr(resend, "api_key", "re_dummy")
    stripe.StripeClient("sk_test_dummy").v1.customers.retrieve("x_1")
    asyncio.run(stripe.StripeClient("sk_test_dummy").v1.customers.retrieve_async("x_1"))
    resend.Emails.get("x_1")
    slack_sdk.WebClient("xoxb-dummy").auth_test()
    openai.OpenAI(api_key="dummy", base_url="https://api.openai.com/v1").models.retrieve("x_1")
    anthropic.Anthropic(api_key="dummy", base_url="https://api.anthropic.com").models.retrieve("x_1")
    hubspot.HubSpot(access_token="dummy").crm.contacts.basic_api.archive("1")
    hosts = """api.stripe.com api.stripe.com api.resend.com slack.com api.openai.com api.anthropic.com
        api.hubapi.com"""
    assert [request.host for request in gateway.requests] == hosts.split()


@pytest.mark.parametrize(
    "url", ["https://192.0.2.1/", "http://[2001:db8::1]:81/", "http://a_b.example.test/"]
)
def test_address_literals_and_odd_names_land_on_the_listener(redirected, url):
    assert requests.get(url).json()["url"] == url


@pytest.mark.slow
def test_no_call_of_eight_threads_is_missed(gateway, redirected):
    def work(_):
        with requests.Session() as session:
            return [session.get(URL).status_code for _ in range(50)]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [[200] * 50] * 8
    assert len(gateway.requests) == 400


@pytest.mark.slow
@pytest.mark.parametrize("make_client", [requests.Session, httpx.Client])
def test_one_client_follows_the_worlds_as_they_nest_and_follow_each_other(make_client):
    outer, inner, later = Gateway(), Gateway(), Gateway()
    with (
        make_client() as client,
        Listener(outer) as first,
        Listener(inner) as second,
        Listener(later) as third,
    ):
        with redirect_process(first):
            client.post(f"{URL}/1")
            with redirect_process(second):
                client.post(f"{URL}/2")
            client.post(f"{URL}/3")
        with redirect_process(third):
            gc.collect()
            client.post(f"{URL}/4")
    assert [[url[-1] for url in each.urls] for each in (outer, inner, later)] == [["1", "3"], ["2"], ["4"]]


def test_an_async_client_follows_the_worlds_too():
    async def visit(*gateways):
        async with aiohttp.ClientSession() as session, httpx.AsyncClient() as client:
            for gateway in gateways:
                with Listener(gateway) as listener, redirect_process(listener):
                    await (await session.post(URL)).read()
                    await client.post(URL)

    asyncio.run(visit(first := Gateway(), second := Gateway()))
    assert first.urls == second.urls == [URL, URL]


def test_everything_is_put_back(listener, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.example.test:3128")
    owners = (
        socket,
        socket.socket,
        ssl.SSLContext,
        ssl.SSLSocket,
        time,
        asyncio,
        uvloop.Loop,
        subprocess.Popen,
        os,
    )

    def snapshot():
        inherited = subprocess.run(["env"], capture_output=True).stdout.splitlines()
        return [dict(vars(each)) for each in owners], dict(os.environ), sorted(inherited), list(sys.meta_path)

    before = snapshot()
    with redirect_process(listener):
        assert snapshot() != before
    assert snapshot() == before


def test_a_context_made_in_a_world_has_its_public_bundle_afterwards(listener):
    with redirect_process(listener):
        context = ssl.create_default_context(cafile=certifi.where())
    assert context.cert_store_stats()["x509_ca"] > 50


@pytest.mark.parametrize("when", ["in the world", "after it", "in a later one"])
def test_an_sdks_own_bundle_still_vouches_for_the_users_server(listener, tmp_path, when):
    authority, serving = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost").configure_cert(serving)
    bundle = tmp_path / "site-packages" / "sdk" / "ca.pem"
    bundle.parent.mkdir(parents=True)
    authority.cert_pem.write_to_path(bundle)

    def visit():
        with urllib.request.urlopen(f"https://localhost:{server.port}/", context=context) as reply:
            assert reply.read() == b"real"

    with real_server(tls=serving) as server:
        with redirect_process(listener):
            context = ssl.create_default_context(cafile=bundle)
            urllib.request.urlopen(URL, context=context).close()
            if when == "in the world":
                visit()
        with redirect_process(listener) if when == "in a later one" else nullcontext():
            visit()
    assert not vars(context)


@pytest.mark.parametrize(
    ("curve", "version"), [("X25519", "TLSv1_3"), ("prime256v1", "TLSv1_3"), ("prime256v1", "TLSv1_2")]
)
def test_the_listener_serves_a_client_that_has_one_curve(listener, gateway, curve, version):
    with redirect_process(listener):
        context = ssl.create_default_context()
        context.maximum_version = ssl.TLSVersion[version]
        context.set_ecdh_curve(curve)
        urllib.request.urlopen(URL, context=context).close()
    assert gateway.urls == [URL]


def test_loopback_is_left_alone_unless_it_is_named_even_for_an_open_connection(gateway):
    with real_server() as own, real_server() as named, requests.Session() as session:
        assert session.get(f"http://localhost:{named.port}/").text == "real"
        with Listener(gateway, loopback=frozenset({named.port})) as listener, redirect_process(listener):
            assert session.get(f"http://localhost:{own.port}/").text == "real"
            session.get(f"http://localhost:{named.port}/")
    assert [(each.host, each.port) for each in gateway.requests] == [("localhost", named.port)]


def test_the_users_own_proxy_lets_nothing_out(gateway, monkeypatch):
    with real_server() as proxy:
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{proxy.port}")
        with httpx.Client() as earlier, Listener(gateway) as listener, redirect_process(listener):
            earlier.get(URL)
            requests.get(URL)
    assert (gateway.urls, proxy.seen) == ([URL, URL], [])


def in_spawned_process():
    process = multiprocessing.get_context("spawn").Process(target=exec, args=(FETCH, {}))
    process.start()
    process.join()


async def in_async_subprocess():
    await (await asyncio.create_subprocess_exec(sys.executable, "-c", FETCH, env={})).wait()


CHILDREN = {
    "subprocess": lambda: subprocess.run([sys.executable, "-c", FETCH]),
    "empty environment": lambda: subprocess.run([sys.executable, "-c", FETCH], env={}),
    "os.system": lambda: os.system(f'{sys.executable} -c "{FETCH}"'),
    "multiprocessing": in_spawned_process,
    "asyncio": lambda: asyncio.run(in_async_subprocess()),
    "uvloop": lambda: uvloop.run(in_async_subprocess()),
}


@pytest.mark.parametrize("way", CHILDREN)
def test_children_are_redirected_too(gateway, redirected, way):
    CHILDREN[way]()
    assert gateway.urls == [URL]


@pytest.mark.slow
def test_a_command_on_gevent_is_redirected(gateway, listener):
    agent = f"from gevent import monkey; monkey.patch_all(); import requests; requests.get({URL!r})"
    output_of(listener, sys.executable, "-c", agent)
    assert gateway.urls == [URL]


def test_pydantic_takes_the_worlds_addresses_only_within_it():
    address = TypeAdapter(EmailStr)
    with World():
        assert address.validate_python("ann@example.test") == "ann@example.test"
        with pytest.raises(ValidationError):
            address.validate_python("ann@example.invalid")
    with pytest.raises(ValidationError):
        address.validate_python("ann@example.test")
