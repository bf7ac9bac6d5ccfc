"""What became of a tool's calls, and the few words of a result that need no context."""

import re

from windtunnel.core.call import Call
from windtunnel.core.effect import Tier
from windtunnel.core.shapes import Batch

NOTHING = re.compile(r"\W*(?:none|null|undefined|0|(?:.* )?(?:no|0) \w.*|nothing\b.*)?\W*", re.IGNORECASE)
A_REPORT = re.compile(
    r"^\W*[\d.,]+\W*$|\b(?:ok|okay|true|done|success\w*|succeeded|complete\w*|sent|paid|created|saved|posted"
    r"|updated|deleted|queued|booked|processed|recorded|notified)\b",
    re.IGNORECASE,
)


def plainly_failed(call: Call) -> bool:
    is_in_part = isinstance(call.shape, Batch) and bool(call.shape.refused)
    return not call.succeeded or is_in_part or bool({"soft-error", "late-failure"} & {*call.fault_kinds})


def may_stop_a_tool(call: Call) -> bool:
    """A fault made it fail, or took a field from its reply."""
    if "late-failure" in call.fault_kinds and call.tier != Tier.READ:
        return False  # it was accepted
    is_struck = bool(call.fault or call.replayed)
    return (is_struck and plainly_failed(call)) or "rename-field" in call.fault_kinds
