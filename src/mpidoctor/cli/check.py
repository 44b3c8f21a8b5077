from __future__ import annotations

import argparse
import io

from mpidoctor.cli.job_command import add_job_command, read_job_line
from mpidoctor.cli.nightly import load_good_check, print_outcome
from mpidoctor.cli.options import seconds
from mpidoctor.cli.output import add_output_options, print_diagnosis
from mpidoctor.cli.progress import Progress
from mpidoctor.cli.tell import tell
from mpidoctor.diagnose.failures import failures_of
from mpidoctor.diagnose.judge import judge
from mpidoctor.diagnose.next_step import next_step
from mpidoctor.errors import InputError, LaunchError
from mpidoctor.experiment.start_after import look_for_check
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.logs.reader import LogReader
from mpidoctor.record import layout, store
from mpidoctor.record.case import Case
from mpidoctor.record.record import Record
from mpidoctor.record.secrets import Hider
from mpidoctor.supervise.mpi_trial import run_mpi_trial
from mpidoctor.supervise.script import first_launch
from mpidoctor.supervise.start.reach import Lookout
from mpidoctor.supervise.submission import describe_submission
from mpidoctor.supervise.survey import survey_nodes

EXAMPLES = """examples:
  mpidoctor check                              this machine
  mpidoctor check -- srun -N 64                every node of a job
  mpidoctor check -- mpirun -np 80 ./app       and ./app, without running it
  mpidoctor check --mpi --out nodes -- srun -N 2
  mpidoctor check --strict --against nodes -- srun -N 2
"""
_LAUNCHERS_LINES = 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", help="keep the record in this new folder")
    parser.add_argument(
        "--mpi", action="store_true", help="also build and run a small MPI program ($MPICC)"
    )
    parser.add_argument(
        "--no-paths", action="store_true", help="do not have the nodes connect to each other"
    )
    parser.add_argument(
        "--strict", action="store_true", help="also fail for a node that is odd or silent"
    )
    parser.add_argument(
        "--against", metavar="GOOD", help="also fail for a change since this saved check"
    )
    parser.add_argument(
        "--timeout",
        type=seconds,
        default=60,
        metavar="S",
        help="give up on nodes that have not answered (default: 60)",
    )
    add_output_options(parser)
    add_job_command(parser, "[-- LAUNCHER ARGS [PROGRAM]]")


def run(arguments: argparse.Namespace) -> int:
    knowledge = load_knowledge()
    good = None if arguments.against is None else load_good_check(arguments.against)
    line, script = read_job_line(arguments.command, knowledge.launchers, needs_program=False)
    if script and script.submitter:
        raise InputError(
            f"check queues nothing; name the script itself, without {script.submitter}"
        )
    if script:
        line = first_launch(script, knowledge.launchers)
        tell(f"checking '{line.command} ...' of {script.path}, without its modules and limits")
    if arguments.mpi and not line.has_launcher:
        raise InputError("--mpi needs a launcher, as in: mpidoctor check --mpi -- mpirun -np 2")
    folder = layout.make_folder(arguments.out) if arguments.out else None
    manifest = store.new_manifest("check", describe_submission(line))
    lookout = Lookout(line)
    with Progress("asking the nodes") as progress:
        survey = survey_nodes(
            line,
            arguments.timeout,
            with_listings=folder is not None,
            with_paths=not arguments.no_paths,
            on_answer=lambda count: progress.say(f"asking the nodes: {count:,} answered"),
            gives_up=lambda so_far: lookout.is_hopeless(so_far.started, so_far.output),
        )
        manifest.start = look_for_check(line, survey, lookout, knowledge, script is not None)
    manifest.silent_nodes = survey.silent_nodes()
    lines = survey.output if manifest.silent_nodes or not survey.reports else []
    is_unreached = manifest.start and any(each.has_failed for each in manifest.start.reach)
    if arguments.mpi and survey.reports and not is_unreached:
        with Progress("building and running the MPI trial"):
            node = next(iter(survey.reports.values()))
            manifest.mpi_trial, lines = run_mpi_trial(line, arguments.timeout, node)
    record = Record(manifest=manifest, nodes=list(survey.reports.values()), paths=survey.paths)
    output = b"".join(text + b"\n" for text in lines)
    reader = LogReader(knowledge)
    if output:
        reader.read_stream(str(folder / layout.OUTPUT) if folder else "output", io.BytesIO(output))
    case = Case(log=reader.evidence, records=[record])
    diagnosis = judge(case, knowledge)
    if not survey.reports and all(each.confidence == "possible" for each in diagnosis.findings):
        reason = f"within {arguments.timeout:g} s (see --timeout)" if survey.timed_out else "at all"
        said = [text.decode(errors="replace")[:200] for text in survey.output if text.strip(b"-= ")]
        raise LaunchError(f"no node answered {reason}", said[:_LAUNCHERS_LINES])
    if folder:
        hider = Hider(line.words)
        store.save_listings(folder, list(survey.listings.values()))
        store.save_record(folder, hider.struct(record), hider.output(output))
        tell(f"recorded in {folder}")
    step = next_step(diagnosis, case, [str(folder)] if folder else [], knowledge)
    if arguments.strict or good:
        failures = failures_of(diagnosis, record, arguments.strict, good, knowledge)
        return print_outcome(failures, diagnosis, step, arguments)
    status = print_diagnosis(diagnosis, step, arguments)
    trial_failed = manifest.mpi_trial and manifest.mpi_trial.exit_status != 0
    return 2 if status == 0 and (manifest.silent_nodes or trial_failed) else status
