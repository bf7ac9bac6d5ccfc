"""A run on this machine's network, which variables and the shim redirect. Native code can ignore that."""

import atexit
import os
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from windtunnel.sandbox import forks
from windtunnel.sandbox.janitor import Janitor
from windtunnel.sandbox.processes import ProcessTree, command_to_end, listeners_on
from windtunnel.sandbox.protocol import Sandbox, Session, Spawn, agent_environment
from windtunnel.sandbox.supervise import Process
from windtunnel.shim.children import RUN_VARIABLE
from windtunnel.transports.destination import Destination
from windtunnel.transports.listener import Listener
from windtunnel.transports.redirect import child_variables

if TYPE_CHECKING:
    from windtunnel.sandbox.launch import Launch


class Redirected(Session):
    def __init__(self, sandbox: Sandbox, listener: Listener) -> None:
        self._sandbox = sandbox
        self._listener = listener

    @contextmanager
    def start(self, launch: "Launch") -> Iterator[Process]:
        listener, local = self._listener, launch.local
        started: Future[ProcessTree] = Future()

        def may_reach(port: int) -> bool:
            if not listeners_on(port):
                listener.refused.add(Destination("127.0.0.1", port))
            else:  # it may have been waiting for a server of its own
                listener.refused.discard(Destination("127.0.0.1", port))
            return not started.result(5).outsider_listens_on(port)

        if local is not None:
            listener.local_rule = lambda port: port in local or may_reach(port)
        spawn = self._spawn(launch, agent_environment(listener, launch.env, isolated=False))
        environment = {**(spawn.environment or {})}
        environment |= child_variables(listener, environment, guarded=local is not None)
        environment[RUN_VARIABLE] = mark = os.urandom(12).hex()
        with self._janitor() as janitor:
            janitor.first_run(command_to_end(mark))
            spawn = replace(spawn, environment=environment)
            with forks.start(self._sandbox, spawn, launch.forking) as process:
                janitor.first_run(command_to_end(mark, process.pid))
                started.set_result(tree := ProcessTree(process.pid, mark))

                def end_all() -> None:
                    tree.end()
                    janitor.first_run([])

                process.end_all, process.members = end_all, tree.members
                atexit.register(tree.end)  # the program may end while this is a daemon thread
                try:
                    yield process
                finally:
                    atexit.unregister(tree.end)

    def _janitor(self) -> AbstractContextManager[Janitor]:
        return Janitor()

    def _spawn(self, launch: "Launch", environment: dict[str, str]) -> Spawn:
        rules = []
        if self._listener.postgres or launch.local is not None:
            from windtunnel.sandbox import users_servers

            rules += users_servers.rules(self._listener, launch.own_servers)
        if self._listener.postgres:
            from windtunnel.sandbox import restrictions

            if restrictions.refuses_connections():  # or a native client could reach the user's own server
                rules.append(restrictions.all_ports_but(self._listener.loopback, alone=not rules))
        return Spawn(launch.command, launch.cwd, environment, launch.input, online=True, rules=rules)
