"""What a value in a row is: an id, an amount, a time, a document, or a word of the agent's own."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from windtunnel.core.rows import BYTES
from windtunnel.core.shapes import leaves
from windtunnel.judge.acts import ANY, steady
from windtunnel.judge.values import is_telling

_ID = re.compile(r"(?=.*[\d@])\S{3,100}")
_REFERENCE = re.compile(r"(?:^|_)id$|[a-z]I[dD]$")
_LEVEL = re.compile(r"debug|info|warn(?:ing)?", re.IGNORECASE)
# No experiment can tell what a status means to its reader.
_A_TRY = re.compile(
    r"attempt|request|intent|\b(?:(?:re)?tr(?:y|ies|ying)|start(?:ed|ing)?|beg[iu]n|call(?:ing)?)\b", re.I
)
DONE = re.compile(r"\b(?:done|complete|succe|processed|settled|closed|resolved|ok\b)", re.IGNORECASE)
DONE_AS = {
    "refund": "refunded|reimbursed|credited",
    "payment": "paid|charged|billed|captured",
    "deletion": "deleted|removed|erased",
    "mail": "sent|notified|mailed|reminded|posted",
}
_NOT_YET = re.compile(
    r"ing\b|pend|queue|schedul|progress|claim|lock|hold|held|\b(?:new|open|due|not?|to|un\w+)\b", re.I
)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


@lru_cache(maxsize=1 << 16)
def _starts_with_a_time(text: str) -> bool:
    return steady(text).startswith(ANY)


def is_time(value: Any) -> bool:
    return isinstance(value, str | int | float) and _starts_with_a_time(str(value)[:40])


def is_amount(value: Any) -> bool:
    return is_number(value) and is_telling(value) and not is_time(value)


def is_document(value: Any) -> bool:
    return isinstance(value, dict | list) or (isinstance(value, str) and value.startswith((BYTES, "{", "[")))


def is_id(value: Any) -> bool:
    return (
        isinstance(value, str) and bool(_ID.fullmatch(value)) and not (is_time(value) or is_document(value))
    )


def documents_in(values: Iterable[Any]) -> list[Any]:
    """As data. SQLite holds JSON as text, and a long or binary one is only a digest."""
    found = []
    for value in filter(is_document, values):
        with suppress(ValueError, RecursionError):
            found.append(json.loads(value) if isinstance(value, str) else value)
    return found


def ids_in_documents(values: Iterable[Any]) -> list[str]:
    return [str(value) for _, value in leaves(documents_in(values)) if is_id(value)]


def is_a_reference(column: str) -> bool:
    return bool(_REFERENCE.search(column))


def words_in(values: Iterable[Any]) -> str:
    texts = (each for each in values if isinstance(each, str) and not (is_document(each) or is_id(each)))
    return " | ".join(texts).replace("_", " ")


def has_a_level(words: str) -> bool:
    return any(map(_LEVEL.fullmatch, words.split(" | ")))


def tells_of_a_try(words: str) -> bool:
    return bool(_A_TRY.search(words)) or has_a_level(words)


def says_done(words: str) -> bool:
    is_said = DONE.search(words) or re.search(rf"\b(?:{'|'.join(DONE_AS.values())})\b", words, re.IGNORECASE)
    return bool(is_said) and not _NOT_YET.search(words)


def is_not_final(words: str) -> bool:
    return tells_of_a_try(words) or bool(_NOT_YET.search(words))
