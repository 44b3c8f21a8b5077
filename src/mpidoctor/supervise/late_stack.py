"""Read the ranks' software here, for a job whose watchers were too slow or were killed first."""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from mpidoctor.errors import MpidoctorError
from mpidoctor.probe.frames import Receiver
from mpidoctor.probe.invocation import probe_command
from mpidoctor.probe.libraries import STACK_LIBRARY
from mpidoctor.probe.records.decoding import from_json
from mpidoctor.probe.records.encoding import to_json
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.watch import Node
from mpidoctor.probe.watch.clock import SURVEY_SECONDS
from mpidoctor.record import store
from mpidoctor.record.watch import Watch
from mpidoctor.supervise.shipping import probe_archive

_MOST_NODES = 16


def add_missing_stack(folder: Path, environment: Mapping[str, str]) -> None:
    """Give one node's report its stack, if none has it and this machine has the same files."""
    with contextlib.suppress(OSError, MpidoctorError, subprocess.TimeoutExpired):
        files = store.watch_files(folder)[:_MOST_NODES]
        watches = {path: store.read_watch(path).watch for path in files}
        if not watches or any(map(_is_complete, watches.values())):
            return
        path, watch = max(watches.items(), key=lambda item: len(item[1].mapped_files))
        if not _has_same_files(watch):
            return
        known = watch.report or NodeReport(name=watch.name)
        command = probe_command(str(probe_archive()), "beside", "0")
        done = subprocess.run(
            [*command, *watch.mapped_files],
            env={**environment, **known.environment},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=SURVEY_SECONDS,
        )
        for document in Receiver().take(done.stdout):
            here, _ = from_json(document, NodeReport)
            report = replace(known, stack=here.stack, mapped_libraries=here.mapped_libraries)
            with path.open("ab") as file:
                file.write(to_json(Node(report)) + b"\n")


def _is_complete(watch: Watch) -> bool:
    surveyed = set(watch.report.mapped_libraries) if watch.report and watch.report.stack else set()
    return bool(surveyed) and {path for path in watch.mapped_files if ".so" in path} <= surveyed


def _has_same_files(watch: Watch) -> bool:
    libraries = {
        path: size
        for path, size in watch.mapped_files.items()
        if STACK_LIBRARY.match(os.path.basename(path))
    }
    return bool(libraries) and all(
        os.path.getsize(path) == size for path, size in libraries.items()
    )
