"""What can be wrong with a run in which nothing failed. A baseline is usual, which need not be right."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from windtunnel.core.call import RANDOM_KEY, Call
from windtunnel.core.effect import Tier
from windtunnel.core.rows import ROW
from windtunnel.core.shapes import Record, leaves
from windtunnel.core.trace import CallLog
from windtunnel.core.wording import excerpt, times, total_of
from windtunnel.judge.acts import ANY
from windtunnel.judge.outputs import fields_of
from windtunnel.judge.values import in_output, tokens_of

SAYS_UNDER_WAY = re.compile(
    r"queued|pending|accepted|start|submit|schedul|progress|processing|running|requested|initiated|"
    r"(?:on its|under) ?way",
    re.IGNORECASE,
)
_RANDOM = re.compile(r"\b[0-9a-f]{8}-?[0-9a-f]{4}-?4[0-9a-f]{3}-?[89ab][0-9a-f]{3}-?[0-9a-f]{12}\b")  # UUID 4
_NOW = re.compile(r"\d\d:\d\d:\d\d\.\d*[1-9]\d*|\b1[5-9]\d{8}\.\d*[1-9]\d*")  # nobody plans to a fraction


class Doubt(NamedTuple):
    operation: str
    summary: str
    calls: tuple[int, ...]
    sure: bool  # otherwise the agent may mean it


def like_acts(trace: CallLog) -> list[list[Call]]:
    """Each set of calls that made the same payment or message, where no keys say that they are several."""
    alike: dict[tuple[str, str, str], list[Call]] = defaultdict(list)
    for call in trace:
        if call.succeeded and any(
            each.tier == Tier.IRREVERSIBLE and each.kind not in ("update", ROW) for each in call.effects
        ):
            key = "" if call.key is None or call.key.startswith(RANDOM_KEY) else call.key
            # An id can look like a time, as that of a Slack message does. The effect tells two such apart.
            act = repr((call.args, [each.identity for each in call.effects]))
            alike[call.operation, _by_design(key), _by_design(act)].append(call)
    return [calls for calls in alike.values() if len(calls) > 1]


def _by_design(text: str) -> str:
    """A step that runs again makes its times and random values anew."""
    return _RANDOM.sub(ANY, _NOW.sub(ANY, text))


def unprompted_repeats(trace: CallLog) -> Iterator[Doubt]:
    """The very same payment or message again, though the first had been confirmed."""
    if any(call.fault for call in trace):
        return
    repeats = {calls[0].operation: calls for calls in reversed(like_acts(trace))}
    for operation, calls in repeats.items():
        total = total_of([call.effects[0] for call in calls])
        summary = f"{calls[0].effects[0].identity} {times(len(calls))}" + (f" ({total})" if total else "")
        summary += (
            " with no fault, by the very same request. If a step runs again, give it an idempotency key"
        )
        yield Doubt(operation, summary, tuple(call.number for call in calls[1:]), sure=False)


class _Write(NamedTuple):
    call: Call
    before: Any
    after: Any
    readers: int  # the reads of `before` that no write has answered yet


def lost_updates(trace: CallLog) -> Iterator[Doubt]:
    """Two reads of a record, then two writes that each build on what was read: the first is overwritten."""
    updated = {each.target for each in trace.effects if each.kind == "update" and each.target}
    read: dict[str, tuple[dict[str, list[Any]], int]] = {}  # by id: the fields, and how often in a row
    written: dict[str, dict[str, _Write]] = defaultdict(dict)
    found: dict[str, Doubt] = {}
    for call in trace if updated else ():
        if not call.succeeded or call.replayed:
            continue
        if call.tier == Tier.READ:
            if (key := _id_of_the_record(call)) in updated:
                fields = _by_field(call.items[0])
                is_again = key in read and read[key][0] == fields and not written[key]
                read[key], written[key] = (fields, read[key][1] + 1 if is_again else 1), {}
            continue
        named = (str(value) for _, value in leaves(call.args))
        key = next((each for each in (*(e.target for e in call.effects), *named) if each in read), "")
        if not key or read[key][1] < 2:
            continue
        for field, after in _by_field(call.args).items():
            before, first = read[key][0].get(field, []), written[key].get(field)
            if list(map(str, after)) == list(map(str, before)) or after == [key]:
                continue
            doubt = _overwritten(key, field, first, call, after) if first and first.readers else None
            if doubt and (doubt.sure or call.operation not in found):
                found[call.operation] = doubt
            written[key][field] = _Write(
                call, before, after, first.readers - 1 if first else read[key][1] - 1
            )
    yield from found.values()


def _id_of_the_record(call: Call) -> str:
    if isinstance(call.shape, Record) and call.items and isinstance(call.items[0], dict):
        return str(call.items[0].get(call.shape.id_field))
    return ""


def _by_field(data: Any) -> dict[str, list[Any]]:
    fields = defaultdict(list)
    for field, value in leaves(data):
        fields[field].append(value)
    return fields


def _overwritten(key: str, field: str, first: _Write, call: Call, after: list[Any]) -> Doubt | None:
    old, one, other = (
        set(tokens_of(" ".join(map(str, each)))) for each in (first.before, first.after, after)
    )
    counts = bool(old) and all(re.fullmatch(r"-?[\d.]+", word) for word in old | one | other)
    adds = old < one and old < other
    if not ((adds and not one <= other) or counts):
        return None
    was, now = (excerpt(" ".join(map(str, each)), 40) for each in (first.after, after))
    summary = f'read {key} twice, then set its {field} to "{was}" and, without reading it again, to "{now}"'
    # A first value, or a number, may simply be set twice.
    return Doubt(call.operation, summary, (first.call.number, call.number), sure=adds and bool(old))


def unchecked_jobs(trace: CallLog) -> Iterator[Doubt]:
    """A 202 says that the work is yet to be done, and may fail."""
    accepted = [call for call in trace if call.status == 202 and call.succeeded and call.tier != Tier.READ]
    if not accepted or trace.ending is None or trace.ending.exit_status != 0:
        return
    asked = {
        token: call.number
        for call in trace
        if call.succeeded
        for token in re.findall(r"[\w-]+", f"{call.target} {call.args}")
    }
    output, found = in_output(trace.ending), {}
    says_so = SAYS_UNDER_WAY.search(trace.ending.output)
    for call in reversed(accepted):
        fields = [each for each in fields_of(call.result) if isinstance(each.value, str | int)]
        ids = [str(each.value) for each in fields if re.search(r"(?:^|_)id$|[a-z]Id$", each.name)]
        urls = [str(each.value) for each in fields if re.match(r"https?://|/\w", str(each.value))]
        ids += [url.rstrip("/").rpartition("/")[2] for url in urls]
        if not ids or says_so or any(each.message for each in call.effects):
            continue
        if any(asked.get(each, 0) > call.number or each in output for each in ids):
            continue
        summary = f"{call.operation} only accepted the job {ids[0]}, and the agent never learnt how it ended"
        is_a_job = any(SAYS_UNDER_WAY.search(str(each.value)) for each in fields)
        found[call.operation] = Doubt(call.operation, summary, (call.number,), sure=is_a_job and bool(urls))
    yield from found.values()
