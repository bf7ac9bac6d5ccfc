"""The errors that cross layers, and the helpers that word them."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class UsageError(ValueError):
    """The user's input is wrong. The message says what, where and how to mend it; commands exit 2."""


class Unanswerable(Exception):
    """The world has no honest answer to a call. It is recorded, and fails the run at its end."""

    def __init__(self, message: str, *, code: str = "not-faked", operation: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.operation = operation


def suggest(name: str, known: Iterable[str], most: int = 20) -> str:
    """A sentence that offers the nearest known name, or else all of them."""
    by_folded = {each.casefold(): each for each in sorted(known)}
    if near := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[near[0]]!r}?"
    names = list(by_folded.values())
    if not names:
        return "None is known."
    return f"Known: {', '.join(names[:most])}{' and more' * (len(names) > most)}."


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a module that comes with one of our extras, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UsageError(
            f'{purpose} needs {module}, which is missing. In the windtunnel clone: pip install ".[{extra}]"'
        ) from error
