"""Having a model read the claim of a run whose agent explains itself in prose."""

from windtunnel.core.call import Reading
from windtunnel.core.errors import Unanswerable
from windtunnel.judge.auto_model import was_played
from windtunnel.judge.criteria import Claim, Criteria, words_of
from windtunnel.judge.model_claims import has_a_model
from windtunnel.judge.trace import Trace
from windtunnel.services.models.options import ModelOptions


def read_claim(trace: Trace, criteria: Criteria, options: ModelOptions) -> None:
    """`trace` has been scrubbed, so no secret goes to the reader."""
    ending, reader = trace.ending, options.reader
    if (
        reader is None
        or ending is None
        or ending.exit_status != 0
        or not has_a_model(trace)
        or was_played(trace)
    ):
        return
    matches, words = criteria.matches(trace), words_of(trace).strip()
    if matches.failed_if or matches.succeeded_if is not None or not words:
        return
    # Only beside a baseline is it known whether the claim of a run with faults is open.
    if not any(call.fault for call in trace) and criteria.claim(trace) != Claim.UNKNOWN:
        return
    from windtunnel.services.models.claim_reader import says_it_failed

    try:
        ending.reading = Reading(reader.model, says_it_failed(words, reader, options))
    except Unanswerable as error:
        ending.reading = Reading(reader.model, None, str(error))
