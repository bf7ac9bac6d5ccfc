"""Saving a booted guest, and the cache that keeps it for later runs, workers and jobs."""

import fcntl
import hashlib
import json
import os
import shlex
import shutil
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from io import BufferedRWPair
from pathlib import Path
from typing import Any

from windtunnel.core.errors import UsageError
from windtunnel.core.files import cache_folder
from windtunnel.sandbox.janitor import Janitor
from windtunnel.sandbox.microvm.first import BOOTED
from windtunnel.sandbox.microvm.guest import PATIENCE_SECONDS, Guest
from windtunnel.sandbox.processes import command_to_end
from windtunnel.shim.children import RUN_VARIABLE

MOST_KEPT = 4
KEPT_SECONDS = 86_400
IN_USE_SECONDS = 600  # one that a run asked for so lately is kept, however many there are


def cached(key: bytes, make: Callable[[Path], None]) -> Path:
    """A folder appears only once it is whole. Of jobs that want it at once, one makes it."""
    folder = cache_folder("microvm").absolute() / hashlib.sha256(key).hexdigest()[:24]
    try:
        if not folder.is_dir() or _stale_beside(folder):
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(folder.parent / ".lock", "wb") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                try:
                    _make(folder, make)
                finally:
                    fcntl.flock(lock, fcntl.LOCK_UN)  # a fork may hold the descriptor too
        os.utime(folder)
    except OSError as error:
        raise UsageError(
            f"cannot keep the microVM's snapshot in {folder.parent}: {error.strerror}. Name another place in "
            "XDG_CACHE_HOME."
        ) from None
    return folder


def _make(folder: Path, make: Callable[[Path], None]) -> None:
    for other in _stale_beside(folder):
        with Janitor(gone := _draft_beside(folder)), suppress(FileNotFoundError):
            other.rename(gone)
    if folder.is_dir():
        return
    with Janitor(draft := _draft_beside(folder)):
        draft.mkdir()
        make(draft)
        draft.rename(folder)


def _stale_beside(folder: Path) -> list[Path]:
    """Those from before a reboot, which cannot be restored, and those that are too old or too many."""
    others = []
    for each in folder.parent.iterdir():
        with suppress(FileNotFoundError):
            if each != folder and each.is_dir():  # also a draft that a power cut left
                others.append((time.time() - each.stat().st_mtime, each))
    oldest = min(time.clock_gettime(time.CLOCK_BOOTTIME), KEPT_SECONDS)
    return [
        each
        for rank, (age, each) in enumerate(sorted(others), 2)
        if age > IN_USE_SECONDS and (age > oldest or rank > MOST_KEPT)
    ]


def _draft_beside(folder: Path) -> Path:
    return folder.with_name(f".draft-{os.urandom(6).hex()}")


def source(state: Path) -> str:
    """For QEMU's -incoming."""
    return "exec:" + shlex.join(["exec", shutil.which("cat", path=os.defpath) or "cat", str(state)])


def save(boot_command: Sequence[str], state: Path) -> None:
    """It is saved while it runs, so that a restored one runs with no word from us. Raises NoAnswer."""
    ours, theirs = socket.socketpair()
    monitor = ["-chardev", f"socket,id=monitor,fd={theirs.fileno()}", "-mon", "monitor,mode=control"]
    mark = os.urandom(12).hex()
    command = [
        shutil.which("env", path=os.defpath) or "env",
        f"{RUN_VARIABLE}={mark}",
        *boot_command,
        *monitor,
    ]
    with ours, theirs, Janitor() as janitor:
        janitor.first_run(command_to_end(mark))  # if we are killed
        with Guest(command, [theirs.fileno()]) as guest:
            theirs.close()
            ours.settimeout(PATIENCE_SECONDS)
            guest.await_line(BOOTED, PATIENCE_SECONDS)
            try:
                _migrate(ours, state)
            except OSError as error:
                failure = guest.failure(f"could not be saved in {state.parents[1]} ({error})")
                raise UsageError(str(failure)) from None
        janitor.first_run([])


def _migrate(monitor: socket.socket, state: Path) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    with monitor.makefile("rwb") as talk, state.open("wb") as file:
        _ask(talk, "qmp_capabilities")
        _ask(talk, "migrate-set-parameters", {"max-bandwidth": 1 << 40})
        named = {"execute": "getfd", "arguments": {"fdname": "state"}}
        socket.send_fds(monitor, [json.dumps(named).encode()], [file.fileno()])
        _answer(talk)
        _ask(talk, "migrate", {"uri": "fd:state"})
        while (progress := _ask(talk, "query-migrate")).get("status") != "completed":
            if progress.get("status") == "failed" or time.monotonic() > deadline:
                raise OSError(progress.get("error-desc", "it never finished"))
            time.sleep(0.02)
        os.fsync(file.fileno())


def _ask(talk: BufferedRWPair, command: str, arguments: dict[str, Any] | None = None) -> Any:
    talk.write(json.dumps({"execute": command, "arguments": arguments or {}}).encode())
    talk.flush()
    return _answer(talk)


def _answer(talk: BufferedRWPair) -> Any:
    for message in map(json.loads, talk):
        if "error" in message:
            raise OSError(message["error"]["desc"])
        if "return" in message:
            return message["return"]
    raise OSError("QEMU ended")
