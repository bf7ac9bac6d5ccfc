"""The guest's initial file system: this Python, the few modules that its program imports, and drivers."""

import hashlib
import json
import marshal
import os
import re
import stat
import struct
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path, PurePosixPath

from windtunnel.core.errors import UsageError
from windtunnel.core.files import OUR_CODE
from windtunnel.core.wording import last_words
from windtunnel.sandbox.microvm import first

# The kernel gives the first process the words that it does not know as variables, and those after -- too.
ARGUMENTS = (
    "PYTHONHOME=/python PYTHONPATH=/python LD_LIBRARY_PATH=/lib LD_ORIGIN_PATH=/lib -- -S -X utf8 /start.py"
)
_LIST_MODULES = """
import sys
sys.path.append(sys.argv[1])
for name in ("encodings.ascii", "encodings.latin_1", *sys.argv[2:]):
    __import__(name)
files = {name: getattr(module, "__file__", None) for name, module in sys.modules.items()}
import json
print(json.dumps({name: file for name, file in files.items() if file}))
"""
_LIBRARY = re.compile(r"^\s*(?:(\S+) => )?(/.*) \(0x", re.MULTILINE)


@cache
def files_for(program: str) -> Mapping[str, Path]:
    """By their path in the guest. Only what importing `program` imports is there."""
    python = os.path.realpath(sys.executable)
    modules = [str(OUR_CODE.parent), first.__name__, program]
    files = {"/init": Path(python)}
    for name, file in json.loads(_ask(python, "-I", "-S", "-c", _LIST_MODULES, *modules)).items():
        place, base = f"/python/{name.replace('.', '/')}", os.path.basename(file)
        if base.partition(".")[0] in ("__init__", name.rpartition(".")[2]):  # not os.path, which is an alias
            place += "/__init__" if base.startswith("__init__.") else ""
            files[place + Path(file).suffix] = Path(file)
    binaries = [python, *(str(file) for file in files.values() if file.suffix == ".so")]
    for name, file in _LIBRARY.findall(_ask("ldd", *binaries)):
        # The loader is asked for by its path, and the library of uv's Python as $ORIGIN/../lib/NAME.
        asked = (name or file).rpartition("/../lib/")[2]
        files[os.path.join("/lib", asked)] = Path(file)
    return files


def _ask(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        why = error.strerror if isinstance(error, OSError) else last_words(error.stderr)
        raise UsageError(f"cannot gather this Python for the microVM: {command[0]}: {why}") from None


@cache
def digest_for(program: str) -> str:
    """It changes with the content of our own code, and when any other of the files is replaced."""
    digest = hashlib.sha256(Path(__file__).read_bytes())
    for place, file in sorted(files_for(program).items()):
        digest.update(place.encode() + (file.read_bytes() if file.is_relative_to(OUR_CODE) else stamp(file)))
    return digest.hexdigest()


def stamp(file: Path) -> bytes:
    status = file.stat()
    return os.fsencode(f"{file} {status.st_size} {status.st_mtime_ns}")


def build(program: str, modules: Sequence[bytes]) -> bytes:
    start = f"import {first.__name__} as first\nfirst.main({program!r})\n"
    files = {"/start.py": start.encode()}
    files |= {f"{first.MODULES}/{number:02}": module for number, module in enumerate(modules)}
    for place, file in files_for(program).items():
        content = file.read_bytes()
        if place.endswith(".py"):  # compiled here, where that is many times quicker
            code = compile(content, place, "exec", dont_inherit=True, optimize=0)
            files[f"{place}c"] = _header_of_bytecode() + marshal.dumps(code)
        else:
            files[place] = _loadable_part(content) if content.startswith(b"\x7fELF") else content
    return b"".join(_cpio(files))


def _header_of_bytecode() -> bytes:
    from importlib.util import MAGIC_NUMBER

    return MAGIC_NUMBER + bytes(12)


def _loadable_part(elf: bytes) -> bytes:
    """Without the symbols for debuggers, which are most of a Python that was built from source."""
    (table,), (size, count) = struct.unpack_from("Q", elf, 0x20), struct.unpack_from("HH", elf, 0x36)
    segments = (struct.unpack_from("8xQ16xQ", elf, table + number * size) for number in range(count))
    return elf[: max(table + size * count, *map(sum, segments))]


def _cpio(files: Mapping[str, bytes]) -> Iterator[bytes]:
    """In the format `newc`, the one that the kernel reads."""
    folders = {str(each) for place in files for each in PurePosixPath(place).parents} - {"/"}
    entries = [(place, stat.S_IFDIR, b"") for place in sorted({*folders, first.MODULES})]
    entries += [(place, stat.S_IFREG, content) for place, content in files.items()]
    for inode, (place, kind, content) in enumerate([*entries, ("TRAILER!!!", 0, b"")], 1):
        name = os.fsencode(place.lstrip("/")) + b"\0"
        fields = (inode, kind | 0o755, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name), 0)
        for part in (b"070701" + b"".join(b"%08x" % each for each in fields) + name, content):
            yield part + bytes(-len(part) % 4)
