from __future__ import annotations

import argparse
import sys

from mpidoctor.api import explain
from mpidoctor.cli.output import add_output_options, print_diagnosis
from mpidoctor.errors import InputError
from mpidoctor.render.json_output import diagnosis_schema, to_json

EXAMPLES = """examples:
  mpidoctor explain slurm-1234.out
  mpidoctor explain job.out job.err --fact ucx=1.16 --works-with '--mca pml ob1'
  dmesg | mpidoctor explain job.log -
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="a log, a folder of logs, a record, a bundle, or - for standard input",
    )
    parser.add_argument("--job", metavar="ID", help="find a Slurm job's output and accounts")
    parser.add_argument("--against", metavar="PATH", help="the record of a run that worked")
    parser.add_argument(
        "--fact",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="something you know, such as ucx=1.16 (see: mpidoctor causes --facts)",
    )
    for option, result in (("--works-with", "works"), ("--fails-with", "still fails")):
        parser.add_argument(
            option,
            action="append",
            default=[],
            metavar="CHANGE",
            help=f"a setting with which the job {result}",
        )
    add_output_options(parser)
    parser.add_argument("--schema", action="store_true", help="print the JSON Schema of --json")


def run(arguments: argparse.Namespace) -> int:
    if arguments.schema:
        print(to_json(diagnosis_schema()))
        return 0
    is_piped = not arguments.paths and arguments.job is None
    if is_piped and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("name a log to explain, or give - and paste it")
    diagnosis = explain(
        *(["-"] if is_piped else arguments.paths),
        job=arguments.job,
        against=arguments.against,
        facts=dict(map(_split_fact, arguments.fact)),
        works_with=arguments.works_with,
        fails_with=arguments.fails_with,
    )
    return print_diagnosis(diagnosis, arguments)


def _split_fact(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--fact takes NAME=VALUE, such as ucx=1.16, and got {text!r}")
    return name.strip().lower().replace("-", "_"), value
