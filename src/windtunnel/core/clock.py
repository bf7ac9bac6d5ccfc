"""The world's clock. It moves with calls and with the agent's waits, never with the wall."""

import math
from datetime import UTC, datetime

DEFAULT_START = datetime(2026, 1, 1, 9, tzinfo=UTC)


class Clock:
    def __init__(self, start: datetime = DEFAULT_START) -> None:
        self.now = int(start.timestamp())  # Unix seconds: what timestamps are made from
        self.start = self.now  # what a fake dates its first records from, however late it is woken
        self.waited = 0.0  # seconds that the agent spent waiting: what clears a quota

    def tick(self) -> int:
        self.now += 1
        return self.now

    def wait(self, seconds: float, after: float = 0.0) -> None:
        """`after` is how much of the same wait has been credited already, as between a heartbeat's ticks."""
        self.waited += seconds
        # Whole seconds, so that the jitter in an SDK's back-off does not reach the timestamps.
        self.now += math.ceil(round(after + seconds, 6)) - math.ceil(round(after, 6))

    def datetime(self) -> datetime:
        return datetime.fromtimestamp(self.now, UTC)
