"""A session's microVMs share one snapshot, in a cache that is not the developer's and that ends with it."""

import os
import tempfile

import pytest

_INHERITED = "TESTS_SNAPSHOTS"  # by xdist's workers, and by sessions that tests start
IS_OURS = _INHERITED not in os.environ
SNAPSHOTS = os.environ.setdefault(
    _INHERITED, os.path.join(tempfile.gettempdir(), f"snapshots-{os.urandom(8).hex()}")
)


@pytest.fixture
def machines(monkeypatch):
    """Every test restores the one snapshot, and emulates it."""
    monkeypatch.setenv("XDG_CACHE_HOME", SNAPSHOTS)
    monkeypatch.setenv("WINDTUNNEL_KVM", "0")
