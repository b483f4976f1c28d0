"""One marker from many learners' out-of-fold outputs."""

import numpy as np
from sklearn.covariance import ledoit_wolf
from sklearn.linear_model import RidgeCV
from sklearn.utils.class_weight import compute_sample_weight

_PENALTIES = np.logspace(-3, 3, 13)
_LEAST_GAP = 0.01


def least_variance(covariance: np.ndarray) -> tuple[np.ndarray, float]:
    """The weights of unbiased learners with the least variance of error, and that variance."""
    solved = np.linalg.solve(covariance, np.ones(len(covariance)))
    return solved / solved.sum(), 1 / solved.sum()


def combine(outputs: np.ndarray, y: np.ndarray, method: str) -> tuple[np.ndarray, float]:
    """Weights and an intercept that take subjects x learners towards y, which is 0 or 1."""
    if method == "ridge":
        ridge = RidgeCV(_PENALTIES).fit(outputs, y, compute_sample_weight("balanced", y))
        return ridge.coef_, ridge.intercept_
    low, high = (outputs[y == kind].mean(axis=0) for kind in (0, 1))
    weights, is_useful = np.zeros(len(low)), high - low >= _LEAST_GAP
    if not is_useful.any():
        return weights, 0.5
    gaps = (high - low)[is_useful]
    errors = (outputs - low)[:, is_useful] / gaps - y[:, None]
    covariance = ledoit_wolf(errors, assume_centered=True)[0]
    weights[is_useful] = least_variance(covariance + 1e-9 * np.eye(len(gaps)))[0] / gaps
    return weights, -weights @ low
