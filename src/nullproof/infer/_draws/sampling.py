"""Draw all the tables, each from a random stream of its own, and judge whether chains settled."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from joblib import Parallel, delayed
from scipy import stats

from nullproof._core.arrays import Floats, Mask
from nullproof._core.progress import report
from nullproof._core.repeatable import one_thread, stream
from nullproof.infer._draws.bootstrap import BootstrapEM
from nullproof.infer._draws.chain import Drawn, chained
from nullproof.infer._draws.incomplete import Incomplete
from nullproof.infer._draws.recipe import Recipe

#: Starting processes pays only for more seconds of work than this.
_WORTH_SHARING = 8.0
#: Each table has a chain of its own, which need only forget its start, not roam its whole law.
#: So chains that serve well have about the usual R-hat, and estimates suffer from the high one.
_USUAL_RHAT, HIGH_RHAT, _STUCK_RHAT = 1.3, 2.0, 10.0
#: The shares of holes from which a high R-hat, and a stuck one, can move an estimate.
_MANY, _SOME = 0.05, 0.01

Sampler = Callable[[np.random.Generator], Drawn]


@dataclass(frozen=True, eq=False)
class Draws:
    table: Incomplete
    values: list[dict[int, Floats]]
    #: Table × round × drawn column × (mean, standard deviation).
    traces: Floats
    methods: dict[int, str]

    @property
    def rhat(self) -> Floats:
        """Gelman and Rubin's ratio over the later half of the rounds: the worse of each column."""
        length, ratios = self._variance_ratios()
        return np.sqrt(1 + (ratios - 1) / max(length, 1))

    @property
    def unsettled(self) -> Mask:
        """Where R-hat is large, and by more than few chains or many columns would make it."""
        (length, ratios), m = self._variance_ratios(), len(self.values)
        usual = 1 + length * (_USUAL_RHAT**2 - 1)
        chance = stats.f.sf(ratios / usual, m - 1, m * (length - 1)) * 2 * len(ratios)
        # A few nearly empty rows wander for long, and move no estimate.
        shares = self.table.missing[:, self.table.drawn].sum(axis=0) / max(len(self.table.X), 1)
        matters = shares >= np.where(self.rhat > _STUCK_RHAT, _SOME, _MANY)
        return (self.rhat > HIGH_RHAT) & (chance < 1e-3) & matters

    def _variance_ratios(self) -> tuple[int, Floats]:
        late = self.traces[:, self.traces.shape[1] // 2 :]
        m, length, columns, _ = late.shape
        if m < 2 or length < 2:
            return length, np.full(columns, np.nan)
        variables = [self.table.variables[column] for column in self.table.drawn]
        late = late / np.array([1.0 if v.has_classes else v.scale for v in variables])[:, None]
        # Draws that an exact relation pins down differ only by rounding.
        within = late.var(axis=1, ddof=1).mean(axis=0) + 1e-8
        between = length * late.mean(axis=1).var(axis=0, ddof=1) + 1e-8
        ratios = (between / within).max(axis=1)
        if selection := self.table.selection:
            # Each chain keeps its own draw of the selection's slope, so they are meant to differ.
            ratios[self.table.drawn.index(selection.column)] = np.nan
        return length, ratios


def draw_tables(
    table: Incomplete, m: int, method: str, rounds: int | None, seed: int, n_jobs: int | None = None
) -> Draws:
    if not table.holes:
        return Draws(table, [{}] * m, np.empty((m, 0, 0, 2)), {})
    sampler: Sampler
    with one_thread():
        if method == "em":
            sampler, methods = BootstrapEM(table), dict.fromkeys(table.drawn, "em")
        else:
            recipe = Recipe(table)
            sampler = partial(chained, recipe, rounds or _rounds(recipe))
            methods = {at: own.method for at, own in (recipe.plain | recipe.covariates).items()}
    started = time.perf_counter()
    drawn = [_one_table(sampler, seed, 0)]
    if n_jobs is None:
        n_jobs = -1 if (time.perf_counter() - started) * (m - 1) > _WORTH_SHARING else 1
    jobs = (delayed(_one_table)(sampler, seed, number) for number in range(1, m))
    for result in Parallel(n_jobs, return_as="generator")(jobs):
        drawn.append(result)
        report("Drawing tables", len(drawn) / m)
    return Draws(
        table, [own.values for own in drawn], np.array([own.trace for own in drawn]), methods
    )


def _rounds(recipe: Recipe) -> int:
    """A chain forgets its start slowly if much is missing, rows are few, or a tail must grow.

    With many rows the errors are small, and so must be what is left of the start.
    """
    rows, model = len(recipe.table.X), recipe.table.model
    has_tail = recipe.warped or (model and model.family == "poisson")
    share = recipe.table.missing.mean(axis=0).max()
    wanted = (60 if has_tail else 40) * share * max(math.log(rows, 300), 1)
    return min(math.ceil(max(wanted, 3000 / rows, 10)), 50)


def _one_table(sampler: Sampler, seed: int, number: int) -> Drawn:
    with one_thread(), np.errstate(all="ignore"):
        return sampler(stream(seed, number))
