"""A conversation in words that name no provider: what a script is given, and what it answers."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

import msgspec

from windtunnel.core.turn import ToolCall, Turn
from windtunnel.core.wording import excerpt

Json = dict[str, Any]
# Only some APIs mark a failed tool. Elsewhere frameworks and people say so in these words.
_SAYS_ERROR = re.compile(
    r"\W*(\w*(error|exception)\b\s*[:(]|error\b(?!s|['\"])|an error occurred|traceback \(|failed\b(?!['\"]))"
    r"|tool \S+ failed\b|.*fix (the errors and try again|your mistakes|the error and try again)\.\s*$",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class Message:
    role: str  # "system", "user", "assistant" or "tool"
    text: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)  # an assistant's
    answers: ToolCall | None = None  # a tool's: the call that this is the result of
    failed: bool = False  # a tool's: marked as an error, where the API has such a mark

    @property
    def tool(self) -> str | None:
        """The name of the tool whose result this is."""
        return self.answers.name if self.answers else None

    @property
    def data(self) -> Any:
        """The text as JSON, or None if it is not."""
        value = parsed(self.text)
        return None if value is self.text else value

    @property
    def is_error(self) -> bool:
        """Whether a tool's result is marked as an error, or plainly says that it is one."""
        if self.failed:
            return True
        data = self.data
        if not isinstance(data, dict):
            return bool(_SAYS_ERROR.match(self.text[:2000]) or self.text.startswith("{'error': '"))
        return bool(data.get("error")) or any(data.get(name) is False for name in ("ok", "success"))

    def __str__(self) -> str:
        calls = [f"{each.name}({as_text(each.arguments)})" for each in self.tool_calls]
        who = f"tool {self.tool}" if self.tool else self.role
        return f"{who}: {excerpt(' '.join([self.text, *calls]), 160)}"


@dataclass(frozen=True)
class Conversation:
    messages: list[Message]
    tools: dict[str, Json]  # the JSON Schema of each tool's arguments, by its name
    model: str = ""

    @property
    def last(self) -> Message:
        return self.messages[-1] if self.messages else Message("user")

    @property
    def prompt(self) -> str:
        """The user's latest words."""
        return next((each.text for each in reversed(self.messages) if each.role == "user"), "")

    @property
    def results(self) -> list[Message]:
        """Every tool result so far."""
        return [each for each in self.messages if each.role == "tool"]

    @property
    def news(self) -> list[Message]:
        """What the model is shown for the first time: all that follows its latest turn."""
        spoken = [index for index, each in enumerate(self.messages) if each.role == "assistant"]
        return self.messages[spoken[-1] + 1 :] if spoken else self.messages

    def __str__(self) -> str:
        lines = [str(each) for each in self.messages[-30:]]
        return "\n".join(["...", *lines] if len(self.messages) > 30 else lines)


@dataclass(frozen=True)
class Demands:
    """The form that a request wants its answer in."""

    schema: Json | None = None  # of the text, if that must be JSON. Empty: any
    may_call: bool = True
    must_call: bool = False
    only: tuple[str, ...] = ()  # the tools that it may call, if not all


class Transcriber:
    """Builds the messages of a conversation, joining each result to the call that it answers."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self._calls: dict[str, ToolCall] = {}
        self._waiting: list[ToolCall] = []  # of the model's latest turn, with no result yet

    def say(self, role: Any, text: str, calls: list[ToolCall] | None = None) -> None:
        if calls:
            goes_on = self.messages and self.messages[-1].role == "assistant"
            self._waiting = [*(self._waiting if goes_on else ()), *calls]
        self._calls.update((each.id, each) for each in calls or ())
        self.messages.append(Message("system" if role == "developer" else str(role), text, calls or []))

    def result(self, call_id: Any, text: str, *, failed: bool = False) -> None:
        self.messages.append(Message("tool", text, answers=self._calls.get(str(call_id)), failed=failed))

    def result_by_name(self, name: Any, call_id: Any, text: str, *, failed: bool = False) -> None:
        """Where ids are optional, results come in the order of their calls."""
        named = [each for each in self._waiting if not name or each.name == name]
        call = next((each for each in named if each.id == call_id), named[0] if named else None)
        self._waiting = [each for each in self._waiting if each is not call]
        call = call or (tool_call(call_id, name, None) if name else None)
        self.messages.append(Message("tool", text, answers=call, failed=failed))


def objects(value: Any) -> list[Json]:
    """The objects in what should be a list of them. Agents and servers send anything."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def an_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def a_count(value: Any) -> int:
    return value if isinstance(value, int) else 0


def text_of(content: Any) -> str:
    """Content as most APIs write it: a string, or parts of which some hold text."""
    if isinstance(content, str):
        return content
    return "".join(str(part.get("text") or part.get("refusal") or "") for part in objects(content))


def parsed(text: Any) -> Any:
    try:
        return msgspec.json.decode(text) if isinstance(text, str) else text
    except (ValueError, RecursionError):
        return text


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def tool_call(call_id: Any, name: Any, arguments: Any) -> ToolCall:
    return ToolCall(id=str(call_id or ""), name=str(name or ""), arguments=parsed(arguments or "{}"))


def estimate_tokens(value: Any) -> int:
    return len(as_text(value)) // 4 + 1


def with_usage(turn: Turn, body: Json) -> Turn:
    """A script has no tokenizer, but agents add usage up, so it must be plausible."""
    said = [turn.text, *(each.arguments for each in turn.tool_calls)]
    return msgspec.structs.replace(
        turn, input_tokens=estimate_tokens(body), output_tokens=estimate_tokens(said)
    )
