"""Regressions that learn what the joint models miss. Each also guesses its own rows unseen."""

from typing import Protocol

import numpy as np
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from nullproof._core.arrays import Floats

#: With many rows the leaves are larger, and fewer trees are steady enough.
_SHUFFLES, _ROWS_IN_ALL = (6, 20), 100_000
_PARTS = 3
_MOST_INPUTS_TRIED = 20
#: A level's mean counts as if it also had this many rows with nothing to correct.
_SHRINKAGE_ROWS = 2


class Corrector(Protocol):
    #: For each training row, a guess that did not use the row's own target.
    left_out: Floats

    def predict(self, X: Floats) -> Floats: ...


class Forest:
    """Extremely randomised trees. Each leaves out a third of the rows."""

    def __init__(self, X: Floats, Y: Floats, rng: np.random.Generator) -> None:
        X, leaf = _single(X), 1 + len(X) // 2500
        self._trees, self.left_out = [], np.zeros_like(Y)
        tried = min(X.shape[1], _MOST_INPUTS_TRIED)
        state = np.random.RandomState(rng.integers(2**31))
        shuffles = int(np.clip(_ROWS_IN_ALL // len(X), *_SHUFFLES))
        for _ in range(shuffles):
            parts = rng.permutation(len(X)) % _PARTS
            for out in parts == np.arange(_PARTS)[:, None]:
                tree = ExtraTreeRegressor(
                    min_samples_leaf=leaf, max_features=tried, random_state=state
                )
                with config_context(skip_parameter_validation=True):
                    self._trees.append(tree.fit(X[~out], Y[~out], check_input=False).tree_)
                self.left_out[out] += self._trees[-1].predict(X[out]).reshape(-1, Y.shape[1])
        self.left_out /= shuffles

    def predict(self, X: Floats) -> Floats:
        X, total = _single(X), np.zeros((len(X), self.left_out.shape[1]))
        for tree in self._trees:
            total += tree.predict(X).reshape(total.shape)
        return total / len(self._trees)


class LevelMeans:
    """The mean for each level of one input, for a category with too many levels for indicators."""

    def __init__(self, X: Floats, Y: Floats, column: int, levels: int) -> None:
        self._column, codes = column, X[:, column].astype(np.intp)
        # A hole has the code -1, and so the last place.
        sums, counts = np.zeros((levels + 1, Y.shape[1])), np.full((levels + 1, 1), _SHRINKAGE_ROWS)
        np.add.at(sums, codes, Y)
        np.add.at(counts, codes, 1)
        self._means, self.left_out = sums / counts, (sums[codes] - Y) / (counts[codes] - 1)

    def predict(self, X: Floats) -> Floats:
        return self._means[X[:, self._column].astype(np.intp)]


def _single(X: Floats) -> Floats:
    return np.ascontiguousarray(X, dtype=np.float32)
