"""Which refused ports get the advice to add a database."""

import socket

import pytest

from tests.support.project import Project
from windtunnel.shim.state import is_for_postgres


def test_the_port_of_the_users_own_url_is_known(monkeypatch):
    monkeypatch.setenv("SHOP_URL", "postgresql+asyncpg://me:5545@localhost:5544/shop")
    monkeypatch.setenv("CACHE_URL", "redis://localhost:6379")
    assert [port for port in (554, 5432, 5544, 5545, 6379) if is_for_postgres(port)] == [5432, 5544]


@pytest.mark.slow
def test_the_table_comes_before_the_way_to_the_real_server(monkeypatch, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as users:
        monkeypatch.setenv("PGPORT", str(users.getsockname()[1]))
        (tmp_path / "a.py").write_text(f"import socket; socket.create_connection({users.getsockname()})")
        said = Project(tmp_path).run("windtunnel hunt --sandbox none -- python a.py", 1)
    advice = said[said.index("the agent connected") :]
    assert said.index("[databases.app]") < said.index("the agent connected")  # in the agent's error too
    assert advice.index("[databases.app]") < advice.index("--local") and "--live" not in advice
