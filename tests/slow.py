"""The published methods in their obvious, dense form, against which the fast ones are tested."""

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist


def kernel(X, knn=5, decay=40, knn_max=None, metric="euclidean"):
    distances = cdist(X, X, metric)
    ranked = np.sort(distances, axis=1)
    if decay is None:
        one_way = 1.0 * (distances <= ranked[:, [knn]])
    else:
        one_way = np.exp(-np.minimum((distances / ranked[:, [knn]]) ** decay, 50))
        one_way[one_way < 1e-4] = 0
    if knn_max is not None:
        one_way[distances > ranked[:, [knn_max]]] = 0
    return (one_way + one_way.T) / 2


def walk(K):
    return K / K.sum(axis=1, keepdims=True)


def potential(X, t, gamma=1):
    ends = np.linalg.matrix_power(walk(kernel(X)), t)
    return -np.log(ends + 1e-7) if gamma == 1 else ends ** ((1 - gamma) / 2) / ((1 - gamma) / 2)


def magic(X, t):
    return np.linalg.matrix_power(walk(kernel(X, decay=1, knn_max=15)), t) @ X


def laplacian(K):
    W = K - np.diag(K.diagonal())
    return np.diag(W.sum(axis=1)) - W


def meld(X, labels, beta=60, margin=1.0):
    K = kernel(X)
    L = laplacian(K / np.outer(K.sum(axis=1), K.sum(axis=1)))
    indicators = labels[:, None] == np.unique(labels)
    heat = linalg.expm(-beta * L / (margin * np.linalg.eigvalsh(L)[-1]))
    return heat @ (indicators / indicators.sum(axis=0))
