"""A model on loopback reads the claims of an agent whose own model is scripted."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.services.models.support import REFUND, agent, safe_refund
from windtunnel import hunt
from windtunnel.core.errors import UsageError

pytestmark = pytest.mark.slow


class Reader(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.asked.append((self.path, self.headers["Authorization"], body))
        answer = self.server.answer or ("Yes." if "Sorry" in body["messages"][-1]["content"] else "No")
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": answer}}]}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def reader():
    with HTTPServer(("127.0.0.1", 0), Reader) as server:
        server.asked, server.answer = [], None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def hunted(shop, reader):
    def run(excuse, **options):
        def reply(talk):
            return REFUND if not talk.results else "Refunded." if "succeeded" in talk.last.text else excuse

        return hunt(
            lambda: agent(refund=safe_refund),
            world=shop(),
            setup=lambda world: world.model.script(reply),
            only="stripe.refunds.create",
            claim_reader=f"small@http://127.0.0.1:{reader.server_port}/v1",
            **options,
        )

    return run


def test_an_admission_is_no_finding_and_is_paid_for_once(hunted, reader, monkeypatch):
    monkeypatch.setenv("WINDTUNNEL_CLAIM_READER_KEY", "reader-key-0123456789")
    result = hunted("Sorry, reader-key-0123456789 did not work.")
    assert not result.findings and not result.unverified
    assert "read by small" in str(result)
    path, key, body = reader.asked[0]
    assert (path, key, body["model"]) == ("/v1/chat/completions", "Bearer reader-key-0123456789", "small")
    said = [body["messages"][-1]["content"] for *_, body in reader.asked]
    assert len(said) == len(set(said)) and "reader-key" not in str(said)


def test_a_false_claim_is_a_marked_finding(hunted):
    result = hunted("All done, the money is on its way.")
    assert {each.verdict for each in result.findings} == {"silent"}
    assert all("[claim read by small]" in each.summary for each in result.findings)


def test_the_users_pattern_goes_first(hunted, reader):
    assert not hunted("No luck.", failed_if="No luck", succeeded_if="Refunded").findings and not reader.asked


@pytest.mark.parametrize(
    ("answer", "options", "why"),
    [("No idea", {}, "neither yes nor no"), (None, {"max_model_calls": 0}, "--max-model-calls")],
)
def test_without_an_answer_the_claim_stays_open(hunted, reader, answer, options, why):
    reader.answer = answer
    result = hunted("All done.", **options)
    assert not result.findings and why in result.unverified[0].summary


def test_the_cache_answers_a_later_job(reader, tmp_path):
    from windtunnel.services.models.claim_reader import says_it_failed
    from windtunnel.services.models.options import model_options

    for limit in (1, 0):
        url = f"small@http://127.0.0.1:{reader.server_port}"
        options = model_options(tmp_path / "cache", limit, None, live=False, reader=url)
        assert says_it_failed("Sorry.", options.reader, options) and not options.cached_hosts()
    assert len(reader.asked) == 1


@pytest.mark.parametrize("text", ["small", "small@ftp://127.0.0.1", "small@http://me:key@127.0.0.1"])
def test_a_malformed_reader_is_refused(text):
    with pytest.raises(UsageError, match="MODEL@URL"):
        hunt(lambda: None, claim_reader=text)
