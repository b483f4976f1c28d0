"""Smooth curves through noisy log gains, as smooth as their marginal likelihood asks."""

import numpy as np
from scipy.fft import idct

_DECAYS = (1, 2)
"""Amplitudes fall with this power of the frequency: 1 follows jumps, and 2 gentle curves."""

_COMMON, _CLEAR = 1, 8  # falls in deviance


def smooth_gains(logs: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The curve that channels share, and each one's own, from bins by channels. All have mean 0.

    A channel leaves the shared curve only as far as its own evidence goes.
    """
    # Capped, so that no bright channel speaks for all.
    totals = precision.sum(axis=0)
    votes = precision * np.minimum(1, np.median(totals) / totals)
    logs = logs - np.average(logs, axis=0, weights=precision)
    shared = _smooth(np.average(logs, axis=1, weights=votes), votes.sum(axis=1))[0]
    fits = map(_smooth, logs.T - shared, precision.T, strict=True)
    own, evidence = map(np.array, zip(*fits, strict=True))
    # Where most channels keep to the shared curve, a few of forty will seem to leave it by chance.
    is_real = (np.median(evidence) > _COMMON) | (evidence > _CLEAR)
    return shared, shared[:, None] + own.T * is_real


def _smooth(values: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, float]:
    """The posterior mean of a Gaussian process, less its level, and its gain over a flat line.

    Noise is at least 1 / precision.
    """
    n, root = len(values), np.sqrt(precision)
    cosines = idct(np.eye(n), axis=0, norm="ortho")[:, 1:]
    target = root * (values - np.average(values, weights=precision))
    fits = []
    for decay in _DECAYS:
        basis = cosines / np.arange(1, n) ** decay
        design = root[:, None] * (basis - np.average(basis, axis=0, weights=precision))
        powers, axes = np.linalg.eigh(design.T @ design)
        powers = np.maximum(powers, 1e-13 * powers[-1])
        scores = axes.T @ (design.T @ target)
        scales = np.geomspace(1e-3, 1e11, 57)[:, None] / powers[-1]
        spread = 1 + scales * powers
        misfit = (scores**2 / powers / spread).sum(axis=1)
        noise = np.maximum(1, misfit / (n - 1))
        deviance = np.log(spread).sum(axis=1) + (n - 1) * np.log(noise) + misfit / noise
        best = deviance.argmin()
        fits.append((deviance[best], basis @ (axes @ (scores * scales[best] / spread[best]))))
    lowest, curve = min(fits, key=lambda fit: fit[0])
    return curve, deviance[0] - lowest
