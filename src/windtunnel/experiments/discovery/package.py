"""The source files of a command: those that it names, and those of the installed package that it starts."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path

MOST_FILES = 300
_CODE = (".py", ".js", ".mjs", ".cjs")
_NOT_ITS_OWN = {"node_modules", "test", "tests", "__tests__", "examples", "scripts"}
_ENTRY_POINT = re.compile(rb"^from (\w+)[\w.]* import \w+$", re.MULTILINE)


def sources_of(command: Sequence[str]) -> list[Path]:
    files = [Path(each) for each in command if os.path.isfile(each)]
    if not command or not (found := shutil.which(command[0])):
        return files
    program, folders = Path(found).absolute(), list[Path]()
    for file in (each.resolve() for each in (program, *files)):
        if "node_modules" in file.parts:
            folders += islice((each for each in file.parents if (each / "package.json").is_file()), 1)
    modules = [name.partition(".")[0] for option, name in pairwise(command) if option == "-m"]
    with suppress(OSError), program.open("rb") as script:
        if (start := script.read(2000)).startswith(b"#!"):
            modules += (each.decode() for each in _ENTRY_POINT.findall(start))
            program = program.resolve()
    for module in filter(str.isidentifier, modules):
        for place in (Path(), *program.parent.parent.glob("lib/python*/site-packages")):
            folders.append(place / module)
            files += place.glob(f"{module}.py")
    return [*files, *islice((file for folder in folders for file in _code_in(folder)), MOST_FILES)]


def _code_in(folder: Path) -> Iterator[Path]:
    for place, inner, names in os.walk(folder):
        inner[:] = sorted(set(inner) - _NOT_ITS_OWN)
        yield from (Path(place, name) for name in sorted(names) if name.endswith(_CODE))
