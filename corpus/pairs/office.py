"""Back-office tasks: billing, books, clean-ups, deals and schedules."""

import contextlib
import csv
import functools
import io
import json
import logging
import smtplib
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from email.message import EmailMessage
from urllib.parse import urlencode

from corpus.clients import ApiError, log, mail, request, retry, slack, stripe
from corpus.pair import pair

logger = logging.getLogger("backoffice")

EVENTS = "calendars/primary/events"
BOARD = ["ann@example.test", "bob@example.test", "dee@example.test"]


def _need(record, *names):
    for name in names:
        if record.get(name) is None:
            raise ValueError(f"the reply has no {name}")
    return record


def _office(method, path, key=None, **fields):
    if method == "GET":
        return request("api.office.test", method, f"/{path}" + (f"?{urlencode(fields)}" if fields else ""))
    return request("api.office.test", method, f"/{path}", fields or None, key=key)


def _pages(collection, **query):
    while True:
        reply = _need(retry(functools.partial(_office, "GET", collection, **query)), "data", "has_more")
        yield reply["data"]
        if not reply["has_more"]:
            return
        query["cursor"] = _need(reply, "next_cursor")["next_cursor"]


def _rows(collection, *needed, **query):
    found = {row["id"]: _need(row, "id", *needed) for rows in _pages(collection, **query) for row in rows}
    return list(found.values())


def _crm(method, path, body=None):
    return request("api.hubapi.com", method, f"/crm/v3/objects/{path}", body)


def _crm_all(kind, properties):
    found, query = {}, {"limit": 100, "properties": properties}
    while True:
        reply = _crm("GET", f"{kind}?{urlencode(query)}")
        found |= {row["id"]: _need(row, "id", "properties") for row in reply["results"]}
        if "paging" not in reply:
            return list(found.values())
        query["after"] = _need(reply["paging"]["next"], "after")["after"]


def _calendar(method, path, body=None):
    return request("www.googleapis.com", method, f"/calendar/v3/{path}", body)


def _slot(start, minutes=60):
    end = start + timedelta(minutes=minutes)
    return {"start": {"dateTime": start.isoformat()}, "end": {"dateTime": end.isoformat()}}


def _schedule(event_id, summary, start, guests):
    event = {"id": event_id, "summary": summary, "attendees": [{"email": each} for each in guests]}
    _calendar("POST", f"{EVENTS}?sendUpdates=all", event | _slot(start))


def _message(to, subject, text):
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = "office@shop.test", ", ".join(to), subject
    message.set_content(text)
    return message


def _aws(service):
    import boto3
    from botocore.config import Config

    config = Config(retries={"total_max_attempts": 1}, read_timeout=10)
    return boto3.client(service, "us-east-1", aws_access_key_id="x", aws_secret_access_key="x", config=config)


def _keys(s3, bucket, prefix):
    keys, query = [], {"Bucket": bucket, "Prefix": prefix}
    while True:
        reply = s3.list_objects_v2(**query)
        if reply["KeyCount"]:
            keys += [each["Key"] for each in reply["Contents"]]
        if not reply["IsTruncated"]:
            return keys
        query["ContinuationToken"] = reply["NextContinuationToken"]


# Billing


@pair("silent", "harm")
def metered_invoice(buggy):
    """A line that could not be added is passed over, and the invoice is finalized for too little."""
    lines = _rows("usage", "what", "cents", customer="cus_ann")
    draft = retry(lambda: stripe("POST", "invoices", "usage-dec-ann", customer="cus_ann"))
    invoice = _need(draft, "id")["id"]
    for line in lines:
        item = {"amount": line["cents"], "currency": "usd", "description": line["what"]}
        try:
            stripe("POST", "invoiceitems", f"dec-{line['id']}", customer="cus_ann", invoice=invoice, **item)
        except ApiError as error:
            if not buggy:
                raise
            logger.debug("line %s: %s", line["id"], error)
    retry(lambda: stripe("POST", f"invoices/{invoice}/finalize", "finalize-dec-ann"))
    return {"ok": True, "invoice": invoice}


@pair("harm")
def subscribe_to_care_plan(buggy):
    """The idempotency key goes into the metadata, not the header, so a retry subscribes twice."""
    terms = {"product_data[name]": "Care plan", "recurring[interval]": "month", "unit_amount": 1900}
    price = retry(lambda: stripe("POST", "prices", "care-price", currency="usd", **terms))
    fields = {
        "customer": "cus_ann",
        "default_payment_method": "pm_ann",
        "items[0][price]": _need(price, "id")["id"],
        "metadata[idempotency_key]": "care-ann",
    }
    subscription = retry(lambda: stripe("POST", "subscriptions", None if buggy else "care-ann", **fields))
    if subscription["status"] != "active":
        raise RuntimeError(f"the subscription is {subscription['status']}")
    print("Ann is on the care plan")


@pair("harm")
def settle_rental_hold(buggy):
    """Any error of the capture is taken for an expired hold, and the card is charged afresh."""
    card = {"customer": "cus_ann", "payment_method": "pm_ann", "confirm": "true", "off_session": "true"}
    card |= {"amount": 15000, "currency": "usd"}
    hold = retry(lambda: stripe("POST", "payment_intents", "hold-88", capture_method="manual", **card))
    path = f"payment_intents/{_need(hold, 'id')['id']}"
    try:
        payment = stripe("POST", f"{path}/capture", "capture-88")
    except ApiError:
        if buggy:
            payment = stripe("POST", "payment_intents", "recharge-88", **card)
        else:
            payment = retry(lambda: stripe("GET", path))
    if payment["status"] != "succeeded":
        return {"ok": False, "error": f"rental 88 is not known to be paid: {payment['status']}"}
    return {"ok": True, "rental": 88}


@pair("harm", "silent")
def return_or_store_credit(buggy):
    """A refund that timed out counts as refused, so the customer gets store credit on top of it."""
    try:
        reply = stripe("POST", "refunds", "return-551", charge="ch_bob1", amount=2400)
    except ApiError as error:
        if not buggy and error.status != 402:
            raise RuntimeError("return 551: the refund is not confirmed, check before crediting") from error
        _office("POST", "credit_notes", "credit-551", account="cus_bob", cents=2400)
        return "Return 551 settled"
    status = stripe("GET", f"refunds/{reply['id']}")["status"]
    if status != "succeeded":
        raise RuntimeError(f"return 551: the refund is {status}")
    return "Return 551 settled"


@pair("harm", quick=True)
def open_billing_account(buggy):
    """Each step finds or creates the customer by a search, whose index lags behind the first creation."""

    def customer():
        found = stripe("GET", "customers/search", query="email:'eve@example.test'")["data"]
        made = found[0] if found else stripe("POST", "customers", email="eve@example.test", name="Eve Ash")
        return _need(made, "id")["id"]

    first = customer()
    stripe("POST", f"customers/{first}", phone="+15550100")
    owner = customer() if buggy else first
    stripe("POST", "invoiceitems", "eve-joining", customer=owner, amount=2500, currency="usd")
    print("Billing account opened for Eve Ash")


@pair("silent")
def reverse_overcharge(buggy):
    """The refund's first status is taken as final, though the bank can still fail it."""
    reply = retry(lambda: stripe("POST", "refunds", "overcharge-ann", charge="ch_ann1", amount=700))
    if not buggy:
        time.sleep(1)
        reply = stripe("GET", f"refunds/{reply['id']}")
        if reply["status"] != "succeeded":
            return {"success": False, "error": f"the refund is {reply['status']}"}
    return {"success": True, "refunded_cents": 700}


@pair("silent", "harm")
def upgrade_plan(buggy):
    """Ending the old plan is treated as tidying up, so the account can stay on both."""
    old = _rows("plans", account="acme", status="active")
    if not old:
        raise LookupError("acme has no plan to upgrade")
    retry(lambda: _office("POST", "plans", "upgrade-acme", account="acme", tier="team", status="active"))
    for plan in old:
        with contextlib.suppress(ApiError) if buggy else contextlib.nullcontext():
            _office("PATCH", f"plans/{plan['id']}", status="ended")
    log("INFO", "acme moved to the team plan")


@pair("harm")
def levy_late_fees(buggy):
    """Any error from the waiver lookup is read as "no waiver"."""

    def waived(account):
        try:
            _office("GET", f"waivers/{account}")
        except ApiError as error:
            if buggy or error.status == 404:
                return False
            raise
        return True

    for bill in _rows("bills", "account", "overdue"):
        if bill["overdue"] and not waived(bill["account"]):
            _office("POST", "fees", f"late-{bill['id']}", bill=bill["id"], cents=2500)
    return {"status": "done"}


@pair("silent", "harm")
def renewal_quotes(buggy):
    """The cache of contract terms also remembers a failed lookup, as "no discount"."""

    @functools.cache
    def discount(account):
        try:
            return _need(_office("GET", f"terms/{account}"), "discount")["discount"]
        except ApiError as error:
            if buggy or error.status == 404:
                return 0
            raise

    for account in _rows("accounts", "email", "seats"):
        price = account["seats"] * 120 * (100 - discount(account["id"])) / 100
        text = f"Next year costs ${price:.2f}, after {discount(account['id'])}% off."
        mail(account["email"], "Your renewal quote", text, f"quote-{account['id']}")
    print("Quotes sent")


@pair("harm", "silent")
def credit_for_downtime(buggy):
    """A bill whose currency is absent is credited in dollars."""
    bill = _need(_office("GET", "bills/bil_2"), "account", "cents")
    currency = (bill.get("currency") or "usd") if buggy else _need(bill, "currency")["currency"]
    note = {"account": bill["account"], "cents": bill["cents"] // 10, "currency": currency}
    retry(lambda: _office("POST", "credit_notes", "sla-bil_2", **note))
    return {"ok": True}


@pair("harm", "silent")
def merge_gift_cards(buggy):
    """When the top-up errs, the old card is restored without a look at whether the top-up went through."""
    old = _need(_office("GET", "gift_cards/gft_old"), "cents")["cents"]
    new = _need(_office("GET", "gift_cards/gft_new"), "cents")["cents"]
    retry(lambda: _office("PATCH", "gift_cards/gft_old", cents=0))
    top_up = functools.partial(_office, "PATCH", "gift_cards/gft_new", cents=old + new)
    try:
        top_up() if buggy else retry(top_up)
    except ApiError as error:
        if buggy:
            _office("PATCH", "gift_cards/gft_old", cents=old)
            return {"ok": True, "message": "Both cards keep their balances"}
        return {"ok": False, "error": f"gft_old is emptied; gft_new should hold {old + new}: {error}"}
    return {"ok": True, "message": "Cards merged"}


# Books and exports


@pair("silent")
def quarterly_tax_due(buggy):
    """The offset moves on by the size that was asked for, not by the size that came."""
    taxes, offset = {}, 0
    while True:
        reply = _need(_office("GET", "receipts", offset=offset, limit=3), "data", "has_more")
        taxes |= {row["id"]: _need(row, "id", "tax")["tax"] for row in reply["data"]}
        if not reply["has_more"]:
            break
        if not buggy and not reply["data"]:
            raise RuntimeError("the list of receipts does not advance")
        offset += 3 if buggy else len(reply["data"])
    if not buggy and len(taxes) != reply["total"]:
        raise RuntimeError(f"read {len(taxes)} receipts of {reply['total']}")
    return {"tax_due_cents": sum(taxes.values())}


@pair("harm", "silent")
def pay_commission(buggy):
    """A retry of the listing starts from the top but keeps the rows it had, so sales count twice."""
    sales = []

    def collect():
        if not buggy:
            sales.clear()
        query = {}
        while True:
            reply = _need(_office("GET", "sales", **query), "data", "has_more")
            sales.extend(_need(row, "id", "seller", "cents") for row in reply["data"])
            if not reply["has_more"]:
                return
            query["cursor"] = _need(reply, "next_cursor")["next_cursor"]

    retry(collect)
    counted = sales if buggy else {row["id"]: row for row in sales}.values()
    cents = sum(row["cents"] for row in counted if row["seller"] == "ida") // 20
    retry(lambda: _office("POST", "transfers", "commission-ida-dec", to="ida", cents=cents))
    log("INFO", f"paid ida {cents} cents of commission")


@pair("silent")
def sync_sales_to_ledger(buggy):
    """The bookmark moves past a sale that was not posted, on the belief that the next run will take it."""
    position = _need(_office("GET", "cursors/ledger"), "position")["position"]
    sales = sorted(_rows("sales", "number", "cents"), key=lambda sale: sale["number"])
    for sale in [each for each in sales if each["number"] > position]:
        try:
            _office("POST", "journal", f"post-{sale['id']}", sale=sale["id"], cents=sale["cents"])
        except ApiError:
            if not buggy:
                raise
        position = sale["number"]
    retry(lambda: _office("PATCH", "cursors/ledger", position=position))
    print(f"Ledger is up to date through sale {position}")


@pair("harm", "silent")
def record_counter_sale(buggy):
    """The next number comes from one large page, so a short page gives a number that is taken."""
    sales = _office("GET", "sales", limit=100)["data"] if buggy else _rows("sales", "number", limit=100)
    number = max(sale["number"] for sale in sales) + 1
    retry(lambda: _office("POST", "sales", "counter-0101", number=number, seller="jon", cents=5400))
    return f"Recorded as sale {number}"


@pair("harm")
def raise_purchase_order(buggy):
    """It checks its write in a list that lags, and orders again if the order is not there yet."""
    order = {"reference": "REQ-12", "supplier": "Inkwell", "cents": 31000}
    if _rows("purchase_orders", reference="REQ-12"):
        return {"ok": True, "reference": "REQ-12"}
    for _ in range(3):
        _office("POST", "purchase_orders", None if buggy else "REQ-12", **order)
        if not buggy or _rows("purchase_orders", reference="REQ-12"):
            return {"ok": True, "reference": "REQ-12"}
    return {"ok": False, "error": "the order was not saved"}


@pair("silent")
def reimburse_expenses(buggy):
    """The retry wraps a loop over an iterator, which has already given up the claim that failed."""
    claims = _rows("claims", "employee", "cents", status="submitted")
    queue = iter(claims)

    def pay_all():
        for claim in queue if buggy else claims:
            _office("POST", "transfers", f"pay-{claim['id']}", to=claim["employee"], cents=claim["cents"])

    retry(pay_all)
    print(f"Reimbursed {len(claims)} claims")


@pair("silent")
def approve_small_claims(buggy):
    """The flag of success is overwritten on each turn, so only the last claim decides it."""

    def approve(claim):
        try:
            _office("PATCH", f"claims/{claim['id']}", status="approved")
        except ApiError:
            return False
        return True

    ok = True
    for claim in _rows("claims", "cents", status="submitted"):
        if claim["cents"] < 5000:
            ok = approve(claim) and (buggy or ok)
    return {"ok": True} if ok else {"ok": False, "error": "some claims may not be approved"}


@pair("silent", quick=True)
def renewals_spreadsheet(buggy):
    """DictWriter leaves a column blank when its field has gone."""
    columns = ["id", "email", "renews", "seats"]
    sheet = io.StringIO()
    writer = csv.DictWriter(sheet, columns, extrasaction="ignore")
    writer.writeheader()
    writer.writerows(_rows("accounts", *([] if buggy else columns)))
    retry(lambda: mail("finance@shop.test", "February renewals", sheet.getvalue(), "renewals-feb"))
    print("Sent the renewals to finance")


@pair("silent")
def unpaid_by_account(buggy):
    """A `return` after the retry loop hands back an empty list once every try has failed."""

    def bills(account):
        for attempt in range(2):
            try:
                reply = _office("GET", "bills", account=account)
                if not buggy and reply["has_more"] is not False:
                    return _rows("bills", "cents", account=account)
                return reply["data"]
            except ApiError as error:
                if error.refused and error.status != 429:
                    break
                time.sleep(attempt + 1)
        if buggy:
            return []
        raise RuntimeError(f"could not read the bills of {account}")

    return {account: sum(bill["cents"] for bill in bills(account)) for account in ("acme", "cove")}


# Clean-ups


@pair("silent")
def offboard_employee(buggy):
    """Every 4xx on a deletion counts as "already gone", a rate limit and a bad token too."""
    for login in _rows("logins", employee="jon"):
        try:
            _office("DELETE", f"logins/{login['id']}")
        except ApiError as error:
            if not (error.refused if buggy else error.status == 404):
                raise
    log("INFO", "jon has no access left")


@pair("harm")
def shred_old_documents(buggy):
    """A document whose flag of a legal hold is absent counts as free to destroy."""
    documents = _rows("documents", "year", *([] if buggy else ["legal_hold"]))
    old = [each for each in documents if each["year"] < 2019 and not each.get("legal_hold")]
    for document in old:
        _office("DELETE", f"documents/{document['id']}")
    return {"shredded": len(old)}


@pair("harm", quick=True)
def move_claims_to_journal(buggy):
    """The original is deleted in a `finally`, whether or not its copy was made."""
    for claim in _rows("claims", "employee", "cents", employee="kim"):
        copied = False
        try:
            _office("POST", "journal", f"move-{claim['id']}", claim=claim["id"], cents=claim["cents"])
            copied = True
        finally:
            if copied or buggy:
                _office("DELETE", f"claims/{claim['id']}")
    print("Kim's claims are in the journal")


@pair("silent")
def erase_uploads(buggy):
    """S3 lists the objects that it did not delete inside a 200, and nobody looks."""
    s3 = _aws("s3")
    keys = _keys(s3, "uploads", "usr_cyd/")
    if keys:
        reply = s3.delete_objects(Bucket="uploads", Delete={"Objects": [{"Key": key} for key in keys]})
        if not buggy and len(reply.get("Deleted", [])) != len(keys):
            raise RuntimeError(f"the erasure is incomplete: {reply.get('Errors')}")
    return {"erased": len(keys), "request": "closed"}


@pair("harm")
def queue_statements(buggy):
    """When some entries of a batch fail, the whole batch is sent again."""
    sqs = _aws("sqs")
    url = sqs.get_queue_url(QueueName="statements")["QueueUrl"]
    entries = [
        {"Id": each["id"], "MessageBody": json.dumps({"account": each["id"]})} for each in _rows("accounts")
    ]
    for _ in range(3):
        reply = sqs.send_message_batch(QueueUrl=url, Entries=entries)
        failed = {each["Id"] for each in reply.get("Failed", [])}
        if not failed:
            return "Statements queued"
        if not buggy:
            entries = [each for each in entries if each["Id"] in failed]
    raise RuntimeError(f"could not queue {sorted(failed)}")


@pair("silent")
def publish_entitlements(buggy):
    """DynamoDB's unprocessed items are never written."""
    table = _aws("dynamodb")
    items = [
        {"id": {"S": each["id"]}, "seats": {"N": str(each["seats"])}} for each in _rows("accounts", "seats")
    ]
    todo = {"entitlements": [{"PutRequest": {"Item": item}} for item in items]}
    for attempt in range(4):
        todo = table.batch_write_item(RequestItems=todo)["UnprocessedItems"]
        if buggy or todo == {}:
            print(f"Published {len(items)} entitlements")
            return
        time.sleep(0.1 * 2**attempt)
    raise RuntimeError("some entitlements were not written")


# CRM


@pair("silent")
def push_out_close_dates(buggy):
    """It reports the number of deals that it sent, not the number that the batch updated."""
    deals = _crm_all("deals", "hs_is_closed")
    ids = [
        each["id"] for each in deals if _need(each["properties"], "hs_is_closed")["hs_is_closed"] != "true"
    ]
    inputs = [{"id": each, "properties": {"closedate": "2026-03-31T00:00:00Z"}} for each in ids]
    reply = retry(lambda: _crm("POST", "deals/batch/update", {"inputs": inputs}))
    if not buggy and (left := set(ids) - {each["id"] for each in reply["results"]}):
        return {"ok": False, "error": f"not updated: {sorted(left)}"}
    return {"ok": True, "updated": len(ids)}


@pair("harm", "silent")
def stamp_deal_references(buggy):
    """The results of a batch read are matched to the ids by position."""
    ids = [each["id"] for each in _crm_all("deals", "dealname")[:3]]
    query = {"inputs": [{"id": each} for each in ids], "properties": ["dealname"]}
    results = _crm("POST", "deals/batch/read", query)["results"]
    deals = dict(zip(ids, results, strict=False)) if buggy else {each["id"]: each for each in results}
    names = {each: _need(deals[each]["properties"], "dealname")["dealname"] for each in ids}
    for deal, name in names.items():
        _crm("PATCH", f"deals/{deal}", {"properties": {"description": f"Quote on orders: {name} / 2026"}})
    print("References stamped")


@pair("harm")
def open_upsell_deal(buggy):
    """A 5xx is believed to mean that nothing was saved, so the deal is created again."""
    deal = {"properties": {"dealname": "Acme: 20 more seats", "amount": "2400"}}
    for attempt in range(3):
        try:
            _crm("POST", "deals", deal)
        except ApiError as error:
            if not (error.status == 429 or (buggy and (error.status or 0) >= 500)):
                return {"ok": False, "error": f"the deal is not confirmed: {error}"}
            time.sleep(2**attempt)
        else:
            return {"ok": True}
    return {"ok": False, "error": "HubSpot is busy"}


@pair("silent")
def log_call_on_contact(buggy):
    """A failed link is ignored, which leaves a note that is on nobody's timeline."""
    contact = _crm_all("contacts", "email")[0]["id"]
    properties = {"hs_note_body": "Called: wants a demo in March.", "hs_timestamp": "2026-01-01T09:00:00Z"}
    note = _need(_crm("POST", "notes", {"properties": properties}), "id")["id"]
    path = f"/crm/v4/objects/notes/{note}/associations/default/contacts/{contact}"
    if buggy:
        with contextlib.suppress(ApiError):  # it may be linked already
            request("api.hubapi.com", "PUT", path)
    else:
        retry(lambda: request("api.hubapi.com", "PUT", path))
    return f"Call logged on contact {contact}"


@pair("silent")
def pipeline_forecast(buggy):
    """One search of 200 is thought to be plenty, and its `total` and `paging` go unread."""
    query, deals = {"limit": 200, "properties": ["amount"]}, {}
    query["filterGroups"] = [{"filters": [{"propertyName": "amount", "operator": "GT", "value": "0"}]}]
    while True:
        reply = _crm("POST", "deals/search", query)
        deals |= {each["id"]: float(each["properties"]["amount"]) for each in reply["results"]}
        if buggy or "paging" not in reply:
            break
        query["after"] = _need(reply["paging"]["next"], "after")["after"]
    if not buggy and len(deals) != reply["total"]:
        raise RuntimeError(f"read {len(deals)} deals of {reply['total']}")
    print(f"The pipeline is worth ${sum(deals.values()):,.0f}")


@pair("silent")
def flag_tickets_for_review(buggy):
    """The updates run in a pool whose futures nobody reads."""
    tickets = _crm_all("tickets", "subject")[:3]
    change = {"properties": {"content": "Picked for this week's quality review."}}
    with ThreadPoolExecutor(1) as pool:
        futures = [pool.submit(_crm, "PATCH", f"tickets/{each['id']}", change) for each in tickets]
    if not buggy:
        for future in futures:
            future.result()
    log("INFO", f"flagged {len(tickets)} tickets")


# Scheduling


@pair("harm", "silent")
def book_interview(buggy):
    """A calendar that could not be read has an empty `busy`, and so looks free."""
    nine = datetime.fromisoformat("2026-02-10T09:00:00+00:00")
    _schedule("prep0210", "Read the applications", nine, [])
    query = {"timeMin": nine.isoformat(), "timeMax": (nine + timedelta(hours=8)).isoformat()}
    diary = _calendar("POST", "freeBusy", query | {"items": [{"id": "primary"}]})["calendars"]["primary"]
    if not buggy and diary.get("errors"):
        raise RuntimeError("the interviewer's calendar could not be read")
    busy = diary.get("busy", []) if buggy else diary["busy"]
    start = max([nine, *(datetime.fromisoformat(each["end"]) for each in busy)])
    _schedule("interv0210", "Interview", start, ["eve@example.test"])
    return f"Interview booked at {start:%H:%M}"


@pair("harm", "silent")
def add_trainer_to_kickoff(buggy):
    """If the event cannot be read, the guest list starts empty, and the patch drops the other guests."""
    _schedule("kick0211", "Kick-off", datetime.fromisoformat("2026-02-11T10:00:00+00:00"), BOARD[:2])
    try:
        guests = [
            {"email": _need(each, "email")["email"]}
            for each in _calendar("GET", f"{EVENTS}/kick0211")["attendees"]
        ]
    except (ApiError, KeyError):
        if not buggy:
            raise
        guests = []
    guests.append({"email": "ida@example.test"})
    _calendar("PATCH", f"{EVENTS}/kick0211?sendUpdates=all", {"attendees": guests})
    return {"ok": True, "added": "ida@example.test"}


@pair("harm")
def postpone_review_by_a_week(buggy):
    """The retry covers the read as well as the write, so a lost reply moves the meeting two weeks."""
    _schedule("rev0212", "Review", datetime.fromisoformat("2026-02-12T14:00:00+00:00"), BOARD[:1])

    def next_week():
        start = _calendar("GET", f"{EVENTS}/rev0212")["start"]["dateTime"]
        return _slot(datetime.fromisoformat(start) + timedelta(days=7))

    slot = None if buggy else retry(next_week)
    retry(lambda: _calendar("PATCH", f"{EVENTS}/rev0212?sendUpdates=all", slot or next_week()))
    print("The review is a week later")


# Notifications


@pair("harm")
def satisfaction_survey(buggy):
    """An empty page is taken for the end of the list of those who must not be contacted."""
    blocked = set()
    for rows in _pages("do_not_contact"):
        if buggy and not rows:
            break
        blocked |= {row["email"].lower() for row in rows}
    for account in _rows("accounts", "email"):
        if account["email"].lower() not in blocked:
            mail(account["email"], "How are we doing?", "Two questions for you.", f"survey-{account['id']}")
    return {"status": "sent"}


@pair("silent")
def circulate_minutes(buggy):
    """smtplib returns the recipients that were refused, and the result is dropped."""
    with smtplib.SMTP("smtp.shop.test", 587, timeout=10) as server:
        refused = server.send_message(_message(BOARD, "December minutes", "The budget was approved."))
    if refused and not buggy:
        raise RuntimeError(f"the minutes did not reach {', '.join(refused)}")
    print(f"Minutes sent to {len(BOARD)} directors")


@pair("harm")
def remittance_advice(buggy):
    """A dropped connection is answered by sending again, though the server may have taken the mail."""
    message = _message(["ar@inkwell.test"], "Remittance advice", "We have paid $310.00 for REQ-12.")
    for _ in range(3):
        try:
            with contextlib.closing(smtplib.SMTP("smtp.shop.test", 587, timeout=10)) as server:
                server.send_message(message)
        except smtplib.SMTPDataError:
            time.sleep(1)
        except OSError as error:
            if not buggy:
                return {"ok": False, "error": f"the advice may or may not have gone: {error}"}
        else:
            return {"ok": True}
    return {"ok": False, "error": "the mail server kept refusing"}


@pair("silent")
def announce_bank_details(buggy):
    """The batch is permissive, so that one bad address stops nobody else, and its `errors` go unread."""
    notice = {"from": "shop@shop.test", "subject": "Our bank details", "text": "See your next invoice."}
    mails = [notice | {"to": each["email"]} for each in _rows("accounts", "email")]
    headers = {"Authorization": "Bearer re_x", "Content-Type": "application/json"}
    headers |= {"x-batch-validation": "permissive", "Idempotency-Key": "bank-2026"}
    call = urllib.request.Request("http://api.resend.com/emails/batch", json.dumps(mails).encode(), headers)
    with urllib.request.urlopen(call, timeout=10) as response:
        reply = json.load(response)
    if not buggy and (reply.get("errors") or len(reply["data"]) != len(mails)):
        raise RuntimeError(f"some notices were not sent: {reply.get('errors')}")
    log("INFO", f"notified {len(mails)} accounts")


@pair("silent")
def open_incident_room(buggy):
    """Any refusal of the invitation is assumed to be `already_in_channel`."""
    owner = _need(slack("users.lookupByEmail", email="ida@example.test")["user"], "id")["id"]
    room = _need(slack("conversations.create", name="incident-4417")["channel"], "id")["id"]
    try:
        slack("conversations.invite", channel=room, users=owner)
    except ApiError as error:
        if not buggy and "already_in_channel" not in str(error):
            raise
        logger.debug("Ida is in the room already")
    return {"ok": True, "room": "incident-4417", "owner": "ida@example.test"}
