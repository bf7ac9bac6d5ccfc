"""Writing the user's files without ever leaving half of one."""

import json
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from windtunnel.core.errors import UsageError

OUR_CODE = Path(__file__).resolve().parents[1]

_SOURCE_ENDINGS = frozenset(
    """.py .pyi .pyw .ipynb .js .mjs .cjs .jsx .ts .mts .cts .tsx .sh .bash .zsh .ps1 .rb .php .pl .lua .r .go
    .rs .java .kt .scala .cs .swift .c .cc .cpp .h .sql""".split()
)

_START_BYTES = 4096
_TRACE = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"format":\s*"windtunnel-trace"')
# A page, JUnit, OTLP, a profile.
_REPORT = re.compile(
    rb"""<!doctype\ html>\n<html\ lang="en"><head>.{0,1000}?<title>[^<]*windtunnel
    |(?:<\?xml[^>]*>\s*)?<testsuites[^>]*>\s*<testsuite\ name="windtunnel
    |\{"resourceSpans":\[\{"resource":[^\]]{0,100}"windtunnel"
    |\#\ Faults\ that\ production\ met""",
    re.VERBOSE | re.DOTALL,
)
# Of a hunt or a run, trials, signals, a canary, a cassette.
_JSON_REPORTS = (
    {"exit_status", "findings"},
    {"pass_k", "interval"},
    {"retries", "latency", "unavailable"},
    {"comparisons", "shared_hazards"},
    {"operations", "recorded", "notes"},
)
_KEPT = re.compile(
    rb'\{\s*"format":\s*"windtunnel-(?:results|accepted|last-failed)"|"""Regression tests that windtunnel'
)


def is_installed(path: str | Path) -> bool:
    """Whether it lies among installed packages, and so is none of the user's own code."""
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)


def cache_folder(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "windtunnel", name)


def file_named(name: str | Path) -> Path:
    """A file to write, from its name as it was typed: a Path forgets a closing slash."""
    if name == "-":
        raise UsageError("cannot write to -: this does not go to stdout. Name a file, or /dev/stdout.")
    if isinstance(name, str) and name.endswith(("/", "/.")):
        raise UsageError(f"cannot write {name}: that names a folder. Name a file.")
    return Path(name)


def check_writable(path: Path) -> None:
    """Refuse now a path that would fail after the work is done."""
    with _explained(path):
        if path.is_dir():
            raise UsageError(f"cannot write {path}: it is a folder. Name a file.")
        if not path.parent.is_dir():
            raise UsageError(f"cannot write {path}: there is no folder {path.parent}. Create it first.")
        with suppress(FileNotFoundError):
            path.lstat()  # fails for a name that is too long
        if path.is_symlink() and not path.exists():
            raise UsageError(
                f"cannot write {path}: it is a link to {path.readlink()}, which leads to no file. "
                "Remove the link, or name another file."
            )
        _spare_source_code(path)
        if path.exists() and not os.access(path, os.W_OK):
            raise UsageError(f"cannot write {path}: permission denied.")
        if not _is_written_in_place(path):
            try:
                (draft := _draft_of(path)).touch(exist_ok=False)
            except OSError as error:
                raise UsageError(
                    f"cannot write {path}: the folder {path.parent} takes no new file ({error.strerror})."
                ) from error
            draft.unlink()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole."""
    with _explained(path):
        _spare_source_code(path)
        if _is_written_in_place(path):
            with path.open("wb") as file:
                yield file
            return
        draft = _draft_of(path)
        try:
            with draft.open("xb") as file:
                yield file
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    """A report, or a file that begins as the one that it replaces does."""
    data = content.encode() if isinstance(content, str) else content
    if (start := _start_of(path)) and start[:32] != data[:32]:
        check_report_path(path)
    with replacing(path) as file:
        file.write(data)


def check_report_path(path: Path) -> None:
    """We cannot know all that an agent reads, so a report takes the place of nothing but a report."""
    if (start := _start_of(path)) and not _is_a_report(path, start):
        _refuse(path, "report")


def check_trace_path(path: Path) -> None:
    if (start := _start_of(path)) and not _TRACE.match(start):
        _refuse(path, "trace")


def is_our_output(path: Path) -> bool:
    """Whether it is what a job leaves behind: a report, a trace, results, accepted findings or tests."""
    start = _start_of(path)
    return bool(_TRACE.match(start) or _KEPT.match(start)) or _is_a_report(path, start)


def _start_of(path: Path) -> bytes:
    """Nothing for /dev/stdout, wherever that leads."""
    with _explained(path):
        if not path.is_file() or os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/")):
            return b""
        with path.open("rb") as file:
            return file.read(_START_BYTES).strip()


def _is_a_report(path: Path, start: bytes) -> bool:
    if not start.startswith(b'{\n  "version": '):
        return _REPORT.match(start) is not None
    try:
        fields = json.loads(path.read_bytes()).keys()
    except (OSError, ValueError, RecursionError):
        return False
    return any(fields >= each for each in _JSON_REPORTS)


def _refuse(path: Path, noun: str) -> None:
    _spare_source_code(path)
    raise UsageError(
        f"{path} is not a {noun} of windtunnel's, and would be replaced. Name another file, or delete it."
    )


def _is_written_in_place(path: Path) -> bool:
    return path.is_symlink() or (path.exists() and not path.is_file())  # /dev/stdout, a pipe, a link


def _draft_of(path: Path) -> Path:
    return path.with_name(f".windtunnel-{secrets.token_hex(6)}")


def _spare_source_code(path: Path) -> None:
    """With its own file name forgotten, an option takes the agent's."""
    if path.is_file() and path.stat().st_size and path.resolve().suffix.lower() in _SOURCE_ENDINGS:
        raise UsageError(f"{path} is source code, and would be replaced. Name another file.")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}.") from error
