"""Dynamical information geometry."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from isotherm.core import (
    Estimator,
    Matrix,
    Projection,
    RandomState,
    check_choice,
    check_integer,
    check_memory,
    pca,
    working,
)
from isotherm.embed._phate import PHATE
from isotherm.embed._window_distances import Gaussian, Mahalanobis, list_length, measure, nearest
from isotherm.embed._window_features import Covariances, Histograms, best_span
from isotherm.embed._windows import Recording, as_recordings, by_window, cut
from isotherm.graph import Kernel

_GAUSSIAN = ("fisher", "kl")
_MOST_FEATURES = 100


class DIG(Estimator):
    """A map of a noisy multichannel time series, with a point for each window of time.

    Windows are compared by the distribution of their values, and mapped by `PHATE`. So states and
    the passages between them show, and the noise does not. Time and memory are linear in samples
    and in windows.

    Parameters
    ----------
    n_components
        Dimensions of the map.
    window, stride
        The samples in a window, and from one to the next. The default makes about 1,000 windows,
        of at least 32 samples if the data allows, that do not overlap.
    distance
        "mahalanobis" or "euclidean" compare each channel's histogram. "fisher" or "kl" compare
        covariances as Gaussians: they see how channels move together, and not their means.
    n_bins
        Bins in a channel's histogram.
    span
        Each window is averaged with this many on either side. "auto" takes the number, up to 10,
        that best predicts a window from the others.
    rank
        The directions in which a window's own variability discounts the Mahalanobis distance.
    knn
        As for `PHATE`. None is about as many as the windows whose averages share samples with one's
        own. With fewer, even noise is drawn as a line through time.
    gamma
        The information distance: from 1 (log) through 0 (Hellinger) to -1 (diffusion distance),
        or "fisher" for the geodesic.
    decay, n_landmark, t
        As for `PHATE`.
    n_jobs, random_state, verbose
        Threads (None for all cores), seed, and progress (None for only on a terminal).

    Attributes
    ----------
    embedding_
        The map, with a row a window.
    windows_
        Each window's `recording` and unbroken `stretch`; its samples, from `start` to before
        `stop`; and its `start_time` and `end_time`, from the index of a DataFrame.
    window_, stride_, span_, knn_, t_
        What was used.
    recall_
        The share of true neighbours on the shortlists that were measured, in a sample of windows.
    phate_
        The fitted `PHATE`, for its `cluster` and `graph_`.

    References
    ----------
    Duque, Wolf and Moon (2019), "Visualizing high dimensional dynamical processes", IEEE
    International Workshop on Machine Learning for Signal Processing.

    Examples
    --------
    >>> loudness = np.linspace(1, 4, 20_000)
    >>> model = DIG(1, window=100).fit(np.random.default_rng(0).normal(0, loudness))
    >>> bool(abs(np.corrcoef(model.embedding_[:, 0], model.per_window(loudness))[0, 1]) > 0.95)
    True
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        window: int | None = None,
        stride: int | None = None,
        distance: str = "mahalanobis",
        n_bins: int = 20,
        span: int | str = "auto",
        rank: int = 5,
        knn: int | None = None,
        gamma: float | str = 1,
        decay: float | None = 40,
        n_landmark: int | None = 2000,
        t: int | str = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = 0,
        verbose: bool | int | None = None,
    ) -> None:
        self.n_components = n_components
        self.window = window
        self.stride = stride
        self.distance = distance
        self.n_bins = n_bins
        self.span = span
        self.rank = rank
        self.knn = knn
        self.gamma = gamma
        self.decay = decay
        self.n_landmark = n_landmark
        self.t = t
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> DIG:
        """Map X: samples by channels, or a list or dict of such recordings.

        No window spans two recordings, or a break in a DataFrame's times that is longer than it.
        """
        self._check_settings()
        shared = {name: getattr(self, name) for name in ("decay", "n_landmark", "t", "gamma")}
        seed = self._seed()
        phate = PHATE(
            self.n_components, knn_dist="precomputed_distance", random_state=seed, **shared
        )
        phate._check_settings()
        with working(self.n_jobs, self.verbose):
            recordings = as_recordings(X)
            window = self._window(recordings)
            stride = self.stride or window
            stretches, windows = cut(recordings, window, stride)
            describer = (
                Covariances.of(stretches)
                if self.distance in _GAUSSIAN
                else Histograms.of(stretches, self.n_bins)
            )
            if len(windows) < 3 or not any(np.ptp(x, axis=0).any() for x in stretches):
                raise ValueError(
                    f"A map needs at least 3 windows of a signal that varies, but X has "
                    f"{len(windows)} of {window:,} samples, or is constant."
                )
            overlap = -(-window // stride)
            features = _describe(describer, stretches, window, stride)
            projection = _projection(features, seed) if isinstance(describer, Histograms) else None
            features = _project(features, projection)
            span = best_span(features, overlap) if isinstance(self.span, str) else self.span
            knn = self.knn or max(1, min(10 + 3 * overlap // 2 + 4 * span, len(windows) // 4))
            Kernel.for_cells(len(windows), knn, self.decay, None)
            n_listed = knn + max(20, knn // 4)
            check_memory(150 * len(windows) * n_listed, "The graph of windows", "Raise stride.")
            if self.distance in _GAUSSIAN:
                states: Any = Gaussian.of(features, span, is_fisher=self.distance == "fisher")
            else:
                states = Mahalanobis.of(features, span, self.rank * (self.distance != "euclidean"))
            del features
            length, recall = list_length(states, n_listed)
            phate.set_params(knn=knn).fit(nearest(states, states, n_listed, length, seed))
        self._describer, self._projection, self._states = describer, projection, states
        self._lengths, self._lists, self.recall_ = _lengths(recordings), (n_listed, length), recall
        self.window_, self.stride_, self.span_, self.knn_ = window, stride, span, knn
        self.phate_, self.embedding_, self.t_ = phate, phate.embedding_, phate.t_
        self.windows_ = windows
        self._set_features(recordings[0].matrix.column_names, recordings[0].matrix.shape[1])
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Map X, and return the map, of shape (windows, n_components)."""
        return self.fit(X).embedding_.copy()

    def transform(self, X: Any) -> np.ndarray:
        """Place the windows of other recordings, which `windows` lists."""
        with working(self.n_jobs, self.verbose):
            stretches, _ = cut(self._new_recordings(X), self.window_, self.stride_)
            features = _describe(self._describer, stretches, self.window_, self.stride_)
            states = self._states.alike(_project(features, self._projection), self.span_)
            seed = self.phate_._seed()
            return self.phate_.transform(nearest(states, self._states, *self._lists, seed))

    def windows(self, X: Any) -> pd.DataFrame:
        """As `windows_`, for other recordings."""
        return cut(self._new_recordings(X), self.window_, self.stride_)[1]

    def per_window(self, values: Any, X: Any = None) -> pd.Series:
        """One value a sample, as one a window: the mean of a quantity, or the commonest label.

        Integers are labels if they take at most 20 values. For several recordings, give a list or
        dict like X, or all their values end to end. Pass X if they are not those of the fit.
        """
        check_is_fitted(self)
        if X is None:
            return by_window(values, self.windows_, self._lengths)
        return by_window(values, self.windows(X), _lengths(as_recordings(X)))

    def distances(self) -> np.ndarray:
        """The squared distance between every two windows, which the map itself never needs."""
        check_is_fitted(self)
        n = len(self.windows_)
        check_memory(8 * n * n, f"The distances between {n:,} windows", "Use phate_.graph_.")
        with working(self.n_jobs, self.verbose):
            every = np.broadcast_to(np.arange(n, dtype=np.int32), (n, n))
            return measure(self._states, self._states, every)

    def _check_settings(self) -> None:
        check_integer("window", self.window, 2, also=[None])
        check_integer("stride", self.stride, also=[None])
        check_choice("distance", self.distance, ["mahalanobis", "euclidean", *_GAUSSIAN])
        check_integer("n_bins", self.n_bins, 2)
        check_integer("span", self.span, 0, also=["auto"])
        check_integer("rank", self.rank)
        check_integer("knn", self.knn, also=[None])

    def _window(self, recordings: list[Recording]) -> int:
        lengths, width = _lengths(recordings).values(), recordings[0].matrix.shape[1]
        least = width + 1 if self.distance in _GAUSSIAN else 2
        if self.window is None:
            if width > max(lengths):
                raise ValueError(
                    f"X has {max(lengths):,} samples of {width:,} channels. Samples go in rows: "
                    "transpose it, or else give window."
                )
            usual = max(sum(lengths) // 1000, min(32, sum(lengths) // 30), 2 * least - 2)
            # A stray short recording is named later, and does not shorten everyone's window.
            ordered = np.sort(list(lengths))
            typical = ordered[np.searchsorted(ordered.cumsum(), ordered.sum() / 10)]
            return int(max(least, min(usual, typical)))
        if self.window < least:
            raise ValueError(f"A covariance of {width} channels needs window={least} or more.")
        return int(self.window)

    def _new_recordings(self, X: Any) -> list[Recording]:
        return [replace(x, matrix=self._new_cells(x.matrix)) for x in as_recordings(X)]


def _lengths(recordings: list[Recording]) -> dict[Any, int]:
    return {recording.name: len(recording.times) for recording in recordings}


def _describe(
    describer: Histograms | Covariances, stretches: list[np.ndarray], window: int, stride: int
) -> list[np.ndarray]:
    n_windows = sum((len(values) - window) // stride + 1 for values in stretches)
    check_memory(
        40 * n_windows * describer.width, f"Describing {n_windows:,} windows", "Raise stride."
    )
    return [describer.describe(values, window, stride) for values in stretches]


def _projection(features: list[np.ndarray], seed: int) -> Projection | None:
    """The histograms of many channels are cut down to their principal components."""
    if features[0].shape[1] <= _MOST_FEATURES:
        return None
    return pca(Matrix(np.vstack(features)), _MOST_FEATURES, seed)


def _project(features: list[np.ndarray], projection: Projection | None) -> list[np.ndarray]:
    if projection is None:
        return features
    return [(own - projection.mean) @ projection.loadings for own in features]
