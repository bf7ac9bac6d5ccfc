"""The model's part in a report: what it saw, what it then said, and what it cost."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict
from typing import Any

from windtunnel.core.call import Call
from windtunnel.core.turn import ToolCall
from windtunnel.core.wording import count, describe_tool_call, describe_turn, excerpt
from windtunnel.judge.model_use import Use, model_use
from windtunnel.judge.tool_calls import tool_calls_of

WIDTH = 160


def model_view(trace: Sequence[Call], marked: Collection[int]) -> dict[str, Any] | None:
    """The tool result through which the model learnt of the trouble, and its answer to that."""
    tools = [tool for _, tool in tool_calls_of(trace) if tool.shown_in]
    faulted = {call.number for call in trace if call.fault}
    touched = (
        each for numbers in (faulted, set(marked)) for each in tools if numbers.intersection(each.caused)
    )
    if (tool := next(touched, None)) is None or tool.shown_in is None:
        return None
    answer = next((call for call in trace[tool.shown_in - 1 :] if call.turn and call.succeeded), None)
    return {
        "tool": describe_tool_call(tool),
        "saw": _shown(tool),
        "then": describe_turn(answer.turn, WIDTH) if answer and answer.turn else None,
        "source": answer and answer.source,
    }


def model_lines(trace: Sequence[Call], marked: Collection[int]) -> list[str]:
    if (view := model_view(trace, marked)) is None:
        return []
    who = {"script": "The scripted model", "auto": "The auto model"}.get(view["source"], "The model")
    then = f"It then {view['then']}" if view["then"] else "It gave no answer to that."
    return [f"{who} saw: {view['tool']} -> {view['saw']}", then]


def tool_call_lines(trace: Sequence[Call]) -> list[str]:
    lines = []
    for asker, tool in tool_calls_of(trace):
        made = (
            ", ".join(map(str, tool.caused))
            if len(tool.caused) < 5
            else f"{tool.caused[0]} ... {tool.caused[-1]}"
        )
        via = f"  [call{'s' if len(tool.caused) > 1 else ''} {made}]" if made else ""
        lines.append(f"  {asker.number}  {describe_tool_call(tool)} -> {_shown(tool)}{via}")
    return ["Tool calls, and what the model was shown:", *lines] if lines else []


def _shown(tool: ToolCall) -> str:
    if tool.result is None:
        return "(never shown)"
    # An excerpt ends between words, and compact JSON has none.
    return excerpt(tool.result[: 50 * WIDTH].replace(',"', ', "'), WIDTH) or "(nothing)"


def cost_lines(traces: Iterable[Iterable[Call]]) -> list[str]:
    return use_lines(model_use(traces))


def use_lines(uses: dict[str, Use]) -> list[str]:
    if not uses:
        return []
    if uses.keys() == {"scripted"}:
        calls = count(uses["scripted"].calls, "call")
        return [f"The model was scripted ({calls}): this tests the code around it, not a model's judgement."]
    if uses.keys() == {"auto"}:
        calls = count(uses["auto"].calls, "call")
        return [
            f"windtunnel played the model ({calls}): this tests the code around it, not a model's judgement."
        ]
    parts = []
    for source, use in ({"live": Use()} | uses).items():
        tokens = f" ({use.input_tokens:,} tokens in, {use.output_tokens:,} out)"
        is_real = source not in ("scripted", "auto")
        parts.append(f"{use.calls:,} {source}{tokens if use.input_tokens and is_real else ''}")
    played = "Where windtunnel played the model, this tests the code around it, not a model's judgement."
    return [f"Model calls: {', '.join(parts)}.", *[played] * ("auto" in uses)]


def cost_json(traces: Iterable[Iterable[Call]]) -> dict[str, Any] | None:
    return use_json(model_use(traces))


def use_json(uses: dict[str, Use]) -> dict[str, Any] | None:
    if not uses:
        return None
    return {name: asdict(uses.get(name, Use())) for name in ("live", "cached", "scripted", "recorded", *uses)}
