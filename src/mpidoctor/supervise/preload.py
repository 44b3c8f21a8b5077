"""Put the tracer into the ranks, and into nothing that starts them."""

from __future__ import annotations

import contextlib
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path

from mpidoctor.errors import MpidoctorError
from mpidoctor.launchers.container import runtime_of
from mpidoctor.probe.elf import Elf
from mpidoctor.probe.program import find_program
from mpidoctor.record import layout, store
from mpidoctor.record.trace import Trace
from mpidoctor.tracer.build import tracer_library

# The tracer comes first, so that it sees the calls to an allocator that the job preloads.
_PRELOAD = (
    "[ -r {library} ] && export MPIDOCTOR_TRACE_DIR={tables} "
    'LD_PRELOAD={library}"${{LD_PRELOAD:+:$LD_PRELOAD}}"; '
)


def preload_code(
    folder: Path,
    programs: list[list[str]],
    environment: Mapping[str, str],
    tell: Callable[[str], None],
) -> str:
    """Return shell code that preloads the tracer; on failure none, with the reason told."""
    tables = folder.absolute() / layout.TABLES
    try:
        tables.mkdir(mode=0o700, exist_ok=True)
        obstacles = [_obstacle(program, environment) for program in programs if program]
        if obstacles and all(obstacles):
            raise MpidoctorError(obstacles[0])
        library = str(tracer_library(fallback=tables))
    except (MpidoctorError, OSError) as error:
        tell(f"running untraced: {error}")
        with contextlib.suppress(MpidoctorError, OSError):
            store.save_trace(folder, Trace(skipped=str(error)))
        return ""
    return _PRELOAD.format(library=shlex.quote(library), tables=shlex.quote(str(tables)))


def _obstacle(words: list[str], environment: Mapping[str, str]) -> str | None:
    if runtime := runtime_of(words):
        return f"the tracer is built for the host, and does not reach into {runtime}'s container"
    program, _ = find_program(words, environment)
    if program.kind == "static":
        return f"{program.name} is statically linked, so nothing can be preloaded into it"
    if program.kind == "dynamic" and program.path:
        elf = Elf(program.path)
        if any(elf.mentions(f"__{name}_init") for name in ("asan", "tsan", "msan", "hwasan")):
            return f"{program.name} is built with a sanitizer, which must be loaded first"
    return None
