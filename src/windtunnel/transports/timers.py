"""The waits that a service's shim has told of, and which of them stand between it and more work."""

from collections import Counter
from dataclasses import dataclass, replace

from windtunnel.shim.state import real_time

LONGEST_WAIT = 10.0  # seconds, unless it follows a failed call
LIBRARY_ROUNDS = 3  # a library that waits more often at one place, to no effect, is keeping house
OVERDUE = 2.0  # seconds after which a timer that never came due is taken to have been cancelled


@dataclass(frozen=True)
class Timer:
    place: str  # in the source
    own: bool  # the agent's own code set it
    seconds: float
    start: float
    round: int  # of its place, since the service last got or did work; 0 if it began before that


class Timers:
    """It lives on the listener's loop."""

    def __init__(self, earlier: "Timers | None" = None) -> None:
        """`earlier`: of the life before. This one may be at work from its start, so that one knew best."""
        self.has_polled = False  # a poll has come to rest, with no other wait pending
        self.may_be_skipped = True
        self._pending: dict[str, Timer] = {}
        self._due: set[str] = set()  # Node's messages may overtake each other
        # The places that waited before there was any work.
        self._polls: set[str] = set(earlier._polls) if earlier else set()
        self._resumes: bool = earlier is not None and (earlier._resumes or earlier._worked is not None)
        self._rounds: Counter[str] = Counter()
        self._worked: float | None = None

    def begin(self, name: str, seconds: float, own: bool, place: str) -> bool:
        """False if that place need not be told of again."""
        if self._worked is None and (own or not self._resumes):
            self._polls.add(place)
        if place in self._polls and not own:
            return False
        self._rounds[place] += 1
        if place in self._polls and all(each.place in self._polls for each in self._live()):
            self.has_polled = True
        if name not in self._due:
            self._pending[name] = Timer(place, own, seconds, real_time(), self._rounds[place])
        return True

    def end(self, name: str) -> None:
        if self._pending.pop(name, None) is None:
            self._due.add(name)

    def note_work(self) -> None:
        """The service has been given work, or has done some, so each of its polls may now find more."""
        self._worked = real_time()
        self._rounds.clear()
        self._pending = {name: replace(each, round=0) for name, each in self._pending.items()}

    def awaited(self, *, backing_off: bool) -> list[Timer]:
        """A poll is awaited until it has made one whole round that began after the latest work."""
        found = []
        for each in self._live():
            if each.place in self._polls:
                is_awaited = each.round <= 1 and each.seconds <= LONGEST_WAIT
            else:
                is_awaited = (each.own or each.round <= LIBRARY_ROUNDS) and (
                    self._is_soon(each) or (backing_off and each.round == 1)
                )
            found += [each] if is_awaited else []
        return found

    def too_long(self) -> list[Timer]:
        """The agent's own, set for its work, that are not awaited."""
        return [it for it in self._live() if it.own and it.place not in self._polls and not self._is_soon(it)]

    @property
    def has_any(self) -> bool:
        return bool(self._pending)

    def is_a_poll(self, timer: Timer) -> bool:
        return timer.place in self._polls

    def _is_soon(self, timer: Timer) -> bool:
        return timer.seconds <= LONGEST_WAIT and timer.start <= (self._worked or 0) + LONGEST_WAIT

    def _live(self) -> list[Timer]:
        return [each for each in self._pending.values() if real_time() < each.start + each.seconds + OVERDUE]
