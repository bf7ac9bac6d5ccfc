"""What each vendor's API for conversations must be able to do, and the stream format that they share."""

import json
import pkgutil
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

from windtunnel.core.reply import Chunk, Reply
from windtunnel.core.request import Request
from windtunnel.core.turn import Turn
from windtunnel.services.models.conversation import (
    Conversation,
    Demands,
    Json,
    an_object,
    as_text,
    objects,
    parsed,
)
from windtunnel.services.models.errors import Error, invalid

JSON_TYPE = "application/json"
STREAM_TYPE = "text/event-stream; charset=utf-8"
TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")
OPENAI_HOSTS = re.compile(r"(.+\.)?(api\.openai|openai\.azure)\.com")
PIECES = 12  # a text is streamed in at most so many deltas


class Stamp(NamedTuple):
    """What makes one answer's ids and dates its own."""

    new_id: Callable[[str], str]  # given a prefix
    now: int


class Dialect(ABC):
    """Whoever plays the model needs only `read`, and then `answer` and `reply`.

    A `body` holds what is `implied` too. A frame is an event as text, in the form of server-sent events
    whatever the wire has, so that one cache holds them all.
    """

    vendor: str
    items: str  # the field of the request that holds the conversation
    stream_type = STREAM_TYPE
    whole_call: bytes | None = None  # marks an event with a tool call, where a call does not come in pieces

    def implied(self, request: Request, body: Json) -> Json:
        """`model` and `stream`, where the address or a default gives them."""
        return {}

    @abstractmethod
    def read(self, body: Json) -> Conversation:
        """Whatever the body holds, valid or not."""

    @abstractmethod
    def demands(self, body: Json) -> Demands:
        """Its structured output and its choice of tools."""

    @abstractmethod
    def objections(self, body: Json) -> Iterator[Error]:
        """Why the vendor would reject a request."""

    def objections_at(self, host: str, body: Json) -> Iterator[Error]:
        """Why this host would. Others that speak a vendor's dialect need not keep its rules."""
        return self.objections(body)

    def without_a_turn(self, body: Json, stamp: Stamp) -> Json | None:
        """The answer to a request that asks the model nothing."""
        return None

    @abstractmethod
    def turn(self, data: Json) -> Turn:
        """What an answer says."""

    @abstractmethod
    def answer(self, turn: Turn, body: Json, stamp: Stamp) -> Json:
        """The answer that says `turn`."""

    @abstractmethod
    def events(self, data: Json, body: Json) -> list[Json]:
        """An answer as a stream."""

    @abstractmethod
    def assemble(self, events: list[Json]) -> Json | None:
        """The answer that a stream adds up to. None if it broke off, or carried an error."""

    @abstractmethod
    def is_whole(self, data: Json) -> bool:
        """Whether this is a finished answer, and not an error or a promise under a 200."""

    @abstractmethod
    def truncate(self, data: Json, *, streamed: bool) -> None:
        """Make the answer run out of tokens inside the arguments of its last tool call."""

    @abstractmethod
    def error_event(self, sent: int) -> Json:
        """The server's failure, in a stream that has already sent so many events."""

    def previous_id(self, body: Json) -> object:
        """The answer that this request goes on from, where the vendor keeps the conversation."""
        return None

    def is_kept(self, body: Json) -> bool:
        """Whether a later request may go on from this one's answer."""
        return False

    def continued(self, earlier: Json, answer: Json, body: Json) -> Json:
        """`body`, with the request and the answer that it goes on from written into it."""
        return body

    def frame(self, event: Json) -> str:
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event, separators=(',', ':'))}"

    def frames_of(self, stream: bytes) -> list[str]:
        return frames_in(stream.decode(errors="replace"))

    def chunks(self, frames: list[str]) -> list[Chunk]:
        return chunks_of(frames)

    def frames(self, data: Json, body: Json) -> list[str]:
        return [self.frame(event) for event in self.events(data, body)]

    def reply(self, data: Json, body: Json) -> Reply:
        if body.get("stream"):
            return Reply(
                200, data, [("Content-Type", self.stream_type)], self.chunks(self.frames(data, body))
            )
        return Reply(200, data, [("Content-Type", JSON_TYPE)])


@cache
def dialect_named(name: str) -> Dialect:
    dialect: Dialect = pkgutil.resolve_name(f"windtunnel.services.models.{name}:{name.title()}")()
    return dialect


def frames_in(stream: str) -> list[str]:
    return [frame for frame in re.split(r"\n{2,}", stream.replace("\r\n", "\n")) if frame.strip()]


def chunks_of(frames: list[str]) -> list[Chunk]:
    return [Chunk(f"{frame}\n\n".encode()) for frame in frames]


def events_in(frames: list[str]) -> list[Json]:
    """Without comments, and without the closing [DONE]."""
    texts = ("\n".join(line[5:] for line in each.split("\n") if line.startswith("data:")) for each in frames)
    return objects([parsed(text) for text in texts])


def pieces(text: str) -> list[str]:
    """Cut anywhere, as tokens are: an agent must not count on whole words or whole JSON."""
    size = max(6, -(-len(text) // PIECES))
    return [text[start : start + size] for start in range(0, len(text), size)]


def first_half(text: str) -> str:
    return text[: max(1, len(text) // 2)]


def cut_input(arguments: Any, *, streamed: bool) -> Any:
    """Where they are an object outside a stream, the cut shows as fields that are not there."""
    fields = list(an_object(arguments).items())
    return first_half(as_text(dict(fields))) if streamed else dict(fields[: len(fields) // 2])


def subschemas(schema: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Json]]:
    if not isinstance(schema, dict):
        return
    yield path, schema
    for keyword in ("properties", "$defs", "definitions"):
        for name, inner in an_object(schema.get(keyword)).items():
            yield from subschemas(inner, (*path, keyword, name))
    for keyword in ("anyOf", "oneOf", "allOf"):
        for index, inner in enumerate(objects(schema.get(keyword))):
            yield from subschemas(inner, (*path, keyword, str(index)))
    for keyword in ("items", "additionalProperties"):
        yield from subschemas(schema.get(keyword), (*path, keyword))


_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")


def has_a_bad_type(schema: Json) -> bool:
    named = schema.get("type", [])
    return any(each not in _TYPES for each in (named if isinstance(named, list) else [named]))


def openai_demands(form: Any, choice: Any) -> Demands:
    """Chat completions nest under a type's name what Responses have flat."""

    def flat(given: Any) -> Json:
        outer = an_object(given)
        return outer | an_object(outer.get(str(outer.get("type"))))

    wanted, chosen = flat(form), flat(choice)
    is_json = str(wanted.get("type")).startswith("json")
    named = [chosen, *map(flat, objects(chosen.get("tools")))]
    return Demands(
        an_object(wanted.get("schema")) if is_json else None,
        may_call=choice != "none",
        must_call=choice in ("required", "any") or "name" in chosen or chosen.get("mode") == "required",
        only=tuple(str(each["name"]) for each in named if "name" in each),
    )


def openai_tool_objections(function: Json, place: str) -> Iterator[Error]:
    """Chat completions and Responses hold a function to the same rules."""
    name = function.get("name")
    if not isinstance(name, str):
        yield missing(f"{place}.name")
    elif not TOOL_NAME.fullmatch(name):
        message = f"Invalid '{place}.name': string does not match pattern '^[a-zA-Z0-9_-]+$'."
        yield invalid(message, f"{place}.name", "invalid_value")
    for reason in _schema_flaws(function.get("parameters"), strict=function.get("strict") is True):
        message = f"Invalid schema for function '{name}': {reason}."
        yield invalid(message, f"{place}.parameters", "invalid_function_parameters")


def _schema_flaws(schema: Any, *, strict: bool) -> Iterator[str]:
    if schema and (named := an_object(schema).get("type")) != "object":
        yield f"""schema must be a JSON Schema of 'type: "object"', got 'type: "{named}"'"""
    for path, each in subschemas(schema):
        if has_a_bad_type(each):
            yield f"{each['type']!r} is not valid under any of the given schemas"
        if each.get("type") == "array" and not each.keys() & {"items", "prefixItems"}:
            yield f"In context={path}, array schema missing items"
        if strict and each.get("type") == "object":
            if each.get("additionalProperties") is not False:
                yield f"In context={path}, 'additionalProperties' is required to be supplied and to be false"
            required = each["required"] if isinstance(each.get("required"), list) else []
            if absent := [name for name in an_object(each.get("properties")) if name not in required]:
                yield (
                    f"In context={path}, 'required' is required to be supplied and to be an array including "
                    f"every key in properties. Missing '{absent[0]}'"
                )


def missing(param: str) -> Error:
    return invalid(f"Missing required parameter: '{param}'.", param, "missing_required_parameter")
