"""The ways in which memory can depend on a job's work and ranks."""

from __future__ import annotations

from typing import Callable, NamedTuple


class Shape(NamedTuple):
    work: float
    ranks: int
    # On the fullest node.
    ranks_per_node: int

    @property
    def nodes(self) -> int:
        return -(-self.ranks // self.ranks_per_node)

    @property
    def share(self) -> float:
        return self.work / self.ranks


class Term(NamedTuple):
    # The part of the prediction that it is counted in.
    part: str
    size: Callable[[Shape], float]
    # How much better a model must fit to be preferred with it, as a sum of squared errors.
    cost: float


FIXED = Term("fixed", lambda _: 1.0, 0.0)
_SHARED_OUT = Term("shared-out", lambda shape: shape.share, 0.5)
_WHOLE = Term("whole", lambda shape: shape.work, 2.0)
# Ghost cells: around a block that is shared out in three dimensions, and on a slab's two faces.
_SURFACE = Term("surface", lambda shape: shape.share ** (2 / 3), 2.5)
_FACES = Term("surface", lambda shape: shape.work ** (2 / 3), 6.0)
_PEERS = Term("rank-count", lambda shape: shape.ranks, 4.0)

OF_A_RANK = (FIXED, _SHARED_OUT, _WHOLE, _SURFACE, _FACES, _PEERS)
# What one rank holds beyond the others is more often a whole copy than a larger share.
OF_ONE_RANK = (FIXED, _WHOLE._replace(cost=0.5), _SHARED_OUT._replace(cost=2.0), _PEERS)
# Shared memory: MPI's segments for each local rank or pair, and the program's windows.
_LOCAL = Term("rank-count", lambda shape: shape.ranks_per_node, 0.5)
_WINDOW = Term("shared-out", lambda shape: shape.share * shape.ranks_per_node, 2.5)
_PAIRS = Term("rank-count", lambda shape: shape.ranks_per_node**2, 4.0)
OF_A_NODE = (FIXED, _LOCAL, _WHOLE, _WINDOW, _PAIRS)
# What a rank has touched of libraries, files and shared memory.
OF_MAPPINGS = (FIXED, _SHARED_OUT._replace(cost=1.5), _WHOLE, _WINDOW, _LOCAL._replace(cost=2.0))


def _powers(power: float) -> tuple[Term, Term]:
    return (
        Term("steeper", lambda shape: shape.work**power / shape.ranks, 3.0),
        Term("steeper", lambda shape: shape.work**power, 4.0),
    )


# For records that grow faster than the work, as when that is the side of a matrix or of a cube.
STEEPER = tuple(term for power in (1.25, 1.5, 2, 3) for term in _powers(power))
