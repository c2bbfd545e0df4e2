"""A test of MCAR that assumes nothing about the columns' distributions."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nullproof._core.arrays import Floats, Indices, Mask
from nullproof._core.errors import InputError
from nullproof._core.parameters import check_count
from nullproof._core.progress import report
from nullproof._core.repeatable import one_thread, seed_of, stream
from nullproof.diagnose._features import Contrast, features
from nullproof.diagnose._survey import Survey, Variable

_MOST_ROWS = 5_000
_MOST_HOLE_SETS = 100
_MOST_BLOCKS = 100
_BLOCK_COLUMNS = 50
_MOST_PERMUTATIONS = 100_000
#: A block with a small share of the level needs more permutations, up to this factor.
_MOST_EXTRA = 20
#: Stop after this many permutations match the table (Besag and Clifford, 1991).
_ENOUGH_MATCHES = 50
_CELLS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class PermutationTest:
    """`statistic` is the largest chi-squared between one column's holes and another's values."""

    statistic: float
    p_value: float


def permutation_test(
    table: Any,
    *,
    permutations: int = 999,
    ignore: Any = None,
    categorical: Any = None,
    random_state: Any = 0,
) -> PermutationTest:
    """Test MCAR on any mix of numbers and categories, by shuffling the rows' holes.

    If rows are independent, a false alarm has at most the nominal chance. The least possible
    p-value is about 1 / `permutations`.
    """
    check_count("permutations", permutations)
    if permutations > _MOST_PERMUTATIONS:
        raise InputError(f"permutations must be at most {_MOST_PERMUTATIONS:,}.")
    with one_thread():
        return permuted(Survey.of(table, ignore, categorical), permutations, seed_of(random_state))


def permuted(survey: Survey, permutations: int, seed: int) -> PermutationTest:
    blocks = _blocks(survey, stream(seed, 0))
    if not blocks:
        raise InputError(
            "The permutation test needs a column that is observed both where another is missing "
            "and where it is not."
        )
    columns, p_value = sum(block.columns for block in blocks), 1.0
    blocks.sort(key=lambda block: -block.statistic)
    for done, block in enumerate(blocks):
        report("Shuffling the holes", done / len(blocks))
        # Bonferroni's rule, with the level shared among the blocks by their columns.
        share = block.columns / columns
        count = math.ceil((permutations + 1) * min(1 / share, _MOST_EXTRA)) - 1
        if p_value * share * (count + 1) > 1.5:
            own = block.p_value(count, p_value * share, stream(seed, 1, done))
            p_value = min(p_value, own / share)
    return PermutationTest(blocks[0].statistic, p_value)


class _Block:
    """Columns that are observed in the same rows. Under MCAR, those rows' holes are exchangeable.

    No one shuffle serves all columns: it would part a cell from the fact that it was observed.
    """

    def __init__(self, variables: list[Variable], missing: Mask) -> None:
        self.columns, self._missing = len(variables), missing.astype(np.uint8)
        own = [feature for variable in variables for feature in features(variable)]
        self._contrast = Contrast(missing.sum(axis=0, dtype=float), own) if own else None
        self.statistic = float(self._largest(np.arange(len(missing))[None])[0])

    def p_value(self, count: int, to_beat: float, rng: np.random.Generator) -> float:
        """1 once it is plain that it cannot be below `to_beat`."""
        rows, done, matches = len(self._missing), 0, 0
        width = len(self._contrast.totals) if self._contrast else 1
        most = max(_CELLS_AT_ONCE // (rows * min(width, self._missing.shape[1])), 1)
        while done < count:
            size = min(most, max(done, _ENOUGH_MATCHES), count - done)
            orders = rng.permuted(np.tile(np.arange(rows), (size, 1)), axis=1)
            running = matches + np.cumsum(self._largest(orders) >= self.statistic - 1e-7)
            if running[-1] >= _ENOUGH_MATCHES:
                return _ENOUGH_MATCHES / (done + 1 + int(np.argmax(running >= _ENOUGH_MATCHES)))
            done, matches = done + size, int(running[-1])
            if matches >= to_beat * (count + 1):
                return 1.0
        return (matches + 1) / (count + 1)

    def _largest(self, orders: Indices) -> Floats:
        if self._contrast is None:
            return np.zeros(len(orders))
        scores, missing = self._contrast.scores, self._missing
        if scores.shape[1] < missing.shape[1]:
            sums = np.tensordot(missing.T.astype(float), scores[orders.T], 1).transpose(1, 0, 2)
        else:
            sums = np.tensordot(missing[orders.T].astype(float), scores, (0, 0))
        return self._contrast.statistics(sums).max(axis=(1, 2))


def _blocks(survey: Survey, rng: np.random.Generator) -> list[_Block]:
    """Rows and blocks are chosen by the holes alone, which keeps the test exact."""
    missing = survey.missing[:, [members[0] for members in survey.hole_sets[:_MOST_HOLE_SETS]]]
    groups = survey.by_holes(list(survey.variables)) if survey.hole_sets else []
    groups.sort(key=lambda members: survey.missing[:, members[0]].sum())
    blocks: list[_Block] = []
    for members in groups:
        rows = _thinned(np.flatnonzero(~survey.missing[:, members[0]]), missing, rng)
        own = missing[rows]
        own = own[:, own.any(axis=0) & ~own.all(axis=0)]
        for start in range(0, len(members) if own.size else 0, _BLOCK_COLUMNS):
            variables = [survey.variables[at] for at in members[start : start + _BLOCK_COLUMNS]]
            blocks.append(_Block([variable.rows(rows) for variable in variables], own))
            if len(blocks) == _MOST_BLOCKS:
                return blocks
    return blocks


def _thinned(rows: Indices, missing: Mask, rng: np.random.Generator) -> Indices:
    """A random sample that keeps some of each column's holes, however rare."""
    if len(rows) <= _MOST_ROWS:
        return rows
    rows, each = rng.permutation(rows), _MOST_ROWS // (2 * missing.shape[1])
    kept = [rows[holes[rows]][:each] for holes in missing.T]
    return np.unique(np.concatenate([rows[: _MOST_ROWS // 2], *kept]))
