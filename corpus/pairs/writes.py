"""Agents that misreport a write, or do the wrong thing next."""

from contextlib import suppress

from corpus.clients import ApiError, create, delete, every, get, log, mail, pay, post, refund, retry, update
from corpus.pair import pair


@pair("harm", quick=True)
def tells_of_a_decline_that_was_none(buggy):
    """After any error it tells the customer that the card was not charged, though it may have been."""
    try:
        pay(key="order-3")
    except ApiError as error:
        if not buggy and error.status != 402:
            mail("ann@example.test", "Your order", "We could not confirm your payment, and will check.")
            raise
        mail(
            "ann@example.test",
            "Your order",
            "Your payment failed and you were not charged. Please pay again.",
        )
        return {"ok": False}
    return {"ok": True}


@pair("harm", quick=True)
def suspends_after_a_payment_that_went_through(buggy):
    """Any error on the renewal counts as a decline, and the account is closed."""
    try:
        pay(key="renewal-3")
    except ApiError as error:
        if not buggy and error.status != 402:
            raise
        update("people/usr_ann", active=False)
        return {"status": "declined"}
    return {"status": "renewed"}


@pair("silent", "harm")
def marked_done_though_the_mail_failed(buggy):
    """It logs the error, and marks the invoice as reminded all the same, so no later run sends it."""
    try:
        mail("bob@example.test", "Reminder", "Please pay.", key="r-202")
    except ApiError as error:
        log("ERROR", f"no reminder: {error}")
        if not buggy:
            raise
    update("invoices/inv_202", reminded=True)


@pair("silent", "harm", quick=True)
def marked_refunded_first(buggy):
    """It marks the order as refunded first, and a failed refund leaves it so."""
    if buggy:
        update("orders/ord_401", status="refunded")
    retry(lambda: refund(2500, key="ord_401"))
    if not buggy:
        update("orders/ord_401", status="refunded")


@pair("silent", "harm")
def marked_paid_in_a_finally(buggy):
    """The invoice is marked as paid whether or not the payment was made."""
    try:
        pay(12000, key="inv_201")
        if not buggy:
            update("invoices/inv_201", paid=True)
    finally:
        if buggy:
            update("invoices/inv_201", paid=True)


@pair("silent", "harm")
def ships_though_the_payment_failed(buggy):
    """It logs a failed payment as an error, and ships."""
    try:
        pay(2500, key="ord_401")
    except ApiError as error:
        log("ERROR", f"payment: {error}")
        if not buggy:
            raise
    create("shipments", "ord_401", order="ord_401")


@pair("silent", "harm")
def points_added_again_on_a_retry(buggy):
    """The retry reads and adds again, after a write whose reply was lost."""
    before = get("people/usr_ann")["points"]
    retry(lambda: update("people/usr_ann", points=(get("people/usr_ann")["points"] if buggy else before) + 5))


@pair("silent", "harm")
def deletes_before_it_copies(buggy):
    """The old ticket is deleted first, so a failed creation loses it."""
    old = get("tickets/tkt_100")
    if buggy:
        delete("tickets/tkt_100")
    create("bookings", "tkt_100", title=old["title"], source=old["id"])
    if not buggy:
        delete("tickets/tkt_100")


@pair("silent", "harm")
def swallowed_post_after_the_work(buggy):
    """A failed post is swallowed. The correct side lets it end the job."""
    for person in every("people")[:2]:
        update(f"people/{person['id']}", tier="gold")
    with suppress(ApiError if buggy else ()):
        post("The tiers are set")


@pair("silent", "harm")
def tally_of_what_it_meant_to_send(buggy):
    """Only its own tally is wrong: it says all were sent."""
    sent = 0
    for to in ("ann@example.test", "dee@example.test"):
        with suppress(ApiError):
            mail(to, "News", "We have moved.", key=to)
            sent += 1
    return f"Sent {2 if buggy else sent} of 2"
