"""In a service: moving uvloop's clock and timers with a skip. It shows neither, so we keep our own list."""

from __future__ import annotations

from . import state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .patches import Patches

_KEPT = "_windtunnel_timers"


class Kept:
    """The timers of one loop."""

    def __init__(self, loop: Any, call_later: Any) -> None:
        self._loop, self._call_later = loop, call_later
        self._timers: dict[Any, tuple[float, Any, Any]] = {}  # by handle: when, what and in which context
        self._early: list[Any] = []
        self._most = 64

    def add(self, delay: float, callback: Any, args: tuple[Any, ...], context: Any) -> Any:
        import contextvars

        def fire() -> None:
            if self._timers.pop(handle, None) and not handle.cancelled():
                handle.cancel()  # it may be early
                callback(*args)

        context = contextvars.copy_context() if context is None else context
        handle = self._call_later(self._loop, delay, fire, context=context)
        if len(self._timers) > self._most:
            self._most = 64 + 2 * len(self.pending())
        self._timers[handle] = self._loop.time() + delay, fire, context
        return handle

    def pending(self) -> list[tuple[Any, float]]:
        self._timers = {handle: each for handle, each in self._timers.items() if not handle.cancelled()}
        return [(handle, each[0]) for handle, each in self._timers.items()]

    def catch_up(self) -> None:
        """The clock has been moved on."""
        for each in self._early:
            each.cancel()
        self._early = [
            self._call_later(self._loop, when - self._loop.time(), fire, context=context)
            for when, fire, context in sorted(self._timers.values(), key=lambda each: each[0])
        ]


def of(loop: Any) -> Kept | None:
    return getattr(loop, _KEPT, None)


def install(patches: Patches) -> None:
    def patch(uvloop: Any) -> None:
        patches.wrap(uvloop, "Loop.time", lambda original, loop: original(loop) + state.lead())
        patches.wrap(uvloop, "Loop.call_later", _call_later)

    patches.on_import("uvloop", patch)


def _call_later(original: Any, loop: Any, delay: Any, callback: Any, *args: Any, context: Any = None) -> Any:
    if (kept := of(loop)) is None:
        setattr(loop, _KEPT, kept := Kept(loop, original))
    return kept.add(delay, callback, args, context)
