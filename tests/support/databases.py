import pytest

from tests.conftest import missing
from windtunnel import World, landlock
from windtunnel.core.errors import UsageError
from windtunnel.core.rows import row_of
from windtunnel.sandbox import postgres, users_servers

SCHEMA = """
CREATE TABLE ledger (id serial PRIMARY KEY, charge text NOT NULL, amount int, at timestamptz DEFAULT now());
CREATE TABLE orders (id int PRIMARY KEY, status text);
INSERT INTO orders VALUES (1, 'open'), (2, 'open');
CREATE FUNCTION close_order(int) RETURNS int LANGUAGE sql AS
    $$ UPDATE orders SET status = 'closed' WHERE id = $1 RETURNING id; $$;
"""
WORLD = '[databases.app]\nenv = "DATABASE_URL"\nsetup = ["schema.sql"]\n'


@pytest.fixture(scope="session")
def server_programs():
    try:
        return postgres.programs()
    except UsageError:
        missing("PostgreSQL")


@pytest.fixture(scope="session")
def world_file(server_programs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("database")
    (folder / "schema.sql").write_text(SCHEMA)
    (folder / "windtunnel.toml").write_text(WORLD)
    return folder / "windtunnel.toml"


@pytest.fixture
def db_world(world_file):
    with World(world_file) as world:
        yield world


def without_landlock(monkeypatch):
    """Nor any PostgreSQL of this machine's or another test's, for which the run would be refused."""
    monkeypatch.setattr(landlock, "abi", lambda: 0)
    monkeypatch.setattr(users_servers, "rules", lambda *_, **__: [])


def operations(world):
    return [call.operation for call in world.trace]


def changes(world):
    return [(row.change, row.table) for row in map(row_of, world.trace.effects)]
