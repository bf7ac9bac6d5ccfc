"""What `init` found: as a commented world file, and as a summary."""

import re
import textwrap
from typing import Any

import tomli_w

from windtunnel.core.wording import count, printable
from windtunnel.experiments.discovery.explore import Discovery
from windtunnel.experiments.discovery.proposal import Table

WIDTH = 110
HEADING = (
    "A first world, from `windtunnel init`. Edit it freely: docs/reference/world-file.md has every setting."
)


def world_file(found: Discovery, task: Table) -> str:
    head = _comment(HEADING)
    if summary := _found_and_to_do(found, WIDTH - 2):
        head += [f"# {line}".rstrip() for line in ("", *summary)]
    blocks = [head, *map(_table, sorted((task, *found.proposal.tables), key=lambda it: bool(it.keys)))]
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"


def summary(found: Discovery, done: str, next_step: str) -> str:
    verdict = (
        "The agent runs to its end in this world." if found.is_ready else "It is not ready for a hunt yet."
    )
    lines = _found_and_to_do(found, WIDTH)
    ending = f"{done}, after {count(found.runs, 'run')}. {verdict}"
    return "\n".join([*lines, *[""] * bool(lines), ending, *[f"Next: {next_step}"] * found.is_ready])


def _found_and_to_do(found: Discovery, width: int) -> list[str]:
    things = [(printable(" ".join(name.split())), how) for name, how in found.proposal.found]
    column = max((len(name) for name, _ in things), default=0)
    lines = ["What the agent uses:", *(f"  {name:{column}}  {how}" for name, how in things)] if things else []
    if found.proposal.to_do:
        lines += [*[""] * bool(lines), "Still to do:"]
    for number, text in enumerate(found.proposal.to_do, 1):
        lines += _wrapped(text, width, f"  {number}. ", "     ")
    return lines


def _wrapped(text: str, width: int, first: str, others: str) -> list[str]:
    return textwrap.wrap(
        printable(" ".join(text.split())),
        width,
        initial_indent=first,
        subsequent_indent=others,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _comment(text: str) -> list[str]:
    return _wrapped(text, WIDTH, "# ", "# ")


def _table(table: Table) -> list[str]:
    name = ".".join(map(_key, table.keys))
    lines = [*_comment(table.comment), *[f"[[{name}]]" if table.several else f"[{name}]"] * bool(name)]
    for key, value in table.values.items():
        line = f"{_key(key)} = {_inline(value)}"
        if isinstance(value, list) and len(line) > WIDTH:
            line = "\n".join([f"{_key(key)} = [", *(f"    {_inline(each)}," for each in value), "]"])
        lines.append(line)
    return lines


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _inline(name)


def _inline(value: Any) -> str:
    """tomli-w would give each record a table of its own, and has no comments."""
    if isinstance(value, dict):
        pairs = ", ".join(f"{_key(key)} = {_inline(each)}" for key, each in value.items() if each is not None)
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list):
        return f"[{', '.join(_inline(each) for each in value if each is not None)}]"
    return tomli_w.dumps({"v": value}).removeprefix("v = ").removesuffix("\n")
