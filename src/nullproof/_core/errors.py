"""The error and the warning that users see."""


class InputError(ValueError):
    """Bad input. The message names the file, column or row, and the mend."""


class Unstreamable(InputError):
    """The work needs the table in memory."""


class BadCells(InputError):
    """Cells that do not fit their column. Whoever knows the file can add their place."""

    column: str
    cells: list[str]

    def about(self, column: str, cells: list[str]) -> "BadCells":
        self.column, self.cells = column, cells
        return self


class DataWarning(UserWarning):
    """Something in the data deserves a look, though the work went on."""


def missing_extra(job: str, package: str, extra: str) -> InputError:
    return InputError(
        f"{job} needs {package}. In a clone of nullproof, run: pip install '.[{extra}]'"
    )
