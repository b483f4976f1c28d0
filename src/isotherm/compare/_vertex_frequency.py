"""Vertex frequency clustering."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from isotherm.compare._meld import MELD, check_conditions
from isotherm.core import (
    RandomState,
    align,
    as_matrix,
    check_integer,
    check_number,
    group_means,
    k_clusters,
    working,
)
from isotherm.graph import Graph, GraphEstimator, chebyshev_bank, heat_response, identify


class VertexFrequencyCluster(GraphEstimator):
    """Clusters of cells in which the conditions are mixed in a similar way.

    A region where conditions are evenly mixed and one that lies between an enriched and a depleted
    region both have a likelihood of 0.5. They differ in the frequencies of the labels nearby. Here
    the centred labels are split into bands, between heat kernels of doubling width, and each band's
    energy is averaged in windows of those widths. That spectrogram and MELD's likelihood go to
    k-means. The published method uses every eigenvector in place of bands, at O(n³); this takes
    time and memory linear in edges.

    Parameters
    ----------
    n_clusters
        None is 10, or fewer in tiny data.
    likelihood_bias
        The weight of the likelihood against the spectrogram.
    window_count, window_sizes
        The diffusion times are 1, 2, 4, ... for `window_count` windows, or else `window_sizes`.
    knn, decay, knn_max, n_pca, knn_dist
        How the graph is built; see `Graph.from_data`.
    n_jobs, random_state, verbose
        Threads (None for all cores), seed, and progress (None for only on a terminal).

    Attributes
    ----------
    labels_
        Each cell's cluster, numbered by rising mean likelihood of the last condition.
    spectrogram_
        Cells by bands, from the highest frequency to the lowest.
    graph_, knn_
        The `Graph`, and its `knn`.

    References
    ----------
    Burkhardt, Stanley, Tong et al. (2021), "Quantifying the effect of experimental perturbations
    at single-cell resolution", Nature Biotechnology 39.

    Examples
    --------
    >>> x = np.linspace(0, 1, 300)[:, None]
    >>> VertexFrequencyCluster(3).fit_predict(x, x[:, 0] > 0.5)[[0, 150, -1]].tolist()
    [0, 1, 2]
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        likelihood_bias: float = 1,
        window_count: int = 9,
        window_sizes: Sequence[float] | None = None,
        knn: int | None = None,
        decay: float | None = 40,
        knn_max: int | None = None,
        n_pca: int | None = 100,
        knn_dist: Any = "euclidean",
        n_jobs: int | None = None,
        random_state: RandomState = 0,
        verbose: bool | int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.likelihood_bias = likelihood_bias
        self.window_count = window_count
        self.window_sizes = window_sizes
        self.knn = knn
        self.decay = decay
        self.knn_max = knn_max
        self.n_pca = n_pca
        self.knn_dist = knn_dist
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: Any, likelihood: Any = None) -> VertexFrequencyCluster:
        """Cluster by the labels y, which are as for `MELD`. X is data, `Neighbors` or a `Graph`.

        `likelihood` has a column or several; by default it comes from `MELD()`.
        """
        check_integer("n_clusters", self.n_clusters, also=[None])
        check_number("likelihood_bias", self.likelihood_bias)
        times, seed = self._times(), self._seed()
        with working(self.n_jobs, self.verbose):
            X, n_cells, names = identify(X)
            labels = check_conditions(y, n_cells, names)
            given = None if likelihood is None else _columns(likelihood, n_cells, names)
            graph = self._build_graph(X, seed)
            shares = MELD().fit(graph, labels).likelihoods_.to_numpy() if given is None else given
            spectrogram, shares = _spectrogram(graph, labels, times), graph.pool(shares)
            points = np.hstack([_unit(spectrogram), self.likelihood_bias * _unit(shares)])
            clusters = _cluster(points, shares[:, -1:], self.n_clusters, seed)
        self._points, self._last_share, self._fit_seed = points, shares[:, -1:], seed
        self.labels_, self.spectrogram_ = graph.spread(clusters), graph.spread(spectrogram)
        self._set_graph(graph)
        return self

    def fit_predict(self, X: Any, y: Any, likelihood: Any = None) -> np.ndarray:
        """Fit, and return each cell's cluster."""
        return self.fit(X, y, likelihood).labels_.copy()

    def predict(self, X: Any = None, *, n_clusters: int | None = None) -> np.ndarray:
        """The clusters of the training cells or of new cells; with `n_clusters`, cut anew."""
        check_is_fitted(self)
        check_integer("n_clusters", n_clusters, also=[None])
        if isinstance(X, int):
            raise ValueError(f"To cut the clusters anew, pass n_clusters={X} by name.")
        with working(self.n_jobs, self.verbose):
            count = n_clusters or self.n_clusters
            clusters = _cluster(self._points, self._last_share, count, self._fit_seed)
            if X is None:
                return self.graph_.spread(clusters)
            weights = self.graph_.extension(self._new_cells(X))[0]
        return (weights @ np.eye(clusters.max() + 1)[clusters]).argmax(axis=1)

    def _times(self) -> np.ndarray:
        check_integer("window_count", self.window_count)
        if self.window_sizes is None:
            return 2.0 ** np.arange(self.window_count)
        if self.window_count != 9:
            raise ValueError("Give window_count or window_sizes, not both.")
        for size in np.atleast_1d(self.window_sizes).tolist() or [None]:
            check_number("window_sizes", size, exclusive=True)
        return np.unique(self.window_sizes).astype(np.float64)


def _spectrogram(graph: Graph, labels: pd.Categorical, times: np.ndarray) -> np.ndarray:
    """Nodes by bands: amplitudes in each window, at unit length, squashed, and averaged.

    Wide windows weigh more: narrow ones are noisy, and alike in a transition and an even mix.
    """
    laplacian, responses = graph.laplacian("normalized"), list(map(heat_response, times))
    # The normalised Laplacian's level direction; a node with no links gets any positive weight.
    roots = np.sqrt(np.maximum(graph.node_kernel.sum(axis=1) - graph.node_kernel.diagonal(), 1e-9))

    def local_means(values: np.ndarray) -> np.ndarray:
        weighted = (values * roots[:, None]).astype(laplacian.dtype)
        return chebyshev_bank(laplacian, weighted, responses, 2, tol=1e-6) / roots[:, None]

    energy = np.zeros((graph.n_nodes, len(times) + 1))
    for code in range(len(labels.categories) == 2, len(labels.categories)):  # two mirror each other
        signal = graph.pool((labels.codes == code)[:, None] - np.mean(labels.codes == code))
        low_passes = np.hstack([signal, *local_means(signal)])
        energy += np.diff(low_passes, axis=1, append=0) ** 2
    spectrogram = np.zeros(energy.shape)
    for time, window in zip(times, local_means(energy), strict=True):
        window = np.maximum(window, 0)
        spectrogram += (
            time
            / times.sum()
            * np.tanh(np.sqrt(window / (window.sum(axis=1, keepdims=True) + 1e-12)))
        )
    return spectrogram


def _unit(columns: np.ndarray) -> np.ndarray:
    """Centred, and scaled by the norm before centring, so that mere noise stays small."""
    return (columns - columns.mean(axis=0)) / (np.linalg.norm(columns) or 1)


def _cluster(
    points: np.ndarray, share: np.ndarray, n_clusters: int | None, seed: int
) -> np.ndarray:
    labels = k_clusters(points, n_clusters or 10, seed, at_most=n_clusters is None)
    labels = np.unique(labels, return_inverse=True)[1]
    return group_means(share, labels)[:, 0].argsort(kind="stable").argsort()[labels]


def _columns(likelihood: Any, n_cells: int, names: pd.Index | None) -> np.ndarray:
    table = pd.DataFrame(likelihood)
    if len(table := table.iloc[align(table, names, "the likelihood")]) != n_cells:
        raise ValueError(f"The likelihood has {len(table):,} rows, for {n_cells:,} cells.")
    return as_matrix(table, "the likelihood").to_array().astype(np.float64)
