"""The command line: find the verb, run it, and turn expected failures into one line."""

from __future__ import annotations

import argparse
import gc
import importlib
import os
import signal
import sys
from collections.abc import Container, Sequence
from typing import NoReturn

from mpidoctor.cli.introspection import verbs_of
from mpidoctor.errors import MpidoctorError
from mpidoctor.render.terminal import printable
from mpidoctor.version import __version__

# Each is a module of this package, imported only when it is needed.
VERBS = {
    "explain": "name the cause of a failure from the job's output or a record",
    "check": "test the nodes and their network as the ranks will find them",
    "run": "watch a job: why it fails or hangs, and how much memory it needs",
    "wrap": "watch one rank, from inside any launcher or job script",
    "watch": "look at a running job: who waits for whom, and what grows",
    "fix": "find the smallest change that cures a job, and prove it",
    "plan": "predict whether a job's connections fit at its scale",
    "size": "predict the memory of a larger run from the records of small ones",
    "jobs": "count the causes over many jobs, and name a node that fails too often",
    "report": "write a page, a mail or a bundle for an admin or a maintainer",
    "causes": "list the known causes, or describe one",
}


_EPILOG = """examples:
  mpidoctor explain slurm-1234.out         start here: what the output says
  mpidoctor check -- srun -N 2 ./app       when it is not enough: the nodes
  mpidoctor run -- srun -N 2 ./app         or the job itself, watched
  mpidoctor watch --job 1234               or a job that hangs right now
  mpidoctor fix -- srun -N 2 ./app         then the cure
  mpidoctor report mpidoctor-1234          or a report for someone who can help
  mpidoctor size run1 run2 --for-ranks 64  the memory to ask for next time
  mpidoctor jobs --since 7d                for a site: the causes that recur

Exit status: 0 nothing found, 1 a finding, 2 the command could not do its work.
Each verb has its own --help.
"""
_OBJECTS_BEFORE_COLLECTING = 50_000
_OPTIONS_OF_REPORT = {"--html", "--markdown", "--bundle"}
# How many words follow a launcher's option that sets something.
_SETTING_WORDS = {"--mca": 2, "-mca": 2, "-genv": 2, "-env": 2, "-x": 1}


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
        description="Find out why an MPI job fails, hangs or does not start, and size its memory.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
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
    verbs = parser.add_subparsers(title="verbs", dest="verb", metavar="VERB", required=True)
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
    if words[0] == "help":
        return main([*(word for word in words[1:2] if word in VERBS), "--help"])
    if words[0] not in VERBS and not words[0].startswith("-"):
        print(f"mpidoctor: {printable(_not_a_verb(words))}", file=sys.stderr)
        return 2
    arguments = _parse(parser, words)
    try:
        status: int = arguments.run(arguments)
    except MpidoctorError as error:
        for line in error.lines():
            print(f"mpidoctor: {printable(line)}", file=sys.stderr)
        return error.exit_status
    except OverflowError as error:
        # JSON has no bounds, and checking every number of a record would slow each reading.
        print(
            f"mpidoctor: the input holds a number that no machine gives: {error}", file=sys.stderr
        )
        return MpidoctorError.exit_status
    except MemoryError:
        print("mpidoctor: the input needs more memory than this shell may use", file=sys.stderr)
        return MpidoctorError.exit_status
    return status


def _parse(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    """Return the arguments, with what follows "--" as the verb's paths or the job's command."""
    # argparse would drop a second "--" from the job's command.
    cut = words.index("--") if "--" in words else len(words)
    after_dashes = words[cut + 1 :]
    arguments, unknown = parser.parse_known_args(_attach_dashed_values(words[:cut]))
    takes_command = hasattr(arguments, "command")
    # argparse leaves over the paths that follow an option.
    if hasattr(arguments, "paths") and not any(map(_is_option, unknown)):
        arguments.paths += unknown + after_dashes
        return arguments
    if takes_command:
        arguments.command = [*arguments.command, *after_dashes]
    else:
        unknown += after_dashes
    if unknown:
        problem = f"unrecognized arguments: {printable(' '.join(unknown))}"
        if _OPTIONS_OF_REPORT & set(unknown):
            problem += "; that belongs to report"
        elif takes_command and "--" not in words:
            problem += "; put -- before the job's command"
        verbs_of(parser)[arguments.verb].error(problem)
    return arguments


def _is_option(word: str) -> bool:
    """Return False for a lone dash, which is standard input."""
    return word.startswith("-") and word != "-"


def _not_a_verb(words: list[str]) -> str:
    import difflib
    import shutil

    from mpidoctor.record import shell

    if close := difflib.get_close_matches(words[0], VERBS, n=1, cutoff=0.7):
        meant = [*close, *words[1:]]
    elif shutil.which(words[0]):
        meant = ["run", "--", *words]
    elif os.path.exists(words[0]):
        meant = ["explain", *words]
    else:
        return f"{words[0]!r} is none of the verbs {', '.join(VERBS)}"
    return f"{words[0]!r} is not a verb; did you mean: mpidoctor {shell.join(meant)}"


def _attach_dashed_values(words: list[str]) -> list[str]:
    """Let `--works-with --mca pml ob1` mean what it says; argparse would see two options."""
    attached, rest = [], list(words)
    while rest:
        word = rest.pop(0)
        if word in ("--works-with", "--fails-with", "--try") and rest:
            count = 1 + _SETTING_WORDS.get(rest[0], 0)
            word, rest = f"{word}={' '.join(rest[:count])}", rest[count:]
        attached.append(word)
    return attached


def console() -> NoReturn:
    # Collecting while modules are imported finds nothing, and a job may be waiting.
    gc.set_threshold(_OBJECTS_BEFORE_COLLECTING)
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
    try:
        if sys.stderr:
            sys.stderr.flush()
    except OSError:  # Python would fail at it once more, and exit with 120.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    sys.exit(status)
