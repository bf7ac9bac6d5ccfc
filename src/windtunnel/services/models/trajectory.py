"""What an agent did, read from its model traffic: each tool call, its result, and the calls it made."""

import re
from typing import Any

from windtunnel.core.call import Call
from windtunnel.core.shapes import leaves
from windtunnel.core.turn import Played, ToolCall, Turn
from windtunnel.services.models.conversation import Conversation, a_count, an_object, objects
from windtunnel.services.models.dialect import Dialect, dialect_named, events_in, frames_in
from windtunnel.services.models.endpoints import endpoint_at
from windtunnel.services.models.history import History

MOST_OPEN = 128  # tool calls that may be under way at once
_SPOILT = {"cut-stream", "stream-error"}


class Trajectory:
    """Sees each answered call, whoever answered it, and fills in `Call.turn`."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._open: list[tuple[Call, ToolCall]] = []  # asked for, and no result shown yet
        self._made: set[tuple[int, str]] = set()  # the operations that each tool call has got through

    def see(self, call: Call) -> None:
        if not call.model:
            for tool in self._causes_of(call):
                tool.caused.append(call.number)
                if call.succeeded:
                    self._made.add((id(tool), call.operation))
            return
        method, _, path = call.target.partition(" ")
        endpoint = endpoint_at(method, path)
        if endpoint is not None and endpoint.dialect is not None:
            self._read(call, dialect_named(endpoint.dialect))
        elif endpoint is None or endpoint.generates:
            call.turn = _tokens_alone(call.result)
        if call.turn and call.fault:  # a model that was asked leaves notes, or a count of tokens
            call.turn.from_fault = not (call.detail or call.turn.input_tokens)

    def _read(self, call: Call, dialect: Dialect) -> None:
        body = self._history.spelled_out(call.args, dialect)
        conversation = dialect.read(body)
        self._note_results(call, conversation)
        data = _whole_answer(call.result, dialect)
        turn = call.turn = dialect.turn(data) if data else Turn()
        turn.played = (call.detail or {}).get("played")
        turn.offered = list(conversation.tools)
        if call.succeeded and "refusal" in call.fault_kinds:  # Ollama's has no mark
            turn.stop = "refusal"
        if call.mishap or _SPOILT.intersection(call.fault_kinds):  # paid for, and not heard
            turn.text, turn.tool_calls, turn.stop = "", [], "cut"
        elif call.succeeded:
            if dialect.is_kept(body):
                self._history.keep(body, data)
            # Tools that the model finds by searching are not in the request.
            unlisted = any("search" in str(each.get("type")) for each in objects(body.get("tools")))
            for tool in turn.tool_calls:
                tool.schema = conversation.tools.get(tool.name, {} if unlisted else None)
            if turn.played not in (Played.DONE, Played.GAVE_UP):  # a tool that takes the answer never runs
                self._open = [*self._open, *((call, tool) for tool in turn.tool_calls)][-MOST_OPEN:]

    def _note_results(self, call: Call, conversation: Conversation) -> None:
        for message in conversation.news:
            if message.answers is not None and (tool := self._close(message.answers, call.agent)):
                tool.result, tool.shown_in = message.text, call.number
                tool.failed = tool.failed or message.is_error

    def _close(self, answered: ToolCall, agent: str | None) -> ToolCall | None:
        """By id; or by its arguments, since some servers give no ids and some frameworks make their own."""
        alike = [
            (tool.id == answered.id, tool.arguments == answered.arguments, asker.number, -index)
            for index, (asker, tool) in enumerate(self._open)
            if tool.name == answered.name and asker.agent == agent
        ]
        best = max(alike, default=None)
        return self._open.pop(-best[-1])[1] if best and any(best[:2]) else None

    def _causes_of(self, call: Call) -> list[ToolCall]:
        """Among tools that run side by side, the one whose arguments and name the call bears out."""
        running = [each for each in self._open if each[0].agent == call.agent and each[0].succeeded]
        if len(running) < 2:
            return [tool for _, tool in running]
        sent = {(name, str(value).lower()) for name, value in leaves(call.args)}
        values = {value for _, value in sent}.union(call.target.lower().split("/"))
        operation = call.operation.lower()

        def fit(asker: Call, tool: ToolCall) -> tuple[int, ...]:
            given = {(name, str(value).lower()) for name, value in leaves(tool.arguments)}
            named = sum(stem in operation for stem in _stems(tool.name))
            is_new = (id(tool), call.operation) not in self._made
            return sum(value in values for _, value in given), len(given & sent) + named, asker.number, is_new

        fits = [fit(*each) for each in running]
        best = max(fits)
        tied = [tool for (_, tool), each in zip(running, fits, strict=True) if each == best]
        # Of two calls that are just alike, one makes each request.
        alike = all((tool.name, tool.arguments) == (tied[0].name, tied[0].arguments) for tool in tied)
        return tied[:1] if alike else tied


def conversation_in(call: Call) -> Conversation:
    """As far as the request itself holds it."""
    method, _, path = call.target.partition(" ")
    endpoint = endpoint_at(method, path)
    return (
        dialect_named(endpoint.dialect).read(call.args)
        if endpoint and endpoint.dialect
        else Conversation([], {})
    )


def _stems(name: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in re.findall(r"[A-Z]?[a-z]{3,}", name)}


def _whole_answer(result: Any, dialect: Dialect) -> dict[str, Any]:
    """A recording keeps a stream as its text or its events."""
    if isinstance(result, dict):
        return result
    events = events_in(dialect.frames_of(result.encode())) if isinstance(result, str) else objects(result)
    return dialect.assemble(events) or {}


def _tokens_alone(result: Any) -> Turn:
    result = events_in(frames_in(result)) if isinstance(result, str) else result
    last = an_object(result[-1] if isinstance(result, list) and result else result)
    counts = {**last, **an_object(last.get("usage")), **an_object(last.get("usageMetadata"))}

    def first_of(*names: str) -> int:
        return max(a_count(counts.get(name)) for name in names)

    return Turn(
        input_tokens=first_of("prompt_tokens", "promptTokenCount", "prompt_eval_count", "inputTokens"),
        output_tokens=first_of("completion_tokens", "candidatesTokenCount", "eval_count", "outputTokens"),
    )
