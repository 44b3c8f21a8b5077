"""What the relay keeps for a reader that has fallen behind."""

import io

import pytest

from mpidoctor.supervise.backlog import Backlog, Piece, take_pieces, write_piece

MIB = 1 << 20


def numbered(number):
    return b"block %06d\n" % number + b"x" * 60_000


def drained(backlog):
    backlog.close()
    return list(iter(backlog.take, None))


def test_streams_keep_the_order_of_their_arrival():
    backlog, added = Backlog(), [(number % 3 % 2, numbered(number)) for number in range(100)]
    for stream, text in added:
        backlog.add(stream, text)
    assert [(piece.stream, piece.text) for piece in drained(backlog)] == added


def test_a_full_backlog_keeps_both_ends_and_the_quiet_stream():
    backlog, texts = Backlog(2 * MIB), [numbered(number) for number in range(200)]
    for number, text in enumerate(texts):
        backlog.add(0, text)
        if number == 50:
            backlog.add(1, b"error\n")
    pieces = drained(backlog)
    flood = [piece for piece in pieces if piece.stream == 0]
    assert [piece.text for piece in pieces if piece.stream == 1] == [b"error\n"]
    assert (flood[0].text, flood[-1].text) == (texts[0], texts[-1])
    assert sum(len(piece.text) for piece in flood) < 3.1 * MIB
    assert sum(len(piece.text) + piece.gap_bytes for piece in flood) == sum(map(len, texts))


def test_tiny_writes_are_bounded_too():
    backlog = Backlog(MIB)
    for _ in range(50_000):
        backlog.add(0, b".")
    assert len(drained(backlog)) < 10_000


@pytest.mark.parametrize("unit", [b"step is done\n", b"\n", b"\0"])
def test_repeats_cannot_push_a_message_out(unit):
    backlog, flood = Backlog(10 * MIB), unit * (20 * MIB // len(unit))
    data = flood + b"error\n" + flood
    for start in range(0, len(data), 1 << 16):
        backlog.add(0, data[start : start + (1 << 16)])
    pieces = drained(backlog)
    assert b"".join(piece.text for piece in pieces).replace(unit, b"").strip() == b"error"
    assert sum(len(piece.text) + piece.repeat_bytes for piece in pieces) == len(data)


def test_pieces_survive_any_cut_of_the_channel():
    channel, sent = io.BytesIO(), [Piece(-1, 1.5, 0, 0, False, b"a"), Piece(1, 2, 3, 4, True, b"b")]
    for piece in sent:
        write_piece(channel, piece)
    received, pieces = bytearray(), []
    for byte in channel.getvalue():
        received.append(byte)
        pieces += take_pieces(received)
    assert pieces == sent
