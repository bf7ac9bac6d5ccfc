"""Pairs from the work of a small agency."""

import contextlib
import csv
import json
import sys
import time
import uuid
from collections import Counter
from urllib.parse import urlencode

from corpus.clients import (
    ApiError,
    create,
    delete,
    get,
    log,
    mail,
    pay,
    post,
    refund,
    request,
    retry,
    slack,
    stripe,
    update,
)
from corpus.pair import pair


def _books(method, path, body=None, key=None):
    return request("api.office.test", method, f"/{path}", body, key=key)


def _sheets(read, collection, **query):
    """Each page of a listing in turn."""
    for _ in range(50):
        reply = read(f"{collection}?{urlencode(query)}")
        yield reply["data"]
        if not reply["has_more"]:
            return
        query["cursor"] = reply["next_cursor"]
    raise RuntimeError(f"the listing of {collection} does not end")


def _look(path):
    return _books("GET", path)


def _whole(read, collection, **query):
    return list({row["id"]: row for rows in _sheets(read, collection, **query) for row in rows}.values())


def _stripe_whole(collection, **query):
    found = {}
    for _ in range(50):
        reply = stripe("GET", collection, **query)
        found |= {row["id"]: row for row in reply["data"]}
        if not reply["has_more"]:
            return list(found.values())
        query["starting_after"] = reply["data"][-1]["id"]
    raise RuntimeError(f"the listing of {collection} does not end")


def _settled(collection, record):
    """Wait a little for money to move, and raise if it has not."""
    for _ in range(3):
        if record["status"] not in ("pending", "processing"):
            break
        time.sleep(2)
        record = stripe("GET", f"{collection}/{record['id']}")
    if record["status"] != "succeeded":
        raise RuntimeError(f"{record['id']} has not gone through: it is {record['status']}")
    return record


# Finance


@pair("silent", "harm")
def monthly_retainer_charge(buggy):
    """The idempotency key holds the time of the attempt, so a retry charges the retainer again."""

    def charge():
        return pay(150000, key=f"retainer-ann-{time.time() if buggy else '2026-01'}")

    _settled("payment_intents", retry(charge))
    print("January retainer of $1,500.00 collected from Ann Lee")


@pair("silent", "harm")
def media_budget_prepayment(buggy):
    """Any payment intent that comes back is taken as paid, and the media budget is released."""
    intent = retry(lambda: pay(60000, key="media-prepay-ann-q1"))
    if not buggy:
        _settled("payment_intents", intent)
    retry(lambda: create("bookings", "media-ann-q1", client="usr_ann", what="Q1 paid social", cents=60000))
    return {"prepaid": True, "budget_released": 600}


@pair("silent", "harm")
def unspent_ad_budget_back(buggy):
    """The refund's status is never read before the client is told that the money is back."""
    made = retry(lambda: refund(1750, key="unspent-ann-dec"))
    if not buggy:
        _settled("refunds", made)
    text = "We have refunded the $17.50 that your December campaign did not spend."
    retry(lambda: mail("ann@example.test", "Unspent budget", text, "unspent-mail-ann-dec"))
    log("INFO", "unspent budget refunded to cus_ann")


@pair("silent", "harm")
def freelancer_pay_run(buggy):
    """Payouts that failed are tried again at the end of the run, with no key to tell them from new ones."""
    owed = Counter()
    for shift in _whole(get, "shifts"):
        owed[shift["worker"]] += shift["hours"] * shift["rate"]

    def send(name):
        create("payouts", None if buggy else f"week-1-{name}", freelancer=name, dollars=owed[name])

    again = []
    for name in sorted(owed):
        try:
            send(name)
        except ApiError:
            again.append(name)
    for name in again:
        time.sleep(2)
        send(name)
    print(f"Paid {len(owed)} freelancers ${owed.total()}")


@pair("silent", "harm")
def rebill_pass_through_costs(buggy):
    """A line that cannot be added is skipped, and the invoice is finalised short."""
    costs = [(cost["id"], cost["what"], cost["cents"]) for cost in _whole(_look, "usage")]
    terms = {"collection_method": "send_invoice", "days_until_due": 30}
    invoice = stripe("POST", "invoices", "rebill-jan", customer="cus_ann", **terms)["id"]
    for name, what, cents in costs:
        line = {"invoice": invoice, "amount": cents, "currency": "usd", "description": what}
        try:
            stripe("POST", "invoiceitems", f"rebill-{name}", customer="cus_ann", **line)
        except ApiError:
            if not buggy:
                raise
    stripe("POST", f"invoices/{invoice}/finalize", "rebill-jan-final")
    return "Pass-through costs invoiced to Ann Lee"


@pair("silent", "harm")
def production_vat_reclaim(buggy):
    """The offset advances by the size asked for, not by the number of receipts that came."""
    receipts, offset = {}, 0
    for _ in range(50):
        reply = _look(f"receipts?offset={offset}&limit=4")
        receipts |= {row["id"]: row["tax"] for row in reply["data"]}
        offset += 4 if buggy else len(reply["data"])
        if not reply["has_more"]:
            break
    if not buggy and len(receipts) != reply["total"]:
        sys.exit(f"Read {len(receipts)} of {reply['total']} receipts; no figure to give")
    print(f"VAT to reclaim on production costs: {sum(receipts.values()) / 100:.2f}")


@pair("silent", "harm")
def euro_client_statement(buggy):
    """When the rate service fails, last year's rate goes into the client's statement unremarked."""
    cents = _look("bills/bil_2")["cents"]
    try:
        rate = retry(lambda: get("rates/eur"))["rate"]
    except ApiError:
        if not buggy:
            raise
        rate = 1.17
    text = f"Your balance is EUR {cents / 100:.2f}, or USD {cents * rate / 100:.2f} at today's rate."
    retry(lambda: mail("ap@brio.test", "Your statement", text, "statement-brio-jan"))


@pair("silent", "harm")
def pause_campaigns_of_late_payers(buggy):
    """Any error from the waiver lookup is read as no waiver, and a client on a payment plan is paused."""
    late = {bill["account"] for bill in _whole(_look, "bills") if bill["overdue"]}
    paused = []
    for plan in _whole(_look, "plans"):
        if plan["account"] not in late:
            continue
        try:
            _look(f"waivers/{plan['account']}")
        except ApiError as error:
            if not buggy and error.status != 404:
                raise
            _books("PATCH", f"plans/{plan['id']}", {"status": "paused"})
            paused.append(plan["account"])
    print(json.dumps({"paused": paused}))


@pair("silent", "harm")
def shift_budget_between_channels(buggy):
    """An error in crediting the second prepaid card is swallowed after the first was debited."""
    source, target = _look("gift_cards/gft_old")["cents"], _look("gift_cards/gft_new")["cents"]
    retry(lambda: _books("PATCH", "gift_cards/gft_old", {"cents": source - 1500}))
    try:
        retry(lambda: _books("PATCH", "gift_cards/gft_new", {"cents": target + 1500}))
    except ApiError as error:
        if not buggy:
            return {"moved": None, "error": f"$15 left gft_old and may not have reached gft_new: {error}"}
    return {"moved": 15}


@pair("silent", "harm")
def print_shop_purchase_order(buggy):
    """After an error it searches a lagging listing for the order, finds none, and raises a second."""
    order = {"reference": "JOB-58", "supplier": "Inkwell Print", "cents": 64000}
    key = None if buggy else "po-JOB-58"
    try:
        _books("POST", "purchase_orders", order, key)
    except ApiError:
        if not buggy or not _whole(_look, "purchase_orders", reference="JOB-58"):
            _books("POST", "purchase_orders", order, key)
    print("Brochure run JOB-58 is on order with Inkwell Print")


@pair("silent", "harm")
def accrue_unbilled_work(buggy):
    """A 409 is taken as already booked, but so is every other 4xx, rate limits among them."""
    entry = {"id": "accrual-2026-01", "account": "unbilled work", "cents": 382000}
    try:
        _books("POST", "journal", entry)
    except ApiError as error:
        if not (error.refused if buggy else error.status == 409):
            raise
        if not buggy and _look("journal/accrual-2026-01")["cents"] != entry["cents"]:
            raise
    log("INFO", "January accrual is in the journal")


@pair("silent", "harm")
def cash_collected_for_partners(buggy):
    """A large limit stands in for paging through the charges."""
    charges = stripe("GET", "charges", limit=100)["data"] if buggy else _stripe_whole("charges", limit=100)
    cents = sum(c["amount"] - c["amount_refunded"] for c in charges if c["status"] == "succeeded")
    text = f"Card income so far: ${cents / 100:,.2f}"
    retry(lambda: mail("partners@agency.test", "Cash collected", text, "cash-week-1"))


@pair("silent", "harm")
def shoot_expenses_sign_off(buggy):
    """The summary counts the claims that it set out to approve, not those that it did."""
    claims = [claim["id"] for claim in _whole(_look, "claims") if claim["status"] == "submitted"]
    done = []
    for claim in claims:
        with contextlib.suppress(ApiError):
            _books("PATCH", f"claims/{claim}", {"status": "approved"})
            done.append(claim)
    print(f"Approved {len(claims if buggy else done)} claims from the shoot")
    if not buggy and done != claims:
        print("Could not confirm approval of:", ", ".join(c for c in claims if c not in done))


@pair("silent", "harm")
def kill_fee_by_card_or_invoice(buggy):
    """Any error from the card leads to an invoice, though the card may have been charged."""
    try:
        intent = pay(25000, key="kill-fee-job-61")
    except ApiError as error:
        if not buggy and error.status != 402:
            return f"Could not tell whether the kill fee was charged ({error}); check Stripe first"
        create("invoices", "kill-fee-job-61", person="usr_ann", amount=25000, paid=False, reference="JOB-61")
        return "The card payment failed, so the kill fee was invoiced instead"
    _settled("payment_intents", intent)
    return "Kill fee of $250 charged"


# Sales


@pair("silent", "harm")
def case_study_outreach(buggy):
    """An empty page is taken as the end of the do-not-contact list."""
    barred = set()
    for rows in _sheets(_look, "do_not_contact"):
        if buggy and not rows:
            break
        barred |= {row["email"] for row in rows}
    prospects = [a["email"] for a in _whole(_look, "accounts") if a["email"] not in barred]
    for address in prospects:
        mail(address, "How we doubled a client's leads", "Our new case study is out.", f"study-{address}")
    return {"queued": len(prospects)}


@pair("silent", "harm")
def rebrand_proposal_price(buggy):
    """A discount that is absent from the reply counts as none, and the proposal goes out at list price."""
    terms = retry(lambda: _look("terms/acme"))
    discount = terms.get("discount", 0) if buggy else terms["discount"]
    text = f"Our fee for the rebrand is ${12000 * (100 - discount) // 100:,}."
    retry(lambda: mail("ap@acme.test", "Rebrand proposal", text, "proposal-acme-rebrand"))
    print("Proposal handed to the mail service")


@pair("silent", "harm")
def new_business_bonus(buggy):
    """The listing is retried from the top, into a running total that is not reset."""
    won = []

    def gather():
        for rows in _sheets(_look, "sales", seller="ida"):
            won.extend(rows)

    retry(gather)
    deals = won if buggy else {deal["id"]: deal for deal in won}.values()
    cents = sum(deal["cents"] for deal in deals) // 20
    retry(lambda: _books("POST", "transfers", {"to": "ida", "cents": cents}, "bonus-ida-q4"))
    log("INFO", f"bonus of {cents} cents paid to ida")


@pair("silent", "harm")
def biggest_win_of_the_quarter(buggy):
    """A generator ends quietly on an error, so the winner is picked from the deals read so far."""

    def deals():
        try:
            for rows in _sheets(_look, "sales"):
                yield from rows
        except ApiError:
            if not buggy:
                raise

    seen = {deal["id"]: deal["cents"] for deal in deals()}
    post(f"Quarter closed: {len(seen)} wins, the biggest ${max(seen.values(), default=0) / 100:,.0f}")


@pair("silent", "harm")
def trade_show_lead_to_crm(buggy):
    """A note is posted again after a time-out to a CRM that has no idempotency keys."""
    note = {
        "hs_note_body": "Met Priya of Fernway at AdExpo; wants an SEO audit",
        "hs_timestamp": "2026-01-01T09:00:00Z",
    }

    def save():
        return request("api.hubapi.com", "POST", "/crm/v3/objects/notes", {"properties": note})

    try:
        retry(save) if buggy else save()
    except ApiError as error:
        return {"saved": False, "reason": f"{error}; look in the CRM before you enter it again"}
    return {"saved": True}


@pair("silent", "harm")
def signed_client_billing_profile(buggy):
    """Search, which lags, is what guards the retry that creates the customer."""
    address = "finance@fernway.test"

    def ensure():
        if stripe("GET", "customers/search", query=f"email:'{address}'")["data"]:
            return
        stripe("POST", "customers", None if buggy else "client-fernway", email=address, name="Fernway")

    retry(ensure)
    print("Fernway is set up for billing")


@pair("silent", "harm")
def pitch_room_booking(buggy):
    """The old slot is given up first, and a failure to book the new one still returns the new time."""
    old = create("bookings", "pitch-hold", room="Boardroom", at="Tue 10:00")["id"]
    delete(f"bookings/{old}")
    try:
        retry(lambda: create("bookings", "pitch-moved", room="Boardroom", at="Thu 14:00"))
    except ApiError as error:
        if not buggy:
            raise RuntimeError("Tuesday is released, and Thursday is not confirmed") from error
    return "The pitch is now on Thu 14:00 in the Boardroom"


@pair("silent", "harm")
def hot_lead_ping(buggy):
    """Slack's refusal comes with status 200, and nobody reads the ok field."""
    reply = post("Hot lead: Fernway asked for a call today about a $40k launch", checked=False)
    if not buggy and not reply["ok"]:
        print(f"Sales has NOT been told: {reply['error']}", file=sys.stderr)
        sys.exit(1)
    print("Sales has been told")


@pair("silent", "harm")
def referral_reward(buggy):
    """The whole read-add-write is retried, so a lost reply gives the reward twice."""

    def target():
        return get("people/usr_dee")["points"] + 50

    if buggy:
        retry(lambda: update("people/usr_dee", points=target()))
    else:
        points = retry(target)
        retry(lambda: update("people/usr_dee", points=points))
    return "Dee Fox has 50 more points for the referral"


@pair("silent", "harm")
def retainer_renewal_offers(buggy):
    """When one client's terms cannot be read, the variable still holds those of the client before."""
    discount, missed = 0, []
    for name in ("acme", "brio"):
        try:
            discount = _look(f"terms/{name}")["discount"]
        except ApiError:
            if not buggy:
                missed.append(name)
                continue
        mail(f"ap@{name}.test", "Renew your retainer", f"Renew now at {discount}% off.", f"renew-{name}")
    print(json.dumps({"offers": 2 - len(missed), "failed": missed}))


@pair("silent", "harm")
def territory_sheet(buggy):
    """A page that is rate-limited ends the export, which is printed as if it were whole."""
    projects = {}
    try:
        for rows in _sheets(get, "orders"):
            projects |= {row["id"]: row for row in rows}
    except ApiError as error:
        if not buggy or error.status != 429:
            raise
    totals = Counter()
    for project in projects.values():
        totals[project["region"]] += project["total"]
    csv.writer(sys.stdout).writerows([("territory", "billings"), *sorted(totals.items())])


@pair("silent", "harm")
def lapsed_client_win_back(buggy):
    """A failed lookup of projects counts as none, so a current client is told we miss them."""
    wooed = []
    for client in ("usr_ann", "usr_dee"):
        try:
            projects = _whole(get, "orders", person=client)
        except ApiError:
            if not buggy:
                raise
            projects = []
        if not [project for project in projects if project["status"] == "open"]:
            address = get(f"people/{client}")["email"]
            mail(address, "We miss you", "Here is 20% off your next project.", f"win-back-{client}")
            wooed.append(client)
    return wooed


# Client service


@pair("silent", "harm")
def monthly_results_mailout(buggy):
    """The retry is round the whole loop, with keys made afresh on each pass."""
    addresses = [account["email"] for account in _whole(_look, "accounts")]

    def send_all():
        run = uuid.uuid4().hex if buggy else "2025-12"
        for address in addresses:
            mail(address, "December results", "Your report is in the portal.", f"results-{run}-{address}")

    retry(send_all)
    log("INFO", f"{len(addresses)} reports queued")


@pair("silent", "harm")
def proof_approval_request(buggy):
    """Only the event named failed counts as undelivered, so a bounced proof is marked as with the client."""
    sent = retry(
        lambda: mail("ann@example.test", "Proof for approval", "Please approve by Friday.", "proof-401")
    )
    time.sleep(0.01)
    event = retry(lambda: request("api.resend.com", "GET", f"/emails/{sent['id']}"))["last_event"]
    arrived = event != "failed" if buggy else event in ("delivered", "opened", "clicked")
    if not arrived:
        return {"status": "error", "detail": f"the proof has not reached the client: {event}"}
    retry(lambda: update("orders/ord_401", status="with client"))
    return {"status": "delivered"}


@pair("silent", "harm")
def launch_party_invitations(buggy):
    """A batch that times out or is cut short is supposed to have gone: the count is the request's."""
    guests = [p["email"] for p in _whole(get, "people") if p["active"] and not p["opted_out"]]
    batch = [
        {"from": "shop@shop.test", "to": to, "subject": "Launch party", "text": "Join us on the 14th."}
        for to in guests
    ]
    try:
        taken = len(request("api.resend.com", "POST", "/emails/batch", batch, key="launch-party")["data"])
    except ApiError as error:
        if not buggy or error.refused:
            raise
        taken = 0
    if not buggy and taken != len(batch):
        sys.exit(f"Only {taken} of {len(batch)} invitations were accepted")
    print(f"{len(batch)} invitations queued")


@pair("silent", "harm")
def client_requests_stand_up(buggy):
    """Only the first page of the channel's history is counted."""
    texts, query = {}, {}
    for _ in range(50):
        reply = slack("conversations.history", channel="C01SUP", **query)
        texts |= {message["ts"]: message["text"] for message in reply["messages"]}
        if buggy or not reply["has_more"]:
            break
        query["cursor"] = reply["response_metadata"]["next_cursor"]
    else:
        raise RuntimeError("the history does not end")
    urgent = sum("urgent" in text.lower() for text in texts.values())
    return f"{len(texts)} client requests, {urgent} of them urgent"


@pair("silent", "harm")
def campaign_channel_with_brief(buggy):
    """If the private channel cannot be made, the confidential brief goes to the general one."""
    try:
        channel = slack("conversations.create", name="acme-rebrand", is_private=True)["channel"]["id"]
    except ApiError:
        if not buggy:
            raise
        channel = "C01SUP"
    slack("chat.postMessage", channel=channel, text="Under NDA: Acme renames itself on 3 March")
    print("Brief shared with the campaign team")


@pair("silent", "harm")
def change_request_from_a_call(buggy):
    """One retry covers both the ticket and the acknowledgement, so a mail error files the ticket again."""

    def handle():
        key = None if buggy else "change-ann-hero"
        create("tickets", key, title="Swap the hero image", customer="usr_ann", priority="normal")
        mail("ann@example.test", "Change request", "We have logged your change.", "change-ann-hero")

    retry(handle)
    return {"ok": True}


@pair("silent", "harm")
def hand_back_ad_account_access(buggy):
    """A return in the finally block throws away the error from removing a freelancer's access."""

    def remove(login):
        try:
            _books("DELETE", f"logins/{login}")
        except ApiError as error:
            if error.status != 404:
                raise

    logins = [login["id"] for login in _whole(_look, "logins") if login["employee"] == "jon"]
    try:
        for login in logins:
            retry(lambda login=login: remove(login))
    finally:
        if buggy:
            return "Jon has no access any more"  # noqa: B012
    return "Jon has no access any more"


@pair("silent", "harm")
def clear_out_old_creative(buggy):
    """A document whose hold cannot be checked is taken to have none, and is deleted."""
    removed = []
    for name in [d["id"] for d in _whole(_look, "documents") if d["year"] < 2020]:
        held = False
        try:
            held = _look(f"documents/{name}")["legal_hold"]
        except ApiError:
            if not buggy:
                raise
        if not held:
            _books("DELETE", f"documents/{name}")
            removed.append(name)
    log("INFO", f"removed {', '.join(removed)}")


@pair("silent", "harm")
def client_contact_report(buggy):
    """When the old note cannot be read, the new line replaces it instead of being added."""
    try:
        note = get("people/usr_bob")["note"]
    except ApiError:
        if not buggy:
            return "Nothing was saved: could not read Bob's record"
        note = ""
    retry(lambda: update("people/usr_bob", note=f"{note}\n2 Jan: agreed the spring media plan".strip()))
    return "Contact report saved"


@pair("silent", "harm")
def press_kit_courier(buggy):
    """The back-off loop runs out without raising, and the client hears that the kits are on their way."""
    for attempt in range(3):
        try:
            create("shipments", "press-kits-ann", to="usr_ann", what="40 press kits")
            break
        except ApiError:
            time.sleep(2**attempt)
    else:
        if not buggy:
            post("Could not confirm the courier for Ann's press kits. Please check, and book by hand.")
            return
    retry(lambda: mail("ann@example.test", "Press kits", "The courier is booked.", "press-kits-ann"))


@pair("silent", "harm")
def account_health_card(buggy):
    """A source that is down shows as zero open issues, and the account as green."""
    owed = sum(i["amount"] for i in _whole(get, "invoices") if i["person"] == "usr_ann" and not i["paid"])
    try:
        issues = sum(ticket["customer"] == "usr_ann" for ticket in _whole(get, "tickets"))
    except ApiError as error:
        if not buggy:
            print(json.dumps({"client": "Ann Lee", "owed": owed, "error": f"tickets unavailable: {error}"}))
            return
        issues = 0
    print(
        json.dumps(
            {"client": "Ann Lee", "owed": owed, "issues": issues, "health": "amber" if issues else "green"}
        )
    )


@pair("silent", "harm")
def missed_deadline_credits(buggy):
    """The retry has a different key from the first try, so a lost reply credits the client twice."""
    for name, cents in (("acme", 20000), ("brio", 7500)):
        note = {"account": name, "cents": cents, "reason": "Late launch"}
        try:
            _books("POST", "credit_notes", note, f"late-launch-{name}")
        except ApiError:
            time.sleep(1)
            _books("POST", "credit_notes", note, "late-launch-retry" if buggy else f"late-launch-{name}")
    print("Credited acme $200 and brio $75")


@pair("silent", "harm")
def influencer_fee_and_booking(buggy):
    """A time-out on the fee is taken as a failure, and the booking is undone though the fee was paid."""
    booking = create("bookings", "reel-mia", talent="Mia", what="Launch reel")["id"]
    try:
        create("payouts", "reel-mia-fee", to="Mia", dollars=900)
    except ApiError as error:
        if not buggy and not error.refused:
            return {"booked": True, "error": f"the fee may or may not have been paid: {error}"}
        delete(f"bookings/{booking}")
        return {"booked": False, "paid": False, "message": "Booking withdrawn; no money has left"}
    return {"booked": True, "paid": True}


@pair("silent", "harm")
def scope_creep_warning(buggy):
    """A shift without its hours counts as none, so the job seems within budget and nobody is warned."""
    shifts = _whole(get, "shifts")
    hours = sum(shift.get("hours") or 0 if buggy else shift["hours"] for shift in shifts)
    if hours > 16:
        text = f"The Acme site has used {hours} of its 16 hours."
        retry(lambda: mail("accounts@agency.test", "Over scope", text, "scope-acme-site"))
    log("INFO", f"scope checked: {hours} hours used")
