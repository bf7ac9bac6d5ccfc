"""The sandbox that is none: commands run on this machine, as we do."""

from dataclasses import dataclass, replace
from functools import partial

from windtunnel.sandbox.protocol import Fork, Spawn, Writes
from windtunnel.sandbox.supervise import Process


@dataclass(frozen=True)
class Unsandboxed:
    isolated = False
    has_our_programs = True
    writes = Writes.COPY

    def start(self, spawn: Spawn) -> Process:
        options = {"env": spawn.environment, "cwd": spawn.cwd, "pass_fds": spawn.descriptors}
        start = partial(Process, spawn.command, spawn.stdin, **options)
        if not spawn.rules:
            return start()
        from windtunnel import landlock

        return landlock.under(spawn.rules, start)

    def start_template(self, spawn: Spawn) -> Process:
        """Servers differ between runs, so each fork takes on their rules for itself."""
        return self.start(replace(spawn, rules=[each for each in spawn.rules if not each.are_of_connections]))

    def start_fork(self, spawn: Spawn, fork: Fork, user_namespace: int) -> Process:
        return fork((), lambda: None)
