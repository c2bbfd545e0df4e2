"""A linear model's largest loss over all repairs, and the model that makes it least."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nullproof._certify.budget import Budget
from nullproof._certify.holes import Holes
from nullproof._certify.losses.base import Loss
from nullproof._certify.losses.newton import PositiveSystem
from nullproof._certify.rows import Rows, rounding
from nullproof._core.arrays import Floats

_ITERATIONS = 150


@dataclass(frozen=True)
class WorstCase:
    """A convex loss is largest at an end of the row's range of scores, and rows are independent."""

    loss: Loss
    penalty: Floats
    complete: Rows
    holes: Holes
    y: Floats

    def row_losses_above(self, w: Floats, score_error: float = 0.0) -> Floats:
        ends = []
        for repair in (self.holes.extreme(-w), self.holes.extreme(w)):
            # An infinite score has no rounding error; its loss is infinite or zero.
            size = np.where(np.isinf(repair), 0.0, np.abs(repair)) @ np.abs(w)
            error = rounding(len(w)) * size + score_error
            ends.append(self.loss.value_above(self.y, repair @ w, error))
        return np.maximum(*ends)

    def above(self, w: Floats) -> float:
        """A proved upper bound on the objective on any repair."""
        total = self.row_losses_above(w).sum() + self.loss.bracket(self.complete, w)[1]
        total = (total + (self.penalty * w) @ w / 2) * (1 + rounding(len(w)))
        return np.inf if np.isnan(total) else float(total)

    def repair(self, w: Floats) -> Floats:
        lowest, highest = self.holes.extreme(-w), self.holes.extreme(w)
        worse = self.loss.value(self.y, highest @ w) > self.loss.value(self.y, lowest @ w)
        return np.where(worse[:, None], highest, lowest)

    def minimiser(self, start: Floats, budget: Budget) -> Floats:
        """Algorithm 5, for any loss. Unbounded columns keep a weight of zero."""
        free = ~self.holes.unbounded_columns
        w = np.zeros(len(start))
        if not free.any():
            return w

        def objective(weights: Floats) -> tuple[float, Floats]:
            w[free] = weights
            value, gradient = (self.penalty * w) @ w / 2, self.penalty * w
            for A, y in ((self.complete.A, self.complete.y), (self.repair(w), self.y)):
                score = A @ w
                value += self.loss.value(y, score).sum()
                gradient += self.loss.slope(y, score) @ A
            budget.spend("Minimising the worst-case loss", 0.05)
            return float(value), gradient[free]

        A, complete = self.repair(start * free)[:, free], self.complete.A
        gram = A.T @ A + (complete.T @ complete)[np.ix_(free, free)]
        # Any typical curvature will do: the steps correct its scale.
        curvature = np.ptp(self.loss.slope(np.ones(2), np.array([-2.0, 2.0]))) / 4
        system = PositiveSystem(curvature * gram + np.diag(self.penalty[free]))
        w[free] = bfgs(objective, start[free], system, min(_ITERATIONS, max(budget.steps // 2, 30)))
        return w


def bfgs(
    objective: Callable[[Floats], tuple[float, Floats]],
    x: Floats,
    hessian: PositiveSystem,
    iterations: int,
) -> Floats:
    """BFGS with a weak Wolfe search, which goes on past corners where SciPy's search stops."""
    value, gradient = objective(x)
    history: list[tuple[Floats, Floats]] = []
    values = [value]
    for _ in range(iterations):
        step = -_inverse_hessian_times(gradient, history, hessian)
        rate, short, long, length = float(gradient @ step), 0.0, np.inf, 1.0
        for _ in range(30):
            trial, trial_gradient = objective(x + length * step)
            if not trial < value + 1e-4 * length * rate:
                long = length
            elif trial_gradient @ step < 0.9 * rate:
                short = length
            else:
                break
            length = (short + long) / 2 if long < np.inf else 2 * length
        else:
            return x
        history.append((length * step, trial_gradient - gradient))
        x, value, gradient = x + length * step, trial, trial_gradient
        values.append(value)
        if len(values) > 10 and values[-10] - value < 1e-5 * value:
            break
    return x


def _inverse_hessian_times(
    vector: Floats, history: list[tuple[Floats, Floats]], hessian: PositiveSystem
) -> Floats:
    parts = []
    for step, change in reversed(history):
        parts.append(step @ vector / (step @ change))
        vector = vector - parts[-1] * change
    vector = hessian.solve(vector)
    for (step, change), part in zip(history, reversed(parts), strict=True):
        vector = vector + (part - change @ vector / (step @ change)) * step
    return vector
