"""The bytes of a file or a pipe, decompressed."""

from __future__ import annotations

import importlib
import sys
import zlib
from typing import Any, Protocol

from mpidoctor.errors import InputError

_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_MODULES = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bz2",
    b"\xfd7zXZ\x00": "lzma",
    b"\x28\xb5\x2f\xfd": _ZSTD,
    b"\x50\x2a\x4d\x18": _ZSTD,  # pzstd begins with a frame to skip.
}
_HEAD_BYTES = 512
_PIECE_BYTES = 1 << 16


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Content:
    """A stream whose `head` can be seen before it is read, also on a pipe."""

    def __init__(self, name: str, stream: Readable) -> None:
        self._name, self._stream = name, stream
        self.head = self._unread = self._fetch(_HEAD_BYTES)

    def read(self, size: int) -> bytes:
        start, self._unread = self._unread[:size], self._unread[size:]
        return start + self._fetch(size - len(start))

    def _fetch(self, size: int) -> bytes:
        try:
            return self._stream.read(size)
        except OSError as error:
            raise InputError(f"{self._name}: {error.strerror or error}") from None


class Salvaged:
    """Reads a packed stream up to its damage, which it adds to a list."""

    def __init__(self, name: str, stream: Any, damage: list[str], *errors: type[Exception]) -> None:
        self._name, self._stream, self._damage = name, stream, damage
        self._errors: tuple[type[Exception], ...] = (EOFError, OSError, zlib.error, *errors)
        self._has_text = self._has_ended = False

    def read(self, size: int) -> bytes:
        gathered = bytearray()
        try:
            while len(gathered) < size and not self._has_ended:
                # read1 hands over what there is before it meets the damage; read would lose it.
                piece = self._stream.read1(min(_PIECE_BYTES, size - len(gathered)))
                gathered += piece
                self._has_text |= bool(piece)
                self._has_ended = not piece
        except self._errors as error:
            self._has_ended = True
            if not self._has_text:
                message = f"{self._name}: the archive is damaged or cut off before any text"
                raise InputError(message) from error
            self._damage.append(broken("cut off" if isinstance(error, EOFError) else "damaged"))
        return bytes(gathered)


def broken(state: str) -> str:
    return f"is an archive that is {state}; it was judged as far as it goes"


def decompressed(name: str, stream: Readable, damage: list[str]) -> Content:
    content = Content(name, stream)
    for magic, module_name in _MODULES.items():
        if content.head.startswith(magic):
            try:
                module = importlib.import_module(module_name)
            except ImportError:
                raise InputError(f"{name}: this Python lacks {module_name}; unpack it") from None
            errors = [getattr(module, x) for x in ("LZMAError", "ZstdError") if hasattr(module, x)]
            return Content(name, Salvaged(name, module.open(content), damage, *errors))
    return content
