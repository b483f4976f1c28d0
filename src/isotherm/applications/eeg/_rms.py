"""The detector of Staba, Wilson, Bragin, Fried and Engel (2002), on one filtered trace."""

from dataclasses import dataclass

import numpy as np

from isotherm.applications.eeg._signal import sliding_rms
from isotherm.applications.eeg._spans import NOWHERE, runs, union

_WINDOW, _SHORTEST, _CLOSEST = 0.003, 0.006, 0.010  # seconds
_PEAK_DEVIATIONS = 3
_MAD_TO_SD = 1.4826


@dataclass(frozen=True, eq=False)
class Bursts:
    """Where a trace oscillates, and the levels that its RMS and its peaks had to pass."""

    spans: np.ndarray
    threshold: float = np.inf
    peak_threshold: float = np.inf


class Energy:
    """A filtered trace with its sliding RMS."""

    def __init__(self, filtered: np.ndarray, sampling_rate: float) -> None:
        self.filtered, self.sampling_rate = filtered, sampling_rate
        self.rms = sliding_rms(filtered, max(1, round(_WINDOW * sampling_rate)))

    def bursts(
        self, baseline: list[slice], threshold: float = 5, n_peaks: int = 6, robust: bool = False
    ) -> Bursts:
        """Search the whole trace, with levels that come from the `baseline` alone."""
        if not baseline:
            return Bursts(NOWHERE)
        level = _level([self.rms[part] for part in baseline], threshold, robust)
        spans = runs(self.rms > level)
        spans = spans[spans[:, 1] - spans[:, 0] > _SHORTEST * self.sampling_rate]
        spans = union(spans, closer_than=_CLOSEST * self.sampling_rate)
        if not len(spans):
            return Bursts(NOWHERE)
        rectified = np.abs(self.filtered)
        height = _level([rectified[part] for part in baseline], _PEAK_DEVIATIONS, robust)
        return Bursts(spans[count_peaks(rectified, spans, height) >= n_peaks], level, height)


def count_peaks(rectified: np.ndarray, spans: np.ndarray, height: float) -> np.ndarray:
    """How many local maxima above that height each span holds."""
    high = np.flatnonzero(rectified[1:-1] > height) + 1
    peaks = high[(rectified[high] > rectified[high - 1]) & (rectified[high] >= rectified[high + 1])]
    return np.diff(np.searchsorted(peaks, spans))[:, 0]


def _level(parts: list[np.ndarray], deviations: float, robust: bool) -> float:
    if robust:
        values = np.concatenate(parts)
        middle = np.median(values)
        return float(middle + deviations * _MAD_TO_SD * np.median(np.abs(values - middle)))
    n = sum(map(len, parts))
    mean, square = sum(part.sum() for part in parts) / n, sum(part @ part for part in parts) / n
    return float(mean + deviations * np.sqrt(max(square - mean**2, 0)))
