"""A file's bytes and text, within the limits on size."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import charset_normalizer

from nullproof._core.errors import InputError
from nullproof._table.options import FilePath, Remarks

MAX_BYTES = 2 * 2**30
MAX_CELLS = 200_000_000
MAX_COLUMNS = 100_000

_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]


class TooLarge(InputError):
    """The table is past what is read into memory, though it may be streamed."""


@contextmanager
def naming(path: FilePath) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None


def check_limit(amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise TooLarge(f"It holds more than the limit of {limit:,} {unit}. Read a part of it.")


def load_bytes(path: Path, limit: int | None = None) -> bytes:
    """The file's content, unpacked if it is gzipped."""
    limit = limit or MAX_BYTES
    try:
        check_limit(size := path.stat().st_size, limit, "bytes")
        with path.open("rb") as stream:
            data = stream.read() if size else _read_bounded(stream, limit)
    except OSError as error:
        raise InputError(f"{error.strerror or error}.") from None
    if data.startswith(b"\x1f\x8b"):
        data = _gunzip(data, limit)
    if not data:
        raise InputError("The file is empty.")
    return data


def _gunzip(data: bytes, limit: int) -> bytes:
    with gzip_damage_named():
        return _read_bounded(gzip.GzipFile(fileobj=io.BytesIO(data)), limit)


@contextmanager
def gzip_damage_named() -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"The gzip file is damaged or cut short ({error}).") from None


def _read_bounded(stream: io.BufferedIOBase, limit: int) -> bytes:
    # Neither a pipe nor a gzip file tells its true size beforehand.
    content = io.BytesIO()
    while chunk := stream.read(2**22):
        content.write(chunk)
        check_limit(content.tell(), limit, "bytes")
    return content.getvalue()


def decode(data: bytes, encoding: str | None, remarks: Remarks, first_line: int = 1) -> str:
    """The text, without a byte-order mark."""
    text = _decode_as(data, encoding or detect_encoding(data, remarks), first_line)
    if (position := text.find("\0")) >= 0:
        line = text.count("\n", 0, position) + first_line
        raise InputError(
            f"Line {line} holds a NUL byte, so this is not a table in a known format. "
            "If it is UTF-16 text, pass --encoding utf-16-le."
        )
    return text.removeprefix("\ufeff")


def detect_encoding(data: bytes, remarks: Remarks) -> str:
    # The library scores text as prose. On a table its threshold rejects the right encoding, and
    # its ranking puts cp1252 above valid UTF-8, so take the first candidate that decodes.
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False
    )
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None:
        raise InputError(
            "This is not Parquet, Excel, SPSS, Stata, or text in UTF-8, UTF-16 or cp1252. "
            "If it is text, name its encoding with --encoding."
        )
    if match.encoding != "utf_8":
        remarks.note(f"Read the text as {match.encoding} (--encoding overrides).")
    return match.encoding


def _decode_as(data: bytes, encoding: str, first_line: int) -> str:
    try:
        return data.decode(encoding)
    except LookupError:
        raise InputError(f"--encoding {encoding!r} is unknown. Try utf-8 or cp1252.") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + first_line
        raise InputError(f"Line {line} is not {encoding} text. Pass another --encoding.") from None
