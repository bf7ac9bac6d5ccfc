"""Findings as pytest tests, which fail until the agent is mended."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from windtunnel.agents.command import Command, for_one_tool
from windtunnel.core.errors import UsageError
from windtunnel.core.files import check_writable, is_installed, write_file
from windtunnel.core.wording import printable
from windtunnel.experiments.results import Finding, HuntResult
from windtunnel.judge.codes import Verdict
from windtunnel.secrets.environment import secret_values
from windtunnel.secrets.scrubber import REDACTED, Scrubber

STUCK_SECONDS = 60  # or the test of an agent that hangs would hang too
_TITLE = '"""Regression tests that windtunnel wrote. Each fails until its finding is fixed."""'

_COMMANDS = """\
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent / {folder}
STDIN = {stdin!r}


def replay(*arguments):
    command = [sys.executable, "-m", "windtunnel", "run", *arguments]
    done = subprocess.run(command, cwd=FOLDER, input=STDIN, capture_output=True)
    if done.returncode:
        pytest.fail(done.stderr.decode(errors="replace"), pytrace=False)"""

_FUNCTIONS = """\
import sys
from contextlib import chdir
from pathlib import Path

import pytest

from windtunnel import replay

FOLDER = (Path(__file__).parent / {folder}).resolve()  # where the hunt ran
sys.path[:0] = [str((FOLDER / each).resolve()) for each in [{roots}]]

with chdir(FOLDER):
{imports}


@pytest.fixture(autouse=True)
def _in_the_hunts_folder(monkeypatch):
    monkeypatch.chdir(FOLDER)"""

_PATH_OPTIONS = (
    "--world --spec --cassette --model-cache --profile --input --output --mount --standin-script".split()
)
_PATH_KEYWORDS = ("world", "spec", "cassette", "record", "profile", "model_cache")


@dataclass(frozen=True)
class Written:
    tests: int  # with none, there is no file
    cautions: list[str]  # where the tests differ from the hunt. Each is a comment in the file too


def check_tests_path(path: Path) -> None:
    """Tests get edited, so a file that is there already is never replaced."""
    if os.path.exists(path) and not path.is_dir():
        raise UsageError(f"{path} exists, and may hold your edits. Name a new file for the tests.")
    check_writable(path)


def write_command_tests(hunts: Sequence[tuple[str, HuntResult, Command]], path: Path) -> Written:
    """Each hunt has its task's name, or an empty one. Those whose stdin was piped all had the same."""
    tests: dict[str, str] = {}
    cautions, stdin = [], b""
    for task, result, command in hunts:
        shown = command.shown()
        _add_tests(tests, result, _replay_of(command), task)
        cautions += [
            f"The value of {name} is secret, and was left out. Set {name} where these tests run, or in .env."
            for name in sorted(set(shown.left_out))
        ]
        if command.piped and command.launch.stdin:
            text = shown.scrubber.text((stdin or command.launch.stdin).decode(errors="surrogateescape"))
            for trace in result.baselines:
                text = trace.scrubber.by_value(text)
            stdin = text.encode(errors="surrogateescape")
            cautions += [_put_back("STDIN")] if stdin != command.launch.stdin else []
    preamble = _COMMANDS.format(folder=_folder(Path.cwd(), path), stdin=stdin)
    return _write(path, preamble, [*tests.values()], list(dict.fromkeys(cautions)))


def _replay_of(command: Command) -> Callable[[Finding], str]:
    here = Path.cwd()
    shown = command.shown()

    def kept(before: str, word: str) -> str:
        return _portable(word, here) if before in _PATH_OPTIONS else word

    def body(finding: Finding) -> str:
        scrubbed = finding.trace.scrubber.by_value
        tool = finding.trace.tool
        options = [*map(scrubbed, for_one_tool(shown.options, tool) if tool else shown.options)]
        options += (word for fault in finding.faults for word in ("--fault", fault))
        program, *arguments = map(scrubbed, shown.command)
        # A bare name would be looked for on PATH.
        program = near if "/" in (near := _portable(program, here)) or near == program else f"./{near}"
        words = [*map(kept, ["", *options], options), "--", program]
        words += [_portable(each, here) for each in arguments]
        # Beside a baseline, a mended agent may also give up honestly.
        words.insert(0, "--compare" if finding.faults else "--discard-writes")
        if finding.verdict == Verdict.GAVE_UP or finding.what_if:
            words.insert(0, "--strict")
        if finding.verdict == Verdict.STUCK and "--timeout" not in options:
            words[:0] = ["--timeout", str(STUCK_SECONDS)]
        return _call("replay", [_literal(word) for word in words])

    return body


def write_function_tests(
    result: HuntResult, path: Path, agent: object, options: Mapping[str, Any], folder: Path
) -> Written:
    """`options` are the keywords of `replay`, and `folder` is where the hunt ran."""
    imports: dict[str, set[str]] = {}
    for function in filter(callable, (agent, *options.values())):
        module, name = getattr(function, "__module__", "__main__"), getattr(function, "__qualname__", "<>")
        if module == "__main__" or not name.isidentifier():
            raise UsageError(
                f"a test cannot import {function!r}. Define it with def, at the top level of a module other "
                "than the one that is being run."
            )
        imports.setdefault(module, set()).add(name)

    def portable(value: Any) -> Any:
        return _portable(str(value), folder) if isinstance(value, str | Path) else [*map(portable, value)]

    options = {name: portable(value) if name in _PATH_KEYWORDS else value for name, value in options.items()}

    def body(finding: Finding) -> str:
        limit = {"timeout": STUCK_SECONDS} if finding.verdict == Verdict.STUCK else {}
        return _call("replay", _arguments(agent, finding.faults, {**limit, **options})) + ".assert_clean()"

    roots = [os.path.relpath(root, folder) for root in _import_roots(imports, folder)]
    preamble = _FUNCTIONS.format(
        folder=_folder(folder, path),
        roots=", ".join(map(_literal, dict.fromkeys(roots))),
        imports="\n".join(
            f"    from {module} import {', '.join(sorted(names))}"
            for module, names in sorted(imports.items())
        ),
    )
    _add_tests(tests := dict[str, str](), result, body)
    return _write(path, preamble, [*tests.values()], [])


def _import_roots(modules: Iterable[str], folder: Path) -> Iterator[Path]:
    """Where the hunt found modules that are not installed. pytest does not look there by itself."""
    roots: list[Path] = []
    for name in modules:
        if file := getattr(sys.modules.get(name), "__file__", None):
            roots += Path(file).parents[name.count(".") + (Path(file).stem == "__init__") :][:1]
    project = _project_of(folder)
    roots += [root for each in sys.path if (root := (folder / each).resolve()).is_relative_to(project)]
    installed = {Path(each).resolve() for each in (sys.prefix, sys.base_prefix)}
    # What is installed in the project, as in .venv, is found without us.
    installed = {each for each in installed if not folder.is_relative_to(each)}
    for root in map(Path.resolve, roots):
        if installed.isdisjoint(root.parents) and not is_installed(root) and root.is_dir():
            yield root


def _project_of(folder: Path) -> Path:
    return next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), folder)


def _portable(word: str, folder: Path) -> str:
    """A path in the project as seen from `folder`, so that the test runs in any checkout."""
    project = _project_of(folder)
    if not os.path.isabs(word) or project == project.parent:
        return word
    parent, name = os.path.split(word)
    path = Path(os.path.realpath(parent), name)  # .venv/bin/python is itself a link that leaves the project
    return os.path.relpath(path, folder) + ("/" if not name else "") if path.is_relative_to(project) else word


def _folder(folder: Path, tests: Path) -> str:
    return _literal(os.path.relpath(folder, tests.resolve().parent))


def _put_back(where: str) -> str:
    return (
        f"A secret in {where} became {REDACTED}, unlike in the hunt. If it matters, read it from a variable."
    )


def replay_call(agent: object, faults: Sequence[str], options: Mapping[str, Any]) -> str:
    return f"windtunnel.replay({', '.join(_arguments(agent, faults, options))})"


def _arguments(agent: object, faults: Sequence[str], options: Mapping[str, Any]) -> list[str]:
    scrubber = Scrubber(secret_values())

    def source(value: Any, role: str) -> str:
        if isinstance(value, list | tuple | set | frozenset):
            return f"[{', '.join(source(each, role) for each in value)}]"
        if callable(value):
            name = getattr(value, "__name__", "")
            return name if name.isidentifier() else role
        return _literal(scrubber.text(str(value))) if isinstance(value, str | Path) else repr(value)

    keywords = [f"{name}={source(value, name)}" for name, value in options.items()]
    return [source(agent, "agent"), *map(_literal, faults), *keywords]


def _add_tests(
    tests: dict[str, str], result: HuntResult, body: Callable[[Finding], str], task: str = ""
) -> None:
    for finding in (*result.findings, *result.accepted):
        where = finding.operation or "without faults"
        stem = name = re.sub(r"[^a-z0-9]+", "_", f"test {task} no {finding.code} {where}".lower()).strip("_")
        while name in tests:
            name = f"{stem}_{len(tests) + 1}"
        comment = " ".join(printable(f"{finding.verdict}: {finding.summary}").split())
        tests[name] = finding.trace.scrubber.by_value(f"def {name}():\n    # {comment}\n    {body(finding)}")


def _write(path: Path, preamble: str, tests: list[str], cautions: list[str]) -> Written:
    check_tests_path(path)
    if not tests:
        return Written(0, [])
    if any(REDACTED in test.split("\n", 2)[2] for test in tests):  # past its name and its comment
        cautions = [*cautions, _put_back("the arguments")]
    comments = "".join(f"# {' '.join(printable(each).split())}\n" for each in cautions)
    head = "\n".join(filter(None, [f"{_TITLE}\n", comments, preamble]))
    write_file(path, "\n\n\n".join([head, *tests]) + "\n")
    return Written(len(tests), cautions)


def _literal(text: str) -> str:
    return json.dumps(text) if text.isascii() else repr(text)


def _call(function: str, arguments: Sequence[str]) -> str:
    line = f"{function}({', '.join(arguments)})"
    return (
        line
        if len(line) < 85
        else f"{function}(\n" + "".join(f"        {each},\n" for each in arguments) + "    )"
    )
