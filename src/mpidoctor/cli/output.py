"""What the verbs that end in a diagnosis share."""

from __future__ import annotations

import argparse
import sys

from mpidoctor.diagnose.next_step import NextStep
from mpidoctor.record.diagnosis import Diagnosis
from mpidoctor.render.first_screen import show_answer, show_ending
from mpidoctor.render.json_output import to_json
from mpidoctor.render.terminal import Screen


def add_output_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    parser.add_argument("--all", action="store_true", help="show every remedy, check and note")


def print_diagnosis(
    diagnosis: Diagnosis, step: NextStep | None, arguments: argparse.Namespace, record: str = ""
) -> int:
    """Print as the options ask, and give the exit status."""
    if arguments.json:
        print(to_json(diagnosis))
    else:
        screen = Screen(sys.stdout)
        show_answer(screen, diagnosis, arguments.all)
        show_ending(screen, diagnosis, step, arguments.all, record)
        screen.show()
    return 1 if diagnosis.findings else 0
