"""How far an objective can fall from one model, given its gradient and its least curvature."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nullproof._certify.passes.expansion import Expansion, Frame
from nullproof._certify.rows import rounding
from nullproof._core.arrays import Floats

#: Distances along a ray, in units of the step that a constant curvature would give.
_GRID = np.append(np.linspace(0, 2, 33), np.geomspace(2.2, 30, 16))


@dataclass(frozen=True)
class Curvature:
    """In the coordinates z with step = `matrix` @ z, the curvature at the start is at least 1."""

    matrix: Floats
    stretch: float
    lengths: Floats
    hessians: Floats
    error: float
    #: The curvature at a distance s is also at least e^(−rate·s).
    rate: float = np.inf

    @classmethod
    def of(cls, expansion: Expansion) -> "Curvature | None":
        """None if some direction is too near flat."""
        hessian = expansion.hessian
        if not np.isfinite(hessian).all():
            return None
        values, basis = np.linalg.eigh(hessian)
        noise = expansion.hessian_error + len(hessian) * rounding(len(hessian)) * np.trace(hessian)
        if not values[0] > 10 * noise:
            return None
        matrix = basis / np.sqrt(values - 2 * noise)
        stretch = (1 + 1e-9) / np.sqrt(values[0] - 2 * noise)
        hessians = matrix.T @ np.array(list(expansion.hessians.values())) @ matrix
        lengths = stretch * np.array(list(expansion.hessians))
        return cls(matrix, stretch, lengths, hessians, noise * stretch**2)

    def fall(self, gradient: float) -> float:
        """The most that a gradient of this length in z can gain, along any ray."""
        quadratic = gradient**2 / 2
        if not (self.lengths.any() and 0 < gradient < np.inf):
            return quadratic
        ends = gradient * _GRID
        decayed = np.tensordot(np.exp(-np.outer(ends[1:], self.lengths)), self.hessians, 1)
        least = (np.linalg.eigvalsh(decayed)[:, 0] - self.error).clip(0, 1)
        least = np.fmax(least, np.exp(-self.rate * ends[1:]))
        downhill = (gradient - np.append(0, np.cumsum(least * np.diff(ends)))).clip(0)
        if downhill[-1] > 0:
            return np.inf
        return max(float(np.trapezoid(downhill, ends)) * (1 + 1e-9), quadratic)


class Bowl(NamedTuple):
    """The penalty and the complete rows around a model, where a step z moves it by whiten @ z."""

    whiten: Floats
    #: Errors e in a gradient by the weights are at most curvature.stretch · ‖e @ sizes‖ in z.
    sizes: Floats
    curvature: Curvature
    gradient: Floats
    gradient_error: float
    excess: float

    def regret(self, bound: float, error: float) -> float:
        """From a bound on gap + ‖gradient‖² / 2, and one on the gradient's error."""
        # No gap is negative, so the whole bound may be taken for a gradient's.
        return self.curvature.fall(float(np.sqrt(2 * bound)) + error) + self.excess


def bowl(expansion: Expansion, frame: Frame, w: Floats) -> Bowl | None:
    """The expansion is at `w`."""
    if (curvature := Curvature.of(expansion)) is None:
        return None
    gradient, matrix = expansion.gradient, curvature.matrix
    error = expansion.gradient_error + rounding(len(gradient)) * float(np.abs(gradient).sum())
    return Bowl(
        frame.matrix @ matrix,
        np.abs(frame.matrix),
        curvature,
        gradient @ matrix,
        error * curvature.stretch,
        frame.excess(w),
    )


def floor(expansion: Expansion, frame: Frame, w: Floats) -> float:
    """A proved lower bound on the least value of an objective that is never negative."""
    if (own := bowl(expansion, frame, w)) is None:
        return 0.0
    fall = own.regret(float(own.gradient @ own.gradient) / 2, own.gradient_error)
    least = (expansion.value - expansion.error) * (1 - rounding(0)) - fall
    return least if least > 0 else 0.0
