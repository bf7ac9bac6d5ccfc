"""What a tool's name, hints and schema say of it."""

from collections.abc import Sequence
from enum import IntEnum
from fnmatch import fnmatchcase
from functools import cached_property

from windtunnel.builtin.schemas import within
from windtunnel.core.effect import Tier
from windtunnel.core.shapes import value_at
from windtunnel.inference.tiers import tier_of_tool
from windtunnel.inference.words import READING, UPDATING
from windtunnel.services.calling.nouns import ENDING, MAKING, SMALL, VERBS, Noun, noun, without_verbs
from windtunnel.services.calling.terms import Ground, Json, Offer

LONGEST_DESCRIPTION = 8_000
_JOINTS = frozenset("to from by for in on with of".split())
_UNDOING = frozenset("restore reopen resume".split())


class Act(IntEnum):
    """In the order in which tools are tried in one world, so that none spoils what another needs."""

    READ = 0
    MAKE = 1
    UPDATE = 2
    OTHER = 3
    END = 4
    UNDO = 5


class Tool:
    def __init__(self, offer: Offer, ground: Ground, brand: str) -> None:
        self.name = offer.name
        self.description = str(offer.description or "")[:LONGEST_DESCRIPTION]
        self.schema = {"type": "object"} if offer.schema in (None, {}, True) else offer.schema
        self.resolve = within(self.schema, "its schema")
        self.words = tuple(word for word in noun(self.name) if word != brand) or noun(self.name)
        self.tier = Tier.READ if value_at(offer.hints, ("readOnlyHint",)) is True else tier_of_tool(self.name)
        self.given: Json = {}
        for match, arguments in ground.given:
            names = (f"tools.{self.name}", f"mcp.{self.name}")
            if any(fnmatchcase(name, match) for name in names):
                self.given |= arguments

    @cached_property
    def act(self) -> Act:
        if self.tier == Tier.READ:
            return Act.READ
        # A name such as "last_charge" has no verb, but a description mostly begins with one.
        for words in (self.words, noun(self.description)[:1]):
            if words and words[-1] in ("search", "query") and words[0] in ("post", *READING):
                return Act.READ
            for word in words:
                if word in _UNDOING or (
                    word.startswith("un") and word[2:] in {*VERBS, "pin", "star", "lock"}
                ):
                    return Act.UNDO
                for verbs, act in ((ENDING, Act.END), (MAKING, Act.MAKE), (UPDATING, Act.UPDATE)):
                    if word in verbs:
                        return act
                if word in READING or word in ("look", "return", "check"):
                    return Act.READ if words is not self.words else Act.OTHER
        return Act.OTHER

    @cached_property
    def subject(self) -> Noun:
        """In "add_contact_to_segment", the contact."""
        joint = next((at for at, word in enumerate(self.words) if word in _JOINTS and at > 1), None)
        return without_verbs(self.words[:joint])

    @cached_property
    def nouns(self) -> Noun:
        return without_verbs(self.words)

    @cached_property
    def summary(self) -> Noun:
        return tuple(word for word in noun(self.description)[:24] if word not in SMALL)

    @property
    def links(self) -> bool:
        """It joins or parts two things, and neither makes nor ends one."""
        return self.subject != self.nouns and not {"to", "from"}.isdisjoint(self.words)

    @property
    def reads(self) -> bool:
        return self.act == Act.READ

    @property
    def lists(self) -> bool:
        return self.reads and (self.name.endswith("s") or not {"list", "search"}.isdisjoint(self.words))

    @property
    def makes(self) -> bool:
        return self.act == Act.MAKE and not self.links

    def takes_back(self, other: "Tool") -> bool:
        if self.nouns[-1:] != other.nouns[-1:] or self.links != other.links:
            return False
        if self.act == Act.UNDO:
            return any(f"un{word}" in self.words for word in other.words) or (
                other.act == Act.END and not _UNDOING.isdisjoint(self.words)
            )
        return self.act == Act.END and "add" in other.words and self.nouns == other.nouns


def tools_of(offers: Sequence[Offer], ground: Ground) -> dict[str, Tool]:
    """A word that begins every name is the vendor's, and says nothing of one tool."""
    firsts = {noun(each.name)[:1] for each in offers}
    first = next(iter(firsts)) if len(firsts) == 1 and len(offers) > 2 else ()
    brand = first[0] if first and first[0] not in VERBS else ""
    return {each.name: Tool(each, ground, brand) for each in offers}
