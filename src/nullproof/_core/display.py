"""What lets a result show itself in a terminal, in a notebook and as a page."""

import os
from pathlib import Path
from typing import Protocol

from nullproof._core.files import check_output, write_atomically


class Markup(Protocol):
    def document(self) -> str: ...
    def fragment(self) -> str: ...


class Displayed:
    def _page(self, whole: bool) -> Markup:
        """Unless `whole`, it leaves out the pictures that take long."""
        raise NotImplementedError

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file that needs no network, with the conclusion first."""
        check_output(Path(path), {})
        write_atomically(Path(path), self._page(whole=True).document())

    def _repr_html_(self) -> str:
        return self._page(whole=False).fragment()
