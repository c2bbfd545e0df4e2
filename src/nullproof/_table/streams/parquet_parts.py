"""A Parquet file, or a folder of them, as batches."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from nullproof._core.errors import InputError
from nullproof._table import parquet
from nullproof._table.frames import listed
from nullproof._table.options import ReadOptions, Remarks
from nullproof._table.read import naming, warn_unused
from nullproof._table.streams import stream
from nullproof._table.user_table import UserTable

_BATCHES_A_SOURCE = 4


class Source(NamedTuple):
    number: int
    path: Path
    row_groups: list[int]
    #: The columns that the folders' names give, as in year=2024.
    constants: dict[str, Any]


@dataclass(frozen=True)
class ParquetForm:
    options: ReadOptions
    names: list[str]

    def batches(self, source: Source) -> Iterator[stream.Batch]:
        with naming(source.path), parquet.damage_named(), _opened(source.path) as file:
            size = 1 + stream.BATCH_CELLS // len(self.names)
            batches = file.iter_batches(size, source.row_groups, self.names, use_threads=False)
            for at, rows in enumerate(batches):
                yield stream.Batch((source.number, at), self.table(rows, source, Remarks()))

    def table(self, rows: pa.RecordBatch, source: Source, remarks: Remarks) -> UserTable:
        for name, value in source.constants.items():
            if name not in self.names:
                rows = rows.append_column(name, pa.repeat(value, len(rows)))
        return UserTable.of_frame(parquet.as_frame(rows, self.options, remarks), remarks)


def parquet_sources(
    path: Path, options: ReadOptions
) -> tuple[ParquetForm, list[Source], UserTable]:
    """With a table that has the columns and no rows."""
    sources: list[Source] = []
    schemas, remarks = {}, Remarks()
    for file, constants in _files(path).items():
        with naming(file), parquet.damage_named(), _opened(file) as opened:
            about, schemas[file] = opened.metadata, opened.schema_arrow
        cells = _BATCHES_A_SOURCE * stream.BATCH_CELLS
        for at in range(about.num_row_groups):
            if cells >= _BATCHES_A_SOURCE * stream.BATCH_CELLS:
                sources.append(Source(len(sources), file, [], constants))
                cells = 0
            sources[-1].row_groups.append(at)
            cells += about.row_group(at).num_rows * about.num_columns
    if not sources:
        raise InputError(f"{path}: It holds no Parquet rows.")
    first = schemas[sources[0].path]
    for file, schema in schemas.items():
        if odd := set(schema.names) ^ set(first.names):
            raise InputError(
                f"{file} and {sources[0].path} differ in the column {listed(sorted(odd))}."
            )
    warn_unused(options, parquet.UNUSED_OPTIONS, "Parquet", remarks)
    form = ParquetForm(options, first.names)
    with naming(path):
        return form, sources, form.table(pa.RecordBatch.from_pylist([], first), sources[0], remarks)


def _opened(path: Path) -> pq.ParquetFile:
    # Without the buffer, a whole row group is read at once, however long.
    return pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False)


def _files(path: Path) -> dict[Path, dict[str, Any]]:
    """In order, part.9 before part.10. As in Spark, a name that starts with . or _ is no data."""
    if not path.is_dir():
        return {path: {}}
    inside = (file.relative_to(path) for file in path.rglob("*") if file.is_file())
    names = [str(own) for own in inside if not any(part[0] in "._" for part in own.parts)]
    names.sort(
        key=lambda name: [
            own.zfill(20) if own.isdigit() else own for own in re.split(r"(\d+)", name)
        ]
    )
    if not names:
        return {}
    with naming(path / names[0]), parquet.damage_named():
        files = [str(path / name) for name in names]
        dataset = ds.dataset(files, partitioning="hive", partition_base_dir=str(path))
    keys = [ds.get_partition_keys(own.partition_expression) for own in dataset.get_fragments()]
    every = dict.fromkeys(name for own in keys for name in own)
    return {Path(file): every | own for file, own in zip(files, keys, strict=True)}
