"""The records that a result speaks of, in whatever form it has."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from windtunnel.core.json_text import from_json_text
from windtunnel.inference.pages import ENVELOPES, ITEMS
from windtunnel.inference.words import folded, looks_like_an_id
from windtunnel.services.calling.nouns import Noun, noun

Scalar = str | int | float
MOST_ITEMS = 200  # of each list
MOST_THINGS = 500  # of each result
LONGEST_TEXT = 200_000
_MOST_FIELDS = 120
_DEEPEST = 6
_KEYS = (
    ("id",),
    ("sid",),
    ("ts",),
    ("key",),
    ("number",),
    ("slug",),
    ("login",),
    ("name",),
    ("path",),
    ("email",),
)
_WRAPPERS = ENVELOPES | {*ITEMS, "result", "response", "body", "node", "properties", "attributes", "fields"}
_LABELLED = re.compile(
    r"(?:^|[,;|(\[])[\s*#>•-]*([A-Za-z][\w ]{0,30}?)\**\s?[:=]\**[ \t]*([^\n,;|)\]]+)", re.M
)
FILE_NAME = re.compile(r"(?<!\S)[\w./-]{0,200}\w\.[a-z]{2,4}(?![\w@/-])")
_TOKEN = re.compile(r"[\w@.+-]*\w")


class Origin(IntEnum):
    RECORD = 0
    READ = 1
    MADE = 2


@dataclass(slots=True)
class Thing:
    id: Scalar
    kinds: dict[Noun, float]  # what it may be called, and how sure that is
    fields: dict[Noun, Scalar]  # a nested one under its own name too, where that is free
    origin: Origin = Origin.READ
    step: int = -1  # of the history, where it was made
    context: dict[Noun, Scalar] = field(default_factory=dict)  # the arguments that led to it
    service: str = ""
    spellings: tuple[str, ...] = ()  # of its fields, for a tool that takes any

    def values(self) -> set[str]:
        return {str(each).casefold() for each in (self.id, *self.fields.values(), *self.context.values())}


def things_in(result: Any, kinds: dict[Noun, float]) -> list[Thing]:
    """`kinds` is what the tool's name says of the outermost ones."""
    return [each for each, _ in zip(_walk(result, kinds, 0), range(MOST_THINGS), strict=False)]


def fields_of(data: dict[str, Any]) -> dict[Noun, Scalar]:
    fields: dict[Noun, Scalar] = {}
    level: list[tuple[Noun, dict[str, Any]]] = [((), data)]
    for _ in range(3):
        inner = []
        for above, table in level:
            for name, value in table.items():
                value = value[0] if isinstance(value, list) and value else value
                words = noun(str(name))
                if isinstance(value, dict):
                    inner.append((above if folded(str(name)) in _WRAPPERS else (*above, *words), value))
                elif _is_scalar(value) and len(fields) < _MOST_FIELDS:
                    fields.setdefault((*above, *words), value)
                    if words not in _KEYS or words == ("email",):
                        fields.setdefault(words, value)
        level = inner
    return fields


def _is_scalar(value: Any) -> bool:
    return type(value) in (int, float) or (type(value) is str and 0 < len(value) <= 300)


def _walk(data: Any, kinds: dict[Noun, float], depth: int) -> Iterator[Thing]:
    if depth > _DEEPEST:
        return
    if isinstance(data, str):
        yield from _in_text(data[:LONGEST_TEXT], kinds, depth)
    elif isinstance(data, list):
        for each in data[:MOST_ITEMS]:
            yield from _walk(each, kinds, depth + 1)
    elif isinstance(data, dict):
        thing = thing_of(data, kinds)
        if thing:
            yield thing
        for name, inner in data.items():
            if isinstance(inner, dict | list) and inner:
                is_wrapper = folded(str(name)) in _WRAPPERS
                if thing and is_wrapper and isinstance(inner, dict) and "id" not in inner:
                    continue
                named = {} if is_wrapper else {noun(str(name)): 0.8 if thing else 1.0}
                share = 0 if thing and not is_wrapper else 1 if is_wrapper else 0.8
                outer = {kind: sure * share for kind, sure in kinds.items() if share}
                if isinstance(inner, list) and isinstance(inner[0], str) and not thing:
                    names = [each for each in inner[:MOST_ITEMS] if _is_scalar(each) and " " not in str(each)]
                    yield from (Thing(each, outer | named, {("name",): each}) for each in names)
                else:
                    yield from _walk(inner, outer | named, depth + 1)


def thing_of(data: dict[str, Any], kinds: dict[Noun, float]) -> Thing | None:
    fields = fields_of(data)
    own = {noun(str(name)) for name, value in data.items() if _is_scalar(value)}
    keys = [*_KEYS[:3], *((*kind[-size:], "id") for kind in kinds for size in (2, 1)), *_KEYS[3:]]
    keys += [name for name in fields if name[-1:] == ("id",)]
    keys += [name for name, value in fields.items() if type(value) is str and ids_in(value) == [value]]
    key = next((each for each in keys if each in own and each in fields), None)
    if key is None:
        return None
    kinds = dict(kinds)
    if key not in _KEYS:  # as in {"charge": "ch_1"}
        kinds[key[:-1] if key[-1:] == ("id",) else key] = 1
    for name, sure in ((("object",), 1.0), (("kind",), 0.9), (("type",), 0.5)):
        if name in own and isinstance(said := fields.get(name), str):
            kind = noun(said.rpartition("#")[2])
            kinds[kind] = max(sure, kinds.get(kind, 0))
    inner = [each for name, each in data.items() if isinstance(each, dict) and folded(str(name)) in _WRAPPERS]
    return Thing(fields[key], kinds, fields, spellings=tuple(map(str, inner[0] if inner else data)))


def _in_text(text: str, kinds: dict[Noun, float], depth: int) -> Iterator[Thing]:
    if not isinstance(data := from_json_text(text), str):
        yield from _walk(data, kinds, depth + 1)
        return
    found = [thing for each in json_in(text) for thing in _walk(each, kinds, depth + 1)]
    found = found or [thing for each in _labelled(text) if (thing := thing_of(each, kinds))]
    yield from found
    if not found:
        paths = FILE_NAME.findall(text[:20_000])[:MOST_ITEMS]
        yield from (Thing(each, {("file",): 0.9}, {("path",): each}) for each in paths)
    known = {str(value) for each in found for value in each.fields.values()}
    for token in ids_in(text)[:MOST_ITEMS] if not any(("id",) in each.fields for each in found) else ():
        if token not in known:
            before = noun(text[: text.find(token)][-40:])
            called = {(before[:-1] if before[-1:] == ("id",) else before)[-1:]: 0.8}
            yield Thing(token, called | {kind: sure * 0.9 for kind, sure in kinds.items()}, {("id",): token})


def _labelled(text: str) -> Iterator[dict[str, Any]]:
    """Lines of "Name: value". A name that comes again begins the next record."""
    record: dict[str, Any] = {}
    for label, value in _LABELLED.findall(text):
        name, value = "_".join(noun(label)[-2:]), value.strip(" \r`'\"*.")
        if name.endswith("id"):
            value = value.partition(" ")[0].rstrip(".")
        if name in record:
            yield record
            record = {}
        record[name] = value
    yield record


def ids_in(text: str) -> list[str]:
    """Addresses, dates and small numbers are left out."""
    tokens = (each for each in _TOKEN.findall(text[:20_000]) if len(each) < 100 and "@" not in each)
    plain = re.compile(r"\d{1,4}([.,]\d+)?|\d{4}-\d\d-\d\d.*|\d+Z")
    return [each for each in dict.fromkeys(tokens) if looks_like_an_id(each) and not plain.fullmatch(each)]


def json_in(text: str) -> Iterator[Any]:
    """The tables and lists that are written out in prose."""
    decoder, end = json.JSONDecoder(), 0
    for found, _ in zip(re.finditer(r'\{\s*"|\[\s*[{"]', text), range(MOST_ITEMS), strict=False):
        if found.start() >= end:
            try:
                value, end = decoder.raw_decode(text, found.start())
            except (ValueError, RecursionError):
                continue
            yield value
