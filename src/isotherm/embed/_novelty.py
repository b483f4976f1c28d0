"""New cells of a kind that a map has never seen."""

from collections.abc import Sequence

import numpy as np

from isotherm.core import Matrix, Projection, pca
from isotherm.graph import nearest_neighbors

_COMPONENTS, _NEIGHBORS = 30, 15


def novelty(
    projection: Projection, cells: Matrix, batches: Sequence[np.ndarray] = ()
) -> np.ndarray:
    """What each cell shares with similar new cells outside the map's principal components.

    The unit is the variance inside those components. One cell's own distance from them is mostly
    noise, which cancels in a product with its neighbours'. What all the rows of one of the
    `batches` share is left out.
    """
    n_cells = cells.shape[0]
    if len(cells.distinct_rows()[0]) < 3:
        return np.zeros(n_cells)
    own = pca(cells, _COMPONENTS)
    scores = own.transform(cells)
    neighbors = nearest_neighbors(scores, min(_NEIGHBORS, n_cells - 1))[0]
    outside = np.vstack([own.loadings.T, own.mean - projection.mean])
    outside -= outside @ projection.loadings @ projection.loadings.T
    weights = np.column_stack([scores, np.ones(n_cells)])
    for rows in batches:
        weights[rows] -= weights[rows].mean(axis=0)
    around = sum(weights[column] for column in neighbors.T) / neighbors.shape[1]
    shared = np.einsum("ij,ij->i", weights @ (outside @ outside.T), around)
    return np.maximum(shared[neighbors].mean(axis=1), 0) / projection.variances.sum()
