"""What only real processes and real folders can get wrong."""

import asyncio
import fcntl
import os
import socket
import subprocess
import time

import pytest

from tests.execution.support import run, swap
from windtunnel import UsageError, World
from windtunnel.execution import HostExecutionBackend

SEALED = ["bwrap", *(pytest.param(kind, marks=pytest.mark.slow) for kind in ("container", "microvm"))]


def soon(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_free(path):
    with open(path) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


HOLDS_A_LOCK = "exec 9> lock; flock 9; (trap '' TERM; sleep 300) & touch ready; echo begun; sleep 300"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["host", "bwrap"])
def test_a_timeout_ends_the_whole_process_group_and_keeps_the_output(kind, make, root, program):
    program("flock")
    result = run(make(kind), HOLDS_A_LOCK, timeout=1.5)
    assert (result["status"], result["output"]) == ("timeout", "begun\n")
    soon(lambda: is_free(root / "lock"))


def test_cancelling_the_caller_ends_the_command(make, root, program):
    program("flock")

    async def give_up():
        work = make("host").run_command(
            HOLDS_A_LOCK, timeout=300, sandbox_write_access=True, network_permission="full"
        )
        task = asyncio.create_task(work)
        await asyncio.to_thread(soon, (root / "ready").exists)
        assert not is_free(root / "lock")
        task.cancel()

    asyncio.run(give_up())
    soon(lambda: is_free(root / "lock"))


@pytest.mark.slow
def test_no_container_is_left_after_a_timeout(make):
    assert run(make("container"), "sleep 300", timeout=1.5)["status"] == "timeout"
    assert subprocess.check_output(["podman", "ps", "--all", "--quiet"]) == b""


def test_links_do_not_lead_out_and_an_edit_keeps_the_mode(make, root, tmp_path):
    backend = make("host")
    (tmp_path / "beside").write_text("mine")
    (root / "out").symlink_to(tmp_path)
    (root / "link").symlink_to(tmp_path / "beside")
    os.mkfifo(root / "pipe")
    for result in (backend.read_file("link"), backend.write_file("out/new", "x"), backend.list_files("out")):
        assert "outside the backend's root" in result["error"]
    assert "not a regular file" in backend.read_file("pipe")["error"]
    assert backend.delete_file("link")["success"] and (tmp_path / "beside").read_text() == "mine"

    backend.write_file("script", "echo a")
    (root / "script").chmod(0o755)
    backend.edit_file("script", [swap("a", "b")])
    assert run(backend, "./script")["output"] == "b\n"
    with pytest.raises(UsageError, match="not a folder"):
        HostExecutionBackend(tmp_path / "nowhere")


@pytest.mark.parametrize("kind", SEALED)
def test_an_isolated_command_has_only_what_it_was_given(kind, make, tmp_path, monkeypatch):
    monkeypatch.setenv("OURS", "private")
    (tmp_path / "beside").write_text("mine")
    backend = make(kind, env={"GIVEN": "yes"})
    script = f'pwd; echo "$GIVEN[$OURS]"; cat {tmp_path}/beside || touch /new || echo isolated'
    script += "; grep -c : /proc/net/dev"  # loopback is its only interface
    assert run(backend, f"({script}) 2>/dev/null")["output"].split() == [
        "/workspace",
        "yes[]",
        "isolated",
        "1",
    ]


@pytest.mark.parametrize("kind", ["bwrap", pytest.param("microvm", marks=pytest.mark.slow)])
def test_the_network_needs_permission_and_a_world_withholds_it(kind, make):
    backend = make(kind)
    with socket.create_server(("127.0.0.1", 0)) as ours:
        connect = f"exec 3<>/dev/tcp/127.0.0.1/{ours.getsockname()[1]}"
        assert run(backend, connect, network="full")["success"]
        assert "refused" in run(backend, connect, network="restricted")["output"]
        with World() as world:
            assert "refused" in run(world.attach(backend), connect, network="full")["output"]
