"""One autoencoder for a map, denoised values, batch correction and clusters."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor
from torch.nn.functional import mse_loss

from isotherm.core import (
    Matrix,
    RandomState,
    as_labels,
    as_matrix,
    check_integer,
    check_number,
    examples,
)
from isotherm.neural._autoencoder import Autoencoder
from isotherm.neural._code_layer import fit_code_layer, probabilities
from isotherm.neural._mixing import first_shifts, separation, stand_ins
from isotherm.neural._model import in_blocks, through
from isotherm.neural._network import Network, arrays, forward, tensors
from isotherm.neural._rows import Rows, Scaling
from isotherm.neural._training import train

_JITTER = 0.06  # of the map's spread; it keeps common cell types from being crowded together
_SHIFT_RATE = 3  # batches' shifts must settle before the map does
_SAMPLE, _MOST_CLUSTERS = 8192, 100


class SAUCIE(Autoencoder):
    """A map, clusters and denoised values without batch effects, for any number of cells.

    The model is from Amodio et al. (2019). It trains on mini-batches and builds no graph of all
    cells, so training takes the same time and memory for a million as for a hundred thousand.

    Parameters
    ----------
    n_components
        The dimensions of the map. Denoised values pass through these few numbers, so they keep the
        main structure alone, and genes in them depend on each other.
    n_clusters
        A number up to 100, or "auto" to let `merging` decide.
    merging
        The weight of the information dimension, from 0 to 1. More gives fewer clusters.
    mixing
        The weight of the MMD between batches on the map.
    n_pca, hidden_layer_sizes, learning_rate, batch_size, max_iter, device
        As for `GRAE`.

    Attributes
    ----------
    embedding_, labels_, n_clusters_
        The training cells' places and clusters. Clusters are numbered from the largest.
    shifts_
        A row a batch, or None: how far its features lie from those of the average batch.
    history_, n_iter_
        The loss on training and held-out rows, by step; the steps taken.

    Examples
    --------
    >>> kinds = np.arange(400) % 2
    >>> X = np.random.default_rng(0).normal(size=(400, 20)) + 3 * kinds[:, None]
    >>> pd.crosstab(SAUCIE(max_iter=100).fit_predict(X), kinds).max().tolist()
    [200, 200]
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_clusters: int | str = "auto",
        merging: float = 0.52,
        mixing: float = 5,
        n_pca: int | None = 50,
        hidden_layer_sizes: Any = (256, 128, 64),
        learning_rate: float = 3e-3,
        batch_size: int = 256,
        max_iter: int = 5000,
        device: Any = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = 0,
        verbose: bool | int | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_clusters = n_clusters
        self.merging = merging
        self.mixing = mixing
        self.n_pca = n_pca
        self.hidden_layer_sizes = hidden_layer_sizes
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, *, batch: Any = None) -> SAUCIE:
        """Learn X, which must be normalised. `batch` labels each row, and is taken out."""
        rng = self._check_settings()
        with self._running() as device:
            matrix, scaling = self._training_data(X, rng)
            names, groups = _batches(batch, matrix)
            rows = Rows([(matrix, scaling)], rng, device, [groups])
            encoder, decoder = self._new_networks(scaling.width, self.n_components, rng, device)
            values, own = rows.sample(_SAMPLE)
            offsets, history = self._train(encoder, decoder, rows, values, own, np.bincount(groups))
            values = values - offsets[own]
            sample = arrays([forward(decoder, forward(encoder, values)), values])
            layer, serves = fit_code_layer(
                sample[0], sample[1], self.n_clusters, self.merging, rng, device
            )
            codes = in_blocks(partial(_encode, encoder, offsets), matrix, scaling, device, groups)
            labels = through(partial(_label, decoder, layer, serves), codes, device)
        sizes = np.bincount(labels)
        used = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        *self._code_layer, clusters = arrays([*layer, serves])
        self._clusters, self._batches, (self._shifts,) = clusters[:, used], names, arrays([offsets])
        self.labels_, self.n_clusters_ = pd.Index(used).get_indexer_for(labels), len(used)
        self.shifts_ = None
        if names is not None:
            self.shifts_ = pd.DataFrame(scaling.stretch(self._shifts), names, matrix.column_names)
        units = Scaling(np.zeros(self.n_components), np.ones(self.n_components))
        self._keep(matrix, scaling, encoder, decoder, history, units, codes)
        return self

    def transform(self, X: Any, *, batch: Any = None) -> np.ndarray:
        """Place cells on the map, each independently. Their `batch` must be one of the fit's."""
        return self._units.invert(self._codes(X, batch))

    def predict(self, X: Any, *, batch: Any = None) -> np.ndarray:
        """Each cell's cluster."""
        codes = self._codes(X, batch)
        with self._running() as device:
            *layer, serves = tensors([*self._code_layer, self._clusters], device)
            label = partial(_label, tensors(self._decoder, device), layer, serves)
            return through(label, codes, device)

    def fit_predict(self, X: Any, y: Any = None, *, batch: Any = None) -> np.ndarray:
        """Fit, and return the clusters."""
        return self.fit(X, batch=batch).labels_.copy()

    def denoise(self, X: Any, *, batch: Any = None, genes: Any = None) -> Any:
        """All features or the chosen `genes`, without noise and as in the average batch."""
        check_is_fitted(self)
        matrix = as_matrix(X)
        places = Matrix(self.transform(matrix, batch=batch), matrix.row_names)
        return self.inverse_transform(places, genes=genes)

    def _check_settings(self) -> np.random.Generator:
        check_integer("n_clusters", self.n_clusters, also=["auto"])
        check_number("n_clusters", self.n_clusters, 1, _MOST_CLUSTERS, also=["auto"])
        check_number("merging", self.merging, 0, 1)
        check_number("mixing", self.mixing)
        return self._check_training()

    def _train(
        self,
        encoder: Network,
        decoder: Network,
        rows: Rows,
        sample: Tensor,
        batches: Tensor,
        sizes: np.ndarray,
    ) -> tuple[Tensor, pd.DataFrame]:
        """Train the networks, and return the batches' shifts, whose mean is 0, and the losses."""
        free, shares = tensors([np.zeros((len(sizes), sample.shape[1])), sizes], rows.device)
        leaders, start = torch.zeros(1).to(batches), torch.zeros_like(free)
        if len(sizes) > 1:
            leaders, narrow = stand_ins(sample, batches, len(sizes))
            start = first_shifts(sample, leaders[batches], len(sizes), narrow, rows.rng)
        # What is left of the variance without the batches sets the scale of their terms.
        left = float((sample - start[leaders[batches]]).var(dim=0).mean())
        mixing = self.mixing * left * (len(sizes) > 1)

        def shifts() -> Tensor:
            found = (start + _SHIFT_RATE * left**0.5 * free)[leaders]
            return found - shares @ found / shares.sum()

        def objective(values: Tensor, own: Tensor, jitter: float = _JITTER) -> Tensor:
            draws = rows.rng.normal(0, jitter, (len(own), self.n_components))
            (noise,) = tensors([draws], rows.device)
            return loss(encoder, decoder, mixing, values - shifts()[own], leaders[own], noise)

        def held_out() -> Tensor:
            n_parts = max(1, len(rows.held_out[0]) // self.batch_size)
            parts = (own.tensor_split(n_parts) for own in rows.held_out)
            return sum(map(partial(objective, jitter=0), *parts, strict=True)) / n_parts

        history = train(
            [*encoder, *decoder, free],
            (objective(*own) for own in rows.batches(self.batch_size)),
            held_out,
            learning_rate=self.learning_rate,
            max_iter=self.max_iter,
        )
        return shifts(), history

    def _codes(self, X: Any, batch: Any) -> np.ndarray:
        with self._running() as device:
            matrix = self._new_cells(X)
            if (batch is None) != (self._batches is None):
                raise ValueError("Pass batch if the fit had batches, and not otherwise.")
            names, groups = _batches(batch, matrix)
            if names is not None:
                if len(new := names.difference(self._batches, sort=False)):
                    raise ValueError(f"The fit has no batch {examples(new)}. Fit again with it.")
                groups = self._batches.get_indexer(names)[groups]
            *encoder, shifts = tensors([*self._encoder, self._shifts], device)
            encode = partial(_encode, encoder, shifts)
            return in_blocks(encode, matrix, self._scaling, device, groups)


def loss(
    encoder: Network,
    decoder: Network,
    mixing: float,
    values: Tensor,
    batches: Tensor,
    noise: Tensor,
) -> Tensor:
    """The error of reconstruction from jittered places, and how far apart the batches lie."""
    codes = forward(encoder, values)
    spread = (codes.var(dim=0).mean() + 1e-12).sqrt()
    error = mse_loss(forward(decoder, codes + spread * noise), values)
    return error + mixing * separation(codes, values, batches) if mixing else error


def _batches(batch: Any, matrix: Matrix) -> tuple[Any, np.ndarray]:
    """The batches' names, if any, and each row's number among them."""
    if batch is None:
        return None, np.zeros(matrix.shape[0], np.int32)
    labels = as_labels(batch, matrix.shape[0], matrix.row_names, "batch")
    return labels.categories, labels.codes.astype(np.int32)


def _encode(encoder: Network, shifts: Tensor, values: Tensor, batches: Tensor) -> Tensor:
    return forward(encoder, values - shifts[batches])


def _label(decoder: Network, layer: Network, serves: Tensor, codes: Tensor) -> Tensor:
    return probabilities(layer, serves, forward(decoder, codes)).argmax(dim=1)
