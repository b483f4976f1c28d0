"""The largest eigenpairs of a symmetric operator."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

_MAX_STEPS = 200


def top_eigenpairs(
    apply: Callable[[np.ndarray], np.ndarray], start: np.ndarray, k: int, tol: float
) -> tuple[np.ndarray, np.ndarray]:
    """Block Lanczos, until a step adds less than `tol` of itself to each of the top k values.

    `start` sets the block width and the precision. Values come largest first; an operator of rank
    below k gives fewer.
    """
    noise = 30 * np.finfo(start.dtype).eps
    block = apply(start)
    block = _orthonormal(block, noise * np.linalg.norm(block, axis=0).max())
    basis, projected = block, np.zeros((0, 0))
    values: np.ndarray = np.zeros(0)
    if not block.size:
        return values, basis
    for _ in range(_MAX_STEPS):
        image = apply(block)
        overlaps = basis.T @ image
        projected = np.pad(projected, (0, block.shape[1]))
        projected[-block.shape[1] :] = overlaps.T
        previous, values = values, np.linalg.eigvalsh(projected)[::-1][:k]
        floor = noise * np.abs(values).max()
        if len(previous) == k and np.all(values - previous <= tol * np.abs(values) + floor):
            break
        block = _orthonormal(image - basis @ overlaps, floor)
        # Once more, since normalising a small remainder magnifies what rounding left of the basis.
        block = _orthonormal(block - basis @ (basis.T @ block), 0.5)
        if not block.size:
            break
        basis = np.hstack([basis, block])
    else:
        raise RuntimeError(f"The eigen-solver did not converge in {_MAX_STEPS} steps.")
    values, vectors = dense_eigenpairs(projected, k)
    return values, basis @ vectors.astype(basis.dtype)


def dense_eigenpairs(matrix: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The top k eigenpairs, to rounding, of a small symmetric matrix given by its lower half."""
    size = len(matrix)
    top = (max(0, size - k), size - 1)
    values, vectors = linalg.eigh(matrix, subset_by_index=top, check_finite=False)
    return values[::-1], np.ascontiguousarray(vectors[:, ::-1])


def fix_signs(columns: np.ndarray) -> np.ndarray:
    """Signs that make each column's largest entry positive, so that axes never flip by chance."""
    return np.where(columns.max(axis=0) >= -columns.min(axis=0), 1, -1).astype(columns.dtype)


def _orthonormal(block: np.ndarray, floor: float) -> np.ndarray:
    """An orthonormal basis of the directions in `block` that are longer than `floor`."""
    wide = block.astype(np.float64)
    squares, directions = np.linalg.eigh(wide.T @ wide)
    kept = squares > max(float(floor) ** 2, 1e-12 * squares.max(initial=0))
    return (wide @ (directions[:, kept] / np.sqrt(squares[kept]))).astype(block.dtype)
