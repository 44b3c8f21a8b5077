"""Make a log fit to keep, and tell whether two logs say the same."""

import re
from collections import Counter

from lab.sweep.stacks import LAB, STACKS

MOST_REPEATS, MOST_BYTES = 6, 9000
# Numbers, addresses, and names made up for one run.
VARYING = re.compile(r"\b0x[0-9a-f]+|\b[0-9a-f]{6,}\b|(?<=shar_tmp)\w+|(?<=/dev/shm/)\S+|\d+")
# An absurd size can be all that tells one cause from another.
HUGE = re.compile(r"\b[1-9]\d{13,}(?= bytes)")


def neutral(output):
    """The host's name needs no change: each job has its own."""
    for stack in STACKS:
        if LAB in stack.prefix.parents:
            output = output.replace(str(stack.prefix), f"/opt/{stack.name}")
    return output.replace(str(LAB), "/opt")


def without_floods(log):
    """The first few lines of each shape. Of what is still too long, the start and the end."""
    seen, lines = Counter(), []
    for line in log.splitlines(keepends=True):
        shape = VARYING.sub("", line)
        seen[shape] += 1
        if seen[shape] <= MOST_REPEATS or not re.search("[a-zA-Z]", line):
            lines.append(line)
    log = "".join(lines)
    if len(log) <= MOST_BYTES:
        return log
    half = MOST_BYTES // 2
    return log[:half].rpartition("\n")[0] + "\n" + log[-half:].partition("\n")[2]


def words(log):
    """What a log says, whatever its numbers and however the ranks' output was interleaved."""
    log = VARYING.sub(" ", HUGE.sub(" HUGE ", log))
    return frozenset(re.findall(r"[A-Za-z_]{2,}", log))
