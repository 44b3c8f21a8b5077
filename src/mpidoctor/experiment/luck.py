"""How likely it is that a useless change looked like a cure.

The original and the changed job run in pairs, and one failure of the changed job ends its claim.
If the change does nothing, then whatever the job's rate of failure, a pair comes out "failed,
passed" at most one time in four, and at most one time in two among the pairs in which anything
failed. Betting half on each bound gives a wealth that luck takes past 1/p with probability at most
p, however long we go on (Ville's inequality).
"""

from __future__ import annotations

ACCEPTED_CHANCE = 0.05
MAX_PAIRS = 24


def chance_of_luck(original_failures: int, original_passes: int, place: int) -> float:
    """Over all candidates. The one in `place` (from 1) gets 1/(place(place+1)) of the risk."""
    strict = 0 if original_passes else 4**original_failures
    wealth: float = (strict + 2**original_failures) / 2
    return min(1.0, place * (place + 1) / wealth)
