from __future__ import annotations

import argparse

from mpidoctor.cli.evidence import add_evidence_arguments, paths_of, progress_for, stated_in
from mpidoctor.cli.output import add_output_options, print_diagnosis
from mpidoctor.cli.tell import tell
from mpidoctor.diagnose.judge import judge
from mpidoctor.diagnose.next_step import next_step
from mpidoctor.gather import gather_case
from mpidoctor.jobs.many import note_on_many_jobs
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.logs.listener import Counting
from mpidoctor.logs.reader import STANDARD_INPUT
from mpidoctor.render.json_output import diagnosis_schema, to_json

EXAMPLES = """examples:
  mpidoctor explain slurm-1234.out
  mpidoctor explain --job 1234
  mpidoctor explain job.out --fact ucx=1.16 --works-with '--mca pml ob1'
  mpidoctor explain mpidoctor-1235 --against mpidoctor-1234
  dmesg | mpidoctor explain job.log -
"""
_PATHS_TO_REPEAT = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_evidence_arguments(parser)
    parser.add_argument("--against", metavar="PATH", help="the record of a run that worked")
    add_output_options(parser)
    parser.add_argument(
        "--why",
        action="store_true",
        help="show the signals behind each candidate, and their weights",
    )
    parser.add_argument("--schema", action="store_true", help="print the JSON Schema of --json")


def run(arguments: argparse.Namespace) -> int:
    if arguments.schema:
        print(to_json(diagnosis_schema()))
        return 0
    paths, knowledge = paths_of(arguments), load_knowledge()
    stated = stated_in(arguments, knowledge)
    many_jobs = note_on_many_jobs(paths)
    if many_jobs:
        tell(many_jobs.text)
    with progress_for(paths) as progress:
        case = gather_case(paths, knowledge, arguments.job, Counting(progress.say))
        stated.add_to(case)
        if many_jobs:
            case.log.notes.append(many_jobs)
        progress.say("judging")
        against = arguments.against
        good_run = None if against is None else gather_case([against], knowledge)
        diagnosis = judge(case, knowledge, good_run, with_why=arguments.why)
    files = [] if STANDARD_INPUT in paths or len(paths) > _PATHS_TO_REPEAT else paths
    step = None if many_jobs else next_step(diagnosis, case, files, knowledge)
    return print_diagnosis(diagnosis, step, arguments)
