"""Test a graph's implied independences by the covariance of residuals (Shah and Peters, 2020)."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import stats
from scipy.stats import rankdata

from nullproof._core.arrays import Floats, Mask
from nullproof.diagnose._features import features
from nullproof.diagnose._graph.implications import Implication
from nullproof.diagnose._graph.records import Records
from nullproof.diagnose._graph.regression import Cells, Curves, cell_codes

_FEWEST_ROWS = 10
_ROWS_A_NUMBER = 40

#: From scores to their fitted values.
Smoother = Callable[[Floats], Floats]


def independence_test(records: Records, claim: Implication) -> tuple[int, float]:
    """The rows used and a p-value, which is NaN if those rows hold nothing to compare."""
    rows = records.having(claim.observed)
    first, second = (_scores(records, node, rows) for node in (claim.first, claim.second))
    if rows.sum() < _FEWEST_ROWS or not (first.size and second.size):
        return int(rows.sum()), np.nan
    W = records.matrix(claim.given)[rows]
    is_discrete = [records.variables[node].is_discrete for node in claim.given]
    fitted = _cell_means(W) if all(is_discrete) else _curves(W, is_discrete, first, second)
    a, b = first - fitted(first), second - fitted(second)
    spread_a, spread_b = fitted(a**2).clip(0), fitted(b**2).clip(0)
    if all(is_discrete):
        # Each cell's mean takes one degree of freedom.
        sizes = np.bincount(codes := cell_codes(W))[codes, None]
        spread_a *= sizes / np.maximum(sizes - 1, 1)
    # The first variance is too small when two rare events never meet, the second under misfit.
    variance = np.maximum((a**2).T @ b**2, spread_a.T @ spread_b)
    if not (varies := variance > 1e-9).any():
        return int(rows.sum()), np.nan
    largest = np.max((a.T @ b)[varies] ** 2 / variance[varies])
    return int(rows.sum()), min(float(stats.chi2.sf(largest, 1)) * int(varies.sum()), 1.0)


def _scores(records: Records, node: int, rows: Mask) -> Floats:
    column = records.variables[node].of_values(records.values[node][rows])
    return np.array([feature.scores for feature in features(column)]).T


def _cell_means(W: Floats) -> Smoother:
    return partial(Cells(W, np.ones(len(W))).means, at=W)


def _curves(W: Floats, is_discrete: list[bool], *sides: Floats) -> Smoother:
    """A misfit that both sides share would pass for dependence, so the fit is a generous one."""
    design = Curves(W, is_discrete, np.ones(len(W))).design
    leads, numbers = np.column_stack([own[:, 0] for own in sides]), W.T[~np.array(is_discrete)]
    if len(W) < _ROWS_A_NUMBER * len(numbers):
        return _least_squares(design)
    # Ranks tame a skewed condition, and those of a fitted value follow a sum of conditions.
    ranks = rankdata([*numbers, *_least_squares(design)(leads).T], axis=1) / len(W)
    knots = np.linspace(0, 1, int(len(W) ** 0.3) + 1)[:-1]
    bends = (np.maximum(own[:, None] - knots, 0) for own in ranks)
    steps = (_best_step(values, lead) for values in numbers for lead in leads.T)
    return _least_squares(np.column_stack([design, *bends, *steps]))


def _best_step(values: Floats, scores: Floats) -> Mask:
    order, below = np.argsort(values, kind="stable"), np.arange(1, len(values))
    gains = np.cumsum(scores[order] - scores.mean())[:-1] ** 2 / (below * below[::-1])
    return values > values[order[np.argmax(gains * (np.diff(values[order]) > 0))]]


def _least_squares(design: Floats) -> Smoother:
    inverse = np.linalg.inv(design.T @ design + 1e-4 * np.eye(design.shape[1]))
    return lambda Y: design @ (inverse @ (design.T @ Y))
