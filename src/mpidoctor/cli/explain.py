from __future__ import annotations

import argparse

from mpidoctor.api import judge_beside
from mpidoctor.cli.evidence import add_evidence_arguments, paths_of, progress_for, stated_in
from mpidoctor.cli.output import add_output_options, print_diagnosis
from mpidoctor.gather import gather_case
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.logs.listener import Counting
from mpidoctor.render.json_output import diagnosis_schema, to_json

EXAMPLES = """examples:
  mpidoctor explain slurm-1234.out
  mpidoctor explain job.out job.err --fact ucx=1.16 --works-with '--mca pml ob1'
  dmesg | mpidoctor explain job.log -
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_evidence_arguments(parser)
    parser.add_argument("--against", metavar="PATH", help="the record of a run that worked")
    add_output_options(parser)
    parser.add_argument("--schema", action="store_true", help="print the JSON Schema of --json")


def run(arguments: argparse.Namespace) -> int:
    if arguments.schema:
        print(to_json(diagnosis_schema()))
        return 0
    paths, knowledge = paths_of(arguments), load_knowledge()
    stated = stated_in(arguments, knowledge)
    with progress_for(paths) as progress:
        case = gather_case(paths, knowledge, arguments.job, Counting(progress.say))
        stated.add_to(case)
        progress.say("judging")
        diagnosis = judge_beside(case, arguments.against, knowledge)
    return print_diagnosis(diagnosis, arguments)
