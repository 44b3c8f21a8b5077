"""Answer `size`'s question. `Sizing` is its public JSON."""

from collections.abc import Iterator
from typing import Any, Callable, Literal, NamedTuple, Optional

from msgspec import Struct
from msgspec.structs import asdict

from mpidoctor.detect.evidence.memory_request import MARGIN
from mpidoctor.errors import InputError
from mpidoctor.sizing.caveats import assumptions_of, doubts_about, warnings_about
from mpidoctor.sizing.curve import Range, parts_of
from mpidoctor.sizing.forecast import FARTHEST, Forecast, Prediction, fill, spread
from mpidoctor.sizing.next_run import deciding_run
from mpidoctor.sizing.terms import Shape

_WORST_MISS = 0.2
# An interval whose ends are further apart than this factor asks for another run.
_WIDE = 1.35
# So many ranks are taken to fit on one node, whatever the CPUs of the recorded one.
_ONE_NODE_RANKS = 64
_PARTS = ("fixed", "shared-out", "surface", "whole", "steeper", "rank-count")


class Question(NamedTuple):
    work: Optional[float] = None
    ranks: Optional[int] = None
    ranks_per_node: Optional[int] = None
    node_memory_bytes: Optional[int] = None


class Layout(Struct, frozen=True, kw_only=True):
    # Null when the user gave no measure of it.
    work: Optional[float]
    ranks: int
    nodes: int
    ranks_per_node: int


class Measured(Layout, frozen=True, kw_only=True):
    path: str
    peak_bytes_largest_rank: int
    peak_bytes_per_node: int
    fitted_bytes_largest_rank: int
    fitted_bytes_per_node: int


class Part(Struct, frozen=True):
    name: str
    bytes_first_rank: int
    bytes_typical_rank: int


class Sizing(Layout, frozen=True, kw_only=True):
    schema: Literal[1] = 1
    verdict: Literal["narrow", "wide", "unreliable"]
    peak_bytes_largest_rank: int
    peak_bytes_largest_rank_low: int
    peak_bytes_largest_rank_high: int
    peak_bytes_per_node: int
    peak_bytes_per_node_low: int
    peak_bytes_per_node_high: int
    suggested_bytes_per_node: int
    suggested_bytes_per_node_low: int
    suggested_bytes_per_node_high: int
    # The suggestion if its margin covers the interval, else its high end. Null if unreliable.
    request_bytes_per_node: Optional[int]
    margin: float
    work_factor: float
    ranks_factor: float
    parts: list[Part]
    shared_bytes_per_node: int
    transport: Optional[str]
    node_memory_bytes: Optional[int]
    # Whether the layout fits that memory. Null if only a part of the interval does.
    fits: Optional[bool]
    # What would do if the best estimate is right, where that is fewer nodes.
    best_case: Optional[Layout]
    # The parts that the low and the high end put the memory in.
    rivals: Optional[tuple[str, str]]
    next_run: Optional[Layout]
    records: list[Measured]
    warnings: list[str]
    assumptions: list[str]


def make_sizing(forecast: Forecast, question: Question, has_work: bool) -> Sizing:
    def layout(shape: Shape) -> Layout:
        work = shape.work if has_work else None
        return Layout(
            work=work, ranks=shape.ranks, nodes=shape.nodes, ranks_per_node=shape.ranks_per_node
        )

    model = forecast.model
    shape = asked = _asked_shape(forecast, question)
    _require_reach(forecast, shape)
    fits = hoped = None
    if memory := question.node_memory_bytes:
        safe = _fewest_nodes(forecast, question, shape, lambda x: x.request_bytes <= memory)
        hoped = _fewest_nodes(forecast, question, shape, lambda x: x.suggested.best <= memory)
        fits = True if safe else None if hoped else False
        shape = safe or hoped or shape
        # A need that fits but for the margin, or at the low end, is not known to fail.
        if fits is False and _fewest_nodes(
            forecast, question, shape, lambda x: x.node.low <= memory
        ):
            fits = None
    found, doubts = forecast.at(shape), doubts_about(forecast)
    is_wide = any(each.high > _WIDE * each.low for each in (found.node, found.largest_rank))
    is_wide = is_wide or not found.is_covered
    is_sure = not (is_wide or any(run.rose_to_the_end for run in forecast.runs))
    further = deciding_run(model, shape) if is_wide else None
    work_factor, ranks_factor = forecast.reach(shape)
    assumed = assumptions_of(forecast, shape, has_work)
    if not question.ranks_per_node:
        most = f"{'at most ' if memory else ''}{asked.ranks_per_node:,}"
        assumed.append(f"Ranks a node: {most} (see --ranks-per-node).")
    return Sizing(
        **asdict(layout(shape)),
        **_with_ends("peak_bytes_largest_rank", found.largest_rank),
        **_with_ends("peak_bytes_per_node", found.node),
        **_with_ends("suggested_bytes_per_node", found.suggested),
        verdict="unreliable" if doubts else "narrow" if is_sure else "wide",
        request_bytes_per_node=None if doubts else found.request_bytes,
        margin=MARGIN,
        work_factor=work_factor,
        ranks_factor=ranks_factor,
        parts=list(_parts(forecast, found)),
        shared_bytes_per_node=round(found.peaks.node_shared.best),
        transport=forecast.network.transport(shape),
        node_memory_bytes=memory,
        fits=None if doubts and fits else fits,
        best_case=layout(hoped) if hoped and hoped.nodes < shape.nodes else None,
        rivals=model.rivals(shape) if is_wide else None,
        next_run=layout(further) if further else None,
        records=[
            Measured(
                **asdict(layout(run.shape)),
                path=run.path,
                peak_bytes_largest_rank=run.memory.largest_rank.peak_bytes,
                peak_bytes_per_node=run.memory.fullest_node.peak_bytes,
                fitted_bytes_largest_rank=round(forecast.at(run.shape).largest_rank.best),
                fitted_bytes_per_node=round(forecast.at(run.shape).node.best),
            )
            for run in forecast.runs
        ],
        warnings=doubts + warnings_about(forecast, shape),
        assumptions=assumed,
    )


def _with_ends(name: str, size: Range) -> dict[str, Any]:
    return {name + end: round(each) for end, each in zip(("", "_low", "_high"), size)}


def _asked_shape(forecast: Forecast, question: Question) -> Shape:
    """Return the run to predict. What is not asked stays as in the largest record."""
    seen = forecast.largest.shape
    ranks = question.ranks or max(seen.ranks, question.ranks_per_node or 0)
    per_node = question.ranks_per_node or seen.ranks_per_node
    if question.ranks and not question.ranks_per_node:
        cpus = max((node.cpus or 0 for node in forecast.largest.parsed.case.reports), default=0)
        if seen.nodes == 1 and ranks <= _ONE_NODE_RANKS:
            per_node = ranks
        elif seen.nodes == 1 or question.node_memory_bytes:
            per_node = max(per_node, cpus)
    return Shape(question.work or seen.work, ranks, min(per_node, ranks))


def _require_reach(forecast: Forecast, shape: Shape) -> None:
    if forecast.model.miss > _WORST_MISS:
        raise InputError(
            "the records' memory does not follow their work and ranks; "
            "check that --work is in the order of the records, and that nothing else was changed"
        )
    for factor, what in zip(forecast.reach(shape), ("work", "ranks")):
        if factor > FARTHEST:
            raise InputError(
                f"that is {factor:.3g} times the {what} of the largest record, and no prediction "
                f"holds beyond {FARTHEST:,} times; record a larger run"
            )


def _fewest_nodes(
    forecast: Forecast, question: Question, asked: Shape, fits: Callable[[Prediction], bool]
) -> Optional[Shape]:
    def holds(shape: Shape) -> bool:
        return fits(forecast.at(shape))

    if question.ranks:
        return spread(asked.work, asked.ranks, asked.ranks_per_node, holds)
    most_ranks = FARTHEST * max(run.shape.ranks for run in forecast.runs)
    return fill(asked.work, asked.ranks_per_node, most_ranks, holds)


def _parts(forecast: Forecast, found: Prediction) -> Iterator[Part]:
    model, shape = forecast.model, found.shape
    first = parts_of(model.first, shape)
    typical = parts_of(model.typical, shape) if shape.ranks > 1 else first
    for name in _PARTS:
        yield Part(name, round(first.get(name, 0)), round(typical.get(name, 0)))
    yield Part("transport", round(found.transport.best), round(found.transport.best))
