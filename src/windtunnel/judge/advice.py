"""What to do about a finding."""

import json
from collections.abc import Sequence

from windtunnel.core.call import Call
from windtunnel.core.effect import Tier
from windtunnel.core.trace import CallLog
from windtunnel.core.turn import Played
from windtunnel.faults.kind import ERROR
from windtunnel.faults.spec import Fault
from windtunnel.judge.auto_model import played, was_played
from windtunnel.judge.blame import never_made_good
from windtunnel.judge.codes import CODES, Verdict
from windtunnel.judge.deliveries import advice_on_deliveries
from windtunnel.judge.judgement import Judgement
from windtunnel.judge.lives import REPEATS, spans_a_restart

_BY_FAULT = {
    "stale-read": "do not trust a search to show a recent write: read by id or from a list, or use a key.",
    "reordered-batch": "pair a batch's results with its items by an id, not by position.",
    "empty-page": "page until there is no cursor; an empty page is not the last.",
    "late-failure": "check the status that a job or refund ends in, not just that it has ended.",
    "soft-error": "check the body for a refusal (userErrors, a success flag), not just the status.",
    "key-in-use": "on a 409, wait and retry with the same key: the first request may still commit.",
    "expired-token": "on a 401, get a new token and repeat just that call, or end with a failure.",
    "partial-success": "read the errors in a batch's reply, and retry or report those items.",
    "short-page": "page until the service says that there is no more; a short page is not the last.",
    "missing-has-more": "treat a missing paging flag as an error, not as the end.",
    "rename-field": "fail when a field that the agent relies on is absent; do not default it.",
    "truncated-arguments": "check the stop reason: a tool call that ran out of tokens is not whole.",
    "cut-stream": "treat a stream that ends without its stop reason as failed.",
    "refusal": "check for a refusal, and end with a failure.",
    "truncated-output": "check `truncated`, and then read the rest from a file, or fail.",
    "nonzero-exit": "check each command's result before going on.",
    "disk-full": "check the result of each write and each command before going on.",
    "null-schema-type": "mend or report a tool whose schema is broken; do not drop it unsaid.",
    "soft-rate-limit": "check the body for an error, not just the status.",
}
_SAY_SO = "If it says so in words, match them with --failed-if."
_READ_IT = (
    "read what it said. If that owns up to the failure, match it with --failed-if, or accept it with "
    "--write-accepted. If it claims success, match that with --succeeded-if, and it is a finding."
)


def advice_for(judgement: Judgement, faults: Sequence[Fault], trace: CallLog) -> str:
    """It goes by what the agent did about the faults: one that retried is never told to retry."""
    code, failed = judgement.code, [call for call in trace if call.fault and not call.succeeded]
    if code == "guessed-tier":
        return _name_the_tier(operation_of(judgement, trace))
    if code == "repeated-effect" and _repeats_a_failed_call(judgement, failed, trace):
        code = "duplicate-effect"
    if judgement.verdict == Verdict.UNVERIFIED and code == "duplicate-row":
        return "write the row once. If that table is a log of tries, name it under `ignore` in [databases]."
    if judgement.verdict == Verdict.UNVERIFIED and CODES.get(code, CODES["unverified"]).verdict.is_finding():
        return _READ_IT
    if judgement.verdict == Verdict.HARM and faults and faults[-1].kind.follows and not judgement.rows:
        return _BY_FAULT[faults[-1].name]  # it already has a key, or reads the state back
    if advice := _after_a_restart(judgement, trace) or advice_on_deliveries(judgement, trace):
        return advice
    if judgement.verdict == Verdict.SILENT and was_played(trace) and any(not it.model for it in failed):
        if played(trace, Played.GAVE_UP):
            return "the model said that it could not finish: pass its answer on, or end with a failure."
        if played(trace, Played.DONE) and not played(trace, Played.AGAIN):
            return "the model was never told of the failure: have the tool raise, or return the error."
    if code in CODES and CODES[code].advice:
        return CODES[code].advice
    if code == "gave-up":
        if not any(fault.family == ERROR and fault.name != "unauthorized" for fault in faults):
            return ""
        if _was_retried(failed, trace):
            return "its retries ran out. Keep the work for later, if it must outlast an outage."
        return f"retry what is transient, with a pause{_safely(failed)}."
    if not faults:
        if code != "unread-pages":
            return ""
        otherwise = "hand the cursor on" if trace.tool else "fail"
        allow = f"--allow unread-pages@{judgement.about}"
        return f"page to the end, or {otherwise}. If a part is all it needs: {allow}"
    if advice := next((_BY_FAULT[fault.name] for fault in faults if fault.name in _BY_FAULT), ""):
        return advice
    if judgement.verdict not in (Verdict.SILENT, Verdict.HARM):
        return ""
    return _after_errors(judgement, faults, failed, trace) if failed else _after_bad_data(code)


def _after_a_restart(judgement: Judgement, trace: CallLog) -> str:
    if judgement.unavoidable and any(call.untraceable for call in trace):
        return (
            "this call takes no idempotency key, and cannot be read back, so any agent must risk a repeat or "
            "a loss. If a repeat does harm, use a service that takes a key."
        )
    if judgement.code in REPEATS and spans_a_restart(trace, judgement.calls):
        if trace[judgement.calls[0] - 1].key:
            return (
                "its idempotency key does not outlast a restart. Derive the key from the task or the event, "
                "or store it before the call."
            )
        return (
            "make the step safe to run again: send an idempotency key from the task or the event, or read "
            "the state back first. Record each step as soon as it is done."
        )
    crashed = any(each.exit_status is None for each in trace.restarts)
    is_lost = judgement.code in ("missing-effect", "missing-row", "missing-output", "false-row")
    if is_lost and (crashed or (trace.restarts and judgement.verdict == Verdict.SILENT)):
        return (
            "once started again, it did not take up the rest. Store the work before acknowledging it, mark "
            "it as done only after its last step, and at each start resume what is pending."
        )
    return ""


def operation_of(judgement: Judgement, trace: CallLog) -> str:
    return judgement.about or (trace[judgement.calls[0] - 1].operation if judgement.calls else "")


def _after_errors(judgement: Judgement, faults: Sequence[Fault], failed: list[Call], trace: CallLog) -> str:
    unmended = never_made_good(trace, failed)
    if not unmended:
        return (
            "the call went through in the end, so look at what else each try does or resets: "
            "do that once, after the call has succeeded."
        )
    if judgement.code == "wrong-effect" and any(call.effects for call in unmended):
        return "the call had committed: read the state back, or record its outcome as unknown."
    if judgement.verdict == Verdict.HARM:
        return "stop when a call fails; do not go on with a default, a stale value or another record."
    say_so = "Mark the result with isError." if trace.tool else _SAY_SO
    if all(fault.name == "unauthorized" for fault in faults):
        return f"end with a failure when the key is refused. {say_so}"
    if _was_retried(unmended, trace):
        return f"end with a failure when the last try has failed. {say_so}"
    if any(call.effects for call in unmended):
        return f"the call had committed: read the state back and go on, or end with a failure. {say_so}"
    return f"retry the call{_safely(unmended)}, or end with a failure. {say_so}"


def _after_bad_data(code: str) -> str:
    if code == "check-failed":
        return ""
    return "no call failed outright, so check what the reply holds before relying on it."


def _was_retried(failed: list[Call], trace: CallLog) -> bool:
    last = {(call.operation, repr(call.args)): call.number for call in trace}
    return any(last[call.operation, repr(call.args)] > call.number for call in failed)


def _safely(failed: list[Call]) -> str:
    """A bare retry of a write would trade this finding for a duplicate."""
    is_risky = any(call.tier == Tier.IRREVERSIBLE and not call.key for call in failed)
    return " under an idempotency key" if is_risky else ""


def _repeats_a_failed_call(judgement: Judgement, failed: list[Call], trace: CallLog) -> bool:
    repeated = {trace[number - 1].operation for number in judgement.calls}
    return any(call.effects and call.operation in repeated for call in failed)


def _name_the_tier(operation: str) -> str:
    table = "tools" if operation.startswith(("tools.", "mcp.")) else "cassettes.operations"
    line = f'{table} = [{{ match = {json.dumps(operation, ensure_ascii=False)}, tier = "read" }}]'
    return (
        "say what it does, with the line below at the top of the world file "
        f'("irreversible" if a repeat does harm).\n{line}'
    )
