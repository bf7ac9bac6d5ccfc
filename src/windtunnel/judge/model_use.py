"""How much runs used a model, and who answered."""

from collections.abc import Iterable
from dataclasses import dataclass

from windtunnel.core.call import Call
from windtunnel.core.source import Source

_NAMES = {Source.LIVE: "live", Source.MODEL_CACHE: "cached", Source.SCRIPT: "scripted", Source.AUTO: "auto"}


@dataclass
class Use:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


def model_use(traces: Iterable[Iterable[Call]]) -> dict[str, Use]:
    """By "live", "cached", "scripted", "auto" and "recorded". Empty if no model was called."""
    uses: dict[str, Use] = {}
    for call in (call for trace in traces for call in trace):
        if call.turn is not None and not call.turn.from_fault:
            use = uses.setdefault(_NAMES.get(call.source, "recorded"), Use())
            use.calls += 1
            use.input_tokens += call.turn.input_tokens
            use.output_tokens += call.turn.output_tokens
    return uses
