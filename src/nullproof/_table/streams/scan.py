"""Open a file or a folder as a stream of batches."""

import gzip
import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

from nullproof._core.errors import InputError, Unstreamable
from nullproof._core.parts import DaskParts, Parts
from nullproof._table import parquet, stats_files, workbook
from nullproof._table.options import FilePath, MissingMarkers, ReadOptions
from nullproof._table.source import gzip_damage_named, naming
from nullproof._table.streams.parquet_parts import parquet_sources
from nullproof._table.streams.stream import Stream
from nullproof._table.streams.text_parts import text_sources


def scan_table(
    path: FilePath,
    *,
    na: MissingMarkers | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    day_first: bool | None = None,
    text: str | Collection[str] | None = None,
) -> Stream:
    """Open a table that is too large for memory: delimited text, Parquet, or a folder of Parquet.

    `check`, `diagnose.explain`, `diagnose.patterns` and the imputers take the result, and read it
    in batches. The options are those of :func:`read_table`.
    """
    options = ReadOptions(na, sep, decimal, encoding, header, skip_rows, None, day_first, text)
    return scan(Path(path), options)


def scan(path: Path, options: ReadOptions, *, on_cluster: bool = False) -> Stream:
    real, holds = path.expanduser(), list[object]()
    # Workers have working directories of their own.
    real = real.absolute() if on_cluster else real
    start = b"" if real.is_dir() else _start_of(real)
    form: Any
    sources: list[Any]
    if real.is_dir() or start.startswith(parquet.SIGNATURE):
        form, sources, head = parquet_sources(real, options)
    elif start.startswith(workbook.SIGNATURES) or stats_files.program_of(start):
        raise Unstreamable(f"{path}: This format cannot be streamed. Save it as CSV or Parquet.")
    else:
        if start.startswith(b"\x1f\x8b"):
            if on_cluster:
                raise InputError(f"{path}: Workers cannot share out a gzipped file. Unpack it.")
            holds.append(scratch := tempfile.TemporaryDirectory(prefix="nullproof-"))
            real = _unpacked(real, Path(scratch.name, "table"))
        form, sources, head = text_sources(real, path, options)
    batches = (DaskParts if on_cluster else Parts)(sources, form.batches)
    return Stream(batches, head, head.written is not None, holds)


def _start_of(path: Path) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise Unstreamable(
                f"{path}: Streaming reads a file several times, so it takes no pipe."
            )
        with path.open("rb") as file:
            return file.read(8)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


def _unpacked(path: Path, copy: Path) -> Path:
    try:
        with naming(path), gzip_damage_named(), gzip.open(path) as packed, copy.open("wb") as plain:
            shutil.copyfileobj(packed, plain)
    except OSError as error:
        raise Unstreamable(f"{path}: Cannot unpack it into {copy.parent} ({error}).") from None
    return copy
