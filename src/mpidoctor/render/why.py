"""The signals behind each candidate and what each weighed, for `explain --why`."""

from __future__ import annotations

from mpidoctor.record.diagnosis import Weighing, Weight
from mpidoctor.render.terminal import Screen

_LEGEND = (
    "Figures are log-odds, added to the prior. Of each group of evidence only the strongest "
    "signal counts; the others stand in brackets."
)
_HYPOTHESES = {"program": "the program's own fault", "outside": "an ending from outside"}


def show_why(screen: Screen, weighings: list[Weighing]) -> None:
    screen.heading("Why")
    screen.paragraph(_LEGEND if weighings else "No signal bears on any cause.", indent=2)
    for each in weighings:
        title = f"{_HYPOTHESES.get(each.cause, each.cause)}: {each.verdict}"
        if each.verdict in ("likely", "possible", "unsupported"):
            title += f", {each.chance:.1%}"
            title += f" against {_HYPOTHESES.get(each.rival, each.rival)}" if each.rival else ""
        screen.line(title, "bold", 2)
        screen.paragraph("prior", indent=4, label=f" {each.prior_log_odds:+5.1f}  ")
        for signal in each.signals:
            text = f"{signal.grade}, {signal.group}: {signal.text}"
            screen.paragraph(text, indent=4, label=_figure(signal))


def _figure(signal: Weight) -> str:
    return f" {signal.log_odds:+5.1f}  " if signal.counts else f"({signal.log_odds:+5.1f}) "
