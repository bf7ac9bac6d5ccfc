"""Building markup. A plain string is always text, so nothing that an agent wrote can become markup."""

from collections.abc import Iterable
from html import escape
from typing import TypeAlias

from windtunnel.core.wording import printable

_VOID = frozenset({"br", "meta", "link", "col", "wbr"})


class Html(str):
    """Markup that was built here."""


Content: TypeAlias = "str | int | float | Iterable[Content] | None"


def join(*parts: Content) -> Html:
    return Html("".join(map(_render, parts)))


def tag(name: str, /, *children: Content, **attributes: object) -> Html:
    """`class_` is class, and `aria_label` is aria-label. None and False leave a child or attribute out."""
    opening = name + "".join(
        f" {key.rstrip('_').replace('_', '-')}" + ("" if value is True else f'="{_text(str(value))}"')
        for key, value in attributes.items()
        if value is not None and value is not False
    )
    return Html(f"<{opening}>" if name in _VOID else f"<{opening}>{join(*children)}</{name}>")


def _render(part: Content) -> str:
    if part is None or part is False:
        return ""
    if isinstance(part, Html):
        return part
    return _text(str(part)) if isinstance(part, str | int | float) else join(*part)


def _text(text: str) -> str:
    return escape(printable(text))
