"""Fully known rows of a linear problem."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nullproof._core.arrays import Floats
from nullproof._core.parts import slices

EPSILON = float(np.finfo(np.float64).eps)
_BLOCK_CELLS = 200_000


def rounding(terms: int) -> float:
    """The relative error allowed for a sum of this many products, and what is done with it."""
    return 8 * (terms + 32) * EPSILON


@dataclass(frozen=True)
class Rows:
    """A design matrix, with a column of ones if there is an intercept; targets; and weights."""

    A: Floats
    y: Floats
    weight: Floats
    #: So many leading rows are not rows of the table, but a factor that stands for them.
    mixed: int = 0
    #: The first rows, whose `products` need not be worked out again.
    head: "Rows | None" = None

    @classmethod
    def unweighted(cls, A: Floats, y: Floats) -> "Rows":
        return cls(A, y, np.ones(len(y)))

    @classmethod
    def stacked(cls, parts: Sequence["Rows"]) -> "Rows":
        return cls(
            np.concatenate([part.A for part in parts]),
            np.concatenate([part.y for part in parts]),
            np.concatenate([part.weight for part in parts]),
            parts[0].mixed,
        )

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def magnitude(self) -> Floats:
        """Each column's largest absolute value."""
        return np.maximum(self.A.max(axis=0, initial=0.0), -self.A.min(axis=0, initial=0.0))

    @cached_property
    def products(self) -> Floats:
        """A Aᵀ."""
        if self.head is None:
            return self.A @ self.A.T
        tail = self.A[(known := len(self.head)) :] @ self.A.T
        return np.block([[self.head.products, tail[:, :known].T], [tail]])

    def score_error(self, w: Floats) -> float:
        """A bound on the rounding error of any row's score."""
        return rounding(len(w)) * float(self.magnitude @ np.abs(w))

    def weighted_sum(self, multipliers: Floats, enough: Floats | float) -> tuple[Floats, Floats]:
        """``multipliers @ A``, and a bound on its error. Takes care where that exceeds `enough`."""
        total, size = multipliers @ self.A, float(np.abs(multipliers).sum()) * self.magnitude
        error = (len(self) + 8) * EPSILON * size
        for column in np.flatnonzero(error > enough):
            # NumPy adds in pairs, so its error grows with the logarithm of the length.
            terms = self.A[:, column].astype(np.longdouble) * multipliers
            total[column] = terms.sum()
            error[column] = 64 * np.finfo(np.longdouble).eps * np.abs(terms).sum()
        factoring = rounding(len(total)) * size if self.mixed else 0.0
        return total, error + factoring + EPSILON * np.abs(total)

    def gram(self, curvature: Floats) -> Floats:
        """Σ weight · curvature · a aᵀ over the rows."""
        active, gram = np.flatnonzero(curvature), np.zeros((self.A.shape[1],) * 2)
        for at in slices(len(active), self._block_rows):
            scaled = self.A.take(rows := active[at], axis=0)
            scaled *= np.sqrt(self.weight[rows] * curvature[rows])[:, None]
            gram += scaled.T @ scaled
        return gram

    def blocks(self) -> Iterator[slice]:
        """Runs of rows whose copies are small."""
        return slices(len(self), self._block_rows)

    @property
    def _block_rows(self) -> int:
        return max(_BLOCK_CELLS // max(self.A.shape[1], 1), 4 * self.A.shape[1])
