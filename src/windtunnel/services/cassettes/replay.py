"""The service that answers from recordings. It never forwards."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TYPE_CHECKING

from windtunnel.core.bodies import form_fields, request_value
from windtunnel.core.call import Problem
from windtunnel.core.errors import Unanswerable
from windtunnel.core.hosts import Host
from windtunnel.core.reply import Reply
from windtunnel.core.request import Request
from windtunnel.core.service import Ask, Operation, Refusal, Service
from windtunnel.core.source import Source
from windtunnel.core.wording import count, excerpt
from windtunnel.inference import Interpreter, Meaning
from windtunnel.inference.operations import JSON_RPC
from windtunnel.secrets.scrubber import Scrubber
from windtunnel.services.cassettes.calls import settle_tier
from windtunnel.services.cassettes.changing import USUAL_ADVICE
from windtunnel.services.cassettes.delivery import as_delivered, renumber
from windtunnel.services.cassettes.entry import Entry
from windtunnel.services.cassettes.leftovers import Leftovers
from windtunnel.services.cassettes.library import Library
from windtunnel.services.cassettes.matching import origin_in, origin_of
from windtunnel.services.cassettes.patterns import ANY_HOST
from windtunnel.services.cassettes.progress import Progress
from windtunnel.services.cassettes.scrubbing import scrub_entry
from windtunnel.services.cassettes.stubs import Stubs
from windtunnel.services.errors import as_refused, plain_error

if TYPE_CHECKING:
    from windtunnel.services.cassettes.learnt import Learnt

MOST_UNUSED_NAMED = 3


class Replay(Service):
    def __init__(
        self,
        library: Library,
        interpreter: Interpreter,
        *,
        live: Iterable[Host] = (),
        agent: str | None = None,
        hunted: bool = False,
    ) -> None:
        self.progress = Progress(library)
        self._library = library
        self._interpreter = interpreter
        self._live = list(live)
        self._agent = agent
        self._hunted = hunted
        self._hosts = {origin[1] for origin in library.origins}
        self._stubs = Stubs(library)
        self._leftovers = Leftovers(library, self._recorded)
        self._scrubber = Scrubber(names=library.settings.secret_names, spared=interpreter.cursors)

    @property
    def operations(self) -> Mapping[str, Operation]:
        return self._library.survey.operations

    def may_serve(self, pattern: str) -> bool:
        """A stub's operation is known only once a request has matched it."""
        hosts = {origin[1] for _, origin in self._library.stubs}
        named = hosts | {"127.0.0.1"} if "localhost" in hosts else hosts
        return ANY_HOST in hosts or any(fnmatchcase(host, pattern[: len(host)]) for host in named)

    def route(self, request: Request) -> Ask | None:
        if not self._claims(request):
            return None
        ask = self._interpreter.ask(request)
        if equals := self._equals(ask):
            entry = self._library.entries[equals[0]]
            if entry.operation or entry.tier:
                ask = self._interpreter.ask(request, entry.operation, entry.tier)
            ask.context.equals = equals
            settle_tier(self._interpreter, ask, entry)
        if self._hunted and (known := self.operations.get(ask.operation.name)):
            ask.operation = replace(ask.operation, faults=known.faults)
        ask.source = Source.CASSETTE
        return ask

    def holds(self, request: Request) -> bool:
        """Whether this very request was recorded."""
        if not self._claims(request):
            return False
        return bool(self._equals(self._interpreter.ask(request))) or self._stubs.knows_the_url(request)

    def replies_at(self, request: Request) -> list[Reply]:
        """All that this address answered, in order."""
        entries = (each for each in self._library.entries if not each.response.missing)
        return [it.to_reply() for it in entries if it.request.url.partition("?")[0].endswith(request.path)]

    def _claims(self, request: Request) -> bool:
        if any(host.serves(request) for host in self._live):
            return False
        origin = origin_of(request.scheme, request.host, request.port)
        by_name = origin[1] in self._hosts and origin[1] != "localhost"
        return by_name or origin in self._library.origins or self._stubs.knows_the_url(request)

    def _equals(self, ask: Ask) -> Sequence[int] | None:
        index, request, meaning = self._library.index, ask.request, ask.context
        if not (equals := index.find(request, meaning.query, meaning.body)):
            clean = self._scrubbed(request)
            equals = index.find(clean, form_fields(clean.query), request_value(clean))
        equals = equals or index.find_through_gaps(request, meaning.query, meaning.body)
        return equals and index.choose(equals, request)

    def _scrubbed(self, request: Request) -> Request:
        return scrub_entry(Entry.of(request, Reply()), self._scrubber).to_request()

    @cached_property
    def _learnt(self) -> "Learnt":
        from windtunnel.services.cassettes.learnt import Learnt

        return Learnt(self._library, self.progress)

    def serve(self, ask: Ask) -> Reply:
        """With no fault, an unrecorded request means that the agent has changed, and stays a miss."""
        if not self.progress.is_disturbed or ask.request.method != "GET":
            return self._replayed(ask)
        if self._learnt.continues(ask) and (reply := self._learnt.answer(ask)):
            return self._interpreter.read(ask, reply)
        try:
            reply = self._replayed(ask)
        except Unanswerable:
            if (reply := self._learnt.answer(ask)) is None:
                raise
            return self._interpreter.read(ask, reply)
        self._learnt.forget(ask)
        return reply

    def _replayed(self, ask: Ask) -> Reply:
        meaning: Meaning = ask.context
        replayed = False
        if (owed := self._leftovers.owed_to(ask)) is not None:
            position, reply = owed
        else:
            if meaning.equals:
                position, replayed = self.progress.take(ask, ask.request.agent or self._agent)
            else:
                position, replayed = self._stubs.take(ask) or self._miss(ask)
                self.progress.used.add(position)
            reply = self._recorded(position, ask)
        entry = self._library.entries[position]
        self._leftovers.mutate(ask, position, reply, self.progress, replayed=replayed)
        reply = self._interpreter.read(ask, reply, entry.effects)
        return as_delivered(reply, entry, ask.request, latency=self._library.settings.latency)

    def _recorded(self, position: int, ask: Ask) -> Reply:
        entry = self._library.entries[position]
        if entry.response.missing:
            raise Unanswerable(
                f"{ask.operation.name} cannot be replayed from {self._library.place(position)}: "
                f"{entry.response.missing}.",
                code="cassette-miss",
            )
        reply = entry.to_reply()
        lacks_length = ask.request.method == "HEAD" and not reply.header("content-length")
        if lacks_length and (length := self._library.index.length_of(ask.request)) is not None:
            reply.headers.append(("Content-Length", str(length)))
        if ask.context.endpoint.protocol in JSON_RPC:
            renumber(reply, entry, ask.context.body)
        return self._interpreter.decode(ask, reply)

    def _miss(self, ask: Ask) -> tuple[int, bool]:
        request = self._scrubbed(ask.request)
        message = f"no recorded call matches {request.method} {excerpt(request.url, 200)}."
        if nearest := self._stubs.nearest(ask.request) or self._library.index.nearest(request):
            position, differences = nearest
            sent = self._library.entries[position].request
            message += (
                f" The nearest is {self._library.place(position)}, {sent.method} {excerpt(sent.url, 200)}, "
                f"which differs in {'; '.join(differences)}."
            )
        advice = self._library.index.advice(request, nearest[0]) if nearest else USUAL_ADVICE
        if self.progress.is_disturbed:
            advice = "A fault sent the agent a way that was not recorded."
            if request.method == "GET":
                advice += " If it reads back a write, record a run that reads this once, before or after."
        raise Unanswerable(f"{message} {advice}", code="cassette-miss")

    def refuse(self, ask: Ask, refusal: Refusal) -> Reply:
        if declined := self._leftovers.declined(ask, refusal):
            return declined
        survey, host = self._library.survey, ask.request.host
        position = survey.errors.get((host, refusal.failure), survey.errors.get((ANY_HOST, refusal.failure)))
        if position is None or refusal.reason:
            return plain_error(ask, refusal, says_ok=host in survey.says_ok)
        reply = self._library.entries[position].to_reply()
        reply.failed = True
        return as_refused(self._interpreter.read(ask, reply), refusal)

    def finish(self) -> Sequence[Problem]:
        self.progress.may_repeat = True  # the user's check may look at anything
        problems = [
            Problem(code="not-honoured", message=f"{cassette.path}: {note}.", fatal=False)
            for cassette in self._library.cassettes
            for note in cassette.header.notes
        ]
        if not self.progress.is_disturbed and (unused := self._unused()):
            entries = self._library.entries
            named = [
                f"{self._library.place(at)} ({entries[at].request.method} {excerpt(entries[at].request.url)})"
                for at in unused[:MOST_UNUSED_NAMED]
            ]
            more = ", ..." if len(unused) > MOST_UNUSED_NAMED else ""
            message = f"{count(len(unused), 'recorded call')} went unused: {', '.join(named)}{more}."
            problems.append(Problem(code="unused-recording", message=message, fatal=False))
        return [*problems, *self._interpreter.reader.take_warnings()]

    def _unused(self) -> list[int]:
        """Another agent's calls, and those of a host that is live this time, were not meant for this run."""
        entries, used = self._library.entries, self.progress.used
        agents = {None, self._agent, *(entries[position].agent for position in used)}
        live = {origin_of("", host.name, None)[1] for host in self._live}
        return [
            position
            for position, entry in enumerate(entries)
            if position not in used and entry.stub is None and (entry.agent in agents or not used)
            if not live or origin_in(entry.request.url)[0][1] not in live
        ]
