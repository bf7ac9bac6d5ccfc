"""Tests that move HOME would each boot a microVM, if they did not name this cache in XDG_CACHE_HOME."""

from windtunnel.core.files import cache_folder

SNAPSHOTS = str(cache_folder("microvm").parents[1])
