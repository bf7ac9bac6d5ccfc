"""A page in XML as a JSON value, and back, so that faults and the judge need know only one of them."""

import re
from dataclasses import dataclass
from typing import Any

from windtunnel.core.limits import MAX_NESTING
from windtunnel.core.reply import Reply
from windtunnel.core.shapes import Path, changed_at, value_at

TEXT = "#text"  # beside attributes, whose names start with @
_START = re.compile(r"\s*<(?!!|html)", re.IGNORECASE)
# One of these alone is still a list.
_ITEM_TAGS = frozenset("member item entry link Contents CommonPrefixes".split())


def parsed_xml(text: str) -> dict[str, Any] | None:
    """None if it is not XML, declares entities, or nests past the limit. Prefixes stay part of names."""
    if not _START.match(text) or "<!DOCTYPE" in text:
        return None
    from xml.parsers import expat

    top: dict[str, Any] = {}
    stack: list[tuple[str, dict[str, Any], list[str]]] = [("", top, [])]

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(stack) > MAX_NESTING // 2:  # a tag may become a list and a table
            raise expat.ExpatError
        stack.append((tag, {f"@{name}": value for name, value in attributes.items()}, []))

    def end(_: str) -> None:
        tag, fields, texts = stack.pop()
        words, (parent, siblings, _texts) = "".join(texts), stack[-1]
        value: Any = {"true": True, "false": False}.get(words, words)
        if fields:
            value = {**fields, TEXT: value} if words.strip() else fields
        if tag in siblings:
            earlier = siblings[tag]
            siblings[tag] = earlier = earlier if isinstance(earlier, list) else [earlier]
            earlier.append(value)
        else:
            siblings[tag] = [value] if parent and (tag in _ITEM_TAGS or parent == f"{tag}s") else value

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = lambda words: stack[-1][2].append(words)
    try:
        parser.Parse(text, True)
    except expat.ExpatError:
        return None
    return top


def with_a_list_at(data: dict[str, Any], path: Path) -> Any:
    """XML shows no list where a page has one record, or none."""
    items = value_at(data, path)
    items = items if isinstance(items, list) else [items] if items else []
    return changed_at(
        data, path[:-1], lambda holder: {**(holder if isinstance(holder, dict) else {}), path[-1]: items}
    )


@dataclass(slots=True)
class XmlReply(Reply):
    """If a fault changes `data`, it is sent as XML again."""

    def document(self) -> Any:
        return self.data

    def content(self) -> bytes:
        if self.body is not None:
            return Reply.content(self)
        from xml.etree.ElementTree import Element, tostring

        top = Element("")
        _fill(top, self.document())
        return b'<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(top[0], encoding="unicode").encode()


def _fill(element: Any, value: Any) -> None:
    if not isinstance(value, dict):
        element.text = _text_of(value)
        return
    for name, inner in value.items():
        if name == TEXT:
            element.text = _text_of(inner)
        elif name.startswith("@"):
            element.set(name[1:], _text_of(inner))
        else:
            for each in inner if isinstance(inner, list) else [inner]:
                element.append(child := element.makeelement(name, {}))
                _fill(child, each)


def _text_of(value: Any) -> str:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
