"""Running a job as a real process."""

import atexit
import threading
import time

from windtunnel.core.errors import UsageError
from windtunnel.execution.job import ENDLESS, ENDLESS_BYTES, Job
from windtunnel.sandbox.protocol import Sandbox, Spawn

LOOK_EVERY = 0.02  # seconds


def start(job: Job, sandbox: Sandbox, spawn: Spawn) -> None:
    # The thread starts the process too: a sandbox dies with the thread that started it.
    atexit.register(job.cancel)
    threading.Thread(target=_run, args=(job, sandbox, spawn), name="windtunnel-command", daemon=True).start()


def _run(job: Job, sandbox: Sandbox, spawn: Spawn) -> None:
    def should_stop() -> str | None:
        is_over = job.cancelled or job.printed > ENDLESS_BYTES or time.monotonic() >= deadline
        return "stopped" if is_over else None

    try:
        with sandbox.start(spawn) as process:
            deadline = time.monotonic() + job.order.timeout  # a slow sandbox takes none of it
            stopped = process.watch(job.feed, should_stop, LOOK_EVERY)
            status = process.finish(job.feed)
            if not stopped:
                process.confirm("")
        if stopped and job.cancelled:
            job.end("cancelled")
        elif job.printed > ENDLESS_BYTES:
            job.end("error", error=ENDLESS)
        elif stopped:
            job.time_out()
        else:
            job.exit(status)
    except (UsageError, OSError) as error:
        job.end("error", error=str(error))
    finally:
        job.end("error", error="windtunnel lost track of the command.")
        atexit.unregister(job.cancel)
