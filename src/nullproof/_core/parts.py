"""A table in pieces, and passes that reduce it to a small summary, here or on a Dask cluster."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from nullproof._core.files import Scratch
from nullproof._core.progress import report
from nullproof._core.repeatable import one_thread

Piece = TypeVar("Piece")
Other = TypeVar("Other")
Summed = TypeVar("Summed", bound=tuple[Any, ...])
Arrays = TypeVar("Arrays", bound=tuple[Any, ...])

#: Summaries that one task of a cluster merges.
_FAN_IN = 8


class Parts(Generic[Piece]):
    """`expand` turns each source, such as a part of a file, into pieces. Every pass does it anew.

    On a cluster, the functions given here travel to the workers, so they must hold no rows.
    """

    def __init__(self, sources: Sequence[Any], expand: Callable[[Any], Iterable[Piece]]) -> None:
        self._sources, self._expand = sources, expand

    def __iter__(self) -> Iterator[Piece]:
        return (piece for source in self._sources for piece in self._expand(source))

    def map(self, change: Callable[[Piece], Other]) -> "Parts[Other]":
        return self.flat_map(lambda piece: [change(piece)])

    def flat_map(self, split: Callable[[Piece], Iterable[Other]]) -> "Parts[Other]":
        expand = partial(_expanded, self._expand, split)
        return type(self)(self._sources, expand)  # type: ignore[arg-type,return-value]

    def reduce(
        self,
        merge: Callable[[Piece, Piece], Piece],
        activity: str,
        finish: Callable[[Any], Any] | None = None,
    ) -> Any:
        """Merge the pieces in order; None if there are none. `finish` runs where that ends."""

        def each() -> Iterator[Piece]:
            for done, source in enumerate(self._sources):
                report(activity, done / len(self._sources))
                yield from self._expand(source)

        return _merged(merge, each(), finish)

    def kept(self: "Parts[Arrays]", kind: type[Arrays], activity: str) -> "Parts[Arrays]":
        """Pieces that are tuples of arrays, stored so that later passes need not make them."""
        scratch = Scratch()
        paths: list[Path] = []

        def store(piece: Arrays) -> None:
            paths.append(scratch.path / f"{len(paths)}.npz")
            np.savez(paths[-1], *piece)

        def load(path: Path, _alive: object = scratch) -> list[Arrays]:
            with np.load(path) as arrays:
                return [kind(*arrays.values())]

        with scratch.filling():
            self.map(store).reduce(lambda *_: None, activity)
        return Parts(paths, load)


class DaskParts(Parts[Piece]):
    """A source may hold delayed values. Dask schedules all work, and redoes what a worker loses."""

    def __iter__(self) -> Iterator[Piece]:
        return (piece for task in self._tasks(list) for piece in task.compute())

    def reduce(
        self,
        merge: Callable[[Piece, Piece], Piece],
        activity: str,
        finish: Callable[[Any], Any] | None = None,
    ) -> Any:
        from dask.delayed import delayed

        report(activity, 0.0)
        tasks, fold = self._tasks(partial(_merged, merge)), _Task(partial(_merged, merge))
        while len(tasks) > _FAN_IN:
            tasks = [
                delayed(fold)(tasks[at : at + _FAN_IN]) for at in range(0, len(tasks), _FAN_IN)
            ]
        return delayed(_Task(partial(_merged, merge, finish=finish)))(tasks).compute()

    def kept(self: "DaskParts[Arrays]", kind: type[Arrays], activity: str) -> "Parts[Arrays]":
        from dask.base import persist

        report(activity, 0.0)
        return DaskParts(persist(*self._tasks(list)), list)

    def _tasks(self, then: Callable[[Iterable[Piece]], Any]) -> list[Any]:
        from dask.delayed import delayed

        expand = self._expand
        work = delayed(_Task(lambda source: then(expand(source))))
        return [work(source) for source in self._sources]


class _Task:
    """Dask would look through a partial's arguments for delayed values, at each call."""

    __name__ = "nullproof"

    def __init__(self, work: Callable[[Any], Any]) -> None:
        self._work = work

    def __call__(self, argument: Any) -> Any:
        with one_thread(), np.errstate(all="ignore"):
            return self._work(argument)


def slices(rows: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, rows, size))


def _expanded(
    expand: Callable[[Any], Iterable[Piece]], split: Callable[[Piece], Iterable[Other]], source: Any
) -> Iterator[Other]:
    return (part for piece in expand(source) for part in split(piece))


def _merged(
    merge: Callable[[Piece, Piece], Piece],
    pieces: Iterable[Piece | None],
    finish: Callable[[Any], Any] | None = None,
) -> Any:
    total = None
    for piece in pieces:
        if piece is not None:
            total = piece if total is None else merge(total, piece)
    return finish(total) if finish else total


def added(first: Summed, second: Summed) -> Summed:
    """Merge two named tuples of sums."""
    return type(first)(*map(operator.add, first, second))
