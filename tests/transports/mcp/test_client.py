import pytest

from windtunnel.transports.mcp import messages
from windtunnel.transports.mcp.client import Client, Refused


class Scripted:
    """A wire whose server is a function of the request."""

    def __init__(self, answer):
        self.answer, self.sent = answer, []

    def open(self, take):
        self.take = take

    def send(self, message):
        self.sent.append(message)
        if messages.is_request(message):
            self.take({"id": message["id"], **self.answer(message["method"], message["params"])})


def client_of(answer):
    return Client(Scripted(answer), ["file:///here"], pytest.fail)


def test_with_no_handshake_it_states_its_version_and_gives_the_input_asked_for():
    def answer(method, params):
        if messages.stated_version({"params": params}) != "2026-07-28":
            return {"error": {"code": messages.UNSUPPORTED_VERSION, "message": "too old"}}
        if "inputResponses" in params:
            return {"result": {"got": [params["inputResponses"], params["requestState"]]}}
        asked = {"where": {"method": "roots/list"}}
        return {"result": {"resultType": "input_required", "inputRequests": asked, "requestState": "s"}}

    (client := client_of(answer)).greet()
    assert client.call("a", {}) == {"got": [{"where": {"roots": [{"uri": "file:///here"}]}}, "s"]}


def test_a_refused_greeting_gives_its_first_reason():
    with pytest.raises(Refused, match="no initialize"):
        client_of(lambda method, _: {"error": {"code": 1, "message": f"no {method}"}}).greet()


def test_pages_that_go_round_are_not_all():
    tools, are_all = client_of(lambda *_: {"result": {"tools": [{"name": "a"}], "nextCursor": "c"}}).tools()
    assert tools and not are_all


def test_an_unknown_request_of_the_servers_is_refused():
    client = client_of(None)
    client.wire.take({"id": "x", "method": "tasks/list"})
    assert client.wire.sent[0]["error"]["code"] == messages.NO_SUCH_METHOD
