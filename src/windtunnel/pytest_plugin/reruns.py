"""A test as the subject of an experiment: run again and again, each time with fresh function fixtures."""

import os
import shlex
import traceback
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import cast

import pytest
from _pytest.runner import runtestprotocol

from windtunnel.core.call import Ending, Problem
from windtunnel.core.wording import excerpt
from windtunnel.experiments.experiment import ShouldStop
from windtunnel.experiments.function import describe_assertion, observed
from windtunnel.pytest_plugin.worlds import RERUN, Rerun
from windtunnel.world.assembly import Assembly


@dataclass(frozen=True)
class Test:
    item: pytest.Item

    def run(self, world: Assembly, should_stop: ShouldStop) -> None:
        @contextmanager
        def around_the_body() -> Iterator[None]:
            fixtures = getattr(self.item, "fixturenames", ())
            reads_its_output = any(name.startswith(("capsys", "capfd", "capteesys")) for name in fixtures)
            with observed(should_stop, echo=reads_its_output) as ending:
                try:
                    yield
                except (AssertionError, pytest.fail.Exception) as error:
                    if not self._is_the_tests_own(error):
                        raise
                    ending.check = describe_assertion(error)
                except pytest.skip.Exception:
                    ending.exit_status = 1
            world.end(ending)

        item = self.item
        item.stash[RERUN] = Rerun(world, around_the_body)
        sections, properties = list(item._report_sections), list(item.user_properties)
        try:
            # With its parent as the next item, only the test's own fixtures are torn down.
            reports = runtestprotocol(item, log=False, nextitem=cast(pytest.Item, item.parent))
        finally:
            del item.stash[RERUN]
            item._report_sections[:], item.user_properties[:] = sections, properties
            if vars(item).pop("_instance", None) is not None:  # a method gets a fresh `self`
                vars(item)["_obj"] = None
        if world.trace.ending is None:
            world.path.report(Problem(code="fixture-failed", message=_why_it_did_not_start(reports[0])))
            world.end(Ending(exit_status=1, output="", errors=reports[0].longreprtext))

    def _is_the_tests_own(self, error: BaseException) -> bool:
        """An `assert` inside the agent is the agent's way of failing, and no check of ours."""
        if not isinstance(error, AssertionError):
            return True
        frame, _ = list(traceback.walk_tb(error.__traceback__))[-1]
        names = frame.f_globals
        in_a_test_module = "@pytest_ar" in names or names.get("__file__") == str(self.item.path)
        return in_a_test_module or names.get("__name__", "").startswith(("windtunnel.", "unittest."))

    def repeatedly(self) -> AbstractContextManager[object]:
        return nullcontext()

    def replay(self, faults: Sequence[str], *, compare: bool = False, seed: int | None = None) -> str:
        options = [f"--windtunnel-fault={fault}" for fault in faults]
        options += [f"--windtunnel-seed={seed}"] * (seed is not None)
        file = os.path.relpath(self.item.path, self.item.config.invocation_params.dir)
        return shlex.join(["pytest", f"{file}::{self.item.nodeid.partition('::')[2]}", *options])


def _why_it_did_not_start(setup: pytest.TestReport) -> str:
    if isinstance(setup.longrepr, tuple):  # a skip: its file, line and reason
        return f"the test was not run. {setup.longrepr[2]}"
    crash = getattr(setup.longrepr, "reprcrash", None)
    return f"a fixture of the test raised {excerpt(crash.message if crash else setup.longreprtext, 200)}"


def needs_a_world(item: pytest.Item) -> None:
    """A marked test runs in a world even if it does not ask for the fixture."""
    names = getattr(item, "fixturenames", [])
    if "world" not in names:
        names.append("world")
