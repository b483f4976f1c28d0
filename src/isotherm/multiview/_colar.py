"""Sparse CCA that allows for correlated features (Gao, Ma and Zhou 2017)."""

import numpy as np

from isotherm.multiview._canonical import Weights
from isotherm.multiview._pmd import Cross

_STEP = 2.0


def convex_start(cross: Cross, widths: list[int], n: int, k: int) -> Weights:
    """Singular vectors of the F that maximises <S₁₂, F> - ρ‖F‖₁, by linearised ADMM.

    The singular values of S₁₁^½ F S₂₂^½ are at most 1, and sum to at most k.
    """
    roots = []
    for m, width in enumerate(widths):
        values, vectors = np.linalg.eigh(cross(m, m, np.eye(width)))
        is_kept = values > 1e-10 * values[-1]
        roots.append((vectors[:, is_kept] * np.sqrt(values[is_kept])).T)
    (left, right), target = roots, cross(0, 1, np.eye(widths[1]))
    curvature = _STEP * (left[-1] @ left[-1]) * (right[-1] @ right[-1])
    penalty = min(0.55 * np.sqrt(np.log(sum(widths)) / n), np.abs(target).max() / 2)
    sparse = np.zeros(target.shape)
    image, bounded, dual = np.zeros((3, len(left), len(right)))
    for _ in range(2000):
        sparse += (target - _STEP * left.T @ (image - bounded + dual) @ right) / curvature
        sparse -= sparse.clip(-penalty / curvature, penalty / curvature)
        image, previous = left @ sparse @ right.T, bounded
        bounded = _capped(image + dual, k)
        dual = dual + image - bounded
        if max(np.linalg.norm(image - bounded), _STEP * np.linalg.norm(bounded - previous)) < 2e-3:
            break
    first, _, second = np.linalg.svd(sparse, full_matrices=False)
    return [first[:, :k], second[:k].T]


def _capped(matrix: np.ndarray, k: int) -> np.ndarray:
    squares, vectors = np.linalg.eigh(matrix.T @ matrix)
    values = np.sqrt(squares.clip(1e-300))
    knots = np.unique(np.r_[0, values, values - 1].clip(0))[::-1]
    shift = np.interp(k, (values - knots[:, None]).clip(0, 1).sum(axis=1), knots)
    is_kept = values > max(shift, 1e-8)
    shares = (values - shift).clip(0, 1)[is_kept] / values[is_kept]
    return matrix @ vectors[:, is_kept] * shares @ vectors[:, is_kept].T


def refine(cross: Cross, weights: Weights, n: int, strength: float, n_rounds: int) -> Weights:
    """Regress each view's scores on the other view, by a group lasso, and pair them up again."""
    k = weights[0].shape[1]
    weights = [_normalized(cross, m, own) for m, own in enumerate(weights)]
    for _ in range(n_rounds):
        targets = [cross(m, 1 - m, weights[1 - m]) for m in (0, 1)]
        penalties = [strength * np.sqrt((k + np.log(len(own))) / n) / 2 for own in targets]
        weights = [
            _normalized(cross, m, _group_lasso(cross, m, targets[m], penalties[m])) for m in (0, 1)
        ]
    first, _, second = np.linalg.svd(weights[0].T @ cross(0, 1, weights[1]))
    return [weights[0] @ first, weights[1] @ second.T]


def _normalized(cross: Cross, view: int, weights: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(weights.T @ cross(view, view, weights))
    is_kept = values > max(1e-10 * values[-1], 1e-300)
    return weights @ (vectors * is_kept / np.sqrt(np.where(is_kept, values, 1))) @ vectors.T


def _group_lasso(cross: Cross, view: int, target: np.ndarray, penalty: float) -> np.ndarray:
    """Minimise tr(B'SB)/2 - tr(B'target) + penalty sum(‖row‖), by accelerated proximal steps."""
    norms = np.linalg.norm(target, axis=1)
    penalty = min(penalty, 0.9 * np.sort(norms)[-target.shape[1]])  # keeps a feature a component
    weights, image = np.zeros((2, *target.shape))
    ahead, ahead_image, curvature, run = weights, image, 1.0, 0
    for _ in range(2000):
        new = ahead + (target - ahead_image) / curvature
        lengths = np.linalg.norm(new, axis=1, keepdims=True).clip(1e-300)
        new *= (1 - penalty / curvature / lengths).clip(0)
        new_image, step = cross(view, view, new), new - ahead
        if curvature * np.abs(step).max() <= 1e-5 * norms.max():
            return new
        if np.vdot(step, new_image - ahead_image) > curvature * np.vdot(step, step):
            curvature *= 2
            continue
        run = 0 if np.vdot(step, new - weights) < 0 else run + 1
        ahead = new + run / (run + 3) * (new - weights)
        ahead_image = new_image + run / (run + 3) * (new_image - image)
        weights, image = new, new_image
    return weights
