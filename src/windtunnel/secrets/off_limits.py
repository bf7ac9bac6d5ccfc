"""What code that a world file names may not do, since it would see real secrets."""

import os
import re
import sys
from pathlib import Path
from typing import Any

from windtunnel.core.files import is_installed
from windtunnel.secrets import key_files
from windtunnel.secrets.environment import is_dotenv, read_dotenv
from windtunnel.secrets.harmless import harmless_value
from windtunnel.secrets.vault import Vault
from windtunnel.shim.files import STARTING_EVENTS

_WAY_OUT = "If the world file is yours, pass --trust-world (trust_world=True)"


def refuse(event: str, details: tuple[Any, ...]) -> None:
    """Given an audit event, by a hook."""
    if event in STARTING_EVENTS and not _is_our_doing():
        raise PermissionError(f"code that a world file names may not start a program. {_WAY_OUT}")
    if event == "open" and not isinstance(details[0], int) and not _is_our_doing():
        path = os.fsdecode(details[0])
        if details[2] & os.O_ACCMODE != os.O_WRONLY and _holds_secrets(Path(path)):
            raise PermissionError(
                f"code that a world file names may not read {path}, which holds secrets. {_WAY_OUT}"
            )


def _is_our_doing() -> bool:
    """By the nearest caller of the audited function that is not of the standard library."""
    frame = sys._getframe(2).f_back
    while frame:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in sys.stdlib_module_names:
            return package == "windtunnel"
        frame = frame.f_back
    return False


def _holds_secrets(path: Path) -> bool:
    real = Path(os.path.realpath(path))
    if re.fullmatch(r"/proc/.+/environ", str(real)):
        return True
    if real.suffix in (".py", ".pyc") or not os.path.isfile(real) or is_installed(real):
        return False
    if any(is_dotenv(each.name) for each in (path, real)):
        values = read_dotenv(real).items()
        return any(harmless_value(Vault(), name, value) != value for name, value in values)
    if not key_files.OF_LOGINS.isdisjoint((*path.parts, *real.parts)):
        return True
    if not key_files.is_worth_reading(real.name, real.stat().st_size):
        return False
    holds = key_files.held_by(str(real), data := real.read_bytes())
    is_records = re.match(rb"\s*\[\s*\{", data)  # a fake's own, whose passwords are made up
    return holds is key_files.Holds.KEY or (holds is key_files.Holds.FIELD and not is_records)
