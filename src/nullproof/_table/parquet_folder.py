"""A folder of Parquet files, as Spark and Dask write a table."""

import re
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from nullproof._core.errors import InputError
from nullproof._table import parquet
from nullproof._table.options import ReadOptions, Remarks, numbered
from nullproof._table.source import naming


def read_folder(path: Path, options: ReadOptions, remarks: Remarks) -> pd.DataFrame:
    files, about = folder_files(path), {}
    for file in files:
        with naming(file), parquet.damage_named():
            about[file] = pq.read_metadata(file)
    require_same_columns({file: own.schema.to_arrow_schema() for file, own in about.items()})
    with naming(path), parquet.damage_named():
        parquet.check_size(*about.values())
        parts = [with_constants(pq.ParquetFile(file).read(), own) for file, own in files.items()]
        try:
            table = pa.concat_tables(parts, promote_options="permissive")
        except pa.ArrowTypeError as error:
            raise InputError(f"Its files differ in a column's type ({error}).") from None
        return parquet.as_frame(table, options, remarks)


def folder_files(path: Path) -> dict[Path, dict[str, Any]]:
    """Each file, part.9 before part.10, with the columns that names such as year=2024 give it."""
    inside = (file.relative_to(path) for file in path.rglob("*") if file.is_file())
    # As in Spark, a name that starts with . or _ is no data.
    names = [str(own) for own in inside if not any(part[0] in "._" for part in own.parts)]
    if not names:
        raise InputError(f"{path}: This is a directory, with no Parquet files in it.")
    files = [path / name for name in sorted(names, key=_in_number_order)]
    for file in files:
        with naming(file), parquet.damage_named(), file.open("rb") as opened:
            if opened.read(len(parquet.SIGNATURE)) != parquet.SIGNATURE:
                raise InputError(
                    "A directory must hold Parquet files alone. Name a file inside it."
                )
    with naming(files[0]), parquet.damage_named():
        dataset = ds.dataset(
            list(map(str, files)), partitioning="hive", partition_base_dir=str(path)
        )
    keys = [ds.get_partition_keys(own.partition_expression) for own in dataset.get_fragments()]
    every = dict.fromkeys(name for own in keys for name in own)
    return {file: every | own for file, own in zip(files, keys, strict=True)}


def require_same_columns(schemas: dict[Path, pa.Schema]) -> None:
    first = next(iter(schemas))
    for file, schema in schemas.items():
        if odd := set(schema.names) ^ set(schemas[first].names):
            raise InputError(f"{file} and {first} differ in the {numbered('column', sorted(odd))}.")


def with_constants(rows: Any, constants: dict[str, Any]) -> Any:
    for name, value in constants.items():
        if name not in rows.schema.names:
            rows = rows.append_column(name, pa.repeat(value, len(rows)))
    return rows


def _in_number_order(name: str) -> list[str]:
    return [own.zfill(20) if own.isdigit() else own for own in re.split(r"(\d+)", name)]
