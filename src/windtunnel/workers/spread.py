"""Where runs are made: in this process, in local worker processes, or on any Executor."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import LifoQueue
from threading import Event
from typing import Any, Self

from windtunnel.core.errors import UsageError
from windtunnel.sandbox.recipe import Recipe
from windtunnel.workers.children import CAN_FORK, SECONDS_TO_LEAVE, Child, Job, WorkerLost

TRIES = 3  # of a task whose worker is lost
MOST_JOBS = 512
LOST = f"the process that made this run died, {TRIES} times over. Does the agent crash its interpreter?"
ABANDONED = (
    "the executor gave our runs up: its scheduler, or every one of its workers, has gone. "
    "With --resume FILE, a job goes on from where it stopped."
)


@dataclass(frozen=True)
class Spread:
    """How the runs are carried out. None of it changes their results."""

    jobs: int | None = None  # None: one, or all that the executor has
    executor: Executor | None = None
    scheduler: str | None = None
    resume: Path | None = None
    fresh: bool = False  # no run of a command is forked from a template
    recipe: Recipe | None = None  # for that template, if an earlier run has shown it

    def __post_init__(self) -> None:
        if self.jobs is not None and not (isinstance(self.jobs, int) and 1 <= self.jobs <= MOST_JOBS):
            raise UsageError(f"jobs must be a whole number from 1 to {MOST_JOBS}, not {self.jobs!r}.")
        if self.executor is not None and not callable(getattr(self.executor, "submit", None)):
            raise UsageError(f"executor must be a concurrent.futures.Executor, not {self.executor!r}.")
        if self.executor is not None and self.scheduler is not None:
            raise UsageError("give an executor or a scheduler, not both.")

    @property
    def is_remote(self) -> bool:
        """Whether runs may be made on other machines."""
        return self.executor is not None or self.scheduler is not None


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Batch:
    tasks: Sequence[Any]
    future: Future[list[Any]] | None  # None: it is done in this process, when its results are asked for


class Workers:
    def __init__(self, job: Job, spread: Spread) -> None:
        self.jobs = spread.jobs or 1
        self.lost = 0  # workers that died under us
        self._job = job
        self._spread = spread
        self._stack = ExitStack()
        self._executor: Executor | None = None
        self._work: Callable[[Sequence[Any]], list[Any]]  # what the executor is given
        self._unfinished: set[Future[list[Any]]] = set()

    def __enter__(self) -> Self:
        """Finds what is wrong with the workers before any run."""
        with ExitStack() as stack:
            self._stack = stack
            self._start(self._spread)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        for future in list(self._unfinished):
            future.cancel()
        self._stack.close()

    def _start(self, spread: Spread) -> None:
        executor = spread.executor
        if spread.scheduler is not None or hasattr(executor, "get_executor"):  # the latter is a Dask Client
            from windtunnel.workers.cluster import Cluster, dask_cluster

            joined = Cluster(executor) if spread.scheduler is None else dask_cluster(spread.scheduler)
            executor = self._stack.enter_context(joined)
            self.jobs = spread.jobs or executor.threads
        elif executor is not None:
            self.jobs = spread.jobs or getattr(executor, "_max_workers", None) or cores()
        if isinstance(executor, ThreadPoolExecutor | None):
            if executor is not None or self.jobs > 1:
                self._stack.enter_context(self._local(executor))
            return

        from windtunnel.workers import remote

        self._work = partial(remote.perform, remote.Parcel.of(self._job))
        self._executor = executor
        try:
            if loading := self.submit([]).future:  # with no task, a worker only loads the job
                loading.result()
        except UsageError:
            raise
        except Exception as error:
            raise UsageError(f"the workers cannot take runs: {type(error).__name__}: {error}") from error

    @contextmanager
    def _local(self, threads: Executor | None) -> Iterator[None]:
        """Threads only wait for the children, because a run redirects the whole of its process."""
        if CAN_FORK:
            children = [Child(lambda: self._job, fork=True) for _ in range(self.jobs)]
        else:
            from windtunnel.workers.remote import Parcel

            parcel = Parcel.of(self._job)
            children = [Child(parcel, fork=False) for _ in range(self.jobs)]
        idle: LifoQueue[Child] = LifoQueue()  # runs that come one by one find the template that is warm
        busy: set[Child] = set()
        over = Event()

        def perform(tasks: Sequence[Any]) -> list[Any]:
            busy.add(child := idle.get())
            try:
                return [] if over.is_set() else child.perform(tasks)
            finally:
                busy.remove(child)
                idle.put(child)

        self._executor, self._work = threads or ThreadPoolExecutor(self.jobs, "windtunnel-run"), perform
        try:
            for child in children:
                child.start()
                idle.put(child)
            yield
        finally:
            over.set()
            for child in children:
                child.cancel()
            deadline = time.monotonic() + SECONDS_TO_LEAVE
            while busy and time.monotonic() < deadline:
                time.sleep(0.005)
            for child in list(busy):
                child.kill()
            for child in children:
                child.close()
            if threads is None:
                self._executor.shutdown(wait=False)

    @property
    def in_this_process(self) -> bool:
        return self._executor is None

    def submit(self, tasks: Sequence[Any]) -> Batch:
        if self._executor is None:
            return Batch(tasks, None)
        try:
            future = self._executor.submit(self._work, tasks)
        except BrokenExecutor:
            # A ProcessPoolExecutor takes no more work once one of its processes has died.
            self._stack.enter_context(self._local(None))
            return self.submit(tasks)
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        return Batch(tasks, future)

    def results(self, batch: Batch, tries: int = TRIES) -> list[Any]:
        """One for each task. None stands for a task that lost its worker on every try."""
        if batch.future is None:
            return [self._job(task, Event()) for task in batch.tasks]
        try:
            return batch.future.result()
        except Exception as error:
            if isinstance(error, CancelledError):
                raise UsageError(ABANDONED) from None
            if not isinstance(error, WorkerLost | BrokenExecutor) and type(error).__name__ != "KilledWorker":
                raise
        self.lost += 1
        tries -= len(batch.tasks) == 1  # in a batch, we cannot tell which task it was
        if not tries:
            return [None]
        singles = [self.submit([task]) for task in batch.tasks]
        return [result for each in singles for result in self.results(each, tries)]
