import os
import shutil
from pathlib import Path

import pytest

from tests.support import machines


def missing(what):
    """A user may lack a program or a permission; CI may not."""
    if os.environ.get("CI"):
        pytest.fail(f"CI needs {what}")
    pytest.skip(f"needs {what}")


@pytest.fixture(scope="session", autouse=True)
def state_folder(tmp_path_factory):
    """Hunts keep their last findings here, and not in the developer's home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(folder := tmp_path_factory.mktemp("state")))
        yield folder


@pytest.fixture(scope="session")
def program():
    """Find a program on PATH by name, or skip."""
    return lambda name: shutil.which(name) or missing(f"the program {name}")


@pytest.fixture(scope="session")
def outside_files():
    """Vendors' specs, other tools' recordings and CLI captures, which are not ours to ship."""
    folder = os.environ.get("WINDTUNNEL_TEST_FILES")
    if not folder:
        pytest.skip("set WINDTUNNEL_TEST_FILES to the folder of specs and recordings")
    return Path(folder)


def pytest_configure():
    # Hypothesis draws on the constants of whatever is imported, so its examples would vary with test order.
    from hypothesis.internal.conjecture import providers

    providers._get_local_constants = lambda: providers._local_constants


def pytest_unconfigure():
    if machines.IS_OURS:
        shutil.rmtree(machines.SNAPSHOTS, ignore_errors=True)
