"""For each column with holes, the other columns whose values predict them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from nullproof._core.arrays import Floats
from nullproof._core.progress import report
from nullproof.diagnose._features import Contrast, features, holm
from nullproof.diagnose._survey import Survey, Variable

LEVEL = 0.05
_FIELDS = ["column", "predictor", "where", "share_there", "share_elsewhere", "strength", "p_value"]
#: Outside this range of deviance, the exact tail would change no conclusion.
_WORTH_EXACTNESS = 2.0, 200.0


def predictors(survey: Survey) -> tuple[pd.DataFrame, int]:
    """The pairs that are significant after Holm's correction, and how many were tested."""
    sets, variables = survey.hole_sets, list(survey.variables.values())
    missing = survey.missing[:, [members[0] for members in sets]]
    p_values: list[float] = []
    promising: list[tuple[Any, ...]] = []
    for done, variable in enumerate(variables if sets else ()):
        report("Finding what predicts the holes", done / len(variables))
        own, pairs = _against(variable, missing[variable.seen].astype(float))
        promising += [(len(p_values) + at, *pair) for at, pair in pairs.items()]
        p_values += own.tolist()
    adjusted = holm(np.array(p_values))
    found = [
        (survey.names[column], *pair, adjusted[test])
        for test, hole_set, *pair in promising
        if adjusted[test] < LEVEL
        for column in sets[hole_set]
    ]
    table = pd.DataFrame(found, columns=_FIELDS)
    table = table.sort_values("strength", ascending=False, kind="stable", ignore_index=True)
    return table, len(p_values)


def _against(variable: Variable, missing: Floats) -> tuple[Floats, dict[int, tuple[Any, ...]]]:
    """A p-value for each set of holes that varies in these rows, and words for the small ones."""
    own, holes = features(variable), missing.sum(axis=0)
    tested = np.flatnonzero((holes > 0) & (holes < len(missing)))
    if not own:
        return np.empty(0), {}
    contrast = Contrast(holes[tested], own)
    sums = (missing.T @ contrast.scores)[tested]
    # A correlation, discounted for the rows in which the predictor is missing.
    strengths = np.sqrt(contrast.squares(sums) / (len(variable.values) - 1))
    tails = _tails(contrast, sums)
    p_values = (tails.min(axis=1) * len(own)).clip(max=1.0)
    pairs = {}
    for at in np.flatnonzero(p_values < LEVEL).tolist():
        best = np.lexsort((-strengths[at], tails[at]))[0]
        feature, column = own[best], missing[:, tested[at]]
        shares = column[feature.side].mean(), column[~feature.side].mean()
        where = feature.words[int(shares[0] < shares[1])]
        pairs[at] = tested[at], variable.name, where, max(shares), min(shares), strengths[at, best]
    return p_values, pairs


def _tails(contrast: Contrast, sums: Floats) -> Floats:
    """Wilcoxon's test for ranks, and Fisher's for indicators."""
    statistics = contrast.statistics(sums)
    tails = stats.chi2.sf(statistics, 1)
    least, most = _WORTH_EXACTNESS
    a, b = np.nonzero(contrast.is_indicator & (least < statistics) & (statistics < most))
    rows, holes, totals = contrast.rows, contrast.holes[a, 0], contrast.totals[b]
    is_high = sums[a, b] > contrast.expected[a, b]
    drawn, marked = np.where(is_high, [sums[a, b], totals], [holes - sums[a, b], rows - totals])
    tails[a, b] = 2 * stats.hypergeom.sf(drawn - 1, rows, marked, holes)
    return tails
