"""Try what fails only once a rank starts MPI, with a small MPI program of ours."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path

from mpidoctor.launchers.command_line import LaunchLine
from mpidoctor.record.start import StartLook, ThreadTrial
from mpidoctor.supervise.mpi_trial import built_program
from mpidoctor.supervise.start.variations import look_at_tmpdir, start

_SOURCE = Path(__file__).with_suffix(".c")
_LEVEL = re.compile(rb"@mpidoctor-threads:(\w+)@")


def look_at_init(look: StartLook, line: LaunchLine, suspects: Collection[str]) -> None:
    with built_program(line, _SOURCE) as program:
        if "thread-support" in suspects:
            look.threads = _try_threads(line, program)
        if "session-folder" in suspects and start(line, [program])[0] is False:
            look_at_tmpdir(look, line, [program])


def _try_threads(line: LaunchLine, program: str) -> ThreadTrial | None:
    passed, output = start(line, [program, "multiple"])
    if level := _LEVEL.search(output):
        return ThreadTrial(provided=level[1].decode())
    if passed is not False:
        return None
    return ThreadTrial(provided=None, passes_single_threaded=start(line, [program])[0])
