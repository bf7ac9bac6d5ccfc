"""A hunt's options as the world file holds them, and which of them a file alone may not set."""

import os
import pkgutil
import re
from pathlib import Path
from typing import Any

import click

from windtunnel.cli import COMMANDS
from windtunnel.core.errors import UsageError, suggest
from windtunnel.core.settings import Section
from windtunnel.world.specs import specs_in

_ONLY_TYPED = ("world", "trust_world", "last_failed", "write_script")
_NEED_TRUST = {
    "live": "let calls and keys out",
    "live_writes": "let writes out",
    "claim_reader": "send the agent's output and a key out",
    "local": "open a port of this machine to the agent",
    "mount": "show the agent more files",
    "reset": "run a command outside the sandbox",
    "image": "pull and run an image",
    "kernel": "choose the microVM's kernel",
    "scheduler": "send the job to another machine",
    "write_accepted": "accept whatever the hunt finds",
}
_READ_BY_US = ("cassette", "profile", "accepted", "spec")  # as the file's other settings are, from anywhere
_BODY_FILE = re.compile(r"""\s@['"]*([^"']+)['"]*\s*$""")
# These act on the sandbox's own process, choose what it shows, or lead round the world.
_STEERING = re.compile(r"(LD|DYLD|WINDTUNNEL)_.*|.*(PATH|HOME|_PROXY|TMPDIR)", re.IGNORECASE)


def options_of(command: click.Command) -> dict[str, click.Option]:
    """By their names in a file: failed_if for --failed-if."""
    return {
        flag[2:].replace("-", "_"): option
        for option in command.params
        if isinstance(option, click.Option)
        for flag in option.opts
        if flag.startswith("--")
    }


def hunt_options() -> dict[str, click.Option]:
    return options_of(pkgutil.resolve_name(COMMANDS["hunt"]))


class Setting:
    """One option in a table. Its form is checked at once, and what it names only when it is used."""

    def __init__(self, table: Section, key: str, option: click.Option) -> None:
        self.name, self._table, self._key, self._option = key.replace("-", "_"), table, key, option
        self._is_a_path = isinstance(option.type, click.Path)
        value = table.values[key]
        if option.is_flag:
            self._values = [table.get(key, bool)]
        elif self.name == "env" and isinstance(value, dict):
            self._values = [f"{name}={text}" for name, text in table.get(key, dict[str, str | int]).items()]
        elif option.multiple and isinstance(value, list):
            self._values = [*map(str, table.get(key, list[str | int | float]))]
        else:
            self._values = [str(table.get(key, str | int | float))]
        if any("\0" in str(each) for each in self._values):
            raise table.error(key, "it holds a NUL character. Take that out.")

    def value(self, context: click.Context, *, trusted: bool) -> Any:
        values = [*map(self._placed, self._values)] if self._is_a_path else self._values
        if self.name == "spec":
            values = [*map(str, specs_in(values, self._placed("")))]
        if self.name == "deliver":  # its body's file is found, and guarded, as --input's is
            values = [_BODY_FILE.sub(lambda it: f" @{self._placed(it[1])}", each) for each in values]
        if not trusted and (what := next(filter(None, map(self._beyond_a_file, values)), None)):
            advice = f"If the file is yours, pass --trust-world, or give {self._option.opts[0]} yourself."
            raise self._table.error(self._key, f"the world file alone cannot {what}. {advice}")
        try:
            return self._option.process_value(context, values if self._option.multiple else values[0])
        except (click.BadParameter, UsageError) as error:
            raise self._table.error(self._key, str(error)) from None

    def _placed(self, name: str) -> str:
        folder = self._table.path("")
        return os.path.join("" if folder.samefile(".") else folder, os.path.expanduser(name))

    def _beyond_a_file(self, value: Any) -> str | None:
        if value is False:
            return None
        if self.name in _NEED_TRUST:
            return _NEED_TRUST[self.name]
        if self.name == "sandbox" and value.lower() == "none":
            return "switch the sandbox off"
        if self.name == "env":
            name, has_a_value, text = value.partition("=")
            if not has_a_value:
                return f"give the agent the real value of {name}"
            if _STEERING.fullmatch(name) or text.startswith(("/", "~")) or ".." in Path(text).parts:
                return f"set {name}, which may widen the sandbox"
        body = _BODY_FILE.search(value) if self.name == "deliver" else None
        if body or (self._is_a_path and self.name not in _READ_BY_US):
            value = body[1] if body else value
            real, folder = Path(os.path.realpath(value)), self._table.path("").resolve()
            if not real.is_relative_to(folder):
                return f"name {value}, which is outside its folder"
            if (body or self.name == "input") and any(
                part[0] == "." for part in real.relative_to(folder).parts
            ):
                return f"give the agent {value}, which is hidden and may hold keys"
        return None


def settings_in(table: Section, *, beside: tuple[str, ...] = ()) -> dict[str, Setting]:
    """`beside` are the table's other keys."""
    options, settings = hunt_options() if table.values else {}, dict[str, Setting]()
    for key in (each for each in table if each not in beside):
        name = key.replace("-", "_")
        if name in _ONLY_TYPED:
            raise table.error(key, f"a file cannot set this. Pass {options[name].opts[0]} yourself.")
        if name not in options:
            raise table.error(key, f"unknown option {key!r}. {suggest(name, [*options, *beside], most=60)}")
        if name in settings:
            raise table.error(key, f"{name} is set twice. Keep one spelling.")
        settings[name] = Setting(table, key, options[name])
    return settings
