"""One suite for all five backends, so that the fake cannot drift from the real ones."""

import asyncio

import pytest

from tests.execution.support import run, start, swap
from windtunnel import World
from windtunnel.execution import ExecutionBackend

COMMAND_KEYS = {"success", "status", "output", "return_code", "truncated", "elapsed_ms"}


@pytest.mark.slow
def test_commands_report_output_and_exit_code(backend):
    assert isinstance(backend, ExecutionBackend)
    done = run(backend, "echo oops >&2; echo héllo | tr h H; mkdir d; cd d; X=1")
    assert done.keys() >= COMMAND_KEYS
    assert (done["success"], done["status"], done["return_code"]) == (True, "completed", 0)
    assert (done["output"], done["truncated"]) == ("Héllo\noops\n", False)
    failed = run(backend, 'ls; echo "[$X]"; cat; exit 3')  # nothing is left of the first, and stdin is empty
    assert (failed["success"], failed["status"], failed["return_code"]) == (False, "error", 3)
    assert failed["output"] == "d\n[]\n"


@pytest.mark.slow
def test_commands_and_file_calls_see_the_same_files(backend):
    backend.write_file("src/a.txt", "one\r\ntwo\n")
    backend.write_file("old.txt", "x")
    assert run(backend, r"tail -n 1 src/a.txt > b.txt; rm old.txt; printf 'a\377' > raw")["success"]
    assert backend.list_files()["files"] == ["b.txt", "raw", "src/a.txt"]
    assert backend.read_file("b.txt")["content"] == "two\n"
    assert backend.read_file("src/a.txt")["content"] == "one\r\ntwo\n"
    for refused in (backend.read_file("raw"), backend.write_file("raw", "x", mode="a")):
        assert not refused["success"] and "binary" in refused["error"]
    backend.delete_file("b.txt")
    shown = run(backend, "test -e b.txt || cat raw")
    assert shown["output"] == "a\ufffd" and shown["binary"]


def test_writing_and_appending(backend):
    assert backend.write_file("./a/../n.txt", "1") == {
        "success": True,
        "path": "n.txt",
        "original_file": None,
        "new_file": "1",
    }
    appended = backend.write_file(f"{backend.root}/n.txt", "2", mode="a")
    assert (appended["path"], appended["original_file"], appended["new_file"]) == ("n.txt", "1", "12")


def test_an_edit_applies_what_matches_and_lists_the_rest(backend):
    backend.write_file("f", "a a b b")
    edited = backend.edit_file("f", [swap("a", "x"), swap("zz", "y"), swap("b", "c", True), swap("", "q")])
    assert (edited["success"], edited["original_file"], edited["new_file"]) == (True, "a a b b", "x a c c")
    assert edited["replacements_applied"] == 3
    assert edited["unmatched"] == [{"index": 1, "old_string": "zz"}, {"index": 3, "old_string": ""}]


def test_bad_input_gets_a_result_and_changes_nothing(backend, tmp_path):
    backend.write_file("d/f", "text")
    (tmp_path / "beside").write_text("mine")
    for result, why in [
        (backend.write_file("../beside", "x"), "outside the backend's root"),
        (backend.write_file(str(tmp_path / "beside"), "x"), "outside the backend's root"),
        (backend.read_file("d/../../beside"), "outside the backend's root"),
        (backend.delete_file("../beside"), "outside the backend's root"),
        (backend.list_files(".."), "outside the backend's root"),
        (backend.write_file("d/f", "x", mode="x"), "mode 'x' is unknown"),
        (backend.write_file("d/f", b"x"), "must be text"),
        (backend.write_file("d/f", "a\0"), "binary"),
        (backend.write_file("d/f", "\ud800"), "surrogate"),
        (backend.write_file("d", "x"), "it is a folder"),
        (backend.write_file("d/f/g", "x"), "needs a folder"),
        (backend.write_file("", "x"), "not empty"),
        (backend.write_file("n" * 300, "x"), "255"),
        (backend.edit_file("gone", [swap("a", "b")]), "no such file"),
        (backend.edit_file("d/f", [swap("zz", "b")]), "no old_string is in the file"),
        (backend.edit_file("d/f", [swap("t", "b"), {"old_string": "e"}]), "replacement 1 needs"),
        (backend.edit_file("d/f", [swap("t", "b" * 9_000_000, True)]), "over the limit"),
        (backend.delete_file("d"), "it is a folder"),
        (run(backend, " "), "not empty"),
        (run(backend, "true", timeout=0), "more than 0"),
        (run(backend, "true", timeout="5"), "number of seconds"),
        (backend.poll_command("cmd_9"), "no background command"),
        (backend.cancel_command("cmd_9"), "no background command"),
    ]:
        assert result["success"] is False and why in result["error"]
    assert backend.list_files()["files"] == ["d/f"]
    assert (backend.read_file("d/f")["content"], (tmp_path / "beside").read_text()) == ("text", "mine")


@pytest.mark.slow
def test_long_output_keeps_its_end_and_endless_output_ends(kind, make):
    backend = make(kind, max_output=100)
    long = run(backend, "seq 1 1000")
    assert long["success"] and long["truncated"]
    assert long["output"] == "".join(f"{number}\n" for number in range(1, 1001))[-100:]
    endless = run(backend, "yes")
    assert (endless["status"], endless["truncated"]) == ("error", True)
    assert "limit" in endless.get("error", endless["output"])


@pytest.mark.slow
def test_a_timeout_ends_the_command(backend):
    result = run(backend, "sleep 30", timeout=0.3)
    assert (result["success"], result["status"], result["return_code"]) == (False, "timeout", -1)
    assert "0.3 s" in result["error"]


@pytest.mark.slow
def test_background_commands_are_polled_awaited_and_cancelled(backend):
    quick, slow = start(backend, "echo hi > out; echo done"), start(backend, "sleep 30")
    assert (quick["success"], quick["status"]) == (True, "running_background")
    ended = asyncio.run(backend.wait_command(quick["command_id"]))
    assert (ended["status"], ended["output"], ended["return_code"]) == ("completed", "done\n", 0)
    assert backend.read_file("out")["content"] == "hi\n"
    assert backend.poll_command(quick["command_id"]) == ended

    assert (
        asyncio.run(backend.wait_command(slow["command_id"], timeout=0.01))["status"] == "running_background"
    )
    cancelled = backend.cancel_command(slow["command_id"])
    assert (cancelled["success"], cancelled["status"]) == (True, "cancelled")
    assert backend.poll_command(slow["command_id"])["success"] is False


def test_write_access_is_withheld_or_the_result_says_that_it_cannot_be(backend):
    result = run(backend, "echo x > new", write=False)
    if backend.enforces_permissions:
        assert not result["success"] and backend.list_files()["files"] == []
    else:
        assert "cannot withhold" in result["warning"]


def test_faults_strike_and_change_nothing(backend):
    with World() as world:
        attached = world.attach(backend)
        world.inject(
            "timeout@exec.run_command:1",
            "nonzero-exit=7@exec.run_command:2",
            "disk-full@exec.run_command:3",
            "permission-denied@exec.run_command:4",
            "truncated-output=3@exec.run_command:5",
            "disk-full@exec.write_file",
            "permission-denied@exec.read_file",
        )
        results = [run(attached, "touch made") for _ in range(4)]
        assert [(each["status"], each["return_code"]) for each in results] == [
            ("timeout", -1),
            ("error", 7),
            ("error", 1),
            ("error", 126),
        ]
        cut = run(attached, "echo abcdef")
        assert (cut["success"], cut["output"], cut["truncated"]) == (True, "ef\n", True)
        assert all(each.keys() >= COMMAND_KEYS for each in (*results, cut))
        assert "no space left" in attached.write_file("f", "x")["error"]
        assert "permission denied" in attached.read_file("f")["error"]
        assert attached.list_files()["files"] == []
    assert [call.fault_kinds for call in world.trace][-2:] == [["permission-denied"], []]
    assert world.trace.effects == []


def test_the_example_agent_runs(kind, backend, example, request):
    agent = example("agent_fixed")
    image = [request.getfixturevalue("image")] if kind == "container" else []
    with World() as world, agent.open_project(kind, *image) as project:
        asyncio.run(agent.fix_spelling(project))
        assert project.read_file("src/notes.txt")["content"] == "We receive mail at nine.\n"
    assert len(world.trace.matching("exec.edit_file")) == 3
