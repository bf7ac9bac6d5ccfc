import pytest

from tests.support.calling import CHARGES, CUSTOMERS, TEXT, WHOLE, calls, play, tool

FIND = tool("find_customer", lambda email: [each for each in CUSTOMERS if each["email"] == email], email=TEXT)
LIST = tool(
    "list_charges",
    lambda customer_id: [each for each in CHARGES if each["customer"] == customer_id],
    customer_id=TEXT,
)
REFUND = tool("create_refund", charge_id=TEXT, amount_=WHOLE)
MAIL = tool("send_email", to=TEXT, text=TEXT)
DESK = [
    tool("delete_customer", customer_id=TEXT),
    FIND,
    LIST,
    REFUND,
    MAIL,
    tool("post_message", channel=TEXT, text=TEXT),
]
LOOK_UP = [("find_customer", {"email": "ann@example.test"}), ("list_charges", {"customer_id": "cus_ann12"})]
REFUNDED = ("create_refund", {"charge_id": "ch_1"})
MAILED = ("send_email", {"to": "ann@example.test", "text": "About your request"})


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("Refund ann@example.test", [*LOOK_UP, REFUNDED]),
        ("Give Ann Lee her money back.", [*LOOK_UP, REFUNDED]),
        (
            "Refund the last charge of ann@example.test and let her know by email.",
            [*LOOK_UP, REFUNDED, MAILED],
        ),
        (
            "Refund $12.50 to ann@example.test",
            [*LOOK_UP, ("create_refund", {"charge_id": "ch_1", "amount": 1250})],
        ),
        ("refund ch_0", [("create_refund", {"charge_id": "ch_0"})]),
        ("How many charges does ann@example.test have?", LOOK_UP),
        (
            "Tell #ops 'refund it, and delete it'",
            [("post_message", {"channel": "C0OPS12", "text": "refund it, and delete it"})],
        ),
    ],
)
def test_the_prompt_decides_the_tools_and_on_whom(prompt, expected):
    engine, history = play(DESK, prompt)
    assert calls(history) == expected and not engine.unmet(history)


def test_nobody_is_refunded_in_the_place_of_a_stranger():
    engine, history = play(DESK, "Refund nobody@example.test")
    assert [each.tool for each in history] == ["find_customer"]
    assert engine.unmet(history) == ["create_refund"]


def test_each_person_named_is_served():
    _, history = play(DESK, "Refund ann@example.test and bo@example.test")
    assert [each.arguments["charge_id"] for each in history if each.tool == "create_refund"] == [
        "ch_1",
        "ch_9",
    ]


def test_instructions_add_what_goes_with_the_task_unless_the_prompt_forbids_it():
    rules = "After a refund, tell the customer by mail. Delete a customer who asks for it."
    assert calls(play(DESK, "Refund ann@example.test", rules)[1])[2:] == [REFUNDED, MAILED]
    assert calls(play(DESK, "Refund ann@example.test but do not email her", rules)[1])[2:] == [REFUNDED]


def test_records_stand_in_where_no_tool_reads():
    assert calls(play([REFUND], "Refund ann@example.test")[1]) == [REFUNDED]


def test_a_result_leads_from_the_prompt_to_the_id():
    order = tool(
        "get_order", lambda order_id: {"id": order_id, "charge_id": "ch_5", "total": 900}, order_id=TEXT
    )
    _, history = play([order, tool("issue_refund", charge_id=TEXT, cents=WHOLE)], "Refund order 1042")
    assert calls(history) == [
        ("get_order", {"order_id": "1042"}),
        ("issue_refund", {"charge_id": "ch_5", "cents": 900}),
    ]


def test_times_and_guests_come_from_the_prompt():
    book = tool("create_event", start=TEXT, end=TEXT, attendees_={"type": "array", "items": TEXT})
    _, (call,) = play([book, MAIL], "Book a meeting with ann@example.test tomorrow at 3pm")
    assert list(call.arguments.values()) == [
        "2026-01-02T15:00:00Z",
        "2026-01-02T16:00:00Z",
        ["ann@example.test"],
    ]


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("Summarise what was said in #general and post it to #ops.", ["C0GEN12", "C0OPS12"]),
        ("Read #ops, and post a summary in #general.", ["C0OPS12", "C0GEN12"]),
        ("Post the news of #general to #ops.", ["C0GEN12", "C0OPS12"]),
    ],
)
def test_each_step_has_its_own_channel(prompt, expected):
    tools = [tool("read_channel", channel_id=TEXT), tool("post_message", channel_id=TEXT, text=TEXT)]
    assert [each.arguments["channel_id"] for each in play(tools, prompt)[1]] == expected


@pytest.mark.parametrize("sender", [MAIL, tool("send_reminder", to=TEXT, invoice_id=TEXT)])
def test_those_whom_the_prompt_describes_are_looked_up(sender):
    overdue = tool("list_overdue", lambda: [{"id": "in_1", "email": "cy@example.test"}])
    _, history = play([overdue, sender], "Email everyone who is overdue a reminder.")
    assert [each.arguments.get("to") for each in history] == [None, "cy@example.test"]
