"""Write a table a batch at a time, wherever each batch is, and join the pieces."""

import shutil
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from nullproof._core.arrays import Mask
from nullproof._core.errors import InputError, Unstreamable
from nullproof._core.progress import report
from nullproof._table.rewrite import is_parquet, rewritten
from nullproof._table.streams.stream import Batch


class Piece(NamedTuple):
    path: Path
    #: For Parquet. Batches of a text file may differ in it.
    schema: pa.Schema | None


class Destination(NamedTuple):
    path: Path
    #: Whether it is a folder of Parquet files.
    is_folder: bool


def write_piece(
    batch: Batch,
    result: pd.DataFrame,
    changed: dict[str, Mask],
    output: Destination,
    scratch: Path,
    is_first: bool,
) -> Piece:
    path = scratch / "part-{:06}-{:04}.parquet".format(*batch.key)
    if not (output.is_folder or is_parquet(output.path)):
        path.write_bytes(
            rewritten(batch.table, [result], changed, output.path, with_header=is_first)
        )
        return Piece(path, None)
    try:
        table = pa.Table.from_pandas(result, preserve_index=False).replace_schema_metadata()
    except pa.ArrowException as error:
        raise InputError(f"Parquet cannot hold this table ({error}). Write a .csv file.") from None
    for at, column in enumerate(table.columns):
        if batch.table.written and column.null_count == len(table):
            table = table.set_column(at, table.column_names[at], pa.nulls(len(table)))
    pq.write_table(
        table,
        path,
        use_dictionary=[f.name for f in table.schema if not pa.types.is_floating(f.type)],
    )
    return Piece(path, table.schema)


def join(pieces: list[Piece], output: Destination, draft: Path) -> None:
    """Each piece is deleted once it is copied, so the disk holds the table only once."""
    if pieces[0].schema is None:
        with draft.open("wb") as whole:
            for done, (path, _) in enumerate(pieces):
                report("Joining the pieces", done / len(pieces))
                with path.open("rb") as piece:
                    shutil.copyfileobj(piece, whole)
                path.unlink()
        return
    try:
        schema = pa.unify_schemas([own.schema for own in pieces], promote_options="permissive")
        _join_parquet(pieces, schema, output.is_folder, draft)
    except pa.ArrowException as error:
        raise Unstreamable(
            f"A column changes its type down the table ({error}). Write a .csv file, or pass "
            "--text."
        ) from None


def _join_parquet(pieces: list[Piece], schema: pa.Schema, as_folder: bool, draft: Path) -> None:
    if as_folder:
        draft.mkdir()
        for path, own in pieces:
            if own != schema:
                pq.write_table(pq.read_table(path).cast(schema), path)
            path.rename(draft / path.name)
        return
    with pq.ParquetWriter(draft, schema) as writer:
        for done, (path, _) in enumerate(pieces):
            report("Joining the pieces", done / len(pieces))
            writer.write_table(pq.read_table(path).cast(schema))
            path.unlink()
