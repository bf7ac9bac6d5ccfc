"""A function or a test that runs many times leaves real files as they were."""

import asyncio
import csv
import logging
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest

from tests.support.databases import without_landlock
from windtunnel import hunt, landlock, tool
from windtunnel.agents import scratch
from windtunnel.execution import HostExecutionBackend

needs_landlock = pytest.mark.skipif(landlock.abi() < landlock.WRITES, reason="needs Landlock")
LIMITS = {"timeout": 30, "sandbox_write_access": True, "network_permission": "none"}


@tool(tier="read")
def get_order():
    return {"amount": 1}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "finders", [])  # so that tmp_path stands for the user's own folder
    monkeypatch.chdir(tmp_path)
    Path("inbox").mkdir()
    Path("inbox/1.txt").write_text("one")
    Path("ledger.csv").write_text("old\n")
    with closing(sqlite3.connect("shop.db")) as db:
        db.execute("create table paid(id)")
    return tmp_path


def state(folder):
    return {
        each: (each.is_file() and each.read_bytes(), each.stat().st_mode, each.stat().st_mtime_ns)
        for each in folder.rglob("*")
    }


def hunted(act, **options):
    def agent():
        get_order()
        with suppress(OSError, sqlite3.Error):  # a refusal counts even if it is swallowed
            act()

    return hunt(agent, budget=1, **options)


def assert_refused(act, project):
    before = state(project)
    result = hunted(act)
    assert not result.clean and result.runs == 0 and f'writable=["{project}' in str(result)
    assert state(project) == before


def pay(db):
    with db:
        db.execute("insert into paid values (1)")


def in_a_thread():
    with ThreadPoolExecutor() as pool:
        pool.submit(os.remove, "ledger.csv").result()


@pytest.mark.parametrize(
    "act",
    [
        lambda: open("ledger.csv", "a").close(),
        lambda: Path("inbox/1.txt").unlink(),
        lambda: shutil.rmtree("inbox"),
        lambda: shutil.copy("ledger.csv", "inbox"),
        lambda: os.rename("ledger.csv", os.path.join(tempfile.gettempdir(), "moved")),
        lambda: os.mkdir("done"),
        lambda: os.chmod("ledger.csv", 0o600),
        lambda: os.utime("ledger.csv", (0, 0)),
        lambda: pay(sqlite3.Connection("shop.db")),
        in_a_thread,
        lambda: HostExecutionBackend(".").write_file("ledger.csv", ""),
        lambda: HostExecutionBackend(".").delete_file("ledger.csv"),
        lambda: asyncio.run(HostExecutionBackend(".").run_command("rm ledger.csv", **LIMITS)),
    ],
)
def test_a_change_is_refused_with_the_line_that_allows_it(project, act):
    assert_refused(act, project)


def test_what_was_opened_before_the_hunt_is_guarded_and_works_afterwards(project):
    with (
        closing(sqlite3.connect("shop.db")) as db,
        open("ledger.csv", "a") as file,
        ThreadPoolExecutor() as pool,
    ):
        rows = csv.writer(file, lineterminator="\n")
        pool.submit(int).result()
        assert_refused(lambda: pay(db), project)
        assert_refused(lambda: rows.writerow(["false"]), project)
        assert_refused(lambda: pool.submit(lambda: os.remove("ledger.csv")).result(), project)
        rows.writerow(["true"])
        pay(db)
        assert db.execute("select count(*) from paid").fetchone() == (1,)
    assert Path("ledger.csv").read_text() == "old\ntrue\n"


def test_a_unix_socket_is_refused_unless_it_is_named(project):
    def connect():
        with socket.socket(socket.AF_UNIX) as client:
            client.connect("db.sock")

    with socket.socket(socket.AF_UNIX) as server:
        server.bind("db.sock")
        server.listen()
        server.setblocking(False)
        assert_refused(connect, project)
        with pytest.raises(BlockingIOError):
            server.accept()
        assert hunted(connect, writable="db.sock").runs == 1
        server.accept()[0].close()
        with socket.socket(socket.AF_UNIX) as earlier:
            earlier.connect("db.sock")
            assert_refused(lambda: earlier.sendall(b"FLUSHALL"), project)


def test_temporary_files_caches_logs_and_what_the_user_allows_are_written(project):
    made, done = [], []

    @tool(run=True)
    def note():
        Path("note.txt").write_text("x")

    def act():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "a").write_text("x")
            assert HostExecutionBackend(folder).write_file("b", "x")["success"]
        Path(made[-1], "a").write_text("x")
        os.makedirs("inbox", exist_ok=True)
        os.makedirs(".cache/a", exist_ok=True)
        logging.FileHandler("agent.log").close()
        with closing(sqlite3.connect("shop.db")) as db:
            db.execute("select * from paid")
        Path("inbox/2.txt").write_text("x")
        note()
        done.append(True)

    result = hunted(act, writable=["inbox"], setup=lambda: made.append(tempfile.mkdtemp(dir=project)))
    assert result.runs == 1 and done and "writable=" not in str(result)


def test_a_library_keeps_its_own_settings_and_no_others(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project))
    library = {"__name__": "vendor_sdk.ids", "__file__": "/site-packages/vendor_sdk/ids.py"}
    exec("import os\ndef keep(folder): os.makedirs(folder, exist_ok=True)", library)
    assert hunted(lambda: library["keep"](".config/vendor")).runs == 1 and Path(".config/vendor").is_dir()
    assert_refused(lambda: library["keep"](".config/other"), project)


@pytest.mark.slow
@needs_landlock
def test_a_program_runs_and_writes_only_to_temporary_folders(project):
    said = []

    def act():
        script = f"cat ledger.csv; echo >>ledger.csv; rm -r {project}/inbox; echo >$(mktemp) && echo made"
        said.append(subprocess.run(script, shell=True, capture_output=True, text=True).stdout)
        os.system("rm ledger.csv 2>/dev/null")
        with tempfile.TemporaryDirectory() as root:
            said.append(asyncio.run(HostExecutionBackend(root).run_command(script, **LIMITS))["output"][:9])

    before = state(project)
    result = hunted(act)
    assert said[:2] == ["old\nmade\n", "made\ncat:"] and state(project) == before
    assert "writable=[PATH]" in str(result)


def test_without_landlock_a_program_that_may_write_is_refused(project, monkeypatch):
    without_landlock(monkeypatch)
    assert_refused(lambda: subprocess.run(["rm", "ledger.csv"]), project)
    assert_refused(lambda: os.system("rm ledger.csv"), project)


TESTS = """
import pathlib, sqlite3, tempfile, pytest, windtunnel

get_order = windtunnel.tool(lambda: 1, name="get_order", tier="read")

@pytest.fixture(scope="module")
def folder():
    with tempfile.TemporaryDirectory() as name:
        yield pathlib.Path(name)

@pytest.fixture
def db():
    yield (connection := sqlite3.connect("shop.db", isolation_level=None))
    connection.close()

@pytest.mark.trials(2)
def test_temporary(tmp_path, folder, cache):
    (tmp_path / "a").write_text("x"), (folder / "a").write_text("x"), cache.set("a/b", get_order())

@pytest.mark.hunt
def test_ledger():
    get_order(), pathlib.Path("ledger.csv").write_text("new")

@pytest.mark.hunt
def test_database(db):
    get_order(), db.execute("insert into paid values (1)")
"""


@pytest.mark.slow
def test_a_marked_test_keeps_its_temporary_folders_and_loses_the_real_ones(pytester):
    pytester.makepyfile(TESTS)
    with closing(sqlite3.connect("shop.db")) as db:
        db.execute("create table paid(id)")
        result = pytester.runpytest_subprocess("--windtunnel-reports=reports")
        assert db.execute("select * from paid").fetchall() == []
    result.assert_outcomes(passed=1, failed=2)
    result.stdout.fnmatch_lines(["*writable=*ledger.csv*", "*writable=*shop.db*"])
    assert not Path("ledger.csv").exists() and list(Path("reports").glob("*.html"))
