"""A fake of a model: the vendor's protocol around the user's script."""

import base64
import math
import re
import struct
import zlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from windtunnel.core.call import Call
from windtunnel.core.errors import Unanswerable, UsageError
from windtunnel.core.reply import Forward, Reply
from windtunnel.core.settings import Section
from windtunnel.core.turn import Turn
from windtunnel.services.models.conversation import Json, a_count, as_text, estimate_tokens, with_usage
from windtunnel.services.models.dialect import JSON_TYPE, Dialect
from windtunnel.services.models.endpoints import VENDORS
from windtunnel.services.models.errors import error_named, error_reply, invalid
from windtunnel.services.models.history import History
from windtunnel.services.models.question import Question
from windtunnel.services.models.responses import input_items
from windtunnel.services.models.script import Function, Turns, ask_function

if TYPE_CHECKING:
    from windtunnel.services.models.auto.player import Player

EMBEDDING_SIZE = 1536


class ScriptedModel:
    def __init__(self, script: "Turns | Function | Player", history: History) -> None:
        self._script = script
        self._history = history
        self._spoken: list[Call] = []  # the calls that a list of turns has answered

    @classmethod
    def from_python(cls, script: Sequence[Any] | Function, history: History) -> "ScriptedModel":
        if callable(script):
            return cls(script, history)
        if not isinstance(script, list | tuple):
            raise UsageError("a script is a list of turns, or a function of the conversation.")
        return cls(Turns(script, Section({})), history)

    def see(self, call: Call) -> None:
        if call.detail and "scripted_turn" in call.detail:
            self._spoken.append(call)

    def answer(self, question: Question) -> Reply | Forward:
        name, request, dialect = question.endpoint.name, question.request, question.dialect
        vendor, body = question.vendor, question.body | question.implied
        if request.host in VENDORS and not question.credentials:
            return error_reply(vendor, error_named(vendor, "unauthorized"))
        if request.host == "api.anthropic.com" and not request.header("anthropic-version"):
            return error_reply(vendor, invalid("anthropic-version: header is required"))
        if dialect is None:
            return self._answer_without_the_script(question)
        if request.host in VENDORS and not body.keys() & {"model", "prompt"}:
            return error_reply(vendor, invalid("you must provide a model parameter"))
        for setting in ("conversation", "background"):
            if body.get(setting):
                raise Unanswerable(f"the scripted model does not fake `{setting}` of {name}.")
        if objection := next(dialect.objections_at(request.host, body), None):
            return error_reply(vendor, objection)
        if data := dialect.without_a_turn(body, question.stamps()):
            return dialect.reply(data, body)
        if isinstance(self._script, Turns):
            return self._next_turn(self._script, question, dialect)
        if callable(self._script):
            return _off_the_lock(self._script, question, dialect)
        turn = self._script.turn(question)
        reply = _saying(turn, question, dialect)
        reply.detail = {"played": turn.played}
        return reply

    def _next_turn(self, turns: Turns, question: Question, dialect: Dialect) -> Reply:
        # A turn that the agent did not get whole is not used up, so a retry meets it again.
        position = sum(map(_was_heard, self._spoken))
        again = bool(self._spoken) and "truncated-arguments" in self._spoken[-1].fault_kinds
        reply = _saying(turns.at(position, question.conversation, again=again), question, dialect)
        reply.detail = {"scripted_turn": position + 1}
        return reply

    def _answer_without_the_script(self, question: Question) -> Reply:
        name, vendor, body = question.endpoint.name, question.vendor, question.body
        if name == "anthropic.messages.count_tokens":
            return _ok({"input_tokens": estimate_tokens(body)})
        if name == "openai.embeddings.create":
            return (
                _embeddings(body) if body.get("input") else error_reply(vendor, invalid("input is required"))
            )
        if name == "openai.models.list":
            return _ok(_page([_MODEL]))
        if name.startswith("openai.responses."):
            response_id = question.request.path.partition("/responses/")[2].partition("/")[0]
            if (kept := self._history.get(response_id)) is None:
                return error_reply(
                    vendor, invalid(f"Response with id '{response_id}' not found.", status=404)
                )
            return _ok(kept[1] if name.endswith("retrieve") else _page(input_items(kept[0])[::-1]))
        raise Unanswerable(
            f"a script does not answer {name}. Reach the real model with "
            f"--live {question.request.authority} --model-cache DIR."
        )


def _was_heard(call: Call) -> bool:
    return call.succeeded and "truncated-arguments" not in call.fault_kinds


def _saying(turn: Turn, question: Question, dialect: Dialect) -> Reply:
    data = dialect.answer(with_usage(turn, question.body), question.wanted, question.stamps())
    return dialect.reply(data, question.wanted)


def _off_the_lock(function: Function, question: Question, dialect: Dialect) -> Forward:
    """The user's function may wait, or read the world, so it runs where a live host would be asked."""
    outcome: list[Turn | Unanswerable] = []

    def fetch(_: Callable[[], Reply]) -> Reply:
        try:
            outcome.append(ask_function(function, question.conversation))
        except Unanswerable as error:
            outcome.append(error)
        return Reply()

    def finish(answer: Reply) -> Reply:
        if not outcome:  # the run ended first
            return answer
        if isinstance(outcome[0], Unanswerable):
            raise outcome[0]
        return _saying(outcome[0], question, dialect)

    return Forward(question.request, finish, may_stream=False, fetch=fetch)


# In the fields of both vendors, which share the path.
_MODEL = {
    "id": "scripted",
    "object": "model",
    "type": "model",
    "created": 0,
    "created_at": "1970-01-01T00:00:00Z",
    "owned_by": "windtunnel",
    "display_name": "Scripted",
}


def _ok(data: Json) -> Reply:
    return Reply(200, data, [("Content-Type", JSON_TYPE)])


def _page(items: list[Json]) -> Json:
    return {"object": "list", "data": items, "has_more": False, "first_id": None, "last_id": None}


def _embeddings(body: Json) -> Reply:
    given = body["input"]
    several = isinstance(given, list) and not isinstance(given[0], int)
    size = min(max(a_count(body.get("dimensions")), 0) or EMBEDDING_SIZE, 2 * EMBEDDING_SIZE)
    data = []
    for index, text in enumerate(given if several else [given]):
        vector = _bag_of_words(as_text(text), size)
        packed = base64.b64encode(struct.pack(f"<{size}f", *vector)).decode()
        embedding = packed if body.get("encoding_format") == "base64" else vector
        data.append({"object": "embedding", "index": index, "embedding": embedding})
    usage = dict.fromkeys(("prompt_tokens", "total_tokens"), estimate_tokens(given))
    return _ok({"object": "list", "data": data, "model": body.get("model"), "usage": usage})


def _bag_of_words(text: str, size: int) -> list[float]:
    """Texts that share words come out near each other, which is enough for retrieval to work in a test."""
    vector = [0.0] * size
    for word in re.findall(r"\w+", text.lower()) or [""]:
        vector[zlib.crc32(word.encode()) % size] += 1
    length = math.hypot(*vector)
    return [each / length for each in vector]
