"""What `impute`, `ampute` and `compare` print."""

from collections.abc import Mapping, Sequence
from typing import Any

from nullproof._report.estimate import selection_text
from nullproof._report.plain import Grid, count, first_few, grid

Record = Mapping[Any, Any]

_MEASURES = {
    "rmse": "RMSE: error of the numbers, in standard deviations. Lower is better.",
    "accuracy": "Accuracy: share of the categories guessed right.",
    "distortion": "Distortion: how unlike the true values the fills are distributed, from 0 to 1.",
    "downstream": "Downstream: cross-validated R² or accuracy of a linear model for the target.",
    "seconds": "",
}


def filled_text(outcome: Record) -> str:
    columns, output = outcome["columns"], outcome["output"]
    if not columns:
        return f"The table has no holes. Wrote it to {output}."
    left = sum(column["holes"] - column["filled"] for column in columns)
    head = (
        f"Filled {count(outcome['filled'], 'cell')} by the method {outcome['method']}"
        f"{f', and left {left:,} empty' if left else ''}. Wrote {output}."
    )
    rows = [[c["column"], f"{c['holes']:,}", f"{c['filled']:,}", _error(c)] for c in columns]
    if not any(row[-1] for row in rows):
        return f"{head}\n\n{grid([['Column', 'Holes', 'Filled'], *(row[:3] for row in rows)])}"
    return (
        f"{head}\n\n{grid([['Column', 'Holes', 'Filled', 'Expected error'], *rows])}\n\n"
        "The errors were measured on observed cells. If a value's absence depends on the value "
        "itself,\nthey may be larger."
    )


def stack_text(outcome: Record) -> str:
    m, advised = outcome["m"], outcome["tables_advised"]
    head = (
        f"Wrote {count(m, 'table')} to {outcome['output']}, one below the other, each with "
        f"{count(outcome['filled'], 'cell')} filled.\nThe first two columns number the tables and "
        "their rows."
    )
    rows = [
        [
            c["column"],
            f"{c['holes']:,}",
            f"{c['filled']:,}",
            c["method"] or "",
            f"{c['rhat']:.2f}" if c["rhat"] else "",
        ]
        for c in outcome["columns"]
    ]
    advice = (
        "Analyse each table by itself and pool the results, as nullproof estimate does. Never "
        "average the tables,\nor analyse them as one."
    )
    if advised > m:
        advice += f" For this share of incomplete rows, about {advised} tables are advised."
    table = grid([["Column", "Holes", "Filled", "Method", "R-hat"], *rows]) if rows else ""
    if any(row[-1] for row in rows):
        table += (
            "\n\nR-hat is near 1 once the chains have settled. With few holes, it matters little."
        )
    selection = outcome["selection"] and selection_text(outcome["selection"])
    return "\n\n".join(filter(None, [head, table, selection, advice]))


def _error(column: Record) -> str:
    if column.get("accuracy") is not None:
        return (
            f"{1 - column['accuracy']:.1%} wrong (the mode: {1 - column['baseline_accuracy']:.1%})"
        )
    if column.get("rmse") is not None:
        return f"RMSE {_rounded(column['rmse'])} (the mean: {_rounded(column['baseline_rmse'])})"
    return ""


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if 100 <= number < 1e12 else f"{number:.3g}"


def amputed_text(outcome: Record) -> str:
    rows = [
        [c["column"], f"{c['hidden']:,}", f"{c['rate']:.1%}", first_few(c["causes"], 3)]
        for c in outcome["columns"]
    ]
    return (
        f"Hid {count(outcome['hidden'], 'cell')} ({outcome['mechanism'].upper()}): "
        f"{outcome['achieved_rate']:.1%} of these columns' observed cells, for a requested "
        f"{outcome['rate']:.1%}.\nWrote {outcome['output']}.\n\n"
        + grid([["Column", "Hidden", "Rate", "Depends on"], *rows])
    )


def comparison_text(outcome: Record) -> str:
    setting, rows, legend = comparison_parts(outcome)
    return "\n\n".join([setting, grid(rows), "\n".join(legend)])


def comparison_parts(outcome: Record) -> tuple[str, Grid, list[str]]:
    methods: Sequence[Record] = outcome["methods"]
    shown = [name for name in _MEASURES if any(method[name] is not None for method in methods)]
    heads = ["Method", *(name.upper() if name == "rmse" else name.title() for name in shown)]
    rows = [[method["method"], *(_spread(method, name) for name in shown)] for method in methods]
    setting = (
        f"Hid {outcome['rate']:.0%} of the observed cells ({outcome['mechanism'].upper()}), "
        f"{count(outcome['repeats'], 'time')}."
    )
    if outcome["repeats"] > 1:
        setting += " Each figure is a mean ± its standard deviation."
    return setting, Grid([heads, *rows]), list(filter(None, map(_MEASURES.get, shown)))


def _spread(method: Record, name: str) -> str:
    mean, spread, places = method[name], method[f"{name}_sd"], 2 if name == "seconds" else 3
    if mean is None:
        return ""
    return f"{mean:.{places}f}" + ("" if spread is None else f" ± {spread:.{places}f}")
