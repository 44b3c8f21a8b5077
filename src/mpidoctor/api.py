"""The Python interface: what `mpidoctor explain` does, as functions."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Mapping

from mpidoctor.diagnose.judge import judge
from mpidoctor.errors import InputError
from mpidoctor.gather import gather_case
from mpidoctor.jobs.many import note_on_many_jobs
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.logs.reader import LogReader
from mpidoctor.logs.stated import read_stated
from mpidoctor.record.case import Case
from mpidoctor.record.diagnosis import Diagnosis


def explain(
    *paths: str | os.PathLike[str],
    facts: Mapping[str, str] | None = None,
    works_with: Iterable[str] = (),
    fails_with: Iterable[str] = (),
    job: str | None = None,
    against: str | os.PathLike[str] | None = None,
) -> Diagnosis:
    """Judge one job from logs, folders of them, records, or "-" for standard input.

    `job` is a batch job's id; its output and accounts are looked up. `against` is the record
    or log of a run that worked, to compare with.
    `facts` holds what you know, such as {"ucx": "1.16"}. `works_with` and `fails_with` hold
    changes that you tried, each as you would type it: "--mca pml ob1".
    Raises MpidoctorError for input that cannot be used.
    """
    if not paths and job is None:
        raise InputError("name at least one log to explain")
    knowledge = load_knowledge()
    stated = read_stated(knowledge, facts or {}, works_with, fails_with)
    names = [os.fspath(path) for path in paths]
    case = gather_case(names, knowledge, job)
    if many_jobs := note_on_many_jobs(names):
        case.log.notes.append(many_jobs)
    stated.add_to(case)
    good_run = None if against is None else gather_case([os.fspath(against)], knowledge)
    return judge(case, knowledge, good_run)


def explain_text(
    text: str | bytes,
    *,
    facts: Mapping[str, str] | None = None,
    works_with: Iterable[str] = (),
    fails_with: Iterable[str] = (),
) -> Diagnosis:
    """Like `explain`, for output that is already in memory."""
    knowledge = load_knowledge()
    stated = read_stated(knowledge, facts or {}, works_with, fails_with)
    reader = LogReader(knowledge)
    content = text.encode(errors="replace") if isinstance(text, str) else text
    reader.read_stream("<text>", io.BytesIO(content))
    case = Case(log=reader.evidence, has_output=True)
    stated.add_to(case)
    return judge(case, knowledge)
