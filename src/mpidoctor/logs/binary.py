"""Take the binary data out of a job's output."""

from __future__ import annotations

import re

_ODD = rb"[^ -~\t\n\r\a\x08\x0c\x0e\x0f\x1b]"
# Binary data holds short runs of printable bytes by chance.
_RUN = re.compile(rb"%s+(?:[ -~\t\r\a\x08\x0c\x0e\x0f\x1b]{1,11}%s+)*" % (_ODD, _ODD))
# No text has these, whatever its language.
_CONTROL = re.compile(rb"[\x00-\x06\x0b\x10-\x1a\x1c-\x1f\x7f]")


def without_binary(output: bytes) -> bytes:
    """Return the output with a carriage return for each binary run. Lines keep their numbers."""
    return _RUN.sub(lambda run: b"\r" if _CONTROL.search(run[0]) else run[0], output)
