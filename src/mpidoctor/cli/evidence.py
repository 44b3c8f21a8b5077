"""The arguments by which `explain` and `report` are given a job's evidence."""

from __future__ import annotations

import argparse
import os
import re
import sys

from mpidoctor.cli.progress import Progress
from mpidoctor.cli.tell import tell
from mpidoctor.errors import InputError
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.logs.reader import STANDARD_INPUT
from mpidoctor.logs.stated import Stated, read_stated
from mpidoctor.record import shell

_FORMS = {".html": "html", ".md": "markdown", ".tgz": "bundle"}


def add_evidence_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "paths",
        nargs="*",
        metavar="PATH",
        help="a log, a folder of logs, a record, a bundle, or - for standard input",
    )
    add("--job", metavar="ID", help="a job of Slurm, PBS, LSF, Grid Engine or Flux")
    add(
        "--fact",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="something you know, such as ucx=1.16 (see: mpidoctor causes --facts)",
    )
    for option, result in (("--works-with", "works"), ("--fails-with", "still fails")):
        help_text = f"a setting with which the job {result}"
        add(option, action="append", default=[], metavar="CHANGE", help=help_text)


def paths_of(arguments: argparse.Namespace) -> list[str]:
    if arguments.paths or arguments.job is not None:
        for path in arguments.paths:
            _refuse_slip(path, arguments.verb)
        return list(arguments.paths)
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError(f"name a log to {arguments.verb}, or give - and paste it")
    return [STANDARD_INPUT]


def _refuse_slip(path: str, verb: str) -> None:
    """Raise with a hint if the path does not exist, and looks like a job, a message or such."""
    if path == STANDARD_INPUT or os.path.lexists(path):
        return
    if re.fullmatch(r"\d+(_\d+)?", path):
        hint = f"for a batch job give --job {path}"
    elif verb == "report" and (form := _FORMS.get(os.path.splitext(path)[1])):
        hint = f"to write it give --{form} {shell.quote(path)}"
    elif " " in path and "/" not in path:
        hint = "to explain a message, give - and paste it with the lines around it"
    elif path in load_knowledge().causes:
        hint = f"for the cause of that name: mpidoctor causes {path}"
    else:
        return
    raise InputError(f"{path}: No such file or directory; {hint}")


def stated_in(arguments: argparse.Namespace, knowledge: Knowledge) -> Stated:
    facts = dict(map(_split_fact, arguments.fact))
    return read_stated(knowledge, facts, arguments.works_with, arguments.fails_with)


def progress_for(paths: list[str]) -> Progress:
    is_pasted = STANDARD_INPUT in paths and sys.stdin is not None and sys.stdin.isatty()
    if is_pasted:
        tell("paste the output, then press Ctrl-D on a line of its own")
    return Progress("reading", is_wanted=not is_pasted)


def _split_fact(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--fact takes NAME=VALUE, such as ucx=1.16, and got {text!r}")
    return name.strip().lower().replace("-", "_"), value
