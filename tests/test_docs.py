"""The manual's examples run, its links lead somewhere, and its reference has every command and option.

Each page is run from top to bottom in a scratch folder.
A fence with `title="NAME"` is written to that file. A `python` fence is run, by pytest if it defines tests.
In a `console` fence each `$ ` line is run, and must exit 0 (or N, if it ends `# exit N`) and print the
lines shown below it, where `...` stands for anything.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

from tests.conftest import missing
from tests.support.databases import server_programs  # noqa: F401
from tests.support.machines import machines  # noqa: F401
from windtunnel.cli import windtunnel
from windtunnel.sandbox.choice import choose

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
FENCE = re.compile(r'^```(\w*)(?: title="([^"]+)")?[^\n]*\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def name_of(page):
    return str(page.relative_to(ROOT))


def is_runnable(page):
    fences = FENCE.findall(page.read_text())
    return any(language in ("python", "console") and not title for language, title, _ in fences)


def shell(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    return subprocess.run(
        ["bash", "-c", command],
        cwd=folder,
        env={**environment, "PATH": path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def run_console(text, folder):
    for step in re.split(r"^\$ ", text.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
        command, *shown = step.splitlines()
        expected = re.search(r"# exit (\d+)$", command)
        done = shell(command, folder)
        assert done.returncode == (int(expected[1]) if expected else 0), f"$ {command}\n{done.stdout}"
        printed = re.sub(r"[ \t]+", " ", done.stdout)
        for line in shown:
            pattern = ".*".join(re.escape(" ".join(part.split())) for part in line.split("..."))
            assert re.search(pattern, printed), f"$ {command}\ndid not print: {line}\n{done.stdout}"


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(is_runnable, PAGES)), ids=name_of)
def test_examples_run(page, tmp_path, program, request):
    if "[databases." in page.read_text():
        request.getfixturevalue("server_programs")
    commands = "\n".join(re.findall(r"^\$ .*", page.read_text(), re.MULTILINE))
    if "curl " in commands:
        program("curl")
    if "--sandbox bwrap" in commands and (why_not := choose("auto").why_not):
        missing(f"bubblewrap: {why_not}")
    if "--sandbox microvm" in commands:
        program("qemu-system-x86_64")
        request.getfixturevalue("machines")
    shutil.copytree(ROOT / "examples", tmp_path / "examples", symlinks=True)
    for number, (language, title, text) in enumerate(FENCE.findall(page.read_text())):
        if title:
            (tmp_path / title).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / title).write_text(text)
        elif language == "console":
            run_console(text, tmp_path)
        elif language == "python":
            (tmp_path / f"example_{number}.py").write_text(text)
            runner = "pytest -q" if re.search(r"def test_", text) else "python"
            done = shell(f"{runner} example_{number}.py", tmp_path)
            assert done.returncode == 0, f"{text}\n{done.stdout}"


def sections(page):
    """The prose under each heading, by the anchor that GitHub gives the heading."""
    _, *parts = re.split(r"^#+ (.*)$", FENCE.sub("", page.read_text()), flags=re.MULTILINE)
    anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in parts[::2]]
    return dict(zip(anchors, parts[1::2], strict=True))


def links(page):
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCE.sub("", page.read_text()))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in sections(target))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    listed = {target for target, _ in links(index)}
    assert [
        name_of(page) for page in DOCS.rglob("*.md") if page != index and page.resolve() not in listed
    ] == []


def test_every_guide_has_an_example_that_runs():
    assert [name_of(page) for page in (DOCS / "guides").glob("*.md") if not is_runnable(page)] == []


def commands_of(group):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from ((f"{name}-{inner}", each) for inner, each in commands_of(command))
        else:
            yield name, command


def options_in_tables(text):
    first_cells = re.findall(r"^\| (`-.*?) \|", text, re.MULTILINE)
    return set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", " ".join(first_cells)))


def test_the_reference_has_every_command_with_exactly_its_options():
    """A command's options are those in its own table, and in the shared tables that it links to."""
    reference = sections(DOCS / "reference" / "commands.md")
    for name, command in commands_of(windtunnel):
        assert name in reference, f"the reference has no section for {name}"
        text = reference[name]
        shared = [reference[anchor] for anchor in re.findall(r"\(#([a-z]+-options)\)", text)]
        left_out = set(re.findall(r"other\s+than\s+`(--[a-z-]+)`", text))
        documented = options_in_tables("\n".join([text, *shared])) - left_out
        real = {flag for each in command.params if isinstance(each, click.Option) for flag in each.opts}
        assert documented == real, name
