"""Where an agent's commands run and its files are: in memory, on the host, or isolated."""

from typing import TypeVar, cast

from windtunnel.execution.fake import FakeExecutionBackend
from windtunnel.execution.host import HostExecutionBackend
from windtunnel.execution.isolated import (
    BubblewrapExecutionBackend,
    ContainerExecutionBackend,
    MicroVMExecutionBackend,
)
from windtunnel.execution.protocol import ExecutionBackend
from windtunnel.execution.tracing import Traced
from windtunnel.transports.functions.current import current_gateway

__all__ = [
    "BubblewrapExecutionBackend",
    "ContainerExecutionBackend",
    "ExecutionBackend",
    "FakeExecutionBackend",
    "HostExecutionBackend",
    "MicroVMExecutionBackend",
    "traced",
]

B = TypeVar("B")


def traced(backend: B) -> B:
    """The backend, with its calls traced and faulted in whichever world they are made in, if any."""
    return cast(B, Traced(backend, current_gateway))
