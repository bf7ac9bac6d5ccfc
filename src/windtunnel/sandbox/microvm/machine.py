"""The virtual machine that this host can give: QEMU, a kernel and limits, and the commands that start it.

machine = find()                     # once for a job. It can be pickled
folder = machine.snapshot(PROGRAM)   # for each run: it boots only if none is cached
command = machine.restore_command(folder, shared)
with Guest(command) as guest:        # wherever `folder` and `machine.files()` can be read
    guest.wake()                     # now PROGRAM.main(channel) runs, and guest.channel leads to it
"""

import ctypes
import fcntl
import mmap
import os
import platform
import re
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from windtunnel.core.errors import UsageError
from windtunnel.core.wording import last_words
from windtunnel.sandbox.microvm import initramfs, kernel, snapshots
from windtunnel.sandbox.microvm.first import SHARES
from windtunnel.sandbox.microvm.guest import NoAnswer
from windtunnel.sandbox.microvm.kernel import Kernel
from windtunnel.sandbox.microvm.limits import LEAST_MEMORY, MOST_MEMORY, Limits, Size

QEMU = "qemu-system-x86_64"
INSTALL = "Install it: apt install qemu-system-x86, dnf install qemu-system-x86-core, or pacman -S qemu-base."
OLDEST = (6, 2)
KVM = "/dev/kvm"
SWITCH = "WINDTUNNEL_KVM"
PROCESSORS = Path("/proc/cpuinfo")
KVM_CREATE_VM = 0xAE01
# All that differs between the two. Five levels of page tables and `rep movsb` are slow to emulate.
WITH_KVM = ("-accel", "kvm", "-cpu", "host")
EMULATED = ("-accel", "tcg", "-cpu", "max,la57=off,erms=off")
KERNEL_ARGUMENTS = (
    "console=ttyS0 quiet panic=-1 reboot=t tsc=reliable no_timer_check mitigations=off cryptomgr.notests "
    "init_on_alloc=0 init_on_free=0"
)


@dataclass(frozen=True)
class Machine:
    qemu: str
    version: str
    kernel: Kernel
    limits: Limits
    why_emulated: str  # empty with KVM

    def __str__(self) -> str:
        how = "emulated" if self.why_emulated else "with KVM"
        return f"a microVM (QEMU {self.version}, {how}, Linux {self.kernel.version})"

    @property
    def slowness(self) -> str:
        """A line for the user. Empty with KVM."""
        return self.why_emulated and (
            f"{self.why_emulated}, so the microVM is emulated, and the agent runs 10 to 100 times slower."
        )

    def files(self) -> list[Path]:
        """What QEMU reads, beside the system's own folders and the snapshot's. KVM is a device."""
        prefix = Path(self.qemu).parents[1]
        return [Path(self.qemu), *(prefix / each for each in ("lib", "share/qemu", "share/seabios"))]

    def snapshot(self, program: str) -> Path:
        """The folder of a guest that has imported the module `program`. See first.py for what that does."""
        words = [*self._command(Path(), Path()), initramfs.digest_for(program), program, _host()]
        files = (Path(self.qemu), self.kernel.image, *self.kernel.drivers)
        key = b"\0".join([*map(os.fsencode, words), *map(initramfs.stamp, files)])
        return snapshots.cached(key, lambda folder: self._boot(program, folder))

    def _boot(self, program: str, folder: Path) -> None:
        shutil.copyfile(self.kernel.image, folder / "kernel")
        (folder / "initramfs").write_bytes(initramfs.build(program, self.kernel.modules()))
        (empty := folder / "empty").mkdir()
        try:
            snapshots.save(self.boot_command(folder, empty), folder / "state")
        except NoAnswer as error:
            emulate = "" if self.why_emulated else f", or emulation with {SWITCH}=0"
            raise UsageError(
                f"{error}\nIts kernel is {self.kernel.image}. Try another with --kernel FILE{emulate}."
            ) from None

    def boot_command(self, folder: Path, shared: Path) -> list[str]:
        return self._command(folder, shared, f"tsc_early_khz={_tsc_khz()}")

    def restore_command(self, folder: Path, shared: Path) -> list[str]:
        """The guest may do below `shared` all that QEMU may, so that must not hold QEMU's own /proc."""
        return [*self._command(folder, shared), "-incoming", snapshots.source(folder / "state")]

    def _command(self, folder: Path, shared: Path, arguments: str = "") -> list[str]:
        """Guest adds the channel's end. The console is standard output."""
        files = f"local,path={str(shared).replace(',', ',,')},security_model=none,multidevs=remap"
        return [
            *(self.qemu, *(EMULATED if self.why_emulated else WITH_KVM)),
            *("-M", "microvm,rtc=on", "-m", f"{self.limits.memory >> 20}M"),
            *("-nodefaults", "-no-user-config", "-nic", "none", "-display", "none", "-no-reboot"),
            *("-kernel", str(folder / "kernel"), "-initrd", str(folder / "initramfs")),
            *("-append", f"{KERNEL_ARGUMENTS} {arguments} {initramfs.ARGUMENTS}", "-serial", "stdio"),
            *("-device", "virtio-serial-device,max_ports=2", "-device", "virtserialport,chardev=channel"),
            *(word for tag in SHARES for word in ("-fsdev", f"{files},id={tag}")),
            *(
                word
                for tag in SHARES
                for word in ("-device", f"virtio-9p-device,fsdev={tag},mount_tag={tag}")
            ),
        ]


def find(limits: Limits | None = None, named_kernel: Path | None = None) -> Machine:
    """Raises UsageError, with the remedy. Whether it boots shows only at its first snapshot."""
    limits = limits or Limits()
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise UsageError("a microVM needs Linux on x86-64. Use --sandbox bwrap or container.")
    if not LEAST_MEMORY <= limits.memory <= MOST_MEMORY:
        raise UsageError(f"--memory must be from {Size(LEAST_MEMORY)} to {Size(MOST_MEMORY)}.")
    if (qemu := shutil.which(QEMU)) is None:
        raise UsageError(f"a microVM needs QEMU, and {QEMU} is not on PATH. {INSTALL}")
    return Machine(os.path.realpath(qemu), _version_of(qemu), kernel.find(named_kernel), limits, _no_kvm())


def _version_of(qemu: str) -> str:
    try:
        said = subprocess.run(
            [qemu, "-version"], capture_output=True, text=True, errors="replace", timeout=60
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UsageError(f"cannot run {qemu} ({error}). {INSTALL}") from None
    if (found := re.search(r"version (\d+(?:\.\d+)+)", said.stdout)) is None:
        raise UsageError(f"{qemu} does not give its version ({last_words(said.stderr)}). {INSTALL}")
    if tuple(map(int, found[1].split("."))) < OLDEST:
        raise UsageError(f"QEMU {found[1]} is too old. Install {'.'.join(map(str, OLDEST))} or later.")
    return found[1]


def _no_kvm() -> str:
    if os.environ.get(SWITCH) == "0":
        return f"{SWITCH} is 0"
    # Some virtual machines have the device without these, and a guest on it hangs.
    if not re.search(r"^flags\b.*\b(vmx|svm)\b", PROCESSORS.read_text(), re.MULTILINE):
        return "this processor offers no virtualization for KVM"
    try:
        with open(KVM, "r+b", buffering=0) as device:
            os.close(fcntl.ioctl(device, KVM_CREATE_VM))
    except FileNotFoundError:
        return f"there is no {KVM}"
    except PermissionError:
        return f"you may not use {KVM} (join its group: sudo usermod -aG kvm $USER)"
    except OSError as error:
        return f"{KVM} does not work ({error.strerror})"
    return ""


@cache
def _host() -> str:
    """A snapshot holds this processor's features and the rate of its counter, so it lasts until a reboot."""
    return Path("/proc/sys/kernel/random/boot_id").read_text()


def _tsc_khz() -> int:
    """The rate of the processor's counter, which Linux tells only root.

    An emulated guest reads that same counter, and on a busy host it fails to time it, and hangs.
    """
    with mmap.mmap(-1, mmap.PAGESIZE, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC) as page:
        page.write(bytes.fromhex("0f31 48c1e220 4809d0 c3"))  # rdtsc; shl rdx, 32; or rax, rdx; ret
        counter = ctypes.CFUNCTYPE(ctypes.c_uint64)(ctypes.addressof(ctypes.c_char.from_buffer(page)))

        def reading() -> tuple[int, int]:
            """Of several, the one that was least interrupted."""
            tries = [(time.monotonic_ns(), counter(), time.monotonic_ns()) for _ in range(20)]
            return min(tries, key=lambda each: each[2] - each[0])[:2]

        began, first = reading()
        time.sleep(0.05)
        ended, last = reading()
    return (last - first) * 1_000_000 // (ended - began)
