"""What a guest may use of memory and disk."""

import math
import os
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

LEAST_MEMORY = 128 << 20
MOST_MEMORY = 1 << 40
BLOCK = 4096  # the least that a file or a folder counts for: even an empty one takes an inode
_UNITS = {"T": 40, "G": 30, "M": 20, "K": 10}


class Size(int):
    """Bytes, which print as they are typed."""

    def __str__(self) -> str:
        unit = next((unit for unit, bits in _UNITS.items() if not self % (1 << bits)), "K")
        return f"{self >> _UNITS[unit]}{unit}"


class Limits(NamedTuple):
    memory: int = 1 << 30  # bytes
    disk: int = 1 << 30

    def exhausted(self, which: str) -> str:
        """Why a run ended. `which` is "memory" or "disk"."""
        return f"it ran out of {which}: the microVM has {Size(getattr(self, which))} (--{which})"


def parse_size(text: str) -> Size:
    """As in 512M, 1.5G or 2GiB, rounded up to whole K. Raises ValueError."""
    number = text.strip().upper().removesuffix("B").removesuffix("I")
    digits, bits = number[:-1].strip(), _UNITS.get(number[-1:])
    if bits is None or len(digits) > 15 or not digits.replace(".", "", 1).isdecimal() or not float(digits):
        raise ValueError(f"{text[:40]!r} is not a size. Give a number above 0 and a unit, as in 512M or 2G.")
    return Size(math.ceil(float(digits) * (1 << bits - 10)) << 10)


class DiskWatch:
    """A guest's writes are QEMU's, to the host's folders, where only root could set a quota. So we look.

    Make it before the guest wakes, and ask it several times a second and once more before QEMU ends.
    """

    def __init__(self, qemu: int, folders: Iterable[str], limit: int) -> None:
        self._qemu, self._folders, self._limit = qemu, list(folders), limit
        self._start = time.time_ns() - 20_000_000  # files are stamped by a coarser clock
        self._due = limit  # until it has written so much, it cannot have passed the limit

    def is_exhausted(self) -> bool:
        if (written := self._written()) <= self._due:
            return False
        used, seen = 0, set()
        for each in self._files():
            if each.st_ctime_ns >= self._start and (each.st_dev, each.st_ino) not in seen:
                seen.add((each.st_dev, each.st_ino))
                if (used := used + max(each.st_blocks * 512, BLOCK)) > self._limit:
                    return True
        self._due = written + self._limit - used
        return False

    def _written(self) -> int:
        """At most. Any write may begin a block, and a new file takes some, as QEMU wakes its threads."""
        with suppress(FileNotFoundError, ProcessLookupError), open(f"/proc/{self._qemu}/io", "rb") as file:
            counts = dict(line.split() for line in file)
            return int(counts[b"wchar:"]) + BLOCK * int(counts[b"syscw:"])
        return 0

    def _files(self) -> Iterator[os.stat_result]:
        """The guest writes on while we look, so those that it has open come first, deleted or not."""
        with suppress(OSError):
            for name in os.listdir(held := f"/proc/{self._qemu}/fd"):
                with suppress(OSError):
                    status = os.stat(link := f"{held}/{name}")
                    is_written = os.lstat(link).st_mode & stat.S_IWUSR
                    if stat.S_ISREG(status.st_mode) and (is_written or not status.st_nlink):
                        yield status
        waiting = list(self._folders)
        while waiting:
            with suppress(OSError):
                status = os.lstat(path := waiting.pop())
                if not stat.S_ISDIR(status.st_mode):
                    yield status
                elif not os.statvfs(path).f_flag & os.ST_RDONLY:  # as is software, which may be vast
                    yield status
                    waiting += (f"{path}/{name}" for name in os.listdir(path))
