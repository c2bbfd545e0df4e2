"""The pages of an estimate and of its sensitivity."""

from nullproof import plot
from nullproof._report.estimate import Record, estimate_blocks, sensitivity_blocks
from nullproof._report.page import Illustration, Page, Section
from nullproof._report.plain import Notes, first_few, names_text
from nullproof.infer import Estimate, Sensitivity

_INTERVALS = "Each estimate with its interval. Every line has its own scale, and all share 0."
_IMPUTED = (
    "Observed values beside imputed ones. Under MAR they may rightly differ; look for values that "
    "make no sense."
)
_TRACES = (
    "The mean of each column's imputed values, round by round, with a line for each table. Settled "
    "chains cross freely and show no trend."
)
_TIPPING = "Each estimate and its interval as the imputed values move. Dashes mark tipping points."


def estimate_page(result: Estimate, outcome: Record, studies: list[Sensitivity]) -> Page:
    setting, table, *rest = estimate_blocks(outcome)
    intervals = Illustration(plot.coefficients(result), _INTERVALS)
    sections = [Section("Estimates", [intervals, *rest])]
    sections += [
        Section(f"If {own.column!r} is not MAR", sensitivity_page(own).lead) for own in studies
    ]
    if result.pooled:
        parts = [Illustration(plot.imputed(result), _IMPUTED)]
        if result.method == "chained":
            parts.append(Illustration(plot.traces(result), _TRACES))
        sections.append(Section("The imputations", parts))
    fragile = Notes([("Deletion", _unlike_deletion(outcome)), ("What if", _tipped(studies))])
    return Page(
        _headline(outcome), [setting, table, fragile], sections, subject="nullproof estimate"
    )


def sensitivity_page(study: Sensitivity) -> Page:
    lead = [*sensitivity_blocks(study.to_dict()), Illustration(plot.tipping(study), _TIPPING)]
    return Page("", lead, subject=f"Sensitivity to {study.column}")


def _signs(terms: list[Record]) -> dict[str, int]:
    slopes = [own for own in terms if own["term"] != "Intercept"] or terms
    return {own["term"]: (own["ci_low"] > 0) - (own["ci_high"] < 0) for own in slopes}


def _headline(outcome: Record) -> str:
    signs, level = _signs(outcome["terms"]), f"{100 * outcome['level']:g}%"
    clear = [
        f"{word} 0 for {first_few(terms, 2)}"
        for sign, word in ((1, "above"), (-1, "below"))
        if (terms := [term for term in signs if signs[term] == sign])
    ]
    if not clear:
        return f"No term is clear of 0 at the {level} level."
    return f"The {level} interval is {', and '.join(clear)}."


def _unlike_deletion(outcome: Record) -> str:
    if not (outcome["m"] and outcome["complete_rows"]):
        return ""
    ours, theirs = _signs(outcome["terms"]), _signs(outcome["complete_rows"])
    changed = [term for term in ours if ours[term] != theirs.get(term)]
    if not changed:
        return "The complete rows alone lead to the same conclusions."
    return f"The complete rows alone lead to another conclusion for {first_few(changed, 4)}."


def _tipped(studies: list[Sensitivity]) -> str:
    if not studies:
        return ""
    points = (own.tipping_points[["below", "above"]].dropna(how="all") for own in studies)
    terms = list(dict.fromkeys(term for own in points for term in own.index if term != "Intercept"))
    moved = f"Moving the imputed values of {names_text(own.column for own in studies)}"
    found = (
        f"{moved} far enough changes the conclusion for {first_few(terms, 4)}."
        if terms
        else f"{moved} changes no conclusion within the range tried."
    )
    if any(own.warning for own in studies):
        return f"{found} All arms move at once, so a difference between them is hardly tested."
    return found
