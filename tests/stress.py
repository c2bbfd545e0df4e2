"""Hold many random certificates against brute force. It takes too long for CI.

Usage: python tests/stress.py [PROBLEMS [FIRST_SEED]]
A seed fixes its problem, so `stress.py 1 SEED` repeats a failure. The exit status is 1 after any.
"""

import sys
import traceback
import warnings
from collections import Counter
from contextlib import nullcontext
from dataclasses import asdict

import numpy as np
import pandas as pd
from brute_force import KINDS, assert_true_certificate
from harsh_problems import HARDSHIPS, harsh_case
from joblib import Parallel, delayed
from kernel_brute_force import KERNELS
from long_tables import short_tables_as_long

from nullproof import CertainSVC

TOLERANCES = [1e-4, 0.01, 0.01, 0.1]
#: How often each model is drawn. Those that are slow to check by brute force are drawn less.
MODELS = dict(zip([*KINDS, "kernel"], [0.45, 0.25, 0.25, 0.05], strict=True))


def assert_verdict_follows(proof):
    precision = 1e-6 * proof.baseline_loss
    assert {
        "certain": proof.regret_upper <= precision,
        "approximately_certain": proof.regret_upper <= proof.threshold,
        "not_certain": proof.unavoidable_regret > proof.threshold,
        "undecided": proof.unavoidable_regret <= proof.threshold < proof.regret_upper,
    }[proof.verdict]


def linear(kind, hardship, seed, rng, options):
    case = harsh_case(kind, hardship, seed)
    with short_tables_as_long() if rng.random() < 0.2 else nullcontext():
        model = case.fit(**options)
    holes = np.isnan(case.X).sum()
    assert_true_certificate(case, model, points={1: 7, 2: 3}.get(holes, 2), tight=False)
    return model


def kernel(rng, options):
    reference, y = KERNELS[rng.choice(list(KERNELS))], np.resize([1.0, -1.0], 8)
    truth = rng.standard_normal((8, 2)) * rng.choice([0.1, 0.7, 2], 2) + rng.random() * y[:, None]
    X, radius = truth.copy(), rng.choice([0.03, 0.4, 2.5])
    X[rng.integers(8, size=2), rng.integers(2, size=2)] = np.nan
    model = CertainSVC(rng.choice([0.05, 1.0, 30.0]), **asdict(reference), **options)
    reference.check(model.fit(X, y, low=truth - radius, high=truth + radius), X, y)
    return model


def outcome(seed):
    rng = np.random.default_rng([seed, 2])
    kind = str(rng.choice(list(MODELS), p=list(MODELS.values())))
    hardship = "plain" if kind == "kernel" else str(rng.choice(HARDSHIPS))
    options = {"tolerance": rng.choice(TOLERANCES), "refine": rng.random() < 0.2, "budget": 12}
    try:
        with warnings.catch_warnings(action="ignore"):
            if kind == "kernel":
                proof = kernel(rng, options).certificate_
            else:
                proof = linear(kind, hardship, seed, rng, options).certificate_
        assert_verdict_follows(proof)
    except Exception:
        print(f"Seed {seed}, {kind}, {hardship}:\n{traceback.format_exc()}", flush=True)
        return kind, hardship, "FAILED"
    return kind, hardship, proof.verdict


def main(problems=20_000, first=0):
    counts = Counter()
    jobs = (delayed(outcome)(seed) for seed in range(first, first + problems))
    for result in Parallel(-1, return_as="generator_unordered")(jobs):
        counts[result] += 1
        if not counts.total() % 500:
            print(f"{counts.total():,} done", file=sys.stderr, flush=True)
    table = pd.Series(counts).unstack(fill_value=0)
    for part in (table, table.groupby(level=0).sum(), table.sum()):
        print(part.to_string(), end="\n\n")
    return int("FAILED" in table)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
