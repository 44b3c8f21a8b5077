"""The table of a running job's ranks."""

from __future__ import annotations

from mpidoctor.diagnose.watched.growth import check_growth
from mpidoctor.diagnose.watched.lives import Life, lives_of
from mpidoctor.knowledge.values import format_size
from mpidoctor.record.record import Record
from mpidoctor.render.terminal import Screen

_MAX_ROWS = 12
_SIZES = ("resident_kib", "pinned_kib", "virtual_kib")


def show_ranks(screen: Screen, record: Record) -> None:
    watched = [(watch, lives_of(watch)) for watch in record.watches]
    running = [life for _, lives in watched for life in lives if life.exit is None and life.samples]
    running.sort(key=lambda life: -(life.last("resident_kib") or 0))
    head = ["rank", "node", "command", "resident", "pinned", "virtual", "maps", "files"]
    screen.table([head, *map(_row, running[:_MAX_ROWS])], left=(1, 2))
    if running[_MAX_ROWS:]:
        screen.line(f"and {len(running) - _MAX_ROWS:,} smaller ones", "dim", 2)
    growth = [each.text for watch, lives in watched for each in check_growth(watch, lives)]
    for text in growth[:3]:
        screen.paragraph(text, "yellow", 2)


def _row(life: Life) -> list[str]:
    sizes = [format_size(kib * 1024) if (kib := life.last(name)) else "-" for name in _SIZES]
    counts = [f"{n:,}" if (n := life.last(name)) else "-" for name in ("mappings", "descriptors")]
    rank = "-" if life.process.rank is None else str(life.process.rank)
    return [rank, life.node, life.process.command, *sizes, *counts]
