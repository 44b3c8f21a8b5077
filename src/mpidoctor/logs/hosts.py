"""Where messages name the node that they come from."""

from __future__ import annotations

import re
from functools import lru_cache

MAX_HOSTS = 100_000
_HOST = r"([A-Za-z][\w.-]{0,80})"
_FORMS = [
    rf"\[{_HOST}: ?(?:\d+[\] :]|mpi_rank_)",
    rf"\[{_HOST}\]\[\[",
    rf"\[(?:mpiexec|proxy:[\d:]+)@{_HOST}\]",
    rf"\b(?:srun|slurmstepd): error: {_HOST}(?:: tasks? | \[\d)",
    rf"\bslurmstepd-{_HOST}:",
    rf"(?:RUNNING AT|\bon node|Local host:|\*\*\* (?:JOB|STEP) [\w.+]+ ON) +{_HOST}",
    rf"(?<![\w.-]){_HOST}:(?:rank\d+|pid\d+|\d+:\d+ \[\d+\])",
    rf"<warn> {_HOST}: ",
    rf"\d{{4}}\] (?:\[[\w-]+\] )?\[{_HOST}\] ",
    r"(?<![\w.-])([A-Za-z][\w-]{0,80})\.\d{2,7}(?=hfi_|psm|PSM|ipath)",
    rf"\b{_HOST} kernel: ",
]
HOST_PATTERNS = [re.compile(form) for form in _FORMS]
# Files and functions stand in the same places.
_NOT_HOSTS = re.compile(
    r"unknown|unset|proxy|cli_\d+|rank\d*|.*\.(?:c|cc|cpp|h|py|f90|F90)|(?:GNU)?[Mm]akefile"
    r"|[a-z]+(?:_[a-z]+)+"
)


def is_host(name: str) -> bool:
    return not _NOT_HOSTS.fullmatch(name)


def host_pattern(message: str) -> re.Pattern[str] | None:
    """The pattern that finds the host in this message and in others like it."""
    for pattern in HOST_PATTERNS:
        found = pattern.search(message)
        if found and is_host(found[1]):
            return pattern
    return None


# Several signatures often match one line.
@lru_cache(256)
def find_host(message: str) -> str | None:
    pattern = host_pattern(message)
    found = pattern.search(message) if pattern else None
    return found[1].rstrip(".") if found else None
