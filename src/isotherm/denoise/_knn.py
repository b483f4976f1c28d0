"""kNN smoothing."""

from typing import Any

import numpy as np
from scipy import sparse

from isotherm.core import (
    Matrix,
    RandomState,
    as_matrix,
    as_seed,
    check_integer,
    check_memory,
    check_number,
    pca,
    positions_of,
    sparse_product,
    working,
)
from isotherm.counts import check_counts, root_counts
from isotherm.denoise._panels import FEWER_GENES
from isotherm.graph import canonical_nodes, nearest_neighbors


def knn_smooth(
    counts: Any,
    k: int,
    *,
    genes: Any = None,
    n_pca: int = 10,
    dither: float = 0.03,
    n_jobs: int | None = None,
    random_state: RandomState = 0,
) -> Any:
    """Sum each cell's raw counts over its k nearest cells, itself included.

    The neighbours are found in stages of 2, 4, ... k, each on the sums of the stage before (Wagner,
    Yan and Yanai 2018). The result is dense, and about k times as deep as the input.

    Parameters
    ----------
    counts
        Cells by genes. Identical cells count once.
    k
        The number of cells in each sum.
    genes
        The genes to return, as names, positions or a mask. The search uses all.
    n_pca
        The number of principal components to search.
    dither
        The width of the noise that is added to each component, as a share of its range. It keeps
        early neighbours from clumping.
    n_jobs, random_state
        Threads (None for all cores), and the seed of the noise.

    Examples
    --------
    >>> knn_smooth([[9, 1], [8, 1], [1, 7], [0, 9]], 2).tolist()
    [[17.0, 2.0], [17.0, 2.0], [1.0, 16.0], [1.0, 16.0]]
    """
    check_integer("k", k)
    check_integer("n_pca", n_pca)
    check_number("dither", dither)
    rng = np.random.default_rng(seed := as_seed(random_state))
    with working(n_jobs):
        matrix = as_matrix(counts, "counts")
        check_counts(matrix)
        n, width = matrix.shape
        chosen = (
            np.arange(width) if genes is None else positions_of(genes, matrix.column_names, width)
        )
        first, copy_of = matrix.distinct_rows()
        if k > len(first):
            raise ValueError(
                f"k={k} needs {k} different cells, but there are {len(first)}. Lower k."
            )
        check_memory(12 * n * len(chosen), f"Smoothing {len(chosen):,} genes", FEWER_GENES)
        filled = min(n * width, k / 2 * matrix.summary.n_nonzero.sum())
        check_memory(24 * filled, f"Sums over {k:,} cells", "Lower k, or pass fewer genes.")
        raw, sums = (
            sparse.csr_array(matrix.values[first]),
            sparse.eye_array(len(first), format="csr"),
        )
        for stage in range(1, int(k - 1).bit_length() + 1):
            scores = _scores(Matrix(sums.astype(raw.dtype) @ raw), n_pca, seed)
            if stage == 1:  # later sums can tie, and the noise must tell them apart
                ranks = canonical_nodes(scores)[1]
            noise = rng.uniform(-0.5, 0.5, scores.shape)[ranks]
            scores = scores + dither * np.ptp(scores, axis=0) * noise
            near = nearest_neighbors(scores, min(2**stage, k) - 1, random_state=seed)[0]
            near = np.column_stack([np.arange(len(near)), near])
            starts = np.arange(0, near.size + 1, near.shape[1])
            sums = sparse.csr_array((np.ones(near.size), near.ravel(), starts), sums.shape)
        values = Matrix(raw).columns(chosen).to_dense(FEWER_GENES)
        return matrix.columns(chosen).label(sparse_product(sums[copy_of], values))


def _scores(counts: Matrix, n_pca: int, seed: int) -> np.ndarray:
    """Principal components after the Freeman-Tukey transform, less 1 so that zeros stay zeros."""
    counts.values.sort_indices()
    sizes = counts.row_sums()
    stable = root_counts(counts, sizes, float(np.median(sizes))).values
    stable.data += np.sqrt(stable.data**2 + 1) - 1
    scores = pca(matrix := Matrix(stable), n_pca, seed).transform(matrix)
    return scores if scores.size else np.zeros((len(sizes), 1))
