"""Columns that name rows rather than measure them, and numbers spoiled by words."""

import re

from nullproof._core.arrays import Floats
from nullproof._core.errors import InputError
from nullproof._table.encoding_choices import Choices
from nullproof._table.frames import listed
from nullproof._table.tallies import WholeNumbers

_ID_WORDS = {"id", "uid", "uuid", "guid", "identifier"}
# Names are matched in lower case, without punctuation.
_INDEX_NAME = re.compile(r"|unnamed\d*|rownames?|indexlevel\d+")
_COUNTER_NAME = re.compile(
    r"\d+|.*id|index|idx|level0|column\d+|no|nr|(s|sr|sl)no"
    r"|(row|line|record|obs|serial|case)(no|nr|num|number|index)?"
)
_NEARLY_ALL = 0.8
_FEWEST_DISTINCT = 5


def whole_numbers(name: str, numbers: Floats) -> WholeNumbers:
    """Only some names make it worth counting the distinct values."""
    is_suggestive = (
        name.isdigit() or _INDEX_NAME.fullmatch(_bare(name)) or is_named_as_id(name, 9, 9)
    )
    return WholeNumbers.of(numbers, bool(is_suggestive))


def is_identifier_number(name: str, whole: WholeNumbers) -> bool:
    """Values alone never decide: a day, a dose or a price can look just like an identifier."""
    if _INDEX_NAME.fullmatch(_bare(name)) and whole.all_differ:
        return True
    if _COUNTER_NAME.fullmatch(_bare(name)) and whole.counts_rows:
        return True
    return is_named_as_id(name, whole.distinct.count, whole.count)


def may_be_identifier(name: str, whole: WholeNumbers) -> bool:
    """Worth a hint: it counts the rows, or has no name and whole values that seldom repeat."""
    seldom_repeat = nearly_all_distinct(whole.distinct.count, whole.count)
    return whole.count >= 20 and (whole.counts_rows or (name.isdigit() and seldom_repeat))


def refuse_stray_words(name: str, words: list[str], choices: Choices) -> None:
    """One word among numbers would otherwise turn a measurement into categories."""
    if not words:
        return
    mends = [
        f"if they mean missing, add {choices.spell('na', f'{name}={words[0]}')} for each"
        if choices.interface == "command"
        else "if they mean missing, replace them with NaN (read_table takes na=[...])",
        f"if the column holds categories, use {choices.spell('categorical', name)}",
    ]
    if name != choices.target:
        mends.append(f"to leave it out, use {choices.spell('ignore', name)}")
    raise InputError(f"Column {name!r} holds numbers but also {listed(words)}: {'; '.join(mends)}.")


def _bare(name: str) -> str:
    return re.sub(r"[\s_.:#-]", "", name.casefold())


def nearly_all_distinct(distinct: int, observed: int) -> bool:
    return distinct >= max(_FEWEST_DISTINCT, _NEARLY_ALL * observed)


def is_named_as_id(name: str, distinct: int, observed: int) -> bool:
    """True for `id`, `GameID` and `play_id`, but not for `paid`, `COVID` or a flag `has_id`."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    if not words or distinct <= 2:
        return False
    leads = words[0] in _ID_WORDS and nearly_all_distinct(distinct, observed)
    return leads or words[-1] in _ID_WORDS
