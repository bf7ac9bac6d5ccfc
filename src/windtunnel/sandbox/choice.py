"""Choosing a sandbox, by trying it in the working folder."""

import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from windtunnel.core.call import Problem
from windtunnel.core.errors import UsageError
from windtunnel.core.reply import Reply
from windtunnel.core.request import Request
from windtunnel.sandbox import bubblewrap, container
from windtunnel.sandbox.host import Unsandboxed
from windtunnel.sandbox.launch import Launch, run_command
from windtunnel.sandbox.protocol import Sandbox, Writes
from windtunnel.transports.listener import Listener


class Choice(NamedTuple):
    sandbox: Sandbox
    why_not: str = ""  # why it is not sandboxed

    @property
    def warning(self) -> str:
        """A line for the user, if it is an emulated machine."""
        machine = getattr(self.sandbox, "machine", None)
        return machine.slowness if machine else ""


def choose(
    kind: str,
    image: str | None = None,
    *,
    memory: int | None = None,
    disk: int | None = None,
    kernel: Path | None = None,
) -> Choice:
    """Only `auto` falls back. For a sandbox that is named and cannot be had, this raises UsageError."""
    if image is not None and kind not in ("auto", "container"):
        raise UsageError(f"--image is for --sandbox container, not --sandbox {kind}.")
    limits = {name: size for name, size in {"memory": memory, "disk": disk}.items() if size is not None}
    if for_microvm := [*limits, *(["kernel"] if kernel else [])]:
        if image is not None or kind not in ("auto", "microvm"):
            other = "a container" if image is not None else f"--sandbox {kind}"
            raise UsageError(f"--{for_microvm[0]} is for --sandbox microvm, not {other}.")
        kind = "microvm"
    if kind == "microvm":
        return Choice(_working_microvm(limits, kernel))
    if kind == "none":
        return Choice(Unsandboxed(), "--sandbox none was given.")
    if image is not None:
        return Choice(container.find(image))
    if kind == "container":
        raise UsageError("--sandbox container needs --image NAME, an image that can run the agent.")
    try:
        return Choice(_working_bubblewrap())
    except UsageError as error:
        if kind == "auto":
            return Choice(Unsandboxed(), str(error))
        raise


def _working_microvm(limits: dict[str, int], kernel: Path | None) -> Sandbox:
    """It boots now if it must, so that no run's time goes on that, and no worker does it."""
    from windtunnel.sandbox.microvm import machine
    from windtunnel.sandbox.microvm.limits import Limits
    from windtunnel.sandbox.microvm.sandbox import PROGRAM, MicroVM

    found = machine.find(Limits(**limits), kernel)
    try:
        around = _working_bubblewrap()
    except UsageError as error:
        raise UsageError(f"a microVM's QEMU runs in bubblewrap, and {error}") from None
    found.snapshot(PROGRAM)
    return MicroVM(around, found)


def _working_bubblewrap() -> bubblewrap.Bubblewrap:
    sandbox = bubblewrap.find()
    try:
        _try_out(sandbox, throw_away=True)
    except UsageError:
        _try_out(sandbox, throw_away=False)
        return replace(sandbox, writes=Writes.COPY)
    return sandbox


def _try_out(sandbox: Sandbox, *, throw_away: bool) -> None:
    """Raises UsageError unless an isolated shell can use the working folder as we can."""
    test = "test -r . && test -x ." + (" && test -w ." if os.access(".", os.W_OK) else "")
    launch = Launch(("/bin/sh", "-c", test), sandbox=sandbox, throw_away=throw_away)
    with Listener(NoWorld()) as listener:
        ending = run_command(launch, listener, lambda: None)
    if ending.exit_status:
        raise UsageError(
            f"a sandbox cannot use {os.getcwd()}, which is another user's: in one, root has no special "
            "rights. Run windtunnel as the folder's owner."
        )


class NoWorld:
    """The Gateway of a listener that has no world behind it."""

    def handle(self, request: Request) -> Reply:
        return Reply(404)

    def undelivered(self, reply: Reply) -> None:
        pass

    def report(self, problem: Problem) -> None:
        pass

    def skip_wait(self, seconds: float, held: bool = False) -> bool:
        return False

    def hung(self) -> None:
        pass
