"""From a request alone: the name of its operation, whether it writes, and its arguments."""

import re
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import unquote

from windtunnel.core.effect import Tier
from windtunnel.core.request import DEFAULT_PORTS, Request
from windtunnel.core.service import Operation
from windtunnel.core.shapes import Path
from windtunnel.inference import known_reads
from windtunnel.inference.batches import bulk_items
from windtunnel.inference.corrections import NO_CORRECTION, Correction
from windtunnel.inference.graphql import document_in
from windtunnel.inference.tiers import (
    names_a_change,
    tier_of_action,
    tier_of_http,
    tier_of_tool,
    tier_of_write,
)
from windtunnel.inference.words import VERSION, looks_like_an_id, singular
from windtunnel.inference.xml_batches import with_entries

JSON_RPC = ("json-rpc", "mcp")  # protocols

_UNSPELLABLE = re.compile(r"[\s:@*?\[\]\x00-\x1f\x7f]")
_SUFFIX = re.compile(r"(.+?)(\.(?:json|xml|csv)|:[a-z][A-Za-z]+)?", re.DOTALL)
_SIGN_IN = re.compile(r"/oauth2?/(?:.*/)?(?:access_)?token$|/(?:token|login|signin|sign_in|authenticate)/?$")
_GRAPHQL_FIELDS = frozenset({"query", "variables", "operationName", "extensions"})


class KnownApis(NamedTuple):
    """What the layers above know of a request."""

    route: Callable[[Request], tuple[Operation, dict[str, str]] | None]  # with the values in its path
    is_a_model_call: Callable[[Request, Any], bool]  # given its decoded body


@dataclass(slots=True)
class Endpoint:
    name: str
    tier: Tier
    ids: dict[str, str] = field(default_factory=dict)  # the parameters in the path
    what: str = ""  # the path with its ids, or the method's name: what an effect is said to be done to
    action: str = ""  # the last fixed part of the name
    protocol: str = "rest"  # or "json-rpc", "mcp" (a tool's call, over HTTP), "graphql", "tool"
    root: Path = ()  # where the protocol's envelope holds the result
    method: str = ""  # of a REST call
    tool: str = ""  # its own name, if it is a function, an MCP tool or a JSON-RPC method
    model: bool = False
    sign_in: bool = False
    idempotent: bool = False  # a repeat with the same arguments commits nothing new
    known: Operation | None = None  # the built-in fake's, where one knows the endpoint
    correction: Correction = NO_CORRECTION
    vouched: bool = False  # a standard, a vendor or the user gives its tier, and not its name
    reads_by_file: bool = False  # only the world file says that it reads
    unsettled: bool = False  # taken for a write only because it is a POST, so its reply may say otherwise
    changes_rows: bool = False  # it carries SQL that writes, whatever else the endpoint is used for
    writes: bool = field(init=False)  # whether it has effects that we know of

    def __post_init__(self) -> None:
        self.writes = self.tier is not Tier.READ and self.tier is not Tier.UNKNOWN

    def declare(self, tier: Tier | None) -> None:
        """Take someone's word for the tier. Even "unknown" then says that there are effects."""
        if tier is not None and not (self.changes_rows and tier == Tier.READ):
            self.tier, self.writes = Tier(tier), tier != Tier.READ
            self.vouched, self.unsettled = True, False

    @property
    def is_known_to_read(self) -> bool:
        """Only then may it be repeated on a live host."""
        return self.tier is Tier.READ and self.vouched


def spellable(name: str) -> str:
    """Names go into fault specs, and are matched as globs."""
    return _UNSPELLABLE.sub(".", name)


def tool_endpoint(name: str, tool: str, protocol: str = "tool", root: Path = ()) -> Endpoint:
    return Endpoint(name, tier_of_tool(tool), {}, tool, tool, protocol, root, tool=tool)


def endpoint_of(
    request: Request,
    body: Any,
    known: KnownApis,
    path: tuple[str, dict[str, str]] | None = None,
    known_ids: Container[str] = (),
) -> Endpoint:
    """`body` is the request's decoded body. `path` is a template and its values, where the user gave one."""
    if request.scheme not in DEFAULT_PORTS:
        tool = unquote(request.path.strip("/")) or request.method
        return tool_endpoint(spellable(f"{request.host}.{tool}"), tool)
    template, ids = path or path_template(request.path, known_ids)
    place = f"{request.host}{template.rstrip('/') or '/'}"
    if called := _method_called(request, body):
        called.name, called.ids = spellable(f"{place}.{called.name}"), ids
        called.vouched |= called.protocol == "rest" and known_reads.reads_by_method(request)
        return called

    method = request.method
    last = template.rstrip("/").removesuffix(".json").rpartition("/")[2]
    action = re.split(r"[.:]", last)[-1]
    tier = tier_of_http(method, template, last, action)
    name, what = spellable(f"{place}.{method.lower()}"), unquote(request.path).strip("/")
    endpoint = Endpoint(name, tier, ids, what, action, method=method)
    if method == "POST":
        _look_into_a_post(endpoint, request, body, known)
    else:
        endpoint.vouched = known_reads.reads_by_method(request) or known_reads.reads_by_vendor(request)
    if found := known.route(request):
        endpoint.known, endpoint.ids, endpoint.name = *found, found[0].name
        endpoint.declare(found[0].tier)
    return endpoint


def _look_into_a_post(endpoint: Endpoint, request: Request, body: Any, known: KnownApis) -> None:
    query = dict(request.query_pairs()) if request.query else {}
    grant = known_reads.grant_in(body if isinstance(body, dict) else query) or known_reads.grant_in(query)
    endpoint.model = known.is_a_model_call(request, body)
    endpoint.sign_in = bool(grant or _SIGN_IN.search(request.path))
    if endpoint.model or known_reads.reads_by_vendor(request):
        endpoint.declare(Tier.READ)
    elif endpoint.sign_in:
        endpoint.tier, endpoint.writes = Tier.READ, False
        endpoint.vouched = grant is not None and known_reads.is_repeatable(grant, request.host)
    elif known_reads.changes_rows([body, query]):
        endpoint.tier, endpoint.writes, endpoint.changes_rows = Tier.IRREVERSIBLE, True, True
    else:
        endpoint.unsettled = endpoint.writes


def path_template(path: str, known_ids: Container[str] = ()) -> tuple[str, dict[str, str]]:
    """ "/users/42/orders/7" becomes "/users/{id}/orders/{id}", with user = 42 and order = 7."""
    ids: dict[str, str] = {}
    parts, before = [], ""
    for segment in path.split("/"):
        if segment not in known_ids and (not segment or (segment.isalpha() and len(segment) < 16)):
            parts.append(before := segment)
            continue
        found = _SUFFIX.fullmatch(unquote(segment))
        value = found[1] if found else ""
        is_version = before in ("api", "rest") and len(value) < 11  # /api/3/, /api/2024-01/
        is_known = value in known_ids and before.endswith("s")
        if found and not is_version and (is_known or looks_like_an_id(value)):
            name = singular(before) if before.isidentifier() and not VERSION.fullmatch(before) else "id"
            ids[f"{name}{len(ids) + 1}" if name in ids else name] = value
            segment = f"{{id}}{found[2] or ''}"
        parts.append(before := segment)
    return "/".join(parts), ids


def _method_called(request: Request, body: Any) -> Endpoint | None:
    """Where many operations share one URL, the request says which it is."""
    if body is None and not request.query:
        return None
    if is_json_rpc(body):
        if isinstance(body, list):
            parts = list(map(_json_rpc, body))
            tier = Tier.READ if all(each.tier == Tier.READ for each in parts) else Tier.IRREVERSIBLE
            vouched = all(each.vouched for each in parts)
            return Endpoint("batch", tier, {}, "batch", "", "json-rpc", vouched=vouched)
        return _json_rpc(body)
    fields = body if isinstance(body, dict) else dict(request.query_pairs()) if "=" in request.query else {}
    if graphql := _graphql(fields, request):
        return graphql
    target = request.header("x-amz-target") or ("Version" in fields and fields.get("Action"))
    if isinstance(target, str):
        action = target.rpartition(".")[2]
        endpoint = Endpoint(action, tier_of_action(action), {}, action, action)
        endpoint.declare(Tier.READ if known_reads.is_an_aws_read(request, action) else None)
        return endpoint
    return None


def is_json_rpc(body: Any) -> bool:
    if body is None:
        return False
    messages = body if isinstance(body, list) else [body]
    return bool(messages) and all(isinstance(each, dict) and "jsonrpc" in each for each in messages)


def _json_rpc(message: dict[str, Any]) -> Endpoint:
    name, params = str(message.get("method", "response")), message.get("params")
    if name == "tools/call" and isinstance(params, dict):
        tool = str(params.get("name"))
        return tool_endpoint(f"{name}.{tool}", tool, "mcp", ("result",))
    endpoint = tool_endpoint(name, name, "json-rpc", ("result",))
    if known_reads.is_an_rpc_read(name) or "method" not in message:
        endpoint.declare(Tier.READ)
    elif name.startswith("notifications/"):
        endpoint.tier, endpoint.writes = Tier.READ, False
    return endpoint


def _graphql(fields: dict[str, Any], request: Request) -> Endpoint | None:
    if (document := document_in(fields)) is None:
        return None
    is_the_place = "graphql" in request.path.lower()
    if fields["query"].lstrip().startswith("{") and not is_the_place and len(fields) >= 3:
        return None  # other languages have braces too
    named = [each for each in document.operations if each.name == fields.get("operationName")]
    kind, name, action = (named or document.operations)[0]
    tier = tier_of_write(action) if kind == "mutation" else Tier.READ
    endpoint = Endpoint(f"{kind}.{name or action}", tier, {}, action, action, "graphql", ("data",))
    # A request that saves a query, or deletes by one, holds a document too.
    is_plain = fields.keys() <= _GRAPHQL_FIELDS and not names_a_change(request.path.rpartition("/")[2])
    only_asks = all(each.kind != "mutation" for each in named or document.operations)
    is_run = request.path.lower().rstrip("/").removesuffix(".json").endswith("graphql") or is_plain
    endpoint.vouched = only_asks and is_run and request.method in ("GET", "POST")
    return endpoint


def arguments(endpoint: Endpoint, query: dict[str, Any], body: Any) -> dict[str, Any]:
    """Path, query and body as one table. A protocol's envelope is left out."""
    if endpoint.protocol in JSON_RPC and isinstance(body, dict):
        is_tool_call, body = endpoint.protocol == "mcp", body.get("params")
        if isinstance(body, dict):
            body = body.get("arguments") if is_tool_call else {k: v for k, v in body.items() if k != "_meta"}
    elif endpoint.protocol == "graphql" and isinstance(body, dict):
        variables = body.get("variables")
        body = {"query": body.get("query"), **(variables if isinstance(variables, dict) else {})}
    elif isinstance(body, str) and body.startswith("{"):
        body = bulk_items(body) or body
    fields = body if isinstance(body, dict) else {} if body is None else {"body": body}
    return with_entries({**endpoint.ids, **query, **fields})
