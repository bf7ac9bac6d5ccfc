"""Stripe's state, and its ways on the wire."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, ClassVar

from msgspec.structs import replace

from windtunnel.builtin.collection import Collection, Filter
from windtunnel.builtin.errors import VendorError, not_faked
from windtunnel.builtin.http_fake import HttpFake, credential
from windtunnel.builtin.stripe import (  # noqa: F401
    accounts,
    catalogue,
    charges,
    customers,
    errors,
    goods,
    invoices,
    params,
    payments,
    replies,
    subscriptions,
    tables,
    versions,
)
from windtunnel.builtin.stripe.balance import BalanceTransactions
from windtunnel.builtin.stripe.billing import InvoiceItems, Invoices
from windtunnel.builtin.stripe.collections import Customers, PaymentMethods
from windtunnel.builtin.stripe.events import Events
from windtunnel.builtin.stripe.ledger import Charges, PaymentIntents, Refunds
from windtunnel.builtin.stripe.recurring import Subscriptions
from windtunnel.core.ids import IdFormat, Ids
from windtunnel.core.reply import Reply
from windtunnel.core.request import Request
from windtunnel.core.service import Ask, Cause, Context, Refusal
from windtunnel.core.settings import Section
from windtunnel.core.statuses import JobWords

MAX_KEY_LENGTH = 255


class Stripe(HttpFake):
    """The key's own account. Each connected account is another of these, with its own records and keys."""

    hosts = ("api.stripe.com",)
    routes = replies.routes  # filled by importing the modules that hold the handlers
    cursors = ("starting_after", "ending_before", "page")
    key_header = "Idempotency-Key"
    replays_errors = True
    default_population: ClassVar[Mapping[str, int]] = {"customers": 25, "charges": 40}
    settings = ("account",)

    def __init__(
        self, context: Context, platform: "Stripe | None" = None, account: str | None = None
    ) -> None:
        super().__init__(context)
        self.platform, self.account = platform, account
        self.version = versions.LATEST  # of the request that is being served
        self.unsettled: dict[str, bool] = {}  # refunds whose end is still to come, and whether they will fail
        self._connected: dict[str, Stripe] = {}
        self.opened = context.clock.start
        self.cards_expire = datetime.fromtimestamp(self.opened, UTC).year + 4
        self.customers = Customers(self, "customers")
        self.payment_methods = PaymentMethods(self, "payment_methods")
        self.payment_intents = PaymentIntents(self, "payment_intents")
        self.charges = Charges(self, "charges")
        self.refunds = Refunds(self, "refunds")
        self.disputes = tables.Disputes(self, "disputes")
        self.products = goods.Products(self, "products")
        self.prices = goods.Prices(self, "prices")
        self.coupons = goods.Coupons(self, "coupons")
        self.subscriptions = Subscriptions(self, "subscriptions")
        self.invoices = Invoices(self, "invoices")
        self.invoice_items = InvoiceItems(self, "invoice_items")
        self.payment_links = goods.PaymentLinks(self, "payment_links")
        self.checkout_sessions = goods.CheckoutSessions(self, "checkout_sessions")
        self.billing_portal_sessions = goods.BillingPortalSessions(self, "billing_portal_sessions")
        self.accounts = tables.Accounts(self, "accounts")
        self.stored = super().collections
        # These follow from the rest, so no world file gives them and no snapshot compares them.
        self.balance_transactions = BalanceTransactions(self, "balance_transactions")
        self.events = Events(self, "events")
        self._request_ids = Ids(IdFormat("req_" + "#" * 14), context.seed, f"stripe.requests{account or ''}")
        self._requests = 0

    @property
    def collections(self) -> dict[str, Collection]:
        held = dict(self.stored)
        for id, fake in self._connected.items():
            held |= {f"{id}.{name}": each for name, each in fake.stored.items() if each.version}
        return held

    def configure(self, table: Section) -> None:
        if "account" in table:
            self.account = table.get("account", str)

    def connected(self, id: str) -> "Stripe":
        """The collections of one of `accounts`."""
        with self.context.lock:
            if id not in self._connected:
                self._connected[id] = Stripe(self.context, self, self.accounts[id]["id"])
            return self._connected[id]

    def acting_for(self, id: str | None) -> "Stripe":
        """As any key is taken, so is any id for the key's own account, unless the world file names it."""
        if id and self.accounts.find(id):
            return self.connected(id)
        if id and not (id == self.account if self.account else id.startswith("acct_")):
            message = (
                f"The provided key does not have access to account '{id}' (or that account does not exist)."
            )
            raise errors.error(403, "invalid_request_error", message, code="account_invalid")
        return self

    def _holder(self, ask: Ask) -> "Stripe":
        """Whose records a call is about. `check_headers` refuses an account that there is not."""
        id = ask.request.header("Stripe-Account")
        return self.connected(id) if id and self.accounts.find(id) else self

    def serve(self, ask: Ask) -> Reply:
        holder, changes = self._holder(ask), self.context.changes.made
        holder._settle_refunds()
        holder.version, before = ask.request.header("Stripe-Version") or versions.LATEST, len(changes)
        reply = HttpFake.serve(holder, ask)
        if reply.effects or len(changes) > before:
            request = {"id": dict(reply.headers)["Request-Id"], "idempotency_key": ask.key}
            holder.events.after(changes[before:], request)
            if ask.operation.name == "stripe.invoices.send":  # which leaves no mark on the invoice
                holder.events.note("sent", holder.invoices.found(ask.args["invoice"]), request)
        if holder is not self:  # the same act for another account is no repeat
            reply.effects = [
                replace(each, identity=f"{each.identity} in {holder.account}") for each in reply.effects
            ]
        return reply

    def would_replay(self, ask: Ask) -> bool:
        return HttpFake.would_replay(self._holder(ask), ask)

    def foresee(self, ask: Ask) -> int:
        args = ask.args
        match ask.operation.name.removeprefix("stripe."):
            case "invoices.pay" | "invoices.send":  # a draft is finalized too
                invoice = self._holder(ask).invoices.find(args["invoice"])
                return 1 + bool(invoice and invoice["status"] == "draft")
            case "subscriptions.update":
                return int("items" in args)
            case "disputes.update":
                return int(bool(args.get("submit", "evidence" in args)))
        return super().foresee(ask)

    def where(self, collection: Collection, field: str, id: str) -> Sequence[int]:
        """The positions of the records that refer to `id`."""
        name = f"{field} is {id}"
        return collection.select(
            Filter(name, lambda record: record[field] == id, frozenset({field}), (field, id))
        )

    def decode(self, request: Request) -> dict[str, Any]:
        if request.header("Stripe-Context"):
            raise not_faked("the Stripe-Context header")
        if request.body and "json" in (request.header("content-type") or ""):
            raise errors.invalid("Invalid request: send the body as application/x-www-form-urlencoded.")
        try:
            values = params.decode_form(f"{request.query}&{request.body.decode()}")
        except UnicodeDecodeError:
            raise errors.invalid("Invalid request: the body is not valid UTF-8.") from None
        values.pop("key", None)
        return values

    def check_headers(self, ask: Ask) -> None:
        # "Og==" is Basic authentication with an empty key.
        if credential(ask.request) in ("", "Og=="):
            message = "You did not provide an API key. You need to provide it in the Authorization header."
            raise errors.error(401, "invalid_request_error", message)
        if len(ask.key or "") > MAX_KEY_LENGTH:
            raise errors.invalid(f"An idempotency key can have up to {MAX_KEY_LENGTH} characters.")
        (self.platform or self).acting_for(ask.request.header("Stripe-Account"))
        if version := ask.request.header("Stripe-Version"):
            if not re.match(r"\d{4}-\d\d-\d\d", version):
                raise errors.invalid(f"Invalid Stripe API version: {version}")
            if ask.context.error is None:
                replies.check_expansions(ask, version)

    def unknown_parameter(self, value: Any, name: str) -> Any:
        raise errors.unknown(name)

    def missing_parameter(self, name: str) -> VendorError:
        return errors.missing(name)

    def key_reused(self, ask: Ask) -> VendorError:
        message = (
            "Keys for idempotent requests can only be used with the same endpoint and parameters they were "
            "first used with. Try using another key if you meant to execute a different request."
        )
        return errors.error(400, "idempotency_error", message)

    def refuse(self, ask: Ask, refusal: Refusal) -> Reply:
        reply = errors.refusal_reply(ask, refusal)
        if refusal.cause is Cause.COMMITTED:
            # Once a request has begun to be carried out, its key keeps whatever it was answered with.
            reply.headers.append(("Stripe-Should-Retry", "false"))
            self._holder(ask)._kept_replies.keep_reply(ask, reply)
        return self.with_headers(ask, reply)

    def route(self, request: Request) -> Ask | None:
        ask = super().route(request)
        if ask:
            payments.allow_for_processing(ask)
        return ask

    def job_words(self, ask: Ask) -> JobWords:
        if ask.operation.name.startswith("stripe.payment_intents."):
            return JobWords("processing", "requires_payment_method", ("amount_received",))
        return JobWords()

    def fail_later(self, id: str) -> None:
        for holder in (self, *self._connected.values()):
            payments.decline_late(holder, id)
            refund = holder.refunds.find(id)
            if refund and refund["status"] != "failed" and (charge := holder.charges.find(refund["charge"])):
                failed = holder.refunds.put(refund | {"status": "failed", "failure_reason": "unknown"})
                left = charge["amount_refunded"] - refund["amount"]
                holder.charges.put(charge | {"amount_refunded": left, "refunded": False})
                holder.events.of_change(refund, failed)

    def _settle_refunds(self) -> None:
        """A test card's refund has come to its end by the next call."""
        while self.unsettled:
            id, fails = self.unsettled.popitem()
            if fails:
                self.fail_later(id)
            elif (refund := self.refunds.find(id)) and refund["status"] == "pending":
                self.events.of_change(refund, self.refunds.put(refund | {"status": "succeeded"}))

    def with_headers(self, ask: Ask, reply: Reply) -> Reply:
        self._requests += 1
        reply.headers += [
            ("Request-Id", self._request_ids.at(self._requests)),
            ("Stripe-Version", ask.request.header("Stripe-Version") or versions.LATEST),
        ]
        if ask.key:
            reply.headers.append(("Idempotency-Key", ask.key))
        if reply.replayed:
            reply.headers.append(("Idempotent-Replayed", "true"))
        return super().with_headers(ask, reply)
