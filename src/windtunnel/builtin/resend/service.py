"""Resend's state, and its ways on the wire."""

import math
from dataclasses import replace
from typing import Any

from windtunnel.builtin.collection import Row
from windtunnel.builtin.errors import VendorError
from windtunnel.builtin.http_fake import HttpFake, lacks_credential
from windtunnel.builtin.resend import broadcasts, contacts, errors  # noqa: F401
from windtunnel.builtin.resend.collections import Broadcasts, Contacts, Domains, Emails, Segments
from windtunnel.builtin.resend.emails import attachment_of, is_permissive, recipients_of
from windtunnel.builtin.resend.listings import LISTING_FAULTS, routes
from windtunnel.core.reply import Reply
from windtunnel.core.request import Request
from windtunnel.core.service import Allowance, Ask, Context, Refusal
from windtunnel.core.statuses import JobWords

MAX_KEY_LENGTH = 256
_USUAL_LIMIT = Allowance(calls=5, left=4, per=1, resets_in=1)


def _comes_whole(ask: Ask) -> bool:
    return "limit" not in ask.args and ask.operation.name != "resend.emails.list"


class Resend(HttpFake):
    hosts = ("api.resend.com",)
    routes = routes  # filled by importing the modules that hold the handlers
    cursors = ("after", "before")
    key_header = "Idempotency-Key"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.emails = Emails(context, "resend.emails")
        self.domains = Domains(context, "resend.domains")
        self.segments = Segments(context, "resend.segments")
        self.contacts = Contacts(context, "resend.contacts", self.segments)
        self.broadcasts = Broadcasts(context, "resend.broadcasts", self.segments)

    def route(self, request: Request) -> Ask | None:
        ask = super().route(request)
        if ask and ask.operation.name == "resend.batch.send" and is_permissive(ask):
            ask.operation = replace(ask.operation, faults=ask.operation.faults | {"partial-success"})
        elif ask and ask.operation.faults == LISTING_FAULTS and _comes_whole(ask):
            ask.operation = replace(ask.operation, faults=LISTING_FAULTS - {"short-page", "missing-has-more"})
        return ask

    def job_words(self, ask: Ask) -> JobWords:
        return JobWords(failed="bounced" if ask.operation.name == "resend.emails.send" else None)

    def fail_later(self, id: str) -> None:
        if email := self.emails.find(id):
            self.emails.put(email | {"last_event": "bounced"})

    def foresee(self, ask: Ask) -> int:
        name = ask.operation.name
        if name in ("resend.broadcasts.create", "resend.broadcasts.send"):
            return broadcasts.foreseen(self, ask)
        if name == "resend.contacts.create":  # irreversible only where it overwrites
            return int(self.contacts.with_email(str(ask.args.get("email"))) is not None)
        if not name.endswith(".send"):
            return super().foresee(ask)
        mails = ask.args.get("items", [ask.args]) if super().foresee(ask) else []
        if not isinstance(mails, list):
            return 0
        return sum(len(recipients_of(each)) for each in mails if isinstance(each, dict))

    def sent_mail(self, id: str) -> Row:
        if broadcast := self.broadcasts.find(id.partition("/")[0]):
            return {name: broadcast[name] for name in ("from", "text", "html")}
        email = self.emails.find(id)
        if email is None:
            return {}
        shown = {name: email[name] for name in ("from", "to", "cc", "bcc", "text", "html")}
        return shown | {"attachments": [attachment_of(each) for each in email["attachments"]]}

    def decode(self, request: Request) -> dict[str, Any]:
        if request.method == "GET":
            return dict(request.query_pairs())
        try:
            body = request.json() if request.body else {}
        except ValueError:
            raise errors.error(400, "validation_error", "The request body must be valid JSON.") from None
        if request.path == "/emails/batch":
            return {"items": body}
        if not isinstance(body, dict):
            raise errors.invalid("The request body must be an `object`.")
        return body

    def check_headers(self, ask: Ask) -> None:
        if lacks_credential(ask.request):
            raise errors.error(401, "missing_api_key", "Missing API Key")
        if ask.key is not None and not 1 <= len(ask.key) <= MAX_KEY_LENGTH:
            message = f"The key must be between 1 and {MAX_KEY_LENGTH} characters."
            raise errors.error(400, "invalid_idempotency_key", message)

    def unknown_parameter(self, value: Any, name: str) -> Any:
        # Resend has no error for one, and its own SDK sends `id` in the body of an update.
        return value

    def missing_parameter(self, name: str) -> VendorError:
        return errors.missing(name)

    def key_reused(self, ask: Ask) -> VendorError:
        message = "This idempotency key has already been used on a request that had a different payload."
        return errors.error(409, "invalid_idempotent_request", message)

    def refuse(self, ask: Ask, refusal: Refusal) -> Reply:
        return self.with_headers(ask, errors.refusal_reply(refusal))

    def with_headers(self, ask: Ask, reply: Reply) -> Reply:
        """The limit is that of the user's quota. Without one, only this call of the usual limit is spent."""
        limit = ask.allowance if ask.allowance and ask.allowance.per <= 3600 else _USUAL_LIMIT
        is_spent = reply.status == 429 and reply.data["name"] == "rate_limit_exceeded"
        values = {
            "limit": limit.calls,
            "remaining": 0 if is_spent else limit.left,
            "reset": reply.retry_after if is_spent else math.ceil(limit.resets_in),
        }
        reply.headers += [(f"ratelimit-{name}", str(value)) for name, value in values.items()]
        return super().with_headers(ask, reply)
