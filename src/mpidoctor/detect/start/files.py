"""Whether each node has the program and its libraries, and can lock a file."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile

from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.signal import Grade, Phrase, Signal, phrase, signal
from mpidoctor.detect.start.looks import is_named, library_places, seen
from mpidoctor.launchers.families import spell
from mpidoctor.record.record import Manifest
from mpidoctor.record.shell import quote
from mpidoctor.record.start import NodeFiles, StartLook, files_of

PROGRAM, LIBRARY, LOCKING = CAUSES = ("program-not-found", "library-not-found", "file-locking")
_NO_LOCKS = ("ENOLCK", "ENOSYS", "EOPNOTSUPP", "ENOTSUP", "ENOTSUPP")
_PROBLEMS = ("missing", "not-executable", "no-interpreter")
# With these the launcher finds or brings the program in a way that the probe does not follow.
_OWN_WAYS = ("-path", "--path", "-gpath", "-s", "--preload-binary", "--bcast")


def detect_missing_files(parsed: ParsedCase) -> Iterator[Signal]:
    for record in parsed.case.records:
        manifest = record.manifest
        look = manifest.start or StartLook()
        for node in [*map(files_of, record.nodes), *look.files]:
            found = [*_libraries(node, look, manifest), *_locks(node, parsed)]
            if node.problem in _PROBLEMS and not _has_own_way(manifest, node):
                found.append(_program(node, look))
            if look.is_from_script:
                found = [each.as_support() for each in found]
            # The files are looked at after the job, and may have been there for it.
            status = manifest.ending.status if manifest.ending else None
            fits = status in (None, 126, 127) or is_named(parsed, *CAUSES)
            yield from (each.on(node.node) for each in found if fits)


def _has_own_way(manifest: Manifest, node: NodeFiles) -> bool:
    options = takewhile(lambda word: word != node.program, manifest.submission.command)
    return any(word.partition("=")[0] in _OWN_WAYS for word in options)


def _program(node: NodeFiles, look: StartLook) -> Signal:
    name = node.program or ""
    here = look.program_path if node.problem == "missing" else None
    key = "program-only-here" if here else f"program-{node.problem}"
    return seen(Grade.PROOF, PROGRAM, key, program=name, word=quote(name), path=here)


def _libraries(node: NodeFiles, look: StartLook, manifest: Manifest) -> Iterator[Signal]:
    if not node.missing_libraries:
        return
    yield seen(
        Grade.PROOF,
        LIBRARY,
        "program-lacks-libraries",
        program=node.program,
        libraries=tuple(node.missing_libraries),
        places=library_places(look, node.missing_libraries),
        cure=_library_cure(look, manifest),
    )


def _library_cure(look: StartLook, manifest: Manifest) -> Phrase | None:
    if look.library_path_helps and look.library_path:
        command = spell({"LD_LIBRARY_PATH": look.library_path}, manifest.submission.launcher)
        return phrase("library-path-helps", path=look.library_path, command=command)
    return phrase("library-folder-absent") if look.library_path_helps is False else None


def _locks(node: NodeFiles, parsed: ParsedCase) -> Iterator[Signal]:
    if node.lock_trial not in _NO_LOCKS:
        return
    if is_named(parsed, LOCKING):
        yield seen(Grade.PROOF, LOCKING, "lock-refused", error=node.lock_trial)
    else:
        # Most jobs lock nothing.
        yield signal(Grade.SUPPORTS, LOCKING, "lock-refused", error=node.lock_trial)
