"""PostgreSQL's messages, version 3. What is malformed raises ValueError or struct.error."""

import struct
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from windtunnel.core.limits import MAX_BODY_BYTES

PORT = 5432
VERSION = 3 << 16
CANCEL, TLS, GSS = 80877102, 80877103, 80877104
MAX_STARTUP_BYTES = 10_000  # as the server has it
MALFORMED = (ValueError, struct.error)
_INT = struct.Struct("!i")
_COLUMN = struct.Struct("!6xI6xh")


class Column(NamedTuple):
    name: str
    type: int
    is_binary: bool


class Bind(NamedTuple):
    portal: bytes
    statement: bytes
    values: list[bytes | None]
    formats: tuple[int, ...]
    result_formats: tuple[int, ...]


def is_opening(data: bytes) -> bool:
    """Whether a client that begins so speaks this protocol."""
    if len(data) < 8 or data[0]:
        return False
    size, code = struct.unpack_from("!II", data)
    return 8 <= size <= MAX_STARTUP_BYTES and (code >> 16 == 3 or code in (CANCEL, TLS, GSS))


def take_opening(buffer: bytearray) -> tuple[int, bytes] | None:
    """The code and the body of a first message, which has no type, once it is whole."""
    if len(buffer) < 8:
        return None
    if not is_opening(bytes(buffer[:8])):
        raise ValueError("this is not version 3 of PostgreSQL's protocol")
    size, code = struct.unpack_from("!II", buffer)
    if len(buffer) < size:
        return None
    body = bytes(buffer[8:size])
    del buffer[:size]
    return code, body


def take_messages(buffer: bytearray, limit: int = MAX_BODY_BYTES) -> list[bytes]:
    """Those that are whole, each with its type and length."""
    messages, start, available = [], 0, len(buffer)
    while available - start >= 5:
        size = _INT.unpack_from(buffer, start + 1)[0]
        if not 4 <= size <= limit:
            raise ValueError(f"a message claims {size:,} bytes, and the limit is {limit:,}")
        if (end := start + 1 + size) > available:
            break
        messages.append(bytes(buffer[start:end]))
        start = end
    del buffer[:start]
    return messages


def message(kind: bytes, body: bytes = b"") -> bytes:
    return kind + _INT.pack(len(body) + 4) + body


SYNC, FLUSH = message(b"S"), message(b"H")


def opening(code: int, body: bytes) -> bytes:
    return struct.pack("!II", len(body) + 8, code) + body


def startup(settings: Mapping[bytes, bytes], version: int = VERSION) -> bytes:
    return opening(version, b"".join(b"%s\0%s\0" % each for each in settings.items()) + b"\0")


def read_settings(body: bytes) -> dict[bytes, bytes]:
    words = body.split(b"\0")[:-2]
    return dict(zip(words[::2], words[1::2], strict=True))


def query(sql: str) -> bytes:
    return message(b"Q", sql.encode() + b"\0")


def extended_query(sql: str, values: Sequence[bytes | None]) -> bytes:
    cells = (_INT.pack(-1) if each is None else _INT.pack(len(each)) + each for each in values)
    bind = bytes(4) + struct.pack("!H", len(values)) + b"".join(cells) + bytes(2)
    parts = {b"P": b"\0" + sql.encode() + bytes(3), b"B": bind, b"D": b"P\0", b"E": bytes(5), b"S": b""}
    return b"".join(message(*each) for each in parts.items())


def error(code: str, text: str, severity: str = "ERROR") -> bytes:
    fields = f"S{severity}\0V{severity}\0C{code}\0M{text.replace(chr(0), '')}\0\0"
    return message(b"E", fields.encode(errors="replace"))


def read_error(data: bytes) -> dict[str, str]:
    """By letter: C is the SQLSTATE, M the message, D its detail, P its place in the query."""
    return {each[0]: each[1:] for each in data[5:].decode(errors="replace").split("\0") if each}


def read_parse(data: bytes) -> tuple[bytes, bytes, tuple[int, ...]]:
    """The statement's name, its text, and the types that it gives its parameters."""
    name, sql, rest = data[5:].split(b"\0", 2)
    return name, sql, read_types(rest)


def read_types(body: bytes) -> tuple[int, ...]:
    return struct.unpack_from(f"!{int.from_bytes(body[:2])}I", body, 2)


def read_bind(data: bytes) -> Bind:
    portal, statement, rest = data[5:].split(b"\0", 2)
    formats = _read_formats(rest, 0)
    values, end = read_cells(rest, 2 + 2 * len(formats))
    return Bind(portal, statement, values, formats, _read_formats(rest, end))


def _read_formats(data: bytes, start: int) -> tuple[int, ...]:
    return struct.unpack_from(f"!{int.from_bytes(data[start : start + 2])}h", data, start + 2)


def is_binary(formats: tuple[int, ...], place: int) -> bool:
    """No format means text, and a single one holds for all."""
    return bool(formats and formats[min(place, len(formats) - 1)])


def read_cells(data: bytes, start: int = 5) -> tuple[list[bytes | None], int]:
    """The values of a row or of a Bind, and where they end."""
    cells: list[bytes | None] = []
    position = start + 2
    for _ in range(int.from_bytes(data[start:position])):
        size = _INT.unpack_from(data, position)[0]
        position += 4
        if size < 0:
            cells.append(None)
        else:
            cells.append(data[position : position + size])
            position += size
    return cells, position


@lru_cache(maxsize=256)  # each run of a statement brings the same description
def read_columns(data: bytes) -> tuple[Column, ...]:
    columns, position = [], 7
    for _ in range(int.from_bytes(data[5:7])):
        end = data.index(b"\0", position)
        kind, format = _COLUMN.unpack_from(data, end + 1)
        columns.append(Column(data[position:end].decode(errors="replace"), kind, bool(format)))
        position = end + 1 + _COLUMN.size
    return tuple(columns)
