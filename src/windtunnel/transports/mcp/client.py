"""An MCP client that plays the part of a willing user: it has one root, and says yes to what it is asked."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from itertools import count
from typing import Any

from windtunnel.builtin.schemas import SchemaError, generate, within
from windtunnel.transports.mcp import messages
from windtunnel.transports.mcp.messages import Message, table
from windtunnel.transports.mcp.wires import NO_ANSWER, Wire

WITH_A_HANDSHAKE, WITHOUT_ONE = "2025-11-25", "2026-07-28"  # the latest version of each kind
MOST_PAGES = 100  # of tools
MOST_ROUNDS = 10  # of input that one call asks for
LOOK_SECONDS = 0.02
_INFO = {"name": "windtunnel", "version": "1"}
_CAPABILITIES: dict[str, Any] = {"roots": {}, "sampling": {}, "elicitation": {}}


class Refused(Exception):
    """The answer to a request was an error of the protocol's."""

    def __init__(self, answer: Message) -> None:
        error = table(answer, "error")
        super().__init__(str(error.get("message", answer.get("error", "its answer had no result"))))
        self.code, self.data = error.get("code"), error.get("data")


class Client:
    """`meanwhile` is called as it waits for an answer, and raises to end the wait."""

    def __init__(self, wire: Wire, roots: list[str], meanwhile: Callable[[], None]) -> None:
        self.wire, self.meanwhile = wire, meanwhile
        self._roots = roots
        self._ids = count(1)
        self._awaited: dict[Any, Future[Message]] = {}
        self._meta: dict[str, Any] = {}
        wire.open(self._take)

    def greet(self) -> None:
        hello = {"protocolVersion": WITH_A_HANDSHAKE, "capabilities": _CAPABILITIES, "clientInfo": _INFO}
        try:
            self._request("initialize", hello)
        except Refused as refusal:
            if refusal.code == NO_ANSWER:
                raise
            prefix = messages.VERSION_KEY.rpartition("/")[0]
            stated = {f"{prefix}/clientInfo": _INFO, f"{prefix}/clientCapabilities": _CAPABILITIES}
            self._meta = {"_meta": {messages.VERSION_KEY: WITHOUT_ONE, **stated}}
            try:
                self._request("server/discover", {})
            except Refused:
                raise refusal from None
        else:
            self.wire.send({"jsonrpc": "2.0", "method": "notifications/initialized"})

    def tools(self) -> tuple[list[Any], bool]:
        """As the server describes them, and whether those are all."""
        found: list[Any] = []
        cursors: list[Any] = []
        while len(cursors) < MOST_PAGES:
            page = self._request("tools/list", {"cursor": cursors[-1]} if cursors else {})
            found += page["tools"] if isinstance(page.get("tools"), list) else []
            if not (cursor := page.get("nextCursor")) or cursor in cursors:
                return found, not cursor
            cursors.append(cursor)
        return found, False

    def call(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        more: dict[str, Any] = {}
        for _ in range(MOST_ROUNDS):
            result = self._request("tools/call", {"name": tool, "arguments": arguments, **more})
            if result.get("resultType") != "input_required":
                return result
            asked = table(result, "inputRequests")
            more = {"inputResponses": {key: self._answer(table(asked, key)) for key in asked}}
            more |= {"requestState": result["requestState"]} if result.get("requestState") else {}
        raise Refused(messages.error(None, NO_ANSWER, f"it asked for more input {MOST_ROUNDS} times over"))

    def _request(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        future = self._awaited[number := next(self._ids)] = Future()
        self.wire.send({"jsonrpc": "2.0", "id": number, "method": method, "params": {**params, **self._meta}})
        while not future.done():
            try:
                future.result(LOOK_SECONDS)
            except TimeoutError:
                try:
                    self.meanwhile()
                except Exception:
                    if not future.done():  # it may have answered with its last breath
                        raise
        if not isinstance(result := future.result().get("result"), dict):
            raise Refused(future.result())
        return result

    def _take(self, message: Message) -> None:
        if messages.is_request(message):
            if (result := self._answer(message)) is None:
                self.wire.send(messages.error(message["id"], messages.NO_SUCH_METHOD, "Method not found"))
            else:
                self.wire.send({"jsonrpc": "2.0", "id": message["id"], "result": result})
        elif "method" not in message and (future := self._awaited.pop(message.get("id"), None)):
            future.set_result(message)

    def _answer(self, request: Message) -> dict[str, Any] | None:
        match request.get("method"):
            case "ping":
                return {}
            case "roots/list":
                return {"roots": [{"uri": each} for each in self._roots]}
            case "sampling/createMessage":
                said = {"type": "text", "text": "A sample answer."}
                return {"role": "assistant", "model": "windtunnel", "content": said, "stopReason": "endTurn"}
            case "elicitation/create":
                return _agreement(table(table(request, "params"), "requestedSchema"))
        return None


def _agreement(schema: dict[str, Any]) -> dict[str, Any]:
    fields = table(schema, "properties")
    yes = {name: True for name in fields if table(fields, name).get("type") == "boolean"}
    with suppress(SchemaError):
        form = generate(schema, within(schema), 0, now=0, use="request", least=True)
        return {"action": "accept", "content": {**(form if isinstance(form, dict) else {}), **yes}}
    return {"action": "decline"}
