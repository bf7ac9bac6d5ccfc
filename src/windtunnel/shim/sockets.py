"""Names resolve to marker addresses, and connections to anything but loopback go to the listener."""

from __future__ import annotations

import _thread
import errno
import os
import sys

from . import clock, mocks, state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .patches import Patches

# Inside 127/8, so that native code which is handed a marker cannot leave the machine with it.
MARKER_PREFIX = "127.119."
_markers: dict[str, str] = {}  # by name; kept between worlds, as clients cache addresses
_names: dict[str, str] = {}  # by marker
_lock = _thread.allocate_lock()


def install(patches: Patches) -> None:
    def patch_socket(module: Any, kind: str) -> None:
        for name in ("getaddrinfo", "gethostbyname", "gethostbyname_ex"):
            patches.wrap(module, name, _resolve)
        patches.wrap(module, f"{kind}.connect", _connect)
        patches.wrap(module, f"{kind}.connect_ex", _connect_ex)

    def patch_uvloop(uvloop: Any) -> None:
        patches.wrap(uvloop, "Loop.getaddrinfo", _resolve_method)
        patches.wrap(uvloop, "Loop.sock_connect", _uvloop_sock_connect)
        patches.wrap(uvloop, "Loop.create_connection", _uvloop_create_connection)

    def patch_aiodns(aiodns: Any) -> None:
        # The first came in a later version, and the second is deprecated. It must have one of them.
        has_old = patches.find(aiodns, "DNSResolver.gethostbyname", optional=True) is not None
        patches.wrap(aiodns, "DNSResolver.getaddrinfo", _resolve_method, optional=has_old)
        patches.wrap(aiodns, "DNSResolver.gethostbyname", _resolve_method, optional=True)

    mocks.install(patches)
    patches.on_import("socket", lambda socket: patch_socket(socket, "socket"))
    patches.on_import("gevent._socketcommon", lambda common: patch_socket(common, "SocketMixin"))
    patches.on_import("uvloop", patch_uvloop)
    patches.on_import("aiodns", patch_aiodns)
    patches.on_import(
        "httplib2", lambda httplib2: patches.wrap(httplib2, "Http._conn_request", _reconnect_if_closed)
    )


def guard_earlier_connections(patches: Patches) -> None:
    """A fixture's client may have connected before the world was there to refuse it."""
    import socket
    import ssl

    for path in ("socket.send", "socket.sendall", "socket.sendmsg"):
        patches.wrap(socket, path, _send)
    patches.wrap(ssl, "SSLSocket.send", _send)


def _send(original: Any, sock: Any, *args: Any, **kwargs: Any) -> Any:
    target = state.current()
    port = target.earlier.get(sock.fileno()) if target else None
    if target and port and _thread.get_ident() not in target.bystanders:
        is_the_same = _peer_port(sock) == port  # descriptors are used again
        if is_the_same and target.ask(f"earlier {port}") != "yes":
            raise _refusal(port)
        target.earlier.pop(sock.fileno(), None)
    return original(sock, *args, **kwargs)


def _peer_port(sock: Any) -> object:
    try:
        return sock.getpeername()[1]
    except (OSError, IndexError):
        return None


def _refusal(port: int) -> OSError:
    table = "add [databases.app] to the world file. For your own server, " * state.is_for_postgres(port)
    message = f"windtunnel refused port {port}: {table}add --local {port}, or local=[{port}] in Python"
    return ConnectionRefusedError(errno.ECONNREFUSED, message)


def _reconnect_if_closed(original: Any, http: Any, connection: Any, *args: Any, **kwargs: Any) -> Any:
    """httplib2 alone writes to a pooled connection without looking whether an earlier world closed it."""
    target = state.current()
    if target and target.in_process and getattr(connection, "sock", None) is not None:
        import select

        idle = select.poll()
        idle.register(connection.sock, select.POLLIN)
        if idle.poll(0):
            connection.close()
    return original(http, connection, *args, **kwargs)


def _text(host: Any) -> str:
    if isinstance(host, (bytes, bytearray)):
        return host.decode("latin-1").lower()
    if not isinstance(host, str):
        return ""
    return (host if host.isascii() else host.encode("idna").decode()).lower()


def _is_this_machine(name: str) -> bool:
    return state.is_loopback(name) or name == os.uname().nodename.lower()


def _marker(host: Any) -> Any:
    """The address that stands for a remote name. Anything else is given back as it is."""
    name = _text(host)
    if (target := state.current()) is None or state.is_address(name) or _is_this_machine(name):
        return host
    if target.sandboxed:  # the sandbox's own address for it, which works for native code too
        import _socket

        address = _socket.gethostbyname(name)
        _names[address] = name
        return address
    with _lock:
        if name not in _markers:
            number = len(_markers) + 1
            _markers[name] = f"{MARKER_PREFIX}{number >> 8 & 255}.{number & 255}"
            _names[_markers[name]] = name
        return _markers[name]


def _resolve(original: Any, host: Any, *args: Any, **kwargs: Any) -> Any:
    import socket

    flags = kwargs.get("flags", args[4] if len(args) > 4 else 0)
    marker = host if flags & socket.AI_NUMERICHOST else _marker(host)
    if marker is not host:
        if kwargs.get("family", args[1] if len(args) > 1 else 0) == socket.AF_INET6:
            marker = f"::ffff:{marker}"
        # That flag can hide IPv4 on a machine with no network.
        if flags & socket.AI_ADDRCONFIG and "flags" in kwargs:
            kwargs["flags"] = flags & ~socket.AI_ADDRCONFIG
        elif flags & socket.AI_ADDRCONFIG:
            args = (*args[:4], flags & ~socket.AI_ADDRCONFIG)
    return original(marker, *args, **kwargs)


def _resolve_method(original: Any, resolver: Any, host: Any, *args: Any, **kwargs: Any) -> Any:
    return _resolve(lambda *a, **k: original(resolver, *a, **k), host, *args, **kwargs)


def destination(target: state.Target, host: Any, port: int) -> str | None:
    """The name to give the listener, or None for a connection that is left alone. Raises if it is refused."""
    name = _text(host)
    meant = _names.get(name[7:] if name.startswith("::ffff:") else name)
    if meant is not None or not _is_this_machine(name):
        return meant or name
    if port in target.loopback:
        return name or "127.0.0.1"
    if port == target.port:
        clock.note_call(target)
    elif target.guarded and not _is_dasks_own(target) and target.ask(f"local {port}") != "yes":
        raise _refusal(port)
    return None


def _is_dasks_own(target: state.Target) -> bool:
    """A worker talks to its scheduler and its peers while it makes a run."""
    frame: Any = sys._getframe() if _thread.get_ident() in target.bystanders else None
    while frame and not frame.f_globals.get("__name__", "").startswith("distributed.comm."):
        frame = frame.f_back
    return frame is not None


def _redirect(sock: Any, address: Any) -> bool:
    import socket

    target = state.current()
    if (
        target is None
        or sock.family not in (socket.AF_INET, socket.AF_INET6)
        or sock.type != socket.SOCK_STREAM
        or not (isinstance(address, tuple) and len(address) > 1 and isinstance(address[1], int))
    ):
        return False
    name = destination(target, address[0], address[1])
    if name is not None:
        join_listener(target, sock, name, address[1])
    return name is not None


def join_listener(target: state.Target, sock: Any, host: str, port: int) -> None:
    """Connect at once, even a non-blocking socket, so that our line goes ahead of the client's bytes."""
    import _socket

    if host.split() != [host]:
        raise _socket.gaierror(_socket.EAI_NONAME, "Name or service not known")
    sock = getattr(sock, "_sock", sock)  # gevent wraps the real one
    raw, name = _socket.socket, os.urandom(8).hex()
    if agent := os.environ.get("WINDTUNNEL_AGENT"):
        name += "/" + "".join(f"%{byte:02x}" for byte in os.fsencode(agent[:64]))
    timeout = sock.gettimeout()
    raw.settimeout(sock, state.ASK_TIMEOUT)
    try:
        raw.connect(
            sock, ("::ffff:127.0.0.1" if sock.family == _socket.AF_INET6 else "127.0.0.1", target.port)
        )
        raw.setsockopt(sock, _socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        raw.sendall(sock, state.MARK + f"to {host} {port} {name}\n".encode())
    finally:
        raw.settimeout(sock, timeout)
    target.names[sock.fileno()] = name
    clock.note_call(target)


def _connect(original: Any, sock: Any, address: Any) -> None:
    if not _redirect(sock, address):
        original(sock, address)


def _connect_ex(original: Any, sock: Any, address: Any) -> Any:
    try:
        if _redirect(sock, address):
            return 0
    except OSError as error:
        return error.errno or errno.ETIMEDOUT
    return original(sock, address)


async def _uvloop_sock_connect(original: Any, loop: Any, sock: Any, address: Any) -> None:
    if not _redirect(sock, address):
        await original(loop, sock, address)


async def _uvloop_create_connection(
    original: Any, loop: Any, protocol_factory: Any, host: Any = None, port: Any = None, **options: Any
) -> Any:
    import socket

    target = state.current()
    name = destination(target, host, int(port)) if target and host and port else None
    if target is None or name is None:
        return await original(loop, protocol_factory, host, port, **options)
    if options.get("ssl") and options.get("server_hostname") is None:
        options["server_hostname"] = name
    options.pop("local_addr", None)
    sock = socket.socket()
    try:
        join_listener(target, sock, name, int(port))
        sock.setblocking(False)
        return await original(loop, protocol_factory, sock=sock, **options)
    except BaseException:
        sock.close()
        raise
