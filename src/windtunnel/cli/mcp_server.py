"""The options that make a command an MCP server under test."""

import re
from dataclasses import replace

from windtunnel.agents.command import Command
from windtunnel.agents.mcp_client import McpClient
from windtunnel.agents.mcp_connection import Address
from windtunnel.cli.confinement import refuse_unconfined_tools
from windtunnel.cli.tasks import Given
from windtunnel.core.errors import UsageError

_URL = re.compile(r"(?:http://)?(?:localhost|127\.0\.0\.1)?:([0-9]{1,5})(/[!-~]*)?")


def as_an_mcp_server(command: Command, given: Given) -> Command:
    for name in ("deliver", "restart", "input", "keep_writes"):
        if given.get(name):
            raise UsageError(f"--mcp does not work with --{name.replace('_', '-')}. Leave that out.")
    refuse_unconfined_tools(command.launch, given, "--mcp")
    launch = replace(command.launch, interactive=False, stdin=b"")
    return replace(command, launch=launch, client=McpClient(_address(given["mcp_url"])))


def _address(url: str | None) -> Address | None:
    if url is None:
        return None
    if not (found := _URL.fullmatch(url)) or not 0 < int(found[1]) < 65536:
        raise UsageError(f"--mcp-url {url[:200]!r}: give a port of the command and a path, as in :8000/mcp.")
    return Address(int(found[1]), found[2] or "")
