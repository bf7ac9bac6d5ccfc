"""How the user wants runs judged, and what a run claims."""

import re
from dataclasses import dataclass
from enum import StrEnum

from windtunnel.core.call import Matches
from windtunnel.core.errors import UsageError
from windtunnel.core.trace import CallLog
from windtunnel.judge.auto_model import says_it_failed, was_played
from windtunnel.judge.model_claims import has_a_model, may_have_explained, model_said


class Claim(StrEnum):
    SUCCESS = "success"
    FAILURE = "failure"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Criteria:
    failed_if: str | None = None
    succeeded_if: str | None = None
    strict: bool = False  # giving up is a finding too
    invariant: bool = False  # the user's check must hold even where the agent could not succeed
    # The check is a test's assertions. They expect success, and hide what the agent returned.
    check_is_a_test: bool = False

    def __post_init__(self) -> None:
        for name, pattern in (("failed-if", self.failed_if), ("succeeded-if", self.succeeded_if)):
            try:
                re.compile(pattern or "")
            except re.error as error:
                raise UsageError(f"{name} {pattern!r} is not a regular expression: {error}.") from error

    def matches(self, trace: CallLog) -> Matches:
        """As recorded, if it was: scrubbing may since have taken out the very text that matched."""
        ending = trace.ending
        if ending is None or ending.matches is not None or not (self.failed_if or self.succeeded_if):
            return (ending and ending.matches) or Matches()
        texts = words_of(trace), ending.errors

        def said(pattern: str | None) -> bool | None:
            return any(re.search(pattern, text, re.MULTILINE) for text in texts) if pattern else None

        return Matches(said(self.failed_if), said(self.succeeded_if))

    def record_matches(self, trace: CallLog) -> None:
        """Call this before the trace is scrubbed."""
        if trace.ending and (self.failed_if or self.succeeded_if):
            trace.ending.matches = self.matches(trace)

    def claim(self, trace: CallLog, usual: CallLog | None = None, *, as_read: bool = True) -> Claim:
        """`usual` is a run without faults, if there is one. `as_read`: with the claim reader's answer."""
        ending = trace.ending
        if ending is None or ending.exit_status is None:
            return Claim.UNKNOWN
        words, matches = words_of(trace), self.matches(trace)
        if ending.exit_status != 0 or matches.failed_if:
            return Claim.FAILURE
        if matches.succeeded_if:
            return Claim.SUCCESS
        if matches.succeeded_if is None and was_played(trace):
            failed = says_it_failed(trace, usual, words_are_seen=not self.check_is_a_test)
            return Claim.FAILURE if failed else Claim.SUCCESS
        if usual is not None and words == words_of(usual) and not self._hides_the_answer(trace, usual):
            return Claim.SUCCESS
        if matches.succeeded_if is False:
            return Claim.FAILURE if was_played(trace) else Claim.UNKNOWN
        # An agent with a model exits 0 whatever happened, and explains itself in prose.
        if has_a_model(trace) and may_have_explained(trace, usual):
            if not as_read or ending.reading is None or ending.reading.says_it_failed is None:
                return Claim.UNKNOWN
            return Claim.FAILURE if ending.reading.says_it_failed else Claim.SUCCESS
        return Claim.SUCCESS

    def _hides_the_answer(self, trace: CallLog, usual: CallLog) -> bool:
        """What a test prints is not what its agent answered."""
        return self.check_is_a_test and model_said(trace) != model_said(usual)


def words_of(trace: CallLog) -> str:
    """The agent's output or, if it has none that we can see, its model's last words."""
    output = trace.ending.output if trace.ending else ""
    return output if output.strip() else model_said(trace) or output
