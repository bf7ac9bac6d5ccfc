"""The sandbox that is a virtual machine.

QEMU runs in a bubblewrap sandbox that has the run's network, and has the run's files below GUEST, which is
all that it shares with the guest. So the guest has what bubblewrap would give, and QEMU little more.
"""

import errno
import os
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from windtunnel.core.errors import UsageError
from windtunnel.core.files import OUR_CODE
from windtunnel.sandbox import software
from windtunnel.sandbox.bubblewrap import Bubblewrap, check_program, explain, no_interpreter
from windtunnel.sandbox.changes import is_installed
from windtunnel.sandbox.microvm.guest_files import CACHED, DEVICES, LIVE, MEMORY
from windtunnel.sandbox.microvm.link import Link
from windtunnel.sandbox.microvm.machine import KVM, Machine
from windtunnel.sandbox.network import WEB_PORTS
from windtunnel.sandbox.processes import listening_ports
from windtunnel.sandbox.protocol import HOSTNAME, Spawn, Writes
from windtunnel.sandbox.supervise import Process, cannot_run
from windtunnel.sandbox.view import Mount, View, temporary_folders
from windtunnel.shim.children import RUN_VARIABLE

PROGRAM = "windtunnel.sandbox.microvm.in_guest"
GUEST = Path("/.guest")
GUESTS_OWN = Path("/.guests-own")  # its root folder again, without all that is mounted on it
KEPT = Path("/proc/kept")  # the host's side of /tmp, below GUEST, where the guest's /proc hides it
NO_GROUP = 65534  # what bubblewrap makes of every group but the user's first
ONLINE_PORTS = (22, *WEB_PORTS)
_RELAY = """import sys
sys.path.append(sys.argv[1])
from windtunnel.sandbox.microvm.relay import main
sys.exit(main(int(sys.argv[2])))"""


@dataclass(frozen=True)
class MicroVM:
    around: Bubblewrap
    machine: Machine
    isolated = True
    has_our_programs = True

    def __str__(self) -> str:
        return str(self.machine)

    @property
    def writes(self) -> Writes:
        return self.around.writes

    @contextmanager
    def start(self, spawn: Spawn) -> Iterator[Process]:
        """It returns once the command runs, so that a restore takes none of the command's time."""
        check_program(spawn)
        snapshot = self.machine.snapshot(PROGRAM)
        ours, theirs = socket.socketpair()
        with ours, theirs, self.around.start(self._relay(spawn, snapshot, theirs.fileno())) as process:
            theirs.close()
            link = Link(ours)
            try:
                if not link.start(self._plan(spawn, snapshot)):
                    raise UsageError(explain(process.complaint()))
            except OSError as error:
                raise _cannot_run(spawn.command[0], error.errno or 0) from None
            process.activity, process.problems, process.confirm = link, link.problems, link.confirm
            if spawn.run:
                process.end_all = partial(_end, link, process.end_all)
            yield process

    def _relay(self, spawn: Spawn, snapshot: Path, control: int) -> Spawn:
        """It has none of the agent's variables, which would steer its interpreter and its loader."""
        view = _own_software(self.machine).copy()
        view.show(snapshot)
        if not self.machine.why_emulated:
            view.mount(Mount(Path(KVM), Path(KVM), device=True))
        if spawn.run:
            (root := spawn.run.workspace.scratch / f"root-{os.urandom(4).hex()}").mkdir()
            for place in (GUEST, GUESTS_OWN):
                view.mount(Mount(root, place, writable=True))
        for name in ("proc", "dev"):
            view.mount(Mount(None, GUEST / name))
        view.include(spawn.view, GUEST)
        for mount, kept in _kept(spawn.view).items():
            view.mount(mount._replace(target=Path(f"{GUEST}{kept}")))
        python = os.path.realpath(sys.executable)
        command = [python, "-I", "-S", "-c", _RELAY, str(OUR_CODE.parent), str(control)]
        variables = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
        variables[RUN_VARIABLE] = (spawn.environment or {}).get(RUN_VARIABLE, "")
        return replace(
            spawn, command=command, cwd="/", environment=variables, view=view, descriptors=[control]
        )

    def _plan(self, spawn: Spawn, snapshot: Path) -> dict[str, Any]:
        run, mounts, files = spawn.run, spawn.view.mounts(), _places(spawn.view)
        writable = [each for each in mounts if each.writable or each.source is None]
        places = run.network.places if run else []
        if spawn.online:
            places = [f"0.0.0.0:{port}" for port in sorted({*ONLINE_PORTS, *listening_ports()})]
        order = {
            "command": list(spawn.command),
            "cwd": str(spawn.cwd or "/"),
            "environment": dict(spawn.environment or {}),
            "user": os.getuid(),
            "group": os.getgid(),
            "groups": [NO_GROUP] if set(os.getgroups()) - {os.getgid()} else [],
            "hostname": HOSTNAME,
            "places": places,
            "files": [(str(path), how) for path, how in files.items()],
            "kept": {str(mount.target): str(kept) for mount, kept in _kept(spawn.view).items()},
            "links": {
                str(path): text
                for path, text in spawn.view.links().items()
                if _how(path, files) in (MEMORY, DEVICES)
            },
            "disk": self.machine.limits.disk,
        }
        return {
            "qemu": self.machine.restore_command(snapshot, GUEST),
            "limits": self.machine.limits,
            "written": [str(GUESTS_OWN), *(f"{GUEST}{each.target}" for each in writable)],
            "online": spawn.online,
            "serves": bool(run),
            "order": order,
        }


def _end(link: Link, end_sandbox: Callable[[], object]) -> None:
    try:
        link.stop()
    finally:
        end_sandbox()


def _kept(view: View) -> dict[Mount, Path]:
    """The run's own temporary folders, each with the place where the guest finds the host's copy."""
    folders = temporary_folders() - {Path("/var/tmp").resolve()}
    own = (it for it in view.mounts() if it.target in folders and it.source and it.writable and not it.mirror)
    return {mount: KEPT / str(number) for number, mount in enumerate(own)}


def _places(view: View) -> dict[Path, str]:
    """Outermost first, each from which on the guest has its files in another way. Software is cached."""
    wanted = {each: CACHED for each in view.shown() if is_installed(each) and view.shows(each)}
    wanted[Path("/dev")], kept = DEVICES, _kept(view)
    for each in view.mounts():
        wanted[each.target] = MEMORY if each in kept or not each.source else LIVE if each.writable else CACHED
    places = {Path("/"): CACHED}
    for path, how in sorted(wanted.items()):
        if how == MEMORY or how != _how(path, places):
            places[path] = how
    return places


def _how(path: Path, places: dict[Path, str]) -> str:
    return next(places[each] for each in (path, *path.parents) if each in places)


@cache
def _own_software(machine: Machine) -> View:
    view = software.system_view()
    libraries = filter(os.path.isabs, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    installed = (os.path.join(sys.base_prefix, each) for each in ("lib", "lib64"))
    for path in (*map(Path, [sys.executable, *installed, *libraries]), OUR_CODE, *machine.files()):
        view.show(path)
    return view


def _cannot_run(program: str, code: int) -> UsageError:
    if code == errno.ENOENT:
        return no_interpreter(program, os.strerror(code))
    return cannot_run(program, OSError(code, os.strerror(code)))
