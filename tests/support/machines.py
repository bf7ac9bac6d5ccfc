"""Tests that move HOME would each boot a microVM, if they did not name this cache in XDG_CACHE_HOME."""

import pytest

from windtunnel.core.files import cache_folder

SNAPSHOTS = str(cache_folder("microvm").parents[1])


@pytest.fixture
def machines(monkeypatch):
    """Every test restores the one snapshot, and emulates it."""
    monkeypatch.setenv("XDG_CACHE_HOME", SNAPSHOTS)
    monkeypatch.setenv("WINDTUNNEL_KVM", "0")
