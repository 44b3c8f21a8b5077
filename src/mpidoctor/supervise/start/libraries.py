"""Where the submitting machine has the program and the libraries that a node lacks."""

from __future__ import annotations

import os

from mpidoctor.launchers.command_line import LaunchLine
from mpidoctor.probe.libraries import Installation
from mpidoctor.probe.program import find_program
from mpidoctor.probe.system import System
from mpidoctor.record.start import NodeFiles, StartLook, files_of
from mpidoctor.supervise.start.daemon_calls import beside_launcher
from mpidoctor.supervise.survey import survey_nodes

_BESIDE_THE_PROGRAM = (".", "lib", "../lib", "../lib64")
# As long as `check` waits: on a busy node the probe alone can take more than ten seconds.
SURVEY_SECONDS = 60


def ask_nodes(line: LaunchLine) -> list[NodeFiles]:
    return [files_of(report) for report in survey_nodes(line, SURVEY_SECONDS).reports.values()]


def look_for_files_here(look: StartLook, line: LaunchLine, nodes: list[NodeFiles]) -> None:
    missing = sorted({name for node in nodes for name in node.missing_libraries})
    lacking = {node.program for node in nodes if node.problem or node.missing_libraries}
    environment = line.environment
    programs = (find_program(words, environment)[0] for words in line.programs if words)
    path = next((each.path for each in programs if each.name in lacking), None)
    look.program_path = path
    if not (path and missing):
        return
    own = environment.get("LD_LIBRARY_PATH", "")
    added = _add_library_files(look, line, path, missing)
    if all(file for _, file in look.library_files):
        look.library_path = ":".join(dict.fromkeys(filter(None, [*own.split(":"), *added])))
        again = ask_nodes(line.with_settings({"LD_LIBRARY_PATH": look.library_path}))
        if len(again) >= len(nodes):
            look.library_path_helps = not any(node.missing_libraries for node in again)


def look_for_daemons_libraries(look: StartLook, line: LaunchLine) -> None:
    lacking = [each for each in look.reach if each.missing_libraries]
    if lacking:
        missing = sorted({name for each in lacking for name in each.missing_libraries})
        _add_library_files(look, line, beside_launcher(line, lacking[0].daemon or ""), missing)


def _add_library_files(
    look: StartLook, line: LaunchLine, program: str, missing: list[str]
) -> list[str]:
    """Return their folders that LD_LIBRARY_PATH lacks."""
    own = list(filter(None, line.environment.get("LD_LIBRARY_PATH", "").split(":")))
    beside = [os.path.normpath(f"{os.path.dirname(program)}/{x}") for x in _BESIDE_THE_PROGRAM]
    resolved = Installation(System(), line.environment, ask_tools=False).resolve(program)
    added = []
    for name in missing:
        file = resolved.found.get(name) if resolved else None
        # The loader's answer has its links resolved, and may have left the folder that has `name`.
        folders = [*own, *([os.path.dirname(file)] if file else beside)]
        folder = next((each for each in folders if os.path.isfile(f"{each}/{name}")), None)
        look.library_files.append((name, os.path.abspath(f"{folder}/{name}") if folder else file))
        added += [folder] if folder and folder not in own else []
    return added
