"""Backends whose commands can touch the root and nothing else, and only as far as each call permits."""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from windtunnel.core.errors import UsageError
from windtunnel.execution import process
from windtunnel.execution.backend import DEFAULT_MAX_OUTPUT
from windtunnel.execution.host import OnDisk
from windtunnel.execution.job import Job, Order
from windtunnel.sandbox import bubblewrap, container, software
from windtunnel.sandbox.protocol import Sandbox, Spawn
from windtunnel.sandbox.supervise import Transcript
from windtunnel.sandbox.view import Mount, View

INSIDE = "/workspace"
_FOR_THE_NETWORK = ("/etc/resolv.conf", "/etc/hosts", "/etc/ssl/certs")


class _Isolated(OnDisk):
    isolated = True
    _sandbox: Sandbox
    _shell = "sh"

    def __init__(
        self,
        root: str | os.PathLike[str],
        mounts: Iterable[str | os.PathLike[str]],
        env: Mapping[str, str] | None,
        max_output: int,
    ) -> None:
        super().__init__(root, max_output, [INSIDE])
        self._env = {"HOME": "/tmp", "LANG": "C.UTF-8", **(env or {})}
        self._views: dict[tuple[bool, bool], View] = {}
        self._mounts = [
            Path(each) for each in ([mounts] if isinstance(mounts, str | os.PathLike) else mounts)
        ]
        for each in self._mounts:
            if not each.exists():
                raise UsageError(f"cannot mount {each}: there is no such file or folder.")

    def _start(self, job: Job) -> None:
        if not self._refuses(job):
            process.start(job, self._sandbox, self._spawn(job.order))

    def _spawn(self, order: Order) -> Spawn:
        if (view := self._views.get((order.may_write, order.may_connect))) is None:
            view = self._system(online=order.may_connect) if self._sandbox.has_our_programs else View()
            for each in self._mounts:
                view.show(each)
            view.mount(Mount(None, Path("/tmp")))
            view.mount(Mount(Path(self.root), Path(INSIDE), writable=order.may_write))
            self._views[order.may_write, order.may_connect] = view
        return Spawn(
            [self._shell, "-c", order.command], INSIDE, self._env, view=view, online=order.may_connect
        )

    def _system(self, *, online: bool) -> View:
        view = software.system_view()
        software.Software(view, self._env, Path(self.root)).add([])
        for path in _FOR_THE_NETWORK if online else ():
            view.show(path)
        return view


class _WithOurPrograms(_Isolated):
    def __init__(
        self,
        root: str | os.PathLike[str],
        mounts: Iterable[str | os.PathLike[str]],
        env: Mapping[str, str] | None,
        max_output: int,
    ) -> None:
        super().__init__(
            root, mounts, {"PATH": os.environ.get("PATH", os.defpath), **(env or {})}, max_output
        )
        self._shell = shutil.which("bash", path=os.defpath) or "/bin/sh"

    def _working_bubblewrap(self) -> bubblewrap.Bubblewrap:
        self._sandbox = found = bubblewrap.find()
        said = Transcript(echo=False)
        with found.start(self._spawn(Order("true", 0, may_write=False, may_connect=False))) as trial:
            trial.watch(said.take, lambda: None)
            ending = said.ending(trial.finish(said.take), None)
        if ending.exit_status:
            raise UsageError(bubblewrap.explain(ending.errors))
        return found


class BubblewrapExecutionBackend(_WithOurPrograms):
    """Commands see `root` as /workspace, with the system, what is on PATH, and `mounts`, all read-only.

    They get `env`, and nothing of this process's environment but PATH.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        mounts: Iterable[str | os.PathLike[str]] = (),
        env: Mapping[str, str] | None = None,
        max_output: int = DEFAULT_MAX_OUTPUT,
    ) -> None:
        super().__init__(root, mounts, env, max_output)
        self._sandbox = self._working_bubblewrap()


class MicroVMExecutionBackend(_WithOurPrograms):
    """Each command runs in a new virtual machine, which shows it what bubblewrap would.

    `memory` and `disk` are sizes such as "512M", and limit each command. `kernel` is the file of one to boot.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        mounts: Iterable[str | os.PathLike[str]] = (),
        env: Mapping[str, str] | None = None,
        max_output: int = DEFAULT_MAX_OUTPUT,
        memory: str | None = None,
        disk: str | None = None,
        kernel: str | os.PathLike[str] | None = None,
    ) -> None:
        from windtunnel.sandbox.microvm import machine
        from windtunnel.sandbox.microvm.limits import Limits, parse_size
        from windtunnel.sandbox.microvm.sandbox import PROGRAM, MicroVM

        super().__init__(root, mounts, env, max_output)
        sizes = {"memory": memory, "disk": disk}
        try:
            limits = Limits(**{name: parse_size(str(it)) for name, it in sizes.items() if it is not None})
        except ValueError as error:
            raise UsageError(str(error)) from None
        found = machine.find(limits, Path(kernel) if kernel else None)
        self._sandbox = MicroVM(self._working_bubblewrap(), found)
        found.snapshot(PROGRAM)


class ContainerExecutionBackend(_Isolated):
    """Each command runs under `sh` in a new container of `image`, with `root` as /workspace.

    It uses podman, or else docker, and never pulls an image.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        image: str,
        *,
        mounts: Iterable[str | os.PathLike[str]] = (),
        env: Mapping[str, str] | None = None,
        max_output: int = DEFAULT_MAX_OUTPUT,
    ) -> None:
        super().__init__(root, mounts, env, max_output)
        self._sandbox = container.find(image)
