"""What the guest asks of its own kernel: files, and a command with no special rights."""

import ctypes
import os
import resource
import signal
import socket
import stat
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from windtunnel.sandbox.microvm.first import SHARES

# The host's files come twice. CACHED is quicker, but misses the host's changes, and cannot write a new file
# that is made read-only, as git's are.
CACHED, LIVE = SHARES
ROOT, DEVICES = "/root", "/devices"
MS_NOSUID, MS_NODEV, MS_SYNCHRONOUS, MS_BIND, MS_MOVE, MS_REC = 2, 4, 16, 4096, 8192, 16384
PR_CAPBSET_DROP, PR_SET_NO_NEW_PRIVS = 24, 38
MOST_DESCRIPTORS = 1 << 16
_9P = "trans=virtio,version=9p2000.L,msize=512000,access=any"
_NODES = {"null": (1, 3), "zero": (1, 5), "full": (1, 7), "random": (1, 8), "urandom": (1, 9), "tty": (5, 0)}
_LINKS = {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}
_libc = ctypes.CDLL(None, use_errno=True)


def _mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    if _libc.mount(*map(os.fsencode, (source, target, kind)), ctypes.c_ulong(flags), options.encode()):
        raise OSError(code := ctypes.get_errno(), os.strerror(code), target)


def prepare() -> None:
    os.umask(0)
    # On the one processor this goes ahead of the command, as the world outside does on another.
    os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(1))
    resource.setrlimit(resource.RLIMIT_NOFILE, (MOST_DESCRIPTORS, MOST_DESCRIPTORS))
    for folder in (ROOT, f"/{CACHED}", f"/{LIVE}", DEVICES):
        os.makedirs(folder, exist_ok=True)
    _mount("tmpfs", DEVICES, "tmpfs", options="mode=755")
    for name, numbers in _NODES.items():
        os.mknod(f"{DEVICES}/{name}", stat.S_IFCHR | 0o666, os.makedev(*numbers))
    for name, number in _LINKS.items():
        os.symlink(f"/proc/self/fd{number}", f"{DEVICES}/{name}")
    os.symlink("pts/ptmx", f"{DEVICES}/ptmx")
    os.mkdir(f"{DEVICES}/shm", 0o1777)
    os.mkdir(f"{DEVICES}/pts")
    _mount("devpts", f"{DEVICES}/pts", "devpts", options="newinstance,ptmxmode=0666,mode=620")


def mount_files(shares: Sequence[tuple[str, str]], in_dev: Sequence[str]) -> None:
    """Every write reaches the host before it returns, so a guest can be killed at any moment."""
    _mount(CACHED, f"/{CACHED}", "9p", MS_NOSUID | MS_NODEV | MS_SYNCHRONOUS, f"{_9P},cache=loose")
    _mount(LIVE, f"/{LIVE}", "9p", MS_NOSUID | MS_NODEV, f"{_9P},cache=mmap")
    for path, share in shares:
        _mount(f"/{share}{path}", ROOT + path, flags=MS_BIND)
    for path in in_dev:  # as a working folder in /dev/shm is
        place = DEVICES + path.removeprefix("/dev")
        if not os.path.exists(place):
            os.makedirs(os.path.dirname(place), exist_ok=True)
            (os.mkdir if os.path.isdir(ROOT + path) else os.mknod)(place)
        _mount(ROOT + path, place, flags=MS_BIND)
    _mount(DEVICES, f"{ROOT}/dev", flags=MS_BIND | MS_REC)
    _mount("proc", f"{ROOT}/proc", "proc")
    with suppress(OSError):  # or programs would count the host's processors
        _mount("/sys/devices/system/cpu", f"{ROOT}/sys/devices/system/cpu", flags=MS_BIND)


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
    os.umask(0o022)
    os.chdir(ROOT)
    _mount(".", "/", flags=MS_MOVE)
    os.chroot(".")
    capability = 0
    while _libc.prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0:
        capability += 1
    _libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    os.setgroups([])
    os.setgid(group)
    os.setuid(user)
    os.chdir(order["cwd"])
    command, environment = order["command"], {**order["environment"], "PWD": order["cwd"]}
    os.environ["PATH"] = environment.get("PATH", os.defpath)
    # The C library's, which gives a script with no first line to the shell, as bubblewrap does.
    arrays = (command, [f"{name}={value}" for name, value in environment.items()])
    words, variables = ((ctypes.c_char_p * (len(each) + 1))(*map(os.fsencode, each)) for each in arrays)
    _libc.execvpe(words[0], words, variables)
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
