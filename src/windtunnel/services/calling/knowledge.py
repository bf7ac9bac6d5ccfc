"""All that is known at one point of a history."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from windtunnel.services.calling.grading import Grade, data_of, grade
from windtunnel.services.calling.nouns import Noun, likeness, noun, without_verbs
from windtunnel.services.calling.terms import Attempt, Records
from windtunnel.services.calling.things import Origin, Thing, fields_of, thing_of, things_in
from windtunnel.services.calling.tools import Act, Tool


class Step(NamedTuple):
    """An attempt, understood."""

    tool: Tool
    attempt: Attempt
    grade: Grade
    things: list[Thing]


def understood(tool: Tool, attempt: Attempt) -> Step:
    mark = grade(tool, attempt)
    if mark == Grade.REFUSED:
        return Step(tool, attempt, mark, [])
    context = fields_of(attempt.arguments)
    kinds = {tool.subject: 0.9 if tool.reads or tool.makes else 0.5}
    # A tool for things of any kind is told the kind.
    kinds |= {noun(str(value)): 0.95 for name, value in context.items() if name[1:] == ("type",)}
    things = things_in(data_of(attempt.result), kinds)
    if tool.makes:  # its result may be a bare id, or no more than "done"
        things = things or things_in(attempt.arguments, kinds)[:1]
        for each in things[:1]:
            each.fields = context | each.fields
    for call in attempt.behind:
        rest = call.operation.partition(".")[2]
        kind = without_verbs(noun(rest.rpartition(".")[0].rpartition(".")[2] or rest))
        if call.succeeded and not call.model:
            things += things_in(call.items if call.shape else call.result, {kind: 0.8})
    created = {id for call in attempt.behind for effect in call.effects for id in effect.created}
    for each in things:
        each.context = context
        if str(each.id) in created or (tool.makes and each.id == things[0].id):
            each.origin = Origin.MADE
    return Step(tool, attempt, mark, things)


def things_on_record(records: Records) -> list[Thing]:
    things = []
    for name, rows in records.items():
        service, _, rest = name.partition(".")
        label, _, store = rest.partition("/")[0].partition(".")
        kinds, context = {noun(label): 1.0}, {}
        if store:  # as "aws.buckets.logs": a thing itself, which holds others
            things.append(Thing(store, kinds, {("name",): store}, Origin.RECORD, service=service))
            kinds, context = {noun(store): 1.0, ("object",): 0.8, ("item",): 0.8}, {noun(label): store}
        for row in rows:
            if thing := thing_of(row, kinds):
                things.append(replace(thing, origin=Origin.RECORD, service=service, context=dict(context)))
    return things


class Knowledge:
    def __init__(
        self, steps: Sequence[Step], on_record: Sequence[Thing] = (), tools: Iterable[Tool] = ()
    ) -> None:
        self.steps = steps
        self.subjects = {
            each.subject[-size:] for each in tools if each.reads and each.subject for size in (1, 2)
        }
        self._on_record = on_record

    @cached_property
    def things(self) -> list[Thing]:
        """Those of results in their order, and then the other records."""
        known: dict[tuple[str, Noun], Thing] = {}
        for number, step in enumerate(self.steps):
            for each in step.things:
                _merge(known, replace(each, step=number) if each.origin == Origin.MADE else each)
            if step.tool.act == Act.END and step.grade == Grade.GOOD and not step.tool.links:
                named = {str(each) for each in fields_of(step.attempt.arguments).values()}
                for key in [key for key in known if key[0] in named]:
                    if any(likeness(step.tool.subject, kind) > 0.5 for kind in known[key].kinds):
                        known[key].kinds[GONE] = 1
        for each in self._on_record:
            _merge(known, each)
        return list(known.values())

    @cached_property
    def by_kind(self) -> dict[str, list[int]]:
        """The places of things in `things`, by the last word of their kinds."""
        index: dict[str, list[int]] = {}
        for at, thing in enumerate(self.things):
            for word in dict.fromkeys(kind[-1] for kind in thing.kinds if kind):
                index.setdefault(word, []).append(at)
        return index

    @cached_property
    def mentions(self) -> Counter[str]:
        """How many things refer to each value."""
        return Counter(
            str(value) for each in self.things for value in each.fields.values() if value != each.id
        )

    def of_kind(self, wanted: Noun) -> list[Thing]:
        things = (self.things[at] for at in self.by_kind.get(wanted[-1], ())) if wanted else ()
        return [each for each in things if any(likeness(wanted, kind) > 0.5 for kind in each.kinds)]

    def steps_of(self, tool: Tool) -> list[Step]:
        return [each for each in self.steps if each.tool is tool]


GONE: Noun = ("",)  # the kind of what has been deleted


def _merge(known: dict[tuple[str, Noun], Thing], thing: Thing) -> None:
    id = str(thing.id)
    key = (id, next(iter(thing.kinds), ()) if len(id) < 5 else ())  # things of many kinds have the id 1
    if (old := known.get(key)) is None:
        known[key] = replace(thing, kinds=dict(thing.kinds))
        return
    for kind, sure in thing.kinds.items():
        old.kinds[kind] = max(sure, old.kinds.get(kind, 0))
    old.fields = thing.fields | old.fields
