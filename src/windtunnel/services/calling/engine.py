"""Which tool to call next, and with what."""

from collections.abc import Collection, Sequence
from typing import Any

from windtunnel.builtin.schemas import SchemaError, generate, within
from windtunnel.core.effect import Tier
from windtunnel.core.wording import excerpt
from windtunnel.inference.tiers import tier_of_tool
from windtunnel.services.calling.recipes import Recipe
from windtunnel.services.calling.terms import Attempt, Ground, Move, Offer, Outcome

History = Sequence[Attempt]


class Engine:
    """It keeps nothing of a history: the same one gives the same answer, in any process."""

    def __init__(self, tools: Sequence[Offer], ground: Ground, prompt: str = "") -> None:
        self._tools = {each.name: each for each in tools}
        self._ground = ground
        self._prompt = prompt

    def explore(self, history: History, wanted: Collection[str] | None = None) -> Move | None:
        """The next call towards making each wanted tool work, all in one world. None: no more to try.

        It may call a tool that is not wanted, for something that a wanted one needs.
        """
        for name in sorted(self._tools, key=lambda name: self.tier(name) != Tier.READ):
            if (wanted is None or name in wanted) and all(each.tool != name for each in history):
                try:
                    return Move(name, self.value(self._tools[name].schema, history))
                except SchemaError:
                    continue
        return None

    def pursue(self, history: History) -> Move | None:
        """The next call towards what the prompt asks. None: it is done, or cannot be.

        Every failure in `history` is taken for a refusal of the arguments, and others are tried. So leave
        out the failures that a fault caused, and repeat that call or give up.
        """
        return self.explore(history)

    def failed(self, attempt: Attempt) -> bool:
        """Whether the tool's result says that it failed, with or without a mark."""
        return attempt.failed

    def outcome(self, tool: str, history: History) -> Outcome:
        own = [each for each in history if each.tool == tool]
        if any(not self.failed(each) for each in own):
            return Outcome(tool, len(own))
        why = f"it answered {excerpt(str(own[-1].result), 200)}." if own else "it was never called."
        return Outcome(tool, len(own), why)

    def recipe(self, tool: str, history: History) -> Recipe | None:
        """None if the tool never worked."""
        good = [each for each in history if each.tool == tool and not self.failed(each)]
        return Recipe((good[-1],)) if good else None

    def tier(self, tool: str) -> Tier:
        offer = self._tools[tool]
        return Tier.READ if offer.hints.get("readOnlyHint") is True else tier_of_tool(tool)

    def value(self, schema: Any, history: History) -> Any:
        """A value that fits any schema, from what is known: for structured output. Raises SchemaError."""
        ground = self._ground
        return generate(schema, within(schema), ground.seed, now=ground.now, use="request", least=True)
