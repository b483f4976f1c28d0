"""The shift that normalising adds to every feature, when some move in one direction."""

import numpy as np

_FEWEST_FEATURES, _N_TRIES = 10, 40


def sensitivities(values: np.ndarray, scale: str) -> np.ndarray:
    """How far each feature moves with the log of a sample's size factor."""
    if scale not in ("asinh", "ratios") or values.shape[1] < _FEWEST_FEATURES:
        return np.zeros(values.shape[1])
    return (np.tanh(values) if scale == "asinh" else values).mean(axis=0)


def common_shift(effects: np.ndarray, slopes: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """For each row of effects, the multiple of `slopes` that fits the closest half of features.

    Most features are taken not to respond, as in LinDA (Zhou et al. 2022). `noise` is a variance.
    """
    is_used, shifts = (slopes > 0) & (noise > 0), np.zeros(effects.shape[:-1])
    weights = slopes[is_used] / np.sqrt(noise[is_used])
    for row in np.ndindex(shifts.shape) if is_used.any() else ():
        own, half = effects[row][is_used] / slopes[is_used], len(weights) // 2
        tries = np.sort(own)[:: 1 + len(own) // _N_TRIES]
        misses = np.sort(np.abs(own - tries[:, None]) * weights, axis=1)[:, : half + 1]
        best = (misses**2).sum(axis=1).argmin()
        shift, reach = tries[best], 3 * misses[best, half]
        for _ in range(4):
            is_near = np.abs(own - shift) * weights <= reach + 1e-12
            shift = np.average(own, weights=weights**2 * is_near)
        shifts[row] = shift
    return shifts[..., None] * slopes
