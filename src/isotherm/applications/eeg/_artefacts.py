"""Stretches in which an oscillation is not to be believed, after Gliske et al. (2016)."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from scipy import fft

from isotherm.applications.eeg._rms import Energy
from isotherm.applications.eeg._signal import Band, band_pass
from isotherm.applications.eeg._spans import NOWHERE, outside, runs, union

REASONS = {
    "gap": "Beside flat, clipped or missing samples, an end or join, or a stretch marked bad",
    "widespread": "During an oscillation that most channels share",
    "transient": "During a step or pop, which has energy far above the band",
    "ringing": "The filter's answer to a spike or step: the signal itself has no spectral peak",
    "interference": "Over a second long, or left by the notch of a tone that changed in strength",
    "reference": "Brought in from other channels by the common average",
}
FEWEST_CHANNELS = 4
"""With fewer, what is widespread cannot be told from what is focal."""

_MARGIN, _FLAT = 0.1, 0.025  # seconds
_CONTEXT, _BRIEFEST = 0.05, 0.015
_MOST_NOISE = 4  # times the median contact's


def widened(spans: np.ndarray, sampling_rate: float) -> np.ndarray:
    """With a margin in which filters ring."""
    return spans + round(_MARGIN * sampling_rate) * np.array([-1, 1])


def mended(trace: np.ndarray, sampling_rate: float) -> tuple[np.ndarray, np.ndarray]:
    """The trace with lines drawn across missing samples, and where it was missing or flat."""
    gaps = runs(trace[1:] == trace[:-1])
    gaps = gaps[gaps[:, 1] - gaps[:, 0] >= _FLAT * sampling_rate]
    if not (is_known := np.isfinite(trace)).all():
        gaps, known = union(gaps, runs(~is_known)), np.flatnonzero(is_known)
        trace = np.where(is_known, trace, 0)
        if len(known):
            trace[~is_known] = np.interp(np.flatnonzero(~is_known), known, trace[known])
    return trace, widened(gaps, sampling_rate)


def transient_band(sampling_rate: float, band: Band) -> Band | None:
    """800 to 990 Hz, or higher if the band is. None if the sampling rate does not reach it."""
    low = max(800, 1.6 * band[1])
    return (low, low + 190) if low + 190 < sampling_rate / 2 else None


def transients(
    trace: np.ndarray, sampling_rate: float, band: Band, gaps: np.ndarray, core: slice
) -> np.ndarray:
    """Where the trace has bursts far above the band."""
    if (above := transient_band(sampling_rate, band)) is None:
        return NOWHERE
    energy = Energy(band_pass(trace, sampling_rate, above), sampling_rate, "robust")
    return widened(energy.bursts(outside(gaps, core), n_peaks=4).spans, sampling_rate)


def widespread(
    traces: Sequence[np.ndarray],
    sampling_rate: float,
    band: Band,
    method: str,
    gaps: np.ndarray,
    core: slice,
) -> np.ndarray:
    """Where the channels' average has bursts, of which the median channel holds at least half.

    The average alone would condemn the largest focal events, which show in it too.
    """
    if len(traces) < FEWEST_CHANNELS:
        return NOWHERE
    common = band_pass(average(traces), sampling_rate, band)
    spans = Energy(common, sampling_rate, method).bursts(outside(gaps, core)).spans

    def is_shared(start: int, stop: int) -> bool:
        margin = round(_MARGIN * sampling_rate)
        first, burst = max(0, start - margin), common[start:stop]
        # The filter is symmetric, so it can be applied once to the burst and not to each channel.
        probe = np.zeros(min(len(common), stop + margin) - first)
        probe[start - first : stop - first] = burst
        probe = band_pass(probe, sampling_rate, band)
        probe -= probe.mean()
        shares = [trace[first : first + len(probe)] @ probe for trace in traces]
        return bool(np.quantile(shares, 0.5, method="lower") > burst @ burst / 2)

    return widened(spans[np.array([is_shared(*span) for span in spans], bool)], sampling_rate)


def is_ringing(
    trace: np.ndarray, spans: np.ndarray, sampling_rate: float, band: Band, threshold: float
) -> np.ndarray:
    """For each event, whether the unfiltered spectrum only falls through the band.

    An oscillation makes a peak, twice as high as a trough below it, and higher than the trough by
    as much as the briefest burst at the threshold would add.
    """
    context = round(_CONTEXT * sampling_rate)
    least = threshold * _BRIEFEST * sampling_rate / np.sqrt(2)

    def has_peak(start: int, stop: int) -> bool:
        # Slopes, or slow waves would leak through the window and fill the trough.
        slopes = np.diff(trace[max(0, start - context) : stop + context].astype(float))
        size = fft.next_fast_len(2 * len(slopes), real=True)
        first, low, high = (np.array([band[0] / 2, *band]) * size / sampling_rate).astype(int) + 1
        heights = np.abs(fft.rfft(slopes * np.hanning(len(slopes)), size)[first:high])
        heights /= 2 * np.sin(np.pi * np.arange(first, high) / size)
        troughs = np.minimum.accumulate(heights)
        return bool((heights > troughs + np.maximum(troughs, least))[low - first :].any())

    return ~np.array([has_peak(*span) for span in spans.tolist()], bool)


def is_borrowed(referenced: np.ndarray, reference: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """For each event, whether the filtered reference is stronger than the contact itself."""
    parts = [slice(*span) for span in spans]
    own = [np.linalg.norm(referenced[part] + reference[part]) for part in parts]
    return np.less(own, [np.linalg.norm(reference[part]) for part in parts])


def without_noisy(traces: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Leave out loose contacts, whose noise an average would bring to every channel."""
    step = max(1, len(traces[0]) // 2000)
    noise = np.array([np.median(np.abs(own[1::step] - own[:-1:step])) for own in traces])
    return list(compress(traces, noise <= _MOST_NOISE * (np.median(noise) or np.inf)))


def average(traces: Sequence[np.ndarray]) -> np.ndarray:
    """The mean trace, without a copy of them all."""
    total = np.zeros(len(traces[0]))
    for trace in traces:
        total += trace
    return total / len(traces)
