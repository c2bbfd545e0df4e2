"""Check, diagnose and impute a long Parquet folder, each in a process whose memory is capped.

Usage: python benchmarks/larger_than_memory.py SCRATCH_FOLDER [ROWS]
The default 50 million rows take 8 GB of disk, and as much again while they are imputed. Linux only.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from tables import with_holes

CAP = 2 * 10**9
PART_ROWS = 500_000
COLUMNS = 20


def write_table(folder, rows):
    """Normal columns that share four factors, with a hole in 1% of the rows."""
    rng = np.random.default_rng(0)
    loadings, weights = rng.standard_normal((4, COLUMNS)) / 2, rng.standard_normal(COLUMNS)
    folder.mkdir(parents=True)
    for part in range(rows // PART_ROWS):
        X = rng.standard_normal((PART_ROWS, 4)) @ loadings + rng.standard_normal(
            (PART_ROWS, COLUMNS)
        )
        y = X @ weights + 2 * rng.standard_normal(PART_ROWS)
        table = pd.DataFrame(with_holes(X, 0.01, part)).add_prefix("x").assign(y=y, label=y > 0)
        table.to_parquet(folder / f"{part}.parquet", use_dictionary=False)


def capped(*arguments):
    """The limit is on all private writable memory, which is more than is resident."""
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "nullproof", *arguments, "--json"],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)),
    ) as process:
        outcome = json.load(process.stdout)
        peak = os.wait4(process.pid, 0)[2].ru_maxrss * 1024
    shown = ("rows", "verdict", "regret_upper", "threshold", "conclusion", "filled")
    print(
        f"{arguments[0]} {arguments[2:]}: {time.perf_counter() - started:.0f} s, "
        f"{peak / 1e6:.0f} MB resident",
        {name: outcome[name] for name in shown if name in outcome},
        flush=True,
    )


def main():
    rows = int(sys.argv[2]) if len(sys.argv) > 2 else 50_000_000
    table, filled = Path(sys.argv[1], f"table-{rows}"), Path(sys.argv[1], "filled")
    if not table.exists():
        write_table(table, rows)
    capped("check", table, "--target", "y", "--ignore", "label")
    capped("check", table, "--target", "label", "--ignore", "y")
    capped("diagnose", table)
    for method in ("mean", "em", "chained"):
        capped("impute", table, "--method", method, "-o", filled)
        shutil.rmtree(filled)


if __name__ == "__main__":
    main()
