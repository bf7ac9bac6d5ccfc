"""In a run that works in a copy of its files: a path that is written out in the code leads to the copy too.

An audit hook refuses the changes that still go elsewhere, where the kernel does not.
"""

from __future__ import annotations

import errno
import os
import sys
from _thread import get_ident

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping
    from typing import Any

    from .patches import Patches

VIEW_VARIABLE = "WINDTUNNEL_VIEW"
_ONE_PATH = """stat lstat statvfs access listdir scandir readlink mkdir mkfifo rmdir remove unlink chdir chmod
    chown utime truncate getxattr setxattr listxattr removexattr"""
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
# For each audit event, the places among its arguments of each path that it changes, and of its dir_fd.
_CHANGES = {
    "os.remove": [(0, 1)],
    "os.rmdir": [(0, 1)],
    "os.mkdir": [(0, 2)],
    "os.rename": [(0, 2), (1, 3)],
    "os.link": [(0, 2), (1, 3)],
    "os.symlink": [(1, 2)],
}
# Landlock refuses none of these. Each has the place of its dir_fd, if it takes one.
_METADATA = {"os.chmod": 2, "os.chown": 3, "os.utime": 3, "os.setxattr": 0, "os.removexattr": 0}
STARTING_EVENTS = frozenset(("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn"))  # of a program
CHANGING_EVENTS = frozenset({"open", "os.truncate", "shutil.rmtree", *_CHANGES, *_METADATA})
_lstat, _open = os.lstat, open
_root = ""
_resolving: set[int] = set()  # threads


def describe_view(
    root: str, copies: Mapping[str, str], temporary: Iterable[str], writable: Iterable[str], *, enforced: bool
) -> str:
    """The value of VIEW_VARIABLE. It is in hex, so that nothing takes its paths for the agent's own."""
    groups = [[root], [*copies], [*copies.values()], sorted(temporary), [*writable], [str(enforced)]]
    return os.fsencode("\0\0".join("\0".join(group) for group in groups)).hex()


def root_of_view() -> str:
    """With its last slash. Empty if this run does not work in a copy."""
    return _root


def _real_folder(path: str) -> str:
    """realpath asks the moved `lstat` about each step, whose folder it has by then made real."""
    if (thread := get_ident()) in _resolving:
        return os.path.dirname(path)
    _resolving.add(thread)
    try:
        return os.path.realpath(os.path.dirname(path))
    finally:
        _resolving.discard(thread)


def _exists(path: str) -> bool:
    try:
        _lstat(path)
    except (OSError, ValueError):
        return False
    return True


def changed_by(event: str, arguments: tuple[Any, ...]) -> Iterator[tuple[str, bool]]:
    """The paths that one of CHANGING_EVENTS is about to change, each with whether a link there is followed.

    Those in an open folder are left out: they are the steps of an rmtree, which is judged as a whole.
    """
    follow = event not in _CHANGES and event != "shutil.rmtree"
    if event == "open" and not arguments[2] & _WRITING:
        return
    for at, folder in _CHANGES.get(event) or [(0, _METADATA.get(event, 0))]:
        if not isinstance(arguments[at], int) and not (folder and arguments[folder] not in (None, -1)):
            path = os.fsdecode(arguments[at])
            if not (event == "os.mkdir" and _exists(path)):  # that fails by itself, as callers expect
                yield path, follow


def real_path(path: str, follow: bool = True) -> str:
    folder, name = os.path.split(path.rstrip("/"))
    return os.path.realpath(path) if follow else os.path.join(os.path.realpath(folder), name)


class _View:
    def __init__(self, description: str) -> None:
        groups = os.fsdecode(bytes.fromhex(description)).split("\0\0")
        (self.root,), real, copies, temporary, writable, (enforced,) = (
            [f"{each}/" for each in group.split("\0") if each] for group in groups
        )
        self.copies = sorted(((real[index], copy) for index, copy in enumerate(copies)), reverse=True)
        self.temporary = tuple(temporary)
        self.writable = tuple(writable)
        self.enforced = enforced == "True/"
        self._refused = frozenset(_METADATA) if self.enforced else CHANGING_EVENTS

    def place_of(self, given: Any, writing: bool = False) -> Any:
        path = os.fspath(given) if isinstance(given, os.PathLike) else given
        if (
            not isinstance(path, str)
            or not path.startswith("/")
            or (whole := f"{path}/").startswith(self.root)
        ):
            return given
        for real, copy in self.copies:
            if whole.startswith(real):
                return (copy + whole[len(real) :])[:-1]
        if not whole.startswith(self.temporary) or whole in self.temporary:
            return given
        # Others' temporary files can be read. What the agent makes there is its own.
        place = os.path.join(self.root, _real_folder(path)[1:], os.path.basename(path))
        if not _exists(os.path.dirname(place)):
            return given
        if not _exists(place) and _exists(path):
            if not writing or not os.path.isfile(path):
                return given
            with _open(path, "rb") as source, _open(place, "wb") as target:
                while block := source.read(1 << 20):
                    target.write(block)
        return place

    def refuse_writes(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in self._refused:
            for path, follow in changed_by(event, arguments):
                place = self.place_of(path) if event == "shutil.rmtree" else path
                if not self.may_write(place, follow=follow):
                    raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)

    def may_write(self, path: str, *, follow: bool = True) -> bool:
        return f"{real_path(path, follow)}/".startswith((*self.writable, "/dev/", "/proc/"))


class Moved:
    """Stands for a built-in function, and so does not become a method when a class holds it."""

    def __init__(self, original: Any, call: Callable[..., Any]) -> None:
        self.__wrapped__, self._call = original, call
        self.__doc__, self.__name__, self.__qualname__ = (
            original.__doc__,
            original.__name__,
            original.__name__,
        )
        self.__module__ = "os" if original.__module__ == "posix" else original.__module__

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(self.__wrapped__, *args, **kwargs)

    def __reduce__(self) -> str:
        return str(self.__name__)


def move(patches: Patches, owner: Any, name: str, call: Callable[..., Any]) -> None:
    patches.set(owner, name, moved := Moved(original := getattr(owner, name), call))
    for abilities in (
        os.supports_dir_fd,
        os.supports_fd,
        os.supports_follow_symlinks,
        os.supports_effective_ids,
    ):
        if original in abilities:
            abilities.add(moved)


def install(patches: Patches) -> None:
    global _root
    if not (description := os.environ.get(VIEW_VARIABLE)):
        return
    view = _View(description)
    _root = view.root

    def one_path(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        return original(*map(view.place_of, args[:1]), *args[1:], **kwargs)

    def two_paths(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        return original(*(view.place_of(each, True) for each in args[:2]), *args[2:], **kwargs)

    def opening(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        how = args[1] if len(args) > 1 else kwargs.get("mode" if original is _open else "flags", "r")
        writing = bool(how & _WRITING if isinstance(how, int) else set("wax+") & set(str(how)))
        return original(*(view.place_of(each, writing) for each in args[:1]), *args[1:], **kwargs)

    def connecting(original: Any, /, database: Any, *args: Any, **kwargs: Any) -> Any:
        name = os.fsdecode(database)
        if name.startswith("file:") and kwargs.get("uri"):
            return original(database, *args, **kwargs)
        place = view.place_of(name, True)
        if not view.enforced and name not in ("", ":memory:") and not view.may_write(place):
            from urllib.parse import quote

            place, kwargs["uri"] = f"file:{quote(place)}?mode=ro", True
        return original(place, *args, **kwargs)

    import builtins
    import io

    for name in _ONE_PATH.split():
        if hasattr(os, name):
            move(patches, os, name, one_path)
    for name in ("rename", "replace", "link", "symlink"):
        move(patches, os, name, two_paths)
    move(patches, os, "open", opening)
    move(patches, io, "open", opening)
    patches.set(builtins, "open", io.open)
    patches.on_import("_sqlite3", lambda sqlite: move(patches, sqlite, "connect", connecting))
    sys.addaudithook(view.refuse_writes)
