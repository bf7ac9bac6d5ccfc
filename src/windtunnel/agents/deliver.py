"""The sender: it gives a service its work as a webhook's sender does, however the service is reached."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future

import msgspec

from windtunnel.core.bodies import as_json, request_value
from windtunnel.core.call import Call, Ending
from windtunnel.core.delivery import DELIVER, Delivery, unacknowledged
from windtunnel.core.effect import Tier
from windtunnel.core.reply import DeliveryFailure, Reply
from windtunnel.core.service import Ask, Operation
from windtunnel.core.source import Source
from windtunnel.faults.deliveries import DELIVERY_FAULTS, RACE, REDELIVER, REORDER
from windtunnel.faults.spec import Fault
from windtunnel.world.assembly import Assembly
from windtunnel.world.hold import Hold

TRIES = 3
MOST_TURNS = 200  # of a race; after these both run freely
NOT_NOW = (408, 409, 423, 425, 429)  # like a 5xx, these ask for another try
_OPERATION = Operation(DELIVER, Tier.READ, DELIVERY_FAULTS)

Answer = Future[Reply | None]  # None: no answer came
# Returns once the request is on its way. Two may be under way at once.
Send = Callable[[Delivery], Answer]
Wait = Callable[[], None]


class Sender:
    """`settle` returns once the service's work is done. `pause` returns once it can do no more until a held
    reply is released. Whatever these or `send` raise ends the sending.
    """

    def __init__(self, world: Assembly, send: Send, settle: Wait, pause: Wait) -> None:
        self._path, self._lock = world.path, world.context.lock
        self._send, self._settle, self._pause = send, settle, pause
        self._earlier = max((call.delivery for call in world.trace), default=0)  # a test may send more

    def deliver(self, deliveries: Sequence[Delivery]) -> None:
        asks = [_ask(each) for each in deliveries]
        with self._lock:
            faults = [{each.name: each for each in self._path.plan.due(ask)} for ask in asks]
        order = list(range(len(asks)))
        for index in order[:-1]:
            if REORDER.name in faults[index]:
                order.remove(index)
                order.insert(order.index(index + 1) + 1, index)
        overtaking = {index + 1 for index in order if REORDER.name in faults[index]}

        waiting = deque((index, 1) for index in order)
        while waiting:
            index, attempt = waiting.popleft()
            one = index + 1, deliveries[index], asks[index]
            late = faults[index].pop(REORDER.name, None) if index + 1 < len(asks) else None
            if race := faults[index].pop(RACE.name, None):
                calls = self._race(*one, race, late)
            else:
                again = faults[index].pop(REDELIVER.name, None) if attempt == 0 else None
                calls = [self._once(*one, late, again)]
            if any(map(_asks_for_another_try, calls)) and max(attempt, 1) < TRIES:
                # One that came too early is tried again after the one that it overtook.
                waiting.insert(index in overtaking and attempt == 1, (index, max(attempt, 1) + 1))
            elif REDELIVER.name in faults[index]:
                waiting.appendleft((index, 0))

    def _once(self, number: int, delivery: Delivery, ask: Ask, *faults: Fault | None) -> Call:
        call, answer = self._begin(number, delivery, ask, faults)
        self._record(call, answer.result())
        self._settle()
        return call

    def _race(self, number: int, delivery: Delivery, ask: Ask, *faults: Fault | None) -> list[Call]:
        """Only one of the two runs at any time, so the order of their calls is the same in every run."""
        hold = self._path.hold = Hold()
        begun: list[tuple[Call, Answer]] = []
        try:
            for hold.lane in (1, 2):
                begun.append(self._begin(number, delivery, ask, faults if begun else ()))
                self._pause()
            for _ in range(MOST_TURNS):
                with self._lock:
                    if not hold.lanes:
                        break
                    hold.release_oldest()
                self._pause()
        finally:
            with self._lock:
                self._path.hold = None
                while hold.lanes:
                    hold.release_oldest()
        for call, answer in begun:
            self._record(call, answer.result())
        self._settle()
        return [call for call, _ in begun]

    def _begin(
        self, number: int, delivery: Delivery, ask: Ask, faults: Sequence[Fault | None]
    ) -> tuple[Call, Answer]:
        with self._lock:
            call = self._path.begin_delivery(ask, self._earlier + number)
            for fault in filter(None, faults):
                self._path.plan.fired.add(fault)
                call.add_fault(str(fault))
        return call, self._send(delivery)

    def _record(self, call: Call, answer: Reply | None) -> None:
        with self._lock:
            if answer is None:
                call.mishap = DeliveryFailure.DROP
                return
            body = answer.content()
            data = as_json(body)
            call.result = (body.decode(errors="replace") or None) if data is None else data
            call.status, call.failed = answer.status, not 200 <= answer.status < 300


def _ask(delivery: Delivery) -> Ask:
    request = delivery.request()
    body = request_value(request)
    args = body if isinstance(body, dict) else {} if body is None else {"body": body}
    return Ask(request, _OPERATION, {**dict(request.query_pairs()), **args}, source=Source.DELIVERY)


def _asks_for_another_try(call: Call) -> bool:
    return call.status is None or call.status >= 500 or call.status in NOT_NOW


def answered(calls: Sequence[Call], log: str = "") -> Ending:
    """The ending of a service's run. Its answers are its output and its claim, and the rest is its log."""
    last = {call.delivery: call for call in calls if call.delivery and call.succeeded}
    output = "".join(f"{_text(last[number])}\n" for number in sorted(last))
    if refused := unacknowledged(calls):
        log += _why_refused(refused[0], log)
    return Ending(exit_status=int(bool(refused)), output=output, errors=log)


def _why_refused(call: Call, log: str) -> str:
    """A service says that in its answer, but logs what made it fail."""
    if call.status is None or (call.status >= 500 and log.strip()):
        return ""
    is_bare = not call.args and call.status in (400, 411, 415, 422)
    hint = "the delivery had no body, so add one such as @event.json. " if is_bare else ""
    said = " ".join(f"{hint}{_text(call)}".split())
    return said and f"\n{said}\n"


def _text(call: Call) -> str:
    result = call.result
    return (
        result if isinstance(result, str) else "" if result is None else msgspec.json.encode(result).decode()
    )
