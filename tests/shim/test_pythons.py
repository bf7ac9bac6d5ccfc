"""The shim on every Python that it supports, and what it says where a patch has no target."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest

from tests.conftest import missing
from tests.shim import private_names
from tests.support.gateway import output_of
from windtunnel import World, shim
from windtunnel.core.reply import DeliveryFailure, Reply
from windtunnel.transports import redirect
from windtunnel.transports.redirect import redirect_process

PYTHONS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "windtunnel-tests/pythons")
VERSIONS = [f"3.{minor}" for minor in range(8, 15)]

# Each wait is far longer than a test may take.
AGENT = """
import asyncio, datetime, os, queue, socket, subprocess, sys, threading, time
from urllib.request import urlopen

def call(name):
    try:
        urlopen(f"https://api.example.test/{name}", timeout=1000).close()
    except OSError as error:
        print(name, getattr(error, "code", "timed out"))

started, today = time.monotonic(), datetime.datetime.now()
call("stalled")
rang = threading.Event()
threading.Timer(500, rang.set).start()
call("sleep")
time.sleep(1000)
print("timer", rang.is_set())
call("asyncio")

async def back_off():
    await asyncio.gather(asyncio.sleep(1000), asyncio.wait_for(asyncio.sleep(10), 2000))

asyncio.run(back_off())
print(int(time.monotonic() - started) // 1000, (datetime.datetime.now() - today).seconds // 1000, flush=True)
child = "import urllib.request as it; it.urlopen('https://api.example.test/child')"
subprocess.run([sys.executable, "-c", child], env={}, check=True)
"""


@pytest.fixture(params=VERSIONS)
def python(request):
    path = PYTHONS / request.param / "bin/python"
    return path if path.exists() else missing(f"Python {request.param}: run .ci/setup.d/pythons.sh")


@pytest.mark.slow
def test_each_python_has_the_private_names(python):
    done = subprocess.run([python, "-I", private_names.__file__], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr


@pytest.mark.slow
def test_each_python_is_redirected_and_skips_waits(python, listener, gateway):
    gateway.script = [Reply(mishap=DeliveryFailure.STALL), Reply(503), Reply(429)]
    said = output_of(listener, python, "-c", AGENT).splitlines()
    assert said == ["stalled timed out", "sleep 503", "timer True", "asyncio 429", "3 3"]
    assert [url.rpartition("/")[2] for url in gateway.urls] == ["stalled", "sleep", "asyncio", "child"]
    assert gateway.problems == []


@pytest.mark.slow
def test_the_libraries_have_the_private_names_and_every_patch_its_target(listener, gateway):
    script = (
        "import runpy, aiodns, gevent.ssl, pycurl, uvloop\n"
        f"names = runpy.run_path({private_names.__file__!r})\n"
        "print([name for name in names['LIBRARIES'] if not names['exists'](name)])"
    )
    assert output_of(listener, sys.executable, "-c", script) == "[]"
    assert gateway.problems == []


def test_the_list_holds_every_private_name_that_the_shim_uses():
    used, own = set(), {"_windtunnel", "_windtunnel_timers"}
    for path in [*Path(shim.__file__).parent.rglob("*.py"), Path(redirect.__file__)]:
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.Attribute(attr=name, ctx=ast.Store()) | ast.FunctionDef(name=name):
                    own.add(name)
                case ast.Attribute(attr=name) | ast.alias(name=name) | ast.Constant(value=str(name)):
                    used.update(name.split(".") if re.fullmatch(r"[\w.]+", name) else ())
    private = {name for name in used - own if re.fullmatch(r"_[A-Za-z]\w*", name)} - {"_ns"}
    names = [*private_names.PYTHON, *private_names.LIBRARIES, *private_names.checks()]
    names += [name for name, holds in private_names.of_http_clients().items() if holds]
    assert "_bootstrap_inner" in private
    assert private - set(re.findall(r"\w+", " ".join(names))) == set()


def test_a_missing_target_in_a_child_is_reported_and_the_rest_is_patched(listener, gateway, tmp_path):
    (tmp_path / "httplib2.py").write_text("class Http: pass")
    (tmp_path / "pycurl.py").write_text("")
    (agent := tmp_path / "agent.py").write_text(
        "import httplib2, pycurl, urllib.request\nurllib.request.urlopen('http://api.example.test/')"
    )
    output_of(listener, sys.executable, agent)
    assert gateway.codes == [
        ("missing-patch", "httplib2.Http._conn_request"),
        ("missing-patch", "pycurl.Curl"),
    ]
    assert gateway.urls == ["http://api.example.test/"]


def test_a_missing_target_in_this_process_is_reported(listener, gateway, monkeypatch):
    monkeypatch.setitem(sys.modules, "httplib2", ModuleType("httplib2"))
    with redirect_process(listener):
        assert gateway.codes == [("missing-patch", "httplib2.Http._conn_request")]


def test_an_optional_target_may_be_missing(listener, gateway, monkeypatch):
    monkeypatch.delattr(os, "posix_spawnp")
    with redirect_process(listener):
        assert not hasattr(os, "posix_spawnp")
    assert gateway.problems == []


def test_a_world_warns_of_a_missing_target(monkeypatch):
    monkeypatch.setitem(sys.modules, "httplib2", ModuleType("httplib2"))
    with pytest.warns(UserWarning, match="has no httplib2.Http._conn_request"), World():
        pass
