"""What a run in the microVM does beyond the promises of every sandbox. A Python agent takes seconds in it."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.sandbox.conftest import processes_with
from tests.sandbox.test_isolated_commands import WINDTUNNEL, windtunnel
from tests.support.gateway import eventually, output_of, run
from windtunnel import Trace
from windtunnel.core.errors import UsageError
from windtunnel.core.reply import DeliveryFailure, Reply
from windtunnel.sandbox.launch import Launch
from windtunnel.sandbox.microvm.machine import QEMU

pytestmark = pytest.mark.slow

WORLD = '[stripe]\ncharges = [{ id = "ch_1", amount = 5000 }]'
REFUND = "stripe.refunds.create"
CURL = """exec curl -sSf --retry 2 --retry-all-errors -u sk_test_x: -d charge=ch_1 -d amount=500 \\
    -o /dev/null http://api.stripe.com/v1/refunds"""
REFUNDS = """
import socket, time
def refund():
    with socket.create_connection(("api.stripe.com", 80), timeout=900) as link:
        link.sendall(b"POST /v1/refunds HTTP/1.1\\r\\nHost: api.stripe.com\\r\\n"
            b"Authorization: Bearer sk_test_x\\r\\n"
            b"Content-Type: application/x-www-form-urlencoded\\r\\nContent-Length: 22\\r\\n\\r\\n"
            b"charge=ch_1&amount=500")
        if not link.recv(4096).startswith(b"HTTP/1.1 200"):
            raise OSError("it failed")
"""
# Its waits would outlast the run's time, if they were not skipped.
PYTHON = """
for _ in range(3):
    try:
        refund()
        break
    except OSError:
        time.sleep(900)
else:
    raise SystemExit(1)
"""
SERVICE = """
import os, sqlite3
jobs = sqlite3.connect("jobs.db", isolation_level=None)
jobs.executescript("pragma journal_mode = wal; create table if not exists jobs (state)")
def work():
    if jobs.execute("select 1 from jobs where state = 'new'").fetchall():
        sum(range(500_000))
        refund()
        jobs.execute("update jobs set state = 'done'")
work()
server = socket.create_server(("", 8000))
while link := server.accept()[0]:
    link.recv(4096)
    jobs.execute("insert into jobs values ('new')")
    link.sendall(b"HTTP/1.0 200 OK\\r\\nContent-Length: 0\\r\\n\\r\\n")
    work()
"""


@pytest.mark.parametrize("agent", [("sh", "agent.sh"), (sys.executable, "agent.py")], ids=["curl", "python"])
def test_a_hunt_finds_the_double_refund_that_it_finds_in_bubblewrap(microvm, program, agent):
    program("curl")
    for name, text in {"windtunnel.toml": WORLD, "agent.sh": CURL, "agent.py": REFUNDS + PYTHON}.items():
        Path(name).write_text(text)
    found = {}
    for kind in ("bwrap", "microvm"):
        done = windtunnel(f"hunt --sandbox {kind} --budget 1 --jobs 1 --json ../{kind}.json --", *agent)
        assert done.returncode == 1, done.stdout + done.stderr
        findings = json.loads(Path(f"../{kind}.json").read_text())["findings"]
        found[kind] = [(each["code"], each["faults"], each["summary"]) for each in findings]
    assert found["microvm"] == found["bwrap"]
    assert [code for code, *_ in found["microvm"]] == ["duplicate-effect"]


def test_a_service_is_awaited_after_its_answer_and_its_database_outlasts_a_crash(microvm):
    Path("windtunnel.toml").write_text(WORLD)
    Path("service.py").write_text(REFUNDS + SERVICE)
    line = f"run --sandbox microvm --keep-writes --fault crash@{REFUND}:1 --trace out.jsonl"
    line += " --deliver 'POST :8000/hook' --"
    done = windtunnel(line, sys.executable, "service.py")
    trace = Trace.load("out.jsonl")
    assert [call.operation for call in trace] == ["deliver", REFUND, REFUND], done.stderr
    with closing(sqlite3.connect("jobs.db")) as jobs:
        assert jobs.execute("select * from jobs").fetchall() == [("done",)]


def test_each_wire_fault_looks_as_it_does_in_bubblewrap(microvm, bwrap, listener, gateway, program):
    mishaps = [DeliveryFailure.RESET, DeliveryFailure.DROP, DeliveryFailure.CUT, DeliveryFailure.STALL]
    options = ["-s", "-o", "/dev/null", "-w", "%{exitcode} ", "http://api.example.test/"]
    command = [program("curl"), *[*options, "--next"] * 3, "-m", "1", *options]
    for sandbox in (bwrap, microvm):
        gateway.script = [Reply(data={"id": "x" * 100}, mishap=each) for each in mishaps]
        assert run(listener, *command, sandbox=sandbox).output.split() == ["56", "52", "18", "28"]


def test_it_has_its_own_kernel_and_sees_nothing_of_qemu(microvm, listener):
    script = """read -r boot < /proc/sys/kernel/random/boot_id; echo $boot /.g*; echo /dev/vport*
        umask 333; echo x > read-only; sleep 0 > /usr/new || grep CapEff /proc/self/status"""
    boot, *rest = output_of(listener, "sh", "-c", script, sandbox=microvm, throw_away=True).split()
    assert len(boot) == 36 and boot not in Path("/proc/sys/kernel/random/boot_id").read_text()
    assert rest == ["/.g*", "/dev/vport*", "CapEff:", "0" * 16]


def test_a_named_pipe_works_or_the_run_says_why_not(microvm, listener):
    ending = run(listener, "mkfifo", "/tmp/pipe", "pipe", sandbox=microvm, throw_away=True)
    assert "/tmp/pipe" not in ending.errors
    assert [each.code for each in ending.problems] == ["unsupported"] * bool(ending.exit_status)


def test_tmp_counts_against_the_disk(microvm):
    done = windtunnel(
        "run --sandbox microvm --disk 2M -- sh -c", "head -c 3000000 /dev/zero > /tmp/a; sleep 600"
    )
    assert "ran out of disk" in done.stderr


def qemu_below(pid):
    children = [int(each) for each in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    below = [each for child in children for each in qemu_below(child)]
    return below + [each for each in children if each in processes_with(QEMU)]


def test_a_machine_that_dies_is_not_taken_for_the_agents_failure(microvm, listener):
    launch = Launch(("sleep", "600"), sandbox=microvm)
    with launch.session(listener) as session, pytest.raises(UsageError, match="microVM failed"):
        session.on_start = lambda process: os.kill(qemu_below(process.pid)[0], signal.SIGKILL)
        session.run(launch, lambda: None)


def test_a_kill_leaves_no_qemu(microvm):
    command = [*WINDTUNNEL, "run", "--sandbox", "microvm", "--", "sh", "-c", "echo started; read -r never"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"started\n"
        qemu = qemu_below(process.pid)[0]
        process.kill()
        eventually(lambda: qemu not in processes_with(QEMU))
