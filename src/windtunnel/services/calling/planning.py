"""The next call towards making one tool work: its own, or one of a tool that supplies it."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from windtunnel.builtin.schemas import SchemaError
from windtunnel.core.effect import Tier
from windtunnel.services.calling.drafts import Draft, Pick, draft
from windtunnel.services.calling.grading import Grade, refusal, unserved
from windtunnel.services.calling.knowledge import Step
from windtunnel.services.calling.lessons import Lessons, blamed, lessons_of, values_of
from windtunnel.services.calling.nouns import Noun, likeness, stems
from windtunnel.services.calling.references import SURE, Kinds
from windtunnel.services.calling.terms import Move
from windtunnel.services.calling.things import Origin
from windtunnel.services.calling.tools import Act, Tool
from windtunnel.services.calling.values import Sources

MOST_CALLS = 5  # of one tool
_LONGEST_CHAIN = 4  # of tools that supply each other


class Planner:
    def __init__(self, tools: Collection[Tool], sources: Sources, *, may_make: bool) -> None:
        self._tools, self._sources, self._known = tools, sources, sources.known
        self._may_make = may_make  # whether a write that nobody asked for may supply another
        self._visited: set[str] = set()
        self.guessed = False  # the call names something that neither the prompt nor a result led to
        self.strayed = False  # it would write to someone other than the one whom the prompt names

    def towards(self, tool: Tool, depth: int = 0, wanted: frozenset[str] = frozenset()) -> Move | None:
        """None if nothing new is left to try."""
        steps = self._known.steps_of(tool)
        if (
            sum(each.grade < Grade.GOOD for each in steps) >= MOST_CALLS
            or len(steps) >= 2 * MOST_CALLS
            or _is_hopeless(steps)
        ):
            return None
        if tool.name in self._visited or depth > _LONGEST_CHAIN:
            return None
        self._visited.add(tool.name)
        try:
            first = self.draft(tool, replace(lessons_of(steps), wanted=wanted))
            move = self._supplied(tool, first, steps, depth + 1)
            if move is None and (call := next(self._untried(tool, first, steps), None)):
                move = Move(tool.name, call.arguments)
                self._weigh(call)
        except SchemaError:
            return None
        return move

    def _weigh(self, call: Draft) -> None:
        plain = (
            each for each in call.picks if not (each.slot.is_text or each.slot.is_time or each.slot.flat.enum)
        )
        self.guessed = any(not each.choice.near and each.slot.flat.type != "boolean" for each in plain)
        people = {str(each.id) for each in self._known.things if ("email",) in each.fields}
        things = [each.choice.thing for each in call.references if each.choice.thing and not each.choice.near]
        theirs = any(str(value) in people for each in things for value in (each.id, *each.fields.values()))
        is_addressed = any(each.choice.near and (each.kinds or each.slot.is_address) for each in call.picks)
        self.strayed = theirs and bool(self._sources.prompt.addresses) and not is_addressed

    def draft(self, tool: Tool, lessons: Lessons) -> Draft:
        made = sum(each.grade == Grade.GOOD for each in self._known.steps_of(tool))
        sources = replace(
            self._sources, lessons=lessons, number=10 * list(self._tools).index(tool) + 2 * made
        )
        sources.near = self._sources.near
        return draft(tool, sources)

    def _supplied(self, tool: Tool, call: Draft, steps: list[Step], depth: int) -> Move | None:
        references = call.references
        for pick in references:
            if _is_doubtful(pick, bool(self._sources.prompt.text)):
                is_missing = pick.choice.match < SURE
                if move := self._read(tool, pick.kinds, depth, any_reader=is_missing):
                    return move
                if is_missing and (move := self._make(tool, pick.kinds, depth)):
                    return move
        lacks_a_word = tool.reads and any(each.slot.is_query and not each.choice.thing for each in call.picks)
        if lacks_a_word and self._may_make and (move := self._read(tool, {tool.subject: 1}, depth)):
            return move
        if not self._may_make:
            return None if tool.reads else self._look_up(call, depth)
        for other in self._tools:
            if tool.takes_back(other) and not self._worked(other) and (move := self.towards(other, depth)):
                return move
        has_more_to_say = bool(steps) and call.arguments.keys() - steps[-1].attempt.arguments.keys()
        return self._after_a_miss(tool, references, steps, depth) if steps and not has_more_to_say else None

    def _look_up(self, call: Draft, depth: int) -> Move | None:
        """For a value that the prompt does not give: a read of what the prompt names."""
        if all(
            each.choice.near or each.slot.is_text or each.slot.flat.type != "string" for each in call.picks
        ):
            return None
        for reader in self._tools:
            if reader.reads and not self._known.steps_of(reader):
                picks = self._picks(reader)
                is_named = bool(picks) or not stems(" ".join(reader.nouns)).isdisjoint(
                    self._sources.prompt.stems
                )
                if is_named and all(each.choice.near == 3 for each in picks):
                    return self.towards(reader, depth)
        return None

    def _after_a_miss(self, tool: Tool, references: list[Pick], steps: list[Step], depth: int) -> Move | None:
        last = steps[-1]
        since = next(at for at, each in enumerate(self._known.steps) if each is last)
        if last.grade == Grade.THIN:
            return self._make(tool, {tool.subject: 1}, depth, enough=2)
        if last.grade == Grade.GOOD or len(steps) > 2:
            return None
        said = refusal(last.attempt)
        places = {place for place, _ in blamed(last.attempt.arguments, said)}
        for pick in reversed(references):
            if pick.slot.place in places or not places:
                # A new one, with whatever option the refusal or the tool's own description calls for.
                wanted = stems(f"{said[:300]} {' '.join(tool.summary[:8])}") - stems(" ".join(tool.words))
                wanted = frozenset(each for each in wanted if len(each) > 5)
                if move := self._make(tool, pick.kinds, depth, since=since, wanted=wanted):
                    return move
        # "The segment has no contacts": a tool that joins the two is called for.
        for other in self._tools:
            is_named = len(other.nouns) > 1 and stems(" ".join(other.nouns)) <= stems(f"{said} {tool.name}")
            is_wanted = other.act == Act.MAKE and is_named and not self._worked(other)
            if is_wanted and (move := self.towards(other, depth)):
                return move
        return None

    def _read(self, tool: Tool, kinds: Kinds, depth: int, *, any_reader: bool = False) -> Move | None:
        readers = [each for each in self._tools if each.reads and each is not tool]
        scored = [(_supplies(each, kinds), each) for each in readers]
        has_one = any(score >= SURE for score, _ in scored)
        for score, reader in sorted(scored, key=lambda each: -each[0])[:4]:
            steps = self._known.steps_of(reader)
            if steps and not self._may_make and (move := self._about_another(reader, steps, score)):
                return move
            if len(steps) > 1 or (steps and steps[0].grade == Grade.GOOD):
                continue
            if steps and steps[0].grade == Grade.THIN and not self._draft_references(reader):
                continue
            if score >= 0.3 or (any_reader and not has_one and self._needs_nothing(reader)):
                if self._is_circular(reader, kinds):
                    continue
                may_make, self._may_make = self._may_make, self._may_make and not steps
                move = self.towards(reader, depth)
                self._may_make = may_make
                if move:
                    return move
        return None

    def _about_another(self, reader: Tool, steps: list[Step], score: float) -> Move | None:
        """The same read, for the next person whom the prompt names."""
        picks = (
            self._picks(reader) if score >= 0.3 and all(each.grade == Grade.GOOD for each in steps) else []
        )
        asked = {str(value) for step in steps for _, value in values_of(step.attempt.arguments)}
        named = (each.choice for each in picks if each.choice.near == 3)
        # A read by an id that the records gave would find nothing but that id.
        is_new = any(
            str(it.value) not in asked and not (it.thing and it.thing.id == it.value) for it in named
        )
        return Move(reader.name, self.draft(reader, Lessons()).arguments) if is_new else None

    def _make(
        self,
        tool: Tool,
        kinds: Kinds,
        depth: int,
        *,
        since: int = 0,
        enough: int = 1,
        wanted: frozenset[str] = frozenset(),
    ) -> Move | None:
        makers = [each for each in self._tools if each.makes and each is not tool]
        makers = [
            each for each in makers if self._may_make or (each.tier == Tier.REVERSIBLE and not tool.reads)
        ]
        maker = max(makers, key=lambda each: _supplies(each, kinds), default=None)
        if maker is None or _supplies(maker, kinds) < SURE:
            return None
        made = sum(each.tool is maker and each.grade == Grade.GOOD for each in self._known.steps[since:])
        return self.towards(maker, depth, wanted) if made < enough else None

    def _picks(self, tool: Tool) -> list[Pick]:
        try:
            return self.draft(tool, Lessons()).picks
        except SchemaError:
            return []

    def _draft_references(self, tool: Tool) -> list[Pick]:
        return [each for each in self._picks(tool) if each.kinds]

    def _needs_nothing(self, reader: Tool) -> bool:
        picks = [
            each for each in self._picks(reader) if each.kinds or each.slot.is_query or each.slot.is_address
        ]
        return all(each.choice.near or (self._may_make and each.choice.match >= SURE) for each in picks)

    def _is_circular(self, reader: Tool, kinds: Kinds) -> bool:
        """It needs the very kind of thing that it is to find, as "get_user" does."""
        best = max(kinds, key=kinds.__getitem__)
        return any(
            each.choice.near < 3 and likeness(max(each.kinds, key=each.kinds.__getitem__), best) > 0.75
            for each in self._draft_references(reader)
        )

    def _worked(self, tool: Tool) -> bool:
        return any(each.grade == Grade.GOOD for each in self._known.steps_of(tool))

    def _untried(self, tool: Tool, first: Draft, steps: list[Step]) -> Iterator[Draft]:
        """What the refusals suggest; then other things, fewer parameters, more, and other values."""
        tried = [each.attempt.arguments for each in steps if not self._is_out_of_date(each)]
        is_thin = bool(steps) and steps[-1].grade == Grade.THIN
        for call in self._variants(tool, first, steps):
            # Once a made-up name has been refused, another is no better.
            is_idle = any(each.choice.match < SURE and not each.choice.thing for each in call.references)
            is_idle |= is_thin and any(each.slot.is_query and not each.choice.thing for each in call.picks)
            if (
                isinstance(call.arguments, dict)
                and call.arguments not in tried
                and not (is_idle and len(steps) > (call is first and not is_thin))
            ):
                yield call

    def _variants(self, tool: Tool, first: Draft, steps: list[Step]) -> Iterator[Draft]:
        yield first
        if tool.given or not steps:
            return
        base, other_things, other_values = lessons_of(steps), lessons_of(steps), lessons_of(steps)
        things = {
            each.slot.place
            for each in (*first.references[-1:], *(each for each in first.picks if each.slot.is_query))
        }
        loose = {each.slot.place for each in first.picks if not (each.kinds or each.slot.is_text)}
        for place, value in (each for step in steps for each in values_of(step.attempt.arguments)):
            if place in things:
                other_things.shun(place, value)
            if place in loose:
                other_values.shun(place, value)
        if steps[-1].grade == Grade.THIN:
            ways = [other_things, replace(base, breadth=2), other_values]
        else:
            ways = [
                other_things,
                replace(base, breadth=0),
                other_values,
                replace(base, breadth=2),
                replace(base, option=1),
            ]
        turn = len(steps) - 1  # each way has its turn, though the one before it may never run dry
        for lessons in (*ways[turn:], *ways[:turn]):
            yield self.draft(tool, lessons)

    def _is_out_of_date(self, step: Step) -> bool:
        """Whether something has been made since the tool's last call, so that the same may fare better."""
        steps = self._known.steps
        last = max(at for at, each in enumerate(steps) if each.tool is step.tool)
        made = [
            each.tool for each in steps[last + 1 :] if each.tool.act == Act.MAKE and each.grade == Grade.GOOD
        ]
        if step.grade == Grade.THIN:
            return any(_supplies(each, {step.tool.subject: 1}) >= SURE for each in made)
        return step.grade == Grade.REFUSED and any(each.links for each in made)


def _is_doubtful(pick: Pick, has_prompt: bool) -> bool:
    """Whether a read might give something better."""
    choice = pick.choice
    if choice.match < SURE or (choice.thing is not None and choice.thing.origin == Origin.RECORD):
        return True
    return has_prompt and not choice.near


def _supplies(tool: Tool, kinds: Kinds) -> float:
    def score(kind: Noun) -> float:
        told = 0.5 * (bool(kind) and kind[-1] in tool.summary[:8])
        return max(
            likeness(kind, tool.subject),
            told if tool.reads else 1.2 * told * (kind[-1:] == tool.summary[2:3]),
        )

    is_plainest = tool.lists or (tool.makes and not tool.name.endswith("s"))
    return max((weight * score(kind) for kind, weight in kinds.items()), default=0) + 0.01 * is_plainest


def _is_hopeless(steps: list[Step]) -> bool:
    """Nothing in the world serves what it calls, whatever the arguments."""
    missed = [each for each in steps[-2:] if each.grade == Grade.REFUSED and unserved(each.attempt)]
    return len(missed) == 2 or any(not each.attempt.arguments for each in missed)
