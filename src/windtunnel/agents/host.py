"""An agent that is a host: a command that drives Claude Code or Codex, and gets a stand-in."""

import json
import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from windtunnel.agents.command import Command
from windtunnel.agents.experiment import Experiment, Faults, ShouldStop
from windtunnel.agents.standin_service import Links, effect, join
from windtunnel.core.call import Ending, Problem
from windtunnel.core.errors import UsageError
from windtunnel.core.source import Source
from windtunnel.judge.trace import Trace
from windtunnel.sandbox.janitor import temporary_folder
from windtunnel.standins import launcher
from windtunnel.standins.engine import Misuse
from windtunnel.world.assembly import Assembly

# A host's real prompts must not run under bash, dozens of times over. A plain echo can do no harm.
_HARMLESS = r"\A(echo|printf) [\w .,:!?%'\"-]*\Z"
DEFAULT_RULES = {
    "claude": [
        {"match": _HARMLESS, "do": [{"run": "{{prompt}}"}, {"say": "{{output}}"}]},
        {"do": ["default"]},
    ],
    "codex": [{"do": ["default"]}],
}
HANG_LIMIT = "3600"  # the run's own timeout must come first
# Runs the host, and then tells the world, before whatever the host left running is ended.
_WATCH = ("sh", "-c", '"$@"; status=$?; windtunnel-host-exited; exit $status', "host")
_ANSWER_START = 200  # characters of an answer that are looked for in the host's output


def with_standin(experiment: Experiment, name: str | None, script: Path | None) -> Experiment:
    if name is None:
        raise UsageError("--standin-script needs --standin claude or --standin codex.")
    if script is not None:
        _refusing(launcher.check_script, name, str(script))
    assert isinstance(experiment.subject, Command)
    if not experiment.subject.launch.sandbox.has_our_programs:
        raise UsageError("the stand-ins cannot be put into a container. Use --sandbox bwrap or none.")
    host = Host(**vars(experiment.subject), name=name, script=script)
    return _HostExperiment(**{**vars(experiment), "subject": host})


def _refusing(check: Callable[[str, str], None], name: str, given: str) -> None:
    try:
        check(name, given)
    except Misuse as error:
        raise UsageError(str(error)) from None


class _HostExperiment(Experiment):
    def prepare(self, faults: Faults = (), *, derived: bool = False) -> Assembly:
        assert isinstance(self.subject, Host)
        world = super().prepare()
        join(world, self.subject.name)
        for fault in faults:
            if fault.name == "scenario" and not derived:
                _refusing(launcher.check_scenario, self.subject.name, fault.value)
            world.inject(fault, derived=derived)
        return world


@dataclass(frozen=True, kw_only=True)
class Host(Command):
    name: str
    script: Path | None = None
    links: Links | None = None  # during a run

    def run(self, world: Assembly, should_stop: ShouldStop) -> None:
        links, command = Links(world), self.launch.command
        with temporary_folder() as folder:
            env = {**self.launch.env, **self._install(folder, f"127.0.0.1:{world.listener.port}")}
            # A command that is not there is left as it is, and gives the usual error.
            watched = (*_WATCH, *command) if shutil.which(command[0], path=env["PATH"]) else command
            launch = replace(self.launch, command=watched, env=env, ours=(*self.launch.ours, folder))
            hosted = replace(self, launch=launch, links=links)
            # The short wait for what it left running is not the host's own time.
            Command.run(hosted, world, lambda: should_stop() if links.left is None else None)
        world.trace.header.command = list(command)
        self._take_stock(world.trace)

    def _end(self, world: Assembly, ending: Ending) -> None:
        assert self.links
        self.links.settle()
        world.end(ending)

    def _install(self, folder: Path, address: str) -> dict[str, str]:
        """Both CLIs get a stand-in, so that no real one starts. Gives the host's variables."""
        (programs := folder / "bin").mkdir()
        tell = f"from windtunnel.standins.engine.world import World; World({address!r}).host_exited()"
        launcher.write_program(str(programs / "windtunnel-host-exited"), [], tell)
        variables = {}
        for name in launcher.NAMES:
            if name == self.name and self.script:
                script = Path(shutil.copyfile(self.script, programs / f"script{self.script.suffix}"))
            else:
                (script := programs / f"{name}.json").write_text(json.dumps({"rules": DEFAULT_RULES[name]}))
            prefix, home = f"MOCK_{name.upper()}_", str(folder / name)
            settings = {f"{prefix}SCRIPT": str(script), "MOCK_HANG_LIMIT": HANG_LIMIT}
            settings |= {f"{prefix}WORLD": address} if name == self.name else {}
            variables[launcher.HOME_VARIABLES[name]] = home
            variables[launcher.PATH_VARIABLES[name]] = launcher.write_launcher(
                str(programs), name, home, settings
            )
        # A sandbox shows what is on PATH, and so the interpreters of the host and of the stand-ins.
        needed = [
            os.path.dirname(os.path.abspath(p)) for p in (self.launch.command[0], sys.executable) if "/" in p
        ]
        path = self.launch.env.get("PATH", os.environ.get("PATH", os.defpath))
        return variables | {"PATH": os.pathsep.join([str(programs), path, *needed])}

    def _take_stock(self, trace: Trace) -> None:
        ending = trace.ending
        assert ending is not None
        calls = [call for call in trace if call.source == Source.STANDIN]
        if not (calls or self.client):  # not every tool of a server needs it
            option = (
                "cli_path or pathToClaudeCodeExecutable"
                if self.name == "claude"
                else "codex_bin or codexPathOverride"
            )
            message = (
                f"the host never started the stand-in for {self.name}. It is on PATH, but the official "
                f"SDKs do not look there: give ${launcher.PATH_VARIABLES[self.name]} as their {option}."
            )
            # If it failed before it got that far, its own last words say more.
            fatal = bool(ending.exit_status == 0 or ending.stopped or ending.problems)
            ending.problems.insert(0, Problem(code="standin-not-used", message=message, fatal=fatal))
        # That a result was sent does not show that the host kept it.
        passed_on = "\n".join(filter(None, [ending.output, *ending.files.values()]))
        for call in calls:
            answer = call.result.get("answer", "").strip()[:_ANSWER_START] if call.effects else ""
            if answer and any(text in passed_on for text in (answer, json.dumps(answer)[1:-1])):
                call.effects.append(effect("answer in the output"))
