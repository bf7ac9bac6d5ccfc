import gzip
import lzma
import subprocess

import pytest

from windtunnel.core.errors import UsageError
from windtunnel.sandbox.microvm import kernel

DEPENDS = {
    "9p": "9pnet,fs-cache",
    "9pnet": "",
    "fs_cache": "",
    "9pnet_virtio": "virtio,9pnet",
    "virtio": "",
    "virtio_mmio": "virtio",
    "virtio_console": "virtio",
    "unused": "",
}
PACKERS = {
    "": bytes,
    ".gz": gzip.compress,
    ".xz": lzma.compress,
    ".zst": lambda data: subprocess.run(["zstd"], input=data, capture_output=True, check=True).stdout,
}


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(kernel, "ROOT", tmp_path / "root")
    return tmp_path / "root"


def install(root, version, *, image=None, ending="", built_in=(), without=()):
    folder = root / "lib/modules" / version
    (folder / "kernel/drivers").mkdir(parents=True)
    (folder / "modules.builtin").write_text("".join(f"kernel/{name}.ko\n" for name in built_in))
    for name in DEPENDS.keys() - {*built_in, *without}:
        content = f"{name}\0depends={DEPENDS[name]}\0".encode()
        (folder / f"kernel/drivers/{name}.ko{ending}").write_bytes(PACKERS[ending](content))
    image = root / (image or f"boot/vmlinuz-{version}")
    image.parent.mkdir(exist_ok=True)
    header = bytes(0x202) + b"HdrS" + bytes(8) + (0x100).to_bytes(2, "little")
    image.write_bytes(header.ljust(0x300, b"\0") + f"{version} (builder) #1".encode())
    return image


def names(found):
    return [module.partition(b"\0")[0].decode() for module in found.modules()]


@pytest.mark.parametrize("ending", PACKERS)
def test_modules_are_unpacked_and_follow_those_that_they_need(root, ending, program):
    if ending == ".zst":
        program("zstd")
    install(root, "6.1.0-9-amd64", ending=ending)
    order = ["virtio", "virtio_mmio", "virtio_console", "9pnet", "9pnet_virtio", "fs_cache", "9p"]
    assert names(kernel.find()) == order


def test_what_is_built_in_is_not_loaded(root):
    install(root, "6.8.0", built_in=["virtio_mmio", "virtio-console", "9p"], without=["virtio_console"])
    assert names(kernel.find()) == ["virtio", "9pnet", "9pnet_virtio"]


def test_the_newest_that_will_do_is_chosen(root):
    install(root, "6.9.0")
    wanted = install(root, "6.10.0", image="lib/modules/6.10.0/vmlinuz")
    install(root, "6.12.0-cloud", without=["9p"])
    install(root, "6.2.0", image="boot/vmlinuz-7-is-only-a-name")
    assert kernel.find().image == wanted


def test_a_named_kernel_has_its_modules_beside_it_or_none(root, tmp_path):
    assert "9p" in names(kernel.find(install(tmp_path / "unpacked", "6.1.0")))
    (own := tmp_path / "vmlinux").write_bytes(b"\x7fELF" + bytes(1 << 18) + b"Linux version 6.6.1+ (me)")
    assert (kernel.find(own).version, kernel.find(own).modules()) == ("6.6.1+", [])


def test_no_kernel_gets_the_remedy(root):
    with pytest.raises(UsageError, match="apt install linux-image"):
        kernel.find()


@pytest.mark.parametrize("module", ["9p", "virtio"])
def test_a_missing_module_is_named(root, module):
    install(root, "6.1.0", without=[module])
    with pytest.raises(UsageError, match=f"lacks the module {module},.*apt install"):
        kernel.find().modules()


def test_a_damaged_module_is_named(root):
    install(root, "6.1.0", ending=".xz")
    (root / "lib/modules/6.1.0/kernel/drivers/9p.ko.xz").write_text("damaged")
    with pytest.raises(UsageError, match=r"cannot unpack the module .*9p\.ko\.xz"):
        kernel.find().modules()


@pytest.mark.parametrize("content", [b"", b"text", b"\x7fELF a program", bytes(0x202) + b"HdrS"])
def test_another_file_is_no_kernel(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(UsageError, match="is not a Linux kernel"):
        kernel.find(tmp_path / "file")
