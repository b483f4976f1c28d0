"""The detector of Staba, Wilson, Bragin, Fried and Engel (2002), on one filtered trace."""

from dataclasses import dataclass

import numpy as np

from isotherm.applications.eeg._signal import sliding_rms
from isotherm.applications.eeg._spans import NOWHERE, runs, union

WINDOWS = {"robust": 0.010, "staba": 0.003}
"""Each method's seconds of RMS. In 3 ms, that of a slow ripple dips at every zero crossing."""

_SHORTEST, _CLOSEST = 0.006, 0.010  # seconds
_PEAK_DEVIATIONS = 3
_MAD_TO_SD = 1.4826
_PLENTY, _STRIDE = 2**17, 23  # a prime, so as not to fall in step with the mains


@dataclass(frozen=True, eq=False)
class Bursts:
    """Where a trace oscillates, and the levels that its RMS and its peaks had to pass."""

    spans: np.ndarray
    threshold: float = np.inf
    peak_threshold: float = np.inf


class Energy:
    """A filtered trace with its sliding RMS."""

    def __init__(self, filtered: np.ndarray, sampling_rate: float, method: str) -> None:
        self.filtered, self.sampling_rate, self.method = filtered, sampling_rate, method
        self.rms = sliding_rms(filtered, max(1, round(WINDOWS[method] * sampling_rate)))

    def bursts(self, baseline: list[slice], threshold: float = 5, n_peaks: int = 6) -> Bursts:
        """Search the whole trace, with levels that come from the `baseline` alone."""
        if not baseline:
            return Bursts(NOWHERE)
        robust = self.method == "robust"
        if robust and sum(part.stop - part.start for part in baseline) > _PLENTY:
            baseline = [slice(part.start, part.stop, _STRIDE) for part in baseline]
        level = _level([self.rms[part] for part in baseline], threshold, robust)
        spans = runs(self.rms > level)
        spans = spans[spans[:, 1] - spans[:, 0] > _SHORTEST * self.sampling_rate]
        spans = union(spans, closer_than=_CLOSEST * self.sampling_rate)
        if not len(spans):
            return Bursts(NOWHERE)
        rectified = [np.abs(self.filtered[part]) for part in baseline]
        height = _level(rectified, _PEAK_DEVIATIONS, robust)
        return Bursts(spans[count_peaks(self.filtered, spans, height) >= n_peaks], level, height)


def count_peaks(filtered: np.ndarray, spans: np.ndarray, height: float) -> np.ndarray:
    """How many local maxima of the rectified trace above that height each span holds."""
    lengths = spans[:, 1] - spans[:, 0]
    owners = np.repeat(np.arange(len(spans)), lengths)
    at = np.arange(len(owners)) + (spans[:, 1] - lengths.cumsum())[owners]
    before, own, after = (np.abs(filtered.take(at + lag, mode="clip")) for lag in (-1, 0, 1))
    is_peak = (own > height) & (own > before) & (own >= after)
    return np.bincount(owners[is_peak], minlength=len(spans))


def _level(parts: list[np.ndarray], deviations: float, robust: bool) -> float:
    if robust:
        values = np.concatenate(parts)
        middle = np.median(values)
        return float(middle + deviations * _MAD_TO_SD * np.median(np.abs(values - middle)))
    n = sum(map(len, parts))
    mean, square = sum(part.sum() for part in parts) / n, sum(part @ part for part in parts) / n
    return float(mean + deviations * np.sqrt(max(square - mean**2, 0)))
