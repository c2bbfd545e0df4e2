"""What to tell the user about a column once its type is chosen."""

import shlex
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nullproof._core.arrays import Floats
from nullproof._table import dates, numbers
from nullproof._table.column_types import words_among_numbers
from nullproof._table.markers import USUAL_MARKERS, warn_of_sentinels
from nullproof._table.options import Remarks, listing, quoted
from nullproof._table.spellings import folded
from nullproof._table.text_column import TextColumn

#: A column with more distinct values is free text or an identifier.
_MOST_LEVELS = 1000


def review_spelling(column: TextColumn, mark: str, beside_points: bool, remarks: Remarks) -> None:
    """`mark` is the decimal mark if it was inferred."""
    name = column.name
    if column.unit:
        remarks.note(f"Read {{columns}} as numbers, without the {column.unit!r}.", name)
    elif pc.any(pc.match_substring_regex(column.cells, r"[ '(]|-$")).as_py():
        remarks.note("Read spaced or signed figures in {columns} as numbers (see --text).", name)
    if mark == "," and beside_points:
        remarks.warn(
            "Read ',' as the decimal mark in {columns}, though other columns use '.'. "
            "If these are lists or codes, pass --text COL.",
            name,
        )
    elif mark == ",":
        remarks.note("Read ',' as the decimal mark in {columns} (--decimal overrides).", name)
    elif mark and numbers.any_holds(column.cells, ","):
        remarks.note("Read ',' as a thousands separator in {columns} (--decimal overrides).", name)


def review_numbers(name: str, plain: pa.Array, values: Floats, remarks: Remarks) -> None:
    if numbers.has_leading_zeros(plain):
        remarks.warn(
            "Read {columns} as numbers, dropping leading zeros. "
            "If they are codes, pass --text COL to keep them as written.",
            name,
        )
    if np.isinf(values).any():
        remarks.warn(
            "Found infinite values in {columns}. If they mean missing, pass --na=inf --na=-inf.",
            name,
        )
    warn_of_sentinels(values, name, remarks)


def review_dates(column: TextColumn, order: str, remarks: Remarks) -> None:
    how = f", {order} first" if order else ""
    if dates.has_time_zone(column.cells):
        how += ", converted to UTC"
    remarks.note(f"Read {{columns}} as dates{how}.", column.name)


def review_kept_text(column: TextColumn, remarks: Remarks) -> None:
    if kept := sorted(USUAL_MARKERS.intersection(column.cells.unique().to_pylist())):
        remarks.warn(
            f"Kept {listing(kept)} as written in column {column.name!r}. "
            f"If it means missing, pass {_na_option(column, kept[0])}."
        )


def review_text(column: TextColumn, own_markers: list[str], remarks: Remarks) -> None:
    """Say when a column is text by accident, or lost a marker that may be a value."""
    cells, name = column.cells, column.name
    if words := words_among_numbers(cells)[0]:
        at = pc.index(pc.is_in(cells, pa.array(words, cells.type)), True).as_py()
        remarks.warn(
            f"{column.example(at)} is not a number, so the column stays text. "
            f"It is numbers but for {listing(words)}. Correct the file, or if that means "
            f"missing, pass {_na_option(column, words[0])}."
        )
    elif numbers.all_match(cells, numbers.ANY_NUMBER):
        remarks.warn(
            "Kept {columns} as text: the numbers differ in their units or decimal marks, "
            "or do not fit --decimal. Write them one way.",
            name,
        )
    elif pc.mean(dated := numbers.matches(cells, dates.ANY_DATE)).as_py() > 0.5:
        at = pc.index(dated, False).as_py()
        fault = f"Column {name!r} mixes forms of date or holds an impossible one"
        remarks.warn(
            f"{fault if at < 0 else column.example(at) + ' is not a date'}, so the column stays "
            "text. Correct the file, or check --na, --day-first and --month-first."
        )
    elif "NA" not in own_markers and _has_na_among_codes(column):
        remarks.warn(
            "Read 'NA' as missing among the two-letter codes of {columns}. "
            "If it is a code, pass --text COL.",
            name,
        )


def review_levels(column: TextColumn, remarks: Remarks) -> None:
    """Male and male stay two levels, since Aa and aa may be two genotypes."""
    if len(levels := column.cells.unique()) > _MOST_LEVELS:
        return
    seen: dict[str, str] = {}
    for level in sorted(levels.to_pylist()):
        plain = folded(unicodedata.normalize("NFKC", level))
        if (first := seen.setdefault(plain.removesuffix("."), level)) != level:
            remarks.warn(
                f"Column {column.name!r} has both {quoted(first)} and {quoted(level)}, which count "
                "as different values: they differ in case, spaces, a final point or how a letter "
                "is stored. Write them one way, or pass --text COL if that is meant."
            )
            return


def _has_na_among_codes(column: TextColumn) -> bool:
    """NA is also Namibia and North America."""
    written = column.source.columns[column.name]
    return numbers.all_match(column.cells, "[A-Z]{2}") and pc.index(written, "NA").as_py() >= 0


def _na_option(column: TextColumn, marker: str) -> str:
    return "--na " + shlex.quote(f"{column.name}={marker}")
