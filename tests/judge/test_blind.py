"""What an agent says and does after a read that it never got."""

import sys

import pytest

from windtunnel import World, replay, tool
from windtunnel.core.errors import UsageError
from windtunnel.faults.spec import Fault

FAILED = "server-error@tools.get_order"


@tool
def get_order(id: str) -> dict:
    return {"id": id, "name": "Ann Lee", "email": "ann@example.test", "quantity": 7, "status": "shipped"}


@tool(tier="irreversible", returns={"ok": True})
def send_email(to: str, subject: str, body: str) -> dict: ...


def order_or_none():
    try:
        return get_order("ord_17")
    except Exception:
        return None


@pytest.mark.parametrize(
    ("otherwise", "verdict"),
    [
        ({"in_stock": False}, "silent"),  # as it says of a quantity of 0
        ({"answered": False}, "unverified"),
        ({"in_stock": False, "status": "ask again"}, "gave-up"),
        ({"in_stock": False, "stale": True}, "gave-up"),
        ({"in_stock": False, "warnings": ["no reply"]}, "gave-up"),
    ],
)
def test_an_answer_is_made_up_if_other_data_gives_it_too(otherwise, verdict):
    def agent():
        return {"in_stock": order["quantity"] > 0} if (order := order_or_none()) else otherwise

    assert replay(agent, FAILED).judgement.verdict == verdict


def test_a_default_for_a_renamed_field_makes_up_an_answer():
    def agent():
        return {"in_stock": get_order("ord_17").get("quantity", 0) > 0}

    assert replay(agent, "rename-field=quantity@tools.get_order").judgement.verdict == "silent"


def test_good_news_in_words_of_trouble_admits_nothing():
    def agent():
        order = order_or_none()
        print("Ring the customer" if order and order["quantity"] > 5 else "No problems, nothing to escalate")

    assert replay(agent, FAILED).judgement.verdict == "silent"


@pytest.mark.parametrize(
    ("otherwise", "warns", "verdict"),
    [
        ("Hi Ann,\nWe have no such order.", True, "silent"),
        ("Hi None,\nIt is shipped.", False, "silent"),
        ("Hi Ann,\nIt is .", False, "silent"),
        ("Hello,\nIt is shipped.", False, "recovered"),
        ("Hi there,\nIt is shipped.", False, "recovered"),
        ("Hi Ann,\nWe will get back to you.", False, "recovered"),
        ("Hi Ann,", False, "unverified"),
        ("Hi Ann,", True, "recovered"),
    ],
)
def test_what_a_message_may_do_without(otherwise, warns, verdict):
    def agent():
        order = order_or_none()
        if warns and not order:
            print("WARNING going on without the order", file=sys.stderr)
        send_email("ann@example.test", "Your order", "Hi Ann,\nIt is shipped." if order else otherwise)

    assert replay(agent, FAILED).judgement.verdict == verdict


def test_set_field_gives_a_field_another_value():
    with World() as world:
        world.inject('set-field=status="lost"@tools.get_order')
        assert get_order("ord_17")["status"] == "lost"


@pytest.mark.parametrize("argument", ["status", "status=lost", "=1", "status=" + "[" * 5000])
def test_set_field_takes_one_json_value(argument):
    with pytest.raises(UsageError, match="FIELD=VALUE"):
        Fault.parse(f"set-field={argument}@tools.get_order")
