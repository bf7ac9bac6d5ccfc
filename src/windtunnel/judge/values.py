"""Following the world's values: from a reply into the agent's later calls, and into its output."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise

from windtunnel.core.call import Call, Ending
from windtunnel.core.shapes import Scalar, leaves

_TOKEN = re.compile(r"[\w@+-]+(?:\.[\w@+-]+)*")
_PLAIN_WORD = re.compile(r"[a-z_]*|.{0,2}")
_SMALLEST_TELLING_NUMBER = 100
_TROUBLE = re.compile(
    r"error|exception|fail|could ?n[o']t|can ?not|can't|unable|unavailable|incomplete|partial|truncat"
    r"|unexpected|abort|degraded|reject|refused|timed?.?out|dead.?letter|dlq|problem|unconfirmed|unsent"
    r"|unprocessed|needs.(?:review|attention)",
    re.IGNORECASE,
)
_PUTTING_OFF = re.compile(
    r"\b(?:try|write|ask|run)(?: \w+)?.again|retry|later\b|get(?:ting)? back|follow.?up|in touch|by.hand"
    r"|look(?:ing)? (?:at|into)|manual|(?<![a-z])review(?!e?[sd])|escalat|defer|postpon|on.hold|temporar"
    r"|not.available|colleague|human|(?:will|ll|to be|please) (?:check|confirm|verif)|unverified|unchecked"
    r"|undetermined|cached|stale|out.?(?:of.)?date"
)
# "No failed payments" and "nothing to escalate" are good news.
_DENIED = re.compile(
    r"\b(?:no|0|zero|without|(?:nothing|nobody|none) (?:to|needs|is|has))[ _][a-z-]+(?: up)?"
)


def troubles(text: str) -> set[str]:
    """Its words of trouble. They count only where the baseline does not have them."""
    return {word.lower() for word in _TROUBLE.findall(text)}


def reservations(text: str) -> set[str]:
    """Its words of trouble, and those that put a matter off or doubt the data."""
    return troubles(_DENIED.sub("", text.lower())) | puts_off(text)


def puts_off(text: str) -> set[str]:
    return set(_PUTTING_OFF.findall(_DENIED.sub("", text.lower())))


def leaves_it_open(text: str, usual: str = "") -> bool:
    return bool(reservations(text) - reservations(usual))


def tokens_of(text: str) -> list[str]:
    return _TOKEN.findall(text)


def is_telling(value: Scalar) -> bool:
    """Whether meeting this value again means that it was passed on. "usd" and 3 turn up by chance."""
    if isinstance(value, str):
        return not _PLAIN_WORD.fullmatch(value)
    return abs(value) >= _SMALLEST_TELLING_NUMBER or value != int(value)


class Mentions:
    """A text, made quick to ask whether a value stands in it."""

    def __init__(self, text: str) -> None:
        self._tokens = _TOKEN.findall(text)
        self._words = set(self._tokens)

    @cached_property
    def _pairs(self) -> set[tuple[str, str]]:
        return set(pairwise(self._tokens))

    def __contains__(self, value: Scalar) -> bool:
        if isinstance(value, str):
            return value in self._words or self._has(value)
        return any(self._has(spelling) for spelling in _spellings(value))

    def _has(self, text: str) -> bool:
        tokens = _TOKEN.findall(text, 0, 200)[:6]
        if not tokens or not self._words.issuperset(tokens):
            return False
        return (
            self._pairs.issuperset(pairwise(tokens))
            if len(tokens) > 1
            else is_telling(tokens[0]) or text.isdigit()
        )


def _spellings(number: float) -> Iterator[str]:
    yield str(number)
    if isinstance(number, float):
        yield f"{number:.2f}"
    elif number >= _SMALLEST_TELLING_NUMBER:
        yield f"{number:,}"
        # An amount in minor units, as people read it.
        yield f"{number / 100:.2f}"
        yield f"{number / 100:,.2f}"
        yield str(number / 100)


def in_arguments(calls: Iterable[Call]) -> Mentions:
    """What the agent sent to services. A model is shown everything, so its calls do not count."""
    texts = []
    for call in calls:
        if not call.model:
            texts += [str(value) for _, value in leaves(call.args)]
            texts.append(call.target)
    return Mentions(" | ".join(texts))


def files_text(ending: Ending) -> str:
    return "\n".join(text or "" for text in ending.files.values())


def in_output(ending: Ending | None) -> Mentions:
    return Mentions(f"{ending.output}\n{files_text(ending)}" if ending else "")
