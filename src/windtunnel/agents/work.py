"""Telling whether a service is still at work: from its threads, its timers and its calls, not the clock."""

from enum import Enum, auto

from windtunnel.core.call import Call, Problem
from windtunnel.sandbox.supervise import Process
from windtunnel.shim.state import real_time
from windtunnel.transports.loop import shared_loop
from windtunnel.transports.timers import LONGEST_WAIT, Timers
from windtunnel.world.assembly import Assembly

POLLS_THAT_FAIL = 3  # then it is plain that the service keeps the work, and goes on trying


class State(Enum):
    WORKING = auto()
    CALLING = auto()  # it waits for an answer
    SLEEPING = auto()  # in the middle of its work
    POLLING = auto()  # a poll may yet find work
    IDLE = auto()


class Work:
    """Of one life of a service."""

    def __init__(self, world: Assembly, process: Process, timers: Timers) -> None:
        self._world, self._process, self._timers = world, process, timers
        self._activity = process.activity
        self._worked = real_time()
        self._failed: Call | None = None  # the latest call that mattered, if it failed
        self._failed_polls = 0
        self._members: set[int] = set()
        self._housekeepers: set[str] | None = None

    @property
    def still_trying(self) -> Call | None:
        """The failed call that a poll makes again and again."""
        return self._failed if self._failed_polls >= POLLS_THAT_FAIL else None

    def listening(self) -> dict[int, str]:
        """Its ports, as of the latest exact look at its state."""
        return self._activity.listening(self._members)

    def expect(self) -> None:
        """It is about to be given work."""
        if self._housekeepers is None:
            self._housekeepers = self._activity.sleepers(self._members)
        self._failed, self._failed_polls, self._worked = None, 0, real_time()
        self._timers.may_be_skipped = True
        shared_loop().call(self._timers.note_work)

    def state(self, *, exactly: bool = False) -> State:
        """Nothing can be on its way between the two if all threads slept while the listener had no input.

        Without `exactly`, only IDLE is sure.
        """
        if (before := self._activity.rest(self._members)) is None:
            return State.WORKING
        state = shared_loop().if_idle(self._at_the_world) or State.WORKING
        if state != State.IDLE and not exactly:
            return state
        self._members = self._process.members()  # which costs more than all the rest
        if state == State.IDLE and self._has_a_new_sleeper():
            state = State.SLEEPING
        return state if self._activity.rest(self._members) == before else State.WORKING

    def _has_a_new_sleeper(self) -> bool:
        """For a program that has no shim to tell of its timers."""
        if self._housekeepers is None or self._timers.has_any or real_time() > self._worked + LONGEST_WAIT:
            return False
        return bool(self._activity.sleepers(self._members) - self._housekeepers)

    def _at_the_world(self) -> State:
        listener = self._world.listener
        calling = (each for each in listener.connections if each.in_flight or each.awaits_a_server())
        if self.still_trying:  # its next round may begin as soon as a stalled call is given up
            calling = (each for each in calling if not (each.delivery and each.delivery.held))
        if listener.fetches or any(not (it.delivery and it.delivery.awaits_its_turn) for it in calling):
            return State.CALLING
        if not (awaited := self._timers.awaited(backing_off=self._failed is not None)):
            return State.IDLE
        return State.POLLING if all(map(self._timers.is_a_poll, awaited)) else State.SLEEPING

    def see(self, call: Call) -> None:
        """A read that succeeds is no work: a poll makes those for ever."""
        if call.succeeded and not (call.effects or self._is_a_retry(call)):
            return
        if call.succeeded:
            self._failed, self._failed_polls = None, 0
        else:
            self._failed_polls += self._timers.has_polled and self._failed is not None
            self._failed = call
        self._timers.has_polled = False
        self._timers.may_be_skipped = not self.still_trying  # or it would spin until it is stopped
        if not self.still_trying:
            self._worked = real_time()
            shared_loop().loop.call_soon_threadsafe(self._timers.note_work)

    def _is_a_retry(self, call: Call) -> bool:
        return self._failed is not None and self._failed.operation == call.operation

    def put_off(self) -> list[Problem]:
        """What it meant to do later than we wait."""
        return [
            Problem(
                code="unfinished-work",
                operation=(place := each.place.partition("#")[0]),
                message=f"the service was still waiting at {place} (for {each.seconds:g} s) when it was "
                f"stopped, so what it does next was not seen. Make that wait shorter than {LONGEST_WAIT:g} s "
                "in tests. If no work follows it, add --allow unfinished-work.",
                fatal=False,
                gap=True,
            )
            for each in shared_loop().call(self._timers.too_long)[:1]
        ]
