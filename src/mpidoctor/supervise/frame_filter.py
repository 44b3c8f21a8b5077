"""Tell a watcher's frames from the job's own output."""

from __future__ import annotations

import re

from mpidoctor.launchers.families import FAMILIES
from mpidoctor.probe.frames import FRAME_LINE, MARK

_MARK = f"{MARK}:".encode()
_LONGEST_FRAME = 2048
# A launcher's label before a frame is taken out with the frame.
_LABEL = rb"(?m:^(?:%s))" % b"|".join(
    family.output_label for family in FAMILIES.values() if family.output_label
)
_LABELLED_FRAME = re.compile(_LABEL + b"?" + FRAME_LINE.pattern)
_STARTS_OF_MARK = b"|".join(_MARK[:length] for length in range(1, len(_MARK)))
_UNFINISHED_FRAME = re.compile(
    rb"(?:%s?(?:%s[\w+/=:]*@?\r?|%s)|%s)\Z" % (_LABEL, _MARK, _STARTS_OF_MARK, _LABEL)
)


class FrameFilter:
    """Holds back the start of a frame whose end is still to come."""

    def __init__(self) -> None:
        self._held = b""

    def split(self, chunk: bytes) -> tuple[bytes, list[bytes]]:
        """Return the job's own text, and the frames that this chunk completes."""
        data = self._held + chunk
        # One byte is found many times faster than a word.
        has_mark = b"@" in data and _MARK in data
        frames = [frame.group() for frame in FRAME_LINE.finditer(data)] if has_mark else []
        if frames:
            data = _LABELLED_FRAME.sub(b"", data)
        last_line = max(data.rfind(b"\n") + 1, len(data) - _LONGEST_FRAME)
        find = _UNFINISHED_FRAME.search if b"@" in data[last_line:] else _UNFINISHED_FRAME.match
        rest = find(data, last_line)
        self._held = rest.group() if rest else b""
        return data[: len(data) - len(self._held)], frames

    @property
    def is_in_doubt(self) -> bool:
        """Whether what is held is as likely the job's own, a prompt perhaps."""
        return bool(self._held) and _MARK not in self._held

    def release(self) -> bytes:
        """Return what is held."""
        held, self._held = self._held, b""
        return held
