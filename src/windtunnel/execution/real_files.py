"""Which files an agent in this process may change in one of many runs, and its programs too."""

import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from contextvars import Context
from functools import cached_property
from pathlib import Path
from threading import get_ident

from windtunnel import landlock
from windtunnel.sandbox import restrictions
from windtunnel.sandbox.janitor import temporary_folder
from windtunnel.sandbox.mirror_plan import SETTINGS_FOLDERS
from windtunnel.shim import own_code, state
from windtunnel.shim.files import real_path
from windtunnel.transports.functions import current
from windtunnel.transports.functions.watch import Watch, runs, temporary
from windtunnel.transports.listener import Listener

_CACHE = re.compile(r"/(?:\.cache|Caches|\.\w+_cache|\.hypothesis|\.coverage(?:\.[^/]+)?)(?:/|$)")
# They pass a call on, or wrap it. Whoever called them is the one that acts.
_GO_BETWEENS = (
    *("windtunnel.shim.", "windtunnel.transports.functions.watch"),
    *("windtunnel.agents.confinement", "windtunnel.agents.sqlite_copies"),
)
CALLS_THE_AGENT = ("windtunnel.agents.function", "windtunnel.transports.functions.invocation")
_SETTINGS = (*SETTINGS_FOLDERS, "Library/Application Support")
_HOUSEKEEPING = ("logging", "multiprocessing", "platform", "ctypes", "coverage", "_pytest")


class RealFiles(Watch):
    """All are real but the `writable` ones, caches, and what the run has made with tempfile."""

    def __init__(
        self,
        refuse: Callable[[str, str | None], Exception],
        writable: Iterable[Path],
        listener: Listener,
        server_rules: Callable[[], list[landlock.Rules]],
    ) -> None:
        super().__init__(refuse)
        self._writable = tuple(os.path.join(each, "") for each in writable)
        self._listener = listener
        self.server_rules = server_rules  # they keep a program from the user's own databases
        self._cwd = os.getcwd()
        self._thread = get_ident()
        self.bound: set[int] = set()  # the threads that Landlock holds
        self.started_a_program = False
        self.cleanup = ExitStack()

    def is_the_agents_turn(self) -> bool:
        if (target := state.current()) is None or current.in_a_declared_tool.get():
            return False
        if get_ident() == self._thread or get_ident() not in target.bystanders:
            return True
        # A pool's thread may be older than the run.
        return any(map(own_code.is_own, own_code.namespaces(sys._getframe())))

    def applies(self) -> bool:
        if not self.is_the_agents_turn():
            return False
        for name in callers():
            if (top := name.partition(".")[0]) in _HOUSEKEEPING:
                return False
            if top not in sys.stdlib_module_names:
                return top != "windtunnel" or name in CALLS_THE_AGENT
        return True

    def may_change(self, path: str) -> bool:
        if super().may_change(path) or f"{path}/".startswith(self._writable):
            return True
        if _is_a_librarys_own(path):
            return True
        if path.startswith(f"{self._cwd}/"):
            return bool(_CACHE.search(path, len(self._cwd)))
        in_temporary = path.removeprefix(f"{real_path(tempfile.gettempdir())}/").partition("/")[0]
        return (
            bool(_CACHE.search(path))
            or in_temporary.endswith("cache")
            or path.startswith(self._listener.ca_file)
        )

    def may_start(self, line: str) -> bool:
        is_allowed = f"{self._cwd}/".startswith(self._writable)
        return is_allowed or get_ident() in self.bound or super().may_start(line)

    def check_socket(self, path: str) -> None:
        if not self.may_change("/" if "\0" in path else real_path(path)):  # an abstract one has no place
            raise self.refuse(f"was about to use the Unix socket {path!r}", path)

    @cached_property
    def programs_folder(self) -> str:
        """Their TMPDIR: the usual one may hold real files."""
        # In a context of its own, or a watched tool would be refused our janitor.
        temporary.add(folder := str(Context().run(self.cleanup.enter_context, temporary_folder())))
        return folder

    def rules(self) -> landlock.Rules:
        self.started_a_program = True
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        folders = [self.programs_folder, *temporary, *self._writable]
        folders += [] if Path(self._cwd).is_relative_to(cache) else [str(cache)]
        places = restrictions.writable_places(map(Path, folders), [Path(self._cwd)], self._listener)
        return landlock.Rules(writable=places)


def callers() -> Iterator[str]:
    for namespace in own_code.namespaces(sys._getframe(2)):
        name = str(namespace.get("__name__"))
        if own_code.is_own(namespace):  # it may be named as a library is
            yield "__main__"
        elif not name.startswith(_GO_BETWEENS):
            yield name


def _is_a_librarys_own(path: str) -> bool:
    """Such as ~/.config/stripe, where that SDK keeps an id. So are the folders that lead there."""
    home = real_path(os.path.expanduser("~"))
    moved = (os.environ.get(f"XDG_{kind}_HOME") for kind in ("CONFIG", "DATA", "STATE"))
    folders = {*(f"{home}/{each}" for each in _SETTINGS), *map(real_path, filter(None, moved))}
    if path in folders:
        return True
    tops = {name.partition(".")[0] for name in callers()} - sys.stdlib_module_names
    names = {top.partition("_")[0].lower() for top in tops} - {"", "windtunnel"}
    starts = (f"{home}/.", *(f"{each}/" for each in folders))
    return path.lower().startswith(tuple(start.lower() + name for start in starts for name in names))


def _in_force() -> RealFiles | None:
    run = runs[-1] if runs else None
    return run if isinstance(run, RealFiles) and run.is_the_agents_turn() else None


def check_change(folder: str) -> None:
    """For what we are about to do at the agent's word. Raises PermissionError."""
    if run := _in_force():
        run.check(folder)


def rules_for_a_command() -> tuple[dict[str, str] | None, tuple[landlock.Rules, ...]]:
    """The environment and the rules of one that we start at the agent's word."""
    run = _in_force()
    if run is None:
        return None, ()
    return {**os.environ, "TMPDIR": run.programs_folder}, (run.rules(), *run.server_rules())
