"""The job's command, which follows "--"."""

from __future__ import annotations

import argparse
import os
import re
import sys
from typing import Any, TextIO

from mpidoctor.errors import InputError
from mpidoctor.knowledge.launchers import Launchers
from mpidoctor.launchers.command_line import LaunchLine
from mpidoctor.record import shell
from mpidoctor.render.terminal import printable
from mpidoctor.schedulers.known import is_outside_allocation
from mpidoctor.schedulers.scheduler import Scheduler
from mpidoctor.supervise.script import Script, read_job, script_of


def add_job_command(
    parser: argparse.ArgumentParser, metavar: str, refusal: int | None = None
) -> None:
    """`refusal` is the status for a missing "--", where argparse's 2 would pass for the job's."""

    class Refuse(argparse.Action):
        def __call__(self, _parser: object, _to: object, words: Any, _option: Any = None) -> None:
            if words:
                parser.exit(refusal or 0, "mpidoctor: put -- before the job's command\n")

    how: dict[str, Any] = (
        {"nargs": argparse.REMAINDER, "action": Refuse} if refusal else {"nargs": "*"}
    )
    parser.usage = f"%(prog)s [options] {metavar}"
    parser.add_argument("command", default=[], metavar=metavar, help="as the job is started", **how)


def read_job_line(
    words: list[str], launchers: Launchers, needs_program: bool
) -> tuple[LaunchLine, Script | None]:
    """Return the job's line and its script, if any. Refuse a batch script on a login node."""
    line = read_job(words, launchers, needs_program)
    script = script_of(line, launchers)
    scheduler = script.scheduler if script else None
    if not (script and scheduler):
        return line, script
    if script.submitter and not scheduler.can_watch_submitted:
        _refuse_submitter(line, script, scheduler, len(words))
    if not script.submitter and scheduler.is_outside_allocation() and is_outside_allocation():
        _offer_script(script, scheduler, sys.argv[1:])
        raise InputError(
            f"{script.path} is a batch script, and this is outside an allocation. Nothing was run "
            f"or queued; save the script above and give it to {scheduler.batch_command}"
        )
    return line, script


def _refuse_submitter(line: LaunchLine, script: Script, scheduler: Scheduler, count: int) -> None:
    """`count` is the number of words in the job's command, with which our arguments end."""
    why = f"a job cannot be watched through {script.submitter}. Nothing was run or queued"
    words = line.programs[0]
    if script.path == words[0]:
        raise InputError(f"{why}; put mpidoctor before the launcher, inside the job's script")
    job = [*script.command, *words[words.index(script.path) + 1 :]]
    _offer_script(script, scheduler, [*sys.argv[1:-count], *job])
    raise InputError(f"{why}; save the script above, and submit it in place of {script.path}")


def _offer_script(script: Script, scheduler: Scheduler, arguments: list[str]) -> None:
    """Print a batch script with the same directives, in which mpidoctor has these arguments."""
    verb, *rest = arguments or [""]
    agreed = ["--yes"] if verb == "fix" and "--yes" not in rest else []
    ours = [sys.executable, "-m", "mpidoctor", verb, *agreed, *rest]
    text = scheduler.batch_script(script.directives, shell.join(ours))
    _print_script(text, sys.stderr if "--json" in rest else sys.stdout)


def _print_script(text: str, stream: TextIO) -> None:
    """Directives have no escapes, so a file gets their bytes that are not UTF-8 as they are."""
    escaped = ".+" if stream.isatty() else "[^\udc80-\udcff]+"
    for line in text.replace("\t", " ").split("\n"):
        shown = re.sub(escaped, lambda found: printable(found[0]), line.rstrip())
        stream.buffer.write(os.fsencode(f"{shown}\n"))
    stream.flush()
