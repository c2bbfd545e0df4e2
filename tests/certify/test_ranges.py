import numpy as np
import pytest
from brute_force import KINDS, Case, labelled_table, random_case, seeded
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_iris
from sklearn.linear_model import LinearRegression

from nullproof import CertainLinearRegression, CertainLogisticRegression

each_loss = pytest.mark.parametrize("kind", KINDS)


def optimal_models(case, points=4):
    """A row for each repair on the grid: coefficients, then the intercept if there is one."""
    designs = [case.design(repair) for repair in case.repairs(points)]
    if case.kind != "squared" or case.strength > 0:
        return np.array([case.optimum([A]) for A in designs])
    # Of several optimal models, the one that counts is scikit-learn's.
    twin = LinearRegression(fit_intercept=case.intercept)
    return np.array([case.weights(twin.fit(A[:, : case.X.shape[1]], case.y)) for A in designs])


def assert_within(values, bounds):
    slack = 1e-5 * (1 + np.abs(values))
    assert np.all(bounds[0] <= values + slack)
    assert np.all(values - slack <= bounds[1])


@each_loss
@seeded(35)
@given(seed=st.integers(0, 10**6))
def test_ranges_hold_every_repairs_optimal_model(kind, seed):
    case = random_case(kind, seed)
    model = case.fit(budget=8)
    models, width = np.vstack([optimal_models(case), case.weights(model)]), case.X.shape[1]
    assert_within(models[:, :width], [np.ravel(end) for end in model.coef_range_])
    assert_within(models[:, width:].sum(axis=1), model.intercept_range_)
    # The training rows as new rows, with their holes now over the observed range.
    observed = Case(kind, case.X, case.y, 0.0, case.intercept, groups=case.groups)
    ranges = model.predict_range(case.X)
    for repair in observed.repairs(2):
        assert_within(models @ observed.design(repair).T, ranges)


@pytest.mark.parametrize("alpha", [0.0, 5.0])
@pytest.mark.parametrize("cells", [[(0, 0), (1, 1), (2, 0)], [(0, 0), (0, 1)]])
def test_least_squares_ranges_are_sharp(alpha, cells):
    X, y = labelled_table(rows=150)
    X[tuple(np.transpose(cells))] = np.nan
    case = Case("squared", X, y, alpha)
    scores = optimal_models(case, 9) @ case.design(np.zeros(len(cells)))[3:].T
    low, high = case.fit().predict_range(X[3:])
    assert_within(scores, (low, high))
    assert np.median((high - low) / np.ptp(scores, axis=0)) < 1.5


def test_unbounded_holes_leave_finite_ranges_where_the_complete_rows_decide():
    X, y = labelled_table(holes=2)
    X = np.column_stack([X, np.arange(80) == 0])
    model = CertainLinearRegression(bounds="unbounded").fit(X, y)
    case = Case("squared", X, y, 0.0, low=np.full(X.shape, -50), high=np.full(X.shape, 50))
    ranges = model.predict_range(X[2:])
    assert np.isfinite(ranges).all()
    assert_within(optimal_models(case, 41) @ case.design([0, 0])[2:].T, ranges)
    assert [end[3] for end in model.coef_range_] == [-np.inf, np.inf]
    assert np.isinf(model.predict_range(X[1:2])).all()


@each_loss
def test_without_holes_a_range_is_the_prediction(kind):
    X, y = labelled_table()
    model = Case(kind, X, y, 1.0).fit()
    scores = getattr(model, "decision_function", model.predict)(X)
    for end in model.predict_range(X):
        assert end == pytest.approx(scores, abs=1e-3)


def test_the_free_intercept_is_bounded_when_the_complete_rows_hold_one_class():
    X = np.array([[0.0], [1], [2], [3], [np.nan]])
    case = Case("logistic", X, np.array([-1.0, -1, -1, -1, 1]), 1.0)
    ranges = case.fit().intercept_range_
    assert np.isfinite(ranges).all()
    assert_within(optimal_models(case, 20)[:, 1], ranges)


@pytest.mark.parametrize("kind", ["logistic", "hinge"])
def test_a_certain_label_is_the_same_on_every_repair(kind):
    X, y = labelled_table(rows=200, holes=2)
    case = Case(kind, X, y, 0.1)
    model = case.fit()
    labels = np.sign(optimal_models(case) @ case.design([0, 0])[2:].T)
    certain = model.predict_is_certain(X[2:])
    assert np.all(labels[:, certain] == model.predict(X[2:])[certain])
    assert 0.3 < certain.mean() < 1


def test_certain_labels_among_several_classes():
    X, y = load_iris(return_X_y=True)
    holed = X.copy()
    holed[[60, 120], 3] = np.nan
    model = CertainLogisticRegression(budget=40).fit(holed, y)
    certain = model.predict_is_certain(X)
    assert certain[:50].all()
    assert not certain.all()
    for value in (0.1, 2.5):
        refit = CertainLogisticRegression().fit(np.nan_to_num(holed, nan=value), y)
        assert np.array_equal(refit.predict(X)[certain], model.predict(X)[certain])


def test_ranges_follow_the_last_fit_and_not_later_edits_of_the_data():
    X, y = labelled_table(holes=3)
    expected = CertainLinearRegression().fit(X, y).coef_range_
    model = CertainLinearRegression().fit(X, -y)
    assert not np.allclose(model.coef_range_, expected)
    model.fit(X, y)
    X[:], y[:] = 0.0, 0.0
    assert np.array_equal(model.coef_range_, expected)


@pytest.mark.parametrize("unit", [1e-13, 1.0, 1e13])
def test_a_coefficient_that_the_complete_rows_leave_open_is_open_in_any_unit(unit):
    X, y = labelled_table(holes=2)
    X = np.column_stack([X, unit * (np.arange(80) == 0)])
    low, high = CertainLinearRegression(bounds="unbounded").fit(X, y).coef_range_
    assert (low[3], high[3]) == (-np.inf, np.inf)
    assert np.isfinite([low[:3], high[:3]]).all()


@pytest.mark.parametrize("seed", range(5))
def test_the_levels_of_several_categories_have_finite_ranges(seed):
    rng, (X, y) = np.random.default_rng(seed), labelled_table(holes=2)
    levels = [np.eye(count)[rng.integers(count, size=len(y))] for count in (3, 2, 4)]
    model = CertainLinearRegression(budget=1).fit(np.hstack([*levels, X]), y)
    assert np.isfinite(model.coef_range_).all()
