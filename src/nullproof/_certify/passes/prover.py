"""The tight bound of `linear.gradient_bound`, from sums over blocks of the doubtful rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nullproof._certify.budget import Budget
from nullproof._certify.linear.enclosure import Enclosure, Rule, WhitenedEnclosure
from nullproof._certify.linear.relaxation import TINY, QuadraticBound
from nullproof._certify.passes.curvature import Bowl
from nullproof._certify.passes.pieces import Block
from nullproof._core.arrays import Floats, Indices
from nullproof._core.parts import Parts, added

_PASSES_A_STEP, _MOST_PASSES = 4, 12
#: The dual rules that a row chooses from: its anchor as a share of its middle slope, and θ.
_RULES = ((0.0, 1.0), (1.0, 0.5), (0.0, 0.5), (1.0, 0.0), (0.0, 0.0))


class _Sums(NamedTuple):
    """A zonotope's centre, and Σ GᵀG / t and Σ t over the generators that rows own."""

    centre: Floats
    spread: Floats
    total: float
    generators: int
    #: The length of the generator that each column's rows share; for a category, at its first.
    shared: Floats
    gap_error: float
    gradient_error: Floats
    blocks: int


class PassProver:
    def __init__(
        self,
        blocks: Parts[Block],
        groups: tuple[Indices, ...],
        w: Floats,
        bowl: Bowl,
        unit: float,
        decay_rate: Callable[[], float] | None,
    ) -> None:
        """`unit` is about the size of the bound. `decay_rate` takes a dear pass over all rows."""
        self._decay_rate, self._quadratic = decay_rate, (np.inf, 0.0)
        self._blocks, self._groups, self._w, self._bowl, self._unit = blocks, groups, w, bowl, unit
        self._whiten, size = bowl.whiten / np.sqrt(unit), len(bowl.gradient)
        self._probe = np.diag(np.append(1.0, np.full(size, 1 / np.sqrt(size))))
        self._moments: Floats | None = None
        self._passes, self.upper, self.exhausted = 0, np.inf, False

    def advance(self, budget: Budget, target: float) -> None:
        """The first pass has a poor probe, so it takes a few before it gives up on the target."""
        for _ in range(_PASSES_A_STEP):
            self._pass()
            if self.exhausted or self.upper <= target:
                break
        quadratic = self._quadratic[0]
        is_lost_to_decay = quadratic < self._unit and self.upper > max(target, 1.05 * quadratic)
        if self._decay_rate and is_lost_to_decay:
            curvature = replace(self._bowl.curvature, rate=self._decay_rate())
            self._bowl, self._decay_rate = self._bowl._replace(curvature=curvature), None
            self.upper = min(self.upper, self._bowl.regret(*self._quadratic))
        budget.spend("Tightening the proof")

    def _pass(self) -> None:
        self._passes += 1
        summarise = partial(
            _summarise, self._w, self._whiten, self._unit, self._probe, self._passes > 1
        )
        sums = self._blocks.map(summarise).reduce(added, "Tightening the proof")
        try:
            quadratic = self._bound(sums)
        except np.linalg.LinAlgError:  # overflow, from astronomically wide bounds
            quadratic = np.inf, 0.0
        is_stalled = self._passes > 3 and not quadratic[0] < 0.98 * self._quadratic[0]
        self.exhausted = is_stalled or self._passes == _MOST_PASSES or self._moments is None
        self._quadratic = min(self._quadratic, quadratic)
        self.upper = min(self.upper, self._bowl.regret(*self._quadratic))

    def suspects(self) -> list[Floats]:
        if self._moments is None:
            return []
        mean = self._moments[0, 1:]
        variances, axes = np.linalg.eigh(self._moments[1:, 1:] - np.outer(mean, mean))
        spread = np.sqrt(np.abs(variances).sum()) * axes[:, -1]
        return [self._w - self._unit * self._whiten @ (mean + way * spread) for way in (1, -1)]

    def _bound(self, sums: _Sums) -> tuple[float, float]:
        """The arguments of `Bowl.regret`."""
        bowl, self._moments = self._bowl, None
        centre = sums.centre + np.append(0, bowl.gradient / np.sqrt(self._unit))
        spread, total = sums.spread.copy(), sums.total
        for length, spokes in self._shared(sums.shared):
            G = np.column_stack([np.zeros(len(spokes)), length * spokes @ self._whiten])
            t = np.sqrt(np.sum((G @ self._probe) ** 2) + TINY)
            spread, total = spread + G.T @ G / t, total + t
        if not np.isfinite(spread.sum() + centre.sum() + sums.gap_error):
            return np.inf, 0.0
        relaxed = QuadraticBound(centre, spread, total, sums.generators + len(centre), 1e-12)
        value = relaxed.value + 1e-7 * (abs(relaxed.value) + abs(centre[0]))
        # Sums of blocks, and the product of the two matrices, round too.
        growth = 1 + (sums.blocks + len(centre)) / 32
        error = bowl.curvature.stretch * float(
            np.linalg.norm(growth * sums.gradient_error @ bowl.sizes)
        )
        gaps = max(value, 0.0) * self._unit + growth * sums.gap_error
        self._probe = np.vstack(
            [self._probe[0], (np.outer(centre, self._probe[0]) + spread @ self._probe)[1:]]
        )
        self._moments = self._probe @ self._probe.T
        return gaps, error + bowl.gradient_error

    def _shared(self, lengths: Floats) -> list[tuple[float, Floats]]:
        """A category's ball lies among all its levels, which holds that of any block."""
        axes = np.eye(len(lengths))
        spokes = {int(group[0]): axes[group] - axes[group].mean(axis=0) for group in self._groups}
        return [
            (lengths[at], spokes.get(at, axes[[at]])) for at in np.flatnonzero(lengths).tolist()
        ]


def _summarise(
    w: Floats, whiten: Floats, unit: float, probe: Floats, chooses: bool, block: Block
) -> _Sums:
    # An unbounded row is charged its worst loss, as in the simple bound.
    wild = np.any(np.isinf(block.holes.low) | np.isinf(block.holes.high), axis=1)
    charge = (
        float(block.worst_case(block.holes).row_losses_above(w)[wild].sum()) if wild.any() else 0.0
    )
    size, shared = len(probe), np.zeros(len(w))
    if wild.all():
        return _Sums(np.zeros(size), np.zeros((size, size)), 0.0, 0, shared, charge, 0 * w, 1)
    holes = block.holes.rows(~wild)
    enclosure = Enclosure(block.objective.loss, holes, block.y[~wild], w)
    whitened = WhitenedEnclosure(enclosure, whiten)
    rules = [Rule(share * enclosure.mid, np.full(len(holes), theta)) for share, theta in _RULES]
    rule = _best(whitened, rules, unit, probe) if chooses else rules[0]
    loads = enclosure.loads(rule)
    zonotope, scale = whitened.zonotope(loads), np.append(1 / unit, np.ones(size - 1))
    G = zonotope.generators[: len(whitened.row)] * scale
    t = np.sqrt(np.sum((G @ probe) ** 2, axis=1) + TINY)
    shared[[*enclosure.axes, *(group[0] for group in holes.groups)]] = enclosure.shared(loads)
    gap_error, gradient_error = enclosure.errors(rule)
    spread = (G.T / t) @ G
    return _Sums(
        zonotope.centre * scale,
        spread,
        t.sum(),
        len(G),
        shared,
        gap_error + charge,
        gradient_error,
        1,
    )


def _best(whitened: WhitenedEnclosure, rules: list[Rule], unit: float, probe: Floats) -> Rule:
    """For each row, the rule that adds least to the bound against the rivals of the probe."""
    enclosure = whitened.enclosure
    images = np.broadcast_arrays(
        probe[0] / unit, whitened.centres @ probe[1:], whitened.leads @ probe[1:]
    )
    products = np.array([[np.einsum("ij,ij->i", a, b) for a in images] for b in images])
    squares = np.sum((whitened.spokes @ probe[1:]) ** 2, axis=1)
    spokes = np.sqrt(np.bincount(enclosure.spoke_owner, squares, enclosure.spread.shape[1]))
    costs = []
    for loads in map(enclosure.loads, rules):
        own = [
            np.einsum("an,abn,bn->n", loads[at], products, loads[at])
            for at in (slice(3, 6), slice(6, 9))
        ]
        cost = unit * np.sum(loads[:3] * products[0], axis=0) + np.sqrt(np.abs(own)).sum(axis=0)
        costs.append(
            cost
            + loads[9] * (enclosure.lead_spread @ spokes)
            + loads[10] * (enclosure.spread @ spokes)
        )
    return Rule(*np.array(rules)[np.argmin(costs, axis=0), :, np.arange(len(enclosure.y))].T)
