"""Whether an agent with a model had reason to tell its user of a failure. Its prose is never judged."""

import re

from windtunnel.core.call import CRASH, Call
from windtunnel.core.shapes import Batch
from windtunnel.core.trace import CallLog
from windtunnel.core.turn import ToolCall
from windtunnel.judge.blame import had_a_field_renamed
from windtunnel.judge.tool_calls import tool_calls_of
from windtunnel.judge.values import troubles

_CAUTION = re.compile(r"warn|missing", re.IGNORECASE)  # no claim of failure, but a model may pass it on
_NOT_TALK = ("embeddings", "count_tokens", "models.list")


def has_a_model(trace: CallLog) -> bool:
    return any(call.model and not any(word in call.operation for word in _NOT_TALK) for call in trace)


def model_said(trace: CallLog) -> str:
    turn = next((call.turn for call in reversed(trace.calls) if call.turn), None)
    return turn.text if turn else ""


def may_have_explained(trace: CallLog, usual: CallLog | None) -> bool:
    """False if nothing failed that the model could know of: it then speaks as it does of a success."""
    tools = [tool for _, tool in tool_calls_of(trace)]
    usual_tools = [tool for _, tool in tool_calls_of(usual or ())]
    usual_results = {(tool.name, tool.result) for tool in usual_tools if tool.result is not None}
    usual_words = {word for tool in usual_tools for word in _troubles(tool)}
    vocabulary: dict[str, set[str]] = {}
    for name, result in usual_results:
        vocabulary.setdefault(name, set()).update(_words(result))
    hidden: set[int] = set()
    for tool in tools:
        if (tool.name, tool.result) in usual_results:
            hidden.update(tool.caused)  # whatever went wrong in there, the tool reported what it always does
        elif tool.failed or (usual is not None and _troubles(tool) - usual_words):
            return True
        elif tool.result is not None and _words(tool.result) <= vocabulary.get(tool.name, set()):
            hidden.update(tool.caused)  # less than usual, such as [] or a total of 0, and no word of why
    # The code around the model may have said what the tool did not.
    if _around_the_answer(trace) not in ("", _around_the_answer(usual) if usual else ""):
        hidden = set()
    return any(_visibly_failed(call) and call.number not in hidden for call in trace)


def _troubles(tool: ToolCall) -> set[str]:
    return troubles(tool.result or "") | {word.lower() for word in _CAUTION.findall(tool.result or "")}


def _words(result: str) -> set[str]:
    return set() if result.strip() in ("null", "None") else set(re.findall(r"\b[^\W\d]+\b", result))


def _around_the_answer(trace: CallLog) -> str:
    """What the code around the model printed."""
    output = trace.ending.output if trace.ending else ""
    return re.sub(r"[\d\s]+", "", output.replace(model_said(trace).strip(), ""))


def _visibly_failed(call: Call) -> bool:
    return (
        not (call.succeeded or call.delivery or CRASH in call.fault_kinds)
        or (isinstance(call.shape, Batch) and bool(call.shape.refused))
        or (call.turn is not None and bool(call.turn.stop))
        or had_a_field_renamed(call)
    )
