"""A diagnosis's `memory`. These types are public JSON, so fields are only ever added."""

from typing import Literal, Optional

from msgspec import Struct


class NodePeak(Struct, frozen=True):
    node: str
    ranks: int
    peak_bytes: int
    requested_bytes: Optional[int]


class Memory(Struct, frozen=True, kw_only=True):
    """The job's own memory, without code and cached files. None is not known."""

    source: Literal["watch", "accounting"]
    # It ran to a good end. Otherwise its peaks say how far it came, and not what it needs.
    is_complete: bool
    peak_bytes_largest_rank: Optional[int] = None
    peak_bytes_median_rank: Optional[int] = None
    # On the fullest node, with shared pages counted once.
    peak_bytes_per_node: Optional[int] = None
    requested_bytes_per_node: Optional[int] = None
    suggested_bytes_per_node: Optional[int] = None
    largest_rank: Optional[int] = None
    # The largest rank over the median.
    imbalance: Optional[float] = None
    fullest_node: Optional[str] = None
    # These three add up to `peak_bytes_per_node`.
    program_bytes: Optional[int] = None
    mpi_and_pinned_bytes: Optional[int] = None
    shared_bytes: Optional[int] = None
    # The most that one sample showed there; less than the peak after a short spike.
    sampled_bytes_per_node: Optional[int] = None
    # What a request must cover: the peak with the job's shell, its launcher and mpidoctor.
    counted_bytes_per_node: Optional[int] = None
    # That figure is the sum of the processes' resident memory, as Slurm counts on this cluster.
    sums_resident: bool = False
    # The share that was added to it before rounding up.
    margin: Optional[float] = None
    # Such as "#SBATCH --mem=900M". None under Flux, and if no node has so much.
    directive: Optional[str] = None
    # Of a run outside Slurm: the suggestion for a cluster that goes by that sum.
    suggested_bytes_if_summed: Optional[int] = None
    nodes: list[NodePeak] = []
    # Whose syntax `directive` has: slurm, pbs, torque, lsf, sge or flux.
    scheduler: str = "slurm"
