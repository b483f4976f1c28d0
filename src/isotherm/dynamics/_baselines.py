"""Each subject's own level of each feature.

In one pooled fit the lags would stand in for those levels, and effects would seem to build up for
ever. So steps are compared within subjects.
"""

from dataclasses import dataclass

import numpy as np

from isotherm.core import group_means
from isotherm.dynamics._linear import Net, scaled

_FEWEST_STEPS, _ROUNDS, _REACH = 3, 12, 30


@dataclass(frozen=True, eq=False)
class Linear:
    """A linear fit, and each feature's variance from step to step and between subjects."""

    weights: np.ndarray
    intercepts: np.ndarray
    noise: np.ndarray
    between: np.ndarray

    def offsets(self, misses: np.ndarray) -> np.ndarray:
        """A subject's expected offsets, from what the fit missed in its steps so far."""
        total = len(misses) * self.between + self.noise
        return misses.sum(axis=0) * self.between / np.where(total > 0, total, 1)


def is_repeated(subjects: np.ndarray) -> bool:
    """Whether there are several subjects, with enough steps to tell each one's level."""
    return 1 < len(np.unique(subjects)) <= len(subjects) / _FEWEST_STEPS


def within(values: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """Less each subject's mean, if that can be told. A column that is fixed in each becomes 0."""
    if not is_repeated(subjects):
        return values - values.mean(axis=0)
    codes = np.unique(subjects, return_inverse=True)[1]
    rest = values - group_means(values, codes)[codes]
    return rest * (np.abs(rest).max(axis=0) > 1e-12 * np.abs(values).max(axis=0))


def fit_linear(
    net: Net, X: np.ndarray, Y: np.ndarray, subjects: np.ndarray, alpha: float
) -> Linear:
    """The elastic net, with an intercept for each subject."""
    inputs, targets, alphas = within(X, subjects), within(Y, subjects), np.array([alpha], float)
    (weights,), _ = net.path(inputs, targets, alphas)
    codes, sizes = np.unique(subjects, return_inverse=True, return_counts=True)[1:]
    noise = ((targets - inputs @ weights) ** 2).sum(axis=0) / max(len(X) - len(sizes), 1)
    if not is_repeated(subjects):
        return Linear(weights, Y.mean(axis=0) - X.mean(axis=0) @ weights, noise, 0 * noise)
    _unbias(weights, net, inputs, noise, sizes)
    means = group_means(X, codes)
    levels = group_means(Y, codes) - means @ weights
    if len(fixed := np.flatnonzero(~inputs.any(axis=0) & (np.ptp(means, axis=0) > 0))):
        free = np.flatnonzero(np.isin(fixed, net.shared))
        across = Net(net.l1_ratio, free, net.own[:, :0])
        weights[fixed] = across.path(means[:, fixed], levels, alphas)[0][0]
        levels -= means[:, fixed] @ weights[fixed]
    shares = sizes / sizes.sum()
    intercepts = shares @ levels
    squares = sizes @ (levels - intercepts) ** 2 - (len(sizes) - 1) * noise
    return Linear(weights, intercepts, noise, squares.clip(0) / (sizes @ (1 - shares)))


def _unbias(
    weights: np.ndarray, net: Net, inputs: np.ndarray, noise: np.ndarray, sizes: np.ndarray
) -> None:
    """Undo the pull of a subject's mean on a feature's own lags (Nickell 1981).

    The mean holds later noise, whose expected product with each lag follows from the feature's
    response to a shock (Breitung, Kripfganz and Hayakawa 2022).
    """
    (width, lags), (standard, _, spreads) = net.own.shape, scaled(inputs)
    own, doses = standard.T[net.own], standard[:, net.shared]
    on_doses = own @ np.linalg.pinv(doses).T
    own -= on_doses @ doses.T
    scales = 1 / spreads[net.own]
    inverse = np.linalg.pinv(own @ own.mT, 1e-9, hermitian=True) * scales[:, None]
    apart = np.arange(1, lags + 1)[:, None] + np.arange(min(_REACH, sizes.max()))
    overlaps = (1 - apart[..., None] / sizes).clip(0).sum(axis=2)
    places = net.own, np.arange(width)[:, None]
    change, response = np.zeros((width, lags)), np.zeros((lags + apart.shape[1], width))
    response[lags] = 1
    for _ in range(_ROUNDS):
        slopes = (weights[places] + change * scales).T[::-1]
        for h in range(lags + 1, len(response)):
            response[h] = (slopes * response[h - lags : h]).sum(axis=0).clip(-1, 1)
        change = np.matvec(inverse, (noise * (overlaps @ response[lags:])).T)
    weights[places] += change * scales
    weights[net.shared] -= (np.vecmat(change, on_doses) / spreads[net.shared]).T
