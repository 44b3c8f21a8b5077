"""The job's command, which follows "--"."""

from __future__ import annotations

import argparse
import sys
from typing import Any

from mpidoctor.errors import InputError
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.launch.command_line import LaunchLine
from mpidoctor.launch.script import Script, batch_script, is_outside_allocation, read_job, script_of
from mpidoctor.render.terminal import printable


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
    words: list[str], knowledge: Knowledge, needs_program: bool
) -> tuple[LaunchLine, Script | None]:
    """Keeps a batch script off a login node."""
    line = read_job(words, knowledge, needs_program)
    script = script_of(line, knowledge)
    if script and script.directives and not script.submitter and is_outside_allocation():
        verb, *rest = sys.argv[1:] or [""]
        agreed = ["--yes"] if verb == "fix" and "--yes" not in rest else []
        ours = [sys.executable, "-m", "mpidoctor", verb, *agreed, *rest]
        for text in batch_script(script, ours).splitlines():
            print(printable(text), file=sys.stderr if "--json" in rest else sys.stdout)
        raise InputError(
            f"{script.path} is a batch script, and this is outside an allocation. Nothing was run "
            "or queued; save the script above and give it to sbatch"
        )
    return line, script
