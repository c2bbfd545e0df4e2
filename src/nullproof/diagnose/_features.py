"""The ways in which a column may differ between two groups of rows, and by how much it does."""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy
from scipy.stats import rankdata

from nullproof._core.arrays import Floats, Mask
from nullproof.diagnose._survey import Variable

_MOST_LEVELS = 20
#: Past this, ranks are too tied for a normal approximation.
_MOST_SKEW = 1.0
_SPIKE = 0.25


class Feature(NamedTuple):
    """A score for each observed cell: ranks, or the indicator of `side` itself."""

    scores: Floats
    is_indicator: bool
    #: The cells with high scores, and words for them and for the rest.
    side: Mask
    words: tuple[str, str]


def features(variable: Variable) -> list[Feature]:
    """None changes with the column's scale, and outliers have no hold on any."""
    values = variable.values[variable.seen]
    support, counts = np.unique(values, return_counts=True)
    if len(support) < 2:
        return []
    common = np.argsort(-counts, kind="stable")
    if len(support) == 2:
        words = f"is {variable.text(support[1])}", f"is {variable.text(support[0])}"
        return [_indicator(values == support[1], words)]
    if not variable.is_discrete:
        common = common[: int(counts.max() > _SPIKE * len(values))]
    texts = {code: variable.text(code) for code in support[common[:_MOST_LEVELS]]}
    found = [_indicator(values == code, (f"is {t}", f"is not {t}")) for code, t in texts.items()]
    return found if variable.levels else _ordered(variable, values, support) + found


def _indicator(side: Mask, words: tuple[str, str]) -> Feature:
    return Feature(side.astype(float), True, side, words)


def _ordered(variable: Variable, values: Floats, support: Floats) -> list[Feature]:
    """Whether a value is high, and whether it is far from the middle."""
    ranks = (rankdata(values) - 0.5) / len(values) - 0.5
    low, middle, high = np.quantile(values, [0.25, 0.5, 0.75], method="lower")
    middle = min(middle, support[-2])
    words = f"is above {variable.text(middle)}", f"is at most {variable.text(middle)}"
    found = [Feature(ranks, False, values > middle, words)]
    if _skew(ranks) > _MOST_SKEW:
        return [_indicator(values > middle, words)]
    outside = (values < low) | (values > high)
    if not variable.is_discrete and outside.any() and _skew(np.abs(ranks)) <= _MOST_SKEW:
        span = f"{variable.text(low)} to {variable.text(high)}"
        found.append(Feature(np.abs(ranks), False, outside, (f"is outside {span}", f"is {span}")))
    return found


def _skew(scores: Floats) -> float:
    centred = scores - scores.mean()
    return float(abs(np.mean(centred**3)) / np.mean(centred**2) ** 1.5)


class Contrast:
    """Chi-squared statistics for sets of holes against features, given the sums over the holes."""

    def __init__(self, holes: Floats, own: list[Feature]) -> None:
        self.scores = np.column_stack([feature.scores for feature in own])
        self.is_indicator = np.array([feature.is_indicator for feature in own])
        self.rows, self.holes = len(self.scores), holes[:, None]
        self.totals = self.scores.sum(axis=0)
        self.expected = self.holes * self.totals / self.rows
        sizes = self.holes * (self.rows - self.holes) / (self.rows - 1)
        self._variance = sizes * self.scores.var(axis=0)

    def squares(self, sums: Floats) -> Floats:
        """The squared correlations, times the rows less one."""
        return (sums - self.expected) ** 2 / self._variance

    def statistics(self, sums: Floats) -> Floats:
        """An indicator gets its deviance: one hole at a rare level has a huge square."""
        statistics, at = self.squares(sums), self.is_indicator
        both, totals = sums[..., at], self.totals[at]
        cells = both, self.holes - both, totals - both, self.rows - self.holes - totals + both
        margins = self.holes, self.rows - self.holes, totals, self.rows - totals
        entropy = sum(xlogy(n, n) for n in cells) - sum(xlogy(n, n) for n in margins)
        statistics[..., at] = 2 * (entropy + xlogy(self.rows, self.rows))
        return statistics


def holm(p_values: Floats) -> Floats:
    """Corrected so that, whatever their dependence, any false alarm has at most this chance."""
    order, adjusted = np.argsort(p_values, kind="stable"), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1.0)
