"""The rows of a table in pieces, and repairs as rules that each piece can apply by itself."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from nullproof._certify.bounds import BoundedTable
from nullproof._certify.holes import Holes
from nullproof._certify.linear.objective import Objective
from nullproof._certify.linear.response import best_response
from nullproof._certify.linear.worst_case import WorstCase
from nullproof._certify.problem import UNBOUNDED_REACH
from nullproof._certify.rows import Rows
from nullproof._core.arrays import Floats, Indices, Mask
from nullproof._core.parts import Parts, slices

#: A block of this many cells stays in the processor's cache.
_BLOCK_CELLS = 100_000
_THINNING = 16

PLAUSIBLE, COSTLIEST, RESPONSE, BY_TARGET, EXTREME = range(5)


class Known(NamedTuple):
    X: Floats
    y: Floats


class Doubtful(NamedTuple):
    """Rows with open cells: each cell's bounds, and its plausible value."""

    low: Floats
    high: Floats
    plausible: Floats
    y: Floats

    @classmethod
    def of(cls, table: BoundedTable, y: Floats) -> "Doubtful":
        return cls(table.holes.low, table.holes.high, table.mean_filled(), y[table.doubtful])


@dataclass(frozen=True)
class Pieces:
    known: Parts[Known]
    doubtful: Parts[Doubtful]
    groups: tuple[Indices, ...]
    #: Each column's observed range, and the target's mean.
    spread: Floats
    mean: float
    #: Some of the known rows, and the target's sum of squares, if they come without a pass.
    glimpse: tuple[Parts[Known], float] | None = None

    @classmethod
    def of_table(cls, table: BoundedTable, y: Floats) -> "Pieces":
        def known(at: slice) -> list[Known]:
            return [Known(table.settled_rows(at), y[at][table.settled[at]])]

        sources = list(slices(len(y), block_rows(table.X.shape[1])))
        doubtful = Parts([Doubtful.of(table, y)], lambda piece: [piece])
        spread = np.ones(table.X.shape[1])
        if table.holes.unbounded_columns.any():
            spread = np.fmax.reduce(table.X, axis=0) - np.fmin.reduce(table.X, axis=0)
        glimpse = Parts(sources[::_THINNING], known), float(len(y) * y.var())
        groups, mean = table.rules.groups, float(y.mean())
        return cls(Parts(sources, known), doubtful, groups, spread, mean, glimpse)

    def rows(self, objective: Objective) -> Parts[Rows]:
        return self.known.flat_map(partial(_known_blocks, objective))

    def blocks(self, objective: Objective) -> Parts["Block"]:
        reach = UNBOUNDED_REACH * np.append(np.where(self.spread > 0, self.spread, 1.0), 1.0)
        return self.doubtful.flat_map(partial(_blocks, objective, self.groups, reach, self.mean))


@dataclass(frozen=True)
class Block:
    """Some doubtful rows, in the objective's coordinates."""

    objective: Objective
    given: Holes
    holes: Holes
    #: The finite part of `holes`, in which the adversary looks.
    searched: Holes
    plausible: Floats
    y: Floats
    side: Floats

    def worst_case(self, holes: Holes) -> WorstCase:
        none = Rows.unweighted(self.plausible[:0], self.y[:0])
        return WorstCase(self.objective.loss, 0 * self.objective.penalty, none, holes, self.y)

    def repair(self, rule: Floats) -> Floats:
        kind, first, second = rule[0, 0], rule[1], rule[2]
        if kind == PLAUSIBLE:
            return self.plausible
        if kind in (BY_TARGET, EXTREME):
            return self.searched.extreme(self.side[:, None] * first if kind == BY_TARGET else first)
        costliest = self.worst_case(self.searched).repair(first)
        if kind == COSTLIEST:
            return costliest
        return best_response(self.objective.loss, self.searched, self.y, first, second, costliest)

    def repaired(self, rule: Floats) -> Rows:
        return Rows.unweighted(self.repair(rule), self.y)

    def in_table_terms(self, rule: Floats) -> tuple[Floats, Mask]:
        """The repaired rows, and their open cells."""
        return self.objective.outward(self.repair(rule), self.holes, self.given), self.given.open


def rule_of(kind: int, first: Floats, second: Floats | None = None) -> Floats:
    """A repair of all the rows, as its kind and up to two models."""
    return np.array([np.full(len(first), kind), first, first if second is None else second])


def block_rows(width: int) -> int:
    return max(_BLOCK_CELLS // (width + 10), 4 * width)


def _known_blocks(objective: Objective, piece: Known) -> Iterator[Rows]:
    for at in slices(len(piece.y), block_rows(piece.X.shape[1])):
        y = piece.y[at] - objective.target_shift
        # Sums down a few long columns are several times quicker in this order.
        A = objective.design(piece.X[at], np.empty((len(y), len(objective.penalty)), order="F"))
        yield Rows.unweighted(A, y)


def _blocks(
    objective: Objective, groups: tuple[Indices, ...], reach: Floats, mean: float, piece: Doubtful
) -> Iterator[Block]:
    for at in slices(len(piece.y), block_rows(piece.low.shape[1])):
        low, high, plausible, y = (own[at] for own in piece)
        given = Holes(low, high, groups).rows(np.ones(len(y), dtype=bool))
        holes = Holes(objective.design(low), objective.design(high), given.groups)
        plausible, side = objective.design(plausible), np.where(y > mean, 1.0, -1.0)
        searched = holes.made_finite(plausible, reach) if holes.unbounded_columns.any() else holes
        yield Block(objective, given, holes, searched, plausible, y - objective.target_shift, side)
