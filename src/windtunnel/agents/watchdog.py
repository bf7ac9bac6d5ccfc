"""Deciding when to end a run that does not end by itself, and why."""

from dataclasses import dataclass
from threading import Event

from windtunnel.judge.storms import StormWatch
from windtunnel.shim.state import real_time
from windtunnel.world.assembly import Assembly
from windtunnel.world.part import Part

STORM_IS_ENDLESS = 4  # times the number of tries that makes a storm
STILL_BUSY = 2.0  # seconds: an agent that called this recently is at work


@dataclass(frozen=True)
class Limits:
    seconds: float | None = None
    calls: int | None = None


class Watchdog:
    """Polled during a run. Its answer becomes `Ending.stopped`."""

    def __init__(self, world: Assembly, limits: Limits, cancelled: Event | None = None) -> None:
        self._world = world
        self._limits = limits
        self._cancelled = cancelled
        self._started: float | None = None
        self._spell = (0, 0)
        self._storms = StormWatch(world.trace.tolerance.max_tries)
        world.join(Part(observers=[self._storms.see]))

    def __call__(self) -> str | None:
        path = self._world.path
        # Each life has the whole time, and so has each try of a delivery.
        spell = len(path.restarts), path.latest_delivery
        if self._started is None or self._spell != spell:
            self._started, self._spell = real_time(), spell
        if self._cancelled and self._cancelled.is_set():
            return "interrupt"
        if path.is_hung:
            return "hung"
        with self._world.context.lock:
            if self._storm_is_endless():
                return "retry-storm"
        if path.waits.exhausted:
            return "back-off"
        if self._limits.calls is not None and len(self._world.trace) > self._limits.calls:
            return "runaway"
        if self._limits.seconds is None or real_time() - self._started < self._limits.seconds:
            return None
        if any(call.model and call.status is None and not call.mishap for call in self._world.trace):
            return "busy"  # the model is slow, and the agent is right to wait
        if self._is_backing_off():
            return "back-off"
        return (
            "busy"
            if self._world.trace and path.waits.idle < min(STILL_BUSY, self._limits.seconds / 4)
            else "timeout"
        )

    def _storm_is_endless(self) -> bool:
        tolerance = self._world.trace.tolerance
        return any(
            len(tries) > STORM_IS_ENDLESS * tolerance.max_tries
            and not tolerance.allows("retry-storm", tries[0].operation)
            for tries in self._storms.storms.values()
        )

    def _is_backing_off(self) -> bool:
        waits, trace = self._world.path.waits, self._world.trace
        if waits.is_waiting:
            return True
        if not trace or (last := trace[-1]).succeeded:
            return False
        # A client that announces no waits is patient while its silence is in step with its earlier ones.
        return waits.idle < 3 * max(last.waited, last.retry_after or 0)
