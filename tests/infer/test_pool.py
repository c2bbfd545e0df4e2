import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf

from nullproof import InputError, infer

ESTIMATES, VARIANCES = [1.1, 0.9, 1.3, 1.0, 1.2], [0.04, 0.05, 0.045, 0.05, 0.04]


@pytest.mark.parametrize(
    ("df_complete", "df", "fmi"), [(47, 12.997388, 0.475012), (np.inf, 25, 0.442857)]
)
def test_it_gives_the_figures_of_r_mice(df_complete, df, fmi):
    pooled = infer.pool(ESTIMATES, VARIANCES, df_complete=df_complete)
    figures = pooled.estimate, pooled.variance, pooled.df, pooled.fmi
    assert figures == pytest.approx((1.1, 0.075, df, fmi), abs=1e-6)


@pytest.mark.parametrize(
    ("df_complete", "df_error", "p"),
    [(47, 10.02442393, 0.002866823), (None, 18.20150743, 7.036752e-4)],
)
def test_the_joint_test_gives_the_figures_of_r_mitml(df_complete, df_error, p):
    estimates = np.transpose([ESTIMATES, [-0.3, -0.1, -0.4, -0.35, -0.2]])
    pooled = infer.pool(estimates, [[[0.04, 0.01], [0.01, 0.03]]] * 5, df_complete)
    assert pooled.wald_test([0, 1]) == pytest.approx((11.10575504, 2, df_error, p))


def test_it_is_stable_at_the_limits():
    same = infer.pool([0.1] * 3, [4.0] * 3)
    assert (same.variance, same.df, same.fmi) == (4, np.inf, 0)
    assert same.table.ci_high[0] == pytest.approx(0.1 + 2 * 1.959964)
    assert infer.pool([2, 2], [1, 1], df_complete=47).df == pytest.approx(47 * 48 / 50)
    for variance in (0, 1e-30):
        unknown = infer.pool([1, 2, 3], [variance] * 3, df_complete=10)
        assert (unknown.df, unknown.fmi) == (1, 1)
    assert infer.pool([5, 5], [0, 0]).table.notna().all(axis=None)
    assert infer.pool(ESTIMATES, VARIANCES, df_complete=1e300).df == pytest.approx(25)


def test_fitted_results_are_matched_by_term(holed):
    tables = infer.multiple_impute(holed, 4)
    fits = [smf.ols("y ~ x + z", table).fit() for table in tables]
    plain = infer.pool([f.params.x for f in fits], [f.bse.x**2 for f in fits], df_complete=237)
    fits[1] = smf.ols("y ~ z + x", tables[1]).fit()
    row = infer.pool(fits).table.loc["x"]
    assert (row.estimate, row.df, row.fmi) == pytest.approx((plain.estimate, plain.df, plain.fmi))
    with pytest.raises(InputError, match="differ in the terms 'z'"):
        infer.pool([fits[0], smf.ols("y ~ x", tables[0]).fit()])


def test_more_missing_information_asks_for_more_tables():
    assert infer.pool(ESTIMATES, VARIANCES).tables_needed in (33, 34)
    assert infer.pool(ESTIMATES, [1.0] * 5).tables_needed == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1], [1]), "two tables"),
        (([1, 2],), "variances too"),
        (([1, 2], [1, 1, 1]), "shape"),
        (([1, np.nan], [1, 1]), "position 1"),
        (([1, 2], [-1, 1]), "position 0"),
        (([1, 2], [1, 1], 0), "df_complete"),
        (([[1, 2], [1]], [1, 1]), "same number"),
    ],
)
def test_bad_figures_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        infer.pool(*arguments)


def test_a_joint_test_needs_covariances():
    frame = pd.DataFrame({"a": ESTIMATES, "b": VARIANCES})
    with pytest.raises(InputError, match="covariance matrix"):
        infer.pool(frame, frame).wald_test(["a", "b"])


def test_a_row_of_any_frame_is_a_table():
    figures = {"a": ESTIMATES, "b": VARIANCES}
    for frame in (pd.DataFrame(figures), pl.DataFrame(figures)):
        assert infer.pool(frame, frame).table.estimate.to_dict() == pytest.approx(
            {"a": 1.1, "b": 0.045}
        )
    assert infer.pool({1: 5.0, 2: 6.0}, {1: 0.1, 2: 0.1}).estimate == 5.5


def _clustered(table):
    return {"cov_type": "cluster", "cov_kwds": {"groups": table.site}}


@pytest.mark.parametrize(
    ("fit", "df"),
    [
        (lambda t: smf.ols("y ~ x", t).fit(**_clustered(t)), 5),
        (lambda t: smf.ols("y ~ x", t).fit().get_robustcov_results("cluster", groups=t.site), 5),
        (lambda t: smf.glm("y ~ x", t).fit(**_clustered(t)), 5),
        (lambda t: smf.logit("cured ~ x", t).fit(disp=0, **_clustered(t)), 5),
        (lambda t: smf.gee("y ~ x", "site", t).fit(), 5),
        (lambda t: smf.gee("y ~ x", "site", t).fit(cov_type="naive"), np.inf),
        (lambda t: smf.phreg("cost ~ x + z", t).fit(groups=t.site), 5),
        (lambda t: smf.phreg("cost ~ x + z", t).fit(), np.inf),
    ],
)
def test_fits_keep_their_names_and_count_their_clusters(clinic, fit, df):
    table = clinic.assign(site=clinic.index % 6)
    pooled = infer.pool([fit(table.drop(row)) for row in range(3)])
    assert pooled.df_complete == df
    assert (pooled.table.df <= df).all()
    assert pooled.wald_test("x").df_error <= df
    assert pooled.table.estimate["x"] == pytest.approx(
        np.asarray(fit(table).params)[pooled.terms.index("x")], abs=0.05
    )
