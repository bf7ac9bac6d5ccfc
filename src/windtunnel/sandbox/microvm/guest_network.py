"""The guest's network is loopback alone. It is laid out as the sandbox's, where the relay acts it out."""

import fcntl
import socket
import struct
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from typing import Any

from windtunnel.sandbox import inside
from windtunnel.sandbox.microvm.channel import Channel

SIOCSIFFLAGS = 0x8914


class GuestNetwork:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        with socket.socket() as probe:
            fcntl.ioctl(probe, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", inside.IFF_UP))
        inside.claim_every_address()
        self._name_server = socket.socket(fileno=inside.name_server().detach())
        self._watcher = socket.socket(fileno=inside.handshake_watcher().detach())
        for each, read in ((self._name_server, self._pass_lookups), (self._watcher, self._pass_handshakes)):
            each.setblocking(False)
            channel.readers[each.fileno()] = read
        self._ports: set[int] = set()
        self._told: set[tuple[str, int, bool]] = set()
        self._numbers = count()
        self._askers: dict[bytes, tuple[bytes, bytes, Any]] = {}  # by our id: theirs, whom they asked, who

    def serve(self, places: Iterable[str]) -> None:
        for place in places:
            self._channel.serve(socket.socket(fileno=inside.listening_socket(place).detach()))
            self._ports.add(int(place.partition(":")[2]))

    def _pass_lookups(self) -> None:
        with suppress(OSError):
            while True:
                query, extras, _, client = self._name_server.recvmsg(4096, socket.CMSG_SPACE(12))
                ours, asked = (next(self._numbers) & 0xFFFF).to_bytes(2, "big"), extras[0][2][8:12]
                self._askers[ours] = query[:2], asked, client
                self._channel.datagram("lookup", socket.inet_ntoa(asked), (ours + query[2:]).hex())

    def answer(self, text: str) -> None:
        answer = bytes.fromhex(text)
        self._channel.moved += 1
        with suppress(KeyError, OSError):
            theirs, asked, client = self._askers.pop(answer[:2])
            source = (socket.IPPROTO_IP, inside.IP_PKTINFO, struct.pack("i4s4x", 0, asked))
            self._name_server.sendmsg([theirs + answer[2:]], [source], 0, client)

    def _pass_handshakes(self) -> None:
        """Those that the relay does not see: the refused, and those with the agent's own servers."""
        with suppress(OSError):
            while packet := self._watcher.recv(80):
                address, port, is_accepted = seen = inside.handshake_in(packet)
                if seen not in self._told and not (is_accepted and port in self._ports):
                    self._told.add(seen)
                    self._channel.note("handshake", address, port, is_accepted)
