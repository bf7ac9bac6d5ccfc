"""Taking turns on a port of this machine."""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from windtunnel.core.errors import UsageError
from windtunnel.sandbox.processes import listeners_on
from windtunnel.shim.state import real_time

PORT_CLOSES = 2.0  # seconds that the last run's processes may take to let go of a port


@contextmanager
def turn_on(port: int) -> Iterator[None]:
    """Without a sandbox all runs share this machine's ports, so they take turns."""
    with socket.socket(socket.AF_UNIX) as lock:
        while True:
            with suppress(OSError):
                lock.bind(f"\0windtunnel-port-{port}")
                break
            time.sleep(0.02)
        since = real_time()
        while listeners_on(port):
            if real_time() - since > PORT_CLOSES:
                raise UsageError(
                    f"another program listens on port {port}, so the service cannot. Stop it, choose another "
                    "port, or use a sandbox, where each run has its own."
                )
            time.sleep(0.02)
        yield
