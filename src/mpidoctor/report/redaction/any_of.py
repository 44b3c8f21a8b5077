"""One pattern for many names, at a cost that does not grow with their number."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from itertools import groupby

# The parser of patterns recurses at each group.
_DEEPEST = 40


def any_of(names: Iterable[str]) -> str:
    """Return a pattern that matches any of the names, the longest first."""
    ordered = sorted(set(names))
    return f"(?:{_tree(ordered, _DEEPEST) if ordered else '(?!)'})"


def _tree(names: list[str], depth: int) -> str:
    """Return alternatives that share their beginnings, since `re` tries each one in turn."""
    if len(names) == 1 or not depth:
        return "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    branches = []
    for _, group in groupby(names, key=lambda name: name[:1]):
        alike = list(group)
        shared = os.path.commonprefix(alike)  # noqa: RUF071 (these are no paths)
        ends = [name[len(shared) :] for name in alike]
        branches.append(re.escape(shared) + (f"(?:{_tree(ends, depth - 1)})" if ends[1:] else ""))
    # The empty one, where a name ends, is tried last.
    return "|".join(reversed(branches))
