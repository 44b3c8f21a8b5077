"""Start the launcher with a program of ours, as the job did and with one thing changed."""

from __future__ import annotations

import os
import re
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator

from mpidoctor.launchers import edits
from mpidoctor.launchers.command_line import LaunchLine
from mpidoctor.probe.system import errno_name
from mpidoctor.record import shell
from mpidoctor.record.start import OK, LineEdit, NodeSlots, StartLook, Variation
from mpidoctor.supervise.process import Captured

_SECONDS = 20
SHORT_TMPDIR = "/tmp"
_MOST_OPTIONS = 3
_COUNT_SLOTS = (
    'echo "@mpidoctor-slot:${SLURMD_NODENAME:-$(uname -n)}:'
    '$(cat /sys/devices/system/cpu/cpu*/topology/thread_siblings_list | sort -u | wc -l)@"'
)
_SLOT = re.compile(rb"@mpidoctor-slot:([\w.-]+): *(\d+)@")


def start(line: LaunchLine, program: list[str]) -> tuple[bool | None, bytes]:
    """Return whether it passed, which is None if it hung, and what it printed."""
    with Captured(line.with_program(lambda _: program)) as launcher:
        output = b"\n".join(launcher.lines(_SECONDS))
    return None if launcher.timed_out else launcher.process.returncode == 0, output


def variation(line: LaunchLine, name: str, edit: LineEdit, passed: bool | None = None) -> Variation:
    command = shell.join(edits.edited(line, edit).words) + ("" if any(line.programs) else " ...")
    return Variation(id=name, edit=edit, command=command, passed=passed)


def look_at_refusal(
    look: StartLook, line: LaunchLine, suspects: Collection[str], output: str
) -> None:
    passed, _ = start(line, ["true"])
    look.is_refused = None if passed is None else not passed
    if not look.is_refused:
        return
    look_at_tmpdir(look, line, ["true"])
    if "not-enough-slots" in suspects:
        _count_slots(look, line)
    for name, edit in _edits(line, suspects, output):
        passed, _ = start(edits.edited(line, edit), ["true"])
        look.variations.append(variation(line, name, edit, bool(passed)))
        if passed and name != "unbound":
            break


def look_at_tmpdir(look: StartLook, line: LaunchLine, program: list[str]) -> None:
    """For a line that fails with this program."""
    folder = line.environment.get("TMPDIR") or SHORT_TMPDIR
    look.tmpdir = folder
    try:
        with tempfile.NamedTemporaryFile(dir=folder, prefix=".mpidoctor-", buffering=0) as file:
            file.write(b"\n")
    except OSError as error:
        look.tmpdir_error = errno_name(error.errno or 0)
    if os.path.normpath(folder) != SHORT_TMPDIR:
        passed, _ = start(line.with_settings({"TMPDIR": SHORT_TMPDIR}), program)
        look.variations.append(Variation(id="short-tmpdir", passed=bool(passed)))


def offer_ways_to_nodes(look: StartLook, line: LaunchLine) -> None:
    """Add the options that lead around what the logins found."""
    offers = {}
    for each in (each for each in look.reach if each.has_failed):
        is_bare = each.daemon == os.path.basename(each.daemon or "")
        if line.family.name == "openmpi" and each.prefix and is_bare and not each.is_cut_off:
            offers["prefix"] = LineEdit(add=[["--prefix", each.prefix]])
        if line.family.name == "hydra" and each.direct and each.direct.outcome == OK:
            drop = edits.without_options(line, ["localhost", "iface"]).drop
            offers["direct"] = LineEdit(drop, [["-localhost", each.direct.host]])
    look.variations += [variation(line, name, edit) for name, edit in offers.items()]


def _count_slots(look: StartLook, line: LaunchLine) -> None:
    """Given no number of ranks, a launcher starts one for each slot."""
    if not (line.launcher and line.ranks) or len(line.segments) > 1:
        return
    unnumbered = edits.edited(line, edits.without_options(line, line.launcher.options.ranks))
    passed, output = start(unnumbered, ["/bin/sh", "-c", _COUNT_SLOTS])
    if not passed:
        return
    counts = sorted(Counter(_SLOT.findall(output)).items())
    look.ranks = line.ranks
    look.slots = [NodeSlots(node.decode(), slots, int(cores)) for (node, cores), slots in counts]
    if line.family.name == "openmpi":
        if edit := edits.more_slots(line, look.slots):
            look.variations.append(variation(line, "more-slots", edit))
        drop = edits.without_options(line, ["nooversubscribe"]).drop
        edit = LineEdit(drop, [["--oversubscribe"]])
        look.variations.append(variation(line, "oversubscribe", edit))


def _is_in(output: str, word: str) -> bool:
    """Launchers name an option with or without its dashes. A short word is there by chance."""
    bare = word.lstrip("-")
    pattern = re.escape(bare) if len(bare) > 2 else f"-{re.escape(bare)}|argument {re.escape(bare)}"
    return bool(bare and re.search(rf"(?<!\w)(?:{pattern})(?![\w-])", output))


def _edits(
    line: LaunchLine, suspects: Collection[str], output: str
) -> Iterator[tuple[str, LineEdit]]:
    # Open MPI 4 refuses a set of cores that it lacks without a word.
    edit = edits.unbinding(line)
    if edit and ("cpu-binding" in suspects or any(each not in edit.add for each in edit.drop)):
        yield "unbound", edit
    if "launcher-usage" not in suspects:
        return
    if line.family.name == "openmpi" and os.geteuid() == 0 and "as root" in output:
        yield "as-root", LineEdit(add=[["--allow-run-as-root"]])
    # Without one of its options, a scheduler's launcher might ask for other nodes.
    if line.family.belongs_to_scheduler:
        return
    named = [x for x in edits.options_of(line) if any(_is_in(output, word) for word in x.words)]
    for option in sorted(named, key=lambda each: bool(each.name))[:_MOST_OPTIONS]:
        yield "without-option", LineEdit(drop=[option.words])
