"""Expected counts, smoothed as far as held-out molecules bear out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from isotherm.core import Matrix, RandomState, imap, positions_of, sparse_product, working
from isotherm.counts import check_counts, root_counts, variable_genes
from isotherm.denoise._base import ENOUGH_FOR_A_GRAPH, FEWER_GENES, Denoiser
from isotherm.denoise._blend import SCALES, Scales, best_blend, blend_or_flat
from isotherm.denoise._molecules import Splitter
from isotherm.denoise._panels import PANEL, map_panels
from isotherm.denoise._structure import MAX_CELLS, genes_share_structure
from isotherm.graph import Graph

_GRAPH_GENES = 2000
_PRIOR_BANDS = 4


class CountDenoiser(Denoiser):
    """Raw counts in, expected counts out, with each gene smoothed by its own amount.

    A fifth of the molecules is held out, and a graph is built from the rest. A gene's share of a
    cell is estimated from the cell alone, from 1, 2, 4, 8 and 16 steps of the walk, and from the
    cell's whole component. The blend of these that best predicts the gene's held-out molecules is
    then applied to all molecules, and multiplied by the cell's library size. If the genes share no
    structure, nothing is borrowed from neighbours, and correlations stay as measured.

    The split needs molecule (UMI) counts: read counts look less noisy than they are, and are
    smoothed too little. Time is linear in edges times the genes asked for. A `graph` given to `fit`
    is used instead; if it has seen these counts, cross-validation flatters it a little.
    Denoised cells are not independent: never use the result in a test.

    Parameters
    ----------
    knn, decay, n_pca, knn_dist
        How the graph is built from the 2,000 most variable genes; see `Graph.from_data`.
    knn_max
        The most neighbours a cell may choose. None is three times `knn`.
    exclude
        Features, such as antibodies, that shape neither library sizes nor the graph.
    n_jobs, random_state, verbose
        Threads (None for all cores), seed, and progress (None for only on a terminal).

    Attributes
    ----------
    has_structure_
        Whether the genes share structure. If not, all get one blend of the cell and the mean.
    library_sizes_
        Each cell's total count. Divide the result by it to compare cells.
    graph_, knn_
        The `Graph`, and its `knn`.

    References
    ----------
    The blend is isotherm's own. Molecular cross-validation is from Batson, Royer and Webber (2019),
    and smoothing by diffusion from van Dijk et al. (2018).

    Examples
    --------
    >>> rates = 2 + 2 * np.sin(np.linspace(0, 5, 500)[:, None] + np.arange(100))
    >>> counts = np.random.default_rng(0).poisson(rates)
    >>> bool((CountDenoiser().fit_transform(counts) - rates).std() < (counts - rates).std() / 3)
    True
    """

    def __init__(
        self,
        *,
        knn: int | None = None,
        decay: float | None = 1,
        knn_max: int | None = None,
        n_pca: int | None = 30,
        knn_dist: Any = "euclidean",
        exclude: Any = None,
        n_jobs: int | None = None,
        random_state: RandomState = 0,
        verbose: bool | int | None = None,
    ) -> None:
        self.knn = knn
        self.decay = decay
        self.knn_max = knn_max
        self.n_pca = n_pca
        self.knn_dist = knn_dist
        self.exclude = exclude
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    def blend(self, genes: Any = None) -> pd.DataFrame:
        """The weight of each amount of smoothing, for the chosen genes or all."""
        check_is_fitted(self)
        names = self._matrix.column_names
        chosen = self._choose(genes, self._matrix, len(SCALES))
        with working(self.n_jobs, self.verbose):
            weights = self._chooser.weights(chosen)
        return pd.DataFrame(weights, chosen if names is None else names[chosen], SCALES)

    def held_out_error(self, genes: Any = None) -> pd.Series:
        """How badly each amount of smoothing, and the blend, predicts held-out molecules.

        The unit is nats per molecule, and the component's mean scores 0: below that is better.
        Of many genes, an even sample of 64 is scored.
        """
        check_is_fitted(self)
        chosen = self._choose(genes, self._matrix, 1)
        assert chosen is not None
        with working(self.n_jobs, self.verbose):
            errors = self._chooser.errors(chosen[:: -(-len(chosen) // PANEL)])
        return pd.Series(errors, [*SCALES, "blend"], name="error")

    def _fit(self, matrix: Matrix, graph: Any, seed: int) -> Graph:
        counted = np.arange(matrix.shape[1])
        if self.exclude is not None:
            excluded = positions_of(
                self.exclude, matrix.column_names, len(counted), "excluded feature"
            )
            counted = np.setdiff1d(counted, excluded)
        if not len(counted):
            raise ValueError("exclude leaves no gene.")
        reader = _Reader(Splitter.for_genes(matrix, seed), counted)
        sizes, keys = reader.sizes(matrix), reader.keys(matrix)
        points, training_sizes = reader.points(matrix, keys)
        built = self._build_graph(points if graph is None else graph, seed).beside(matrix)
        sample = np.unique(keys, return_index=True)[1][:MAX_CELLS]
        counts = Matrix(matrix.values[sample]).columns(counted[reader.variable]).to_array()
        is_narrow = graph is not None and len(counted) < ENOUGH_FOR_A_GRAPH
        has_structure = is_narrow or genes_share_structure(counts.astype(np.float64))
        scales = Scales(built, training_sizes, matrix.dtype)
        self._chooser = _Chooser(matrix, reader, keys, scales, has_structure)
        self._reader, self.library_sizes_, self.has_structure_ = reader, sizes, has_structure
        return built

    def _locate(self, cells: Matrix) -> Matrix:
        self._reader.sizes(cells)
        return self._reader.points(cells, self._reader.keys(cells))[0]

    def _denoise(
        self, cells: Matrix, chosen: Any, extension: sparse.csr_array | None
    ) -> np.ndarray:
        graph, summary, dtype = self.graph_, self._matrix.summary, self._matrix.dtype
        weights = self._chooser.weights(chosen).astype(dtype)
        scales = Scales(graph, self.library_sizes_, dtype)
        out = cells.columns(chosen).to_dense(FEWER_GENES)
        source = out if extension is None else self._matrix.columns(chosen).to_dense(FEWER_GENES)
        sizes = (self.library_sizes_ if extension is None else self._reader.sizes(cells))[:, None]
        # The observed range, widened only for new cells whose depth lies outside the observed one.
        shallow = np.minimum(1, sizes / (self.library_sizes_.min() or 1)).astype(dtype)
        deep = np.maximum(1, sizes / (self.library_sizes_.max() or 1)).astype(dtype)
        if extension is None:
            shallow = deep = dtype.type(1)
        lows, highs, sizes = (x.astype(dtype) for x in (summary.lows, summary.highs, sizes))

        def expected(panel: slice) -> np.ndarray:
            genes, blend = chosen[panel], weights[panel].T
            if self.has_structure_:
                at_nodes = scales.borrowed(graph.pool(source[:, panel]), weights[panel])
                borrowed = (
                    graph.spread(at_nodes)
                    if extension is None
                    else sparse_product(extension, at_nodes)
                )
            else:
                borrowed = blend[-1] * summary.means[genes] / (self.library_sizes_.mean() or 1)
            values = borrowed * sizes
            values += blend[0] * out[:, panel]
            return np.clip(values, lows[genes] * shallow, highs[genes] * deep, out=values)

        map_panels(expected, out)
        return out


@dataclass(eq=False)
class _Reader:
    """How cells become points for the graph. The first cells that it sees fix the details."""

    splitter: Splitter
    counted: np.ndarray
    variable: Any = None
    target_sum: float = 0

    def sizes(self, cells: Matrix) -> np.ndarray:
        return check_counts(cells.columns(self.counted))

    def keys(self, cells: Matrix) -> np.ndarray:
        return self.splitter.cell_keys(cells.columns(self.counted), self.counted)

    def points(self, cells: Matrix, keys: np.ndarray) -> tuple[Matrix, np.ndarray]:
        """The normalised training molecules of the variable genes, and their library sizes."""
        training = self.splitter.training(cells.columns(self.counted), self.counted, keys)
        sizes = training.row_sums()
        self.target_sum = self.target_sum or float(np.median(sizes)) or 1
        # With one gene there are no shares, so its counts are all there is to go by.
        scaling = sizes if len(self.counted) > 1 else np.full(len(sizes), self.target_sum)
        roots = root_counts(training, scaling, self.target_sum)
        del training
        if self.variable is None:
            self.variable = variable_genes(roots, _GRAPH_GENES)
        return roots.columns(np.sort(self.variable)), sizes


class _Chooser:
    """Each gene's blend, worked out when it is first asked for."""

    def __init__(
        self,
        counts: Matrix,
        reader: _Reader,
        keys: np.ndarray,
        scales: Scales,
        has_structure: bool,
    ) -> None:
        self._counts, self._keys, self._scales = counts, keys, scales
        self._splitter = reader.splitter
        self._weights = np.full((counts.shape[1], len(SCALES)), np.nan)
        means = counts.summary.means
        seen = reader.counted[means[reader.counted] > 0]
        by_level = seen[np.lexsort((reader.splitter.gene_keys[seen], means[seen]))]
        allowed = np.ones((1, len(SCALES)))
        allowed[:, 1:-1] = has_structure
        allowed /= allowed.sum()
        # A rare gene has too few molecules to choose for itself, so it follows genes of its level.
        bands = np.array_split(by_level, min(_PRIOR_BANDS, len(by_level)) if has_structure else 1)
        bands = [band[:: -(-len(band) // PANEL)] for band in bands]

        def shared(part: tuple[np.ndarray, Matrix]) -> np.ndarray:
            genes, molecules, odds = self._odds(*part)
            return best_blend(np.zeros_like(genes), molecules, odds, allowed)

        priors = np.vstack(list(imap(shared, [(band, counts.columns(band)) for band in bands])))
        levels = [np.log1p(np.median(means[band]) * counts.shape[0]) for band in bands]
        own = np.log1p(means * counts.shape[0])
        self._priors = np.column_stack([np.interp(own, levels, prior) for prior in priors.T])
        if not has_structure:
            self._weights[:] = self._priors

    def weights(self, genes: Any) -> np.ndarray:
        missing = np.unique(genes[np.isnan(self._weights[genes, 0])])
        # Columns of sparse rows are costly to cut out, so several panels are cut at once.
        for batch in np.split(missing, range(8 * PANEL, len(missing), 8 * PANEL)):
            if len(batch):
                self._weights[batch] = self._choose(batch)
        return self._weights[genes]

    def errors(self, genes: np.ndarray) -> np.ndarray:
        positions, molecules, odds = self._odds(genes, self._counts.columns(genes))
        blended = np.einsum("es,es->e", odds, self.weights(genes)[positions])
        gains = np.column_stack([odds, blended]) / (odds[:, -1:] + 1e-300)
        # A cell's own count is often 0, and would make a single molecule infinitely surprising.
        gains = np.where(odds[:, -1:] > 0, 0.99 * gains + 0.01, 1)
        return -molecules @ np.log(gains) / (molecules.sum() or 1)

    def _choose(self, genes: np.ndarray) -> np.ndarray:
        counts = self._counts.columns(genes).to_array(FEWER_GENES)
        weights = np.empty((len(SCALES), len(genes)))

        def choose(panel: slice) -> np.ndarray:
            odds = self._odds(genes[panel], Matrix(counts[:, panel]))
            return blend_or_flat(*odds, self._priors[genes[panel]]).T

        map_panels(choose, weights, "Cross-validation")
        return weights.T

    def _odds(self, genes: np.ndarray, counts: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        counts, pool = Matrix(counts.to_array(FEWER_GENES)), self._scales.graph.pool
        training = self._splitter.training(counts, genes, self._keys).values
        return self._scales.odds(pool(training), pool(counts.values))
