"""The files that `nullproof check` reads and writes beside the table."""

from dataclasses import dataclass
from pathlib import Path

from nullproof._cli.options import check_report
from nullproof._core.errors import InputError
from nullproof._core.files import check_output

_NOT_CSV = (".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".gz")


@dataclass(frozen=True)
class CheckFiles:
    """Checked on creation, before any long work."""

    data: Path
    plan: Path | None
    answers: Path | None
    save: Path | None
    key: str | None
    report: Path | None

    def __post_init__(self) -> None:
        if self.key is not None and self.worksheet is None:
            raise InputError("--key names a column for the worksheet. Add --plan todo.csv.")
        if self.plan and self.plan.suffix.lower() in _NOT_CSV:
            raise InputError(f"--plan writes CSV. Name it {self.plan.with_suffix('.csv')}.")
        if self.worksheet:
            check_output(self.worksheet, {"the table": self.data})
        others = {
            "the table": self.data,
            "the worksheet": self.worksheet,
            "the answers": self.answers,
        }
        if self.save:
            check_output(self.save, others)
        check_report(self.report, others | {"the saved model": self.save})

    @property
    def worksheet(self) -> Path | None:
        """Where the plan goes. A workbook is left as it is, and gets a CSV file beside it."""
        if self.plan or not self.answers:
            return self.plan and self.plan.expanduser()
        is_csv = self.answers.suffix.lower() not in _NOT_CSV
        return (self.answers if is_csv else self.answers.with_suffix(".csv")).expanduser()
