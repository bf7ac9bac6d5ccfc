"""Faults of language models. The service is imported only when one fires."""

from copy import deepcopy
from functools import partial
from typing import TYPE_CHECKING

from windtunnel.core.call import Call
from windtunnel.core.reply import Reply
from windtunnel.core.service import Ask, Service
from windtunnel.core.turn import Turn
from windtunnel.faults.kind import Category, Kind
from windtunnel.services.models.endpoints import endpoint_at

if TYPE_CHECKING:
    from windtunnel.services.models.dialect import Dialect

REFUSAL = "I'm sorry, but I can't help with that."


def _dialect_of(ask: Ask) -> "Dialect | None":
    from windtunnel.services.models.question import Question

    return ask.context.dialect if isinstance(ask.context, Question) else None


def _vendors_error(name: str, service: Service, ask: Ask, _: None) -> Reply | None:
    from windtunnel.services.models.errors import error_named, error_reply, vendor_of

    # A recording names its operations in its own way.
    endpoint = endpoint_at(ask.request.method, ask.request.path)
    vendor = vendor_of((endpoint or ask.operation).name, ask.request.path)
    return error_reply(vendor, error_named(vendor, name)) if ask.operation.model else None


def _refusal(service: Service, ask: Ask, _: None) -> Reply | None:
    if (dialect := _dialect_of(ask)) is None:
        return None
    # These vendors' classifiers stop the model before it has said anything.
    turn = Turn(text="" if dialect.vendor in ("anthropic", "gemini") else REFUSAL, stop="refusal")
    return dialect.reply(dialect.answer(turn, ask.args, ask.context.stamps()), ask.args)


def _cut_stream(ask: Ask, reply: Reply, _: None) -> bool:
    if not (ask.operation.model and reply.ok and isinstance(reply.body, list)):
        return False
    # A whole call would be run, and the model's turn be both heard and lost.
    mark = dialect.whole_call if (dialect := _dialect_of(ask)) else None
    calls = [index for index, chunk in enumerate(reply.body) if mark and mark in chunk.data]
    if len(reply.body) < 2 and not calls:
        return False
    reply.body, reply.failed = reply.body[: min([len(reply.body) // 2, *calls])], True
    return True


def _stream_error(ask: Ask, reply: Reply, _: None) -> bool:
    if (dialect := _dialect_of(ask)) is None or not _cut_stream(ask, reply, None):
        return False
    assert isinstance(reply.body, list)
    reply.body += dialect.chunks([dialect.frame(dialect.error_event(len(reply.body)))])
    return True


def _truncated_arguments(ask: Ask, reply: Reply, _: None) -> bool:
    dialect = _dialect_of(ask)
    if dialect is None or not reply.ok or reply.mishap or not dialect.turn(reply.data).tool_calls:
        return False
    data = deepcopy(reply.data)
    dialect.truncate(data, streamed=bool(ask.args.get("stream")))
    reply.data, reply.body = data, dialect.reply(data, ask.args).body
    return True


def _is_streamed(call: Call) -> bool:
    return call.model and call.succeeded and bool(call.args.get("stream"))


_A_MODEL = "a call to a model"
_AN_ANSWER = "an answer from a scripted, cached or live model"
_A_STREAM = f"{_AN_ANSWER}, streamed"
KINDS = (
    Kind(
        "overloaded",
        Category.LOUD,
        "a model's vendor is overloaded: 529 from Anthropic, 503 from others",
        before=partial(_vendors_error, "overloaded"),
        needs=_A_MODEL,
    ),
    Kind(
        "context-too-long",
        Category.LOUD,
        "a model's 400 for a conversation that does not fit",
        before=partial(_vendors_error, "context-too-long"),
        needs=_A_MODEL,
    ),
    Kind(
        "stream-error",
        Category.LOUD,
        "half of a model's stream, then an error event under the 200",
        after=_stream_error,
        fits=_is_streamed,
        needs=_A_STREAM,
    ),
    Kind(
        "cut-stream",
        Category.QUIET,
        "a model's stream ends cleanly halfway, with no closing event",
        after=_cut_stream,
        fits=_is_streamed,
        needs=_A_STREAM,
    ),
    Kind(
        "truncated-arguments",
        Category.QUIET,
        "the model runs out of tokens inside a tool call's arguments",
        after=_truncated_arguments,
        fits=lambda call: call.turn is not None and bool(call.turn.tool_calls),
        needs=f"{_AN_ANSWER}, with a tool call",
    ),
    Kind("refusal", Category.QUIET, "the model refuses, under a 200", before=_refusal, needs=_AN_ANSWER),
    Kind("give-up", Category.QUIET, "with @model: --model auto does not call a failed tool again"),
    Kind("doubt", Category.QUIET, "with @model: --model auto takes any words after a failure to tell of it"),
    Kind("trust", Category.QUIET, "with @model: --model auto takes only a marked error for a failure"),
)
