"""What the search needs to know of a family of models."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, Protocol, TypeVar

import numpy as np

from nullproof._certify.bounds import BoundedTable
from nullproof._certify.budget import Budget
from nullproof._certify.certificate import CellBounds
from nullproof._certify.holes import Holes
from nullproof._core.arrays import Floats, Indices

Model = TypeVar("Model")

#: The adversary keeps an unbounded cell within this many observed ranges of the mean.
UNBOUNDED_REACH = 100.0


@dataclass(frozen=True)
class Fit(Generic[Model]):
    model: Model
    #: Computes a proved lower bound on the least loss of the rows that were fitted.
    floor: Callable[[], float]


class Prover(Protocol[Model]):
    """Lowers the upper bound on one model's regret, a step at a time."""

    @property
    def upper(self) -> float: ...

    @property
    def exhausted(self) -> bool: ...

    def advance(self, budget: Budget, target: float) -> None:
        """Work on the bound; there is no need to go below `target`."""

    def suspects(self) -> list[Model]:
        """Rivals that the bound could not rule out: good starts for the adversary."""


class Game(ABC, Generic[Model]):
    """What the search needs of one objective over all repairs. It never looks into a repair."""

    #: The repair with plausible values in its holes.
    plausible: Floats
    baseline: float
    #: About how many multiplications a fit takes.
    fit_cost: float
    rows: int
    doubtful_rows: int
    #: The length of a `direction`.
    width: int
    #: Attacks on a model before its proof is tried.
    first_attacks = 3

    @abstractmethod
    def proposals(self) -> Iterator[tuple[str, Model]]:
        """Named models that might be certain, cheapest first. The last is the plausible one."""

    @abstractmethod
    def fit(self, repairs: Sequence[Floats], weights: Floats, start: Model | None) -> Fit[Model]:
        """Minimise the weighted mean of the losses on `repairs`."""

    @abstractmethod
    def brackets(self, model: Model, repairs: Sequence[Floats]) -> Floats:
        """A row for each repair: the model's objective there, from below and from above."""

    @abstractmethod
    def respond(self, model: Model, rival: Model, repair: Floats) -> Floats:
        """A repair on which `rival` beats `model` by at least as much as on `repair`."""

    @abstractmethod
    def direction(self, model: Model) -> Floats:
        """How the model's score grows with each cell: one row, or one for each doubtful row."""

    @abstractmethod
    def costliest(self, model: Model) -> Floats:
        """A repair on which the model's loss is large."""

    @abstractmethod
    def simple_bound(self, model: Model) -> float:
        """The worst-case loss minus the optimum on the complete rows: an upper bound on regret."""

    @abstractmethod
    def least_worst_case(self, start: Model, budget: Budget) -> Model:
        """A model whose worst-case loss is small."""

    def prover(self, model: Model) -> Prover[Model] | None:
        """A source of tighter upper bounds, if there is one."""
        return None

    def exact_regret(self, model: Model, repair: Floats, rival: Model) -> float:
        """From below. Only a game whose fits and brackets are rough needs to say more than 0."""
        return 0.0

    @abstractmethod
    def leaning(self, direction: Floats, *, by_target: bool) -> Floats:
        """The repair furthest along a direction; `by_target` reverses it where that is low."""

    @abstractmethod
    def random_edge(self, rng: np.random.Generator) -> Floats: ...

    @abstractmethod
    def cell_bounds(self) -> CellBounds: ...

    @abstractmethod
    def witnesses(self, repairs: list[Floats]) -> Sequence[Floats]:
        """The repairs as the certificate gives them."""

    def representable(self, repair: Floats) -> Floats:
        """The repair as it will be after its trip to the table's coordinates."""
        return repair


class Problem(Game[Model]):
    """A table in memory. A repair holds the values of its doubtful rows."""

    table: BoundedTable
    #: The repairs, in the problem's own coordinates.
    holes: Holes
    #: For each doubtful row, +1 if its target is high and −1 if it is low.
    side: Floats

    @abstractmethod
    def row_losses(self, model: Model, rows: Floats, index: Indices) -> Floats:
        """The loss of `rows` standing in for the doubtful rows at `index`."""

    @cached_property
    def rows(self) -> int:  # type: ignore[override]
        return len(self.table.X)

    @cached_property
    def doubtful_rows(self) -> int:  # type: ignore[override]
        return len(self.holes)

    @cached_property
    def width(self) -> int:  # type: ignore[override]
        return self.holes.low.shape[1]

    def leaning(self, direction: Floats, *, by_target: bool) -> Floats:
        return self.searched.extreme(self.side[:, None] * direction if by_target else direction)

    def random_edge(self, rng: np.random.Generator) -> Floats:
        return self.searched.extreme(rng.standard_normal(self.holes.low.shape))

    def cell_bounds(self) -> CellBounds:
        return self.table.cell_bounds()

    def witnesses(self, repairs: list[Floats]) -> Sequence[Floats]:
        return tuple(self.table.witness(self.outward(repair)) for repair in repairs)

    def inward(self, repair: Floats) -> Floats:
        """A repair in the problem's coordinates."""
        return repair

    def outward(self, repair: Floats) -> Floats:
        """A repair in the table's coordinates."""
        return repair

    def representable(self, repair: Floats) -> Floats:
        return self.inward(self.outward(repair))

    @cached_property
    def searched(self) -> Holes:
        """The finite part of `holes` in which the adversary looks."""
        if not self.holes.unbounded_columns.any():
            return self.holes
        X = self.table.X
        spread = np.ones(self.plausible.shape[1])
        spread[: X.shape[1]] = np.fmax.reduce(X, axis=0) - np.fmin.reduce(X, axis=0)
        reach = UNBOUNDED_REACH * np.where(spread > 0, spread, 1.0)
        return self.holes.made_finite(self.plausible, reach)
