"""What the guest's program needs in the initial file system: this interpreter, and the modules that it uses.

Run as a script, in an interpreter that has loaded nothing else, this writes them to stdout.
"""

import marshal
import os
import sys

HOME = "/python"
PROGRAM = f"{HOME}/bin/python"
GUEST = "windtunnel.sandbox.microvm.guest"
# Process 1 becomes this, once the kernel's modules are loaded and /proc, /sys and /dev are mounted.
COMMAND = (PROGRAM, "-S", "-s", "-B", "-X", "utf8", "-c", f"from {GUEST} import main; main()")
ENVIRONMENT = {"PYTHONHOME": HOME, "PYTHONPATH": f"{HOME}/modules", "LD_LIBRARY_PATH": f"{HOME}/lib"}
SOURCE = os.path.abspath(os.path.join(__file__, "../../../.."))  # the folder that holds our package


def files() -> dict[str, bytes]:
    """By absolute path in the guest. Each is a plain file, and may be executable."""
    import subprocess

    made = subprocess.run([sys.executable, "-I", "-S", __file__], capture_output=True, check=True)
    found: dict[str, bytes] = marshal.loads(made.stdout)
    return found


def _content(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _modules() -> dict[str, bytes]:
    """As bytecode, since to compile in an emulated guest is slow."""
    from importlib.machinery import ExtensionFileLoader, SourceFileLoader

    loaded = dict(sys.modules)
    from importlib.util import MAGIC_NUMBER

    found = {}
    for name, module in loaded.items():
        loader, place = getattr(module, "__loader__", None), f"{HOME}/modules/{name.replace('.', '/')}"
        if isinstance(loader, ExtensionFileLoader):
            found[f"{place}.so"] = _content(loader.path)
        elif isinstance(loader, SourceFileLoader) and loader.name == name != "__main__":
            code = compile(_content(loader.path), name, "exec", dont_inherit=True)
            place += "/__init__" * loader.is_package(name)
            found[f"{place}.pyc"] = MAGIC_NUMBER + bytes(12) + marshal.dumps(code)
    return found


def _libraries() -> dict[str, bytes]:
    """Each by the name that it was asked for. The loader itself must keep its path."""
    import ctypes

    class Loaded(ctypes.Structure):
        _fields_ = (("address", ctypes.c_void_p), ("name", ctypes.c_char_p))

    paths: list[str] = []
    visitor = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(Loaded), ctypes.c_size_t, ctypes.c_void_p)
    visit = visitor(lambda each, *_: paths.append(os.fsdecode(each.contents.name)) or 0)  # type: ignore[func-returns-value]
    ctypes.CDLL(None).dl_iterate_phdr(visit, None)
    modules = {getattr(each, "__file__", None) for each in sys.modules.values()}
    found = {}
    for path in paths:
        if os.path.isabs(path) and path not in modules:
            name = os.path.basename(path)
            found[path if name.startswith("ld-") else f"{HOME}/lib/{name}"] = _content(path)
    return found


if __name__ == "__main__":
    sys.path.append(SOURCE)
    __import__(GUEST)
    gathered = {PROGRAM: _content(sys.executable), **_modules(), **_libraries()}
    sys.stdout.buffer.write(marshal.dumps(dict(sorted(gathered.items()))))
