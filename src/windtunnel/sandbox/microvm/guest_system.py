"""The guest's processes: this one, and a command that has no special rights."""

import ctypes
import os
import resource
import signal
import socket
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from windtunnel.sandbox.microvm.guest_files import MS_MOVE, ROOT, libc, mount

PR_CAPBSET_DROP, PR_SET_NO_NEW_PRIVS = 24, 38
MOST_DESCRIPTORS = 1 << 16


def prepare() -> None:
    os.umask(0)
    # On the one processor this goes ahead of the command, as the world outside does on another.
    os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(1))
    resource.setrlimit(resource.RLIMIT_NOFILE, (MOST_DESCRIPTORS, MOST_DESCRIPTORS))


def start(order: dict[str, Any], streams: Sequence[int]) -> int:
    """Gives its pid, or raises what `exec` did."""
    failure, tell = os.pipe()
    if not (pid := os.fork()):
        try:
            _become(order, streams)
        except OSError as error:
            os.write(tell, bytes([error.errno or 0]))
        finally:
            os._exit(127)
    for descriptor in (tell, *streams):
        os.close(descriptor)
    with open(failure, "rb", buffering=0) as pipe:
        if code := pipe.read(1):
            raise OSError(code[0], os.strerror(code[0]))
    return pid


def _become(order: dict[str, Any], streams: Sequence[int]) -> None:
    user, group = order["user"], order["group"]
    for number, descriptor in enumerate(streams):
        os.fchown(descriptor, user, group)  # so that /dev/stdout can be opened
        os.dup2(descriptor, number)
    for each in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(each, signal.SIG_DFL)
    socket.sethostname(order["hostname"])
    os.setsid()
    os.umask(order["umask"])
    os.chdir(ROOT)
    mount(".", "/", flags=MS_MOVE)
    os.chroot(".")
    capability = 0
    while libc.prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0:
        capability += 1
    libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    os.setgroups(order["groups"])
    os.setgid(group)
    os.setuid(user)
    os.chdir(order["cwd"])
    command, environment = order["command"], {**order["environment"], "PWD": order["cwd"]}
    os.environ["PATH"] = environment.get("PATH", os.defpath)
    # The C library's, which gives a script with no first line to the shell, as bubblewrap does.
    arrays = (command, [f"{name}={value}" for name, value in environment.items()])
    words, variables = ((ctypes.c_char_p * (len(each) + 1))(*map(os.fsencode, each)) for each in arrays)
    libc.execvpe(words[0], words, variables)
    raise OSError(ctypes.get_errno(), "")


def processes_from(first: int) -> set[int]:
    """All but this one and the kernel's threads, which have no program."""
    pids = (int(name) for name in os.listdir("/proc") if name.isdecimal())
    return {pid for pid in pids if pid >= first and os.access(f"/proc/{pid}/exe", os.F_OK)}


def end_all() -> None:
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            os.wait()
