"""33 numbers that describe an event."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import fft, special
from scipy.signal import hilbert

from isotherm.applications.eeg._rms import count_peaks
from isotherm.applications.eeg._signal import Band, check_band
from isotherm.core import blocks, examples

FAST = 250
"""Ripples lie below this frequency, and fast ripples above."""

_SERIES = {
    "amplitude": ("the rectified signal", "uV"),
    "envelope": ("the Hilbert envelope", "uV"),
    "line_length": ("the absolute slope", "uV/s"),
    "curvature": ("the absolute second derivative", "uV/s^2"),
    "teager": ("the absolute Teager-Kaiser energy", "uV^2/s^2"),
}
_MOMENTS = {
    "mean": "Mean",
    "sd": "Standard deviation",
    "skewness": "Skewness",
    "kurtosis": "Kurtosis",
}

FEATURES: dict[str, tuple[str, str]] = {
    "duration": ("The event's length", "s"),
    "n_peaks": ("Peaks of the rectified signal above their threshold", "1"),
    **{
        f"{name}_{moment}": (f"{word} of {text}", unit if moment in ("mean", "sd") else "1")
        for name, (text, unit) in _SERIES.items()
        for moment, word in _MOMENTS.items()
    },
    "peak_frequency": ("Where the spectrum peaks", "Hz"),
    "peak_power": ("The spectral density there", "uV^2/Hz"),
    "spectral_centroid": ("Mean of the normalised spectrum", "Hz"),
    "spectral_spread": ("Standard deviation of the normalised spectrum", "Hz"),
    "spectral_skewness": ("Skewness of the normalised spectrum", "1"),
    "spectral_kurtosis": ("Kurtosis of the normalised spectrum", "1"),
    **{f"frequency_{q}": (f"{q}% of the power lies below this", "Hz") for q in (25, 50, 75)},
    "spectral_entropy": ("Entropy of the normalised spectrum, as a share of the greatest", "1"),
    "fast_ripple_ratio": ("Power at 250 to 500 Hz over power at 80 to 250 Hz", "1"),
}
"""Each feature's meaning, and its unit for a signal in microvolts."""

_CONTEXT = 0.05  # seconds
_GRID = 2  # Hz
_VALUES_AT_ONCE = 2**16


def event_features(
    filtered: np.ndarray,
    spans: Any,
    sampling_rate: float,
    *,
    band: Band = (80, 500),
    peak_threshold: float = 0,
) -> pd.DataFrame:
    """The `FEATURES` of events in a band-passed trace, given each one's start and stop sample.

    Examples
    --------
    >>> wave = np.sin(2 * np.pi * 250 * np.arange(2000) / 2000)
    >>> event_features(wave, [(500, 700)], 2000)[["duration", "n_peaks", "peak_frequency"]]
       duration  n_peaks  peak_frequency
    0       0.1     50.0           250.0
    """
    check_band(band, sampling_rate)
    filtered, spans = np.asarray(filtered, float), np.asarray(spans, np.int64).reshape(-1, 2)
    starts, stops = spans.T
    if (is_odd := (starts < 0) | (stops > len(filtered)) | (stops - starts < 3)).any():
        raise ValueError(
            f"Events need 3 samples or more among the trace's {len(filtered):,}, unlike "
            f"{examples(spans[is_odd].tolist())}."
        )
    values = measure(filtered, spans, sampling_rate, band, peak_threshold)
    return pd.DataFrame(values, columns=list(FEATURES))


def measure(
    filtered: np.ndarray, spans: np.ndarray, rate: float, band: Band, peak_threshold: float
) -> np.ndarray:
    """`event_features` as an array. Events of similar length are padded, and done together."""
    values, lengths = np.empty((len(spans), len(FEATURES))), spans[:, 1] - spans[:, 0]
    if not len(spans):
        return values
    values[:, 0] = lengths / rate
    values[:, 1] = count_peaks(filtered, spans, peak_threshold)
    context = max(1, round(_CONTEXT * rate))
    widths = _power_of_two(lengths + 2 * context)
    for width in np.unique(widths):
        alike = np.flatnonzero(widths == width)
        for part in blocks(len(alike), _VALUES_AT_ONCE // width):
            rows = alike[part]
            at = spans[rows, :1] - context + np.arange(width)
            is_known = (at >= 0) & (at < np.minimum(spans[rows, 1:] + context, len(filtered)))
            padded = filtered.take(at, mode="clip") * is_known
            n, events = lengths[rows, None], padded[:, context : width - context]
            values[rows, 2:22] = _in_time(padded, n, context, rate)
            values[rows, 22:] = _in_frequency(events, n, rate, band)
    return values


def standardize(events: pd.DataFrame) -> pd.DataFrame:
    """One patient's features on a common scale, for geometry.

    Skewnesses go through the arctangent, and the rest become decibels. Each then has mean 0 and
    variance 1.
    """
    if missing := [name for name in FEATURES if name not in events]:
        raise ValueError(f"The events lack the features {examples(missing)}.")
    table = events[list(FEATURES)].astype(float)
    for name, values in table.items():
        floor = max(1e-6 * values.median(), np.finfo(float).tiny)
        is_signed = name.endswith("skewness")
        table[name] = np.arctan(values) if is_signed else 10 * np.log10(values.clip(floor))
    spreads = table.std(ddof=0)
    return (table - table.mean()) / spreads.where(spreads > 1e-9, np.inf)


def _power_of_two(n: Any) -> Any:
    return 2 ** np.ceil(np.log2(n)).astype(int)


def _moments(values: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """The mean, standard deviation, skewness and kurtosis of each row. Its weights sum to 1."""
    mean = np.vecdot(weights, values)
    centered = values - mean[:, None]
    sd = np.sqrt(np.vecdot(weights, centered**2))
    scores = centered / np.where(sd > 0, sd, 1)[:, None]
    squares = scores**2
    return [mean, sd, np.vecdot(weights * squares, scores), np.vecdot(weights * squares, squares)]


def _in_time(padded: np.ndarray, n: np.ndarray, context: int, rate: float) -> np.ndarray:
    longest = int(n.max())
    before, y, after = (padded[:, context + lag : context + lag + longest] for lag in (-1, 0, 1))
    series = [
        y,
        hilbert(padded)[:, context : context + longest],
        rate * (after - y),
        rate**2 * (after - 2 * y + before),
        rate**2 * (y**2 - before * after),
    ]
    weights = (np.arange(longest) < n) / n
    return np.column_stack([own for values in series for own in _moments(np.abs(values), weights)])


def _in_frequency(events: np.ndarray, n: np.ndarray, rate: float, band: Band) -> np.ndarray:
    steps, size = np.arange(events.shape[1]), _power_of_two(max(rate / _GRID, events.shape[1]))
    window = np.sin(np.pi * steps / n) ** 2 * (steps < n)
    power = np.abs(fft.rfft(events * window, size)) ** 2
    power *= 2 / rate / np.vecdot(window, window)[:, None]
    power += np.finfo(float).tiny
    grid = fft.rfftfreq(size, 1 / rate)
    slow, fast = (
        power @ ((low <= grid) & (grid < high)) for low, high in ((80, FAST), (FAST, 500))
    )
    is_passed = (band[0] <= grid) & (grid <= band[1])
    grid, power = grid[is_passed], power[:, is_passed]
    shares = power / power.sum(axis=1, keepdims=True)
    # Each bin's power is spread evenly across it, so a quantile lies part of the way through one.
    below = shares.cumsum(axis=1) - shares
    quartiles = [
        grid[0]
        + rate / size * (((q - below).clip(0, shares) / shares.clip(1e-300)).sum(axis=1) - 0.5)
        for q in (0.25, 0.5, 0.75)
    ]
    entropy = special.entr(shares).sum(axis=1) / np.log(len(grid))
    peaks = grid[power.argmax(axis=1)], power.max(axis=1)
    return np.column_stack([*peaks, *_moments(grid, shares), *quartiles, entropy, fast / slow])
