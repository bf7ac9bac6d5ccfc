"""Telling a storm of retries from patience."""

from collections import deque
from dataclasses import dataclass, field

from windtunnel.core.call import Call
from windtunnel.core.effect import Tier

WINDOW = 60.0  # seconds of waiting: tries spread more thinly than this are patient


@dataclass
class _Streak:
    tries: list[Call] = field(default_factory=list)
    hasty: deque[float] = field(default_factory=deque)  # when each of the latest hasty tries was made
    asked_to_wait_until: float | None = None


class StormWatch:
    """Sees calls one by one, and keeps those that were tried too often and too fast while they failed."""

    def __init__(self, max_tries: int) -> None:
        self.storms: dict[tuple[str, str], list[Call]] = {}
        self._max_tries = max_tries
        self._streaks: dict[tuple[str, str], _Streak] = {}
        self._waited = 0.0

    def see(self, call: Call) -> None:
        self._waited += call.waited
        if call.delivery:  # a sender waits far longer between its tries than we do
            self._streaks.clear()
            return
        if call.succeeded and not self._streaks:
            return
        same_call = (call.operation, repr(call.args))
        # A read that finds nothing yet is a poll, not a failure.
        if call.succeeded or (call.status == 404 and call.tier == Tier.READ and not call.fault):
            self._streaks.pop(same_call, None)
            return

        streak = self._streaks.setdefault(same_call, _Streak())
        streak.tries.append(call)
        if streak.asked_to_wait_until is None or self._waited < streak.asked_to_wait_until - 0.01:
            streak.hasty.append(self._waited)
            while self._waited - streak.hasty[0] > WINDOW:
                streak.hasty.popleft()
        streak.asked_to_wait_until = self._waited + call.retry_after if call.retry_after else None
        if len(streak.hasty) > self._max_tries:
            self.storms[same_call] = streak.tries
