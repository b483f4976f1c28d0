"""The random walk on a forest's proximities, which now and then jumps anywhere."""

import math

import numpy as np
from scipy import sparse

from isotherm.core import blocks, each, kmeans, scale_rows, sparse_product
from isotherm.embed._diffusion import entropy_knee, walk_on
from isotherm.embed._forest import Forest

_DIMENSIONS, _SMOOTHING = 16, 3
_USUAL_BETA = 0.9
_FEWEST_UNBROKEN = 1e-3  # of walks; past that, jumps drown what the proximities say


def forest_kernel(
    forest: Forest, rows: np.ndarray, n_landmark: int | None, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The kernel between these rows, summed over landmarks; and each row's landmark.

    Each row's proximities are divided by its proximity to itself, and made symmetric.
    """
    answering = forest.answering[rows]
    own = answering.sum(axis=1) / np.maximum(np.diff(answering.indptr), 1)
    asking = scale_rows(forest.asking[rows], 0.5 / np.where(own > 0, own, 1))
    landmarks = np.arange(len(rows))
    if n_landmark is not None and len(rows) > n_landmark:
        landmarks = _landmarks(asking, answering, n_landmark, seed)
    pooling = sparse.csr_array((np.ones(len(rows)), (landmarks, np.arange(len(rows)))))
    left, right = pooling @ asking, sparse.csr_array((pooling @ answering).T)
    kernel = np.empty((left.shape[0],) * 2)

    def fill(span: slice) -> None:
        kernel[span] = (left[span] @ right).toarray()

    each(fill, blocks(len(kernel), 128))
    return kernel + kernel.T + np.diag(np.bincount(landmarks)), landmarks


def _landmarks(
    asking: sparse.csr_array, answering: sparse.csr_array, n_landmark: int, seed: int
) -> np.ndarray:
    """k-means on noise that the walk has smoothed, through the leaves and never rows by rows."""
    into = [sparse.csr_array(factor.T, dtype=np.float32) for factor in (answering, asking)]

    def step(values: np.ndarray) -> np.ndarray:
        forth, back = (sparse_product(factor, values) for factor in into)
        return values + sparse_product(asking, forth) + sparse_product(answering, back)

    points = np.random.default_rng(seed).standard_normal((asking.shape[0], _DIMENSIONS), np.float32)
    degrees = step(np.ones((len(points), 1), np.float32))
    for _ in range(_SMOOTHING):
        points = step(points) / degrees
    points -= points.mean(axis=0)
    return kmeans(points / np.abs(points).max(), n_landmark, seed, n_iter=2, outlying=0.25)[1]


def teleporting_walk(
    kernel: np.ndarray, t: int | str, beta: float | str, *, exact: bool
) -> tuple[np.ndarray, int, float]:
    """The t-th power of βP + (1 - β) / m, with t and β.

    It is β^t P^t plus one row that all share, where the walks that have jumped end.
    """
    step, size = kernel / kernel.sum(axis=1, keepdims=True), len(kernel)
    stays = _USUAL_BETA if isinstance(beta, str) else beta
    if t == "knee":
        t = entropy_knee(stays * step + (1 - stays) / size)
    ends, steps, _ = walk_on(kernel, t, exact=exact)
    if beta == "auto":
        stays = max(stays, 0.5 ** (1 / steps))
    elif t == "auto" and stays**steps < _FEWEST_UNBROKEN:
        steps = max(1, int(math.log(_FEWEST_UNBROKEN, stays)))
        ends = walk_on(kernel, steps, exact=exact)[0]
    if stays == 1:
        return ends, steps, stays
    settled = np.linalg.solve(np.eye(size) - stays * step.T, np.full(size, (1 - stays) / size))
    jumped = np.maximum(settled - stays**steps * (settled @ ends), 0)
    return (stays**steps * ends + jumped).astype(ends.dtype), steps, stays
