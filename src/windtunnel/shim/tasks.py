"""Skipping back-off under asyncio.

No sleep is cut short by itself, for it might be a watchdog's. When every task waits only on a sleep or on
another task, nothing can happen before the loop's next timer, so the clock is moved on to that.
"""

from __future__ import annotations

import os
import sys

from . import clock, hidden_clocks, own_code, state, uvloop_timers, work
from .timers import Pending

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .patches import Patches

FIRST_LOOK, LAST_LOOK = 0.005, 0.25
# Coroutines that only another task can wake, by module and name.
_WOKEN_BY_TASKS = {
    ("asyncio.tasks", "sleep"),
    ("asyncio.locks", "acquire"),
    ("asyncio.taskgroups", "__aexit__"),
    ("asyncio.taskgroups", "_aexit"),
    ("anyio._backends._asyncio", "__aexit__"),
}
# In a service these wait for more work too, if it is the server or the agent's own code that waits there.
_WOKEN_BY_WORK = {("asyncio.queues", "get"), ("asyncio.locks", "wait")}
_SERVERS = ("uvicorn", "hypercorn", "starlette", "quart")
_watches: dict[int, _IdleWatch] = {}  # by the id of the timer that each has set


def install(patches: Patches) -> None:
    def patch(module: Any) -> None:
        original = patches.find(module, "sleep")
        if original is None or getattr(original, "__module__", None) == __name__:
            return

        async def sleep(delay: Any, *args: Any, **kwargs: Any) -> Any:
            target = state.current()
            with Pending(delay, sys._getframe(1)):
                if target is None or not target.used or not 2 * FIRST_LOOK < delay < 1e9:
                    return await original(delay, *args, **kwargs)
                hidden_clocks.rebind_callers(sys._getframe(1))
                watch = _IdleWatch(target, delay)
                try:
                    return await original(delay, *args, **kwargs)
                finally:
                    watch.stop()

        patches.set(module, "sleep", sleep)

    patches.on_import("asyncio", patch)
    patches.on_import("anyio._backends._asyncio", patch)
    if state.SERVICE_VARIABLE in os.environ:
        uvloop_timers.install(patches)


class _IdleWatch:
    """Watches, during one sleep, for the loop to have nothing else to wait for."""

    def __init__(self, target: state.Target, delay: float) -> None:
        import asyncio

        self._target = target
        self._loop: Any = asyncio.get_running_loop()
        self._start, self._delay, self._credited = self._loop.time(), delay, 0.0
        self._timer: Any = None
        if isinstance(self._loop, asyncio.BaseEventLoop) or uvloop_timers.of(self._loop):
            self._look_in(FIRST_LOOK)

    def _look_in(self, pause: float) -> None:
        self._timer = self._loop.call_later(pause, self._look, pause)
        _watches[id(self._timer)] = self

    def stop(self) -> None:
        if self._timer is not None:
            del _watches[id(self._timer)]
            self._timer.cancel()
            self._timer = None

    def _look(self, pause: float) -> None:
        answer = self._try_to_skip() if state.current() is self._target else "no"
        self.stop()
        if answer != "no":
            self._look_in(FIRST_LOOK if answer == "skip" else min(pause * 2, LAST_LOOK))

    def _try_to_skip(self) -> str:
        import asyncio

        loop = self._loop
        if kept := uvloop_timers.of(loop):
            timers = kept.pending()
        else:
            timers = [(each, each.when()) for each in loop._scheduled if not each.cancelled()]
        first = min((when for each, when in timers if id(each) not in _watches), default=0.0)
        left = first - loop.time()
        ready = any(id(each) not in _watches for each in list(getattr(loop, "_ready", ())))
        if ready or not 0 < left < 1e9 or not all(_is_idle(task) for task in asyncio.all_tasks(loop)):
            return "busy"
        if work.is_worth_waiting_for(self._target):  # here, or the loop would stand still meanwhile
            return "busy"
        # What has really passed of a sleep counts too: a moment short of Retry-After would be too soon.
        sleeps = [each for each in list(_watches.values()) if each._loop is loop]
        owed = max(left, *(min(each._delay, first - each._start) - each._credited for each in sleeps))
        answer = clock.skip(self._target, owed, left)
        for each in sleeps if answer == "skip" else ():
            each._credited += owed
        if kept and answer == "skip":
            kept.catch_up()
        return answer


def _is_task(future: Any) -> bool:
    """Whether it is a task, or a `gather` of tasks."""
    children = getattr(future, "_children", None)
    return all(_is_task(child) for child in children) if children else hasattr(future, "get_coro")


def _is_idle(task: Any) -> bool:
    waiter = getattr(task, "_fut_waiter", None)
    if waiter is None or waiter.done():
        return False
    if _is_task(waiter):
        return True
    if not (frames := _frames(task.get_coro())):
        return False
    frame = frames[-1]
    place = (frame.f_globals.get("__name__"), frame.f_code.co_name)
    if place == ("asyncio.tasks", "wait_for"):
        return _is_task(frame.f_locals.get("fut"))
    if place == ("asyncio.tasks", "_wait"):
        return all(_is_task(each) for each in frame.f_locals.get("fs", [None]))
    if place in _WOKEN_BY_WORK and state.SERVICE_VARIABLE in os.environ:
        askers = (each.f_globals for each in reversed(frames))
        asker: Any = next((each for each in askers if _package(each) not in ("asyncio", "anyio")), {})
        return _package(asker) in _SERVERS or own_code.is_own(asker)
    return place in _WOKEN_BY_TASKS


def _frames(awaited: Any) -> list[Any]:
    """Of a coroutine and all that it awaits, the innermost last."""
    import gc

    frames: list[Any] = []
    while True:
        if type(awaited).__name__ in ("async_generator_asend", "async_generator_athrow"):
            awaited = gc.get_referents(awaited)[0]  # its generator, for which it has no attribute
        if (frame := getattr(awaited, "cr_frame", None) or getattr(awaited, "ag_frame", None)) is None:
            return frames
        frames.append(frame)
        awaited = awaited.ag_await if hasattr(awaited, "ag_await") else getattr(awaited, "cr_await", None)


def _package(namespace: dict[str, Any]) -> str:
    return str(namespace.get("__name__")).partition(".")[0]
