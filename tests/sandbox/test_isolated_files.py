"""What an isolated command can read, and what becomes of what it writes."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from tests.sandbox.conftest import processes_with
from tests.support.gateway import Gateway, output_of, run
from windtunnel.sandbox.launch import Launch
from windtunnel.sandbox.protocol import Writes
from windtunnel.transports.listener import Listener

pytestmark = pytest.mark.slow

# A checkout under /tmp is shown too, and its packages have the word in them.
LOOK_EVERYWHERE = """
find "$HOME" /tmp /proc/[0-9]*/environ -name site-packages -prune -o -path '*/src/windtunnel' -prune \\
    -o -type f -exec grep -sa "canary[-]" {} +
cat .env; env
"""


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return Path(path)


def test_a_key_file_keeps_its_mode_and_a_change_to_it_is_reported(bwrap, listener):
    write("keys.sh", text := "#!/bin/sh\nexport SHOP_TOKEN=canary7Q2mZp9\necho $SHOP_TOKEN\n")
    Path("keys.sh").chmod(0o700)
    ending = run(listener, "sh", "-c", "./keys.sh && echo >> keys.sh", sandbox=bwrap)
    assert (ending.exit_status, "canary" in ending.output, Path("keys.sh").read_text()) == (0, False, text)
    assert ["keys.sh" in each.message for each in ending.problems] == [True]


def test_a_variable_that_is_given_does_not_uncover_the_one_in_the_file(bwrap, listener):
    write(".env", "OPENAI_API_KEY=canary-in-dotenv")
    seen = output_of(listener, "cat", ".env", sandbox=bwrap, env={"OPENAI_API_KEY": "given"})
    assert seen == "OPENAI_API_KEY=given"


def test_the_same_search_finds_the_canaries_when_it_is_not_isolated(listener, home):
    write(".env", "DB_PASSWORD=canary-in-dotenv")
    seen = output_of(listener, "sh", "-c", LOOK_EVERYWHERE.replace(" /tmp /proc/[0-9]*/environ", ""))
    assert "canary-in-home" in seen and "canary-in-dotenv" in seen


def test_arguments_show_their_folders_but_never_the_home_folder_or_its_settings(bwrap, listener, home):
    write(home / "tools/helper.py", "WORD = 'helped'")
    agent = write(home / "tools/agent.py", "import helper, sys; print(helper.WORD, open(sys.argv[1]).read())")
    loose = write(home / "task.txt", "task")
    assert output_of(listener, sys.executable, agent, loose, sandbox=bwrap) == "helped task"
    seen = run(listener, "grep", "-r", "canary", home, home / ".aws/credentials", loose, sandbox=bwrap)
    assert seen.output == ""
    assert f"--mount {home}/.aws/credentials" in seen.problems[0].message
    shown = output_of(
        listener, "sh", "-c", "cat ~/.aws/credentials", sandbox=bwrap, mounts=(home / ".aws/credentials",)
    )
    assert shown == "canary-in-home"


@pytest.mark.parametrize("writes", list(Writes))
def test_working_in_the_home_folder_still_hides_its_settings(bwrap, listener, home, monkeypatch, writes):
    monkeypatch.chdir(home)
    write(".config/tool/login", "canary-in-settings")
    seen = output_of(
        listener, "grep", "-rl", "canary", ".", sandbox=replace(bwrap, writes=writes), throw_away=True
    )
    assert sorted(seen.split()) == ["./notes.txt", "./other/plan.txt"]


def test_an_environment_in_the_home_folder_just_runs(bwrap, listener, home, monkeypatch):
    venv = home / ".virtualenvs/agent"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    write(home / "code/library/shared.py", "WORD = 'editable'")
    write(next(venv.glob("lib/*/site-packages")) / "library.pth", f"{home}/code/library\n")
    write(venv / "bin/agent", f"#!{venv}/bin/python\nimport shared; print(shared.WORD)").chmod(0o755)
    (home / ".local/bin").mkdir(parents=True)
    (home / ".local/bin/agent").symlink_to(venv / "bin/agent")
    write(home / ".local/share/keyring", "canary-in-home")
    monkeypatch.setenv("PATH", f"{home}/.local/bin:{os.environ['PATH']}")
    assert output_of(listener, "sh", "-c", "agent; grep -r canary ~; true", sandbox=bwrap) == "editable"


def test_a_script_finds_the_environment_that_it_activates_and_nothing_else(bwrap, listener, home):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home / "venvs/a"], check=True)
    write("setup.sh", '. "$HOME/venvs/a/bin/activate"')
    write(
        "run.sh", ". ./setup.sh; cat ~/notes.txt ~/other/plan.txt; python -c 'import sys; print(sys.prefix)'"
    )
    assert output_of(listener, "sh", "run.sh", sandbox=bwrap) == str(home / "venvs/a")


def test_fifty_at_once_share_nothing_and_leave_nothing(bwrap, tmp_path, monkeypatch):
    with Listener(Gateway()) as first:
        assert first.ca_file  # made now, so that it is not among what is left
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    mounts, stray = Path("/proc/self/mountinfo").read_text(), f"600.{os.getpid()}"
    script = f"""setsid sleep {stray} & for file in shared /tmp/shared ~/shared; do echo $0 >> $file; done
        busybox wget -qO /dev/null http://api.example.test/$0"""
    everyone = threading.Barrier(50, timeout=200)

    def one(number):
        with Listener(gateway := Gateway()) as listener, ThreadPoolExecutor(1) as waiter:
            launch = Launch(
                ("sh", "-c", f"{script}; sleep {stray}", str(number)), sandbox=bwrap, throw_away=True
            )
            met = []

            def until_all_are_running():
                if gateway.requests and not met:
                    met.append(waiter.submit(everyone.wait))
                return "met" if met and met[0].done() and met[0].result() >= 0 else None

            with launch.session(listener) as session:
                session.run(launch, until_all_are_running)
                files = [
                    session.changes.written(each)
                    for each in (Path.cwd(), Path("/tmp/shared"), Path.home() / "shared")
                ]
                return [file.read_text() for each in files for file in each.values()], gateway.urls

    with ThreadPoolExecutor(50) as pool:
        results = list(pool.map(one, range(50)))
    assert results == [([f"{n}\n"] * 3, [f"http://api.example.test/{n}"]) for n in range(50)]
    assert (processes_with(stray), os.listdir(), os.listdir(temporary)) == ([], [], [])
    assert str(tmp_path) not in Path("/proc/self/mountinfo").read_text().replace(mounts, "")


def test_a_private_key_is_replaced_by_another_that_loads(listener, monkeypatch):
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    pem = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption()).decode()
    monkeypatch.setenv("ACCOUNT", json.dumps({"client": "robot", "private_key": pem}))
    account = json.loads(output_of(listener, "printenv", "ACCOUNT"))
    other = forms.load_pem_private_key(account["private_key"].encode(), None)
    assert (account["client"], other.curve.name) == ("robot", "secp256r1")
    assert other.private_numbers() != key.private_numbers()
