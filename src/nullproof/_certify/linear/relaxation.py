"""An upper bound on the maximum of gap + ½‖gradient‖² over a zonotope.

That maximum is max over δ of centre·(1, δ) + Σ_k ‖G_k (1, δ)‖ − ½‖δ‖². For any t_k > 0,
‖·‖ ≤ ‖·‖² / (2 t_k) + t_k / 2, which leaves a concave quadratic in δ. Any t gives a valid bound.
Here t_k = s · ‖G_k probe‖, for a square matrix `probe` and the best number s.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from nullproof._certify.linear.enclosure import Zonotope
from nullproof._certify.rows import rounding
from nullproof._core.arrays import Floats

TINY = 1e-40


class QuadraticBound:
    """The bound for a zonotope scaled so that it is near 1, from sums over its generators.

    `spread` is Σ G_kᵀG_k / t_k and `total` is Σ t_k, with s = 1. `barrier` adds a term that makes
    the value smooth, for optimisation; it only raises it.
    """

    def __init__(
        self, centre: Floats, spread: Floats, total: float, generators: int, barrier: float
    ) -> None:
        self.barrier = barrier
        self.eigenvalues, self.basis = np.linalg.eigh(spread[1:, 1:])
        # Enlarging the matrix covers the rounding of its sum and of its eigenvalues.
        self.eigenvalues += rounding(generators) * np.trace(spread[1:, 1:]) + TINY
        self.linear, self.mixed = centre[1:] @ self.basis, spread[0, 1:] @ self.basis
        self.total, self.square = total, spread[0, 0]
        self.scale = s = self._best_scale()
        self.room = (s - self.eigenvalues) / s
        self.delta = (self.linear + self.mixed / s) / self.room
        self.value = float(
            centre[0]
            + (s * self.total + self.square / s + self.delta**2 @ self.room) / 2
            - barrier * np.log(self.room).sum()
        )

    def _best_scale(self) -> float:
        top = self.eigenvalues[-1]

        def rate(log_excess: float) -> float:
            s = top + np.exp(log_excess)
            room = (s - self.eigenvalues) / s
            delta = (self.linear + self.mixed / s) / room
            moment = delta**2 + 2 * self.barrier / room
            fall = self.square + 2 * self.mixed @ delta + self.eigenvalues @ moment
            return float(self.total - fall / s**2)

        least, most = np.log(top) - 16, max(np.log(top), 0.0) + 40
        if not rate(least) < 0:
            return float(top + np.exp(least))
        if not rate(most) > 0:
            return float(top + np.exp(most))
        return float(top + np.exp(brentq(rate, least, most, xtol=1e-7, disp=False)))


class Relaxation(QuadraticBound):
    """With the generators at hand, so that the bound can be tuned."""

    def __init__(self, zonotope: Zonotope, probe: Floats, barrier: float) -> None:
        self.zonotope, self.probe, G = zonotope, probe, zonotope.generators
        self.probed = G @ probe
        self.t = np.sqrt(zonotope.block_sums(np.sum(self.probed**2, axis=1)) + TINY)
        self.weighted = G / self.t[zonotope.owner, None]
        super().__init__(zonotope.centre, self.weighted.T @ G, self.t.sum(), len(G), barrier)

    def moments(self) -> Floats:
        """The second moments of (1, δ) at the relaxed maximum."""
        mean = np.append(1.0, self.basis @ self.delta)
        moments = np.outer(mean, mean)
        moments[1:, 1:] += (self.basis * (2 * self.barrier / self.room)) @ self.basis.T
        return moments

    def gradients(self) -> tuple[Floats, Floats, Floats]:
        """Of the value: by the centre, by the generators and by the probe."""
        zonotope, moments, s = self.zonotope, self.moments(), self.scale
        direct = self.weighted @ moments / s
        by_t = s / 2 - zonotope.block_sums(np.sum(direct * self.weighted, axis=1)) / 2
        by_probed = (by_t / self.t)[zonotope.owner, None] * self.probed
        return moments[0], direct + by_probed @ self.probe.T, zonotope.generators.T @ by_probed


def improved_probe(zonotope: Zonotope, probe: Floats, iterations: int) -> Floats:
    """Power iteration towards the best probe, which is a root of the moments of (1, δ)."""
    G = zonotope.generators
    for _ in range(iterations):
        probed = G @ probe
        t = np.sqrt(zonotope.block_sums(np.sum(probed**2, axis=1)) + TINY)
        pulled = np.outer(zonotope.centre, probe[0]) + G.T @ (probed / t[zonotope.owner, None])
        probe = np.vstack([probe[0], pulled[1:]])
    return probe


def support(zonotope: Zonotope, rows: int) -> Callable[[Floats], Floats]:
    """A function that bounds |u · (gradient − its centre)| for each of so many `rows` u."""
    G, owner = zonotope.generators[:, 1:], zonotope.owner
    length = np.sqrt(zonotope.block_sums(np.sum(G**2, axis=1)))
    # The longest single generators are summed exactly, and the others by Cauchy–Schwarz.
    single = np.flatnonzero(np.bincount(owner)[owner] == 1)
    count = max(2 * G.shape[1], 100_000 // max(rows, 1))
    exact = single[np.argsort(-length[owner[single]], kind="stable")[:count]]
    length[owner[exact]] = 0.0
    others = length[owner] > 0
    spread = G[others].T @ (G[others] / length[owner[others], None])
    spread += rounding(len(G)) * np.trace(spread) * np.eye(len(spread))
    longest, total = G[exact].T, length.sum()

    def bound(directions: Floats) -> Floats:
        quadratic = np.einsum("ij,ij->i", directions @ spread, directions)
        return np.abs(directions @ longest).sum(axis=1) + np.sqrt(total * quadratic)

    return bound
