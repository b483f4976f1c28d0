"""MAGIC."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from isotherm.core import (
    Matrix,
    RandomState,
    check_choice,
    check_integer,
    columns_on_disk,
    panels,
    pca,
    sparse_product,
)
from isotherm.counts import check_measured
from isotherm.denoise._base import ENOUGH_FOR_A_GRAPH, Denoiser
from isotherm.denoise._panels import fill_genes, goes_to_disk
from isotherm.denoise._steps import best_steps, held_out_errors
from isotherm.graph import DEFAULT_KNN, Graph, Kernel

Step = Callable[[np.ndarray], np.ndarray]


class MAGIC(Denoiser):
    """Smooth each gene over similar cells: P^t X, for the random walk P on the neighbour graph.

    Every result lies within its gene's observed range. Beyond the result itself, memory is
    linear in cells. Nothing is normalised here. Smoothed cells are not independent, so use the
    result to look at trends, and never in a test. `genes="pca_only"` gives the principal
    components of the smoothed data.

    Parameters
    ----------
    knn, decay, n_pca, knn_dist
        How the graph is built; see `Graph.from_data`.
    knn_max
        The most neighbours a cell may choose. None is three times `knn`.
    t
        Steps of the walk; 3 is the published setting. "auto" (isotherm's own rule) keeps a tenth
        of the genes out of a second graph, and takes the t that best predicts them in each cell
        from other cells. If none beats the gene's mean, t is 0 and the values come back unchanged.
    solver
        "exact", or "approximate" to smooth the top `n_pca` principal components only.
    n_jobs, random_state, verbose
        Threads (None for all cores), seed, and progress (None for only on a terminal).

    Attributes
    ----------
    t_
        The steps used.
    t_search_
        For t="auto", the held-out error at each t, relative to that of the mean.
    graph_, knn_
        The `Graph`, and its `knn`.

    References
    ----------
    van Dijk, Sharma, Nainys et al. (2018), "Recovering gene interactions from single-cell data
    using data diffusion", Cell 174.

    Examples
    --------
    >>> clean = np.sin(np.linspace(0, 3, 500)[:, None] + np.arange(40))
    >>> noisy = clean + np.random.default_rng(0).normal(0, 0.5, clean.shape)
    >>> bool((MAGIC().fit_transform(noisy) - clean).std() < 0.15)
    True
    """

    def __init__(
        self,
        *,
        knn: int | None = None,
        decay: float | None = 1,
        knn_max: int | None = None,
        n_pca: int | None = 100,
        knn_dist: Any = "euclidean",
        t: int | str = "auto",
        solver: str = "exact",
        n_jobs: int | None = None,
        random_state: RandomState = 0,
        verbose: bool | int | None = None,
    ) -> None:
        self.knn = knn
        self.decay = decay
        self.knn_max = knn_max
        self.n_pca = n_pca
        self.knn_dist = knn_dist
        self.t = t
        self.solver = solver
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, matrix: Matrix, graph: Any, seed: int) -> Graph:
        check_integer("t", self.t, 0, also=["auto"])
        check_choice("solver", self.solver, ["exact", "approximate"])
        built = self._build_graph(self._locate(matrix) if graph is None else graph, seed)
        built = built.beside(matrix)
        search = (
            self._search_steps(matrix, built, graph is None, seed) if self.t == "auto" else None
        )
        self.t_, self.t_search_ = int(self.t) if search is None else best_steps(search), search
        return built

    def _search_steps(self, matrix: Matrix, graph: Graph, is_own: bool, seed: int) -> pd.DataFrame:
        if not is_own and matrix.shape[1] < ENOUGH_FOR_A_GRAPH:
            return held_out_errors(matrix, graph, seed)
        kernel = graph.settings or Kernel(DEFAULT_KNN, self.decay, self._knn_max())

        def build(kept: Matrix) -> Graph:
            # Even a given graph has probably seen these genes, so a second one stands in for it.
            return Graph.from_data(
                kept,
                knn=min(kernel.knn, len(kept.distinct_rows()[0]) - 1),
                decay=kernel.decay,
                knn_max=kernel.knn_max,
                n_pca=self.n_pca,
                random_state=seed,
            )

        return held_out_errors(matrix, build, seed)

    def _locate(self, cells: Matrix) -> Matrix:
        check_measured(cells)
        return cells

    def _choose(self, genes: Any, matrix: Matrix, n_cells: int) -> np.ndarray | None:
        if isinstance(genes, str) and genes == "pca_only":
            return None
        return super()._choose(genes, matrix, n_cells)

    def _denoise(
        self, cells: Matrix, chosen: Any, extension: sparse.csr_array | None
    ) -> np.ndarray:
        graph, summary = self.graph_, self._matrix.summary
        deliver = partial(_deliver, graph.nodes, extension)
        if chosen is None:
            smooth = Matrix(self._smooth_scores()[0])
            return deliver(pca(smooth, smooth.shape[1]).transform(smooth))
        limits = np.column_stack([summary.lows, summary.highs])[chosen]
        if self.solver == "approximate":
            scores, loadings = (part.astype(cells.dtype) for part in self._smooth_scores())
            rebuild = partial(_rebuild, deliver(scores))
            per_gene, n = (loadings[chosen], summary.means[chosen], limits), cells.shape[0]
            if not goes_to_disk(cells, (n, len(chosen))):
                return rebuild(*per_gene)
            parts = (rebuild(*(x[span] for x in per_gene)) for span in panels(len(chosen), 16))
            return columns_on_disk(parts, n, cells.dtype)
        if self.t_ == 0:
            return fill_genes(np.asarray, cells.columns(chosen))
        diffuse = graph.diffusion(self.t_, self._matrix.dtype)
        smoothen = partial(_smoothen, graph.bare().pool, diffuse, deliver)
        n_cells = None if extension is None else cells.shape[0]
        return fill_genes(smoothen, self._matrix.columns(chosen), limits, n_cells=n_cells)

    def _smooth_scores(self) -> tuple[np.ndarray, np.ndarray]:
        """Smoothed principal components at the nodes, and their loadings."""
        projection = self.graph_.space.projection if self._own_graph else None
        n_pca = self.n_pca or self._matrix.shape[1]
        projection = projection or pca(self._matrix, n_pca, self._fit_seed)
        scores = self.graph_.pool(projection.transform(self._matrix))
        return self.graph_.diffusion(self.t_, scores.dtype)(scores), projection.loadings


def _deliver(nodes: np.ndarray, extension: Any, at_nodes: np.ndarray) -> np.ndarray:
    return at_nodes[nodes] if extension is None else sparse_product(extension, at_nodes)


def _smoothen(pool: Step, diffuse: Step, deliver: Step, values: Any, limits: Any) -> np.ndarray:
    return _clip(deliver(diffuse(pool(values))), limits)


def _rebuild(scores: Any, loadings: Any, means: Any, limits: Any) -> np.ndarray:
    values = scores @ loadings.T
    values += means
    return _clip(values, limits)


def _clip(values: np.ndarray, limits: np.ndarray) -> np.ndarray:
    lows, highs = limits.T.astype(values.dtype, order="C")
    return np.clip(values, lows, highs, out=values)
