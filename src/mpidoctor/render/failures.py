"""Whether a check passed, for the top of its output."""

from __future__ import annotations

from mpidoctor.record.failures import Failure
from mpidoctor.render.terminal import Screen

_MOST = 20


def show_failures(screen: Screen, failures: list[Failure], passed: str, everything: bool) -> None:
    """`passed` says what holds when there are none."""
    if not failures:
        screen.heading(f"The check passed: {passed}.", "bold green")
        return
    screen.heading("The check failed:", "bold red")
    for each in failures[: None if everything else _MOST]:
        where = f"{each.nodes}: " if each.nodes else ""
        ending = "" if each.kind == "finding" else f" [{each.kind}]"
        screen.paragraph(f"{where}{each.text}{ending}", indent=2, label="- ")
    if not everything and failures[_MOST:]:
        screen.line(f"{len(failures) - _MOST} more with --all", "dim", 4)
