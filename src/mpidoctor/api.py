"""The Python interface: what `mpidoctor explain` does, as functions."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Mapping

from mpidoctor.diagnose.judge import judge
from mpidoctor.errors import InputError
from mpidoctor.knowledge import values
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.launch.gather import gather_case
from mpidoctor.logs.commands import read_settings
from mpidoctor.logs.reader import LogReader
from mpidoctor.record.case import Case, Observation
from mpidoctor.record.diagnosis import Diagnosis

_LAUNCHERS = ("srun", "openmpi", "hydra", "pals", "mpirun_rsh")


def explain(
    *paths: str | os.PathLike[str],
    facts: Mapping[str, str] | None = None,
    works_with: Iterable[str] = (),
    fails_with: Iterable[str] = (),
    job: str | None = None,
    against: str | os.PathLike[str] | None = None,
) -> Diagnosis:
    """Judge one job from logs, folders of them, records, or "-" for standard input.

    `job` is a Slurm job's id; its output and accounts are looked up. `against` is the record
    or log of a run that worked, to compare with.
    `facts` holds what you know, such as {"ucx": "1.16"}. `works_with` and `fails_with` hold
    changes that you tried, each as you would type it: "--mca pml ob1".
    Raises MpidoctorError for input that cannot be used.
    """
    if not paths and job is None:
        raise InputError("name at least one log to explain")
    knowledge = load_knowledge()
    stated = _stated_case(knowledge, facts or {}, works_with, fails_with)
    case = gather_case([os.fspath(path) for path in paths], knowledge, job)
    case.facts, case.observations = stated.facts, stated.observations
    if against is not None:
        from mpidoctor.diagnose.differences import judge_against

        return judge_against(case, gather_case([os.fspath(against)], knowledge), knowledge)
    return judge(case, knowledge)


def explain_text(
    text: str | bytes,
    *,
    facts: Mapping[str, str] | None = None,
    works_with: Iterable[str] = (),
    fails_with: Iterable[str] = (),
) -> Diagnosis:
    """Like `explain`, for output that is already in memory."""
    knowledge = load_knowledge()
    case = _stated_case(knowledge, facts or {}, works_with, fails_with)
    reader = LogReader(knowledge)
    content = text.encode(errors="replace") if isinstance(text, str) else text
    reader.read_stream("<text>", io.BytesIO(content))
    case.has_output = True
    case.log = reader.evidence
    return judge(case, knowledge)


def _stated_case(
    knowledge: Knowledge,
    facts: Mapping[str, str],
    works_with: Iterable[str],
    fails_with: Iterable[str],
) -> Case:
    return Case(
        facts={name: _fact_value(name, str(text), knowledge) for name, text in facts.items()},
        observations=[*_observations(works_with, True), *_observations(fails_with, False)],
    )


def _fact_value(name: str, text: str, knowledge: Knowledge) -> str:
    if name not in knowledge.facts:
        raise InputError(f"unknown fact {name!r}; known facts: {', '.join(knowledge.facts)}")
    kind = knowledge.facts[name].kind
    value = values.normalise(kind, text)
    if value is None:
        raise InputError(f"fact {name}: {text!r} is not a {kind} such as {values.EXAMPLES[kind]}")
    if kind == "size" and text.strip().isdigit() and int(text):
        raise InputError(
            f"fact {name}: give {text} a unit: {text}K as ulimit prints it, or {text}B"
        )
    if name == "launcher" and value not in _LAUNCHERS:
        raise InputError(f"fact launcher: {text!r} is none of {', '.join(_LAUNCHERS)}")
    return value


def _observations(changes: Iterable[str], works: bool) -> list[Observation]:
    texts = [changes] if isinstance(changes, str) else list(changes)
    observations = []
    for text in texts:
        # "pml ob1" and "pml=ob1" are how people say it.
        as_mca = f"--mca {text.replace('=', ' ', 1)}" if text[:1].islower() else ""
        settings = read_settings(text) or read_settings(as_mca)
        observations.append(Observation(text, settings, works))
    return observations
