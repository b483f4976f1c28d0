"""MELD."""

from collections.abc import Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from isotherm.core import (
    RandomState,
    as_labels,
    check_choice,
    check_integer,
    check_memory,
    check_number,
    examples,
    scale_both,
    sparse_product,
    working,
)
from isotherm.graph import (
    Graph,
    GraphEstimator,
    band_response,
    chebyshev_bank,
    identify,
    largest_eigenvalue,
)

_BETAS = (2, 4, 8, 16, 32, 64, 128, 256)
_MIN_HIDDEN = 4000  # cells
# The search for beta filters on one graph many times.
_tops: WeakKeyDictionary[Graph, dict[tuple[str, float], float]] = WeakKeyDictionary()


class MELD(TransformerMixin, GraphEstimator):
    """How typical each cell's state is of each condition, without clustering first.

    Each label's indicator is low-pass filtered on the graph, by exp(-beta λ / λ_max) at the
    defaults, which estimates that label's density. A cell's likelihoods are its densities scaled
    to sum to 1. They show *relative* abundance: when one population grows, the others look
    depleted. They come with no error bars. Time and memory are linear in edges times labels.

    Parameters
    ----------
    beta
        The strength of the smoothing. "auto" (isotherm's own rule) takes the one, from 2 to 256,
        that best predicts hidden cells' labels from the other cells'.
    offset, order, filter
        With u = |λ / λ_max - offset|, "heat" is exp(-beta u^order) and "laplacian" is
        1 / (1 + (beta u)^order).
    solver
        "chebyshev", which takes λ_max 1% high, or "exact" for a dense eigendecomposition.
    chebyshev_order
        None takes the order at which the filter is accurate to 1e-10.
    lap_type
        "combinatorial" or "normalized".
    sample_normalize
        Make each density sum to 1, so that a label's number of cells does not matter.
    anisotropy
        From 0 to 1: how fully sampling density is divided out of the kernel, of a given graph too.
    knn, decay, knn_max, n_pca, knn_dist
        How the graph is built; see `Graph.from_data`.
    n_jobs, random_state, verbose
        Threads (None for all cores), seed, and progress (None for only on a terminal).

    Attributes
    ----------
    densities_, likelihoods_
        DataFrames of cells by labels.
    beta_
        The beta used.
    n_cells_
        The number of cells with each label.
    graph_, knn_
        The `Graph`, before anisotropy, and its `knn`.

    References
    ----------
    Burkhardt, Stanley, Tong et al. (2021), "Quantifying the effect of experimental perturbations
    at single-cell resolution", Nature Biotechnology 39.

    Examples
    --------
    >>> x = np.linspace(0, 1, 300)[:, None]
    >>> meld = MELD().fit(x, np.where(x[:, 0] < 0.5, "control", "treated"))
    >>> meld.likelihoods_["treated"].iloc[[0, -1]].round(2).tolist()
    [0.0, 1.0]
    """

    def __init__(
        self,
        *,
        beta: float | str = 60,
        offset: float = 0,
        order: float = 1,
        filter: str = "heat",
        solver: str = "chebyshev",
        chebyshev_order: int | None = None,
        lap_type: str = "combinatorial",
        sample_normalize: bool = True,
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
        self.beta = beta
        self.offset = offset
        self.order = order
        self.filter = filter
        self.solver = solver
        self.chebyshev_order = chebyshev_order
        self.lap_type = lap_type
        self.sample_normalize = sample_normalize
        self.anisotropy = anisotropy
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
        assert tags.transformer_tags is not None
        tags.transformer_tags.preserves_dtype = []  # the output is a DataFrame
        return tags

    def fit(self, X: Any, y: Any) -> MELD:
        """Estimate the density of each label in y. X is data, `Neighbors` or a `Graph`."""
        self._check_settings()
        with working(self.n_jobs, self.verbose):
            X, n_cells, names = identify(X)
            labels = check_conditions(y, n_cells, names)
            graph = self._build_graph(X, seed := self._seed())
            beta = self._best_beta(graph, labels, seed) if isinstance(self.beta, str) else self.beta
            (densities,) = self._densities_at_nodes(graph, labels, [beta])
        self.beta_ = beta
        self.n_cells_ = pd.Series(np.bincount(labels.codes), labels.categories)
        self._labels, self._densities = labels, densities
        self.densities_ = pd.DataFrame(graph.spread(densities), graph.names, labels.categories)
        self.likelihoods_ = relative(self.densities_)
        self._set_graph(graph)
        return self

    def fit_transform(self, X: Any, y: Any) -> pd.DataFrame:
        """Fit, and return the table of densities."""
        return self.fit(X, y).densities_.copy()

    def transform(self, X: Any) -> pd.DataFrame:
        """The densities at new cells, from their nearest training cells."""
        with working(self.n_jobs, self.verbose):
            matrix = self._new_cells(X)
            densities = sparse_product(self.graph_.extension(matrix)[0], self._densities)
        return pd.DataFrame(densities, matrix.row_names, self.densities_.columns)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The labels, as text."""
        check_is_fitted(self)
        # scikit-learn's public way to check `input_features` against the fit.
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return self.densities_.columns.astype(str).to_numpy(dtype=object)

    def sweep(self, betas: Sequence[float]) -> dict[float, pd.DataFrame]:
        """The likelihoods at each beta, for about the cost of the largest alone."""
        check_is_fitted(self)
        graph, levels = self.graph_, self._labels.categories
        with working(self.n_jobs, self.verbose):
            densities = self._densities_at_nodes(graph, self._labels, betas)
        tables = (pd.DataFrame(graph.spread(part), graph.names, levels) for part in densities)
        return dict(zip(betas, map(relative, tables), strict=True))

    def smooth(
        self, graph: Graph, signals: np.ndarray, betas: Sequence[float], nodes: Any = slice(None)
    ) -> np.ndarray:
        """Filter signals on cells at each beta. The result is betas by nodes by signals."""
        for beta in betas:
            check_number("beta", beta)
        laplacian, signals = graph.laplacian(self.lap_type, self.anisotropy), graph.pool(signals)
        size = 16 * len(betas) * signals[nodes].size
        check_memory(size, f"Smoothing {signals.shape[1]:,} signals", "Use fewer labels or betas.")
        tops = _tops.setdefault(graph, {})
        if (kind := (self.lap_type, self.anisotropy)) not in tops:
            tops[kind] = largest_eigenvalue(laplacian) or 1
        top = tops[kind]
        if self.solver == "chebyshev":
            top *= 1.01  # as published: the series diverges beyond its bound
        # A node of m identical cells takes m times the heat to warm, which conserves the total.
        roots = np.sqrt(np.bincount(graph.nodes))[:, None]
        if graph.n_nodes < graph.n_cells:
            laplacian = scale_both(laplacian, 1 / roots.ravel())
        signals = (signals * roots).astype(laplacian.dtype)
        responses = [partial(self._response, beta, top) for beta in betas]
        if self.solver == "exact":
            check_memory(32 * len(signals) ** 2, "The exact solver", "Use solver='chebyshev'.")
            values, basis = np.linalg.eigh(laplacian.toarray())
            spectra = np.array([one(values)[:, None] for one in responses]) * (basis.T @ signals)
            return basis[nodes] @ spectra / roots[nodes]
        # A corner in the response makes the series converge too slowly for the full accuracy.
        has_corner = self.order % 2 != 0 if self.offset else self.order % 1 != 0
        order = self.chebyshev_order or (2000 if has_corner else None)
        bank = chebyshev_bank(laplacian, signals, responses, top, order=order, rows=nodes)
        return bank / roots[nodes]

    def _best_beta(self, graph: Graph, labels: pd.Categorical, seed: int) -> float:
        """Hide a tenth of the nodes at a time, and score the labels that the rest give them."""
        indicators = np.eye(len(labels.categories))[labels.codes]
        folds = np.random.default_rng(seed).permutation(graph.n_nodes) % 10
        truth, errors = graph.pool(indicators), np.zeros(len(_BETAS))
        for fold in range(min(10, graph.n_nodes, -(-10 * _MIN_HIDDEN // graph.n_nodes))):
            hidden = np.flatnonzero(folds == fold)
            known = indicators * graph.spread(folds != fold)[:, None]
            near = np.maximum(self.smooth(graph, known, _BETAS, hidden), 0) + 1e-9
            errors += ((near / near.sum(axis=2, keepdims=True) - truth[hidden]) ** 2).sum(
                axis=(1, 2)
            )
        return _BETAS[errors.argmin()]

    def _densities_at_nodes(
        self, graph: Graph, labels: pd.Categorical, betas: Sequence[float]
    ) -> np.ndarray:
        indicators = np.eye(len(labels.categories))[labels.codes]
        if self.sample_normalize:
            indicators /= indicators.sum(axis=0)
        return np.maximum(self.smooth(graph, indicators, betas), 0)

    def _response(self, beta: float, top: float, eigenvalues: np.ndarray) -> np.ndarray:
        if self.filter == "heat":
            return band_response(top, beta, self.offset, self.order)(eigenvalues)
        return 1 / (1 + (beta * np.abs(eigenvalues / top - self.offset)) ** self.order)

    def _check_settings(self) -> None:
        check_number("beta", self.beta, also=["auto"])
        check_number("offset", self.offset, 0, 1)
        check_number("order", self.order, exclusive=True)
        check_number("anisotropy", self.anisotropy, 0, 1)
        check_choice("filter", self.filter, ["heat", "laplacian"])
        check_choice("solver", self.solver, ["chebyshev", "exact"])
        check_choice("lap_type", self.lap_type, ["combinatorial", "normalized"])
        check_choice("sample_normalize", self.sample_normalize, [True, False])
        check_integer("chebyshev_order", self.chebyshev_order, also=[None])
        if self.solver == "exact" and self.chebyshev_order is not None:
            raise ValueError("chebyshev_order has no effect with solver='exact'. Leave one out.")


def relative(densities: pd.DataFrame) -> pd.DataFrame:
    """Rows scaled to sum to 1; even shares where there is no density at all."""
    return densities.div(densities.sum(axis=1), axis=0).fillna(1 / densities.shape[1])


def check_conditions(y: Any, n_cells: int, names: pd.Index | None) -> pd.Categorical:
    """Each cell's label, of which there must be at least two and not too many."""
    if y is None:
        raise ValueError("A comparison requires y to be passed, but the target y is None.")
    labels = as_labels(y, n_cells, names, "The label")
    n_labels = len(labels.categories)
    if n_labels < 2:
        raise ValueError(
            f"MELD compares 2 labels or more, but there is 1 class: {examples(labels.categories)}."
        )
    if n_labels > max(50, n_cells / 2):
        raise ValueError(
            f"There are {n_labels:,} different labels for {n_cells:,} cells. MELD needs conditions "
            "or samples: bin a continuous value first."
        )
    check_memory(64 * n_cells * n_labels, f"Densities of {n_labels:,} labels", "Merge labels.")
    return labels
