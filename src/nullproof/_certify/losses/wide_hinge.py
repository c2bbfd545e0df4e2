"""A linear SVM with many rows and still more columns, solved in its dual."""

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from nullproof._certify.rows import Rows
from nullproof._core.arrays import Floats

_FEWEST_ROWS = 400
_MOST_PIVOTS = 30
_SLACK = 1e-9


def solve_wide(rows: Rows, C: float, start: Floats | None) -> tuple[Floats, Floats] | None:
    """As `solve_hinge` with a penalty of 1, by block pivoting. None if that does not settle.

    It guesses which rows lie on the margin and which fall short, solves, and moves the misfits.
    """
    if not _FEWEST_ROWS < len(rows) < rows.A.shape[1]:
        return None
    products, cost = rows.products, C * rows.weight
    margins = np.ones(len(rows)) if start is None else rows.y * (rows.A @ start)
    on, short = margins < 1 + 1e-6, np.zeros(len(rows), dtype=bool)
    for _ in range(_MOST_PIVOTS):
        duals = rows.y * cost * short
        try:
            duals[on] = _solved(products[np.ix_(on, on)], (rows.y - products @ duals)[on])
        except LinAlgError:
            return None
        shares, margins = rows.y * duals / cost, rows.y * (products @ duals)
        joining = ~on & np.where(short, margins > 1 + _SLACK, margins < 1 - _SLACK)
        leaving = on & ~((shares >= 0) & (shares <= 1))
        if not (joining.any() or leaving.any()):
            # The ridge, and rounding in the products, spoil the model if a column is far from 0.
            shortfall = 1 - rows.y * (rows.A @ (w := duals @ rows.A))
            gap = cost @ (shortfall.clip(0) - shares * shortfall)
            return (w, shares) if gap <= _SLACK * cost.sum() else None
        on, short = (on & ~leaving) | joining, (short & ~joining) | (shares > 1)
    return None


def _solved(products: Floats, wanted: Floats) -> Floats:
    # The ridge lets rows repeat.
    products[np.diag_indices(len(products))] *= 1 + 1e-12
    factor = cho_factor(products.T, overwrite_a=True, check_finite=False)
    return cho_solve(factor, wanted, check_finite=False)
