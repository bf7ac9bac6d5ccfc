"""One run's requests and replies as they travel or are stored, turned into what the reader takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from time import time
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from windtunnel.core.bodies import as_json, as_text, content_type, events_in, form_fields, request_value
from windtunnel.core.compression import Undecodable, unpacked
from windtunnel.core.effect import Effect, Tier
from windtunnel.core.reply import Reply
from windtunnel.core.request import Request
from windtunnel.core.retry_after import seconds_to_wait
from windtunnel.core.service import API_FAULTS, Ask, Operation
from windtunnel.core.shapes import Path, items_of, value_at
from windtunnel.core.source import Source
from windtunnel.inference import mcp
from windtunnel.inference.corrections import NO_CORRECTION, Correction
from windtunnel.inference.evidence import asks_a_model, gives_a_token, shows_usage
from windtunnel.inference.keys import idempotency_key
from windtunnel.inference.operations import JSON_RPC, Endpoint, KnownApis, arguments, endpoint_of
from windtunnel.inference.pages import Found, Position, find_page
from windtunnel.inference.reader import Reader, is_a_link
from windtunnel.inference.tiers import names_a_change
from windtunnel.inference.words import looks_like_an_id
from windtunnel.inference.xml_batches import xml_batch
from windtunnel.inference.xml_pages import XmlReply, parsed_xml, with_a_list_at
from windtunnel.secrets.names import SecretNames


@dataclass(slots=True)
class Meaning:
    """An Ask's context."""

    endpoint: Endpoint
    query: dict[str, Any]
    body: Any
    position: Position
    listing: str | None  # that of the page whose link this request follows
    equals: Sequence[int] = ()  # on replay: the recorded calls that match it


class Interpreter:
    """It remembers where each page led, because a next page may have another path or an unknown parameter."""

    def __init__(
        self, known: KnownApis, corrections: Sequence[Correction], ignore: Sequence[str], secrets: SecretNames
    ) -> None:
        self.reader = Reader(ignore)
        self.cursors = self.reader.cursors
        self._known = known
        self._corrections = corrections
        self._secrets = secrets
        self._links: dict[tuple[str, str], tuple[Endpoint, str]] = {}
        self._ids: set[str] = set()  # of records, where they look like words
        self._paged: set[str] = set()  # the POSTs that were answered with a page
        self._read_only: set[tuple[str, str, str]] = set()  # MCP tools that say so, with host and path
        self._xml_items: dict[str, Path] = {}  # by operation

    def ask(self, request: Request, name: str | None = None, tier: Tier | None = None) -> Ask:
        """`name` and `tier` are those that the service declared, if it did."""
        query, body = form_fields(request.query), request_value(request)
        listing = None
        if self._links and request.method == "GET" and (link := self._links.get(_link_key(request.url))):
            endpoint, listing = link
        else:
            endpoint = self._endpoint(request, body, name, tier)
        given = arguments(endpoint, query, body)
        args = self._secrets.without(given, self.cursors)
        for each in self._secrets.among(query, self.cursors) if query else ():
            args.pop(each, None)
        position = self.reader.position(args, endpoint)
        if endpoint.unsettled and endpoint.name in self._paged and position.continues:
            _as_a_read(endpoint)  # a last page may have no marks
        return Ask(
            request,
            Operation(endpoint.name, endpoint.tier, API_FAULTS, endpoint.model),
            args,
            idempotency_key(request, given, endpoint) if endpoint.writes else None,
            not endpoint.writes and (position.continues or listing is not None),
            Meaning(endpoint, query, body, position, listing),
        )

    def _endpoint(self, request: Request, body: Any, name: str | None, tier: Tier | None) -> Endpoint:
        correction, path = None, None
        for each in self._corrections:
            if path := each.path_for(request):
                correction = each
                break
        endpoint = endpoint_of(request, body, self._known, path, self._ids)
        endpoint.name = name or endpoint.name
        if tier and not (endpoint.tool and tier == Tier.UNKNOWN):  # of a tool, that only means nobody said
            endpoint.declare(tier)
        elif (
            endpoint.protocol == "mcp" and (request.authority, request.path, endpoint.tool) in self._read_only
        ):
            endpoint.declare(Tier.READ)
        if self._corrections:
            by_name = (each for each in self._corrections if each.names(endpoint.name))
            correction = endpoint.correction = correction or next(by_name, NO_CORRECTION)
            endpoint.name = correction.name or endpoint.name
            was_known = endpoint.is_known_to_read
            endpoint.declare(correction.tier)
            endpoint.reads_by_file = endpoint.is_known_to_read and not was_known
        return endpoint

    def decode(self, ask: Ask, reply: Reply) -> Reply:
        """Fill in the reply's data. Use the reply that is returned."""
        endpoint: Endpoint = ask.context.endpoint
        if reply.data is None:
            try:
                reply.data = _data_in(reply, endpoint)
            except Undecodable as error:
                message = f"the reply of {endpoint.name} was passed on, but is not judged: {error}."
                self.reader.warn("unreadable-body", endpoint.name, message)
        if endpoint.protocol == "mcp" or (endpoint.protocol == "tool" and ask.request.scheme == "mcp"):
            return self._tool_reply(reply, endpoint)
        if type(reply.data) is str and endpoint.protocol == "rest" and reply.status == 200:
            return xml_batch(ask.args, reply) or self._xml_page(ask.context, reply) or reply
        return reply

    def _xml_page(self, meaning: Meaning, reply: Reply) -> XmlReply | None:
        """Other XML stays text."""
        endpoint = meaning.endpoint
        if (endpoint.writes and not endpoint.unsettled) or endpoint.correction.shape == "record":
            return None
        if (data := parsed_xml(reply.data)) is None:
            return None
        items = endpoint.correction.items or self._xml_items.get(endpoint.name)
        if not (items and items[0] in data):
            found = find_page(data, reply.headers, meaning.position, endpoint.correction)
            if not (found and (found.marked or found.page.more)):
                return None
            items = self._xml_items[endpoint.name] = found.page.items
        endpoint.correction = replace(endpoint.correction, items=items)
        page = XmlReply(**{name: getattr(reply, name) for name in Reply.__dataclass_fields__})
        page.data, page.body = (
            with_a_list_at(data, items),
            reply.content() if reply.body is None else reply.body,
        )
        return page

    def _tool_reply(self, reply: Reply, endpoint: Endpoint) -> Reply:
        # The user's own paths may lead into the envelope.
        if not isinstance(reply, mcp.EnvelopedReply) and not endpoint.correction.starts_at("result"):
            reply = mcp.unwrapped(reply) or reply
        endpoint.root = () if isinstance(reply, mcp.EnvelopedReply) else ("result",)
        return reply

    def read(self, ask: Ask, reply: Reply, effects: list[Effect] | None = None) -> Reply:
        """Decode the reply, and have it read. `effects` are those that the service declared."""
        meaning: Meaning = ask.context
        reply = self.decode(ask, reply)
        if meaning.endpoint.unsettled and not effects:
            self.settle(ask, reply)
        if found := self.reader.read(ask, reply, meaning.endpoint, meaning.position, effects):
            self._remember(ask, reply, found)
        elif not reply.ok:
            now = time() if ask.source == Source.LIVE else 0  # a recording has only its own date
            reply.retry_after = seconds_to_wait(reply.header("retry-after"), reply.header("date"), now)
        if meaning.endpoint.protocol in JSON_RPC:
            self.reader.warn_if_unjudged(meaning.endpoint)
            if meaning.endpoint.tool == "tools/list":
                self._note_annotations(ask.request, value_at(reply.data, ("result", "tools")))
        return reply

    def _note_annotations(self, request: Request, tools: Any) -> None:
        for tool in tools if isinstance(tools, list) else ():
            if value_at(tool, ("annotations", "readOnlyHint")) is True:
                self._read_only.add((request.authority, request.path, str(tool.get("name"))))

    def _remember(self, ask: Ask, reply: Reply, found: Found) -> None:
        page = found.page
        if ask.context.listing is not None:
            page.listing, page.continues = ask.context.listing, True
        for link in filter(is_a_link, found.onward):
            self._remember_link(ask, link, page.listing)
        for item in items_of(reply.data, page):
            for name in (page.id_field, "slug", "login", "username"):
                value = item.get(name) if isinstance(item, dict) else None
                if isinstance(value, str) and not looks_like_an_id(value):
                    self._ids.add(value)

    def _remember_link(self, ask: Ask, link: str, listing: str) -> None:
        try:
            url = urljoin(ask.request.url, link)
            self._links[_link_key(url)] = (ask.context.endpoint, listing)
        except ValueError:
            return
        given = form_fields(urlsplit(url).query)
        self.cursors.update(
            value
            for name, value in given.items()
            if isinstance(value, str) and (name == "token" or name not in ask.context.query)
            if name == "token" or not self._secrets.in_query(name, value)
            if len(value) > 7 or name == "token"
        )

    def may_name(self, pattern: str) -> bool:
        """Whether the user has given an operation a name that matches."""
        return any(each.name and fnmatchcase(each.name, pattern) for each in self._corrections)

    def settle(self, ask: Ask, reply: Reply) -> None:
        """A POST that is answered with pages, a model's usage or a token reads, whatever it is called."""
        meaning: Meaning = ask.context
        endpoint = meaning.endpoint
        if not endpoint.unsettled or reply.status != 200 or endpoint.correction.kind:
            return
        reply = self.decode(ask, reply)
        if shows_usage(reply.data) and (asks_a_model(ask.args) or not names_a_change(endpoint.action)):
            endpoint.model = True
        elif gives_a_token(reply.data):
            endpoint.sign_in = True
        elif _is_a_page(reply, meaning):
            self._paged.add(endpoint.name)
        else:
            return
        _as_a_read(endpoint)
        ask.operation = replace(ask.operation, tier=Tier.READ, model=endpoint.model)
        ask.key, ask.continues = None, meaning.position.continues


def _as_a_read(endpoint: Endpoint) -> None:
    """Nobody vouches for it, so it is still not repeated on a live host."""
    endpoint.tier, endpoint.writes, endpoint.unsettled = Tier.READ, False, False


def _is_a_page(reply: Reply, meaning: Meaning) -> bool:
    at = meaning.position
    found = find_page(reply.data, reply.headers, at, meaning.endpoint.correction)
    if found is None or not (isinstance(reply, XmlReply) or len(found.page.items) <= 2):
        return False
    asks_for_one = (at.limit, at.offset, at.number) != (None, None, None)
    return found.marked or (asks_for_one and found.page.total is not None)


def _link_key(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return f"{parts.hostname}{unquote(parts.path)}", repr(sorted(form_fields(parts.query).items()))


def _data_in(reply: Reply, endpoint: Endpoint) -> Any:
    """JSON where it is that, else text, streams included. None for bytes."""
    body = unpacked(reply.content(), reply.headers, may_be_cut=reply.mishap is not None)
    if not body or (data := as_json(body)) is not None:
        return data if body else None
    text = as_text(body)
    if text and endpoint.protocol in JSON_RPC and "event-stream" in content_type(reply.headers):
        answers = (each for each in events_in(text) if isinstance(each, dict) and "method" not in each)
        return next(answers, text)
    return text
