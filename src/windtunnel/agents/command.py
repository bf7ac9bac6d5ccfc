"""An agent that is a command."""

import glob
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from windtunnel.agents.experiment import ShouldStop
from windtunnel.agents.idle_server import LISTENING, IdleServer
from windtunnel.agents.lives import Lives
from windtunnel.agents.outputs import Outputs
from windtunnel.agents.polling import DRAINED, Polling
from windtunnel.agents.sqlite_files import add_rows
from windtunnel.agents.uncompared import database_of, uncompared
from windtunnel.agents.watchdog import Limits, Watchdog
from windtunnel.core.call import Ending
from windtunnel.core.errors import UsageError
from windtunnel.core.stderr import last_error
from windtunnel.core.wording import last_words
from windtunnel.sandbox.forks import discard_templates
from windtunnel.sandbox.janitor import temporary_folder
from windtunnel.sandbox.launch import Launch, clear_up_authority
from windtunnel.sandbox.protocol import Session
from windtunnel.sandbox.recipe import Forking
from windtunnel.secrets.commands import Shown, learn_given
from windtunnel.secrets.names import SecretNames
from windtunnel.world.assembly import Assembly
from windtunnel.world.aws_sdks import aws_variables
from windtunnel.world.models import stand_in_keys

if TYPE_CHECKING:
    from windtunnel.agents.mcp_client import McpClient

HELPER_SECONDS = 300  # for a --check or --reset command


def for_one_tool(options: Sequence[str], tool: str) -> tuple[str, ...]:
    """The options of a replay, with this tool in place of any globs."""
    others = (word for before, word in pairwise(("", *options)) if "--tool" not in (before, word))
    return *others, "--tool", glob.escape(tool)


@dataclass(frozen=True)
class Command:
    launch: Launch
    outputs: Outputs = field(default_factory=Outputs)
    check: str | None = None
    reset: str | None = None
    replay_options: tuple[str, ...] = ()  # the command line's options that `run` needs too
    piped: bool = True  # its stdin was our own, and no file that an option names
    restart: bool = False  # it is run a second time after a failure
    client: "McpClient | None" = None  # it is an MCP server, whose tools this calls
    secret_names: SecretNames = field(default_factory=SecretNames, compare=False, repr=False)
    forking: Forking | None = field(default=None, compare=False, repr=False)

    @property
    def side_by_side(self) -> bool:
        """Whether runs share nothing: no file, no local server, nothing to reset."""
        return self.launch.sandbox.isolated and not self.launch.local and not self.reset

    def run(self, world: Assembly, should_stop: ShouldStop) -> None:
        self._reset()
        databases = world.databases.variables(self.launch) if world.databases else {}
        aws = aws_variables(world.options, isolated=self.launch.sandbox.isolated)
        launch = replace(
            self.launch,
            env={**stand_in_keys(world.models), **aws, **self.launch.env, **databases},
            outputs=self.outputs.paths,
            later=self.check or "",
            ports=frozenset(world.ports),
            forking=self.forking,
        )
        if world.options.repeated:
            launch = replace(
                launch,
                interactive=launch.interactive and world.options.rehearsal,
                local=launch.local or frozenset(),
                throw_away=True,
                same_files=not self.reset,
            )
        world.trace.header.command = list(launch.command)
        world.trace.scrubber.learn([world.listener.session.token])
        learn_given(world.trace.scrubber, launch.env)
        world.trace.scrubber.command([*launch.command, "--", launch.later])  # to learn its secrets
        with launch.session(world.listener) as session, self.outputs.watch(session.changes) as read_files:
            ending = self._live(world, session, launch, should_stop)
            ending.files = {**ending.files, **read_files()}
            in_rows = add_rows(session.changes, world, ending) if session.changes else set()
            is_compared = world.options.repeated and not world.options.rehearsal
            if session.changes and is_compared and not (self.check or world.trace.header.faults):
                here = Path.cwd().resolve()
                wrote = {
                    name.relative_to(here): file
                    for name, file in session.changes.written(here).items()
                    if database_of(name) not in in_rows
                }
                left_out = uncompared(wrote, world.trace, ending, "Name it with --output {}.")
                ending.problems = [*ending.problems, *left_out]
            if self.forking and self.forking.learnt:
                self.forking.look_for_draws(repr((world.trace.calls, ending)))
            self._end(world, ending)
            if self.check and not ending.stopped:
                ending.check = self._failure_of(self.check, world, ending, session)

    def _live(self, world: Assembly, session: Session, launch: Launch, should_stop: ShouldStop) -> Ending:
        if self.client:
            return self.client.live(world, session, launch, should_stop)
        server, polling = IdleServer(world), Polling(world)
        # Otherwise the user may be about to send it a request by hand.
        is_out_of_reach = (launch.sandbox.isolated or not launch.interactive) and not world.path.plan.faults

        def why_stop() -> str | None:
            why = DRAINED if polling.is_over else should_stop()
            may_be_one = why == "timeout" and not world.trace
            if may_be_one or (is_out_of_reach and not why):
                return LISTENING if server.is_one(session.process, at_once=may_be_one) else why
            return why

        ending = Lives(world, session).live(lambda: session.run(launch, why_stop), after_failure=self.restart)
        polling.conclude(ending)
        if server.ports:
            ending.problems = [server.problem(), *ending.problems]
        return ending

    def _end(self, world: Assembly, ending: Ending) -> None:
        world.end(ending)

    @contextmanager
    def repeatedly(self) -> Iterator[None]:
        from windtunnel.sandbox import compiled
        from windtunnel.sandbox.mirror import discard_idle

        clear_up_authority()  # here, as forked workers share ours
        try:
            with compiled.for_a_job():
                yield
        finally:
            discard_templates()
            discard_idle()

    def shown(self) -> Shown:
        return Shown(self.replay_options, self.launch.command, self.launch.env, self.secret_names)

    def replay(self, faults: Sequence[str], *, compare: bool = False, seed: int | None = None) -> str:
        shown = self.shown()
        options = [*shown.options, *(word for fault in faults for word in ("--fault", fault))]
        options += ["--compare"] if compare else [] if faults else ["--discard-writes"]
        options += [] if seed is None else ["--seed", str(seed)]
        command = f"windtunnel run {shlex.join([*options, '--'])} {shown.line()}"
        if not (self.launch.stdin and self.piped):
            return command
        piped = self.launch.stdin.decode(errors="replace").removesuffix("\n")
        if len(piped) > 200 or not piped.isprintable() or shown.scrubber.text(piped) != piped:
            return f"{command}  # with the same stdin"
        return f"printf '%s\\n' {shlex.quote(piped)} | {command}"

    def _reset(self) -> None:
        """It is not supervised: a server that it restarts must outlive it, and it may ask at the terminal."""
        if not self.reset:
            return
        try:
            done = subprocess.run(
                self.reset,
                shell=True,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
                timeout=HELPER_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise UsageError(f"--reset {self.reset!r} did not end within {HELPER_SECONDS} s.") from None
        if done.returncode:
            raise UsageError(f"--reset {self.reset!r} exited {done.returncode}. {last_words(done.stdout)}")

    def _failure_of(self, check: str, world: Assembly, ending: Ending, session: Session) -> str | None:
        """The check runs in the agent's world, so that it can look at the fakes through their SDKs."""
        databases = world.databases.variables(self.launch) if world.databases else {}
        with temporary_folder() as folder:
            world.trace.save(trace := folder / "trace.jsonl")
            launch = replace(
                self.launch,
                command=("sh", "-c", check),
                interactive=False,
                stdin=ending.output.encode(errors="replace"),
                env={**self.launch.env, **databases, "WINDTUNNEL_TRACE": str(trace)},
            )
            checked = session.run(launch, Watchdog(world, Limits(HELPER_SECONDS)))
        if checked.exit_status == 0:
            return None
        if checked.exit_status in (126, 127):
            raise UsageError(f"--check {check!r} could not be run: {last_words(checked.errors)}")
        how = "did not end" if checked.stopped else f"exited {checked.exit_status}"
        return last_error(checked.errors) or last_words(checked.output) or f"`{check}` {how}"
