"""Why the launcher or MPI refused to start, by the trials with a program of ours."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.signal import Grade, Signal, phrase
from mpidoctor.detect.start.looks import is_named, looks_in, offer, seen
from mpidoctor.launchers.families import spell
from mpidoctor.record import shell
from mpidoctor.record.start import StartLook, Variation

CAUSES = ("session-folder", "not-enough-slots", "cpu-binding", "launcher-usage", "thread-support")
# With no option to show for it, the launcher's own words must leave no doubt.
_PLAINLY = 0.8


def detect_refusals(parsed: ParsedCase) -> Iterator[Signal]:
    for look, manifest in looks_in(parsed):
        yield from _session_folder(look, parsed, manifest.submission.launcher)
        yield from _threads(look, parsed)
        if look.is_refused and (found := _options(look, parsed)):
            yield found


def _passing(look: StartLook, name: str) -> Variation | None:
    return next((each for each in look.variations if each.id == name and each.passed), None)


def _session_folder(look: StartLook, parsed: ParsedCase, launcher: str | None) -> Iterator[Signal]:
    cause, error = "session-folder", look.tmpdir_error
    # A full folder is another cause, with other remedies.
    if look.tmpdir is None or error in ("ENOSPC", "EDQUOT"):
        return
    if _passing(look, "short-tmpdir"):
        why = phrase("tmpdir-unwritable", error=error) if error else None
        why = why or phrase("tmpdir-length", characters=len(look.tmpdir))
        command = spell({"TMPDIR": "/tmp"}, launcher)
        yield seen(Grade.PROOF, cause, "tmpdir-refused", path=look.tmpdir, why=why, command=command)
    elif error and is_named(parsed, cause):
        yield seen(Grade.PROOF, cause, "tmpdir-unusable", path=look.tmpdir, error=error)


def _options(look: StartLook, parsed: ParsedCase) -> Signal | None:
    slots = sum(each.slots for each in look.slots)
    if 0 < slots < (look.ranks or 0) and is_named(parsed, "not-enough-slots"):
        return seen(
            Grade.PROOF,
            "not-enough-slots",
            "too-few-slots",
            ranks=look.ranks,
            slots=slots,
            cores=sum(each.cores for each in look.slots),
            stated=offer(look, "more-slots"),
            shared=offer(look, "oversubscribe"),
        ).on(*(each.node for each in look.slots))
    # A misspelt value is refused too, and is told as that.
    is_misspelt = is_named(parsed, "launcher-usage", chance=_PLAINLY)
    if _passing(look, "unbound") and not is_misspelt:
        return seen(Grade.PROOF, "cpu-binding", "binding-refused", cure=offer(look, "unbound"))
    cause = "launcher-usage"
    if not is_named(parsed, cause) or _passing(look, "short-tmpdir"):
        return None
    if _passing(look, "as-root"):
        return seen(Grade.PROOF, cause, "root-refused", cure=offer(look, "as-root"))
    if found := _passing(look, "without-option"):
        option = shell.join(word for words in found.edit.drop for word in words)
        return seen(Grade.PROOF, cause, "option-refused", option=option, command=found.command)
    return seen(Grade.PROOF, cause, "line-refused") if is_misspelt else None


def _threads(look: StartLook, parsed: ParsedCase) -> Iterator[Signal]:
    trial, cause = look.threads, "thread-support"
    if not trial or not is_named(parsed, cause):
        return
    if trial.provided not in (None, "multiple"):
        yield seen(Grade.PROOF, cause, "thread-level-lower", level=str(trial.provided).upper())
    elif trial.passes_single_threaded:
        yield seen(Grade.PROOF, cause, "threads-refused")
