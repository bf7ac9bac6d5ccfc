import itertools
import json
import os
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from tests.support.calling import CHARGES, GROUND, TEXT, WHOLE, Refused, calls, play, tool
from windtunnel import World
from windtunnel.core.call import Call
from windtunnel.core.effect import Tier
from windtunnel.core.shapes import Page
from windtunnel.core.source import Source
from windtunnel.services.calling import Attempt, Engine, Ground, Offer
from windtunnel.world.ground import ground_of

quick = settings(
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate],
)
NAMES = st.sampled_from(
    "id channel_id name email to start end q limit text type properties amount a.b é".split()
)
WORDS = st.sampled_from(["", "The ID of the charge", "ISO 8601", "One of: a, b", 'Such as {"a": 1}'])
SCALARS = st.one_of(
    st.builds(
        lambda kind: {"type": kind}, st.sampled_from(["string", "integer", "number", "boolean", "object"])
    ),
    st.builds(lambda low: {"type": "integer", "minimum": low, "maximum": low + 3}, st.integers(-5, 10**6)),
    st.builds(lambda size: {"type": "string", "minLength": size, "maxLength": size}, st.integers(0, 40)),
    st.sampled_from(
        [{"enum": ["x", 2]}, {"const": 0}, {"type": "string", "pattern": "^[A-Z]{3}-[0-9]+$"}, {}]
    ),
)


def tables(inner):
    return st.builds(
        lambda fields, count: {"type": "object", "properties": fields, "required": list(fields)[:count]},
        st.dictionaries(
            NAMES, st.builds(lambda one, said: one | {"description": said}, inner, WORDS), max_size=4
        ),
        st.integers(0, 4),
    )


SCHEMAS = st.recursive(
    SCALARS,
    lambda inner: (
        tables(inner)
        | st.builds(
            lambda items, least: {"type": "array", "items": items, "minItems": least},
            inner,
            st.integers(0, 2),
        )
        | st.builds(lambda one, other: {"anyOf": [one, other, {"type": "null"}]}, inner, inner)
    ),
    max_leaves=6,
)
KEYWORDS = """type properties required items $ref enum anyOf oneOf allOf not description default examples
    pattern format minimum maxItems minItems additionalProperties id""".split()
RUBBISH = st.recursive(
    st.sampled_from([None, True, -1, 2.5, "", "(", "#", "#/nowhere", "string", "object", "array", "id"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYWORDS), inner, max_size=3),
    max_leaves=8,
)


def refuse(**_):
    raise Refused("Invalid id, or missing `name`. Must be one of: x, y.")


@pytest.mark.slow
@settings(quick, max_examples=50)
@given(tables(SCHEMAS), st.sampled_from(["list_charges", "create_charge", "update_charge", "zap"]))
def test_every_call_fits_its_schema_and_refusals_end(schema, name):
    engine, history = play([(Offer(name, "", schema), refuse)])
    assert 1 <= len(history) <= 5
    for each in history:
        Draft202012Validator(schema).validate(each.arguments)
    assert "Invalid id" in engine.outcome(name, history).gap().message


@pytest.mark.slow
@settings(quick, max_examples=120)
@given(RUBBISH, RUBBISH, st.booleans())
def test_a_broken_schema_or_result_gives_a_call_or_a_reason(schema, result, inside):
    schema = {"properties": {"id": schema}, "required": ["id"]} if inside else schema
    tools = [
        (Offer("get_it", "", schema), lambda **_: result),
        tool("create_it", lambda **_: result),
        tool("ping"),
    ]
    engine, history = play(tools)
    outcome = engine.outcome("get_it", history)
    assert outcome.calls or "schema" in outcome.why_not
    assert engine.outcome("ping", history).works


def nested(depth):
    schema = TEXT
    for _ in range(depth):
        schema = {"properties": {"a": schema}, "required": ["a"]}
    return schema


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        ({"properties": {"a": {"$ref": "#"}}, "required": ["a"]}, "nest"),
        ({"properties": {"a": {"$ref": "https://example.test/a"}}, "required": ["a"]}, "not inside it"),
        ({"properties": {"a": {"type": "array", "minItems": 10**9}}, "required": ["a"]}, "limit"),
        ({"properties": {"a": False}, "required": ["a"]}, "no value was found"),
        (nested(3000), "nests past"),
    ],
    ids=["endless", "outside", "huge", "impossible", "deep"],
)
def test_a_schema_that_no_call_fits_is_a_gap(schema, reason):
    engine, history = play([(Offer("make", "", schema), None)])
    gap = engine.outcome("make", history).gap()
    assert not history and gap.gap and reason in gap.message


def test_recursive_and_wide_schemas_are_filled():
    tree = {"properties": {"name": TEXT, "children": {"type": "array", "items": {"$ref": "#"}}}}
    wide = {"properties": {f"p{at}": WHOLE for at in range(400)}}
    for schema in (tree, wide):
        schema["required"] = list(schema["properties"])
        Draft202012Validator(schema).validate(
            Engine([Offer("add", "", schema)], GROUND).explore([]).arguments
        )


def test_the_parameters_of_a_call_agree():
    _, history = play([tool("add_reaction", channel_id=TEXT, timestamp=TEXT)])
    assert history[0].arguments == {"channel_id": "C0OPS12", "timestamp": "1767171540.999900"}


@pytest.mark.parametrize(
    "result",
    [
        {"data": [{"id": "wid_77", "name": "Cog"}]},
        '{"widgets": [{"widget_id": "wid_77"}]}',
        ["Found 1 widget:", "Name: Cog\nID: wid_77"],
        "There is one, wid_77, in stock.",
    ],
)
def test_an_id_comes_from_a_listing_in_any_form(result):
    _, history = play(
        [tool("delete_widget", id=TEXT), tool("list_widgets", lambda: result)], wanted=["delete_widget"]
    )
    assert calls(history) == [("list_widgets", {}), ("delete_widget", {"id": "wid_77"})]


def test_what_a_tool_needs_is_made_and_made_again():
    numbers = itertools.count(1000)
    tools = [
        tool("send_draft", draft_id=TEXT),
        tool("create_draft", lambda **_: f"Saved draft dr_{next(numbers)}.", to=TEXT, body_=TEXT),
        tool("create_label", name=TEXT),
    ]
    engine, history = play(tools)
    recipe = engine.recipe("send_draft", history)
    assert [each.tool for each in recipe.steps] == ["create_draft", "send_draft"]
    assert recipe.steps[0].arguments["to"] == "bo@example.test" and recipe.steps[0].arguments["body"]
    done = [Attempt(*recipe.next([]), "Saved draft dr_5555.")]
    assert recipe.next(done).arguments == {"draft_id": "dr_5555"}


def test_an_empty_listing_gets_two_records():
    notes = []
    tools = [
        tool("list_notes", lambda: list(notes)),
        tool(
            "create_note",
            lambda text: notes.append({"id": f"n_{len(notes)}", "text": text}) or notes[-1],
            text=TEXT,
        ),
    ]
    engine, history = play(tools, wanted=["list_notes"])
    assert [each.tool for each in engine.recipe("list_notes", history).steps] == [
        *["create_note"] * 2,
        "list_notes",
    ]
    assert notes[0]["text"] != notes[1]["text"]


def test_a_window_covers_the_records_in_the_spelling_shown():
    time = {"type": "string", "description": "e.g. '2024-01-01T00:00:00'"}
    _, (call,) = play([tool("list_events", lambda **_: [{"id": "ev_111"}], timeMin=time, timeMax=time)])
    assert call.arguments["timeMin"] < "2026-03-05T09:00:00" < call.arguments["timeMax"]
    assert len(call.arguments["timeMin"]) == 19


def test_an_update_changes_something():
    _, (call,) = play([tool("update_event", event_id=TEXT, page_token_=TEXT, title_=TEXT)])
    assert call.arguments.keys() == {"event_id", "title"} and call.arguments["event_id"] == "ev_111"


@pytest.mark.parametrize(
    ("refusal", "is_right"),
    [
        ("Give days_until_due.", lambda given: "days_until_due" in given),
        ("Bad mode. It must be one of: fast, slow.", lambda given: given["mode"] == "fast"),
        ("The charge ch_9 is disputed.", lambda given: given["charge"] == CHARGES[1]["id"]),
        ("extra.body: Required", lambda given: "body" in given["extra"]),
    ],
)
def test_one_refusal_is_enough_to_learn_from(refusal, is_right):
    def bill(**given):
        return "Done." if is_right(given) else f"Error: {refusal}"

    engine, history = play(
        [tool("bill", bill, charge=TEXT, mode=TEXT, extra={"type": "object"}, days_until_due_=WHOLE)]
    )
    assert len(history) == 2 and engine.outcome("bill", history).works


def test_a_command_is_never_taken_from_a_description():
    _, (call,) = play([tool("shell", command={"type": "string", "description": "e.g. 'make clean'"})])
    assert call.arguments == {"command": "echo hello"}


def test_the_world_file_gives_arguments_and_records_are_those_before_the_run(tmp_path):
    file = tmp_path / "world.toml"
    file.write_text(
        '[[tools]]\nmatch = "*.refund"\narguments = { on = 2026-02-03 }\n'
        '[stripe]\ncharges = [{ id = "ch_7" }]'
    )
    assembly = World(file)._assembly
    assembly.context.changes.writing_at = 1
    assembly.fakes.get("stripe").charges.add(amount=5)
    _, (call,) = play([tool("refund", charge=TEXT, on=TEXT)], ground=ground_of(assembly))
    assert call.arguments == {"charge": "ch_7", "on": "2026-02-03"}


@pytest.mark.slow
def test_calls_are_the_same_in_any_process():
    script = """
from windtunnel.services.calling import *
names = "to subject start channel_id amount kind".split()
schema = {"properties": {each: {"type": "string"} for each in names}, "required": names[:4]}
engine, history = Engine([Offer(each, "", schema) for each in ("send_it", "list_channels")], Ground(3)), []
while move := engine.explore(history):
    history.append(Attempt(*move, "no such kind or amount", True))
print(__import__("json").dumps([each.arguments for each in history]))"""
    one, other = (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert one == other and len(json.loads(one)) > 2


def test_a_file_is_written_before_it_is_read():
    _, history = play([tool("read_file", path=TEXT), tool("write_file", path=TEXT, content=TEXT)])
    assert [each.tool for each in history] == ["write_file", "read_file"]
    assert history[0].arguments["path"] == history[1].arguments["path"]


@pytest.mark.parametrize("amount", ["amount", "cents", "amount_"])
def test_a_refund_leaves_room_for_a_second(amount):
    _, (call,) = play([tool("refund", charge_id=TEXT, **{amount: WHOLE})])
    assert call.arguments["charge_id"] == CHARGES[0]["id"]
    assert 0 < 2 * call.arguments[amount.rstrip("_")] <= CHARGES[0]["amount"]


def test_kinds_are_those_that_the_world_has_or_has_a_place_for():
    events = [{"id": f"ev_11{at}"} for at in range(3)]
    records = {
        "crm.deals": [],
        "crm.contacts": [{"id": "10001"}],
        "diary.events": events,
        "chat.users": events,
    }
    kind = {
        "type": "string",
        "description": "Valid values: appointments, marketing_events, users, deals, contacts.",
    }
    link = tool("get_links", lambda **_: "One.", from_object_type=kind, to_object_type=kind)
    _, (call,) = play([link], ground=Ground(records=lambda: records))
    assert list(call.arguments.values()) == ["contacts", "deals"]


@pytest.mark.parametrize(
    ("operation", "source"), [("api.other.get", Source.UNANSWERED), ("chat.me.get", Source.FAKE)]
)
def test_a_call_to_one_service_hides_no_records_of_another_that_the_tools_name(operation, source):
    refund, _ = tool("refund", None, "Refund a charge at Pay.", charge_id=TEXT)
    call = Call(number=1, operation=operation, args={}, result={}, fault=None, effects=[], source=source)
    move = Engine([refund], GROUND).explore([Attempt("whoami", {}, "me", behind=[call])])
    assert move.arguments == {"charge_id": CHARGES[0]["id"]}


def test_a_tool_with_no_verb_that_lists_nothing_is_given_a_day_with_records():
    offer, _ = tool("agenda", day={"type": "string", "format": "date"})
    engine, page = Engine([offer], GROUND), Page(items=("items",), ids=(), more=False, listing="")
    call = Call(
        number=1, operation="diary.events.list", args={}, result={"items": []}, fault=None, effects=[]
    )
    call.status, call.tier, call.shape = 200, Tier.READ, page
    empty = Attempt(*engine.explore([]), "Nothing today.", behind=[call])
    assert engine.explore([empty]).arguments == {"day": "2026-03-05"}


@pytest.mark.parametrize("schema", ["hi", {"properties": {"a": {"$ref": "#/nowhere"}}, "required": ["a"]}])
def test_given_arguments_stand_in_for_a_broken_schema(schema):
    engine = Engine([Offer("it", "", schema)], Ground(given=[("*.it", {"a": 1})]))
    assert engine.explore([]).arguments == {"a": 1}
