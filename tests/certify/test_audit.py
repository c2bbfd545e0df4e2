from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from brute_force import Case, assert_true_certificate, labelled_table
from sklearn import linear_model as lm
from sklearn import preprocessing
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from nullproof import InputError, audit, impute

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def with_strength(model, **spellings):
    """By the first name that this release of scikit-learn has."""
    name = next(name for name in spellings if name in model.get_params())
    return model.set_params(**{name: spellings[name]})


MODELS = [
    ("squared", 0.0, lm.LinearRegression()),
    ("squared", 4.0, lm.Ridge(4.0, fit_intercept=False)),
    ("squared", 2.0, lm.RidgeCV([2.0])),
    ("logistic", 0.5, lm.LogisticRegression(C=0.5)),
    ("logistic", 1.0, lm.LogisticRegression()),
    ("logistic", 0.25, with_strength(lm.LogisticRegression(), alpha=4.0, C=0.25)),
    ("logistic", 0.25, with_strength(lm.LogisticRegressionCV(cv=2), alphas=[4.0], Cs=[0.25])),
    ("hinge", 0.5, LinearSVC(C=0.5, loss="hinge", max_iter=10**5)),
]


def filled(X):
    return SimpleImputer().fit_transform(X)


@pytest.mark.parametrize(("kind", "strength", "model"), MODELS)
def test_the_certificate_is_about_the_given_model(kind, strength, model):
    X, y = labelled_table(rows=300, holes=2)
    model = clone(model).fit(filled(X), y)
    case = Case(kind, X, y, strength, model.fit_intercept)
    for factor, verdict in [(1.0, "approximately_certain"), (0.2, "refuted")]:
        model.coef_ = factor * model.coef_
        certificate = audit(model, X, y, tolerance=0.05)
        assert certificate.verdict == verdict
        assert_true_certificate(case, SimpleNamespace(**vars(model), certificate_=certificate))


def test_many_holes_refute_a_mean_imputed_model():
    X, y = labelled_table(holes=30)
    certificate = audit(lm.LinearRegression().fit(filled(X), y), X, y)
    assert certificate.verdict == "refuted"
    assert certificate.regret_lower > certificate.threshold


@pytest.mark.parametrize(
    "scaler", ["StandardScaler", "MinMaxScaler", "RobustScaler", "MaxAbsScaler"]
)
def test_a_pipeline_is_audited_in_the_units_of_its_input(scaler):
    X, y = labelled_table(holes=3)
    X = X * [1, 100, 0.01] + 7
    pipeline = make_pipeline(SimpleImputer(), getattr(preprocessing, scaler)(), lm.Ridge()).fit(
        X, y
    )
    certificate = audit(pipeline, X, y, refine=True, budget=60)
    X[np.isnan(X)] = certificate.witnesses[0]
    scaled, ridge = pipeline[:-1].transform(X), pipeline[-1]
    case = Case("squared", scaled, y, 1.0)
    assert case.regret(case.weights(ridge), []) == pytest.approx(certificate.regret_lower)


@pytest.mark.parametrize("imputer", ["SimpleImputer", "KNNImputer", "EMImputer", "ChainedImputer"])
def test_a_pipeline_may_use_our_own_imputers(imputer):
    X, y = labelled_table(holes=2)
    pipeline = make_pipeline(getattr(impute, imputer)(), lm.Ridge()).fit(X, y)
    certificate = audit(pipeline, X, y, tolerance=0.2)
    assert certificate.certified
    fitted = SimpleNamespace(**vars(pipeline[-1]), certificate_=certificate)
    assert_true_certificate(Case("squared", X, y, 1.0), fitted)


def test_a_step_is_not_trusted_for_its_name():
    doubling = type("SimpleImputer", (preprocessing.FunctionTransformer,), {})
    X, y = labelled_table()
    with pytest.raises(InputError, match="the step SimpleImputer"):
        audit(make_pipeline(doubling(lambda X: 2 * X), lm.Ridge()).fit(X, y), X, y)


def test_one_against_the_rest_gives_the_weakest_class():
    X, _ = labelled_table(rows=200, holes=1)
    y = np.digitize(filled(X)[:, 0], [0.5, 1.5])
    model = OneVsRestClassifier(lm.LogisticRegression()).fit(filled(X), y)
    assert audit(model, X, y, tolerance=0.2).certified
    model.estimators_[2].coef_ *= -1
    assert audit(model, X, y, tolerance=0.2).verdict == "refuted"
    with pytest.raises(InputError, match="multinomial"):
        audit(lm.LogisticRegression().fit(filled(X), y), X, y)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("model", "name"),
    [
        (lm.Lasso(), "Lasso"),
        (lm.SGDClassifier(), "SGDClassifier"),
        (lm.RidgeClassifier(), "RidgeClassifier"),
        (OneVsRestClassifier(lm.Ridge()), "no classifier"),
        (DecisionTreeClassifier(), "DecisionTreeClassifier"),
        (SVC(kernel="linear"), "SVC"),
        (LinearSVC(), "loss='squared_hinge'"),
        (LinearSVC(loss="hinge", intercept_scaling=5), "intercept_scaling=5"),
        (lm.LinearRegression(positive=True), "positive=True"),
        (lm.LogisticRegression(class_weight="balanced"), "class_weight"),
        (lm.LogisticRegression(solver="liblinear"), "liblinear"),
        (lm.LogisticRegression(C=np.inf), "without a penalty"),
        (with_strength(lm.LogisticRegression(), alpha=0.0, C=np.inf), "without a penalty"),
        (lm.LogisticRegressionCV(cv=2, refit=False), "LogisticRegressionCV with refit=False"),
        (lm.LogisticRegression(solver="saga", l1_ratio=1.0), "l1_ratio"),
        (make_pipeline(preprocessing.PolynomialFeatures(), lm.Ridge()), "PolynomialFeatures"),
        (make_pipeline(SimpleImputer(add_indicator=True), lm.Ridge()), "add_indicator"),
    ],
)
def test_other_objectives_are_refused_by_name(model, name):
    X, y = labelled_table(holes=2)
    with pytest.raises(InputError, match=f"cannot certify .*{name}"):
        audit(model.fit(filled(X), y), X, y)


def test_other_data_is_refused():
    X, y = labelled_table()
    frame = pd.DataFrame(X, columns=list("abc"))
    model = lm.LogisticRegression().fit(frame, y)
    for data, labels, message in [
        (X[:, :2], y, "3 coefficients"),
        (frame[list("cba")], y, "in that order"),
        (frame, y + 5, "classes are"),
    ]:
        with pytest.raises(InputError, match=message):
            audit(model, data, labels)
    with pytest.raises(InputError, match="not fitted"):
        audit(lm.Ridge(), X, y)


def test_scaling_does_not_hide_a_total_of_other_columns():
    rng = np.random.default_rng(0)
    parts = 1e6 + rng.standard_normal((30, 2))
    X, y = np.column_stack([parts, parts.sum(axis=1)]), parts[:, 0] + rng.standard_normal(30)
    pipeline = make_pipeline(preprocessing.StandardScaler(), lm.LinearRegression()).fit(X, y)
    assert audit(pipeline, X, y, tolerance=1e-4).certified


def test_bounds_may_name_columns():
    X, y = labelled_table(holes=3)
    frame = pd.DataFrame(X, columns=list("abc"))
    pipeline = make_pipeline(SimpleImputer(), preprocessing.StandardScaler(), lm.Ridge())
    certificate = audit(pipeline.fit(frame, y), frame, y, bounds=dict.fromkeys("abc", (-9, 9)))
    assert np.array_equal(certificate.bounds, [[-9] * 3, [9] * 3])


@pytest.mark.filterwarnings("ignore")
def test_a_pipeline_that_drops_a_column_is_refused():
    X, y = labelled_table()
    X[:, 1] = np.nan
    pipeline = make_pipeline(preprocessing.StandardScaler(), SimpleImputer(), lm.Ridge()).fit(X, y)
    with pytest.raises(InputError, match="drops an empty column"):
        audit(pipeline, X, y)
