"""Expected counts, smoothed as far as held-out molecules bear out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from isotherm.core import (
    Matrix,
    RandomState,
    Stream,
    imap,
    panels,
    positions_of,
    sparse_product,
    working,
)
from isotherm.counts import check_counts, root_counts, variable_genes
from isotherm.denoise._base import ENOUGH_FOR_A_GRAPH, Denoiser
from isotherm.denoise._blend import SCALES, Scales, best_blend, blend_or_flat
from isotherm.denoise._molecules import Splitter
from isotherm.denoise._panels import FEWER_GENES, PANEL, fill_genes, map_genes
from isotherm.denoise._structure import MAX_CELLS, genes_share_structure
from isotherm.graph import Graph

_GRAPH_GENES = 2000
_PRIOR_BANDS = 4

Odds = tuple[np.ndarray, np.ndarray, np.ndarray]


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
        del points
        sample = np.unique(keys, return_index=True)[1][:MAX_CELLS]
        counts = matrix.rows(np.sort(sample)).columns(counted[reader.variable])
        is_narrow = graph is not None and len(counted) < ENOUGH_FOR_A_GRAPH
        has_structure = is_narrow or all(counts.map_blocks(genes_share_structure, size=MAX_CELLS))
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
        summary, dtype, trained = self._matrix.summary, self._matrix.dtype, self.library_sizes_
        weights = self._chooser.weights(chosen).astype(dtype)
        sizes = (trained if extension is None else self._reader.sizes(cells))[:, None]
        # The observed range, widened only for new cells whose depth lies outside the observed one.
        shallow = np.minimum(1, sizes / (trained.min() or 1)).astype(dtype)
        deep = np.maximum(1, sizes / (trained.max() or 1)).astype(dtype)
        expected = _Expected(
            Scales(self.graph_, trained, dtype) if self.has_structure_ else None,
            extension,
            sizes.astype(dtype),
            (dtype.type(1),) * 2 if extension is None else (shallow, deep),
        )
        limits = np.column_stack([summary.lows, summary.highs])[chosen].astype(dtype)
        per_gene = weights, summary.means[chosen] / (trained.mean() or 1), limits
        if extension is None:
            return fill_genes(expected, self._matrix.columns(chosen), *per_gene)
        own = cells.columns(chosen).to_array(FEWER_GENES).T
        return fill_genes(
            expected, self._matrix.columns(chosen), *per_gene, own, n_cells=len(sizes)
        )


@dataclass(frozen=True, eq=False)
class _Expected:
    """Turns a panel of the training cells' counts into expected counts, theirs or new cells'."""

    scales: Scales | None
    extension: sparse.csr_array | None
    sizes: np.ndarray
    stretch: tuple[Any, Any]

    def __call__(
        self,
        counts: np.ndarray,
        weights: np.ndarray,
        shares: np.ndarray,
        limits: np.ndarray,
        new_counts: np.ndarray | None = None,
    ) -> np.ndarray:
        if self.scales is None:
            values = weights[:, -1] * shares * self.sizes
        else:
            graph, extension = self.scales.graph, self.extension
            values = self.scales.borrowed(graph.pool(counts), weights)
            values = (
                graph.spread(values) if extension is None else sparse_product(extension, values)
            )
            values *= self.sizes
        values += weights[:, 0] * (counts if new_counts is None else new_counts.T)
        lows, highs = (limit * factor for limit, factor in zip(limits.T, self.stretch, strict=True))
        return np.clip(values, lows, highs, out=values)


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

        def shared(found: Odds) -> np.ndarray:
            return best_blend(np.zeros_like(found[0]), *found[1:], allowed)

        priors = np.vstack(list(imap(shared, list(self._odds(bands)))))
        levels = [np.log1p(np.median(means[band]) * counts.shape[0]) for band in bands]
        own = np.log1p(means * counts.shape[0])
        self._priors = np.column_stack([np.interp(own, levels, prior) for prior in priors.T])
        if not has_structure:
            self._weights[:] = self._priors

    def weights(self, genes: Any) -> np.ndarray:
        missing = np.unique(genes[np.isnan(self._weights[genes, 0])])
        # Columns of sparse rows are costly to cut out, so several panels are cut at once.
        at_once = len(self._weights) if isinstance(self._counts, Stream) else 8 * PANEL
        for batch in (missing[span] for span in panels(len(missing), at_once)):
            choose = partial(_choose, self._scorer())
            counts, priors = self._counts.columns(batch), self._priors[batch]
            found = map_genes(choose, counts, batch, priors, label="Cross-validation")
            self._weights[batch] = np.vstack(list(found))
        return self._weights[genes]

    def errors(self, genes: np.ndarray) -> np.ndarray:
        ((positions, molecules, odds),) = self._odds([genes])
        blended = np.einsum("es,es->e", odds, self.weights(genes)[positions])
        gains = np.column_stack([odds, blended]) / (odds[:, -1:] + 1e-300)
        # A cell's own count is often 0, and would make a single molecule infinitely surprising.
        gains = np.where(odds[:, -1:] > 0, 0.99 * gains + 0.01, 1)
        return -molecules @ np.log(gains) / (molecules.sum() or 1)

    def _scorer(self) -> Callable[..., Odds]:
        return partial(_score, self._splitter, self._keys, self._scales)

    def _odds(self, sets: list[np.ndarray]) -> Iterator[Odds]:
        """`Scales.odds` for each of a few sets of genes, which are cut out together."""
        genes = np.concatenate(sets)
        locate = partial(_score_at, self._scorer())
        parts = map_genes(locate, self._counts.columns(genes), genes, np.arange(len(genes)))
        places, molecules, odds = map(np.concatenate, zip(*parts, strict=True))
        for first, last in pairwise(np.cumsum([0, *map(len, sets)])):
            own = (places >= first) & (places < last)
            yield places[own] - first, molecules[own], odds[own]


def _score(
    splitter: Splitter, keys: np.ndarray, scales: Scales, counts: np.ndarray, genes: np.ndarray
) -> Odds:
    training = splitter.training(Matrix(counts), genes, keys).values
    training = scales.graph.pool(training)
    return scales.odds(training, scales.graph.pool(counts))


def _score_at(
    score: Callable[..., Odds], counts: np.ndarray, genes: np.ndarray, places: np.ndarray
) -> Odds:
    positions, molecules, odds = score(counts, genes)
    return places[positions], molecules, odds


def _choose(
    score: Callable[..., Odds], counts: np.ndarray, genes: np.ndarray, priors: np.ndarray
) -> np.ndarray:
    return blend_or_flat(*score(counts, genes), priors)
