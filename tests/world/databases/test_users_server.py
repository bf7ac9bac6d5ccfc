"""With no sandbox, no program reaches the user's own server. One that these tests start stands for it."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.project import until
from windtunnel import World, hunt, landlock
from windtunnel.cli import windtunnel as command_line
from windtunnel.core.errors import UsageError
from windtunnel.sandbox import postgres, users_servers

pytestmark = [pytest.mark.slow, pytest.mark.skipif(landlock.abi() < landlock.UNIX, reason="needs ABI 9")]


@pytest.fixture(scope="module")
def server(server_programs):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        prefix, options = postgres._without_root(server_programs, Path(folder))
        options |= {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.run([*prefix, server_programs / "initdb", "-NAtrust", "-Uann", "d"], check=True, **options)
        places = f"-k{folder},@{folder}"
        start = [*prefix, server_programs / "postgres", "-Dd", "-F", places, f"-p{port}", "-h127.0.0.1"]
        with subprocess.Popen(start, **options) as process:
            try:
                state = Path(folder, "d", "postmaster.pid")
                until(lambda: state.exists() and "ready" in state.read_text())
                psql = f"{server_programs}/psql -XAt -U ann -d postgres -p {port}"
                yield SimpleNamespace(folder=folder, port=port, psql=psql)
            finally:
                process.send_signal(signal.SIGQUIT)


@pytest.fixture
def users(server, tmp_path, monkeypatch):
    """`write` tries each way in, and `rows()` says which of them worked."""

    def ask(sql):
        return subprocess.getoutput(f'{server.psql} -h {server.folder} -c "{sql}"')

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdin", None)
    ask("DROP TABLE IF EXISTS t; CREATE TABLE t (way text)")
    ways = {"socket": server.folder, "abstract": f"@{server.folder}", "tcp": "127.0.0.1"}
    tries = (f"{server.psql} -h {at} -c \"INSERT INTO t VALUES ('{way}')\"" for way, at in ways.items())
    # In halves, so that the path is not turned to a copy's.
    server.write = "; ".join([*tries, "true"]).replace("/tmp/", "/t''mp/")
    server.rows = lambda: set(ask("SELECT way FROM t").split())
    return server


def run(*words):
    with suppress(SystemExit):
        command_line.main(list(words))


@pytest.mark.parametrize("how", ["hunt", "run --world {}"])
def test_a_command_is_kept_out(users, world_file, capfd, how):
    agent = f"echo $(({users.write}) 2>&1 | grep -c failed) refusals >&2; exit 1".replace("$((", "$( (")
    run(*how.format(world_file).split(), "--sandbox", "none", "--", "sh", "-c", agent)
    assert users.rows() == set() and "3 refusals" in "".join(capfd.readouterr())


def test_local_opens_it(users, world_file):
    options = ["--sandbox", "none", "--world", str(world_file), "--local", str(users.port)]
    run("run", *options, "--", "sh", "-c", users.write)
    assert users.rows() >= {"socket", "abstract"}


def test_a_functions_programs_are_kept_out(users):
    said = []
    hunt(lambda: said.append(subprocess.getoutput(users.write)) or os.system(users.write), jobs=1)
    assert users.rows() == set() and said[0].count("failed") == 3


def test_in_a_world_they_reach_its_database_and_other_sockets(users, world_file, server_programs, tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "file").touch()
    script = "import os, socket; socket.socket(socket.AF_UNIX).connect('other'); os.rename('a/file', 'file')"
    with socket.create_server("other", family=socket.AF_UNIX), World(world_file) as world:
        assert subprocess.getoutput(users.write).count("failed") == 3
        os.system(users.write)
        subprocess.run([server_programs / "psql", "-Xc", "DELETE FROM orders"], check=True)
        subprocess.run([sys.executable, "-c", script], check=True)
    assert users.rows() == set() and world.databases.app["orders"] == []
    os.system(users.write)
    assert users.rows() == {"socket", "abstract", "tcp"}


@pytest.mark.parametrize("abi", [0, 4])
def test_an_older_kernel_refuses_the_run(users, monkeypatch, abi):
    mine = {name: port for name, port in users_servers.sockets().items() if port == users.port}
    monkeypatch.setattr(users_servers, "sockets", lambda: mine)
    monkeypatch.setattr(landlock, "abi", lambda: abi)
    with pytest.raises(UsageError) as command:
        run("hunt", "--sandbox", "none", "--", "sh", "-c", users.write)
    function = hunt(lambda: os.system(users.write), jobs=1)
    for said in (str(command.value), " ".join(str(function).split())):
        assert f"{users.folder}/.s.PGSQL.{users.port}" in said and f"--local {users.port}" in said
    assert users.rows() == set()
