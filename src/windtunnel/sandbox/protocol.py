"""What every kind of sandbox does. A kind is a file that implements `Sandbox`, and a line in choice.py."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

from windtunnel.core.call import Ending
from windtunnel.sandbox.changes import Changes
from windtunnel.sandbox.supervise import Process, Transcript
from windtunnel.sandbox.view import View
from windtunnel.secrets.environment import disguised_environment

if TYPE_CHECKING:
    from windtunnel.landlock import Rules
    from windtunnel.sandbox.launch import Launch
    from windtunnel.sandbox.network import Network
    from windtunnel.sandbox.workspace import Workspace
    from windtunnel.transports.listener import Listener

HOSTNAME = "windtunnel"
DEFAULTS = {
    "PYTHONUNBUFFERED": "1",  # so that output passes through as it comes and survives a kill
    "NPM_CONFIG_UPDATE_NOTIFIER": "false",  # or `npm start` calls its registry, which is an escape
}


class Writes(StrEnum):
    KEPT = "kept"
    OVERLAY = "overlay"  # thrown away, at no cost for a large folder
    COPY = "copy"  # thrown away


class CannotJoin(Exception):
    """We may not enter a sandbox's network."""


class IsolatedRun(NamedTuple):
    """The run that a process is part of. Its command is held back until the listener serves `network`."""

    workspace: "Workspace"
    network: "Network"
    asked_for: frozenset[str]  # variables that the user named


@dataclass(frozen=True)
class Spawn:
    """One process to start. An isolated kind gives it only what is named here."""

    command: Sequence[str]
    cwd: str | Path | None = None
    environment: Mapping[str, str] | None = None  # None: ours, unless it is isolated
    stdin: bytes | None = b""  # None: ours
    view: View = field(default_factory=View)
    online: bool = False  # it shares this machine's network
    run: IsolatedRun | None = None
    rules: Sequence["Rules"] = ()  # for a kind that is not isolated
    descriptors: Sequence[int] = ()  # that it inherits, in a kind that `Forks`


class Sandbox(Protocol):
    """A way to run commands that works on this machine. It holds no state, and can be pickled."""

    @property
    def isolated(self) -> bool:
        """Whether a run has a network and files of its own."""

    @property
    def has_our_programs(self) -> bool:
        """Whether commands are this machine's, and not an image's."""

    @property
    def writes(self) -> Writes:
        """What becomes of the writes of a repeated run."""

    def start(self, spawn: Spawn) -> AbstractContextManager[Process]:
        """Raises UsageError if it cannot. The process may die with the thread that starts it."""


# Is given the namespaces to join, in order, and what to do before the fork runs any of the agent's code.
Fork = Callable[[Sequence[int], Callable[[], None]], Process]


@runtime_checkable
class Forks(Protocol):
    """A kind of sandbox in which a run can be a fork of a warm process."""

    def start_template(self, spawn: Spawn) -> AbstractContextManager[Process]:
        """A process that outlasts the run of `spawn`, and has only the rights that later runs have too."""

    def start_fork(self, spawn: Spawn, fork: Fork, user_namespace: int) -> AbstractContextManager[Process]:
        """As `start`. A fork can only join namespaces within the template's `user_namespace`."""


class Session(ABC):
    """One run's stay in a sandbox. Commands that start in it one after another see the same files."""

    process: Process | None = None  # the latest that `run` started
    changes: Changes | None = None  # None: its writes go to the real files
    on_start: Callable[[Process], None] | None = None  # is told of each process that `run` starts

    @abstractmethod
    def start(self, launch: "Launch") -> AbstractContextManager[Process]:
        """Nothing that the command starts outlives the block."""

    def run(self, launch: "Launch", should_stop: Callable[[], str | None]) -> Ending:
        """Run it until it exits or `should_stop` gives a reason."""
        transcript = Transcript(echo=launch.interactive)
        with self.start(launch) as process:
            self.process = process
            if self.on_start:
                self.on_start(process)
            stopped = process.watch(transcript.take, should_stop)
            ending = transcript.ending(process.finish(transcript.take), stopped)
            ending.problems = [*ending.problems, *process.problems()]
            if not stopped:
                process.confirm(ending.errors)
        return ending


def agent_environment(listener: "Listener", given: Mapping[str, str], *, isolated: bool) -> dict[str, str]:
    """All but the variables that redirect it. Those that are `given` pass as they are."""
    users = disguised_environment(listener.vault, isolated=isolated)
    return {**DEFAULTS, **users, **given, **listener.session.variables(listener.url)}
