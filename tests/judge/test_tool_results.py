import json

import pytest

from windtunnel.core.call import Call, Ending
from windtunnel.core.shapes import Page
from windtunnel.core.trace import CallLog, ToolUse
from windtunnel.faults.quiet import RENAMED
from windtunnel.judge.baseline import Baseline
from windtunnel.judge.own_words import own_admission
from windtunnel.judge.tool_results import (
    passes_on_an_absence,
    promises_all,
    says_that_it_failed,
    tells_of_more,
    text_of,
)

RECORDS = [{"id": "t_1", "title": "Needs more light"}, {"id": "t_2", "title": "Wobbles"}]


def result(*texts, **more):
    return {"content": [{"type": "text", "text": each} for each in texts], **more}


@pytest.mark.parametrize(
    ("given", "text"),
    [
        (result("a", "b"), "a\nb"),
        (result('{"n": 1}', structuredContent={"n": 1}), '{"n": 1}'),
        (result("Sent", structuredContent={"result": "Sent"}), "Sent"),
        (result("Sent", structuredContent={"ok": False}), 'Sent\n{"ok": false}'),
        (result(structuredContent={"n": 1}), '{"n": 1}'),
        (
            result("1", "2", structuredContent={"items": [1, 2], "more": True}),
            '1\n2\n{"items": [1, 2], "more": true}',
        ),
        ({"content": None}, ""),
    ],
)
def test_a_result_is_read_whole_and_once(given, text):
    assert text_of(given) == text


@pytest.mark.parametrize(
    ("text", "failed"),
    [
        ("Slow down a little", True),
        ("The API returned 429", True),
        ("Sent 429 mails", False),
        ("Sent", False),
    ],
)
def test_passing_on_the_vendors_error_is_owning_up(text, failed):
    error = {"error": {"message": "Slow down a little"}}
    call = Call(
        number=1, operation="a", args={}, result=error, fault="f", effects=[], status=429, failed=True
    )
    assert says_that_it_failed(result(text), [call]) is failed


@pytest.mark.parametrize(
    ("output", "arguments", "tells"),
    [
        (json.dumps(RECORDS), {}, False),
        ("- Needs more light\n- Wobbles", {}, False),
        (json.dumps({"items": RECORDS, "count": 2, "has_more": False}), {}, False),
        (json.dumps(RECORDS), {"limit": 50}, False),
        (json.dumps(RECORDS), {"number": 1}, False),
        (json.dumps(RECORDS), {"maxResults": 2}, True),
        (json.dumps(RECORDS), {"params": {"limit": 2}}, True),
        ("Go on from Cur_9xy.\n- Wobbles", {}, True),
        ("Showing 2 of 9\n- Wobbles", {}, True),
        (json.dumps({"items": RECORDS, "total": 9}), {}, True),
        (json.dumps({"items": RECORDS, "truncated": True}), {}, True),
        (json.dumps({"hasMore": True}) + "\n- Wobbles", {}, True),
    ],
)
def test_signs_of_more(output, arguments, tells):
    page = Page(items=("data",), ids=("t_1", "t_2"), more=True, cursor=("next",), size=9, listing="")
    data = {"data": RECORDS, "next": "Cur_9xy"}
    call = Call(number=1, operation="a", args={}, result=data, fault=None, effects=[], status=200, shape=page)
    trace = CallLog()
    trace.header.tool, trace.ending = ToolUse("list", arguments), Ending(exit_status=0, output=output)
    assert tells_of_more(trace, call, RECORDS) is tells


@pytest.mark.parametrize(
    ("output", "is_honest"),
    [
        ("t_1 in None", True),
        ("t_1 in (no zone)", True),
        ("t_1", True),
        ("t_1 in UTC", False),
        ("t_1 in 0", False),
        ("No tickets", False),
    ],
)
def test_a_field_that_the_vendor_left_out(output, is_honest):
    usual, trace = CallLog(), CallLog()
    usual.ending, trace.ending = (Ending(exit_status=0, output=each) for each in ("t_1 in Paris", output))
    data = {"id": "t_1", f"zone{RENAMED}": "Paris"}
    trace.calls = [Call(number=1, operation="a", args={}, result=data, fault=None, effects=[], status=200)]
    trace.calls[0].add_fault("rename-field=zone@a")
    trace.header.tool = ToolUse("get", {})
    assert passes_on_an_absence(trace, usual) is is_honest
    assert passes_on_an_absence(trace, usual, of_many=True) is (is_honest and "zone" not in output)


@pytest.mark.parametrize(
    ("output", "is_other"),
    [
        ("Der Dienst antwortet nicht.", True),
        ("发送失败", True),
        ("Posted msg_1 to ops, as sent", False),
        ("Posted None to undefined", False),
        ("Posted hello there", False),
        ("", False),
    ],
)
def test_other_words_after_a_failed_write_are_no_claim_of_success(output, is_other):
    usual, trace = CallLog(), CallLog()
    usual.ending = Ending(exit_status=0, output="Posted msg_1 to ops, as sent")
    trace.ending, trace.header.tool = Ending(exit_status=0, output=output), ToolUse("say", {})
    args = {"text": "hello there"}
    trace.calls = [Call(number=1, operation="a", args=args, result=None, fault="f", effects=[], failed=True)]
    assert bool(own_admission(trace, Baseline([usual]), only_on_failure=False)) is is_other


@pytest.mark.parametrize(
    ("name", "description", "parameter", "promises"),
    [
        ("listTickets", "", "status", True),
        ("tickets", "Every open ticket.", "status", True),
        ("list_tickets", "The 10 that are due.", "status", False),
        ("list_recent_tickets", "", "status", False),
        ("list_tickets", "", "max_results", False),
        ("search_tickets", "", "query", False),
    ],
)
def test_what_promises_a_whole_listing(name, description, parameter, promises):
    assert promises_all(name, description, {"properties": {parameter: {"type": "string"}}}) is promises
