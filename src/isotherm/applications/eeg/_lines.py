"""Steady tones, from the mains or from equipment, which would raise a channel's threshold."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage, signal

from isotherm.applications.eeg._signal import Band

_FEWEST_SECONDS, _MOST_SECONDS = 5, 15
_SURROUNDINGS, _PROMINENCE, _LEAST_SHARE = 31, 10, 0.05
_NOTCH_WIDTH = 2  # Hz
_LONGEST = 1  # second


def find_lines(trace: np.ndarray, sampling_rate: float, band: Band) -> np.ndarray:
    """The frequencies of narrow peaks that most seconds share, and that add to the band's power."""
    size = fft.next_fast_len(round(sampling_rate), real=True)
    if (n := min(_MOST_SECONDS, 2 * len(trace) // size - 1)) < _FEWEST_SECONDS:
        return np.empty(0)
    seconds = sliding_window_view(trace, size)[np.linspace(0, len(trace) - size, n).astype(int)]
    seconds = (seconds - seconds.mean(axis=1, keepdims=True)) * np.hanning(size)
    power = np.median(np.abs(fft.rfft(seconds)) ** 2, axis=0)
    frequencies = fft.rfftfreq(size, 1 / sampling_rate)
    floor = ndimage.median_filter(power, _SURROUNDINGS)
    in_band = floor[(frequencies >= band[0]) & (frequencies <= band[1])].sum()
    peaks = signal.find_peaks(power, np.maximum(_PROMINENCE * floor, _LEAST_SHARE * in_band))[0]
    # A peak's neighbours place it between the steps of the grid.
    below, own, above = np.sqrt(power[peaks + np.array([[-1], [0], [1]])])
    found = frequencies[1] * (peaks + 2 * (above - below) / (below + 2 * own + above))
    return found[(found > 0.7 * band[0]) & (found < 1.25 * band[1])]


def without_lines(trace: np.ndarray, sampling_rate: float, lines: np.ndarray) -> np.ndarray:
    """Notch them out."""
    if not len(lines):
        return trace
    sections = [np.r_[signal.iirnotch(own, own / _NOTCH_WIDTH, sampling_rate)] for own in lines]
    # The tones are carried on past each end, so that the notches have settled when the data begins.
    n = min(len(trace), round(sampling_rate))
    phases = 2 * np.pi * np.arange(-n, n)[:, None] * lines / sampling_rate
    waves, taper = np.hstack([np.cos(phases), np.sin(phases)]), np.hanning(n // 2)

    def before(start: np.ndarray) -> np.ndarray:
        own = (start - start.mean()) * taper
        tones = waves @ np.linalg.lstsq(waves[n : n + len(own)] * taper[:, None], own)[0]
        return tones[:n] + start[0] - tones[n]

    padded = np.r_[before(trace[: n // 2]), trace, before(trace[::-1][: n // 2])[::-1]]
    return signal.sosfiltfilt(sections, padded, padlen=0)[n:-n]


def is_interference(
    raw: np.ndarray,
    notched: np.ndarray,
    filtered: np.ndarray,
    spans: np.ndarray,
    sampling_rate: float,
) -> np.ndarray:
    """For each event, whether it is too long for a burst, or is what a notch left of its tone.

    A notch rings when its tone changes in strength, but by less than that change.
    """
    flags = spans[:, 1] - spans[:, 0] > _LONGEST * sampling_rate
    reach = round(sampling_rate / _NOTCH_WIDTH)
    for event, (start, stop) in enumerate(spans if notched is not raw else ()):
        sides = slice(max(0, start - reach), start + 1), slice(stop - 1, stop + reach)
        before, after = (np.std(raw[own] - notched[own]) for own in sides)
        flags[event] |= abs(before - after) > np.std(filtered[start:stop])
    return flags
