"""The smallest plan that fails in the same way: the fewest faults, on the fewest calls."""

from collections.abc import Callable

from windtunnel.agents.experiment import Faults
from windtunnel.experiments.results import Attempt
from windtunnel.judge.codes import Verdict

# Runs a plan, or gives None once the budget is spent.
Try = Callable[[Faults], Attempt | None]


def shrink(found: Attempt, attempt: Try) -> Attempt:
    best = found

    def improves(faults: Faults) -> bool:
        nonlocal best
        tried = attempt(faults)
        if tried is None or len(tried.faults) > len(faults) or not tried.judgement.same_as(found.judgement):
            return False
        best = tried
        return True

    for fault in found.faults:
        if len(best.faults) > 1:
            improves(tuple(each for each in best.faults if each != fault))

    # A loop that never ends is shown best by a fault that never does.
    if found.judgement.verdict == Verdict.STUCK:
        return best
    for index, fault in enumerate(best.faults):
        struck = sum(str(fault) in call.faults for call in best.trace)
        low, high = fault.first, fault.last or fault.first + struck
        while low < high:
            # Past the last call that it struck, a longer window changes nothing.
            last = (low + high) // 2
            if improves((*best.faults[:index], fault.during(fault.first, last), *best.faults[index + 1 :])):
                high = last
            else:
                low = last + 1
    return best
