"""Joining PostgreSQL databases to a world. Each clone lasts as long as the world, not as its agent."""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from windtunnel.core.call import Problem
from windtunnel.core.errors import UsageError
from windtunnel.core.hosts import Host
from windtunnel.sandbox.launch import Launch
from windtunnel.services.sql.postgres.cluster import Cluster
from windtunnel.services.sql.postgres.wire import PORT
from windtunnel.services.sql.service import SqlService
from windtunnel.services.sql.statements import Statement, describe
from windtunnel.transports.destination import Destination
from windtunnel.transports.listener import Listener
from windtunnel.transports.loop import shared_loop
from windtunnel.transports.postgres.link import PostgresLink
from windtunnel.transports.postgres.pools import fresh_connections
from windtunnel.transports.postgres.relay import Target, unseen_changes
from windtunnel.world.database import Database
from windtunnel.world.database_access import DOORS, door_port, port_for, variables_for
from windtunnel.world.database_setup import Declared
from windtunnel.world.database_tables import on_a_server
from windtunnel.world.part import Part, Protocols, Rank

if TYPE_CHECKING:
    from windtunnel.world.assembly import Assembly

_CACHED_BYTES = 4096


class Databases(Part):
    def __init__(self, assembly: "Assembly") -> None:
        self._assembly = assembly
        self._local = assembly.options.local
        tables = assembly.options.file.table("databases")
        names = on_a_server(tables)
        self.by_name = {
            name: Database(Declared.read(name, tables.table(name), is_alone=len(names) == 1))
            for name in names
        }
        taken: set[str] = set()
        for name, each in self.by_name.items():
            if twice := taken.intersection(each.declared.variables):
                raise tables.table(name).error("env", f"{min(twice)} is another database's already.")
            taken.update(each.declared.variables)
        self.links: set[PostgresLink] = set()
        self._listener: Listener | None = None
        door_port(os.getpid())
        known = {url.port or PORT for each in self.by_name.values() for url in each.declared.urls}
        ports = {PORT, *known, *DOORS} - {*self._local}
        super().__init__(
            rank=Rank.TOOLS,
            services=[SqlService(name) for name in self.by_name],
            hosts=[Host("localhost", port) for port in sorted(ports)],
        )

    def prepare(self, launch: Launch | None) -> None:
        """Start the server and run `setup`, as a process does before it forks workers."""
        for each in self.by_name.values():
            each._template(launch)

    def variables(self, launch: Launch) -> dict[str, str]:
        """Make the clones, if this is the world's first command, and say where they are."""
        for each in self.by_name.values():
            each._cloned(launch)
        listener = self._assembly.listener
        declared = [each.declared for each in self.by_name.values()]
        return variables_for(declared, port_for(launch, listener), listener, self._local)

    @contextmanager
    def in_this_process(self) -> Iterator[None]:
        for each in self.by_name.values():
            each._cloned()
        listener, port = self._assembly.listener, door_port(os.getpid())
        door = socket.create_server(("127.0.0.1", port), reuse_port=True)
        listener.adopt(door, Destination("127.0.0.1", port))
        ours = variables_for([each.declared for each in self.by_name.values()], port, listener, self._local)
        before = {name: os.environ[name] for name in ours if name in os.environ}
        os.environ.update(ours)
        try:
            with fresh_connections(), self._programs_bound(listener):
                yield
        finally:
            for name in ours:
                os.environ.pop(name, None)
            os.environ.update(before)

    def _programs_bound(self, listener: Listener) -> AbstractContextManager[None]:
        if self._assembly.options.repeated:
            return nullcontext()
        from windtunnel.sandbox import users_servers
        from windtunnel.world.database_programs import programs_under

        return programs_under(lambda: users_servers.rules(listener, {*self._local, *DOORS}))

    def open(self, listener: Listener) -> Protocols:
        self._listener = listener
        listener.postgres = lambda destination: PostgresLink(listener, destination, self)
        return {}

    def target_for(self, database: str, destination: Destination) -> Target:
        def likeness(each: Database) -> tuple[bool, bool, bool]:
            urls = each.declared.urls
            return (
                any(url.path[1:] == database for url in urls),
                each.declared.name == database,
                any((url.hostname, url.port or PORT) == destination for url in urls),
            )

        first, *others = sorted(self.by_name.values(), key=likeness, reverse=True)
        if others and likeness(others[0]) == likeness(first):
            raise UsageError(
                f"the agent asked PostgreSQL for the database {database!r}, which could be any of "
                f'{", ".join(self.by_name)}. Add url = "postgresql:///{database}" to the right one.'
            )
        if first._clone is None:
            raise UsageError(
                "only an agent that windtunnel runs, or one inside `with World()`, has a database."
            )
        cluster, base = first._clone
        return Target(first.declared.name, base, _describer(cluster), self._undo, first.declared.ignore)

    def _undo(self, numbers: list[int]) -> None:
        with self._assembly.context.lock:
            for number in numbers:
                self._assembly.trace.calls[number - 1].rolled_back = True

    def finish(self) -> list[Problem]:
        relays = [link.relay for link in list(self.links) if link.relay]
        return [unseen_changes(relay.database, why) for relay in relays if (why := relay.end())]

    def _abort(self) -> None:
        for link in list(self.links):
            link.abort()

    def close(self) -> None:
        if self.links and self._listener and self._listener.loop is shared_loop().loop:
            shared_loop().call(self._abort)
        if self._assembly.options.repeated:
            for each in self.by_name.values():
                each._drop()


@cache
def _describer(cluster: Cluster) -> Callable[[bytes], Statement]:
    def read(sql: bytes) -> Statement:
        return describe(sql.decode(errors="replace"), cluster.builtin)

    remembered = lru_cache(maxsize=1024)(read)
    return lambda sql: remembered(sql) if len(sql) < _CACHED_BYTES else read(sql)
