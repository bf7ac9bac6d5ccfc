"""Each test's world: making it, and checking it when the test's body has run."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pytest

from windtunnel.agents.confinement import confined
from windtunnel.agents.sqlite_copies import sqlite_copies
from windtunnel.core.errors import UsageError, suggest
from windtunnel.faults.spec import Fault
from windtunnel.world.assembly import Assembly
from windtunnel.world.file import DEFAULT_NAME
from windtunnel.world.options import WorldOptions
from windtunnel.world.specs import specs_in
from windtunnel.world.world import WORLD_KEYWORDS, World, conclude, several_paths, world_options


@dataclass(frozen=True)
class Rerun:
    """One of the many runs of a test that a hunt makes, out of pytest's sight."""

    assembly: Assembly
    around_the_body: Callable[[], AbstractContextManager[object]]


RERUN = pytest.StashKey[Rerun]()
ASSEMBLY = pytest.StashKey[Assembly]()
# Why the reruns fail the test. It is raised from the test's ordinary run, which follows them.
FAILURE = pytest.StashKey[str]()


def marker_options(item: pytest.Item, name: str, known: list[str], positional: str) -> dict[str, Any]:
    marker = item.get_closest_marker(name)
    options = dict(zip([positional], marker.args, strict=False), **marker.kwargs) if marker else {}
    for option in options:
        if option not in known:
            advice = "Give it to @pytest.mark.world." if option in WORLD_KEYWORDS else suggest(option, known)
            if option == "deliver":
                advice = 'Deliver in the test: windtunnel.deliver(world, app, "POST /hooks ...").'
            raise UsageError(f"@pytest.mark.{name} has no option {option!r}. {advice}")
    return options


def options_for(item: pytest.Item) -> WorldOptions:
    options = marker_options(item, "world", WORLD_KEYWORDS, "file")
    if (hunt := item.get_closest_marker("hunt")) and "model" in hunt.kwargs:
        options["model"] = hunt.kwargs["model"]
    if options.get("model_cache"):
        options["model_cache"] = item.path.parent / options["model_cache"]
    if options.get("file"):
        options["file"] = item.path.parent / options["file"]
    elif "file" not in options:
        folders = (folder for folder in item.path.parents if folder.is_relative_to(item.config.rootpath))
        options["file"] = next(
            (each / DEFAULT_NAME for each in folders if (each / DEFAULT_NAME).is_file()), None
        )
    if (seed := item.config.getoption("windtunnel_seed")) is not None:
        options["seed"] = seed
    if specs := options.get("spec"):
        options["spec"] = specs_in(specs, item.path.parent)
    if cassettes := options.get("cassette"):
        options["cassette"] = [item.path.parent / each for each in several_paths(cassettes)]
    if item.get_closest_marker("cassette"):
        from windtunnel.pytest_plugin.cassettes import cassette_options

        given = marker_options(item, "cassette", ["file", "live", "ignore_fields", "latency"], "file")
        options = cassette_options(item, given, options)
    return replace(world_options(**options), job=item)  # a hunt goes on into the ordinary run


def faults_given(item: pytest.Item) -> tuple[Fault, ...]:
    return tuple(map(Fault.parse, item.config.getoption("windtunnel_fault")))


@contextmanager
def world_for(item: pytest.Item) -> Iterator[World]:
    if rerun := item.stash.get(RERUN, None):
        assembly = rerun.assembly
    else:
        try:
            options = options_for(item)
            if item.get_closest_marker("hunt") and not options.record:
                options = replace(options, repeated=True)  # the run after a hunt does not do what it refused
            assembly = Assembly(options)
            if assembly.databases:
                assembly.databases.prepare(None)
            if not item.get_closest_marker("hunt"):
                assembly.inject(*faults_given(item))
        except UsageError as error:
            raise pytest.fail.Exception(f"windtunnel: {error}", pytrace=False) from None
    item.stash[ASSEMBLY] = assembly
    try:
        with World._around(assembly) as world:
            try:
                yield world
            finally:
                assembly.path.closed = True  # if the body never ran, pytest has already said why
    finally:
        del item.stash[ASSEMBLY]


@contextmanager
def around_the_test(item: pytest.Item) -> Iterator[None]:
    __tracebackhide__ = True
    assembly = item.stash.get(ASSEMBLY, None)
    if rerun := item.stash.get(RERUN, None):
        with rerun.around_the_body():
            yield
        return
    if assembly is None:  # a `world` fixture of the user's own
        yield
    else:
        try:
            try:
                with sqlite_copies(assembly) as databases, confined(assembly, databases):
                    yield
            except BaseException as error:
                conclude(assembly, error)
                raise
            conclude(assembly, None)
        except BaseException:
            item.add_report_section("call", "windtunnel trace", str(assembly.trace))
            if failure := item.stash.get(FAILURE, None):
                item.add_report_section("call", "windtunnel hunt", failure)
            raise
    if failure := item.stash.get(FAILURE, None):
        pytest.fail(failure, pytrace=False)


def end_a_rerun_at_its_subtest(item: pytest.Item, error: BaseException) -> None:
    """Left alone, a failed subtest goes straight to the session's report, and its run counts as passed."""
    rerun = item.stash.get(RERUN, None)
    if rerun and rerun.assembly.trace.ending is None and isinstance(error, Exception | pytest.fail.Exception):
        raise error
