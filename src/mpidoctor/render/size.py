"""A prediction of a job's memory, for people."""

from __future__ import annotations

from mpidoctor.detect.evidence.directives import layout_directive, memory_directive
from mpidoctor.knowledge.values import counted, format_size
from mpidoctor.record.allocation import Allocation
from mpidoctor.render.terminal import Screen
from mpidoctor.sizing.sizing import Layout, Sizing

_PARTS = {
    "fixed": "fixed",
    "shared-out": "shared out among the ranks",
    "surface": "a surface, such as ghost cells",
    "whole": "held whole",
    "steeper": "growing faster than the work",
    "rank-count": "growing with the number of ranks",
    "transport": "pinned by the transport",
}


def show_sizing(screen: Screen, sizing: Sizing, allocation: Allocation | None = None) -> None:
    job, node = _job(sizing), format_size(sizing.peak_bytes_per_node)
    low, high = map(format_size, (sizing.peak_bytes_per_node_low, sizing.peak_bytes_per_node_high))
    headline, style = {
        "narrow": (f"About {node} a node for {job}.", "bold green"),
        "wide": (
            f"Between {low} and {high} a node for {job}; the best estimate is {node}.",
            "bold",
        ),
        "unreliable": (f"No reliable prediction for {job}.", "bold red"),
    }[sizing.verdict]
    screen.heading(headline, style)
    screen.paragraph(_reach(sizing), indent=2)
    for warning in sizing.warnings:
        screen.paragraph(warning, "yellow", 2, "warning: ")
    screen.line()
    rows = [["", "estimate", "low", "high"]]
    for words, name in (
        ("largest rank", "peak_bytes_largest_rank"),
        ("fullest node", "peak_bytes_per_node"),
        (f"to request, with {sizing.margin:.0%} to spare", "suggested_bytes_per_node"),
    ):
        rows.append(
            [words, *(format_size(getattr(sizing, name + x)) for x in ("", "_low", "_high"))]
        )
    screen.table(rows, left=(0,))
    _show_request(screen, sizing, allocation)
    _show_next_run(screen, sizing)
    _show_parts(screen, sizing)
    _show_records(screen, sizing)
    screen.heading("Assumed")
    for text in sizing.assumptions:
        screen.paragraph(text, indent=2, label="- ")


def _job(layout: Layout) -> str:
    where = f"{counted(layout.ranks, 'rank')} on {counted(layout.nodes, 'node')}"
    return where if layout.work is None else f"work {_work(layout.work)} with {where}"


def _work(work: float | None) -> str:
    return "-" if work is None else f"{work:,.12g}"


def _reach(sizing: Sizing) -> str:
    factors = ((sizing.work_factor, "work"), (sizing.ranks_factor, "ranks"))
    beyond = [f"{float(f'{x:.3g}'):,g} times the {what}" for x, what in factors if x > 1]
    if not beyond:
        return "That is no more work and no more ranks than were measured."
    return f"That is {' and '.join(beyond)} of the largest that was measured."


def _show_request(screen: Screen, sizing: Sizing, allocation: Allocation | None) -> None:
    memory, request = sizing.node_memory_bytes, sizing.request_bytes_per_node
    if memory and sizing.fits is False:
        screen.heading(f"Does not fit on nodes of {format_size(memory)}", "bold red")
        screen.paragraph(
            "Neither more nodes nor fewer ranks a node bring it down enough.", indent=2
        )
        return
    if request is None:
        return
    if memory and not sizing.fits:
        screen.heading(f"May not fit on nodes of {format_size(memory)}", "bold yellow")
        screen.paragraph("No layout holds the top of the interval with the margin.", indent=2)
        return
    if memory:
        ranks = f"{counted(sizing.ranks_per_node, 'rank')} a node"
        screen.heading(f"Fewest nodes of {format_size(memory)}: {sizing.nodes:,}, with {ranks}")
    else:
        screen.heading("Ask for")
    nodes, each = sizing.nodes, sizing.ranks_per_node
    # Other schedulers' memory is for a slot or for the whole job, so it needs its layout.
    has_layout = memory or nodes > 1 or allocation
    layout = layout_directive(allocation, nodes, sizing.ranks, each) if has_layout else None
    for line in filter(None, [layout, memory_directive(allocation, request, nodes, each)]):
        screen.line(line, "green", 4)
    if allocation and allocation.scheduler == "sge":
        screen.paragraph("h_vmem counts address space, which is not predicted.", indent=2)
    if request > sizing.suggested_bytes_per_node:
        screen.paragraph("This covers the top of the interval.", indent=2)
    if sizing.best_case:
        screen.paragraph(f"If the estimate is right, {_job(sizing.best_case)} will do.", indent=2)


def _show_next_run(screen: Screen, sizing: Sizing) -> None:
    if not (sizing.rivals or sizing.next_run):
        return
    screen.heading("To narrow it")
    if sizing.rivals:
        low, high = (_PARTS[name] for name in sizing.rivals)
        text = f"The records cannot tell how much is {low} (low) and how much is {high} (high)."
        screen.paragraph(text, indent=2)
    if sizing.next_run:
        screen.paragraph(f"Add a record of {_job(sizing.next_run)}.", indent=2)
    else:
        screen.paragraph("No much smaller run would tell.", indent=2)


def _show_parts(screen: Screen, sizing: Sizing) -> None:
    screen.heading("The estimate, by part")
    rows = [["", "rank 0", "another rank"]]
    for part in sizing.parts:
        sizes = (part.bytes_first_rank, part.bytes_typical_rank)
        if any(sizes):
            rows.append([_PARTS[part.name], *(format_size(x) if x else "-" for x in sizes)])
    screen.table(rows if sizing.ranks > 1 else [row[:2] for row in rows], left=(0,))
    if shared := sizing.shared_bytes_per_node:
        screen.paragraph(f"A node also has {format_size(shared)} of shared memory.", indent=2)


def _show_records(screen: Screen, sizing: Sizing) -> None:
    screen.heading("Records")
    rows = [["work", "ranks", "nodes", "largest rank", "node", "fitted", ""]]
    for each in sizing.records:
        sizes = (each.peak_bytes_largest_rank, each.peak_bytes_per_node, each.fitted_bytes_per_node)
        counts = (f"{each.ranks:,}", f"{each.nodes:,}")
        rows.append([_work(each.work), *counts, *map(format_size, sizes), each.path])
    screen.table(rows, left=(6,))
