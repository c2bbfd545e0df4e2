"""A Parquet file as a frame, with the types that it declares."""

from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from nullproof._core.errors import InputError
from nullproof._table.options import ReadOptions, Remarks
from nullproof._table.source import MAX_BYTES, MAX_CELLS, MAX_COLUMNS, check_limit
from nullproof._table.typed import with_options

SIGNATURE = b"PAR1"
#: What Dask stores in place of no name.
_UNNAMED = None, "__null_dask_index__"


def read_parquet(data: bytes, options: ReadOptions, remarks: Remarks) -> pd.DataFrame:
    with damage_named():
        file = pq.ParquetFile(pa.BufferReader(data))
        check_size(file.metadata)
        table = file.read()
    return as_frame(table, options, remarks)


def as_frame(
    rows: pa.Table | pa.RecordBatch, options: ReadOptions, remarks: Remarks
) -> pd.DataFrame:
    with damage_named():
        table = _without_index(rows.to_pandas(date_as_object=False), remarks)
    return with_options(table, options, remarks)


@contextmanager
def damage_named() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"The Parquet file is damaged or cut short ({error}).") from None


def check_size(*files: pq.FileMetaData) -> None:
    check_limit(files[0].num_columns, MAX_COLUMNS, "columns")
    check_limit(cells := sum(own.num_rows * own.num_columns for own in files), MAX_CELLS, "cells")
    groups = (own.row_group(index) for own in files for index in range(own.num_row_groups))
    check_limit(sum(group.total_byte_size for group in groups), MAX_BYTES, "unpacked bytes")
    if not cells:
        raise InputError("The table has no rows or no columns.")


def _without_index(table: pd.DataFrame, remarks: Remarks) -> pd.DataFrame:
    if any(name not in _UNNAMED for name in table.index.names) or table.index.dtype.kind != "i":
        remarks.note("Made the stored index a column.")
        return table.reset_index(allow_duplicates=True)
    if not table.index.equals(pd.RangeIndex(len(table))):
        remarks.note("Dropped the stored row numbers.")
    return table.reset_index(drop=True)
