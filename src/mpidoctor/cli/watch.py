from __future__ import annotations

import argparse
import contextlib
import signal
import subprocess
import sys
import time
from pathlib import Path

from mpidoctor.cli.options import count, record_folder, seconds
from mpidoctor.cli.output import add_output_options, print_diagnosis
from mpidoctor.cli.tell import tell
from mpidoctor.diagnose.judge import waits_in
from mpidoctor.diagnose.next_step import next_step
from mpidoctor.errors import InputError
from mpidoctor.experiment.verdict import judge_folder
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.probe.frames import Receiver
from mpidoctor.probe.watch.notices import Notices
from mpidoctor.record import layout, store
from mpidoctor.record.case import Case
from mpidoctor.record.submission import Submission
from mpidoctor.record.summaries import save_summary
from mpidoctor.render.live import show_ranks
from mpidoctor.render.terminal import Screen
from mpidoctor.schedulers.known import find_running_job
from mpidoctor.supervise import attach
from mpidoctor.supervise.process import Captured

EXAMPLES = """examples:
  mpidoctor watch --job 1234
  mpidoctor watch --pid 4711 --timeout 60

Ctrl-C stops the watching and gives the verdict. So does a job that clearly
stands still. The job goes on. Under another scheduler than Slurm, give --pid
the launcher on one of the job's nodes.
"""
_A_YEAR = 365 * 86400
_ON_A_TERMINAL_SECONDS, _IN_A_FILE_SECONDS = 2.0, 60.0
_FIRST_TABLE_SECONDS, _LOOK_SECONDS = 2.0, 1.0
_START_AND_CLOSE_SECONDS = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("--job", metavar="ID", help="a running Slurm job of yours")
    target.add_argument("--pid", type=count, help="a process of yours here, and its descendants")
    parser.add_argument("--out", metavar="DIR", help="a new folder that every node can write")
    parser.add_argument(
        "--timeout", type=seconds, metavar="S", help="stop watching after S seconds"
    )
    add_output_options(parser)


def run(arguments: argparse.Namespace) -> int:
    knowledge, span = load_knowledge(), arguments.timeout or _A_YEAR
    job = find_running_job(arguments.job) if arguments.job is not None else None
    if job is None:
        attach.require_own_process(arguments.pid)
    folder = record_folder(arguments.out)
    (folder / layout.WATCHES).mkdir(mode=0o700)
    store.save_manifest(folder, store.new_manifest("watch", Submission()))
    if job:
        command = attach.command_for_job(job, folder, span, knowledge)
    else:
        command = attach.command_for_process(arguments.pid, folder, span, knowledge)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Captured(command) as watcher:
        with contextlib.suppress(KeyboardInterrupt):
            _show_until_end(watcher.process, folder, span + _START_AND_CLOSE_SECONDS)
        receiver, said = Receiver(), []
        for line in watcher.lines(0):
            said.append(line.decode(errors="replace"))
            for document in receiver.take(line):
                save_summary(folder, document)
    Notices(folder).remove()
    if not store.load_record(folder).watches:
        raise InputError(f"no rank was seen: {' / '.join(said[:3]) or 'none is running'}")
    tell(f"the record is in {folder}")
    case, diagnosis, _ = judge_folder(folder, knowledge)
    step = next_step(diagnosis, case, [str(folder)], knowledge)
    return print_diagnosis(diagnosis, step, arguments, str(folder))


def _show_until_end(watcher: subprocess.Popen[bytes], folder: Path, patience: float) -> None:
    """Return when the watchers have ended, or it is clear why the job stands still."""
    screen, deadline = Screen(sys.stderr), time.monotonic() + patience
    usual = _ON_A_TERMINAL_SECONDS if sys.stderr.isatty() else _IN_A_FILE_SECONDS
    pause, table_due = _FIRST_TABLE_SECONDS, 0.0
    told: set[str] = set()
    while time.monotonic() < deadline:
        with contextlib.suppress(subprocess.TimeoutExpired):
            watcher.wait(min(pause, deadline - time.monotonic()))
            return
        cpu, record = time.process_time(), store.load_record(folder)
        waits = waits_in(Case(records=[record]), load_knowledge())[:1]
        if any(each.confidence != "possible" for each in waits):
            return
        if time.monotonic() >= table_due or any(each.cause not in told for each in waits):
            table_due = time.monotonic() + usual
            told.update(each.cause for each in waits)
            show_ranks(screen, record, load_knowledge(), waits)
            screen.show(in_place=True)
        # A thousand nodes take a while to read.
        pause = max(_LOOK_SECONDS, 10 * (time.process_time() - cpu))
