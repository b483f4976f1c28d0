"""Maps from the lowest eigenvectors: the diffusion map, and spectral drawing."""

from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from isotherm.core import (
    RandomState,
    check_choice,
    check_integer,
    check_number,
    fix_signs,
    members,
    sparse_product,
    working,
)
from isotherm.embed._arrange import MOST_COMPONENTS, arrange
from isotherm.graph import GraphEstimator, lowest_eigenpairs
from isotherm.signals import Domain, walk_modes, without_density

_LARGE_PIECE = 0.01  # of the weight


class DiffusionMap(ClassNamePrefixFeaturesOutMixin, TransformerMixin, GraphEstimator):
    """Coordinates in which distance is that between the random walks from two cells.

    They are the walk's right eigenvectors times μᵗ, without the constant one. If the graph has
    several large pieces, the first coordinates tell those apart. Time and memory are linear in
    edges times `n_components`. Nothing is normalised here.

    Parameters
    ----------
    n_components
        The number of coordinates. Those beyond what a tiny graph has are zero.
    t
        Steps of the walk. More shrink the later coordinates.
    anisotropy
        From 0 to 1: how fully sampling density is divided out.
    knn, decay, knn_max, n_pca, knn_dist
        How the graph is built; see `Graph.from_data`.
    n_jobs, random_state, verbose
        Threads (None for all cores), seed, and progress (None for only on a terminal).

    Attributes
    ----------
    embedding_, eigenvalues_
        The coordinates, and the μ of each, from the largest.
    component_labels_
        The connected component of each cell.
    graph_, knn_
        The `Graph`, and its `knn`.

    References
    ----------
    Coifman and Lafon (2006), "Diffusion maps", Applied and Computational Harmonic Analysis 21.

    Examples
    --------
    >>> angle = np.linspace(0, 5, 200)
    >>> line = DiffusionMap(1).fit_transform(np.column_stack([np.cos(angle), np.sin(angle)]))
    >>> bool(abs(np.corrcoef(line[:, 0], angle)[0, 1]) > 0.98)
    True
    """

    def __init__(
        self,
        n_components: int = 10,
        *,
        t: int = 1,
        anisotropy: float = 1,
        knn: int | None = None,
        decay: float | None = 40,
        knn_max: int | None = None,
        n_pca: int | None = 100,
        knn_dist: Any = "euclidean",
        n_jobs: int | None = None,
        random_state: RandomState = 0,
        verbose: bool | int | None = None,
    ) -> None:
        self.n_components = n_components
        self.t = t
        self.anisotropy = anisotropy
        self.knn = knn
        self.decay = decay
        self.knn_max = knn_max
        self.n_pca = n_pca
        self.knn_dist = knn_dist
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> DiffusionMap:
        """Map X: cells by features (array, sparse, DataFrame, AnnData), `Neighbors` or `Graph`."""
        check_integer("n_components", self.n_components)
        check_integer("t", self.t, 0)
        check_number("anisotropy", self.anisotropy, 0, 1)
        with working(self.n_jobs, self.verbose):
            graph = self._build_graph(X, seed := self._seed())
            domain = without_density(Domain.of(graph, merged=True), self.anisotropy)
            contrasts = _contrasts(domain)[:, : self.n_components]
            rates, modes = walk_modes(domain, self.n_components - contrasts.shape[1], seed)
        eigenvalues = np.append(np.ones(contrasts.shape[1]), 1 - rates)
        spare = self.n_components - len(eigenvalues)
        self._positions = np.pad(
            np.hstack([contrasts, modes]) * eigenvalues**self.t, ((0, 0), (0, spare))
        )
        self._n_features_out = self.n_components
        self.embedding_, self.eigenvalues_ = (
            graph.spread(self._positions),
            np.pad(eigenvalues, (0, spare)),
        )
        self.component_labels_ = graph.components
        self._set_graph(graph)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Map X, and return the coordinates, of shape (cells, n_components)."""
        return self.fit(X).embedding_.copy()

    def transform(self, X: Any) -> np.ndarray:
        """Place new cells among their nearest training cells, which land on themselves."""
        with working(self.n_jobs, self.verbose):
            matrix = self._new_cells(X)
            return sparse_product(self.graph_.extension(matrix)[0], self._positions)


def spectral_layout(graph: Any, n_components: int = 2, *, laplacian: str = "random_walk") -> Any:
    """Draw a network by its smoothest eigenvectors (Hall 1970; Koren 2005).

    "random_walk" solves L v = λ D v, and "combinatorial" L v = λ v. Unconnected pieces are drawn
    one by one, and set side by side.

    Examples
    --------
    >>> ring = np.roll(np.eye(8), 1, axis=0) + np.roll(np.eye(8), -1, axis=0)
    >>> set(np.linalg.norm(spectral_layout(ring), axis=1).round(6).tolist())
    {0.5}
    """
    check_integer("n_components", n_components)
    check_choice("laplacian", laplacian, ["random_walk", "combinatorial"])
    domain = Domain.of(graph, merged=True)
    if len(pieces := members(domain.components)) > MOST_COMPONENTS:
        raise ValueError(
            f"The graph falls into {len(pieces):,} pieces, and a drawing can hold "
            f"{MOST_COMPONENTS:,}. Draw the large ones alone."
        )
    positions = np.zeros((domain.n, n_components))
    for rows in (rows for rows in pieces if len(rows) > 1):
        piece = domain.part(rows)
        vectors = lowest_eigenpairs(
            piece.laplacian(laplacian), piece.null_space(laplacian), n_components
        )[1]
        if laplacian == "random_walk":
            vectors /= piece.roots[:, None]
            vectors /= np.linalg.norm(vectors, axis=0)
        positions[rows, : vectors.shape[1]] = vectors * fix_signs(vectors)
    return domain.outward(arrange(positions, domain.components, None))


def _contrasts(domain: Domain) -> np.ndarray:
    """Modes with μ = 1 that set each large piece against those before it, at mean square 1."""
    shares = np.bincount(domain.components, domain.roots**2) / (domain.roots**2).sum()
    large = np.flatnonzero((shares >= _LARGE_PIECE) & (np.bincount(domain.components) > 1))
    levels = np.zeros((len(shares), max(0, len(large) - 1)))
    for column, piece in enumerate(large[1:]):
        before = large[: column + 1]
        levels[before, column], levels[piece, column] = -1 / shares[before].sum(), 1 / shares[piece]
    return (levels / np.sqrt(shares @ levels**2))[domain.components]
