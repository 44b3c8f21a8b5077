"""What a prediction rests on, and when it must not be relied on."""

from __future__ import annotations

from mpidoctor.sizing.forecast import Forecast
from mpidoctor.sizing.runs import Run
from mpidoctor.sizing.terms import Shape

_NOTABLE_MISS, _GRAVE_MISS = 0.03, 0.08
_FAR_WORK, _FAR_RANKS = 64, 16


def doubts_about(forecast: Forecast) -> list[str]:
    """The reasons why the need may lie outside the interval, so that no size is offered."""
    doubts = [
        f"The memory of {run.path} was still growing when it ended, so a longer run may need more "
        "than any figure here. Record runs that reach their steady state."
        for run in forecast.runs
        if run.was_growing
    ]
    if forecast.model.miss > _GRAVE_MISS:
        doubts.append(_missed(forecast))
    return doubts


def warnings_about(forecast: Forecast, shape: Shape) -> list[str]:
    warnings = []
    if _NOTABLE_MISS < forecast.model.miss <= _GRAVE_MISS:
        warnings.append(_missed(forecast))
    if forecast.model.is_steep:
        warnings.append(
            "Memory grows faster than your measure of work. One that it is proportional to, such "
            "as a matrix's elements and not its side, gives a better prediction."
        )
    work_factor, ranks_factor = forecast.reach(shape)
    if work_factor > _FAR_WORK or ranks_factor > _FAR_RANKS:
        warnings.append(
            "This is far from the records. What was too small to see in them, or another "
            "algorithm at this scale, can outgrow all the rest."
        )
    if len(set(map(_mpi_of, forecast.runs)) - {()}) > 1:
        warnings.append("The records were made with different MPI libraries.")
    reports = (node for run in forecast.runs for node in run.parsed.case.reports)
    if len({node.environment.get("OMP_NUM_THREADS") for node in reports}) > 1:
        warnings.append("The records differ in OMP_NUM_THREADS, and threads are not modelled.")
    for run in forecast.runs:
        job = run.parsed.jobs[0]
        if run.rose_to_the_end and not run.was_growing:
            warnings.append(
                f"The memory of {run.path} rose until it ended. Unless that was its set-up, a "
                "longer run needs more than any figure here."
            )
        if job.record.step:
            number, count = job.record.step
            warnings.append(f"Of the {count} steps in {run.path}, only step {number} is used.")
        if job.has_failed is None:
            warnings.append(f"{run.path} does not say whether its job ended well.")
        if job.record.damage:
            warnings.append(f"Parts of {run.path} could not be read.")
    network = forecast.network
    if shape.nodes > 1 and not network.transport(shape) and not network.is_tcp:
        warnings.append(
            "The records show no RDMA transport, so no memory is added for one (see --transport)."
        )
    return warnings


def assumptions_of(forecast: Forecast, shape: Shape, has_work: bool) -> list[str]:
    works = {run.shape.work for run in forecast.runs}
    assumed = ["Only the work and the ranks change: not the method, the threads or the output."]
    if not has_work:
        assumed.append("All records, and the run to come, have the same work (see --work).")
    elif len(works) < 3 and shape.work > max(works) and not forecast.model.is_steep:
        assumed.append(
            "Memory grows no faster than your measure of work. Three sizes would test that."
        )
    if transport := forecast.network.transport(shape):
        assumed.append(f"The job uses {transport}, with the pinned memory that plan gives for it.")
    return assumed


def _missed(forecast: Forecast) -> str:
    return (
        f"No model comes within {forecast.model.miss:.0%} of every record, and the interval was "
        "widened for that. Something beside the work and the ranks may differ between them."
    )


def _mpi_of(run: Run) -> tuple[str, ...]:
    situation = run.parsed.situation
    components = situation.knowledge.components
    return tuple(
        sorted(x for x in situation.uses if x in components and components[x].layer == "mpi")
    )
