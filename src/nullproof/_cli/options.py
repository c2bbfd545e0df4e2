"""Options that several commands take."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Annotated

from typer import Option

from nullproof._core.errors import InputError
from nullproof._core.files import check_output

OUTPUT_ENDINGS = ".csv, .tsv, .csv.gz, .parquet, .feather, .jsonl, .xlsx, .dta or .sav"

Output = Annotated[
    Path,
    Option("--output", "-o", metavar="OUT", help=f"The file to write: {OUTPUT_ENDINGS}."),
]
Report = Annotated[
    Path | None, Option(metavar="HTML", help="Write a page with the result and its pictures.")
]
Streaming = Annotated[
    bool | None,
    Option(
        "--stream/--no-stream",
        help="Read the table in batches. If unset, only if it would not fit in memory.",
    ),
]
Scheduler = Annotated[
    str | None,
    Option(
        metavar="ADDRESS", help="Stream on this Dask cluster, whose workers must see the files."
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON in place of text.")]
Seed = Annotated[int, Option(metavar="N", help="Seed of the random numbers.")]
Categorical = Annotated[
    list[str] | None,
    Option(metavar="COL", help="Take a column's values as categories. Repeatable."),
]
Ignore = Annotated[list[str] | None, Option(metavar="COL", help="Leave a column out. Repeatable.")]
Rate = Annotated[float, Option(metavar="SHARE", help="Share of the observed cells to hide.")]
Mechanism = Annotated[
    str,
    Option(
        metavar="mcar|mar|nmar",
        help="Hide at random, by other columns' values, or by the cell's own value.",
    ),
]
Recipe = Annotated[
    str,
    Option(metavar="logistic|twala", help="Hide by a logistic score, or at the lowest values."),
]
Hidden = Annotated[
    list[str] | None,
    Option("--column", metavar="COL", help="Hide cells only in this column. Repeatable."),
]
FillBounds = Annotated[
    list[str] | None,
    Option(metavar="COL=LOW:HIGH", help="The range of a column's fills. Repeatable."),
]
Family = Annotated[
    str,
    Option(
        metavar="auto|linear|logistic|poisson",
        help="The formula's model. auto is logistic for two outcomes, and otherwise linear.",
    ),
]
Derived = Annotated[
    list[str] | None,
    Option(metavar="COL=TEXT", help="Compute a column in each table: bmi=kg/m**2. Repeatable."),
]
ColumnMethods = Annotated[
    list[str] | None,
    Option(metavar="COL=NAME", help="Draw it by normal, pmm, poisson or logistic. Repeatable."),
]
Rounds = Annotated[int | None, Option(metavar="N", help="Rounds of each chain; 10 to 50 if unset.")]
Nmar = Annotated[
    str | None,
    Option(metavar="COL", help="Correct for a column whose own value hides it."),
]
NmarCauses = Annotated[
    list[str] | None,
    Option(metavar="COL", help="Another direct cause of that column's holes. Repeatable."),
]


def check_report(path: Path | None, others: Mapping[str, Path | None]) -> None:
    if path is None:
        return
    check_output(path, others)
    if path.suffix.lower() not in (".html", ".htm", ""):
        raise InputError(f"--report writes HTML. Name it {path.with_suffix('.html')}.")


def parse_pairs(option: str, texts: list[str] | None) -> dict[str, str]:
    pairs = {}
    for text in texts or []:
        name, _, value = map(str.strip, text.partition("="))
        if not (name and value) or name in pairs:
            raise InputError(f"Cannot read {option} {text!r}. Write COL=VALUE, once for a column.")
        pairs[name] = value
    return pairs


def parse_bounds(texts: list[str]) -> dict[Hashable, tuple[str | None, str | None]]:
    bounds: dict[Hashable, tuple[str | None, str | None]] = {}
    for text in texts:
        name, equals, interval = text.rpartition("=")
        ends = [end.strip() or None for end in interval.split(".." if ".." in interval else ":")]
        if not equals or len(ends) != 2:
            raise InputError(
                f"Cannot read --bound {text!r}. Write COL=LOW:HIGH, as in age=0:120 or income=0: "
                "(no upper end). If the ends hold colons, write Time=06:00..18:00."
            )
        if name in bounds:
            raise InputError(f"Column {name!r} has more than one --bound. Keep one.")
        bounds[name] = ends[0], ends[1]
    return bounds
