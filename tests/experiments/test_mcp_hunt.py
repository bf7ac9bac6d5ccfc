"""`--mcp`, from the command line."""

import json
import os
import shlex
import shutil
import sqlite3
import sys
from contextlib import closing
from itertools import count
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.conftest import missing
from windtunnel import UsageError
from windtunnel.cli import windtunnel as command_line
from windtunnel.sandbox import choice
from windtunnel.sandbox.host import Unsandboxed
from windtunnel.sandbox.processes import listeners_on

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]

ON_THE_SDK = """
import sys
from urllib.request import urlopen
from mcp.server.mcpserver import Context, MCPServer
from mcp.types import SamplingMessage, TextContent
from pydantic import BaseModel

server = MCPServer("asks")

class Sure(BaseModel):
    sure: bool

class Found(BaseModel):
    root: str
    said: str
    sure: bool

@server.tool()
async def asks(ctx: Context) -> Found:
    await ctx.session.send_ping()
    roots = await ctx.session.list_roots()
    question = SamplingMessage(role="user", content=TextContent(type="text", text="Hello?"))
    said = await ctx.session.create_message([question], max_tokens=9)
    agreed = await ctx.elicit("Go on?", Sure)
    await ctx.report_progress(1)
    urlopen("http://api.desk.test/tickets/tkt_101", timeout=5)
    return Found(root=str(roots.roots[0].uri), said=said.content.text, sure=agreed.data.sure)

server.run(sys.argv[1], **({"port": int(sys.argv[2])} if sys.argv[2:] else {}))
"""


@pytest.fixture
def windtunnel(tmp_path, capfd, monkeypatch):
    shutil.copy(ROOT / "examples/mcp_server/windtunnel.toml", tmp_path)
    shutil.copy(ROOT / "tests/support/mcp_desk.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdin", None)
    monkeypatch.setenv("WINDTUNNEL_SANDBOX", "none")

    def run(line, status):
        line = line.replace("DESK", "-- PYTHON mcp_desk.py").replace("PYTHON", sys.executable)
        with pytest.raises(UsageError if status == 2 else SystemExit) as leaving:
            command_line.main(shlex.split(line))
        said = "".join(capfd.readouterr())
        if status == 2:
            return str(leaving.value)
        assert leaving.value.code == status, said
        return said

    return run


@pytest.fixture
def sealed(monkeypatch, windtunnel):
    if why_not := choice.choose("auto").why_not:
        missing(f"bubblewrap: {why_not}")
    monkeypatch.setenv("WINDTUNNEL_SANDBOX", "auto")


def report():
    return json.loads(Path("out.json").read_text())


def test_a_correct_server_is_clean(windtunnel):
    said = windtunnel("hunt --mcp --json out.json DESK quotes get_page version token", 0)
    assert "3 of 3 tools work" in said and "DESK_TOKEN is not set" in said
    assert {each["tool"] for each in report()["attempts"]} == {"quotes", "get_page"}


def test_findings_name_their_tools_everywhere_and_replay(windtunnel):
    files = "--json out.json --junit out.xml --html out.html --write-accepted known.json"
    server = "DESK swallows get_cut get_marking swallows_too comment"
    hunt = f"hunt --mcp --tool 'get_*' --tool swallows --budget 3 --jobs 2 {files} {server}"
    windtunnel(hunt, 3)
    accepted = {(each["tool"], each["code"]): each for each in report()["accepted"]}
    assert accepted.keys() == {
        ("swallows", "missing-effect"),
        ("get_cut", "unread-pages"),
        ("get_marking", "read-only-write"),
    }
    assert "2 other tools (--tool)" in report()["not_tried"]
    groups = {each.get("classname") for each in ElementTree.parse("out.xml").iter("testcase")}
    assert {"windtunnel.swallows.desk.comments.create", "windtunnel.get_marking.baseline"} <= groups
    assert "<code>get_cut</code>: read 2 of 3" in Path("out.html").read_text()
    for (tool, code), finding in accepted.items():
        assert f"{code}  {tool}: " in windtunnel(finding["replay"].removeprefix("windtunnel "), 1)
    # The same bug in another tool is new.
    said = windtunnel(f"hunt --mcp --tool swallows_too --budget 3 --accepted known.json {server}", 1)
    assert "missing-effect  swallows_too: " in said


def test_a_reader_that_writes_to_sqlite(windtunnel):
    with closing(sqlite3.connect("notes.db")) as notes:
        notes.execute("create table reads (n)")
    assert "says readOnlyHint, and changed the table reads" in windtunnel("hunt --mcp DESK get_and_count", 1)


def test_a_tool_with_no_timeout_hangs(windtunnel):
    said = windtunnel("run --mcp --fault timeout@desk.tickets.get DESK get_waiting", 1)
    assert "hung  get_waiting: waits for ever" in said


def test_a_tool_that_never_answers_hangs(windtunnel, monkeypatch):
    from windtunnel.agents import mcp_client, watchdog

    heard = []
    monkeypatch.setattr(
        watchdog.Watchdog, "__call__", lambda _: "timeout" if heard and heard[-1].unanswered else None
    )
    monkeypatch.setattr(
        "windtunnel.experiments.mcp_server.Heard", lambda: heard.append(mcp_client.Heard()) or heard[-1]
    )
    assert "hung  sticks: gave no result" in windtunnel("hunt --mcp DESK sticks", 1)


def test_what_it_does_after_its_result_is_seen(windtunnel):
    assert "committed creation" in windtunnel("run --mcp DESK later", 0)


def test_what_is_wrong_with_a_server_is_named_and_the_rest_is_hunted(windtunnel):
    server = "DESK broken refuses dies needs_a_key nameless rubbish"
    said = windtunnel(f"hunt --mcp --budget 1 --allow plans-left --json out.json {server}", 3)
    gaps = {each["allow"]: each["message"] for each in report()["gaps"]}
    assert gaps.keys() == {f"tool-not-working@{name}" for name in ("broken", "refuses", "dies", "#5")}
    assert "the disk is on fire" in gaps["tool-not-working@dies"]
    assert [each["tool"] for each in report()["attempts"]] == ["needs_a_key"]
    assert said.count("prints what is no message") == 1 and "OTHER_API_KEY is not set" in said


def test_a_server_that_does_not_start_is_named(windtunnel):
    said = windtunnel("hunt --mcp --html out.html --junit out.xml DESK crash", 1)
    assert "did not start: it exited 1" in said and "cannot open the config" in said


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("hunt --tool a DESK", "Add --mcp"),
        ("hunt --mcp --tool coment DESK comment", "matches no tool"),
        ("hunt --mcp --only 'stripe.*' DESK comment", "matches no call"),
        ("run --mcp DESK comment version", "name one tool"),
        ("run --mcp --keep-writes DESK comment", "does not work with --keep-writes"),
        ("hunt --mcp-url http://example.test:80/mcp DESK", "a port of the command"),
    ],
)
def test_mistakes(windtunnel, line, error):
    assert error in windtunnel(line, 2)


def test_with_no_sandbox_it_takes_the_users_word_and_writes_are_thrown_away(windtunnel, monkeypatch):
    windtunnel("run --mcp DESK shell", 0)
    assert not Path("mark").exists()
    monkeypatch.delenv("WINDTUNNEL_SANDBOX")
    monkeypatch.setattr(choice, "choose", lambda *_, **__: choice.Choice(Unsandboxed(), "there is no bwrap."))
    assert "pass --sandbox none" in windtunnel("hunt --mcp DESK shell", 2)


@pytest.mark.parametrize("transport", ["stdio", "streamable-http", "sse"])
def test_a_server_on_the_sdk_gets_answers_to_its_own_requests(windtunnel, sealed, transport, tmp_path):
    Path("asks.py").write_text(ON_THE_SDK)
    port = next(each for each in count(10_000 + os.getpid() % 20_000) if not listeners_on(each))
    words = transport if transport == "stdio" else f"{transport} {port}"
    said = windtunnel(f"run --mcp -- PYTHON asks.py {words}", 0)
    result = json.JSONDecoder().raw_decode(said)[0]
    assert result == {"root": tmp_path.resolve().as_uri(), "said": "A sample answer.", "sure": True}
    assert "desk.tickets.get" in said
