"""The counts and patterns of the holes, in words."""

from collections.abc import Mapping
from typing import Any

from nullproof._report.plain import (
    Block,
    Grid,
    Notes,
    count,
    first_few,
    names_text,
    percent,
    sentences,
)

Record = Mapping[Any, Any]

MOST_LINES = 15
_GLOSS = (
    "Influx is high if much is observed beside a column's holes, and outflux if the column is "
    "observed where others are missing. Both run from 0 to 1."
)


def pattern_blocks(outcome: Record) -> list[Block]:
    return [Notes(pattern_notes(outcome)), *column_blocks(outcome, MOST_LINES)]


def pattern_notes(outcome: Record) -> list[tuple[str, str]]:
    return [
        ("Data", _data(outcome)),
        ("Patterns", _patterns(outcome)),
        ("Together", _together(outcome)),
    ]


def holed_columns(outcome: Record) -> list[Record]:
    """The most holes first."""
    return sorted((own for own in outcome["columns"] if own["holes"]), key=lambda c: -c["holes"])


def column_blocks(
    outcome: Record, most: int, remarks: Mapping[str, str] | None = None
) -> list[Block]:
    if not (columns := holed_columns(outcome)):
        return []
    rows = [["Column", "Holes", "Share", "Influx", "Outflux", "Most often missing where"]]
    lines = [[own] for own in columns]
    if len(lines) > most:
        lines = _merged(columns, outcome["together"])
    for own, *alike in lines[:most]:
        figures = (
            f"{own['holes']:,}",
            percent(own["share"]),
            f"{own['influx']:.2f}",
            f"{own['outflux']:.2f}",
        )
        name = own["column"] + f" and {len(alike):,} alike" * bool(alike)
        rows.append([name, *figures, (remarks or {}).get(own["column"], "")])
    rest = f"{count(sum(map(len, lines[most:])), 'more column')} with holes did not fit here."
    return [
        Grid(rows if remarks else [row[:-1] for row in rows]),
        Notes([("Columns", sentences(rest * (len(lines) > most), _GLOSS))]),
    ]


def _merged(columns: list[Record], groups: list[Record]) -> list[list[Record]]:
    """One line for the columns that always go missing together."""
    first = {n: own["columns"][0] for own in groups if own["overlap"] == 1 for n in own["columns"]}
    lines: dict[str, list[Record]] = {}
    for own in columns:
        lines.setdefault(first.get(own["column"]) or own["column"], []).append(own)
    return list(lines.values())


def _data(outcome: Record) -> str:
    rows, width, holes = outcome["rows"], len(outcome["columns"]), outcome["missing_cells"]
    size = f"{count(rows, 'row')} and {count(width, 'column')}"
    if not holes:
        return f"{size}."
    incomplete, worst = outcome["incomplete_rows"], outcome["by_row"][-1]
    return (
        f"{size}, with {count(holes, 'hole')} ({percent(holes / rows / width)} of the cells) in "
        f"{count(len(holed_columns(outcome)), 'column')} and {count(incomplete, 'row')} "
        f"({percent(incomplete / rows)}). The most in a row is {worst['holes']:,}, in "
        f"{count(worst['rows'], 'row')}."
    )


def _patterns(outcome: Record) -> str:
    if len(holed_columns(outcome)) < 2:
        return ""
    common = [
        f"{names_text(own['missing'], 3)} ({count(own['rows'], 'row')})"
        for own in outcome["patterns"]
        if own["missing"]
    ]
    shape = (
        "They are monotone: a row that lacks one column lacks all the emptier ones, as with "
        "dropout."
        if outcome["monotone"]
        else "They are not monotone (nested, as after dropout)."
    )
    least = "" if outcome["has_every_pattern"] else "at least "
    return (
        f"The rows have {least}{count(outcome['distinct_patterns'], 'pattern')}. Most often they "
        f"lack {'; or '.join(common[:2])}. {shape}"
    )


def _together(outcome: Record) -> str:
    groups = [
        f"{names_text(own['columns'])} "
        f"({'always' if own['overlap'] == 1 else percent(own['overlap']) + ' overlap'})"
        for own in outcome["together"]
    ]
    return f"These go missing in the same rows: {first_few(groups, 3, '; ')}." if groups else ""
