"""Test a graph's implied independences by the covariance of residuals (Shah and Peters, 2020)."""

import numpy as np
from scipy import stats

from nullproof._core.arrays import Floats, Mask
from nullproof.diagnose._features import features
from nullproof.diagnose._graph.implications import Implication
from nullproof.diagnose._graph.records import Records
from nullproof.diagnose._graph.regression import Cells, Regression

_FEWEST_ROWS = 10


def independence_test(records: Records, claim: Implication) -> tuple[int, float]:
    """The rows used and a p-value, which is NaN if those rows hold nothing to compare."""
    rows = records.having(claim.observed)
    first, second = (_scores(records, node, rows) for node in (claim.first, claim.second))
    if rows.sum() < _FEWEST_ROWS or not (first.size and second.size):
        return int(rows.sum()), np.nan
    W = records.matrix(claim.given)[rows]
    model = records.regression_on(claim.given, W)
    (a, spread_a), (b, spread_b) = (_residuals(model, own, W) for own in (first, second))
    # The first variance is too small when two rare events never meet, the second under misfit.
    variance = np.maximum((a**2).T @ b**2, spread_a.T @ spread_b)
    if not (varies := variance > 1e-9).any():
        return int(rows.sum()), np.nan
    largest = np.max((a.T @ b)[varies] ** 2 / variance[varies])
    return int(rows.sum()), min(float(stats.chi2.sf(largest, 1)) * int(varies.sum()), 1.0)


def _scores(records: Records, node: int, rows: Mask) -> Floats:
    column = records.variables[node].of_values(records.values[node][rows])
    return np.array([feature.scores for feature in features(column)]).T


def _residuals(model: Regression, scores: Floats, W: Floats) -> tuple[Floats, Floats]:
    """With their fitted variances."""
    residuals = scores - model.means(scores, W)
    spread = model.means(residuals**2, W).clip(0)
    if isinstance(model, Cells):
        # Once for both sides: each cell's mean takes one degree of freedom.
        sizes = np.bincount(model.codes)[model.codes, None]
        spread *= np.sqrt(sizes / np.maximum(sizes - 1, 1))
    return residuals, spread
