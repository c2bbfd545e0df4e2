"""Whether a stored region holds one that was just proved, and so every range that follows from it.

Whole sets are compared, since ranges that hold on some rows say nothing of the others. Bases may
differ, because another machine may choose other pivots and eigenvectors.
"""

import numpy as np

from nullproof._certify.collinearity import column_norms
from nullproof._certify.linear.problem import LinearProblem
from nullproof._certify.ranges.ellipsoid import Ellipsoid
from nullproof._certify.ranges.region import Region
from nullproof._certify.ranges.tilted import Tilted, blur_of
from nullproof._core.arrays import Floats

#: What rounding on another machine may do to a direction, and to the length of an axis.
_TURN, _SHRINK = 1e-9, 1e-6
_MOST_DISTORTION = 0.1
#: Beside axes this much longer than the proved ones, rounding would hide a short one.
_MOST_STRETCH = 1e3


def region_holds(stored: Region, proved: Region, problem: LinearProblem) -> bool:
    same_coordinates = (
        stored.has_intercept == proved.has_intercept
        and stored.target_shift == proved.target_shift
        and np.array_equal(stored.shift, proved.shift)
    )
    if not same_coordinates:
        return False
    # In these units a weight is its column's part in the curvature.
    unit = np.hypot(column_norms(problem.complete.A), np.sqrt(problem.penalty))
    return (
        _same_shortest_model(stored, proved, unit)
        and all(
            any(_contains(outer, inner, unit) for inner in proved.ellipsoids)
            for outer in stored.ellipsoids
        )
        and (stored.tilted is None or _tilted_holds(stored.tilted, proved.tilted, problem))
    )


def _directions(vectors: Floats, unit: Floats) -> tuple[Floats, Floats]:
    """Each column in these units as a direction and a length, however small or large it is."""
    size = column_norms(vectors)
    scaled = vectors / size * unit[:, None]
    return scaled / column_norms(scaled), size * column_norms(scaled)


def _coordinates(vectors: Floats, basis: Floats, unit: Floats) -> Floats | None:
    """Of each column of `vectors`. None unless they clearly lie in the span of the basis."""
    (vectors, size), (basis, length) = _directions(vectors, unit), _directions(basis, unit)
    if not (np.isfinite(vectors).all() and np.isfinite(basis).all()):
        return None
    found = np.linalg.lstsq(basis, vectors)[0]
    misfit = np.linalg.norm(basis @ found - vectors, axis=0)
    # Large coordinates mean a basis that spans the vectors only by cancelling.
    doubt = misfit + 1e-4 * _TURN * np.linalg.norm(found, axis=0)
    return found * size / length[:, None] if np.all(doubt <= _TURN) else None


def _same_span(first: Floats, second: Floats, unit: Floats) -> bool:
    return first.shape == second.shape and all(
        _coordinates(vectors, basis, unit) is not None
        for vectors, basis in ((first, second), (second, first))
    )


def _same_shortest_model(stored: Region, proved: Region, unit: Floats) -> bool:
    """A projection is fixed by its range and its null space."""
    if not (
        _same_span(stored.redundant, proved.redundant, unit)
        and _same_span(stored.shortening.T, proved.shortening.T, np.ones(len(unit)))
    ):
        return False
    twice = stored.redundant @ (stored.shortening @ stored.redundant)
    return bool(np.all(np.abs(twice - stored.redundant) <= _TURN * column_norms(stored.redundant)))


def _contains(outer: Ellipsoid, inner: Ellipsoid, unit: Floats) -> bool:
    """Part by part. Where the inner axes span the unit ball, the outer ones must cover it."""
    if not np.all(outer.scale >= (1 - _SHRINK) * inner.scale):
        return False
    parts = zip(
        (outer.centre, outer.axes, outer.flat), (inner.centre, inner.axes, inner.flat), strict=True
    )
    if all(np.array_equal(*pair) for pair in parts):
        return True
    if _coordinates(inner.flat, outer.flat, unit) is None:
        return False
    axes = inner.axes[:, inner.axes.any(axis=0)]
    spanned = np.column_stack([outer.centre - inner.centre, outer.axes])
    found = _coordinates(spanned, np.hstack([axes, inner.flat]), unit)
    if found is None or outer.axes.shape[1] < axes.shape[1]:
        return False
    if not axes.shape[1]:
        return True
    longest, proved = (np.abs(own * unit[:, None]).max() for own in (outer.axes, axes))
    if not longest <= _MOST_STRETCH * proved:
        return False
    offset, stretch = found[: axes.shape[1], 0], found[: axes.shape[1], 1:]
    narrowest = np.linalg.svd(stretch, compute_uv=False)[-1]
    return bool(narrowest >= 1 - _SHRINK + np.linalg.norm(offset))


def _tilted_holds(stored: Tilted, proved: Tilted | None, problem: LinearProblem) -> bool:
    """It must have the table's own holes, and allowances that cover its centre and curvature."""
    if proved is None or stored.whiten.shape != proved.whiten.shape:
        return False
    same_rows = (
        np.array_equal(stored.y, proved.y)
        and np.array_equal(stored.holes.low, proved.holes.low)
        and np.array_equal(stored.holes.high, proved.holes.high)
        and list(map(list, stored.holes.groups)) == list(map(list, proved.holes.groups))
    )
    root = np.vstack([problem.complete.A, np.diag(np.sqrt(problem.penalty / 2))]) @ stored.whiten
    error = root.T @ root - np.eye(root.shape[1])
    return bool(
        same_rows
        and np.isfinite(error).all()
        and np.linalg.norm(error, 2) <= stored.distortion < _MOST_DISTORTION
        and stored.distortion >= proved.distortion / 2
        and stored.blur >= blur_of(problem, stored.centre, stored.whiten, stored.distortion)
    )
