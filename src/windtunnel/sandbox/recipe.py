"""What a template is to hold, learnt from a fresh run of a Python command."""

import ast
import base64
import marshal
import os
import re
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from windtunnel.shim.forking.modules import is_package

MAX_REPORT_BYTES = 16 << 20
_PYTHON = re.compile(r"python[\d.]*")
_SHEBANG = re.compile(rb"#![^\n]*\bpython[\d.]*\b|#!/bin/sh\n'''exec' [^\n]*\bpython")  # pip writes both
_MODULE_OPTION = re.compile(r"-[bBdOPqsuvx]*m(.*)")
_WITHOUT_THE_SHIM = re.compile(r"-[a-zA-Z]*[IES][a-zA-Z]*")
# These only serve an application that the command names, and so are libraries like any other.
_SERVERS = frozenset({"uvicorn", "hypercorn", "daphne", "gunicorn", "waitress", "flask", "quart", "fastapi"})
_Step = tuple[str, str, dict[str, str], list[str], str]


@dataclass(frozen=True)
class Recipe:
    imports: bytes = field(repr=False)  # for the template alone
    reads: frozenset[str]  # the variables that they read
    own_files: tuple[str, ...]
    drawn: tuple[tuple[str, bytes], ...]  # the start of each random value that an import made, with its name
    name: str = field(default_factory=lambda: os.urandom(8).hex())

    @property
    def depends_on_hash_seed(self) -> bool:
        """Whether the agent's own code has a set, whose order all forks of a template would share."""
        return os.environ.get("PYTHONHASHSEED", "random") == "random" and any(map(_has_a_set, self.own_files))


@dataclass
class Forking:
    """How to start one run, and afterwards what came of that."""

    recipe: Recipe | None = None  # None: start afresh, and learn one
    learnt: Recipe | None = None
    forked: bool = False
    lost: bool = False  # the process that waited for the fork died, so the run says nothing
    why_not: str = ""  # why this agent is not to be forked; empty too if that is not worth a word

    def look_for_draws(self, said: str) -> None:
        """In all that the fresh run sent, printed and wrote. Many libraries keep such a value inside."""
        for name, drawn in self.learnt.drawn if self.learnt else ():
            coded = (
                each(drawn).decode().rstrip("=") for each in (base64.b64encode, base64.urlsafe_b64encode)
            )
            if any(each in said for each in (drawn[:4].hex(), drawn[:4].hex().upper(), *coded)):
                self.why_not = f"{name} makes a random value as it is imported, and the agent uses it"


def entry_point(command: Sequence[str], cwd: Path, path: str | None) -> list[str] | None:
    """Of a Python command, the packages that are the agent even if they are installed. Else None."""
    program = shutil.which(cwd / command[0] if "/" in command[0] else command[0], path=path)
    if program is None:
        return None
    if _PYTHON.fullmatch(os.path.basename(program)):
        for word, following in zip(command[1:], [*command[2:], ""], strict=False):
            if _WITHOUT_THE_SHIM.fullmatch(word):
                return None
            if found := _MODULE_OPTION.fullmatch(word):
                return [*{(found[1] or following).partition(".")[0]} - _SERVERS]
            if word.endswith(".py"):
                break
        return []
    with suppress(OSError), open(program, "rb") as file:
        text = file.read(4096)
        options = os.fsdecode(text.partition(b"python")[2].partition(b"\n")[0]).split()
        if _SHEBANG.match(text) and not any(map(_WITHOUT_THE_SHIM.fullmatch, options)):
            called = re.search(rb"from (\w+)[\w.]* import (\w+)\n.*sys\.exit\(\2[\w.]*\(\)\)", text, re.S)
            return [*{called[1].decode()} - _SERVERS] if called else []
    return None


def learn(forking: Forking, report: bytes, scripts: Iterable[str]) -> None:
    """A template takes the imports up to the first that must wait for the agent, if those are most."""
    steps, own, drawn = list[_Step](), [*scripts], []
    try:
        for line in report.decode().splitlines():
            if (entry := ast.literal_eval(line))[0] == "own":
                own.append(str(entry[1]))
            elif entry[0] == "drawn":
                drawn.append((str(entry[1]), bytes(entry[2])))
            else:
                steps.append(msgspec.convert(entry, _Step))
    except (ValueError, SyntaxError, TypeError, LookupError, RecursionError, MemoryError):
        return  # the agent could write there too
    kept = steps[: next((place for place, step in enumerate(steps) if step[4]), len(steps))]
    if not (wanted := _packaged(steps)):
        return  # the standard library loads about as fast as a fork enters a sandbox
    if 2 * _packaged(kept) < wanted:
        forking.why_not = steps[len(kept)][4][:300]
        return
    places = {name: place for step in steps for name, place in step[2].items()}
    imports = marshal.dumps(([step[1] for step in kept if step[1]], places), 4)
    reads = frozenset(name for step in kept for name in step[3])
    forking.learnt = Recipe(imports, reads, tuple(own), tuple(drawn))


def _packaged(steps: Iterable[_Step]) -> int:
    return sum(is_package(place) for step in steps for place in step[2].values())


def _has_a_set(file: str) -> bool:
    """One that is only asked what it holds has no order."""
    try:
        nodes = list(ast.walk(ast.parse(Path(file).read_bytes() if os.path.isfile(file) else b"")))
    except (OSError, SyntaxError, ValueError, RecursionError):
        return False
    asked = {each for node in nodes if isinstance(node, ast.Compare) for each in node.comparators}
    return any(
        isinstance(node, ast.Set | ast.SetComp)
        or (isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("set", "frozenset", "hash"))
        for node in nodes
        if node not in asked
    )
