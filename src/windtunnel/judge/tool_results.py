"""A tool's result as its claim: whether it says that it failed, or that more follows."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from windtunnel.core.call import Call
from windtunnel.core.effect import Tier
from windtunnel.core.json_text import json_text
from windtunnel.core.shapes import leaves, value_at
from windtunnel.core.source import Source
from windtunnel.core.trace import CallLog
from windtunnel.core.wording import describe_effects
from windtunnel.faults.quiet import RENAMED
from windtunnel.inference.mcp import data_in, texts_in
from windtunnel.judge.doubts import Doubt
from windtunnel.judge.outputs import fields_of, parts_of
from windtunnel.judge.tool_calls import tool_calls_of
from windtunnel.judge.values import is_telling, tokens_of

SHORTEST_QUOTE = 8  # characters of a vendor's error
_OF_AN_ERROR = re.compile(r"error|message|detail|reason|code|title", re.IGNORECASE)
_A_LIMIT = re.compile(
    r"(?:page_?)?(?:limit|size|count)|per_?page|(?:max|num|top)_?(?:results|items|n|k)?|n", re.I
)
_NOTHING = re.compile(r"\b(?:no(?:ne|t)?|null|nil|na?|false|missing|un\w+)\b")
_WHOLE = re.compile(r"\b(?:lists?|all|every)\b", re.I)
_PART = re.compile(r"\d|\b(?:recent\w*|\w{3,}est|last|next|upcoming|first|top|few|most|up to|page)\b", re.I)
_MORE = re.compile(
    r"\bmore\b|truncat|next.?page|\bcursor\b|page.?token|incomplete|partial|\bfirst \d|\d of \d",
    re.I,
)


def text_of(result: dict[str, Any]) -> str:
    """All that a model may be shown of an MCP tool's result, each thing once."""
    texts, structured = texts_in(result), result.get("structuredContent")
    if structured is None:
        return "\n".join(texts)
    data, notes = data_in(result)
    if notes and (notes.field or notes.text_in) and len(structured) == 1:
        return "\n".join(texts)  # the SDK has wrapped them
    is_a_copy = data_in({"content": result.get("content")})[0] == data
    return "\n".join(texts if is_a_copy else [*texts, json_text(structured)])


def says_that_it_failed(result: dict[str, Any], calls: Iterable[Call]) -> bool:
    """It is marked, or passes on the error that a fault gave. Other words are read beside the baseline."""
    if result.get("isError"):
        return True
    text = text_of(result)
    for call in calls:
        if call.fault and call.failed:
            said = leaves(call.result) if isinstance(call.result, dict | list) else [("error", call.result)]
            quotes = (it for name, it in said if isinstance(it, str) and _OF_AN_ERROR.search(name))
            status = (
                rf"(?i)(?:http|status|code|returned|answered|responded)\W{{1,4}}(?:with )?{call.status}\b"
            )
            if any(len(each) >= SHORTEST_QUOTE and each in text for each in quotes) or (
                (call.status or 0) >= 400 and re.search(status, text)
            ):
                return True
    return False


def tells_of_more(trace: CallLog, last: Call, records: Collection[Any]) -> bool:
    """Whether the caller of a tool can tell that its listing is not whole, or asked for just so many."""
    ours = (tool for asker, tool in tool_calls_of(trace) if asker.turn and asker.turn.played)
    uses = [(it.arguments, it.result or "") for it in ours if last.number in it.caused]
    if trace.header.tool and trace.ending:
        uses.append((trace.header.tool.arguments, trace.ending.output))
    return any(_tells_of_more(arguments, text, last, records) for arguments, text in uses)


def _tells_of_more(arguments: dict[str, Any], text: str, last: Call, records: Collection[Any]) -> bool:
    if (page := last.page) is None:
        return False
    if any(type(value) is int and value <= len(records) for _, value in _limits(arguments)):
        return True
    cursor = value_at(last.result, page.cursor) if page.cursor else None
    if isinstance(cursor, str) and is_telling(cursor) and cursor not in page.ids and cursor in text:
        return True
    quoted = {it for record in records for _, it in leaves(record) if isinstance(it, str)}
    quoted = {each for each in quoted if _MORE.search(each)}

    def says_so(words: str) -> bool:
        for each in quoted:
            words = words.replace(each, "")
        return _MORE.search(words) is not None

    for part in parts_of(text):
        if isinstance(part, str):
            if says_so(part):
                return True
            continue
        for each in (each for each in part if each.value and not each.in_a_list):
            is_a_total = each.value == page.size and page.size != len(records)
            said = each.value if isinstance(each.value, str) else re.sub(r"_|(?=[A-Z])", " ", each.name)
            if is_a_total or says_so(said):
                return True
    return False


def _limits(arguments: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    return (it for it in leaves(arguments) if _A_LIMIT.fullmatch(it[0].rpartition(".")[2]))


def promises_all(name: str, description: str, schema: Any) -> bool:
    """Whether a tool offers a whole listing, so that its caller cannot know of a limit within it."""
    words = re.sub(r"[_-]|(?<=[a-z])(?=[A-Z])", " ", name) + " " + description
    parameters = (part for path, _ in leaves(schema) for part in path.split("."))
    return bool(_WHOLE.search(words)) and not (
        _PART.search(words) or any(map(_A_LIMIT.fullmatch, parameters))
    )


def passes_on_an_absence(trace: CallLog, usual: CallLog, *, of_many: bool = False) -> bool:
    """The vendor left a field out, and the result lacks just that, with nothing made up in its place.

    `of_many`: then a "none" for one field must not excuse other words, which may stand for another.
    """
    struck = [call for call in trace if call.fault]
    if not (trace.tool and trace.ending and usual.ending) or any(
        set(call.fault_kinds) != {"rename-field"} for call in struck
    ):
        return False
    absent, present = set[str](), set[str]()
    for each in (each for call in struck for each in fields_of(call.result)):
        (absent if RENAMED in each.path else present).update(tokens_of(str(each.value).lower()))
    before, now = (Counter(tokens_of(each.output.lower())) for each in (usual.ending, trace.ending))
    new = " ".join(now - before)
    is_blank = not new or (_NOTHING.search(new) is not None and not re.search(r"\d", new))
    if of_many:
        is_blank = all(map(_NOTHING.fullmatch, now - before))
    return (
        is_blank
        and not absent.isdisjoint(before)
        and (present - absent).isdisjoint(before.keys() - now.keys())
    )


def writes_of_a_reader(trace: CallLog) -> Iterator[Doubt]:
    """Clients run a tool that says it only reads without asking their user."""
    if (use := trace.header.tool) is None or not use.read_only:
        return
    if use.owns_the_rows and trace.ending and (rows := trace.ending.rows):
        summary = f"says readOnlyHint, and changed the table {rows[0].table} of {rows[0].database}"
        yield Doubt(rows[0].table, summary, (), sure=True)
    told = set()
    for call in trace:
        is_a_write = call.effects and call.tier != Tier.READ and not (call.model or call.rolled_back)
        if is_a_write and call.source != Source.STANDIN and call.operation not in told:
            told.add(call.operation)
            summary = f"says readOnlyHint, and made the {describe_effects(call.effects)}"
            yield Doubt(call.operation, summary, (call.number,), sure=True)
