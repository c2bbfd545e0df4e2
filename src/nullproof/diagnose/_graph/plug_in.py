"""Evaluate a recovery formula on a table. The result is a set of weighted rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nullproof._core.arrays import Floats, Indices, Mask
from nullproof._core.progress import report
from nullproof._core.repeatable import stream
from nullproof.diagnose._graph.identify import Factor, Formula
from nullproof.diagnose._graph.records import Records
from nullproof.diagnose._graph.regression import Cells, cell_codes

_FEWEST_POINTS = 20_000
_MOST_CLASSES = 60
#: A value in this share of the rows is a spike.
_TIED = 0.05
#: A chance of being observed that is below this share of the average is as good as none.
_NO_CHANCE = 0.02
_PRIMES = 43, 2, 3, 7, 13, 19, 23, 29, 31, 41
_RESAMPLES = 100
_MOST_RESAMPLED = 5_000


class Gap(Exception):
    """The table has no rows for part of the formula."""


@dataclass(frozen=True, eq=False)
class Law:
    nodes: tuple[int, ...]
    points: Floats
    weights: Floats
    #: The largest share of the weight for which a factor had no rows, and that factor.
    unsupported: tuple[float, Factor | None] = 0.0, None

    def at(self, nodes: Sequence[int]) -> Floats:
        return self.points[:, [self.nodes.index(node) for node in nodes]]

    def marginal(self, nodes: Sequence[int]) -> "Law":
        points = self.at(nodes)
        codes = cell_codes(points)
        first = np.unique(codes, return_index=True)[1]
        weights = np.bincount(codes, self.weights).astype(float)
        return Law(tuple(nodes), points[first], weights, self.unsupported)

    def doubting(self, share: float, factor: Factor) -> "Law":
        return replace(self, unsupported=(share, factor)) if share > self.unsupported[0] else self


def complete_rows(records: Records, nodes: Sequence[int]) -> Law:
    points = records.matrix(nodes)[records.having(nodes)]
    if not len(points):
        raise Gap(nodes)
    return Law(tuple(nodes), points, np.full(len(points), 1 / len(points)))


def evaluate(records: Records, formula: Formula, wanted: Sequence[int]) -> Law:
    if formula.weighs:
        return _weighted(records, formula)
    law = complete_rows(records, formula.base).marginal(formula.base)
    for done, factor in enumerate(formula.factors, start=1):
        law = _extended(records, law, factor, done)
        needed = {*wanted, *(node for later in formula.factors[done:] for node in later.given)}
        law = law.marginal([node for node in law.nodes if node in needed])
    return law


def standard_errors(
    records: Records, nodes: set[int], statistic: Callable[[Records], Floats], seed: int
) -> Floats:
    """By the bootstrap. A long table is resampled at a smaller size, and the errors scaled."""
    size, draws = min(len(records), _MOST_RESAMPLED), []
    for number in range(_RESAMPLES):
        report("Resampling the rows", number / _RESAMPLES)
        rows = stream(seed, number).integers(len(records), size=size)
        try:
            draws.append(statistic(records.rows(rows, nodes)))
        except Gap:
            continue
    if len(draws) < _RESAMPLES / 2:
        return np.array(np.nan)
    spread = np.ma.masked_invalid(draws).std(axis=0, ddof=1).filled(np.nan)
    return spread * np.sqrt(size / len(records))


def nodes_of(formula: Formula) -> set[int]:
    factors = formula.factors
    return {*formula.variables, *(node for f in factors for node in (f.node, *f.observed))}


def _rows_of(records: Records, factor: Factor) -> tuple[Floats, Floats]:
    rows = records.having(factor.observed)
    if not rows.any():
        raise Gap(factor.observed)
    return records.matrix(factor.given)[rows], records.values[factor.node][rows]


def _weighted(records: Records, formula: Formula) -> Law:
    law = complete_rows(records, formula.variables)
    for factor in formula.factors:
        W, is_missing = _rows_of(records, factor)
        model = records.regression_on(factor.given, W)
        at = np.vstack([W, law.at(factor.given)])
        chances = model.shares(is_missing.astype(np.intp), 2, at)[:, 0]
        never = np.mean(chances[: len(W)] < _NO_CHANCE * (1 - is_missing.mean()))
        law = replace(law, weights=law.weights / chances[len(W) :]).doubting(never, factor)
    return replace(law, weights=law.weights / law.weights.sum())


def _extended(records: Records, law: Law, factor: Factor, step: int) -> Law:
    """Give each point the values of one more variable, as in the rows like it."""
    W, y = _rows_of(records, factor)
    model, at = records.regression_on(factor.given, W), law.at(factor.given)
    law = law.doubting(float(law.weights @ ~model.covers(at)), factor)
    classes, codes = np.unique(y, return_inverse=True)
    variable, shifts = records.variables[factor.node], np.zeros(len(at))
    if isinstance(model, Cells):
        # The last cell holds all the rows, for the points that are like none.
        cells, values = np.append(model.codes, np.full(len(y), model.count)), np.tile(y, 2)
        cell_of_point, masses = model.cells_of(at), np.ones(len(values))
    elif variable.is_discrete:
        cell_of_point = np.arange(len(at))
        values, masses = _likely_classes(model.shares, classes, codes, at)
        cells = np.repeat(cell_of_point, len(values) // len(at))
    else:
        fitted, shifts = np.split(model.means(y[:, None], np.vstack([W, at]))[:, 0], [len(y)])
        is_tied = np.bincount(codes).max() > max(_TIED * len(y), 4)
        bins = np.linspace(0, 1, int(len(y) ** (0.5 if is_tied else 1 / 3) / 2) + 2)[1:-1]
        edges = np.unique(np.quantile(fitted, bins, method="lower"))
        edges = edges[edges < fitted.max()]
        cells, cell_of_point = np.searchsorted(edges, fitted), np.searchsorted(edges, shifts)
        masses = np.ones(len(y))
        if is_tied:
            # The values of the rows with a like mean. Shifting them would smear a spike.
            values, shifts = y, 0 * shifts
        else:
            # The fitted mean, plus the residuals of those rows.
            values = y - fitted - (np.bincount(cells, y - fitted) / np.bincount(cells))[cells]
    most = max(_FEWEST_POINTS, 2 * len(records))
    parents, drawn, weights = _join(
        cell_of_point, law.weights, _Urns(cells, values, masses), most, step
    )
    drawn = shifts[parents] + drawn
    points = np.column_stack([law.points[parents], drawn if np.any(y % 1) else np.rint(drawn)])
    return Law((*law.nodes, factor.node), points, weights, law.unsupported)


def _likely_classes(
    shares: Callable[[Indices, int, Floats], Floats], classes: Floats, codes: Indices, at: Floats
) -> tuple[Floats, Floats]:
    """Each point's classes with their chances. Rare classes share one model."""
    counts = np.bincount(codes)
    group = np.argsort(np.argsort(-counts, kind="stable")).clip(max=_MOST_CLASSES)
    within = counts / np.bincount(group, counts)[group]
    chances = shares(group[codes], int(group.max()) + 1, at)[:, group] * within
    return np.tile(classes, len(at)), chances.ravel()


class _Urns:
    """For each cell, its distinct values in order, with their chances."""

    def __init__(self, cells: Indices, values: Floats, masses: Floats) -> None:
        order = np.lexsort((values, cells))
        cells, values = cells[order], values[order]
        is_new: Mask = np.append(True, (np.diff(cells) != 0) | (np.diff(values) != 0))
        masses = np.add.reduceat(masses[order], np.flatnonzero(is_new))
        cells, self.values = cells[is_new], values[is_new]
        self.chances = masses / np.bincount(cells, masses)[cells]
        self.sizes = np.bincount(cells)
        self.starts = np.cumsum(self.sizes) - self.sizes


def _join(
    cells: Indices, weights: Floats, urns: _Urns, most: int, step: int
) -> tuple[Indices, Floats, Floats]:
    """Each point with every value in its urn or, if that is too many, with evenly spread ones."""
    sizes = urns.sizes[cells]
    if sizes.sum() <= most:
        parents = np.repeat(np.arange(len(cells)), sizes)
        picks = urns.starts[cells[parents]] + np.arange(len(parents))
        picks -= (np.cumsum(sizes) - sizes)[parents]
        return parents, urns.values[picks], weights[parents] * urns.chances[picks]
    order, evenly = np.argsort(cells, kind="stable"), (np.arange(most) + 0.5) / most
    parents = order[np.searchsorted(np.cumsum(weights[order]) / weights.sum(), evenly)]
    # Multiples of an irrational number leave far less noise than random draws do.
    places = (0.5 + np.arange(most) * np.sqrt(_PRIMES[step % len(_PRIMES)])) % 1
    picks = np.searchsorted(np.cumsum(urns.chances), cells[parents] + places)
    first = urns.starts[cells[parents]]
    picks = picks.clip(first, first + sizes[parents] - 1)
    return parents, urns.values[picks], np.full(most, 1 / most)
