"""The arguments of one call: which parameters to fill, and with values that agree."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from windtunnel.builtin.schemas import Flat, Schema, SchemaError, fits, flatten, generate, problems
from windtunnel.core.limits import MAX_NESTING, nests_too_deep
from windtunnel.core.shapes import Path
from windtunnel.core.wording import excerpt
from windtunnel.services.calling.lessons import Place
from windtunnel.services.calling.nouns import likeness, noun, stems
from windtunnel.services.calling.prose import documented, examples, missing_from
from windtunnel.services.calling.references import SURE, Choice, Kinds, kinds_wanted
from windtunnel.services.calling.slots import Slot
from windtunnel.services.calling.tools import Act, Tool
from windtunnel.services.calling.values import Sources, asked_for, candidates, is_about_a_thing

MOST_SLOTS = 200  # that are chosen with care in one call. The rest are only valid
_DEEPEST = 8
_SIDES = frozenset("from to head base source destination".split())
_MOST_CANDIDATES = 60
_NEVER_UNASKED = frozenset("cc bcc dry force token secret password callback idempotency".split())


class Pick(NamedTuple):
    slot: Slot
    choice: Choice
    kinds: Kinds  # empty unless it names a thing


class Draft(NamedTuple):
    arguments: Any
    picks: list[Pick]

    @property
    def references(self) -> list[Pick]:
        return [each for each in self.picks if each.kinds]


def draft(tool: Tool, sources: Sources) -> Draft:
    """Raises SchemaError if no valid call can be made."""
    try:
        return _from_its_schema(tool, sources)
    except SchemaError:
        if not tool.given:
            raise
        return Draft(dict(tool.given), [])


def _from_its_schema(tool: Tool, sources: Sources) -> Draft:
    if not isinstance(tool.schema, dict):
        raise SchemaError(f"its schema is no table, but {excerpt(repr(tool.schema), 60)}.")
    if nests_too_deep(tool.schema, 4 * MAX_NESTING):
        raise SchemaError(f"its schema nests past the limit of {4 * MAX_NESTING} levels.")
    first = _Filler(tool, sources, [])
    arguments = first.fill(tool.schema, (), "")
    picks = first.picks
    if sum(each.choice.thing is not None for each in picks) > 1:  # again, so that each suits the others
        second = _Filler(tool, sources, picks)
        arguments, picks = second.fill(tool.schema, (), ""), second.picks
    if tool.given and isinstance(arguments, dict):
        return Draft(arguments | tool.given, picks)
    if not fits(tool.schema, tool.resolve, arguments):
        arguments, picks = _least(tool, tool.schema, sources), []
    if wrong := problems(tool.schema, tool.resolve, arguments):
        raise SchemaError(f"no value was found that fits its schema: {wrong[0]}.")
    return Draft(arguments, picks)


def _least(tool: Tool, schema: Schema, sources: Sources) -> Any:
    ground = sources.ground
    return generate(schema, tool.resolve, ground.seed, sources.number, now=ground.now, least=True)


class _Filler:
    def __init__(self, tool: Tool, sources: Sources, earlier: list[Pick]) -> None:
        self._tool, self._sources, self._earlier = tool, sources, earlier
        self._lessons = sources.lessons
        self._slots = 0
        self._arguments: dict[Place, Any] = {(name,): value for name, value in tool.given.items()}
        self.picks: list[Pick] = []

    def fill(self, schema: Schema, path: Path, above: str) -> Any:
        self._slots += 1
        if len(path) > _DEEPEST or self._slots > MOST_SLOTS:
            return _least(self._tool, schema, self._sources)
        slot = self._slot(schema, path, above)
        if slot.flat.enum or slot.flat.type not in ("object", "array"):
            return self._scalar(slot)
        value = self._object(slot) if slot.flat.type == "object" else self._array(slot)
        is_valid = not path or fits(schema, self._tool.resolve, value)
        return value if is_valid else _least(self._tool, schema, self._sources)

    def _slot(self, schema: Schema, path: Path, above: str = "") -> Slot:
        flat = flatten(schema, self._tool.resolve)
        told = flat.keywords.get("description") or above
        if not told and len(path) == 1:
            told = documented(self._tool.description, str(path[0]))
        if flat.options:
            schema = flat.options[self._lessons.option % len(flat.options)]
            flat = flatten(schema, self._tool.resolve)
        if not flat.type and (flat.required or not path):
            flat = flat._replace(type="object")
        return Slot(self._tool, path, schema, flat, str(told)[:2_000])

    def _scalar(self, slot: Slot) -> Any:
        later = self._earlier[len(self.picks) + 1 :]
        related = (each for each in (*self.picks, *later) if each.slot.place != slot.place)
        others = [
            each.choice
            for each in related
            if not (slot.index and each.slot.index != slot.index and len(each.slot.path) > 1)
        ]
        found = islice(candidates(slot, self._sources, self._arguments, others), _MOST_CANDIDATES)
        valid = (
            each._replace(value=value)
            for each in found
            if each.value is not None and (value := slot.accepted(each.value)) is not None
        )
        choice = self._best(slot, valid) or Choice(_least(self._tool, slot.schema, self._sources))
        is_reference = is_about_a_thing(slot, self._sources.known)
        self.picks.append(Pick(slot, choice, kinds_wanted(slot, self._arguments) if is_reference else {}))
        if slot.place:
            self._arguments.setdefault(slot.place, choice.value)
        return choice.value

    def _best(self, slot: Slot, valid: Iterator[Choice]) -> Choice | None:
        """The first that was neither refused nor used here. A real thing goes before a made-up one."""
        is_a_side = any(word in _SIDES for name in slot.place for word in noun(name))
        used = {
            str(each.choice.value)
            for each in self.picks
            if each.choice.thing and (each.slot.place == slot.place or is_a_side)
        }
        shunned = self._lessons.shunned.get(slot.place, set())
        passed: list[Choice] = []
        for each in valid:
            if str(each.value) not in shunned and str(each.value) not in used:
                real = [one for one in passed if one.match >= SURE > each.match and str(one.value) in used]
                return real[0] if real else each
            passed.append(each)
        return passed[0] if passed else None

    def _array(self, slot: Slot) -> list[Any]:
        rules = slot.flat.keywords
        item = flatten(slot.flat.items, self._tool.resolve)
        # A batch of one cannot fail in part.
        is_batch = len(slot.path) == 1 and item.type == "object" and not self._sources.prompt.text
        is_batch &= (
            slot.last in ("input", "item", "record", *self._tool.subject[-1:]) and self._lessons.breadth > 0
        )
        is_batch |= (
            len(slot.path) == 1 and slot.last == "id" and not {"batch", "bulk"}.isdisjoint(self._tool.words)
        )
        count = max(rules.get("minItems", 0), min(1 + is_batch, rules.get("maxItems", 2)))
        if count > MOST_SLOTS or "prefixItems" in rules:
            return list(_least(self._tool, slot.schema, self._sources) or ())
        return [self.fill(slot.flat.items, (*slot.path, at), slot.description) for at in range(count)]

    def _object(self, slot: Slot) -> Any:
        flat, resolve = slot.flat, self._tool.resolve
        if slot.path and (not flat.properties or self._lessons.told):
            shown = [each for each in examples(slot) if isinstance(each, dict) and each]
            fitting = [each for each in shown if fits(slot.schema, resolve, each)]
            if fitting and (flat.properties or not self._lessons.names(next(iter(fitting[0])))):
                return fitting[0]
        if slot.path and not flat.properties and not flat.required:
            return self._open_object(slot)
        given = self._tool.given if not slot.path else {}
        names = {*flat.required, *self._optional(slot)}.difference(given)
        order = [name for name in dict.fromkeys([*flat.properties, *flat.required]) if name in names]
        # The kind of a thing comes before its id.
        first = sorted(order, key=lambda name: noun(name)[-1:] != ("type",))
        others = flat.keywords.get("additionalProperties", {})
        values = {
            name: self.fill(flat.properties.get(name, others), (*slot.path, name), "") for name in first
        }
        return {name: values[name] for name in order}

    def _optional(self, owner: Slot) -> list[str]:
        flat, tool, lessons = owner.flat, self._tool, self._lessons
        slots = {
            name: self._slot(schema, (*owner.path, name))
            for name, schema in islice(flat.properties.items(), MOST_SLOTS)
        }
        needed = [each for name, each in slots.items() if name in flat.required]
        spare = [each for name, each in slots.items() if name not in flat.required and _may_be_filled(each)]
        chosen = [each for each in spare if stems(each.name) & lessons.wanted]
        named = [each for each in spare if lessons.names(each.name) and not self._was_blamed(each)]
        chosen += named[:1] if " or " in lessons.told else named
        is_about_one = not (owner.path or tool.makes or tool.lists)
        if is_about_one and not any(map(self._names_the_subject, needed)):
            chosen += [each for each in spare if self._names_the_subject(each)][:1]
        if lessons.breadth == 0 or len(owner.path) > 4:
            return [each.name for each in chosen]
        spare = [each for each in spare if not self._was_blamed(each)]
        if lessons.breadth == 2:
            chosen += [each for each in spare if each.is_time or not tool.reads][:12]
        chosen += [each for each in spare if self._is_asked_for(each)]
        if tool.reads:
            chosen += [each for each in spare if each.is_query and "search" in tool.words and not owner.path][
                :1
            ]
        else:
            chosen += self._purpose(owner, needed, spare)
        return [each.name for each in chosen]

    def _was_blamed(self, slot: Slot) -> bool:
        return any(each[: len(slot.place)] == slot.place for each in self._lessons.ignored)

    def _names_the_subject(self, slot: Slot) -> bool:
        if not is_about_a_thing(slot, self._sources.known):
            return False
        return not slot.stem or likeness(slot.stem, self._tool.subject[: len(slot.stem)]) > 0.5

    def _is_asked_for(self, slot: Slot) -> bool:
        sources = self._sources
        if not sources.prompt.text or slot.flat.type == "object":
            return False
        if slot.flat.type == "array":
            slot = self._slot(slot.flat.items, (*slot.path, 0), slot.description)
        if slot.is_time:
            return (
                not slot.tool.reads and not {"start", "end", "due"}.isdisjoint(slot.words) and slot.tool.makes
            )
        if is_about_a_thing(slot, sources.known):
            best = next(candidates(slot, sources, self._arguments, []))
            return best.near == 3 and best.match >= SURE and bool(slot.stem) and slot.key != "ts"
        return next(asked_for(slot, sources.prompt), None) is not None

    def _purpose(self, owner: Slot, needed: list[Slot], spare: list[Slot]) -> list[Slot]:
        """What a write says, and to whom. An update, or an object, with nothing else to it gets something."""
        tool, known = self._tool, self._sources.known
        if tool.act in (Act.END, Act.UNDO):
            return []
        worded = [
            each for each in spare if each.flat.type == "string" and (each.is_text or each.last == "name")
        ]
        has_words = any(each.is_text or each.is_own_name for each in needed)
        chosen = [] if has_words or (owner.path and needed) else worded[:1]
        if tool.makes and not owner.path:
            chosen += [each for each in spare if each.is_recipient or each.words == ("email",)][:1]
            chosen += [each for each in spare if each.is_time and {"start", "end"} & set(each.words)][:2]
            if not any(each.last in ("text", "body", "html", "content", "message") for each in needed):
                chosen += [each for each in worded if each.last in ("text", "body", "content")][:1]
        if not (self._sources.prompt.text or tool.act == Act.UPDATE):  # left out, it is the whole
            chosen += [each for each in spare if each.words[:1] == ("amount",)][:1]
        is_bare = all(is_about_a_thing(each, known) or each.last == "type" for each in needed)
        if not chosen and is_bare and (tool.act == Act.UPDATE if not owner.path else not needed):
            plain = [each for each in spare if owner.path or not is_about_a_thing(each, known)] or spare
            return sorted(plain, key=lambda each: each.flat.type == "boolean" and not owner.path)[:1]
        return chosen

    def _open_object(self, slot: Slot) -> Mapping[str, Any]:
        """Fields of the caller's choice: one that such things have, and those that a refusal names."""
        tool, known = self._tool, self._sources.known
        kinds = [
            noun(str(value)) for place, value in self._arguments.items() if noun(place[-1])[-1:] == ("type",)
        ]
        things = [each for kind in (*kinds, tool.subject) for each in known.of_kind(kind)]
        spelt = [name for each in things[:1] for name in each.spellings if _is_free_text(name)]
        told = missing_from(slot.name, self._lessons.told)
        blamed = {place[-1] for place in self._lessons.ignored}
        names = told[:8] or [each for each in spelt if each not in blamed][:1]
        if tool.reads or slot.flat.keywords.get("additionalProperties") is False:
            return {}
        inner = slot.flat.keywords.get("additionalProperties")
        inner = inner if isinstance(inner, dict) and inner else _TEXT
        return {name: self.fill(inner, (*slot.path, name), "") for name in dict.fromkeys(names)}


_TEXT: Schema = {"type": "string"}


def _is_free_text(name: str) -> bool:
    return name.lower().endswith(("name", "title", "subject", "body", "text", "description"))


def _may_be_filled(slot: Slot) -> bool:
    flat: Flat = slot.flat
    if (
        slot.is_cursor
        or slot.is_position
        or slot.is_size
        or flat.read_only
        or flat.keywords.get("deprecated")
    ):
        return False
    return _NEVER_UNASKED.isdisjoint(slot.words)
