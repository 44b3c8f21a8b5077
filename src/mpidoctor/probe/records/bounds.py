"""The range of each kind of number. A recorded number outside its range is not believed."""

from typing import Annotated, NamedTuple


class Bounds(NamedTuple):
    least: int
    most: int


# For every number whose type names no others: what the kernel's counters and addresses can hold.
UNSIGNED = Bounds(0, 2**64 - 1)

Seconds = Annotated[float, Bounds(0, 10**10)]
PageBytes = Annotated[int, Bounds(1, 2**30)]
# Of processors or ranks on one node.
PerNode = Annotated[int, Bounds(0, 2**22)]
Rank = Annotated[int, Bounds(0, 2**31 - 1)]
ExitCode = Annotated[int, Bounds(0, 255)]
Signal = Annotated[int, Bounds(1, 127)]
