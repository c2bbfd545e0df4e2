"""The reading options and warnings, for a table whose file declared its types."""

from collections.abc import Callable, Mapping

import pandas as pd

from nullproof._table.header import distinct_names
from nullproof._table.markers import MissingValues, warn_of_sentinels
from nullproof._table.options import ReadOptions, Remarks

UNUSED_OPTIONS = ["sep", "decimal", "encoding", "header", "skip_rows", "sheet", "day_first"]


def with_options(
    table: pd.DataFrame,
    options: ReadOptions,
    remarks: Remarks,
    labellers: Mapping[str, Callable[[pd.Series], pd.Series]] | None = None,
) -> pd.DataFrame:
    """A labeller may turn a column's codes into labels. A marker then matches either."""
    names = distinct_names([str(name) for name in table.columns], remarks)
    table.columns = pd.Index(names)
    missing = MissingValues(options, names)
    as_text = options.text_columns(names)
    for name in names:
        column = missing.blank_typed(given := table[name], name)
        if labellers and name in labellers and name not in as_text:
            column = missing.blank_typed(labellers[name](column), name)
        if name in as_text:
            column = column.astype("str").where(column.notna())
        elif column.dtype.kind in "if":
            warn_of_sentinels(column.to_numpy(float, na_value=float("nan")), name, remarks)
        if column is not given:
            table[name] = column
    missing.report(remarks)
    return table
