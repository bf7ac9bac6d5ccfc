"""Joining `--model auto` to a world."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, cast

from windtunnel.core.service import Service
from windtunnel.faults.quiet import RENAMED
from windtunnel.services.models.auto.model import AutoModel
from windtunnel.world.ground import ground_of
from windtunnel.world.part import Part

if TYPE_CHECKING:
    from windtunnel.services.cassettes.replay import Replay
    from windtunnel.world.assembly import Assembly


def auto_part(assembly: "Assembly", recordings: Sequence[Service]) -> Part:
    def as_usual(result: str) -> str:
        """A real model reads past a renamed field, so a tool that passes one on has lost nothing."""
        for fault in assembly.path.plan.fired:
            if fault.name == "rename-field":
                name = fault.value.rpartition(".")[2]
                result = result.replace(name + RENAMED, name)
        return result

    replays = cast("Sequence[Replay]", recordings)
    make = partial(AutoModel, assembly.trace, ground_of(assembly), assembly.options.model, replays, as_usual)
    return Part(guards=[assembly.models.play(make).note])
