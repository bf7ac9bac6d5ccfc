"""Finding a Linux kernel for the guest, and the modules of it that the guest needs."""

import gzip
import lzma
import os
import re
import subprocess
import zlib
from dataclasses import dataclass
from pathlib import Path

from windtunnel.core.errors import UsageError

ROOT = Path("/")
INSTALL = (
    "Install one (apt install linux-image-amd64, dnf install kernel, or pacman -S linux), or name one with "
    "--kernel FILE."
)
# Each is loaded after those that it says it depends on.
DRIVERS = ("virtio_mmio", "virtio_console", "9pnet_virtio", "9p")
MAX_KERNEL_BYTES = 1 << 30
_DEPENDS = re.compile(rb"\0depends=([\w,-]*)\0")
_BANNER = re.compile(rb"Linux version (\d[\w.+~-]+) ")


@dataclass(frozen=True)
class Kernel:
    image: Path
    version: str
    drivers: tuple[Path, ...] = ()  # those of DRIVERS that are not built in
    folder: Path | None = None  # of its modules

    def modules(self) -> list[bytes]:
        """Unpacked, in the order to load them."""
        files = _module_files(self.folder) if self.folder else {}
        loaded: dict[Path, bytes] = {}

        def load(file: Path) -> None:
            if file not in loaded:
                found = _DEPENDS.search(content := _unpacked(file))
                for name in filter(None, found[1].decode().split(",")) if found else ():
                    load(files.get(_name_of(name)) or _missing(self.image, name, self.folder))
                loaded[file] = content

        for driver in self.drivers:
            load(driver)
        return list(loaded.values())


def find(named: Path | None = None) -> Kernel:
    """The one that is named, or else the newest installed one that will do."""
    if named is not None:
        return _examine(named.absolute(), is_named=True)
    images = [*ROOT.glob("boot/vmlinuz-*"), *ROOT.glob("lib/modules/*/vmlinuz")]
    usable, refusals = [], []
    for image in sorted(images, reverse=True):
        try:
            usable.append(_examine(image, is_named=False))
        except UsageError as error:
            refusals.append(error)
    if usable:
        return max(usable, key=lambda each: [*map(int, re.findall(r"\d+", each.version))])
    raise refusals[0] if refusals else UsageError(f"a microVM needs a kernel, and /boot has none. {INSTALL}")


def _examine(image: Path, *, is_named: bool) -> Kernel:
    version = _version_of(image)
    # The first two are where a package has them that was only unpacked.
    roots = (image.parent.parent, image.parent.parent / "usr", ROOT)
    places = [image.parent, *(root / "lib/modules" / version for root in roots)]
    folder = next((each for each in places if os.path.isfile(each / "modules.builtin")), None)
    if folder is None:
        if is_named:  # it may have all built in. If not, the guest says what it lacks
            return Kernel(image, version)
        raise UsageError(f"the kernel {image} has no modules in /lib/modules/{version}. {INSTALL}")
    built_in = set(map(_name_of, (folder / "modules.builtin").read_text(errors="replace").split()))
    files = _module_files(folder)
    drivers = [files.get(name) or _missing(image, name, folder) for name in DRIVERS if name not in built_in]
    return Kernel(image, version, tuple(drivers), folder)


def _version_of(image: Path) -> str:
    start = b""
    try:
        if os.stat(image).st_size in range(1, MAX_KERNEL_BYTES):  # a pipe or a device has no size
            with image.open("rb") as file:
                start = file.read(1 << 17)
                start += file.read() if start.startswith(b"\x7fELF") else b""
    except PermissionError:
        raise UsageError(
            f"cannot read the kernel {image}. Allow that (sudo chmod a+r {image}), or name a copy with "
            "--kernel FILE."
        ) from None
    except OSError as error:
        raise UsageError(f"cannot read the kernel {image}: {error.strerror}. {INSTALL}") from None
    if start[0x202:0x206] == b"HdrS":  # the x86 boot protocol, whose header points at the version
        place = int.from_bytes(start[0x20E:0x210], "little") + 0x200
        found = re.match(rb"\d[\w.+~-]+", start[place:])
        if found:
            return found[0].decode()
    elif start.startswith(b"\x7fELF") and (found := _BANNER.search(start)):
        return found[1].decode()
    raise UsageError(f"{image} is not a Linux kernel for x86-64. Name a vmlinuz or a vmlinux with --kernel.")


def _name_of(file: str) -> str:
    return os.path.basename(file).partition(".")[0].replace("-", "_")


def _module_files(folder: Path) -> dict[str, Path]:
    """Not from modules.dep, which a package lacks until it is installed."""
    walk = os.walk(folder / "kernel")
    return {_name_of(name): Path(place, name) for place, _, names in walk for name in names if ".ko" in name}


def _missing(image: Path, name: str, folder: Path | None) -> Path:
    raise UsageError(
        f"the kernel {image} lacks the module {name}, which is neither built in nor in {folder}. A cloud "
        f"kernel often does, and the generic one has it. {INSTALL}"
    )


def _unpacked(file: Path) -> bytes:
    try:
        content = file.read_bytes()
        if file.suffix == ".zst":
            return subprocess.run(["zstd", "-dc"], input=content, capture_output=True, check=True).stdout
        if file.suffix == ".xz":
            return lzma.decompress(content)
        return gzip.decompress(content) if file.suffix == ".gz" else content
    except (OSError, EOFError, lzma.LZMAError, zlib.error, subprocess.CalledProcessError) as error:
        if isinstance(error, FileNotFoundError) and error.filename == "zstd":
            raise UsageError(f"the module {file} needs zstd to unpack it: apt install zstd") from None
        raise UsageError(f"cannot unpack the module {file} ({error}). Install its kernel again.") from None
