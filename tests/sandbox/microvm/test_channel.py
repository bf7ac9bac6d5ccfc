"""Both ends of the channel, in this process."""

import json
import os
import socket
import struct
from contextlib import ExitStack, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from windtunnel.sandbox.microvm import channel
from windtunnel.sandbox.microvm.channel import CREDIT, DATA, NOTE, WINDOW, Broken, Channel, Frames, frame
from windtunnel.sandbox.microvm.relay import Rest

quickly = settings(derandomize=True, max_examples=100, deadline=None)
frames = st.lists(st.tuples(st.integers(0, CREDIT), st.integers(0, 2**32 - 1), st.binary(max_size=30)))


@quickly
@given(frames, st.lists(st.integers(0, 200)))
def test_frames_come_out_as_they_went_in_however_the_bytes_are_cut(sent, cuts):
    data, reader, cuts = b"".join(frame(*each) for each in sent), Frames(), sorted(cuts)
    pieces = (data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True))
    assert [each for piece in pieces for each in reader.take(piece)] == sent


@quickly
@given(st.lists(st.tuples(st.sampled_from([0, 2, 3, 4, 5, 6]), st.integers(0, 2), st.binary(max_size=9))))
def test_nonsense_breaks_the_channel_and_does_nothing_worse(sent):
    ours, theirs = socket.socketpair()
    with ours, theirs, suppress(Broken):
        end = Channel(ours.fileno(), channel.HOSTS_FIRST, list)
        end.receive_into(1, sink := os.open(os.devnull, os.O_WRONLY))
        theirs.sendall(b"".join(frame(*each) for each in sent))
        try:
            end.turn(0)
        finally:
            with suppress(OSError):
                os.close(sink)


def test_a_frame_that_is_too_long_is_refused_before_it_is_read():
    with pytest.raises(Broken):
        list(Frames().take(channel.HEAD.pack(NOTE, 0, channel.MAX_FRAME + 1)))


class Ends:
    def __init__(self, stack):
        self.stack, self.notes = stack, []
        self.wires = [stack.enter_context(each) for each in socket.socketpair()]
        self.guest = Channel(self.wires[0].fileno(), channel.GUESTS_FIRST, self.notes.append)
        self.host = Channel(self.wires[1].fileno(), channel.HOSTS_FIRST, self.notes.append)

    def settle(self):
        moved = None
        while moved != (moved := (self.guest.moved, self.host.moved)):
            self.guest.turn(0.002), self.host.turn(0.002)

    def connection(self):
        """A client and its server. One network has both, so the port is the guest's only for a moment."""
        with socket.create_server(("127.0.0.1", 0)) as port:
            self.guest.serve(port)
            client = socket.create_connection(port.getsockname(), timeout=10)
            self.guest.turn(10)
            del self.guest.readers[port.fileno()]
            self.host.turn(10)
            port.settimeout(10)
            (server := port.accept()[0]).settimeout(10)
        return self.stack.enter_context(client), self.stack.enter_context(server)


@pytest.fixture
def ends():
    with ExitStack() as stack:
        yield (made := Ends(stack))
        for each in (*made.guest._streams.values(), *made.host._streams.values()):
            each.link.close() if each.link else os.close(each.descriptor)


def test_a_half_closed_connection_still_carries_the_answer(ends):
    client, server = ends.connection()
    client.sendall(b"question"), client.shutdown(socket.SHUT_WR)
    ends.settle()
    assert (server.recv(100), server.recv(100)) == (b"question", b"")
    server.sendall(b"answer"), server.close()
    ends.settle()
    assert (client.recv(100), client.recv(100)) == (b"answer", b"")


def test_a_reset_stays_a_reset_and_follows_what_was_sent(ends):
    client, server = ends.connection()
    server.sendall(b"half")
    server.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    server.close()
    ends.settle()
    assert client.recv(100) == b"half"
    with pytest.raises(ConnectionResetError):
        client.recv(100)


def test_a_reader_that_stalls_holds_up_its_writer_and_no_other(ends):
    (stalled, late_reader), (client, server) = ends.connection(), ends.connection()
    stalled.setblocking(False)
    block, sent = bytes(range(256)) * 1024, bytearray()
    with pytest.raises(BlockingIOError):
        for _ in range(1000):
            sent += block[: stalled.send(block)]
            ends.settle()
    client.sendall(b"through")
    ends.settle()
    assert server.recv(100) == b"through"
    stalled.close()
    received = bytearray()
    while data := ends.settle() or late_reader.recv(len(sent)):
        received += data
    assert received == sent


def test_an_end_that_ignores_the_window_is_cut_off(ends):
    unread, pipe = os.pipe()
    ends.stack.callback(os.close, unread)
    ends.host.receive_into(channel.STDOUT, pipe)
    with pytest.raises(Broken, match="room"):
        for _ in range(4 * WINDOW // 8192):
            ends.wires[0].sendall(frame(DATA, channel.STDOUT, bytes(8192)))
            ends.host.turn(10)


def test_a_resting_guest_is_held_until_the_world_stirs(ends):
    ours, theirs = (ends.stack.enter_context(each) for each in socket.socketpair())
    rest, told = Rest(ends.host, theirs), ends.stack.enter_context(ours.makefile())
    rest.ask(1), rest.after_a_turn(), rest.hear(1, [], 0)
    rest._until = float("inf")
    ends.guest.note("later")
    rest.ask(2), ends.host.turn(0), ends.settle(), rest.after_a_turn()
    assert json.loads(told.readline())[2:] == json.loads(told.readline())[2:] == [[], "0 0"]
    assert ends.notes == [["question", 1, "rest"]]

    rest.ask(3), ends.host.datagram("lookup"), rest.after_a_turn(), ends.host.turn(0), ends.settle()
    assert ["question", 3, "rest"] in ends.notes and ["later"] in ends.notes
