"""How much sooner a restored microVM is ready than a booted one, and a run in it beside the other sandboxes.

    scripts/offline python benchmarks/microvm.py [ready | run | python | sdk]

It needs QEMU, a kernel and bubblewrap; `run` also podman, runc and a static busybox. With no argument it does
all but `sdk`, which takes minutes under emulation. Rounds are interleaved, and figures are medians.
"""

import os
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

from sandbox import ROOT, WINDTUNNEL, command, compare, isolated_true

from windtunnel.sandbox.choice import choose
from windtunnel.sandbox.microvm.guest import Guest
from windtunnel.sandbox.microvm.sandbox import PROGRAM

ROUNDS = 3
AGENT = """
from urllib.request import Request, urlopen

urlopen(Request("https://api.stripe.com/v1/balance", headers={"Authorization": "Bearer sk_test_example"}))
"""


def until_awake(words):
    """By the clock, and in QEMU's CPU time: from its start until the guest has its seed and the time."""
    start, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with Guest(words) as guest:
        guest.wake()
        wall = time.perf_counter() - start
    return wall, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def ready(microvm):
    machine, shared = microvm.machine, Path.cwd()
    folder = machine.snapshot(PROGRAM)
    ways = (machine.boot_command(folder, shared), machine.restore_command(folder, shared))
    booted, restored = zip(*([until_awake(way) for way in ways] for _ in range(ROUNDS)), strict=True)
    print("until the guest is ready")
    for number, clock in enumerate(("by the clock", "CPU time")):
        boot, restore = (statistics.median(each[number] for each in way) for way in (booted, restored))
        print(
            f"  {clock:<12} booted {boot:.2f} s, restored {restore:.2f} s: {boot / restore:.1f} times sooner"
        )


def run(microvm):
    sys.path.insert(0, str(ROOT))
    from tests.sandbox.images import IMAGE, make_image

    with tempfile.TemporaryDirectory() as store:
        os.environ.update(make_image(store))
        compare(
            "`true` with its network and files, from start to cleared up",
            rounds=5,
            bubblewrap=isolated_true(choose("bwrap").sandbox),
            podman=isolated_true(choose("container", IMAGE).sandbox),
            microvm=isolated_true(microvm),
        )


def beside_bubblewrap(title, rounds, *agent):
    words = {kind: (*WINDTUNNEL, "run", "--sandbox", kind, "--", *agent) for kind in ("bwrap", "microvm")}
    compare(f"windtunnel run, {title}", rounds, **{kind: command(*words[kind]) for kind in words})


def python(_):
    beside_bubblewrap("with one HTTPS call by urllib", ROUNDS, sys.executable, "-c", AGENT)


def sdk(_):
    os.chdir(ROOT / "examples/support")
    agent = (sys.executable, "agent_fixed.py", "refund", "ann@example.test", "20")
    beside_bubblewrap("with an agent on the Stripe and Resend SDKs", 1, *agent)


def main():
    parts = {"ready": ready, "run": run, "python": python, "sdk": sdk}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        print(microvm := choose("microvm").sandbox)
        for name in sys.argv[1:] or ("ready", "run", "python"):
            parts[name](microvm)


if __name__ == "__main__":
    main()
