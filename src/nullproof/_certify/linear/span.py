"""Which directions of the weights the rows pin down, on some repair or on all."""

import numpy as np

from nullproof._certify.collinearity import Collinearity, cell_noise, collinearity, leaves_span
from nullproof._certify.holes import Holes
from nullproof._certify.linear.objective import Objective
from nullproof._certify.rows import Rows
from nullproof._core.arrays import Mask


def redundancy(objective: Objective, rows: Rows, holes: Holes) -> Collinearity:
    """The columns that are redundant on every repair. A penalty leaves none."""
    width = len(objective.penalty)
    if objective.penalty.any():
        return Collinearity.none(width)
    # A cell that can move, however little, breaks any relation that its column is in.
    moving = holes.open_numeric.any(axis=0)
    fixed = np.flatnonzero(~moving)
    if not len(fixed):
        return Collinearity.none(width)
    # In the other columns, every repaired row is one repair plus moves between open levels.
    span = [rows.A, holes.extreme(np.zeros(width))]
    for group in holes.groups:
        levels = np.eye(width)[group[holes.open[:, group].any(axis=0)]]
        span.append(levels[1:] - levels[:1])
    found = collinearity(np.vstack(span)[:, fixed], objective.scales.of(fixed), rows.mixed)
    if not found.exact:
        return Collinearity.none(width)
    return Collinearity(
        np.append(fixed[found.independent], np.flatnonzero(moving)),
        fixed[found.dependent],
        np.pad(found.relation, ((0, moving.sum()), (0, 0))),
    )


def beyond_reach(objective: Objective, rows: Rows, holes: Holes) -> Mask:
    """Incomplete rows that are unbounded, or that go where nothing gives the objective curvature.

    The second kind holds, say, a level that no complete row has.
    """
    wild = np.any(np.isinf(holes.low) | np.isinf(holes.high), axis=1)
    if objective.penalty.any() or not len(rows):
        return wild
    for flat in collinearity(rows.A, objective.scales, rows.mixed).null_space().T:
        for direction in (flat, -flat):
            repair = holes.extreme(direction)
            wild |= leaves_span(repair, cell_noise(repair, objective.scales.shift), flat[:, None])
    return wild
