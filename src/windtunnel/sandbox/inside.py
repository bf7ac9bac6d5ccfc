"""A script that joins a sandbox's network for a moment, and hands its listening sockets to the listener.

    python inside.py DESCRIPTOR    then, on that socket, a line: PID ADDRESS:PORT...

A process with threads cannot join a user namespace, so this has a process of its own, and imports little.
It answers with the name server's socket, a socket that sees TCP handshakes, and the listeners, in that order.
After the word `stay` it makes a socket for each byte that it gets, of that family, to connect to a service.
With a path for DESCRIPTOR it connects there, and with 0 for PID it is inside already.
"""

from __future__ import annotations

import _socket as socket
import ctypes
import fcntl
import os
import struct
import sys
import time

NS_GET_USERNS, SIOCGIFFLAGS, IFF_UP = 0xB701, 0x8913, 1
SO_ATTACH_FILTER, IP_PKTINFO = 26, 8
LOOPBACK_INDEX = 1
SYN = 0x02
OWN_ADDRESS = "198.18.0.1"
BACKLOG = 1024
PATIENCE = 30.0
# Classic BPF on an IPv4 packet. It keeps the two answers to a SYN: SYN-ACK, and RST-ACK with no sequence.
ANSWERS_TO_SYN = [
    (0xB1, 0, 0, 0),  # X = the length of the IP header
    (0x50, 0, 0, 13),  # A = the TCP flags
    (0x54, 0, 0, 0x17),  # ACK, RST, SYN and FIN
    (0x15, 3, 0, 0x12),
    (0x15, 0, 3, 0x14),
    (0x40, 0, 0, 4),  # A = the sequence number
    (0x15, 0, 1, 0),
    (0x06, 0, 0, 80),  # keep
    (0x06, 0, 0, 0),  # drop
]


def join(pid: int) -> None:
    setns = ctypes.CDLL(None, use_errno=True).setns
    network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    if os.path.samestat(os.fstat(network), os.stat("/proc/self/ns/net")):
        raise OSError("it has no network of its own")
    owner = fcntl.ioctl(network, NS_GET_USERNS)
    ours = os.path.samestat(os.fstat(owner), os.stat("/proc/self/ns/user"))
    for namespace in (network,) if ours else (owner, network):
        if setns(namespace, 0):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def await_loopback() -> None:
    probe, deadline = socket.socket(), time.monotonic() + PATIENCE
    request = struct.pack("16s24x", b"lo")
    while not struct.unpack_from("H", fcntl.ioctl(probe.fileno(), SIOCGIFFLAGS, request), 16)[0] & IFF_UP:
        if time.monotonic() > deadline:
            raise OSError("its loopback never came up")
        time.sleep(0.002)


def claim_every_address() -> None:
    """As `ip address add OWN_ADDRESS dev lo` and `ip route add local default dev lo`."""
    link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
    # Some resolvers give no IPv4 answer on a machine whose one address is 127.0.0.1.
    address = struct.pack("4BIHH", socket.AF_INET, 32, 0, 0, LOOPBACK_INDEX, 8, 2)
    route = struct.pack("8BIHHI", socket.AF_INET, 0, 0, 0, 255, 3, 254, 2, 0, 8, 4, LOOPBACK_INDEX)
    for kind, body in ((20, address + socket.inet_aton(OWN_ADDRESS)), (24, route)):
        link.send(struct.pack("IHHII", 16 + len(body), kind, 0x405, 1, 0) + body)  # create, and answer
        if code := -struct.unpack_from("i", link.recv(4096), 16)[0]:
            raise OSError(code, os.strerror(code))


def name_server() -> socket.socket:
    server = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    server.setsockopt(socket.IPPROTO_IP, IP_PKTINFO, 1)
    server.bind(("0.0.0.0", 53))
    return server


def handshake_watcher() -> socket.socket:
    watcher = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_TCP)
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in ANSWERS_TO_SYN))
    description = struct.pack("HP", len(ANSWERS_TO_SYN), ctypes.addressof(program))
    watcher.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, description)
    return watcher


def handshake_in(packet: bytes) -> tuple[str, int, bool]:
    """Of what the watcher keeps: the address and port that were asked, and whether they accepted."""
    port, flags = struct.unpack_from("!H11xB", packet, (packet[0] & 15) * 4)
    return socket.inet_ntoa(packet[12:16]), port, bool(flags & SYN)


def listening_socket(place: str) -> socket.socket:
    address, port = place.split(":")
    server = socket.socket()
    server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)  # 127.0.0.1:80 beside 0.0.0.0:80
    server.bind((address, int(port)))
    server.listen(BACKLOG)
    return server


def main(where: str) -> None:
    if where.isdecimal():
        listener = socket.socket(fileno=int(where))
    else:
        listener = socket.socket(socket.AF_UNIX)
        listener.connect(where)
    if not (order := listener.recv(65536).decode().split()):
        return
    if pid := int(order[0]):
        join(pid)
    await_loopback()
    claim_every_address()
    places = [each for each in order[1:] if each != "stay"]
    hand_over(listener, [name_server(), handshake_watcher(), *map(listening_socket, places)])
    while "stay" in order and (family := listener.recv(1)):
        hand_over(listener, [socket.socket(family[0])])


def hand_over(listener: socket.socket, made: list[socket.socket]) -> None:
    descriptors = struct.pack(f"{len(made)}i", *(each.fileno() for each in made))
    listener.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, descriptors)])


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except OSError as error:
        sys.exit(error.strerror or str(error))
