"""The result of `fix`, for people."""

from __future__ import annotations

from mpidoctor.record.fix import FixResult
from mpidoctor.render.items import show_remedy
from mpidoctor.render.terminal import Screen

_SLOWER = "This cure leaves the fast network, so the job will be slower across nodes."


def show_fix(screen: Screen, result: FixResult, everything: bool = True) -> None:
    if result.planned or result.original is None:
        screen.heading(
            "These would be tried, in this order:" if result.planned else "Nothing to try."
        )
        for place, text in enumerate(result.planned, 1):
            screen.paragraph(text, indent=2, label=f"{place}. ")
        return
    _show_trials(screen, result)
    if result.scale:
        screen.heading(result.scale.text)
        for text in result.scale.growing:
            screen.paragraph(text, indent=2, label="- ")
    if result.outcome == "not-reproduced":
        screen.heading("not-reproduced: the job did not fail.")
    elif result.outcome == "not-fixed":
        tried = "no change that was tried cured it" if result.trials else "no setting bears on this"
        screen.heading(f"not-fixed: {result.stopped or tried}.", "bold red")
    else:
        _show_cure(screen, result)
    if result.lasting_cures:
        screen.heading("The lasting cure" if result.command else "What is left to do")
        for remedy in result.lasting_cures[: None if everything else 1]:
            show_remedy(screen, remedy)


def _show_trials(screen: Screen, result: FixResult) -> None:
    screen.heading("Trials")
    for trial in filter(None, [result.original, *result.trials]):
        ending = trial.failure or f"over {trial.transport or 'an unknown transport'}"
        changes = ", ".join(trial.changes) or "as it is"
        screen.paragraph(
            f"{changes}: {ending}", indent=2, label=f"{trial.passes}/{trial.runs} passed  "
        )


def _show_cure(screen: Screen, result: FixResult) -> None:
    screen.heading(f"fixed: {', '.join(result.changes)}", "bold green")
    screen.line(result.command or "", "green", 4)
    screen.paragraph(result.certainty or "", indent=2)
    if result.leaves_fast_network:
        screen.paragraph(_SLOWER, "bold yellow", 2)
    for cost in result.costs:
        screen.paragraph(cost, indent=2, label="Cost: ")
    if result.script != [result.command]:
        screen.line("In a job script:", "bold", 2)
        for line in result.script:
            screen.line(line, "green", 4)
