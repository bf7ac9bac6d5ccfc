"""OpenAI's Responses API."""

from collections.abc import Iterator
from itertools import pairwise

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

_CALLS = ("function_call", "custom_tool_call")
_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_ECHOED = ("instructions", "max_output_tokens", "previous_response_id", "temperature", "top_p", "text")


def input_items(body: Json) -> list[Json]:
    given = body.get("input")
    return [{"role": "user", "content": given}] if isinstance(given, str) else objects(given)


class Responses(Dialect):
    vendor = "openai"
    items = "input"

    def read(self, body: Json) -> Conversation:
        transcriber = Transcriber()
        if body.get("instructions"):
            transcriber.say("system", text_of(body["instructions"]))
        for item in input_items(body):
            if item.get("type") in _CALLS:
                # The API has an item for each part of one turn.
                goes_on = transcriber.messages and transcriber.messages[-1].role == "assistant"
                begun = transcriber.messages.pop() if goes_on else None
                calls = [*(begun.tool_calls if begun else ()), _call_in(item)]
                transcriber.say("assistant", begun.text if begun else "", calls)
            elif item.get("type") in _OUTPUTS:
                transcriber.result(item.get("call_id"), text_of(item.get("output")))
            elif "role" in item:
                transcriber.say(item["role"], text_of(item.get("content")))
        return Conversation(transcriber.messages, _tools_in(body.get("tools")), str(body.get("model") or ""))

    def demands(self, body: Json) -> Demands:
        return openai_demands(an_object(body.get("text")).get("format"), body.get("tool_choice"))

    def previous_id(self, body: Json) -> object:
        return body.get("previous_response_id")

    def is_kept(self, body: Json) -> bool:
        return body.get("store") is not False

    def continued(self, earlier: Json, answer: Json, body: Json) -> Json:
        items = [*input_items(earlier), *objects(answer.get("output")), *input_items(body)]
        return {**body, "input": items, "previous_response_id": earlier.get("previous_response_id")}

    def objections_at(self, host: str, body: Json) -> Iterator[Error]:
        # No host can go on from an answer that it does not have.
        if OPENAI_HOSTS.fullmatch(host) or body.get("previous_response_id"):
            yield from self.objections(body)

    def objections(self, body: Json) -> Iterator[Error]:
        if previous := body.get("previous_response_id"):
            message = f"Previous response with id '{previous}' not found."
            yield invalid(message, "previous_response_id", "previous_response_not_found")
        if not body.get("prompt"):
            yield from (missing(name) for name in ("model", "input") if body.get(name) is None)
        for index, tool in enumerate(objects(body.get("tools"))):
            if "type" not in tool:
                yield missing(f"tools[{index}].type")
            elif tool["type"] == "function":
                yield from openai_tool_objections(tool, f"tools[{index}]")
        items = input_items(body)
        calls = dict.fromkeys(str(each.get("call_id")) for each in items if each.get("type") in _CALLS)
        outputs = dict.fromkeys(str(each.get("call_id")) for each in items if each.get("type") in _OUTPUTS)
        is_held = body.get("conversation") or any(each.get("type") == "item_reference" for each in items)
        known = {str(each.get("call_id")) for each in items if str(each.get("type")).endswith("_call")}
        for call_id in (each for each in outputs if each not in known and not is_held):
            yield invalid(f"No tool call found for function call output with call_id {call_id}.", "input")
        for call_id in (each for each in calls if each not in outputs):
            yield invalid(f"No tool output found for function call {call_id}.", "input")
        for item, after in pairwise([*items, {"role": "user"}]):
            is_stored = item.get("type") == "reasoning" and str(item.get("id")).startswith("rs_")
            if is_stored and after.get("role") == "user" and self.is_kept(body):
                lacks = "was provided without its required following item"
                yield invalid(f"Item '{item['id']}' of type 'reasoning' {lacks}.", "input")

    def turn(self, data: Json) -> Turn:
        items, usage = objects(data.get("output")), an_object(data.get("usage"))
        parts = [part for each in items if each.get("role") for part in objects(each.get("content"))]
        reason = an_object(data.get("incomplete_details")).get("reason")
        refused = reason == "content_filter" or any(part.get("type") == "refusal" for part in parts)
        return Turn(
            text=text_of(parts),
            tool_calls=[_call_in(each) for each in items if each.get("type") in _CALLS],
            stop="refusal" if refused else "length" if reason else "",
            input_tokens=a_count(usage.get("input_tokens")),
            output_tokens=a_count(usage.get("output_tokens")),
        )

    def answer(self, turn: Turn, body: Json, stamp: Stamp) -> Json:
        output: list[Json] = []
        if turn.text or not turn.tool_calls:
            part: Json = {"type": "output_text", "text": turn.text, "annotations": [], "logprobs": []}
            part = {"type": "refusal", "refusal": turn.text} if turn.stop == "refusal" else part
            output.append(
                {"id": stamp.new_id("msg_"), "type": "message", "role": "assistant", "content": [part]}
            )
        output += [
            {
                "id": stamp.new_id("fc_"),
                "type": "function_call",
                "call_id": stamp.new_id("call_"),
                "name": each.name,
                "arguments": as_text(each.arguments),
            }
            for each in turn.tool_calls
        ]
        return {
            "id": stamp.new_id("resp_"),
            "object": "response",
            "created_at": stamp.now,
            "status": "completed",
            "error": None,
            "incomplete_details": None,
            "model": body.get("model") or "",
            "output": [{**item, "status": "completed"} for item in output],
            "parallel_tool_calls": body.get("parallel_tool_calls", True),
            "tool_choice": body.get("tool_choice") or "auto",
            "tools": body.get("tools") or [],
            "metadata": body.get("metadata") or {},
            **{name: body.get(name) for name in _ECHOED},
            "usage": {
                "input_tokens": turn.input_tokens,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": turn.output_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": turn.input_tokens + turn.output_tokens,
            },
        }

    def events(self, data: Json, body: Json) -> list[Json]:
        begun: Json = {
            **data,
            "status": "in_progress",
            "output": [],
            "usage": None,
            "incomplete_details": None,
        }
        events: list[Json] = [{"type": kind, "response": begun} for kind in ("created", "in_progress")]
        for index, item in enumerate(objects(data.get("output"))):
            events += ({**event, "output_index": index} for event in _item_events(item))
        events.append({"type": data.get("status") or "completed", "response": data})
        return [
            {**event, "type": f"response.{event['type']}", "sequence_number": number}
            for number, event in enumerate(events)
        ]

    def assemble(self, events: list[Json]) -> Json | None:
        last = next((each for each in reversed(events) if "response" in each), {})
        data = an_object(last.get("response"))
        # Some servers leave the items out of the last event, having sent each before.
        items = [each.get("item") for each in events if each.get("type") == "response.output_item.done"]
        data = {**data, "output": data.get("output") or items}
        ended = last.get("type") in ("response.completed", "response.incomplete")
        return data if ended and self.is_whole(data) else None

    def is_whole(self, data: Json) -> bool:
        return "output" in data and data.get("status") in ("completed", "incomplete", None)

    def truncate(self, data: Json, *, streamed: bool) -> None:
        item = [each for each in objects(data["output"]) if each.get("type") in _CALLS][-1]
        name = "input" if "input" in item else "arguments"
        item.update({name: first_half(as_text(item.get(name) or "{}")), "status": "incomplete"})
        data.update(status="incomplete", incomplete_details={"reason": "max_output_tokens"})

    def error_event(self, sent: int) -> Json:
        return {
            "type": "error",
            "code": "server_error",
            "message": OPENAI_SERVER_ERROR,
            "param": None,
            "sequence_number": sent,
        }


def _call_in(item: Json) -> ToolCall:
    return tool_call(item.get("call_id"), item.get("name"), item.get("arguments", item.get("input")))


def _tools_in(tools: object) -> dict[str, Json]:
    found = {}
    for tool in objects(tools):
        if tool.get("type") == "namespace":
            found.update(_tools_in(tool.get("tools")))
        elif "name" in tool:
            found[str(tool["name"])] = an_object(tool.get("parameters"))
    return found


def _item_events(item: Json) -> Iterator[Json]:
    of_item = {"item_id": item.get("id")}
    if item.get("type") == "function_call":
        arguments = as_text(item.get("arguments") or "")
        yield {"type": "output_item.added", "item": {**item, "arguments": "", "status": "in_progress"}}
        for piece in pieces(arguments):
            yield {"type": "function_call_arguments.delta", **of_item, "delta": piece}
        whole = {"name": item.get("name"), "arguments": arguments}
        yield {"type": "function_call_arguments.done", **of_item, **whole}
    elif item.get("type") == "message":
        yield {"type": "output_item.added", "item": {**item, "content": [], "status": "in_progress"}}
        for index, part in enumerate(objects(item.get("content"))):
            yield from ({**event, **of_item, "content_index": index} for event in _part_events(part))
    else:
        yield {"type": "output_item.added", "item": item}
    yield {"type": "output_item.done", "item": item}


def _part_events(part: Json) -> Iterator[Json]:
    kind, field = ("refusal", "refusal") if part.get("type") == "refusal" else ("output_text", "text")
    extra: Json = {"logprobs": []} if kind == "output_text" else {}
    yield {"type": "content_part.added", "part": {**part, field: ""}}
    yield from ({"type": f"{kind}.delta", "delta": piece, **extra} for piece in pieces(text_of([part])))
    yield {"type": f"{kind}.done", field: text_of([part]), **extra}
    yield {"type": "content_part.done", "part": part}
