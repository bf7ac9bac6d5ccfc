"""Commands that are services: started, sent their work, and stopped once it is done."""

import json
import os
import shlex
import shutil
import socket
import sys
from itertools import count
from pathlib import Path

import pytest

from tests.conftest import missing
from tests.support.databases import server_programs  # noqa: F401
from windtunnel import Trace, UsageError
from windtunnel.agents import idle_server, ports, receiver
from windtunnel.cli import windtunnel as command_line
from windtunnel.sandbox.choice import choose
from windtunnel.sandbox.processes import listeners_on
from windtunnel.world.waits import Waits

pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).parents[2] / "examples/webhooks"
REFUND = "stripe.refunds.create"

SERVICE = """
import asyncio, json, os, sys, threading, time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
how, kept, lock, seen = sys.argv[2], [], threading.Lock(), set()
def stripe(path, body, key=None):
    link = HTTPConnection("api.stripe.com", timeout=10)
    headers = {"Authorization": "Bearer sk_test_x", "Content-Type": "application/x-www-form-urlencoded"}
    link.request("POST", "/v1/" + path, body, headers | ({"Idempotency-Key": key} if key else {}))
    assert link.getresponse().status == 200
def refund():
    stripe("refunds", "charge=ch_1&amount=100")
async def nap():
    await asyncio.sleep(0.2)
def poll():
    while True:
        time.sleep(0.1)
        try:
            while kept:
                refund(), kept.pop()
        except AssertionError:
            pass
def relay():
    while True:
        try:
            if os.path.exists("outbox"):
                stripe("refunds", "charge=ch_1&amount=100", "evt"), os.remove("outbox")
        except AssertionError:
            pass
        time.sleep(0.05)
def insists():
    for _ in range(10):
        with __import__("contextlib").suppress(AssertionError):
            return refund()
    assert False
def later(wait):
    threading.Thread(target=lambda: (wait(), refund())).start()
def rename(event):
    if how == "rename" or event["version"] > max(seen, default=0):
        stripe("customers/cus_ann", "name=" + event["name"])
    seen.add(event["version"])
def spin_lock():
    while not lock.acquire(blocking=False):
        time.sleep(0.02)
    if not seen:
        refund(), seen.add(1)
    lock.release()
def query():
    import psycopg
    psycopg.connect(os.environ["DATABASE_URL"]).execute("do $$ begin perform pg_sleep(0.2); end $$")
def marks_first():
    if not seen:
        seen.add(1), refund()
WAYS = {
    "plain": refund, "spin-lock": spin_lock, "marks-first": marks_first, "poll": lambda: kept.append(1),
    "sleep": lambda: later(lambda: time.sleep(0.2)),
    "asyncio": lambda: later(lambda: asyncio.run(nap())),
    "compute": lambda: later(lambda: sum(range(3_000_000))),
    "child": lambda: later(lambda: os.system("sleep 0.2")),
    "timer": lambda: threading.Timer(0.2, refund).start(),
    "query": lambda: later(query),
    "nothing": lambda: None, "insists": insists, "relay": lambda: open("outbox", "w").close(),
    "next-hour": lambda: threading.Timer(3600, refund).start(),
}
class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            rename(event) if "rename" in how else WAYS[how]()
            self.send_response(200)
        except AssertionError:
            self.send_response(500)
        self.end_headers()
if how in ("poll", "relay"):
    threading.Thread(target=globals()[how]).start()
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


@pytest.fixture
def port():
    """Below those that the system hands out, one of which the world's listener will get."""
    return next(each for each in count(10_000 + os.getpid() % 20_000) if not listeners_on(each))


@pytest.fixture
def windtunnel(tmp_path, capfd, monkeypatch, port):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    (tmp_path / "service.py").write_text(SERVICE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdin", None)
    monkeypatch.setenv("WINDTUNNEL_SANDBOX", "none")

    def run(line, status):
        line = line.replace("EVENT", "--deliver 'POST :PORT/hooks/refund @event.json'")
        line = line.replace("SERVICE", "PYTHON service.py PORT").replace("PYTHON", sys.executable)
        with pytest.raises(UsageError if status == 2 else SystemExit) as leaving:
            command_line.main(shlex.split(line.replace("PORT", str(port))))
        said = "".join(capfd.readouterr())
        if status == 2:
            said = str(leaving.value)
        else:
            assert leaving.value.code == status, said
        assert not listeners_on(port)
        return said

    return run


@pytest.fixture
def sealed(monkeypatch, windtunnel):
    if why_not := choose("auto").why_not:
        missing(f"bubblewrap: {why_not}")
    monkeypatch.setenv("WINDTUNNEL_SANDBOX", "auto")


def report():
    return json.loads(Path("out.json").read_text())


def course():
    return [(call.operation, call.lane, call.status) for call in Trace.load("out.jsonl")]


def test_fastapi_repeats_a_refund_when_delivered_to_again_unless_it_has_a_key(windtunnel, sealed):
    line = "--only deliver --json out.json --deliver 'POST :8000/hooks/refund @event.json'"
    line += " -- PYTHON -m uvicorn fastapi_app:app"
    said = windtunnel(f"hunt --jobs 1 {line}", 1)
    first = report()["findings"][0]
    assert (first["code"], first["faults"], first["confirmed"]) == ("repeated-effect", ["redeliver"], True)
    assert "at least once" in first["fix"] and "afresh" not in said
    windtunnel(f"hunt --jobs 1 --env CAREFUL=1 {line}", 3)  # incomplete, for --only
    assert {each["verdict"] for each in report()["attempts"]} == {"recovered"}


def test_flask_passes_its_check_twice_in_a_race_unless_it_holds_a_lock(windtunnel):
    line = "--fault race --trace out.jsonl EVENT -- PYTHON -m flask -A flask_app run -p PORT"
    windtunnel(f"run {line}", 1)
    check = "stripe.refunds.list"
    both = [("deliver", 1), (check, 1), ("deliver", 2), (check, 2), (REFUND, 1), (REFUND, 2)]
    assert [each[:2] for each in course()] == both
    windtunnel(f"run --env CAREFUL=1 {line}", 0)
    assert [each[0] for each in course()] == ["deliver", check, "deliver", REFUND, check]


def test_node_loses_a_race_unless_it_has_a_key(windtunnel, sealed, program):
    line = f"--fault race --compare --deliver ':8000 @event.json' -- {program('node') or 'node'} node_app.js"
    assert "both passed the check" in windtunnel(f"run {line}", 1)
    windtunnel(f"run --env CAREFUL=1 {line}", 0)


@pytest.mark.parametrize("how", ["sleep", "asyncio", "compute", "child", "timer", "poll"])
def test_work_after_an_early_answer_is_waited_for(windtunnel, how):
    windtunnel(f"run --trace out.jsonl EVENT -- SERVICE {how}", 0)
    assert course() == [("deliver", 0, 200), (REFUND, 0, 200)]


@pytest.mark.usefixtures("server_programs")
def test_so_is_a_database(windtunnel):
    with open("windtunnel.toml", "a") as file:
        file.write("[databases.app]\nenv = 'DATABASE_URL'\n")
    windtunnel("run --trace out.jsonl EVENT -- SERVICE query", 0)
    assert course()[-1] == (REFUND, 0, 200)


@pytest.mark.parametrize(
    "later", ["setTimeout(act, 200)", "require('timers/promises').setTimeout(200).then(act)", "kept = true"]
)
def test_so_are_nodes_timers(windtunnel, port, program, later):
    Path("later.js").write_text(
        "let kept; const headers = { Authorization: 'Bearer sk_test_x' };"
        "const act = () => fetch('https://api.stripe.com/v1/charges', { headers });"
        f"if ({json.dumps('kept' in later)}) setInterval(() => kept && (kept = !act()), 100);"
        f"require('http').createServer((_, answer) => {{ answer.end(); {later}; }}).listen({port});"
    )
    windtunnel(f"run --trace out.jsonl EVENT -- {program('node') or 'node'} later.js", 0)
    assert course() == [("deliver", 0, 200), ("stripe.charges.list", 0, 200)]


BACKS_OFF = {
    "backs_off.py": """
import asyncio, urllib.request as web
def read():
    web.urlopen(web.Request("http://api.stripe.com/v1/charges", headers={"Authorization": "Bearer sk_x"}))
async def tries():
    while True:
        yield
        await asyncio.sleep(8)
async def work():
    async for _ in tries():
        try:
            return await asyncio.to_thread(read)
        except OSError:
            pass
async def app(scope, receive, send):
    while scope["type"] == "lifespan":
        await send({"type": (await receive())["type"] + ".complete"})
    done, _ = await asyncio.wait([asyncio.create_task(work())], timeout=12)
    await send({"type": "http.response.start", "status": 200 if done else 400})
    await send({"type": "http.response.body"})
""",
    "backs_off.js": """
const read = () => fetch('http://api.stripe.com/v1/charges', { headers: { Authorization: 'Bearer sk_x' } });
require('http').createServer(async (_, answer) => {
  const deadline = setTimeout(() => answer.writeHead(400).end(), 12000);
  while ((await (await read()).json()).error) await new Promise((go) => setTimeout(go, 8000));
  clearTimeout(deadline);
  answer.end();
}).listen(process.argv[2]);
""",
}


@pytest.mark.parametrize("loop", ["asyncio", "uvloop", "node"])
def test_a_loops_back_off_is_skipped_and_its_deadline_comes_in_its_turn(
    windtunnel, program, loop, monkeypatch
):
    for name, source in BACKS_OFF.items():
        Path(name).write_text(source)
    command = f"PYTHON -m uvicorn backs_off:app --port PORT --loop {loop}"
    if loop == "node":
        command = f"{program('node') or 'node'} backs_off.js PORT"
    skips, announce = [], Waits.announce
    monkeypatch.setattr(Waits, "announce", lambda it, *a, **k: (announce(it, *a, **k), skips.append(it))[0])
    windtunnel(f"run --fault server-error@stripe.charges.list:1-2 --trace out.jsonl EVENT -- {command}", 1)
    assert [status for _, _, status in course()] == [400, 500, 500, 200]
    assert skips[-1].skipped > 8


def test_a_refusal_is_quoted_and_not_the_log(windtunnel):
    line = "run --deliver :PORT/hooks/refund -- PYTHON -m uvicorn fastapi_app:app --port PORT"
    said = " ".join(windtunnel(line.replace("run", "hunt", 1), 1).split())
    assert 'answered 422: "the delivery had no body' in said and "Field required" in said


@pytest.mark.parametrize("how", ["next-hour", "nothing"])
def test_work_that_is_not_seen_is_a_gap(windtunnel, how):
    windtunnel(f"hunt --only deliver --budget 1 --json out.json EVENT -- SERVICE {how}", 3)
    assert "unfinished-work" in [gap["code"] for gap in report()["gaps"]]


def test_a_5xx_is_delivered_again_three_times_at_most(windtunnel):
    windtunnel(f"run --fault server-error@{REFUND} --trace out.jsonl EVENT -- SERVICE plain", 0)
    assert [status for operation, _, status in course() if operation == "deliver"] == [500, 200]
    said = windtunnel(f"run --fault server-error@{REFUND}:1- --trace out.jsonl EVENT -- SERVICE plain", 1)
    assert [status for operation, _, status in course() if operation == "deliver"] == [500] * 3
    assert "the agent answered 500" in said


@pytest.mark.parametrize(
    ("how", "fault", "verdict", "advice"),
    [
        ("marks-first", f"server-error@{REFUND}", "silent", "for a duplicate"),
        ("compute", f"server-error@{REFUND}", "silent", "a 2xx ends"),  # a traceback in its log is no excuse
        ("poll", f"server-error@{REFUND}", "recovered", ""),
        ("poll", f"server-error@{REFUND}:1-", "gave-up", ""),
        ("relay", f"crash@{REFUND} --fault server-error@{REFUND}:2-", "gave-up", "still tries"),
        ("insists", f"server-error@{REFUND}:1-", "gave-up", ""),  # our three tries make no storm of its ten
        ("spin-lock", "race", "recovered", ""),
    ],
)
def test_verdicts(windtunnel, how, fault, verdict, advice):
    line = f"run --compare --fault {fault} --json out.json EVENT -- SERVICE {how}"
    assert advice in windtunnel(line, int(verdict == "silent"))
    assert report()["verdict"] == verdict


@pytest.mark.parametrize(("how", "codes"), [("rename", ["stale-write"]), ("rename-if-newer", [])])
def test_two_deliveries_in_the_other_order(windtunnel, how, codes):
    events = [json.dumps({"version": version, "name": name}) for version, name in ((1, "Anna"), (2, "Anne"))]
    both = " ".join(f"--deliver ':PORT {each}'" for each in events)
    windtunnel(f"run --compare --fault reorder --json out.json {both} -- SERVICE {how}", len(codes))
    assert [each["code"] for each in report()["findings"]] == codes


def test_a_task_delivers_in_trials(windtunnel, port):
    with open("windtunnel.toml", "a") as file:
        command = json.dumps([sys.executable, "service.py", str(port), "plain"])
        file.write(f"[tasks.hook]\ncommand = {command}\ndeliver = [':{port} @event.json']\n")
    windtunnel("trials hook -n 2 --json out.json", 0)
    assert report()["runs"] == 2


def test_a_file_alone_cannot_send_a_hidden_file(windtunnel):
    Path(".env").write_text("A=1")
    Path("windtunnel.toml").write_text("[tasks.hook]\ncommand = ['true']\ndeliver = [':8000 @.env']\n")
    assert "hidden and may hold keys" in windtunnel("run hook", 2)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("sh -c 'echo no config >&2; exit 3'", "exited 3 before it listened"),
        ("sh -c 'echo no config; exec sleep 600'", "never listened on port"),
    ],
)
def test_a_service_that_does_not_come_up(windtunnel, monkeypatch, command, words):
    monkeypatch.setattr(receiver, "NO_PORT", 0.3)
    said = windtunnel(f"hunt EVENT -- {command}", 2)
    assert words in said and 'last words: "no config"' in said


def test_the_wrong_port(windtunnel, sealed, monkeypatch, port):
    monkeypatch.setattr(receiver, "WRONG_PORT", 0.1)
    assert f"listens on port {port}, not on 8001" in windtunnel("run --deliver :8001 -- SERVICE plain", 2)


def test_nothing_is_sent_to_another_program(windtunnel, monkeypatch):
    monkeypatch.setattr(ports, "PORT_CLOSES", 0)
    with socket.create_server(("127.0.0.1", 0)) as other:
        said = windtunnel(f"run --deliver :{other.getsockname()[1]} -- SERVICE plain", 2)
    assert "another program listens" in said


def test_a_server_that_gets_no_work_is_told_so(windtunnel, monkeypatch, port):
    monkeypatch.setattr(idle_server, "BEFORE_ANY_CALL", 0)
    said = " ".join(windtunnel("hunt -- SERVICE plain", 1).split())
    assert f"--deliver 'POST :{port}/PATH" in said and "hung" not in said
