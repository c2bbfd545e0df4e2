"""The page of a comparison of imputation methods."""

from typing import Any

import pandas as pd

from nullproof import plot
from nullproof._report.imputation import Record, comparison_parts
from nullproof._report.page import Illustration, Page, Section
from nullproof._report.plain import Notes
from nullproof._report.treatment import Origin

_SCORES = "Each method's scores, with one standard deviation either way across the repeats."


def comparison_page(
    scores: pd.DataFrame, outcome: Record, example: tuple[Any, Any, Any], origin: Origin
) -> Page:
    setting, rows, legend = comparison_parts(outcome)
    best, *others = outcome["methods"]
    name, measure = best["method"], "accuracy" if best["rmse"] is None else "rmse"
    reach = best[f"{measure}_sd"] or 0.0
    close = [own["method"] for own in others if abs(own[measure] - best[measure]) <= reach]
    lead = [
        ("Close", f"Within its spread between repeats: {', '.join(close)}." * bool(close)),
        ("Method", f"{setting} Real holes may be harder, if they are unlike these."),
        ("Next", "To fill the table:", origin.command("impute", f"-o filled.csv --method {name}")),
    ]
    holed, filled, truth = example
    guesses = f"The hidden values against the fills of {name}. Good numbers lie near the line."
    sections = [
        Section(
            "Scores",
            [Illustration(plot.comparison(scores), _SCORES), Notes(("", own) for own in legend)],
        ),
        Section(
            "Column by column", [Illustration(plot.imputed(holed, filled, truth=truth), guesses)]
        ),
    ]
    what = "categories" if measure == "accuracy" else "numbers"
    headline = f"On this table, the method {name} guessed the hidden {what} best."
    if not others:
        headline = f"How well the method {name} guessed the hidden cells of this table."
    return Page(headline, [Notes(lead), rows], sections, subject="nullproof compare")
