import os
import pty
import sys
from itertools import count
from types import SimpleNamespace

import pytest

from windtunnel.cli.progress import HuntProgress


@pytest.mark.parametrize(("ci", "start"), [("", "\r\x1b[K[##########----------]"), ("true", "Hunting:")])
def test_a_terminal_gets_a_bar_with_the_time_left_and_ci_plain_lines(monkeypatch, ci, start):
    ours, theirs = pty.openpty()
    with (
        open(ours, "rb", buffering=0) as screen,
        open(theirs, "w") as terminal,
        monkeypatch.context() as patch,
    ):
        patch.setenv("CI", ci)
        patch.setenv("TERM", "xterm")
        patch.setattr(sys, "stderr", terminal)
        patch.setattr("windtunnel.cli.console.QUIET_SECONDS", -1)
        progress = HuntProgress(lambda *_: False, None, count(30, 30).__next__)
        progress.has_shown_baseline = True
        for waiting in (8, 4):
            progress(SimpleNamespace(stopped=None, findings=[], tools=[], runs=8 - waiting), waiting)
        os.write(theirs, b"$")
        shown = b""
        while not shown.endswith(b"$"):
            shown += screen.read(1000)
    assert f"{start} 4 runs done, 4 faults to go, about 30 s left, 0 findings" in shown.decode()
    assert (b"\x1b" in shown) == (not ci)
