"""Sets of CPUs as the kernel lists them: "0-3,8"."""

from __future__ import annotations

import re
from collections.abc import Iterable

# The kernel supports 8,192 CPUs at most.
_RANGE = re.compile(r"([0-9]{1,4})(?:-([0-9]{1,4}))?")


def parse_cpus(text: str | None) -> frozenset[int]:
    """Empty for anything but such a list."""
    cpus: set[int] = set()
    for part in (text or "").split(","):
        if not (ends := _RANGE.fullmatch(part)):
            return frozenset()
        cpus.update(range(int(ends[1]), int(ends[2] or ends[1]) + 1))
    return frozenset(cpus)


def fold_numbers(numbers: Iterable[int]) -> str:
    runs: list[list[int]] = []
    for number in sorted(set(numbers)):
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in runs)
