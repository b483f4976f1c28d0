"""An autoencoder whose bottleneck follows a map."""

from functools import partial
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.functional import mse_loss

from isotherm.core import Matrix, RandomState, align, as_columns, check_number
from isotherm.embed import PHATE
from isotherm.neural._autoencoder import Autoencoder
from isotherm.neural._model import in_blocks
from isotherm.neural._network import Network, forward
from isotherm.neural._rows import Rows, Scaling
from isotherm.neural._training import train

# The map leads at first, or the networks can settle on a fold that reconstruction alone suggests.
_HEAD_START, _RELAXATION = 100, 0.99


class GRAE(Autoencoder):
    """A map that places new rows, and turns any of its points back into data.

    The geometry-regularised autoencoder is from Duque, Morin, Wolf and Moon (2020). Its loss is the
    error of reconstruction, plus `geometry` times that of the bottleneck from a target map.

    Parameters
    ----------
    n_components
        The dimensions of the PHATE map that is the target, if `fit` is given no `embedding`.
    geometry
        The weight of the map's error, with each error a share of its variance. 0 is a plain
        autoencoder, and from about 10 the result is the target itself.
    n_pca
        Wider data is learnt by that many principal components, or with None as it is.
    hidden_layer_sizes
        The encoder's widths, which the decoder mirrors.
    learning_rate, batch_size, max_iter
        Adam's step, the rows in a step, and the most steps. Training stops by itself when a tenth
        of the rows, held out, no longer gain.
    device
        "auto" is CUDA if it is present, and else "cpu".

    Attributes
    ----------
    embedding_, target_
        The training rows' places, and the map that they follow, in the same units.
    history_, n_iter_
        The loss on training and held-out rows, by step; the steps taken.

    Examples
    --------
    >>> angles = np.linspace(0, 3, 200)[:, None]
    >>> arc = np.hstack([np.cos(angles), np.sin(angles)])
    >>> model = GRAE(max_iter=300).fit(arc, embedding=angles)
    >>> model.inverse_transform([[2.5]]).round(1)  # the cosine and sine of 2.5
    array([[-0.8,  0.6]])
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        geometry: float = 0.1,
        n_pca: int | None = 100,
        hidden_layer_sizes: Any = (256, 128, 64),
        learning_rate: float = 3e-3,
        batch_size: int = 128,
        max_iter: int = 5000,
        device: Any = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = 0,
        verbose: bool | int | None = None,
    ) -> None:
        self.n_components = n_components
        self.geometry = geometry
        self.n_pca = n_pca
        self.hidden_layer_sizes = hidden_layer_sizes
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, *, embedding: Any = None) -> GRAE:
        """Learn X and its PHATE map, or any `embedding` that has a row for each of X's."""
        rng = self._check_training()
        check_number("geometry", self.geometry)
        with self._running() as device:
            matrix, scaling = self._training_data(X, rng)
            target = self._target(matrix, scaling, embedding, rng)
            units = Scaling.of(Matrix(target))
            rows = Rows([(matrix, scaling)], rng, device, [units.apply(Matrix(target))])
            encoder, decoder = self._new_networks(scaling.width, target.shape[1], rng, device)
            objective = partial(loss, encoder, decoder)
            losses = (
                objective(self.geometry * (1 + _HEAD_START * _RELAXATION**step), *batch)
                for step, batch in enumerate(rows.batches(self.batch_size))
            )
            history = train(
                encoder + decoder,
                losses,
                partial(objective, self.geometry, *rows.held_out),
                learning_rate=self.learning_rate,
                max_iter=self.max_iter,
            )
            codes = in_blocks(partial(forward, encoder), matrix, scaling, device)
        self.target_ = target
        self._keep(matrix, scaling, encoder, decoder, history, units, codes)
        return self

    def _target(
        self, matrix: Matrix, scaling: Scaling, embedding: Any, rng: np.random.Generator
    ) -> np.ndarray:
        if embedding is None:
            mapper = PHATE(self.n_components, n_pca=None, random_state=rng)
            return mapper.fit_transform(scaling.apply(matrix))
        given = as_columns(embedding, "embedding")
        values = given.to_array()[align(given.row_names, matrix.row_names, "embedding")]
        if len(values) != matrix.shape[0]:
            raise ValueError(f"embedding has {len(values):,} rows, and X has {matrix.shape[0]:,}.")
        if self.n_components not in (2, values.shape[1]):
            raise ValueError(
                f"n_components={self.n_components}, but embedding has {values.shape[1]} columns."
            )
        return values.astype(float)


def loss(
    encoder: Network, decoder: Network, geometry: float, values: Tensor, target: Tensor
) -> Tensor:
    """Both terms are means over entries."""
    codes = forward(encoder, values)
    return mse_loss(forward(decoder, codes), values) + geometry * mse_loss(codes, target)
