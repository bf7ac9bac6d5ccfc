"""windtunnel doctor"""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import click

from windtunnel import landlock
from windtunnel.cli.console import paint
from windtunnel.core.errors import UsageError
from windtunnel.core.wording import last_words, printable
from windtunnel.sandbox import container, restrictions
from windtunnel.sandbox.choice import NoWorld, choose
from windtunnel.sandbox.launch import Launch, run_command
from windtunnel.sandbox.protocol import Writes
from windtunnel.transports.listener import Listener

_NEXT_LINE = "\n" + " " * 18  # of a guest's console
_CALL = """
import http.client
link = http.client.HTTPSConnection("doctor.invalid")
link.request("GET", "/")
print(link.getresponse().status)
"""


@click.command()
@click.option("--image", metavar="NAME", help="Try a container of this image too.")
@click.option("--kernel", type=click.Path(path_type=Path), metavar="FILE", help="Try the microVM with it.")
def doctor(image: str | None, kernel: Path | None) -> None:
    """Say which sandboxes work here, and how to mend the others.

    It exits 1 if the redirect, or an image or a kernel that you name, does not work.
    """
    redirected = _report("redirect", _try_redirect)
    isolated = _report("bwrap", _try_bubblewrap)
    _report("landlock", _try_landlock)
    contained = _report("container", lambda: _try_container(image))
    virtual = _report("microvm", lambda: _try_microvm(kernel))
    does = (
        "sandboxes the agent with bubblewrap" if isolated else "only redirects the agent: it is not sandboxed"
    )
    click.echo(f"\nIn this folder, --sandbox auto {does}.")
    sys.exit(0 if redirected and (contained or image is None) and (virtual or kernel is None) else 1)


def _report(name: str, attempt: Callable[[], str]) -> bool:
    try:
        works, words = True, attempt()
    except UsageError as error:
        works, words = False, str(error)
    verdict = paint("works", "green") if works else paint("no   ", "yellow")
    click.echo(f"{name:<10} {verdict}  {_NEXT_LINE.join(map(printable, words.splitlines()))}")
    return works


def _try_redirect() -> str:
    with Listener(NoWorld()) as listener:
        ending = run_command(Launch((sys.executable, "-c", _CALL)), listener, lambda: None)
    if ending.output.strip() != "404":
        raise UsageError(f"a test call did not reach the listener: {last_words(ending.errors)}")
    return "a child's HTTPS call reached the listener"


def _try_bubblewrap() -> str:
    sandbox = choose("bwrap").sandbox
    if sandbox.writes is Writes.OVERLAY:
        return f"{sandbox}; repeated runs get an overlay of the working folder"
    return f"{sandbox}; overlays do not work here, so repeated runs each copy the working folder"


def _try_landlock() -> str:
    if not restrictions.refuses_writes():
        raise UsageError(
            "it needs Linux 5.19, with landlock in /sys/kernel/security/lsm. With no sandbox, repeated runs "
            "work in a copy, but only Python is kept from writing elsewhere."
        )
    connections = (
        ", and connections that go round windtunnel"
        if restrictions.refuses_connections()
        else "; for connections it needs Linux 6.7"
    )
    return f"ABI {landlock.abi()}; with no sandbox, it refuses writes outside a run's copy{connections}"


def _try_microvm(kernel: Path | None) -> str:
    choice = choose("microvm", kernel=kernel)
    with Listener(NoWorld()) as listener:
        ending = run_command(Launch(("/bin/sh", "-c", ":"), sandbox=choice.sandbox), listener, lambda: None)
    if ending.exit_status:
        raise UsageError(f"a shell fails in {choice.sandbox}: {last_words(ending.errors)}")
    return "; ".join(filter(None, (str(choice.sandbox), choice.warning)))


def _try_container(image: str | None) -> str:
    if sys.platform != "linux":
        raise UsageError("a container as a sandbox needs Linux. Run windtunnel in a Linux virtual machine.")
    if image is not None:
        sandbox = choose("container", image).sandbox
        with Listener(NoWorld()) as listener:
            run_command(Launch(("/bin/sh", "-c", ":"), sandbox=sandbox), listener, lambda: None)
        return str(sandbox)
    reasons = []
    for program in container.installed():
        name = os.path.basename(program)
        if (answer := container.ask(program, "info")).returncode == 0:
            return f"{name} answers; try an image with `windtunnel doctor --image NAME`"
        reasons.append(f"{name} cannot be used ({last_words(answer.stderr)}). Make `{name} info` work.")
    raise UsageError(" ".join(reasons))
