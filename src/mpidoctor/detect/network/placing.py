"""Find the node or the link that failed paths have in common."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from statistics import median
from typing import NamedTuple

from mpidoctor.detect.signal import Phrase, Signal, note, phrase
from mpidoctor.record.nodesets import fold_nodes

# From the node that tried, to its peer.
Path = tuple[str, str]
_MOST_LINKS = 5
FAR_SLOWER, FELLOWS = 8, 4


class Place(NamedTuple):
    nodes: tuple[str, ...]
    where: Phrase
    # One of the failed paths that it explains.
    example: Path


def places(failed: Collection[Path], tried: Collection[Path]) -> Iterator[Place]:
    """The fewest places that explain the failures: all nodes, some nodes, or single links."""
    left = set(failed)
    nodes = {node for path in tried for node in path}
    if len(nodes) > 2 and len(left) == len(set(tried)):
        yield Place(tuple(sorted(nodes)), phrase("between-all-nodes"), min(left))
        return
    # Between two nodes only a failure in one direction says more than the link does.
    if len(nodes) > 2 or len(left) == 1:
        into, out_of = (_always_failing(failed, tried, end) for end in (1, 0))
        if len(nodes) == 2:
            out_of = set()
        for key, blamed in (
            ("to-and-from-nodes", into & out_of),
            ("to-nodes", into - out_of),
            ("from-nodes", out_of - into),
        ):
            if explained := {path for path in left if blamed.intersection(path)}:
                where = phrase(key, nodes=fold_nodes(blamed))
                yield Place(tuple(sorted(blamed)), where, min(explained))
                left -= explained
    links = sorted({(min(path), max(path)) for path in left})
    if len(links) > _MOST_LINKS:
        ends = tuple(sorted({node for link in links for node in link}))
        yield Place(ends, phrase("on-many-links", links=len(links)), min(left))
        return
    for one, other in links:
        example = (one, other) if (one, other) in left else (other, one)
        yield Place((one, other), phrase("between-nodes", one=one, other=other), example)


def slow_links(interface: str, rates: Mapping[Path, int]) -> Iterator[Signal]:
    """Notes on the places whose bytes a second are far below those of their fellows."""
    usual = int(median(rates.values()))
    slow = [path for path, rate in rates.items() if rate * FAR_SLOWER < usual]
    for place in places(slow, rates) if len(rates) >= FELLOWS else ():
        yield note(
            "slow-link",
            "slow-link",
            where=place.where,
            interface=interface,
            slow_bytes=rates[place.example],
            rate_bytes=usual,
        ).on(*place.nodes)


def _always_failing(failed: Collection[Path], tried: Collection[Path], end: int) -> set[str]:
    tries, failures = (Counter(path[end] for path in set(paths)) for paths in (tried, failed))
    return {node for node, count in failures.items() if count == tries[node]}
