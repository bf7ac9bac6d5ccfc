"""The values that a description or a refusal spells out."""

import re
from collections.abc import Iterator
from typing import Any

from windtunnel.services.calling.slots import Slot
from windtunnel.services.calling.things import json_in

_QUOTED = re.compile(r"""(?<!\w)(?:'([^'\n]{1,80})'|"([^"\n]{1,80})"|`([^`\n]{1,80})`)(?!\w)""")
_VALUE = r"""['"`]?[\w.:/#+-]*\w['"`]?"""
_LISTED = re.compile(
    rf"(?:(?:one of|values?|options?|types?|available \w+|such as|e\.g\.|example|expected)"
    rf"(?: are| include| is)?[:,]?\s+\[?|[:(]\s*(?={_VALUE}\s?[,|]))"
    rf"({_VALUE}(?:(?:\s?[,|]\s*(?:or )?| or ){_VALUE}){{0,40}})(?=\s*(?:[.,;)\]\n]|$))",
    re.IGNORECASE,
)


def quoted(text: str) -> list[str]:
    return ["".join(each) for each in _QUOTED.findall(text)]


def values_in(text: str) -> list[str]:
    listed = [
        value.strip("'\"` ") for found in _LISTED.findall(text) for value in re.split(r",|\||\bor ", found)
    ]
    return [each for each in dict.fromkeys([*listed, *quoted(text)]) if each not in ("", "e.g", "etc")]


def suggested(refusal: str) -> list[str]:
    """What a refusal offers in place of the value that it refused."""
    cue = re.search(
        r"(?i)\b(?:one of|available|valid|allowed|expected|must be|did you mean|such as)\b", refusal
    )
    return values_in(refusal[cue.start() :].partition("\n")[0]) if cue else []


def missing_from(name: str, refusal: str) -> list[str]:
    """The fields that a refusal misses in the table `name`."""
    inside = rf"""\b{re.escape(name)}(?:[.\[]|["'],\s*["'])(\w+)"""
    missed = (
        r"""(?i)(?:missing|required)[\w ]{0,30}:? \[?["'`](\w+)"""
        r"""|["'`](\w+)["'`] is (?:a )?(?:required|missing)"""
    )
    return [*re.findall(inside, refusal), *map("".join, re.findall(missed, refusal))]


def examples(slot: Slot) -> list[Any]:
    """From the schema, the parameter's description, and the calls that the tool's description shows."""
    found = [*slot.flat.keywords.get("examples", ())]
    if slot.flat.type in ("object", "array"):
        found += json_in(slot.description)
        found += json_in(slot.tool.description) if slot.flat.required else ()
    else:
        found += values_in(slot.description)
    return found + [each for shown in json_in(slot.tool.description) for each in _under(shown, slot.name, 0)]


def _under(data: Any, name: str, depth: int) -> Iterator[Any]:
    if isinstance(data, dict) and name in data:
        yield data[name]
    if isinstance(data, dict | list) and depth < 6:
        for each in data.values() if isinstance(data, dict) else data:
            yield from _under(each, name, depth + 1)


def documented(description: str, name: str) -> str:
    """What a docstring's list of arguments says of one, for a schema that was made without it."""
    line = rf"^[\s*-]*(?::param )?`?{re.escape(name)}`?(?: \([^)\n]*\))?\s?[:-] +(.+)"
    found = re.search(line, description, re.MULTILINE)
    return found[1] if found else ""
