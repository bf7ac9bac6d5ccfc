"""Ollama's own API for chat. It streams unless told not to, a line of JSON at a time."""

from collections.abc import Iterator
from datetime import UTC, datetime

from windtunnel.core.reply import Chunk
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
from windtunnel.services.models.dialect import Dialect, Stamp, first_half, pieces
from windtunnel.services.models.errors import Error, error_named, invalid


class Ollama(Dialect):
    vendor = "ollama"
    items = "messages"
    stream_type = "application/x-ndjson"
    whole_call = b'"tool_calls"'
    words = "content"  # the field that holds the text

    def said_in(self, data: Json) -> Json:
        return an_object(data.get("message"))

    def saying(self, said: Json) -> Json:
        return {"message": {"role": "assistant", "content": "", **said}}

    def implied(self, request: Request, body: Json) -> Json:
        return {"stream": body.get("stream") is not False}

    def read(self, body: Json) -> Conversation:
        transcriber = Transcriber()
        for message in objects(body.get("messages")):
            role, text = str(message.get("role")).lower(), text_of(message.get("content"))
            if role == "tool":
                name = message.get("tool_name") or message.get("name")
                transcriber.result_by_name(name, message.get("tool_call_id"), text)
            else:
                transcriber.say(role, text, _calls_in(message))
        functions = [an_object(tool.get("function")) for tool in objects(body.get("tools"))]
        tools = {str(each.get("name")): _json_schema(each.get("parameters")) for each in functions}
        return Conversation(transcriber.messages, tools, str(body.get("model") or ""))

    def demands(self, body: Json) -> Demands:
        return Demands(an_object(body["format"]) if body.get("format") else None)

    def objections(self, body: Json) -> Iterator[Error]:
        """It checks types, and nothing of the order of messages."""
        if not body.get("model"):
            yield invalid("model is required")
        for message in objects(body.get("messages")):
            if not isinstance(message.get("content"), str | None):
                yield invalid("json: cannot unmarshal ChatRequest.messages.content: it must be a string")
            if any(isinstance(each.get("arguments"), str) for each in _functions_in(message)):
                place = "ChatRequest.messages.tool_calls.function.arguments"
                yield invalid(f"json: cannot unmarshal string into Go struct field {place}")

    def without_a_turn(self, body: Json, stamp: Stamp) -> Json | None:
        if body.get(self.items) or body.get("images"):
            return None
        return {**self.answer(Turn(), body, stamp), "done_reason": "load"}

    def turn(self, data: Json) -> Turn:
        said = self.said_in(data)
        return Turn(
            text=text_of(said.get(self.words)),
            tool_calls=_calls_in(said),
            stop="length" if data.get("done_reason") == "length" else "",
            input_tokens=a_count(data.get("prompt_eval_count")),
            output_tokens=a_count(data.get("eval_count")),
        )

    def answer(self, turn: Turn, body: Json, stamp: Stamp) -> Json:
        text, calls = turn.text, []
        for each in turn.tool_calls:
            function = {"name": each.name, "arguments": parsed(each.arguments)}
            if isinstance(function["arguments"], dict) and self.items == "messages":
                calls.append({"function": function})
            else:  # what the server does not take for a call, it passes on as words
                text += as_text(function)
        return {
            "model": body.get("model") or "",
            "created_at": datetime.fromtimestamp(stamp.now, UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            **self.saying({self.words: text, **({"tool_calls": calls} if calls else {})}),
            "done": True,
            "done_reason": "stop",
            **dict.fromkeys(("load_duration", "prompt_eval_duration", "eval_duration"), 1_000_000),
            "total_duration": 3_000_000,
            "prompt_eval_count": turn.input_tokens,
            "eval_count": turn.output_tokens,
        }

    def events(self, data: Json, body: Json) -> list[Json]:
        said, head = self.said_in(data), {name: data.get(name) for name in ("model", "created_at")}
        steps: list[Json] = [
            {name: piece} for name in ("thinking", self.words) for piece in pieces(text_of(said.get(name)))
        ]
        steps += [{"tool_calls": said["tool_calls"]}] if said.get("tool_calls") else []
        ending = {name: value for name, value in data.items() if name != "thinking"} | self.saying({})
        return [*({**head, **self.saying(step), "done": False} for step in steps), ending]

    def frames_of(self, stream: bytes) -> list[str]:
        return [f"data: {line.decode(errors='replace')}" for line in stream.splitlines() if line.strip()]

    def chunks(self, frames: list[str]) -> list[Chunk]:
        return [Chunk(f"{frame.removeprefix('data: ')}\n".encode()) for frame in frames]

    def assemble(self, events: list[Json]) -> Json | None:
        if not events or not events[-1].get("done") or any(each.get("error") for each in events):
            return None
        steps = [*map(self.said_in, events)]
        said: Json = {
            name: "".join(text_of(each.get(name)) for each in steps) for name in ("thinking", self.words)
        }
        said["tool_calls"] = [call for each in steps for call in objects(each.get("tool_calls"))]
        return events[-1] | self.saying({name: value for name, value in said.items() if value})

    def is_whole(self, data: Json) -> bool:
        return not data.get("error") and data.get("done") is not False

    def truncate(self, data: Json, *, streamed: bool) -> None:
        """The server finds no call in half of one, and passes it on as words."""
        said = self.said_in(data)
        said["content"] = text_of(said.get("content")) + first_half(as_text(_functions_in(said)[-1]))
        del said["tool_calls"]
        data["done_reason"] = "length"

    def error_event(self, sent: int) -> Json:
        return {"error": error_named(self.vendor, "server-error").message}


def _functions_in(message: Json) -> list[Json]:
    return [an_object(call.get("function")) for call in objects(message.get("tool_calls"))]


def _calls_in(message: Json) -> list[ToolCall]:
    calls = zip(objects(message.get("tool_calls")), _functions_in(message), strict=True)
    return [tool_call(call.get("id"), each.get("name"), each.get("arguments")) for call, each in calls]


def _json_schema(parameters: object) -> Json:
    """The Python client writes a union of types as one string, with commas."""
    schema = an_object(parameters)
    fields = {
        name: {**field, "type": field["type"].split(", ")}
        for name, field in an_object(schema.get("properties")).items()
        if isinstance(an_object(field).get("type"), str) and ", " in field["type"]
    }
    return {**schema, "properties": schema["properties"] | fields} if fields else schema
