"""The order in which to look up incomplete rows, and about how many will do. Heuristics both."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from nullproof._certify.adversary import Adversary
from nullproof._certify.bounds import BoundedTable
from nullproof._certify.budget import Budget
from nullproof._certify.certificate import Certificate, weakest
from nullproof._certify.problem import Problem
from nullproof._certify.search import Search
from nullproof._certify.task import Task
from nullproof._core import progress
from nullproof._core.arrays import Floats, Indices

_MOST_CLASSES = 3
_MOST_STAGES = 12
_STEPS_A_STAGE = 30
_STEPS_A_TRIAL = 80
_POINTS = 9
#: Rows ranked at a time, as a share of those left.
_BATCH = 0.02


def likely_rows(table: BoundedTable, target: Floats) -> Floats:
    """The doubtful rows as they probably are: Gaussian conditional means, within the bounds."""
    holes = table.holes
    filled = np.column_stack([table.rules.fill(table.X), target])
    filled[table.doubtful, :-1] = table.mean_filled()
    if filled.shape[1] > 500:
        return holes.nearest(table.mean_filled())
    mean, unit = filled.mean(axis=0), filled.std(axis=0)
    unit[unit == 0] = 1.0
    scores = (filled - mean) / unit
    known = scores[table.settled] if table.settled.sum() > 5 * len(mean) else scores
    precision = np.linalg.inv(known.T @ known / len(known) + 1e-3 * np.eye(len(mean)))
    rows = scores[table.doubtful]
    patterns, pattern_of_row = np.unique(holes.open, axis=0, return_inverse=True)
    for number, pattern in enumerate(patterns):
        own, unknown = np.flatnonzero(pattern_of_row == number), np.flatnonzero(pattern)
        excess = np.linalg.solve(
            precision[np.ix_(unknown, unknown)], precision[unknown] @ rows[own].T
        )
        rows[np.ix_(own, unknown)] -= excess.T
    return holes.nearest((rows * unit + mean)[:, :-1])


class Plan:
    """Worked out on first use, on a guess at the true values."""

    def __init__(self, task: Task[Any], certificates: list[Certificate]) -> None:
        self.task = task
        shares = [(c.certified, -c.regret_lower / c.baseline_loss) for c in certificates]
        worst = sorted(range(len(shares)), key=shares.__getitem__)[:_MOST_CLASSES]
        self._targets = [task.targets[k] for k in worst]

    @property
    def order(self) -> Indices:
        table = self.task.table
        return np.append(
            table.doubtful[self._ranking], np.setdiff1d(table.incomplete, table.doubtful)
        )

    @cached_property
    def rows_that_will_do(self) -> int:
        """The shortest start of the order that certifies when its rows hold their likely values."""
        order, steps = self._ranking, min(_STEPS_A_TRIAL, 1 + self._steps // 2)
        trial = replace(self.task.settings, method="auto", refine=False, budget=steps)
        too_few, enough = 0, len(order)
        while enough - too_few > max(1, len(order) // 32):
            progress.report("Counting the rows that will do", 1 - (enough - too_few) / len(order))
            count = (too_few + enough) // 2
            with progress.listening(lambda *_: None):
                searches = (Search(problem, trial) for problem in self._after(order[:count]))
                certified = all(search.run().certificate.certified for search in searches)
            too_few, enough = (too_few, count) if certified else (count, enough)
        return enough

    @cached_property
    def curve(self) -> list[tuple[int, Certificate]]:
        """The weakest certificate as more rows of the order take their likely values."""
        order, steps = self._ranking, min(_STEPS_A_STAGE, 1 + self._steps // 2)
        trial = replace(self.task.settings, method="auto", refine=True, budget=steps)
        counts = np.unique(np.linspace(0, len(order), _POINTS).round().astype(int)).tolist()
        points: list[tuple[int, Certificate]] = []
        for count in counts:
            progress.report("Following the bound as rows are cleaned", len(points) / len(counts))
            with progress.listening(lambda *_: None):
                searches = (Search(problem, trial) for problem in self._after(order[:count]))
                points.append((count, weakest(search.run().certificate for search in searches)))
        return points

    @cached_property
    def _likely(self) -> Floats:
        return likely_rows(self.task.table, self._targets[0])

    @cached_property
    def _steps(self) -> int:
        return self.task.settings.steps(next(self.task.problems()).fit_cost)

    def _after(self, cleaned: Indices) -> Iterator[Problem[Any]]:
        table = self.task.table.cleaned(cleaned, self._likely)
        return (self.task.build(table, y) for y in self._targets)

    @cached_property
    def _ranking(self) -> Indices:
        """Positions among the doubtful rows. In stages: attack, clean the rows to blame, repeat."""
        left, order = np.arange(len(self.task.table.doubtful)), np.arange(0)
        if len(left) < 2:
            return left
        models = [next(problem.proposals())[1] for problem in self._after(left)]
        stages = int(np.clip(self._steps // (_STEPS_A_STAGE * len(models)), 2, _MOST_STAGES))
        stages, rng = min(stages, len(left)), np.random.default_rng(self.task.settings.seed)
        for stage in range(stages):
            progress.report("Ordering the rows to look up", stage / stages)
            with progress.listening(lambda *_: None):
                pairs = zip(self._after(order), models, strict=True)
                blame = np.vstack([_blame(*pair, self._likely[left], rng) for pair in pairs])
            ranked, count = left[_greedy_order(blame)], len(left) // (stages - stage)
            order, left = np.append(order, ranked[:count]), np.sort(ranked[count:])
        return order


def _blame(problem: Problem[Any], model: Any, likely: Floats, rng: np.random.Generator) -> Floats:
    """A row for each witness: each table row's part in the root of its share of regret."""
    adversary = Adversary(problem, Budget(_STEPS_A_STAGE), rng)
    adversary.attack(model, starts=_STEPS_A_STAGE)
    likely, every = problem.inward(likely), np.arange(len(likely))
    before = problem.row_losses(model, likely, every)
    blames = []
    regrets = adversary.regrets(model, adversary.witnesses)
    for witness, regret in zip(adversary.witnesses, regrets, strict=True):
        lead = problem.row_losses(model, witness.repair, every) - before
        lead -= problem.row_losses(witness.rival, witness.repair, every)
        lead = np.maximum(lead + problem.row_losses(witness.rival, likely, every), 0.0)
        blames.append(lead / (lead.sum() or 1.0) * np.sqrt(max(regret, 0.0) / problem.baseline))
    return np.array(blames)


def _greedy_order(blame: Floats) -> Indices:
    """Take the rows that most lower a soft maximum of the witnesses' remaining regrets."""
    left, order = np.arange(blame.shape[1]), []
    while len(left):
        remaining = blame[:, left].sum(axis=1)
        gain = (remaining / (remaining.max() or 1.0)) ** 3 @ blame[:, left]
        ranked = left[np.argsort(-gain, kind="stable")]
        count = 1 + int(_BATCH * len(left))
        order.append(ranked[:count])
        left = ranked[count:]
    return np.concatenate(order)
