"""What the real model did next, for a conversation that a fault has led off the one that is stored."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from windtunnel.core.reply import Reply
from windtunnel.core.turn import ToolCall, Turn
from windtunnel.services.models.conversation import an_object, parsed
from windtunnel.services.models.dialect import Dialect, events_in
from windtunnel.services.models.store import HostCache

Sequel = tuple[ToolCall, Turn]  # a call that went well, and the model's answer to its result


def in_the_cache(cache: HostCache, dialect: Dialect) -> Iterator[Sequel]:
    for entry in cache.entries():
        shown = dialect.read({dialect.items: entry.asked.get("shown")})
        calls = [call for each in shown.messages for call in each.tool_calls]
        if calls and entry.status == 200 and not any(each.is_error for each in shown.results):
            data = dialect.assemble(events_in(entry.events)) if entry.events else entry.body
            yield calls[-1], dialect.turn(an_object(data))


def in_a_recording(replies: Iterable[Reply], dialect: Dialect) -> Iterator[Sequel]:
    turns = (_turn_in(reply.content(), dialect) for reply in replies if reply.ok)
    return ((one.tool_calls[-1], other) for one, other in pairwise(turns) if one.tool_calls)


def _turn_in(content: bytes, dialect: Dialect) -> Turn:
    data = parsed(content.decode(errors="replace"))
    if not isinstance(data, dict):
        data = dialect.assemble(events_in(dialect.frames_of(content)))
    return dialect.turn(an_object(data))
