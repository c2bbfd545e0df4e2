"""Which columns are combinations of the others, as far as floating point can tell.

Totals and unit conversions are collinear only up to the rounding of each stored cell. So a
relation counts as exact when it holds to about 13 digits in every row.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr, solve_triangular

from nullproof._certify.rows import EPSILON
from nullproof._core.arrays import Floats, Indices, Mask

_EXACT = 128 * EPSILON
_NEGLIGIBLE_PIVOT = 1024 * EPSILON
_NEGLIGIBLE_FACTOR = 1e-9
#: Earlier centring may have left a cell this much smaller than its own rounding error suggests.
_CANCELLATION = 1e5
_MOST_REFITS = 100
#: A relation that was fitted on some rows carries over to others with fewer digits.
_CARRIED_OVER = 1e-11


class ColumnScales(NamedTuple):
    #: The median absolute value, zeros aside, and what centring has subtracted.
    typical: Floats
    shift: Floats

    def of(self, columns: Indices) -> "ColumnScales":
        return ColumnScales(self.typical[columns], self.shift[columns])


class Collinearity(NamedTuple):
    """``A[:, dependent] ≈ A[:, independent] @ relation``. Bounds may rely on it only if `exact`."""

    independent: Indices
    dependent: Indices
    relation: Floats
    exact: bool = True

    @classmethod
    def none(cls, width: int) -> "Collinearity":
        return cls(np.arange(width), np.arange(0), np.zeros((width, 0)))

    def null_space(self) -> Floats:
        """A column n for each dependent column, with ``A @ n == 0``."""
        null = np.zeros((len(self.independent) + len(self.dependent), len(self.dependent)))
        null[self.independent], null[self.dependent] = -self.relation, np.eye(len(self.dependent))
        return null


def triangle(A: Floats) -> Floats:
    """The factor R of A = QR."""
    return np.asarray(np.linalg.qr(A, mode="r"))


def column_norms(A: Floats) -> Floats:
    """Euclidean norms that do not underflow, with 1 for a column of zeros."""
    largest = np.abs(A).max(axis=0, initial=0.0)
    largest[largest == 0] = 1.0
    return largest * np.maximum(np.linalg.norm(A / largest, axis=0), 1.0)


def collinearity(A: Floats, scales: ColumnScales, mixed: int) -> Collinearity:
    """The first `mixed` rows are a factor of other rows, whose relations were checked before."""
    size = np.abs(A)
    size += np.abs(scales.shift) + np.minimum(scales.typical, _CANCELLATION * size)
    size[:mixed] = np.linalg.norm(A[:mixed], axis=0)
    unit = column_norms(size)
    A, size = A / unit, size / unit
    R, order = qr(triangle(A) if A.shape[0] > A.shape[1] else A, mode="r", pivoting=True)
    rank = int(np.count_nonzero(np.abs(np.diag(R)) > _NEGLIGIBLE_PIVOT))
    independent, dependent = order[:rank].astype(np.intp), order[rank:].astype(np.intp)
    relation = solve_triangular(R[:rank, :rank], R[:rank, rank:])
    found = Collinearity(independent, dependent, relation)
    # With as many independent columns as rows, the others are combinations whatever they hold.
    exact = rank == len(A) or _polish(found, A, size)
    relation = relation * unit[dependent] / unit[independent, None]
    return Collinearity(independent, dependent, relation, exact)


def cell_noise(A: Floats, shift: Floats | float = 0.0) -> Floats:
    """How far rounding may put each cell of centred rows off a relation between the columns."""
    return _CARRIED_OVER * np.abs(A) + _EXACT * np.abs(shift)


def leaves_span(A: Floats, noise: Floats, null: Floats) -> Mask:
    """Rows whose score moves along a column of `null`, by more than their `noise` explains.

    Only the cells in a relation count, each by its own size. So a column's units cannot
    sway the answer, and no scale that is tiny by chance can turn the test off.
    """
    null = null / column_norms(null)
    return ~np.all(np.abs(A @ null) <= noise @ np.abs(null), axis=1)


def _polish(found: Collinearity, A: Floats, size: Floats) -> bool:
    """Improve the relation in place, and say whether it then holds in every row.

    The factorisation judges by whole columns, where one huge row can hide all the others.
    """
    relation = found.relation
    relation[np.abs(relation) < _NEGLIGIBLE_FACTOR] = 0.0

    def misfit() -> tuple[Floats, Floats]:
        null = found.null_space()
        scale = size @ np.abs(null) + 1e-300
        return A @ null / scale, scale

    error, scale = misfit()
    for k in np.flatnonzero(np.abs(error).max(axis=0, initial=0.0) > _EXACT)[:_MOST_REFITS]:
        used = np.flatnonzero(relation[:, k])
        weighted = A[:, found.independent[used]] / scale[:, k, None]
        relation[used, k] += np.linalg.lstsq(weighted, error[:, k])[0]
    return bool(np.all(np.abs(misfit()[0]) <= _EXACT))
