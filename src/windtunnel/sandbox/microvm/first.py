"""The guest's first process. It is in the snapshot, asleep, until `Guest.wake` speaks to it.

Then it calls `main(channel)` of the guest's program, with the descriptor of the one channel to the host.
The program is root and process 1, has /dev, /proc and /sys, and mounts the 9p `SHARES` itself.
"""

import ctypes
import fcntl
import importlib
import os
import struct
import sys
import time

SHARES = ("cached", "live")  # the same folder, so that it can be mounted in two ways
BOOTED = "windtunnel: booted"  # on the console
KNOCK = b"?"
GREETING = struct.Struct("q64s")  # the time in nanoseconds, and random bytes
MODULES = "/modules"
RNDADDENTROPY, RNDRESEEDCRNG = 0x40085203, 0x5207
SYS_INIT_MODULE = 175
PORT_SECONDS = 60
SETTINGS = {
    # Too much is granted, and using it ends the guest: so no want of memory is taken for the agent's error.
    "vm/overcommit_memory": "1",
    "vm/panic_on_oom": "1",
}


def _check(result: int, what: str) -> None:
    if result:
        sys.exit(f"cannot {what}: {os.strerror(ctypes.get_errno())}")


def _set_up() -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    for kind, place in ((b"devtmpfs", b"/dev"), (b"proc", b"/proc"), (b"sysfs", b"/sys")):
        os.makedirs(place, exist_ok=True)
        _check(libc.mount(kind, place, kind, 0, None), f"mount {kind.decode()}")
    for name in sorted(os.listdir(MODULES)):
        with open(path := f"{MODULES}/{name}", "rb") as file:
            module = file.read()
        _check(libc.syscall(SYS_INIT_MODULE, module, ctypes.c_size_t(len(module)), b""), "load a module")
        os.unlink(path)
    with open("/proc/filesystems", "rb") as file:
        if b"9p" not in file.read().split():
            sys.exit("the kernel lacks the module 9p: build it in, or put its modules in /lib/modules")
    for name, value in SETTINGS.items():
        with open(f"/proc/sys/{name}", "wb") as setting:
            setting.write(value.encode())


def _open_channel() -> int:
    deadline = time.monotonic() + PORT_SECONDS
    while time.monotonic() < deadline:
        for name in os.listdir("/dev"):
            if name.startswith("vport"):
                return os.open(f"/dev/{name}", os.O_RDWR)
        time.sleep(0.01)
    sys.exit("the kernel lacks the module virtio_mmio or virtio_console")


def _read(channel: int, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := os.read(channel, size - len(data))):  # the host's end is not open yet
            time.sleep(0.005)
        data += more
    return data


def _wake(channel: int) -> None:
    """The knock comes first because a restore takes a while, by which a time sent with it would be old."""
    os.write(channel, _read(channel, len(KNOCK)))
    now, seed = GREETING.unpack(_read(channel, GREETING.size))
    time.clock_settime_ns(time.CLOCK_REALTIME, now)
    with open("/dev/urandom", "wb") as pool:
        fcntl.ioctl(pool, RNDADDENTROPY, struct.pack("ii", 8 * len(seed), len(seed)) + seed)
        fcntl.ioctl(pool, RNDRESEEDCRNG)
    os.write(channel, KNOCK)


def main(program: str) -> None:
    _set_up()
    run = importlib.import_module(program).main
    channel = _open_channel()
    print(BOOTED, flush=True)
    _wake(channel)
    run(channel)
