"""A small clinic table in a scratch directory, and the command line to run on it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def truth():
    rng, rows = np.random.default_rng(0), 40
    age, ward = rng.uniform(20, 80, rows).round(2), rng.choice(["=A", "b", "007"], rows)
    days = rng.integers(0, 90, rows)
    cost = 30 * age + 400 * (ward == "b") + 2 * days + rng.normal(0, 150, rows)
    return pd.DataFrame(
        {
            "id": [f"{number:05}" for number in range(100, 100 + rows)],
            "age": age,
            "ward": ward,
            "day": (pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")).strftime("%Y-%m-%d"),
            "cost": cost.round(1),
        }
    )


@pytest.fixture
def table(truth, tmp_path, monkeypatch):
    """Row i is on line i + 2 of data.csv. The first has no cost."""
    table = truth.copy()
    for name, rows in {"cost": [0], "age": [1, 5, 6, 7], "ward": [7, 8], "day": [9]}.items():
        table.loc[rows, name] = None
    monkeypatch.chdir(tmp_path)
    table.to_csv("data.csv", index=False)
    return table


@pytest.fixture
def check(run, table):
    def check(*options):
        return run("check", "data.csv", "--target", "cost", "--budget", "10", *options)

    return check


@pytest.fixture
def report(check):
    def report(*options):
        result = check("--json", *options)
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    return report


@pytest.fixture(scope="session")
def first_runs():
    return {}


@pytest.fixture
def report_once(report, first_runs):
    """For a run on the untouched table that many tests start from. Its last option is its file."""

    def report_once(*options):
        if options not in first_runs:
            first_runs[options] = json.dumps(report(*options)), Path(options[-1]).read_bytes()
        text, content = first_runs[options]
        Path(options[-1]).write_bytes(content)
        return json.loads(text)

    return report_once


@pytest.fixture
def files():
    return lambda: {path.name: path.read_bytes() for path in Path().iterdir()}
