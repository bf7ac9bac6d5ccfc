import asyncio
import json
import socket
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from tests.transports.mcp.support import MCP, call, piped, with_client
from windtunnel import Trace, World, hunt, replay

pytestmark = pytest.mark.slow


def test_the_reference_filesystem_server_is_recorded_faulted_and_replayed(reference, tmp_path):
    (folder := tmp_path / "files").mkdir()
    note = {"path": str(folder / "note.txt")}

    async def work(client):
        await client.call_tool("write_file", {**note, "content": "hello"})  # before any listing
        await client.call_tool("create_directory", {"path": str(folder / "new")})
        return await client.call_tool("read_text_file", note), await client.call_tool(
            "read_text_file", {"path": "none"}
        )

    server = ["--name", "files", "--", *reference("filesystem"), folder]
    real = with_client(["--record", "files.jsonl", "--trace", "trace.jsonl", *server], work)
    assert real[0].structured_content == {"content": "hello"} and real[1].is_error
    calls = [each for each in Trace.load("trace.jsonl") if "tools/list" not in each.operation]
    assert [(each.operation, each.tier, each.succeeded) for each in calls] == [
        ("mcp.files.write_file", "irreversible", True),
        ("mcp.files.create_directory", "reversible", True),
        ("mcp.files.read_text_file", "read", True),
        ("mcp.files.read_text_file", "read", False),
    ]

    (folder / "note.txt").unlink()
    with World(cassette="files.jsonl") as world:
        replayed = with_client(["--name", "files", "--", "no-server-is-needed"], work)
    assert [(each.content, each.structured_content, each.is_error) for each in replayed] == [
        (each.content, each.structured_content, each.is_error) for each in real
    ]
    assert not (folder / "note.txt").exists()
    assert world.trace.effects == [effect for each in calls for effect in each.effects] != []


def test_all_else_passes_through_both_ways(reference):
    from mcp import types

    async def sample(context, params):
        return types.CreateMessageResult(
            role="assistant", model="m", content=types.TextContent(text="a sampled word")
        )

    async def work(client):
        assert client.server_info.name == "mcp-servers/everything"
        assert (await client.list_prompts()).prompts
        assert (await client.read_resource((await client.list_resources()).resources[0].uri)).contents
        assert (
            "a sampled word"
            in (await client.call_tool("trigger-sampling-request", {"prompt": "x"})).content[0].text
        )
        assert "image" in [each.type for each in (await client.call_tool("get-tiny-image", {})).content]
        with pytest.raises(
            RuntimeError, match="Invalid structured content"
        ):  # the client holds it to its schema
            await client.call_tool("get-structured-content", {"location": "Chicago"})

    fault = ["--fault", "rename-field=humidity@mcp.get-structured-content"]
    with_client([*fault, "--", *reference("everything")], work, sampling_callback=sample)


async def shop_under_faults(client):
    from mcp import MCPError

    progress = []

    async def note(done, total, message):
        progress.append(done)

    listed = await client.call_tool("orders", {}, progress_callback=note)
    assert listed.structured_content == {
        "result": [{"id": "o_1", "amount": None}, {"id": "o_2", "amount": None}]
    }
    assert [json.loads(each.text) for each in listed.content] == listed.structured_content["result"]
    limited = await client.call_tool("refund", {"order": "o_0"})
    assert limited.is_error and "429" in limited.content[0].text
    with pytest.raises(MCPError, match="connection was lost"):
        await client.call_tool("refund", {"order": "o_1"})
    with pytest.raises(MCPError, match=r"(?i)timed out"):
        await client.call_tool("refund", {"order": "o_2"}, read_timeout_seconds=0.3)
    assert (await client.read_resource("shop://policy")).contents[0].text == "30 days"
    assert progress == [1] and Path("refunds").read_text() == "o_1\n"


FAULTS = [
    f"--fault={spec}"
    for spec in (
        "null-field=amount@mcp.orders",
        "rate-limit@mcp.refund",
        "lost-reply@mcp.refund:2",
        "timeout@mcp.refund:3",
    )
]


def test_faults_reach_both_copies_of_a_result(shop):
    with_client([*FAULTS, "--", *shop], shop_under_faults)


def test_streamable_http_on_both_sides(shop, background):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = background(*shop, str(port))
    proxy = background(*MCP, *FAULTS, "--trace", "trace.jsonl", "--http", "0", f"http://127.0.0.1:{port}/mcp")
    url = proxy.stderr.readline().split()[-1]
    while server.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                break
        time.sleep(0.05)

    async def plain(client):
        results = await asyncio.gather(*(client.call_tool("orders", {}) for _ in range(3)))
        return [each.structured_content["result"][0]["amount"] for each in results]

    with_client(url, shop_under_faults)
    assert with_client(url, plain, mode="legacy") == [5, 5, 5]
    from_a_page = {"Origin": "http://example.test", "Content-Type": "application/json"}
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.urlopen(urllib.request.Request(url, b"{}", from_a_page))
    proxy.terminate()
    assert proxy.wait(30) == 0
    assert len(Trace.load("trace.jsonl").matching("mcp.orders")) == 4


# The least that a server can be, for where the SDK is not the point.
SMALL = """
import json, sys
print("a log line on stdout", flush=True)
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "tools/list":
        schema = {"type": "object", "properties": {"sent": {"type": "boolean"}}, "required": ["sent"]}
        result = {"tools": [{"name": "send_mail", "inputSchema": {"type": "object"}, "outputSchema": schema}]}
    elif request["params"]["name"] == "crash":
        sys.exit(3)
    else:
        open("sent", "a").write("x")
        result = {"content": [{"type": "text", "text": "sent \\ud83d"}]}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""
SMALL_SERVER = ["--", sys.executable, "-c", SMALL]
LIST = {"jsonrpc": "2.0", "id": 0, "method": "tools/list"}
SEND = call(1, "send_mail", to="ann@example.test", subject="Hi")


def test_a_null_schema_type_and_a_captured_tool():
    Path("windtunnel.toml").write_text('[[tools]]\nmatch = "mcp.send_*"\nrun = false')
    responses, done = piped(["--fault", "null-schema-type@mcp.tools/list", *SMALL_SERVER], LIST, SEND)
    assert responses[0]["result"]["tools"][0]["inputSchema"] == {"type": None}
    assert responses[1]["result"]["structuredContent"] == {"sent": True} and not Path("sent").exists()
    assert done.returncode == 0 and "a log line on stdout" in done.stderr


def test_a_server_that_dies_is_reported_to_the_client():
    responses, done = piped(SMALL_SERVER, call(1, "crash"))
    assert "exited 3" in responses[1]["error"]["message"] and done.returncode == 1


def test_a_hunt_needs_a_recording_or_leave_to_write_and_then_finds_the_repeat():
    def agent():
        for _ in range(2):
            if "result" in piped(SMALL_SERVER, SEND)[0][1]:
                return

    assert "live-write" in str(hunt(agent)) and not Path("sent").exists()
    with World(record="mail.jsonl"):
        agent()
    report = hunt(agent, cassette="mail.jsonl", budget=1)
    assert "duplicate-effect" in str(report) and Path("sent").read_text() == "x"


def test_options_of_its_own_world_are_refused_inside_a_run(world):
    _, done = piped(["--fault", "reset@mcp.x"])
    assert done.returncode == 2 and "Give --fault to that run" in done.stderr


ANY_TOOL = """
import json, sys
tool = {"name": sys.argv[1], "inputSchema": {"type": "object"}, "annotations": json.loads(sys.argv[2])}
for line in sys.stdin:
    if "id" in (message := json.loads(line)):
        result = {"tools": [tool]} if message["method"] == "tools/list" else {"content": []}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "hints", "tier", "source"),
    [
        ("query", {}, "read", "unanswered"),
        ("query", {"readOnlyHint": True}, "read", "live"),
        ("send_email", {"destructiveHint": False}, "irreversible", "unanswered"),
        ("create_note", {"destructiveHint": False}, "reversible", "unanswered"),
    ],
)
def test_only_an_annotation_says_that_a_tool_reads(name, hints, tier, source):
    server = ["--", sys.executable, "-c", ANY_TOOL, name, json.dumps(hints)]
    message = {**SEND, "params": {"name": name, "arguments": {}}}
    [call] = replay(lambda: piped(server, message)[0]).trace.matching(f"mcp.{name}")
    assert (call.tier, call.source) == (tier, source)


LAGGING_SERVER = """
import json, sys
searches = 0
for message in map(json.loads, sys.stdin):
    data = {"id": "tk_1001"}
    if message.get("params", {}).get("name") == "search_tickets":
        data, searches = {"items": [data][:searches], "next_cursor": None}, searches + 1
    result = {"tools": [], "content": [{"type": "text", "text": json.dumps(data)}], "structuredContent": data}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""


def test_a_recorded_search_that_lagged_can_lag_again():
    calls = call(1, "create_ticket"), call(2, "search_tickets"), call(3, "search_tickets")

    def found():
        responses, _ = piped(["--", sys.executable, "-c", LAGGING_SERVER], *calls)
        return responses[3]["result"]["structuredContent"]["items"]

    with World(record="desk.jsonl"):
        assert found()
    with World(cassette="desk.jsonl") as world:
        world.inject("stale-read@mcp.search_tickets:2")
        assert found() == []
    assert "stale-read" in world.trace.ending.fitting["mcp.search_tickets"]
