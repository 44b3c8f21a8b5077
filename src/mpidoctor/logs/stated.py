"""What the user knows beside the logs: facts, and the changes that were tried."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from mpidoctor.errors import InputError
from mpidoctor.knowledge import values
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.logs.commands import read_settings
from mpidoctor.probe.environment import os_text
from mpidoctor.record.case import Case, Observation


class Stated(NamedTuple):
    facts: dict[str, str]
    observations: list[Observation]

    def add_to(self, case: Case) -> None:
        case.facts.update(self.facts)
        case.observations += self.observations


def read_stated(
    knowledge: Knowledge,
    facts: Mapping[str, str],
    works_with: Iterable[str],
    fails_with: Iterable[str],
) -> Stated:
    return Stated(
        {name: _fact_value(name, str(text), knowledge) for name, text in facts.items()},
        [*_observations(works_with, True), *_observations(fails_with, False)],
    )


def _fact_value(name: str, text: str, knowledge: Knowledge) -> str:
    if name not in knowledge.facts:
        raise InputError(f"unknown fact {name!r}; known facts: {', '.join(knowledge.facts)}")
    kind = knowledge.facts[name].kind
    # As in MLNX_OFED_LINUX-4.2-1.2.0.0, which is how ofed_info prints it.
    bare = re.sub(r"^[A-Za-z][A-Za-z_ -]*[ -](?=\d)", "", text) if kind == "version" else text
    value = values.normalise(kind, bare)
    if value is None:
        raise InputError(f"fact {name}: {text!r} is not a {kind} such as {values.EXAMPLES[kind]}")
    if kind == "size" and text.strip().isdigit() and int(text):
        raise InputError(
            f"fact {name}: give {text} a unit: {text}K as ulimit prints it, or {text}B"
        )
    if name == "launcher":
        families = sorted({entry.family for entry in knowledge.launchers.values()})
        if value not in families:
            raise InputError(f"fact launcher: {text!r} is none of {', '.join(families)}")
    return value


def _observations(changes: Iterable[str], works: bool) -> list[Observation]:
    texts = [changes] if isinstance(changes, str) else list(changes)
    observations = []
    for text in map(os_text, texts):
        # "pml ob1" and "pml=ob1" are how people say it.
        as_mca = f"--mca {text.replace('=', ' ', 1)}" if text[:1].islower() else ""
        settings = read_settings(text) or read_settings(as_mca)
        observations.append(Observation(text, settings, works))
    return observations
