"""The project that the agents work on, made anew in the backend that the command line names."""

import tempfile
from contextlib import contextmanager

from windtunnel import execution

FILES = {
    "src/inbox.py": "def recieve(message):\n    return message.strip()\n",
    "src/main.py": "from inbox import recieve\n\nprint(recieve(' hello '))\n",
    "src/outbox.py": "def send(message):\n    print(message)\n",
    "src/notes.txt": "We recieve mail at nine.\n",
}
FIX = [{"old_string": "recieve", "new_string": "receive", "replace_all": True}]
LIMITS = {"timeout": 30, "sandbox_write_access": False, "network_permission": "none"}


@contextmanager
def open_project(kind="fake", image="busybox"):
    with tempfile.TemporaryDirectory() as root:
        backend = {
            "fake": lambda: execution.FakeExecutionBackend(shell=True),
            "host": lambda: execution.HostExecutionBackend(root),
            "bwrap": lambda: execution.BubblewrapExecutionBackend(root),
            "container": lambda: execution.ContainerExecutionBackend(root, image),
            "microvm": lambda: execution.MicroVMExecutionBackend(root),
        }[kind]()
        with backend:
            for path, text in FILES.items():
                backend.write_file(path, text)
            yield execution.traced(backend)
