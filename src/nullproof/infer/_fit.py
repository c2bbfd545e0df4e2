"""Linear, logistic and Poisson regression on a table with no holes."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from nullproof._core.arrays import Floats
from nullproof._core.errors import InputError
from nullproof._stats.newton import generalised, maximise, mean_of
from nullproof.infer._formula.model import Model

_COLLINEAR = 1e-9
#: A direction with less information than this, beside a row's typical 1, has run off to infinity.
_UNINFORMED = 1e-7


class Fit(NamedTuple):
    weights: Floats
    covariance: Floats
    #: The degrees of freedom of its tests: infinite for the normal curve.
    df: float
    #: Pearson's statistic over its degrees of freedom.
    dispersion: float = 1.0


def fit(model: Model, X: Floats, robust: bool) -> Fit:
    """`robust` gives sandwich errors (HC1)."""
    (A, offset), y, family = model.design(X.T, len(X)), model.y(X.T), model.family
    Q, back = _orthonormal(A, model.names)
    df = len(A) - A.shape[1]
    if family == "linear":
        weights, information = Q.T @ (y - offset), np.eye(Q.shape[1])
    else:
        weights, information = _likeliest(Q, y, offset, model, back)
    mean, inverse = mean_of(Q @ weights + offset, family), np.linalg.inv(information)
    variance = np.maximum(mean, 1e-300) if family == "poisson" else 1.0
    dispersion = float(np.sum((y - mean) ** 2 / variance) / df)
    if robust:
        pulls = Q * (y - mean)[:, None] @ inverse
        inverse = pulls.T @ pulls * len(A) / df
    elif family == "linear":
        inverse = inverse * dispersion
    return Fit(
        back @ weights, back @ inverse @ back.T, df if family == "linear" else np.inf, dispersion
    )


def _orthonormal(A: Floats, names: list[str]) -> tuple[Floats, Floats]:
    """A basis of the columns, and the map from its weights to theirs."""
    if len(A) <= A.shape[1]:
        raise InputError(
            f"{len(A):,} rows are too few for {A.shape[1]} coefficients. Remove terms."
        )
    if not np.isfinite(A).all():
        name = names[np.isfinite(A).all(axis=0).argmin()]
        raise InputError(f"The term {name!r} is infinite or undefined in some rows.")
    sizes = np.maximum(np.abs(A).max(axis=0), 1e-300)
    Q, R = np.linalg.qr(A / sizes)
    if (repeats := np.abs(np.diag(R)) <= _COLLINEAR * np.linalg.norm(R, axis=0)).any():
        raise InputError(
            f"The term {names[repeats.argmax()]!r} is constant or repeats earlier terms, so it has "
            "no coefficient of its own. Remove it, or merge rare levels."
        )
    return Q, solve_triangular(R, np.eye(len(R))) / sizes[:, None]


def _likeliest(
    Q: Floats, y: Floats, offset: Floats | float, model: Model, back: Floats
) -> tuple[Floats, Floats]:
    is_count = model.family == "poisson"
    start = Q.T @ ((np.log(y + 0.5) if is_count else np.zeros(len(y))) - offset)
    likelihood = generalised(Q, y, model.family, offset)
    weights, information = maximise(likelihood, start, np.full(len(start), 1e-15), 1e-10)
    values, vectors = np.linalg.eigh(information)
    if values[0] < _UNINFORMED * min(y.mean() + 1e-3, 1.0):
        # In units of each coefficient's usual error, the runaway direction points at the culprit.
        reach = np.abs(back @ vectors[:, 0]) / np.linalg.norm(back, axis=1)
        reach[[name == "Intercept" for name in model.names]] *= 0.01
        raise InputError(
            f"The term {model.names[reach.argmax()]!r} predicts the outcome perfectly in some "
            "rows, so its coefficient is infinite. Remove it, or merge rare levels."
        )
    return weights, information
