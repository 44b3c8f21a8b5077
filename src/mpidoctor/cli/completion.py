"""Completion scripts for the shells, made from the parser."""

from __future__ import annotations

import argparse

import shtab

from mpidoctor.capacity.models import MODELS
from mpidoctor.cli.introspection import arguments_of, verbs_of
from mpidoctor.knowledge.loader import load_knowledge

_BY_METAVAR = {"DIR": shtab.DIRECTORY, "FILE": shtab.FILE, "PATH": shtab.FILE, "RECORD": shtab.FILE}


def completion_script(parser: argparse.ArgumentParser, shell: str) -> str:
    knowledge = load_knowledge()
    # Not choices of the real parser, whose refusals would be poorer than the verbs' own.
    values = {
        "id": list(knowledge.causes),
        "transport": list(MODELS),
        "adapter": list(knowledge.adapters),
        "fact": [f"{name}=" for name in knowledge.facts],
    }
    for verb in verbs_of(parser).values():
        for argument in arguments_of(verb):
            argument.choices = values.get(argument.dest, argument.choices)
            kind = "FILE" if argument.dest == "command" else str(argument.metavar)
            if kind in _BY_METAVAR:
                vars(argument)["complete"] = _BY_METAVAR[kind]
    return shtab.complete(parser, shell)
