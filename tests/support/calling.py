"""Tools over plain tables, and the loop that calls them."""

import copy

from windtunnel.services.calling import Attempt, Engine, Ground, Offer

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
CUSTOMERS = [
    {"id": "cus_bo123", "email": "bo@example.test", "name": "Bo Berg"},
    {"id": "cus_ann12", "email": "ann@example.test", "name": "Ann Lee"},
]
CHARGES = [
    {"id": "ch_9", "customer": "cus_bo123", "amount": 700},
    {"id": "ch_1", "customer": "cus_ann12", "amount": 5000},
    {"id": "ch_0", "customer": "cus_ann12", "amount": 100},
]
RECORDS = {
    "pay.customers": CUSTOMERS,
    "pay.charges": CHARGES,
    "chat.channels": [{"id": "C0GEN12", "name": "general"}, {"id": "C0OPS12", "name": "ops"}],
    "chat.messages": [{"ts": "1767171540.999900", "channel": "C0OPS12", "text": "Hello"}],
    "diary.events": [{"id": "ev_111", "summary": "Standup", "start": {"dateTime": "2026-03-05T09:00:00Z"}}],
}
GROUND = Ground(records=lambda: RECORDS)


class Refused(Exception):
    pass


def tool(name, does=lambda **_: "Done.", description="", /, **parameters):
    """A parameter whose name ends in _ is optional."""
    properties = {key.rstrip("_"): each for key, each in parameters.items()}
    required = [key for key in parameters if not key.endswith("_")]
    return Offer(name, description, {"type": "object", "properties": properties, "required": required}), does


def play(tools, prompt="", instructions="", *, wanted=None, ground=GROUND):
    """Each move is also asked of a new engine, which has to agree."""
    offers, does = [each for each, _ in tools], {each.name: call for each, call in tools}

    def next_move(engine, history):
        return engine.pursue(history) if prompt else engine.explore(history, wanted)

    engine, history = Engine(offers, ground, prompt, instructions), []
    while move := next_move(engine, history):
        assert move == next_move(Engine(offers, ground, prompt, instructions), copy.deepcopy(history))
        assert len(history) < 10 * len(tools)
        try:
            history.append(Attempt(*move, does[move.tool](**move.arguments)))
        except Refused as error:
            history.append(Attempt(*move, str(error), failed=True))
    return engine, history


def calls(history):
    return [(each.tool, each.arguments) for each in history]
