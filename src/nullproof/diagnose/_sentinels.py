"""Values that may stand for a hole."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from nullproof._core.arrays import Floats
from nullproof._table.markers import suspect_extremes
from nullproof.diagnose._survey import Survey, Variable

_WORDS = {
    *("-", "--", "---", ".", "..", "?", "??", "na", "n/a", "n.a.", "nan", "null", "missing"),
    *("unknown", "unk", "not available", "not applicable", "not recorded", "not stated", "no data"),
    *("no answer", "refused", "don't know", "prefer not to say", "undefined", "#value!", "#div/0!"),
}
_LOWEST_VALUES = 10


def sentinels(survey: Survey) -> pd.DataFrame:
    found = []
    for name in survey.names:
        variable = survey.variable(name)
        for code, text, reason in _suspects(variable, survey.words.get(name, [])):
            found.append((name, text, int(np.sum(variable.values == code)), reason))
    return pd.DataFrame(found, columns=["column", "value", "cells", "reason"])


def _suspects(variable: Variable, words: list[str]) -> Iterator[tuple[float, str, str]]:
    for code, level in enumerate(variable.levels):
        text = str(level).strip()
        if text in words[:5] or text.casefold() in _WORDS:
            yield code, text, "word"
    if not variable.levels and variable.kind == "number":
        yield from ((float(text), text, "extreme") for text in suspect_extremes(variable.values))
        if _has_lone_zero(variable.values[variable.seen]):
            yield 0.0, "0", "zero"


def _has_lone_zero(values: Floats) -> bool:
    """Whether 0 repeats, with a clear gap between it and the smallest measurements."""
    rest = values[values != 0]
    lowest = np.unique(rest)[:_LOWEST_VALUES]
    if len(values) - len(rest) < 3 or len(lowest) < _LOWEST_VALUES or len(rest) < len(values) / 4:
        return False
    return bool(lowest[0] >= max(4.5 * np.median(np.diff(lowest)), 0.1 * np.median(rest)))
