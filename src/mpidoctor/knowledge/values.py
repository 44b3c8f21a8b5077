"""The values of facts: versions, sizes, counts and text."""

from __future__ import annotations

import math
import re
from functools import lru_cache

_VERSION = re.compile(r"v?(\d{1,9}(?:\.\d{1,9})*)", re.ASCII)
_AMOUNT = re.compile(r"(\d{1,24}(?:\.\d+)?)\s*(?:([kmgt])i?)?(?:b|bytes)?", re.ASCII)
_UNLIMITED = re.compile(r"unlimited|infinity|inf|-1")
# RLIM_INFINITY, printed as an unsigned number of bytes or KiB.
_EFFECTIVELY_UNLIMITED = 2**53
# The conditions of the knowledge ask about the same few values for every job.
_REMEMBERED_VALUES = 2000

EXAMPLES = {"version": "1.16", "size": "64K or unlimited", "count": "1024", "text": "a word"}


def parse_amount(text: str) -> float | None:
    """A count or a size in bytes, with binary suffixes. Unlimited is infinity."""
    text = text.strip().lower()
    if _UNLIMITED.match(text):
        return math.inf
    found = _AMOUNT.fullmatch(text)
    if not found:
        return None
    amount: float = float(found.group(1)) * 1024 ** " kmgt".index(found.group(2) or " ")
    return math.inf if amount >= _EFFECTIVELY_UNLIMITED else amount


def format_size(size_bytes: float) -> str:
    if size_bytes == math.inf:
        return "unlimited"
    for power, unit in ((4, "TiB"), (3, "GiB"), (2, "MiB"), (1, "KiB")):
        if abs(size_bytes) >= 1024**power:
            return f"{size_bytes / 1024**power:,.1f}".removesuffix(".0") + f" {unit}"
    return f"{size_bytes:.0f} bytes"


def rough_size(size_bytes: float) -> str:
    """To two digits, so that nodes that are nearly alike read alike."""
    unit = 1024 ** min(4, int(math.log(max(size_bytes, 1), 1024)))
    return format_size(float(f"{size_bytes / unit:.2g}") * unit)


def format_duration(seconds: float) -> str:
    for length, unit in ((86400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f}".removesuffix(".0") + f" {unit}"
    return f"{seconds:.0f} s"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {plural(noun, number)}"


def plural(noun: str, number: int) -> str:
    """Return the noun as it stands beside so many."""
    return noun if number == 1 else f"{noun}s"


@lru_cache(_REMEMBERED_VALUES)
def normalise(kind: str, text: str) -> str | None:
    """The one spelling of a value, or None when the text is no value of that kind."""
    if kind == "text":
        return text.strip() or None
    if kind == "version":
        found = _VERSION.match(text.strip())
        return found.group(1) if found else None
    amount = parse_amount(text)
    if amount is None:
        return None
    return "unlimited" if amount == math.inf else str(int(amount))


def display(kind: str, value: str) -> str:
    return format_size(parse_amount(value) or 0) if kind == "size" else value


@lru_cache(_REMEMBERED_VALUES)
def compare(kind: str, left: str, right: str) -> int:
    """The sign of left - right, for normalised values."""
    if kind == "text":
        return (left > right) - (left < right)
    if kind == "version":
        from packaging.version import Version

        # "1.16" must equal 1.16.2, and a log often gives only a series.
        first, second = Version(left).release, Version(right).release
        shared = min(len(first), len(second))
        return (first[:shared] > second[:shared]) - (first[:shared] < second[:shared])
    low, high = parse_amount(left) or 0, parse_amount(right) or 0
    return (low > high) - (low < high)
