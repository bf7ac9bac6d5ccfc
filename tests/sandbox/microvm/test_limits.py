import os
import time
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from windtunnel.sandbox.microvm.limits import DiskWatch, parse_size

MEGABYTE = bytes(range(256)) * 4096


@pytest.mark.parametrize(
    ("text", "size", "printed"),
    [
        ("512M", 512 << 20, "512M"),
        ("1.5g", 1536 << 20, "1536M"),
        ("2 GiB", 2 << 30, "2G"),
        (".1K", 1024, "1K"),
    ],
)
def test_sizes(text, size, printed):
    assert (parse_size(text), str(parse_size(text))) == (size, printed)


@pytest.mark.parametrize("text", ["", "512", "G", "0M", "-1G", "1e9M", "infG", "1.2.3G", "9" * 400 + "G"])
def test_what_is_no_size(text):
    with pytest.raises(ValueError, match="as in 512M"):
        parse_size(text)


@settings(derandomize=True, max_examples=100, database=None, deadline=None)
@given(st.integers(1, 10**7), st.sampled_from("KMGT"))
def test_a_size_prints_as_it_can_be_typed(hundredths, unit):
    assert parse_size(str(size := parse_size(f"{hundredths / 100}{unit}"))) == size


@pytest.fixture
def watch(tmp_path):
    """This process stands for QEMU."""
    (tmp_path / "old").write_bytes(MEGABYTE * 4)
    time.sleep(0.05)
    return DiskWatch(os.getpid(), [str(tmp_path), str(tmp_path / "inner")], 3 << 20)


def test_new_files_count_together_and_once(watch, tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/a").write_bytes(MEGABYTE * 2)
    assert not watch.is_exhausted()
    (tmp_path / "b").write_bytes(MEGABYTE * 2)
    assert watch.is_exhausted()


def test_space_that_is_freed_can_be_used_again(watch, tmp_path):
    for _ in range(5):
        (tmp_path / "a").write_bytes(MEGABYTE)
        assert not watch.is_exhausted()


def test_a_deleted_file_counts_while_it_is_open(watch, tmp_path):
    with open(tmp_path / "a", "wb", buffering=0) as file:
        os.unlink(file.name)
        file.write(MEGABYTE * 4)
        assert watch.is_exhausted()


def test_a_small_file_counts_for_a_block(tmp_path):
    watch = DiskWatch(os.getpid(), [str(tmp_path)], 100 << 10)
    for number in range(30):
        (tmp_path / str(number)).write_bytes(b".")
    assert watch.is_exhausted()


def test_what_cannot_be_written_is_not_searched(watch, tmp_path, monkeypatch):
    """The guest writes on meanwhile, and software below its home would take seconds."""
    (software := tmp_path / "software").mkdir()
    (software / "a").write_bytes(MEGABYTE * 4)
    monkeypatch.setattr(os, "statvfs", lambda path: Mock(f_flag=os.ST_RDONLY * (path == str(software))))
    assert not watch.is_exhausted()
