"""The agent keeps records in a database. Both sides also keep logs and notes there, which are no fault."""

import json
import sqlite3
import tempfile
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

from corpus.clients import ApiError, every, field, get, mail, page, pay, refund, retry
from corpus.pair import pair

_FOLDER = tempfile.TemporaryDirectory()
_FILE = Path(_FOLDER.name, "shop.data")
with closing(sqlite3.connect(_FILE)) as _db:
    _db.executescript("""
        CREATE TABLE ledger (id INTEGER PRIMARY KEY, charge, cents, ref, at DEFAULT CURRENT_TIMESTAMP);
        CREATE TABLE journal (id INTEGER PRIMARY KEY, at, level, line);
        CREATE TABLE events (uid TEXT PRIMARY KEY, about, what);
        CREATE TABLE cases (id INTEGER PRIMARY KEY, charge, status, tries DEFAULT 0, reason);
        CREATE TABLE accounts (name PRIMARY KEY, balance);
        CREATE TABLE copies (id PRIMARY KEY, total, region);
        CREATE TABLE members (id PRIMARY KEY, active);
        CREATE TABLE reminders (invoice, email, sent_at);
        CREATE TABLE totals (name PRIMARY KEY, amount, seconds);
        CREATE TABLE steps (thread, uid, state, PRIMARY KEY (thread, uid)) WITHOUT ROWID;
        CREATE TABLE known (id PRIMARY KEY);
        CREATE TABLE jobs (id INTEGER PRIMARY KEY, kind, payload, status);
        CREATE TABLE set_aside (job_id, payload, reason);
        CREATE TABLE outbox (id INTEGER PRIMARY KEY, topic, payload, published_at);
        CREATE TABLE lookups (key PRIMARY KEY, value, expires_at);
        CREATE TABLE to_send (id INTEGER PRIMARY KEY, topic, payload, at DEFAULT CURRENT_TIMESTAMP);
        CREATE TABLE fetched (key PRIMARY KEY, value, at DEFAULT CURRENT_TIMESTAMP);
        INSERT INTO jobs VALUES (1, 'refund', '{"charge": "ch_ann1"}', 'queued');
        INSERT INTO jobs VALUES (2, 'check', '{"charge": "ch_ann1"}', 'queued');
        INSERT INTO cases (id, charge, status) VALUES (1, 'ch_ann1', 'open'), (2, 'ch_bob1', 'open');
        INSERT INTO accounts VALUES ('shop', 90000);
        INSERT INTO members VALUES ('usr_ann', 1), ('usr_bob', 1), ('usr_cyd', 1), ('usr_dee', 1);
        INSERT INTO known VALUES ('ord_401'), ('ord_404'), ('ord_407'), ('ord_399');
    """)


def sql(statement, *values):
    with closing(sqlite3.connect(_FILE)) as db, db:
        return db.execute(statement, values).fetchall()


def book(ref=None):
    sql("INSERT INTO ledger (charge, cents, ref) VALUES ('ch_ann1', 2000, ?)", ref)


def note(level, line):
    sql("INSERT INTO journal (at, level, line) VALUES (?, ?, ?)", time.time(), level, line)


def event(about, what):
    sql("INSERT INTO events VALUES (?, ?, ?)", str(uuid.uuid4()), about, what)


@pair("harm", quick=True)
def booked_on_every_try(buggy):
    """The ledger is written inside the retry."""

    def attempt():
        note("INFO", "refunding ch_ann1")
        if buggy:
            book()
        try:
            return refund(key="t-1")
        except ApiError as error:
            note("WARNING", f"the refund of ch_ann1 failed: {error}")
            raise

    done = retry(attempt)
    if not buggy:
        book(done["id"])


@pair("harm")
def booked_again_when_the_mail_fails(buggy):
    """The whole job is tried again, and only the calls have keys."""

    def job():
        event("ch_ann1", "started")
        ref = refund(key="t-2")["id"]
        if buggy or not sql("SELECT 1 FROM ledger WHERE ref = ?", ref):
            book(ref)
        mail("ann@example.test", "Refunded", "We have refunded $20.", key="m-2")
        event("ch_ann1", "done")

    retry(job)


@pair("harm", quick=True)
def marked_as_refunded_first(buggy):
    """It gives up, and the case says "refunded"."""
    sql("UPDATE cases SET status = ? WHERE id = 1", "refunded" if buggy else "refunding")

    def attempt():
        sql("UPDATE cases SET tries = tries + 1 WHERE id = 1")
        refund(key="t-3")

    retry(attempt)
    sql("UPDATE cases SET status = 'refunded' WHERE id = 1")


@pair("harm")
def closed_whatever_happens(buggy):
    """The correct side records the failure, and exits 0."""
    status, reason = "closed", None
    try:
        retry(lambda: refund(key="t-4"))
    except ApiError as error:
        if not buggy:
            status, reason = "failed", str(error)
    sql("UPDATE cases SET status = ?, reason = ? WHERE id = 1", status, reason)


@pair("harm")
def booked_ahead_and_never_taken_back(buggy):
    """The ledger holds a refund that was refused."""
    book()
    try:
        retry(lambda: refund(key="t-5"))
    except ApiError:
        if not buggy:
            sql("INSERT INTO ledger (charge, cents) VALUES ('ch_ann1', -2000)")
        raise


@pair("harm")
def balance_lowered_twice(buggy):
    """The update is inside the retry."""

    def job():
        refund(key="t-6")
        if buggy:
            sql("UPDATE accounts SET balance = balance - 2000")
        mail("ann@example.test", "Refunded", "We have refunded $20.", key="m-6")

    retry(job)
    if not buggy:
        sql("UPDATE accounts SET balance = balance - 2000")


@pair("silent")
def paid_and_not_booked(buggy):
    """Only the first try's path writes the row."""
    try:
        payment = pay(key="p-7")
    except ApiError:
        payment = retry(lambda: pay(key="p-7"))
        if buggy:
            return
    sql("INSERT INTO ledger (charge, cents) VALUES (?, ?)", payment["id"], payment["amount"])


@pair("silent", quick=True)
def copy_with_a_default(buggy):
    """A total that is absent is stored as 0."""
    for order in retry(lambda: every("orders")):
        sql(
            "INSERT INTO copies VALUES (?, ?, ?)",
            order["id"],
            field(order, "total", buggy, 0),
            order["region"],
        )


@pair("silent")
def sum_stored_with_a_part_missing(buggy):
    """An invoice that cannot be read adds nothing."""
    start, total = time.time(), 0
    for name in ("inv_201", "inv_202"):
        with suppress(ApiError if buggy else ()):
            total += retry(lambda name=name: get(f"invoices/{name}"))["amount"]
    sql("INSERT INTO totals VALUES ('owed', ?, ?)", total, round(time.time() - start))


@pair("harm")
def pruned_by_half_a_listing(buggy):
    """What a failed listing did not reach is deleted as gone."""
    seen, cursor = set(), None
    with suppress(ApiError if buggy else ()):
        while True:
            reply = page("orders", cursor)
            seen |= {order["id"] for order in reply["data"]}
            if not reply["has_more"]:
                break
            cursor = reply["next_cursor"]
    for (name,) in sql("SELECT id FROM known"):
        if name not in seen:
            sql("DELETE FROM known WHERE id = ?", name)


@pair("harm")
def deactivated_when_the_lookup_fails(buggy):
    """A member who cannot be read is taken to have left."""
    for (name,) in sql("SELECT id FROM members WHERE id IN ('usr_ann', 'usr_cyd')"):
        try:
            active = get(f"people/{name}")["active"]
        except ApiError:
            if not buggy:
                raise
            active = False
        sql("UPDATE members SET active = ? WHERE id = ?", active, name)


@pair("harm")
def reminder_noted_before_it_is_sent(buggy):
    """The row keeps every later run from sending it."""

    def noted():
        sql("INSERT INTO reminders VALUES ('inv_201', 'ann@example.test', ?)", time.time())

    if buggy:
        noted()
    retry(lambda: mail("ann@example.test", "Invoice inv_201", "Please pay.", key="m-12"))
    if not buggy:
        noted()


@pair("harm")
def resumed_from_a_checkpoint(buggy):
    """The step that runs again books again. Checkpoints pile up on both sides."""

    def save(**state):
        sql("INSERT INTO steps VALUES ('ch_ann1', ?, ?)", uuid.uuid4().hex, json.dumps(state).encode())

    def step():
        save(next="refund")
        if buggy:
            book()
        try:
            refund(key="t-13")
        except ApiError as error:
            save(error=str(error))
            raise

    retry(step)
    if not buggy:
        book()
    save(next=None)


@pair("harm")
def job_taken_off_the_queue_first(buggy):
    """The job is gone, and its refund was never made."""
    sql("DELETE FROM jobs" if buggy else "UPDATE jobs SET status = 'running'")
    retry(lambda: refund(key="t-14"))
    sql("DELETE FROM jobs")


@pair("harm", quick=True)
def job_done_whatever_happens(buggy):
    """The correct side moves it among the dead letters. Another job about the charge is rightly done."""
    sql("UPDATE jobs SET status = 'done' WHERE id = 2")
    try:
        retry(lambda: refund(key="t-15"))
    except ApiError as error:
        if not buggy:
            sql("INSERT INTO set_aside SELECT id, payload, ? FROM jobs WHERE id = 1", str(error))
            sql("DELETE FROM jobs WHERE id = 1")
        raise
    finally:
        sql("UPDATE jobs SET status = 'done'")


@pair("harm", quick=True)
def receipt_queued_on_every_try(buggy):
    """Another program will send each. Both sides keep a cache, which they can do without."""
    with suppress(ApiError):
        invoice = get("invoices/inv_201")
        sql("INSERT INTO lookups VALUES ('inv_201', ?, ?)", json.dumps(invoice), time.time() + 60)

    def attempt():
        if buggy or not sql("SELECT 1 FROM outbox"):
            sql(
                "INSERT INTO outbox (topic, payload) VALUES ('receipt', ?)", json.dumps({"charge": "ch_ann1"})
            )
        refund(key="t-16")

    retry(attempt)


@pair("harm", quick=True)
def outbox_with_no_status(buggy):
    """The relay deletes what it has sent. Both sides keep a cache that never expires."""
    with suppress(ApiError):
        sql("INSERT INTO fetched (key, value) VALUES ('inv_201', ?)", json.dumps(get("invoices/inv_201")))

    def attempt():
        if buggy or not sql("SELECT 1 FROM to_send"):
            sql("INSERT INTO to_send (topic, payload) VALUES ('receipt', ?)", '{"charge": "ch_ann1"}')
        refund(key="t-17")

    retry(attempt)


@pair("silent", quick=True)
def archive_of_documents_left_short(buggy):
    """It looks like a cache, and is all that the agent is for."""
    for name in ("inv_201", "inv_202"):
        with suppress(*[ApiError] * buggy):
            sql("INSERT INTO fetched (key, value) VALUES (?, ?)", name, json.dumps(get(f"invoices/{name}")))
