"""What a kernel certificate costs beside one SVC fit, and what it proves.

Usage: python benchmarks/kernel_cost.py DATA_FOLDER [cost|tables|limit]

The folder holds TUANDROMD.csv.gz, breast-cancer-wisconsin.data and water_potability.csv.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from sklearn.svm import SVC
from tables import arc_cosine
from threadpoolctl import threadpool_limits

from nullproof import CertainSVC

SEEDS = (0, 1, 2)
KERNELS = ("rbf", "poly", "arccos")
PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return min(times)


def with_holes(X: np.ndarray, y: np.ndarray, seed: int, twin: SVC | None) -> np.ndarray:
    """One random cell hidden in 1% of the rows. With `twin`, only cells that it finds harmless.

    Holes anywhere nearly always reach a support vector, and then no model is certain.
    """
    rng, holed = np.random.default_rng(seed), X.copy()
    rows, columns = rng.permutation(len(X)), rng.integers(X.shape[1], size=len(X))
    if twin is not None:
        harmless = np.ones(len(X), dtype=bool)
        for value in (0.0, 1.0):
            trial = X[rows]
            trial[np.arange(len(X)), columns] = value
            harmless &= y[rows] * twin.decision_function(trial) > 1.01
        rows, columns = rows[harmless], columns[harmless]
    holed[rows[: len(X) // 100], columns[: len(X) // 100]] = np.nan
    return holed


def describe(model: CertainSVC) -> str:
    c = model.certificate_
    losses = c.regret_upper, c.regret_lower, c.unavoidable_regret
    shares = " | ".join(f"{float(f'{100 * loss / c.baseline_loss:.2g}'):g}%" for loss in losses)
    return f"{c.verdict} | {shares}"


def cost(folder: Path) -> None:
    table = pd.read_csv(folder / "TUANDROMD.csv.gz").dropna()
    X, y = table.drop(columns="Label").to_numpy(float), np.where(table.Label == "malware", 1, -1)
    print("| Kernel | Holes | Seed | Verdict | Upper | Attained | Unavoidable | Seconds | × SVC |")
    for kernel in KERNELS:
        twin = SVC(kernel=arc_cosine if kernel == "arccos" else kernel)
        twin_time = seconds(partial(twin.fit, X, y), repeats=3)
        print(f"| {kernel} | SVC on the complete table | | | | | | {twin_time:.2f} | 1 |")
        for name, judge in (("harmless", twin), ("anywhere", None)):
            for seed in SEEDS:
                model = CertainSVC(kernel=kernel)
                time = seconds(partial(model.fit, with_holes(X, y, seed, judge), y), repeats=3)
                figures = f"{describe(model)} | {time:.2f} | {time / twin_time:.1f}"
                print(f"| {kernel} | {name} | {seed} | {figures} |", flush=True)


def real_tables(folder: Path) -> Iterator[tuple[str, pd.DataFrame, pd.Series]]:
    cancer = pd.read_csv(folder / "breast-cancer-wisconsin.data", header=None, na_values="?")
    yield "Breast Cancer", cancer.iloc[:, 1:10], cancer[10]
    penguins = pd.read_csv(PENGUINS)
    yield "Penguins", penguins.iloc[:, 2:6], penguins.species
    water = pd.read_csv(folder / "water_potability.csv")
    yield "Water Potability", water.drop(columns="Potability"), water.Potability


def tables(folder: Path) -> None:
    print("| Table | Kernel | Verdict | Upper | Attained | Unavoidable | Seconds |")
    for name, X, y in real_tables(folder):
        for kernel in KERNELS:
            model = CertainSVC(kernel=kernel)
            time = seconds(partial(model.fit, (X - X.mean()) / X.std(), y))
            print(f"| {name} | {kernel} | {describe(model)} | {time:.1f} |", flush=True)


def limit(_: Path) -> None:
    """A synthetic table of the largest size that is accepted."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((7850, 10))
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.standard_normal(len(X)) / 2 > 0
    X[:150, 0] = np.nan
    for kernel in KERNELS:
        model = CertainSVC(kernel=kernel)
        time = seconds(partial(model.fit, X, y))
        print(f"| 7,850 rows | {kernel} | {describe(model)} | {time:.0f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("part", nargs="?", choices=["cost", "tables", "limit"])
    arguments = parser.parse_args()
    with threadpool_limits(1):
        for part in (cost, tables, limit):
            if arguments.part in (None, part.__name__):
                part(arguments.folder)
