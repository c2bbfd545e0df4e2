"""The experiments of the paper on clustering-based grey multiple imputation (CBGMI).

Usage: python benchmarks/paper_cbgmi.py DATA_FOLDER [PICTURE_FOLDER]
"""

import sys
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from tables import markdown, read_quietly

from nullproof import evaluate, impute

RATES = (0.05, 0.1, 0.15, 0.2)
MECHANISMS = ("MCAR", "MAR", "NMAR")
METRICS = ("grey", "manhattan", "euclidean", "chebyshev")
ITERATIONS = (1, 2, 3, 5, 10, 20)
CLUSTERS = (2, 3, 4, 6, 8, 11)
#: The files, the class or target that is left out, the most rows, the seeds, and the scores shown.
TABLES = {
    "Wine": (["wine.csv"], "13", 178, 20, ["RMSE"]),
    "Thyroid": (["ann-train.data", "ann-test.data"], "21", 7200, 3, ["Accuracy"]),
    "Shuttle": (["shuttle.tst"], "9", 953, 5, ["RMSE"]),
    "Airfoil": (["airfoil_self_noise.dat"], "5", 953, 5, ["RMSE"]),
    "Adult": (["adult.data.gz"], "14", 1221, 5, ["Accuracy", "RMSE"]),
}


def load(folder, name):
    """Complete rows, with numbers scaled to [0, 1] and two-valued columns as categories."""
    files, target, *_ = TABLES[name]
    table = pd.concat([read_quietly(folder / file) for file in files]).drop(columns=target).dropna()
    table = table.apply(lambda own: own.astype(str) if own.nunique() == 2 else own)
    numbers = table.select_dtypes("number")
    return table.assign(**(numbers - numbers.min()) / (numbers.max() - numbers.min()))


def scores(imputer, truth, holed):
    filled, hidden = imputer.set_params(round_whole=False).fit_transform(holed), holed.isna()
    numbers = truth.select_dtypes("number").columns
    levels = truth.columns.difference(numbers)
    squares = (filled[numbers] - truth[numbers]).to_numpy()[hidden[numbers]] ** 2
    right = (filled[levels] == truth[levels]).to_numpy(bool)[hidden[levels].to_numpy(bool)]
    return {"RMSE": np.sqrt(squares.mean()), "Accuracy": right.mean()}


def baselines(deck, mechanism, rate):
    methods = {
        "CBGMI": impute.CBGMIImputer(),
        "Mean or mode": impute.SimpleImputer(),
        "Hot deck": impute.HotDeckImputer(),
        "Cold deck": impute.ColdDeckImputer(deck),
        "Tree": impute.TreeImputer(),
        "EM": impute.EMImputer(),
    }
    trials = [(mechanism, rate, name, imputer) for name, imputer in methods.items()]
    if mechanism == "MAR":
        trials += [("Distances", rate, own, impute.CBGMIImputer(metric=own)) for own in METRICS]
    return trials


def rivals():
    """CGKMI does not iterate, so its line by iteration is flat."""
    kinds = {
        "CBGMI": impute.CBGMIImputer,
        "CNIIA": impute.CNIIAImputer,
        "CGKMI": impute.CGKMIImputer,
    }
    trials = [("Clusters", k, name, kind(k)) for k in CLUSTERS for name, kind in kinds.items()]
    for count, (name, kind) in product(ITERATIONS, kinds.items()):
        trials.append(
            ("Iterations", count, name, kind() if name == "CGKMI" else kind(max_iter=count))
        )
    return trials


def run(name, table, mechanism, rate, seed):
    warnings.simplefilter("ignore")
    truth = table.sample(TABLES[name][2], random_state=seed, ignore_index=True)
    if name in ("Wine", "Thyroid"):
        deck, truth = truth[: len(truth) // 5], truth[len(truth) // 5 :]
        trials = baselines(deck, mechanism, 100 * rate)
    else:
        trials = rivals()
    holed = evaluate.ampute(truth, rate, mechanism, recipe="twala", random_state=seed)
    return [
        {"Table": name, "Trial": trial, "x": x, "method": method} | scores(imputer, truth, holed)
        for trial, x, method, imputer in trials
    ]


def picture(curves, trials, tables):
    """A row of panels for each table and score, and a column for each trial."""
    rows = [(table, score) for table in tables for score in TABLES[table][4]]
    if wide := len(rows) > len(trials):
        shape = len(trials), len(rows)
    else:
        shape = len(rows), len(trials)
    figure = Figure(figsize=(3 * shape[1], 2.6 * shape[0] + 0.4), layout="constrained")
    grid = figure.subplots(*shape, squeeze=False)
    panels = (grid.T if wide else grid).flat
    for axes, ((table, score), trial) in zip(panels, product(rows, trials), strict=True):
        for own, mark in zip(curves[table, trial, score].items(), "osv^Dx", strict=False):
            axes.plot(own[1], marker=mark, markersize=4, label=own[0])
        x = trial if trial in ("Clusters", "Iterations") else "% of cells hidden"
        axes.set(xlabel=x, ylabel=score, xticks=own[1].index)
        axes.set_title(f"{table}, {trial}" if trial in MECHANISMS else table, fontsize=10)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=6)
    return figure


def main(folder, pictures=Path()):
    cases = []
    for name, (*_, seeds, _) in TABLES.items():
        table = load(folder, name)
        holes = product(MECHANISMS, RATES) if name in ("Wine", "Thyroid") else [("MAR", 0.15)]
        cases += [(name, table, *own, seed) for own in holes for seed in range(seeds)]
    results = Parallel(-1)(delayed(run)(*case) for case in cases)
    records = pd.DataFrame([record for own in results for record in own])
    curves = {
        (table, trial, score): own.pivot_table(score, "x", "method", sort=False).rename(round)
        for (table, trial), own in records.groupby(["Table", "Trial"], sort=False)
        for score in TABLES[table][4]
    }
    for key, curve in curves.items():
        print(", ".join(key), markdown(curve.map("{:.4f}".format).reset_index()), "", sep="\n")
    for file, trials, tables in [
        ("baselines", MECHANISMS, ["Wine", "Thyroid"]),
        ("distances", ["Distances"], ["Wine", "Thyroid"]),
        ("rivals", ["Iterations", "Clusters"], ["Shuttle", "Airfoil", "Adult"]),
    ]:
        picture(curves, trials, tables).savefig(pictures / f"cbgmi-{file}.png", dpi=90)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
