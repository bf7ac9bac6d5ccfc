"""Which known thing a parameter names."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from windtunnel.services.calling.knowledge import GONE, Knowledge
from windtunnel.services.calling.nouns import Noun, abbreviates, likeness, noun
from windtunnel.services.calling.prose import examples
from windtunnel.services.calling.slots import Slot
from windtunnel.services.calling.things import Origin, Scalar, Thing
from windtunnel.services.calling.tools import Act

SURE = 0.55  # of a match. Below it, a tool that lists or makes such things is called first
_PREFIX = re.compile(r"([A-Za-z]{1,8})[_-]")
_SPENT = frozenset("canceled cancelled deleted failed archived closed refunded".split())


class Choice(NamedTuple):
    value: Any
    thing: Thing | None = None
    match: float = 0  # how sure it is that the thing is of the kind wanted
    near: int = 0  # to what the prompt names


Kinds = dict[Noun, float]


def kinds_wanted(slot: Slot, arguments: Mapping[tuple[str, ...], Any]) -> Kinds:
    """`arguments` are those chosen so far, of which one may say what kind of thing an id names."""
    kinds: Kinds = {}
    said, nouns = slot.said[:5], slot.tool.nouns
    own = {word for name in slot.place for word in noun(name)}
    sides = own & {"from", "to"}
    for place, value in arguments.items():
        words = noun(place[-1])
        is_a_kind = len(words) > 1 and words[-1] == "type" and isinstance(value, str)
        if is_a_kind and not slot.stem and sides == {"from", "to"}.intersection(words):
            kinds[noun(value)] = 1
    if slot.stem:
        kinds[slot.stem] = 1
        if slot.tool.subject[-1:] == slot.stem[-1:]:
            kinds.setdefault(slot.tool.subject, 1)
    elif not kinds:
        kinds[slot.tool.subject] = 0.95
        if slot.said_kind and slot.said_kind != slot.tool.subject[-1:] and slot.said_kind[0] in nouns:
            kinds = {slot.said_kind: 1}
    weight = 0.65 if slot.stem else 0.85
    for at, word in enumerate(said):
        if word in nouns or at < 3:
            kinds.setdefault(said[max(at - 1, 0) : at + 1], weight - 0.03 * at)
            kinds.setdefault((word,), weight - 0.03 * at - 0.02)
    for word in nouns if not slot.stem or slot.key == "ts" else ():
        kinds.setdefault((word,), 0.6)
    return kinds


def choices(
    slot: Slot, kinds: Kinds, known: Knowledge, near: Mapping[int, int], others: Sequence[Choice]
) -> list[Choice]:
    """The best first. `others` are the choices for the call's other parameters."""
    prefixes = {found[1] for each in examples(slot) if (found := _PREFIX.match(str(each)))}
    chosen = {str(each.value).casefold() for each in others}
    chosen |= {str(each.thing.id).casefold() for each in others if each.thing}
    companions = {id(each.thing) for each in others if each.thing}
    undone = _undone(slot, known)
    ranked = []
    for at, thing in enumerate(known.things):
        for value, match, is_its_own in _offers(slot, kinds, thing, prefixes):
            rank = match + 0.1 * near.get(id(thing), 0) * (match >= SURE) + 0.04 * (thing.origin > 0)
            if id(thing) in companions:  # a message says what channel it is in
                rank += 1 if not is_its_own else 0.1 * (str(value).casefold() not in chosen)
            elif is_its_own and chosen and not chosen.isdisjoint(thing.values()):
                rank += 0.09
            if str(value) in undone:
                rank += 1
            elif is_its_own and (GONE in thing.kinds or thing.fields.get(("status",)) in _SPENT):
                rank -= 0.5 if GONE in thing.kinds else 0.03
            if slot.tool.reads and not near:  # what others refer to has something to show
                rank += 0.002 * min(known.mentions[str(value)], 10)
            ranked.append((-rank, at, Choice(value, thing, match, near.get(id(thing), 0))))
    best: dict[str, Choice] = {}
    for _, _, each in sorted(ranked, key=lambda each: each[:2]):
        best.setdefault(str(each.value), each)
    return list(best.values())


def _offers(
    slot: Slot, kinds: Kinds, thing: Thing, prefixes: set[str]
) -> Iterator[tuple[Scalar, float, bool]]:
    """A thing's own name, and the field in which it names another."""
    pairs = ((one, other) for one in kinds for other in thing.kinds if one[-1:] == other[-1:])
    match = max((likeness(one, other) * kinds[one] * thing.kinds[other] for one, other in pairs), default=0)
    if slot.key == "id" and (found := _PREFIX.match(str(thing.id))):
        if found[1] in prefixes:
            match = max(match, 0.9)
        elif len(found[1]) > 1 and abbreviates(found[1].lower(), slot.stem):
            match = max(match, 0.6)
    own = _own_name(slot, thing)
    if own is not None and (match := max(match, _by_key_alone(slot, thing))):
        yield own, match, True
    keys = ("login", "name") if slot.key == "name" else (slot.key, "login")
    names = [slot.words, *((*slot.stem, each) for each in keys), slot.stem] if slot.stem else []
    for fields, sure in ((thing.fields, 0.64), (thing.context, 0.6)):
        if values := [fields[name] for name in names if name in fields]:
            yield values[0], sure, False
            break


def _own_name(slot: Slot, thing: Thing) -> Scalar | None:
    if slot.key == "id" and slot.last != "id" and slot.flat.type == "string" and type(thing.id) is int:
        return thing.fields.get(("login",), thing.fields.get(("name",), thing.id))  # "repo" is no number
    if slot.key == "id":
        return None if slot.last == "id" and " " in str(thing.id) else thing.id
    alike = {
        "name": ("slug", "key"),
        "username": ("login", "name"),
        "key": ("name", "id"),
        "path": ("key", "name"),
    }
    if slot.key == "name" and ("login",) in thing.fields:
        return thing.fields["login",]
    keys = [(slot.key,), *((each,) for each in alike.get(slot.key, ())), slot.words]
    found = next((thing.fields[each] for each in keys if each in thing.fields), None)
    return thing.id if found is None and slot.key in ("number", "sid", "sha") else found


def _by_key_alone(slot: Slot, thing: Thing) -> float:
    """Few things have a `ts` or a `sha`, and many an `id`."""
    if slot.key in ("ts", "sha", "key", "arn") and (slot.key,) in thing.fields:
        return 0.6
    return 0.2 if not slot.stem and thing.origin > Origin.RECORD else 0


def _undone(slot: Slot, known: Knowledge) -> set[str]:
    """The values of the call that this one takes back, as "unarchive" does "archive"."""
    tool = slot.tool
    if tool.act not in (Act.UNDO, Act.END):
        return set()
    return {
        str(value)
        for step in known.steps
        if step.grade and tool.takes_back(step.tool) and (value := step.attempt.arguments.get(slot.name))
    }
