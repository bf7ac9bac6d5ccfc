"""Which tool to call next, and with what."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

from windtunnel.builtin.schemas import SchemaError
from windtunnel.core.effect import Tier
from windtunnel.core.source import Source
from windtunnel.core.wording import excerpt
from windtunnel.services.calling.drafts import draft
from windtunnel.services.calling.grading import Grade, refusal, says_it_failed, unserved
from windtunnel.services.calling.knowledge import Knowledge, Step, things_on_record, understood
from windtunnel.services.calling.lessons import Lessons
from windtunnel.services.calling.nouns import noun
from windtunnel.services.calling.planning import Planner
from windtunnel.services.calling.prompts import Goal, Prompt, goals
from windtunnel.services.calling.recipes import Recipe, recipe_of
from windtunnel.services.calling.references import SURE
from windtunnel.services.calling.terms import Attempt, Ground, Move, Offer, Outcome, Remedy
from windtunnel.services.calling.things import Thing
from windtunnel.services.calling.tools import Act, Tool, tools_of
from windtunnel.services.calling.values import Sources

History = Sequence[Attempt]
_MOST_THIN = 3  # reads of one tool that find nothing


class Engine:
    """It keeps nothing of a history: the same one gives the same answer, in any process."""

    def __init__(
        self, tools: Sequence[Offer], ground: Ground, prompt: str = "", instructions: str = ""
    ) -> None:
        """`instructions` is the system prompt."""
        self._tools = tools_of(tools, ground)
        self._ground = ground
        self._prompt, self._instructions = prompt, instructions
        self._understood: dict[int, Step] = {}  # by the attempt's id, which the step keeps in use

    def explore(self, history: History, wanted: Collection[str] | None = None) -> Move | None:
        """The next call towards making each wanted tool work, all in one world. None: no more to try.

        It may call a tool that is not wanted, for something that a wanted one needs.
        """
        steps = self._steps(history)
        services = self._services(history)
        on_record = [each for each in self._on_record if not services or each.service in services]
        sources = Sources(
            self._ground, Knowledge(steps, on_record, self._tools.values()), Prompt(self._prompt)
        )
        good = {each.tool.name for each in steps if each.grade == Grade.GOOD}
        thin = Counter(each.tool.name for each in steps if each.grade == Grade.THIN)
        # What is deleted last may hold what is deleted first, so tools with longer names go first.
        for tool in sorted(
            self._tools.values(), key=lambda each: (each.act, each.act == Act.END and -len(each.words))
        ):
            is_done = tool.name in good or thin[tool.name] >= _MOST_THIN
            if is_done or (wanted is not None and tool.name not in wanted):
                continue
            if move := Planner(self._tools.values(), sources, may_make=True).towards(tool):
                return move
        return None

    def pursue(self, history: History) -> Move | None:
        """The next call towards what the prompt asks. None: it is done, or cannot be.

        Every failure in `history` is taken for a refusal of the arguments, and others are tried. So leave
        out the failures that a fault caused, and repeat that call or give up.
        """
        if not self._goals:
            return self.explore(history)
        steps = self._steps(history)
        done = Counter(each.tool.name for each in steps if each.grade >= Grade.IDLE)
        for goal in self._goals:
            if done[goal.tool.name]:
                done[goal.tool.name] -= 1
            else:
                return self._towards(goal, steps)
        return None

    def unmet(self, history: History) -> list[str]:
        """The tools that the prompt asks for, and that have not worked."""
        done = Counter(each.tool.name for each in self._steps(history) if each.grade >= Grade.IDLE)
        return list(Counter(each.tool.name for each in self._goals) - done)

    def failed(self, attempt: Attempt) -> bool:
        """Whether the tool's result says that it failed, with or without a mark."""
        return says_it_failed(attempt)

    def outcome(self, tool: str, history: History) -> Outcome:
        steps = self._steps(history)
        own = [each for each in steps if each.tool.name == tool]
        if any(each.grade >= Grade.THIN for each in own):
            return Outcome(tool, len(own))
        try:
            call = draft(
                self._tools[tool], Sources(self._ground, Knowledge(steps, self._on_record), Prompt(""))
            )
        except SchemaError as error:
            return Outcome(tool, len(own), str(error))
        if not isinstance(call.arguments, dict):
            return Outcome(tool, len(own), "its schema describes no table of arguments.")
        if not own:
            return Outcome(tool, 0, "it was never called.")
        if calls := unserved(own[0].attempt) and unserved(own[-1].attempt):
            return Outcome(tool, len(own), f"nothing in the world answers {calls[0].target}.", Remedy.A_FAKE)
        if any(each.grade == Grade.IDLE for each in own):
            return Outcome(tool, len(own), "it reported no error, but changed nothing.")
        said = excerpt(refusal(own[0].attempt).replace('","', '", "'), 200).rstrip(".")
        why = f"it answered: {said or 'an error with no text'}."
        lacking = [each.slot.name for each in call.references if each.choice.match < SURE]
        return Outcome(
            tool, len(own), f"no record was found for `{lacking[0]}`, and {why}" if lacking else why
        )

    def recipe(self, tool: str, history: History) -> Recipe | None:
        """None if the tool never worked."""
        steps = self._steps(history)
        own = [at for at, each in enumerate(steps) if each.tool.name == tool and each.grade >= Grade.THIN]
        return recipe_of(steps, max(own, key=lambda at: steps[at].grade)) if own else None

    def tier(self, tool: str) -> Tier:
        return self._tools[tool].tier

    def value(self, schema: Any, history: History) -> Any:
        """A value that fits any schema, from what is known: for structured output. Raises SchemaError."""
        tool = Tool(Offer("get", "", schema), self._ground, "")
        tool.given = {}
        known = Knowledge(self._steps(history))
        return draft(tool, Sources(self._ground, known, Prompt(self._prompt), Lessons(breadth=0))).arguments

    def _towards(self, goal: Goal, steps: list[Step]) -> Move | None:
        """The records stand in only for what no tool gives."""
        tools = self._tools.values()
        for on_record in (False, True):
            known = Knowledge(steps, self._on_record if on_record else (), tools)
            planner = Planner(tools, Sources(self._ground, known, goal.prompt), may_make=False)
            move = planner.towards(goal.tool)
            if move is None or not planner.guessed:
                return move
        return None if planner.strayed else move

    def _services(self, history: History) -> set[str]:
        """Those whose records are the server's business. Empty until a call has shown one."""
        behind = (call for each in history for call in each.behind if call.source != Source.UNANSWERED)
        called = {call.operation.partition(".")[0] for call in behind}
        return called and called | self._named_services

    @cached_property
    def _named_services(self) -> set[str]:
        words = {word for each in self._tools.values() for word in (*noun(each.name), *each.summary)}
        return {each.service for each in self._on_record if words.issuperset(noun(each.service))}

    def _steps(self, history: History) -> list[Step]:
        steps = []
        for attempt in history:
            if tool := self._tools.get(attempt.tool):
                if id(attempt) not in self._understood:
                    self._understood[id(attempt)] = understood(tool, attempt)
                steps.append(self._understood[id(attempt)])
        return steps

    @cached_property
    def _on_record(self) -> list[Thing]:
        return things_on_record(self._ground.records())

    @cached_property
    def _goals(self) -> list[Goal]:
        return goals(self._prompt, self._instructions, self._tools.values())
