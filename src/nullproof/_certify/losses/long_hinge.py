"""A linear SVM with very many rows, solved on those near the margin and then checked on all."""

from collections.abc import Callable

import numpy as np

from nullproof._certify.losses.interior_point import solve_hinge
from nullproof._certify.rows import Rows
from nullproof._core.arrays import Floats

#: How near the margin a row must be, after a fit whose corner is rounded this far.
NEAR = 0.02
_LONG = 20_000
_THINNING = 8
_PRECISION = 1e-11


def solve_long(
    rows: Rows,
    C: float,
    penalty: Floats,
    start: Floats | None,
    smoothed: Callable[[Rows, Floats], Floats],
) -> tuple[Floats, Floats]:
    """As `solve_hinge`, which it leaves short tables to. `smoothed` improves a model."""
    if len(rows) <= _LONG:
        return solve_hinge(rows, C, penalty)
    if start is None:
        every = slice(None, None, _THINNING)
        few = Rows(rows.A[every].copy(), rows.y[every], _THINNING * rows.weight[every])
        start = solve_long(few, C, penalty, None, smoothed)[0]
    shortfall, near = 1 - rows.y * (rows.A @ smoothed(rows, start)), NEAR
    working = np.abs(shortfall) < near
    while True:
        # The rows that fall well short act as one: their mean, whose loss is at most theirs.
        short = (shortfall > 0) & ~working
        mass = float(rows.weight @ short) or 1.0
        mean = (rows.weight * rows.y * short) @ rows.A / mass
        chosen = Rows(rows.A[working], rows.y[working], rows.weight[working])
        chosen = Rows.stacked([chosen, Rows(mean[None], np.ones(1), np.array([mass]))])
        w, shares = solve_hinge(chosen, C, penalty)
        after = 1 - rows.y * (rows.A @ w)
        missed = ~working & ((after > 0) != short)
        least = penalty @ w**2 / 2 + C * rows.weight @ after.clip(0)
        if not C * rows.weight[missed] @ np.abs(after[missed]) > _PRECISION * least:
            every_share = short * shares[-1]
            every_share[working] = shares[:-1]
            return w, every_share
        if missed.sum() <= working.sum():
            working |= missed
        else:
            # The set was too narrow to hold the model, so its misses say little.
            near *= 3
            working |= ~(np.abs(shortfall) >= near)
