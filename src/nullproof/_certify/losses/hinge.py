"""The hinge loss C · max(0, 1 − y s), with y = ±1."""

from dataclasses import dataclass

import numpy as np

from nullproof._certify.losses.base import Loss, Parabolas, Solution
from nullproof._certify.losses.long_hinge import NEAR, solve_long
from nullproof._certify.losses.newton import newton
from nullproof._certify.losses.wide_hinge import solve_wide
from nullproof._certify.rows import Rows
from nullproof._core.arrays import Floats

#: The part of its reach within which a row counts as near the margin.
_BAND = 0.8


class HingeLoss(Loss):
    third_derivative = np.inf
    passes_per_fit = 25

    def __init__(self, C: float) -> None:
        self.C = C

    def value(self, y: Floats, score: Floats) -> Floats:
        return self.C * np.maximum(1 - y * score, 0.0)

    def slope(self, y: Floats, score: Floats) -> Floats:
        return -self.C * y * (y * score < 1)

    def gap(self, y: Floats, score: Floats, dual: Floats) -> Floats:
        shortfall, pull = 1 - y * score, -y * dual
        return np.where(shortfall > 0, self.C - pull, -pull) * shortfall

    def dual_range(self, y: Floats) -> tuple[Floats, Floats]:
        return np.minimum(-self.C * y, 0.0), np.maximum(-self.C * y, 0.0)

    def baseline(self, y: Floats) -> float:
        return 2 * self.C * float(min(np.sum(y > 0), np.sum(y < 0)))

    def solve(self, rows: Rows, penalty: Floats, start: Floats | None = None) -> Solution:
        w, share = solve_long(
            rows, self.C, penalty, start, lambda own, w: self.rounded_fit(own, penalty, w)[0]
        )
        return Solution(w, -self.C * rows.y * share)

    def rounded_fit(
        self, rows: Rows, penalty: Floats, start: Floats, tilt: Floats | float = 0.0
    ) -> Solution:
        """On many rows, Newton's method is quick once the corner is rounded a little."""
        rounded = _RoundedHinge(self.C, NEAR)
        w = newton(rounded, rows, penalty, start, tilt, precision=1e-9, iterations=30)
        return Solution(w, rounded.slope(rows.y, rows.A @ w))

    def solve_wide(self, rows: Rows, start: Floats | None) -> Solution | None:
        found = solve_wide(rows, self.C, start)
        return found and Solution(found[0], -self.C * rows.y * found[1])

    def parabolas(
        self, rows: Rows, penalty: Floats, tilt: Floats, reach: Floats, start: Floats
    ) -> Parabolas:
        # Rounding the corner gives the rows near the margin duals with room to move both ways.
        rounded = _RoundedHinge(self.C, _BAND * reach)
        w = newton(rounded, rows, penalty, start, tilt, precision=1e-10, iterations=30)
        score = rows.A @ w
        dual = rounded.slope(rows.y, score)
        curvature = np.minimum(np.abs(dual), self.C - np.abs(dual)) / reach
        return Parabolas(w, dual, curvature, curvature * (1 - rows.y * score) ** 2 / 2)


@dataclass(frozen=True)
class _RoundedHinge:
    """The hinge with a parabola in place of its corner, `band` wide on each side."""

    C: float
    band: Floats | float

    def _share(self, y: Floats, score: Floats) -> Floats:
        return np.clip(0.5 + (1 - y * score) / (2 * self.band), 0.0, 1.0)

    def value(self, y: Floats, score: Floats) -> Floats:
        share = self._share(y, score)
        return self.C * share * (1 - y * score + self.band * (1 - share))

    def slope(self, y: Floats, score: Floats) -> Floats:
        return -self.C * y * self._share(y, score)

    def curvature(self, y: Floats, score: Floats) -> Floats:
        return self.C * (np.abs(1 - y * score) < self.band) / (2 * self.band)
