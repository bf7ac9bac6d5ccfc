"""What the engine that calls tools may know of a world."""

from functools import cache
from typing import TYPE_CHECKING

from windtunnel.services.calling.terms import Ground, Json, Records
from windtunnel.services.tools.settings import read_overrides

if TYPE_CHECKING:
    from windtunnel.world.assembly import Assembly

_NEWEST = 20  # records of each collection


def ground_of(assembly: "Assembly") -> Ground:
    overrides = read_overrides(assembly.options.file)
    given = [(each.match, each.arguments) for each in overrides if each.arguments is not None]
    return Ground(assembly.seed, assembly.context.clock.start, cache(lambda: _records(assembly)), given)


def _records(assembly: "Assembly") -> Records:
    """As they were before the agent's writes, so that a fault does not change what is called next."""
    with assembly.context.lock:
        before = {(id(home), key): old for _, home, key, old in reversed(assembly.context.changes.made)}
        records: dict[str, list[Json]] = {}
        for name, home in assembly.fakes.collections().items():
            rows = (home.at(each) for each in reversed(home.select()[-_NEWEST - len(before) :]))
            old = (before.get((id(home), row.get(home.id_field)), row) for row in rows)
            records[name] = [row for row in old if row is not None][:_NEWEST]
        return records
