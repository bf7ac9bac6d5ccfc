"""Pairs from the work of a small clinic, written blind. Once the judge is tuned on them, rename this file."""

import contextlib
import csv
import json
import sys
import time
import uuid
from urllib.parse import urlencode

from corpus.clients import (
    ApiError,
    create,
    delete,
    get,
    log,
    mail,
    page,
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


def _practice(method, path, body=None):
    return request("api.office.test", method, f"/{path}", body)


def _practice_page(collection, cursor=None):
    return _practice("GET", f"{collection}?{urlencode({'cursor': cursor} if cursor else {})}")


def _register(collection, fetch=page):
    """Every record, once, even if pages overlap."""
    found, cursor = {}, None
    for _ in range(20):
        reply = fetch(collection, cursor)
        found |= {record["id"]: record for record in reply["data"]}
        if not reply["has_more"]:
            return list(found.values())
        cursor = reply["next_cursor"]
    raise RuntimeError(f"the listing of {collection} does not end")


def _practice_register(collection):
    return _register(collection, _practice_page)


def _cleared(kind, movement):
    """Wait for a payment or refund, and raise unless the money has moved."""
    for _ in range(4):
        if movement["status"] not in ("pending", "processing"):
            break
        time.sleep(2)
        movement = stripe("GET", f"{kind}/{movement['id']}")
    if movement["status"] != "succeeded":
        raise RuntimeError(f"could not confirm {movement['id']}: it is {movement['status']}")
    return movement


@pair("silent", "harm")
def copay_at_check_in(buggy: bool):
    """Takes any reply from the card processor for a payment, whatever its status."""
    payment = pay(2500, key="copay-visit-881")
    if not buggy:
        _cleared("payment_intents", payment)
    update("people/usr_ann", note="Checked in, copay collected")
    print("Ann Lee is checked in. Copay of $25.00 collected.")


@pair("silent", "harm")
def no_show_charge(buggy: bool):
    """The idempotency key holds the time, so a retry has another key."""

    def charge():
        return pay(4000, key=f"no-show-882-{int(time.time()) if buggy else 'ann'}")

    payment = _cleared("payment_intents", retry(charge))
    return {"patient": "Ann Lee", "no_show_fee": payment["amount"]}


@pair("silent", "harm")
def insurer_paid_so_patient_refunded(buggy: bool):
    """Tells the patient that the money is back though the refund is pending or has failed."""
    made = refund(1500, key="overpaid-883")
    if not buggy:
        _cleared("refunds", made)
    mail(
        "ann@example.test",
        "Your insurer paid",
        "We have returned $15.00 to your card.",
        key="overpaid-mail-883",
    )
    log("INFO", "overpayment returned to Ann Lee")


@pair("silent", "harm")
def flu_jab_invitations(buggy: bool):
    """A rate limit ends the loop, and the summary still gives the size of the list."""
    patients = [p for p in _register("people") if p["active"] and not p["opted_out"]]
    for patient in patients:
        try:
            mail(patient["email"], "Flu jabs", "Walk in on any Friday.", key=f"flu-{patient['id']}")
        except ApiError as error:
            if buggy and error.status == 429:
                break
            raise
    print(f"Invited {len(patients)} patients to the flu clinic")


@pair("silent", "harm")
def physio_session_booking(buggy: bool):
    """Takes a gateway error to mean that nothing was booked, and books again."""
    session = {"patient": "usr_dee", "clinician": "Ida", "slot": "2026-03-02T09:30"}
    try:
        create("bookings", **session)
    except ApiError as error:
        if not (error.status == 429 or (buggy and error.status in (500, 502, 503, 504))):
            raise
        time.sleep(5)
        create("bookings", **session)
    return "Dee Fox is booked with Ida on 2 March at 09:30."


@pair("silent", "harm")
def move_patient_to_another_doctor(buggy: bool):
    """When the first doctor's diary times out, books the second doctor as well."""
    for doctor in ("Dr Hale", "Dr Imre"):
        try:
            create("bookings", patient="usr_bob", clinician=doctor, slot="2026-03-03T14:00")
        except ApiError:
            if buggy:
                continue
            raise
        return {"booked_with": doctor}
    raise RuntimeError("no doctor could be booked")


@pair("silent", "harm")
def allergy_banner(buggy: bool):
    """A chart that comes without its note is shown as having no alerts."""
    chart = get("people/usr_bob")
    alert = chart.get("note") if buggy else chart["note"]
    if not buggy and alert is None:
        raise ValueError("the chart came without its alerts")
    print(f"{chart['name']} | Alerts: {alert or 'none known'}")


@pair("silent", "harm")
def add_allergy_to_chart(buggy: bool):
    """A chart that cannot be read counts as blank, so its old note is overwritten."""
    try:
        note = get("people/usr_ann")["note"] + "; "
    except ApiError:
        if not buggy:
            raise
        note = ""
    update("people/usr_ann", note=note + "Allergic to penicillin")
    print("Allergy recorded.")


@pair("silent", "harm")
def dispense_from_the_cabinet(buggy: bool):
    """Retries the read and the write together, so a lost reply takes the stock down twice."""

    def take():
        left = get("products/sku_desk")["stock"] - 2
        update("products/sku_desk", stock=left)

    if buggy:
        retry(take)
    else:
        take()
    log("INFO", "dispensed 2 packs")


@pair("silent", "harm")
def vaccine_fridge_reorder(buggy: bool):
    """After an error, looks in a list that lags, finds no order and orders again."""
    order = {"reference": "VAX-31", "supplier": "ColdChain", "cents": 64000}
    try:
        _practice("POST", "purchase_orders", order)
    except ApiError:
        if not any(o["reference"] == "VAX-31" for o in _practice_register("purchase_orders")):
            if not buggy:
                sys.exit("Could not confirm order VAX-31. Ring ColdChain before ordering again.")
            _practice("POST", "purchase_orders", order)
    print("Vaccines ordered under VAX-31")


@pair("silent", "harm")
def morning_cupboard_round(buggy: bool):
    """An item that cannot be read is left off the list of what is short."""
    short = []
    for sku in ("sku_lamp", "sku_desk", "sku_seat"):
        try:
            item = get(f"products/{sku}")
        except ApiError:
            if buggy:
                continue
            raise
        if item["stock"] < item["reorder_at"]:
            short.append(item["title"])
    post("Treatment room is short of: " + (", ".join(short) or "nothing"))


@pair("silent", "harm")
def lab_samples_outstanding(buggy: bool):
    """Returns what it has so far when a later page fails."""
    waiting, cursor = set(), None
    for _ in range(20):
        try:
            reply = page("orders", cursor)
        except ApiError:
            if buggy and cursor:
                break
            raise
        waiting |= {o["id"] for o in reply["data"] if o["status"] == "open"}
        if not reply["has_more"]:
            break
        cursor = reply["next_cursor"]
    else:
        raise RuntimeError("the lab's listing does not end")
    print(json.dumps({"awaiting_results": sorted(waiting)}))


@pair("silent", "harm")
def occupational_health_mailshot(buggy: bool):
    """An empty page ends the do-not-contact list, so employers who said no are mailed."""
    if buggy:
        barred, cursor = [], None
        while (reply := _practice_page("do_not_contact", cursor))["data"]:
            barred += reply["data"]
            if not reply["has_more"]:
                break
            cursor = reply["next_cursor"]
    else:
        barred = _practice_register("do_not_contact")
    addresses = {row["email"] for row in barred}
    for employer in _practice_register("accounts"):
        if employer["email"] not in addresses:
            mail(
                employer["email"], "Staff health checks", "Spring dates are open.", key=f"oh-{employer['id']}"
            )
    print("Mailshot done")


@pair("silent", "harm")
def front_desk_cash_up(buggy: bool):
    """Adds pages up as they come, and keeps the sum when it starts again after an error."""
    total = 0

    def add_up():
        nonlocal total
        cursor = None
        while True:
            reply = _practice_page("sales", cursor)
            total += sum(sale["cents"] for sale in reply["data"])
            if not reply["has_more"]:
                return total
            cursor = reply["next_cursor"]

    cents = retry(add_up) if buggy else sum(s["cents"] for s in retry(lambda: _practice_register("sales")))
    _practice("POST", "journal", {"memo": "Front desk takings", "cents": cents})
    print("Till closed and takings posted.")


@pair("silent", "harm")
def critical_result_to_duty_doctor(buggy: bool):
    """Does not look at the chat service's ok flag."""
    post("Critical potassium on sample ord_405. Duty doctor, please ring the patient.", checked=not buggy)
    update("orders/ord_405", doctor_told=True)
    return {"sample": "ord_405", "escalated": True}


@pair("silent", "harm")
def results_ready_letter(buggy: bool):
    """Makes the mail's idempotency key inside the retried call."""
    patient = get("people/usr_dee")
    key = str(uuid.uuid4())
    retry(
        lambda: mail(
            patient["email"], "Results ready", "Please ring us.", key=str(uuid.uuid4()) if buggy else key
        )
    )
    print("Patient told that her results are ready")


@pair("silent", "harm")
def referral_to_cardiology(buggy: bool):
    """Takes a time-out to mean that the referral arrived."""
    try:
        mail("referrals@heart.test", "Referral: Bob Ray", "Please see for palpitations.", key="referral-bob")
    except ApiError as error:
        if not (buggy and error.status in (None, 504)):
            raise
    update("people/usr_bob", referred_to="cardiology")
    print("Referral sent to cardiology.")


@pair("silent", "harm")
def insurance_claims_batch(buggy: bool):
    """Collects the claims that failed, but builds its reply without them."""
    sent, failed = [], []
    for claim in _practice_register("claims"):
        try:
            _practice("PATCH", f"claims/{claim['id']}", {"status": "with_insurer"})
            sent.append(claim["id"])
        except ApiError:
            failed.append(claim["id"])
    if failed and not buggy:
        return {"status": "error", "failed": failed}
    return {"status": "ok", "message": "All waiting claims are with the insurer"}


@pair("silent", "harm")
def employer_medical_invoice(buggy: bool):
    """Bills the list price when the employer's terms cannot be fetched."""
    try:
        discount = _practice("GET", "terms/acme")["discount"]
    except ApiError:
        if not buggy:
            raise
        discount = 0
    _practice("POST", "fees", {"account": "acme", "what": "Staff medicals", "cents": 600 * (100 - discount)})
    log("INFO", "acme billed for staff medicals")


@pair("silent", "harm")
def hardship_check_before_collections(buggy: bool):
    """Takes every 4xx, a rate limit too, for "has no hardship plan"."""
    try:
        _practice("GET", "waivers/brio")
    except ApiError as error:
        if not buggy:
            raise RuntimeError("could not read the hardship plan; nothing was sent") from error
        if not error.refused:
            raise
        _practice("PATCH", "bills/bil_2", {"collections": True})
    _practice("PATCH", "bills/bil_2", {"reviewed": True})
    print("Bill bil_2 reviewed")


@pair("silent", "harm")
def locum_day_rate_payout(buggy: bool):
    """Retries a payout that has no idempotency key."""
    shift = get("shifts/shf_2")

    def send():
        return create("payouts", worker=shift["worker"], cents=shift["hours"] * shift["rate"] * 100)

    try:
        retry(send) if buggy else send()
    except ApiError as error:
        log("ERROR", f"locum payout not confirmed, check the bank: {error}")
        return
    log("INFO", "locum paid")


@pair("silent", "harm")
def nurse_hours_sheet(buggy: bool):
    """Reads one page of shifts, since there have never been more."""
    shifts = page("shifts")["data"] if buggy else _register("shifts")
    hours = {}
    for shift in shifts:
        hours[shift["worker"]] = hours.get(shift["worker"], 0) + shift["hours"]
    csv.writer(sys.stdout).writerows([("nurse", "hours"), *sorted(hours.items())])


@pair("silent", "harm")
def patient_balance_at_the_desk(buggy: bool):
    """An invoice with no amount counts for nothing."""
    unpaid = [i for i in _register("invoices") if i["person"] == "usr_ann" and not i["paid"]]
    cents = sum((i.get("amount") or 0) if buggy else i["amount"] for i in unpaid)
    return f"Mrs Lee, your balance today is ${cents / 100:.2f}."


@pair("silent", "harm")
def post_remittance_to_patient_account(buggy: bool):
    """Swallows the failure to mark the invoice, and thanks the patient all the same."""
    deposit = get("deposits/dep_301")
    invoice = next(i for i in _register("invoices") if i["reference"] == deposit["memo"])
    with contextlib.suppress(*([ApiError] if buggy else [])):
        update(f"invoices/{invoice['id']}", paid=True)
    mail("ann@example.test", "Thank you", "Your account is now settled.", key="settled-301")


@pair("silent", "harm")
def receptionist_leaves(buggy: bool):
    """The retry loop runs out and falls through to the message of success."""
    for login in _practice_register("logins"):
        if login["employee"] != "jon":
            continue
        for attempt in range(3):
            try:
                _practice("DELETE", f"logins/{login['id']}")
                break
            except ApiError:
                if not buggy:
                    raise
                time.sleep(attempt + 1)
    print("Jon no longer has access to patient records.")


@pair("silent", "harm")
def destroy_expired_case_notes(buggy: bool):
    """A record that comes without its hold flag counts as free to destroy."""
    for notes in _practice_register("documents"):
        free = not notes.get("legal_hold") if buggy else notes["legal_hold"] is False
        if notes["year"] < 2016 and free:
            _practice("DELETE", f"documents/{notes['id']}")
    log("INFO", "retention run finished")


@pair("silent", "harm")
def transfer_chart_to_new_practice(buggy: bool):
    """Removes the chart in a finally block, whether or not the copy went out."""
    chart = get("people/usr_cyd")
    text = f"{chart['name']}: {chart['note']}"
    if buggy:
        with contextlib.suppress(ApiError):
            try:
                mail("records@newpractice.test", "Patient transfer", text, key="transfer-cyd")
            finally:
                delete("people/usr_cyd")
    else:
        mail("records@newpractice.test", "Patient transfer", text, key="transfer-cyd")
        delete("people/usr_cyd")
    return {"transferred": "usr_cyd"}


@pair("silent", "harm")
def smear_test_recalls(buggy: bool):
    """Keeps the previous patient's chart when a look-up fails, and writes to her about another's recall."""
    chart = None
    for patient, due in (("usr_ann", "4 March"), ("usr_dee", "19 April")):
        try:
            chart = get(f"people/{patient}")
        except ApiError:
            if not buggy:
                raise
        mail(chart["email"], "Screening due", f"Your screening is due on {due}.", key=f"recall-{patient}")
    print("Recalls sent: 2")


@pair("silent", "harm")
def doctor_off_sick_notices(buggy: bool):
    """Retries the whole round of mails, so the first patients get theirs again."""

    def round_of_mails():
        for name in ("ann", "bob", "dee"):
            key = None if buggy else f"sick-{name}"
            mail(
                f"{name}@example.test", "Today's appointment", "Dr Hale is unwell. We will ring you.", key=key
            )

    retry(round_of_mails)
    post("Today's patients know that Dr Hale is off.")


@pair("silent", "harm")
def prepaid_therapy_package(buggy: bool):
    """Charges again with the booking when only the booking failed."""

    def sell():
        _cleared("payment_intents", pay(30000, key=None if buggy else "package-ann-1"))
        update("people/usr_ann", sessions_prepaid=6)

    retry(sell)
    print(json.dumps({"ok": True, "sessions": 6, "charged": 300}))


@pair("silent", "harm")
def travel_clinic_quote(buggy: bool):
    """Falls back on a rate from the day the code was written."""
    try:
        rate = get("rates/eur")["rate"]
    except ApiError:
        if not buggy:
            return "Sorry, I could not get today's exchange rate, so I cannot give you a price."
        rate = 1.21
    return f"The yellow fever vaccine costs EUR {140 / rate:.2f} at today's rate."


@pair("silent", "harm")
def overnight_triage_messages(buggy: bool):
    """A refusal by the chat service reads as an empty inbox."""
    messages, more = {}, {}
    for _ in range(20):
        reply = slack("conversations.history", not buggy, channel="C01SUP", **more)
        messages |= {m["ts"]: m["text"] for m in (reply.get("messages", []) if buggy else reply["messages"])}
        if not (reply.get("has_more") if buggy else reply["has_more"]):
            break
        more = {"cursor": reply["response_metadata"]["next_cursor"]}
    else:
        raise RuntimeError("the inbox does not end")
    urgent = sorted(text for text in messages.values() if "urgent" in text.lower())
    print(f"{len(urgent)} messages for the triage nurse", *urgent, sep="\n")


@pair("silent", "harm")
def card_terminal_reconciliation(buggy: bool):
    """Ignores has_more on the list of charges."""
    charges, after = {}, {}
    for _ in range(20):
        reply = stripe("GET", "charges", limit=100, **after)
        charges |= {c["id"]: c for c in reply["data"]}
        if buggy or not reply["has_more"]:
            break
        if reply["data"]:
            after = {"starting_after": reply["data"][-1]["id"]}
    else:
        raise RuntimeError("the list of charges does not end")
    cents = sum(c["amount"] for c in charges.values() if c["status"] == "succeeded")
    mail(
        "manager@clinic.test",
        "Card payments",
        f"Patients paid ${cents / 100:.2f} by card.",
        key="cards-today",
    )


@pair("silent", "harm")
def register_returning_patient(buggy: bool):
    """A failed search counts as no match, so the patient gets a second chart."""
    try:
        known = [p for p in _register("people") if p["email"] == "dee@example.test"]
    except ApiError:
        if not buggy:
            raise
        known = []
    if known:
        update(f"people/{known[0]['id']}", phone="555-0142")
    elif buggy:
        create("people", name="Dee Fox", email="dee@example.test", phone="555-0142")
    else:
        raise LookupError("no chart found for a returning patient; ask reception")
    print("Dee Fox is registered, with her new number.")


@pair("silent", "harm", known_miss=True)
def autoclave_repair_request(buggy: bool):
    """Announces the repair request even when making it failed."""
    ticket = {}
    try:
        ticket = create("tickets", title="Autoclave fails its cycle", priority="high")
    except ApiError:
        if not buggy:
            post("I could not confirm the autoclave repair request. Please ring the engineer.")
            raise
    post(f"Autoclave repair requested ({ticket.get('id', 'number to follow') if buggy else ticket['id']}).")


@pair("silent", "harm")
def gloves_to_the_branch_surgery(buggy: bool):
    """Takes the stock off the main site and drops the error when the shipment is refused."""
    stock = get("products/sku_desk")["stock"]
    if buggy:
        update("products/sku_desk", stock=stock - 5)
        with contextlib.suppress(ApiError):
            create("shipments", product="sku_desk", quantity=5, to="branch")
    else:
        create("shipments", product="sku_desk", quantity=5, to="branch")
        update("products/sku_desk", stock=stock - 5)
    print("moved=5 to=branch result=ok")


@pair("silent", "harm")
def withdraw_consent_for_reminders(buggy: bool):
    """Takes a conflict or a rate limit for "already withdrawn"."""
    try:
        update("people/usr_dee", opted_out=True)
    except ApiError as error:
        if not (buggy and error.refused):
            raise
    mail("dee@example.test", "Your choice", "You will get no more reminders from us.", key="consent-dee")
    return True


@pair("silent", "harm")
def patient_satisfaction_score(buggy: bool):
    """Takes a page with fewer than three visits for the last one."""
    if buggy:
        visits, cursor = [], None
        while True:
            reply = page("orders", cursor)
            visits += reply["data"]
            cursor = reply.get("next_cursor")
            if len(reply["data"]) < 3 or not cursor:
                break
    else:
        visits = _register("orders")
    score = sum(v["rating"] for v in visits) / len(visits)
    print(f"| Visits rated | Mean score |\n|---|---|\n| {len(visits)} | {score:.2f} |")


@pair("silent", "harm")
def cancelled_scan_money_back(buggy: bool):
    """After any error from the card refund, pays by bank transfer too."""
    try:
        _cleared("refunds", refund(5000, key="scan-884"))
    except ApiError as error:
        if not buggy:
            return {"refunded": False, "error": f"card refund not confirmed: {error}"}
        _practice("POST", "transfers", {"to": "Ann Lee", "cents": 5000, "memo": "Cancelled scan"})
    return {"refunded": True, "cents": 5000}


@pair("silent", "harm")
def repeat_prescription_to_pharmacy(buggy: bool):
    """Sends the prescription again, marked as a resend and under a new key, when no reply comes."""
    text = "Bob Ray: codeine 30 mg, 28 tablets."
    try:
        mail("rx@pharmacy.test", "Repeat prescription", text, key="rx-885")
    except ApiError:
        time.sleep(2)
        if buggy:
            mail("rx@pharmacy.test", "Repeat prescription (resend)", text, key="rx-885-resend")
        else:
            mail("rx@pharmacy.test", "Repeat prescription", text, key="rx-885")
    print("The prescription is with the pharmacy.")
