"""Checks on multiple imputation: whether its chains settled, and where its conclusions tip."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from nullproof._core.errors import InputError
from nullproof.infer import Estimate, Imputations, Sensitivity
from nullproof.plot._canvas import (
    BLUE,
    GREY,
    MOST_PANELS,
    ORANGE,
    Picture,
    label,
    panels,
    require,
    styled,
)

_MOST_CHAINS = 20
_MOST_ROUNDS = 100
_AMOUNTS = {"shift": "Shift of", "scale": "Factor on", "switch": "Share switched in"}


@styled
def traces(result: Estimate | Imputations) -> Picture:
    """The mean of the imputed values by round, for the 12 columns with the most holes."""
    require(result, Estimate | Imputations, "the result of estimate or of multiple_impute")
    draws, rhat = result._draws, result.rhat
    if draws.traces.shape[1] < 2:
        raise InputError("There are no chains to draw: only chained equations have rounds.")
    shown = list(reversed(range(len(rhat))))[:MOST_PANELS]
    figure, grid = panels(list(rhat.index[shown]), len(rhat), "imputed columns")
    rounds = np.arange(draws.traces.shape[1])[:: 1 + draws.traces.shape[1] // _MOST_ROUNDS]
    for axes, at in zip(grid, shown, strict=True):
        color = ORANGE if draws.unsettled[at] else BLUE
        means = draws.traces[:_MOST_CHAINS, rounds, at, 0].T
        axes.plot(rounds + 1, means, color=color, alpha=0.45, linewidth=0.8)
        ratio = "" if np.isnan(rhat.iloc[at]) else f" (R-hat {rhat.iloc[at]:.2f})"
        is_share = draws.table.variables[draws.table.drawn[at]].has_classes
        axes.set(xlabel=f"Round{ratio}", ylabel="Share of commonest" if is_share else "Mean")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure


@styled
def tipping(study: Sensitivity) -> Picture:
    """Each term's interval as the imputed values move, for 12 terms: first those that tip."""
    require(study, Sensitivity, "the result of an estimate's sensitivity()")
    points = study.tipping_points[["below", "above"]]
    terms = [term for term in points.index if term != "Intercept"] or list(points.index)
    shown = sorted(terms, key=lambda term: points.loc[term].isna().all())[:MOST_PANELS]
    figure, grid = panels(shown, len(terms), "terms")
    for axes, term in zip(grid, shown, strict=True):
        curve = study.table[study.table["term"] == term]
        amounts = curve["amount"]
        axes.fill_between(
            amounts, curve["ci_low"], curve["ci_high"], color=BLUE, alpha=0.2, linewidth=0
        )
        axes.plot(amounts, curve["estimate"], color=BLUE)
        axes.axhline(0, color=GREY, linewidth=0.8)
        for point in points.loc[term].dropna():
            axes.axvline(point, color=ORANGE, linestyle="--")
        axes.set_xlabel(f"{_AMOUNTS[study.kind]} {label(study.column, 22)}")
    return figure
