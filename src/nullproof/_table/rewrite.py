"""A table that was read from a file, written again with some cells changed."""

import csv
import gzip
import io
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from nullproof._core.arrays import Mask
from nullproof._core.errors import InputError
from nullproof._table.cell_text import new_cells
from nullproof._table.frames import Columns, columns_of
from nullproof._table.user_table import UserTable
from nullproof._table.write import csv_text, guard

_PARQUET = (".parquet", ".pq")
_SHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_UNWRITTEN = (*_SHEETS, ".sav", ".zsav", ".dta", ".json", ".zip", ".feather")


def check_format(path: Path) -> None:
    if path.suffix.lower() in _UNWRITTEN:
        raise InputError(
            f"Cannot write {path.suffix} files. End the name in .csv, .tsv, .csv.gz or .parquet."
        )


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in _PARQUET


def rewritten(
    table: UserTable,
    results: Iterable[pd.DataFrame],
    changed: Mapping[str, Mask],
    path: Path,
    *,
    with_header: bool = True,
) -> bytes:
    """The `results`, one below the other.

    Each has the table's columns, perhaps more, and differs in the `changed` rows only.
    """
    if is_parquet(path):
        return _parquet(pd.concat(results))
    separator, source = _separator(table, path), table.written
    if source is None:
        text = csv_text(pd.concat(results), separator, with_header=with_header)
    else:
        buffer = io.StringIO()
        for number, result in enumerate(results):
            cells = _as_written(table, columns_of(result), changed)
            # The writer quotes a carriage return only if lines end in one.
            ending = "\r\n" if any("\r" in "".join(own) for own in cells.values()) else "\n"
            writer = csv.writer(buffer, delimiter=separator, lineterminator=ending)
            if source.has_header and with_header and not number:
                writer.writerow(cells if source.separator else map(guard, cells))
            # A row of empty cells would be skipped on reading.
            rows = zip(*cells.values(), strict=True)
            writer.writerows(row if any(row) else ["NA"] * len(row) for row in rows)
        text = buffer.getvalue()
    content = text.encode()
    return gzip.compress(content, mtime=0) if path.suffix.lower() == ".gz" else content


def _parquet(result: pd.DataFrame) -> bytes:
    try:
        return result.to_parquet(index=False)
    except pa.ArrowException as error:
        raise InputError(f"Parquet cannot hold this table ({error}). Write a .csv file.") from None


def _separator(table: UserTable, path: Path) -> str:
    suffixes, own = [suffix.lower() for suffix in path.suffixes], table.separator or ","
    if ".tsv" in suffixes:
        return "\t"
    return own if len(own) == 1 and own != " " and (own != "\t" or ".csv" not in suffixes) else ","


def _as_written(
    table: UserTable, result: Columns, changed: Mapping[str, Mask]
) -> dict[str, list[str]]:
    assert table.written is not None
    columns = {}
    mark = "," if any(style.convention == "," for style in table.styles.values()) else "."
    for name, column in result.items():
        if name not in table.written.columns:
            columns[name] = [str(value).replace(".", mark) for value in column]
            continue
        cells = np.array(table.written.columns[name].to_pylist(), dtype=object)
        if name in changed:
            cells[changed[name]] = new_cells(column, changed[name], cells, table.styles[name])
        # A sheet kept such text from running by its cell's type, which a text file lacks.
        columns[name] = cells.tolist() if table.separator else list(map(guard, cells))
    return columns
