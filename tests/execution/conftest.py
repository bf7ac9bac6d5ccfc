import runpy
import sys
from types import SimpleNamespace

import pytest

from tests.conftest import missing
from tests.sandbox.images import image, image_store  # noqa: F401
from tests.support.machines import machines  # noqa: F401
from windtunnel import UsageError, execution

SLOW = pytest.mark.slow
KINDS = ["fake", "host", "bwrap", pytest.param("container", marks=SLOW), pytest.param("microvm", marks=SLOW)]


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture
def make(request, root):
    def make(kind, **options):
        if kind == "fake":
            backend = execution.FakeExecutionBackend(shell=True, **options)
        elif kind == "host":
            backend = execution.HostExecutionBackend(root, **options)
        elif kind == "container":
            backend = execution.ContainerExecutionBackend(root, request.getfixturevalue("image"), **options)
        elif kind == "microvm":
            request.getfixturevalue("machines")
            try:
                backend = execution.MicroVMExecutionBackend(root, **options)
            except UsageError as error:
                missing(f"a microVM: {error}")
        else:
            try:
                backend = execution.BubblewrapExecutionBackend(root, **options)
            except UsageError as error:
                missing(f"a working bubblewrap: {error}")
        request.addfinalizer(backend.close)
        return backend

    return make


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def backend(kind, make):
    return make(kind)


@pytest.fixture
def example(request, monkeypatch):
    folder = request.config.rootpath / "examples" / "coding"
    monkeypatch.syspath_prepend(folder)
    yield lambda name: SimpleNamespace(**runpy.run_path(str(folder / f"{name}.py")))
    sys.modules.pop("project", None)
