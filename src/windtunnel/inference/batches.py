"""Several acts sent as one: recognising them, seeing which were refused, and refusing some."""

import re
from functools import lru_cache
from typing import Any

import msgspec

from windtunnel.core.bodies import as_json
from windtunnel.core.effect import Effect
from windtunnel.core.shapes import Batch, Path, changed_at, items_of, leaves, value_at
from windtunnel.core.usual_effects import deletion, update
from windtunnel.inference.unprocessed_keys import UNPROCESSED_KEYS
from windtunnel.inference.words import folded, words_in

SUCCESS_FLAGS = ("success", "ok", "succeeded")
_REFUSED_WORDS = ("error", "failed", "failure", "rejected", "invalid")
_FAILURES = ("errors", "failed", "failures", "rejected")
_FAILURE_COUNTS = frozenset("failed failures errors rejected failedcount failurecount errorcount".split())
_COUNTS = {
    "bad": "failed failure failures error errors errored rejected",
    "good": "succeeded successful success successes accepted created completed imported",
    "all": "total processed",
}
_UNITS = frozenset("count number num of record records item items row rows operations requests".split())
_VERDICTS = (*SUCCESS_FLAGS, "error")
_GOOD_STATUSES = (*"ok success succeeded created updated accepted sent queued".split(), 200, 201, 202, 204)
MOST_ITEMS = 1_000_000

_BULK_ACTIONS = ("index", "create", "update", "delete")  # of Elasticsearch and OpenSearch
_BULK_ERROR = {"type": "es_rejected_execution_exception", "reason": "rejected execution: the queue is full"}
# AWS has three ways to refuse an item: it hands it back, lists it apart, or gives it a code and counts it.
_HANDED_BACK = "UnprocessedItems"
_LISTED_APART = "Successful", "Failed"
_COUNTED = re.compile(r"Failed\w+Count")
_AWS_ERROR = {"ErrorCode": "InternalFailure", "ErrorMessage": "Internal service failure."}
_KEY_WORDS = frozenset("id key pk sk".split())


def bulk_items(text: str) -> list[dict[str, Any]] | None:
    """Lines of JSON. In a _bulk request, an action and the document after it are one item."""
    items: list[dict[str, Any]] = []
    wants_a_document = False
    for line in filter(str.strip, text.split("\n")):
        if not isinstance(value := as_json(line), dict):
            return None
        if wants_a_document:
            items[-1]["document"], wants_a_document = value, False
        else:
            items.append(value)
            wants_a_document = _bulk_action(value) not in (None, "delete")
    return items


def _bulk_action(item: dict[str, Any]) -> str | None:
    name = next(iter(item), None)
    is_one = name in _BULK_ACTIONS and isinstance(item[name], dict) and item.keys() <= {name, "document"}
    return name if is_one else None


def keyed_act(item: dict[str, Any]) -> Effect | None:
    """An item of a batch that names its record, so that sending it again changes nothing more."""
    if (action := _bulk_action(item)) and "_id" in item[action]:
        what = f"{item[action].get('_index', 'document')} {item[action]['_id']}"
        return deletion(what) if action == "delete" else update(what, item.get("document", {}))
    if item.keys() == {"Id", "Object"}:  # of S3's DeleteObjects
        return deletion(f"object {item['Id']}")
    table, request = item.get("table"), item.get("request")
    put, gone = value_at(request, ("PutRequest", "Item")), value_at(request, ("DeleteRequest", "Key"))
    if not isinstance(fields := put or gone, dict):
        return None
    names = [name for name in fields if gone or not _KEY_WORDS.isdisjoint(words_in(name))] or list(fields)
    what = " ".join([str(table), *(str(value) for name in names for _, value in leaves(fields[name]))])
    return deletion(what) if gone else update(what, fields)


def _by_table(tables: Any) -> list[dict[str, Any]]:
    """DynamoDB's items, as it takes them and hands them back."""
    lists = [pair for pair in tables.items() if isinstance(pair[1], list)] if isinstance(tables, dict) else []
    return [{"table": table, "request": each} for table, requests in lists for each in requests]


def items_sent(name: str, args: dict[str, Any]) -> tuple[str, list[Any]] | None:
    """The argument that lists the acts. An order's lines are no batch: it has other fields beside them."""
    if name.endswith(".BatchWriteItem") and (items := _by_table(args.get("RequestItems"))):
        return "RequestItems", items
    lists = [
        (key, value)
        for key, value in args.items()
        if isinstance(value, list) and value and all(isinstance(item, dict) for item in value)
    ]
    if len(lists) != 1:
        return None
    says_so = is_named_a_batch(name) or lists[0][0] in ("Records", "Entries")  # as AWS names them
    others = [value for key, value in args.items() if key != lists[0][0] and not isinstance(value, bool)]
    return lists[0] if says_so or lists[0][0] == "body" or not others else None


def find_batch(sent: list[Any], data: Any, root: Path = ()) -> Batch | None:
    """A batch's reply has a result for each item, or results and errors that add up."""
    data = value_at(data, root)
    if isinstance(data, dict) and "id" in data:  # one record, with its parts
        return None
    if isinstance(data, dict) and _HANDED_BACK in data:
        left = set(map(_spelled, _by_table(data[_HANDED_BACK])))
        refused = [index for index, item in enumerate(sent) if _spelled(item) in left]
        return Batch(items=(*root, "Responses"), size=len(sent), refused=refused)  # where a read has results
    fields = data if isinstance(data, dict) else {}
    names = [name for name in fields if name.lower() not in _FAILURES]
    errors = next((fields[name] for name in fields if name not in names and fields[name]), None)
    places: list[Path] = [(), *((name,) for name in names)]
    for place in places:
        results = value_at(data, place)
        if not isinstance(results, list):
            continue
        if len(results) == len(sent):
            refused = [index for index, result in enumerate(results) if is_refused(result)]
            return Batch(items=(*root, *place), size=len(sent), refused=refused)
        if isinstance(errors, list) and len(results) + len(errors) == len(sent):
            places_of = {str(value_at(item, ("Id",))): index for index, item in enumerate(sent)}
            given = [
                places_of.get(str(error["Id"])) if value_at(error, ("Id",)) else value_at(error, ("index",))
                for error in errors
            ]
            known = all(type(index) is int for index in given)
            refused = (
                sorted(each for each in given if each is not None)
                if known
                else list(range(len(results), len(sent)))
            )
            return Batch(items=(*root, *place), size=len(sent), refused=refused)
    return None


def _spelled(item: Any) -> bytes:
    return msgspec.json.encode(item, order="sorted")


def is_refused(result: Any) -> bool:
    if not isinstance(result, dict):
        return False
    result = result[action] if (action := _bulk_action(result)) else result
    status = result.get("status", result.get("statusCode", result.get("code")))
    return (
        any(result.get(flag) is False for flag in SUCCESS_FLAGS)
        or bool(result.get("error") or result.get("errors") or result.get("ErrorCode"))
        or (type(status) is int and 400 <= status < 600)
        or (isinstance(status, str) and status.lower() in _REFUSED_WORDS)
    )


@lru_cache(maxsize=4096)
def is_named_a_batch(operation: str) -> bool:
    return not {"batch", "bulk", "composite"}.isdisjoint(words_in(operation))


def batch_in_reply(operation: str, status: int | None, data: Any) -> Batch | None:
    """Where the request is unknown: a verdict for each item, results beside failures, or two counts."""
    fields = data if isinstance(data, dict) else {"": data}
    says_so = status == 207 or is_named_a_batch(operation)
    if "id" in fields and not says_so:
        return None
    if batch := _batch_among(fields, says_so):
        return batch
    for name, inner in fields.items():  # {"data": {...}}, {"request_counts": {...}}
        if type(inner) is dict and "id" not in inner and (batch := _batch_among(inner, False)):
            return msgspec.structs.replace(batch, items=(name, *batch.items))
    return None


def _batch_among(fields: dict[str, Any], says_so: bool) -> Batch | None:
    lists = {name: value for name, value in fields.items() if isinstance(value, list)}
    failures = next((lists.pop(name) for name in list(lists) if name.lower() in _FAILURES), None)
    name, results = max(lists.items(), key=lambda pair: len(pair[1]), default=("", []))
    if failures is not None and lists and (results or failures):
        return find_batch([None] * (len(results) + len(failures)), {name: results, "errors": failures})
    is_counted = any(map(_COUNTED.fullmatch, fields))
    if results and (says_so or is_counted or all(map(_has_a_verdict, results))):
        refused = [index for index, each in enumerate(results) if is_refused(each)]
        return Batch(items=(name,) if name else (), size=len(results), refused=refused)
    counts: dict[str | None, int] = {}
    for name, value in fields.items():
        if type(value) is int and value >= 0 and (what := _what_is_counted(name)):
            counts[what] = max(value, counts.get(what, 0))
    bad = counts.get("bad", None if failures is None else len(failures))
    if bad is None or counts.keys() <= {"bad"}:
        return None
    size = counts["good"] + bad if "good" in counts else counts["all"]
    size = min(size, counts.get("all", size))  # "completed" may include the failed
    if not 0 < size <= MOST_ITEMS or bad > size:
        return None
    return Batch(items=(), size=size, refused=list(range(size - bad, size)))


@lru_cache(maxsize=4096)
def _what_is_counted(name: str) -> str | None:
    """failed, errorCount and numberRecordsFailed count items. error_code and created_at do not."""
    words = [word for word in words_in(name) if word not in _UNITS]
    if words[1:] and words[0] == "total":
        del words[0]
    if len(words) != 1 or name.lower() == "error":
        return None
    return next((what for what, known in _COUNTS.items() if words[0] in known.split()), None)


def _has_a_verdict(result: Any) -> bool:
    return isinstance(result, dict) and (
        not result.keys().isdisjoint(_VERDICTS)
        or _bulk_action(result) is not None
        or result.get("status") in _GOOD_STATUSES
        or is_refused(result)
    )


def results_of(data: Any, batch: Batch) -> list[Any]:
    """A service that hands back what it refused says nothing of the rest."""
    return [None] * batch.size if _hands_back(data) else items_of(data, batch)


def _hands_back(data: Any) -> bool:
    return isinstance(data, dict) and _HANDED_BACK in data


def carried_out(batch: Batch, sent: list[Any], data: Any) -> list[tuple[Any, Any]]:
    """Each item that was not refused, with its result."""
    results, refused = results_of(data, batch), set(batch.refused)
    if len(results) == len(sent):
        results = [result for index, result in enumerate(results) if index not in refused]
    acts = zip((item for index, item in enumerate(sent) if index not in refused), results, strict=False)
    return list(acts)


def can_refuse_items(data: Any, batch: Batch, example: Any = None) -> bool:
    """Only where we know how the service says no to one item. Otherwise it may well take all or none."""
    is_a_read = value_at(data, (UNPROCESSED_KEYS,)) is not None
    if is_a_read or _hands_back(data) or batch.items == _LISTED_APART[:1]:
        return batch.size > 1 and not batch.refused
    results, example = items_of(data, batch), _usual_refusal(data) if example is None else example
    refusals = [_refusal_of(each, example) for each in results if example is not None or not is_refused(each)]
    return len(results) == batch.size > 1 and bool(refusals) and all(refusals)


def with_refusals(data: Any, batch: Batch, refused: range, example: Any = None, sent: Any = ()) -> Any:
    """A copy in which the last items are refused. They have no results yet if they were never passed on."""
    if _hands_back(data):
        left: dict[str, list[Any]] = {}
        for item in sent[refused.start :]:
            left.setdefault(item["table"], []).append(item["request"])
        return {**data, _HANDED_BACK: left}
    results, example = items_of(data, batch), _usual_refusal(data) if example is None else example
    if batch.items == _LISTED_APART[:1]:
        why = {"SenderFault": False, "Code": "InternalError", "Message": "Internal error."}
        ids = [value_at(each, ("Id",)) for each in (sent or results)[refused.start :]]
        kept = [each for each in results if value_at(each, ("Id",)) not in ids]
        return {**data, _LISTED_APART[0]: kept, _LISTED_APART[1]: [{"Id": each, **why} for each in ids]}
    models = [results[index if index < len(results) else 0] if results else None for index in refused]
    refusals = [_refusal_of(each, example) or {"error": "the item was refused"} for each in models]
    results = results[: refused.start] + refusals
    return _tallied(changed_at(data, batch.items, lambda _: results), sum(map(is_refused, results)))


def _tallied(data: Any, refused: int) -> Any:
    """Clients look at the flag or the count first. `data` is a copy."""
    for name, value in data.items() if isinstance(data, dict) else ():
        if value is False and folded(name) in ("errors", "haserrors"):
            data[name] = True
        elif type(value) is int and (_COUNTED.fullmatch(name) or folded(name) in _FAILURE_COUNTS):
            data[name] = refused
    return data


def _usual_refusal(data: Any) -> Any:
    return _AWS_ERROR if isinstance(data, dict) and any(map(_COUNTED.fullmatch, data)) else None


def _refusal_of(result: Any, example: Any) -> Any:
    if isinstance(result, dict) and (action := _bulk_action(result)):
        named = {name: result[action][name] for name in ("_index", "_id") if name in result[action]}
        return {action: {**named, "status": 429, "error": _BULK_ERROR}}
    if example is not None or not isinstance(result, dict):
        return example
    if flag := next((name for name in SUCCESS_FLAGS if result.get(name) is True), None):
        return {**result, flag: False, **({"id": None} if "id" in result else {})}
    if result.get("ErrorCode") == 0:  # Postmark
        return {"ErrorCode": 406, "Message": "You tried to send to a recipient that is marked as inactive."}
    name = "statusCode" if "statusCode" in result else "status"
    status = result.get(name)
    return {**result, name: 500} if type(status) is int and 200 <= status < 300 else None
