"""OpenAI's chat completions, which most other providers and local servers speak too."""

from collections.abc import Iterator
from typing import Any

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
    text_of,
    tool_call,
)
from windtunnel.services.models.dialect import (
    OPENAI_HOSTS,
    Dialect,
    Stamp,
    first_half,
    missing,
    openai_demands,
    openai_tool_objections,
    pieces,
)
from windtunnel.services.models.errors import OPENAI_SERVER_ERROR, Error, invalid

_ROLES = ("system", "assistant", "user", "function", "tool", "developer")


class Chat(Dialect):
    vendor = "openai"
    items = "messages"

    def read(self, body: Json) -> Conversation:
        transcriber = Transcriber()
        for message in objects(body.get("messages")):
            if message.get("role") == "tool":
                transcriber.result(message.get("tool_call_id"), text_of(message.get("content")))
            else:
                transcriber.say(message.get("role"), text_of(message.get("content")), _calls_in(message))
        tools = {}
        for tool in objects(body.get("tools")):
            function = an_object(tool.get("function") or tool.get("custom"))
            tools[str(function.get("name"))] = an_object(function.get("parameters"))
        return Conversation(transcriber.messages, tools, str(body.get("model") or ""))

    def demands(self, body: Json) -> Demands:
        return openai_demands(body.get("response_format"), body.get("tool_choice"))

    def objections_at(self, host: str, body: Json) -> Iterator[Error]:
        if OPENAI_HOSTS.fullmatch(host) or not objects(body.get("messages")):
            yield from self.objections(body)

    def objections(self, body: Json) -> Iterator[Error]:
        if not objects(body.get("messages")):
            yield missing("messages")
        if body.get("stream_options") and not body.get("stream"):
            message = "The 'stream_options' parameter is only allowed when 'stream' is enabled."
            yield invalid(message, "stream_options")
        if body.get("tool_choice") and not body.get("tools"):
            message = "Invalid value for 'tool_choice': it is only allowed when 'tools' are specified."
            yield invalid(message, "tool_choice")
        for index, tool in enumerate(objects(body.get("tools"))):
            kind = tool.get("type")
            if kind not in ("function", "custom"):
                yield missing(f"tools[{index}].type")
            elif not isinstance(tool.get(kind), dict):
                yield missing(f"tools[{index}].{kind}")
            else:
                yield from openai_tool_objections(tool[kind], f"tools[{index}].{kind}")
        yield from _order_objections(objects(body.get("messages")))

    def turn(self, data: Json) -> Turn:
        choice = next(iter(objects(data.get("choices"))), {})
        message, usage = an_object(choice.get("message")), an_object(data.get("usage"))
        refused = message.get("refusal") or choice.get("finish_reason") == "content_filter"
        return Turn(
            text=text_of(message.get("content") or message.get("refusal")),
            tool_calls=_calls_in(message),
            stop="refusal" if refused else "length" if choice.get("finish_reason") == "length" else "",
            input_tokens=a_count(usage.get("prompt_tokens")),
            output_tokens=a_count(usage.get("completion_tokens")),
        )

    def answer(self, turn: Turn, body: Json, stamp: Stamp) -> Json:
        refused = turn.stop == "refusal"
        message: Json = {
            "role": "assistant",
            "content": None if refused or (turn.tool_calls and not turn.text) else turn.text,
            "refusal": turn.text if refused else None,
            "annotations": [],
        }
        if turn.tool_calls:
            message["tool_calls"] = [
                {
                    "id": stamp.new_id("call_"),
                    "type": "function",
                    "function": {"name": each.name, "arguments": as_text(each.arguments)},
                }
                for each in turn.tool_calls
            ]
        choice = {"message": message, "logprobs": None}
        reason = "tool_calls" if turn.tool_calls else "stop"
        choices = min(max(a_count(body.get("n")), 1), 128)
        return {
            "id": stamp.new_id("chatcmpl-"),
            "object": "chat.completion",
            "created": stamp.now,
            "model": body.get("model") or "",
            "choices": [{"index": index, **choice, "finish_reason": reason} for index in range(choices)],
            "usage": {
                "prompt_tokens": turn.input_tokens,
                "completion_tokens": turn.output_tokens,
                "total_tokens": turn.input_tokens + turn.output_tokens,
            },
        }

    def events(self, data: Json, body: Json) -> list[Json]:
        head = {name: data.get(name) for name in ("id", "created", "model")}
        head["object"] = "chat.completion.chunk"
        events = []
        for index, choice in enumerate(objects(data.get("choices"))):
            steps = [(delta, None) for delta in _deltas(an_object(choice.get("message")))]
            for delta, reason in [*steps, ({}, choice.get("finish_reason"))]:
                part = {"index": index, "delta": delta, "logprobs": None, "finish_reason": reason}
                events.append({**head, "choices": [part]})
        if an_object(body.get("stream_options")).get("include_usage"):
            events.append({**head, "choices": [], "usage": data.get("usage")})
        return events

    def frames(self, data: Json, body: Json) -> list[str]:
        return [*super().frames(data, body), "data: [DONE]"]

    def assemble(self, events: list[Json]) -> Json | None:
        data: Json = {"object": "chat.completion"}
        choices: dict[int, Json] = {}
        for event in events:
            if event.get("error"):
                return None
            data.update(
                (name, event[name]) for name in ("id", "created", "model", "usage") if event.get(name)
            )
            for part in objects(event.get("choices")):
                index = a_count(part.get("index"))
                choice = choices.setdefault(index, {"index": index, "message": {"role": "assistant"}})
                choice["finish_reason"] = part.get("finish_reason") or choice.get("finish_reason")
                _add_delta(choice["message"], an_object(part.get("delta")))
        data["choices"] = list(choices.values())
        # Some compatible servers give no finish reason, and end on the usage.
        ended = all(each["finish_reason"] for each in choices.values()) or (
            events and events[-1].get("usage")
        )
        return data if ended and self.is_whole(data) else None

    def is_whole(self, data: Json) -> bool:
        choices = objects(data.get("choices"))
        return bool(choices) and not data.get("error") and choices[0].get("finish_reason") != "error"

    def truncate(self, data: Json, *, streamed: bool) -> None:
        choice = objects(data["choices"])[0]
        function = an_object(objects(choice["message"]["tool_calls"])[-1].get("function"))
        function["arguments"] = first_half(as_text(function.get("arguments") or "{}"))
        choice["finish_reason"] = "length"

    def error_event(self, sent: int) -> Json:
        return {
            "error": {"message": OPENAI_SERVER_ERROR, "type": "server_error", "param": None, "code": None}
        }


def _calls_in(message: Json) -> list[ToolCall]:
    calls = []
    for call in objects(message.get("tool_calls")):
        function = an_object(call.get("function") or call.get("custom"))
        arguments = function.get("arguments", function.get("input"))
        calls.append(tool_call(call.get("id"), function.get("name"), arguments))
    return calls


def _order_objections(messages: list[Json]) -> Iterator[Error]:
    waiting: list[Any] = []
    for index, message in enumerate([*messages, {"role": "user", "content": ""}]):
        role, place = message.get("role"), f"messages.[{index}]"
        if role not in _ROLES:
            reason = f"Invalid value: {role!r}. Supported values are: {', '.join(map(repr, _ROLES))}."
            yield invalid(reason, f"messages[{index}].role", "invalid_value")
        content = message.get("content")
        may_be_null = role == "function" or any(
            message.get(name) for name in ("tool_calls", "function_call", "refusal", "audio")
        )
        if not (isinstance(content, str | list) or (content is None and may_be_null)):
            reason = f"Invalid value for 'content': expected a string, got {_type_of(content)}."
            yield invalid(reason, f"{place}.content")
        if role == "tool":
            if message.get("tool_call_id") not in waiting:
                yield invalid(
                    "Invalid parameter: messages with role 'tool' must be a response to a preceeding "
                    "message with 'tool_calls'.",
                    f"{place}.role",
                )
            waiting = [each for each in waiting if each != message.get("tool_call_id")]
            continue
        if waiting:
            yield invalid(
                "An assistant message with 'tool_calls' must be followed by tool messages responding to each "
                "'tool_call_id'. The following tool_call_ids did not have response messages: "
                + ", ".join(map(str, waiting)),
                "messages",
            )
        if message.get("tool_calls") == []:
            reason = f"Invalid 'messages[{index}].tool_calls': empty array."
            yield invalid(reason, f"messages[{index}].tool_calls", "empty_array")
        waiting = [call.get("id") for call in objects(message.get("tool_calls"))]


def _type_of(content: Any) -> str:
    return "null" if content is None else "an object" if isinstance(content, dict) else "a number"


def _deltas(message: Json) -> Iterator[Json]:
    yield {"role": "assistant", "content": None if message.get("content") is None else ""}
    for name in ("content", "refusal"):
        yield from ({name: piece} for piece in pieces(text_of(message.get(name))))
    for index, call in enumerate(objects(message.get("tool_calls"))):
        function = an_object(call.get("function"))
        yield {"tool_calls": [{**call, "index": index, "function": {**function, "arguments": ""}}]}
        for piece in pieces(as_text(function.get("arguments") or "")):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _add_delta(message: Json, delta: Json) -> None:
    for name, piece in delta.items():
        if isinstance(piece, str) and name != "role":  # content, refusal, and each server's own for reasoning
            message[name] = f"{message.get(name, '')}{piece}"
    for part in objects(delta.get("tool_calls")):
        calls = message.setdefault("tool_calls", [])
        # Some servers leave the index out, and others give every call the index 0.
        index = min(a_count(part.get("index", len(calls) - 1)), len(calls))
        if not 0 <= index < len(calls) or (
            part.get("id") and all(part["id"] != each["id"] for each in calls)
        ):
            index = len(calls)
            calls.append(
                {"id": part.get("id"), "type": "function", "function": {"name": "", "arguments": ""}}
            )
        function, more = calls[index]["function"], an_object(part.get("function"))
        function["name"] = function["name"] or more.get("name") or ""
        function["arguments"] += as_text(more.get("arguments") or "")
