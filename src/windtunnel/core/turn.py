"""What a language model answered, and what came of the tools that it called."""

from enum import StrEnum
from typing import Any

from msgspec import Struct

# Rules name the model's call of the tool `refund` as the operation "model.tool.refund".
TOOL_PREFIX = "model.tool."
# In a plan of faults, it has `--model auto` give up after a failed tool call, and not call again.
GIVE_UP = "give-up@model"
# These have it take what a tool says after a failed call for a failure, or for a success, in any words.
DOUBT, TRUST = "doubt@model", "trust@model"
CHOICES = (GIVE_UP, DOUBT, TRUST)
COULD_NOT_FINISH = "I could not finish"


class Played(StrEnum):
    """What `--model auto` meant by an answer."""

    CALL = "call"
    AGAIN = "again"  # the call that has just failed
    DONE = "done"
    GAVE_UP = "gave-up"


class ToolCall(Struct, kw_only=True, omit_defaults=True):
    name: str
    arguments: Any  # as text, if they were not JSON
    id: str = ""
    schema: dict[str, Any] | None = None  # the tool's own; None if the model was offered no such tool
    result: str | None = None  # what the model was then shown; None if it never was
    failed: bool = False  # the result is an error
    shown_in: int | None = None  # the model call that carried the result
    caused: list[int] = []  # the calls to services that the tool made


class Turn(Struct, kw_only=True, omit_defaults=True):
    text: str = ""
    tool_calls: list[ToolCall] = []
    offered: list[str] = []  # the names of the tools that it could call
    stop: str = ""  # "length", "refusal" or "cut", where the answer did not end normally
    input_tokens: int = 0
    output_tokens: int = 0
    played: Played | None = None
    from_fault: bool = False  # a fault answered in its place, and the model was never asked
