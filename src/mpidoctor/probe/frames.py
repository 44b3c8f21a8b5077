"""Carry a document over a launcher's output, which labels, splits and interleaves lines."""

from __future__ import annotations

import binascii
import contextlib
import os
import re
import zlib

MARK = "@mpidoctor"
# Short enough for one atomic write, and for srun to label it as one line.
_PIECE_CHARACTERS = 700
_FRAME = re.compile(MARK.encode() + rb":(\w{12}):(\d{1,5}):(\d{1,5}):([\w+/=]+):(\w{8})@")
FRAME_LINE = re.compile(_FRAME.pattern + rb"\r?\n")
_MAX_DOCUMENT_BYTES = 16 << 20


def encode(document: object) -> list[bytes]:
    """The lines that carry a record."""
    # Late, since `run` needs only the patterns before its job starts.
    from .records.encoding import to_json

    text = binascii.b2a_base64(zlib.compress(to_json(document)), newline=False).decode()
    pieces = [text[at : at + _PIECE_CHARACTERS] for at in range(0, len(text), _PIECE_CHARACTERS)]
    name = os.urandom(6).hex()
    return [
        f"{MARK}:{name}:{index}:{len(pieces)}:{piece}:{zlib.crc32(piece.encode()):08x}@\n".encode()
        for index, piece in enumerate(pieces)
    ]


def send(document: object, descriptors: tuple[int, ...]) -> None:
    frames = encode(document)
    for descriptor in descriptors:
        with contextlib.suppress(OSError):
            for frame in frames:
                os.write(descriptor, frame)


class Receiver:
    """Pieces may come in any order, and twice: a copy on another stream mends a torn line."""

    def __init__(self) -> None:
        self._pieces: dict[bytes, dict[int, bytes]] = {}
        self._done: set[bytes] = set()

    def take(self, line: bytes) -> list[bytes]:
        """The JSON documents that this line completes."""
        documents = []
        for name, index, total, piece, checksum in _FRAME.findall(line):
            if name in self._done or b"%08x" % zlib.crc32(piece) != checksum:
                continue
            pieces = self._pieces.setdefault(name, {})
            pieces[int(index)] = piece
            if len(pieces) == int(total):
                self._done.add(name)
                text = b"".join(piece for _, piece in sorted(self._pieces.pop(name).items()))
                with contextlib.suppress(zlib.error, binascii.Error):
                    packed = binascii.a2b_base64(text)
                    documents.append(zlib.decompressobj().decompress(packed, _MAX_DOCUMENT_BYTES))
        return documents
