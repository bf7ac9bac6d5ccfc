"""The words in which a record says how far its work has come."""

from typing import Any, NamedTuple

UNDER_WAY = frozenset(
    "pending queued enqueued accepted submitted scheduled waiting started running working processing "
    "inprogress notstarted validating".split()
)
DONE = frozenset("succeeded success successful completed complete done finished ready processed".split())
FAILED = ("failed", "error", "failure", "errored", "aborted", "canceled", "cancelled")  # the commonest first


class JobWords(NamedTuple):
    """How a vendor's record reads while its work is under way, and once that has failed."""

    pending: str = "pending"
    failed: str | None = None  # None if we do not know
    zero: tuple[str, ...] = ()  # the fields that count what it has achieved


def status_field(record: Any) -> str | None:
    if not isinstance(record, dict):
        return None
    names = (name for name in record if str(name).lower() in ("status", "state", "last_event"))
    return next((name for name in names if isinstance(record[name], str)), None)


def status_of(record: Any) -> str:
    """In lower case, and letters alone. Empty if it has none."""
    field = status_field(record)
    return "".join(filter(str.isalpha, record[field].lower())) if field else ""
