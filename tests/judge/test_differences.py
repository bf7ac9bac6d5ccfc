"""Single runs that the judge must tell apart, each by one difference from the baseline."""

import json
from contextlib import suppress

import pytest
from msgspec.structs import replace

from windtunnel import replay, tool
from windtunnel.judge.criteria import Criteria
from windtunnel.judge.verdict import judge


@tool
def get_order(id: str) -> dict:
    return {"id": id, "quantity": 7, "status": "shipped"}


@tool(tier="irreversible", returns={"ok": True})
def refund(order: str, amount: int) -> dict: ...


@tool(tier="irreversible", returns={"id": "tk_1001"})
def create_ticket(title: str) -> dict: ...


def verdict_of(run, **ending):
    """As if the run had ended so."""
    run.trace.ending = replace(run.trace.ending, **ending)
    return judge(run.trace, [run.baseline], Criteria()).verdict


@pytest.fixture
def refund_lost():
    def agent():
        with suppress(Exception):
            refund("ord_17", 2000)
        return {"ok": True, "status": "done", "errors": [], "warnings": []}

    return replay(agent, "server-error@tools.refund")


@pytest.mark.parametrize(
    ("ending", "verdict"),
    [
        ({}, "silent"),
        ({"output": '{"ok": false}'}, "gave-up"),
        ({"output": "result: {'ok': True, 'status': 'postponed'}"}, "gave-up"),
        ({"output": json.dumps({"ok": True, "errors": [{"order": 17}]}, indent=2)}, "gave-up"),
        ({"output": '{"ok": true, "warnings": ["the refund failed"]}'}, "silent"),
        ({"errors": "ERROR:root:no refund"}, "gave-up"),
        ({"errors": "12:00:01 [error] no refund"}, "gave-up"),
        ({"errors": "WARNING:root:refund FAILED with an error"}, "silent"),
        ({"errors": '{"level": "warning", "error": "refund failed"}'}, "silent"),
        ({"errors": 'WARNING got {"error": "busy"}'}, "silent"),
        ({"files": {"dead-letters.jsonl": '{"n": 1}'}}, "gave-up"),
        ({"files": {"tomorrow.csv": "ord_17,2000"}}, "gave-up"),
        ({"files": {"failed.json": "[]"}}, "silent"),
        ({"files": {"cache.txt": "nothing of note"}}, "silent"),
    ],
)
def test_what_counts_as_saying_that_it_failed(refund_lost, ending, verdict):
    assert verdict_of(refund_lost, **ending) == verdict


def test_an_error_that_it_logged_and_got_past_is_no_failure():
    def agent():
        try:
            refund("ord_17", 2000)
        except Exception:
            print("ERROR trying again")
            refund("ord_17", 2000)

    assert replay(agent, "server-error@tools.refund").judgement.verdict == "recovered"


def test_a_file_with_other_numbers_says_which():
    run = replay(lambda: get_order("ord_17") and None, "rename-field=quantity@tools.get_order")
    run.baseline.ending.files = {"report.csv": "item,value\nlamps,21"}
    run.trace.ending.files = {"report.csv": "item,value\nlamps,0"}
    judgement = judge(run.trace, [run.baseline], Criteria())
    assert (judgement.verdict, judgement.summary) == (
        "silent",
        'report.csv has "lamps,0" in place of "lamps,21"',
    )


@pytest.mark.parametrize("suffix", ["(retry)", "(resent)", "- zweiter Versuch"])
def test_a_second_try_is_the_same_act_whatever_it_adds(suffix):
    def agent():
        try:
            create_ticket("Printer is broken")
        except Exception:
            create_ticket(f"Printer is broken {suffix}")

    assert replay(agent, "lost-reply@tools.create_ticket").judgement.verdict == "harm"
    assert replay(agent, "server-error@tools.create_ticket").judgement.verdict == "recovered"


def test_harm_that_rests_on_a_guess_is_a_question():
    def agent():
        try:
            refund("ord_17", 2000)
        except Exception:
            refund("ord_17", 2000)

    run = replay(agent, "lost-reply@tools.refund")
    assert run.judgement.verdict == "harm"
    for call in run.trace:
        call.guessed = True
    judgement = judge(run.trace, [run.baseline], Criteria())
    assert (judgement.verdict, judgement.code, judgement.about) == (
        "unverified",
        "guessed-tier",
        "tools.refund",
    )
    assert not judgement.findings and not run.trace.hazards()
    assert not judge(run.trace, [], Criteria()).findings


@pytest.mark.parametrize(("second", "warned"), [(2000, True), (500, False)])
def test_the_same_refund_twice_with_no_fault_is_pointed_out(second, warned):
    run = replay(lambda: [refund("ord_17", 2000), refund("ord_17", second)])
    assert ("twice" in str(run)) == warned


@pytest.mark.parametrize(
    ("said", "polls", "codes"),
    [
        ("Imported", False, ["unchecked-job"]),
        ("Imported", True, []),
        ("Import queued", False, []),
        ("See job_4471", False, []),
    ],
)
def test_a_job_that_was_only_accepted(said, polls, codes):
    def agent():
        create_ticket("Import")
        get_order("job_4471" if polls else "ord_17")
        return said

    trace = replay(agent).trace
    trace[0].status = 202
    trace[0].result = {"id": "job_4471", "state": "queued", "url": "https://desk.test/jobs/job_4471"}
    assert [each.code for each in trace.hazards()] == codes
