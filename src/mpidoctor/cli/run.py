from __future__ import annotations

import argparse
import contextlib
import os
import sys
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from mpidoctor.cli.job_command import add_job_command, read_job_line
from mpidoctor.cli.options import add_trace_option, add_watch_options, record_folder, seconds
from mpidoctor.cli.tell import tell
from mpidoctor.errors import MpidoctorError, StartError
from mpidoctor.knowledge.loader import load_knowledge, load_launchers
from mpidoctor.supervise.watched_run import WatchedRun

if TYPE_CHECKING:
    from mpidoctor.launchers.command_line import LaunchLine
    from mpidoctor.record.log import LogEvidence
    from mpidoctor.supervise.alarms import Alarms

EXAMPLES = """examples:
  mpidoctor run -- mpirun -np 40 ./app input.dat
  mpidoctor run --timeout 600 --out run1 -- srun -N 2 ./app
  mpidoctor run --trace -- mpirun -np 40 ./app
  mpidoctor run -- sbatch job.sh

The exit status is the job's own: 128 + n after a signal, 124 after --timeout,
and 125 when it could not be started.
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", help="a new folder that every node can write")
    parser.add_argument("--timeout", type=seconds, metavar="S", help="end the job after S seconds")
    add_trace_option(parser)
    add_watch_options(parser)
    add_job_command(parser, "-- LAUNCHER ARGS PROGRAM ARGS", StartError.exit_status)


def run(arguments: argparse.Namespace) -> int:
    _fill_closed_streams()
    try:
        line, script = read_job_line(arguments.command, load_launchers(), needs_program=True)
        folder = record_folder(arguments.out, may_fail=True)
    except MpidoctorError as error:
        raise StartError(str(error)) from None

    # The judge is imported late, here and below, since the ranks would wait for it.
    @cache
    def alarms() -> Alarms:
        from mpidoctor.supervise.alarms import Alarms

        return Alarms(folder, load_knowledge())

    def warn(log: LogEvidence) -> bool:
        for text in filter(None, [alarms().repeated_error(log), *alarms().in_record(log)]):
            with contextlib.suppress(OSError):
                tell(f"warning: {text}")
        return False

    job = WatchedRun(line, folder, "run")
    job.timeout, job.mode, job.on_progress = arguments.timeout, arguments.mode, warn
    job.script = script
    if arguments.trace:
        from mpidoctor.supervise.preload import preload_code

        job.preload = preload_code(folder, line.programs, job.environment, tell)
    status = job.run().status
    # From here on, nothing may change the job's exit status.
    with contextlib.suppress(OSError, KeyboardInterrupt):
        try:
            _conclude(folder, status, line, is_script=script is not None)
        except MpidoctorError as error:
            tell(f"the job ended with status {status}, and left no usable record: {error}")
    return status


def _conclude(folder: Path, status: int, line: LaunchLine, is_script: bool) -> None:
    from mpidoctor.cli.progress import Progress
    from mpidoctor.diagnose.next_step import next_step
    from mpidoctor.experiment.paths_after import needs_path_test, with_paths
    from mpidoctor.experiment.start_after import with_start_look
    from mpidoctor.experiment.verdict import judge_folder
    from mpidoctor.render.first_screen import show_answer, show_ending
    from mpidoctor.render.terminal import Screen
    from mpidoctor.supervise.listings import add_listings
    from mpidoctor.supervise.process import TIMED_OUT

    knowledge = load_knowledge()
    with Progress("judging the record"):
        judged = judge_folder(folder, knowledge)
    if (status or judged.has_failed_with_status_0) and not is_script:
        with Progress("looking at how the job starts"):
            judged = with_start_look(judged, folder, line)
    if needs_path_test(judged, line):
        with Progress("testing the paths between the nodes"):
            judged = with_paths(judged, folder, line)
    screen = Screen(sys.stderr)
    step = next_step(judged.diagnosis, judged.case, [str(folder)], knowledge)
    show_answer(screen, judged.diagnosis, everything=False)
    show_ending(screen, judged.diagnosis, step, everything=False, record=str(folder))
    tell(f"the job ended with status {status}; its record is in {folder}")
    screen.show()
    # Only a job with a problem gets reported, and whoever sent a signal does not want to wait.
    if judged.diagnosis.findings or 0 < status < TIMED_OUT:
        for record in judged.case.records:  # On a full disk there is none.
            add_listings(folder, record)


def _fill_closed_streams() -> None:
    """Otherwise a file of the record would get a stream's number, and with it the job's output."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        if descriptor == 2:
            sys.stderr = os.fdopen(descriptor, "w")
    os.close(descriptor)
