"""A worker that polls a queue for good, and so has to be stopped once it has nothing more to do."""

from collections import Counter, deque

from windtunnel.core.call import Call, Ending
from windtunnel.core.source import Source
from windtunnel.faults.deliveries import RECEIVE
from windtunnel.world.assembly import Assembly
from windtunnel.world.part import Part

DRAINED = "drained"
EMPTY_POLLS = 40  # in a row. A worker that ends by itself does so sooner
RECEIPTS = 5  # of one message. Then it is plain that the worker leaves it for later
# So many polls that fail in a row, with so many seconds of waiting between them, are an outage sat out.
FAILED_POLLS, PATIENT = 20, 10.0


class Polling:
    def __init__(self, world: Assembly) -> None:
        self.is_over = False
        self._path = world.path
        self._empty = 0
        self._waits: deque[float] = deque(maxlen=FAILED_POLLS)  # before each of the polls that now fail
        self._undeleted: Counter[str] = Counter()  # how often each was received, by its id
        self._ids: dict[str, str] = {}  # by receipt handle
        world.join(Part(observers=[self._see]))

    def _see(self, call: Call) -> None:
        is_a_poll = call.operation == RECEIVE and call.succeeded and call.source == Source.FAKE
        if is_a_poll:
            self._waits.clear()
        elif call.operation == RECEIVE and call.fault and not call.succeeded:
            self._waits.append(call.waited)
        self._empty = self._empty + 1 if is_a_poll and not call.result else 0
        if self._empty:
            self._path.waits.after_call(troubled=True)  # so its sleep until the next poll is skipped
        elif is_a_poll:
            for message in call.result.get("Messages", ()):
                self._ids[message["ReceiptHandle"]] = message["MessageId"]
                self._undeleted[message["MessageId"]] += 1
        elif call.operation.startswith("aws.sqs.DeleteMessage") and (call.succeeded or call.effects):
            for entry in call.args.get("Entries") or [call.args]:
                self._undeleted.pop(self._ids.get(entry.get("ReceiptHandle"), ""), None)
        comes_back = is_a_poll and max(self._undeleted.values(), default=0) > RECEIPTS
        if self._empty >= EMPTY_POLLS or comes_back or self._sits_out_an_outage():
            # The trace ends here, however many more polls it gets in before it is stopped.
            self.is_over = self._path.closed = True

    def _sits_out_an_outage(self) -> bool:
        """A worker is right never to give up on its queue. One that does not pause is left to be a storm."""
        return len(self._waits) == FAILED_POLLS and sum(self._waits) >= PATIENT

    def conclude(self, ending: Ending) -> None:
        """To delete a message is to claim that its work is done."""
        if ending.stopped == DRAINED:
            left = "it left a message on the queue" if self._undeleted else ""
            left = "it still polls the queue, which keeps failing" if self._sits_out_an_outage() else left
            ending.stopped, ending.exit_status = None, int(bool(left))
            ending.errors += left and f"\n{left}\n"
