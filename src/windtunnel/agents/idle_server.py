"""Noticing a command that listens for work, and has been given none."""

from windtunnel.core.call import Problem
from windtunnel.sandbox.supervise import Process
from windtunnel.shim.state import real_time
from windtunnel.world.assembly import Assembly

LISTENING = "listening"  # why it is stopped, and the code of the problem
EVERY = 0.5  # seconds between looks
# Seconds at rest. One that has made calls may be a job that pauses, with a port open for its metrics.
BEFORE_ANY_CALL, AFTER_CALLS = 3.0, 20.0


class IdleServer:
    """Polled during a run."""

    def __init__(self, world: Assembly) -> None:
        self.ports: list[int] = []  # once it is known for one
        self._world = world
        self._since = self._looked = real_time()
        self._calls = 0
        self._busy_looks = 0

    def is_one(self, process: Process | None, *, at_once: bool = False) -> bool:
        """With `at_once`, its time has run out, and an open port is enough."""
        if process and at_once:
            self.ports = sorted(process.activity.listening(process.members()))
            return bool(self.ports)
        world, now = self._world, real_time()
        if process is None or now - self._looked < EVERY:
            return False
        self._looked, members = now, process.members()
        self._busy_looks = self._busy_looks + 1 if process.activity.rest(members) is None else 0
        is_calling = len(world.trace) > self._calls or any(
            it.in_flight for it in [*world.listener.connections]
        )
        if self._busy_looks > 1 or is_calling or process.activity.sleepers(members):
            self._since, self._calls = now, len(world.trace)
        elif not self._busy_looks and now - self._since >= (AFTER_CALLS if self._calls else BEFORE_ANY_CALL):
            self.ports = sorted(process.activity.listening(members))
        return bool(self.ports)

    def problem(self) -> Problem:
        port = self.ports[0]
        message = (
            f"the agent is a server: it listens on port {port}, and nothing gives it work. "
            f"Send it a request with --deliver 'POST :{port}/PATH @body.json'."
        )
        return Problem(code=LISTENING, message=message)
