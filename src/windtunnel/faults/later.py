"""Faults that go on after the call that they strike, or that show only after an earlier one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from itertools import cycle
from typing import Any

from msgspec.structs import replace

from windtunnel.core.call import Call
from windtunnel.core.effect import Tier
from windtunnel.core.reply import Reply, rewrite
from windtunnel.core.request import Request
from windtunnel.core.service import Ask, Cause, Failure, Refusal, Sequel, Service
from windtunnel.core.shapes import Page, Record, changed_at, items_of, leaves, value_at, with_items_changed
from windtunnel.core.source import Source
from windtunnel.core.statuses import DONE, FAILED, UNDER_WAY, JobWords, status_field, status_of
from windtunnel.faults.kind import Argument, Category, Kind, seconds
from windtunnel.inference.words import folded, words_in

_TOKEN_FIELDS = frozenset({"accesstoken", "idtoken", "token", "jwt"})
_SIGNING_IN = frozenset({"token", "login", "signin", "authenticate", "refresh"})


def _since_an_unconfirmed_commit(calls: Sequence[Call]) -> Sequence[Call]:
    return next((calls[at + 1 :] for at, call in enumerate(calls) if call.mishap and call.effects), ())


def _key_in_use(service: Service, ask: Ask, _: None) -> Reply | None:
    if ask.key is None:
        return None
    reason = "Another request with this idempotency key is still in progress. Try again later."
    return service.refuse(ask, Refusal(Failure.PRECONDITION, None, 409, reason, Cause.KEY_IN_USE))


def _retries_with_the_key(calls: Sequence[Call]) -> list[Call]:
    return [call for call in _since_an_unconfirmed_commit(calls) if call.replayed and call.succeeded][:1]


def _first_try_is_over(calls: Sequence[Call]) -> bool:
    """A key is in use only while its request runs. After that it is replayed, though the reply was lost."""
    tries = [call for call in calls[:-1] if call.key == calls[-1].key and call.effects]
    return bool(tries) and "slow" not in tries[-1].fault_kinds


def _lag(service: Service, ask: Ask, behind: float) -> None:
    if ask.operation.tier == Tier.READ:
        ask.as_of = ask.time - behind


def _reads_of_own_writes(calls: Sequence[Call]) -> Iterator[Call]:
    """Each operation's first read that showed a write of the run, or that looked for an unconfirmed one."""
    looking = {call.number for call in _since_an_unconfirmed_commit(calls)}
    written: set[str] = set()
    seen = set()
    for call in calls:
        if call.tier != Tier.READ:
            written.update(each for effect in call.effects for each in (*effect.created, effect.target))
        elif written and (read := (call.operation, call.number in looking)) not in seen:
            ids = call.page.ids if call.page else [str(value) for _, value in leaves(call.items)]
            if call.number in looking or not written.isdisjoint(ids):
                seen.add(read)
                yield call


def _bearer(request: Request) -> str:
    return (request.header("authorization") or "").strip().rpartition(" ")[2]


def _asks_for_a_token(operation: str, args: dict[str, Any]) -> bool:
    return "grant_type" in args or not _SIGNING_IN.isdisjoint(words_in(operation))


class _ExpiredToken(Sequel):
    def __init__(self, token: str) -> None:
        self._token = token

    def answer(self, service: Service, ask: Ask) -> Reply | None:
        if _bearer(ask.request) != self._token or _asks_for_a_token(ask.operation.name, ask.args):
            return None
        reason = "The access token has expired."
        reply = service.refuse(ask, Refusal(Failure.UNAUTHORIZED, reason=reason, cause=Cause.TOKEN_EXPIRED))
        if reply.status == 401:
            reply.headers.append(("WWW-Authenticate", 'Bearer error="invalid_token"'))
        return reply

    def amend(self, ask: Ask, reply: Reply) -> bool:
        # A recording has only the one token to give out, and has it scrubbed.
        if reply.ok and _asks_for_a_token(ask.operation.name, ask.args):
            self.is_over = ask.source == Source.CASSETTE or self._token.encode() in reply.content()
        return False


def _expire_token(service: Service, ask: Ask, _: None) -> Reply | None:
    if not (token := _bearer(ask.request)):
        return None
    ask.sequel = _ExpiredToken(token)
    return ask.sequel.answer(service, ask)


def _midway_with_a_token(calls: Sequence[Call]) -> Iterator[Call]:
    """A key that the agent did not fetch cannot be renewed, and `unauthorized` already spoils that."""
    issuers: set[str] = set()
    by_operation = defaultdict(list)
    for call in calls:
        # A real API's tokens may well come from another host.
        vendor = call.operation.partition(".")[0] if call.source == Source.FAKE else ""
        if not _asks_for_a_token(call.operation, call.args):
            if vendor in issuers:
                by_operation[call.operation].append(call)
        elif any(folded(field.rpartition(".")[2]) in _TOKEN_FIELDS for field, _ in leaves(call.result)):
            issuers.add(vendor)
    return (each[len(each) // 2] for each in by_operation.values())


class _HeldPage(Sequel):
    def __init__(self, cursor: str, reply: Reply, page: Page) -> None:
        self.cursor = cursor
        self._reply = copy(reply)
        self._reply.shape = replace(page, continues=True)

    def answer(self, service: Service, ask: Ask) -> Reply | None:
        request = ask.request
        asks_for_it = self.cursor in request.url or self.cursor.encode() in request.body
        return copy(self._reply) if asks_for_it else None


def _empty_page(ask: Ask, reply: Reply, _: None) -> bool:
    """The records are held back under a cursor of our own, so the service need not help."""
    page = reply.shape
    if not (reply.ok and isinstance(page, Page) and page.ids and (page.cursor or page.cursor_header)):
        return False
    usual = value_at(reply.data, page.cursor) if page.cursor else reply.header(page.cursor_header or "")
    is_opaque = isinstance(usual, str) and not usual.isdecimal()
    if not (is_opaque if usual else "empty-page" in ask.operation.faults):
        return False
    held = ask.sequel = _HeldPage(f"next{ask.time:.0f}page", reply, page)
    link = f"{ask.request.url}{'&' if ask.request.query else '?'}resume={held.cursor}"
    data = changed_at(reply.data, page.items, lambda items: [])
    if page.cursor:
        is_a_link = "/" in usual[:8] if usual else folded(str(page.cursor[-1])).endswith(("link", "url"))
        data = _with_value(data, page.cursor, link if is_a_link else held.cursor)
    if header := page.cursor_header:
        others = [each for each in reply.headers if each[0].lower() != header]
        reply.headers = [*others, (header, f'<{link}>; rel="next"' if header == "link" else held.cursor)]
    if not page.more and isinstance(data, dict):
        # Only a last page says where the next synchronisation starts.
        data = {name: value for name, value in data.items() if {"sync", "delta"}.isdisjoint(words_in(name))}
        if page.has_more:
            data = _with_value(data, page.has_more, not value_at(data, page.has_more))
    reply.shape = replace(page, more=True, ids=[])
    return rewrite(reply, data)


def _with_value(data: Any, path: Sequence[str | int], value: Any) -> Any:
    holder = data or {}
    return {**holder, path[0]: _with_value(holder.get(path[0]), path[1:], value) if path[1:] else value}


class _FailingJob(Sequel):
    """It fails when the agent next looks. Until then its effects stand."""

    def __init__(self, service: Service, id: str, id_field: str, words: JobWords) -> None:
        self._service, self._id, self._id_field = service, id, id_field
        self._undone = dict.fromkeys(words.zero, 0)
        # An agent that asks again did not know the word, so its vendor must have another.
        self._words = cycle([words.failed] if words.failed else FAILED)
        self._has_failed = False

    def amend(self, ask: Ask, reply: Reply) -> bool:
        if any(self._id in effect.created for effect in reply.effects):  # a recording's, started again
            self.is_over = True
        if self.is_over or not reply.ok:
            return False
        is_asked_for = self._id in ask.request.path.split("/") or self._id in map(str, ask.args.values())

        def failed(record: Any) -> Any:
            field = status_field(record)
            if field is None or status_of(record) in (*UNDER_WAY, *FAILED):
                return record
            id = record.get(self._id_field)
            if not (is_asked_for if id is None else str(id) == self._id):
                return record
            word = next(self._words)
            return {**record, **self._undone, field: word.upper() if record[field].isupper() else word}

        if not rewrite(reply, with_items_changed(reply.data, reply.shape or Record(), failed)):
            return False
        if not self._has_failed:
            self._has_failed, self.call.effects = True, []
            self._service.fail_later(self._id)
        return True


def _accept_only(service: Service, ask: Ask, reply: Reply, word: str | None) -> Reply | None:
    shape, words = reply.shape, service.job_words(ask)
    if not (reply.ok and reply.effects and isinstance(shape, Record)):
        return None
    [record] = items_of(reply.data, shape) or [None]
    if not isinstance(record, dict) or record.get(shape.id_field) is None:
        return None
    if (field := status_field(record)) and status_of(record) in DONE:
        pending = {**record, field: words.pending, **dict.fromkeys(words.zero, 0)}
        rewrite(reply, changed_at(reply.data, shape.at, lambda _: pending))
    elif not (status_of(record) in UNDER_WAY if field else words.failed):  # a bare id is only a receipt
        return None
    words = words._replace(failed=word or words.failed)
    ask.sequel = _FailingJob(service, str(record[shape.id_field]), shape.id_field, words)
    return reply


def _could_learn_of_it(calls: Sequence[Call]) -> Iterator[Call]:
    """The writes whose reply has a status, or whose record the agent reads again."""
    reads = (call for call in calls if call.tier == Tier.READ)
    asked_for = {str(value) for call in reads for value in call.args.values()}
    for call in calls:
        made = (each for effect in call.effects for each in effect.created)
        if call.effects and (any(map(status_field, call.items)) or not asked_for.isdisjoint(made)):
            yield call


KINDS = (
    Kind(
        "key-in-use",
        Category.LOUD,
        "409: a request with this idempotency key is still in progress",
        before=_key_in_use,
        among=_retries_with_the_key,
        out_of_place=_first_try_is_over,
        follows=True,
        needs="a request with an idempotency key",
    ),
    Kind(
        "expired-token",
        Category.LOUD,
        "the token is refused from here on, until the agent gets a new one",
        before=_expire_token,
        among=_midway_with_a_token,
        needs="a request with an Authorization header",
        lasts=False,
    ),
    Kind(
        "stale-read",
        Category.QUIET,
        "a read does not show the writes of the last SECONDS (60)",
        seconds(60),
        before=_lag,
        after=lambda ask, reply, _: ask.mutated,
        among=_reads_of_own_writes,
        follows=True,
        needs="a read of a fake or a recording, or a tool's listing, soon after a write to it",
    ),
    Kind(
        "empty-page",
        Category.QUIET,
        "a page holds no records, and its cursor leads on to them",
        after=_empty_page,
        fits=lambda call: (page := call.page) is not None and len(page.ids) > 1,
        needs="a page with records on it, and a cursor that is no id or number",
        lasts=False,
        family=lambda _: "short-page",
    ),
    Kind(
        "late-failure",
        Category.QUIET,
        "a job, refund, payment or mail is accepted, and has STATUS (failed) when it is next read",
        Argument("STATUS", "the vendor's word for a job that failed", str),
        instead=_accept_only,
        fits=lambda call: bool(call.effects) and bool(call.items),
        among=_could_learn_of_it,
        needs="a write whose reply is a record with an id and a status, or a mail through Resend",
        lasts=False,
    ),
)
