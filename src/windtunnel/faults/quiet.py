"""Faults that arrive as a success: some visible to a careful client, some just another truth."""

import json
import re
import zlib
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from windtunnel.builtin.awkward import AWKWARD_TEXTS
from windtunnel.core.call import Call
from windtunnel.core.fields import path_to
from windtunnel.core.reply import Reply, rewrite
from windtunnel.core.service import Ask, Cause, Service, smallest_batch
from windtunnel.core.shapes import (
    Batch,
    Page,
    Path,
    Record,
    changed_at,
    items_of,
    value_at,
    with_items_changed,
)
from windtunnel.faults.kind import Argument, Category, Kind, number, seconds
from windtunnel.faults.loud import client_error, rate_limit

RENAMED = "_v2"  # what rename-field adds to a name
FIELD = Argument("FIELD", "a field of the records, such as amount or address.city", str, required=True)
COUNT = Argument("N", "a whole number, at least 1", number(int, 1), default=0)
_FREE_TEXT = re.compile(r"name$|description|note|subject|title|summary|comment|^text$|^body$", re.IGNORECASE)

Fields = dict[str, Any]


def _soft_rate_limit(service: Service, ask: Ask, wait: float) -> Reply:
    reply = rate_limit(service, ask, wait)
    reply.status, reply.failed = 200, True
    return reply


def _soft_error(service: Service, ask: Ask, _: None) -> Reply:
    reply = client_error(service, ask, 400, Cause.DECLINED)
    reply.status, reply.failed = 200, True
    return reply


def _partial_success(service: Service, ask: Ask, count: int) -> None:
    ask.refuse_items = count


def _reordered_batch(ask: Ask, reply: Reply, _: None) -> bool:
    batch = reply.shape
    if not (reply.ok and isinstance(batch, Batch) and items_of(reply.data, batch)):
        return False
    # Reversed, the middle one would keep its place.
    return rewrite(reply, changed_at(reply.data, batch.items, lambda items: items[1:] + items[:1]))


def _short_page(service: Service, ask: Ask, count: int) -> None:
    ask.page_cap = count


def _service_was_mutated(ask: Ask, reply: Reply, _: int) -> bool:
    return ask.mutated


def _with_field_changed(data: Any, path: Path, change: Callable[[Fields, str], Fields]) -> Any:
    name = str(path[-1])
    return changed_at(
        data,
        path[:-1],
        lambda fields: change(fields, name) if isinstance(fields, dict) and name in fields else fields,
    )


def _without(fields: Fields, name: str) -> Fields:
    return {each: value for each, value in fields.items() if each != name}


def _nulled(fields: Fields, name: str) -> Fields:
    return {**fields, name: None}


def _renamed(fields: Fields, name: str) -> Fields:
    return {name + RENAMED if each == name else each: value for each, value in fields.items()}


def change_field(reply: Reply, field: str, change: Callable[[Fields, str], Fields]) -> bool:
    def in_record(record: Any) -> Any:
        path = path_to(field, record)
        return _with_field_changed(record, path, change) if path else record

    # A field that no record has may be one of the envelope's.
    return reply.ok and (
        rewrite(reply, with_items_changed(reply.data, reply.shape or Record(), in_record))
        or rewrite(reply, in_record(reply.data))
    )


def _assignment(text: str) -> tuple[str, Any]:
    field, _, value = text.partition("=")
    if not field or value.lstrip().startswith(("[", "{")):
        raise ValueError(text)
    return field, json.loads(value)


def _set_field(ask: Ask, reply: Reply, assignment: tuple[str, Any]) -> bool:
    field, value = assignment
    return change_field(reply, field, lambda fields, name: {**fields, name: value})


def _missing_has_more(ask: Ask, reply: Reply, _: None) -> bool:
    page = reply.shape
    if not (isinstance(page, Page) and page.more and page.has_more):
        return False
    return rewrite(reply, _with_field_changed(reply.data, page.has_more, _without))


def _empty_list(ask: Ask, reply: Reply, _: None) -> bool:
    page = reply.shape
    if not (isinstance(page, Page) and value_at(reply.data, page.items)):
        return False
    data = changed_at(reply.data, page.items, lambda items: [])
    if page.has_more and page.more:
        data = _with_field_changed(
            data, page.has_more, lambda fields, name: {**fields, name: not fields[name]}
        )
    if page.cursor:
        data = _with_field_changed(data, page.cursor, _nulled)
    if page.total:
        data = changed_at(data, page.total, lambda total: 0)
    reply.headers = [header for header in reply.headers if header[0].lower() != page.cursor_header]
    reply.shape = replace(page, more=False, size=0, ids=[])
    return rewrite(reply, data)


def _made_awkward(value: Any, field: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _made_awkward(inner, name) for name, inner in value.items()}
    if isinstance(value, str) and _FREE_TEXT.search(field):
        return AWKWARD_TEXTS[zlib.crc32(f"{field}{value}".encode(errors="replace")) % len(AWKWARD_TEXTS)]
    return value


def _awkward_data(ask: Ask, reply: Reply, _: None) -> bool:
    return reply.ok and rewrite(reply, with_items_changed(reply.data, reply.shape or Record(), _made_awkward))


def _has_records(call: Call) -> bool:
    return bool(call.items)


KINDS = (
    Kind(
        "partial-success",
        Category.QUIET,
        "the last N items of a batch are refused (half)",
        COUNT,
        before=_partial_success,
        after=_service_was_mutated,
        fits=lambda call: isinstance(call.shape, Batch) and call.shape.size >= smallest_batch(call.tier),
        needs="a batch of two or more, or a batch of reads",
    ),
    Kind(
        "reordered-batch",
        Category.QUIET,
        "a batch's results come in another order than its items",
        after=_reordered_batch,
        fits=lambda call: isinstance(call.shape, Batch) and len(call.items) > 1,
        needs="a batch with two or more results",
        lasts=False,
    ),
    Kind(
        "short-page",
        Category.QUIET,
        "a page holds only N records (half), and says that more follow",
        COUNT,
        before=_short_page,
        after=_service_was_mutated,
        fits=lambda call: call.page is not None and len(call.page.ids) > 1,
        needs="a page that would hold more records than that, and at least two",
    ),
    Kind(
        "missing-has-more",
        Category.QUIET,
        "the flag that says that more pages follow is left out",
        after=_missing_has_more,
        fits=lambda call: call.page is not None and call.page.more and call.page.has_more is not None,
        needs="a page with such a flag, and a page after it",
    ),
    Kind(
        "rename-field",
        Category.QUIET,
        "FIELD arrives as FIELD_v2",
        FIELD,
        after=lambda ask, reply, field: change_field(reply, field, _renamed),
        fits=_has_records,
        needs="a reply that has the field",
    ),
    Kind(
        "soft-rate-limit",
        Category.QUIET,
        "the rate-limit error inside a 200",
        seconds(1),
        before=_soft_rate_limit,
    ),
    Kind(
        "soft-error",
        Category.QUIET,
        "a refusal inside a 200, as in GraphQL's userErrors or a success flag",
        before=_soft_error,
    ),
    Kind(
        "empty-list",
        Category.ANOTHER_TRUTH,
        "a listing is empty",
        after=_empty_list,
        fits=lambda call: call.page is not None and not call.page.continues and _has_records(call),
        needs="a page with records on it",
        lasts=False,
    ),
    Kind(
        "null-field",
        Category.ANOTHER_TRUTH,
        "FIELD is null",
        FIELD,
        after=lambda ask, reply, field: change_field(reply, field, _nulled),
        fits=_has_records,
        needs="a reply in which the field has a value",
        lasts=False,
    ),
    Kind(
        "set-field",
        Category.ANOTHER_TRUTH,
        "a field has another value; never hunted",
        Argument(
            "FIELD=VALUE",
            'a field and one JSON value, such as total=0 or state="open"',
            _assignment,
            required=True,
        ),
        after=_set_field,
        fits=_has_records,
        needs="a reply in which the field has another value",
        lasts=False,
    ),
    Kind(
        "awkward-data",
        Category.ANOTHER_TRUTH,
        "names and notes are very long, rude, or in other scripts",
        after=_awkward_data,
        fits=lambda call: any(_made_awkward(item) != item for item in call.items),
        needs="a reply with a name, a note or other free text",
        lasts=False,
    ),
)
