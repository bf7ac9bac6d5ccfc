"""What a shim says to the listener: one line, ahead of a redirected connection or on one of its own.

| Line, after the mark | Meaning | Answer |
|---|---|---|
| `to HOST PORT NAME` | the rest of this connection was meant for HOST:PORT | none |
| `local PORT` | may the agent reach this loopback port? | `yes`, `no` |
| `earlier PORT` | may it use a connection there that is older than the world? | `yes`, `no` |
| `libpq HOST PORT` | may libpq, which sends no line, come here in place of there? | `yes`, `no` |
| `mocked HOST` | a client got an answer that came from no socket | `yes` |
| `missing NAME` | a patch had no target | `yes` |
| `sleep SECONDS` | the agent is about to wait | `skip`, `busy`, `no` |
| `idle SECONDS` | an event loop has only its timers to wait for | the same |
| `timer NAME SECONDS OWN PLACE` | a service begins a wait | `yes`; `no` for no more from PLACE |
| `due NAME` | that wait is over | `yes` |
| `busy` | is a request in flight? | `yes`, `no` |
| `blocked NAME TIMEOUT ALONE [real]` | a blocking read waits on that connection | see `_blocked` |
"""

import math

from windtunnel.shim.state import MARK, is_loopback
from windtunnel.transports.connection import BaseListener, Connection, unseen_traffic
from windtunnel.transports.destination import Destination


def obey(connection: Connection, line: bytes) -> Destination | None:
    """Answer a question and close, or return where the connection was meant to go."""
    listener = connection.listener
    try:
        match line[len(MARK) :].decode().split():
            case ["to", host, port, name]:
                connection.name = name
                return Destination(host.lower().rstrip("."), int(port))
            case ["local", port]:
                answer = "yes" if listener.admits_local(int(port)) else "no"
            case ["earlier", port]:
                listener.note_unseen(int(port), "was made before the world")
                answer = "yes" if listener.admits_local(int(port)) else "no"
            case ["libpq", host, port]:
                listener.libpqs_destination = Destination(host, int(port))
                answer = "no" if is_loopback(host) and int(port) in listener.local else "yes"
            case ["mocked", host]:
                why = (
                    f"a mock, such as respx or responses, answered calls to {host}, so they were neither "
                    "traced nor broken. Turn it off, and let the world answer."
                )
                listener.report(unseen_traffic(host, why))
                answer = "yes"
            case ["missing", name]:
                listener.report_missing_patch(name)
                answer = "yes"
            case ["sleep", seconds]:
                answer = _sleep(listener, _seconds(seconds))
            case ["idle", seconds]:
                # A service's loop ticks for good, so time is skipped only while its work waits.
                is_at_rest = listener.timers and not listener.timers.awaited(backing_off=True)
                answer = "busy" if is_at_rest else _sleep(listener, _seconds(seconds))
            case ["timer", name, seconds, own, place] if listener.timers:
                answer = (
                    "yes" if listener.timers.begin(name, _seconds(seconds), own == "True", place) else "no"
                )
            case ["due", name] if listener.timers:
                listener.timers.end(name)
                answer = "yes"
            case ["busy"]:
                answer = "yes" if _is_busy(listener) else "no"
            case ["blocked", name, timeout, alone, *real]:
                limit = None if timeout == "None" else _seconds(timeout)
                answer = _blocked(listener, name, limit, alone == "True", bool(real))
            case _:
                answer = "no"
    except ValueError:
        answer = "no"
    connection.send(f"{answer}\n".encode())
    connection.close()
    return None


def _seconds(text: str) -> float:
    if not 0 <= (seconds := float(text)) < math.inf:
        raise ValueError(text)
    return seconds


def _sleep(listener: BaseListener, seconds: float) -> str:
    if listener.timers and not listener.timers.may_be_skipped:
        return "no"
    if listener.fetches or any(each.in_flight for each in listener.connections):
        return "busy"
    return "skip" if listener.gateway.skip_wait(seconds) else "no"


def _is_busy(listener: BaseListener) -> bool:
    """Calls that a fault holds up wait side by side, and so do not count as in flight."""
    return any(
        each.in_flight and not (each.delivery and each.delivery.held and each.delivery.watched)
        for each in listener.connections
    )


def _blocked(listener: BaseListener, name: str, timeout: float | None, alone: bool, real: bool) -> str:
    """`busy`: ask again. `no`: wait for real. `timeout`: raise it now. `skip SECONDS`: released. `hung`.

    With `real`, nothing is skipped.
    """
    connection = next((each for each in listener.connections if each.name == name), None)
    if connection is None or (delivery := connection.delivery) is None or not delivery.held:
        return "busy"
    delivery.watch()
    if timeout is None and delivery.hold is None:
        if not alone:
            return "busy"
        listener.gateway.hung()
        return "hung"
    if _is_busy(listener):
        return "busy"
    wait = min(each for each in (timeout, delivery.hold) if each is not None)
    if real or not listener.gateway.skip_wait(wait, True):
        return "no"
    if wait == timeout:
        delivery.abandon()
        return "timeout"
    delivery.release()
    return f"skip {wait}"
