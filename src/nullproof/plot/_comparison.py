"""The scores of imputation methods, side by side."""

import pandas as pd
from matplotlib.ticker import MaxNLocator

from nullproof._core.errors import InputError
from nullproof.plot._canvas import BLUE, PALE, Picture, canvas, name_lines, require, styled

_TITLES = {
    "rmse": "RMSE (lower is better)",
    "accuracy": "Accuracy",
    "distortion": "Distortion (lower is better)",
    "downstream": "Downstream score",
}


@styled
def comparison(scores: pd.DataFrame) -> Picture:
    """Each method's mean scores, with their standard deviations across the repeats."""
    require(scores, pd.DataFrame, "the result of evaluate.compare")
    shown = [name for name in _TITLES if name in scores and scores[name].notna().any()]
    if not shown:
        raise InputError("This picture needs the result of evaluate.compare.")
    figure = canvas(0.9 + 0.24 * len(scores))
    grid = figure.subplots(1, len(shown), sharey=True, squeeze=False)[0]
    for axes, name in zip(grid, shown, strict=True):
        spread = scores[f"{name}_sd"].fillna(0)
        axes.errorbar(
            scores[name], range(len(scores)), xerr=spread, fmt="o", color=BLUE, markersize=4
        )
        axes.set_title(_TITLES[name])
        axes.grid(axis="y", color=PALE)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        name_lines(axes, list(scores.index))
    return figure
