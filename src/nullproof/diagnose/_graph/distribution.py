"""A recovered distribution as tables of shares and means, beside what deletion would give."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pandas as pd

from nullproof._core.arrays import Floats, Indices
from nullproof._core.errors import InputError
from nullproof.diagnose._graph.identify import Formula
from nullproof.diagnose._graph.plug_in import (
    Gap,
    Law,
    complete_rows,
    evaluate,
    nodes_of,
    standard_errors,
)
from nullproof.diagnose._graph.records import Records
from nullproof.diagnose._survey import Variable

MOST_CELLS = 10_000


class _Axis:
    """A variable's values or, if it has many, the ranges between its observed quartiles."""

    def __init__(self, variable: Variable) -> None:
        self.name, self._edges = variable.name, variable.support[:-1]
        if variable.is_discrete:
            self.labels = [variable.value(code) for code in variable.support]
            return
        quartiles = np.quantile(variable.values[variable.seen], [0.25, 0.5, 0.75], method="lower")
        self._edges = np.unique(quartiles.clip(max=variable.support[-2]))
        texts = list(map(variable.text, self._edges))
        between = (f"{low} to {high}" for low, high in pairwise(texts))
        self.labels = [f"up to {texts[0]}", *between, f"above {texts[-1]}"]

    def place(self, values: Floats) -> Indices:
        return np.searchsorted(self._edges, values)


class Distribution:
    def __init__(self, records: Records, targets: list[int], given: list[int]) -> None:
        self._records, self._given, self._nodes = records, given, given + targets
        self._axes = [_Axis(records.variables[node]) for node in self._nodes]
        self._shape = [len(axis.labels) for axis in self._axes]
        kinds = {node: records.variables[node] for node in targets}
        self._numbers = [n for n, own in kinds.items() if not own.levels and own.kind == "number"]
        if math.prod(self._shape) > MOST_CELLS:
            raise InputError(f"It has over {MOST_CELLS:,} combinations of values. Ask of fewer.")

    def tables(self, formula: Formula, law: Law, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The shares and the means. Conditions that no row meets are left out."""

        def statistic(records: Records) -> Floats:
            return self._figures(evaluate(records, formula, self._nodes))

        figures = compared(
            self._figures(law),
            standard_errors(self._records, nodes_of(formula), statistic, seed),
            lambda: self._figures(complete_rows(self._records, self._nodes)),
        )
        labels = [pd.Index(axis.labels, name=axis.name, dtype=object) for axis in self._axes]
        numbers = pd.Index([self._records.variables[n].name for n in self._numbers], name="mean_of")
        cells = math.prod(self._shape)
        shares = figures[:cells].set_axis(_crossed(labels))
        means = figures[cells:].set_axis(_crossed([*labels[: len(self._given)], numbers]))
        return shares.dropna(subset="estimate"), means.dropna(subset="estimate")

    def _figures(self, law: Law) -> Floats:
        places = [a.place(v) for a, v in zip(self._axes, law.at(self._nodes).T, strict=True)]
        cells, count = np.ravel_multi_index(places, self._shape), math.prod(self._shape)
        groups = math.prod(self._shape[: len(self._given)])
        masses = np.bincount(cells, law.weights, count).reshape(groups, -1)
        sums = [
            np.bincount(cells // (count // groups), law.weights * values, groups)
            for values in law.at(self._numbers).T
        ]
        totals = masses.sum(axis=1, keepdims=True)
        with np.errstate(invalid="ignore"):
            return np.append(masses / totals, np.reshape(sums, (-1, groups)).T / totals)


def compared(estimates: Floats, errors: Floats, deleted: Callable[[], Floats]) -> pd.DataFrame:
    table = pd.DataFrame({"estimate": estimates}).assign(std_error=errors)
    try:
        return table.assign(complete_rows=deleted())
    except Gap:
        return table.assign(complete_rows=np.nan)


def _crossed(labels: list[pd.Index]) -> pd.Index:
    return labels[0] if len(labels) == 1 else pd.MultiIndex.from_product(labels)
