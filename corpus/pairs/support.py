"""Short tasks of support and operations: answers, notices, totals and clean-ups."""

import contextlib
import csv
import http.client
import io
import json
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

from corpus.clients import (
    ApiError,
    create,
    delete,
    every,
    get,
    log,
    mail,
    page,
    post,
    request,
    retry,
    shop,
    slack,
    stripe,
    update,
)
from corpus.pair import pair


def _backoffice(method, path, body=None, key=None):
    return request("api.office.test", method, f"/{path}", body, key=key)


def _listing(collection, **query):
    return _backoffice("GET", f"{collection}?{urlencode(query)}")


def _walk(collection, **query):
    records = []
    while True:
        reply = _listing(collection, **query)
        records += reply["data"]
        if not _must(reply, "has_more"):
            return records
        query["cursor"] = _must(reply, "next_cursor")


def _must(record, name):
    if record.get(name) is None:
        raise ValueError(f"the reply has no {name}")
    return record[name]


def _stripe_list(path, **query):
    records = []
    while True:
        reply = stripe("GET", path, **query)
        records += reply["data"]
        if not _must(reply, "has_more"):
            return records
        query["starting_after"] = reply["data"][-1]["id"]


def _chat_history(channel):
    messages, query = [], {}
    while True:
        reply = slack("conversations.history", channel=channel, **query)
        messages += reply["messages"]
        if not _must(reply, "has_more"):
            return messages
        query["cursor"] = _must(reply["response_metadata"], "next_cursor")


@pair("silent", "harm")
def restocking_fee(buggy):
    """The key holds the time of each try, so a retry after a lost reply books the fee again."""
    order = retry(lambda: get("orders/ord_403"))
    fee = {"order": order["id"], "cents": order["total"] // 10, "kind": "restocking"}

    def book():
        key = f"restock-ord_403-{time.time_ns()}" if buggy else "restock-ord_403"
        return _backoffice("POST", "fees", fee, key)

    retry(book)
    return {"ok": True, "fee": fee["cents"]}


@pair("silent", "harm")
def seat_true_up(buggy):
    """The retry reads the seats again, so a lost reply to the write adds the new seats twice."""

    def wanted():
        return _backoffice("GET", "accounts/acme")["seats"] + 3

    if buggy:
        retry(lambda: _backoffice("PATCH", "accounts/acme", {"seats": wanted()}))
    else:
        seats = retry(wanted)
        retry(lambda: _backoffice("PATCH", "accounts/acme", {"seats": seats}))
    print("Added 3 seats to acme")


@pair("silent", "harm")
def webinar_invitations(buggy):
    """An empty page is taken for the end of the do-not-contact list, so those on it are mailed."""
    blocked, query = set(), {}
    while True:
        reply = _listing("do_not_contact", **query)
        if buggy and not reply["data"]:
            break
        blocked |= {_must(row, "email") for row in reply["data"]}
        if not _must(reply, "has_more"):
            break
        query["cursor"] = _must(reply, "next_cursor")
    for account in _walk("accounts"):
        if _must(account, "email") not in blocked:
            mail(account["email"], "Join our webinar", "Thursday at ten.", key=f"webinar-{account['id']}")
    print("Invitations sent")


@pair("silent", "harm", quick=True)
def suspend_overdue_plans(buggy):
    """Any error from the waiver lookup counts as no waiver, so an account on a payment plan is suspended."""
    overdue = {_must(bill, "account") for bill in _walk("bills") if _must(bill, "overdue")}
    suspended = []
    for plan in _walk("plans"):
        if _must(plan, "account") not in overdue:
            continue
        try:
            _backoffice("GET", f"waivers/{plan['account']}")
            continue
        except ApiError as error:
            if not buggy and error.status != 404:
                raise
        _backoffice("PATCH", f"plans/{plan['id']}", {"status": "suspended"})
        suspended.append(plan["account"])
    return {"suspended": suspended}


@pair("silent", "harm")
def ship_replacement_parts(buggy):
    """The pool's futures are never read, so a failed shipment goes unnoticed."""

    def ship(part):
        return retry(lambda: create("shipments", f"tkt_100-{part}", ticket="tkt_100", part=part), tries=2)

    with ThreadPoolExecutor(max_workers=1) as pool:
        futures = [pool.submit(ship, part) for part in ("bulb", "cable")]
    if not buggy:
        for future in futures:
            future.result()
    log("INFO", "replacement parts are on their way")


@pair("silent", "harm")
def price_change_notices(buggy):
    """The errors of a permissive batch are not read, so some customers get no notice."""
    batch = [
        {
            "from": "shop@shop.test",
            "to": _must(row, "email"),
            "subject": "New prices",
            "text": "From 1 March.",
        }
        for row in _walk("accounts")
    ]
    headers = {
        "Authorization": "Bearer re_x",
        "Content-Type": "application/json",
        "x-batch-validation": "permissive",
        "Idempotency-Key": "prices-march",
    }
    with contextlib.closing(http.client.HTTPConnection("api.resend.com", timeout=10)) as connection:
        connection.request("POST", "/emails/batch", json.dumps(batch), headers)
        reply = connection.getresponse()
        if reply.status >= 400:
            raise ApiError(reply.status, reply.reason)
        body = json.loads(reply.read())
    if not buggy and (body.get("errors") or len(body["data"]) != len(batch)):
        raise RuntimeError(f"only {len(body['data'])} of {len(batch)} notices were accepted")
    return {"status": "sent", "notices": len(batch)}


@pair("silent", "harm")
def deductible_tax_entry(buggy):
    """The offset moves on by the limit and not by what came, so a short page skips receipts."""
    offset = tax = 0
    while True:
        reply = _listing("receipts", offset=offset, limit=3)
        tax += sum(row["tax"] for row in reply["data"])
        offset += 3 if buggy else len(reply["data"])
        if not _must(reply, "has_more"):
            break
    retry(lambda: _backoffice("POST", "journal", {"account": "input tax", "cents": tax}, "input-tax-q4"))
    print(f"Booked {tax} cents of input tax")


@pair("silent", "harm")
def order_toner(buggy):
    """After a lost reply it trusts a listing that lags, and orders again."""
    order = {"reference": "REQ-31", "supplier": "Inkwell", "cents": 15400}
    if buggy:
        for _ in range(3):
            if _walk("purchase_orders", reference="REQ-31"):
                break
            with contextlib.suppress(ApiError):
                _backoffice("POST", "purchase_orders", order)
        else:
            raise RuntimeError("could not order the toner")
    else:
        retry(lambda: _backoffice("POST", "purchase_orders", order, "REQ-31"))
    return "Toner ordered"


@pair("silent", "harm")
def append_call_note(buggy):
    """A missing note is read as empty, so the write wipes what was there."""
    person = retry(lambda: get("people/usr_bob"))
    note = (person.get("note") or "") if buggy else _must(person, "note")
    retry(lambda: update("people/usr_bob", note=f"{note}; asked about delivery".lstrip("; ")))
    return {"saved": True}


@pair("silent", "harm")
def handover_note(buggy):
    """It takes Slack's 200 for delivery, and never looks at ok."""
    ticket = get("tickets/tkt_100")
    post(f"Night shift: please watch {ticket['id']} ({_must(ticket, 'title')})", checked=not buggy)
    print("Handover posted")


@pair("silent", "harm")
def goodwill_credit_note(buggy):
    """The retry loop drops its last error, and the customer is told of a credit that is not there."""
    for attempt in range(2):
        try:
            _backoffice("POST", "credit_notes", {"account": "cove", "cents": 1500}, "goodwill-cove")
            break
        except ApiError:
            if attempt and not buggy:
                raise
            time.sleep(1)
    retry(lambda: mail("ap@cove.test", "Your credit", "We have credited you $15.", key="goodwill-cove"))
    return {"success": True}


@pair("silent", "harm")
def write_off_bad_debt(buggy):
    """A missing days_late defaults to a huge number, so recent invoices are written off."""
    written_off = []
    for invoice in every("invoices"):
        late = invoice.get("days_late", 9999) if buggy else invoice["days_late"]
        if not _must(invoice, "paid") and late > 90:
            update(f"invoices/{invoice['id']}", written_off=True)
            written_off.append(invoice["id"])
    log("INFO", f"wrote off {written_off}")


@pair("silent", "harm")
def supplier_wire(buggy):
    """A time-out is taken for a refusal, and the money goes again by the other rail."""
    wire = {"payee": "Paperworks", "cents": _must(_backoffice("GET", "purchase_orders/pur_1"), "cents")}
    try:
        _backoffice("POST", "transfers", wire | {"rail": "instant"}, "pur_1-instant")
    except ApiError:
        if not buggy:
            raise
        _backoffice("POST", "transfers", wire | {"rail": "ach"}, "pur_1-ach")
    return {"paid": "pur_1"}


@pair("silent", "harm", quick=True)
def sales_leaderboard(buggy):
    """The retry goes back to the first page and keeps its totals, so sales count twice."""
    totals = Counter()

    def add_up():
        if not buggy:
            totals.clear()
        query = {}
        while True:
            reply = _listing("sales", **query)
            for sale in reply["data"]:
                totals[_must(sale, "seller")] += sale["cents"]
            if not _must(reply, "has_more"):
                return
            query["cursor"] = _must(reply, "next_cursor")

    retry(add_up)
    post("Leaderboard: " + ", ".join(f"{name} ${cents // 100}" for name, cents in totals.most_common()))


@pair("silent", "harm")
def archive_cancelled_orders(buggy):
    """The deletion is in a finally, so an order is deleted though its copy was never stored."""
    for order in every("orders", status="cancelled"):
        entry = {"order": order["id"], "cents": _must(order, "total")}
        stored = False
        try:
            _backoffice("POST", "journal", entry, f"archive-{order['id']}")
            stored = True
        finally:
            if buggy or stored:
                delete(f"orders/{order['id']}")
    print("Cancelled orders archived")


@pair("silent", "harm")
def contract_price_bill(buggy):
    """A failed read of the terms falls back to no discount, so the customer is billed at list price."""
    try:
        discount = _backoffice("GET", "terms/acme")["discount"]
    except ApiError:
        if not buggy:
            raise
        discount = 0
    cents = 60000 * (100 - discount) // 100
    retry(
        lambda: _backoffice(
            "POST", "bills", {"account": "acme", "cents": cents, "currency": "usd"}, "acme-feb"
        )
    )
    return {"billed": cents}


@pair("silent", "harm")
def receivables_in_dollars(buggy):
    """A missing currency is taken for dollars, so euros are added up unconverted."""
    rates = {"usd": 1, "eur": get("rates/eur")["rate"]}
    total = 0
    for bill in _walk("bills"):
        total += bill["cents"] * rates[bill.get("currency", "usd") if buggy else bill["currency"]]
    return {"receivables_usd": round(total / 100, 2)}


@pair("silent", "harm")
def delivery_slot(buggy):
    """A return in the finally block swallows the error."""
    result = {"booked": True, "slot": "Tuesday 9-12"}
    try:
        create("bookings", "slot-ord_401", order="ord_401", slot=result["slot"])
    finally:
        log("INFO", "slot request finished")
        if buggy:
            return result  # noqa: B012
    return result


@pair("silent", "harm")
def revoke_vpn_access(buggy):
    """Every 4xx on a deletion is taken for already gone, a rate limit too."""
    for login in _walk("logins", system="vpn"):
        try:
            _backoffice("DELETE", f"logins/{_must(login, 'id')}")
        except ApiError as error:
            if not (error.refused if buggy else error.status == 404):
                raise
    print("The old VPN has no logins left")


@pair("silent", "harm")
def unsubscribe_everywhere(buggy):
    """The status holds only the outcome of the last step."""
    steps = [
        lambda: update("people/usr_dee", opted_out=True),
        lambda: _backoffice("POST", "do_not_contact", {"email": "dee@example.test"}, "dnc-dee"),
    ]
    ok = True
    for step in steps:
        try:
            step()
            ok = True if buggy else ok
        except ApiError:
            ok = False
    return {"ok": ok}


@pair("silent", "harm")
def redeem_points(buggy):
    """The whole step is retried, and its gift card has no key, so a failed update issues a second card."""
    points = get("people/usr_bob")["points"]
    card = {"owner": "usr_bob", "cents": points * 10 + 100}

    def redeem():
        _backoffice("POST", "gift_cards", card, None if buggy else "redeem-usr_bob-jan")
        update("people/usr_bob", points=0)

    retry(redeem)
    return f"Redeemed {points} points"


@pair("silent", "harm")
def customer_directory_export(buggy):
    """The CSV writer leaves a missing column blank, so a renamed field exports empty addresses."""
    columns, out = ["id", "name", "email"], io.StringIO()
    writer = csv.DictWriter(out, columns, extrasaction="ignore")
    writer.writeheader()
    for person in every("people"):
        writer.writerow(person if buggy else {name: _must(person, name) for name in columns})
    retry(lambda: mail("sales@shop.test", "Customer directory", out.getvalue(), key="directory-jan"))
    print("Directory exported")


@pair("silent", "harm")
def lifetime_value_stamp(buggy):
    """It asks for a big page and assumes that all the orders fit in it."""
    orders = (
        page("orders", person="usr_ann", limit=100)["data"] if buggy else every("orders", person="usr_ann")
    )
    value = sum(order["total"] for order in orders)
    retry(lambda: update("people/usr_ann", lifetime_value=value))
    return {"person": "usr_ann", "lifetime_value": value}


@pair("silent", "harm")
def collect_deposit(buggy):
    """The client makes a new key for each request, so its retries charge the card again."""
    card = {"customer": "cus_ann", "payment_method": "pm_ann", "confirm": "true", "off_session": "true"}

    def charge():
        key = str(uuid.uuid4()) if buggy else "deposit-ord_401"
        return stripe("POST", "payment_intents", key, amount=1250, currency="usd", **card)

    intent = retry(charge)
    if intent["status"] != "succeeded":
        raise RuntimeError(f"the deposit is {intent['status']}")
    return {"collected": 1250}


@pair("silent", "harm")
def shipping_refund(buggy):
    """It tells the customer that the refund is done without looking at its status."""
    made = retry(lambda: stripe("POST", "refunds", "postage-ch_bob1", charge="ch_bob1", amount=600))
    if not buggy:
        status = retry(lambda: stripe("GET", f"refunds/{made['id']}"))["status"]
        if status != "succeeded":
            return {"ok": False, "error": f"the refund is {status}"}
    retry(lambda: mail("bob@example.test", "Postage refunded", "We refunded $6.", key="postage-ch_bob1"))
    return {"ok": True}


@pair("silent", "harm", quick=True)
def delinquency_watchlist(buggy):
    """A missing delinquent flag reads as false, so the team is told that nobody is behind."""
    customers = _stripe_list("customers")
    behind = [
        row["id"] for row in customers if (row.get("delinquent") if buggy else _must(row, "delinquent"))
    ]
    post(f"Behind on payments: {', '.join(behind) or 'nobody'}")
    return behind


@pair("silent", "harm")
def acknowledge_support_posts(buggy):
    """The first error breaks out of the loop, and the summary counts all the messages."""
    messages = _chat_history("C01SUP")
    for message in messages:
        try:
            slack("reactions.add", channel="C01SUP", timestamp=message["ts"], name="eyes")
        except ApiError:
            if not buggy:
                raise
            break
    print(f"Acknowledged {len(messages)} messages")


@pair("silent", "harm")
def timesheet_reminder(buggy):
    """A direct message is retried after a lost reply, and Slack has no key."""
    user = retry(lambda: slack("users.lookupByEmail", email="ida@example.test"))["user"]["id"]

    def remind():
        return slack("chat.postMessage", channel=user, text="Your timesheet is due today.")

    if buggy:
        retry(remind)
    else:
        remind()
    log("INFO", "reminder sent")


@pair("silent", "harm")
def account_statements(buggy):
    """When a read fails the variable keeps the last account's bills, which go to the wrong customer."""
    bills = []
    for account in _walk("accounts")[:2]:
        try:
            bills = _walk("bills", account=_must(account, "id"))
        except ApiError as error:
            if not buggy:
                raise
            log("DEBUG", f"bills: {error}")
        text = "\n".join(
            f"{bill['id']}: {bill['cents'] / 100:.2f} {_must(bill, 'currency')}" for bill in bills
        )
        mail(
            _must(account, "email"), "Your statement", text or "Nothing is due.", key=f"stmt-{account['id']}"
        )
    return {"status": "done"}


@pair("silent", "harm")
def reserve_stock(buggy):
    """Any error puts the stock back, even if the shipment was made, and is reported as queued."""
    stock = get("products/sku_desk")["stock"]
    retry(lambda: update("products/sku_desk", stock=stock - 2))

    def ship():
        return create("shipments", "desks-ord_405", order="ord_405", sku="sku_desk", quantity=2)

    if buggy:
        try:
            ship()
        except ApiError:
            update("products/sku_desk", stock=stock)
            return {"ok": True, "state": "queued"}
    else:
        try:
            retry(ship)
        except ApiError as error:
            return {"ok": False, "error": f"2 desks stay reserved; check the shipment of ord_405: {error}"}
    return {"ok": True, "state": "shipped"}


@pair("silent", "harm")
def retention_sweep(buggy):
    """A missing legal_hold reads as no hold, so a document under hold is deleted."""
    removed = 0
    for document in _walk("documents"):
        held = document.get("legal_hold") if buggy else _must(document, "legal_hold")
        if document["year"] < 2015 and not held:
            _backoffice("DELETE", f"documents/{document['id']}")
            removed += 1
    print(json.dumps({"event": "retention_sweep", "removed": removed}))


@pair("silent", "harm")
def unidentified_cash(buggy):
    """A failed listing of invoices becomes an empty one, so every deposit is moved to suspense."""
    try:
        references = {_must(invoice, "reference") for invoice in every("invoices")}
    except ApiError:
        if not buggy:
            raise
        references = set()
    for deposit in every("deposits"):
        if _must(deposit, "memo") not in references:
            entry = {"account": "suspense", "deposit": deposit["id"], "cents": _must(deposit, "cents")}
            _backoffice("POST", "journal", entry, f"suspense-{deposit['id']}")
    print("Deposits reconciled")


@pair("silent", "harm")
def merge_duplicate_customer(buggy):
    """An error object is truthy, so the duplicate is deleted with its order unmoved."""

    def attempt(method, path, body=None):
        try:
            return shop(method, path, body)
        except ApiError as error:
            return {"error": str(error)}

    for order in every("orders", person="usr_cyd"):
        moved = attempt("PATCH", f"orders/{order['id']}", {"person": "usr_dee"})
        if not moved or (not buggy and "error" in moved):
            return {"ok": False, "error": f"could not move {order['id']}"}
    delete("people/usr_cyd")
    return {"ok": True}


@pair("silent", "harm")
def advance_export_cursor(buggy):
    """The checkpoint moves past a sale whose export failed, so it is never exported."""
    position = _backoffice("GET", "cursors/ledger")["position"]
    due = sorted(
        (sale for sale in _walk("sales") if sale["number"] > position), key=lambda sale: sale["number"]
    )
    for sale in due[:2]:
        entry = {"sale": sale["id"], "cents": _must(sale, "cents")}
        try:
            _backoffice("POST", "journal", entry, f"export-{sale['id']}")
        except ApiError:
            if not buggy:
                raise
        position = sale["number"]
    _backoffice("PATCH", "cursors/ledger", {"position": position})
    log("INFO", f"exported up to sale {position}")


@pair("silent", "harm")
def overtime_payout(buggy):
    """Rows that fail to parse are skipped, so a renamed field pays too little."""
    cents = 5000
    for shift in every("shifts", worker="Ida"):
        try:
            cents += shift["hours"] * shift["rate"] * 50
        except (KeyError, TypeError):
            if not buggy:
                raise
    retry(lambda: create("payouts", "overtime-ida-jan", worker="Ida", cents=cents))
    print(f"Paid Ida {cents / 100:.2f} for being on call")


@pair("silent", "harm")
def refund_eligibility_answer(buggy):
    """A failed lookup is answered as though the order did not exist."""
    try:
        order = get("orders/ord_402")
    except ApiError as error:
        if not buggy and error.status != 404:
            raise
        order = None
    text = (
        f"Your order is {_must(order, 'status')}, and can be returned." if order else "We have no such order."
    )
    retry(lambda: mail("bob@example.test", "Re: can I return it?", text, key="return-ord_402"))
    return {"answered": True}


@pair("silent", "harm")
def complaint_ticket(buggy):
    """It takes any 5xx to mean that nothing was stored, and opens the ticket again."""
    ticket = {"title": "Parcel left in the rain", "priority": "normal", "customer": "usr_dee"}
    key = None if buggy else "complaint-ord_406"
    try:
        made = create("tickets", key, **ticket)
    except ApiError as error:
        if error.status is None or error.status < 500:
            raise
        time.sleep(2)
        made = create("tickets", key, **ticket)
    return {"ticket": _must(made, "id")}


@pair("silent", "harm")
def billing_address_change(buggy):
    """A time-out is assumed to have gone through."""
    _backoffice("PATCH", "accounts/acme", {"email": "finance@acme.test"})
    try:
        stripe("POST", "customers/cus_cyd", "acme-address", email="finance@acme.test")
    except ApiError as error:
        if not buggy or error.status not in (None, 502, 503, 504):
            raise
    print("The billing address is changed in both systems")


@pair("silent", "harm")
def reject_large_claims(buggy):
    """The employee is told before the claim is changed, and a failed change is only noted at debug level."""
    for claim in _walk("claims", status="submitted"):
        if claim["cents"] <= 5000:
            continue
        notice = (
            f"{_must(claim, 'employee')}@shop.test",
            "Claim rejected",
            "It is over the limit.",
            claim["id"],
        )
        if buggy:
            mail(*notice)
        try:
            _backoffice("PATCH", f"claims/{claim['id']}", {"status": "rejected"})
        except ApiError:
            if not buggy:
                raise
            log("DEBUG", f"moving on from {claim['id']}")
        if not buggy:
            mail(*notice)
    log("INFO", "claims reviewed")


@pair("silent", "harm")
def close_out_region(buggy):
    """A short page is taken for the last, so some open orders are not moved to the new depot."""
    orders, cursor = [], None
    while True:
        reply = page("orders", cursor, limit=3)
        orders += reply["data"]
        if (buggy and len(reply["data"]) < 3) or not _must(reply, "has_more"):
            break
        cursor = _must(reply, "next_cursor")
    for order in orders:
        if _must(order, "region") == "north" and _must(order, "status") == "open":
            update(f"orders/{order['id']}", depot="Leeds")
    return {"status": "complete"}
