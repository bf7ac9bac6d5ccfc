"""Runs on executors that are not ours: other process pools, and Dask."""

import logging
import os
import pickle
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any, Self

from windtunnel.core.errors import UsageError, import_extra
from windtunnel.doors.vault import Vault
from windtunnel.experiments.children import CAN_FORK, Child, Job
from windtunnel.sandbox.environment import disguised_environment

CONNECT_SECONDS = 5
WORKER_SECONDS = 15
DESERTED_SECONDS = 120  # long enough for a cluster to replace its machines
IDLE_SECONDS = 10  # nothing tells a worker that a job is over


@dataclass(frozen=True)
class Parcel:
    """A job, and what it needs of the place from which it was sent. Calling it unpacks it."""

    job: bytes = field(repr=False)
    folder: str
    path: tuple[str, ...]
    environment: dict[str, str] = field(repr=False)  # with dummies for secrets
    version: str
    name: str = field(default_factory=lambda: os.urandom(8).hex())

    @classmethod
    def of(cls, job: Job) -> Self:
        import cloudpickle

        try:
            packed = cloudpickle.dumps(job)
        except Exception as error:
            raise UsageError(
                f"the agent cannot be sent to other processes, because it does not pickle: {error}. Define "
                "it at the top level of a module, and open its clients, locks and files inside it."
            ) from error
        environment = disguised_environment(Vault())
        return cls(packed, os.getcwd(), tuple(sys.path), environment, version("windtunnel"))

    def __call__(self) -> Job:
        worker = f"the worker on {os.uname().nodename}"
        if (theirs := version("windtunnel")) != self.version:
            raise UsageError(f"{worker} has windtunnel {theirs}. Install {self.version} there, as here.")
        try:
            os.chdir(self.folder)
        except OSError as error:
            raise UsageError(
                f"{worker} cannot enter {self.folder}: {error.strerror}. Workers need the project's files "
                "at the same path."
            ) from error
        sys.path += [each for each in self.path if each not in sys.path]
        for name, value in self.environment.items():
            os.environ.setdefault(name, value)
        try:
            job: Job = pickle.loads(self.job)
        except Exception as error:
            raise UsageError(
                f"{worker} cannot load the agent: {type(error).__name__}: {error}. Install that there."
            ) from error
        return job


_mine = threading.local()


def perform(parcel: Parcel, tasks: Sequence[Any]) -> list[Any]:
    """On a worker. A run redirects its whole process, so it is made in a child, kept for the next."""
    if getattr(_mine, "parcel", None) != parcel.name:
        if hasattr(_mine, "child"):
            _mine.child.close()
        # A fork keeps what a process pool's initializer set up. Of a server, it would keep the sockets.
        fork = CAN_FORK and threading.current_thread() is threading.main_thread()
        _mine.parcel, _mine.child = parcel.name, Child(parcel, fork=fork, patience=IDLE_SECONDS)
    child: Child = _mine.child
    return child.perform(tasks)


@contextmanager
def dask_cluster(address: str) -> Iterator[tuple[Executor, int]]:
    """An executor on a running scheduler, and the number of threads that its workers have."""
    distributed = import_extra("distributed", "dask", "--scheduler")
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"cannot reach a Dask scheduler at {address}: {error}. Start one with `dask scheduler`, and give "
            "the address that it prints, such as tcp://127.0.0.1:8786."
        ) from error
    with _quiet("distributed.client"), client:
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise UsageError(
                f"the scheduler at {address} has no workers. Start some: dask worker {address}"
            ) from None
        found = client.run(lambda: find_spec("windtunnel") is not None, on_error="ignore")
        if lacking := [worker for worker, has in found.items() if not has]:
            raise UsageError(
                f'worker {lacking[0]} lacks windtunnel. In the clone there: pip install ".[dask]"'
            )
        # Not pure: two runs of one plan are two runs.
        executor = client.get_executor(pure=False)
        with _unless_deserted(client, executor):
            yield executor, sum(client.nthreads().values()) or 1


@contextmanager
def _quiet(name: str) -> Iterator[None]:
    """Dask logs tracebacks when its scheduler goes. We say that in a sentence."""
    logger = logging.getLogger(name)
    was, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was


@contextmanager
def _unless_deserted(client: Any, executor: Executor) -> Iterator[None]:
    """Cancel the runs once the cluster has been without workers for long. Dask would wait for ever."""
    over = threading.Event()

    def watch() -> None:
        manned = time.monotonic()
        with suppress(Exception):  # a scheduler that has gone cancels them by itself
            while not over.wait(DESERTED_SECONDS / 20):
                if client.nthreads():
                    manned = time.monotonic()
                elif time.monotonic() - manned > DESERTED_SECONDS:
                    executor.shutdown(wait=False)

    threading.Thread(target=watch, name="windtunnel-cluster", daemon=True).start()
    try:
        yield
    finally:
        over.set()
