"""Nodes and ranks, named the way admins write them: node[001-064], rank 3 on node001."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from mpidoctor.probe.cpu_lists import fold_numbers

# A few characters can name more nodes than fit in memory.
_MOST_NODES = 1_000_000
# ClusterShell folds names with several numbers, such as ip-10-1-2-3, in quadratic time or worse.
_MOST_WITH_SEVERAL_NUMBERS = 32
_SEVERAL_NUMBERS = re.compile(r"\d[^\d]+\d")
_LAST_NUMBER = re.compile(r"(.*\D|)(\d{1,18})(\D*)")
_NAME = re.compile(r"(?:[^,\[]|\[[^\[\]]*\])+")


def fold_nodes(names: Iterable[str]) -> str | None:
    unique = frozenset(names)
    return _fold(unique) if len(unique) > 1 else min(unique, default=None)


@lru_cache(maxsize=16)
def _fold(names: frozenset[str]) -> str:
    joined = ",".join(sorted(names))
    if _is_oversized(joined):
        return joined
    several = {name for name in names if _SEVERAL_NUMBERS.search(name)}
    if len(several) > _MOST_WITH_SEVERAL_NUMBERS:
        return ",".join(filter(None, [fold_nodes(names - several), *_by_last_number(several)]))
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

    try:
        return str(NodeSet(joined, resolver=RESOLVER_NOGROUP))
    except (NodeSetException, ValueError):
        return joined


def _by_last_number(names: set[str]) -> Iterator[str]:
    groups: dict[tuple[str, str], list[str]] = {}
    for name in sorted(names):
        if parts := _LAST_NUMBER.fullmatch(name):
            groups.setdefault((parts[1], parts[3]), []).append(parts[2])
        else:
            yield name
    from ClusterShell.RangeSet import RangeSet

    for (before, after), numbers in groups.items():
        folded = f"[{RangeSet(','.join(numbers))}]" if numbers[1:] else numbers[0]
        yield f"{before}{folded}{after}"


def expand_nodes(folded: str) -> list[str]:
    if "[" not in folded:
        return list(filter(None, folded.split(",")))
    if _is_oversized(folded):
        return []
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

    try:
        sets = (NodeSet(name, resolver=RESOLVER_NOGROUP) for name in _NAME.findall(folded))
        return list(dict.fromkeys(node for each in sets for node in each))
    except (NodeSetException, ValueError):
        return []


def _is_oversized(folded: str) -> bool:
    names = _NAME.findall(folded) if "[" in folded else []
    counts = (math.prod(map(_numbers_in, re.findall(r"\[(.*?)\]", name))) for name in names)
    return sum(counts) > _MOST_NODES


def _numbers_in(ranges: str) -> float:
    ends = re.findall(r"(?<!\d)(\d+)\s*-\s*(\d+)", ranges)
    return ranges.count(",") + 1 + sum(min(_MOST_NODES, abs(float(b) - float(a))) for a, b in ends)


def process_name(node: str, pid: int, rank: int | None) -> str:
    return f"process {pid} on {node}" if rank is None else f"rank {rank} on {node}"


def short_name(host: str) -> str:
    """Return it without the domain, which only some logs, launchers and schedulers add."""
    return host.partition(".")[0]


def in_natural_order(name: str) -> str:
    """A key that sorts node9 before node10."""
    return re.sub(r"\d+", lambda digits: digits.group().zfill(12), name)


def fold_ranks(ranks: Iterable[int]) -> str | None:
    """Ranks as in "0-1,3", or None for none."""
    return fold_numbers(ranks) or None
