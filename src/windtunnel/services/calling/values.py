"""The values that one parameter could take, the best first."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from windtunnel.builtin.schemas import generate
from windtunnel.inference.words import KEY_FIELDS, folded
from windtunnel.services.calling.knowledge import Knowledge
from windtunnel.services.calling.lessons import Lessons, Place
from windtunnel.services.calling.nouns import abbreviates, noun, stem, stems
from windtunnel.services.calling.prompts import Prompt
from windtunnel.services.calling.prose import examples, suggested
from windtunnel.services.calling.references import SURE, Choice, choices, kinds_wanted
from windtunnel.services.calling.slots import Slot
from windtunnel.services.calling.terms import Ground
from windtunnel.services.calling.things import Origin, Thing
from windtunnel.services.calling.times import times
from windtunnel.services.calling.tools import Act

_MONEY = frozenset("amount cent price total".split())
_PEOPLE = ("customer", "contact", "user", "member", "person")
_TITLES = ("summary", "title", "subject", "name", "text", "email")
# By the last word of a name. What a tool may run is never taken from a description or a record.
_HARMLESS = {"command": "echo hello", "cmd": "echo hello", "script": "echo hello", "sql": "SELECT 1"}
_USUAL = {"reaction": "eyes", "emoji": "eyes", "directory": ".", "dir": ".", "cwd": ".", "branch": "main"}


@dataclass
class Sources:
    """All that a call is made from."""

    ground: Ground
    known: Knowledge
    prompt: Prompt
    lessons: Lessons = field(default_factory=Lessons)
    number: int = 0  # of earlier writes, so that each makes something new

    @cached_property
    def near(self) -> Mapping[int, int]:
        return self.prompt.nearness(self.known.things)


def is_about_a_thing(slot: Slot, known: Knowledge) -> bool:
    """Its own words say so, or it bears the name of a kind of thing, as `customer` does."""
    if slot.is_reference:
        return True
    if (
        slot.flat.enum
        or slot.is_text
        or slot.is_time
        or slot.is_address
        or slot.is_own_name
        or slot.is_cursor
    ):
        return False
    if slot.flat.type not in ("string", "") or slot.is_path or slot.last in (*_HARMLESS, "type"):
        return False
    is_a_subject = slot.stem in known.subjects and not (slot.tool.makes and slot.stem == slot.tool.subject)
    return is_a_subject or bool(known.of_kind(slot.stem)) or "name of" in slot.lead.lower()


def candidates(
    slot: Slot, sources: Sources, arguments: Mapping[Place, Any], others: Sequence[Choice]
) -> Iterator[Choice]:
    known, lessons = sources.known, sources.lessons
    if slot.last in _HARMLESS or (slot.is_query and "sql" in (*noun(slot.description), *slot.tool.words)):
        yield from map(Choice, [*sources.prompt.quotes, _HARMLESS.get(slot.last, "SELECT 1")])
        return
    if slot.is_time:
        things = known.of_kind(slot.tool.subject[-1:]) or known.of_kind(("event",))
        found = times(
            slot, sources.ground.now, sources.number + slot.index, sources.prompt.bare, things, lessons.told
        )
        yield from map(Choice, found)
    elif is_about_a_thing(slot, known):
        yield from _references(slot, sources, arguments, others)
    else:
        yield from (Choice(each, near=3) for each in asked_for(slot, sources.prompt))
        yield from _from_the_world(slot, sources, others)
    if slot.place in lessons.shunned:
        yield from map(Choice, suggested(lessons.told)[:3])
    yield from map(Choice, _made_up(slot, sources))


def _references(
    slot: Slot, sources: Sources, arguments: Mapping[Place, Any], others: Sequence[Choice]
) -> Iterator[Choice]:
    prompt, kinds = sources.prompt, kinds_wanted(slot, arguments)
    found = choices(slot, kinds, sources.known, sources.near, others)
    sure = [each for each in found if each.match >= SURE]
    if slot.place in sources.lessons.shunned:  # a vendor lets one change what is one's own
        sure.sort(key=lambda each: -each.thing.step if each.thing else 0)
    if slot.is_path:
        yield from (Choice(each, match=1, near=3) for each in prompt.files)
    best = [kind for kind, weight in kinds.items() if weight > 0.8]
    own = {str(each.value) for each in sure}
    named = [each for each in prompt.after(kind[-1] for kind in best if kind) if re.search(r"\d", each)]
    named += [
        each
        for each in prompt.ids
        if each in own or any(abbreviates(re.split(r"[_\d-]", each)[0].lower(), kind) for kind in best)
    ]
    yield from (Choice(each, match=1, near=3) for each in sorted(named, key=prompt.text.find))
    yield from (each for each in sure if each.near)
    if slot.stem[-1:] == ("channel",) and slot.last != "id":
        yield from (Choice(each, match=1, near=3) for each in prompt.channels)
    if slot.last == "name":
        yield from (Choice(each, match=1, near=3) for each in (*prompt.quotes, *prompt.names))
    if slot.stem[-1:] == ("type",):  # no record, but one of a fixed list
        yield from (Choice(each, match=1) for each in examples(slot))
    yield from sure
    strange = [each for each in prompt.ids if all(each != thing.id for thing in sources.known.things)]
    yield from (Choice(each, match=SURE - 0.1) for each in strange)
    yield from (Choice(each, match=SURE - 0.1) for each in examples(slot) if str(each).isalpha())
    yield from (each for each in found[:2] if each.match < SURE)


def asked_for(slot: Slot, prompt: Prompt) -> Iterator[Any]:
    """What the prompt says that plainly belongs here."""
    if not prompt.text:
        return
    if slot.flat.enum:
        yield from (each for each in slot.flat.enum if stems(str(each)) and stems(str(each)) <= prompt.stems)
    elif slot.flat.type in ("integer", "number"):
        words = stems(slot.name)
        for number in prompt.numbers:
            if not _MONEY.isdisjoint(slot.words) and not {"order", "ticket", "last"} & number.around:
                said = noun(f"{slot.name} {slot.description}")
                is_minor = not {"cent", "minor", "smallest"}.isdisjoint(said) or (
                    slot.flat.type == "integer" and "dollar" not in said
                )
                value = round(number.value * 100) if number.is_money and is_minor else number.value
                yield int(value) if value == int(value) else value
            elif words & number.around:
                yield int(number.value)
    elif slot.is_address:
        yield from prompt.addresses if slot.last not in ("from", "sender", "cc", "bcc") else ()
    elif slot.last in ("url", "uri", "link"):
        yield from prompt.urls
    elif slot.is_path:
        yield from prompt.files
    elif slot.is_query:
        yield from filter(None, [prompt.topic])
    elif slot.is_text:
        yield from prompt.quotes
    elif slot.is_own_name:
        yield from (*prompt.quotes, *prompt.names, *(each[1:] for each in prompt.channels))
    elif slot.flat.type == "string" and slot.name:
        yield from re.findall(rf"(?i)\b{re.escape(slot.name)}\s*[:=]\s*([\w.-]*\w)", prompt.bare)


def _from_the_world(slot: Slot, sources: Sources, others: Sequence[Choice]) -> Iterator[Choice]:
    known, tool, prompt = sources.known, slot.tool, sources.prompt
    subjects = known.of_kind(tool.subject[-1:])
    if slot.is_address:
        is_new = tool.makes and not slot.is_recipient
        if slot.last not in ("from", "sender") and not is_new:
            people = [each for kind in _PEOPLE for each in known.of_kind((kind,))]
            things = [each for each in known.things if id(each) in sources.near]
            things.sort(key=lambda each: -sources.near[id(each)])
            things += [each.thing for each in others if each.thing]  # an invoice says whom to remind
            if prompt.text and slot.is_recipient:
                things += [each for each in known.things if each.origin == Origin.READ]
            things += people if slot.is_recipient else [*subjects, *people]
            for each in things:
                if "@" in (address := str(each.fields.get(("email",), ""))):
                    yield Choice(address, each, SURE, sources.near.get(id(each), 0))
    elif slot.is_query:
        for each in (subjects or [each for each in known.things if each.origin])[:3]:
            title = next((each.fields[name,] for name in _TITLES if (name,) in each.fields), "")
            yield from (Choice(word, each) for word in re.findall(r"[^\W\d]{3,}", str(title))[:1])
    elif slot.last == "type" or slot.flat.enum:  # of those allowed, the kinds that the world has most of
        allowed = [*(slot.flat.enum[:100] or examples(slot))]
        taken = {each.value for each in others if isinstance(each.value, str)}
        counts = {
            str(each): len(known.of_kind(noun(str(each)))) for each in allowed if str(each) not in taken
        }
        asked = [each for each in counts if stems(each) and stems(each) <= prompt.stems]
        if slot.last == "type":
            yield from map(Choice, asked + sorted(filter(counts.get, counts), key=lambda each: -counts[each]))
    elif not slot.is_text and not slot.is_own_name and (tool.act != Act.UPDATE or slot.last == "currency"):
        names = [("amount",), ("total",)] if slot.last in _MONEY else [slot.words]
        own = [each.thing for each in others if each.thing]
        like: list[Thing] = [each for each in subjects if each.origin != Origin.MADE] if tool.reads else []
        for each in (*own, *like[:3]):
            near = sources.near.get(id(each), 0)
            yield from (Choice(each.fields[name], near=near) for name in names if name in each.fields)
        if slot.flat.type in ("string", "") and not slot.is_path:
            said = [*prompt.names, *prompt.quotes, *prompt.after(slot.words[-1:]), *prompt.ids]
            yield from map(Choice, said if not examples(slot) or tool.reads else ())
        elif not (slot.is_size or slot.is_position):
            unused = [each.value for each in prompt.numbers if all(each.value != one.value for one in others)]
            yield from (Choice(int(each) if each == int(each) else each) for each in unused)


def _made_up(slot: Slot, sources: Sources) -> Iterator[Any]:
    flat, tool, number = slot.flat, slot.tool, sources.number + slot.index
    default, ground = flat.keywords.get("default"), sources.ground
    tag = ground.seed % 1000 * 1000 + number + 1
    if flat.type == "boolean":
        is_asked = stem(slot.last) in ("confirm", "approv") or (tool.act == Act.UPDATE and not default)
        yield from (is_asked, not is_asked) if default is None or is_asked else (default, not default)
    if flat.enum:
        yield from (default, *flat.enum[:100])
    if slot.is_size:
        yield from (default, 100, flat.keywords.get("maximum"))
    elif slot.is_position:
        yield from (default, int("page" in slot.words))
    elif folded(slot.name) in KEY_FIELDS:  # a model repeats it with the call
        yield f"key-{tool.name}-{tag}"
    elif slot.is_text:
        yield f"Sample {slot.last} {tag}" if not sources.prompt.text else "About your request"
    elif slot.words in (("name",), ("key",), ("slug",)) or (
        slot.is_own_name and slot.stem[-1:] == tool.subject[-1:]
    ):
        if {"domain", "hostname"} & {*slot.said, *tool.subject}:
            yield f"sample{tag}.example.test"
        yield f"sample{tag}.txt" if "file" in slot.words else f"sample{tag}"
    elif slot.last in ("url", "uri", "link", "endpoint", "webhook"):
        yield f"https://example.test/{tag}"
    elif slot.is_folder:
        yield from (f"sample{tag}",) if tool.makes else (".",)
    elif slot.is_path:
        yield f"sample{tag}.txt"
    elif flat.type in ("integer", "number") and slot.last != "id":
        is_money, is_a_span = not _MONEY.isdisjoint(slot.words), "minute" in slot.words
        yield from (
            default,
            *examples(slot)[:2],
            *((500, 100) if is_money else (30,) if is_a_span else ()),
            1,
            7,
        )
    elif slot.is_address:  # some validators refuse the domain .test
        yield from (f"sample{tag}@example.com", f"sample{tag}@example.test")
    elif slot.is_query:
        yield from (default, "a", "sample")
    else:
        yield from (default, *examples(slot)[:4], _USUAL.get(slot.last))
    name = slot.name or "item"
    for at in range(number, number + 3):
        yield generate(slot.schema, tool.resolve, ground.seed, at, name=name, now=ground.now, least=True)
