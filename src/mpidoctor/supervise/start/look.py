"""Choose what to look at, by what a failure suggests."""

from __future__ import annotations

import contextlib
from collections.abc import Collection

from mpidoctor.errors import MpidoctorError
from mpidoctor.launchers.command_line import LaunchLine
from mpidoctor.launchers.edits import options_of
from mpidoctor.record.start import NodeFiles, StartLook
from mpidoctor.schedulers.known import is_outside_allocation
from mpidoctor.supervise.start.init_trial import look_at_init
from mpidoctor.supervise.start.libraries import (
    ask_nodes,
    look_for_daemons_libraries,
    look_for_files_here,
)
from mpidoctor.supervise.start.qkey import nodes_refusing_qkeys
from mpidoctor.supervise.start.variations import look_at_refusal, offer_ways_to_nodes

REFUSALS = {"not-enough-slots", "cpu-binding", "launcher-usage", "session-folder"}
FILES = {"program-not-found", "library-not-found", "file-locking"}
IN_INIT = {"thread-support", "session-folder"}
# Starting the launcher again would empty the files that these name.
_WRITE_FILES = ("error", "errfile-pattern")


def may_start_again(line: LaunchLine) -> bool:
    """Whether the launcher can be started at once, on the same nodes, and without harm."""
    if line.redirects_output or any(each.name in _WRITE_FILES for each in options_of(line)):
        return False
    would_queue = line.family.belongs_to_scheduler and is_outside_allocation()
    return not would_queue and (line.launcher is not None or not line.has_launcher)


def look_further(
    look: StartLook,
    line: LaunchLine,
    suspects: Collection[str],
    output: str,
    files: list[NodeFiles] | None = None,
    has_ranks: bool = False,
) -> None:
    """Add to what the logins have shown. `files` are those of a check, which has asked already."""
    if any(each.has_failed for each in look.reach):
        offer_ways_to_nodes(look, line)
        look_for_daemons_libraries(look, line)
        return
    if not may_start_again(line):
        return
    with contextlib.suppress(OSError, MpidoctorError):
        if line.launcher and not files and REFUSALS.intersection(suspects):
            look_at_refusal(look, line, suspects, output)
        if look.is_refused:
            return
        if files is None and FILES.intersection(suspects):
            files = look.files = ask_nodes(line)
        if files:
            look_for_files_here(look, line, files)
        if line.launcher and has_ranks and IN_INIT.intersection(suspects):
            look_at_init(look, line, suspects)
        if has_ranks and "privileged-qkey" in suspects:
            look.qkey_refused_on = nodes_refusing_qkeys(line)
