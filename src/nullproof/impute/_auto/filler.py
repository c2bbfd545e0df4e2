"""Fills a coded table with a blend for each column, learned when it is first needed."""

from functools import cached_property

import numpy as np

from nullproof._core.arrays import Floats, Indices, Mask
from nullproof._core.progress import report
from nullproof._core.repeatable import side_by_side, stream
from nullproof._stats.coded import MOST_LEVELS, Coded
from nullproof.impute._auto.column import ColumnBlend, Trial
from nullproof.impute._auto.folds import Folds
from nullproof.impute._auto.joint import GAUSSIAN_LEVELS
from nullproof.impute._auto.neighbourhoods import neighbourhoods
from nullproof.impute._knn import Neighbours
from nullproof.impute._method import Job, by_column

_MOST_ROWS = 20_000
_ROWS_AT_ONCE = 5_000
_DONOR_TRIALS = 500
_ROWS_WORTH_THREADS = 2_000


class Blends:
    def __init__(self, job: Job) -> None:
        table = job.table.sample(_MOST_ROWS, stream(job.seed))
        self._parts: dict[int, _Part] = {}
        job.design(GAUSSIAN_LEVELS)
        for filled, held in neighbourhoods(table):
            self._parts |= dict.fromkeys(filled.tolist(), _Part(job, table, held))
        wanted = np.flatnonzero(job.wanted).tolist()
        # Columns share their part's joint models, so those come first.
        for column in wanted:
            _ = self._parts[column].folds
        each = side_by_side if len(table.X) >= _ROWS_WORTH_THREADS else map
        for done, _ in enumerate(each(self.trial, wanted), start=1):
            report("Learning each column's blend", done / len(wanted))

    def trial(self, column: int) -> Trial:
        return self._parts[column].trial(column)

    def fill(self, X: Floats, wanted: Mask) -> Floats:
        result = X.copy()
        for part in dict.fromkeys(self._parts.values()):
            holes = np.isnan(X) & wanted & [self._parts[j] is part for j in range(X.shape[1])]
            holed = np.flatnonzero(holes.any(axis=1))
            for start in range(0, len(holed), _ROWS_AT_ONCE):
                report("Filling", start / len(holed))
                cells = np.ix_(holed[start : start + _ROWS_AT_ONCE], part.held)
                result[cells] = np.where(
                    holes[cells], part.fill(X[cells], holes[cells]), result[cells]
                )
        return result


class _Part:
    """Some columns of the table, and the blends of those of them that it fills."""

    def __init__(self, job: Job, table: Coded, held: Indices) -> None:
        self.held, self._seed = held, job.seed
        self._whole, self._names = table, [job.names[column] for column in held]
        self._blends: dict[int, ColumnBlend] = {}
        self._donors: dict[int, tuple[Neighbours, Trial]] = {}

    @cached_property
    def folds(self) -> Folds:
        table = Coded(self._whole.X[:, self.held], self._whole.levels[self.held])
        return Folds(table, stream(self._seed, 0))

    def trial(self, column: int) -> Trial:
        at = int(np.searchsorted(self.held, column))
        blend = self._blend(at)
        return self._donors[at][1] if at in self._donors else blend.trial

    def _blend(self, at: int) -> ColumnBlend:
        if at not in self._blends:
            rng = stream(self._seed, 1, at)
            self._blends[at] = ColumnBlend(self.folds, at, self._names, rng)
            if self.folds.table.levels[at] > MOST_LEVELS:
                self._try_donors(at, rng)
        return self._blends[at]

    def _try_donors(self, at: int, rng: np.random.Generator) -> None:
        """A blend names only the common levels, so the nearest rows may do better."""
        table, blend = self.folds.table, self._blends[at].trial
        known = rng.permutation(np.flatnonzero(~table.missing[:, at]))
        rows, X = known[: min(len(known) // 5, _DONOR_TRIALS)], table.X.copy()
        X[rows, at], wanted = np.nan, np.arange(X.shape[1]) == at
        donors = Neighbours(Coded(X, table.levels), self._seed, by_distance=True)
        trial = Trial(table.X[rows, at], donors.fill(X[rows], wanted)[:, at], {"nearest rows": 1.0})
        if np.mean(trial.truth == trial.guesses) > np.mean(blend.truth == blend.guesses):
            self._donors[at] = Neighbours(table, self._seed, by_distance=True), trial

    def fill(self, X: Floats, holes: Mask) -> Floats:
        result, joint = X.copy(), self.folds.guesses(X)
        for at, rows in by_column(holes):
            result[rows, at] = self._blend(at).guess(X[rows], joint[:, rows])
            if at in self._donors:
                wanted = np.arange(X.shape[1]) == at
                result[rows, at] = self._donors[at][0].fill(X[rows], wanted)[:, at]
        return result
