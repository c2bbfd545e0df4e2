"""Read the objective and the coefficients out of a fitted scikit-learn model, or refuse it."""

from typing import Any, NamedTuple, NoReturn

import numpy as np
from sklearn import linear_model, preprocessing
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import LinearSVC
from sklearn.utils.validation import check_is_fitted

from nullproof._certify.estimators import (
    CertainLinearRegression,
    CertainLinearSVC,
    CertainLogisticRegression,
)
from nullproof._certify.linear.model import LinearModel
from nullproof._core.arrays import Floats
from nullproof._core.errors import InputError
from nullproof._core.estimators import FillsHolesOnly

_IMPUTERS = ("SimpleImputer", "KNNImputer", "IterativeImputer")
_SUPPORTED = (
    "It takes LinearRegression, Ridge, LogisticRegression with an L2 penalty and "
    "LinearSVC(loss='hinge'), alone, one against the rest, or after imputers and scalers."
)


class ForeignModel(NamedTuple):
    #: For each binary model: an unfitted estimator with its objective, and its coefficients.
    twins: list[Any]
    lines: list[tuple[Floats, float]]
    #: The model sees X * scale + offset.
    scaling: tuple[Floats, Floats]


def describe(model: Any) -> ForeignModel:
    *steps, last = [step for _, step in model.steps] if type(model) is Pipeline else [model]
    parts = getattr(last, "estimators_", [last]) if type(last) is OneVsRestClassifier else [last]
    try:
        check_is_fitted(last)
    except NotFittedError:
        raise InputError(f"This {type(last).__name__} is not fitted. Fit it first.") from None
    except TypeError:
        _refuse(f"a {type(last).__name__}")
    twins, lines = [], []
    for part in parts:
        twin = _twin(part)
        if is_classifier(last) and not is_classifier(twin):
            _refuse(f"a {type(last).__name__} of {type(part).__name__}, which is no classifier")
        coefs = np.atleast_2d(
            part.coef_.toarray() if hasattr(part.coef_, "toarray") else part.coef_
        )
        intercepts = np.broadcast_to(part.intercept_, len(coefs))
        lines += [(c.astype(np.float64), float(b)) for c, b in zip(coefs, intercepts, strict=True)]
        twins += [twin] * len(coefs)
    scale, offset = _scaling(steps, len(lines[0][0]))
    if getattr(twins[0], "alpha", None) == 0 and twins[0].fit_intercept:
        # Scaling leaves this objective as it is, and its rounding would hide collinear columns.
        lines = [(coef * scale, intercept + float(coef @ offset)) for coef, intercept in lines]
        scale, offset = _scaling([], len(scale))
    return ForeignModel(twins, lines, (scale, offset))


def _refuse(what: str) -> NoReturn:
    raise InputError(f"audit cannot certify {what}. {_SUPPORTED}")


def _require(model: Any, **expected: Any) -> None:
    for name, value in expected.items():
        if getattr(model, name, value) != value:
            _refuse(f"{type(model).__name__} with {name}={getattr(model, name)!r}")


def _twin(model: Any) -> Any:
    # Exact types, since a subclass may minimise something else.
    kind, intercept = type(model), getattr(model, "fit_intercept", True)
    if isinstance(model, LinearModel):
        return kind(getattr(model, model._strength), fit_intercept=intercept)
    if kind in (linear_model.LinearRegression, linear_model.Ridge, linear_model.RidgeCV):
        _require(model, positive=False)
        if len(np.atleast_2d(model.coef_)) > 1:
            _refuse(f"{kind.__name__} with several targets")
        alpha = getattr(model, "alpha_", getattr(model, "alpha", 0.0))
        return CertainLinearRegression(float(np.ravel(alpha)[0]), fit_intercept=intercept)
    if kind is LinearSVC:
        _require(model, loss="hinge", penalty="l2", multi_class="ovr", class_weight=None)
        if model.fit_intercept:
            _require(model, intercept_scaling=1)
        return CertainLinearSVC(model.C, fit_intercept=intercept)
    if kind in (linear_model.LogisticRegression, linear_model.LogisticRegressionCV):
        return CertainLogisticRegression(_logistic_strength(model), fit_intercept=intercept)
    _refuse(kind.__name__)


def _logistic_strength(model: Any) -> float:
    name = type(model).__name__
    _require(model, class_weight=None)
    if len(model.classes_) > 2 or getattr(model, "multi_class", None) == "multinomial":
        _refuse(f"a multinomial {name}; wrap it in OneVsRestClassifier")
    if model.solver == "liblinear" and model.fit_intercept:
        _refuse(f"{name} with solver='liblinear', which penalises the intercept")
    # Older releases name the penalty; newer ones give only l1_ratio and C.
    penalty = getattr(model, "penalty", "deprecated")
    if penalty not in ("l2", "deprecated"):
        _refuse(f"{name} with penalty={penalty!r}")
    ratio = np.ravel(getattr(model, "l1_ratio_", getattr(model, "l1_ratio", 0)))[0]
    if penalty != "l2" and ratio:
        _refuse(f"{name} with l1_ratio={ratio}")
    C = _inverse_penalty(model)
    if np.isinf(C):
        _refuse(f"{name} without a penalty")
    return C


def _inverse_penalty(model: Any) -> float:
    """From release 1.10, scikit-learn has alpha = 1 / C, and C only if the user set it."""
    if type(model) is linear_model.LogisticRegressionCV:
        # Without a refit the model is a mean over folds, which minimises nothing.
        _require(model, refit=True)
        alpha = getattr(model, "alpha_", None)
        C = model.C_ if alpha is None else None
    else:
        alpha, C = getattr(model, "alpha", None), getattr(model, "C", None)
    if C is not None and not isinstance(C, str):
        return float(np.ravel(C)[0])
    return 1 / float(alpha) if alpha else np.inf


def _scaling(steps: list[Any], width: int) -> tuple[Floats, Floats]:
    maps, widths = [], {width}
    for step in steps:
        if step in (None, "passthrough"):
            continue
        if type(step).__name__ in _IMPUTERS and type(step).__module__.startswith("sklearn."):
            _require(step, add_indicator=False)
            if not (isinstance(step.missing_values, float) and np.isnan(step.missing_values)):
                _refuse(f"an imputer with missing_values={step.missing_values!r}")
        elif not isinstance(step, FillsHolesOnly):
            maps.append(_affine(step))
        widths.add(step.n_features_in_)
    if widths != {width}:
        _refuse("a pipeline whose imputer drops an empty column")
    scale, offset = np.ones(width), np.zeros(width)
    for factor, shift in maps:
        scale, offset = scale * factor, offset * factor + shift
    return scale, offset


def _affine(scaler: Any) -> tuple[Any, Any]:
    kind = type(scaler)
    _require(scaler, clip=False)
    if kind is preprocessing.MinMaxScaler:
        return scaler.scale_, scaler.min_
    if kind is preprocessing.StandardScaler:
        centre = scaler.mean_ if scaler.with_mean else 0.0
    elif kind is preprocessing.RobustScaler:
        centre = scaler.center_ if scaler.with_centering else 0.0
    elif kind is preprocessing.MaxAbsScaler:
        centre = 0.0
    else:
        _refuse(f"a pipeline with the step {kind.__name__}")
    factor = 1.0 if scaler.scale_ is None else 1 / scaler.scale_
    return factor, -centre * factor
