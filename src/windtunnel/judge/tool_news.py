"""What a tool said after a fault that it does not say without one."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from windtunnel.core.call import Call
from windtunnel.core.effect import Tier
from windtunnel.core.shapes import leaves
from windtunnel.core.trace import CallLog
from windtunnel.core.turn import ToolCall
from windtunnel.inference.tool_outcomes import A_REPORT, may_stop_a_tool, plainly_failed
from windtunnel.judge.blame import never_made_good
from windtunnel.judge.outputs import as_data
from windtunnel.judge.tool_calls import tool_calls_of

_BLANKS = frozenset(
    "none null nil undefined status result message a an the to for of is was has been".split()
)


@dataclass
class Told:
    """A tool call that a fault spoilt, beside the same call without the fault."""

    tool: ToolCall
    usual: ToolCall
    behind: list[Call]  # if a second try got nowhere, with the calls of the first
    lost: Call

    @property
    def is_as_usual(self) -> bool:
        return self.tool.result == self.usual.result

    @property
    def is_a_write(self) -> bool:
        return self.lost.tier != Tier.READ

    @property
    def only_adds(self) -> bool:
        """It reports the rest of its work as ever."""
        wrote = any(call.effects and not plainly_failed(call) for call in self.behind)
        return wrote and self._before <= _words(self.tool.result)

    @cached_property
    def has_news(self) -> bool:
        """Words of its own: not the usual ones, the data's, or those of any success."""
        got = (call.result for call in self.behind if not plainly_failed(call))
        data = (value for each in (self.tool.arguments, *got) for _, value in leaves(each))
        known = self._before | _BLANKS | _words(self.tool.name, *data)

        def news(*texts: object) -> list[str]:
            words = _words(*texts) - known
            return [each for each in words if not (re.search(r"\d", each) or A_REPORT.search(each))]

        result, has_failed = as_data(self.tool.result), plainly_failed(self.lost)
        if self.is_a_write and has_failed:
            counts_none = isinstance(result, dict) and "0" in _words(self.tool.result) - self._before
            return counts_none or bool(news(self.tool.result))
        if not has_failed and 2 * len(self._before & _words(self.tool.result)) > len(self._before):
            return False  # the usual answer, around a hole
        # One word in the place of a value is a default, and no message.
        return any(len(news(name, value)) > 1 for name, value in leaves(result))

    @cached_property
    def _before(self) -> set[str]:
        return _words(self.usual.result)


def told_after_faults(trace: CallLog, usual: CallLog) -> Iterator[Told]:
    before = {gist(tool): tool for _, tool in tool_calls_of(usual) if tool.result is not None}
    earlier: dict[str, list[Call]] = {}
    for _, tool in tool_calls_of(trace):
        behind = [trace[number - 1] for number in tool.caused]
        if not any(call.succeeded or call.fault for call in behind):
            behind = [*earlier.get(gist(tool), ()), *behind]
        earlier[gist(tool)] = behind
        same = before.get(gist(tool))
        answer = trace[tool.shown_in - 1].turn if tool.shown_in else None
        if answer and answer.played and same and not same.failed:
            for lost in _left_spoilt(behind):
                yield Told(tool, same, behind, lost)


def gist(tool: ToolCall) -> str:
    return repr((tool.name, tool.arguments))


def _left_spoilt(behind: list[Call]) -> Iterable[Call]:
    return never_made_good(behind, [call for call in behind if may_stop_a_tool(call)])[-1:]


def _words(*texts: object) -> set[str]:
    parted = (re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", str(each)) for each in texts)
    return {word for each in parted for word in re.findall(r"[^\W_]+", each.casefold())}
