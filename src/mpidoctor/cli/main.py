"""The command line: find the verb, run it, and turn expected failures into one line."""

from __future__ import annotations

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Container, Sequence
from typing import NoReturn

from mpidoctor.errors import MpidoctorError
from mpidoctor.render.terminal import printable
from mpidoctor.version import __version__

# Each is a module of this package, imported only when it is needed.
VERBS = {
    "explain": "name the cause of a failure from the job's output or a record",
    "check": "test the nodes as the ranks will find them",
    "run": "run a job, watch it, and catch the limit that it hits",
    "wrap": "watch one rank, from inside any launcher or job script",
    "watch": "sample a job that is already running, and forecast its limits",
    "fix": "find the smallest change that cures a job, and prove it",
    "plan": "predict whether a job's connections fit at its scale",
    "report": "write a page, a mail or a bundle for an admin or a maintainer",
    "causes": "list the known causes, or describe one",
}


class _PrintCompletion(argparse.Action):
    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        from mpidoctor.cli.completion import completion_script

        # The parser at hand has no verb's options.
        print(completion_script(build_parser(), str(values)), flush=True)
        parser.exit()


def build_parser(in_full: Container[str] = VERBS) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mpidoctor",
        description="Find out why an MPI job runs out of memory or cannot set up its transport.",
        epilog="Exit status: 0 nothing found, 1 a finding, 2 the command could not do its work.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--version", action="version", version=f"mpidoctor {__version__}", help="print the version"
    )
    parser.add_argument(
        "--completion",
        action=_PrintCompletion,
        choices=("bash", "zsh", "tcsh"),
        help="print a completion script for this shell",
    )
    verbs = parser.add_subparsers(dest="verb", metavar="VERB", required=True)
    for name, summary in VERBS.items():
        verb = verbs.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        if name in in_full:
            module = importlib.import_module(f"mpidoctor.cli.{name}")
            verb.epilog = module.EXAMPLES
            verb.set_defaults(run=module.run)
            module.add_arguments(verb)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = build_parser(in_full=words[:1])
    if not words:
        parser.print_help(sys.stderr)
        return 2
    # What follows "--" is the job's, and argparse would drop a second "--" from it.
    cut = words.index("--") if "--" in words else len(words)
    arguments, rest = parser.parse_known_args(_attach_dashed_values(words[:cut]))
    # argparse leaves over the paths that follow an option.
    if hasattr(arguments, "paths") and not any(word[:1] == "-" != word for word in rest):
        arguments.paths += rest + words[cut + 1 :]
    elif hasattr(arguments, "command") and not rest:
        arguments.command = [*arguments.command, *words[cut + 1 :]]
    elif rest := rest + words[cut + 1 :]:
        hint = "; put -- before the job's command" if hasattr(arguments, "command") else ""
        parser.error(f"unrecognized arguments: {printable(' '.join(rest))}{hint}")
    try:
        status: int = arguments.run(arguments)
    except MpidoctorError as error:
        for line in error.lines():
            print(f"mpidoctor: {printable(line)}", file=sys.stderr)
        return error.exit_status
    return status


def _attach_dashed_values(words: list[str]) -> list[str]:
    """Let `--works-with --mpi=pmi2` mean what it says; argparse would see two options."""
    attached: list[str] = []
    for word in words:
        if attached and attached[-1] in ("--works-with", "--fails-with"):
            attached[-1] += f"={word}"
        else:
            attached.append(word)
    return attached


def console() -> NoReturn:
    try:
        status = main()
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    except OSError as error:
        is_closed_pipe = isinstance(error, BrokenPipeError)
        if not is_closed_pipe:
            subject = printable(f"{error.filename}: ") if error.filename else ""
            print(f"mpidoctor: {subject}{error.strerror or error}", file=sys.stderr)
        # Python would try to flush once more on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        status = 128 + signal.SIGPIPE if is_closed_pipe else 2
    sys.exit(status)
