"""A pair's function as the one tool of an MCP server."""

import json
import sys


def serve(function, buggy, *, read_only):
    tool = {"name": function.__name__, "inputSchema": {"type": "object"}}
    tool["annotations"] = {"readOnlyHint": read_only}

    def call():
        try:
            said, failed = function(buggy) or "Done", False
        except Exception as error:
            said, failed = repr(error), True
        text = said if isinstance(said, str) else json.dumps(said)
        return {"content": [{"type": "text", "text": text}], "isError": failed}

    answers = {"initialize": dict, "tools/list": lambda: {"tools": [tool]}, "tools/call": call}
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = answers[request["method"]]()
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
