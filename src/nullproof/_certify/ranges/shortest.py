"""Where columns are collinear on every repair, the optimal model that counts is the shortest.

It is v − redundant · shortening · v, for any optimal v. Its score for a row is therefore the
score of any optimal model for the *shortened* row.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr

from nullproof._certify.collinearity import cell_noise, column_norms, leaves_span
from nullproof._core.arrays import Floats, Mask

#: An entry of an inverse this far below the others beside it is rounding.
_NEGLIGIBLE = 1e-13
#: The most that shortening may magnify a row's rounding.
_MOST_MAGNIFIED = 1e4


def shortening_of(null: Floats, coefficients: int) -> tuple[Floats, Floats]:
    """`redundant` and `shortening`, from any basis of the relations. An intercept has no length."""
    if not null.shape[1]:
        return null, null.T
    # Solved for their largest entries, the relations are well conditioned in any units.
    null = null / column_norms(null[:coefficients])
    pivots = qr(null[:coefficients].T, mode="r", pivoting=True)[1][: null.shape[1]]
    inverse = np.linalg.inv(null[pivots])
    # What is zero but for rounding must be 0, or it would tie a column into another's relation.
    inverse[np.abs(inverse) <= _NEGLIGIBLE * column_norms(inverse)] = 0.0
    redundant = null @ inverse
    redundant[np.abs(redundant) <= cell_noise(null) @ np.abs(inverse)] = 0.0
    own, shortening = redundant[:coefficients], np.zeros_like(null.T)
    shortening[:, :coefficients] = np.linalg.solve(own.T @ own, own.T)
    return redundant, shortening


def trusted(redundant: Floats, shortening: Floats, coefficients: int) -> Floats:
    """With true zeros. All zero if it is ill-conditioned: then every optimal model counts."""
    length = column_norms(shortening.T)[:, None]
    shortening = np.where(np.abs(shortening) > _NEGLIGIBLE * length, shortening, 0.0)
    magnified = np.abs(redundant[:coefficients]) @ np.abs(shortening).max(axis=1)
    return shortening if np.all(magnified < _MOST_MAGNIFIED) else np.zeros_like(shortening)


@dataclass(frozen=True)
class NewRows:
    """Rows to score, as given and shortened, each with the rounding in its cells."""

    given: Floats
    given_noise: Floats
    shortened: Floats
    shortened_noise: Floats

    @classmethod
    def of(
        cls, A: Floats, shift: Floats | float, redundant: Floats, shortening: Floats
    ) -> "NewRows":
        off, noise = A @ redundant, cell_noise(A, shift)
        return cls(A, noise, A - off @ shortening, noise + cell_noise(off) @ np.abs(shortening))

    def move_along(self, null: Floats) -> Mask:
        """`null` must span the redundant directions too.

        A row that keeps every relation is judged as given. Shortening would only carry the
        rounding of its large cells into its small ones.
        """
        as_given = leaves_span(self.given, self.given_noise, null)
        return as_given & leaves_span(self.shortened, self.shortened_noise, null)
