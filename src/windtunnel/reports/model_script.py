"""A run's conversation, as a script to edit."""

from collections.abc import Iterable
from pathlib import Path
from pprint import pformat
from textwrap import indent
from typing import Any

from windtunnel.core.call import Call
from windtunnel.core.errors import UsageError
from windtunnel.core.files import write_file
from windtunnel.core.trace import CallLog
from windtunnel.core.turn import COULD_NOT_FINISH, Played, Turn
from windtunnel.core.wording import count
from windtunnel.judge.tool_calls import tool_calls_of

LONGEST_FAILURE = 500  # characters
_HEADING = '"""The model\'s part, from windtunnel. Edit it freely.'
_SCRIPT = """{heading}

To use it, leave out `--model auto` and `model = "auto"`, and put this in the world file:

    [model]
    script = {name}
\"\"\"

# For each conversation: some of the user's words, and the model's turns in order.
CONVERSATIONS = [
{conversations}
]
# The results that tell of a failure without being marked as errors. Add your tools' own.
FAILURES = {failures}
TRIES = 2  # of a tool that fails


def reply(conversation):
    asked = " ".join(each.text for each in conversation.messages if each.role == "user")
    turns = next((turns for words, turns in CONVERSATIONS if words in asked), CONVERSATIONS[0][1])
    done, failures, failed = 0, 0, False
    for message in conversation.messages:
        if message.role == "assistant":
            done, failures, failed = done + 1, failures if failed else 0, False
        elif message.role == "tool" and (message.is_error or message.text in FAILURES) and not failed:
            done, failures, failed = done - 1, failures + 1, True
    if failed and failures >= TRIES:
        return f"{could_not}: {{conversation.last.tool}} failed."
    return turns[min(done, len(turns) - 1)]
"""


def check_script_path(path: Path) -> None:
    if path.suffix != ".py":
        raise UsageError(f"the script is Python, so end its name in .py, not {path.name}.")
    if path.exists():
        raise UsageError(f"{path} is already there, and may hold your edits. Delete it, or name another.")


def write_script(trace: CallLog | None, path: Path, under_faults: Iterable[CallLog] = ()) -> str:
    """Gives a line for the report."""
    from windtunnel.services.models.trajectory import conversation_in

    conversations: dict[str, list[Any]] = {}
    ended: set[str] = set()
    words = ""
    for call in trace or ():
        turn = call.turn
        if not (turn and call.succeeded and (turn.text or turn.tool_calls)) or turn.played == Played.GAVE_UP:
            continue
        asked = [each.text for each in conversation_in(call).messages if each.role == "user"]
        words = asked[0] if asked else words
        if words not in ended and not (turn.tool_calls and all(each.failed for each in turn.tool_calls)):
            conversations.setdefault(words, []).append(_written(turn))
        if turn.played == Played.DONE:
            ended.add(words)
    if not conversations:
        return f"No model answered, so no {path}."
    blocks = []
    for words, turns in conversations.items():
        lines = "".join(f"{indent(pformat(each, width=98, sort_dicts=False), ' ' * 12)},\n" for each in turns)
        blocks.append(
            f"    (\n        {_telling(words, conversations)!r},\n        [\n{lines}        ],\n    ),"
        )
    name = '"' + "".join(each for each in path.name if each not in '"\\') + ':reply"'
    text = _SCRIPT.format(
        heading=_HEADING,
        name=name,
        conversations="\n".join(blocks),
        could_not=COULD_NOT_FINISH,
        failures=pformat(_unmarked_failures(trace or (), under_faults), width=98),
    )
    write_file(path, text)
    return f"Wrote the model's {count(sum(map(len, conversations.values())), 'turn')} to {path}."


def _unmarked_failures(usual: Iterable[Call], under_faults: Iterable[CallLog]) -> list[str]:
    from windtunnel.services.models.conversation import Message

    known = {tool.result for _, tool in tool_calls_of(usual)}
    told = (tool.result for each in under_faults for _, tool in tool_calls_of(each) if tool.failed)
    texts = dict.fromkeys(
        each for each in told if each and each not in known and len(each) <= LONGEST_FAILURE
    )
    return [each for each in texts if not Message(role="tool", text=each).is_error]


def _telling(words: str, conversations: dict[str, list[Any]]) -> str:
    return words if any(words[:80] in other for other in conversations if other != words) else words[:80]


def _written(turn: Turn) -> Any:
    calls = [{"tool": each.name, "arguments": each.arguments} for each in turn.tool_calls]
    return turn.text if not calls else calls[0] if len(calls) == 1 else calls
