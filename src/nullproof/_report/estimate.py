"""What `estimate` prints: the coefficients, their assumptions, and what happens if those fail."""

from collections.abc import Mapping
from typing import Any

from nullproof._core.text import number
from nullproof._report.plain import (
    Block,
    Grid,
    Notes,
    as_text,
    count,
    first_few,
    p_clause,
    p_text,
    sentences,
)
from nullproof.infer._draws.sampling import HIGH_RHAT

Record = Mapping[Any, Any]

_FAMILIES = {"linear": "Linear", "logistic": "Logistic", "poisson": "Poisson"}
_MAR = (
    "MAR: given the observed values, the chance of a hole does not depend on the missing ones. No "
    "test on the table can confirm this."
)


def estimate_text(outcome: Record, width: int = 100) -> str:
    studies = (block for own in outcome.get("sensitivity", []) for block in sensitivity_blocks(own))
    return as_text([*estimate_blocks(outcome), *studies], width)


def estimate_blocks(outcome: Record) -> list[Block]:
    tail = [
        ("Tests", _tests(outcome["joint_tests"])),
        ("Deletion", _deletion(outcome)),
        ("Tables", _tables(outcome)),
        ("Assumes", _assumes(outcome)),
    ]
    return [
        Notes([("Model", _model(outcome)), ("Data", _data(outcome))]),
        _coefficients(outcome),
        Notes(tail),
        _selection(outcome["selection"]) if outcome["selection"] else Notes(),
    ]


def _model(outcome: Record) -> str:
    units = {
        "logistic": f"Coefficients are log odds of {outcome['event']}.",
        "poisson": "Coefficients are logs of rate ratios.",
    }
    errors = " with robust errors" * outcome["robust"]
    title = f"{_FAMILIES[outcome['family']]} regression{errors} ({outcome['formula'].strip()})."
    counted = [f"{name!r} counts {unit}." for name, unit in outcome["units"].items()]
    return sentences(title, units.get(outcome["family"], ""), *counted)


def _data(outcome: Record) -> str:
    rows, incomplete = count(outcome["rows"], "row"), outcome["incomplete_rows"]
    if not incomplete:
        return f"{rows}, with no hole in the formula's columns. This is the ordinary fit."
    size = f"{rows}, {incomplete:,} of them with a hole in the formula's columns."
    if outcome["m"] is None:
        return f"{size} Fitted after {outcome['method']} deletion."
    how = "chained equations" if outcome["method"] == "chained" else "bootstrap EM"
    helpers = first_few(list(map(repr, outcome["helper_columns"])), 4)
    return (
        f"{size} Pooled over {outcome['m']} tables from "
        f"{how}{helpers and f', helped by {helpers}'}."
    )


def _coefficients(outcome: Record) -> Grid:
    interval = f"{100 * outcome['level']:g}% interval"
    rows = [["Term", "Estimate", "Std. error", interval, "p"]]
    for own in outcome["terms"]:
        rows.append(
            [
                own["term"],
                number(own["estimate"]),
                number(own["std_error"]),
                _interval(own),
                p_text(own["p_value"]),
            ]
        )
    if outcome["m"]:
        cells = ["FMI", *(f"{own['fmi']:.0%}" for own in outcome["terms"])]
        rows = [[*row, cell] for row, cell in zip(rows, cells, strict=True)]
    if outcome["incomplete_rows"] and outcome["complete_rows"] and outcome["method"] != "listwise":
        beside = [
            f"{number(own['estimate'])} ({_interval(own)})" for own in outcome["complete_rows"]
        ]
        rows = [
            [*row, cell] for row, cell in zip(rows, ["Complete rows only", *beside], strict=True)
        ]
    return Grid(rows)


def _interval(term: Record) -> str:
    return f"{number(term['ci_low'])} to {number(term['ci_high'])}"


def _tests(tests: list[Record]) -> str:
    parts = [
        f"{own['term']}: F({own['df']}, "
        f"{'∞' if own['df_error'] is None else format(own['df_error'], '.0f')}) = "
        f"{own['statistic']:.3g}, {p_clause(own['p_value'])}"
        for own in tests
    ]
    return f"That all of a term's coefficients are 0. {'; '.join(parts)}." if parts else ""


def _deletion(outcome: Record) -> str:
    lost = outcome["discarded"]
    if not outcome["incomplete_rows"]:
        return ""
    if outcome["method"] == "pairwise":
        ends = dict.fromkeys(f"{lost[f'{end}_rows_in_a_pair']:,}" for end in ("fewest", "most"))
        return f"Each covariance uses {' to '.join(ends)} of the rows, and discards the rest."
    holes = sorted(lost["holes_by_column"].items(), key=lambda item: -item[1])
    failure = outcome["complete_rows_failure"]
    return sentences(
        f"Using only complete rows discards {count(lost['rows'], 'row')} "
        f"({lost['rows'] / outcome['rows']:.0%}) and "
        f"{count(lost['observed_cells'], 'observed cell')}.",
        f"Holes: {first_few([f'{name!r} {own:,}' for name, own in holes], 4)}.",
        f"Those rows alone cannot be fitted. {failure}" if failure else "",
    )


def _tables(outcome: Record) -> str:
    if not outcome["m"]:
        return ""
    needed, settling = (
        outcome["tables_needed"],
        "R-hat shows no sign of unsettled chains that matter.",
    )
    if max(filter(None, outcome["rhat"].values()), default=0) > HIGH_RHAT:
        settling = "Some R-hat is high, but there are too few tables, rounds or holes to tell why."
    if unsettled := outcome["unsettled"]:
        settling = f"The chains have not settled for {first_few(list(map(repr, unsettled)), 3)}."
    advice = f"{outcome['m']} tables are enough for errors that vary by under 5% between seeds."
    if needed > outcome["m"]:
        advice = f"Use about {needed} tables for errors that vary by under 5% between seeds."
    return sentences(
        "FMI is the share of a term's information that the holes cost.",
        advice,
        settling if any(outcome["rhat"].values()) else "",
    )


def _assumes(outcome: Record) -> str:
    if not outcome["incomplete_rows"]:
        return ""
    if outcome["method"] == "listwise":
        return "Given the predictors, whether a row is complete does not depend on its outcome."
    if outcome["method"] == "pairwise":
        return "MCAR: the holes are unrelated to any value."
    if outcome["selection"]:
        return (
            f"The selection model below for {outcome['selection']['column']!r}, and MAR for the "
            "other columns."
        )
    return _MAR


def selection_text(model: Record) -> str:
    return as_text([_selection(model)])


def _selection(model: Record) -> Notes:
    low, high = model["slope_interval"]
    trend = (
        "Higher values are more often missing."
        if low > 0
        else "Lower values are more often missing."
        if high < 0
        else "MAR, with a slope of 0, is not ruled out."
    )
    paragraphs = [
        (
            "Hiding",
            f"Each unit of {model['column']!r} adds {number(model['slope'])} to its log odds of "
            f"being missing (95% interval {number(low)} to {number(high)}). {trend}",
        ),
        (
            "Mean",
            f"{number(model['mean'])} over all rows "
            f"({' to '.join(map(number, model['mean_interval']))}): "
            f"{number(model['observed_mean'])} where observed, {number(model['missing_mean'])} "
            "where missing.",
        ),
        ("Assumes", f"{model['assumption']} The table cannot confirm this."),
    ]
    return Notes(paragraphs)


def sensitivity_blocks(study: Record) -> list[Block]:
    name, (low, high) = repr(study["column"]), map(number, study["range"])
    if study["kind"] == "switch":
        back, forth = study["levels"]
        what = (
            f"A share of the imputed values of {name}, from {low} to {high}, changes to {forth!r}"
        )
        what += f", or to {back!r} if it is negative." if study["range"][0] < 0 else "."
    elif study["kind"] == "scale":
        what = f"The imputed values of {name} are multiplied by {low} to {high}."
    else:
        what = (
            f"The imputed values of {name} move by {low} to {high}; its standard deviation is "
            f"{number(study['spread'])}."
        )
    rows = [["Term", "Conclusion", "Tipping point"]]
    for own in study["tipping_points"]:
        points = [
            f"{side} {number(own[side])}" for side in ("below", "above") if own[side] is not None
        ]
        rows.append([own["term"], own["conclusion"], " or ".join(points) or "none in this range"])
    gloss = "A conclusion changes where its interval starts or stops holding 0."
    warning = Notes([("Warning", study["warning"] or "")])
    return [Notes([("What if", sentences(what, gloss))]), Grid(rows), warning]
