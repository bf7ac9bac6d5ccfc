"""An API's description, from a file or a URL."""

import os
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from windtunnel.builtin.openapi.documents import MAX_SPEC_BYTES, Documents, keep
from windtunnel.builtin.openapi.model import Api
from windtunnel.builtin.openapi.nodes import Node
from windtunnel.builtin.openapi.read_discovery import read_discovery
from windtunnel.builtin.openapi.read_openapi import read_openapi
from windtunnel.core.errors import UsageError
from windtunnel.core.files import cache_folder
from windtunnel.core.hosts import is_url

FETCH_SECONDS = 30
_loaded: dict[Path, tuple[Api, object]] = {}


def load_api(source: str | Path) -> Api:
    """Read once, for as long as its files stay as they are. A URL is fetched once, and its copy kept."""
    url = str(source) if is_url(source) else ""
    path = _copy_of(url) if url else Path(os.path.abspath(source))
    if "\0" in str(path):
        raise UsageError(f"{str(source)!r} is not the name of a file.")
    api, version = _loaded.get(path, (None, None))
    if api is None or version != _version_of(api.files):
        api = _load(path, url)
        _loaded[path] = api, _version_of(api.files)
    return api


def _version_of(files: Sequence[Path]) -> object:
    found = (os.stat(each) for each in files if os.path.exists(each))
    return [(each.st_ino, each.st_ctime_ns, each.st_size) for each in found]


def _load(path: Path, url: str) -> Api:
    try:
        api = _read(Documents(path, _shown(url) if url else _near(path), alone=bool(url)))
    except UsageError:
        if url:  # a sign-in page, say, which must not stand for the spec from now on
            path.unlink(missing_ok=True)
        raise
    if url:
        api.servers = _at(url, api.servers)
        for endpoint in api.endpoints:
            endpoint.servers = _at(url, endpoint.servers)
    return api


def _at(url: str, servers: Sequence[str]) -> list[str]:
    return [each if "//" in each else urljoin(_shown(url), each or "/").rstrip("/") for each in servers]


def _read(documents: Documents) -> Api:
    root = documents.root if isinstance(documents.root, dict) else {}
    top = Node(root, "", documents)
    if "discoveryVersion" in root:
        api = read_discovery(top)
    elif top.text("openapi").startswith("3") or top.text("swagger").startswith("2"):
        api = read_openapi(top)
    else:
        raise UsageError(
            f"{documents.source} is not an API's description: it has no `openapi: 3.x`, `swagger: 2.0` or "
            "`discoveryVersion` at its top."
        )
    if not api.endpoints:
        raise UsageError(
            f"{documents.source} describes no operations: it has nothing under `paths` or `resources`."
        )
    return api


def _near(path: Path) -> str:
    return str(path).removeprefix(os.path.join(os.getcwd(), ""))


def _shown(url: str) -> str:
    """Less any password or query, which may be a secret."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _copy_of(url: str) -> Path:
    copy = cache_folder("specs") / f"{sha256(url.encode(errors='replace')).hexdigest()[:32]}.fetched"
    if not copy.is_file():
        keep(copy, _fetched(url))
    return copy


def _fetched(url: str) -> bytes:
    from http.client import HTTPException
    from urllib.request import Request, urlopen

    try:
        with urlopen(Request(url, headers={"User-Agent": "windtunnel"}), timeout=FETCH_SECONDS) as reply:
            return bytes(reply.read(MAX_SPEC_BYTES + 1))
    except (OSError, HTTPException, ValueError) as error:
        raise UsageError(
            f"cannot fetch the spec {_shown(url)}: {error}. Download it, and name the file."
        ) from None
