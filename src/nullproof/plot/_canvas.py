"""The look that all pictures share, and users' text kept as text."""

import functools
import io
import math
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nullproof._core.errors import InputError
from nullproof._core.text import printable

Arguments = ParamSpec("Arguments")

BLUE, ORANGE, GREEN, GREY, PALE = "#2b6ca3", "#c8501e", "#1b8a5a", "#6b7580", "#e6ebf0"
WIDTH = 9.0
MOST_PANELS = 12

_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "legend.frameon": False,
    "text.usetex": False,
    "text.parse_math": True,
    # The browser sets the text, and has more letters than matplotlib's font.
    "svg.fonttype": "none",
    "svg.hashsalt": "nullproof",
}


class Picture(Figure):
    def svg(self) -> bytes:
        content = io.BytesIO()
        with mpl.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            self.savefig(content, format="svg", metadata={"Date": None, "Creator": None})
        return content.getvalue()

    def _repr_svg_(self) -> str:
        """A notebook shows a bare figure only after pyplot has been used."""
        return self.svg().decode()


def styled(draw: Callable[Arguments, Picture]) -> Callable[Arguments, Picture]:
    @functools.wraps(draw)
    def in_style(*arguments: Arguments.args, **options: Arguments.kwargs) -> Picture:
        with mpl.rc_context(_STYLE):
            return draw(*arguments, **options)

    return in_style


def canvas(height: float, width: float = WIDTH) -> Picture:
    return Picture(figsize=(width, height), layout="constrained")


def panels(names: Sequence[object], of: int, noun: str) -> tuple[Picture, list[Axes]]:
    """A titled panel for each name, out of `of` things."""
    count = len(names)
    across = 2 if count == 4 else min(count, 3)
    down = math.ceil(count / across)
    figure = canvas(2.1 * down + 0.5, WIDTH if across > 1 else 0.6 * WIDTH)
    if of > count:
        figure.supxlabel(f"{count} of the {of:,} {noun}", fontsize=9, color=GREY)
    return figure, [
        figure.add_subplot(down, across, at, title=own) for at, own in enumerate(labels(names), 1)
    ]


def label(text: object, most: int = 36) -> str:
    r"""Shortened in the middle, where names differ least. Dollars would start a formula.

    >>> print(label("cost in $ or $"), label("abcdefghij", 5))
    cost in \$ or \$ ab…ij
    """
    shown = printable(str(text))
    if len(shown) > most:
        shown = f"{shown[: (most - 1) // 2]}…{shown[-(most // 2) :]}"
    return shown.replace("$", r"\$")


def labels(names: Sequence[object], most: int = 36) -> list[str]:
    """Names that would be shortened alike keep the part in which they differ.

    >>> labels(["How was the FOOD at the inn?", "How was the WINE at the inn?"], 12)
    ['…FOOD…e inn?', '…WINE…e inn?']
    """
    twins: dict[str, list[str]] = {}
    for name in names:
        twins.setdefault(label(name, most), []).append(str(name))
    starts = {
        key: len(os.path.commonprefix(own))  # noqa: RUF071 (these are no paths)
        for key, own in twins.items()
        if len(set(own)) > 1
    }
    return [
        label(f"…{str(name)[starts[key] :]}", most) if (key := label(name, most)) in starts else key
        for name in names
    ]


def name_lines(axes: Axes, names: Sequence[object], most: int = 36) -> None:
    """A line for each name, the first on top."""
    axes.set_yticks(range(len(names)), labels(names, most))
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)


def require(value: object, kind: Any, wanted: str) -> None:
    if not isinstance(value, kind):
        raise InputError(f"This picture needs {wanted}, not {type(value).__name__}.")
