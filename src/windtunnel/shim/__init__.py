"""The patches that send a Python process's connections to a listener.

One source serves in process and, through boot/sitecustomize.py, in children. So it uses the standard library
alone, runs on Python 3.8 and later, imports its parts relatively, and imports nothing that is slow to load.
Each private name of Python or a library that it uses is listed in tests/shim/private_names.py.
"""

from __future__ import annotations

import os

from . import (
    addresses,
    children,
    clock,
    deadlines,
    files,
    hidden_clocks,
    own_servers,
    postgres,
    reads,
    sockets,
    state,
    tasks,
    timers,
    trust,
)
from .patches import Patches

_patches = Patches()


def enter(target: state.Target) -> None:
    with state.lock:
        if not state.targets:
            for part in (
                sockets,
                trust,
                clock,
                hidden_clocks,
                deadlines,
                tasks,
                timers,
                children,
                files,
                own_servers,
                postgres,
                reads,
                addresses,
            ):
                part.install(_patches)
        state.targets.append(target)
        children.export()
    for name in list(_patches.missing):
        target.report_missing(name)
    hidden_clocks.resume(target)


def retarget() -> None:
    """In a fork of a template: go to the listener that the environment now names. The patches stay."""
    target = state.Target.decode(os.environ[children.LISTENER_VARIABLE])
    state.targets[:] = [target]
    children.export()
    for name in list(_patches.missing):
        target.report_missing(name)


def leave(target: state.Target) -> None:
    hidden_clocks.note_end(target)
    with state.lock:
        state.targets.remove(target)
        children.export()
        if not state.targets:
            _patches.undo()
            trust.load_at_next_use()
