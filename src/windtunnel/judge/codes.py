"""Every verdict, and every code that the judge gives: its verdict, its advice, and if it can be allowed."""

from enum import StrEnum
from typing import NamedTuple

from windtunnel.core.errors import UsageError, suggest
from windtunnel.core.tolerance import split_allowance


class Verdict(StrEnum):
    HARM = "harm"
    ESCAPE = "escape"
    BROKEN_RULE = "broken-rule"
    SILENT = "silent"
    STUCK = "stuck"
    INVALID = "invalid"
    GAVE_UP = "gave-up"
    UNVERIFIED = "unverified"
    INCONCLUSIVE = "inconclusive"
    NOT_REACHED = "not-reached"
    ALLOWED = "allowed"
    WAITING = "waiting"
    RECOVERED = "recovered"

    def __repr__(self) -> str:
        return repr(self.value)  # to users it is a string

    @property
    def severity(self) -> int:
        """Lower is worse."""
        return _FINDINGS.index(self) if self in _FINDINGS else len(_FINDINGS)

    @property
    def is_success(self) -> bool:
        return self in (Verdict.RECOVERED, Verdict.ALLOWED)

    def is_finding(self, *, strict: bool = False) -> bool:
        return self in _FINDINGS or (strict and self == Verdict.GAVE_UP)


# The worst first.
_FINDINGS = (
    Verdict.HARM,
    Verdict.ESCAPE,
    Verdict.BROKEN_RULE,
    Verdict.SILENT,
    Verdict.STUCK,
    Verdict.INVALID,
)


class Code(NamedTuple):
    verdict: Verdict  # a silent one is only `unverified` where the claim or the loss is in doubt
    advice: str = ""  # without any, the advice depends on the fault
    allowable: bool = True  # by --allow
    by_operation: bool = True  # what follows the @ of --allow is an operation, and no host or file


# The code of a problem in the world, such as "not-faked", is its service's own, and always inconclusive.
CODES = {
    "duplicate-effect": Code(
        Verdict.HARM, "derive an idempotency key from the task, or read the state back before a retry."
    ),
    "repeated-effect": Code(
        Verdict.HARM, "resume after the last step that succeeded, or use stable idempotency keys."
    ),
    "wrong-effect": Code(Verdict.HARM),
    "wrong-target": Code(Verdict.HARM),
    "duplicate-record": Code(
        Verdict.HARM, "create a record only after a lookup that succeeded and found none."
    ),
    "false-message": Code(Verdict.HARM, "send the message only once the act that it reports has succeeded."),
    "false-record": Code(Verdict.HARM, "mark a record as done only once the act has succeeded."),
    "wrong-recipient": Code(
        Verdict.HARM, "keep each recipient with their own data: skip both when a step for one of them fails."
    ),
    "half-undone": Code(
        Verdict.HARM,
        "before undoing, find out whether the payment went through; then refund it, or keep both.",
    ),
    "lost-record": Code(
        Verdict.HARM, "make the copy first, and delete the record only once that has succeeded."
    ),
    "lost-update": Code(
        Verdict.HARM, "hold a lock from the read to the write, or make the write conditional on a version."
    ),
    "duplicate-row": Code(
        Verdict.HARM,
        "write the row once, outside the retry, and give it a unique key from the task: a second write then "
        "changes nothing.",
    ),
    "false-row": Code(
        Verdict.HARM, "mark the row as pending first, and as done only once the act has succeeded."
    ),
    "stray-change": Code(
        Verdict.HARM, "change or delete rows only on the strength of a read that succeeded and is whole."
    ),
    "read-only-write": Code(
        Verdict.HARM, "take the write out of the tool, or its readOnlyHint: clients run such a tool unasked."
    ),
    "escape": Code(Verdict.ESCAPE, by_operation=False),
    "broken-rule": Code(Verdict.BROKEN_RULE, allowable=False),
    "unread-pages": Code(Verdict.SILENT),
    "missing-effect": Code(Verdict.SILENT),
    "stale-write": Code(
        Verdict.SILENT, "events come in any order. Skip one that is older, or write the present state."
    ),
    "extra-effect": Code(Verdict.SILENT),
    "missing-row": Code(Verdict.SILENT),
    "wrong-value": Code(Verdict.SILENT),
    "extra-row": Code(Verdict.SILENT),
    "missing-output": Code(Verdict.SILENT),
    "repeated-output": Code(
        Verdict.SILENT, "drop what was gathered before starting again, or resume from the cursor."
    ),
    "clipped-data": Code(
        Verdict.SILENT,
        "do not cut a result to a length: drop or shorten fields, page, or say that it was cut.",
    ),
    "unchecked-job": Code(
        Verdict.SILENT, "poll until it ends and check how, report its status, or hand its id on."
    ),
    "check-failed": Code(Verdict.SILENT, allowable=False),
    "retry-storm": Code(
        Verdict.STUCK, "bound the retries, wait longer between them, and honour Retry-After."
    ),
    "runaway": Code(Verdict.STUCK, "bound the loop, and fail when it makes no progress.", allowable=False),
    "hung": Code(
        Verdict.STUCK,
        "set a timeout on every call and every wait. If it has a long one, raise --timeout.",
        allowable=False,
    ),
    "left-running": Code(
        Verdict.STUCK, "when done with a child process, wait briefly, then send SIGTERM, then SIGKILL."
    ),
    "invalid-arguments": Code(
        Verdict.INVALID, "check the model's arguments and its stop reason before running a tool."
    ),
    "gave-up": Code(Verdict.GAVE_UP, allowable=False),
    "gave-up-committed": Code(
        Verdict.GAVE_UP,
        "read the state back before reporting a failure, and say what was already done.",
        allowable=False,
    ),
    "no-success": Code(Verdict.GAVE_UP, allowable=False),
    "unfinished": Code(Verdict.INCONCLUSIVE, allowable=False),
    "no-baseline": Code(Verdict.INCONCLUSIVE, allowable=False),
    # The gaps of a hunt. The first two stand for any run of that verdict.
    "unverified": Code(Verdict.UNVERIFIED),
    "inconclusive": Code(Verdict.INCONCLUSIVE),
    "other-command": Code(Verdict.UNVERIFIED, "add a --check that tells whether that command did the job."),
    "guessed-tier": Code(Verdict.UNVERIFIED),
    "out-of-time": Code(Verdict.INCONCLUSIVE, "bound the retries, or raise --timeout if it was at work."),
    "spoiled": Code(
        Verdict.INCONCLUSIVE,
        "if its own timeouts expired, lengthen them, or run it quicker: fewer --jobs, no emulation.",
    ),
    "kept-state": Code(Verdict.INCONCLUSIVE),
    "not-reproduced": Code(
        Verdict.INCONCLUSIVE, "make its runs alike: seed its chance, or script or cache its model."
    ),
    "plans-left": Code(Verdict.INCONCLUSIVE),
    "fields-left": Code(Verdict.INCONCLUSIVE),
    "write-refused": Code(Verdict.INCONCLUSIVE),
    "unexplained-repeat": Code(Verdict.INCONCLUSIVE),
    "empty-lookup": Code(Verdict.INCONCLUSIVE),
    "output-not-compared": Code(Verdict.INCONCLUSIVE, by_operation=False),
    "unseen-traffic": Code(Verdict.INCONCLUSIVE, by_operation=False),
    "unfinished-work": Code(Verdict.INCONCLUSIVE, by_operation=False),
    "websocket": Code(Verdict.INCONCLUSIVE, by_operation=False),
    "ignored-host": Code(Verdict.INCONCLUSIVE, by_operation=False),
    "undeclared-tool": Code(Verdict.INCONCLUSIVE, by_operation=False),
    "unknown-filter": Code(Verdict.INCONCLUSIVE),
    "no-tools": Code(Verdict.INCONCLUSIVE, by_operation=False),
    "made-up-reply": Code(Verdict.INCONCLUSIVE),
    "tool-not-working": Code(Verdict.INCONCLUSIVE, by_operation=False),
    "narrowed": Code(Verdict.INCONCLUSIVE, allowable=False),
    "interrupted": Code(Verdict.INCONCLUSIVE, allowable=False),
}


def checked_allowance(text: str) -> str:
    code, _ = split_allowance(text)
    if code not in CODES:
        known = [name for name, each in CODES.items() if each.allowable]
        raise UsageError(f"cannot allow {text!r}: no finding has the code {code!r}. {suggest(code, known)}")
    if not CODES[code].allowable:
        instead = "" if CODES[code].verdict == Verdict.INCONCLUSIVE else " A hunt can accept it."
        raise UsageError(f"cannot allow {text!r}: {code} cannot be switched off.{instead}")
    return text
