"""A parameter, and what its name and description say that it takes."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from windtunnel.builtin.schemas import Flat, Schema, coerce, fits, flatten
from windtunnel.core.shapes import Path
from windtunnel.inference.pages import CURSORS, OFFSETS, PAGE_NUMBERS, SIZES
from windtunnel.inference.words import KEY_FIELDS, folded
from windtunnel.services.calling.nouns import SMALL, Noun, noun
from windtunnel.services.calling.tools import Act, Tool

KEYS = frozenset("id sid ts key number name slug sha arn login username".split())  # that name a thing
_TEXTS = frozenset(
    """text body message content description summary title subject comment note topic purpose reason prompt
    question html markdown label observation instruction""".split()
)
_RECIPIENTS = frozenset("to recipient attendee guest invitee participant cc bcc".split())
_GENERIC = frozenset("input item object resource record entry data parent target source from to".split())
_FILES = frozenset("path file filename filepath".split())
_FOLDERS = frozenset("directory folder dir list search".split())
_SAYS_ID = re.compile(r"\b(?:ids?|identifiers?|uuids?)\b", re.IGNORECASE)
_SAYS_TIME = re.compile(r"ISO.?8601|RFC.?3339|YYYY-MM|\d{4}-\d\d-\d\d|\b(?:unix|epoch)\b", re.IGNORECASE)
_TIMES = frozenset("time date datetime at since until start end oldest latest deadline due day when".split())


@dataclass
class Slot:
    tool: Tool
    path: Path
    schema: Schema
    flat: Flat
    description: str  # its own, or that of the list that it is in

    @cached_property
    def place(self) -> tuple[str, ...]:
        return tuple(each for each in self.path if isinstance(each, str))

    @property
    def index(self) -> int:
        """Its place in a batch."""
        return sum(each for each in self.path if isinstance(each, int))

    @property
    def name(self) -> str:
        return self.place[-1] if self.place else ""

    @cached_property
    def words(self) -> Noun:
        return noun(self.name)

    @property
    def last(self) -> str:
        return self.words[-1] if self.words else ""

    @cached_property
    def lead(self) -> str:
        """The description's first sentence, less its examples."""
        return re.split(r"\.\s|\n|\(|e\.g\.|:", self.description.strip(), maxsplit=1)[0][:160]

    @cached_property
    def said(self) -> Noun:
        return tuple(word for word in noun(self.lead) if word not in SMALL and word not in KEYS)

    @cached_property
    def stem(self) -> Noun:
        """The kind of thing that it names: "channel" of channel_id, and of channels[0].id."""
        if self.is_path:
            return ("file",)
        words = self.words[:-1] if self.last in KEYS else self.words
        words = words or (noun(self.place[-2]) if len(self.place) > 1 else ())
        return tuple(word for word in words if word not in _GENERIC)

    @cached_property
    def said_kind(self) -> Noun:
        """As in "Contact ID" and "The ID of the contact to update"."""
        found = re.search(
            r"(?i)\b(?:id|identifier|name) (?:of|for) (?:the |an? )?(\w+)|(\w+) id\b", self.lead
        )
        return tuple(word for word in noun(found[1] or found[2]) if word not in SMALL) if found else ()

    @property
    def key(self) -> str:
        if self.last in KEYS or self.is_path:
            return "path" if self.is_path else self.last
        by_name = re.search(r"(?i)\b(?:(?:user)?name|login|slug)\b", self.description)
        return "name" if by_name and not _SAYS_ID.search(self.description) else "id"

    @cached_property
    def is_time(self) -> bool:
        if self.flat.enum or self.flat.type not in ("string", "integer", "number", "") or self.last == "id":
            return False
        if self.flat.keywords.get("format") in ("date", "date-time", "time", "unix-time"):
            return True
        if self.last == "ts":  # else it is a message's id
            return self.flat.type != "string" or bool(_SAYS_TIME.search(self.description))
        if not {"zone", "timezone", "index", "format", "query", "q"}.isdisjoint(self.words) or self.is_text:
            return False
        is_named = self.last in _TIMES or self.words[:1] in (("time",), ("date",))
        if self.flat.type in ("integer", "number") and not {"start", "end", "day", "due"}.isdisjoint(
            self.words
        ):
            is_named = self.last in ("time", "date", "at")
        return is_named or bool(_SAYS_TIME.search(self.description))

    @cached_property
    def is_address(self) -> bool:
        if self.flat.type not in ("string", "") or self.flat.enum:
            return False
        if self.flat.keywords.get("format") == "email" or "@" in self.flat.keywords.get("pattern", ""):
            return True
        if self.last in KEYS or self.is_text:
            return False
        if self.last == "email" or self.words[-2:] == ("email", "address"):
            return True
        if self.last in _RECIPIENTS or self.last in ("from", "sender"):
            said = {*noun(self.description), *self.tool.words}
            return "email" in said or not (self.description or {"sms", "call"} & said or self.last == "from")
        return "email address" in self.lead.lower() and not _SAYS_ID.search(self.lead)

    @property
    def is_recipient(self) -> bool:
        return any(word in _RECIPIENTS for name in self.place for word in noun(name)[:1])

    @property
    def is_text(self) -> bool:
        return self.last in _TEXTS and not _SAYS_ID.search(self.lead)

    @property
    def is_path(self) -> bool:
        is_an_end = self.last in ("source", "destination") and "file" in self.tool.words
        return (
            self.flat.type == "string"
            and (self.last in _FILES or is_an_end)
            and not _SAYS_ID.search(self.lead)
        )

    @property
    def is_folder(self) -> bool:
        return self.is_path and not _FOLDERS.isdisjoint((*self.said, *self.tool.words))

    @property
    def is_query(self) -> bool:
        return self.last in ("query", "q", "search", "keyword", "term")

    @property
    def is_size(self) -> bool:
        return folded(self.name) in SIZES and self.flat.type in ("integer", "number")

    @property
    def is_cursor(self) -> bool:
        return folded(self.name) in CURSORS or self.last == "cursor"

    @property
    def is_position(self) -> bool:
        return folded(self.name) in OFFSETS | PAGE_NUMBERS and self.flat.type in ("integer", "number")

    @cached_property
    def is_reference(self) -> bool:
        """Whether it must name something that exists, by its own words alone."""
        if self.flat.enum or self.is_time or self.is_address or self.is_text or self.is_cursor:
            return False
        if self.flat.type == "boolean" or folded(self.name) in KEY_FIELDS or self.is_own_name:
            return False
        if self.is_path:  # of a file that is to be there already
            return not (
                self.is_folder
                or self.tool.makes
                or self.last == "destination"
                or (self.tool.lists and "file" not in self.tool.words)
            )
        return self.last in KEYS or bool(_SAYS_ID.search(self.lead))

    @property
    def is_own_name(self) -> bool:
        """Whether it names what the tool makes or renames, or a person."""
        if self.last not in ("name", "key", "slug", "username"):
            return False
        if self.words[0] in ("first", "last", "given", "family", "full", "display", "real", "new"):
            return not self.tool.reads
        others = flatten(self.tool.schema, self.tool.resolve).properties
        if self.words == ("name",) and self.tool.act == Act.UPDATE and len(self.path) == 1:
            return any(noun(each)[-1:] == ("id",) for each in others)
        return (self.tool.makes or "create" in self.tool.words) and (
            not self.stem or self.stem[-1:] == self.tool.subject[-1:]
        )

    def accepted(self, value: Any) -> Any:
        """The value in the type that the schema wants, or None if it does not fit."""
        resolve = self.tool.resolve
        if self.flat.type == "string" and type(value) in (int, float):
            value = str(value)
        elif isinstance(value, str) and self.flat.type in ("integer", "number", "boolean"):
            value = coerce(self.schema, resolve, value)
        return value if fits(self.schema, resolve, value) else None
