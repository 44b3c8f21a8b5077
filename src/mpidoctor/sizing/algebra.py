"""Least squares and linear programs, for a handful of unknowns that cannot be negative."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence

Vector = Sequence[float]
_TINY = 1e-9


def dot(left: Vector, right: Vector) -> float:
    return sum(a * b for a, b in zip(left, right))


def least_squares(columns: Sequence[Vector], wanted: Vector) -> list[float] | None:
    """The best weight of each column, or None if some column is a mixture of the others."""
    rows = [[*(dot(a, b) for b in columns), dot(a, wanted)] for a in columns]
    for place, column in enumerate(columns):
        pivot = rows[place][place]
        if pivot <= _TINY * dot(column, column):
            return None
        rows[place] = lead = [value / pivot for value in rows[place]]
        rows = [
            row if row is lead else [a - row[place] * b for a, b in zip(row, lead)] for row in rows
        ]
    return [row[-1] for row in rows]


class _Tableau:
    """The simplex method for x >= 0 with `rows` x <= `bounds`, none of which is negative.

    The unknowns are numbered from 0, and the rows' slacks follow them.
    """

    def __init__(self, rows: list[list[float]], bounds: list[float]) -> None:
        self.rows = [[*row, bound] for row, bound in zip(rows, bounds)]
        self.count = len(rows[0])
        self.zeros = list(range(self.count))
        self.basis = list(range(self.count, self.count + len(rows)))

    def maximise(self, gains: Vector, held: int | None = None) -> list[float]:
        """Return the unknowns at the optimum. The slack numbered `held` stays at zero."""
        gain = dict(enumerate(gains))
        least = _TINY * max(map(abs, gains))
        while True:
            worth = [(gain[name], row) for name, row in zip(self.basis, self.rows) if name in gain]
            rising = [
                (name, column)
                for column, name in enumerate(self.zeros)
                if name != held
                and gain.get(name, 0) - sum(each * row[column] for each, row in worth) > least
            ]
            if not rising:
                values = {name: row[-1] for name, row in zip(self.basis, self.rows)}
                return [max(0.0, values.get(name, 0.0)) for name in range(self.count)]
            # The lowest numbers go first, which is Bland's rule against cycling.
            _, column = min(rising)
            *_, place = min(
                (max(0.0, row[-1]) / row[column], self.basis[place], place)
                for place, row in enumerate(self.rows)
                if row[column] > _TINY
            )
            self._pivot(place, column)

    def _pivot(self, place: int, column: int) -> None:
        pivot = self.rows[place][column]
        lead = [value / pivot for value in self.rows[place]]
        lead[column] = 1 / pivot
        rows = []
        for row in self.rows:
            rows.append([a - row[column] * b for a, b in zip(row, lead)])
            rows[-1][column] = -row[column] / pivot
        rows[place] = lead
        # New lists, so that a shallow copy of a tableau can go its own way.
        self.rows, self.basis, self.zeros = rows, list(self.basis), list(self.zeros)
        self.basis[place], self.zeros[column] = self.zeros[column], self.basis[place]


class Region:
    """All x >= 0 for which each of `rows` x is within `allowed` of its wanted value.

    No entry is negative, and no column is all zeros. If there is no such x, `miss` exceeds
    `allowed`: it is the least that the worst row can be off by.
    """

    def __init__(self, rows: Sequence[Vector], wanted: Vector, allowed: float) -> None:
        self._scales = [max(column) for column in zip(*rows)]
        scaled = [[value / scale for value, scale in zip(row, self._scales)] for row in rows]
        # One more unknown tightens the bounds from `loose`, where x = 0 is within them.
        loose = max(wanted) + allowed + 1
        tableau = _Tableau(
            [
                [*(0.0 for _ in self._scales), 1.0],
                *([*(sign * value for value in row), 1.0] for sign in (1, -1) for row in scaled),
            ],
            [loose - allowed, *(loose + sign * value for sign in (1, -1) for value in wanted)],
        )
        tightened = tableau.maximise([*(0.0 for _ in self._scales), 1.0])[-1]
        self.miss = loose - tightened
        self.is_empty = not math.isclose(self.miss, allowed, abs_tol=1e-6)
        self._tableau = tableau

    def extreme(self, gains: Vector) -> list[float]:
        """The x with the largest `gains` x."""
        scaled = [gain / scale for gain, scale in zip(gains, self._scales)]
        found = copy.copy(self._tableau).maximise([*scaled, 0.0], held=self._tableau.count)
        return [value / scale for value, scale in zip(found, self._scales)]
