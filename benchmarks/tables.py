"""The public tables that the benchmarks use, standardised, and what else they share."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import nullproof

Floats = NDArray[np.float64]


def read_quietly(path: Path, **options) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore", category=nullproof.DataWarning):
        return nullproof.read_table(path, **options)


@dataclass(frozen=True)
class Table:
    name: str
    file: str
    target: str
    classifies: bool
    ignore: tuple[str, ...] = ()

    def load(self, folder: Path) -> tuple[Floats, Floats]:
        """The complete rows. Classes become the commonest against the rest."""
        frame = read_quietly(folder / self.file).drop(columns=list(self.ignore)).dropna()
        y = frame.pop(self.target).to_numpy(dtype=float)
        if self.classifies:
            labels, counts = np.unique(y, return_counts=True)
            y = np.where(y == labels[counts.argmax()], -1.0, 1.0)
        X = frame.to_numpy(dtype=float)
        return (X - X.mean(axis=0)) / X.std(axis=0), y


TABLES = [
    Table("Airfoil", "airfoil_self_noise.dat", "5", False),
    Table("Concrete", "concrete.csv", "strength", False),
    Table("Red wine", "winequality-red.csv", "11", False),
    Table("White wine", "winequality-white.csv", "11", False),
    Table(
        "California", "california_housing.csv.gz", "median_house_value", False, ("ocean_proximity",)
    ),
    Table("Breast Cancer", "breast-cancer-wisconsin.data", "10", True, ("0",)),
    Table("Pima", "pima-indians-diabetes.csv", "8", True),
    Table("Water", "water_potability.csv", "Potability", True),
    Table("Thyroid", "ann-train.data", "21", True),
    Table("Spambase", "spambase.data", "57", True),
]


def estimators(table: Table) -> dict[str, type]:
    if table.classifies:
        return {
            "logistic": nullproof.CertainLogisticRegression,
            "hinge": nullproof.CertainLinearSVC,
        }
    return {"least squares": nullproof.CertainLinearRegression}


def with_holes(X: Floats, share: float, seed: int) -> Floats:
    """Hide one random cell in each of a random share of the rows."""
    rng = np.random.default_rng(seed)
    rows = rng.choice(len(X), max(1, round(share * len(X))), replace=False)
    holed = X.copy()
    holed[rows, rng.integers(X.shape[1], size=len(rows))] = np.nan
    return holed


def arc_cosine(A: Floats, B: Floats) -> Floats:
    A, B = (M / np.linalg.norm(M, axis=1, keepdims=True).clip(1e-300) for M in (A, B))
    return 1 - np.arccos((A @ B.T).clip(-1, 1)) / np.pi


def markdown(table: pd.DataFrame) -> str:
    lines = [table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)
