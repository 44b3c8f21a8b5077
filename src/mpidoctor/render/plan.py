"""A plan, for people."""

from __future__ import annotations

from mpidoctor.capacity.limits import KINDS
from mpidoctor.capacity.plan import Figures, LimitCheck, PartFigures, Plan
from mpidoctor.knowledge.values import format_size
from mpidoctor.launchers.families import spell
from mpidoctor.render.terminal import Screen


def show_plan(screen: Screen, plan: Plan) -> None:
    job = f"{plan.nodes:,} x {plan.ranks_per_node:,} ranks over {plan.transport} on {plan.adapter}"
    headline, style = {
        "exceeds": (f"Does not fit: {job}.", "bold red"),
        "fits": (f"Fits: {job}.", "bold green"),
        "no-known-limit-exceeded": (f"No known limit is exceeded by {job}.", "bold"),
    }[plan.verdict]
    if all(check.status == "unknown" for check in plan.limits):
        headline = f"No limit is known for {job}, so here is what it needs."
    screen.heading(headline, style)
    if plan.binds_first:
        largest = f"{plan.most_nodes:,} nodes" if plan.most_nodes else "not even one node"
        text = f"The limit on {KINDS[plan.binds_first].words} binds first, and allows {largest}."
        screen.paragraph(text, indent=2)
    for warning in plan.warnings:
        screen.paragraph(warning, "yellow", 2, "warning: ")
    screen.heading("Limits")
    screen.table([["", "needed", "limit", ""], *map(_limit_row, plan.limits)], left=(0, 3))
    if plan.program_bytes_per_node is not None:
        own = format_size(plan.program_bytes_per_node)
        address = format_size(plan.program_address_bytes_per_rank or 0)
        text = f"{own} of the memory and {address} of the address space are the program's own."
        screen.paragraph(text, indent=2)
    if any(check.status == "unknown" for check in plan.limits):
        text = "It fails where an unknown limit is below the need. --from reads a saved check."
        screen.paragraph(text, indent=2)
    _show_parts(screen, plan)
    if plan.alternatives:
        screen.heading("Alternatives")
    for each in plan.alternatives:
        count, pinned, _, over = _row(each.figures)
        figures = f"{count} {_counted(each.figures)} a node, {pinned} a rank" + (
            f"; still exceeds {over}" if over else ""
        )
        screen.paragraph(f"{each.text} ({figures})", indent=2, label="- ")
        for line in spell(
            each.settings, "openmpi" if plan.transport == "openib" else None
        ).splitlines():
            screen.line(line, "green", 6)
    columns = [f"{_counted(plan)} a node", "pinned a rank", "pinned a node", "exceeds"]
    screen.heading("With more nodes")
    screen.table(
        [["nodes", *columns], *([f"{each.nodes:,}", *_row(each)] for each in plan.growth)],
        left=(4,),
    )
    alike = [each for each in plan.transports if _counted(each) == _counted(plan)]
    if len(alike) > 1:
        screen.heading("Transports side by side")
        rows = [[each.transport, *_row(each)] for each in alike]
        screen.table([["", *columns], *rows], left=(0, 4))
    screen.heading("Assumed")
    for text in plan.assumptions:
        screen.paragraph(text, indent=2, label="- ")


def _limit_row(check: LimitCheck) -> list[str]:
    kind = KINDS[check.name]
    show = format_size if kind.is_size else "{:,}".format
    limit = (
        "unknown"
        if check.status == "unknown"
        else "none"
        if check.limit is None
        else show(check.limit)
    )
    remark = "EXCEEDED" if check.status == "exceeded" else check.source or ""
    return [kind.words, show(check.need), limit, remark]


def _show_parts(screen: Screen, plan: Plan) -> None:
    screen.heading("A rank's share, by part")
    rows = [["", "QPs", "pinned", "ceiling", "maps", "address"]]
    named: list[tuple[str, PartFigures | Figures]] = [(part.name, part) for part in plan.parts]
    for name, each in [*named, ("all", plan)]:
        ceiling = each.pinned_bytes_per_rank_ceiling
        rows.append(
            [
                name,
                f"{each.queue_pairs_per_node / plan.ranks_per_node:,.0f}",
                format_size(each.pinned_bytes_per_rank),
                "no cap" if ceiling is None else format_size(ceiling),
                f"{each.mappings_per_rank:,}",
                format_size(each.address_bytes_per_rank),
            ]
        )
    screen.table(
        [["-" if cell in ("0", "0 bytes") else cell for cell in row] for row in rows], left=(0,)
    )


def _counted(figures: Figures) -> str:
    return "contexts" if figures.contexts_per_node else "QPs"


def _row(figures: Figures) -> list[str]:
    return [
        f"{figures.contexts_per_node or figures.queue_pairs_per_node:,}",
        format_size(figures.pinned_bytes_per_rank),
        format_size(figures.pinned_bytes_per_node),
        ", ".join(figures.exceeded),
    ]
