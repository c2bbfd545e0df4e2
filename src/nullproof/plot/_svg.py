"""A matplotlib backend for the pictures of a page: repeatable SVG whose text stays text.

matplotlib takes both from `rcParams`, which every thread shares, so they are overridden here.
"""

# matplotlib's backends have no annotations.
# mypy: disable-error-code="no-untyped-call"

import codecs
import hashlib
from typing import Any

from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_svg import FigureCanvasSVG, RendererSVG
from matplotlib.font_manager import findfont, get_font

_POINTS_AN_INCH = 72


class _Renderer(RendererSVG):
    def _make_id(self, kind: str, content: object) -> str:
        return kind + hashlib.sha256(f"nullproof{content}".encode()).hexdigest()[:10]

    def _draw_text_as_path(self, *arguments: Any) -> None:
        """The browser sets the text, and has more letters than matplotlib's font."""
        self._draw_text_as_text(*arguments)

    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> Any:
        """A letter that the font lacks gets the room of a wide one, and no warning."""
        font = get_font(findfont(prop))
        known = "".join(letter if font.get_char_index(ord(letter)) else "W" for letter in s)
        return super().get_text_width_height_descent(known, prop, ismath)


class FigureCanvas(FigureCanvasSVG):
    def print_svg(self, filename: Any, **_: Any) -> None:
        """It takes a binary file. `savefig` puts the figure's resolution back afterwards."""
        figure, dpi = self.figure, self.figure.dpi
        figure.dpi = _POINTS_AN_INCH
        (width, height), text = figure.get_size_inches(), codecs.getwriter("utf-8")(filename)
        undated = {"Date": None, "Creator": None}
        vector = _Renderer(
            width * _POINTS_AN_INCH, height * _POINTS_AN_INCH, text, image_dpi=dpi, metadata=undated
        )
        renderer: Any = MixedModeRenderer(figure, width, height, dpi, vector)
        figure.draw(renderer)
        vector.finalize()
