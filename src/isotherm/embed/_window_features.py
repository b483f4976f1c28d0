"""What describes a window of time: its histograms, or its covariance."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from isotherm.core import blocks, compiled, imap

_TAIL = 0.001
_RIDGE = 1e-6
LONGEST_SPAN = 10


@dataclass(frozen=True, eq=False)
class Histograms:
    """Equal bins over each channel's range. The end bins take its extremes, such as spikes."""

    lows: np.ndarray
    ranges: np.ndarray
    n_bins: int

    @classmethod
    def of(cls, stretches: list[np.ndarray], n_bins: int) -> Histograms:
        """Bins that all the recordings share."""

        def limits(channel: int) -> tuple[float, float]:
            values = np.concatenate([x[:, channel] for x in stretches], dtype=np.float64)
            tail = int(_TAIL * len(values))
            values.partition([tail, -1 - tail])
            low, high = values[tail], values[-1 - tail]
            return (low, high - low) if high > low else (values.min(), np.ptp(values) or 1.0)

        lows, ranges = np.array(list(imap(limits, range(stretches[0].shape[1])))).T.copy()
        return cls(lows, ranges, n_bins)

    @property
    def width(self) -> int:
        """The features of a window."""
        return len(self.lows) * self.n_bins

    def describe(self, values: np.ndarray, window: int, stride: int) -> np.ndarray:
        """Each channel's share of a window in each bin, side by side."""
        counts = np.empty(((len(values) - window) // stride + 1, len(self.lows), self.n_bins))
        _count(values, self.lows, self.n_bins / self.ranges, window, stride, counts)
        return np.divide(counts, window, out=counts).reshape(len(counts), -1)


@dataclass(frozen=True, eq=False)
class Covariances:
    """Covariances of the channels, after mixing them so that the whole has the identity."""

    whitening: np.ndarray

    @classmethod
    def of(cls, stretches: list[np.ndarray]) -> Covariances:
        """Channels that are flat, or sums of others as after average referencing, drop out."""
        lengths = list(map(len, stretches))
        whole = np.average([np.atleast_2d(np.cov(x.T)) for x in stretches], 0, lengths)
        varies = np.any([np.ptp(x, axis=0) > 0 for x in stretches], axis=0)
        units = varies / np.sqrt(np.where(varies, whole.diagonal(), 1))
        values, axes = np.linalg.eigh(whole * units * units[:, None])
        real = values > 1e-10
        return cls(units[:, None] * axes[:, real] / np.sqrt(values[real]))

    @property
    def width(self) -> int:
        """The features of a window."""
        return self.whitening.shape[1] ** 2

    def describe(self, values: np.ndarray, window: int, stride: int) -> np.ndarray:
        """Each window's covariance, flattened. A faint ridge keeps a flat window's invertible."""
        views = sliding_window_view(values, window, axis=0)[::stride]

        def part(span: slice) -> np.ndarray:
            mixed = self.whitening.T @ (
                views[span] - views[span].mean(axis=2, keepdims=True, dtype=float)
            )
            return mixed @ mixed.mT / (window - 1) + _RIDGE * np.eye(mixed.shape[1])

        parts = imap(part, blocks(len(views), 2**19 // views[0].size))
        return np.concatenate(list(parts)).reshape(len(views), -1)


def local_means(features: np.ndarray, span: int) -> np.ndarray:
    """The mean of each window with the `span` on either side, as far as there are any."""
    sums, counts = _neighbor_sums(features, span)
    return (sums + features) / (counts + 1)


def best_span(features: list[np.ndarray], overlap: int) -> int:
    """The span over which other windows best predict a window with which they share no sample.

    `overlap` is the number of strides to the next such window.
    """
    apart = [own[::overlap][:2000] for own in features if len(own) > overlap]

    def error(span: int) -> float:
        return sum(np.sum((np.divide(*_neighbor_sums(own, span)) - own) ** 2) for own in apart)

    spans = range(1, -(-LONGEST_SPAN // overlap) + 1)
    return min(LONGEST_SPAN, overlap * min(spans, key=error))


def _neighbor_sums(features: np.ndarray, span: int) -> tuple[np.ndarray, np.ndarray]:
    """Added shift by shift, since running totals would make equal windows differ by rounding."""
    sums, counts = np.zeros(features.shape), np.zeros((len(features), 1))
    for shift in range(1, min(span, len(features) - 1) + 1):
        for to, source in ((np.s_[shift:], np.s_[:-shift]), (np.s_[:-shift], np.s_[shift:])):
            sums[to] += features[source]
            counts[to] += 1
    return sums, counts


@compiled
def _count(
    values: np.ndarray,
    lows: np.ndarray,
    factors: np.ndarray,
    window: int,
    stride: int,
    out: np.ndarray,
) -> None:
    """An overlapping window is updated from the last, so a sample is binned twice at most."""
    last = out.shape[2] - 1
    for number in range(len(out)):
        start = number * stride
        is_update = number > 0 and 2 * stride < window
        for channel in range(len(lows)):
            for slot in range(last + 1):
                out[number, channel, slot] = out[number - 1, channel, slot] if is_update else 0
        leaving = stride if is_update else 0
        entering = stride if is_update else window
        for first, count, change in (
            (start - stride, leaving, -1),
            (start + window - entering, entering, 1),
        ):
            for sample in range(first, first + count):
                for channel in range(len(lows)):
                    # The nudge keeps a value on an edge in one bin, whatever the channel's unit.
                    place = (values[sample, channel] - lows[channel]) * factors[channel] + 1e-9
                    out[number, channel, int(min(max(place, 0.0), last))] += change
