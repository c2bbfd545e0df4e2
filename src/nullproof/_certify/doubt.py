"""Which cells the worst regret comes from. A diagnosis, not a bound."""

from collections.abc import Callable

import numpy as np

from nullproof._certify.adversary import Witness
from nullproof._certify.holes import Holes
from nullproof._certify.problem import Model, Problem
from nullproof._core.arrays import Floats, Indices


def column_doubt(problem: Problem[Model], model: Model, witness: Witness[Model]) -> Floats:
    """Each column's share of the rival's lead on the witness.

    A column's part is what the lead loses when its holes go back to plausible values.
    """

    def lead(rows: Floats, index: Indices) -> float:
        own = problem.row_losses(model, rows, index)
        return float(np.sum(own - problem.row_losses(witness.rival, rows, index)))

    doubt = np.zeros(problem.width)
    if witness.rival is not model:
        doubt = column_leads(problem.holes, witness.repair, problem.plausible, lead)
    return shares_of(doubt[: problem.table.X.shape[1]])


def column_leads(
    holes: Holes, repair: Floats, plausible: Floats, lead: Callable[[Floats, Indices], float]
) -> Floats:
    leads = np.zeros(holes.low.shape[1])
    for columns in (*np.flatnonzero(holes.open_numeric.any(axis=0))[:, None], *holes.groups):
        index = np.flatnonzero(holes.open[:, columns].any(axis=1))
        rows = repair[index]
        harmful = lead(rows, index)
        rows[:, columns] = plausible[np.ix_(index, columns)]
        leads[columns] = (harmful - lead(rows, index)) / len(columns)
    return leads


def shares_of(leads: Floats) -> Floats:
    leads = np.maximum(leads, 0.0)
    return leads / leads.sum() if leads.any() else leads
