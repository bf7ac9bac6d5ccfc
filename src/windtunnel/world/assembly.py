"""The one place where a world is built from its parts, and where its run ends."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from datetime import UTC, date, datetime
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Annotated, TypeVar

from msgspec import Meta

from windtunnel.core.call import CRASH, Ending, Problem
from windtunnel.core.clock import DEFAULT_START, Clock
from windtunnel.core.delivery import DELIVER
from windtunnel.core.errors import UsageError
from windtunnel.core.hosts import is_loopback
from windtunnel.core.service import Context
from windtunnel.core.settings import Section
from windtunnel.core.tolerance import DEFAULT_MAX_TRIES, split_allowance
from windtunnel.core.turn import CHOICES
from windtunnel.faults.crash import refuse_crashes
from windtunnel.faults.spec import Fault
from windtunnel.judge.codes import CODES, checked_allowance
from windtunnel.judge.rule_tables import Enforced, read_rule, read_rules
from windtunnel.judge.rules import Rule
from windtunnel.judge.trace import Trace
from windtunnel.services.models.service import Models, Setting
from windtunnel.world.database_tables import ignored_in_sqlite, on_a_server
from windtunnel.world.fakes import Fakes
from windtunnel.world.google import GoogleApis
from windtunnel.world.mail import SmtpPart
from windtunnel.world.models import model_part
from windtunnel.world.options import WorldOptions
from windtunnel.world.part import Part
from windtunnel.world.path import CallPath
from windtunnel.world.preconditions import Preconditions
from windtunnel.world.quotas import Quota, Quotas
from windtunnel.world.router import Router
from windtunnel.world.specs import with_specs
from windtunnel.world.tools import ToolPart

if TYPE_CHECKING:
    from windtunnel.inference import Interpreter
    from windtunnel.services.cassettes.settings import Settings
    from windtunnel.transports.listener import Listener
    from windtunnel.world.cassettes import Recorder
    from windtunnel.world.databases import Databases
    from windtunnel.world.snapshot import Snapshot

P = TypeVar("P", bound=Part)
_RANK = attrgetter("rank")
_Positive = Annotated[int, Meta(ge=1)]

# How long a hunt stalls a client whose timeout we cannot see, before it closes the connection.
MAX_HOLD_WHEN_REPEATED = 3.0


class Assembly:
    """The inside of a World. Experiments use it directly; users get the World around it."""

    def __init__(self, options: WorldOptions) -> None:
        file = options.file
        self.options = options
        self.seed: int = file.get("seed", int, 0) if options.seed is None else options.seed
        self.context = Context(self.seed, Clock(_start_time(file)))
        self.ports: set[int] = set()  # of every host that the world names: a sandbox must serve them
        self.loopback: set[int] = set()  # those of them that are on this machine
        self.recorder: Recorder | None = None
        self.databases: Databases | None = None
        self._parts: list[Part] = []
        self._listener: Listener | None = None
        self._is_closed = False
        self.router = Router(self._parts)
        self.trace = Trace(self.seed)
        self.trace.why_unknown = self.router.why_unknown
        self.path = CallPath(self.context, self.router, self.trace, real_time=options.real_time)
        self._join_services()
        self._fill_header()
        if "rules" in file or "preconditions" in file or "quotas" in file:
            self._join_limits()  # last, since they name operations

    def join(self, part: P) -> P:
        """Add a feature to the world, before its run or during it."""
        with self.context.lock:
            if part.hosts:
                self._serve_ports_of(part)
            self._parts.append(part)
            self._parts.sort(key=_RANK)
            path = self.path
            if part.guards:
                path.guards = [guard for each in self._parts for guard in each.guards]
            path.sinks += part.sinks
            path.taps += part.taps
            path.observers += part.observers
            path.plan.draw = part.draw or path.plan.draw
            path.plan.reword = part.reword or path.plan.reword
            self.router.route = part.choose or self.router.route
            if self._listener:
                self._listener.protocols.update(part.open(self._listener))
        return part

    def _serve_ports_of(self, part: Part) -> None:
        local = {host.port for host in part.hosts if host.port and is_loopback(host.name)} - self.loopback
        if local and self._listener:
            raise UsageError(f"add the service on local port {min(local)} before the world is entered.")
        self.loopback |= local
        self.ports |= {host.port for host in part.hosts if host.port}

    def _join_services(self) -> None:
        """A feature that the options do not ask for is not imported."""
        options, file, scrubber = self.options, self.options.file, self.trace.scrubber
        self.fakes = self.join(Fakes(self.context, file, self.path))
        self.join(SmtpPart(self))
        self.google = self.join(GoogleApis(self))
        if "services" in file or options.specs:
            from windtunnel.world.own_services import read_own_services

            read_own_services(self, self.google.completed(with_specs(file.table("services"), options.specs)))
        self.sqlite_ignore = ignored_in_sqlite(file.table("databases"))
        if on_a_server(file.table("databases")):
            from windtunnel.world.databases import Databases

            self.databases = self.join(Databases(self))
        if "snapshot" in file:
            from windtunnel.world.snapshot import Snapshot

            try:
                self.restore(Snapshot.load(file.path(file.get("snapshot", str))))
            except UsageError as error:
                raise file.error("snapshot", str(error)) from None

        replay = None
        if options.live or options.local or options.cassette or options.record or "cassettes" in file:
            from windtunnel.world.cassettes import Recorder, learning_part, live_part, replay_part

            scrubber.names, scrubber.spared = self.settings.secret_names, self.interpreter.cursors
            if self.settings.files:
                replay = self.join(replay_part(self))
            if options.live:
                self.join(live_part(self))
            if options.local:
                from windtunnel.world.local import LocalPorts

                self.join(LocalPorts(self))
            if options.local or (options.live and not options.record):  # a recording learns them itself
                self.join(learning_part(self))
            if options.record:
                self.recorder = self.join(Recorder(self, options.record))

        table = file.table("model")
        # A port that the file gives to the script stays the script's.
        scripted = {text.rpartition(":")[2].strip("/") for text in table.get("hosts", list[str], [])}
        local = (host for host in options.local_hosts if str(host.port) not in scripted)
        live = (*options.live, *local) if options.local else options.live
        setting = Setting(self.context, self.trace, scrubber, table, options.model, live, options.repeated)
        with self.running_named_code() if "script" in table else nullcontext():
            self.models = Models(setting)
        self.join(model_part(self.models))
        if options.model.auto:
            from windtunnel.world.auto_model import auto_part

            self.join(auto_part(self, replay.services if replay else ()))
        self.tools = self.join(ToolPart(self, replay.services if replay else ()))
        if options.profile:
            self.join(Part(reword=options.profile.reword))
        if "routes" in file:
            from windtunnel.world.routes import Routes

            self.join(Routes(self))

    def restore(self, snapshot: "Snapshot") -> None:
        snapshot._put_into_databases(self.databases.by_name if self.databases else {})
        self.fakes.restore(snapshot)

    def running_named_code(self) -> AbstractContextManager[None]:
        """Hold it while loading code that the world file names."""
        from windtunnel.secrets.hiding import secrets_hidden

        return nullcontext() if self.options.trust_world else secrets_hidden()

    def _join_limits(self) -> None:
        file, why_unknown = self.options.file, self.router.why_unknown
        for rule in read_rules(file, why_unknown):
            if isinstance(rule, Enforced):
                self.enforce(rule)
        for table in file.tables("preconditions"):
            self.enforce(read_rule(table, why_unknown))
        for table in file.tables("quotas"):
            self.add_quota(table)

    def enforce(self, rule: Rule) -> None:
        with self.context.lock:
            self._preconditions.add(rule, self.trace)

    def add_quota(self, table: Section) -> None:
        quota = Quota.read(table, self.context.clock, self.router.why_unknown)
        with self.context.lock:
            self._quotas.add(quota)

    # These two join with their first entry, so that a world without any pays nothing for each call.
    @cached_property
    def _preconditions(self) -> Preconditions:
        return self.join(Preconditions())

    @cached_property
    def _quotas(self) -> Quotas:
        return self.join(Quotas())

    @cached_property
    def settings(self) -> "Settings":
        """The world file's [cassettes], with what the options add."""
        from windtunnel.services.cassettes.settings import read_settings

        options = self.options
        settings = read_settings(options.file)
        files = dict.fromkeys((*options.cassette, *settings.files))
        # The cassette that is being recorded again must not answer in the real thing's place.
        target = options.record and options.record.resolve()
        return replace(
            settings,
            files=tuple(file for file in files if file.resolve() != target),
            ignore=(*settings.ignore, *options.ignore_fields),
            latency=settings.latency or options.latency,
        )

    @cached_property
    def interpreter(self) -> "Interpreter":
        """One for cassettes, live hosts and routes, so that a call means the same to each."""
        from windtunnel.services.interpreter import new_interpreter

        return new_interpreter(self.settings)

    def _fill_header(self) -> None:
        file, header = self.options.file, self.trace.header
        try:
            header.allow = [self._allowance(text) for text in file.get("allow", list[str], [])]
        except UsageError as error:
            raise file.error("allow", str(error)) from error
        header.allow += map(self._allowance, self.options.allow)
        max_tries = file.get("max_tries", _Positive, DEFAULT_MAX_TRIES)
        header.max_tries = self.options.max_tries or max_tries
        header.rules = [table.values for table in file.tables("rules")]

    def _allowance(self, text: str) -> str:
        code, operation = split_allowance(checked_allowance(text))
        if CODES[code].by_operation and operation != "*" and (reason := self.router.why_unknown(operation)):
            raise UsageError(f"cannot allow {text!r}: {reason}")
        return text

    @cached_property
    def listener(self) -> "Listener":
        """It starts when it is first needed."""
        from windtunnel.secrets.environment import learn_inherited
        from windtunnel.transports.listener import Listener

        scrubber = self.trace.scrubber
        learn_inherited(scrubber)
        self.path.sinks.append(lambda request: scrubber.learn_login(request.headers))
        quick = self.options.repeated and not self.options.real_time
        listener = self._listener = Listener(
            self.path, loopback=frozenset(self.loopback), max_hold=MAX_HOLD_WHEN_REPEATED if quick else None
        )
        for part in self._parts:
            listener.protocols.update(part.open(listener))
        return listener

    def secrets(self) -> list[str]:
        """The real ones, and the dummies that would turn into them on the way to a live host."""
        from windtunnel.secrets.environment import secret_values

        return [*secret_values(), *(self._listener.vault.dummies if self._listener else ())]

    def inject(self, *faults: Fault, derived: bool = False) -> None:
        """A fault that was derived from a trace names an operation that exists, so it needs no check."""
        if not self.options.crashes:
            refuse_crashes(fault.name for fault in faults)
        for fault in () if derived else faults:
            choice = f"{fault.name}@model"
            if choice in CHOICES and not (self.options.model.auto and str(fault) == choice):
                raise UsageError(f"fault '{fault}': write {choice}, together with --model auto.")
            if (
                fault.operation != DELIVER
                and choice not in CHOICES
                and (reason := self.router.why_unknown(fault.operation))
            ):
                raise UsageError(f"fault '{fault}': {reason}")
        for fault in faults:
            with self.context.lock:
                self.path.plan.add(fault)
                self.trace.header.faults = [str(each) for each in self.path.plan.faults]

    def end(self, ending: Ending) -> None:
        """Close the trace. The listener stays open, for the user's check to look through."""
        with self.context.lock:
            self.path.closed = True
            problems: list[Problem] = [*self.path.problems, *self.path.plan.unfired()]
            for part in self._parts:
                problems += part.finish()
            ending.problems = [*problems, *ending.problems]
            if self.path.is_hung:  # in process, the listener frees the agent, which may then run on
                ending.stopped, ending.exit_status = "hung", None
            anywhere = {CRASH} if self.options.crashes else set()
            ending.fitting = {name: sorted(kinds | anywhere) for name, kinds in self.path.fitting.items()}
            ending.restarts = self.path.restarts
            ending.agent = self.path.agents.last
            self.trace.ending = ending
        self._settle()

    def close(self) -> None:
        for part in self._parts:
            part.close()
        if self._listener:
            self._listener.close()
        if not self._is_closed:
            self._is_closed = True
            self._settle()

    def _settle(self) -> None:
        if self._is_closed and self.trace.ending:
            for part in self._parts:
                part.settle()


def _start_time(file: Section) -> datetime:
    value = file.values.get("now", DEFAULT_START)
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value)
        except ValueError:
            value = None
    if not isinstance(value, date):
        raise file.error("now", "write a date such as 2026-03-01, or a time such as 2026-03-01T09:00:00Z.")
    moment = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
