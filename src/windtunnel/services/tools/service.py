"""Answering calls of functions and of MCP tools: for real, from a cassette, or captured."""

import json
from dataclasses import replace
from functools import partial
from http import HTTPStatus
from typing import NamedTuple

import msgspec

from windtunnel.core.call import Call, Problem
from windtunnel.core.effect import Tier
from windtunnel.core.errors import Unanswerable
from windtunnel.core.reply import Forward, Reply, rewrite
from windtunnel.core.request import Request
from windtunnel.core.service import Ask, Cause, Failure, Refusal, Service
from windtunnel.core.shapes import Batch, Page
from windtunnel.core.source import Source
from windtunnel.inference.batches import can_refuse_items, find_batch, items_sent, with_refusals
from windtunnel.inference.corrections import ONLY_THE_FILE_SAYS_SO, lines_to_add
from windtunnel.inference.keys import idempotency_key
from windtunnel.inference.lagging import hide_new_records
from windtunnel.inference.reader import Reader
from windtunnel.inference.short_pages import ShortPages, onward_as_offered
from windtunnel.inference.tiers import tier_of_tool
from windtunnel.services.cassettes.settings import Settings
from windtunnel.services.tools.mcp_results import reply_from
from windtunnel.services.tools.profiles import Profile, profile_of
from windtunnel.services.tools.settings import Override
from windtunnel.services.tools.use import (
    CAPTURE,
    FUNCTION,
    MCP,
    UNDECLARED,
    UNDECLARED_WRITE,
    Tool,
    error_data,
)

_encode = msgspec.json.Encoder().encode
_SCHEMES = frozenset({FUNCTION, MCP})
_STATUS = {Failure.RATE_LIMITED: 429, Failure.SERVER_ERROR: 500, Failure.UNAUTHORIZED: 401}


class Surroundings(NamedTuple):
    """What the service needs of its world."""

    calls: list[Call]
    fitting: dict[str, frozenset[str]]
    overrides: list[Override]
    settings: Settings
    cassettes: list[Service]
    writes: bool  # whether a real server may be written to
    trusted: bool  # whether the world file may let a tool write


class ToolCalls(Service):
    def __init__(self, world: Surroundings) -> None:
        self._world = world
        self._profiles: dict[tuple[str, Tool], Profile] = {}
        self._reader = Reader(world.settings.ignore)
        self._short_pages = ShortPages[Reply]()
        self.wrapped: dict[int, list[Call]] = {}  # by a call's number, the writes that it made in the world

    def route(self, request: Request) -> Ask | None:
        if request.scheme not in _SCHEMES:
            return None
        use = request.payload
        profile = self._profiles.get((request.scheme, use.tool)) or self._learn(request.scheme, use.tool)
        request.body = _encode(use.args)
        recorded = None
        for cassette in profile.cassettes:
            if its_ask := cassette.route(request):
                recorded = cassette, its_ask
                break
        source = Source.CASSETTE if recorded else Source.CAPTURED if profile.captured else Source.LIVE
        ask = Ask(request, profile.operation, use.args, None, False, (profile, recorded), source)
        if profile.endpoint.writes:
            ask.key = idempotency_key(request, use.args, profile.endpoint)
            if ask.key is not None:  # a service takes a key because a failed call may have been carried out
                ask.operation = replace(ask.operation, faults=ask.operation.faults | {"committed-error"})
        else:
            ask.continues = self._reader.continues(use.args, profile.endpoint)
        return ask

    def _learn(self, scheme: str, tool: Tool) -> Profile:
        world = self._world
        profile = profile_of(
            scheme, tool, world.overrides, world.settings, world.cassettes, trusted=world.trusted
        )
        self._profiles[scheme, tool] = profile
        self._reader.warn_if_unjudged(profile.endpoint)
        if profile.overruled and (profile.captured or not world.writes):
            name = profile.operation.name
            message = f"the world file alone cannot let {name} write. If it is yours, pass --trust-world."
            self._reader.warn("untrusted-world", name, message)
        return profile

    def serve(self, ask: Ask) -> Reply | Forward:
        profile, recorded = ask.context
        request, name = ask.request, ask.operation.name
        if invalid := request.payload.invalid:
            self._reader.warn("invalid-arguments", name, f"{name} was refused its arguments: {invalid}.")
            return Reply(400, error_data("invalid-arguments", f"invalid arguments: {invalid}"), failed=True)
        if ask.continues and (rest := self._rest_of_a_page(ask, profile)):
            return self._read(ask, profile, rest)
        if recorded:
            return self._replayed(ask, profile, *recorded)
        if profile.captured:
            request = replace(request, method=CAPTURE)
        elif not (profile.may_repeat or self._world.writes):
            if request.scheme == MCP and profile.overruled and ask.operation.tier == Tier.READ:
                raise Unanswerable(f"{name} was not called: {ONLY_THE_FILE_SAYS_SO}", code="live-write")
            if request.scheme == MCP:
                raise Unanswerable(
                    f"{name} is not known to only read, so it might write through a real server on every "
                    "run. Record it on a cassette, or pass --live-writes if that is what you want. If it "
                    f"only reads, {lines_to_add('tools', name)}",
                    code="live-write",
                )
            tier = tier_of_tool(request.payload.tool.name) if profile.overruled else ask.operation.tier
            request = replace(request, method=UNDECLARED.get(tier, UNDECLARED_WRITE))
        if part := ask.refuse_items is not None and _part_to_send(ask):
            request = replace(request, payload=msgspec.structs.replace(request.payload, part=part))
        return Forward(request, partial(self._finish, ask, part or None, len(self._world.calls)))

    def _finish(self, ask: Ask, part: tuple[str, int] | None, start: int, reply: Reply) -> Reply:
        if part and (batch := find_batch(ask.args[part[0]][: part[1]], reply.data)):
            rewrite(reply, with_refusals(reply.data, batch, range(part[1], len(ask.args[part[0]]))))
        if reply.tool and reply.tool.invalid:
            self._refuse_result(ask.operation.name, reply.tool.invalid)
        self._read(ask, ask.context[0], reply)
        if len(self._world.calls) > start:
            self._note_calls_inside(ask, reply, start)
        return reply

    def _read(self, ask: Ask, profile: Profile, reply: Reply) -> Reply:
        if reply.status != 200 or reply.mishap or profile.is_the_list:
            return reply
        found = self._reader.read(ask, reply, profile.endpoint)
        if found and ask.as_of is not None:
            recent = (call for call in self._world.calls if call.time > ask.as_of)
            if hide_new_records(reply, found.page, recent):
                ask.mutated = True
                self._reader.read(ask, reply, profile.endpoint)
        elif found and ask.page_cap is not None:
            self._cut(ask, profile, reply, found.page)
        elif type(reply.shape) is Batch and can_refuse_items(reply.data, reply.shape):
            self._world.fitting[ask.operation.name] |= {"partial-success"}
        return reply

    def _cut(self, ask: Ask, profile: Profile, reply: Reply, page: Page) -> None:
        at = self._reader.position(ask.args, profile.endpoint)
        if onward := onward_as_offered(reply, page, at):
            # The tool understands any offset or id, but no cursor that we made up.
            whole = Reply(200, reply.data, tool=reply.tool) if onward.by == "cursor" else None
            if self._short_pages.cut(ask, reply, page, onward, whole):
                self._reader.read(ask, reply, profile.endpoint, at)

    def _rest_of_a_page(self, ask: Ask, profile: Profile) -> Reply | None:
        rest = self._short_pages.rest_for(ask, self._reader.position(ask.args, profile.endpoint))
        return rest.leave_in(replace(rest.source)) if rest else None

    def _replayed(self, ask: Ask, profile: Profile, cassette: Service, its_ask: Ask) -> Reply:
        its_ask.refuse_items, its_ask.as_of = ask.refuse_items, ask.as_of
        reply = cassette.serve(its_ask)
        assert isinstance(reply, Reply)
        ask.mutated = its_ask.mutated
        if ask.request.scheme == MCP and (body := reply.content()):
            profile.endpoint.idempotent |= bool(reply.tool and reply.tool.idempotent)
            said = reply_from(json.loads(body), is_call=not profile.is_the_list)
            reply = replace(said, delay=reply.delay, mishap=reply.mishap, hold=reply.hold)
        return self._read(ask, profile, replace(reply, shape=None, effects=(), replayed=False, headers=[]))

    def _note_calls_inside(self, ask: Ask, reply: Reply, start: int) -> None:
        """A tool may do its work through the world. The calls of other tools only ran beside it."""
        beside = ("tools.", "mcp.") if ask.request.scheme == MCP else ("tools.",)
        since = self._world.calls[start:]
        if inside := [call for call in since if not (call.model or call.operation.startswith(beside))]:
            reply.wraps = True
        if writes := [call for call in inside if call.tier != Tier.READ]:
            reply.effects, self.wrapped[start] = (), writes  # theirs are the true ones

    def is_for_a_cassette(self, ask: Ask, reply: Reply) -> bool:
        """A function that works through the world must run again, for the world to see that work."""
        profile, _ = ask.context
        if ask.request.scheme == MCP:
            return bool(profile.recordable)
        return profile.recordable and not profile.captured and not reply.wraps

    def _refuse_result(self, name: str, mistake: str) -> None:
        # After a fault, a bad result is what the agent must be seen to cope with.
        if not any(call.fault for call in self._world.calls):
            raise Unanswerable(
                f"{name} returned what its type hints or schema rule out: {mistake}. Mend the tool or its "
                "hints, or wrap it with validate=False.",
                code="invalid-result",
            )

    def refuse(self, ask: Ask, refusal: Refusal) -> Reply:
        recorded = ask.context[1]
        if refusal.cause is Cause.DECLINED and recorded and "soft-error" in ask.operation.faults:
            return Reply(200, recorded[0].refuse(recorded[1], refusal).data, failed=True)
        status = refusal.status or _STATUS.get(refusal.failure, 400)
        words = refusal.reason or refusal.failure.replace("-", " ")
        if refusal.failure in _STATUS and not refusal.reason and status in list(HTTPStatus):
            words = f"{status} {HTTPStatus(status).phrase}"
        if refusal.retry_after is not None:
            words += f". Try again in {refusal.retry_after:g} s"
        data = error_data(refusal.failure.value, words)
        return Reply(status, data, failed=True, retry_after=refusal.retry_after)

    def finish(self) -> list[Problem]:
        return self._reader.take_warnings()


def _part_to_send(ask: Ask) -> tuple[str, int] | None:
    """Under `partial-success`, refused items never reach the tool. The argument, and how many items do."""
    sent = items_sent(ask.operation.name, ask.args)
    refused = ask.refused_items(len(sent[1])) if sent else ()
    return (sent[0], refused[0]) if sent and refused and refused[0] else None
