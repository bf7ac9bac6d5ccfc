"""The guest's files: the host's by 9p, and its own /dev, /proc and /tmp."""

import ctypes
import os
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress

from windtunnel.sandbox.microvm.first import SHARES
from windtunnel.sandbox.microvm.limits import BLOCK

# How a place is had. CACHED is quicker than LIVE, but misses the host's changes, and cannot write a new file
# that is made read-only, as git's are. Neither can truncate a deleted file, and often neither can make a
# socket, and programs do both in /tmp. So that is in MEMORY.
CACHED, LIVE = SHARES
MEMORY, DEVICES = "memory", "devices"
ROOT = "/root"
MS_NOSUID, MS_NODEV, MS_SYNCHRONOUS, MS_BIND, MS_MOVE, MS_REC = 2, 4, 16, 4096, 8192, 16384
_9P = "trans=virtio,version=9p2000.L,msize=512000,access=any"
_NODES = {"null": (1, 3), "zero": (1, 5), "full": (1, 7), "random": (1, 8), "urandom": (1, 9), "tty": (5, 0)}
_LINKS = {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}
libc = ctypes.CDLL(None, use_errno=True)


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    if libc.mount(*map(os.fsencode, (source, target, kind)), ctypes.c_ulong(flags), options.encode()):
        raise OSError(code := ctypes.get_errno(), os.strerror(code), target)


class Files:
    """But in MEMORY, every write reaches the host before it returns."""

    def __init__(
        self, places: Sequence[tuple[str, str]], kept: Mapping[str, str], owner: tuple[int, int]
    ) -> None:
        """`places` go outermost first. `kept` says where the host keeps those in MEMORY."""
        self._owner = owner
        self._kept = {f"/{MEMORY}{path}": f"/{LIVE}{there}" for path, there in kept.items()}
        # What is mounted there is not theirs, though the host may keep it below them, as a home in /tmp.
        self._apart = {
            side + path.removeprefix(top)
            for top, there in kept.items()
            for side in (f"/{MEMORY}{top}", f"/{LIVE}{there}")
            for path, _ in places
            if path.startswith(f"{top}/")
        }
        for name in (CACHED, LIVE, MEMORY, DEVICES, ROOT):
            os.makedirs(f"/{name}", exist_ok=True)
        mount(CACHED, f"/{CACHED}", "9p", MS_NOSUID | MS_NODEV | MS_SYNCHRONOUS, f"{_9P},cache=loose")
        mount(LIVE, f"/{LIVE}", "9p", MS_NOSUID | MS_NODEV, f"{_9P},cache=mmap")
        mount(MEMORY, f"/{MEMORY}", "tmpfs", options="size=1T,nr_inodes=1G")  # the limits are kept elsewhere
        _make_devices(f"/{DEVICES}/dev")
        for path, how in places:
            source, place = f"/{how}{path}", ROOT + path
            if how == MEMORY:
                os.makedirs(source, exist_ok=True)
                os.chown(source, *owner)
                if there := self._kept.get(source):
                    _mirror(there, source, self._apart, owner)
            if not os.path.exists(place):
                self._make(place, is_a_folder=os.path.isdir(source))
            mount(source, place, flags=MS_BIND | MS_REC)
        mount("proc", f"{ROOT}/proc", "proc")
        with suppress(OSError):  # or programs would count the host's processors
            mount("/sys/devices/system/cpu", f"{ROOT}/sys/devices/system/cpu", flags=MS_BIND)
        self._free_inodes = os.statvfs(f"/{MEMORY}").f_ffree

    def _make(self, place: str, *, is_a_folder: bool) -> None:
        if not os.path.exists(above := os.path.dirname(place)):
            self._make(above, is_a_folder=True)
        (os.mkdir if is_a_folder else os.mknod)(place)
        os.chown(place, *self._owner)

    def link(self, path: str, text: str) -> None:
        if not os.path.exists(above := os.path.dirname(ROOT + path)):
            self._make(above, is_a_folder=True)
        os.symlink(text, ROOT + path)

    def bytes_in_memory(self) -> int:
        status = os.statvfs(f"/{MEMORY}")
        made = self._free_inodes - status.f_ffree
        return max((status.f_blocks - status.f_bfree) * status.f_frsize, made * BLOCK)

    def keep(self) -> None:
        """Once no other process runs."""
        while self._kept:
            _mirror(*self._kept.popitem(), self._apart, None)


def _make_devices(folder: str) -> None:
    os.makedirs(f"{folder}/pts")
    os.mkdir(f"{folder}/shm", 0o1777)
    for name, numbers in _NODES.items():
        os.mknod(f"{folder}/{name}", stat.S_IFCHR | 0o666, os.makedev(*numbers))
    for name, number in _LINKS.items():
        os.symlink(f"/proc/self/fd{number}", f"{folder}/{name}")
    os.symlink("pts/ptmx", f"{folder}/ptmx")
    mount("devpts", f"{folder}/pts", "devpts", options="newinstance,ptmxmode=0666,mode=620")


def _mirror(source: str, target: str, apart: set[str], owner: tuple[int, int] | None) -> None:
    """Make one folder hold the files, folders and links of another. What is the same is not touched."""
    wanted, present = (
        {name: os.lstat(path) for name in os.listdir(folder) if (path := f"{folder}/{name}") not in apart}
        for folder in (source, target)
    )
    for name, old in list(present.items()):
        if name not in wanted or _mark(old) != _mark(wanted[name]):
            _remove(f"{target}/{name}")
            del present[name]
    for name, status in wanted.items():
        old_path, path, mode = f"{source}/{name}", f"{target}/{name}", status.st_mode
        if stat.S_ISDIR(mode):
            if name not in present:
                os.mkdir(path, stat.S_IMODE(mode) | stat.S_IRWXU)
            _mirror(old_path, path, apart, owner)
        elif name in present:
            continue
        elif stat.S_ISLNK(mode):
            os.symlink(os.readlink(old_path), path)
        elif stat.S_ISREG(mode):
            _copy(old_path, path, status)
        else:
            continue
        if owner:
            os.lchown(path, *owner)


def _mark(status: os.stat_result) -> tuple[int, ...]:
    if stat.S_ISDIR(status.st_mode):
        return ()
    return status.st_mode | stat.S_IRUSR, status.st_size, status.st_mtime_ns


def _copy(source: str, target: str, status: os.stat_result) -> None:
    with open(source, "rb", buffering=0) as old, open(target, "wb") as new:
        while data := old.read(1 << 20):
            new.write(data)
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
    os.chmod(target, stat.S_IMODE(status.st_mode) | stat.S_IRUSR)


def _remove(path: str) -> None:
    if not stat.S_ISDIR(os.lstat(path).st_mode):
        os.unlink(path)
        return
    for name in os.listdir(path):
        _remove(f"{path}/{name}")
    os.rmdir(path)
