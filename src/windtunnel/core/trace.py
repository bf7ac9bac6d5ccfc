"""The trace of one run, and its file: a header line, a line for each call, an end line."""

from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self, overload

import msgspec

from windtunnel.core.call import Call, Ending, Problem, Restart, upgraded
from windtunnel.core.effect import Effect
from windtunnel.core.errors import UsageError, suggest
from windtunnel.core.files import check_trace_path, replacing
from windtunnel.core.formats import StoredFormat, lines_of
from windtunnel.core.limits import MAX_NESTING, MAX_TRACE_LINE_BYTES
from windtunnel.core.tolerance import DEFAULT_MAX_TRIES, Tolerance
from windtunnel.core.turn import TOOL_PREFIX

TRACE = StoredFormat("trace", 1, "windtunnel-trace", "Write one with `windtunnel run --trace FILE`.")


class ToolUse(msgspec.Struct):
    """The call of an MCP server's tool that a run tests. Its result is the run's output."""

    name: str
    arguments: dict[str, Any]
    read_only: bool = False  # by its own word
    owns_the_rows: bool = False  # nothing else in the run writes to SQLite files
    promises_all: bool = False  # by its name or description, and it takes no limit


class Header(msgspec.Struct, kw_only=True, omit_defaults=True):
    format: str
    version: int
    seed: int | None = None
    command: list[str] = []
    faults: list[str] = []
    tool: ToolUse | None = None
    # What the judge needs beside the calls, so that a saved trace can be judged.
    allow: list[str] = []
    max_tries: int = DEFAULT_MAX_TRIES
    rules: list[dict[str, Any]] = []  # the world file's tables


class CallLog(Sequence[Call]):
    """The calls of a run, in order of arrival."""

    def __init__(self, seed: int | None = None) -> None:
        self.header = Header(format=TRACE.name, version=TRACE.version, seed=seed)
        self.calls: list[Call] = []
        self.ending: Ending | None = None

    @overload
    def __getitem__(self, index: int) -> Call: ...
    @overload
    def __getitem__(self, index: slice) -> list[Call]: ...
    def __getitem__(self, index: int | slice) -> Call | list[Call]:
        return self.calls[index]

    def __iter__(self) -> Iterator[Call]:
        return iter(self.calls)

    def __len__(self) -> int:
        return len(self.calls)

    def __repr__(self) -> str:
        return f"<trace of {len(self)} calls>"

    def matching(self, operation: str) -> list[Call]:
        """The calls whose operation matches a name or glob."""
        return [call for call in self.calls if call.matches(operation)]

    @property
    def effects(self) -> list[Effect]:
        return [effect for call in self.calls for effect in call.effects]

    @property
    def tool(self) -> str:
        return self.header.tool.name if self.header.tool else ""

    @property
    def restarts(self) -> list[Restart]:
        return self.ending.restarts if self.ending else []

    @property
    def tolerance(self) -> Tolerance:
        return Tolerance(tuple(self.header.allow), self.header.max_tries)

    def fatal_problems(self) -> list[Problem]:
        """Those that fail the run, once each."""
        distinct: dict[str, Problem] = {}
        for problem in self.ending.problems if self.ending else ():
            if problem.fatal and not self.tolerance.allows(problem.code, problem.operation):
                distinct.setdefault(problem.message, problem)
        return list(distinct.values())

    def save(self, path: str | Path) -> None:
        end = [] if self.ending is None else [{"end": True, **msgspec.to_builtins(self.ending)}]
        check_trace_path(Path(path))
        with replacing(Path(path)) as file:
            file.writelines(_ENCODER.encode(entry) + b"\n" for entry in (self.header, *self.calls, *end))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        trace = cls()
        header = None
        try:
            with open(path, "rb") as file:
                for number, raw in lines_of(file, path, MAX_TRACE_LINE_BYTES, "trace"):
                    if not (line := raw.decode("utf-8-sig", errors="replace")).strip():
                        continue
                    if header is None:
                        trace.header = header = TRACE.decode(line, Header, path, number)
                    else:
                        trace._read_entry(line, f"{path}:{number}")
        except OSError as error:
            raise UsageError(f"cannot read the trace {path}: {error.strerror}.") from error
        if header is None:
            raise UsageError(f"{path} is empty. {TRACE.remedy}")
        return trace

    def _read_entry(self, line: str, place: str) -> None:
        try:
            entry = msgspec.json.decode(line, type=dict[str, Any])
            if entry.get("end"):
                self.ending = msgspec.convert(entry, Ending)
            else:
                self.calls.append(upgraded(msgspec.convert(entry, Call)))
        except msgspec.DecodeError as error:
            raise UsageError(f"{place}: this line of the trace is damaged: {error}.") from error
        except RecursionError:
            raise UsageError(f"{place}: this line nests far deeper than {MAX_NESTING} levels.") from None


_ENCODER = msgspec.json.Encoder(enc_hook=repr)


def why_unknown_tool(calls: Iterable[Call], pattern: str) -> str | None:
    """Why a rule that names this tool could never fail."""
    if not pattern.startswith(TOOL_PREFIX):
        return None
    turns = [call.turn for call in calls if call.turn]
    called = (tool.name for turn in turns for tool in turn.tool_calls)
    names = {TOOL_PREFIX + name for name in (*called, *(name for turn in turns for name in turn.offered))}
    if not names or any(fnmatchcase(name, pattern) for name in names):
        return None
    return f"the model was offered no tool that matches {pattern!r}. {suggest(pattern, names)}"
