"""Drift from the cells alone: within one kind of cell, a channel's mean should not follow time."""

import warnings
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from isotherm.applications.cytometry._drift import (
    Drift,
    interpolate,
    join_runs,
    raw_counts,
    unbroken_clock,
)
from isotherm.applications.cytometry._smooth import smooth_gains
from isotherm.core import (
    RandomState,
    as_labels,
    as_seed,
    check_integer,
    check_number,
    examples,
    group_means,
    imap,
    kmeans,
    members,
    nearest_center,
    positions_of,
    progress,
    squared_norms,
    working,
)
from isotherm.counts import is_linear_signal

FEWEST_CELLS = 2000
_FEWEST_BINS, _MOST_BINS, _CELLS_PER_BIN = 10, 200, 500
_SAMPLE = 20_000
_FEWEST_IN_CLUSTER = 100
_DIMMEST_MEAN = 1
_MOST_SPREAD = 3  # s.d. over mean, past which a few bright events make a cluster's mean
_COFACTOR = 5


def detrend(
    X: Any,
    time: Any,
    *,
    cells: Any = None,
    markers: Any = None,
    labels: Any = None,
    n_clusters: int = 20,
    max_iter: int = 10,
    tol: float = 0.002,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
) -> Drift:
    """Find each channel's drift without beads, even while the mix of cells changes.

    Cells are clustered on other channels than the one in question, so that the clusters cannot
    absorb its drift. Each gain has a geometric mean of about 1 over the run.

    Parameters
    ----------
    X
        Raw counts, events by mass channels.
    time
        When each event was acquired. Where the clock was reset, each run is fitted on its own.
    cells
        A mask of the events to learn from, such as all but the beads.
    markers
        The channels that tell cells apart, by default all. The others take their shared curve.
    labels
        Each event's kind of cell, to use in place of clusters.
    n_clusters
        How many kinds of cell to find.
    max_iter, tol
        Clusters and gains are found in turn, until the mean change in log gain is under `tol`.
    random_state, n_jobs
        The seed of the clusters, and the number of threads.

    Examples
    --------
    >>> import isotherm as iso
    >>> run = iso.datasets.mass_cytometry(4000, 12)
    >>> corrected = detrend(run, run.obs["time"]).correct(run)
    >>> bool(detrend(corrected, run.obs["time"]).fold_change.median() < 1.05)
    True
    """
    check_integer("n_clusters", n_clusters)
    check_integer("max_iter", max_iter)
    check_number("tol", tol)
    counts, channels = raw_counts(X)
    clock, runs = unbroken_clock(time, len(counts))
    used = np.arange(len(channels))
    if markers is not None:
        used = np.unique(positions_of(markers, channels, len(channels), "channel"))
    if labels is not None:
        labels = as_labels(labels, len(counts), None, "labels").codes
    elif len(used) < 3:
        raise ValueError(f"Telling cells apart takes 3 channels, and there are {len(used)}.")
    rows = np.arange(len(counts))
    if cells is not None:
        rows = np.unique(positions_of(np.asarray(cells), None, len(counts), "event"))
    rows_of_runs = np.split(rows, rows.searchsorted([run.start for run in runs[1:]]))
    _check_counts(counts, list(map(len, rows_of_runs)))

    curves, trends = [], []
    is_own, is_disputed = np.zeros((2, len(used)), bool)
    with working(n_jobs):
        for run, own in zip(runs, rows_of_runs, strict=True):
            if len(own) < FEWEST_CELLS:
                curves.append(pd.DataFrame(1.0, clock[run][:1], channels))
                continue
            fit = _Fit(counts, clock, own, used, labels, n_clusters, as_seed(random_state))
            shared, tallies = fit.converge(max_iter, tol)
            logs = np.repeat(shared[:, None], len(channels), axis=1)
            logs[:, used] = fit.logs
            curves.append(pd.DataFrame(np.exp(logs), fit.knots, channels))
            slopes, disputes = zip(*(tally.trends() for tally in tallies), strict=True)
            back = np.argsort(np.concatenate(fit.folds))
            trends.append(pd.concat(slopes).iloc[back].set_axis(channels[used]))
            is_own |= fit.is_measured
            is_disputed |= np.concatenate(disputes)[back]
    source = pd.Series("other channels", channels)
    source.iloc[used[is_own]] = "cells"
    if disputed := tuple(channels[used[is_disputed]]):
        warnings.warn(
            f"Kinds of cell disagree about the trend in {examples(disputed)}. More than the "
            "sensitivity changed there, so check the result.",
            stacklevel=2,
        )
    by_cluster = pd.concat(trends, axis=1, ignore_index=True)
    return Drift(join_runs(curves, clock, runs), clock, runs, source, by_cluster, disputed)


def _check_counts(counts: np.ndarray, sizes: list[int]) -> None:
    if max(sizes) < FEWEST_CELLS:
        where = f" in the longest of {len(sizes)} runs between resets of the clock"
        raise ValueError(
            f"Finding drift without beads takes {FEWEST_CELLS:,} cells, and there are "
            f"{max(sizes):,}{where * (len(sizes) > 1)}."
        )
    if not is_linear_signal(counts.max(axis=0, keepdims=True)):
        raise ValueError(
            f"The largest value is {counts.max():.3g}, so these look transformed. Drift is a "
            "factor on raw counts: give those, such as 5 * sinh(X)."
        )
    if short := [size for size in sizes if size < FEWEST_CELLS]:
        warnings.warn(
            f"The clock was reset, and {len(short)} of {len(sizes)} runs have under "
            f"{FEWEST_CELLS:,} cells. Their {sum(short):,} cells are left as they are.",
            stacklevel=3,
        )


class _Fit:
    """One run's cells in bins of time, and the log gains so far at the bins' `knots`."""

    def __init__(
        self,
        counts: np.ndarray,
        clock: np.ndarray,
        rows: np.ndarray,
        used: np.ndarray,
        labels: np.ndarray | None,
        n_clusters: int,
        seed: int,
    ) -> None:
        self.counts, self.clock, self.used, self.labels = counts, clock, used, labels
        rows = rows[np.argsort(clock[rows], kind="stable")]
        times = clock[rows]
        n_bins = np.clip(len(rows) // _CELLS_PER_BIN, _FEWEST_BINS, _MOST_BINS)
        # Events with one time share a bin.
        starts = np.unique(times.searchsorted(times[np.arange(n_bins) * len(rows) // n_bins]))
        if len(starts) < 3:
            raise ValueError("Nearly all cells have the same time, so no trend can be seen.")
        self.bins = [rows[start:stop] for start, stop in pairwise([*starts, len(rows)])]
        self.knots = np.array([clock[own].mean() for own in self.bins])
        self.sample = rows[:: -(-len(rows) // _SAMPLE)]
        self.logs = np.zeros((len(starts), len(used)), np.float32)
        self.is_measured = np.zeros(len(used), bool)
        n_folds = 1 if labels is not None else 3 if len(used) >= 9 else len(used)
        self.folds = [np.arange(first, len(used), n_folds) for first in range(n_folds)]
        self.kinds = [_Kinds(fold, n_clusters, seed) for fold in self.folds]

    def converge(self, max_iter: int, tol: float) -> tuple[np.ndarray, list[_Tally]]:
        """Update the gains until they settle. Gives the shared curve and the last tallies."""
        for _ in progress(range(max_iter), "Finding drift"):
            tallies = self._tally()
            found, precision = np.empty((2, *self.logs.shape))
            for fold, tally in zip(self.folds, tallies, strict=True):
                found[:, fold] = self.logs[:, fold] + np.log(tally.gains)
                precision[:, fold] = 1 + tally.sizes @ tally.weights
                self.is_measured[fold] = tally.weights.any(axis=0)
            if not (own := self.is_measured).any():
                raise ValueError(
                    f"No kind of cell has a mean of {_DIMMEST_MEAN} count in any channel, so "
                    "there is no signal to follow."
                )
            before = self.logs.copy()
            shared, self.logs[:, own] = smooth_gains(found[:, own], precision[:, own])
            self.logs[:, ~own] = shared[:, None]
            if np.abs(self.logs - before).mean() < tol:
                break
        return shared, tallies

    def _corrected(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These events' counts without the drift found so far, and their arcsinh."""
        counts = np.maximum(self.counts[rows].take(self.used, axis=1), 0, dtype=np.float32)
        counts *= np.exp(interpolate(self.clock[rows], self.knots, -self.logs))
        return counts, np.arcsinh(counts / _COFACTOR)

    def _tally(self) -> list[_Tally]:
        counts, scaled = self._corrected(self.sample)
        for kinds in self.kinds:
            labels = kinds.refit(scaled) if self.labels is None else self.labels[self.sample]
            kinds.set_caps(counts, labels, 0 if self.labels is None else self.labels.max() + 1)

        def add_up(rows: np.ndarray) -> list[tuple[np.ndarray, ...]]:
            counts, scaled = self._corrected(rows)
            return [
                kinds.sums(counts, kinds.of(scaled) if self.labels is None else self.labels[rows])
                for kinds in self.kinds
            ]

        by_fold = zip(*imap(add_up, self.bins), strict=True)
        return [_Tally.of(*map(np.array, zip(*bins, strict=True))) for bins in by_fold]


class _Kinds:
    """Clusters of cells, found without the channels of one `fold`."""

    def __init__(self, fold: np.ndarray, n_clusters: int, seed: int) -> None:
        self.fold, self.n_clusters, self.seed = fold, n_clusters, seed
        self.sample_labels: np.ndarray | None = None

    def _features(self, scaled: np.ndarray) -> np.ndarray:
        """At unit length, which removes most of a gain that channels share."""
        others = np.delete(scaled, self.fold, axis=1)
        return others / np.sqrt(squared_norms(others) + 1e-6)[:, None]

    def refit(self, scaled: np.ndarray) -> np.ndarray:
        """Label the sample, starting from its last labels."""
        features, labels, n_steps = self._features(scaled), self.sample_labels, 1
        if labels is None:
            labels, n_steps = kmeans(features, self.n_clusters, self.seed, outlying=0.3)[1], 8
        for _ in range(n_steps):
            self.centers = group_means(features, (np.cumsum(np.bincount(labels) > 0) - 1)[labels])
            labels = nearest_center(features, self.centers)[0]
        self.sample_labels = labels
        return labels

    def of(self, scaled: np.ndarray) -> np.ndarray:
        """The cluster of each event."""
        return nearest_center(self._features(scaled), self.centers)[0]

    def set_caps(self, counts: np.ndarray, labels: np.ndarray, n_labels: int) -> None:
        """Cap each cluster's counts at its 99.5th percentile, so that aggregates move no mean."""
        groups = members(labels, n_labels or len(self.centers))
        self.caps = np.zeros((len(groups), len(self.fold)), np.float32)
        for cap, rows in zip(self.caps, groups, strict=True):
            if len(rows):
                cap[:] = np.quantile(counts[np.ix_(rows, self.fold)], 0.995, axis=0)

    def sums(self, counts: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each cluster's size, and its sums of capped counts and of their squares."""
        capped = np.minimum(counts[:, self.fold], self.caps[labels])
        belongs = np.eye(len(self.caps), dtype=np.float32)[labels].T
        return np.bincount(labels, minlength=len(belongs)), belongs @ capped, belongs @ capped**2


@dataclass(frozen=True)
class _Tally:
    """Sums by bin, cluster and channel, fitted as size x the cluster's level x the bin's gain."""

    sizes: np.ndarray
    sums: np.ndarray
    weights: np.ndarray
    levels: np.ndarray
    gains: np.ndarray

    @classmethod
    def of(cls, sizes: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> _Tally:
        """Only sums are divided, so zeros do no harm. Levels take up any change in the mix."""
        totals = np.maximum(sizes.sum(axis=0), 1)[:, None]
        means = np.maximum(sums.sum(axis=0, dtype=float) / totals, 1e-9)
        variances = squares.sum(axis=0, dtype=float) / totals - means**2
        is_informative = (means >= _DIMMEST_MEAN) & (totals >= _FEWEST_IN_CLUSTER)
        is_informative &= variances < (_MOST_SPREAD * means) ** 2
        weights = is_informative * means**2 / np.maximum(variances, 0.01 * means**2)
        levels, precision = means, 1 + sizes @ weights
        for _ in range(20):
            gains = (1 + np.einsum("bcj,cj->bj", sums, weights / levels)) / precision
            levels = np.maximum(np.einsum("bcj,bj->cj", sums, 1 / gains) / totals, 1e-9)
        return cls(sizes, sums, weights, levels, gains)

    def trends(self) -> tuple[pd.DataFrame, np.ndarray]:
        """Each cluster's own slope over the run, and whether they differ clearly and by much."""
        place = np.linspace(0, 1, len(self.sizes))[:, None]
        place = place - (place * self.sizes).sum(axis=0) / np.maximum(self.sizes.sum(axis=0), 1)
        leverage = np.maximum((self.sizes * place**2).sum(axis=0), 1e-9)[:, None]
        relative = self.sums / self.levels / self.gains[:, None]
        slopes = np.einsum("bc,bcj->cj", place, relative) / leverage
        precision, n_informative = self.weights * leverage, (self.weights > 0).sum(axis=0)
        misfit = (precision * slopes**2).sum(axis=0)
        is_clear = chdtrc(np.maximum(n_informative - 1, 1), misfit) < 1e-5
        is_large = misfit - n_informative > 0.1**2 * precision.sum(axis=0)
        return pd.DataFrame(np.where(self.weights > 0, slopes, np.nan).T), is_clear & is_large
