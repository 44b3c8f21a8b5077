from __future__ import annotations

import argparse
import signal
import sys
import time
from pathlib import Path

import msgspec

from mpidoctor.cli.job_command import add_job_command, read_job_line
from mpidoctor.cli.options import count, record_folder, seconds
from mpidoctor.cli.output import add_output_options
from mpidoctor.cli.tell import tell
from mpidoctor.diagnose.judge import judge
from mpidoctor.diagnose.next_step import NextStep, next_step
from mpidoctor.errors import InputError, StartError
from mpidoctor.experiment.candidates import users_change
from mpidoctor.experiment.changes import Change
from mpidoctor.experiment.conduct import conduct
from mpidoctor.experiment.runner import Budget, Runner
from mpidoctor.experiment.scale import stated_ranks
from mpidoctor.experiment.verdict import Judged, judge_folder, next_changes
from mpidoctor.gather import gather_case
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.knowledge.values import counted, format_duration
from mpidoctor.launchers.command_line import LaunchLine
from mpidoctor.probe.secret_rules import HIDDEN
from mpidoctor.record import store
from mpidoctor.record.diagnosis import Diagnosis
from mpidoctor.record.fix import FixResult
from mpidoctor.record.record import Manifest, Record
from mpidoctor.record.secrets import Hider
from mpidoctor.render.first_screen import show_answer, show_ending
from mpidoctor.render.fix import show_fix
from mpidoctor.render.json_output import to_json
from mpidoctor.render.terminal import Screen
from mpidoctor.schedulers.known import allocated_nodes, seconds_left
from mpidoctor.supervise.listings import add_listings
from mpidoctor.supervise.script import first_launch
from mpidoctor.supervise.submission import describe_submission
from mpidoctor.supervise.survey import survey_nodes

EXAMPLES = """examples:
  mpidoctor fix -- mpirun -np 40 ./app
  mpidoctor fix --yes --before-trial 'rm -f out.h5' -- srun ./app
  mpidoctor fix --try 'module swap ucx ucx/1.12' -- srun ./app
  mpidoctor fix --dry-run --from job.out -- srun -N 512 ./app

Exit status: 0 cured or not reproduced, 1 not cured, 2 it could not do its work.
"""
_MARGIN_SECONDS = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", metavar="DIR", help="the record's folder; the same one again resumes")
    add("--yes", action="store_true", help="do not ask before running the job")
    add("--timeout", type=seconds, default=600, metavar="S", help="a longer run has hung (600)")
    add("--budget", type=seconds, default=3600, metavar="S", help="time for all runs (3600)")
    add("--max-trials", type=count, default=12, metavar="N", help="configurations to try (12)")
    add(
        "--try",
        dest="own",
        action="append",
        default=[],
        metavar="CHANGE",
        help="one of your own: NAME=VALUE, --mca NAME VALUE, or shell code",
    )
    add("--before-trial", metavar="CMD", help="a shell command that resets the job's files")
    add("--scale", action="store_true", help="also find the rank count at which it starts to fail")
    add("--dry-run", action="store_true", help="only print the trials, in order")
    add("--from", dest="source", metavar="PATH", help="a log or record for --dry-run to go by")
    add_output_options(parser)
    add_job_command(parser, "-- LAUNCHER ARGS PROGRAM ARGS")


def run(arguments: argparse.Namespace) -> int:
    knowledge = load_knowledge()
    line, script = read_job_line(arguments.command, knowledge.launchers, needs_program=True)
    own = [users_change(text) for text in arguments.own]
    if script:
        tell(f"{script.path} starts the launcher itself, so only the environment is varied")
    if arguments.dry_run:
        line = first_launch(script, knowledge.launchers) if script else line
        _print(*_dry_run(arguments, line, own, knowledge), arguments)
        return 0
    if arguments.source:
        raise InputError("--from goes with --dry-run; a real search starts from the job itself")
    if arguments.scale:
        stated_ranks(line)
    budget = _budget(arguments)
    _ask_consent(arguments, line, budget)
    folder, manifest = _open_record(arguments.out, line)
    runner = Runner(line, folder, knowledge, budget, arguments.before_trial, tell)
    runner.script = script
    # The end of an allocation comes as SIGTERM, and must not be taken for a trial's failure.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        result = conduct(line, runner, own, arguments.max_trials, arguments.scale)
    except KeyboardInterrupt:
        tell(f"interrupted; the same command with --out {folder} goes on from here")
        raise
    except StartError as error:
        raise InputError(str(error)) from None
    # The terminal gets the real values, and the record none.
    tried = [f"{name}={value}" for change in own for name, value in change.settings]
    manifest.fix = Hider([*line.words, *arguments.own, *tried]).struct(result)
    store.save_manifest(folder, manifest)
    judged = judge_folder(folder, knowledge)
    tell(f"the record is in {folder}")
    step = next_step(judged.diagnosis, judged.case, [str(folder)], knowledge)
    _print(judged.diagnosis, result, arguments, step, str(folder))
    if result.outcome != "not-reproduced":
        add_listings(folder, judged.record)
    return 1 if result.outcome == "not-fixed" else 0


def _budget(arguments: argparse.Namespace) -> Budget:
    left = seconds_left()
    if left is not None and left - _MARGIN_SECONDS < arguments.budget:
        words = "the allocation is about to end; the same --out resumes in another"
        return Budget(arguments.timeout, time.monotonic() + left - _MARGIN_SECONDS, words)
    words = "the time is used up (--budget); the same --out resumes"
    return Budget(arguments.timeout, time.monotonic() + arguments.budget, words)


def _node_count(line: LaunchLine) -> int:
    stated = line.nodes or str(allocated_nodes() or "")
    return int(stated) if stated.isdecimal() else len(line.hosts) or 1


def _ask_consent(arguments: argparse.Namespace, line: LaunchLine, budget: Budget) -> None:
    nodes = _node_count(line)
    span = max(0, budget.deadline - time.monotonic())
    tell(
        f"this runs the job again and again: up to {arguments.max_trials} configurations and their "
        f"repeats, for at most {format_duration(span)} on {counted(nodes, 'node')} "
        f"(node-hours: {nodes * span / 3600:,.1f}). Each run may overwrite the job's output files."
    )
    if arguments.yes:
        return
    if sys.stdin is None or not sys.stdin.isatty():
        raise InputError("there is no terminal to ask on; give --yes to agree")
    print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError("nothing was run")


def _open_record(out: str | None, line: LaunchLine) -> tuple[Path, Manifest]:
    manifest = store.new_manifest("fix", describe_submission(line))
    if out and store.is_record(out):
        earlier = store.load_manifest(Path(out))
        commands = earlier.submission.command, manifest.submission.command
        if earlier.verb != "fix" or not _may_be_the_same(*commands):
            raise InputError(f"{out} holds the record of another command; give --out a new folder")
        return Path(out), earlier
    folder = record_folder(out)
    store.save_manifest(folder, manifest)
    return folder, manifest


def _may_be_the_same(one: list[str], other: list[str]) -> bool:
    """Another release, or another environment, hides other words of a command."""
    pairs = zip(one, other)
    return len(one) == len(other) and all(a == b or HIDDEN in a + b for a, b in pairs)


def _dry_run(
    arguments: argparse.Namespace, line: LaunchLine, own: list[Change], knowledge: Knowledge
) -> tuple[Diagnosis, FixResult]:
    """From the given evidence, or else from a check of the nodes. The job is not run."""
    case = gather_case([arguments.source] if arguments.source else [], knowledge)
    if not case.records:
        record = Record(manifest=store.new_manifest("check", describe_submission(line)))
        if not arguments.source:
            record.nodes += survey_nodes(line, arguments.timeout).reports.values()
        case.records.append(record)
    judged = Judged(case, judge(case, knowledge), knowledge)
    changes = sorted(own + next_changes(judged, line, knowledge), key=lambda each: each.is_slow)
    texts = [
        f"{change.text} (leaves the fast network)" if change.is_slow else change.text
        for change in changes
    ]
    planned = list(dict.fromkeys(texts))[: arguments.max_trials]
    return judged.diagnosis, FixResult(outcome="not-fixed", stopped="dry run", planned=planned)


def _print(
    diagnosis: Diagnosis,
    result: FixResult,
    arguments: argparse.Namespace,
    step: NextStep | None = None,
    record: str = "",
) -> None:
    if arguments.json:
        print(to_json({**msgspec.structs.asdict(diagnosis), **msgspec.structs.asdict(result)}))
        return
    screen = Screen(sys.stdout)
    show_answer(screen, diagnosis, arguments.all, with_advice=False)
    show_fix(screen, result, arguments.all)
    show_ending(screen, diagnosis, step, arguments.all, record)
    screen.show()
