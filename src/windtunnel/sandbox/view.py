"""What a sandbox shows of this machine's files. Everything keeps the path that it has outside."""

import os
import pwd
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

MAX_LINKS = 40  # as in the kernel


class Mount(NamedTuple):
    source: Path | None  # None: an empty folder in memory
    target: Path
    writable: bool = False
    mirror: bool = False  # it holds what `target` holds outside, so nothing below it needs showing again
    layers: Path | None = None  # writes go to an overlay, whose `upper` and `work` are in this folder
    device: bool = False


@dataclass
class View:
    _mounts: dict[Path, Mount] = field(default_factory=dict)
    _shown: set[Path] = field(default_factory=set)
    _links: dict[Path, str] = field(default_factory=dict)

    def show(self, path: str | Path, *, writable: bool = False) -> None:
        """Show a file or folder, if it exists, with the links that lead to it."""
        if not os.path.exists(path):
            return
        real = self.follow(path)
        if writable:
            self.mount(Mount(real, real, writable=True, mirror=True))
        else:
            self._shown.add(real)

    def mount(self, mount: Mount) -> None:
        """It takes the place of an earlier one at the same target."""
        self._mounts[mount.target] = mount

    def follow(self, path: str | Path) -> Path:
        """The real path. The links on the way there will be in the sandbox too."""
        real, rest, followed = "/", os.path.join(os.getcwd(), path).split("/")[::-1], 0
        while rest:
            step = os.path.normpath(os.path.join(real, rest.pop()))
            if followed < MAX_LINKS and os.path.islink(step):
                followed += 1
                self._links[Path(step)] = text = os.readlink(step)
                rest += text.split("/")[::-1]
                real = "/" if text.startswith("/") else real
            else:
                real = step
        return Path(real)

    def _by_target(self) -> dict[str, Mount]:
        chosen = {str(target): mount for target, mount in self._mounts.items()}
        for path in sorted(self._shown, key=str):
            if str(path) not in chosen and not _is_mirrored(path, chosen):
                chosen[str(path)] = Mount(path, path, mirror=True)
        return chosen

    def mounts(self) -> list[Mount]:
        """Outermost first."""
        return [mount for _, mount in sorted(self._by_target().items())]

    def links(self) -> dict[Path, str]:
        """Those that no mount brings with it."""
        mounts = self._by_target()
        return {path: text for path, text in self._links.items() if not _is_mirrored(path, mounts)}

    def include(self, other: "View", root: Path) -> None:
        """Lay that one out below `root`, for a process that will take that for /."""
        for mount in other.mounts():
            self.mount(mount._replace(target=root / mount.target.relative_to("/")))
        self._links |= {root / path.relative_to("/"): text for path, text in other.links().items()}

    def copy(self) -> "View":
        return View(dict(self._mounts), set(self._shown), dict(self._links))

    def forget(self, target: Path) -> None:
        self._mounts.pop(target, None)
        self._shown.discard(target)

    def forget_link(self, path: Path) -> None:
        del self._links[path]

    def shown(self) -> frozenset[Path]:
        """What was asked for read-only, also where a writable folder holds it."""
        return frozenset(self._shown)

    def is_asked_for(self, path: Path) -> bool:
        return path in self._shown

    def shows(self, path: Path) -> bool:
        return _is_mirrored(path, self._by_target())


def _is_mirrored(path: Path, mounts: dict[str, Mount]) -> bool:
    place = str(path)
    while place and place not in mounts:
        place = place.rpartition("/")[0]
    return bool(place) and mounts[place].mirror


@lru_cache(maxsize=16)
def _real(path: str) -> Path:
    return Path(os.path.realpath(path))


@lru_cache(maxsize=4)
def _account_folder(user: int) -> str:
    try:
        return pwd.getpwuid(user).pw_dir
    except KeyError:
        return "/"


def home() -> Path:
    return _real(os.path.expanduser("~"))


def homes() -> set[Path]:
    """$HOME, and the account's own folder if that is another."""
    return {each for each in (home(), _real(_account_folder(os.getuid()))) if each.name}


def temporary_folders() -> set[Path]:
    return {_real(each) for each in ("/tmp", "/var/tmp", os.environ.get("TMPDIR") or "/tmp")}


def is_too_wide(folder: Path) -> bool:
    """Whether showing it would show a home folder, or everybody's temporary files."""
    start = f"{str(folder).rstrip('/')}/"
    return any(f"{each}/".startswith(start) for each in (*homes(), *temporary_folders()))
