"""`AutoImputer` beside scikit-learn's imputers and miceforest, on real tables with hidden cells.

Usage: python benchmarks/imputation.py DATA_FOLDER [SEEDS]
"""

import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from tables import read_quietly

import nullproof

PEERS = ["KNN", "ridge", "forest", "miceforest"]
MECHANISMS = ["mcar", "mar", "nmar"]
ROWS = 1000
RATE = 0.2
#: The file, its markers of missing values, numbers that are categories, and columns left out.
TABLES = {
    "Adult": ("adult.data.gz", None, [], ["3", "13"]),
    "Air quality": ("AirQualityUCI.csv", "-200", [], ["Date", "Time", "NMHC(GT)"]),
    "Airfoil": ("airfoil_self_noise.dat", None, [], []),
    "Breast Cancer": ("breast-cancer-wisconsin.data", None, [], ["0"]),
    "California": ("california_housing.csv.gz", None, [], []),
    "Concrete": ("concrete.csv", None, [], []),
    "Letter": ("letter-recognition.data", None, [], ["lettre"]),
    "Pima": ("pima-indians-diabetes.csv", None, [], []),
    "Red wine": ("winequality-red.csv", None, [], []),
    "Water": ("water_potability.csv", None, [], []),
    "Wine": ("wine.csv", None, ["13"], []),
}


def load(folder: Path, name: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Some complete rows, and each column's number of levels. Two values make a category."""
    file, na, categorical, left_out = TABLES[name]
    frame = read_quietly(folder / file, na=na).drop(columns=left_out).dropna()
    frame = frame.sample(min(len(frame), ROWS), random_state=seed)
    levels = np.zeros(frame.shape[1], dtype=int)
    for at, (label, column) in enumerate(list(frame.items())):
        if label in categorical or column.dtype.kind not in "if" or column.nunique() == 2:
            frame[label], levels[at] = pd.factorize(column)[0], column.nunique()
    return frame.to_numpy(dtype=float), levels


def run_peers(X: np.ndarray, levels: np.ndarray) -> dict[str, np.ndarray]:
    script = Path(__file__).with_name("imputation_peers.py")
    with tempfile.TemporaryDirectory() as scratch:
        given, results = Path(scratch, "in.npz"), Path(scratch, "out.npz")
        np.savez(given, X=X, levels=levels)
        subprocess.run(["uv", "run", "--quiet", "--script", script, given, results], check=True)
        return dict(np.load(results))


def measure(folder: Path, name: str, mechanism: str, seed: int) -> list[dict[str, object]]:
    truth, levels = load(folder, name, seed)
    options = {"categorical": np.flatnonzero(levels).tolist(), "random_state": seed}
    holed = nullproof.evaluate.ampute(truth, RATE, mechanism, **options)
    results, imputer = run_peers(holed, levels), nullproof.impute.AutoImputer(**options)
    started = time.process_time()
    results["ours"] = imputer.fit_transform(holed)
    results["ours seconds"] = time.process_time() - started
    numbers, categories = np.isnan(holed) & (levels == 0), np.isnan(holed) & (levels > 0)
    whole, rows = np.all(truth % 1 == 0, axis=0), []
    for method in ["ours", *PEERS]:
        filled = results[method]
        misses = (np.array([filled, np.where(whole, np.rint(filled), filled)]) - truth) / truth.std(
            0
        )
        rmse, rounded = np.sqrt(np.mean(misses[:, numbers] ** 2, axis=1))
        rows.append(
            {"table": name, "mechanism": mechanism, "method": method, "rmse": rmse}
            | {"rounded": rounded, "seconds": float(results[f"{method} seconds"])}
            | {"accuracy": np.mean((filled == truth)[categories]) if categories.any() else np.nan}
        )
    print(name, mechanism, seed, [round(float(row["rmse"]), 3) for row in rows], file=sys.stderr)
    return rows


def main(folder: Path, seeds: int) -> None:
    cases = product(range(seeds), TABLES, MECHANISMS)
    runs = Parallel(2)(delayed(measure)(folder, name, how, seed) for seed, name, how in cases)
    grid = pd.DataFrame([row for rows in runs for row in rows])

    def over_best_peer(figure: str, index: list[str]) -> pd.Series:
        means = grid.pivot_table(figure, index, "method")
        return means["ours"] / means[PEERS].min(axis=1)

    ratios = over_best_peer("rmse", ["table", "mechanism"]).unstack()[MECHANISMS]
    ratios["all"] = over_best_peer("rmse", ["table"])
    rounded = over_best_peer("rounded", ["table", "mechanism"]).unstack()[MECHANISMS]
    rounded["all"] = over_best_peer("rounded", ["table"])
    for title, table in (("as they come", ratios), ("rounded as ours is", rounded)):
        summary = pd.concat([table, table.agg(["mean", "max"])]).round(3)
        print(f"RMSE over the best peer's, with the peers {title}", summary, "", sep="\n")
    for figure, places in (("rmse", 3), ("accuracy", 3), ("seconds", 1)):
        means = grid.pivot_table(figure, "table", "method")[["ours", *PEERS]]
        print(figure, pd.concat([means, means.agg(["mean"])]).round(places), "", sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 3)
