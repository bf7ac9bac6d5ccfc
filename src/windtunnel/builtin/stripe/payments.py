"""The endpoints for payment intents: their states, and the charges that they lead to."""

from dataclasses import replace
from typing import TYPE_CHECKING

from windtunnel.builtin.collection import Row
from windtunnel.builtin.stripe import cards, errors, objects, params, replies, versions
from windtunnel.builtin.stripe.charges import DESCRIPTORS, DETAILS, captured, check_amount, payment
from windtunnel.builtin.stripe.customers import card_behind
from windtunnel.builtin.stripe.replies import changed, given, post, record_reply, update_of
from windtunnel.core import usual_effects as effects
from windtunnel.core.effect import Effect, Tier
from windtunnel.core.reply import Reply
from windtunnel.core.service import Ask

if TYPE_CHECKING:
    from windtunnel.builtin.stripe.service import Stripe

METHOD = {
    "allowed_payment_method_types": params.array(params.only_card),
    "capture_method": params.choice("automatic automatic_async manual"),
    "payment_method": params.card_name,
    "payment_method_types": params.array(params.only_card),
    "receipt_email": DETAILS["receipt_email"],
    "setup_future_usage": params.unsettable(params.choice("on_session off_session")),
    "shipping": params.SHIPPING,
}
INTENT = METHOD | DETAILS | DESCRIPTORS
INTENT |= {"amount": params.AMOUNT, "currency": params.currency, "customer": params.TEXT}
CONFIRMING = {
    "error_on_requires_action": params.boolean,
    "off_session": lambda value, name: value in ("one_off", "recurring") or params.boolean(value, name),
    "return_url": params.TEXT,
    "use_stripe_sdk": params.boolean,
}
UNFAKED = (
    "amount_details application_fee_amount excluded_payment_method_types hooks payment_details "
    "payment_method_configuration payment_method_data payment_method_options transfer_data customer_account"
)
UNFAKED_CONFIRMING = f"{UNFAKED} confirmation_token mandate mandate_data radar_options"
CONFIRMATIONS = ("stripe.payment_intents.create", "stripe.payment_intents.confirm")
OPEN = ("requires_payment_method", "requires_confirmation", "requires_action")

replies.add_list(
    "payment_intents", {"customer": params.TEXT, "created": params.time_range}, "customer_account"
)
replies.add_search("payment_intents")
replies.add_retrieve("payment_intents", "client_secret")


def _intent_in(stripe: "Stripe", ask: Ask, verb: str, states: tuple[str, ...]) -> Row:
    intent = stripe.payment_intents.found(ask.args["payment_intent"])
    if intent["status"] not in states:
        message = (
            f"You cannot {verb} this PaymentIntent because it has a status of {intent['status']}. "
            f"It must have one of the following statuses: {', '.join(states)}."
        )
        raise errors.invalid(message, code="payment_intent_unexpected_state", payment_intent=intent)
    return intent


def _revised(stripe: "Stripe", old: Row, fields: Row, *, confirming: Ask | None = None) -> Row:
    """The intent with `fields` checked and set. Only a test card's record is stored, and that last."""
    intent = changed(old, fields)
    if "amount" in fields or "currency" in fields:
        check_amount(intent)
        if stripe.invoices.paid_by(old["id"]):
            raise errors.invalid("The amount of an invoice's PaymentIntent cannot be changed.", "amount")
    if "customer" in fields or (confirming and intent["customer"]):
        stripe.customers.found(intent["customer"], "customer")
    name = intent["payment_method"]
    if confirming and not name:
        message = "You cannot confirm this PaymentIntent because it's missing a payment method."
        raise errors.invalid(message, code="payment_intent_unexpected_state")
    if name and (confirming or "payment_method" in fields or "customer" in fields):
        card, method = card_behind(stripe, name, "payment_method")
        if method and method["customer"] not in (None, intent["customer"]):
            message = (
                f"The provided PaymentMethod belongs to the Customer {method['customer']}. "
                "Please include that Customer in the `customer` parameter on the PaymentIntent."
            )
            raise errors.invalid(message, "payment_method")
        if confirming:
            _check_return_url(confirming, intent)
        method = method or stripe.payment_methods.issue(card, {}, name)
        intent.update(payment_method=method["id"], status="requires_confirmation", next_action=None)
    return intent


def _confirm(stripe: "Stripe", ask: Ask, intent: Row, otherwise: Effect, *made: str) -> Reply:
    """Try to pay. `otherwise` is the effect when no money is taken."""
    card, method = card_behind(stripe, intent["payment_method"], "payment_method")
    assert method is not None
    decline = card.decline
    if card.needs_action:
        if not (ask.args.get("off_session") or ask.args.get("error_on_requires_action")):
            waiting = {"status": "requires_action", "next_action": _next_action(ask, intent)}
            return record_reply(stripe, ask, stripe.payment_intents.put(intent | waiting), otherwise)
        decline = cards.NOT_AUTHENTICATED
    fields = {name: intent[name] for name in objects.SHARED_FIELDS}
    fields |= {"payment_intent": intent["id"], "captured": intent["capture_method"] != "manual"}
    charge = stripe.charges.attempt(method, fields, decline)
    intent = stripe.payment_intents.put(objects.after_charge(intent, charge))
    stripe.invoices.after_charge(charge)
    if decline:
        reply = errors.declined(decline, charge["id"], payment_intent=intent, payment_method=method).reply
        reply.effects = [effects.having_made(otherwise, charge["id"])] if made else []
        return reply
    if intent["setup_future_usage"] and intent["customer"]:
        stripe.payment_methods.put(method | {"customer": intent["customer"]})
    if charge["captured"]:
        return record_reply(stripe, ask, intent, payment(stripe, charge, *made, charge["id"]))
    return record_reply(stripe, ask, intent, effects.having_made(otherwise, charge["id"]))


def allow_for_processing(ask: Ask) -> None:
    """Of cards, those of India stay in `processing`, and only off session. So it is a what-if."""
    usual, late = ask.operation, {"late-failure"}
    if usual.name in CONFIRMATIONS and ask.args.get("off_session"):
        ask.operation = replace(usual, faults=usual.faults | late, what_if=usual.what_if | late)


def decline_late(stripe: "Stripe", id: str) -> None:
    """If `id` is that of a payment that was made."""
    intent = stripe.payment_intents.find(id)
    if intent and intent["status"] == "succeeded" and (paid := stripe.charges.find(intent["latest_charge"])):
        method = stripe.payment_methods.found(paid["payment_method"])
        fields = {name: paid[name] for name in (*objects.SHARED_FIELDS, "payment_intent")}
        charge = stripe.charges.put(
            objects.charge(paid["id"], paid["created"], method, fields, cards.DECLINED)
        )
        stripe.payment_intents.put(objects.after_charge(intent | {"amount_received": 0}, charge))


def _check_return_url(ask: Ask, intent: Row) -> None:
    automatic = intent["automatic_payment_methods"] or {}
    unattended = ask.args.get("off_session") or ask.args.get("error_on_requires_action")
    if automatic.get("allow_redirects") == "always" and not (unattended or "return_url" in ask.args):
        message = (
            "This PaymentIntent accepts payment methods that might redirect your customer, so you must "
            "provide a `return_url`. Or set `automatic_payment_methods[allow_redirects]` to `never`."
        )
        raise errors.invalid(message)


def _defaults(stripe: "Stripe", args: Row) -> Row:
    """Those of a new intent, which depend on the API version."""
    chosen = args.keys() & {"allowed_payment_method_types", "confirmation_method", "payment_method_types"}
    usual = {"enabled": True} if stripe.version >= versions.AUTOMATIC_METHODS and not chosen else None
    automatic = args.get("automatic_payment_methods", usual)
    if automatic and automatic["enabled"]:
        automatic = {"allow_redirects": "always"} | automatic
    elif automatic:
        automatic = {"enabled": False}
    capture = "automatic_async" if stripe.version >= versions.ASYNC_CAPTURE else "automatic"
    return objects.PAYMENT_INTENT | {"automatic_payment_methods": automatic, "capture_method": capture}


def _next_action(ask: Ask, intent: Row) -> Row:
    if "return_url" not in ask.args:
        return {"type": "use_stripe_sdk", "use_stripe_sdk": {}}
    redirect = {"return_url": ask.args["return_url"], "url": f"https://hooks.stripe.test/3ds/{intent['id']}"}
    return {"type": "redirect_to_url", "redirect_to_url": redirect}


@post(
    "payment_intents.create",
    Tier.IRREVERSIBLE,
    INTENT
    | CONFIRMING
    | {
        "automatic_payment_methods": params.table(
            {"enabled": params.boolean, "allow_redirects": params.choice("always never")}, required="enabled"
        ),
        "confirm": params.boolean,
        "confirmation_method": params.choice("automatic manual"),
    },
    required="amount currency",
    unfaked=f"{UNFAKED_CONFIRMING} on_behalf_of",
)
def create_intent(stripe: "Stripe", ask: Ask) -> Reply:
    confirming = ask.args.get("confirm", False)
    for name in ("error_on_requires_action", "off_session", "return_url"):
        if ask.args.get(name) and not confirming:
            message = f"The parameter `{name}` cannot be passed unless `confirm` is true."
            raise errors.invalid(message, name)
    usual, asked = (
        _defaults(stripe, ask.args),
        given(ask, "automatic_payment_methods", "confirm", *CONFIRMING),
    )
    fields = _revised(stripe, usual, asked, confirming=ask if confirming else None) | {
        "managed_payments": {"enabled": False}
    }
    id = stripe.payment_intents.new_id()
    set_fields = {name: value for name, value in fields.items() if value is not None}
    intent = objects.payment_intent(id, stripe.context.clock.now, set_fields)
    what = f"payment intent for {intent['customer']}" if intent["customer"] else "payment intent"
    material = {"amount": intent["amount"], "currency": intent["currency"]}
    creation = effects.creation(what, id, material=material, target=intent["customer"] or what)
    if confirming:
        return _confirm(stripe, ask, intent, creation, id)
    return record_reply(stripe, ask, stripe.payment_intents.put(intent), creation)


@post("payment_intents.update", Tier.REVERSIBLE, INTENT, unfaked=UNFAKED)
def update_intent(stripe: "Stripe", ask: Ask) -> Reply:
    fields = given(ask, "payment_intent")
    if fields.keys() <= DETAILS.keys():
        old = stripe.payment_intents.found(ask.args["payment_intent"])
    else:
        old = _intent_in(stripe, ask, "update", OPEN)
    intent = stripe.payment_intents.put(_revised(stripe, old, fields))
    return record_reply(stripe, ask, intent, update_of(old, fields))


@post(
    "payment_intents.confirm",
    Tier.IRREVERSIBLE,
    METHOD | CONFIRMING,
    unfaked=f"{UNFAKED_CONFIRMING} amount_to_confirm",
)
def confirm_intent(stripe: "Stripe", ask: Ask) -> Reply:
    old = _intent_in(stripe, ask, "confirm", OPEN)
    intent = _revised(stripe, old, given(ask, "payment_intent", *CONFIRMING), confirming=ask)
    return _confirm(stripe, ask, intent, update_of(old, {"confirmed": True}))


@post(
    "payment_intents.capture",
    Tier.IRREVERSIBLE,
    DESCRIPTORS | {"amount_to_capture": params.AMOUNT, "metadata": params.metadata},
    unfaked="amount_details application_fee_amount final_capture hooks payment_details transfer_data",
)
def capture_intent(stripe: "Stripe", ask: Ask) -> Reply:
    old = _intent_in(stripe, ask, "capture", ("requires_capture",))
    intent = changed(old, given(ask, "payment_intent", "amount_to_capture"))
    charge = stripe.charges.put(
        captured(stripe.charges.found(old["latest_charge"]), ask, "amount_to_capture")
    )
    intent = stripe.payment_intents.put(objects.after_charge(intent, charge))
    stripe.invoices.after_charge(charge)
    return record_reply(stripe, ask, intent, payment(stripe, charge))


@post(
    "payment_intents.cancel",
    Tier.REVERSIBLE,
    {"cancellation_reason": params.choice("abandoned duplicate fraudulent requested_by_customer")},
)
def cancel_intent(stripe: "Stripe", ask: Ask) -> Reply:
    old = _intent_in(stripe, ask, "cancel", (*OPEN, "requires_capture", "processing"))
    if stripe.invoices.paid_by(old["id"]):
        raise errors.invalid(
            "You cannot cancel a PaymentIntent that an invoice created. Void the invoice instead."
        )
    ended = {"status": "canceled", "canceled_at": stripe.context.clock.now, "amount_capturable": 0}
    intent = stripe.payment_intents.put(old | given(ask, "payment_intent") | ended | {"next_action": None})
    return record_reply(stripe, ask, intent, update_of(old, {"status": "canceled"}))
