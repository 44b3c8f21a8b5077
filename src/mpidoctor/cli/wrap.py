from __future__ import annotations

import argparse
import contextlib
import os
import shutil
import signal
import zlib
from pathlib import Path

from mpidoctor.cli.job_command import add_job_command
from mpidoctor.cli.options import add_trace_option, add_watch_options
from mpidoctor.cli.tell import tell
from mpidoctor.errors import MpidoctorError, StartError
from mpidoctor.knowledge.loader import load_launchers
from mpidoctor.launchers.families import innermost_first
from mpidoctor.launchers.lookup import EXEC
from mpidoctor.probe.step import step_token
from mpidoctor.probe.watch.family import environment_of
from mpidoctor.record import layout, store
from mpidoctor.record.submission import Submission
from mpidoctor.supervise.preload import preload_code
from mpidoctor.supervise.shim import shim
from mpidoctor.supervise.watched_line import starter

EXAMPLES = """examples:
  aprun -n 128 mpidoctor wrap --out run1 -- ./app input.dat
  mpidoctor explain run1 job.out
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", required=True, metavar="DIR", help="the same folder for all ranks")
    add_trace_option(parser)
    add_watch_options(parser)
    add_job_command(parser, "-- PROGRAM ARGS", StartError.exit_status)


def run(arguments: argparse.Namespace) -> int:
    program, environment = arguments.command, environment_of("self") or dict(os.environ)
    if not program:
        raise StartError("name the program after --")
    if not shutil.which(program[0]):
        raise StartError(f"cannot start {program[0]}: it is not an executable file on PATH")
    folder = Path(arguments.out).absolute()
    with contextlib.suppress(OSError, MpidoctorError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / layout.WATCHES).mkdir(mode=0o700, exist_ok=True)
        if not store.is_record(str(folder)):
            store.save_manifest(folder, store.new_manifest("wrap", Submission()))
    if arguments.trace:
        code = preload_code(folder, [program], environment, tell)
        program = starter(code + EXEC, environment) + program
    try:
        launchers = innermost_first(load_launchers())
        token = f"{os.getuid()}-{zlib.crc32(os.fsencode(folder)):08x}{step_token(environment)}"
        command = shim(folder, token, launchers, arguments.mode, environment) + program
    except MpidoctorError as error:
        tell(f"running unwatched: {error}")
        command = program
    # Python ignores these two, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        raise StartError(f"cannot start {command[0]}: {error.strerror}") from None
