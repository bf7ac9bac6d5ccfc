"""What a prompt names, and which tools it asks for."""

import re
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import NamedTuple

from windtunnel.core.effect import Tier
from windtunnel.inference.words import DELETING, READING, UPDATING
from windtunnel.services.calling.nouns import SMALL, VERBS, noun, stem, stems
from windtunnel.services.calling.prose import quoted
from windtunnel.services.calling.things import FILE_NAME, Thing, ids_in
from windtunnel.services.calling.tools import Act, Tool

LONGEST_PROMPT = 8_000
_MOST_GOALS = 12
_QUESTIONS = frozenset("what who when where which why how does".split())
_NO_TOPIC = SMALL | READING | _QUESTIONS
_ADDRESS = re.compile(r"[\w.+'-]{1,64}@[\w-]+(?:\.[\w-]+)+")
_NUMBER = re.compile(
    r"(?<![\w.:/@-])([$€£])?(\d{1,15}(?:,\d{3})*(?:\.\d+)?)(?![\w:/@-]| ?[ap]m\b)"
    r"( ?(?:dollars?|euros?|usd|eur|gbp))?",
    re.IGNORECASE,
)
_CLAUSES = re.compile(r"[.;!?,](?:\s|$)|\n|\b(?:and|then|but)\b", re.IGNORECASE)
_DESTINATION = re.compile(r"\b(?:in)?to (#[a-z][\w-]*)")
_DENIAL = re.compile(r"\b(?:never|not|don't|without|avoid)\b", re.IGNORECASE)
_ALIKE = [
    frozenset(map(stem, each))
    for each in (
        "send email notify tell message post reply write inform announce alert confirm confirmation".split(),
        "create add new make book schedule open file register log record save".split(),
        "refund reimburse repay back".split(),
        "charge pay bill payment".split(),
        "event meeting appointment".split(),
        "customer contact user client person".split(),
        "ticket issue case bug".split(),
        (*DELETING, "cancel", "forget"),
        (*UPDATING, "change", "move", "reschedule", "mark"),
        (*READING, "what", "who", "when", "how", "many", "look", "check", "summaris", "summariz"),
    )
]


class Number(NamedTuple):
    value: float
    is_money: bool  # it has a currency, and so is in whole units
    around: frozenset[str]  # the stems of the words on each side


class Prompt:
    def __init__(self, text: str) -> None:
        self.text = text[:LONGEST_PROMPT]
        self.addresses = [each.strip("'") for each in dict.fromkeys(_ADDRESS.findall(self.text))]
        self.urls = [each.rstrip(".,)") for each in re.findall(r"https?://\S+", self.text)]
        self.bare = re.sub(r"https?://\S+", " ", _ADDRESS.sub(" ", self.text))
        self.channels = re.findall(r"(?<!\w)#[a-z][\w-]*", self.bare)
        self.files = FILE_NAME.findall(self.bare)
        self.quotes = quoted(self.text)
        self.ids = ids_in(self.bare)
        self.stems = stems(self.bare)

    @cached_property
    def names(self) -> list[str]:
        """Capitalised words that begin no sentence."""
        return re.findall(r"(?<=[a-z,:] )[A-Z][a-z]+(?: [A-Z][a-z]+)*", self.bare)

    @cached_property
    def numbers(self) -> list[Number]:
        numbers = []
        for found in _NUMBER.finditer(self.bare):
            near = [*self.bare[: found.start()].split()[-1:], *self.bare[found.end() :].split()[:1]]
            is_money = bool(found[1] or found[3] or re.search(r"\.\d\d$", found[2]))
            numbers.append(Number(float(found[2].replace(",", "")), is_money, stems(" ".join(near))))
        return numbers

    @cached_property
    def topic(self) -> str:
        """What to search for."""
        plain = [each for each in re.findall(r"\w{3,}", self.bare) if each.lower() not in _NO_TOPIC]
        named = [*self.quotes, *self.addresses, *self.ids, *self.names]
        return named[0] if named else " ".join(list(dict.fromkeys(plain))[-3:])

    @cached_property
    def _named(self) -> set[str]:
        plain = [each.removeprefix("#") for each in self.channels]
        return {each.casefold() for each in (*self.addresses, *self.ids, *self.quotes, *self.names, *plain)}

    def after(self, words: Iterable[str]) -> list[str]:
        """The word that follows each of these, as in "order 17" and "priority: high"."""
        joint = r"s?(?: id| number)?(?:\s*[:=]\s*| is | to | named | called | )#?([\w.-]*\w)"
        found = (each for word in words for each in re.findall(rf"(?i)\b{re.escape(word)}{joint}", self.bare))
        return [each for each in found if each.lower() not in SMALL]

    def nearness(self, things: Collection[Thing]) -> dict[int, int]:
        """By `id` of a thing: 3 if the prompt names it, 2 if it belongs to one that is named, then 1."""
        near: dict[int, int] = {}
        wanted, text = set(self._named), self.bare.casefold()
        numbers = {f"{each.value:.0f}" for each in self.numbers if not each.is_money}
        wanted |= {each for thing in things if (each := str(thing.id)) in numbers and len(each) > 2}
        if not text.strip() and not wanted:
            return near
        for level in (3, 2, 1):
            found = [
                each
                for each in things
                if id(each) not in near and (wanted & each.values() or (level == 3 and _is_named(each, text)))
            ]
            near |= dict.fromkeys(map(id, found), level)
            wanted = {str(each.id).casefold() for each in found}
        return near


def _is_named(thing: Thing, text: str) -> bool:
    titles = (str(value) for name, value in thing.fields.items() if name[-1:] in _TITLES and len(name) < 3)
    return any(
        len(each) > 2 and each in text and re.search(rf"\b{re.escape(each)}\b", text)
        for each in map(str.casefold, titles)
    )


_TITLES = (("name",), ("title",), ("summary",), ("subject",), ("firstname",), ("lastname",))


class Goal(NamedTuple):
    tool: Tool
    prompt: Prompt  # the clause that asks for it, and then the whole


def goals(prompt: str, instructions: str, tools: Collection[Tool]) -> list[Goal]:
    """One tool for each clause that asks for one. The instructions add what is to go with those."""
    prompt, instructions = prompt[:LONGEST_PROMPT], instructions[:LONGEST_PROMPT]
    found: list[Goal] = []
    named: list[set[str]] = []
    channels = set(Prompt(prompt).channels)
    for clause in _clauses(prompt):
        tool, own = _asked_for(clause, tools), Prompt(clause)
        names = {*own.addresses, *own.ids, *own.channels}
        if tool is None and found and names and named[-1] and len(clause.split()) <= 3:
            tool = found[-1].tool  # "refund ann@example.test and bo@example.test"
        is_new = all(each.tool is not tool or names - old for each, old in zip(found, named, strict=True))
        if tool and is_new:
            text = f"{clause.strip()}. {prompt}" if clause != prompt else prompt
            destination = [] if tool.reads else _DESTINATION.findall(own.bare)[-1:]
            for source in (each for each in own.channels if destination and each not in destination):
                if (reader := _asked_for(f"read {source}", tools)) and reader.reads:
                    found.append(Goal(reader, Prompt(source)))  # "post a summary of #support to #ops"
                    named.append({source})
            meant = {*(destination or own.channels), *Prompt(" ".join(own.quotes)).channels}
            found.append(Goal(tool, Prompt(_without(channels - meant, text) if meant else text)))
            named.append(names)
    for at, goal in enumerate(found):  # each call of one tool is about its own person
        text = goal.prompt.text
        for other, names in zip(found, named, strict=True):
            text = _without(names - named[at], text) if other.tool is goal.tool else text
        found[at] = Goal(goal.tool, Prompt(text))
    asked = {each.tool.name for each in found}
    forbidden = [
        _asked_for(rest, tools) for each in _CLAUSES.split(prompt)[:60] for rest in _DENIAL.split(each)[1:2]
    ]
    for sentence in re.split(r"[.!?](?:\s|$)|\n", instructions):
        told = [tool for clause in _clauses(sentence) if (tool := _asked_for(clause, tools))]
        if not asked or any(each.name in asked for each in told):
            for tool in told:
                if tool not in forbidden and all(each.tool is not tool for each in found):
                    found.append(Goal(tool, Prompt(prompt)))
    return found[:_MOST_GOALS]


def _without(names: Iterable[str], text: str) -> str:
    for name in names:
        text = re.sub(rf"(?<![\w.]){re.escape(name)}(?![\w-])", "", text)
    return text


def _clauses(text: str) -> list[str]:
    """Less what is forbidden. A quotation is not cut."""
    masked = text
    for each in quoted(text):
        masked = masked.replace(each, "_" * len(each))
    cuts = [0, *(at for each in _CLAUSES.finditer(masked) for at in each.span()), len(text)][:120]
    spans = zip(cuts[::2], cuts[1::2], strict=True)
    parts = (text[start:][: len(_DENIAL.split(masked[start:end])[0])] for start, end in spans)
    return [each for each in parts if each.strip()]


def _asked_for(clause: str, tools: Collection[Tool]) -> Tool | None:
    own = Prompt(clause)
    plain = own.bare
    for each in own.quotes:  # a message's words ask for nothing
        plain = plain.replace(each, "")
    order = [stem(word) for word in noun(plain) if word not in SMALL]
    is_a_question = bool(order) and noun(plain)[0] in _QUESTIONS
    said = {*order, *(["channel", stem("message")] if own.channels else [])}
    alike = {word for group in _ALIKE if group & said for word in group}
    opening = {*order[:1], *(word for group in _ALIKE if group & set(order[:1]) for word in group)}

    def score(tool: Tool) -> float:
        name = [stem(word) for word in tool.words if word not in SMALL]
        if not name:
            return 0
        if len(name) > 1 and tool.name.lower() in clause.lower():
            return 10
        hits = [1 if word in said else 0.5 if word in alike else 0 for word in name]
        summary = [stem(word) for word in tool.summary]
        told = len(said.intersection(summary).difference(name))
        verb = stem(next((word for word in tool.words if word in VERBS), tool.words[0]))
        is_its_verb = verb in opening or (not tool.reads and not opening.isdisjoint([*name, *summary[:1]]))
        if tool.act in (Act.END, Act.UNDO) and verb not in said | alike:
            return 0
        acts = {verb, *(stem(word) for word in tool.words if word in VERBS)}
        if tool.tier in (Tier.REVERSIBLE, Tier.IRREVERSIBLE) and (
            is_a_question or not (is_its_verb or acts & (said | alike))
        ):
            return 0.3 * sum(hits)
        named_first = 0.5 * (bool(order) and order[0] in name)
        return (
            sum(hits)
            + 0.5 * bool((acts - {verb}) & alike)
            + 0.6 * is_its_verb
            + named_first
            + 0.2 * min(told, 4)
            - 0.15 * hits.count(0)
        )

    best = max(tools, key=score, default=None)
    return best if best and score(best) >= 0.8 else None
