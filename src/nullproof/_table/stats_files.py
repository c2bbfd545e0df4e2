"""An SPSS or Stata file as a frame, with its declared missing codes and its value labels."""

import io
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nullproof._core.errors import InputError, missing_extra
from nullproof._table import typed
from nullproof._table.options import ReadOptions, Remarks
from nullproof._table.source import MAX_CELLS, MAX_COLUMNS, check_limit

UNUSED_OPTIONS = [name for name in typed.UNUSED_OPTIONS if name != "encoding"]
# Before Stata 13 a file starts with its version, from 104 to 115, its byte order and a 1.
_SIGNATURES = {"SPSS": rb"\$FL[23]@\(#\)", "Stata": rb"<stata_d|[h-s][\x01\x02]\x01"}


def program_of(start: bytes) -> str | None:
    """Which program wrote a file, by its first eight bytes."""
    return next((name for name, mark in _SIGNATURES.items() if re.match(mark, start)), None)


def read_stats_file(data: bytes, options: ReadOptions, remarks: Remarks) -> pd.DataFrame:
    # The value labels come last, and pyreadstat does not miss them.
    if data.startswith(b"<stata_dta>") and b"</stata_dta>" not in data[-512:]:
        raise InputError("The Stata file is damaged, cut short or still being written.")
    _, about = _parsed(data, options, metadataonly=True)
    check_limit(about.number_columns, MAX_COLUMNS, "columns")
    check_limit((about.number_rows or 0) * about.number_columns, MAX_CELLS, "cells")
    # SPSS need not state the number of rows.
    most_rows = MAX_CELLS // max(about.number_columns, 1) + 1
    table, about = _parsed(data, options, row_limit=most_rows)
    check_limit(table.size, MAX_CELLS, "cells")
    if table.empty:
        raise InputError("The table has no rows or no columns.")
    table = pd.concat(
        [_without_codes(column, name, about, remarks) for name, column in table.items()], axis=1
    )
    labellers = {
        name: partial(_labelled, labels=labels, remarks=remarks)
        for name, labels in about.variable_value_labels.items()
        if about.variable_measure.get(name) != "scale"
    }
    return typed.with_options(table, options, remarks, labellers)


def _parsed(data: bytes, options: ReadOptions, **settings: Any) -> tuple[pd.DataFrame, Any]:
    program = program_of(data)
    try:
        import pyreadstat
    except ImportError:
        raise missing_extra(f"Reading {program} files", "pyreadstat", "stats-files") from None
    read = pyreadstat.read_sav if program == "SPSS" else pyreadstat.read_dta
    settings |= {"user_missing": True, "dates_as_pandas_datetime": True}
    try:
        return read(io.BytesIO(data), encoding=options.encoding, **settings)
    except (
        pyreadstat.ReadstatError,
        pyreadstat.PyreadstatError,
        ValueError,
        OverflowError,
    ) as error:
        raise InputError(
            f"The {program} file is damaged, cut short or needs another --encoding ({error})."
        ) from None


def _without_codes(column: pd.Series, name: Any, about: Any, remarks: Remarks) -> pd.Series:
    """SPSS declares values and ranges. Stata's .a to .z arrive as letters among the numbers."""
    is_text = about.readstat_variable_types[name] == "string"
    declared = column.isin(about.missing_user_values.get(name, []))
    for span in about.missing_ranges.get(name, []):
        if is_text or column.dtype.kind == "f":
            declared |= column.between(span["lo"], span["hi"]) & column.notna()
    if declared.any():
        remarks.note("Read the declared missing codes of {columns} as missing.", name)
    column = column.mask(declared | column.eq("") if is_text else declared).infer_objects()
    if column.dtype.kind == "f" and ((column % 1 == 0) & (column.abs() < 2**53)).all():
        return column.astype(np.int64)
    return column


def _labelled(column: pd.Series, labels: Mapping[Any, str], remarks: Remarks) -> pd.Series:
    """A column with labels at only some values, such as the ends of a scale, keeps its numbers."""
    used = [labels.get(code, "").strip() for code in sorted(column.dropna().unique())]
    if not used or not all(used) or len(set(used)) < len(used):
        return column
    remarks.note("Read {columns} as categories, by their value labels.", str(column.name))
    texts = column.map({code: label.strip() for code, label in labels.items()})
    return texts.astype(pd.CategoricalDtype(used))
