from __future__ import annotations

import argparse
import json
import re
import sys
import time
from datetime import date, datetime, timedelta

import msgspec

from mpidoctor.cli.progress import Progress
from mpidoctor.errors import InputError
from mpidoctor.jobs.collecting import Part, collect
from mpidoctor.jobs.overview import Overview
from mpidoctor.jobs.tallies import overview_of
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.render.jobs import show_overview
from mpidoctor.render.json_output import to_json
from mpidoctor.render.terminal import Screen
from mpidoctor.report.targets import STANDARD_OUTPUT, refuse_clashes, write_target

EXAMPLES = """examples:
  mpidoctor jobs /scratch/support/outputs
  mpidoctor jobs --since 7d --html week.html      # Slurm's own list
  mpidoctor jobs outputs --part 2/8 --json        # in a job array
  mpidoctor jobs part-*.json                      # merged

Exit status: 0 no cause or suspect, 1 some, 2 unusable input.
"""
_UNITS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400, "weeks": 604800}
_DAYS_BACK = {"today": 0, "midnight": 0, "yesterday": 1}
_AGE = re.compile(r"(?:now ?- ?)?(\d{1,9}(?:\.\d+)?) ?([a-z]+)(?: ago)?")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "paths",
        nargs="*",
        metavar="PATH",
        help="outputs and records, folders of them, or the JSON of earlier runs",
    )
    add(
        "--since",
        metavar="TIME",
        help="jobs that ended since 2026-03-01, 12h or 7d; without a PATH, ask the scheduler",
    )
    add("--part", metavar="K/N", help="judge only the Kth of N shares, as in a job array")
    add("--json", action="store_true", help="print one JSON document")
    add("--html", metavar="FILE", help="also write one page that needs no network")
    add("--all", action="store_true", help="show every suspect, error and unreadable file")


def run(arguments: argparse.Namespace) -> int:
    paths, page = arguments.paths, arguments.html
    if not paths and arguments.since is None:
        raise InputError("name a folder of outputs, or give --since 7d for the scheduler's list")
    if "-" in paths:
        raise InputError("jobs reads files; for one job on standard input use: mpidoctor explain -")
    since = None if arguments.since is None else _since(arguments.since)
    part = Part() if arguments.part is None else _part(arguments.part)
    if page == STANDARD_OUTPUT and arguments.json:
        raise InputError("--json and --html - cannot both have standard output")
    if page is not None:
        refuse_clashes({"html": page}, paths)
    knowledge = load_knowledge()
    with Progress("listing the jobs") as progress:
        overview = overview_of(collect(paths, since, part, progress.say), knowledge)
    if arguments.json:
        _print_json(overview)
    elif page != STANDARD_OUTPUT:
        screen = Screen(sys.stdout)
        show_overview(screen, overview, arguments.all)
        screen.show()
    if page is not None:
        from mpidoctor.render.jobs_page import overview_page

        write_target(page, overview_page(overview).encode())
    return 1 if overview.causes or overview.suspect_nodes or overview.suspect_versions else 0


def _print_json(overview: Overview) -> None:
    """Print a line for each job, so that the document is never in memory as a whole."""
    head = to_json(msgspec.structs.replace(overview, jobs=[]))
    sys.stdout.write(head.removesuffix("]\n}"))
    for place, job in enumerate(overview.jobs):
        sys.stdout.write(f"{',' if place else ''}\n    {json.dumps(msgspec.to_builtins(job))}")
    sys.stdout.write("\n  ]\n}\n")


def _since(text: str) -> float:
    words, now = text.strip().lower(), time.time()
    age = _AGE.fullmatch(words)
    units = [x for name, x in _UNITS.items() if age and name.startswith(age[2])]
    if age and units:
        return max(0, now - float(age[1]) * units[0])
    if words in _DAYS_BACK:
        words = str(date.today() - timedelta(_DAYS_BACK[words]))
    try:
        since = datetime.fromisoformat(words.upper().replace("Z", "+00:00")).timestamp()
    except (ValueError, OverflowError):
        forms = "2026-03-01, 2026-03-01T08:00, yesterday, 12h or 7d"
        raise InputError(f"--since {text!r}: expected a time such as {forms}") from None
    if since > now:
        raise InputError(f"--since {text!r} is in the future")
    return max(0, since)


def _part(text: str) -> Part:
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise InputError(f"--part {text!r}: expected K/N with K from 1 to N, such as 2/8")
    return Part(int(found[1]), int(found[2]))
