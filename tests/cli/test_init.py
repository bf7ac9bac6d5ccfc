"""`windtunnel init`, with agents that need what a first world lacks."""

import socket
import tomllib

import pytest

from tests.conftest import missing
from tests.support.project import Project
from windtunnel.sandbox.choice import choose

pytestmark = pytest.mark.slow

PRELUDE = """
import json, os, sys
from urllib.request import Request, urlopen

def call(url, body=None, method=None):
    headers = {"Authorization": "Bearer any", "Content-Type": "application/json"}
    data = None if body is None else json.dumps(body).encode()
    return json.loads(urlopen(Request(url, data, headers, method=method)).read() or "{}")
"""


@pytest.fixture
def init(tmp_path):
    project = Project(tmp_path)

    def run(source, status=0, options="", arguments=""):
        (tmp_path / "job.py").write_text(PRELUDE + source)
        output = project.run(f"windtunnel init {options} -- python job.py {arguments}", status)
        return tomllib.loads((tmp_path / "windtunnel.toml").read_text()), " ".join(output.split())

    return run


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_the_task_runs_to_its_end_in_the_world_that_it_writes(init, tmp_path):
    world, said = init("""
os.environ["DESK_TOKEN"]
customer = call("http://api.stripe.com/v1/customers?email=bo@example.test")["data"][0]
for ticket in call("http://api.desk.test/v2/tickets?status=new").get("tickets", []):
    call(f"http://api.desk.test/v2/tickets/{ticket['id']}/replies", {"to": ticket["author"]["email"]})
assert call("http://slack.com/api/chat.postMessage", {"channel": "#refunds", "text": "Done"})["ok"]
open("ledger.csv", "w").write(customer["id"])
""")
    assert world["tasks"]["job"] == {
        "command": ["python", "job.py"],
        "output": ["ledger.csv"],
        "env": ["DESK_TOKEN=not-a-real-key"],
    }
    assert world["stripe"] == {"customers": [{"id": "cus_bo", "email": "bo@example.test"}]}
    assert world["slack"] == {"channels": [{"name": "refunds"}]}
    tickets = world["services"]["desk"]["tickets"]
    assert (tickets["items"], tickets["example"]) == (
        "tickets",
        {"author": {"email": "{email}"}, "status": "new"},
    )
    assert [(each["path"], each["reply"]) for each in world["routes"]] == [
        ("/v2/tickets/*/replies", {"id": "1"})
    ]
    assert "The replies of api.desk.test are guesses" in said
    assert not (tmp_path / "ledger.csv").exists()

    Project(tmp_path).run("windtunnel run --discard-writes", 0)


def test_the_auto_model_calls_the_tools_and_their_lookups_are_met(init, tmp_path):
    world, said = init("""
def find(email):
    return {"contact": call(f"http://api.hubapi.com/crm/v3/objects/contacts/{email}?idProperty=email")["id"]}
def forget(contact_id):
    return call(f"http://api.hubapi.com/crm/v3/objects/contacts/{contact_id}", method="DELETE")
tools = [
    {"type": "function", "function": {"name": name, "parameters": {"type": "object", "required": [needs]}}}
    for name, needs in [("find", "email"), ("forget", "contact_id")]
]
messages = [{"role": "user", "content": "Forget cy@example.test."}]
while True:
    body = {"model": "m", "messages": messages, "tools": tools}
    answer = call("http://api.openai.com/v1/chat/completions", body)
    messages.append(answer["choices"][0]["message"])
    for each in messages[-1].get("tool_calls") or sys.exit():
        result = globals()[each["function"]["name"]](**json.loads(each["function"]["arguments"]))
        messages.append({"role": "tool", "tool_call_id": each["id"], "content": json.dumps(result)})
""")
    assert world["model"] == "auto"
    assert world["hubspot"] == {"contacts": [{"email": "cy@example.test"}]}
    assert "--live api.openai.com" in said
    ran = Project(tmp_path).run("windtunnel run job", 0)
    assert 'find(email="cy@example.test")' in ran and "hubspot.contacts.archive" in ran


@pytest.mark.parametrize("sandbox", ["none", "bwrap"])
def test_it_hears_what_is_spoken_on_a_port_and_leaves_a_real_server_alone(init, sandbox, request):
    if sandbox == "bwrap" and (why_not := choose("auto").why_not):
        missing(f"bubblewrap: {why_not}")
    real = socket.create_server(("127.0.0.1", 0))
    request.addfinalizer(real.close)
    real.setblocking(False)
    web, mail, database = free_port(), free_port(), real.getsockname()[1]
    source = f"""
import smtplib, socket
with socket.create_connection(("127.0.0.1", {database})) as link:
    link.sendall(b"\\0\\0\\0\\x09\\0\\3\\0\\0\\0")
    assert link.recv(1) == b"R"
call("http://localhost:{web}/health")
with smtplib.SMTP("localhost", {mail}, "me") as server:
    server.sendmail("a@example.test", "b@example.test", "Hi")
"""
    world, said = init(source, 3, f"--sandbox {sandbox}")
    assert world["smtp"] == {"ports": [mail]}
    assert [each["host"] for each in world["routes"]] == [f"127.0.0.1:{web}"]
    assert world["databases"]["app"] == {"env": "DATABASE_URL", "url": [f"postgresql://127.0.0.1:{database}"]}
    assert 'setup = ["schema.sql"]' in said
    with pytest.raises(BlockingIOError):
        real.accept()


def test_a_reply_takes_the_form_that_the_agents_errors_ask_for(init):
    world, _ = init("""
import time
events = call(f"http://feed.test/events?since={time.time()}")["events"]
call("http://feed.test/ping", {})
print(events[0]["title"], call("http://feed.test/rates")["rates"]["EUR"])
""")
    replies = {each["path"]: each["reply"] for each in world["routes"]}
    assert replies["/events"]["events"][0]["title"] and list(replies["/rates"]["rates"]) == ["EUR"]
    assert replies["/ping"] == {"id": "1"} and "services" not in world


def test_no_secret_reaches_the_file(init, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_SECRET", "secret-from-the-shell")
    source = """
call("http://shop.test/orders?api_key=secret-in-the-source&owner=" + os.environ["SHOP_SECRET"])
call("http://shop.test/orders", {"note": sys.argv[2], "password": "secret-in-a-body"})
call("http://shop.test/items?sig=secret-signature&key=secret-key-1")
call("http://shop.test/sessions/Secret9x7Kq2LmZ84pTw0Yb")
call("http://chat.test/hooks/12/Secret9InThePath", {})
call("http://api.stripe.com/v1/customers?email=" + os.environ["GIVEN_TOKEN"])
"""
    world, said = init(source, 0, "--env GIVEN_TOKEN=secret-that-is-given", "--password secret-argument")
    text = (tmp_path / "windtunnel.toml").read_text() + said
    assert "secret-" not in text and "Secret9" not in text
    assert world["tasks"]["job"]["env"] == ["GIVEN_TOKEN"]
    assert "left out of the task's `command`" in said


def test_a_failure_that_it_cannot_mend_is_told_and_the_file_is_never_replaced(init, tmp_path):
    world, said = init("sys.exit('out of paper')", 3, arguments="""'a "b" \\c'""")
    assert world == {"tasks": {"job": {"command": ["python", "job.py", 'a "b" \\c']}}}
    assert "out of paper" in said and "not ready" in said

    (tmp_path / "windtunnel.toml").write_text("seed = 7\n")
    assert init("", 2)[0] == {"seed": 7}
    world, said = init("", 3, "--print --task nightly")
    assert world == {"seed": 7} and "[tasks.nightly]" in said and "made no call" in said
