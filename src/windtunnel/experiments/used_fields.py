"""The fields that an agent relies on, and so the ones worth renaming.

Some are plain from the trace: their values turn up again. The others, which it adds up or chooses by, are
found by taking them away, all at once and then by halves.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import chain
from typing import Any

from windtunnel.agents.experiment import Faults
from windtunnel.core.effect import Tier
from windtunnel.core.errors import UsageError
from windtunnel.core.shapes import Scalar, leaves
from windtunnel.core.stderr import last_error
from windtunnel.core.trace import CallLog
from windtunnel.faults.spec import Fault
from windtunnel.judge.acts import acts_of
from windtunnel.judge.baseline import Baseline, Value, records_of
from windtunnel.judge.judgement import ending_of
from windtunnel.judge.model_claims import has_a_model
from windtunnel.judge.rows.difference import RowDifference
from windtunnel.judge.tool_results import passes_on_an_absence
from windtunnel.judge.trace import Trace
from windtunnel.judge.values import in_arguments, is_telling

MOST_FIELDS = 8  # of one operation, that a hunt renames
RUNS_PER_OPERATION = 6 * MOST_FIELDS  # enough to find as many by halves. Most searches take a few
RECORDS_SAMPLED = 200
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")


def fields_passed_on(trace: CallLog, known: list[Value]) -> dict[str, dict[str, set[int]]]:
    """For each operation, the fields that the agent used, and the calls that brought them.

    `known` are those that reached its output, or that an experiment showed to matter.
    """
    fields: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    known_fields: dict[str, set[str]] = defaultdict(set)
    for each in known:
        known_fields[each.operation].add(each.field)
    last_write: dict[str, int] = {}  # by each name, and each whole value, among its arguments
    for call in trace:
        if call.tier != Tier.READ and not call.model:
            last_write.update(dict.fromkeys(call.args, call.number))
            for field, value in leaves(call.args):
                last_write[field] = last_write[f"={value}"] = call.number

    for operation in dict.fromkeys(call.operation for call in trace):
        calls = [call for call in trace if call.operation == operation and call.succeeded]
        if not calls:
            continue
        sent = in_arguments(call for call in trace[calls[0].number :] if call.operation != operation)
        for call in calls:
            for record in records_of(call):
                for field, value in values_in(record):
                    if call.number not in fields[operation].get(field, ()) and (
                        field in known_fields[operation]
                        or (
                            not isinstance(value, bool)
                            and (
                                (is_telling(value) and value in sent)
                                or any(last_write.get(clue, 0) > call.number for clue in _clues(field, value))
                            )
                        )
                    ):
                        fields[operation][field].add(call.number)
    return fields


def values_in(value: Any, field: str = "") -> list[tuple[str, Scalar]]:
    """As `leaves`, with flags. A list is one value, since a fault cannot reach into it."""
    if isinstance(value, dict):
        prefix = f"{field}." if field else ""
        return [leaf for name, inner in value.items() for leaf in values_in(inner, f"{prefix}{name}")]
    if isinstance(value, list):
        return [(field, each) for _, each in leaves(value)]
    return [(field, value)] if isinstance(value, str | int | float) else []


def _clues(field: str, value: Scalar) -> tuple[str, ...]:
    """What a later write has in common with a number that went into it. Some vendors send those as text."""
    if isinstance(value, str) and not _NUMBER.fullmatch(value):
        return ()
    # An amount is often halved or capped on its way, and then its name is the only clue.
    return (field,) if str(value) in ("0", "1") else (field, f"={value}")


def fields_that_matter(
    baseline: Baseline, run: Callable[[Faults], Trace], wanted: Callable[[str], bool] = lambda operation: True
) -> tuple[list[Value], list[Value]]:
    """Those that reached the output or without which the agent ends otherwise, and those left undecided."""
    if has_a_model(baseline[0]):
        return baseline.values, []  # a model is shown every field, so each would be a new prompt to pay for
    suspects = [each for each in _suspects(baseline) if wanted(each.operation)]
    runs = RUNS_PER_OPERATION * len({each.operation for each in suspects})
    found, left = _Search(baseline, run, runs).among(suspects)
    return [*baseline.values, *found], left


def _suspects(baseline: Baseline) -> list[Value]:
    """The fields that it read and did not plainly pass on, the likeliest first."""
    trace = baseline[0]
    plain, fitting = fields_passed_on(trace, baseline.values), ending_of(trace).fitting
    records: dict[str, list[Any]] = defaultdict(list)
    for call in trace:
        if call.tier == Tier.READ and "rename-field" in fitting.get(call.operation, ()):
            records[call.operation] += call.items
    ranked = []
    for operation, read in records.items():
        values: dict[str, list[Scalar]] = defaultdict(list)
        for record in read[:: len(read) // RECORDS_SAMPLED + 1]:
            for field, value in values_in(record):
                values[field].append(value)
        for field, seen in values.items():
            # Where a text is always empty, a default for it changes nothing.
            if (
                field
                and set(seen) != {""}
                and field not in plain[operation]
                and can_be_named(field, operation)
            ):
                ranked.append((_unlikeliness(field, seen), Value(seen[0], field, operation)))
    return [each for _, each in sorted(ranked, key=lambda pair: pair[0])]


def can_be_named(field: str, operation: str) -> bool:
    try:
        return Fault.parse(f"rename-field={field}@{operation}").argument == field
    except UsageError:
        return False


def _unlikeliness(field: str, seen: list[Scalar]) -> tuple[bool, ...]:
    """Agents add up numbers, and choose by flags and statuses that differ. This orders the search only."""
    is_a_label = isinstance(seen[0], str) and is_telling(seen[0])
    return not any(seen), is_a_label, len(set(seen)) == 1, "." in field


class _Search:
    def __init__(self, baseline: Baseline, run: Callable[[Faults], Trace], runs: int) -> None:
        self._baseline, self._run, self._runs_left = baseline, run, runs

    def among(self, suspects: list[Value]) -> tuple[list[Value], list[Value]]:
        found: list[Value] = []
        while suspects and self._runs_left:
            trace = self._without(suspects)
            if not self._differs(trace):
                return found, []
            # An agent that fails for want of a field mostly names it.
            named = set(re.findall(r"\w+", last_error(ending_of(trace).errors, 1000)))
            if culprits := [each for each in suspects if each.field.rpartition(".")[2] in named]:
                suspects = [each for each in suspects if each not in culprits]
            else:
                culprits, suspects = self._first_of(suspects)
            found += culprits
            counts = Counter(each.operation for each in found)
            suspects = [each for each in suspects if counts[each.operation] < MOST_FIELDS]
        return found, suspects

    def _first_of(self, suspects: list[Value]) -> tuple[list[Value], list[Value]]:
        """Of fields that matter together: the first that does, and those after it."""
        start, end = 0, len(suspects)
        while end - start > 1 and self._runs_left:
            middle = start + max(1, (end - start) // 3 if start == 0 else (end - start) // 2)
            if self._differs(self._without(suspects[start:middle])):
                end = middle
            else:
                start = middle
        return suspects[start:end], suspects[end:]

    def _without(self, fields: list[Value]) -> Trace:
        self._runs_left -= 1
        return self._run(tuple(Fault("rename-field", each.operation, 1, None, each.field) for each in fields))

    def _differs(self, trace: Trace) -> bool:
        baseline, acts = self._baseline, acts_of(trace)
        return bool(
            ending_of(trace).exit_status != 0
            or baseline.missing(acts)
            or any(baseline.key(act) not in baseline.groups for act in acts)
            or baseline.surplus(acts)
            or (
                (baseline.results.changes_in(trace) or baseline.lost_values(trace))
                and not passes_on_an_absence(trace, baseline[0], of_many=True)
            )
            or any(chain((rows := RowDifference(trace, baseline)).lacks(), rows.harms()))
        )
