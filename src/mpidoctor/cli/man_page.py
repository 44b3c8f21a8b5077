"""The man page, made from the parser. argparse's own layout varies with Python's version."""

from __future__ import annotations

import argparse
from collections.abc import Iterator

from mpidoctor.cli.introspection import arguments_of, verbs_of
from mpidoctor.knowledge.loader import SITE_VARIABLE
from mpidoctor.version import __version__

_ENVIRONMENT = {
    SITE_VARIABLE: "a site's own knowledge files",
    "XDG_CACHE_HOME": "where the cache and the compiled tracer are kept (default: ~/.cache)",
    "CC": "the compiler for --trace",
    "MPICC": "the compiler for check --mpi, and for the trials after a failed start",
    "MPIDOCTOR_TRACE_CALLS": "0 has --trace record no MPI calls",
    "NO_COLOR": "print no colour",
}
_DESCRIPTION = """
mpidoctor explains an MPI job that runs out of memory, cannot set up its transport, does not start
or hangs, and says how much memory a job should ask for. It knows Open MPI, MPICH, MVAPICH, Intel
MPI, UCX and libfabric, and the schedulers Slurm, PBS, Torque, LSF, Grid Engine and Flux.

Findings come best first. A finding is confirmed when it was measured or shown by experiment, likely
when the evidence singles it out, and possible when it is one of several candidates.

check, run, wrap, watch and fix can leave a record: a folder with what they measured. explain and
report take a record wherever they take a log. No verb needs root or changes a system setting.
"""
_FILES = {
    "mpidoctor-JOBID, mpidoctor-TIME": "a record, when --out names no folder",
    "FILE.aliases.json": "what the aliases in the report FILE stand for; keep it to yourself",
    "~/.cache/mpidoctor": "the cache, which may be deleted at any time",
}
_ESCAPES = str.maketrans({"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", "~": r"\(ti"})


def man_page(parser: argparse.ArgumentParser) -> str:
    verbs = verbs_of(parser)
    summary = (parser.description or "").rstrip(".")
    lines = [f'.TH MPIDOCTOR 1 "" "mpidoctor {__version__}"', ".nh", ".ad l", ".SH NAME"]
    lines += [_text(f"{parser.prog} - {summary[:1].lower()}{summary[1:]}"), ".SH SYNOPSIS"]
    for verb in verbs.values():
        lines += [f'.SY "{verb.prog}"', _text(_synopsis(verb)), ".YS"]
    # .YS turns hyphenation on again.
    lines += [".nh", ".SH DESCRIPTION", *_epilog(_DESCRIPTION)]
    lines += [".SH OPTIONS", *_arguments(parser), ".SH VERBS"]
    for name, verb in verbs.items():
        lines += [f".SS {name}", _text(verb.description or ""), *_arguments(verb)]
        lines += _epilog(verb.epilog or "")
    lines += [".SH ENVIRONMENT"]
    for name, meaning in _ENVIRONMENT.items():
        lines += _item(name, meaning)
    lines += [".SH FILES"]
    for name, meaning in _FILES.items():
        lines += _item(name, meaning)
    examples, _, statuses = (parser.epilog or "").partition("\n\nExit status: ")
    lines += [".SH EXAMPLES", *_epilog(examples)]
    statuses = statuses.partition("\n")[0]
    lines += [".SH EXIT STATUS", _text(f"Unless the verb says otherwise: {statuses}")]
    return "\n".join(lines) + "\n"


def _synopsis(verb: argparse.ArgumentParser) -> str:
    words = ["[OPTION...]"]
    for argument in arguments_of(verb):
        if argument.option_strings:
            if argument.required:
                words.append(_form(argument))
        elif argument.dest == "command" or argument.nargs is None:
            words.append(_form(argument))
        else:
            words.append(f"[{_form(argument)}{'' if argument.nargs == '?' else '...'}]")
    return " ".join(words)


def _arguments(parser: argparse.ArgumentParser) -> Iterator[str]:
    for argument in arguments_of(parser):
        yield from _item(_form(argument), (argument.help or "") % vars(argument))


def _form(argument: argparse.Action) -> str:
    choices = "|".join(map(str, argument.choices or ()))
    value = "" if argument.nargs == 0 else argument.metavar or choices or argument.dest.upper()
    return f"{', '.join(argument.option_strings)} {value}".strip()


def _epilog(epilog: str) -> Iterator[str]:
    for paragraph in epilog.strip().split("\n\n"):
        lines = list(map(_text, paragraph.splitlines()))
        is_example = paragraph.startswith("examples:")
        yield from [".PP", ".nf", ".RS -4", *lines, ".RE", ".fi"] if is_example else [".PP", *lines]


def _item(term: str, meaning: str) -> list[str]:
    return [".TP", rf"\fB{_text(term)}\fR", _text(meaning)]


def _text(text: str) -> str:
    # A line that starts with a dot would be taken for a request.
    guard = r"\&" if text.startswith(".") else ""
    return guard + text.translate(_ESCAPES)
