"""Bedrock's Converse and ConverseStream."""

from collections.abc import Iterator
from itertools import groupby
from urllib.parse import unquote

from windtunnel.core.reply import Chunk
from windtunnel.core.request import Request
from windtunnel.core.turn import ToolCall, Turn
from windtunnel.services.models import eventstream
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
from windtunnel.services.models.dialect import Dialect, Stamp, cut_input, events_in, pieces
from windtunnel.services.models.errors import Error, error_named, invalid

_STOPS = {
    **dict.fromkeys(("content_filtered", "guardrail_intervened"), "refusal"),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), "length"),
}
_INPUT_TOKENS = ("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens")
_ENDING = ("stopReason", "additionalModelResponseFields")


class Converse(Dialect):
    vendor = "bedrock"
    items = "messages"
    stream_type = "application/vnd.amazon.eventstream"

    def implied(self, request: Request, body: Json) -> Json:
        model, _, method = unquote(request.path).rstrip("/").partition("/model/")[2].rpartition("/")
        return {"model": model, **({"stream": True} if method.endswith("stream") else {})}

    def read(self, body: Json) -> Conversation:
        transcriber = Transcriber()
        if body.get("system"):
            transcriber.say("system", text_of(body["system"]))
        for message in objects(body.get("messages")):
            results = _blocks(message, "toolResult") if message.get("role") == "user" else []
            for each in results:
                parts = objects(each.get("content"))
                text = "".join(as_text(part.get("json", part.get("text", ""))) for part in parts)
                transcriber.result(each.get("toolUseId"), text, failed=each.get("status") == "error")
            if (text := text_of(message.get("content"))) or not results:
                transcriber.say(message.get("role"), text, _calls_in(message))
        specs = objects(
            [each.get("toolSpec") for each in objects(an_object(body.get("toolConfig")).get("tools"))]
        )
        tools = {
            str(each.get("name")): an_object(parsed(an_object(each.get("inputSchema")).get("json")))
            for each in specs
        }
        return Conversation(transcriber.messages, tools, str(body.get("model") or ""))

    def demands(self, body: Json) -> Demands:
        form = an_object(an_object(body.get("outputConfig")).get("textFormat"))
        schema = an_object(an_object(form.get("structure")).get("jsonSchema")).get("schema")
        choice = an_object(an_object(body.get("toolConfig")).get("toolChoice"))
        name = an_object(choice.get("tool")).get("name")
        return Demands(
            an_object(parsed(schema)) if form else None,
            must_call="any" in choice or "tool" in choice,
            only=(str(name),) if name else (),
        )

    def objections(self, body: Json) -> Iterator[Error]:
        messages = objects(body.get("messages"))
        if not messages and ":prompt/" not in str(body.get("model")):  # a stored prompt has its own
            yield invalid("A conversation must start with a user message.")
        uses_tools = any(_blocks(each, kind) for each in messages for kind in ("toolUse", "toolResult"))
        if uses_tools and not body.get("toolConfig") and ":prompt/" not in str(body.get("model")):
            yield invalid(
                "The toolConfig field must be defined when using toolUse and toolResult content blocks."
            )
        yield from map(invalid, (*_content_flaws(messages), *_order_flaws(messages)))

    def turn(self, data: Json) -> Turn:
        message, usage = _message_in(data), an_object(data.get("usage"))
        return Turn(
            text=text_of(message.get("content")),
            tool_calls=_calls_in(message),
            stop=_STOPS.get(str(data.get("stopReason")), ""),
            input_tokens=sum(a_count(usage.get(name)) for name in _INPUT_TOKENS),
            output_tokens=a_count(usage.get("outputTokens")),
        )

    def answer(self, turn: Turn, body: Json, stamp: Stamp) -> Json:
        content: list[Json] = [{"text": turn.text}] if turn.text else []
        content += [
            {
                "toolUse": {
                    "toolUseId": stamp.new_id("tooluse_"),
                    "name": each.name,
                    "input": parsed(each.arguments),
                }
            }
            for each in turn.tool_calls
        ]
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": "content_filtered" if turn.stop else "tool_use" if turn.tool_calls else "end_turn",
            "usage": {
                "inputTokens": turn.input_tokens,
                "outputTokens": turn.output_tokens,
                "totalTokens": turn.input_tokens + turn.output_tokens,
            },
            "metrics": {"latencyMs": 1},
        }

    def events(self, data: Json, body: Json) -> list[Json]:
        events: list[Json] = [{"messageStart": {"role": "assistant"}}]
        for index, block in enumerate(objects(_message_in(data).get("content"))):
            at = {"contentBlockIndex": index}
            if use := an_object(block.get("toolUse")):
                start = {name: value for name, value in use.items() if name != "input"}
                events.append({"contentBlockStart": {**at, "start": {"toolUse": start}}})
            events += ({"contentBlockDelta": {**at, "delta": delta}} for delta in _deltas(block))
            events.append({"contentBlockStop": at})
        ending = {name: data[name] for name in _ENDING if name in data}
        rest = {name: value for name, value in data.items() if name not in (*_ENDING, "output")}
        return [*events, {"messageStop": ending}, {"metadata": rest}]

    def frames_of(self, stream: bytes) -> list[str]:
        return [*map(self.frame, eventstream.decode(stream))]

    def chunks(self, frames: list[str]) -> list[Chunk]:
        return [Chunk(eventstream.encode(event)) for event in events_in(frames)]

    def assemble(self, events: list[Json]) -> Json | None:
        data: Json = {}
        blocks: dict[int, Json] = {}
        for name, given in (pair for event in events for pair in event.items()):
            payload = an_object(given)
            if name.endswith("Exception"):
                return None
            if name in ("messageStop", "metadata"):
                data.update((key, value) for key, value in payload.items() if key != "p")  # random padding
            elif name in ("contentBlockStart", "contentBlockDelta"):
                block = blocks.setdefault(a_count(payload.get("contentBlockIndex")), {})
                _add_delta(block, an_object(payload.get("start") or payload.get("delta")))
        for block in blocks.values():
            if use := an_object(block.get("toolUse")):
                use["input"] = parsed(use.get("input") or "{}")
            if (thought := an_object(block.get("reasoningContent"))) and "redactedContent" not in thought:
                block["reasoningContent"] = {"reasoningText": thought}
        message = {"role": "assistant", "content": list(blocks.values())}
        return {"output": {"message": message}, **data} if "stopReason" in data else None

    def is_whole(self, data: Json) -> bool:
        return isinstance(data.get("output"), dict)

    def truncate(self, data: Json, *, streamed: bool) -> None:
        use = _blocks(_message_in(data), "toolUse")[-1]
        use["input"] = cut_input(use.get("input"), streamed=streamed)
        data["stopReason"] = "max_tokens"

    def error_event(self, sent: int) -> Json:
        return {"internalServerException": {"message": error_named(self.vendor, "server-error").message}}


def _message_in(data: Json) -> Json:
    return an_object(an_object(data.get("output")).get("message"))


def _blocks(message: Json, kind: str) -> list[Json]:
    return objects([block.get(kind) for block in objects(message.get("content"))])


def _calls_in(message: Json) -> list[ToolCall]:
    """Without those that Bedrock runs itself."""
    uses = (each for each in _blocks(message, "toolUse") if each.get("type") != "server_tool_use")
    return [tool_call(each.get("toolUseId"), each.get("name"), each.get("input")) for each in uses]


def _deltas(block: Json) -> Iterator[Json]:
    yield from ({"text": piece} for piece in pieces(text_of(block.get("text"))))
    if use := an_object(block.get("toolUse")):
        yield from ({"toolUse": {"input": piece}} for piece in pieces(as_text(use.get("input", {}))))
    thought = an_object(block.get("reasoningContent"))
    for name, value in an_object(thought.get("reasoningText", thought)).items():
        yield {"reasoningContent": {name: value}}


def _add_delta(block: Json, delta: Json) -> None:
    for name, piece in delta.items():
        if isinstance(piece, dict):
            block[name] = an_object(block.get(name))
            _add_delta(block[name], piece)
        else:
            block[name] = f"{block.get(name, '')}{piece}" if isinstance(piece, str) else piece


def _content_flaws(messages: list[Json]) -> Iterator[str]:
    for index, message in enumerate(messages):
        if message.get("role") not in ("user", "assistant", "system"):
            yield f"Value at 'messages.{index + 1}.member.role' failed to satisfy constraint: enum value set"
        if not objects(message.get("content")):
            yield f"The content field in the Message object at messages.{index} is empty."
        for position, block in enumerate(objects(message.get("content"))):
            place, result = f"messages.{index}.content.{position}", an_object(block.get("toolResult"))
            if block.get("text") == "" and message.get("role") == "user":
                yield f"The text field in the ContentBlock object at {place} is blank."
            if result.get("status") == "error" and not result.get("content"):
                yield f"The content field at {place}.toolResult cannot be empty when status value is error."
            if any(not isinstance(part.get("json", {}), dict) for part in objects(result.get("content"))):
                yield f"The format of the value at {place}.toolResult is invalid. Provide a json object."


def _order_flaws(messages: list[Json]) -> Iterator[str]:
    waiting: list[str] = []
    for role, run in groupby(enumerate(messages), key=lambda each: each[1].get("role")):
        indexes, turn = zip(*run, strict=True)
        if role == "assistant":
            waiting = [call.id for message in turn for call in _calls_in(message)]
        elif role == "user":
            given = [
                str(each.get("toolUseId")) for message in turn for each in _blocks(message, "toolResult")
            ]
            place = f"toolResult blocks at messages.{indexes[0]}.content"
            if absent := [each for each in waiting if each not in given]:
                yield f"Expected {place} for the following Ids: {', '.join(absent)}"
            if len(given) > len(waiting):
                yield f"The number of {place} exceeds the number of toolUse blocks of previous turn."
