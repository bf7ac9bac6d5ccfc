"""Skipping the waits that a fault causes: a thread's back-off, and its timeout on a call that is held up.

A skipped wait moves the clocks of `time` on, so that deadlines still come when the agent means them to.
Threads wait side by side, so each has its own lead over the real clock, and the main one has the greatest.
"""

from __future__ import annotations

import _thread
import sys
import time

from . import deadlines, hidden_clocks, own_code, parents, state, timers, work

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .patches import Patches

SHORTEST_SKIP = 0.005
SKIPS_PER_CALL = 3  # more sleeps than this with no call between are a poll of something else
FIRST_LOOK, LAST_LOOK = 0.01, 0.5  # seconds between questions about a read that waits
WAITS_ON_OTHERS = (
    "subprocess",
    "multiprocessing",
    "threading",
    "concurrent",
    "psutil",
    "filelock",
    "windtunnel",
)
# Where a timeout may not be skipped, a longer one could outlast the run. The listener ends that call instead.
LONGEST_REAL_TIMEOUT = 5.0


class _Clock:
    """Like the built-in that it stands in for, it stays as it is when put on a class, and pickles by name."""

    def __init__(self, name: str) -> None:
        real = getattr(time, name)
        # Someone else's patch may have put an earlier stand-in of ours back.
        self._real: Any = real._real if isinstance(real, _Clock) else real
        self.__module__, self.__name__ = "time", name

    def __reduce__(self) -> str:
        return self.__name__


class _Seconds(_Clock):
    def __call__(self) -> Any:
        return self._real() + state.lead()


class _Nanoseconds(_Clock):
    def __call__(self) -> Any:
        return self._real() + int(state.lead() * 1e9)


class _Sleep(_Clock):
    def __call__(self, seconds: Any) -> None:
        caller = sys._getframe().f_back
        if caller is None or str(caller.f_globals.get("__name__")).partition(".")[0] in WAITS_ON_OTHERS:
            self._real(seconds)
            return
        with timers.Pending(seconds, caller):
            self._sleep(seconds)

    def _sleep(self, seconds: Any) -> None:
        target, thread = state.current(), _thread.get_ident()
        if target and target.skips_left.get(thread) and SHORTEST_SKIP <= seconds < 1e9:
            asked = state.real_time()
            if skip(target, float(seconds)) == "skip":
                target.skips_left[thread] -= 1
                return
            seconds = max(0.0, seconds - (state.real_time() - asked))
        if type(self._real).__name__ == "builtin_function_or_method":  # and not a test's mock
            deadlines.wait_for(self._real, seconds)
        else:
            self._real(seconds)


def install(patches: Patches) -> None:
    for name in hidden_clocks.CLOCKS:
        patches.set(time, name, _Seconds(name))
        patches.set(time, f"{name}_ns", _Nanoseconds(f"{name}_ns"))
    patches.set(time, "sleep", _Sleep("sleep"))

    def patch_socket(socket: Any) -> None:
        patches.wrap(socket, "socket.recv", _read)
        patches.wrap(socket, "socket.recv_into", _read)

    def patch_threading(threading: Any) -> None:
        patches.wrap(threading, "Thread.start", _start_thread)
        patches.wrap(threading, "Thread._bootstrap_inner", _run_thread)

    patches.on_import("socket", patch_socket)
    patches.on_import("ssl", lambda ssl: patches.wrap(ssl, "SSLSocket.read", _read))
    patches.on_import("threading", patch_threading)


def skip(target: state.Target, seconds: float, left: float | None = None) -> str:
    """Ask the listener to skip a wait. If it agrees, move this thread's clock on by what is `left` of it.

    Only an event loop gives `left`.
    """
    answer = target.ask(f"{'sleep' if left is None else 'idle'} {seconds}") if _may_skip(target) else "no"
    if answer == "skip":
        _advance(target, seconds if left is None else left)
    return answer


def _may_skip(target: state.Target) -> bool:
    """Whether every clock that the agent is known to depend on would move."""
    return not (
        parents.deadline(target) <= state.real_time()
        or hidden_clocks.is_frozen()
        or own_code.reads_a_clock_that_stays(sys._getframe())
    )


def _advance(target: state.Target, seconds: float) -> None:
    left = parents.deadline(target) - state.real_time()
    if 0 < left <= state.lead() - parents.lead() + seconds:  # the parent would have ended us in this wait
        deadlines.real_sleep(left + LAST_LOOK)
    hidden_clocks.rebind_callers(sys._getframe())
    hidden_clocks.move_dates()
    deadlines.pass_time(target, seconds)


def note_call(target: state.Target) -> None:
    target.used = True
    target.skips_left[_thread.get_ident()] = SKIPS_PER_CALL


def note_other_work() -> None:
    """This thread has started a thread or a process, so its next sleep may be a wait for that."""
    if (target := state.current()) is not None:
        target.skips_left.pop(_thread.get_ident(), None)


def _start_thread(original: Any, thread: Any) -> None:
    note_other_work()
    thread._windtunnel_lead = state.lead()
    original(thread)


def _run_thread(original: Any, thread: Any) -> None:
    if (target := state.current()) is not None:
        ident = _thread.get_ident()  # it may have been another thread's
        target.bystanders.discard(ident)
        if thread.name.startswith("pytest_timeout"):  # the test runner's, and so none of the agent's
            target.bystanders.add(ident)
        target.skips_left.pop(ident, None)
        target.ahead.pop(ident, None)
        if lead := vars(thread).pop("_windtunnel_lead", 0.0):
            target.ahead[ident] = lead
    original(thread)


def _read(original: Any, sock: Any, *args: Any, **kwargs: Any) -> Any:
    target = state.current()
    if target is None or sock.fileno() not in target.names or (timeout := sock.gettimeout()) == 0:
        return original(sock, *args, **kwargs)
    if _is_to_listener(target, sock):
        note_call(target)
        if not (hasattr(sock, "pending") and sock.pending()):
            _await_reply(target, sock, timeout)
    return original(sock, *args, **kwargs)


def _is_to_listener(target: state.Target, sock: Any) -> bool:
    try:
        if sock.getpeername()[1] == target.port:
            return True
    except (OSError, IndexError):
        pass
    target.names.pop(sock.fileno(), None)  # the descriptor has been used again
    return False


def _await_reply(target: state.Target, sock: Any, timeout: float | None) -> None:
    """Return when there is something to read. If that takes a while, find out whether a fault is why."""
    import select
    import socket

    poller = select.poll()
    poller.register(sock, select.POLLIN)
    name, started, pause, asking = target.names.get(sock.fileno()), state.real_time(), FIRST_LOOK, True
    may_skip = None
    while True:
        left = LAST_LOOK if timeout is None else started + timeout - state.real_time()
        if left <= 0:
            break
        if poller.poll(min(pause, left) * 1000) or sock.fileno() == -1:
            return
        pause = min(pause * 2, LAST_LOOK)
        if not asking:
            continue
        question = f"blocked {name} {timeout} {timeout is None and _alone(target)}"
        if may_skip is None:
            may_skip = _may_skip(target)
        if not may_skip and (timeout or 0) > LONGEST_REAL_TIMEOUT:
            continue
        answer, _, skipped = target.ask(question if may_skip else f"{question} real").partition(" ")
        if answer == "timeout" and timeout is not None:
            _advance(target, started + timeout - state.real_time())
            break
        if answer == "skip":
            _advance(target, started + float(skipped) - state.real_time())
        elif answer == "hung" and target.in_process:  # no launcher is there to end it
            sock.shutdown(socket.SHUT_RDWR)
            raise ConnectionAbortedError(
                "windtunnel ended a call that had no timeout and would hang for good"
            )
        asking = answer in ("busy", "skip")
    raise socket.timeout("The read operation timed out" if hasattr(sock, "pending") else "timed out")  # noqa: UP041


def _alone(target: state.Target) -> bool:
    """Whether nothing in the agent could wake this thread: no other thread, no alarm, no watchful parent."""
    if work.other_threads(target) or deadlines.agents_alarm(target):
        return False
    return parents.deadline(target, by_their_word=False) == parents.NEVER
