import gzip
import http.client
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.server import call, entries, get, send, windtunnel, write
from windtunnel import World, hunt
from windtunnel.core.errors import UsageError
from windtunnel.core.reply import Reply
from windtunnel.core.request import Request
from windtunnel.services.cassettes.entry import Entry
from windtunnel.services.cassettes.file import new_header, write_cassette
from windtunnel.services.cassettes.loading import load


def test_the_file_is_versioned_dated_and_readable(server, tape, recording):
    pretty = json.dumps({"name": "Zoë", "price": 2.0}, indent=2, ensure_ascii=False).encode() + b"\n"
    server.respond = lambda call: call.reply(pretty)
    with recording():
        get(f"{server.url}/a")
    header, entry, end = tape.read_text().splitlines()
    assert json.loads(header).keys() >= {"format", "version", "recorded"} and json.loads(end) == {"end": True}
    assert '"json":{"name":"Zoë","price":2.0}' in entry and "elapsed" in json.loads(entry)
    assert os.listdir(tape.parent) == [tape.name]
    with World(cassette=tape):
        assert get(f"{server.url}/a").body == pretty


def test_gzip_is_stored_readable_and_sent_again_to_clients_that_take_it(server, tape, recording):
    body = b'{"a": [1, 2, 3]}'
    server.respond = lambda call: call.reply(gzip.compress(body), headers=[("Content-Encoding", "gzip")])
    with recording():
        requests.get(server.url)
    assert entries(tape)[0]["response"]["json"] == {"a": [1, 2, 3]}
    for client in (requests, httpx):
        with World(cassette=tape):
            response = client.get(server.url)
            assert (response.content, response.headers["content-encoding"]) == (body, "gzip")
    with World(cassette=tape):
        assert get(f"{server.url}/").body == body


def test_a_head_with_a_content_encoding(server, tape, recording):
    server.respond = lambda call: call.reply(b"", headers=[("Content-Encoding", "gzip")])
    for world in (recording, lambda: World(cassette=tape)):
        with world():
            response = requests.head(server.url)
            assert (response.status_code, response.headers["content-encoding"]) == (200, "gzip")


def test_every_byte_comes_back(server, tape, recording):
    server.respond = lambda call: call.reply(bytes(range(256)))
    with recording():
        get(f"{server.url}/")
    with World(cassette=tape):
        assert get(f"{server.url}/").body == bytes(range(256))


def test_a_stream_that_stays_open_arrives_at_once_and_is_saved(server, tape, recording):
    def respond(call):
        call.start(200, [("Content-Type", "text/event-stream")])
        call.wfile.write(b"data: one\n\n")
        server.released.wait()

    server.respond = respond
    for world in (recording, lambda: World(cassette=tape)):
        with world(), httpx.stream("GET", f"{server.url}/mcp", timeout=5) as response:
            assert next(response.iter_raw()) == b"data: one\n\n"
    assert entries(tape)[0]["response"]["open"]


def test_chunk_boundaries_are_kept_even_inside_a_character(server, tape, recording):
    chunks = [b"data: caf\xc3", b"\xa9\n\n", b"data: two\n\n"]

    def respond(call):
        call.start(200, [("Content-Type", "text/event-stream"), ("Transfer-Encoding", "chunked")])
        call.wfile.write(b"".join(b"%x\r\n%b\r\n" % (len(each), each) for each in [*chunks, b""]))

    server.respond = respond
    with recording():
        get(f"{server.url}/")
    with World(cassette=tape) as world:
        assert list(requests.get(server.url, stream=True).iter_content(None)) == chunks
    assert world.trace[0].result == "data: café\n\ndata: two\n\n"


def test_dropped_cut_and_timed_out_calls_fail_the_same_way_again(server, tape, recording):
    def respond(call):
        if call.path == "/cut":
            call.start(200, [("Content-Length", "100")])
            call.wfile.write(b"seven..")
        elif call.path == "/slow":
            server.released.wait()
        call.close_connection = True

    server.respond = respond
    for world in (recording, lambda: World(cassette=tape)):
        with world():
            with pytest.raises(ConnectionError):
                get(f"{server.url}/drop")
            with pytest.raises(http.client.IncompleteRead) as cut:
                get(f"{server.url}/cut")
            with pytest.raises(TimeoutError):
                get(f"{server.url}/slow", timeout=0.2)
    assert cut.value.partial == b"seven.."
    assert "stall" in tape.read_text().splitlines()[-2]


@pytest.mark.slow
def test_eight_threads_lose_no_call(server, tape, recording):
    def work(thread):
        return [get(f"{server.url}/{thread}/{number}").json() for number in range(50)]

    with recording(), ThreadPoolExecutor(8) as pool:
        live = list(pool.map(work, range(8)))
    assert len(entries(tape)) == 400
    with World(cassette=tape), ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == live
    assert len(server.seen) == 400


def test_a_failed_run_leaves_the_old_cassette_and_its_own_calls_beside_it(server, tape, recording):
    old = write(tape, call("GET /old", {})).read_bytes()
    with pytest.raises(ZeroDivisionError), recording():
        get(f"{server.url}/new").status / 0
    assert tape.read_bytes() == old
    assert len(load(f"{tape}.partial").entries) == 1
    with pytest.warns(match="no call reached a live host"), recording():
        pass
    assert tape.read_bytes() == old
    with recording():
        get(f"{server.url}/new")
    assert [each["request"]["url"] for each in entries(tape)] == [f"{server.url}/new"]
    assert os.listdir(tape.parent) == [tape.name]


@pytest.mark.slow
def test_a_kill_loses_neither_the_old_cassette_nor_the_calls_so_far(server, tape, cli):
    old = write(tape, call("GET /old", {})).read_bytes()
    script = (
        "import os, urllib.request, windtunnel\n"
        f"with windtunnel.World(record={str(tape)!r}, live={server.host!r}):\n"
        f"    for number in range(5): urllib.request.urlopen(f'{server.url}/{{number}}').read()\n"
        "    os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert tape.read_bytes() == old
    with open(f"{tape}.partial", "a") as partial:
        partial.write('{"request":{"meth')
    assert "5 calls" in cli("cassette", "import", f"{tape}.partial", tape).output
    with World(cassette=tape):
        assert get(f"{server.url}/4").json()["number"] == 5


def test_several_agents_share_a_cassette_and_each_gets_its_own_answers(server, tape, recording):
    for name in ("planner", "worker", "planner"):
        with recording(as_agent=name):
            get(f"{server.url}/inbox")
    assert [(each["agent"], each["response"]["json"]["number"]) for each in entries(tape)] == [
        ("worker", 2),
        ("planner", 3),
    ]
    with World(cassette=tape) as world, world.agent("planner"):
        assert get(f"{server.url}/inbox").json()["number"] == 3
    assert not world.trace.ending.problems


def test_calls_are_attributed_within_one_run(server, tape, recording):
    with recording() as world:
        for name in ("planner", "worker"):
            with world.agent(name):
                get(f"{server.url}/inbox")
    assert [each["agent"] for each in entries(tape)] == ["planner", "worker"]


def test_a_fault_is_not_recorded(server, tape, recording):
    with recording() as world:
        world.inject("rename-field=path@*.get")
        assert "path_v2" in get(f"{server.url}/a").json()
    assert "path" in entries(tape)[0]["response"]["json"]


def test_a_header_of_a_str_subclass_is_saved_and_read(tape):
    class Odd(str):
        def __str__(self):
            return "not this"

    entry = Entry.of(Request("GET", "api.example.test", headers=[(Odd("X-A"), Odd("b"))]), Reply())
    write_cassette(tape, new_header(), [entry])
    assert load(tape).entries[0].request.headers == {"X-A": "b"}


json_texts = st.builds(
    lambda value, indent, end: (json.dumps(value, indent=indent) + end).encode(),
    st.dictionaries(st.text(max_size=3), st.lists(st.floats() | st.text(max_size=3), max_size=2), max_size=3),
    st.sampled_from([None, 0, 2, 4, "\t"]),
    st.sampled_from(["", "\n", "\r\n", " "]),
)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.binary() | st.text().map(str.encode) | json_texts)
def test_any_body_survives_the_file(tmp_path_factory, body):
    path = tmp_path_factory.getbasetemp() / "any.jsonl"
    write_cassette(path, new_header(), [Entry.of(Request("PUT", "a.test", body=body), Reply(body=body))])
    (entry,) = load(path).entries
    assert entry.to_request().body == entry.to_reply().content() == body


def test_recording_refuses_to_replace_another_kind_of_file_or_to_hunt(tape, recording, server):
    with pytest.raises(UsageError, match="Record first"):
        hunt(lambda: None, record=tape, live=server.host)
    tape.write_text("print('my agent')")
    with pytest.raises(UsageError, match="not a cassette"):
        recording()


def test_a_live_post_known_to_read_is_let_through_a_hunt_and_a_write_is_not(server):
    def agent(path):
        return lambda: send("POST", server.url + path, {"q": "a"}).checked()

    assert not hunt(agent("/contacts/_search"), live=server.host, budget=1).baseline_failed
    assert "live-write" in str(hunt(agent("/contacts"), live=server.host, budget=1))
    assert {path for _, path in server.seen} == {"/contacts/_search"}


@pytest.mark.slow
def test_the_command_records_and_another_machine_replays_with_another_key(server, tmp_path):
    (tmp_path / "agent.py").write_text(
        "import os, sys, urllib.request as web\n"
        f"print(web.urlopen('{server.url}/' + os.environ['BOT_TOKEN'] + '/me').status)\n"
        "sys.exit(len(sys.argv) > 1)"
    )

    def run(key, *words, more=()):
        environment = {**os.environ, "BOT_TOKEN": key}
        return windtunnel(*words, "--", sys.executable, "agent.py", *more, cwd=tmp_path, env=environment)

    recorded = run("CANARY-0123456789", "record", "tape.jsonl", "--live", server.host)
    assert (recorded.returncode, recorded.stdout) == (0, "200\n"), recorded.stderr
    assert server.seen == [("GET", "/CANARY-0123456789/me")]
    text = (tmp_path / "tape.jsonl").read_text()
    assert "CANARY" not in text
    failed = run("CANARY-0123456789", "record", "tape.jsonl", "--live", server.host, more=["fail"])
    assert failed.returncode == 1 and "was not replaced" in failed.stderr
    assert (tmp_path / "tape.jsonl").read_text() == text
    replayed = run("another-and-longer-key-1", "run", "--cassette", "tape.jsonl")
    assert (replayed.returncode, replayed.stdout) == (0, "200\n"), replayed.stderr
    assert len(server.seen) == 2
