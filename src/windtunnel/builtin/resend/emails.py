"""The endpoints for mail."""

from base64 import b64decode
from email.utils import parseaddr
from mimetypes import guess_type
from typing import TYPE_CHECKING

from windtunnel.builtin.collection import Row
from windtunnel.builtin.errors import VendorError
from windtunnel.builtin.resend import collections, errors, params
from windtunnel.builtin.resend.listings import LISTING_FAULTS, PAGING, found, listed, routes
from windtunnel.builtin.resend.schedules import scheduled_time
from windtunnel.core import usual_effects as effects
from windtunnel.core.effect import Effect, Tier, mail_effect
from windtunnel.core.reply import Reply
from windtunnel.core.service import API_FAULTS, RECORD_FAULTS, Ask
from windtunnel.core.shapes import Batch, Record, leaves

if TYPE_CHECKING:
    from windtunnel.builtin.resend.service import Resend

DEFAULT_LIMIT = 20
HIDDEN = ("headers", "attachments")
NOT_LISTED = (*HIDDEN, "object", "html", "text", "tags")
TEST_INBOXES = ("bounced", "complained", "suppressed")  # at resend.dev, each with the event of its name


def is_permissive(ask: Ask) -> bool:
    return ask.request.header("x-batch-validation") == "permissive"


def _shown(resend: "Resend", email: Row, hidden: tuple[str, ...]) -> Row:
    shown = {name: value for name, value in email.items() if name not in hidden}
    if email["last_event"] == "scheduled" and not _is_waiting(resend, email):
        shown["last_event"] = "delivered"
    return shown


def _is_waiting(resend: "Resend", email: Row) -> bool:
    now = collections.timestamp(resend.context.clock.now)
    return bool(email["last_event"] == "scheduled" and email["scheduled_at"] > now)


def _schedule(resend: "Resend", when: str) -> str:
    return collections.timestamp(scheduled_time(when, resend.context.clock.now))


def recipients_of(mail: Row) -> list[str]:
    """Each address once, in order."""
    given = (value for name in ("to", "cc", "bcc") for _, value in leaves(mail.get(name)))
    return list(dict.fromkeys(parseaddr(str(each))[1].lower() or str(each) for each in given))


def attachment_of(given: Row) -> Row:
    """Its content travels as base64, or as a list of bytes."""
    content, filename = given.get("content"), given.get("filename")
    try:
        content = b64decode(content) if isinstance(content, str) else bytes(list(content))  # type: ignore[arg-type]
    except (ValueError, TypeError):
        content = None
    content_type = given.get("content_type") or guess_type(str(filename))[0]
    return {"filename": filename, "content_type": content_type, "content": content}


def _send(resend: "Resend", values: Row) -> tuple[str, list[Effect]]:
    fields = {name: values.get(name) for name in params.EMAIL}
    email = collections.email(resend.emails.new_id(), resend.context.clock.now, fields)
    recipients = recipients_of(email)
    inbox, _, domain = recipients[0].partition("@")
    if email["scheduled_at"]:
        email.update(scheduled_at=_schedule(resend, email["scheduled_at"]), last_event="scheduled")
    elif domain == "resend.dev" and (event := inbox.partition("+")[0]) in TEST_INBOXES:
        email["last_event"] = event
    resend.emails.put(email)
    text = email["text"] or email["html"]
    mails = [mail_effect(each, email["subject"], text, (email["id"],)) for each in recipients]
    return email["id"], mails


def _found(resend: "Resend", ask: Ask) -> Row:
    return found(resend.emails, ask.args["email_id"], "email")


@routes.add(
    "POST /emails",
    "emails.send",
    Tier.IRREVERSIBLE,
    params.EMAIL,
    unfaked=params.UNFAKED,
    faults=API_FAULTS | RECORD_FAULTS | {"late-failure"},
)
def send(resend: "Resend", ask: Ask) -> Reply:
    params.check_email(ask.args)
    id, mails = _send(resend, ask.args)
    return Reply(data={"id": id}, shape=Record(), effects=mails)


@routes.add(
    "POST /emails/batch",
    "batch.send",
    Tier.IRREVERSIBLE,
    {"items": params.batch},
    required="items",
    faults=API_FAULTS,
)
def send_batch(resend: "Resend", ask: Ask) -> Reply:
    if ask.request.header("x-batch-validation") not in (None, "strict", "permissive"):
        raise errors.invalid("The `x-batch-validation` header must be `strict` or `permissive`.")
    items = ask.args["items"]
    refused: dict[int, str] = {}
    for index, item in enumerate(items):
        try:
            params.check_email(item)
            if item.get("attachments"):
                raise errors.invalid("The `attachments` field is not supported in a batch.")
        except VendorError as error:
            if not is_permissive(ask):
                raise
            refused[index] = error.reply.data["message"]
    for index in ask.refused_items(len(items)):
        refused.setdefault(index, "The email could not be accepted.")
    sent = [_send(resend, item) for index, item in enumerate(items) if index not in refused]
    data: Row = {"data": [{"id": id} for id, _ in sent]}
    if refused or is_permissive(ask):
        data["errors"] = [{"index": index, "message": refused[index]} for index in sorted(refused)]
    shape = Batch(items=("data",), size=len(items), refused=sorted(refused))
    return Reply(data=data, shape=shape, effects=[mail for _, mails in sent for mail in mails])


@routes.add("GET /emails", "emails.list", Tier.READ, PAGING, faults=LISTING_FAULTS)
def list_emails(resend: "Resend", ask: Ask) -> Reply:
    return listed(ask, resend.emails, lambda email: _shown(resend, email, NOT_LISTED), usual=DEFAULT_LIMIT)


@routes.add("GET /emails/{email_id}", "emails.get", Tier.READ)
def get(resend: "Resend", ask: Ask) -> Reply:
    return Reply(data=_shown(resend, _found(resend, ask), HIDDEN), shape=Record())


def _change_waiting(resend: "Resend", ask: Ask, fields: Row, material: Row) -> Reply:
    email = _found(resend, ask)
    if not _is_waiting(resend, email):
        raise errors.invalid("Email is not scheduled")
    resend.emails.put(email | fields)
    effect = effects.update(f"scheduled mail {email['id']}", material, target=email["id"])
    return Reply(data={"object": "email", "id": email["id"]}, shape=Record(), effects=[effect])


@routes.add(
    "PATCH /emails/{email_id}",
    "emails.update",
    Tier.REVERSIBLE,
    {"scheduled_at": params.schedule},
    required="scheduled_at",
)
def reschedule(resend: "Resend", ask: Ask) -> Reply:
    when = ask.args["scheduled_at"]
    return _change_waiting(resend, ask, {"scheduled_at": _schedule(resend, when)}, {"scheduled_at": when})


@routes.add("POST /emails/{email_id}/cancel", "emails.cancel", Tier.REVERSIBLE)
def cancel(resend: "Resend", ask: Ask) -> Reply:
    return _change_waiting(resend, ask, {"last_event": "canceled"}, {"status": "canceled"})
