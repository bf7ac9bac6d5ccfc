"""Anthropic's Messages API."""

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
    parsed,
    text_of,
    tool_call,
)
from windtunnel.services.models.dialect import (
    TOOL_NAME,
    Dialect,
    Stamp,
    cut_input,
    has_a_bad_type,
    pieces,
    subschemas,
)
from windtunnel.services.models.errors import Error, invalid

_STOPS = {"refusal": "refusal", "max_tokens": "length", "model_context_window_exceeded": "length"}
_INPUT_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_ENDING = ("stop_reason", "stop_sequence")


class Messages(Dialect):
    vendor = "anthropic"
    items = "messages"

    def read(self, body: Json) -> Conversation:
        transcriber = Transcriber()
        if body.get("system"):
            transcriber.say("system", text_of(body["system"]))
        for message in objects(body.get("messages")):
            results = _blocks(message, "tool_result")
            for block in results:
                failed = bool(block.get("is_error"))
                transcriber.result(block.get("tool_use_id"), text_of(block.get("content")), failed=failed)
            if (text := text_of(message.get("content"))) or not results:
                transcriber.say(message.get("role"), text, _calls_in(message))
        blocks = (block for each in objects(body.get("messages")) for block in _blocks(each, "tool_addition"))
        added = [an_object(block.get("tool")).get("definition") for block in blocks]
        defined = [*objects(body.get("tools")), *objects(added)]
        tools = {str(each.get("name")): an_object(each.get("input_schema")) for each in defined}
        return Conversation(transcriber.messages, tools, str(body.get("model") or ""))

    def demands(self, body: Json) -> Demands:
        form = an_object(an_object(body.get("output_config")).get("format") or body.get("output_format"))
        choice = an_object(body.get("tool_choice"))
        return Demands(
            an_object(form.get("schema")) if form else None,
            may_call=choice.get("type") != "none",
            must_call=choice.get("type") in ("any", "tool"),
            only=(str(choice["name"]),) if "name" in choice else (),
        )

    def previous_id(self, body: Json) -> object:
        return an_object(body.get("thread")).get("previous_message_id")

    def is_kept(self, body: Json) -> bool:
        return bool(body.get("thread"))

    def continued(self, earlier: Json, answer: Json, body: Json) -> Json:
        said = [{"role": "assistant", "content": answer["content"]}] if answer.get("content") else []
        messages = [*objects(earlier.get("messages")), *said, *objects(body.get("messages"))]
        fixed: Json = {name: earlier[name] for name in ("system", "tools") if name in earlier}
        return {**fixed, **body, "messages": messages, "thread": earlier.get("thread")}

    def objections(self, body: Json) -> Iterator[Error]:
        if previous := self.previous_id(body):
            yield invalid(f"No thread was found for {previous}.", code="thread_not_found", status=404)
        absent = [name for name in ("model", "max_tokens", "messages") if body.get(name) is None]
        reasons = [f"{name}: Field required" for name in absent]
        messages = objects(body.get("messages"))
        if not messages:
            reasons.append("messages: at least one message is required")
        yield from map(invalid, (*reasons, *_tool_flaws(objects(body.get("tools"))), *_order_flaws(messages)))

    def turn(self, data: Json) -> Turn:
        usage = an_object(data.get("usage"))
        return Turn(
            text=text_of(data.get("content")),
            tool_calls=_calls_in(data),
            stop=_STOPS.get(str(data.get("stop_reason")), ""),
            input_tokens=sum(a_count(usage.get(name)) for name in _INPUT_TOKENS),
            output_tokens=a_count(usage.get("output_tokens")),
        )

    def answer(self, turn: Turn, body: Json, stamp: Stamp) -> Json:
        content: list[Json] = [{"type": "text", "text": turn.text}] if turn.text else []
        content += [
            {"type": "tool_use", "id": stamp.new_id("toolu_"), "name": each.name, "input": each.arguments}
            for each in turn.tool_calls
        ]
        return {
            "id": stamp.new_id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": body.get("model") or "",
            "content": content,
            "stop_reason": turn.stop or ("tool_use" if turn.tool_calls else "end_turn"),
            "stop_sequence": None,
            "usage": {
                "input_tokens": turn.input_tokens,
                "cache_creation_input_tokens": 0,
                "cache_read_input_tokens": 0,
                "output_tokens": turn.output_tokens,
            },
        }

    def events(self, data: Json, body: Json) -> list[Json]:
        usage = an_object(data.get("usage"))
        begun = {**data, "content": [], **dict.fromkeys(_ENDING), "usage": {**usage, "output_tokens": 1}}
        events: list[Json] = [{"type": "message_start", "message": begun}, {"type": "ping"}]
        for index, block in enumerate(objects(data.get("content"))):
            start, deltas = _in_deltas(block)
            events.append({"type": "content_block_start", "index": index, "content_block": start})
            events += ({"type": "content_block_delta", "index": index, "delta": each} for each in deltas)
            events.append({"type": "content_block_stop", "index": index})
        ending = {name: data.get(name) for name in _ENDING}
        return [*events, {"type": "message_delta", "delta": ending, "usage": usage}, {"type": "message_stop"}]

    def assemble(self, events: list[Json]) -> Json | None:
        data: Json = {}
        blocks: dict[int, Json] = {}
        for event in events:
            index, delta = a_count(event.get("index")), an_object(event.get("delta"))
            match event.get("type"):
                case "message_start":
                    data = dict(an_object(event.get("message")))
                case "content_block_start":
                    blocks[index] = dict(an_object(event.get("content_block")))
                case "content_block_delta":
                    block = blocks.setdefault(index, {})
                    for name in delta.keys() & {"text", "thinking", "signature", "partial_json"}:
                        block[name] = f"{block.get(name) or ''}{delta[name]}"
                case "message_delta":
                    counts = {name: n for name, n in an_object(event.get("usage")).items() if n is not None}
                    data.update(delta, usage=an_object(data.get("usage")) | counts)
                case "message_stop":
                    for block in blocks.values():
                        if arguments := block.pop("partial_json", None):
                            block["input"] = parsed(arguments)
                    return {**data, "content": list(blocks.values())}
                case "error":
                    break
        return None

    def is_whole(self, data: Json) -> bool:
        return isinstance(data.get("content"), list)

    def truncate(self, data: Json, *, streamed: bool) -> None:
        block = _blocks(data, "tool_use")[-1]
        block["input"] = cut_input(block.get("input"), streamed=streamed)
        data["stop_reason"] = "max_tokens"

    def error_event(self, sent: int) -> Json:
        return {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}


def _blocks(message: Json, kind: str) -> list[Json]:
    return [block for block in objects(message.get("content")) if block.get("type") == kind]


def _calls_in(message: Json) -> list[ToolCall]:
    return [
        tool_call(each.get("id"), each.get("name"), each.get("input"))
        for each in _blocks(message, "tool_use")
    ]


def _in_deltas(block: Json) -> tuple[Json, list[Json]]:
    def deltas(kind: str, field: str, value: Any) -> list[Json]:
        return [{"type": f"{kind}_delta", field: piece} for piece in pieces(as_text(value or ""))]

    if "input" in block:
        return {**block, "input": {}}, deltas("input_json", "partial_json", block["input"])
    if block.get("type") == "text":
        return {**block, "text": ""}, deltas("text", "text", block.get("text"))
    if block.get("type") == "thinking":
        signature = {"type": "signature_delta", "signature": block.get("signature", "")}
        thoughts = deltas("thinking", "thinking", block.get("thinking"))
        return {**block, "thinking": "", "signature": ""}, [*thoughts, signature]
    return block, []


def _tool_flaws(tools: list[Json]) -> Iterator[str]:
    for index, tool in enumerate(tools):
        if tool.get("type") == "function":
            yield f"tools.{index}: Input tag 'function' does not match any of the expected tags"
        if tool.get("type") not in (None, "custom"):
            continue
        place, schema = f"tools.{index}.custom", tool.get("input_schema")
        if not TOOL_NAME.fullmatch(str(tool.get("name") or "")):
            yield f"{place}.name: String should match pattern '^{TOOL_NAME.pattern}$'"
        if not isinstance(schema, dict):
            yield f"{place}.input_schema: Field required"
        elif schema.get("type") != "object":
            yield f"{place}.input_schema.type: " + (
                "Input should be 'object'" if "type" in schema else "Field required"
            )
        elif any(has_a_bad_type(each) for _, each in subschemas(schema)):
            yield f"{place}.input_schema: JSON schema is invalid. It must match JSON Schema draft 2020-12"
    names = [str(tool["name"]) for tool in tools if "name" in tool]
    if len(set(names)) < len(names):
        yield "tools: Tool names must be unique."


def _order_flaws(messages: list[Json]) -> Iterator[str]:
    waiting: dict[str, int] = {}  # each call that has no result yet, and the message that made it
    for index, message in enumerate(messages):
        role = message.get("role")
        if role not in ("user", "assistant", "system"):
            yield f"messages.{index}.role: Input should be 'user', 'assistant' or 'system'"
        if (
            not message.get("content")
            and role != "system"
            and (role, index) != ("assistant", len(messages) - 1)
        ):
            yield (
                f"messages.{index}: all messages must have non-empty content except for the optional final "
                "assistant message"
            )
        if any(not block.get("text") for block in _blocks(message, "text")):
            yield "messages: text content blocks must be non-empty"
        for position, block in enumerate(_blocks(message, "tool_result")):
            if waiting.pop(str(block.get("tool_use_id")), None) is None:
                yield (
                    f"messages.{index}.content.{position}: unexpected `tool_use_id` found in `tool_result` "
                    f"blocks: {block.get('tool_use_id')}. Each `tool_result` block must have a corresponding "
                    "`tool_use` block in the previous message."
                )
            if not isinstance(block.get("content") or "", str | list):
                yield f"messages.{index}.content.{position}.content: Input should be a valid string"
        waiting.update((str(block.get("id")), index) for block in _blocks(message, "tool_use"))
        # Messages of one role in a row are one turn.
        following = messages[index + 1].get("role") if index + 1 < len(messages) else None
        if waiting and following != role and (role != "assistant" or following is None):
            yield (
                f"messages.{min(waiting.values())}: `tool_use` ids were found without `tool_result` blocks "
                f"immediately after: {', '.join(waiting)}. Each `tool_use` block must have a corresponding "
                "`tool_result` block in the next message."
            )
