"""Whether the spread depends on x, which decides between permuting and flipping signs."""

import numpy as np

from isotherm.core import Matrix, permutations
from isotherm.inference._linear_model import LinearModel
from isotherm.inference.terms import basis, standard

_SHUFFLES, _MOST_FEATURES, _DOUBT, _UNEVEN = 300, 2000, 0.3, 0.1


def safe_models(Y: Matrix, model: LinearModel) -> list[LinearModel]:
    """The models to run, of which the one with the highest threshold counts.

    Permuting is exact for any one distribution, however skewed, and flips allow for any spreads.
    The check is a permutation test, so it leaves the first for the second alone in under 1% of
    studies with one distribution.
    """
    if not model.is_free or not (rest := _residuals(Y, model)).size:
        return [model]
    tested = basis(standard(model.tested))
    leverages = len(tested) * np.square(tested).mean(axis=1, keepdims=True) - 1
    patterns = basis(np.hstack([np.sqrt(len(tested)) * tested, leverages]))
    shares = _shares(rest, model, patterns)
    means = shares.mean(axis=2)
    # The first sees a slight difference in all features, and the second a large one in a few.
    for found in (np.square(means).sum(axis=0), np.square(shares**2).sum(axis=(0, 2))):
        if found[0] > 1.001 * found[1:].max() + 1e-9:
            return [model.flipped("as the spread differs with x")]
    # Permuting errs most when the rows that weigh most, as in a small group, vary most.
    excess = leverages[:, 0] @ patterns @ means
    if leverages.std() > _UNEVEN and np.mean(excess >= excess[0] - 1e-5) <= _DOUBT:
        return [model, model.flipped("as the spread may differ with x")]
    return [model]


def _residuals(Y: Matrix, model: LinearModel) -> np.ndarray:
    """Of some evenly spaced features, at unit length."""
    step = 1 + (Y.shape[1] - 1) // _MOST_FEATURES
    raw = (Y.values.tocsc()[:, ::step].toarray() if Y.is_sparse else Y.values[:, ::step]).astype(
        float
    )
    norms = np.linalg.norm(rest := model.residuals(raw), axis=0)
    varies = norms > 1e-12 * np.linalg.norm(raw, axis=0)
    return (rest[:, varies] / norms[varies]).astype(np.float32)


def _shares(rest: np.ndarray, model: LinearModel, patterns: np.ndarray) -> np.ndarray:
    """How far squared residuals follow each pattern: patterns by shuffles by features.

    The whole model is fitted anew in each shuffle, so that an effect does not pass for a spread.
    """
    n, width = rest.shape
    orders = permutations(np.random.default_rng(0), _SHUFFLES, np.zeros(n, int))
    orders[0] = np.arange(n)
    effect = basis(standard(model.effect)) if model.is_welch else model.effect
    columns = np.hstack([effect, model.nuisance]).astype(np.float32)

    def moved(own: np.ndarray) -> np.ndarray:
        return (own.T[:, orders].reshape(-1, n) @ rest).reshape(-1, _SHUFFLES, width)

    fits, shares = moved(columns), []
    left = (1 - np.einsum("kij,kij->ij", fits, fits)).clip(1e-4)
    for pattern in patterns.T.astype(np.float32):
        weighted = pattern[:, None] * columns
        change = np.tensordot(columns.T @ weighted, fits, 1) - 2 * moved(weighted)
        shares.append((pattern[orders] @ rest**2 + np.einsum("kij,kij->ij", fits, change)) / left)
    return np.array(shares) - np.mean(shares, axis=1, keepdims=True)
