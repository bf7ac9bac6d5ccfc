"""An unsandboxed run whose writes are thrown away: it works in a mirror, and may write nowhere else."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from windtunnel import landlock
from windtunnel.core.call import Ending, Problem
from windtunnel.core.errors import UsageError
from windtunnel.sandbox import restrictions, users_servers
from windtunnel.sandbox.compiled import Compiled
from windtunnel.sandbox.isolated import named_by, paths_in_error, software_for
from windtunnel.sandbox.janitor import Janitor
from windtunnel.sandbox.mirror import Mirror, absolute_paths_in, borrowed_mirror
from windtunnel.sandbox.mirror_plan import is_small
from windtunnel.sandbox.protocol import Sandbox, Session, Spawn
from windtunnel.sandbox.redirected import Redirected
from windtunnel.sandbox.software import Software
from windtunnel.sandbox.view import home, homes, is_too_wide, temporary_folders
from windtunnel.sandbox.workspace import SCRIPTS, check_working_folder, is_system
from windtunnel.shim.files import VIEW_VARIABLE, describe_view
from windtunnel.shim.own_servers import OPEN_PORTS_VARIABLE
from windtunnel.transports.connection import ADD_A_DATABASE
from windtunnel.transports.listener import Listener

if TYPE_CHECKING:
    from windtunnel.sandbox.launch import Launch

_USER_FOLDERS = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "TMP", "TEMP")
_REFUSED = re.compile(r"permission denied|EACCES|read-?only|unable to open database|cross-device", re.I)
_NO_FILE = re.compile(r"/(?:proc|sys|dev(?!/shm/))/")  # such as --output /dev/stdout
MAX_SCRIPT_BYTES = 1 << 20


class Mirrored(Redirected):
    def __init__(self, sandbox: Sandbox, listener: Listener, mirror: Mirror, software: Software) -> None:
        super().__init__(sandbox, listener)
        self.changes = self._mirror = mirror
        self._software = software
        self._compiled = Compiled.for_a_run(sandbox, software)

    def _janitor(self) -> AbstractContextManager[Janitor]:
        return nullcontext(self._mirror.janitor)

    def _spawn(self, launch: "Launch", environment: dict[str, str]) -> Spawn:
        mirror, listener = self._mirror, self._listener
        mirror.may_have_changed()
        if sources := self._editable_sources():
            environment["PYTHONPATH"] = os.pathsep.join(
                filter(None, [environment.get("PYTHONPATH"), *sources])
            )
        given = [*launch.command, *environment.values()]
        stdin = launch.input
        with suppress(UnicodeDecodeError):
            if stdin and b"\0" not in stdin:
                stdin = os.fsencode(mirror.relocated([stdin.decode()])[0])
        moved = mirror.relocated(given)
        command = moved[: len(launch.command)]
        variables = dict(zip(environment, moved[len(command) :], strict=True)) | self._private(environment)
        if self._compiled:
            variables |= self._compiled.variables(variables, mirror.root)
        writable = restrictions.writable_places([mirror.root, *launch.ours], mirror.copied, listener)
        variables[VIEW_VARIABLE] = describe_view(
            str(mirror.root),
            mirror.spellings(given),
            {*map(str, temporary_folders()), "/tmp"},
            writable,
            enforced=restrictions.refuses_writes(),
        )
        if restrictions.refuses_connections():
            variables[OPEN_PORTS_VARIABLE] = f"{restrictions.FREE_PORTS[0]}-{restrictions.FREE_PORTS[-1]}"
        rules = [landlock.Rules(writable=writable), restrictions.port_rules(listener, launch.local)]
        if listener.postgres or launch.local is not None:
            are_closed = launch.local is not None and restrictions.refuses_connections()
            rules += users_servers.rules(listener, launch.own_servers, by_tcp=not are_closed)
        return Spawn(command, mirror.place_of(mirror.cwd), variables, stdin, online=True, rules=rules)

    def _editable_sources(self) -> list[str]:
        """An editable install would import the real project, which finds its data beside itself."""
        return sorted(
            str(each.parent if each.is_file() or (each / "__init__.py").exists() else each)
            for each in self._software.editable
            if any(map(each.is_relative_to, self._mirror.copied))
        )

    def _private(self, environment: dict[str, str]) -> dict[str, str]:
        folders = {name: environment[name] for name in _USER_FOLDERS if name in environment}
        folders |= {
            "HOME": environment.get("HOME") or str(home()),
            "TMPDIR": environment.get("TMPDIR") or "/tmp",
            "PWD": str(self._mirror.cwd),
        }
        places = {name: self._mirror.place_of(Path(path).resolve()) for name, path in folders.items()}
        for place in places.values():
            if place.resolve() == place:
                with suppress(OSError):
                    place.mkdir(parents=True, exist_ok=True)
        return {name: str(place) for name, place in places.items()}

    def run(self, launch: "Launch", should_stop: Callable[[], str | None]) -> Ending:
        outside = self._mirror.as_outside
        try:
            with self._mirror.tripwire.armed():
                ending = super().run(launch, should_stop)
        except UsageError as error:
            raise UsageError(outside(str(error))) from None
        if self._compiled:
            self._compiled.learn_from(self._mirror.root)
        ending.output, ending.errors = outside(ending.output), outside(ending.errors)
        if ending.exit_status and (advice := self._advice(ending.errors[-2000:])):
            ending.problems = [*ending.problems, Problem(code="hidden-file", message=advice, fatal=False)]
        return ending

    def _advice(self, errors: str) -> str | None:
        if _REFUSED.search(errors) and ".s.PGSQL." in errors:
            if self._listener.postgres:
                return "your own PostgreSQL's socket is closed to the agent. Have it use the world's URL."
            return f"your own PostgreSQL's socket is closed to the agent. {ADD_A_DATABASE}"
        if _REFUSED.search(errors):
            advice = (
                "the agent works in a copy of its folders, and may write nowhere else. Add --mount PATH to "
                "have more copied, and give the agent its path as an argument or a variable."
            )
            if restrictions.refuses_connections():
                advice += " A connection that goes round windtunnel is refused too, but for --local PORT."
            return advice
        for path in paths_in_error(errors, self._mirror.cwd):
            is_there = os.path.exists(self._mirror.place_of(real := path.resolve()))
            if not (is_there or is_system(real) or self._software.view.shows(real)):
                return f"the agent's error names {path}, which its copy lacks. Add --mount {path}"
        return None


def _scripts_among(paths: list[Path]) -> dict[str, str]:
    """Their texts, by real path. Not Python's, where the shim moves paths as they are used."""
    texts = {}
    for path in paths:
        with suppress(OSError, ValueError):
            if path.suffix != ".py" and path.is_file() and path.stat().st_size < MAX_SCRIPT_BYTES:
                text = path.read_text(encoding="utf-8")
                if path.suffix in SCRIPTS or text.startswith("#!"):
                    texts[os.path.realpath(path)] = text
    return texts


@contextmanager
def mirrored_session(sandbox: Sandbox, launch: "Launch", listener: Listener) -> Iterator[Session]:
    check_working_folder(cwd := Path(launch.cwd or ".").resolve())
    named = named_by(launch, cwd)
    software = software_for(launch, named, cwd)
    private = {*temporary_folders(), *homes()}
    scripts = _scripts_among([cwd / launch.command[0], *named])
    for word in (*launch.command[1:], launch.later, *scripts.values()):
        # In a sandbox these folders are the run's own, so `>/tmp/out` in a shell command works.
        named += [path for path in map(Path, absolute_paths_in(word)) if path.parent in private]
    named += [Path(value) for value in launch.env.values() if value.startswith("/") and ":" not in value]
    wanted = {cwd, *(Path(os.path.realpath(cwd / each)) for each in (*launch.mounts, *launch.outputs))}
    wanted = {each for each in wanted if not _NO_FILE.match(str(each))}
    for real in {Path(os.path.realpath(each)) for each in named if "\0" not in str(each)}:
        if any(map(real.is_relative_to, (cwd, *launch.ours))) or not os.path.isdir(real.parent):
            continue
        if is_system(real) or is_too_wide(real) or software.view.shows(real):
            continue
        alone = os.path.isdir(real) or is_too_wide(real.parent) or not is_small(real.parent)
        wanted.add(real if alone else real.parent)
    with borrowed_mirror(cwd) as mirror:
        shown = [mount.target for mount in software.view.mounts()]
        protected = restrictions.refuses_writes()
        mirror.renew(wanted, shown, {*scripts}, protected=protected, same_files=launch.same_files)
        yield Mirrored(sandbox, listener, mirror, software)
