"""The whole of `fix`: reproduce, search, prove, and sum up."""

from __future__ import annotations

import msgspec

from mpidoctor.experiment import stopper
from mpidoctor.experiment.changes import Change, applied, raised_limits, script_lines
from mpidoctor.experiment.runner import Runner
from mpidoctor.experiment.scale import find_scale
from mpidoctor.experiment.search import Cure, NoLongerFails, OutOfBudget, Search
from mpidoctor.experiment.verdict import Judged
from mpidoctor.launchers.command_line import LaunchLine
from mpidoctor.record import shell
from mpidoctor.record.diagnosis import Remedy
from mpidoctor.record.fix import FixResult

_LASTING_CURES = 2


def conduct(
    line: LaunchLine, runner: Runner, own: list[Change], max_trials: int, with_scale: bool
) -> FixResult:
    search = Search(runner.run, max_trials, own)
    cure = scale = stopped = None
    try:
        if search.reproduce().failure is None:
            return FixResult(outcome="not-reproduced", original=search.trial(()))
        if with_scale and runner.original:
            scale = find_scale(
                line,
                runner.original,
                lambda smaller, count: runner.run_line(smaller, f"ranks-{count}", f"{count} ranks"),
            )
        cure = search.find_cure()
    except (OutOfBudget, NoLongerFails) as reason:
        stopped = str(reason)
    result = FixResult(
        outcome="not-fixed",
        stopped=stopped,
        original=search.trial(()),
        trials=search.trials(),
        scale=scale,
        lasting_cures=_lasting_cures(runner.original, cure) if runner.original else [],
    )
    if cure and runner.original:
        return _cured(result, cure, line, search, runner.original)
    return result


def _cured(
    result: FixResult, cure: Cure, line: LaunchLine, search: Search, original: Judged
) -> FixResult:
    changes, transport = cure.configuration, search.trial(cure.configuration).transport
    had_rdma = any(
        watch.start and watch.start.node.rdma_objects for watch in original.record.watches
    )
    is_slow = any(change.is_slow for change in changes) or (had_rdma and transport == "tcp")
    certainty, ending = cure.certainty, original.record.manifest.ending
    if ending and ending.stopped_for == stopper.GROWING:
        certainty += " Growth was judged by its slope, so a long job was not run to its end."
    return msgspec.structs.replace(
        result,
        outcome="fixed",
        command=shell.join(applied(line, changes).words),
        script=script_lines(line, changes),
        changes=[change.text for change in changes],
        costs=[change.cost for change in changes if change.cost],
        leaves_fast_network=is_slow and transport != "rdma",
        certainty=certainty,
        proven=[change.cause for change in changes if _is_proof(change, original) and change.cause],
    )


def _is_proof(change: Change, original: Judged) -> bool:
    """Whether the cure proves its cause. A fallback, or a shared remedy, cures many."""
    served = [
        finding.cause
        for finding in original.diagnosis.main_findings
        if any(tuple(remedy.settings.items()) == change.settings for remedy in finding.remedies)
    ]
    is_singled_out = any(cause.id == change.cause for cause in original.sure_causes)
    return not change.is_slow and is_singled_out and served == [change.cause]


def _lasting_cures(original: Judged, cure: Cure | None) -> list[Remedy]:
    """An admin's changes and, when no setting helped, also rebuilds and upgrades; best first."""
    cures = []
    # Who can raise a soft limit needs no admin.
    own = {
        change.cause for change in (cure.configuration if cure else ()) if raised_limits((change,))
    }
    for finding in original.diagnosis.main_findings:
        remedies = [each for each in finding.remedies if not each.settings and not each.applies_to]
        kept = []
        if finding.cause not in own:
            kept += [each for each in remedies if each.who == "admin"][:_LASTING_CURES]
        if not cure:
            kept += [each for each in remedies if each.who == "user"][:_LASTING_CURES]
        cures += [each for each in remedies if each in kept]
        if finding.confidence != "possible":
            break
    return cures
