"""The model cache on disk: a folder for each host, and a file for each sample of each branch."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os.path import commonprefix
from pathlib import Path
from typing import Any

import msgspec

from windtunnel.core.errors import Unanswerable, UsageError
from windtunnel.core.files import replacing
from windtunnel.core.formats import StoredFormat
from windtunnel.core.limits import MAX_BODY_BYTES
from windtunnel.services.models.conversation import Json
from windtunnel.services.models.keys import digest

_REMEDY = "Restore it, or delete it and run with --live to ask the model again."
ENTRY = StoredFormat("model cache entry", 1, "windtunnel-model-reply", _REMEDY, 4 * MAX_BODY_BYTES)
MOST_COMPARED = 500  # entries that are read, to say how a request differs from the nearest


class Entry(msgspec.Struct, kw_only=True, omit_defaults=True):
    format: str = ""
    version: int = 0
    key: str = ""
    exact: bool = False  # version 0.1 left a request's particulars out of its key
    asked: Json = {}  # for people to read: the newest part of the request
    status: int
    content_type: str
    body: Any = None  # JSON; or else one of:
    events: list[str] | None = None
    text: str | None = None
    checksum: str = ""

    def sum(self) -> str:
        """Of the values, so that line endings and formatters do no damage."""
        return digest([self.key, self.status, self.content_type, self.body, self.events, self.text])[:32]


class HostCache:
    """One host's entries. Any number of threads and processes may use it at once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _path(self, key: str, sample: int) -> Path:
        return self.folder / f"{key}.{sample}.json"

    def get(self, key: str, sample: int) -> Entry | None:
        path = self._path(key, sample)
        if not os.path.lexists(path):
            return None
        try:
            entry = ENTRY.read_json(path, Entry)
        except UsageError as error:
            raise Unanswerable(f"a damaged answer was not served. {error}", code="damaged-cache") from error
        if (entry.key, entry.checksum) != (key, entry.sum()):
            message = f"{path} is damaged: it is not what was stored under this name. {_REMEDY}"
            raise Unanswerable(message, code="damaged-cache")
        return entry

    def any_sample(self, key: str, preferred: int) -> Entry | None:
        endings = (path.suffixes[0][1:] for path in self.folder.glob(f"{key}.*.json"))
        samples = sorted(int(each) for each in endings if each.isdecimal())
        return self.get(key, samples[preferred % len(samples)]) if samples else None

    def put(self, key: str, sample: int, asked: Json, entry: Entry) -> Entry:
        """Gives what is stored now: the first answer stays, so that every run sees the same."""
        if stored := self.get(key, sample):
            return stored
        entry = msgspec.structs.replace(entry, format=ENTRY.name, version=ENTRY.version, key=key, asked=asked)
        entry.exact = True
        entry.checksum = entry.sum()
        try:
            with replacing(self._path(key, sample)) as file:
                file.write(msgspec.json.format(msgspec.json.encode(entry), indent=1) + b"\n")
        except UsageError as error:
            raise Unanswerable(str(error), code="unwritable-cache") from error
        return entry

    @contextmanager
    def alone_with(self, key: str, sample: int) -> Iterator[None]:
        """Runs that reach one new branch together pay for it once."""
        lock = self.folder / f".{key}.{sample}.lock"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            file = lock.open("ab")
        except OSError as error:
            message = f"cannot write to the model cache {self.folder}: {error.strerror}."
            raise Unanswerable(message, code="unwritable-cache") from error
        with file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                yield
            finally:
                lock.unlink(missing_ok=True)

    def entries(self) -> Iterator[Entry]:
        """Those that can be read, up to a limit."""
        for path in sorted(self.folder.glob("*.json"))[:MOST_COMPARED]:
            with suppress(OSError, ValueError, RecursionError):
                yield ENTRY.read_json(path, Entry)

    def difference(self, asked: Json) -> str | None:
        """Where a request first departs from the stored one that is most like it."""
        ours, others = _flat(asked), []
        for entry in self.entries():
            with suppress(RecursionError):
                if entry.asked.get("after") == asked.get("after"):
                    others.append(_flat(entry.asked))
        if not others or ours in others:
            return None
        shared, nearest = max((len(commonprefix([ours, each])), each) for each in others)  # noqa: RUF071
        around = slice(max(0, shared - 40), shared + 40)
        return f"It has `{ours[around]}` where the nearest stored request has `{nearest[around]}`."


def _flat(value: Json) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False)
