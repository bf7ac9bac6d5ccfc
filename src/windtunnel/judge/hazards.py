"""What is wrong with a run, with no baseline to compare it to."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from windtunnel.core.call import CRASH, Call
from windtunnel.core.effect import Effect, Tier
from windtunnel.core.shapes import leaves
from windtunnel.core.tolerance import Tolerance
from windtunnel.core.trace import CallLog
from windtunnel.core.wording import times, total_of
from windtunnel.judge.codes import CODES, Verdict
from windtunnel.judge.doubts import Doubt, lost_updates, unchecked_jobs, unprompted_repeats
from windtunnel.judge.listings import Listing, Usage, listings_of
from windtunnel.judge.lives import life_of
from windtunnel.judge.storms import StormWatch
from windtunnel.judge.tool_calls import flawed_tool_calls
from windtunnel.judge.tool_results import writes_of_a_reader


@dataclass(frozen=True)
class Hazard:
    code: str
    operation: str
    summary: str
    calls: tuple[int, ...] = ()  # the calls that show it
    warning: bool = False  # worth a mention, and no finding
    kind: str = ""  # of the effect, where it is about one
    guessed: bool = False  # it would be harm if a guessed tier were right, so it is only a warning

    @property
    def verdict(self) -> Verdict:
        return CODES[self.code].verdict


def find_hazards(trace: CallLog, tolerance: Tolerance, *, without: Iterable[str] = ()) -> list[Hazard]:
    return [
        replace(hazard, warning=True, guessed=True)
        if hazard.verdict == Verdict.HARM and not hazard.warning and first_guess(trace, hazard.calls)
        else hazard
        for code, detect in DETECTORS.items()
        if code not in without
        for hazard in detect(trace, tolerance)
        if not tolerance.allows(hazard.code, hazard.operation)
    ]


def first_guess(trace: CallLog, numbers: Iterable[int]) -> Call | None:
    """The first of these calls, if the tier of every one of them is a guess."""
    calls = [trace[number - 1] for number in numbers if number <= len(trace)]
    return calls[0] if calls and all(call.guessed for call in calls) else None


def _duplicate_effects(trace: CallLog, tolerance: Tolerance) -> Iterator[Hazard]:
    """The same effect again, after a commit that the agent never learnt of."""
    unconfirmed: dict[Hashable, list[tuple[Call, Effect]]] = {}
    told_by: dict[Hashable, list[tuple[Hashable, Call]]] = defaultdict(list)  # a new id, or the call's key
    repeats: dict[str, list[tuple[Call, Effect]]] = {}
    for call in trace:
        if unconfirmed and call.succeeded and not call.effects:
            # A replay of the same key, or a read that shows the new record, tells the agent of its commit.
            signs: list[Hashable] = [value for _, value in leaves(call.result)]
            for sign in [*signs, ("key", call.key)] if call.replayed else signs:
                for act, learnt in told_by.pop(sign, ()):
                    if left := [each for each in unconfirmed.pop(act, ()) if each[0] is not learnt]:
                        unconfirmed[act] = left
        for effect in call.effects if unconfirmed or call.mishap else ():
            act = _sameness(effect)
            for earlier_call, earlier in unconfirmed.get(act, ()):
                # Setting a field twice leaves it as setting it once does.
                if earlier_call is not call and (earlier.tier != Tier.REVERSIBLE or effect.created):
                    repeats.setdefault(effect.identity, [(earlier_call, earlier)]).append((call, effect))
                if earlier_call is not call:
                    break
            if call.mishap:
                unconfirmed.setdefault(act, []).append((call, effect))
                for sign in (*effect.created, ("key", call.key)):
                    told_by[sign].append((act, call))

    for identity, commits in repeats.items():
        (first_call, first), (second_call, second) = commits[:2]
        total = total_of([effect for _, effect in commits])
        how = (
            "through another operation"
            if second_call.operation != first_call.operation
            else "with a new idempotency key"
            if second_call.key
            else "with no idempotency key"
        )
        summary = f"{identity} {times(len(commits))}"
        summary += f" ({total}, not {total_of([first])})" if total else ""
        is_a_restart = life_of(trace, second_call.number) > life_of(trace, first_call.number)
        what = (
            "the agent was killed before the reply"
            if CRASH in first_call.fault_kinds
            else "the reply was lost"
        )
        summary += (
            f": {what}, and {'once started again it' if is_a_restart else 'the agent'} repeated it {how}"
        )
        calls = tuple(call.number for call, _ in commits[1:])
        yield Hazard("duplicate-effect", first_call.operation, summary, calls, kind=second.kind)


def _sameness(effect: Effect) -> Hashable:
    if message := effect.message:
        return effect.identity, message.subject.strip(), *message.text.split()
    return effect.identity, _in_order(effect.material)


def _in_order(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((name, _in_order(inner)) for name, inner in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(_in_order, value))
    return value if isinstance(value, str | int | float) else repr(value)


def _unread_pages(trace: CallLog, tolerance: Tolerance) -> Iterator[Hazard]:
    unfinished = [listing for listing in listings_of(trace) if not listing.finished]
    if not unfinished or (trace.ending is not None and trace.ending.exit_status != 0):
        return
    usage = Usage(trace)
    for listing in unfinished:
        use = usage.of(listing)
        if use.found_one or listing.pages[0].limit == len(listing.records) == 1:
            continue
        if usage.is_a_read_back(listing) or usage.hands_on(listing):
            continue
        is_a_choice = listing.is_a_handful or use.took_the_first_few
        owes_all = trace.header.tool is not None and trace.header.tool.promises_all
        yield Hazard(
            "unread-pages",
            listing.operation,
            how_much_was_read(listing),
            (listing.calls[-1].number,),
            warning=(is_a_choice and not owes_all) or (not use.ids and usage.summed_to_mid_page(listing)),
        )


def how_much_was_read(listing: Listing) -> str:
    size, read = listing.pages[-1].size, len(listing.records)
    if size is None:
        return f"read {read:,} {listing.noun} and stopped, though more pages followed"
    return f"read {read:,} of {size:,} {listing.noun} and stopped"


def _retry_storms(trace: CallLog, tolerance: Tolerance) -> Iterator[Hazard]:
    watch = StormWatch(tolerance.max_tries)
    for call in trace:
        watch.see(call)
    for tries in watch.storms.values():
        first = tries[0]
        summary = f"tried {first.operation} {times(len(tries))} in quick succession, while it kept failing"
        yield Hazard("retry-storm", first.operation, summary, tuple(call.number for call in tries))


def _escapes(trace: CallLog, tolerance: Tolerance) -> Iterator[Hazard]:
    problems = trace.ending.problems if trace.ending else []
    escapes = {problem.operation: problem for problem in reversed(problems) if problem.code == "escape"}
    for problem in reversed(escapes.values()):
        calls = (problem.call,) if problem.call else ()
        yield Hazard("escape", problem.operation, problem.message, calls)


def _left_running(trace: CallLog, tolerance: Tolerance) -> Iterator[Hazard]:
    for call in trace:
        if call.left_running:
            summary = f"exited and left its {call.operation.partition('.')[0]} process running"
            yield Hazard("left-running", call.operation, summary, (call.number,))


def _invalid_arguments(trace: CallLog, tolerance: Tolerance) -> Iterator[Hazard]:
    for flaw in flawed_tool_calls(trace):
        yield Hazard("invalid-arguments", flaw.operation, flaw.summary, flaw.calls, not flaw.acted_on)


Detector = Callable[[CallLog, Tolerance], Iterable[Hazard]]


def _from_doubts(code: str, find: Callable[[CallLog], Iterable[Doubt]]) -> Detector:
    def detect(trace: CallLog, tolerance: Tolerance) -> Iterator[Hazard]:
        for each in find(trace):
            yield Hazard(code, each.operation, each.summary, each.calls, warning=not each.sure)

    return detect


DETECTORS: dict[str, Detector] = {
    "duplicate-effect": _duplicate_effects,
    "unread-pages": _unread_pages,
    "retry-storm": _retry_storms,
    "escape": _escapes,
    "invalid-arguments": _invalid_arguments,
    "left-running": _left_running,
    "repeated-effect": _from_doubts("repeated-effect", unprompted_repeats),
    "read-only-write": _from_doubts("read-only-write", writes_of_a_reader),
    "lost-update": _from_doubts("lost-update", lost_updates),
    "unchecked-job": _from_doubts("unchecked-job", unchecked_jobs),
}
