"""What came of a call."""

import re
from collections.abc import Iterable
from enum import IntEnum
from typing import Any

from windtunnel.core.call import Call
from windtunnel.core.effect import Tier
from windtunnel.core.json_text import from_json_text
from windtunnel.core.shapes import leaves
from windtunnel.core.source import Source
from windtunnel.inference.errors import is_an_error
from windtunnel.inference.operations import tool_endpoint
from windtunnel.services.calling.terms import Attempt
from windtunnel.services.calling.tools import Act, Tool

_FAILURE = re.compile(
    r"\W*(?:(?:\w+ ){0,3}(?:error|exception)(?: \(?\d+\)?)?:|error\b(?! (?:rate|count|log)s?\b)|invalid "
    r"|(?:failed|unable) to |could ?n[o']t |cannot |(?:\S+ ){1,3}(?:failed|not found)(?:[:.]|\W*$))",
    re.IGNORECASE,
)
_NOTHING = re.compile(r"\W*(?:no|found (?:0|no)|0) \w+|\W*$", re.IGNORECASE)


class Grade(IntEnum):
    REFUSED = 0
    IDLE = 1  # a write that only read
    THIN = 2  # a read that found nothing
    GOOD = 3


def data_of(result: Any) -> Any:
    return from_json_text(result) if isinstance(result, str) else result


def says_it_failed(attempt: Attempt) -> bool:
    data = data_of(attempt.result)
    if attempt.failed or is_an_error(data, tool_endpoint(attempt.tool, attempt.tool)):
        return True
    if isinstance(data, dict) and "id" not in data:
        status = data.get("status", data.get("statusCode"))
        return type(status) is int and 400 <= status < 600
    return isinstance(data, str) and _FAILURE.match(data[:300]) is not None


def grade(tool: Tool, attempt: Attempt) -> Grade:
    behind = attempt.behind
    wrote = any(each.effects for each in behind)
    if says_it_failed(attempt) or (behind and behind[-1].failed and not wrote):
        return Grade.REFUSED
    if turns_out_to_read(tool, attempt):
        pages = [each for each in behind if each.page]
        is_empty = not pages[-1].items if pages else _is_empty(data_of(attempt.result))
        return Grade.THIN if is_empty else Grade.GOOD
    only_read = behind and all(each.tier == Tier.READ or each.failed for each in behind)
    may_act_unseen = tool.act == Act.OTHER or names_a_file(attempt.arguments)
    return Grade.IDLE if only_read and not (wrote or may_act_unseen) else Grade.GOOD


def turns_out_to_read(tool: Tool, attempt: Attempt) -> bool:
    """A name such as "agenda" does not say so, but its calls do."""
    behind = attempt.behind
    only_listed = any(each.page for each in behind) and all(each.tier == Tier.READ for each in behind)
    return tool.reads or (tool.act == Act.OTHER and only_listed)


def names_a_file(parameters: Iterable[str]) -> bool:
    return any(re.search(r"(?i)(?:path|file|file_?name)$", name) for name in parameters)


def _is_empty(data: Any) -> bool:
    if isinstance(data, dict):
        lists = [each for each in data.values() if isinstance(each, list)]
        return not data or (bool(lists) and not any(lists) and "id" not in data and len(data) < 7)
    return _NOTHING.match(data[:100]) is not None if isinstance(data, str) else data in (None, [])


def unserved(attempt: Attempt) -> list[Call]:
    """The calls behind it that nothing in the world answers."""
    return [each for each in attempt.behind if each.source == Source.UNANSWERED]


def refusal(attempt: Attempt) -> str:
    """The tool's words, and the vendor's, which tools often drop."""
    said = [attempt.result, *(each.result for each in attempt.behind if each.failed)]
    texts = (" ".join(str(value) for _, value in leaves(data_of(each))) for each in said)
    # A traceback says what is wrong in its last line.
    lines = (each.strip().splitlines()[-1] if "Traceback (most" in each else each for each in texts)
    return "\n".join(dict.fromkeys(each[:2_000] for each in lines))
