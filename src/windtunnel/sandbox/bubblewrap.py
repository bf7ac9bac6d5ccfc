"""The sandbox of Linux namespaces, made by bubblewrap."""

import errno
import fcntl
import json
import os
import re
import select
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from windtunnel.core.errors import UsageError
from windtunnel.core.wording import last_words
from windtunnel.sandbox.inside import NS_GET_USERNS
from windtunnel.sandbox.processes import command_to_end
from windtunnel.sandbox.protocol import HOSTNAME, CannotJoin, Fork, IsolatedRun, Spawn, Writes
from windtunnel.sandbox.supervise import Process, cannot_run
from windtunnel.sandbox.view import Mount
from windtunnel.shim.children import RUN_VARIABLE

OLDEST = (0, 8)
WITH_OVERLAYS = (0, 11)
DYING_SECONDS = 10
INSTALL = "Install it: apt install bubblewrap, dnf install bubblewrap, or pacman -S bubblewrap."
# It keeps a sandbox open for a fork, says when that is laid out, and waits for input that never comes.
_PLACEHOLDER = ("/bin/sh", "-c", "echo; read -r line")
_APPARMOR = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


@dataclass(frozen=True)
class Bubblewrap:
    program: str
    version: tuple[int, ...]
    writes: Writes = Writes.OVERLAY
    isolated = True
    has_our_programs = True

    def __str__(self) -> str:
        return f"bubblewrap {'.'.join(map(str, self.version))}"

    def start(self, spawn: Spawn) -> AbstractContextManager[Process]:
        if spawn.run:
            return self._start_held(spawn, spawn.run)
        variables = [word for pair in (spawn.environment or {}).items() for word in ("--setenv", *pair)]
        command = self._command(spawn, ["--remount-ro", "/", *variables])
        # Not --clearenv: bwrap's own process, which the command can see, would still hold our variables.
        return Process([_tool("env"), "-i", *command], spawn.stdin, cwd="/", pass_fds=spawn.descriptors)

    def start_template(self, spawn: Spawn) -> Process:
        """It has no network. It shares our pid namespace, as a fork can only join one below its own."""
        view = spawn.view.copy()
        for mount in view.mounts():
            if mount.layers:  # which the run's own overlay will use
                view.mount(mount._replace(layers=None, writable=False))
        command = self._command(replace(spawn, view=view), [])
        command.remove("--unshare-pid")
        return Process(command, spawn.stdin, env=spawn.environment, pass_fds=spawn.descriptors)

    @contextmanager
    def start_fork(self, spawn: Spawn, fork: Fork, user_namespace: int) -> Iterator[Process]:
        run = spawn.run
        assert run
        namespace = f"/proc/{os.getpid()}/fd/{user_namespace}"
        within = [_tool("nsenter"), "--preserve-credentials", f"--user={namespace}"]
        placeholder = replace(spawn, command=_PLACEHOLDER, stdin=b"never sent")
        with self._held(placeholder, run, within) as (bwrap, pid, let_go), ExitStack() as stack:
            let_go()
            if not bwrap.has_printed():
                raise UsageError(explain(bwrap.complaint()))
            # A network is joined only once, so not before we know that there is a fork to use it.
            process = fork(_namespaces_of(pid, stack), lambda: _join(run, bwrap, pid))
            process.end_all = bwrap.end_all
            with process:
                yield process

    @contextmanager
    def _start_held(self, spawn: Spawn, run: IsolatedRun) -> Iterator[Process]:
        with self._held(spawn, run) as (process, pid, let_go):
            _join(run, process, pid)
            let_go()
            yield process

    @contextmanager
    def _held(
        self, spawn: Spawn, run: IsolatedRun, prefix: Sequence[str] = ()
    ) -> Iterator[tuple[Process, int, Callable[[], object]]]:
        """Gives bwrap, the first process in its sandbox, and what lets the command start."""
        program, janitor, environment = spawn.command[0], run.workspace.janitor, spawn.environment or {}
        check_program(spawn)
        with ExitStack() as stack:
            status_out, status_in = os.pipe()
            status = stack.enter_context(open(status_out, "rb"))
            # A pipe would let the command go if we died. This is open for writing in there too.
            os.mkfifo(fifo := run.workspace.scratch / "gate")
            gate = os.open(fifo, os.O_RDWR)
            stack.callback(os.close, gate)
            fifo.unlink()
            stack.callback(janitor.first_run, [])
            handles = stack.enter_context(ExitStack())  # closed after the process has ended
            janitor.first_run(command_to_end(environment[RUN_VARIABLE]))
            try:
                command = self._command(spawn, ["--json-status-fd", str(status_in), "--block-fd", str(gate)])
                passed = (status_in, gate, *spawn.descriptors)
                process = Process([*prefix, *command], spawn.stdin, env=environment, pass_fds=passed)
                stack.enter_context(process)
            finally:
                os.close(status_in)
            if not (line := status.readline()):
                raise UsageError(explain(process.complaint()))
            pid = json.loads(line)["child-pid"]
            janitor.first_run(["kill", "-s", "KILL", str(pid), str(process.pid)])
            process.end_all = _ender_of(pid, handles)
            process.confirm = lambda errors: _confirm(program, status.read(), errors)
            yield process, pid, lambda: os.write(gate, b".")

    def _command(self, spawn: Spawn, options: Sequence[str]) -> list[str]:
        """The program gets bwrap's own environment, and dies with the thread that starts bwrap."""
        words = [self.program, "--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts"]
        words += ["--unshare-cgroup-try"] if spawn.online else ["--unshare-cgroup-try", "--unshare-net"]
        words += ["--die-with-parent", "--new-session", "--cap-drop", "ALL", "--hostname", HOSTNAME]
        words += ["--uid", str(os.getuid()), "--gid", str(os.getgid()), "--proc", "/proc", "--dev", "/dev"]
        overlays = []
        for mount in spawn.view.mounts():
            if mount.layers and self.version < WITH_OVERLAYS:
                overlays.append(_mount_overlay(mount, mount.layers))
                mount = Mount(mount.layers / "merged", mount.target, writable=True)
            words += _arguments(mount)
        for path, text in spawn.view.links().items():
            words += ["--symlink", text, str(path)]
        words += [*options, "--chdir", str(spawn.cwd or "/"), "--", *spawn.command]
        if not overlays:
            return words
        # An older bwrap cannot mount an overlay, so that is done in a namespace around it.
        script = " && ".join([*overlays, 'exec "$@"'])
        return [_tool("unshare"), "--map-root-user", "--mount", "/bin/sh", "-c", script, "sh", *words]


def check_program(spawn: Spawn) -> None:
    """Raises UsageError if a run's command is not on this machine."""
    program, path = spawn.command[0], (spawn.environment or {}).get("PATH")
    if spawn.run and not shutil.which(
        spawn.run.workspace.cwd / program if "/" in program else program, path=path
    ):
        code = errno.EACCES if os.path.exists(program) else errno.ENOENT
        raise cannot_run(program, OSError(code, os.strerror(code)))


def no_interpreter(program: str, why: str) -> UsageError:
    return UsageError(
        f"cannot run {program!r} in the sandbox ({why}). If its interpreter exists, "
        "show that with --mount PATH."
    )


def _join(run: IsolatedRun, bwrap: Process, pid: int) -> None:
    try:
        run.network.join(pid)
    except CannotJoin as error:
        raise UsageError(explain(bwrap.complaint() or f"cannot enter its namespace: {error}")) from None


def _namespaces_of(pid: int, stack: ExitStack) -> list[int]:
    """In the order to join them. For any user but root, bwrap puts the command in a second user namespace."""

    def held(descriptor: int) -> int:
        stack.callback(os.close, descriptor)
        return descriptor

    try:
        kinds = ("user", "net", "ipc", "uts", "cgroup", "pid", "mnt")
        user, *others = (held(os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY)) for kind in kinds)
        owner = held(fcntl.ioctl(others[0], NS_GET_USERNS))
    except OSError as error:
        raise UsageError(f"cannot enter the sandbox's namespaces: {error.strerror}.") from None
    return [owner, *others] if os.path.sameopenfile(owner, user) else [owner, *others, user]


def _ender_of(pid: int, stack: ExitStack) -> Callable[[], None]:
    """The first process of a sandbox takes all the others with it, and is the last to go."""
    try:
        handle = os.pidfd_open(pid)
    except (AttributeError, OSError):
        return lambda: None  # it dies with bwrap, a moment later
    stack.callback(os.close, handle)

    def end() -> None:
        with suppress(OSError):
            signal.pidfd_send_signal(handle, signal.SIGKILL)
            poller = select.poll()
            poller.register(handle, select.POLLIN)
            poller.poll(DYING_SECONDS * 1000)

    return end


def _confirm(program: str, status: bytes, errors: str) -> None:
    if b"exit-code" in status:
        return
    if "execvp" in (said := last_words(errors)):
        raise no_interpreter(program, said.rpartition(": ")[2])
    raise UsageError(explain(errors))


def _tool(name: str) -> str:
    return shutil.which(name) or shutil.which(name, path=os.defpath) or name


def _arguments(mount: Mount) -> list[str]:
    source, target = str(mount.source), str(mount.target)
    if mount.source is None:
        return ["--tmpfs", target]
    if mount.device:
        return ["--dev-bind", source, target]
    if mount.layers:
        upper, work = str(mount.layers / "upper"), str(mount.layers / "work")
        return ["--overlay-src", source, "--overlay", upper, work, target]
    return ["--bind" if mount.writable else "--ro-bind", source, target]


def _mount_overlay(mount: Mount, layers: Path) -> str:
    # Links keep commas and colons in paths away from the option's syntax.
    link = shlex.join([_tool("ln"), "-sfn", str(mount.source), "lower"])
    options = "lowerdir=lower,upperdir=upper,workdir=work,userxattr"
    attach = shlex.join([_tool("mount"), "-t", "overlay", "-o", options, "overlay", "merged"])
    return f"(cd {shlex.quote(str(layers))} && {link} && {attach})"


def find() -> Bubblewrap:
    """The bwrap on PATH. Whether the system lets it work shows only when it is started."""
    if sys.platform != "linux":
        raise UsageError(
            "bubblewrap needs Linux. Run windtunnel in a Linux virtual machine to sandbox an agent."
        )
    if (program := shutil.which("bwrap")) is None:
        raise UsageError(f"bubblewrap (bwrap) is not installed. {INSTALL}")
    try:
        said = subprocess.run([program, "--version"], capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise UsageError(f"cannot run {program}: {error.strerror}. {INSTALL}") from error
    if (found := re.search(r"\d+(\.\d+)+", said.stdout)) is None:
        raise UsageError(explain(said.stderr or f"{program} does not give its version"))
    bubblewrap = Bubblewrap(program, tuple(map(int, found.group().split("."))))
    if bubblewrap.version < OLDEST:
        raise UsageError(f"{bubblewrap} is too old. Install 0.8 or later; conda-forge has one.")
    return bubblewrap


def explain(errors: str) -> str:
    """What bwrap said when it could not start, and what to do about it."""
    said = (
        (errors.strip().splitlines() or ["it ended without a word"])[-1].removeprefix("bwrap: ").rstrip(".")
    )
    if not re.search(r"namespace|uid map|RTM_NEW|not permitted|mount proc|make / slave", said):
        remedy = "See `windtunnel doctor`."
    elif _APPARMOR.exists() and _APPARMOR.read_text().strip() == "1":
        remedy = (
            "AppArmor restricts user namespaces here. Allow them: "
            "sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0"
        )
    elif any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv"))):
        remedy = (
            "This container forbids user namespaces. Start it with --security-opt seccomp=unconfined "
            "--security-opt apparmor=unconfined --security-opt systempaths=unconfined"
        )
    else:
        remedy = (
            "Allow user namespaces: sudo sysctl user.max_user_namespaces=15000, and where that setting "
            "exists, kernel.unprivileged_userns_clone=1"
        )
    return f"bubblewrap cannot start ({said}). {remedy}"
