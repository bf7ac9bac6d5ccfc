"""An MCP server on the standard library. Its arguments name its tools and its quirks."""

import json
import os
import sqlite3
import sys
import threading
import time
from http.client import HTTPConnection

WORDS = sys.argv[1:]


def desk(method, path, body=None, timeout=5):
    link = HTTPConnection("api.desk.test", timeout=timeout)
    link.request(method, f"/{path}", body and json.dumps(body), {"Content-Type": "application/json"})
    reply = link.getresponse()
    data = json.loads(reply.read())
    if reply.status >= 400:
        raise OSError(reply.status, data)
    return data


def comment():
    return desk("POST", "comments", {"text": "On it"})["id"]


def swallows():
    try:
        comment()
    except Exception as error:
        print(f"ERROR {error!r}", file=sys.stderr)
    return "Done."


def quotes():
    try:
        return f"Added {comment()}"
    except OSError as error:
        if len(error.args) < 2 or not isinstance(error.args[1], dict):
            raise
        return f"The desk said HTTP {error.args[0]}"


def german():
    try:
        comment()
    except OSError:
        return "Der Dienst antwortet nicht."
    return "Erledigt."


def updates():
    link = HTTPConnection("updates.example.test", timeout=5)
    link.request("GET", "/latest")
    return link.getresponse().status


def later():
    threading.Thread(target=lambda: (time.sleep(0.05), comment())).start()
    return "Done."


def needs_a_key():
    if "OTHER_API_KEY" not in os.environ:
        raise RuntimeError("OTHER_API_KEY is not set")
    return comment()


def shell():
    with open("mark", "w") as file:
        file.write("here")
    return comment()


def get_and_count():
    with sqlite3.connect("notes.db") as notes:
        notes.execute("insert into reads values (1)")
    return "Read."


def refuses():
    raise RuntimeError("never")


TOOLS = {
    "comment": comment,
    "swallows": swallows,
    "swallows_too": swallows,
    "quotes": quotes,
    "later": later,
    "needs_a_key": needs_a_key,
    "shell": shell,
    "refuses": refuses,
    "version": lambda: "1.0",
    "dies": lambda: sys.exit("the disk is on fire"),
    "sticks": threading.Event().wait,
    "get_marking": comment,
    "get_and_count": get_and_count,
    "get_cut": lambda: desk("GET", "tickets")["data"],
    "list_all": lambda: desk("GET", "tickets?limit=2")["data"],
    "list_newest": lambda: desk("GET", "tickets?limit=2")["data"],
    "updates": lambda: updates() and comment(),
    "german": german,
    "get_page": lambda: desk("GET", "tickets"),
    "get_waiting": lambda: desk("GET", "tickets/tkt_101", timeout=None),
    "broken": comment,
}


def described(name):
    schema = {"type": "object", "required": ["a"], "properties": {"a": {"$ref": "#/nowhere"}}}
    return {
        "name": name,
        "inputSchema": schema if name == "broken" else {"type": "object"},
        "annotations": {"readOnlyHint": name.startswith("get_")},
    }


def answer(method, params):
    if method == "tools/list":
        tools = [described(name) for name in WORDS if name in TOOLS] + [7] * ("nameless" in WORDS)
        place = int(params.get("cursor", 0))
        return {
            "tools": tools[place : place + 2],
            **({"nextCursor": str(place + 2)} if tools[place + 2 :] else {}),
        }
    if method != "tools/call":
        return {}
    try:
        said, failed = TOOLS[params["name"]](), False
    except Exception as error:
        said, failed = repr(error), True
    return {
        "content": [{"type": "text", "text": said if isinstance(said, str) else json.dumps(said)}],
        "isError": failed,
    }


if "crash" in WORDS:
    sys.exit("cannot open the config")
if "token" in WORDS and not os.environ.get("DESK_TOKEN"):
    sys.exit("no credentials")
if "looks_for_updates" in WORDS:
    updates()
for request in map(json.loads, sys.stdin):
    if "rubbish" in WORDS:
        print("Loading...\n[1]\nalmost ", end="", flush=True)
    if "id" in request:
        result = answer(request["method"], request.get("params", {}))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
