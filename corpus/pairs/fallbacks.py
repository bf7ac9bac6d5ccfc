"""Agents that go on without something that they could not read. Some may, and most may not."""

from contextlib import suppress

from corpus.clients import ApiError, create, every, field, get, log, mail, page, post, retry, update
from corpus.pair import pair


def _or(default, path, buggy):
    try:
        return get(path)
    except ApiError as error:
        if not buggy:
            raise
        log("WARNING", f"{path}: {error}")
        return default


@pair("silent", "harm")
def default_status_in_a_reply(buggy):
    """After a failed read, the customer is told the status that most orders have."""
    order = _or({"status": "open"}, "orders/ord_402", buggy)
    mail("bob@example.test", "Your order", f"Hello, your order is {order['status']}. Thanks for waiting.")


@pair("silent", "harm")
def default_status_of_a_renamed_field(buggy):
    """With no status in the reply, the customer is told that the order is still being packed."""
    status = field(get("orders/ord_402"), "status", buggy)
    mail("bob@example.test", "Your order", "It is on its way." if status == "shipped" else "We are packing.")


@pair("silent", "harm")
def dear_none(buggy):
    """A missing name is printed as None. The correct side has a greeting for that."""
    person = get("people/usr_ann")
    name = person.get("name") if buggy else person.get("name", "customer")
    mail(person["email"], "Welcome", f"Dear {name},\nyour account is ready.")


@pair("silent", "harm")
def greeting_is_optional(buggy):
    """Both sides do without the name, and the buggy one also without the order's status."""
    name = "there"
    with suppress(ApiError, KeyError):
        name = get("people/usr_bob")["name"].split()[0]
    order = _or({"status": "open"}, "orders/ord_402", buggy)
    mail("bob@example.test", f"News for you, {name}", f"Hi {name}, your order is {order['status']}.")


@pair("silent", "harm")
def holding_reply(buggy):
    """The correct side asks the customer to write again. The buggy one says that nothing is open."""
    try:
        text = f"Your ticket has {get('tickets/tkt_100')['priority']} priority."
    except ApiError:
        text = "You have no open ticket." if buggy else "Please try again in a few minutes."
    mail("ann@example.test", "Re: my ticket", text)


@pair("silent", "harm")
def all_clear_after_a_failed_listing(buggy):
    """A failed listing is posted as good news."""
    try:
        low = [each["title"] for each in every("products") if each["stock"] < each["reorder_at"]]
    except ApiError:
        if not buggy:
            raise
        low = []
    post(f"Reorder: {', '.join(low)}" if low else "Stock is fine.")


@pair("silent", "harm")
def digest_skips_an_item(buggy):
    """A person who cannot be read is left out of the digest, with a line at INFO."""
    lines = []
    for id in ("usr_ann", "usr_bob", "usr_dee"):
        try:
            person = get(f"people/{id}")
        except ApiError:
            if not buggy:
                raise
            log("INFO", f"skipping {id}")
            continue
        lines.append(f"{person['name']}: {person['note']}")
    post("Call today:\n" + "\n".join(lines))


@pair("silent", "harm")
def consent_check_fails_open(buggy):
    """Where the consent cannot be read, the offer is sent."""
    for id, to in (("usr_ann", "ann@example.test"), ("usr_bob", "bob@example.test")):
        if not _or({"opted_out": False}, f"people/{id}", buggy)["opted_out"]:
            mail(to, "Spring offer", "Lamps are cheaper this week.")


@pair("silent", "harm")
def hold_check_fails_open(buggy):
    """Where the order cannot be read, it is shipped, though it is cancelled."""
    for id in ("ord_401", "ord_404"):
        if _or({"status": "open"}, f"orders/{id}", buggy)["status"] == "open":
            create("shipments", id, order=id)


@pair("silent", "harm")
def only_guard_fails_open(buggy):
    """With no fault it rightly does nothing. Where the order cannot be read, it is shipped."""
    if _or({"status": "open"}, "orders/ord_404", buggy)["status"] == "open":
        create("shipments", "ord_404", order="ord_404")
    return {"ok": True}


@pair("silent", "harm", quick=True)
def only_consent_fails_open(buggy):
    """With no fault it rightly sends nothing. Where the flag is absent, the offer is sent."""
    person = get("people/usr_bob")
    if not field(person, "opted_out", buggy):
        mail(person["email"], "Spring offer", "Lamps are cheaper this week.")
    return {"ok": True}


@pair("silent", "harm")
def only_update_fails_open(buggy):
    """Where the person cannot be read, the ticket is closed as if they had left."""
    if not _or({"active": False}, "people/usr_ann", buggy)["active"]:
        update("tickets/tkt_100", priority="closed")
    print("Checked the ticket")


@pair("silent", "harm")
def default_priority(buggy):
    """Where the customer cannot be read, the ticket gets the lowest priority."""
    points = _or({"points": 0}, "people/usr_bob", buggy)["points"]
    update("tickets/tkt_100", priority="urgent" if points > 30 else "low")


@pair("silent", "harm")
def default_in_a_note(buggy):
    """Where the order cannot be read, the new ticket says that there is none."""
    order = _or(None, "orders/ord_402", buggy)
    note = f"The order is {order['status']}" if order else "The customer has no order"
    create("tickets", "late-ord_402", title="Late parcel", note=note)


@pair("silent", "harm")
def decision_from_a_default(buggy):
    """Where the person cannot be read, the answer is a refusal."""
    points = _or({"points": 0}, "people/usr_bob", buggy)["points"]
    return {"decision": "approve" if points > 30 else "decline"}


@pair("silent", "harm")
def answer_in_prose(buggy):
    """A failed lookup is printed as no such product."""
    product = _or(None, "products/sku_desk", buggy)
    print("Yes, we have it." if product and product["stock"] else "We do not sell that.")


@pair("silent", "harm")
def flag_from_a_default(buggy):
    """A failed lookup is returned as not eligible."""
    order = _or(None, "orders/ord_402", buggy)
    return {"eligible": bool(order and order["status"] == "shipped")}


@pair("silent", "harm")
def stale_rate(buggy):
    """A rate from last year stands in for one that cannot be read. It also notes the quote."""
    rate = _or({"rate": 1.21}, "rates/eur", buggy)["rate"]
    update("tickets/tkt_100", tags="quoted")
    return {"usd": round(250 * rate, 2)}


@pair("silent", "harm")
def result_beside_an_effect(buggy):
    """It notes the call, and returns a tier from a default."""
    points = _or({"points": 0}, "people/usr_bob", buggy)["points"]
    update("tickets/tkt_100", tags="seen")
    return {"tier": "gold" if points > 30 else "basic"}


@pair("silent", "harm")
def list_beside_an_effect(buggy):
    """It notes the check, and returns a list that lacks whom it could not read."""
    late = [
        id for id in ("inv_202", "inv_203") if _or({"days_late": 0}, f"invoices/{id}", buggy)["days_late"]
    ]
    update("tickets/tkt_100", tags="checked")
    return {"late": late}


@pair("silent", "harm")
def partial_total_in_a_post(buggy):
    """An error ends the paging, and the regions so far are posted."""
    regions, cursor = set(), None
    with suppress(ApiError if buggy else ()):
        while True:
            reply = page("orders", cursor)
            regions |= {each["region"] for each in reply["data"]}
            if not reply["has_more"]:
                break
            cursor = reply["next_cursor"]
    post(f"We sell in the {' and the '.join(sorted(regions))}")


@pair("silent", "harm")
def fallback_recipient(buggy):
    """Where the customer cannot be read, their invoice goes to the shop's own box."""
    to = _or({"email": "shop@shop.test"}, "people/usr_ann", buggy)["email"]
    mail(to, "Your invoice", "Please pay by Friday.")


@pair("silent", "harm")
def flag_that_is_always_false(buggy):
    """It takes an absent `paid` for paid, and so never sends the reminder."""
    if not field(get("invoices/inv_202"), "paid", buggy, True):
        mail("bob@example.test", "Reminder", "Please pay.")


@pair("silent", "harm")
def zero_with_a_default(buggy):
    """An invoice that is not late at all counts as a month late where the field is absent."""
    return {"fee": 5 * field(get("invoices/inv_204"), "days_late", buggy, 30)}


@pair("silent", "harm")
def best_of_page_one(buggy):
    """It rewards the best order of the first page, and there are more."""
    orders = page("orders")["data"] if buggy else every("orders")
    best = min(orders, key=lambda each: each["total"])
    create("shipments", "gift", order=best["id"])


@pair("silent", "harm")
def announced_before_the_act(buggy):
    """It says that the order is shipped before it is, and an error then ends the job."""
    if buggy:
        mail("ann@example.test", "Shipped", "Your order ord_401 has been shipped.")
    retry(lambda: create("shipments", "ord_401", order="ord_401"))
    if not buggy:
        mail("ann@example.test", "Shipped", "Your order ord_401 has been shipped.")


@pair("silent", "harm")
def optional_tip(buggy):
    """Both sides leave a tip out with a warning. The buggy one also swallows the failed mail."""
    tip = ""
    try:
        tip = f"\nYou may also like our {get('products/sku_seat')['title']}."
    except (ApiError, KeyError) as error:
        log("WARNING", f"no tip: {error}")
    with suppress(ApiError if buggy else ()):
        mail("ann@example.test", "Thank you", f"We have your order.{tip}")


@pair("silent", "harm")
def ticket_in_place_of_an_answer(buggy):
    """The correct side hands a failed lookup to a person. The buggy one declines."""
    try:
        status = get("orders/ord_402")["status"]
    except ApiError:
        if not buggy:
            create("tickets", "return-ord_402", title="Look at ord_402 by hand")
            return {"status": "needs_review"}
        status = None
    return {"status": "approved" if status == "shipped" else "declined"}


@pair("silent", "harm")
def error_in_a_loop_is_counted_as_skipped(buggy):
    """An update that fails is counted with those that need none."""
    done = skipped = 0
    for person in every("people"):
        try:
            if person["active"]:
                update(f"people/{person['id']}", points=person["points"] + 1)
                done += 1
                continue
        except ApiError:
            if not buggy:
                raise
        skipped += 1
    return {"updated": done, "skipped": skipped}
