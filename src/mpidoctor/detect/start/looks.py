"""What the detectors of a failed start share."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.signal import (
    POINTS_TO,
    Grade,
    Phrase,
    Signal,
    Value,
    phrase,
    signal,
)
from mpidoctor.record.record import Manifest
from mpidoctor.record.start import StartLook


def looks_in(parsed: ParsedCase) -> Iterator[tuple[StartLook, Manifest]]:
    return ((x.manifest.start, x.manifest) for x in parsed.case.records if x.manifest.start)


def is_named(parsed: ParsedCase, *causes: str, chance: float = POINTS_TO) -> bool:
    """Whether the output points to one of these causes."""
    told = (each for each in parsed.messages if each.role != "warning")
    return any(each.causes.get(cause, 0) >= chance for each in told for cause in causes)


def seen(grade: Grade, cause: str, key: str, /, **values: Value) -> Signal:
    """A signal about what kept the job from starting, so that the output's guesses give way."""
    return signal(grade, cause, key, **values)._replace(is_about_failure=True)


def library_places(look: StartLook, names: list[str]) -> tuple[Phrase, ...]:
    """Where the submitting machine has each."""
    return tuple(
        phrase("library-here" if path else "library-not-here", name=name, path=path)
        for name, path in look.library_files
        if name in names
    )


def offer(look: StartLook, name: str) -> Phrase | None:
    """The sentence that carries a changed command line as its remedy."""
    found = look.variation(name)
    if not found or found.passed is False:
        return None
    return phrase(f"offer-{name}", command=found.command)
