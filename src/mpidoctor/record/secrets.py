"""Keep secrets out of the parts of a record that quote a job: its output, and a cure."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec

from mpidoctor.errors import DiskError
from mpidoctor.probe.hiding import hidden_text, known_secrets
from mpidoctor.record import layout, shell, store
from mpidoctor.record.encoding import encode

_Struct = TypeVar("_Struct", bound=msgspec.Struct)


class Hider:
    """Knows the secrets of a command and of our environment, wherever they turn up."""

    def __init__(self, words: list[str]) -> None:
        known = {form for x in known_secrets(words, os.environ) for form in shell.spellings(x)}
        self.text: Callable[[str], str] = cache(lambda text: hidden_text(text, known))

    def struct(self, value: _Struct) -> _Struct:
        """Return a copy without secrets in any of its texts."""
        return msgspec.json.decode(encode(value, self.text), type=type(value))

    def output(self, content: bytes) -> bytes:
        """Return a job's output without secrets, and with each line under its old number."""
        return os.fsencode(self.text(os.fsdecode(content)))


def hide_in_output(folder: Path, words: list[str]) -> None:
    """Write output.log again if it holds a secret. `words` are the job's command."""
    path = folder / layout.OUTPUT
    with contextlib.suppress(OSError):
        content = path.read_bytes()
        if (hidden := Hider(words).output(content)) != content:
            try:
                store.write_file(path, [hidden])
            except DiskError:
                path.write_bytes(hidden)  # A full disk has no room for a second copy.
