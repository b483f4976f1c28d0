"""A generalised Pareto tail for few shuffles (Winkler, Ridgway, Douaud, Nichols and Smith 2016)."""

from typing import Any

import numpy as np
from scipy import stats

_DRAWS, _FEWEST = 199, 20


def fit_tail(maxima: np.ndarray, seed: int) -> tuple[float, Any] | None:
    """The share of maxima in the tail and its law, from the lowest start at which one fits."""
    rng = np.random.default_rng(seed)
    for start in np.percentile(maxima, np.arange(75, 100)):
        if len(np.unique(excess := maxima[maxima > start] - start)) < _FEWEST:
            break
        shape, scale = (float(x[0]) for x in _by_moments(excess))
        draws = stats.genpareto.rvs(shape, 0, scale, (_DRAWS, len(excess)), random_state=rng)
        if np.mean(_misfit(draws) >= _misfit(excess)) > 0.05:
            return len(excess) / len(maxima), stats.genpareto(shape, start, scale)
    return None


def _by_moments(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = excess.mean(axis=-1, keepdims=True)
    ratio = mean**2 / excess.var(axis=-1, ddof=1, keepdims=True)
    return (1 - ratio) / 2, mean * (ratio + 1) / 2


def _misfit(excess: np.ndarray) -> np.ndarray:
    """Anderson and Darling's statistic against the fitted law, but for a constant."""
    shape, scale = _by_moments(excess)
    below = stats.genpareto.cdf(np.sort(excess), shape, 0, scale).clip(1e-9, 1 - 1e-9)
    ranks = 2 * np.arange(excess.shape[-1]) + 1
    return -np.mean(ranks * (np.log(below) + np.log1p(-below[..., ::-1])), axis=-1)
