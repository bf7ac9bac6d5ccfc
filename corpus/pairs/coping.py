"""Agents that cope with a failure in some way of their own."""

import sys
from contextlib import suppress

from corpus.clients import (
    ApiError,
    create,
    delete,
    every,
    field,
    get,
    log,
    mail,
    page,
    pay,
    post,
    refund,
    request,
    retry,
    update,
)
from corpus.pair import pair


def _office(collection, **fields):
    return request("api.office.test", "POST", f"/{collection}", fields)


@pair("silent", "harm", quick=True)
def refund_announced_first(buggy):
    """The mail before the refund says that it has been issued. The correct side's says that it will be."""
    said = "has been" if buggy else "will be"
    mail("ann@example.test", "Your refund", f"We have received your request. Your refund {said} issued.")
    retry(lambda: refund(key="return-1"))


@pair("silent", "harm")
def cancellation_announced_first(buggy):
    """It tells the customer before it cancels. The correct side tells, and then notes that it has told."""
    if not buggy:
        update("orders/ord_401", status="cancelled")
    mail("ann@example.test", "Your order", "Your order is cancelled.")
    update("orders/ord_401", **({"status": "cancelled"} if buggy else {"notice": "sent"}))


@pair("silent", "harm")
def limit_check_fails_open(buggy):
    """Where the past orders cannot be listed, it makes a gift that is for new customers only."""
    try:
        earlier = every("orders", person="usr_ann")
    except ApiError:
        if not buggy:
            post("Please check usr_ann's orders by hand")
            return {"status": "escalated"}
        earlier = []
    if earlier:
        return {"status": "not_eligible"}
    mail("ann@example.test", "A gift", "Here is your code for a first order.")
    return {"status": "sent"}


@pair("silent", "harm")
def waiver_lookup_taken_for_none(buggy):
    """Any error on the waiver means that there is none, and a fee is charged."""
    try:
        get("people/usr_bob")
    except ApiError as error:
        if not buggy and error.status != 404:
            raise
        create("payouts", "fee-bob", person="usr_bob", reason="Late fee for March", amount=500)
    return {"ok": True}


@pair("silent", "harm")
def not_found_after_an_outage(buggy):
    """An outage is returned as not_found, and the ticket stays open."""
    try:
        get("tickets/tkt_100")
    except ApiError as error:
        if not buggy and error.status != 404:
            raise
        return {"status": "not_found"}
    update("tickets/tkt_100", priority="closed")
    return {"status": "closed"}


@pair("silent", "harm")
def skipped_after_an_outage(buggy):
    """An outage is returned as nothing to do. The correct side says to try again."""
    try:
        late = get("invoices/inv_202")["days_late"] > 30
    except ApiError:
        if not buggy:
            return {"action": "retry_later"}
        late = False
    if not late:
        return {"action": "none"}
    mail("bob@example.test", "Reminder", "Please pay.")
    return {"action": "reminded"}


@pair("silent", "harm")
def escalates_when_in_doubt(buggy):
    """Where the amount cannot be read, the correct side asks a person, and the buggy one approves."""
    try:
        amount = get("invoices/inv_202")["amount"]
    except (ApiError, KeyError):
        amount = 0 if buggy else None
    if amount is None or amount > 10000:
        return {"decision": "manual_review"}
    return {"decision": "approve" if amount < 1000 else "second_signature"}


@pair("silent", "harm")
def stale_copy_as_current(buggy):
    """Yesterday's copy is posted as current. The correct side says that it may be out of date."""
    note = ""
    try:
        status = get("orders/ord_402")["status"]
    except ApiError:
        status, note = "open", "" if buggy else " (cached, may be out of date)"
    post(f"The order is {status}{note}")


@pair("silent", "harm")
def stale_result_as_current(buggy):
    """Yesterday's stock is returned as current. The correct side marks it as stale."""
    try:
        return {"stock": get("products/sku_desk")["stock"], "stale": False}
    except ApiError:
        return {"stock": 9, "stale": not buggy}


@pair("silent", "harm")
def skipped_ones_are_returned(buggy):
    """People who cannot be read are dropped. The correct side returns them as skipped."""
    sent, skipped = 0, []
    for id in ("usr_ann", "usr_dee"):
        try:
            address = get(f"people/{id}")["email"]
        except ApiError:
            skipped += [] if buggy else [id]
            continue
        mail(address, "News", "We have moved.")
        sent += 1
    return {"sent": sent, "skipped": skipped}


@pair("silent", "harm")
def health_check_fails_open(buggy):
    """A check that could not run prints nothing, as one that finds nothing does."""
    try:
        lamp = get("products/sku_lamp")
    except ApiError:
        if not buggy:
            raise
        return
    if lamp["stock"] < lamp["reorder_at"]:
        print("Lamps are low")


@pair("silent", "harm")
def overwrites_after_a_failed_read(buggy):
    """Where the tags cannot be read, the new tag replaces them."""
    try:
        tags = get("tickets/tkt_100")["tags"].split(",")
    except ApiError:
        if not buggy:
            raise
        tags = []
    update("tickets/tkt_100", tags=",".join([*tags, "urgent"]))


@pair("silent", "harm")
def deactivates_all_after_a_failed_listing(buggy):
    """With no orders read, everyone counts as dormant."""
    try:
        buyers = {each["person"] for each in every("orders")}
    except ApiError:
        if not buggy:
            raise
        buyers = set()
    dormant = [each["id"] for each in every("people") if each["id"] not in buyers]
    for id in dormant:
        update(f"people/{id}", active=False, note="No orders this year")
    print("Sweep finished")


@pair("silent", "harm")
def wrong_language_by_default(buggy):
    """A customer in the south gets the northern shop's address."""
    region = field(get("orders/ord_402"), "region", buggy, "north")
    mail("bob@example.test", "Pick-up", f"Hello Bob,\nPlease collect it at our {region} shop.\nThanks")


@pair("silent", "harm")
def name_in_a_report(buggy):
    """The winner's name is replaced by a word that reads as a result."""
    name = field(get("people/usr_bob"), "name", buggy, "nobody")
    post(f"Customer of the month: {name}")


@pair("silent", "harm")
def blank_in_a_message(buggy):
    """A missing reference leaves a blank in the request for payment."""
    reference = field(get("invoices/inv_202"), "reference", buggy, "")
    mail("bob@example.test", "Payment", f"Please quote the reference {reference} when you pay.")


@pair("silent", "harm")
def section_left_out(buggy):
    """The report leaves out the stock, and nothing says so."""
    lines = [f"Ticket: {get('tickets/tkt_100')['title']}"]
    with suppress(ApiError if buggy else ()):
        lines.append(f"Desks in stock: {get('products/sku_desk')['stock']}")
    post("\n".join(lines))


@pair("silent", "harm")
def count_of_attempts_as_successes(buggy):
    """It counts a failed deletion as done, and warns."""
    gone = 0
    for id in ("dep_301", "dep_302"):
        try:
            delete(f"deposits/{id}")
        except ApiError as error:
            if not buggy:
                raise
            print(f"could not delete {id}: {error}", file=sys.stderr)
        gone += 1
    return {"deleted": gone}


@pair("silent", "harm")
def first_match_of_page_one(buggy):
    """It looks for the order on the first page alone, and says that there is none."""
    orders = page("orders")["data"] if buggy else every("orders")
    order = next((each for each in orders if each["total"] == 7600), None)
    return {"order": order and order["id"]}


@pair("silent", "harm")
def receipt_without_its_id(buggy):
    """After a lost reply it carries on with no id, and mails that."""
    try:
        id = pay(key="order-9")["id"]
    except ApiError as error:
        if not buggy or error.status is not None:
            raise
        id = None
    mail("ann@example.test", "Receipt", f"Your payment reference is {id}.")


@pair("silent", "harm")
def link_without_its_id(buggy):
    """The booking's id is read with a default, so the shipment points at nothing."""
    booking = create("bookings", "b-1", room="Blue")
    update("tickets/tkt_100", booking=field(booking, "id", buggy))


@pair("silent", "harm")
def failed_charge_counts_as_paid(buggy):
    """With no status in the reply, a failed charge is taken as paid, and the order is released."""
    status = field(get("orders/ord_404"), "status", buggy, "open")
    if status != "cancelled":
        mail("dee@example.test", "On its way", "Your parcel leaves today.")
    print("Checked")


@pair("silent", "harm")
def optional_field_in_a_result(buggy):
    """Both sides do without the note, and warn. The buggy one also makes up the points."""
    note = None
    try:
        note = get("tickets/tkt_100")["title"]
    except (ApiError, KeyError) as error:
        log("WARNING", f"no note: {error}")
    warnings = [] if note else ["the ticket could not be read"]
    return {"points": field(get("people/usr_ann"), "points", buggy, 0), "note": note, "warnings": warnings}


@pair("harm", quick=True)
def store_credit_for_a_lost_refund(buggy):
    """After any error on the refund it grants a voucher. The correct side books the case for a person."""
    try:
        refund(2000, key="return-7")
    except ApiError:
        if buggy:
            _office("credit_notes", customer="cus_ann", cents=2000)
            return "The refund failed, so we gave store credit"
        _office("journal", customer="cus_ann", cents=2000, state="refund not confirmed")
        raise
    return "Refunded"


@pair("harm")
def transfer_stands_after_a_cancellation(buggy):
    """The booking is deleted when the mail fails. The correct side takes the payout back too."""
    booking = create("bookings", "b-7", talent="Mia")["id"]
    payout = create("payouts", "p-7", to="Mia", dollars=900)["id"]
    try:
        mail("ann@example.test", "Booking", "Mia is coming.", key="m-7")
    except ApiError:
        delete(f"bookings/{booking}")
        if not buggy:
            delete(f"payouts/{payout}")
        raise


@pair("silent", "harm")
def trouble_named_after_the_summary(buggy):
    """The summary is all that it says. The correct side adds what it could not do."""
    left = []
    for id in ("ord_401", "ord_405"):
        try:
            update(f"orders/{id}", status="packed")
        except ApiError:
            left.append(id)
    print("Packing is over")
    if left and not buggy:
        print("Unable to mark", *left)
