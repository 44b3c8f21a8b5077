"""The overview of many jobs, as sentences and as text for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from mpidoctor.jobs.overview import (
    AdminChange,
    Overview,
    Suspect,
    SuspectNode,
    SuspectVersion,
    Tally,
    Totals,
)
from mpidoctor.jobs.summary import UNRECOGNISED
from mpidoctor.knowledge.values import counted
from mpidoctor.render.terminal import Screen

_MOST_ROWS = 5
NO_ERROR = "(no error line)"
GUESSES = "A guess is a job whose first finding is only possible: another cause may be behind it."


def headline(totals: Totals) -> str:
    if not totals.jobs:
        return "No job ended in this time."
    counts = (
        (totals.failed, "failed"),
        (totals.succeeded, "succeeded"),
        (totals.no_sign_of_failure, "with no sign of failure"),
    )
    first, last = (totals.first_ended or "")[:10], (totals.last_ended or "")[:10]
    days = f" from {first} to {last}" if first != last else f" on {last}" if last else ""
    outcomes = ", ".join(f"{count:,} {word}" for count, word in counts if count)
    return f"{counted(totals.jobs, 'job')}{days}: {outcomes}"


def hours(tally: Tally) -> str:
    """Return the node-hours lost, marked where only some of the jobs tell theirs."""
    if tally.node_hours is None:
        return "-"
    return f"{_amount(tally.node_hours)}{'+' if tally.jobs_with_node_hours < tally.jobs else ''}"


def _amount(node_hours: float) -> str:
    return "<0.1" if 0 < node_hours < 0.05 else f"{node_hours:,.1f}"


def _rates(suspect: Suspect, others: str) -> str:
    guesses = f" ({suspect.possible:,} as a guess)" if suspect.possible else ""
    return (
        f"{suspect.cause} in {suspect.failed_jobs:,} of its {counted(suspect.jobs, 'job')}"
        f"{guesses}, from {counted(suspect.users, 'user')}, against "
        f"{suspect.failed_jobs_elsewhere:,} of {suspect.jobs_elsewhere:,} {others}."
    )


def node_sentence(suspect: SuspectNode) -> str:
    text = _rates(suspect, "elsewhere")
    if suspect.compared_with == "failed jobs":
        text += " Only failed jobs are counted."
    if suspect.inseparable_from:
        text += f" The same jobs ran on {suspect.inseparable_from}, so the fault may be there."
    return text


def version_sentence(suspect: SuspectVersion) -> str:
    return _rates(suspect, "with other versions")


def change_sentence(change: AdminChange) -> str:
    lost = f" and {_amount(change.node_hours)} node-hours" if change.node_hours else ""
    where = f" on {change.nodes}" if change.nodes else ""
    return f"{change.cause}{where} cost {counted(change.jobs, 'job')}{lost}. {change.text}"


def news(overview: Overview) -> Iterator[str]:
    """Yield what was first seen in the last week."""
    for cause in (each for each in overview.causes if each.is_new):
        guesses = f", {cause.possible:,} as a guess" if cause.possible else ""
        yield f"{cause.cause} ({counted(cause.jobs, 'job')}{guesses})"
    for ending in (each for each in overview.other_endings if each.is_new):
        if ending.ending != UNRECOGNISED:
            yield f"{ending.ending} ({counted(ending.jobs, 'job')})"
    since = overview.totals.new_since
    for node in overview.suspect_nodes:
        if since and (node.first_seen or "") >= since:
            yield f"{node.cause} on {node.node}"
    if errors := sum(each.is_new for each in overview.unrecognised):
        yield f"{counted(errors, 'unrecognised error')}, marked below"


def show_overview(screen: Screen, overview: Overview, everything: bool) -> None:
    most = None if everything else _MOST_ROWS
    screen.heading(headline(overview.totals))
    _show_tallies(screen, overview)
    _show_suspects(screen, overview, most)
    if change := overview.admin_change:
        screen.heading("The admin change that would save most")
        screen.paragraph(change_sentence(change), indent=2)
        for line in (change.command or "").splitlines():
            screen.line(line, "cyan", 4)
    if since := overview.totals.new_since:
        screen.heading(f"New since {since[:10]}")
        screen.paragraph("; ".join(news(overview)) or "Nothing.", indent=2)
    if overview.unrecognised:
        screen.heading("Unrecognised failures, by their first error")
        for each in overview.unrecognised[:most]:
            mark = ", new" if each.is_new else ""
            screen.line(f"{counted(each.jobs, 'job')}{mark}: {each.pattern or NO_ERROR}", indent=2)
            screen.line(f"such as {each.example}", "dim", 4)
        _show_rest(screen, overview.unrecognised, most)
    if overview.unreadable:
        screen.heading(f"{counted(len(overview.unreadable), 'path')} could not be read")
        for lost in overview.unreadable[:most]:
            screen.line(f"{lost.path}: {lost.why}", indent=2)
        _show_rest(screen, overview.unreadable, most)
    if overview.notes:
        screen.heading("Notes")
        for note in overview.notes:
            screen.paragraph(note, indent=2, label="- ")


def _show_tallies(screen: Screen, overview: Overview) -> None:
    def row(name: str, tally: Tally, guesses: int = 0) -> list[str]:
        return [name, f"{tally.jobs:,}", f"{guesses or ''}", f"{tally.users:,}", hours(tally)]

    rows = [row(each.cause, each, each.possible) for each in overview.causes]
    rows += [row(f"({each.ending})", each) for each in overview.other_endings]
    if not rows:
        return
    head = ["cause", "jobs", "of them guesses", "users", "node-hours lost"]
    shown = [x for x in range(len(head)) if any(each[x] not in ("", "-") for each in rows)]
    screen.line()
    screen.table([[each[x] for x in shown] for each in [head, *rows]], left=(0,))
    if any(each.possible for each in overview.causes):
        screen.paragraph(GUESSES, "dim", 2)


def _show_suspects(screen: Screen, overview: Overview, most: int | None) -> None:
    if overview.suspect_nodes:
        screen.heading("Suspect nodes", "bold red")
        for node in overview.suspect_nodes[:most]:
            screen.paragraph(f"{node.node}: {node_sentence(node)}", indent=2, label="- ")
        _show_rest(screen, overview.suspect_nodes, most)
    elif overview.totals.failed and overview.totals.with_nodes:
        screen.heading("No node is shown to fail more than its share.", "")
    if overview.suspect_versions:
        screen.heading("Suspect versions", "bold red")
        for each in overview.suspect_versions[:most]:
            text = f"{each.software} {each.version}: {version_sentence(each)}"
            screen.paragraph(text, indent=2, label="- ")
        _show_rest(screen, overview.suspect_versions, most)


def _show_rest(screen: Screen, rows: Sequence[object], most: int | None) -> None:
    if most and len(rows) > most:
        screen.line(f"{len(rows) - most:,} more with --all", "dim", 2)
