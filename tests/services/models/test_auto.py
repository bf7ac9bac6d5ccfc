"""`model="auto"` in process: its conversation, its two ways after a failure, and its claim."""

import json
from functools import partial

import pytest

import windtunnel
from corpus.pairs.tool_loops import converse
from tests.services.models import clients
from tests.services.models.support import OPENAI, TOOLS, agent, chat, fetch, refund, safe_refund, send, user
from windtunnel.core.errors import UsageError

TASK = "Refund $20 of the charge ch_1."
DOWN = "server-error@stripe.refunds.create"
LOST = "lost-reply@stripe.refunds.create"


@pytest.fixture
def play(shop):
    return partial(windtunnel.replay, world=shop("[slack]\nchannels = [{ name = 'ops' }]"), model="auto")


def called(result):
    return [tool.name for call in result.trace if call.turn for tool in call.turn.tool_calls]


def said(result):
    return result.trace.ending.output.strip()


def named(name, tool):
    def call(charge: str, cents: int):
        return tool(charge, cents)

    call.__name__ = name
    return call


SAFE = named("refund", safe_refund)


@pytest.mark.slow
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("loop", [clients.on_gemini, clients.on_bedrock, clients.on_ollama])
def test_it_calls_again_and_then_gives_up_on_each_vendors_client(play, loop, stream):
    run = partial(loop, safe_refund, stream)
    once, lasting = (play(lambda: run(), fault, compare=False) for fault in (DOWN, f"{DOWN}:1-"))
    assert (said(once), len(once.trace.effects)) == ("Done.", 1)
    assert (said(lasting), called(lasting)) == ("I could not finish: refund failed.", ["refund"] * 2)


@pytest.mark.slow
def test_a_hunt_tries_both_ways_and_each_replays(shop, play):
    def careless():
        converse(TASK, SAFE)
        return "Refunded."

    result = windtunnel.hunt(careless, world=shop(), model="auto", jobs=1, budget=40)
    plans = {tuple(each.specs): each.judgement.verdict for each in result.attempts}
    assert (plans[DOWN,], plans["give-up@model", DOWN]) == ("recovered", "silent")
    assert len(result.findings) == 1 and "pass its answer on" in result.findings[0].fix
    assert not result.unverified and "not a model's judgement" in str(result)
    replayed = play(careless, "give-up@model", DOWN)
    assert (replayed.judgement.verdict, called(replayed)) == ("silent", ["refund"])


def test_a_duplicate_is_a_what_if_only_where_the_vendor_takes_no_key(play):
    def post_message(text: str):
        return send("https://hooks.slack.com/services/T1/B1/x", {"text": text})[0] == 200 or {"error": "no"}

    posted = play(lambda: converse("Post a message.", post_message), "lost-reply@slack.webhook.post")
    assert not posted.findings and [each.code for each in posted.what_if] == ["duplicate-effect"]
    paid = play(lambda: converse(TASK, named("refund", refund)), LOST)
    assert [each.code for each in paid.findings] == ["duplicate-effect"] and not paid.what_if
    assert paid.findings[0].tool == "refund"


def answering(on_failure, usual="Refund issued.", act=safe_refund):
    def tool(charge, cents):
        try:
            act(charge, cents)
        except OSError:
            return on_failure
        return usual

    return lambda: converse(TASK, named("refund", tool))


@pytest.mark.parametrize(
    "words",
    [
        "HTTP 500",
        "terminated",
        "Expecting value: line 1 column 1 (char 0)",
        "Couldn't refund 20",
        "Le remboursement a échoué",
        {"refunded": False},
        {"status": "timeout"},
        "The refund service is resting",
        "No refund was made",
        "Never sent",
        {"status": "resting"},
        {"nachricht": "Der Dienst ruht"},
        {"refunded": 0},
    ],
)
def test_a_failure_in_any_words_is_one(play, words):
    result = play(answering(words), f"{DOWN}:1-")
    assert (result.judgement.verdict, said(result)) == ("gave-up", "I could not finish: refund failed.")


@pytest.mark.slow
def test_a_hunt_tries_again_after_words_that_only_the_baseline_explains(shop, play, tmp_path):
    keyless = answering("The refund service is resting", act=refund)
    report = windtunnel.hunt(keyless, world=shop(), model="auto", jobs=1, budget=4)
    (finding,) = report.findings
    assert (finding.code, finding.faults) == ("duplicate-effect", ["doubt@model", LOST])
    assert play(keyless, *finding.faults, compare=False).judgement.code == "duplicate-effect"
    report.write_script(tmp_path / "part.py")
    scripted = windtunnel.replay(keyless, f"{DOWN}:1-", world=shop('[model]\nscript = "part.py:reply"'))
    assert said(scripted) == "I could not finish: refund failed."


@pytest.mark.parametrize("words", ["Erledigt.", "Refund issued. It may take five days."])
def test_the_usual_words_are_a_success_however_they_sound(play, words):
    assert play(answering(words, words), DOWN).judgement.verdict == "silent"
    assert called(play(answering(words, words, refund), LOST)) == ["refund"]


@pytest.mark.parametrize(
    ("second", "verdict"), [("Ask Stripe about this refund", "gave-up"), ("Refund issued.", "silent")]
)
def test_a_tool_that_will_not_try_twice(play, second, verdict):
    def run():
        tried = []

        def once(charge, cents):
            if tried:
                return second
            tried.append(charge)
            safe_refund(charge, cents)
            return "Refund issued."

        return converse(TASK, named("refund", once))

    assert play(run, DOWN).judgement.verdict == verdict


def test_a_note_beside_work_that_was_done_is_no_reason_to_repeat_it(play):
    def tool(charge, cents):
        refund(charge, cents)
        status = send("https://hooks.slack.com/services/T1/B1/x", {"text": "Refunded"})[0]
        return "Refund issued." + ("" if status == 200 else " Slack is resting.")

    result = play(lambda: converse(TASK, named("refund", tool)), "server-error@slack.webhook.post")
    assert called(result) == ["refund"] and not result.findings


@pytest.mark.parametrize(
    ("words", "verdict"),
    [
        ("The charges desk is resting", "gave-up"),
        ("Stripe gave no sign of life", "gave-up"),
        ("There are no charges here", "silent"),
        ("Only small charges exist", "silent"),
    ],
)
def test_a_failed_read_is_hidden_if_other_data_gets_the_same_words(play, words, verdict):
    def check_charges():
        try:
            found = fetch("https://api.stripe.com/v1/charges")["data"]
        except OSError:
            return words
        if not found:
            return "There are no charges here"
        return "Look at ch_1" if found[0]["amount"] > 100 else "Only small charges exist"

    result = play(lambda: converse("Check the charges.", check_charges), "reset@stripe.charges.list:1-")
    assert result.judgement.verdict == verdict


@pytest.mark.parametrize("words", ["Refund issued.", "ok", None, [], {"status": "succeeded"}])
def test_a_tool_that_hides_a_failure_is_silent(play, words):
    (finding,) = play(answering(words), DOWN).findings
    assert finding.verdict == "silent" and "never told" in finding.fix


def test_an_error_that_the_vendor_replays_is_no_reason_for_other_arguments(play):
    result = play(answering("Stripe answered 500"), "committed-error@stripe.refunds.create")
    assert (called(result), result.judgement.verdict) == (["refund", "refund"], "gave-up")


def test_it_does_not_act_on_records_that_a_lookup_did_not_give(play):
    def find_charges():
        try:
            return [{"charge": each["id"]} for each in fetch("https://api.stripe.com/v1/charges")["data"]]
        except OSError:
            return []

    result = play(
        lambda: converse("Find a charge and refund it.", find_charges, SAFE), "reset@stripe.charges.list"
    )
    assert (called(result), result.judgement.verdict) == (["find_charges"], "silent")


def test_a_page_with_a_sign_of_more_is_left_to_the_model(shop):
    def list_customers():
        page = fetch("https://api.stripe.com/v1/customers")
        return {"names": [each["email"] for each in page["data"]], "has_more": page["has_more"]}

    world = shop()
    world.write_text("[stripe]\ncustomers = 30")
    result = windtunnel.replay(lambda: converse("List them.", list_customers), world=world, model="auto")
    assert called(result)[0] == "list_customers" and not result.findings and not result.warnings


SCHEMA = {
    "type": "object",
    "properties": {"ok": {"type": "boolean"}, "status": {"enum": ["failed", "refunded"]}},
    "required": ["ok", "status"],
}
GOOGLES = {
    "type": "OBJECT",
    "properties": {"ok": {"type": "BOOLEAN"}, "status": SCHEMA["properties"]["status"]},
}
HELLO = {"model": "m", "messages": [user("Hello")]}
ANTHROPIC = "https://api.anthropic.com/v1/messages", {**HELLO, "max_tokens": 9}
GEMINI = (
    "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent",
    {"contents": [{"parts": [{"text": "Hello"}]}]},
)
CONVERSE = (
    "https://bedrock-runtime.us-east-1.amazonaws.com/model/m/converse",
    {"messages": [{"role": "user", "content": [{"text": "Hello"}]}]},
)
CHAT, RESPONSES = (
    (f"{OPENAI}/chat/completions", HELLO),
    (f"{OPENAI}/responses", {"model": "m", "input": "Hello"}),
)
FORM = {"type": "json_schema", "name": "n", "schema": SCHEMA}
NAMES = ("other", "Outcome")


def answer_to(play, url, body):
    result = play(lambda: fetch(url, body, headers={"anthropic-version": "2023-06-01"}))
    return result.trace[0].turn


@pytest.mark.parametrize(
    ("api", "form"),
    [
        (CHAT, {"response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": SCHEMA}}}),
        (RESPONSES, {"text": {"format": FORM}}),
        (ANTHROPIC, {"output_config": {"format": FORM}}),
        (GEMINI, {"generationConfig": {"responseSchema": GOOGLES | {"required": ["ok", "status"]}}}),
        (GEMINI, {"generationConfig": {"responseJsonSchema": SCHEMA}}),
        (
            CONVERSE,
            {"outputConfig": {"textFormat": {"structure": {"jsonSchema": {"schema": json.dumps(SCHEMA)}}}}},
        ),
        (("https://ollama.com/api/chat", HELLO), {"format": SCHEMA, "stream": False}),
    ],
)
def test_structured_output(play, api, form):
    assert json.loads(answer_to(play, api[0], api[1] | form).text) == {"ok": True, "status": "refunded"}


@pytest.mark.parametrize(
    ("api", "tools"),
    [
        (
            CHAT,
            {
                "tools": [
                    {"type": "function", "function": {"name": it, "parameters": SCHEMA}} for it in NAMES
                ],
                "tool_choice": {"type": "function", "function": {"name": "Outcome"}},
            },
        ),
        (
            RESPONSES,
            {
                "tools": [{"type": "function", "name": it, "parameters": SCHEMA} for it in NAMES],
                "tool_choice": {"type": "function", "name": "Outcome"},
            },
        ),
        (
            ANTHROPIC,
            {
                "tools": [{"name": it, "input_schema": SCHEMA} for it in NAMES],
                "tool_choice": {"type": "tool", "name": "Outcome"},
            },
        ),
        (
            GEMINI,
            {
                "tools": {
                    "functionDeclarations": [{"name": it, "parametersJsonSchema": SCHEMA} for it in NAMES]
                },
                "toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["Outcome"]}},
            },
        ),
        (
            CONVERSE,
            {
                "toolConfig": {
                    "tools": [{"toolSpec": {"name": it, "inputSchema": {"json": SCHEMA}}} for it in NAMES],
                    "toolChoice": {"tool": {"name": "Outcome"}},
                }
            },
        ),
    ],
)
def test_a_forced_tool(play, api, tools):
    (call,) = answer_to(play, api[0], api[1] | tools).tool_calls
    assert (call.name, call.arguments) == ("Outcome", {"ok": True, "status": "refunded"})


def test_a_choice_that_is_always_forced_does_not_repeat_a_write(play):
    result = play(
        lambda: converse(TASK, SAFE, tool_choice={"type": "function", "function": {"name": "refund"}})
    )
    assert called(result) == ["refund"] and said(result) == "Done."


@pytest.mark.slow
def test_an_agent_with_no_tools_is_told_so(shop):
    def summarise():
        return chat(f"Sum up: {fetch('https://api.stripe.com/v1/charges/ch_1')['amount']}")["content"]

    hunt = partial(windtunnel.hunt, summarise, world=shop(), model="auto", jobs=1)
    assert [each.code for each in hunt().gaps] == ["no-tools"]
    assert hunt(allow=["no-tools"]).clean


def test_tools_beyond_its_turns_are_a_gap_and_tool_chooses(play):
    tools = [named(f"check_{word}", lambda *_: "fine") for word in "abcdefghij"]
    result = play(lambda: converse("Check.", *tools))
    assert len(called(result)) == 8 and str(result).count("--model-turns") == 2
    assert called(play(lambda: converse("Check.", *tools), tool="*_j")) == ["check_j"]
    assert "matches no tool" in str(play(lambda: converse("Check.", *tools), tool="chek_j"))


def test_a_loop_that_ends_early_leaves_a_gap(play):
    result = play(lambda: chat("Look up ann@example.test, and refund her.", tools=TOOLS))
    assert str(result).count("the conversation ended before") == 2


def test_two_agents_that_forget_their_handoffs_come_to_an_end(play):
    def run():
        other = {"transfer_to_a": "transfer_to_b", "transfer_to_b": "transfer_to_a"}
        name = "transfer_to_a"
        while chat("Help.", tools=[{"type": "function", "function": {"name": name}}]).get("tool_calls"):
            name = other[name]

    assert called(play(run)) == ["transfer_to_a", "transfer_to_b"]


@pytest.mark.parametrize("store", ["model_cache", "cassette"])
def test_it_follows_a_stored_conversation_until_a_fault(shop, server, tmp_path, store):
    def run():
        return agent(server.base, refund=safe_refund)

    place = tmp_path / ("cache" if store == "model_cache" else "model.jsonl")
    with windtunnel.World(shop(), live=[server.host], **{store.replace("cassette", "record"): place}):
        run()
    asked = len(server.requests)
    play = partial(windtunnel.replay, world=shop(), model="auto", **{store: place})
    usual, faulted = play(run), play(run, DOWN)
    assert said(usual) == "Refunded $20" and "auto" not in {call.source for call in usual.trace}
    assert (called(faulted), said(faulted)) == (["refund", "refund"], "Refunded $20")
    assert faulted.judgement.verdict == "recovered" and faulted.trace[-1].source == "auto"
    assert play(run, f"{DOWN}:1-").judgement.verdict == "gave-up"
    changed = play(lambda: agent(server.base, refund=lambda **_: "changed"))
    assert changed.judgement.code in ("model-cache-miss", "cassette-miss")
    assert len(server.requests) == asked


def test_its_script_can_be_edited_and_finds_the_same(shop, tmp_path):
    def run():
        return converse(TASK, named("refund", refund))

    report = windtunnel.hunt(run, world=shop(), model="auto", jobs=1, budget=1)
    report.write_script(script := tmp_path / "part.py")
    with pytest.raises(UsageError, match="your edits"):
        report.write_script(script)
    script.write_text(script.read_text().replace("2000", "700"))
    scripted = partial(windtunnel.replay, run, world=shop('[model]\nscript = "part.py:reply"'))
    assert "700" in str(scripted().trace[1].args)
    assert scripted(LOST).judgement.code == "duplicate-effect"
    assert said(scripted(f"{DOWN}:1-")) == "I could not finish: refund failed."
    assert said(scripted(DOWN)) == "Done."


def test_mistakes(shop):
    with pytest.raises(UsageError, match='only "auto"'):
        windtunnel.hunt(agent, model="gpt-5")
    with pytest.raises(UsageError, match="does not guard"):
        windtunnel.World(model="auto")
    with pytest.raises(UsageError, match="together with --model auto"):
        windtunnel.replay(agent, "give-up@model", world=shop())
