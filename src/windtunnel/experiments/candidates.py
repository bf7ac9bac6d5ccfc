"""The faults worth trying, derived from what a run did."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from windtunnel.agents.experiment import Faults
from windtunnel.core.call import CRASH, Call
from windtunnel.core.effect import Tier
from windtunnel.core.turn import GIVE_UP, Played
from windtunnel.experiments.used_fields import MOST_FIELDS, fields_passed_on
from windtunnel.faults.catalogue import CATALOGUE
from windtunnel.faults.kind import Category, Kind
from windtunnel.faults.quiet import FIELD
from windtunnel.faults.spec import Fault
from windtunnel.judge.auto_model import played
from windtunnel.judge.baseline import Value
from windtunnel.judge.hazards import find_hazards
from windtunnel.judge.judgement import ending_of
from windtunnel.judge.listings import Usage, listings_of
from windtunnel.judge.trace import Trace

USUAL_SDK_TRIES = 3


@dataclass(frozen=True, order=True)
class Candidate:
    rank: tuple[int, ...]  # lower goes first
    faults: Faults = field(compare=False)  # the last is the new one, and strikes once


def derive(
    trace: Trace, printed: list[Value], *, model_faults: bool, after: Faults = (), usual: Trace | None = None
) -> list[Candidate]:
    """Each fault that fits each operation, at its first, a middle and its last call.

    With `after`, the trace is of a run under those faults, and they are added to: on the calls from the
    first fault on, and first on those that `usual`, the baseline, does not have.
    """
    fitting = ending_of(trace).fitting
    fields = fields_passed_on(trace, printed)
    # Where the agent leaves pages unread anyway, a fault on them would only show the same bug again.
    hazards = find_hazards(trace, trace.tolerance)
    unread = {each.operation for each in hazards if each.code == "unread-pages" and not each.warning}
    usage = Usage(trace)
    wants_more = {
        call.number
        for listing in listings_of(trace)
        # One record out of an unfinished page is what it looked for, or merely the best so far.
        if listing.paged or (not listing.is_a_handful and (listing.finished or usage.of(listing).found_one))
        if listing.operation not in unread
        for call in listing.calls
    }
    start = next((call.number for call in trace if call.fault), 0)
    usual_counts = Counter(call.operation for call in usual or trace)

    by_operation: dict[str, list[Call]] = defaultdict(list)
    for call in trace:
        if model_faults or not call.model:
            by_operation[call.operation].append(call)

    among = {
        name: {call.number for call in kind.among(trace)} for name, kind in CATALOGUE.items() if kind.among
    }
    candidates = []
    for operation, calls in by_operation.items():
        ordinals = {call.number: ordinal for ordinal, call in enumerate(calls, 1)}
        for order, kind in enumerate(CATALOGUE.values()):
            if kind.name not in fitting.get(operation, ()) or (
                after and kind.category == Category.ANOTHER_TRUTH
            ):
                continue
            fit = [call for call in calls if call.number > start and not call.fault and kind.fits(call)]
            if kind.among:
                fit = [call for call in fit if call.number in among[kind.name]]
            if kind.name in ("short-page", "empty-page", "missing-has-more"):
                # To an agent that asked for the latest five, fewer is no failure of its paging.
                fit = [call for call in fit if call.number in wants_more]
            for argument, reached in _arguments(kind, fit, fields.get(operation, {})):
                for place, call in enumerate(_first_middle_last(reached)):
                    ordinal = call.delivery or ordinals[call.number]
                    is_usual = ordinal <= usual_counts[operation]
                    rank = (
                        bool(after) and is_usual,
                        place > 0,
                        _urgency(kind, call),
                        place,
                        order,
                        call.number,
                    )
                    fault = Fault(kind.name, operation, ordinal, ordinal, argument)
                    candidates.append(Candidate(rank, (*after, fault)))
    return sorted(candidates)


class FollowUps:
    """Pairs that a hunt of any depth tries: what can go wrong as the agent finds out whether it committed."""

    def __init__(self) -> None:
        self._derived: set[tuple[str, bool, str, str]] = set()

    def of(self, faults: Faults, trace: Trace) -> list[Candidate]:
        """Given a run that went well under `faults`. A pair is tried once if lost, and once if late."""
        lost = next((call for call in trace if call.fault and call.mishap and call.effects), None)
        if lost is None or len(faults) > 1 or faults[0].lasting:
            return []
        fitting, candidates = ending_of(trace).fitting, []
        for kind in CATALOGUE.values():
            for call in kind.among(trace) if kind.follows and kind.among else ():
                pair = lost.operation, "slow" in lost.fault_kinds, kind.name, call.operation
                is_new = pair not in self._derived and call.number > lost.number and not call.fault
                if is_new and kind.name in fitting.get(call.operation, ()):
                    self._derived.add(pair)
                    ordinal = sum(each.operation == call.operation for each in trace[: call.number])
                    candidates.append(
                        Candidate((), (*faults, Fault(kind.name, call.operation, ordinal, ordinal)))
                    )
        return candidates


def _arguments(
    kind: Kind, calls: list[Call], fields: dict[str, set[int]]
) -> Iterator[tuple[str | None, list[Call]]]:
    if kind.choices:
        reached_by = defaultdict(list)
        for call in calls:
            for choice in kind.choices(call):
                reached_by[choice].append(call)
        yield from reached_by.items()
        return
    if kind.argument is not FIELD:
        yield None, calls
        return
    spellable = (name for name in fields if name)
    for name in sorted(spellable, key=lambda name: name.count("."))[:MOST_FIELDS]:
        reached = [call for call in calls if call.number in fields[name]]
        yield name, reached[:1] if kind.category == Category.ANOTHER_TRUTH else reached


def _first_middle_last(calls: list[Call]) -> list[Call]:
    places = dict.fromkeys((0, len(calls) // 2, len(calls) - 1)) if calls else {}
    return [calls[place] for place in places]


def _urgency(kind: Kind, call: Call) -> int:
    if kind.category == Category.ANOTHER_TRUTH:
        return 3
    if kind.name in (CRASH, "lost-reply", "committed-error") or (
        kind.category == Category.QUIET and kind.argument is not FIELD
    ):
        return 0
    return 1 if kind.category == Category.QUIET or call.tier != Tier.READ else 2


def giving_up(tried: Faults, trace: Trace) -> Faults | None:
    """The plan with a model that gives up, if ours called a failed tool again under it."""
    return (Fault.parse(GIVE_UP), *tried) if played(trace, Played.AGAIN) else None


def made_lasting(faults: Faults, once: Trace) -> Faults | None:
    """The plan with its last fault made to last, unless the run with it once shows no call left to strike."""
    fault = faults[-1]
    if not fault.kind.lasts or len(once.matching(fault.operation)) <= fault.first:
        return None
    return (*faults[:-1], fault.during(fault.first, None))


def outlasting_the_sdk(faults: Faults, lasting: Trace) -> Faults | None:
    """The plan with a fault that beats the SDK's own retries and then clears, so that the agent recovers.

    Some mistakes, such as starting a job over, are made only then.
    """
    fault = faults[-1]
    struck = [call for call in lasting if str(fault) in call.faults]
    if fault.kind.category != Category.LOUD or not struck:
        return None
    same_key = [call for call in struck if call.key and call.key == struck[0].key]
    tries = len(same_key) if 1 < len(same_key) < len(struck) else USUAL_SDK_TRIES
    if len(struck) <= tries:
        return None
    return (*faults[:-1], fault.during(fault.first, fault.first + tries - 1))
