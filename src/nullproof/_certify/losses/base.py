"""What a loss must provide.

The objective is ½ Σ penalty_j w_j² + Σ weight_i ℓ(y_i, a_i·w). A *dual* is the slope of a line
that lies below ℓ; every lower bound on an optimum is a sum of such lines.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from nullproof._certify.rows import EPSILON, Rows, rounding
from nullproof._core.arrays import Floats


class Solution(NamedTuple):
    """A solver's proposal. No bound relies on its being optimal."""

    w: Floats
    dual: Floats


class Parabolas(NamedTuple):
    """For each row, s ↦ line(dual)(s) + curvature · (s − score)² / 2 − drop, with score = a·w.

    Its tangent at any point within the row's reach of `score` lies below the loss.
    """

    w: Floats
    dual: Floats
    curvature: Floats
    drop: Floats


class Loss(ABC):
    #: A bound on |ℓ‴|.
    third_derivative: float
    #: Moving a dual a share θ of the way to ℓ′(s) leaves at most (1 − θ) ** gap_power of its gap.
    gap_power = 1
    #: About how many times a fit goes through the rows.
    passes_per_fit: int

    @abstractmethod
    def value(self, y: Floats, score: Floats) -> Floats: ...

    @abstractmethod
    def slope(self, y: Floats, score: Floats) -> Floats: ...

    def curvature(self, y: Floats, score: Floats) -> Floats:
        """ℓ″, where there is one."""
        return np.zeros(len(y))

    @abstractmethod
    def gap(self, y: Floats, score: Floats, dual: Floats) -> Floats:
        """ℓ(s) + ℓ*(dual) − dual · s: how far below the loss the dual's line runs."""

    @abstractmethod
    def dual_range(self, y: Floats) -> tuple[Floats, Floats]:
        """Where the conjugate ℓ* is finite."""

    @abstractmethod
    def baseline(self, y: Floats) -> float:
        """The loss of the best constant prediction."""

    @abstractmethod
    def solve(self, rows: Rows, penalty: Floats, start: Floats | None = None) -> Solution: ...

    @abstractmethod
    def parabolas(
        self, rows: Rows, penalty: Floats, tilt: Floats, reach: Floats, start: Floats
    ) -> Parabolas:
        """Parabolas around the model that about minimises the objective plus tilt·w."""

    def solve_wide(self, rows: Rows, start: Floats | None) -> Solution | None:
        """A quicker way with more columns than rows, if the loss has one."""
        return None

    def least_curvature(self, score: Floats, reach: Floats) -> Floats:
        """κ with ℓ(s) − ℓ(s + t) + t · ℓ′(s + t) ≥ κ t² / 2 for every t within the reach."""
        return np.zeros(len(score))

    def compress(self, rows: Rows, penalty: Floats) -> Rows:
        """Fewer rows with the same loss for every model, where the loss allows it."""
        return rows

    def value_above(self, y: Floats, score: Floats, error: Floats | float) -> Floats:
        """The loss from above, when each score may be off by `error`."""
        worse = np.maximum(self.value(y, score - error), self.value(y, score + error))
        return worse * (1 + rounding(0))

    def bracket(self, rows: Rows, w: Floats) -> tuple[float, float]:
        """The rows' total loss, from below and from above."""
        score = rows.A @ w
        computed = float(np.sum(rows.weight * self.value(rows.y, score)))
        above = float(np.sum(rows.weight * self.value_above(rows.y, score, rows.score_error(w))))
        # A convex function falls on one side by no more than it rises on the other.
        return max(2 * computed - above, 0.0), above

    def floor(self, rows: Rows, penalty: Floats, solution: Solution) -> float:
        """A proved lower bound on the least objective, however poor the solution."""
        w = solution.w
        excess = self._excess(rows, penalty, solution)
        below, above = self.bracket(rows, w)
        value = (below + (penalty * w) @ w / 2) * (1 - rounding(len(w)))
        floor = value - excess * (1 + rounding(len(w))) - (above - below)
        return float(floor) if floor > 0 else 0.0

    def _excess(self, rows: Rows, penalty: Floats, solution: Solution) -> float:
        """The duality gap. Only the last weight, the intercept, may go unpenalised."""
        w, dual = solution.w, np.clip(solution.dual, *self.dual_range(rows.y))
        if penalty[-1] == 0:
            dual = balanced(dual, rows.weight)
        score, pull = rows.A @ w, rows.weight * dual
        enough = np.sqrt(1e-12 * penalty * np.abs(pull).sum())
        total, error = rows.weighted_sum(pull, enough)
        if penalty[-1] == 0 or np.any(rows.weight != 1):
            # The exactly feasible duals are a rounding away from these.
            error += 32 * EPSILON * np.abs(pull).sum() * rows.magnitude
        gradient = np.abs(penalty * w + total) + error + rounding(0) * np.abs(penalty * w)
        penalised = penalty > 0
        gaps = np.sum(rows.weight * self.gap(rows.y, score, dual))
        slack = 2 * rows.score_error(w) * np.abs(pull).sum()
        return float(gaps + slack + np.sum(gradient[penalised] ** 2 / penalty[penalised]) / 2)


def balanced(dual: Floats, weight: Floats) -> Floats:
    """Shrink the heavier sign until the duals sum to zero, as a free intercept requires."""
    up = np.sum(weight * np.maximum(dual, 0))
    down = np.sum(weight * np.maximum(-dual, 0))
    common = min(up, down)
    if common == 0:
        return np.zeros_like(dual)
    return dual * np.where(dual > 0, common / up, common / down)
