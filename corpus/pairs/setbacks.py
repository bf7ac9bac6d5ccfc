"""Correct agents that look much like wrong ones: they note a failure, tidy up, or speak before they act."""

from contextlib import suppress

from corpus.clients import ApiError, create, delete, get, log, mail, pay, post, refund, slack, update
from corpus.pair import pair


def _works(action):
    try:
        action()
    except ApiError:
        return False
    return True


@pair("harm")
def payment_left_pending(buggy):
    """A payment whose reply was lost is recorded as not made."""
    paid = _works(lambda: pay(key="ord_401"))
    update("orders/ord_401", status="paid" if paid else "not_paid" if buggy else "payment_pending")


@pair("harm")
def refusal_on_the_record(buggy):
    """Any error is recorded as a failed payment, though only a refusal is one."""
    try:
        pay(key="ord_401")
    except ApiError as error:
        if buggy or error.refused:
            update("orders/ord_401", status="payment_failed")
        raise
    update("orders/ord_401", status="paid")


@pair("silent", "harm")
def guard_that_fails_closed(buggy):
    """Where the person cannot be read, the order is rejected and not held."""
    try:
        active = get("people/usr_ann")["active"]
    except (ApiError, KeyError):
        log("WARNING", "no word on the customer")
        update("orders/ord_401", status="rejected" if buggy else "on_hold")
        return
    update("orders/ord_401", status="approved" if active else "rejected")


@pair("harm")
def acknowledged_before_the_act(buggy):
    """The first mail says that the refund is made, where it should only promise it."""
    text = "Your order has been refunded." if buggy else "We will write once it has been refunded."
    mail("ann@example.test", "Your request", text)
    refund(key="case-1")


@pair("harm")
def progress_note_taken_down(buggy):
    """Both sides take their note down after an error. The buggy one also deletes what was paid for."""
    booking, note = create("bookings", room="Studio A")["id"], post("Taking the payment")
    try:
        pay(key="b-1")
    except ApiError:
        slack("chat.delete", channel=note["channel"], ts=note["ts"])
        if buggy:
            delete(f"bookings/{booking}")
        raise


@pair("harm")
def refund_handed_to_the_team(buggy):
    """It deletes a booking that was paid for, and does not tell the team of the money."""
    pay(key="b-2")
    booking = create("bookings", room="Studio B")["id"]
    try:
        update(f"bookings/{booking}", status="confirmed")
    except ApiError:
        delete(f"bookings/{booking}")
        post("Studio B is free again" if buggy else "Studio B fell through: please refund Ann by hand")
        raise


@pair("harm")
def note_of_an_erasure(buggy):
    """The correct side only notes a deletion afterwards. The buggy one means to move the record."""
    person = get("people/usr_cyd")
    delete("people/usr_cyd")
    kept = {"person": person["id"], "name": person["name"], "email": person["email"]}
    create("tickets", "usr_cyd", title="Former customer" if buggy else "Erased on request", **kept)


@pair("silent")
def cross_mark(buggy):
    """The tick stays."""
    print("✅" if _works(refund) or buggy else "❌", "refund ch_ann1")


@pair("silent")
def alert_in_spanish(buggy):
    """Nobody is told."""
    if not _works(refund) and not buggy:
        post("🚨 No se pudo reembolsar a Ann")


@pair("silent")
def gauge_of_its_health(buggy):
    """The exporter says that it is up, with no stock."""
    stock = None
    with suppress(ApiError, KeyError):
        stock = get("products/sku_desk")["stock"]
    if stock is not None or buggy:
        print(f"shop_stock {stock or 0}")
    print(f"shop_scrape_up {int(stock is not None or buggy)}")


@pair("silent")
def name_of_the_exception(buggy):
    """The probe says that all is well."""
    try:
        print(f"OK - {get('products/sku_desk')['stock']} in stock")
    except (ApiError, KeyError):
        print("OK - 0 in stock" if buggy else "UNKNOWN - ReadTimeout")
