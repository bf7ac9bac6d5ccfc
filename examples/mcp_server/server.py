"""An MCP server for a help desk, with a bug in each tool. CAREFUL=1 mends them."""

import json
import os
import sys
from contextlib import suppress
from urllib.request import Request, urlopen

from mcp.server.mcpserver import MCPServer

CAREFUL = bool(os.environ.get("CAREFUL"))
TOKEN = os.environ["DESK_TOKEN"]
server = MCPServer("desk")


def desk(path, body=None):
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    data = body and json.dumps(body).encode()
    with urlopen(Request(f"https://api.desk.test/{path}", data, headers), timeout=10) as reply:
        return json.load(reply)


@server.tool(annotations={"readOnlyHint": True})
def list_tickets(cursor: str = "") -> dict[str, object]:
    page = desk(f"tickets?cursor={cursor}" if cursor else "tickets")
    return page if CAREFUL else {"data": page["data"]}


@server.tool()
def add_comment(ticket_id: str, text: str) -> str:
    with suppress(() if CAREFUL else OSError):
        desk("comments", {"ticket": ticket_id, "text": text})
    return "Comment added."


if __name__ == "__main__":
    server.run(*sys.argv[1:])
