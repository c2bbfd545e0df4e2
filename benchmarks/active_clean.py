"""ActiveClean (Krishnan et al., VLDB 2016), the peer for cleaning few rows."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit
from sklearn.base import is_classifier
from tables import Floats


def batches(model, holed: Floats, truth: Floats, y: Floats, rng) -> Iterator[np.ndarray]:
    """Twentieths of the incomplete rows, sampled by the size of their gradient.

    Before each is drawn, the model is fitted on the rows as cleaned so far, with means in the other
    holes. That is the point that ActiveClean's gradient steps head for. It is fitted last on all.
    """
    table = np.where(np.isnan(holed), np.nanmean(holed, axis=0), holed)
    dirty = np.flatnonzero(np.isnan(holed).any(axis=1))
    batch = max(1, len(dirty) // 20)
    model.fit(table, y)
    while len(dirty):
        score = table[dirty] @ np.ravel(model.coef_) + model.intercept_
        size = _slope(model, score, y[dirty]) * np.sqrt(1 + np.sum(table[dirty] ** 2, axis=1))
        size += 1e-12
        chosen = rng.choice(dirty, min(batch, len(dirty)), replace=False, p=size / size.sum())
        yield chosen
        table[chosen], dirty = truth[chosen], np.setdiff1d(dirty, chosen)
        model.fit(table, y)


def _slope(model, score: Floats, y: Floats) -> Floats:
    if not is_classifier(model):
        return np.abs(score - y)
    return expit(-y * score) if hasattr(model, "predict_proba") else 1.0 * (y * score < 1)
