import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import array_shapes, arrays

from nullproof import InputError, diagnose


def with_holes(missing, names=None):
    values = np.random.default_rng(0).normal(size=np.shape(missing))
    return pd.DataFrame(np.where(missing, np.nan, values), columns=names)


def test_the_patterns_of_nhanes_give_the_figures_of_mice():
    patterns = [[0, 0, 0, 0], [0, 0, 0, 1], [0, 1, 0, 0], [0, 1, 1, 0], [0, 1, 1, 1]]
    table = with_holes(np.repeat(patterns, [13, 3, 1, 1, 7], axis=0), ["age", "bmi", "hyp", "chl"])
    found = diagnose.patterns(table)
    assert found.table["rows"].tolist() == [13, 7, 3, 1, 1]
    assert found.table["missing"][1] == ["bmi", "hyp", "chl"]
    assert found.columns.loc["bmi", ["influx", "outflux"]].tolist() == pytest.approx(
        [0.164384, 0.111111], abs=1e-6
    )
    assert found.by_row.to_dict() == {0: 13, 1: 4, 2: 1, 3: 7}
    assert "25 rows and 4 columns" in repr(found)


@settings(max_examples=60)
@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=70)))
def test_counts_follow_their_definitions(missing):
    found, seen = diagnose.patterns(with_holes(missing)), ~missing
    assert found.distinct == len({tuple(row) for row in missing})
    assert found.incomplete_rows == missing.any(axis=1).sum()
    influx = missing.T @ seen.sum(axis=1) / max(seen.sum(), 1)
    assert found.columns["influx"].to_numpy() == pytest.approx(influx)
    if missing.any():
        outflux = seen.T @ missing.sum(axis=1) / missing.sum()
        assert found.columns["outflux"].to_numpy() == pytest.approx(outflux)
    sets = [set(np.flatnonzero(column)) for column in missing.T]
    assert found.monotone == all(a <= b or b <= a for a in sets for b in sets)


def test_only_columns_that_fail_together_are_grouped():
    rng = np.random.default_rng(0)
    missing = rng.random((500, 6)) < 0.02
    missing[:, [1, 4]] |= rng.random((500, 1)) < 0.2
    (group,) = diagnose.patterns(with_holes(missing, list("abcdef"))).together.itertuples()
    assert group.columns == ["b", "e"]
    assert 0.75 < group.overlap < 1


def test_blank_text_and_both_kinds_of_polars_hole_count():
    table = pl.DataFrame({"x": [1.0, None, float("nan")], "word": ["a", " ", None]})
    assert diagnose.patterns(table).columns["holes"].tolist() == [2, 2]


def test_sentinels_are_named_but_real_zeros_and_none_are_not():
    rng, rows = np.random.default_rng(0), 300
    coded = rng.random(rows) < 0.1
    table = pd.DataFrame(
        {
            "pressure": np.where(coded, 0, rng.normal(70, 10, rows).round()),
            "children": rng.poisson(3, rows),
            "sensor": np.where(coded, -999, rng.normal(size=rows)),
            "job": np.where(coded, "Unknown", rng.choice(["None", "cook"], rows)),
            "pay": np.where(coded, "pending", rng.integers(900, size=rows).astype(str)),
        }
    )
    result = diagnose.explain(table)
    assert result.conclusion == "no_holes"
    assert result.sentinels[["column", "value"]].values.tolist() == [
        ["pressure", "0"],
        ["sensor", "-999"],
        ["job", "Unknown"],
        ["pay", "pending"],
    ]
    assert set(result.sentinels["cells"]) == {coded.sum()}


def test_skipped_questions_are_found_despite_a_slip_and_other_holes():
    rng, rows = np.random.default_rng(0), 1000
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["packs", "pay", "height"]).assign(
        smokes=rng.choice(["never", "once", "daily"], rows), age=rng.integers(5, 80, rows)
    )
    table.loc[table["smokes"] == "never", "packs"] = np.nan
    table.loc[(table["smokes"] == "never").idxmax(), "packs"] = 1.0
    table.loc[(table["age"] < 18) | (rng.random(rows) < 0.05), "pay"] = np.nan
    table.loc[rng.random(rows) < np.where(table["age"] > 60, 0.8, 0.1), "height"] = np.nan
    assert diagnose.explain(table).skips[["column", "by", "where"]].values.tolist() == [
        ["packs", "smokes", "is 'never'"],
        ["pay", "age", "is at most 17"],
    ]


def test_too_many_columns_are_refused():
    with pytest.raises(InputError, match="10,000 columns"):
        diagnose.patterns(np.zeros((2, 10_001)))
