"""Small graphs with known answers, and the obvious dense versions of what is done on them."""

import numpy as np
from scipy import linalg, sparse

import isotherm as iso


def path(n):
    return sparse.diags_array([np.ones(n - 1)] * 2, offsets=[1, -1], format="csr")


def cycle(n):
    return np.roll(np.eye(n), 1, axis=0) + np.roll(np.eye(n), -1, axis=0)


def cloud(n, seed=0):
    """A connected graph of neighbours in five dimensions, too thick to be worth factoring."""
    points = np.random.default_rng(seed).random((n, 5))
    return iso.Graph.from_data(points, knn=8, decay=3, knn_max=12).W


def pieces(seed=0):
    """Two weighted components and an isolated node, which is last."""
    rng = np.random.default_rng(seed)
    parts = [
        np.triu(rng.random((n, n)) * (rng.random((n, n)) < 0.5), 1) + np.eye(n, k=1)
        for n in (12, 7)
    ]
    W = linalg.block_diag(*parts, 0)
    return W + W.T


def dense(W):
    return W.toarray() if sparse.issparse(W) else np.asarray(W, float)


def laplacian(W, kind="combinatorial"):
    W = dense(W)
    degrees = W.sum(axis=1)
    L, safe = np.diag(degrees) - W, np.where(degrees > 0, degrees, 1)
    scales = {
        "combinatorial": 1,
        "random_walk": safe[:, None],
        "normalized": np.sqrt(np.outer(safe, safe)),
    }
    return L / scales[kind]
