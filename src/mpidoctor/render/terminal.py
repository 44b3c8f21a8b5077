"""Lines of styled text, written plainly to files and in colour to terminals."""

from __future__ import annotations

import os
import re
import shutil
from typing import TextIO

_MAX_WIDTH = 100
_PLAIN_WIDTH = 80
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\u2028\u2029\ud800-\udfff]")


def printable(text: str) -> str:
    """Others' text with nothing in it that a terminal would obey."""
    return _UNSAFE.sub(lambda found: ascii(found.group())[1:-1], text)


class Screen:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._lines: list[tuple[str, str]] = []
        self._shown_lines = 0
        columns = shutil.get_terminal_size().columns if stream.isatty() else _PLAIN_WIDTH
        self.width = max(40, min(columns, _MAX_WIDTH))

    def line(self, text: str = "", style: str = "", indent: int = 0) -> None:
        """A line that is never wrapped, so that it can be copied or searched for."""
        self._lines.append((" " * indent + printable(text) if text else "", style))

    def paragraph(self, text: str, style: str = "", indent: int = 0, label: str = "") -> None:
        import textwrap  # Late, since a job waits for this module.

        wrapped = textwrap.wrap(
            printable(" ".join(text.split())),
            self.width,
            initial_indent=" " * indent + label,
            subsequent_indent=" " * (indent + len(label)),
            break_long_words=False,
            break_on_hyphens=False,
        )
        self._lines += [(line, style) for line in wrapped]

    def table(self, rows: list[list[str]], left: tuple[int, ...] = ()) -> None:
        """The first row is the head. Columns are set to the right, but for those in `left`."""
        widths = [max(map(len, column)) for column in zip(*rows)]
        for place, row in enumerate(rows):
            cells = (
                cell.ljust(width) if column in left else cell.rjust(width)
                for column, (cell, width) in enumerate(zip(row, widths))
            )
            self.line("  ".join(cells).rstrip(), "" if place else "dim", 2)

    def heading(self, text: str, style: str = "bold") -> None:
        if self._lines:
            self.line()
        self.paragraph(text, style)

    def show(self, in_place: bool = False) -> None:
        """`in_place` writes over what the last such call showed, on a terminal."""
        if in_place and self._stream.isatty():
            self._stream.write(f"\x1b[{self._shown_lines}F\x1b[J" if self._shown_lines else "")
            self._lines = [(text[: self.width], style) for text, style in self._lines]
            self._shown_lines = len(self._lines)
        encoding = self._stream.encoding or "utf-8"
        lines = [
            (text.encode(encoding, "backslashreplace").decode(encoding), style)
            for text, style in self._lines
        ]
        self._lines = []
        if not self._stream.isatty() or os.environ.get("NO_COLOR"):
            self._stream.write("".join(f"{text}\n" for text, _ in lines))
        else:
            from rich.console import Console
            from rich.text import Text

            text = Text("\n").join(Text(text, style) for text, style in lines)
            Console(file=self._stream).print(text, soft_wrap=True)
        self._stream.flush()
