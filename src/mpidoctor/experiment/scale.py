"""Find the number of ranks at which a failure starts."""

from __future__ import annotations

from typing import Callable

from mpidoctor.detect.evidence.processes import rank_processes
from mpidoctor.errors import InputError
from mpidoctor.experiment.verdict import Judged
from mpidoctor.knowledge.values import counted, format_size
from mpidoctor.launchers.command_line import LaunchLine
from mpidoctor.launchers.options import Option, Segment
from mpidoctor.record.fix import Scale

# Each with the least rise that is worth telling.
_OF_A_RANK = {
    "resident_kib": ("resident memory", 8 << 10),
    "virtual_kib": ("address space", 16 << 10),
    "pinned_kib": ("pinned memory", 1 << 10),
    "mappings": ("mappings", 50),
    "descriptors": ("descriptors", 4),
}
_NOTABLE = 1.1


def stated_ranks(line: LaunchLine) -> int:
    if line.ranks is None or len(line.segments) > 1:
        raise InputError("--scale needs one program, and its number of ranks (-n) on the line")
    return line.ranks


def with_ranks(line: LaunchLine, ranks: int) -> LaunchLine:
    names = line.launcher.options.ranks if line.launcher else []
    count = (str(ranks),)
    options = [
        Option(["-n", *count], option.name, count) if option.name in names else option
        for option in line.segments[0].options
    ]
    return line._replace(segments=[Segment(options, line.segments[0].program)])


def find_scale(
    line: LaunchLine, original: Judged, run: Callable[[LaunchLine, int], Judged]
) -> Scale:
    """By bisection, which assumes that more ranks never help."""
    works, fails = 0, stated_ranks(line)
    runs = {fails: original}
    while fails - works > 1:
        middle = (works + fails) // 2
        runs[middle] = run(with_ranks(line, middle), middle)
        if runs[middle].failure(original.has_died):
            fails = middle
        else:
            works = middle
    if not works:
        return Scale(works_with=None, fails_with=1, text="It fails with a single rank too.")
    good, bad = _layout(works, runs[works]), _layout(fails, runs[fails])
    text = f"It works with {good}, and fails with {bad}."
    passed = sorted(count for count in runs if count <= works)
    few, many = passed[0], passed[-1] if passed[1:] else fails
    growing = _growing(runs[few], runs[many], f"from {few} to {many} ranks")
    return Scale(works_with=works, fails_with=fails, text=text, growing=growing)


def _layout(ranks: int, judged: Judged) -> str:
    nodes = len({watch.name for watch in judged.record.watches}) or 1
    each = "on one node" if nodes == 1 else f"({-(-ranks // nodes)} a node)"
    return f"{counted(ranks, 'rank')} {each}"


def _growing(few: Judged, many: Judged, span: str) -> list[str]:
    found = []
    for field, (words, least) in _OF_A_RANK.items():
        rank_before, node_before = _peaks(few, field)
        rank_after, node_after = _peaks(many, field)
        show = (lambda kib: format_size(kib * 1024)) if field.endswith("_kib") else str
        if rank_after - rank_before >= least and rank_after >= _NOTABLE * rank_before:
            found.append(f"Each rank's {words}: {show(rank_before)} to {show(rank_after)}, {span}.")
        elif field in ("resident_kib", "pinned_kib") and node_after - node_before >= least:
            found.append(f"A node's {words}: {show(node_before)} to {show(node_after)}, {span}.")
    return found


def _peaks(judged: Judged, field: str) -> tuple[int, int]:
    """The most of one rank, and of one node's ranks together."""
    nodes = [
        [rank.peak(field) or 0 for rank in rank_processes(each)] for each in judged.record.watches
    ]
    return max((max(node, default=0) for node in nodes), default=0), max(map(sum, nodes), default=0)
