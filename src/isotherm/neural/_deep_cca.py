"""Canonical correlations of what a network makes of each view."""

from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import TransformerMixin
from torch import Tensor
from torch.nn.functional import mse_loss

from isotherm.core import RandomState, check_choice, check_integer, check_number
from isotherm.multiview import CCA, ViewEstimator, Views, correlations
from isotherm.neural._model import Neural, in_blocks
from isotherm.neural._network import Network, arrays, forward, new_network, tensors
from isotherm.neural._rows import Rows, Scaling
from isotherm.neural._training import train

_RIDGE, _MOST_LINEAR, _FEWEST_HELD = 1e-4, 20_000, 50


def total_correlation(encodings: list[Tensor], ridge: float = _RIDGE) -> Tensor:
    """The sum of the canonical correlations, averaged over pairs of views.

    It whitens by Cholesky factors, since gradients of eigenvectors blow up at equal eigenvalues.
    """
    whitened = []
    for own in encodings:
        centered = (own - own.mean(dim=0)).double() / (len(own) - 1) ** 0.5
        covariance = centered.T @ centered + ridge * torch.eye(own.shape[1], device=own.device)
        factor = torch.linalg.cholesky_ex(covariance).L
        whitened.append(torch.linalg.solve_triangular(factor, centered.T, upper=False))
    sums = [torch.linalg.svdvals(a @ b.T).sum() for a, b in combinations(whitened, 2)]
    return torch.stack(sums).mean()


def encode(encoder: Network, values: Tensor) -> Tensor:
    """A linear map, which is the first weight, plus a network."""
    return values @ encoder[0] + forward(encoder[1:], values)


def loss(
    encoders: list[Network],
    decoders: list[Network],
    reconstruction: float,
    noisy: list[Tensor],
    clean: list[Tensor],
) -> Tensor:
    """What the correlations lack of 1, and for an autoencoder the views' errors, each as a mean."""
    encodings = list(map(encode, encoders, noisy, strict=True))
    lacking = 1 - total_correlation(encodings).to(clean[0].dtype) / encodings[0].shape[1]
    if not decoders:
        return lacking
    errors = map(mse_loss, map(forward, decoders, encodings, strict=True), clean, strict=True)
    return (1 - reconstruction) * lacking + reconstruction * sum(errors) / len(decoders)


def _linear_maps(views: list[np.ndarray], k: int) -> list[np.ndarray]:
    """Linear CCA's weights, as far as the views have that many, for scores of variance 1."""
    most = min(k, *(int(np.count_nonzero(np.ptp(own, axis=0))) for own in views))
    found = map(np.asarray, CCA(most, scale=False, cv=None).fit(views).weights_.values())
    return [
        np.pad(weights / (own @ weights).std(axis=0).clip(1e-6), [(0, 0), (0, k - most)])
        for own, weights in zip(views, found, strict=True)
    ]


class DeepCCA(Neural, TransformerMixin, ViewEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Non-linear scores of two or more views that agree (Andrew, Arora, Bilmes and Livescu 2013).

    A network encodes each view, and `CCA` of the encodings gives the scores. Training starts
    from linear CCA, and stays there unless held-out rows gain.

    Parameters
    ----------
    n_components
        The number of scores.
    reconstruction
        Above 0, the encodings must also rebuild their views, and this is that error's share of the
        loss: the autoencoder form of Wang, Arora, Livescu and Bilmes (2015), usually at 0.5.
    noise
        The standard deviation of noise added to the scaled input in training, against overfitting.
    scale
        Whether each feature gets variance 1.
    n_pca, hidden_layer_sizes, learning_rate, batch_size, max_iter, device
        As for `GRAE`, and for each view.

    Attributes
    ----------
    correlations_, held_out_correlations_
        For each component; `summary_` has both, and a standard error. The held-out ones come from a
        tenth of the rows, at least 50, and are a little optimistic as those also stop the training.
    history_, n_iter_
        The loss on training and held-out rows, by step; the steps taken.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(500, 1))
    >>> bool(DeepCCA(1, max_iter=100).fit([x, x**2]).held_out_correlations_[0] > 0.95)
    True
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        reconstruction: float = 0,
        noise: float = 0.4,
        scale: bool = True,
        n_pca: int | None = 100,
        hidden_layer_sizes: Any = (256, 256),
        learning_rate: float = 3e-3,
        batch_size: int = 512,
        max_iter: int = 3000,
        device: Any = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = 0,
        verbose: bool | int | None = None,
    ) -> None:
        self.n_components = n_components
        self.reconstruction = reconstruction
        self.noise = noise
        self.scale = scale
        self.n_pca = n_pca
        self.hidden_layer_sizes = hidden_layer_sizes
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, views: Any, y: Any = None) -> DeepCCA:
        """Learn from two or more views; see `Views`. y is ignored."""
        rng, k = self._check_training(), self.n_components
        with self._running() as device:
            views = self._checked(views, y)
            tables = [
                (own, Scaling.of(own, self.n_pca, int(rng.integers(2**31)), each=self.scale))
                for own in views.complete()
            ]
            rows = Rows(tables, rng, device, fewest_held=_FEWEST_HELD)
            sizes = [[scaling.width, *self.hidden_layer_sizes, k] for _, scaling in tables]
            sample = rows.read(rows.training[:_MOST_LINEAR])
            encoders = [
                [start, *new_network(own, rng, device)]
                for start, own in zip(
                    tensors(_linear_maps(arrays(sample), k), device), sizes, strict=True
                )
            ]
            for encoder in encoders:
                encoder[-2].mul_(0.01)
            decoders = [new_network(own[::-1], rng, device) for own in sizes if self.reconstruction]
            objective = partial(loss, encoders, decoders, self.reconstruction)

            def blurred(values: Tensor) -> Tensor:
                (noise,) = tensors([rng.standard_normal(values.shape, np.float32)], device)
                return values + self.noise * noise

            history = train(
                [part for own in encoders + decoders for part in own],
                (
                    objective([*map(blurred, own)], own)
                    for own in rows.batches(max(self.batch_size, 20 * k))
                ),
                partial(objective, rows.held_out, rows.held_out),
                learning_rate=self.learning_rate,
                max_iter=self.max_iter,
                every=10,
            )
            seen, unseen = (
                arrays(map(encode, encoders, own, strict=True)) for own in (sample, rows.held_out)
            )
            linear = CCA(k, shrinkage=1e-6, cv=None).fit(seen)
        self._linear, self._scalings = linear, [scaling for _, scaling in tables]
        self._encoders = [*map(arrays, encoders)]
        self.correlations_, self.held_out_correlations_ = (
            linear.correlations_,
            correlations(linear.transform(unseen)),
        )
        self.history_, self.n_iter_ = history, int(history.index[-1])
        self._n_held = len(unseen[0])
        self._remember(views)
        return self

    def _checked(self, views: Any, y: Any) -> Views:
        check_integer("n_components", self.n_components)
        check_integer("n_pca", self.n_pca, also=[None])
        check_number("reconstruction", self.reconstruction, 0, 0.99)
        check_number("noise", self.noise)
        check_choice("scale", self.scale, [True, False])
        if y is not None and np.ndim(y) > 1:
            raise ValueError("Give both tables in one list: fit([X, Y]).")
        views, fewest = Views.of(views), max(3 * _FEWEST_HELD, 20 * self.n_components)
        if len(views.tables) < 2 or len(views) < fewest:
            raise ValueError(
                f"n_components={self.n_components} needs at least 2 views of {fewest} samples, and "
                f"got {views!r}. For fewer samples, use multiview.CCA."
            )
        return views

    @property
    def summary_(self) -> pd.DataFrame:
        """A row a component: its `training` and `held_out` correlations, and the latter's `se`."""
        found = self.held_out_correlations_
        errors = (1 - found**2) / np.sqrt(max(1, self._n_held - 3))
        return self._linear.summary_[["training"]].assign(held_out=found, se=errors)

    def transform(self, views: Any) -> Any:
        """Scores for any of the views: a list for a list, and else a dict."""
        views, scores = self._new_views(views), {}
        with self._running() as device:
            for name, table in zip(views.tables, views.complete(), strict=True):
                m = list(self.features_).index(name)
                encoder = partial(encode, tensors(self._encoders[m], device))
                encoded = in_blocks(encoder, table, self._scalings[m], device)
                scores[name] = views.label(
                    self._linear.transform({m: encoded})[m], self.summary_.index
                )
        return [scores.get(name) for name in self.features_] if views.is_listed else scores

    def score(self, views: Any, y: Any = None) -> float:
        """The mean correlation of the components in these samples."""
        return float(correlations(self.transform(views)).mean())
