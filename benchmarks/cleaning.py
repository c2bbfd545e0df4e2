"""Rows cleaned until certified: our order, ActiveClean's and a random one, with a true oracle.

Usage: python benchmarks/cleaning.py DATA_FOLDER [SEEDS]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from active_clean import batches
from sklearn.base import clone, is_classifier
from tables import TABLES, Floats, estimators, with_holes

SHARES = (0.05, 0.2)
NAMES = ("Airfoil", "Concrete", "Red wine", "White wine", "Breast Cancer", "Pima", "Water")
BUDGET = 150


def loss(model, truth: Floats, y: Floats) -> float:
    if not is_classifier(model):
        return float(np.sum((model.predict(truth) - y) ** 2))
    margins = y * model.decision_function(truth)
    return float(np.logaddexp(0, -margins).sum() + np.sum(model.coef_**2) / 2)


def follow(model, order: np.ndarray, holed: Floats, truth: Floats, y: Floats) -> dict[str, float]:
    def after(count: int):
        table = holed.copy()
        table[order[:count]] = truth[order[:count]]
        return clone(model).fit(table, y)

    too_few, enough = -1, len(order)
    while enough - too_few > 1:
        count = (too_few + enough + 1) // 2
        certified = after(count).certificate_.certified
        too_few, enough = (too_few, count) if certified else (count, enough)
    best = after(len(order))
    result = {"rows": enough}
    for share in (0.1, 0.25, 0.5):
        regret = loss(after(round(share * len(order))), truth, y) - loss(best, truth, y)
        result[f"regret after {share:.0%}"] = 100 * regret / best.certificate_.baseline_loss
    return result


def main(folder: Path, seeds: int) -> None:
    rows = []
    for table in (table for table in TABLES if table.name in NAMES):
        truth, y = table.load(folder)
        estimator = next(iter(estimators(table).values()))
        for share, seed in ((share, seed) for share in SHARES for seed in range(seeds)):
            holed, rng = with_holes(truth, share, seed), np.random.default_rng([seed, 1])
            bounds = np.nanmin(holed, axis=0), np.nanmax(holed, axis=0)
            first, model = (
                estimator(bounds=bounds).fit(holed, y),
                estimator(bounds=bounds, budget=BUDGET),
            )
            orders = {
                "ours": first.cleaning_order_,
                "ActiveClean": np.concatenate([*batches(estimator(), holed, truth, y, rng)]),
                "random": rng.permutation(np.sort(first.cleaning_order_)),
            }
            case = {"table": table.name, "share": share, "seed": seed}
            for name, order in orders.items():
                rows.append(case | {"order": name} | follow(model, order, holed, truth, y))
            rows.append(case | {"order": "our estimate", "rows": first.cleaning_estimate_})
            rows.append(case | {"order": "incomplete", "rows": len(first.cleaning_order_)})
            print(*case.values(), [row["rows"] for row in rows[-5:]], file=sys.stderr, flush=True)
    grid = pd.DataFrame(rows)
    counts = grid.pivot_table("rows", ["share", "table"], "order", sort=False)
    print("Rows cleaned until certified, mean over seeds", counts.sort_index().round(), sep="\n")
    needed = counts[counts["random"] > 0]
    ratios = pd.DataFrame(
        {peer: needed["ours"] / needed[peer] for peer in ("random", "ActiveClean")}
    )
    print("\nMedian of ours over", ratios.groupby("share").median().round(2), sep="\n")
    regrets = grid.dropna().drop(columns=["table", "seed", "rows"]).groupby(["share", "order"])
    print("\nMedian true regret, % of the baseline loss", regrets.median().round(4), sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 3)
