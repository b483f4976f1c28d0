"""Filters, and the sliding root mean square."""

from functools import lru_cache

import numpy as np
from scipy import signal

from isotherm.core import check_number, compiled

Band = tuple[float, float]

_PADDING = 0.25  # seconds


def check_band(band: Band, sampling_rate: float) -> None:
    """Require two edges in order, below half the sampling rate."""
    if np.shape(band) != (2,):
        raise ValueError(f"band must be a lower and an upper edge in Hz, not {band!r}.")
    check_number("The band's lower edge", band[0], exclusive=True)
    check_number("The band's upper edge", band[1], band[0], exclusive=True)
    if sampling_rate <= 2 * band[1]:
        way_out = (
            f"Choose a band that ends below {sampling_rate / 2:g} Hz."
            if sampling_rate > 3 * band[0]
            else "This recording cannot show such oscillations."
        )
        raise ValueError(
            f"The sampling rate of {sampling_rate:g} Hz is too low for the band {band[0]:g} to "
            f"{band[1]:g} Hz, which needs over {2 * band[1]:g} Hz. {way_out}"
        )


def band_pass(trace: np.ndarray, sampling_rate: float, band: Band = (80, 500)) -> np.ndarray:
    """Filter one channel forward and back by a Butterworth filter of design order 4.

    Examples
    --------
    >>> wave = np.sin(2 * np.pi * 200 * np.arange(2000) / 2000)
    >>> np.allclose(band_pass(wave + 5, 2000)[500:-500], wave[500:-500])
    True
    """
    check_band(band, sampling_rate)
    trace = np.asarray(trace)
    if trace.ndim != 1 or len(trace) < 2:
        raise ValueError(f"trace must hold one channel's samples, not have shape {trace.shape}.")
    n = min(len(trace) - 1, int(_PADDING * sampling_rate) + 1)
    before, after = 2.0 * trace[0] - trace[n:0:-1], 2.0 * trace[-1] - trace[-2 : -n - 2 : -1]
    padded = np.concatenate([before, trace, after], dtype=np.float64)
    feedback, gain = _design(sampling_rate, *band)
    _resonate(padded, feedback, gain, 0, 1)
    _resonate(padded, feedback, gain, len(padded) - 1, -1)
    return padded[n:-n]


def sliding_rms(values: np.ndarray, width: int) -> np.ndarray:
    """The root mean square in a centred window, with zeros beyond the ends."""
    squares = np.empty(len(values))
    _mean_squares(values, width, squares)
    return np.sqrt(squares, out=squares)


@lru_cache
def _design(sampling_rate: float, low: float, high: float) -> tuple[np.ndarray, float]:
    zeros, poles, gain = signal.butter(4, (low, high), "bandpass", output="zpk", fs=sampling_rate)
    return signal.zpk2sos(zeros, poles, gain)[:, 4:].flatten(), float(gain)


@compiled
def _resonate(x: np.ndarray, feedback: np.ndarray, gain: float, at: int, step: int) -> None:
    """Four sections in place, each with zeros at 1 and -1.

    Spelled out, their states stay in registers, which is several times faster than `sosfilt`.
    """
    p1, p2, q1, q2 = feedback[0], feedback[1], feedback[2], feedback[3]
    r1, r2, s1, s2 = feedback[4], feedback[5], feedback[6], feedback[7]
    x1 = x2 = x[at]
    a1 = a2 = b1 = b2 = c1 = c2 = d1 = d2 = 0.0
    faint = 1e-100  # or a flat stretch would decay into subnormal numbers, which are slow
    for _ in range(len(x)):
        x0 = x[at]
        faint = -faint if at & 1 else faint
        a = x0 - x2 + faint - p2 * a2 - p1 * a1
        b = a - a2 - q2 * b2 - q1 * b1
        c = b - b2 - r2 * c2 - r1 * c1
        d = c - c2 - s2 * d2 - s1 * d1
        x[at] = gain * d
        x2, a2, b2, c2, d2 = x1, a1, b1, c1, d1
        x1, a1, b1, c1, d1 = x0, a, b, c, d
        at += step


@compiled
def _mean_squares(values: np.ndarray, width: int, out: np.ndarray) -> None:
    n, ahead, total = len(values), (width - 1) // 2, 0.0
    for i in range(n + ahead):
        entering = values[i] if i < n else 0.0
        leaving = values[i - width] if i >= width else 0.0
        total += entering * entering - leaving * leaving
        if i >= ahead:
            out[i - ahead] = max(total, 0.0) / width
