"""One Gaussian fitted to incomplete rows by expectation–maximisation."""

from dataclasses import dataclass

import numpy as np

from nullproof._core.arrays import Floats
from nullproof._stats.conditional import Conditional, Gaussians, Patterns

#: Keeps the covariance of collinear columns invertible.
_FLOOR = 1e-8
_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False)
class Gaussian:
    mean: Floats
    covariance: Floats
    iterations: int = 0

    def given(self, patterns: Patterns) -> Conditional:
        return Conditional(Gaussians(self.mean[None], self.covariance[None]), patterns)

    def fill(self, X: Floats) -> Floats:
        """Each hole's conditional mean."""
        parts = np.array_split(X, 1 + len(X) // _ROWS_AT_ONCE)
        return np.vstack([self.given(Patterns(part)).expected[0] for part in parts])


def independent(X: Floats) -> Gaussian:
    """The observed means and variances, with no correlation."""
    seen = np.maximum((~np.isnan(X)).sum(axis=0), 1)
    mean = np.nansum(X, axis=0) / seen
    variance = np.nansum((X - mean) ** 2, axis=0) / seen
    # Rounding in the mean gives a constant column a variance above 0.
    varies = np.fmax.reduce(X, initial=-np.inf) > np.fmin.reduce(X, initial=np.inf)
    return Gaussian(mean, np.diag(np.where(varies & (variance > 0), variance, _FLOOR)))


def fit_gaussian(
    X: Floats,
    *,
    shrinkage: float = 0.0,
    start: Gaussian | None = None,
    max_iter: int = 100,
    tol: float = 1e-3,
) -> Gaussian:
    """Maximum likelihood, with the covariance moved by `shrinkage` towards the observed variances.

    It stops when no mean or covariance moves by `tol`, in standard units.
    """
    patterns, prior = Patterns(X), independent(X)
    unit = np.sqrt(np.diag(prior.covariance))
    fitted, shrinkage = start or prior, max(shrinkage, _FLOOR)
    for step in range(1, max_iter + 1):
        means, scatter = fitted.given(patterns).moments(np.ones((1, len(X))))
        covariance = (1 - shrinkage) * scatter[0] / len(X) + shrinkage * prior.covariance
        moves = (
            (means[0] - fitted.mean) / unit,
            (covariance - fitted.covariance) / np.outer(unit, unit),
        )
        fitted = Gaussian(means[0], covariance, step)
        if max(np.abs(move).max(initial=0.0) for move in moves) < tol:
            break
    return fitted
