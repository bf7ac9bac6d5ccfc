"""Gemini's generateContent, at Google's own host and on Vertex."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any
from urllib.parse import unquote

from windtunnel.core.reply import Reply
from windtunnel.core.request import Request
from windtunnel.core.turn import ToolCall, Turn
from windtunnel.services.models.conversation import (
    Conversation,
    Demands,
    Json,
    Transcriber,
    a_count,
    an_object,
    as_text,
    objects,
    parsed,
    text_of,
    tool_call,
)
from windtunnel.services.models.dialect import JSON_TYPE, Dialect, Stamp, pieces
from windtunnel.services.models.errors import Error, error_named, error_reply, invalid

_BLOCKED = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "IMAGE_SAFETY")
_STOPS = {"MAX_TOKENS": "length", "MALFORMED_FUNCTION_CALL": "length", **dict.fromkeys(_BLOCKED, "refusal")}
_WRAPPERS = ("result", "output", "return_value")  # a result must be an object, so clients put it in one
_COUNTS = re.compile(r"(min|max)(Items|Length|Properties)")


class Gemini(Dialect):
    vendor = "gemini"
    items = "contents"
    whole_call = b'"functionCall"'

    def implied(self, request: Request, body: Json) -> Json:
        model, _, method = unquote(request.path).rpartition("/")[2].rpartition(":")
        if not method.startswith("stream"):
            return {"model": model}
        is_sse = any(value == "sse" for name, value in request.query_pairs() if name in ("alt", "$alt"))
        return {"model": model, "stream" if is_sse else "as_array": True}

    def read(self, body: Json) -> Conversation:
        transcriber = Transcriber()
        if system := _field(body, "systemInstruction"):
            transcriber.say("system", system if isinstance(system, str) else _text_in(an_object(system)))
        for content in _many(body.get("contents")):
            results = _parts(content, "functionResponse")
            for each in results:
                response = an_object(each.get("response"))
                is_wrapped = len(response) == 1 and next(iter(response)) in _WRAPPERS
                text = as_text(next(iter(response.values())) if is_wrapped else response)
                failed = bool(response.get("error"))
                transcriber.result_by_name(each.get("name"), each.get("id"), text, failed=failed)
            if (text := _text_in(content)) or not results:
                transcriber.say("assistant" if _is_the_models(content) else "user", text, _calls_in(content))
        tools = {
            str(each.get("name")): an_object(_field(each, "parametersJsonSchema"))
            or _json_schema(each.get("parameters"))
            for each in _functions(body)
        }
        return Conversation(transcriber.messages, tools, str(body.get("model") or ""))

    def demands(self, body: Json) -> Demands:
        config = an_object(_field(body, "generationConfig"))
        schema = an_object(_field(config, "responseJsonSchema")) or _json_schema(
            _field(config, "responseSchema")
        )
        forms = (an_object(each.get("text")) for each in _many(_field(config, "responseFormat")))
        schema = schema or next(
            (an_object(each.get("schema") or _field(each, "jsonSchema")) for each in forms if each), {}
        )
        calling = an_object(_field(an_object(_field(body, "toolConfig")), "functionCallingConfig"))
        mode, names = str(calling.get("mode") or "").upper(), _field(calling, "allowedFunctionNames")
        return Demands(
            schema if schema or _field(config, "responseMimeType") == JSON_TYPE else None,
            may_call=mode != "NONE",
            must_call=mode == "ANY",
            only=tuple(map(str, names)) if isinstance(names, list) else (),
        )

    def objections(self, body: Json) -> Iterator[Error]:
        contents = _many(body.get("contents"))
        if not contents:
            yield invalid("* GenerateContentRequest.contents: contents is not specified")
        for index, content in enumerate(contents):
            if content.get("role") in ("assistant", "system"):
                yield invalid("Please use a valid role: user, model.")
            if not content.get("parts") and not _is_the_models(content):
                place = f"* GenerateContentRequest.contents[{index}].parts"
                yield invalid(f"{place}: contents.parts must not be empty.")
        calls = 0
        for is_the_models, run in groupby(contents, key=_is_the_models):
            kind = "functionCall" if is_the_models else "functionResponse"
            found = sum(len(_parts(content, kind)) for content in run)
            if is_the_models:
                calls = found
            elif found and not calls:
                yield invalid(
                    "Please ensure that function response turn comes immediately after a function call turn."
                )
            elif found and found != calls:
                yield invalid(
                    "Please ensure that the number of function response parts is equal to the number of "
                    "function call parts of the function call turn."
                )

    def turn(self, data: Json) -> Turn:
        candidate, usage = _first_candidate(data), an_object(data.get("usageMetadata"))
        content = an_object(candidate.get("content"))
        return Turn(
            text=_text_in(content),
            tool_calls=_calls_in(content),
            stop="refusal" if _is_blocked(data) else _STOPS.get(str(candidate.get("finishReason")), ""),
            input_tokens=a_count(usage.get("promptTokenCount")),
            output_tokens=sum(a_count(usage.get(f"{each}TokenCount")) for each in ("candidates", "thoughts")),
        )

    def answer(self, turn: Turn, body: Json, stamp: Stamp) -> Json:
        calls = [{"name": each.name, "args": parsed(each.arguments)} for each in turn.tool_calls]
        # Arguments that are not an object never leave the server.
        sound: list[Json] = [{"functionCall": each} for each in calls if isinstance(each["args"], dict)]
        parts: list[Json] = [{"text": turn.text}] if turn.text or not (calls or turn.stop) else []
        parts += sound
        reason = "SAFETY" if turn.stop else "STOP" if len(sound) == len(calls) else "MALFORMED_FUNCTION_CALL"
        candidate = {"content": _content(parts), "finishReason": reason}
        wanted = a_count(_field(an_object(_field(body, "generationConfig")), "candidateCount"))
        return {
            "candidates": [{**candidate, "index": index} for index in range(min(max(wanted, 1), 8))],
            "usageMetadata": {
                "promptTokenCount": turn.input_tokens,
                "candidatesTokenCount": turn.output_tokens,
                "totalTokenCount": turn.input_tokens + turn.output_tokens,
            },
            "modelVersion": body.get("model") or "",
            "responseId": stamp.new_id(""),
        }

    def events(self, data: Json, body: Json) -> list[Json]:
        head: Json = {name: data[name] for name in ("modelVersion", "responseId") if name in data}
        events: list[Json] = []
        endings: list[Json] = []
        for index, candidate in enumerate(objects(data.get("candidates"))):
            steps = list(_steps(objects(an_object(candidate.get("content")).get("parts"))))
            for parts in steps[:-1]:
                events.append({"candidates": [{"content": _content(parts), "index": index}], **head})
            endings.append({**candidate, "content": _content(steps[-1] if steps else [])})
        last: Json = {**data, "candidates": endings}
        return [*events, last if endings else data]

    def reply(self, data: Json, body: Json) -> Reply:
        if body.get("as_array"):
            whole = as_text(self.events(data, body)).encode()
            return Reply(200, data, [("Content-Type", JSON_TYPE)], whole)
        return super().reply(data, body)

    def assemble(self, events: list[Json]) -> Json | None:
        data: Json = {}
        candidates: dict[int, Json] = {}
        for event in events:
            data.update(event)
            for more in objects(event.get("candidates")):
                candidate = candidates.setdefault(a_count(more.get("index")), {})
                parts = objects(an_object(candidate.get("content")).get("parts"))
                for part in objects(an_object(more.get("content")).get("parts")):
                    _add_part(parts, part)
                candidate.update(more, content=_content(parts))
        if candidates:
            data["candidates"] = list(candidates.values())
        ended = all(each.get("finishReason") for each in candidates.values())
        return data if ended and self.is_whole(data) else None

    def is_whole(self, data: Json) -> bool:
        return not data.get("error") and (bool(_first_candidate(data)) or _is_blocked(data))

    def truncate(self, data: Json, *, streamed: bool) -> None:
        """Half a call is never sent, and the others of its turn go with it."""
        candidate = _first_candidate(data)
        parts = [part for part in objects(candidate["content"]["parts"]) if "functionCall" not in part]
        candidate.update(content=_content(parts), finishReason="MAX_TOKENS")

    def error_event(self, sent: int) -> Json:
        return an_object(error_reply(self.vendor, error_named(self.vendor, "overloaded")).data)


def _field(holder: Json, name: str) -> Any:
    """The API takes each name in snake case too."""
    return holder.get(name, holder.get(re.sub(r"[A-Z]", r"_\g<0>", name).lower()))


def _many(value: Any) -> list[Json]:
    """And one object for a list of one."""
    return [value] if isinstance(value, dict) else objects(value)


def _parts(content: Json, kind: str) -> list[Json]:
    return objects([_field(part, kind) for part in _many(content.get("parts"))])


def _content(parts: list[Json]) -> Json:
    return {"role": "model", "parts": parts} if parts else {"role": "model"}


def _is_the_models(content: Json) -> bool:
    return content.get("role") == "model" and not _parts(content, "functionResponse")


def _text_in(content: Json) -> str:
    return text_of([part for part in _many(content.get("parts")) if not part.get("thought")])


def _calls_in(content: Json) -> list[ToolCall]:
    calls = _parts(content, "functionCall")
    return [tool_call(each.get("id"), each.get("name"), each.get("args")) for each in calls]


def _functions(body: Json) -> list[Json]:
    return [each for tool in _many(body.get("tools")) for each in _many(_field(tool, "functionDeclarations"))]


def _first_candidate(data: Json) -> Json:
    return next(iter(objects(data.get("candidates"))), {})


def _is_blocked(data: Json) -> bool:
    return bool(an_object(data.get("promptFeedback")).get("blockReason"))


def _json_schema(schema: Any) -> Json:
    """From Google's own kind, which has types in capitals, counts in strings, and `nullable`."""
    plain: Json = {}
    for given, value in an_object(schema).items():
        name = re.sub(r"_([a-z])", lambda found: found[1].upper(), given)
        if name in ("properties", "defs"):
            inner = {key: _json_schema(each) for key, each in an_object(value).items()}
            plain["$defs" if name == "defs" else name] = inner
        elif name == "anyOf":
            plain[name] = [*map(_json_schema, objects(value))]
        elif name in ("items", "additionalProperties") and isinstance(value, dict):
            plain[name] = _json_schema(value)
        elif name == "ref":
            plain["$ref"] = str(value).replace("#/defs/", "#/$defs/")
        elif name == "type" and isinstance(value, str):
            plain |= {} if value == "TYPE_UNSPECIFIED" else {name: value.lower()}
        elif value is not None:
            plain[name] = parsed(value) if _COUNTS.fullmatch(name) else value
    if plain.get("type") in ("integer", "number") and isinstance(plain.get("enum"), list):
        plain["enum"] = [*map(parsed, plain["enum"])]
    return {"anyOf": [plain, {"type": "null"}]} if plain.pop("nullable", False) else plain


def _steps(parts: list[Json]) -> Iterator[list[Json]]:
    """Text comes in pieces. Calls come whole, and those of one turn together."""
    for is_text, run in groupby(parts, key=lambda part: bool(part.get("text"))):
        if not is_text:
            yield list(run)
            continue
        for part in run:
            *first, last = pieces(str(part["text"]))
            thought = {"thought": True} if part.get("thought") else {}
            yield from ([{"text": piece, **thought}] for piece in first)
            yield [{**part, "text": last}]


def _add_part(parts: list[Json], part: Json) -> None:
    last = parts[-1] if parts else {}
    goes_on = "text" in last and "thoughtSignature" not in last and last.get("thought") == part.get("thought")
    if goes_on and "text" in part:
        parts[-1] = {**last, **part, "text": f"{last['text']}{part['text']}"}
    else:
        parts.append(part)
