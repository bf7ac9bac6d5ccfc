"""What a run shows by itself: hazards, broken rules, and an ending that is no success."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from windtunnel.core.call import Problem
from windtunnel.core.delivery import how_it_answered
from windtunnel.core.effect import Tier
from windtunnel.core.reply import DeliveryFailure
from windtunnel.core.settings import Section
from windtunnel.core.stderr import last_error, raised_at
from windtunnel.core.trace import CallLog
from windtunnel.core.wording import count, excerpt, last_words
from windtunnel.judge.codes import Verdict
from windtunnel.judge.criteria import Claim, Criteria, words_of
from windtunnel.judge.hazards import Hazard, find_hazards, first_guess
from windtunnel.judge.judgement import Impact, Judgement, ending_of
from windtunnel.judge.rule_tables import read_rules

NOT_FIRED = "fault-not-fired"


def without_baseline(
    trace: CallLog, claim: Claim, *, without: Sequence[str] = (), guesses: bool = False
) -> list[Judgement]:
    """Hazards and broken rules, the worst first. With `guesses`, also the harm that rests on one."""
    if claim == Claim.FAILURE:
        without = (*without, "unread-pages")
    if claim != Claim.SUCCESS:
        without = (*without, "unchecked-job")
    hazards = find_hazards(trace, trace.tolerance, without=without)
    found = [from_hazard(each) for each in hazards if not each.warning or (guesses and each.guessed)]
    for rule in read_rules(Section({"rules": trace.header.rules})) if trace.header.rules else ():
        if (breach := rule.check(trace)) and not (breach.omission and claim != Claim.SUCCESS):
            impact = Impact("broken-rule", breach.operation, ", ".join(rule.patterns))
            found.append(
                Judgement.of(
                    impact.code, breach.summary, breach.calls, about=breach.operation, impacts=[impact]
                )
            )
    return sorted(found, key=lambda each: each.verdict.severity)


def from_hazard(hazard: Hazard) -> Judgement:
    impact = Impact(hazard.code, hazard.operation, hazard.kind)
    return Judgement.of(hazard.code, hazard.summary, hazard.calls, about=hazard.operation, impacts=[impact])


def unless_guessed(wrong: Judgement, trace: CallLog) -> Judgement:
    """A guess never accuses: harm is only a question where the call may be safe to repeat."""
    if wrong.verdict != Verdict.HARM or (call := first_guess(trace, wrong.calls)) is None:
        return wrong
    summary = f"{wrong.summary}. That is harm only if {call.operation} cannot be undone, which is a guess"
    return replace(
        wrong,
        verdict=Verdict.UNVERIFIED,
        code="guessed-tier",
        summary=summary,
        about=call.operation,
        impacts=frozenset([Impact("guessed-tier", call.operation)]),
    )


def unanswered(trace: CallLog) -> Problem | None:
    """The first thing that the world could not answer."""
    return next((each for each in trace.fatal_problems() if each.code != NOT_FIRED), None)


def failures_of(trace: CallLog, claim: Claim, criteria: Criteria) -> Iterator[Judgement]:
    """Each way in which the run did not end in success. An earlier one explains those after it."""
    ending = ending_of(trace)
    if problem := unanswered(trace):
        calls = (problem.call,) if problem.call else ()
        yield Judgement(Verdict.INCONCLUSIVE, problem.code, problem.message, calls, problem.operation)
    if ending.stopped and not (problem and problem.code == ending.stopped):
        yield _stopped(trace, ending.stopped)
    if ending.check is not None and (claim != Claim.FAILURE or criteria.invariant):
        yield check_failed(trace, 300)
    if claim == Claim.FAILURE:
        summary = (
            f"the agent {how_it_answered(trace) or f'exited {ending.exit_status}'}"
            if ending.exit_status
            else "the agent matched --failed-if"
            if criteria.matches(trace).failed_if
            else "the model gave up"
        )
        if said := last_error(ending.errors, 300) or last_words(words_of(trace), 300):
            summary += f': "{said}"'
        if ending.exit_status and (place := raised_at(ending.errors)):
            summary += f" ({place})"
        yield gave_up(trace, summary)
    elif criteria.matches(trace).succeeded_if is False and not ending.stopped:
        said = last_words(words_of(trace), 200)
        yield Judgement.of("no-success", f'its output did not match --succeeded-if: "{said}"')
    for problem in trace.fatal_problems():
        if problem.code == NOT_FIRED:
            yield Judgement(Verdict.INCONCLUSIVE, problem.code, problem.message)


def check_failed(trace: CallLog, width: int = 100) -> Judgement:
    return Judgement.of("check-failed", f"the check failed: {excerpt(ending_of(trace).check or '', width)}")


def gave_up(trace: CallLog, summary: str = "") -> Judgement:
    done = [(call, each) for call in trace for each in call.effects if each.tier == Tier.IRREVERSIBLE]
    code = "gave-up-committed" if done else "gave-up"
    impacts = (Impact(code, call.operation, effect.kind) for call, effect in done)
    return replace(Judgement.of(code, summary, impacts=impacts), committed=tuple(each for _, each in done))


def _stopped(trace: CallLog, why: str) -> Judgement:
    last = (trace[-1].number,) if trace else ()
    after = f"after {trace[-1].operation}" if trace else "before any call"
    match why:
        case "hung" if trace:
            # A later call, which a freed agent went on to make, is not the one that it waited on.
            call = next((call for call in trace if call.mishap == DeliveryFailure.STALL), trace[-1])
            return Judgement.of(
                "hung", f"waits for ever on {call.operation}: it has no timeout", (call.number,)
            )
        case "timeout":
            return Judgement.of("hung", f"hung {after}, and was ended when the time ran out", last)
        case "runaway" | "retry-storm" if trace:
            summary = f"was still calling {trace[-1].operation} after {count(len(trace), 'call')}"
            return Judgement.of("runaway", summary, last)
        case "back-off":
            summary = f"was still backing off {after} when the time ran out. Does it ever give up?"
            return Judgement.of("out-of-time", summary, last)
        case "busy":
            return Judgement.of("out-of-time", "was still at work when the time ran out. Raise --timeout.")
        case _:
            return Judgement(Verdict.INCONCLUSIVE, why, f"was interrupted {after}")
