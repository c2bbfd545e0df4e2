"""Recognise a text column that was meant to hold numbers."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nullproof._core.arrays import Indices
from nullproof._table.numbers import ANY_NUMBER, matches

_FEW_WORDS = 5
_FEW_LEVELS = 10


def stray_words(column: pd.Series) -> list[str]:
    """The words, commonest first, that keep a text column from being numbers; else nothing.

    A few codes beside a common word are categories, as is any categorical column.

    >>> stray_words(pd.Series(["1.5", "2.5", "pending", "4", None]))
    ['pending']
    >>> stray_words(pd.Series(["2", "3", "4", "5 or more"] * 10))
    []
    """
    if column.dtype.kind not in "OU" or isinstance(column.dtype, pd.CategoricalDtype):
        return []
    tally = column.dropna().astype(str).value_counts(sort=False)
    return stray_among(list(tally.index), tally.tolist())


def stray_among(texts: list[str], counts: list[int]) -> list[str]:
    values = pc.utf8_trim_whitespace(pa.array(texts, pa.large_string()))
    words, are_levels = _words(values, np.array(counts, dtype=np.intp))
    return [] if are_levels else list(dict.fromkeys(words))


def words_among_numbers(cells: pa.Array) -> tuple[list[str], bool]:
    """The few words in a column of numbers, and whether all of it looks like categories."""
    tally = cells.value_counts()
    return _words(tally.field("values"), tally.field("counts").to_numpy())


def _words(values: pa.Array, counts: Indices) -> tuple[list[str], bool]:
    numeric = matches(values, ANY_NUMBER).to_numpy(zero_copy_only=False)
    if numeric.all() or not numeric.any():
        return [], False
    word_counts = counts[~numeric]
    share = word_counts.sum() / counts.sum()
    few_numbers = numeric.sum() <= _FEW_LEVELS
    few_words = len(word_counts) <= _FEW_WORDS and (share <= 0.5 or not few_numbers)
    if not (few_words or share <= 0.1):
        return [], False
    words = values.filter(~numeric).take((-word_counts).argsort(kind="stable"))
    return words.to_pylist(), bool(few_numbers and share >= 0.05 and word_counts.min() >= 3)
