"""Whether genes share any structure that similar cells could lend each other."""

import numpy as np

from isotherm.core import Matrix, symmetric_product

MAX_CELLS = 3000
_CLEAR = 5  # standard errors


def genes_share_structure(cells: Matrix) -> bool:
    """Whether cells that are alike in the odd genes are alike in the even ones too.

    A graph always finds cells that resemble each other in the genes it was built from, even in
    noise. Each half is taken as shares of its own total, so library size is no likeness.
    """
    counts = cells.dense(np.float64)
    products = _likeness(counts[:, ::2]) * _likeness(counts[:, 1::2])
    np.fill_diagonal(products, 0)
    spread = np.sqrt(2 * np.einsum("ij,ij->", products, products, dtype=np.float64))
    return bool(products.sum(dtype=np.float64) > _CLEAR * spread)


def _likeness(counts: np.ndarray) -> np.ndarray:
    """Inner products of Pearson residuals, with no cell allowed to outweigh the others."""
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0) / (counts.sum() or 1))
    residuals = (counts - expected) / np.sqrt(expected + 1e-12)
    residuals /= np.maximum(residuals.std(axis=0), 1)
    residuals /= np.maximum(np.linalg.norm(residuals, axis=1, keepdims=True), 1e-3)
    residuals = (residuals - residuals.mean(axis=0)).astype(np.float32)
    return symmetric_product(residuals, residuals)
