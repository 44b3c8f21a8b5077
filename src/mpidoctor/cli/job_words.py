"""The job's command for the verbs whose exit status is the job's."""

from __future__ import annotations

import argparse
from typing import Any

from mpidoctor.errors import StartError


class _Refuse(argparse.Action):
    """Without "--" the job's options would pass for ours, and argparse's 2 for its status."""

    def __call__(
        self, parser: argparse.ArgumentParser, _namespace: object, words: Any, _option: Any = None
    ) -> None:
        if words:
            parser.exit(StartError.exit_status, "mpidoctor: put -- before the job's command\n")


def add_job_words(parser: argparse.ArgumentParser, metavar: str) -> None:
    parser.usage = f"%(prog)s [options] {metavar}"
    parser.add_argument(
        "command",
        nargs=argparse.REMAINDER,
        action=_Refuse,
        default=[],
        metavar=metavar,
        help="as the job is started",
    )
