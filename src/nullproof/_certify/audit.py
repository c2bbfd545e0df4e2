"""A certificate for a scikit-learn linear model that was trained elsewhere."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from nullproof._certify.base_estimator import repeatable
from nullproof._certify.bounds import BoundedTable
from nullproof._certify.certificate import Certificate, weakest
from nullproof._certify.foreign import ForeignModel, describe
from nullproof._certify.search import Search
from nullproof._core.arrays import Floats
from nullproof._core.errors import InputError


def audit(
    model: Any,
    X: Any,
    y: Any,
    *,
    bounds: Any = "observed",
    low: Any = None,
    high: Any = None,
    one_hot_groups: Any = None,
    tolerance: float = 0.01,
    absolute_tolerance: float | None = None,
    budget: int | None = None,
    refine: bool = False,
    random_state: Any = 0,
) -> Certificate:
    """Could another filling of the holes have given a much better model than this one?

    Parameters
    ----------
    model
        A fitted ``LinearRegression``, ``Ridge``, ``RidgeCV``, ``LogisticRegression``,
        ``LogisticRegressionCV`` or ``LinearSVC(loss="hinge")``; a ``OneVsRestClassifier`` of them;
        or a pipeline that ends in one, after scikit-learn's or nullproof's imputers and column
        scalers. It is not changed.
    X, y
        The training data before its holes were filled, without sample weights.

    The other parameters are those of :class:`CertainLinearRegression` and its ``fit``.

    Returns
    -------
    Certificate
        ``certain``, ``approximately_certain``, ``undecided``, or ``refuted`` if a witness puts this
        model over the tolerance. With several classes, the weakest class's.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> X, y = np.array([[1.0], [2.0], [3.0], [4.0], [np.nan]]), [1.1, 1.9, 3.2, 3.9, 2.5]
    >>> model = LinearRegression().fit(np.nan_to_num(X, nan=2.5), y)
    >>> audit(model, X, y).verdict
    'refuted'
    """
    foreign = describe(model)
    twin = foreign.twins[0].set_params(
        bounds=bounds,
        one_hot_groups=one_hot_groups,
        tolerance=tolerance,
        absolute_tolerance=absolute_tolerance,
        budget=budget,
        refine=refine,
        random_state=random_state,
    )
    table = twin._task(X, y, low, high).table
    _require_same_data(model, foreign, twin)
    scaled_X, scaled_low, scaled_high = _scaled(table, foreign)
    certificates = []
    with repeatable():
        for index, (own, line) in enumerate(zip(foreign.twins, foreign.lines, strict=True)):
            judge = clone(own).set_params(**_shared(twin, table))
            task = judge._task(scaled_X, y, scaled_low, scaled_high)
            search = Search(task.build(task.table, task.targets[index]), task.settings)
            certificates.append(search.judge("given", judge._objective.weights(*line)).certificate)
    return _unscaled(weakest(certificates), table, foreign)


def _shared(twin: Any, table: BoundedTable) -> dict[str, Any]:
    names = ("tolerance", "absolute_tolerance", "budget", "refine", "random_state")
    # The user's bounds arrive cell by cell, in the model's units.
    own = {"bounds": "observed", "one_hot_groups": [group.tolist() for group in table.rules.groups]}
    return {name: getattr(twin, name) for name in names} | own


def _require_same_data(model: Any, foreign: ForeignModel, twin: Any) -> None:
    width = len(foreign.lines[0][0])
    if width != twin.n_features_in_:
        raise InputError(
            f"The model has {width} coefficients, but X has {twin.n_features_in_} columns. "
            "Pass the columns that it was trained on."
        )
    trained, given = (list(getattr(fitted, "feature_names_in_", [])) for fitted in (model, twin))
    if trained and given and trained != given:
        raise InputError(
            f"The model was trained on the columns {trained}. Pass those, in that order."
        )
    if is_classifier(twin) and not np.array_equal(model.classes_, twin.classes_):
        raise InputError(
            f"The model's classes are {model.classes_.tolist()}, but y has "
            f"{twin.classes_.tolist()}. Pass the labels that it was trained on."
        )


def _scaled(table: BoundedTable, foreign: ForeignModel) -> tuple[Floats, Floats, Floats]:
    """The table and each cell's bounds as the model sees them."""
    scale, offset = foreign.scaling
    for group in table.rules.groups:
        if np.any(scale[group] != 1) or np.any(offset[group] != 0):
            raise InputError("The pipeline rescales one-hot columns. Leave one_hot_groups out.")
    low, high = table.X.copy(), table.X.copy()
    low[np.isnan(table.X)], high[np.isnan(table.X)] = table.cell_bounds()
    return table.X * scale + offset, low * scale + offset, high * scale + offset


def _unscaled(certificate: Certificate, table: BoundedTable, foreign: ForeignModel) -> Certificate:
    columns = np.nonzero(np.isnan(table.X))[1]
    scale, offset = (part[columns] for part in foreign.scaling)
    bounds = table.cell_bounds()
    witnesses = tuple(((w - offset) / scale).clip(*bounds) for w in certificate.witnesses)
    return replace(certificate, bounds=bounds, witnesses=witnesses)
