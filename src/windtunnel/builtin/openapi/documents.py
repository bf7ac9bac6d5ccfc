"""The files of a description, as plain data. A `$ref` reaches only those in the first file's folder."""

import gzip
import os
import re
import zlib
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import msgspec

from windtunnel.builtin.schemas.references import SchemaError, at_pointer, resolver
from windtunnel.core.errors import UsageError
from windtunnel.core.files import cache_folder, replacing
from windtunnel.core.formats import line_of
from windtunnel.core.limits import nests_too_deep
from windtunnel.core.wording import excerpt
from windtunnel.core.yaml_data import load_yaml

MAX_SPEC_BYTES = 64 * 1024 * 1024  # unpacked, all files together
MAX_SPEC_VALUES = 3_000_000
MAX_SPEC_NESTING = 128
MAX_SPEC_FILES = 5_000
_WORTH_CACHING = 100_000  # bytes of YAML
_OUTWARD = re.compile(rb'"\$ref"\s*:\s*"[^#]')
_URL = re.compile(r"[a-zA-Z][\w+.-]*:|//")


def keep(path: Path, content: bytes) -> None:
    with suppress(OSError):  # `replacing` says what is wrong
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(content)


class Documents:
    def __init__(self, path: Path, source: str, *, alone: bool = False) -> None:
        """`alone`: it was fetched, so the files beside it are none of its own."""
        self.source, self._path, self._alone = source, path.resolve(), alone
        self._bytes = self._values = 0
        self._others: dict[str, Any] = {}  # by name below the folder: its data, or what is wrong with it
        self.files = [self._path]
        self.root, refers_out = self._read(path, source)
        self.resolve = resolver(self._look_up, source)
        if refers_out and isinstance(self.root, dict) and "discoveryVersion" not in self.root:
            self._read_the_others()

    def _look_up(self, reference: str) -> Any:
        name, _, pointer = reference.partition("#")
        if name and name not in self._others:  # a discovery document names a schema
            name, pointer = "", f"/schemas/{name}"
        document = self._others[name] if name else self.root
        if isinstance(document, UsageError):
            raise SchemaError(
                f"{self.source}: the $ref {excerpt(reference)!r} cannot be followed: {document}"
            )
        try:
            return at_pointer(document, pointer)
        except LookupError:
            raise SchemaError(f"{self.source}: the $ref {excerpt(reference)!r} leads to nothing.") from None

    def _read_the_others(self) -> None:
        """Rewrites each `$ref` to name its file from the first file's folder."""
        waiting = [(self.root, "")]
        names: dict[tuple[str, str], str] = {}
        for document, own_name in waiting:  # it grows
            for holder in _holders(document):
                target, _, pointer = holder["$ref"].partition("#")
                if (own_name, target) not in names:
                    names[own_name, target] = self._admit(target, own_name, waiting) if target else own_name
                holder["$ref"] = f"{names[own_name, target]}#{pointer}"

    def _admit(self, target: str, beside: str, waiting: list[tuple[Any, str]]) -> str:
        folder = self._path.parent
        try:
            if _URL.match(target) or self._alone:
                raise UsageError(
                    "a $ref is never fetched. Save the spec's files in one folder, and refer to those."
                )
            path = Path(os.path.realpath(folder / os.path.dirname(unquote(beside)) / unquote(target)))
            if not path.is_relative_to(folder):
                raise UsageError("it lies outside the spec's folder. Move it there.")
        except ValueError as error:
            self._others[target] = UsageError(str(error))
            return target
        name = "" if path == self._path else quote(os.fsencode(path.relative_to(folder)))
        if name and name not in self._others:
            if len(self.files) >= MAX_SPEC_FILES:
                raise UsageError(f"{self.source} is over the limit of {MAX_SPEC_FILES:,} files for a spec.")
            self.files.append(path)
            try:
                self._others[name] = self._read(path, str(Path(self.source).parent / unquote(name)))[0]
                waiting.append((self._others[name], name))
            except UsageError as error:
                if self._bytes > MAX_SPEC_BYTES or self._values > MAX_SPEC_VALUES:
                    raise
                self._others[name] = error
        return name

    def _read(self, path: Path, source: str) -> tuple[Any, bool]:
        """Its data, and whether a `$ref` in it names another file."""
        content = _unpacked(path, source, MAX_SPEC_BYTES - self._bytes)
        self._bytes += len(content)
        if self._bytes > MAX_SPEC_BYTES:
            raise UsageError(
                f"{source} is over the limit of {MAX_SPEC_BYTES >> 20} MiB for a spec, unpacked."
            )
        is_json = re.match(rb'\s*(?:\{\s*["}]|\[)', content) is not None
        # Counted before anything is built, since a value takes far more room in memory than in the file.
        self._values += sum(
            map(content.count, (b",", b"[", b"{") if is_json else (b",", b"[", b"{", b"\n", b"- "))
        )
        if self._values > MAX_SPEC_VALUES:
            raise UsageError(f"{source} is over the limit of {MAX_SPEC_VALUES:,} values for a spec.")
        if not is_json:
            content = _yaml_as_json(content, source)
        return _decoded(content, source), _OUTWARD.search(content) is not None


def _unpacked(path: Path, source: str, most: int) -> bytes:
    """No more than a little past `most` is ever read."""
    try:
        if path.exists() and not path.is_file():
            raise UsageError(f"cannot read the spec {source}: it is not a file.")
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            chunks = []
            while most >= 0 and (chunk := stream.read(1 << 20)):
                chunks.append(chunk)
                most -= len(chunk)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UsageError(f"cannot unpack the spec {source}: {error}.") from None
    except OSError as error:
        raise UsageError(f"cannot read the spec {source}: {error.strerror}.") from None
    return b"".join(chunks).removeprefix(b"\xef\xbb\xbf")


def _decoded(content: bytes, source: str) -> Any:
    try:
        data = msgspec.json.decode(content)
        if nests_too_deep(data, MAX_SPEC_NESTING):
            raise RecursionError
    except RecursionError:
        raise UsageError(f"{source}: it nests deeper than the limit of {MAX_SPEC_NESTING} levels.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{source} is not UTF-8. Save it as UTF-8.") from None
    except msgspec.DecodeError as error:
        raise UsageError(f"{source}:{line_of(error, content)}: not valid JSON: {error}.") from None
    return data


def _yaml_as_json(content: bytes, source: str) -> bytes:
    """Large YAML takes seconds to read, so its JSON is kept. The checksum tells a damaged copy."""
    copy = cache_folder("specs") / f"{sha256(content).hexdigest()}.1.json"
    with suppress(OSError):
        checksum, _, converted = copy.read_bytes().partition(b"\n")
        if checksum == b"%d" % zlib.crc32(converted):
            return converted
    converted = msgspec.json.encode(load_yaml(source, content, "spec", MAX_SPEC_NESTING))
    if len(content) > _WORTH_CACHING:
        with suppress(UsageError):
            keep(copy, b"%d\n%b" % (zlib.crc32(converted), converted))
    return converted


def _holders(document: Any) -> list[dict[str, Any]]:
    found, waiting = [], [document]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            if isinstance(value.get("$ref"), str):
                found.append(value)
            waiting += value.values()
        elif isinstance(value, list):
            waiting += value
    return found
