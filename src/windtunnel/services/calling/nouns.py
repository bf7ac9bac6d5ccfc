"""The words by which a parameter, a tool and a record are matched."""

import re
from functools import lru_cache

from windtunnel.inference.tiers import CREATING, UNDOABLE
from windtunnel.inference.words import DELETING, READING, WRITING, singular, words_in

Noun = tuple[str, ...]  # singular words, the head last: ("payment", "intent")

ENDING = DELETING | frozenset("cancel archive close revoke void disable disconnect trash unsubscribe".split())
MAKING = CREATING | frozenset("post send new make upload book schedule draft open save write put".split())
VERBS = READING | WRITING | UNDOABLE | ENDING | frozenset("manage new make".split())
SMALL = frozenset(
    """a an the of to for in on at by with from and or is are be as it its this that these those all any my
    me our your their his her them him please if into about which will can you we i not no tool api batch bulk
    info detail specific given existing optional required""".split()
)
_SAME = {
    "timestamp": "ts",
    "identifier": "id",
    "uuid": "id",
    "guid": "id",
    "mail": "email",
    "repository": "repo",
    "organization": "org",
    "msg": "message",
    "num": "number",
    "people": "person",
    "statuse": "status",
    "addresse": "address",
    "branche": "branch",
    "searche": "search",
    "batche": "batch",
    "i": "is",
    "thi": "this",
    "hi": "his",
    "t": "ts",
}
_SUFFIX = re.compile(r"(?<=\w{3})(?:ations?|ing|ed|e)$")


@lru_cache(maxsize=16384)
def noun(name: str) -> Noun:
    return tuple(_SAME.get(word, word) for word in map(singular, words_in(name)) if word)


def without_verbs(words: Noun) -> Noun:
    """What a tool is about. In "create_refund" the second verb is a noun."""
    words = tuple(word for word in words if word not in SMALL)
    first = next((at for at, word in enumerate(words) if word in VERBS), None)
    return words if first is None else words[:first] + words[first + 1 :] or words


@lru_cache(maxsize=16384)
def stem(word: str) -> str:
    """One spelling for schedule, scheduled and scheduling."""
    return re.sub(r"(.)\1$", r"\1", _SUFFIX.sub("", word))


def stems(text: str) -> frozenset[str]:
    return frozenset(stem(word) for word in noun(text) if word not in SMALL)


def likeness(wanted: Noun, kind: Noun) -> float:
    """From 0 to 1. A "parent message" is a message, and a "contact property" is no contact."""
    if not (wanted and kind):
        return 0
    if wanted == kind or "".join(wanted) == "".join(kind):
        return 1
    if wanted[-len(kind) :] == kind:
        return 0.8
    return 0.74 if kind[-len(wanted) :] == wanted else 0.4 * (wanted[-1] == kind[-1])


def abbreviates(prefix: str, kind: Noun) -> bool:
    """As "cus" does customer, and "pi" payment intent."""
    letters = iter("".join(kind))
    return bool(kind and prefix) and prefix[0] == kind[0][0] and all(each in letters for each in prefix)
