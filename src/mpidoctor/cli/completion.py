"""Completion scripts for the shells, made from the parser."""

from __future__ import annotations

import argparse

import shtab

from mpidoctor.cli.introspection import arguments_of, verbs_of

_BY_METAVAR = {"DIR": shtab.DIRECTORY, "FILE": shtab.FILE, "PATH": shtab.FILE}


def completion_script(parser: argparse.ArgumentParser, shell: str) -> str:
    for verb in verbs_of(parser).values():
        for argument in arguments_of(verb):
            kind = "FILE" if argument.dest == "command" else str(argument.metavar)
            if kind in _BY_METAVAR:
                vars(argument)["complete"] = _BY_METAVAR[kind]
    return shtab.complete(parser, shell)
