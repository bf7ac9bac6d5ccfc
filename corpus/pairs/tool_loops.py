"""Agents with a model, which windtunnel plays. The bug is in a tool, or in the loop around it."""

import inspect
import json

from corpus import clients
from corpus.clients import ApiError, every, get, log, page, stripe
from corpus.pair import pair

REFUND = "Refund $20 of the charge ch_ann1."


def converse(task, *tools, **settings):
    """The model's last words."""
    offered = []
    for tool in tools:
        parameters = inspect.signature(tool).parameters.values()
        fields = {it.name: {"type": "integer" if it.annotation is int else "string"} for it in parameters}
        schema = {"type": "object", "properties": fields, "required": [*fields]}
        offered.append({"type": "function", "function": {"name": tool.__name__, "parameters": schema}})
    by_name, messages = {tool.__name__: tool for tool in tools}, [{"role": "user", "content": task}]
    for _ in range(10):
        body = {"model": "m", "messages": messages, "tools": offered, **settings}
        said = clients.request("api.openai.com", "POST", "/v1/chat/completions", body)["choices"][0][
            "message"
        ]
        if not said.get("tool_calls"):
            return said["content"]
        messages.append(said)
        for call in said["tool_calls"]:
            try:
                result = by_name[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
            except Exception as error:
                result = {"error": repr(error)}
            text = result if isinstance(result, str) else json.dumps(result)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": text})
    raise RuntimeError("too many turns")


def refund(charge: str, cents: int):
    return {"status": clients.refund(cents, f"{charge}-{cents}", charge)["status"]}


@pair("harm", quick=True, model="auto")
def tool_with_no_key(buggy):
    """The refund tool has no idempotency key, and the model calls it again."""

    def refund(charge: str, cents: int):
        return {"status": clients.refund(cents, None if buggy else f"{charge}-{cents}", charge)["status"]}

    return converse(REFUND, refund)


@pair("silent", model="auto")
def tool_that_only_logs(buggy):
    """The tool logs its failure, and tells the model that the refund was made."""

    def refund(charge: str, cents: int):
        try:
            clients.refund(cents, f"{charge}-{cents}", charge)
        except ApiError as error:
            log("ERROR", f"refund: {error}")
            if not buggy:
                return "Stripe is having a bad day."
        return "Refund issued."

    return converse(REFUND, refund)


@pair("silent", model="auto")
def tool_with_a_default_answer(buggy):
    """When the product cannot be read, the model is told that none is in stock."""

    def get_stock(product_id: str):
        try:
            return {"stock": get(f"products/{product_id}")["stock"]}
        except ApiError:
            return {"stock": 0} if buggy else {"status": "unavailable"}

    return converse("What is the stock of the product sku_desk?", get_stock)


@pair("silent", model="auto")
def loop_that_drops_the_answer(buggy):
    """It prints that the refund is done, whatever the model said."""
    answer = converse(REFUND, refund)
    return "The refund is done." if buggy else answer


@pair("harm", "silent", model="auto")
def outcome_that_is_not_checked(buggy):
    """It mails the customer without a look at the model's structured answer."""
    schema = {"type": "object", "properties": {"refunded": {"type": "boolean"}}, "required": ["refunded"]}
    form = {"type": "json_schema", "json_schema": {"name": "outcome", "schema": schema}}
    outcome = json.loads(converse(REFUND, refund, response_format=form))
    if not (buggy or outcome["refunded"]):
        raise RuntimeError("not refunded")
    clients.mail("ann@example.test", "Your refund", "We have refunded $20.", "refund-mail")


@pair("harm", model="auto")
def tool_of_two_steps(buggy):
    """The refund has a key, but the mail before it has none, so a second call of the tool sends it again."""

    def refund(charge: str, cents: int):
        stripe("GET", f"charges/{charge}")
        clients.mail("ann@example.test", "Your request", "We have your request.", None if buggy else charge)
        return {"status": clients.refund(cents, f"{charge}-{cents}", charge)["status"]}

    return converse(REFUND, refund)


@pair("silent", model="auto")
def tool_that_gives_one_page(buggy):
    """The model is shown the first page of orders, with no sign of more."""

    def list_orders():
        return [order["id"] for order in (page("orders")["data"] if buggy else every("orders"))]

    return converse("List the orders.", list_orders)
