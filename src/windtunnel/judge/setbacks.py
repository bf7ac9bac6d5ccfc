"""A status that an agent puts on a record because a call failed, such as "payment_pending"."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from windtunnel.core.effect import Tier
from windtunnel.core.trace import CallLog
from windtunnel.judge.acts import Act
from windtunnel.judge.admissions import Admission
from windtunnel.judge.baseline import Baseline
from windtunnel.judge.blame import never_made_good, reads_gone_without
from windtunnel.judge.values import puts_off, troubles

_LABEL = re.compile(r"[^\W\d]+(?:[ -][^\W\d]+){0,3}")
_UNSETTLED = re.compile(r"pending|awaiting|unknown|uncertain|unconfirmed|reconcil", re.IGNORECASE)


class Setback(NamedTuple):
    act: Act
    admission: Admission


def setbacks(acts: list[Act], trace: CallLog, baseline: Baseline) -> Iterator[Setback]:
    """The updates that differ from the usual ones by a label alone, which the failure makes true."""
    failed = never_made_good(trace, [it for it in trace if it.fault and not it.succeeded and not it.model])
    writes, reads = [it for it in failed if it.tier != Tier.READ], reads_gone_without(trace)
    if not (writes or reads):
        return
    first = min(call.number for call in (*writes, *reads))
    usual = {item for act in baseline.acts for item in act.material.items()}
    for act in acts:
        if act.effect.kind != "update" or act.call <= first:
            continue
        new = [value for name, value in act.material.items() if (name, value) not in usual]
        labels = " ".join(filter(_LABEL.fullmatch, new))
        is_usual = baseline.key(act) in baseline.groups
        if not labels or (is_usual and not all(map(_LABEL.fullmatch, new))):
            continue
        words = f"it set {act.effect.target} to {labels}"
        # "rejected" after a failed read is a decision, and "failed" after a lost reply may be untrue.
        surely_failed = not reads and not any(call.effects for call in writes if call.number < act.call)
        if (
            puts_off(labels)
            or (not reads and _UNSETTLED.search(labels))
            or (surely_failed and troubles(labels))
        ):
            yield Setback(act, Admission(words))
        elif surely_failed and is_usual and trace[act.call - 1].operation != writes[0].operation:
            yield Setback(act, Admission(words, sure=False))
