"""The World that users hold."""

import os
import warnings
from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Generic, Self, TypedDict, TypeVar, Unpack, cast

from windtunnel.builtin.collection import Row
from windtunnel.builtin.fake import Fake
from windtunnel.core.call import Ending
from windtunnel.core.errors import UsageError, suggest
from windtunnel.core.hosts import Host
from windtunnel.core.settings import Section
from windtunnel.faults.profile import Profile
from windtunnel.faults.spec import Fault
from windtunnel.judge.judgement import ending_of
from windtunnel.judge.rule_tables import read_rule, read_rules
from windtunnel.judge.trace import Trace
from windtunnel.services.models.options import model_options
from windtunnel.world.assembly import Assembly
from windtunnel.world.aws_sdks import botocore_prepared
from windtunnel.world.file import read_world_file
from windtunnel.world.mail import sent_mail
from windtunnel.world.models import flush_telemetry
from windtunnel.world.options import WorldOptions
from windtunnel.world.specs import specs_in

if TYPE_CHECKING:
    from windtunnel.builtin.aws import Aws
    from windtunnel.builtin.calendar import Calendar
    from windtunnel.builtin.drafts import Drafts
    from windtunnel.builtin.hubspot import HubSpot
    from windtunnel.builtin.knowledge import Knowledge
    from windtunnel.builtin.resend import Resend
    from windtunnel.builtin.slack import Slack
    from windtunnel.builtin.smtp import Smtp
    from windtunnel.builtin.stripe import Stripe
    from windtunnel.services.models.service import Models
    from windtunnel.world.database import DatabasesByName
    from windtunnel.world.snapshot import Snapshot

T = TypeVar("T")
F = TypeVar("F", bound=Fake)
# Forked workers keep it, so to them a server that a fixture started is still the test's own.
_FIRST_PROCESS = os.getpid()


class WorldKeywords(TypedDict, total=False):
    """What World, hunt, trials, replay and @pytest.mark.world all take."""

    seed: int | None
    spec: str | Path | Iterable[str | Path]
    live: Iterable[str]
    live_writes: bool
    local: int | Iterable[int]
    writable: str | Path | Iterable[str | Path]
    trust_world: bool
    cassette: str | Path | Iterable[str | Path]
    record: str | Path | None
    as_agent: str | None
    ignore_fields: Iterable[str]
    latency: bool
    allow: Iterable[str]
    max_tries: int | None
    profile: str | Path | None
    real_time: bool
    model: str | None
    model_turns: int | None
    tool: str | Iterable[str]
    model_cache: str | Path | None
    max_model_calls: int | None
    model_samples: int | None
    claim_reader: str | None


WORLD_KEYWORDS = ["file", *WorldKeywords.__annotations__]


class WorldFailure(AssertionError):
    """The world could not answer, a fault never fired, or a rule of the world file was broken."""


class _Builtin(Generic[F]):
    """An attribute of World that gives the fake of the same name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, world: "World | None", owner: type) -> F:
        return cast(F, self if world is None else world.service(self._name))


class World:
    """A throw-away world of fakes. Inside `with`, this process's connections land in it.

    Leaving the block raises WorldFailure for whatever went wrong outside the agent, even if the agent
    swallowed the error that it was given.
    """

    stripe: "_Builtin[Stripe]" = _Builtin()
    resend: "_Builtin[Resend]" = _Builtin()
    smtp: "_Builtin[Smtp]" = _Builtin()
    hubspot: "_Builtin[HubSpot]" = _Builtin()
    calendar: "_Builtin[Calendar]" = _Builtin()
    slack: "_Builtin[Slack]" = _Builtin()
    knowledge: "_Builtin[Knowledge]" = _Builtin()
    drafts: "_Builtin[Drafts]" = _Builtin()
    aws: "_Builtin[Aws]" = _Builtin()

    def __init__(self, file: str | Path | None = None, **options: Unpack[WorldKeywords]) -> None:
        if options.get("model"):
            raise UsageError(
                'model="auto" runs tools with made-up arguments, and a bare World does not guard your files. '
                "Give it to hunt(), trials(), replay() or @pytest.mark.world."
            )
        self._assembly = Assembly(world_options(file, **options))
        self._entered = ExitStack()

    @classmethod
    def _around(cls, assembly: Assembly) -> Self:
        world = cls.__new__(cls)
        world._assembly, world._entered = assembly, ExitStack()
        return world

    @property
    def mail(self) -> list[Row]:
        """The mail sent so far through any provider, oldest first."""
        return sent_mail(self._assembly)

    @property
    def model(self) -> "Models":
        return self._assembly.models

    @property
    def databases(self) -> "DatabasesByName":
        """Those of the world file, as `world.databases.app`."""
        from windtunnel.world.database import DatabasesByName

        return DatabasesByName(part.by_name if (part := self._assembly.databases) else {})

    @property
    def seed(self) -> int:
        return self._assembly.seed

    @property
    def trace(self) -> Trace:
        return self._assembly.trace

    def service(self, name: str) -> Any:
        """A fake by its name: one of ours, or one of the user's."""
        self._assembly.google.wake(name)
        if name not in (known := self._assembly.fakes.names()):
            raise UsageError(f"this world has no service {name!r}. {suggest(name, known)}")
        return self._assembly.fakes.get(name)

    def add_service(self, kind: type[F], /, **table: Any) -> F:
        """Serve a class of the user's. `table` is what its table in the world file would hold."""
        from windtunnel.world.own_services import add_service

        name = (
            getattr(getattr(kind, "routes", None), "service", None) or getattr(kind, "__name__", "").lower()
        )
        return cast(F, add_service(self._assembly, name, kind, Section(table), default=not table))

    def precondition(self, **rule: Any) -> None:
        """Refuse the calls that would break a rule, given with the keys of the world file's."""
        self._assembly.enforce(read_rule(Section(rule), self._assembly.router.why_unknown))

    def quota(self, operation: str, *, calls: int, per: float | str) -> None:
        """Let `calls` calls through in each `per` seconds of waiting, and rate-limit the rest."""
        self._assembly.add_quota(Section({"operation": operation, "calls": calls, "per": per}))

    def snapshot(self) -> "Snapshot":
        """Every record of every fake and every row of every database, as it is now."""
        from windtunnel.world.snapshot import Snapshot

        context = self._assembly.context
        with context.lock:
            snapshot = Snapshot._of(self._assembly.fakes.collections().values(), context.clock.now)
        if databases := self._assembly.databases:
            snapshot._add_databases(databases.by_name)
        return snapshot

    def restore(self, snapshot: "Snapshot | str | Path") -> None:
        """Put the records of a snapshot, or of its file, in the place of the world's."""
        self._assembly.restore(_loaded(snapshot))

    def assert_unchanged(self, since: "Snapshot | str | Path", *, but: str | Iterable[str] = ()) -> None:
        """No record differs from the snapshot, but for such as "stripe.refunds" or "stripe.charges/ch_1"."""
        __tracebackhide__ = True
        if changes := _loaded(since)._unexpected(self.snapshot(), [but] if isinstance(but, str) else but):
            raise AssertionError(self._assembly.trace.scrubber.text(changes))

    def inject(self, *faults: str) -> None:
        """Plan faults, each written KIND[=ARG]@OPERATION[:WHEN]."""
        self._assembly.inject(*map(Fault.parse, faults))

    def agent(self, name: str) -> AbstractContextManager[None]:
        """Calls made inside this block, and in the tasks that it starts, are those of the agent `name`."""
        return self._assembly.path.agents.acting(name)

    def tool(self, function: Any = None, /, **options: Any) -> Any:
        """The function, with its calls traced and faulted in this world. Options: see `windtunnel.tool`."""
        from windtunnel.transports.functions.decorate import wrap

        if function is None:
            return lambda function: self.tool(function, **options)
        path = self._assembly.path
        return wrap(function, lambda: path, **options)

    def attach(self, backend: T) -> T:
        """The execution backend, with its calls traced and faulted in this world."""
        from windtunnel.execution.tracing import Traced

        return cast(T, Traced(backend, lambda: self._assembly.path))

    def __enter__(self) -> Self:
        from windtunnel.transports.redirect import redirect_process

        if self._assembly.path.closed:
            raise UsageError("this world has ended. Make a new World for each run.")
        self._entered.callback(self._assembly.close)
        options = self._assembly.options
        job = None if options.live else options.job  # a live host would refuse what a fast clock has signed
        listener = self._assembly.listener
        if databases := self._assembly.databases:
            try:
                self._entered.enter_context(databases.in_this_process())
            except BaseException:
                self._entered.close()
                raise
        if options.repeated:
            from windtunnel.world.own_servers import OwnServers

            listener.local_rule = OwnServers(_FIRST_PROCESS, options.local).admits
        self._entered.enter_context(redirect_process(listener, job, guarded=options.repeated))
        self._entered.enter_context(botocore_prepared(options))
        self._entered.callback(flush_telemetry)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        __tracebackhide__ = True
        self._entered.close()
        if not self._assembly.path.closed:
            conclude(self._assembly, error)


def _loaded(snapshot: "Snapshot | str | Path") -> "Snapshot":
    from windtunnel.world.snapshot import Snapshot

    return snapshot if isinstance(snapshot, Snapshot) else Snapshot.load(snapshot)


def world_options(file: str | Path | None = None, **given: Unpack[WorldKeywords]) -> WorldOptions:
    """From what a user gave, in Python or on the command line."""
    for name in given:
        if name not in WORLD_KEYWORDS:
            raise UsageError(f"a world has no option {name!r}. {suggest(name, WORLD_KEYWORDS)}")
    seed, record, profile = given.get("seed"), given.get("record"), given.get("profile")
    if not isinstance(file, str | Path | None) or not isinstance(seed, int | None):
        raise UsageError('a world takes a file and a whole-number seed, as in World("world.toml", seed=7).')
    table = read_world_file(None if file is None else Path(file)).world
    live = tuple(map(Host.parse, several(given.get("live", ()))))
    local = _ports(given.get("local", ()))
    return WorldOptions(
        file=table,
        seed=seed,
        specs=specs_in(given.get("spec", ()), os.getcwd()),
        live=live,
        live_writes=given.get("live_writes", False),
        local=local,
        writable=tuple(each.expanduser().resolve() for each in several_paths(given.get("writable", ()))),
        trust_world=given.get("trust_world", False),
        cassette=several_paths(given.get("cassette", ())),
        record=None if record is None else Path(record).absolute(),
        as_agent=given.get("as_agent"),
        ignore_fields=several(given.get("ignore_fields", ())),
        latency=given.get("latency", False),
        allow=several(given.get("allow", ())),
        max_tries=given.get("max_tries"),
        model=model_options(
            given.get("model_cache"),
            given.get("max_model_calls"),
            given.get("model_samples"),
            live=bool(live or local) or "routes" in table,
            model=given.get("model"),
            turns=given.get("model_turns"),
            reader=given.get("claim_reader"),
            tools=several(given.get("tool", ())),
        ),
        repeated=bool(given.get("model")),  # tools that get made-up arguments need the guards of a hunt
        profile=None if profile is None else Profile.read(profile),
        real_time=given.get("real_time", False),
    )


def _ports(given: int | Iterable[int]) -> tuple[int, ...]:
    ports = list(given) if isinstance(given, Iterable) else [given]
    if not all(type(port) is int and 0 < port < 65536 for port in ports):
        raise UsageError(f"local takes port numbers, as in local=[5432], not {given!r}.")
    return tuple(sorted(set(ports)))


def several(values: Iterable[str]) -> tuple[str, ...]:
    return (values,) if isinstance(values, str) else tuple(values)


def several_paths(paths: str | Path | Iterable[str | Path]) -> tuple[Path, ...]:
    return tuple(map(Path, [paths] if isinstance(paths, str | Path) else paths))


def conclude(assembly: Assembly, error: BaseException | None) -> None:
    """End an in-process run, and raise what went wrong outside the agent, or add it to `error`."""
    __tracebackhide__ = True
    assembly.end(
        Ending(exit_status=int(error is not None), output="", errors="" if error is None else repr(error))
    )
    rules = read_rules(assembly.options.file)
    if not (rules or assembly.path.is_hung or ending_of(assembly.trace).problems):
        return
    trace = assembly.trace.scrubbed()
    failures = [f"{each.code}: {each.message}" for each in trace.fatal_problems()]
    for problem in trace.ending.problems if trace.ending else ():
        if problem.code in (
            "unmatched-tool",
            "missing-patch",
            "untrusted-world",
        ):  # something real may have happened
            warnings.warn(f"windtunnel: {problem.message}", stacklevel=3)
    if assembly.path.is_hung:
        failures.append("hung: the agent made a call with no timeout, and would have waited on it for ever.")
    for rule in rules:
        if (breach := rule.check(trace)) and not (breach.omission and error):
            failures.append(trace.explain(f"broken-rule: {breach.summary}", breach.calls, breach.context))
    if failures and error is None:
        raise WorldFailure("\n".join(failures))
    for failure in failures if error else ():
        cast(BaseException, error).add_note(f"windtunnel: {failure}")
