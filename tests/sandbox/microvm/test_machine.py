"""Finding, booting, saving and restoring the machine. No test here uses KVM."""

import dataclasses
import os
import signal
import subprocess
import sys
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.conftest import missing
from tests.sandbox.conftest import processes_with
from tests.sandbox.test_isolated_commands import WINDTUNNEL, windtunnel
from tests.support.gateway import eventually
from tests.support.machines import SNAPSHOTS
from windtunnel.core.errors import UsageError
from windtunnel.sandbox.choice import choose
from windtunnel.sandbox.launch import Launch, run_command
from windtunnel.sandbox.microvm import machine, snapshots
from windtunnel.sandbox.microvm.guest import Guest, NoAnswer
from windtunnel.sandbox.microvm.sandbox import PROGRAM

slow = pytest.mark.slow


@pytest.fixture
def found(home, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", SNAPSHOTS)
    monkeypatch.setenv("WINDTUNNEL_KVM", "0")
    try:
        return machine.find()
    except UsageError as error:
        missing(f"a microVM: {error}")


@pytest.fixture
def cache(tmp_path, monkeypatch, found):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/windtunnel/microvm"


@pytest.fixture
def fake_qemu(tmp_path, monkeypatch, cache):
    def put(script, version="9.0.0"):
        (program := tmp_path / "bin" / machine.QEMU).parent.mkdir()
        program.write_text(f'#!/bin/sh\n[ "$1" = -version ] && echo version {version} && exit\n{script}\n')
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")

    return put


@slow
def test_restored_guests_have_their_own_random_bytes_and_the_time(found, bwrap, listener):
    script = "cat /proc/sys/kernel/random/uuid; head -c 16 /dev/urandom | od -An -tx8 | tr -d ' '; date +%s"
    launch, seen = Launch(("sh", "-c", script), sandbox=choose("microvm").sandbox), []
    for _ in range(2):
        before = int(time.time())
        *random, now = run_command(launch, listener, lambda: None).output.split()
        assert before <= int(now) <= time.time()
        seen += random
    assert len(set(seen)) == 4


@slow
def test_an_agent_that_fills_the_disk_ends_its_own_run(found, bwrap):
    done = windtunnel("run --disk 2M --discard-writes -- sh -c", "cat /dev/zero > large")
    assert (done.returncode, os.listdir()) == (1, [])
    assert "ran out of disk: the microVM has 2M (--disk)" in done.stderr
    assert done.stderr.count("the microVM is emulated") == 1


@slow
@pytest.mark.parametrize("folder", [".", "/tmp"])
def test_a_flood_of_empty_files_fills_the_disk(found, bwrap, listener, folder):
    flood = f"i=0; while [ $i -lt 20000 ]; do : > {folder}/$((i += 1)); done; echo escaped"
    launch = Launch(("sh", "-c", flood), sandbox=choose("microvm", disk=400 << 10).sandbox)
    done = run_command(launch, listener, lambda: None)
    assert (done.output, "ran out of disk" in done.errors) == ("", True)


@slow
def test_an_agent_that_fills_the_memory_ends_its_own_run(found, bwrap):
    done = windtunnel(
        "run --memory 128M -- sh -c", "echo began; dd if=/dev/zero of=/dev/null bs=300M count=1"
    )
    assert (done.returncode, done.stdout) == (1, "began\n")
    assert "ran out of memory: the microVM has 128M (--memory)" in done.stderr


@slow
def test_init_keeps_the_limits_and_a_file_cannot_name_a_kernel(found, bwrap):
    done = windtunnel("init --sandbox microvm --disk 1.5G --print -- true")
    task = tomllib.loads(done.stdout)["tasks"]["agent"]
    assert (task["sandbox"], task["disk"]) == ("microvm", "1536M")
    Path("windtunnel.toml").write_text("[tasks.a]\ncommand = ['true']\nkernel = 'mine'")
    assert "cannot choose the microVM's kernel" in windtunnel("hunt a").stderr


@pytest.mark.parametrize(
    ("kind", "options", "said"),
    [
        ("bwrap", {"memory": 1 << 30}, "--memory is for --sandbox microvm, not --sandbox bwrap"),
        ("auto", {"image": "a", "disk": 1}, "--disk is for --sandbox microvm, not a container"),
        ("microvm", {"image": "a"}, "--image is for --sandbox container"),
        ("auto", {"memory": 1 << 20}, "from 128M to 1T"),
        ("auto", {"kernel": Path("absent")}, "cannot read the kernel .*absent"),
    ],
)
def test_a_mistake_is_refused_and_nothing_weaker_is_used(found, kind, options, said):
    with pytest.raises(UsageError, match=said):
        choose(kind, **options)


@pytest.mark.parametrize(("present", "said"), [([], "qemu-system-x86"), ([machine.QEMU], "bubblewrap")])
def test_a_missing_program_gets_the_remedy(found, tmp_path, monkeypatch, present, said):
    for name in present:
        (tmp_path / name).symlink_to(found.qemu)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match=f"apt install {said}"):
        choose("microvm")


def test_an_old_qemu_is_refused(fake_qemu):
    fake_qemu("", version="4.2.1")
    with pytest.raises(UsageError, match=r"4\.2\.1 is too old"):
        machine.find()


@pytest.mark.parametrize(
    ("flags", "device", "why"),
    [
        ("fpu hypervisor", "file", "no virtualization"),
        ("vmx", "absent", "there is no"),
        ("svm", "file", "not work"),
    ],
)
def test_why_it_is_emulated(found, tmp_path, monkeypatch, flags, device, why):
    (tmp_path / "file").write_text(f"flags\t: {flags}\n")
    monkeypatch.delenv("WINDTUNNEL_KVM")
    monkeypatch.setattr(machine, "PROCESSORS", tmp_path / "file")
    monkeypatch.setattr(machine, "KVM", str(tmp_path / device))
    assert why in machine.find().slowness


def test_kvm_changes_only_the_accelerator(found):
    quick = dataclasses.replace(found, why_emulated="")
    ours, theirs = (each.restore_command(Path("/a"), Path("/b")) for each in (found, quick))
    assert [new for old, new in zip(ours, theirs, strict=True) if old != new] == ["kvm", "host"]
    assert not quick.slowness


@slow
@pytest.mark.parametrize(
    ("script", "said"), [("exit 1", "stopped as it booted"), ("exec sleep 600", "did not boot in 2 s")]
)
def test_a_guest_that_does_not_boot_is_ended_and_its_console_shown(
    fake_qemu, cache, monkeypatch, script, said
):
    fake_qemu(f"echo pid $$; printf 'last\\033 words\\r\\n'; {script}")
    monkeypatch.setattr(snapshots, "PATIENCE_SECONDS", 2 if "sleep" in script else 200)
    with pytest.raises(UsageError, match=f"(?s){said}.*\n  last words\n.*--kernel FILE") as refusal:
        machine.find().snapshot(PROGRAM)
    assert not os.path.exists(f"/proc/{str(refusal.value).split('pid ')[1].split()[0]}")
    assert os.listdir(cache) == [".lock"]


def test_a_restored_guest_that_never_answers_is_ended():
    with Guest(["/bin/sh", "-c", "echo stuck; exec sleep 600"]) as guest:
        guest.await_line("stuck", 200)
        with pytest.raises(NoAnswer, match=r"did not answer in 0\.05 s. Its console:\n  stuck"):
            guest.wake(0.05)
        assert guest.qemu.returncode == -signal.SIGKILL


@slow
def test_a_kill_during_the_boot_leaves_no_qemu_and_no_draft(fake_qemu, cache, tmp_path, bwrap):
    began = tmp_path / "began"
    wait = f"import sys, time; open({str(began)!r}, 'w'); time.sleep(600)"
    fake_qemu(f'exec {sys.executable} -S -c "{wait}"')
    with subprocess.Popen([*WINDTUNNEL, "run", "--sandbox", "microvm", "--", "true"]) as job:
        eventually(began.exists)
        job.kill()
    eventually(lambda: not processes_with(str(began)) and os.listdir(cache) == [".lock"])


def test_jobs_that_want_one_snapshot_make_it_once(cache):
    made = []

    def make(folder):
        made.append(folder)
        time.sleep(0.05)
        (folder / "state").write_text("whole")

    with ThreadPoolExecutor(4) as pool:
        states = pool.map(lambda _: (snapshots.cached(b"key", make) / "state").read_text(), range(4))
    assert (list(states), len(made)) == (["whole"] * 4, 1)


def test_only_old_snapshots_make_room(cache, monkeypatch):
    folders = [snapshots.cached(bytes([number]), lambda _: None) for number in range(6)]
    assert all(each.exists() for each in folders)
    monkeypatch.setattr(time, "clock_gettime", lambda _: 1e9)
    for number, folder in enumerate(folders):
        os.utime(folder, (0, time.time() - 1000 + number))
    snapshots.cached(b"new", lambda _: None)
    assert [each.exists() for each in folders] == [False] * 3 + [True] * 3


@pytest.mark.parametrize(("uptime", "left"), [(1e9, 2), (1000, 1)])
def test_any_use_removes_what_is_a_day_old_or_from_before_a_reboot(cache, monkeypatch, uptime, left):
    folders = [snapshots.cached(bytes([number]), lambda _: None) for number in range(3)]
    (draft := cache / ".draft-1").mkdir()
    for folder, age in zip([*folders, draft], (90_000, 2000, 90_000, 90_000), strict=True):
        os.utime(folder, (0, time.time() - age))
    monkeypatch.setattr(time, "clock_gettime", lambda _: uptime)
    snapshots.cached(b"\0", lambda _: pytest.fail("it is there"))
    assert {each for each in cache.iterdir() if each.is_dir()} == set(folders[:left])


def test_a_cache_that_cannot_be_written_is_named(cache):
    cache.parents[1].write_text("a file")
    with pytest.raises(UsageError, match="XDG_CACHE_HOME"):
        snapshots.cached(b"key", lambda _: None)
