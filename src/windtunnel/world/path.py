"""The one path that every call takes: route, fault, service, fault, trace."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace

from windtunnel.core.call import RANDOM_KEY, Call, Problem, Restart
from windtunnel.core.checksums import has_checksums, refitted
from windtunnel.core.errors import Unanswerable
from windtunnel.core.paging import with_ids
from windtunnel.core.reply import DeliveryFailure, Forward, Reply
from windtunnel.core.request import Request
from windtunnel.core.service import Ask, Context, Service
from windtunnel.core.shapes import Page
from windtunnel.core.source import Source
from windtunnel.core.trace import CallLog
from windtunnel.faults.plan import Plan
from windtunnel.faults.spec import Fault
from windtunnel.inference.pings import notes_on
from windtunnel.shim import state as shim_state
from windtunnel.world.agents import Agents
from windtunnel.world.hold import Hold
from windtunnel.world.part import Guard, Observer, Sink, Tap
from windtunnel.world.router import Router
from windtunnel.world.waits import Waits

_RANDOM_KEY = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}")
_SILENT = frozenset({DeliveryFailure.RESET, DeliveryFailure.STALL})
_LIVE = Source.LIVE  # looking up an enum's member costs as much as a call, before Python 3.12


class CallPath:
    """The Gateway behind every transport of one world."""

    def __init__(self, context: Context, router: Router, trace: CallLog, *, real_time: bool = False) -> None:
        self.plan = Plan()
        self.agents = Agents()
        self.waits = Waits(context.clock, shim_state.real_time, real_time=real_time)
        # What the world's parts gave: see Part.
        self.sinks: list[Sink] = []
        self.guards: list[Guard] = []
        self.taps: list[Tap] = []
        self.observers: list[Observer] = []
        self.problems: list[Problem] = []
        self.fitting: dict[str, frozenset[str]] = {}
        self.restarts: list[Restart] = []
        self.latest_delivery = 0  # the number of its call
        self.hold: Hold | None = None  # during a race
        self.is_hung = False
        self.closed = False  # once the run is over, the user's check may still look: no fault, no record
        self._lock = context.lock
        self._clock = context.clock
        self._router = router
        self._trace = trace
        self._keys: dict[str, str] = {}

    def handle(self, request: Request) -> Reply | Forward:
        for sink in self.sinks:
            if absorbed := sink(request):
                return absorbed
        with self._lock:
            call = self._begin(request)
            try:
                return self._answer(request, call)
            except Exception as error:
                if isinstance(error, Unanswerable) and error.code == "escape":
                    call.detail = notes_on(request)
                return self._cannot_answer(call, error)

    def begin_delivery(self, ask: Ask, number: int) -> Call:
        """The record of a call that we make to the agent. Its sender fills in the answer."""
        with self._lock:
            call = self._begin(ask.request)
            self._describe(call, ask)
            call.delivery, call.waited, self.latest_delivery = number, 0, call.number
            self.waits.after_call(troubled=False)
            return call

    def _begin(self, request: Request) -> Call:
        authority = request.authority
        call = Call(
            number=0 if self.closed else len(self._trace.calls) + 1,
            operation=authority,
            args={},
            result=None,
            fault=None,
            effects=[],
            target=f"{request.method} {authority}{request.path}",
            plain_http=request.scheme == "http",
            waited=self.waits.before_call(),
            time=float(self._clock.tick()),
            agent=self.agents.behind(request),
            lane=self.hold.lane if self.hold else 0,
        )
        request.agent = call.agent
        if not self.closed:
            self._trace.calls.append(call)
        return call

    def _answer(self, request: Request, call: Call) -> Reply | Forward:
        service, ask = self._router.route(request)
        self._describe(call, ask)
        faults = [] if self.closed else self.plan.due(ask)
        for fault in faults:
            if fault.kind.before and (reply := fault.kind.before(service, ask, fault.value)):
                self._fired(fault, ask, call, reply)
                return self._record(call, reply, made_up=True)
        for fault, sequel in () if self.closed else self.plan.sequels:
            if not sequel.is_over and (reply := sequel.answer(service, ask)):
                if reply.ok:
                    return self._mutate(service, call, ask, faults, reply)
                call.add_fault(str(fault))
                return self._record(call, reply, made_up=True)
        for guard in () if self.closed else self.guards:
            if reply := guard(service, ask, call):
                return self._record(call, reply, made_up=True)

        answer = service.serve(ask)
        if isinstance(answer, Reply):
            return self._mutate(service, call, ask, faults, answer)

        services_finish = answer.finish

        def finish(real: Reply) -> Reply:
            with self._lock:
                try:
                    reply = services_finish(real)
                    for tap in self.taps:
                        tap(ask, reply, call)
                    return self._mutate(service, call, ask, faults, reply)
                except Exception as error:
                    return self._cannot_answer(call, error)

        answer.finish, answer.may_stream = finish, answer.may_stream and not (faults or self.plan.sequels)
        return answer

    def _describe(self, call: Call, ask: Ask) -> None:
        operation = ask.operation
        call.operation, call.tier, call.model = operation.name, operation.tier, operation.model
        call.args, call.source, call.guessed = ask.args, ask.source, operation.guessed
        ask.time = call.time
        known = self.fitting.setdefault(operation.name, operation.faults)
        if known is not operation.faults:
            self.fitting[operation.name] = known | operation.faults
        if ask.key is not None:
            # A random key would make two traces of the same run differ.
            call.key = self._keys.setdefault(
                ask.key, f"{RANDOM_KEY}{len(self._keys) + 1}" if _RANDOM_KEY.search(ask.key) else ask.key
            )

    def _mutate(self, service: Service, call: Call, ask: Ask, faults: list[Fault], reply: Reply) -> Reply:
        operation = ask.operation  # the reply may have shown what it is
        call.tier, call.model, call.guessed = operation.tier, operation.model, operation.guessed
        if faults or self.plan.sequels or type(reply.shape) is Page:
            served, reply = reply, copy(reply)  # the service may keep it, to answer an idempotency key
            reply.shape = with_ids(reply.shape, reply.data)
            for fault, sequel in () if self.closed else self.plan.sequels:
                if not sequel.is_over and sequel.amend(ask, reply):
                    call.add_fault(str(fault))
            for fault in faults:
                if fault.kind.after and fault.kind.after(ask, reply, fault.value):
                    self._fired(fault, ask, call, reply)
                elif fault.kind.instead and (other := fault.kind.instead(service, ask, reply, fault.value)):
                    self._fired(fault, ask, call, reply := other)
            if operation.untraceable and reply.effects and ask.key is None:
                call.untraceable = bool(reply.mishap) or not reply.ok
            if call.fault and has_checksums(reply.headers) and reply.content() != served.content():
                whole = ask.request.method == "GET" and reply.status == 200
                reply.headers = refitted(reply.headers, reply.content(), whole=whole, was=served.content())
        return self._record(call, reply, made_up=call.fault is not None or ask.source != _LIVE)

    def _fired(self, fault: Fault, ask: Ask, call: Call, reply: Reply) -> None:
        if self.plan.reword:
            self.plan.reword(replace(fault, operation=call.operation), reply)
        self.plan.fired.add(fault)
        call.add_fault(str(fault))
        call.what_if |= ask.operation.rules_out(fault.name, fault.argument)
        if fault.kind.out_of_place:
            call.what_if |= fault.kind.out_of_place(self._trace.calls[: call.number])
        if sequel := ask.sequel:
            sequel.call, ask.sequel = call, None
            self.plan.sequels.append((fault, sequel))

    def _record(self, call: Call, reply: Reply, *, made_up: bool) -> Reply:
        reply.call = call.number
        answered = reply.mishap not in _SILENT or reply.data is not None
        call.status = reply.status if answered else None
        call.result, call.shape, call.effects = reply.data, reply.shape, list(reply.effects)
        call.failed, call.mishap, call.replayed = not reply.ok, reply.mishap, reply.replayed
        if reply.status >= 500 and reply.effects:
            call.mishap = call.mishap or DeliveryFailure.ERROR
        call.retry_after, call.elapsed, call.detail = reply.retry_after, reply.elapsed, reply.detail
        call.source, call.objection, call.wraps = reply.source or call.source, reply.objection, reply.wraps
        self.waits.after_call(troubled=made_up and (call.fault is not None or not call.succeeded))
        for observer in () if self.closed else self.observers:
            observer(call)
        return self.hold.take(call, reply) if self.hold else reply

    def _cannot_answer(self, call: Call, error: Exception) -> Reply:
        if isinstance(error, Unanswerable):
            code, message = error.code, str(error)
            call.operation = error.operation or call.operation
        else:
            where = traceback.extract_tb(error.__traceback__)[-1]
            code = "crashed-fake"
            message = (
                f"the service crashed on {call.target}: {type(error).__name__}: {error} "
                f"({where.filename}:{where.lineno}). That is a bug in the service, not in the agent. "
                "If the service is one of windtunnel's, please report it with the trace."
            )
        self.report(Problem(code=code, message=message, operation=call.operation, call=call.number or None))
        reply = _no_answer(code, message)
        reply.call = call.number
        call.status, call.failed, call.result, call.source = reply.status, True, reply.data, Source.UNANSWERED
        return reply

    @contextmanager
    def unrecorded(self) -> Iterator[None]:
        """Calls made meanwhile are the user's setting up, and no part of the run."""
        self.closed = True
        try:
            yield
        finally:
            self.closed = False

    def undelivered(self, reply: Reply) -> None:
        with self._lock:
            if reply.call:
                call = self._trace.calls[reply.call - 1]
                call.mishap = call.mishap or DeliveryFailure.DROP

    def report(self, problem: Problem) -> None:
        with self._lock:
            self.problems.append(problem)

    def skip_wait(self, seconds: float, held: bool = False) -> bool:
        with self._lock:
            return self.waits.announce(seconds, held=held)

    def hung(self) -> None:
        self.is_hung = True


def _no_answer(code: str, message: str) -> Reply:
    """An error that SDKs show to the agent and do not retry, whichever field they read it from."""
    message = f"windtunnel: {message}"
    return Reply(
        status=400,
        data={
            "error": {"type": "invalid_request_error", "code": code, "message": message},
            "statusCode": 400,
            "name": code,
            "message": message,
        },
        headers=[
            ("Content-Type", "application/json"),
            ("X-Should-Retry", "false"),
            ("Stripe-Should-Retry", "false"),
        ],
        unanswered=code,
    )
