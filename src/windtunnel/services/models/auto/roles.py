"""Which of the offered tools do work, which hand over to another agent, and which take the answer."""

import re
from dataclasses import dataclass

from windtunnel.inference.words import words_in
from windtunnel.services.calling import Offer
from windtunnel.services.models.conversation import Conversation, Demands, Json, an_object

_HANDOFF = re.compile(r"(?:transfer|hand_?off|delegate)_?(?:back_?)?to", re.IGNORECASE)
_TO_AN_AGENT = re.compile(r"agent|hand.?off|assistant|specialist", re.IGNORECASE)
_ANSWER = re.compile(r"final_?(?:result|answer|output|response)\w*|json(?:_tool_call)?|set_model_response")
_A_TYPE = re.compile(r"(?:[A-Z][a-z0-9]*)+")


@dataclass(frozen=True)
class Roles:
    work: list[Offer]
    handoffs: list[Offer]  # the likeliest first
    answers: list[Offer]


def roles_of(conversation: Conversation, demands: Demands, body: Json) -> Roles:
    about = _descriptions(body.get("tools") or body.get("toolConfig"))
    offers = [Offer(name, about.get(name, ""), schema) for name, schema in conversation.tools.items()]
    answers = [each for each in offers if _ANSWER.fullmatch(each.name.lower())]
    if demands.must_call and not answers:
        # Where every turn must be a call, one tool ends it. Frameworks name that after the user's class.
        typed = [each for each in offers if _A_TYPE.fullmatch(each.name)]
        answers = typed if len(typed) < len(offers) else typed[-1:]
    handoffs = [each for each in offers if _is_a_handoff(each)]
    asked = set(words_in(conversation.prompt))
    handoffs.sort(key=lambda each: -_shared(asked, f"{each.name} {each.description}"))
    return Roles([each for each in offers if each not in (*answers, *handoffs)], handoffs, answers)


def _is_a_handoff(offer: Offer) -> bool:
    """transfer_to_account moves money."""
    if not _HANDOFF.match(offer.name):
        return False
    takes_nothing = not an_object(offer.schema).get("properties")
    return takes_nothing or bool(_TO_AN_AGENT.search(f"{offer.name} {offer.description}"))


def _shared(asked: set[str], text: str) -> int:
    return len({word[:5] for word in asked if len(word) > 3} & {word[:5] for word in words_in(text)})


def _descriptions(tools: object) -> dict[str, str]:
    """Every API has a tool's description beside its name, at one depth or another."""
    if isinstance(tools, dict) and isinstance(tools.get("name"), str) and "tools" not in tools:
        return {tools["name"]: str(tools.get("description") or "")}
    inner = tools.values() if isinstance(tools, dict) else tools if isinstance(tools, list) else ()
    return {name: text for each in inner for name, text in _descriptions(each).items()}
