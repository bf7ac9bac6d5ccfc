"""The programs that an agent in this process starts are kept from the user's own PostgreSQL."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any

from windtunnel import landlock
from windtunnel.execution.real_files import CALLS_THE_AGENT, callers
from windtunnel.shim import state
from windtunnel.shim.patches import Patches


def _is_the_agents() -> bool:
    """Our own, such as a sandbox, could not work under the rules."""
    for name in callers():
        if name != __name__ and (top := name.partition(".")[0]) not in sys.stdlib_module_names:
            return top != "windtunnel" or name in CALLS_THE_AGENT
    return True


@contextmanager
def programs_under(rules: Callable[[], list[landlock.Rules]]) -> Iterator[None]:
    """For a world that is run once. In a repeated one, agents/confinement.py binds them."""

    def start(original: Any, *args: Any, **options: Any) -> Any:
        if state.current() and _is_the_agents() and (needed := rules()):
            context = copy_context()
            return landlock.under(needed, lambda: context.run(original, *args, **options))
        return original(*args, **options)

    patches = Patches()
    try:
        patches.on_import("subprocess", lambda module: patches.wrap(module, "Popen._execute_child", start))
        for name in ("system", "posix_spawn", "posix_spawnp"):
            patches.wrap(os, name, start, optional=True)
        yield
    finally:
        patches.undo()
