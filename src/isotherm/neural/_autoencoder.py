"""Models that squeeze rows through a few numbers, and rebuild them."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.spatial import KDTree
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from isotherm.core import (
    Estimator,
    Matrix,
    as_columns,
    as_matrix,
    blocks,
    check_integer,
    check_memory,
    examples,
    positions_of,
)
from isotherm.neural._model import Neural, in_blocks, through
from isotherm.neural._network import Network, arrays, forward, new_network, tensors
from isotherm.neural._rows import Scaling

_MOST_EXTREME, _TYPICAL_ROWS = 100, 101


class Autoencoder(Neural, ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """An encoder to a map, and a decoder from it."""

    n_components: int
    n_pca: int | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit_transform(self, X: Any, y: Any = None, **given: Any) -> np.ndarray:
        """Fit, and return the map."""
        return self.fit(X, **given).embedding_.copy()

    def transform(self, X: Any) -> np.ndarray:
        """Place rows on the map, each independently of the rest."""
        with self._running() as device:
            matrix = self._new_cells(X)
            encode = partial(forward, tensors(self._encoder, device))
            return self._units.invert(in_blocks(encode, matrix, self._scaling, device))

    def inverse_transform(self, X: Any, *, genes: Any = None, return_distance: bool = False) -> Any:
        """The data at points of the map: all features, or the chosen `genes`.

        The result is a DataFrame if the fit had names. With `return_distance`, also return how far
        each point is from the nearest training row: far from them all, the result is a guess.
        """
        check_is_fitted(self)
        points, names = as_columns(X, "X"), self._features
        if points.shape[1] != self._n_features_out:
            raise ValueError(
                f"X has {points.shape[1]} columns, and the map has {self._n_features_out}."
            )
        chosen = np.arange(self.n_features_in_)
        chosen = chosen if genes is None else positions_of(genes, names, len(chosen))
        shape = points.shape[0], len(chosen)
        check_memory(8 * shape[0] * shape[1], "A {:,} x {:,} result".format(*shape), "Pass genes.")
        values, codes = np.empty(shape), self._units.apply(points)
        with self._running() as device:
            decode = partial(forward, tensors(self._decoder, device))
            for rows in blocks(len(codes), max(16, 2**22 // self.n_features_in_)):
                values[rows] = self._scaling.invert(through(decode, codes[rows], device), chosen)
        np.maximum(values, self._floor, out=values)
        found = Matrix(values, points.row_names, None if names is None else names[chosen]).label(
            values
        )
        if not return_distance:
            return found
        return found, KDTree(self.embedding_).query(points.to_array())[0]

    def _new_cells(self, X: Any) -> Matrix:
        matrix = super()._new_cells(X)
        summary = matrix.summary
        if summary.is_whole and summary.highs.max() > 2 * self._largest_fraction > 0:
            raise ValueError(
                "X looks like raw counts, and the fit was on other values. Normalise X alike: for "
                "an AnnData, run pp.normalize and pass adata.to_df('normalized')."
            )
        return matrix

    def _training_data(self, X: Any, rng: np.random.Generator) -> tuple[Matrix, Scaling]:
        check_integer("n_components", self.n_components)
        check_integer("n_pca", self.n_pca, also=[None])
        matrix = as_matrix(X)
        if matrix.shape[0] == 1:
            raise ValueError("X has 1 sample, and a network needs many.")
        _check_extremes(matrix)
        return matrix, Scaling.of(matrix, self.n_pca, int(rng.integers(2**31)))

    def _new_networks(
        self, width: int, n_codes: int, rng: np.random.Generator, device: torch.device
    ) -> tuple[Network, Network]:
        sizes = [width, *self.hidden_layer_sizes, n_codes]
        return new_network(sizes, rng, device), new_network(sizes[::-1], rng, device)

    def _keep(
        self,
        matrix: Matrix,
        scaling: Scaling,
        encoder: Network,
        decoder: Network,
        history: pd.DataFrame,
        units: Scaling,
        codes: np.ndarray,
    ) -> None:
        """Record the fit. It comes last, so that a failed fit leaves the estimator as it was."""
        self._scaling, self._units = scaling, units
        summary = matrix.summary
        self._floor = 0 if summary.lows.min() >= 0 else -np.inf
        self._largest_fraction = 0 if summary.is_whole else summary.highs.max()
        self._encoder, self._decoder = arrays(encoder), arrays(decoder)
        self.embedding_, self._n_features_out = units.invert(codes), codes.shape[1]
        self.history_, self.n_iter_ = history, int(history.index[-1])
        self._set_features(matrix.column_names, matrix.shape[1])


def _check_extremes(matrix: Matrix) -> None:
    """Refuse a value so far out that its squared error would drown all the others."""
    summary = matrix.summary
    sample = Matrix(matrix.take(np.argsort(summary.row_hashes)[:_TYPICAL_ROWS])).dense(float)
    center = np.median(sample, axis=0)
    typical = np.quantile(np.linalg.norm(sample - center, axis=1), 0.9)
    ends = np.where(summary.highs - center > center - summary.lows, summary.highs, summary.lows)
    worst = np.abs(ends - center).argmax()
    if abs(ends - center)[worst] > _MOST_EXTREME * typical > 0:
        name = worst if matrix.column_names is None else matrix.column_names[worst]
        raise ValueError(
            f"Feature {examples([name])} has the value {ends[worst]:g}, over {_MOST_EXTREME} times "
            "as far out as most rows lie. Remove such rows, or take a root, log or arcsinh of X."
        )
