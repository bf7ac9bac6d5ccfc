"""An agent's command, with all that it may see and reach."""

import atexit
import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from windtunnel.core.call import Ending
from windtunnel.core.errors import UsageError
from windtunnel.sandbox.host import Unsandboxed
from windtunnel.sandbox.janitor import Janitor
from windtunnel.sandbox.protocol import Sandbox, Session
from windtunnel.shim.state import DATABASES_VARIABLE

if TYPE_CHECKING:
    from windtunnel.sandbox.recipe import Forking
    from windtunnel.transports.listener import Listener


@dataclass(frozen=True)
class Launch:
    command: tuple[str, ...]
    interactive: bool = False  # stdin is ours, and output passes through as well as being captured
    stdin: bytes = b""  # when not interactive
    local: frozenset[int] | None = None  # loopback ports that the command may reach; None: all of them
    env: Mapping[str, str] = field(default_factory=dict)  # extra variables, passed as they are
    cwd: str | None = None
    sandbox: Sandbox = field(default_factory=Unsandboxed)
    forking: "Forking | None" = field(default=None, compare=False, repr=False)  # None: it starts afresh
    serves: bool = False  # we will connect to it
    # The rest apply only if it is isolated, or its writes are thrown away.
    mounts: tuple[Path, ...] = ()  # more files and folders to work in
    outputs: tuple[Path, ...] = ()  # where the agent writes
    ours: tuple[Path, ...] = ()  # temporary folders that we made for this run
    later: str = ""  # a shell command that will be run in the same session
    ports: frozenset[int] = frozenset()  # of remote hosts, beside 80 and 443
    throw_away: bool = False  # what it writes does not last
    same_files: bool = False  # nothing is meant to have changed the real ones since its last run

    @property
    def input(self) -> bytes | None:
        """None: it reads ours."""
        return None if self.interactive else self.stdin

    @property
    def own_servers(self) -> frozenset[int]:
        """The ports that the user has opened by name, also where `local` is None."""
        named = self.env.get(DATABASES_VARIABLE, "").split(",")
        return frozenset({*(self.local or ()), *(int(each) for each in named if each.isdecimal())})

    def session(self, listener: "Listener") -> AbstractContextManager[Session]:
        """Lay out the files of one run of an agent, whose calls are to reach `listener`."""
        if not self.command:
            raise UsageError("there is no command to run. Put it after --, as in: -- python agent.py")
        clear_up_authority()
        if self.sandbox.isolated:
            from windtunnel.sandbox.isolated import isolated_session

            return isolated_session(self.sandbox, self, listener)
        if self.throw_away:
            from windtunnel.sandbox.mirrored import mirrored_session

            return mirrored_session(self.sandbox, self, listener)
        from windtunnel.sandbox.redirected import Redirected

        return nullcontext(Redirected(self.sandbox, listener))


@cache
def clear_up_authority() -> None:
    """Have the folder of this process's certificate authority removed, even if we are killed."""
    from windtunnel.transports.tls import authority

    if authority().owner == (owner := os.getpid()):
        janitor = Janitor(Path(authority().path).parent)
        atexit.register(lambda: janitor.clear_up() if os.getpid() == owner else None)


def run_command(launch: Launch, listener: "Listener", should_stop: Callable[[], str | None]) -> Ending:
    """Run it once, in a session of its own."""
    with launch.session(listener) as session:
        return session.run(launch, should_stop)
