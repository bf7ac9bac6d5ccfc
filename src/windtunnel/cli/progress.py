"""A hunt as it goes: its baseline, each finding once it is confirmed, and how long the rest may take."""

import time
from collections.abc import Callable

import click

from windtunnel.cli.console import ProgressLine, paint, say_how_it_is_confined
from windtunnel.core.wording import count
from windtunnel.experiments.results import Finding, HuntResult
from windtunnel.reports.terminal import baseline_report, found_line

BAR_WIDTH = 20
LEAST_PLANS = 2  # before their pace says anything


class HuntProgress:
    def __init__(
        self,
        is_accepted: Callable[[Finding, HuntResult], bool],
        budget: int | None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.line = ProgressLine()
        self.has_shown_baseline = False
        self.warned = 0  # how many of the notes were shown with it
        self._is_accepted, self._budget, self._clock = is_accepted, budget, clock
        self._start = 0.0
        self._done = self._waiting = 0  # plans
        self._new: dict[Finding, bool] = {}

    def __call__(self, result: HuntResult, waiting: int) -> None:
        if not self.has_shown_baseline:
            self.has_shown_baseline, self._start = True, self._clock()
            self.warned = len(result.notes)
            say_how_it_is_confined()
            click.echo(f"{baseline_report(result, paint)}\n")
        self._done += max(0, self._waiting - max(0, waiting))
        self._waiting = max(0, waiting)
        for finding in () if result.stopped else result.findings:
            if finding.confirmed and finding not in self._new:
                self._new[finding] = not self._is_accepted(finding, result)
                if self._new[finding]:
                    self.line.say(found_line(finding, paint))
        if waiting > 0:
            self._show(result)

    def _show(self, result: HuntResult) -> None:
        share = self._done / (self._done + self._waiting)
        share = max(share, result.runs / self._budget) if self._budget and not result.tools else share
        unit = "tool" if result.tools else "fault"
        parts = [f"{count(result.runs, 'run')} done", f"{count(self._waiting, unit)} to go"]
        if self._done >= LEAST_PLANS:
            parts.append(f"about {_duration((self._clock() - self._start) * (1 - share) / share)} left")
        parts.append(count(sum(self._new.get(each, False) for each in result.findings), "finding"))
        filled = int(share * BAR_WIDTH)
        bar = f"[{'#' * filled}{'-' * (BAR_WIDTH - filled)}]" if self.line.rewrites else "Hunting:"
        self.line.show(f"{bar} {', '.join(parts)}")


def _duration(seconds: float) -> str:
    return f"{max(1, round(seconds))} s" if seconds < 100 else f"{round(seconds / 60)} min"
