"""Gains over the time of a run, however they were found."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.ndimage import median_filter

from isotherm.core import as_matrix, blocks, each, examples

_EVENTS_PER_RESET = 200


@dataclass(frozen=True, eq=False)
class Drift:
    """How the sensitivity of each channel changed during a run.

    Attributes
    ----------
    gains
        Times by channels. A measured count is the gain times the count without drift.
    time
        Each event's time, carried on past any reset of the clock.
    runs
        The rows between such resets.
    source
        What each channel's curve rests on: its own "cells", the "other channels", or "beads".
    trends
        Channels by clusters: the change in log signal over the run that is left after correction.
    disputed
        The channels whose clusters disagree about the trend, so that one gain does not fit all.
    """

    gains: pd.DataFrame
    time: np.ndarray
    runs: list[slice]
    source: pd.Series
    trends: pd.DataFrame | None = None
    disputed: tuple[Any, ...] = ()

    def __repr__(self) -> str:
        folds = self.fold_change
        return (
            f"The gain changes {folds.median():.2f}-fold in the median channel, and at most "
            f"{folds.max():.2f}-fold"
        )

    @property
    def fold_change(self) -> pd.Series:
        """Each channel's highest gain over its lowest."""
        return self.gains.max() / self.gains.min()

    def table(self) -> pd.DataFrame:
        """A row a channel."""
        table = pd.DataFrame({"fold_change": self.fold_change, "source": self.source})
        return table.assign(disputed=table.index.isin(self.disputed)).rename_axis("channel")

    def log_gains(self, time: Any = None) -> np.ndarray:
        """The logarithm of each channel's gain at these times, by default those of the events."""
        times = self.time if time is None else np.asarray(time)
        return interpolate(times, self.gains.index.to_numpy(), np.log(self.gains.to_numpy()))

    def at_level_of(self, other: Drift) -> Drift:
        """The same curves, at the mean level that other gains, from beads, have in each run."""
        gains = self.gains.copy()
        for run in self.runs:
            time = self.time[run]
            some = np.sort(time)[:: 1 + len(time) // 10_000]
            shift = (other.log_gains(some) - self.log_gains(some)).mean(axis=0)
            gains.loc[time.min() : time.max()] *= np.exp(shift)
        return replace(self, gains=gains)

    def correct(self, X: Any) -> Any:
        """The run's counts, divided by their gains. Names are kept."""
        matrix, channels = as_matrix(X), self.gains.columns
        if matrix.shape != (len(self.time), len(channels)):
            raise ValueError(
                f"The gains are for {len(self.time):,} events by {len(channels)} channels, not "
                f"for shape {matrix.shape}."
            )
        names = matrix.column_names
        is_named = names is not None and not isinstance(channels, pd.RangeIndex)
        if is_named and not channels.equals(names):
            raise ValueError(f"The gains are for {examples(channels)}, in that order.")
        counts, corrected = matrix.to_array(), np.empty(matrix.shape, matrix.dtype)
        knots, logs = self.gains.index.to_numpy(), np.log(self.gains.to_numpy(matrix.dtype))

        def divide(rows: slice) -> None:
            corrected[rows] = counts[rows] / np.exp(interpolate(self.time[rows], knots, logs))

        each(divide, blocks(len(counts), 2**13))
        return matrix.label(corrected)


def interpolate(time: np.ndarray, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Rows of `values`, linear between the knots and constant past the ends."""
    place = np.interp(time, knots, np.arange(len(knots)))
    before = place.astype(np.intp)
    steps = np.diff(values, axis=0, append=values[-1:])
    return values[before] + (place - before).astype(values.dtype)[:, None] * steps[before]


def unbroken_clock(time: Any, n_events: int) -> tuple[np.ndarray, list[slice]]:
    """Times that go on where the clock was reset, and the rows of each run between resets."""
    clock = np.array(time, float)
    if clock.shape != (n_events,) or not np.isfinite(clock).all():
        raise ValueError(f"time must hold a finite number for each of {n_events:,} events.")
    if not (span := np.ptp(clock)):
        raise ValueError(f"All events have the same time, {clock[0]:g}.")
    steady = median_filter(clock, 21, mode="mirror")  # a stray time is no reset
    starts = np.flatnonzero(np.diff(steady) < -np.ptp(steady) / 20) + 1
    if len(starts) * _EVENTS_PER_RESET > n_events:  # the rows are merely out of order
        starts = starts[:0]
    runs = [slice(*edges) for edges in pairwise([0, *starts, n_events])]
    for run in runs[1:]:
        clock[run] += clock[: run.start].max() - clock[run].min() + span / 100
    return clock, runs


def join_runs(curves: list[pd.DataFrame], clock: np.ndarray, runs: list[slice]) -> pd.DataFrame:
    """The runs' curves in a row, each held level to its ends so that none leaks into the next."""
    pieces = []
    for curve, run in zip(curves, runs, strict=True):
        ends = curve.iloc[[0, -1]].set_axis([clock[run].min(), clock[run].max()])
        pieces += [ends[:1], curve, ends[1:]]
    joined = pd.concat(pieces)
    return joined[~joined.index.duplicated()].rename_axis("time")


def raw_counts(X: Any) -> tuple[np.ndarray, pd.Index]:
    """Events by channels as an array, and the channels' names."""
    matrix = as_matrix(X)
    names = matrix.column_names
    return matrix.to_array(), pd.RangeIndex(matrix.shape[1]) if names is None else names
