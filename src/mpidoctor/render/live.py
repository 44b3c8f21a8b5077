"""The table of a running job's ranks."""

from __future__ import annotations

from mpidoctor.detect.evidence.processes import RankProcess, rank_processes
from mpidoctor.diagnose.judge import growth_in
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.knowledge.values import format_size
from mpidoctor.record.diagnosis import Finding
from mpidoctor.record.record import Record
from mpidoctor.render.terminal import Screen

_MAX_ROWS = 12
_SIZES = ("resident_kib", "pinned_kib", "virtual_kib")


def show_ranks(screen: Screen, record: Record, knowledge: Knowledge, waits: list[Finding]) -> None:
    ranks = (rank for watch in record.watches for rank in rank_processes(watch))
    running = [rank for rank in ranks if rank.exit is None and rank.samples]
    running.sort(key=lambda rank: -(rank.last("resident_kib") or 0))
    head = ["rank", "node", "command", "resident", "pinned", "virtual", "maps", "files"]
    screen.table([head, *map(_row, running[:_MAX_ROWS])], left=(1, 2))
    if running[_MAX_ROWS:]:
        screen.line(f"and {len(running) - _MAX_ROWS:,} smaller ones", "dim", 2)
    for finding in growth_in(record, knowledge):
        screen.paragraph(finding.summary, "yellow", 2)
    for finding in waits:
        screen.paragraph(f"{finding.confidence}: {finding.cause}. {finding.summary}", "yellow", 2)


def _row(rank: RankProcess) -> list[str]:
    sizes = [format_size(kib * 1024) if (kib := rank.last(name)) else "-" for name in _SIZES]
    counts = [f"{n:,}" if (n := rank.last(name)) else "-" for name in ("mappings", "descriptors")]
    number = "-" if rank.process.rank is None else str(rank.process.rank)
    return [number, rank.node, rank.process.command, *sizes, *counts]
