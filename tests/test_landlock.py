import socket
import subprocess

import pytest

from windtunnel import landlock

pytestmark = pytest.mark.skipif(landlock.abi() < landlock.TCP, reason="needs Landlock ABI 4")


def test_a_child_writes_only_where_it_may_and_we_stay_free(tmp_path):
    (tmp_path / "open/sub").mkdir(parents=True)
    (tmp_path / "kept").write_text("real")
    script = "echo a >open/a; ln open/a open/sub/a; echo b >kept; rm kept; ln kept open/link; mkdir new"
    with landlock.Rules(writable=[tmp_path / "open", tmp_path / "absent", *landlock.DEVICES]) as rules:
        landlock.under([rules], lambda: subprocess.run(["sh", "-c", script], cwd=tmp_path))
    assert (tmp_path / "kept").read_text() == "real"
    assert sorted(each.name for each in tmp_path.rglob("*")) == ["a", "a", "kept", "open", "sub"]
    (tmp_path / "kept").write_text("ours")


def test_only_the_named_ports_are_reached():
    with socket.create_server(("127.0.0.1", 0)) as named, socket.create_server(("127.0.0.1", 0)) as other:
        with landlock.Rules(ports=[named.getsockname()[1]]) as rules:
            landlock.under([rules], lambda: socket.create_connection(named.getsockname())).close()
            with pytest.raises(PermissionError):
                landlock.under([rules], lambda: socket.create_connection(other.getsockname()))
        socket.create_connection(other.getsockname()).close()


def test_rules_of_ports_beside_those_of_files_let_a_file_move(tmp_path):
    (tmp_path / "inbox").mkdir()
    (file := tmp_path / "inbox" / "1.txt").touch()
    rules = [landlock.Rules(writable=[tmp_path]), landlock.Rules(ports=[1])]
    assert landlock.under(rules, lambda: file.rename(tmp_path / "1.txt")).exists()
