import os
import shutil
import sys
import textwrap

import pytest

from tests.conftest import missing
from tests.sandbox.images import image, image_store
from tests.support.listener import gateway, listener
from tests.support.machines import machines
from windtunnel.core.errors import UsageError
from windtunnel.sandbox.choice import choose

__all__ = ["gateway", "image", "image_store", "listener", "machines"]

OLD_BUBBLEWRAP = "/opt/bubblewrap-0.8/usr/bin"


@pytest.fixture(scope="session")
def working_bwrap():
    bwrap, why_not = choose("auto")
    return bwrap if bwrap.isolated else missing(f"bubblewrap: {why_not}")


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A home folder with canaries in it, and a project inside it to work in."""
    folder = tmp_path / "home"
    for name in ("notes.txt", ".aws/credentials", "other/plan.txt"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("canary-in-home")
    (folder / "project").mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.chdir(folder / "project")
    return folder


@pytest.fixture
def bwrap(working_bwrap, home):
    return working_bwrap


@pytest.fixture
def microvm(home, machines):
    try:
        return choose("microvm").sandbox
    except UsageError as error:
        missing(f"a microVM: {error}")


@pytest.fixture(params=["bwrap", "bwrap-0.8", "container", "microvm"])
def any_sandbox(request, home, monkeypatch):
    if request.param == "microvm":
        return request.getfixturevalue("microvm")
    if request.param == "container":
        return choose("container", request.getfixturevalue("image")).sandbox
    bwrap = request.getfixturevalue("working_bwrap")
    if request.param == "bwrap":
        return bwrap
    if not shutil.which("bwrap", path=OLD_BUBBLEWRAP):
        pytest.skip(f"needs bubblewrap 0.8 in {OLD_BUBBLEWRAP}; see .ci/setup.d/sandbox.sh")
    monkeypatch.setenv("PATH", f"{OLD_BUBBLEWRAP}:{os.environ['PATH']}")
    return choose("bwrap").sandbox


def python(code):
    return sys.executable, "-c", textwrap.dedent(code)


def processes_with(word):
    """The living processes whose command line holds it."""
    found = []
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/cmdline", "rb") as file:
                found += [int(pid)] * (word.encode() in file.read())
        except OSError:
            pass
    return found
