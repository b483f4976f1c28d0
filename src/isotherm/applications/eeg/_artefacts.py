"""Stretches in which an oscillation is not to be believed, after Gliske et al. (2016)."""

from collections.abc import Sequence

import numpy as np

from isotherm.applications.eeg._rms import Energy
from isotherm.applications.eeg._signal import Band, band_pass
from isotherm.applications.eeg._spans import NOWHERE, outside, overlaps, runs, union

REASONS = {
    "gap": "Beside flat, clipped or missing samples, a join, or a stretch that is marked bad",
    "widespread": "During an oscillation that most channels share",
    "transient": "During a step or pop, which has energy far above the band",
    "reference": "Brought in from other channels by the common average",
}
FEWEST_CHANNELS = 4
"""With fewer, what is widespread cannot be told from what is focal."""

_MARGIN, _FLAT = 0.1, 0.025  # seconds
_MOST_ROUNDS = 4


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
    energy = Energy(band_pass(trace, sampling_rate, above), sampling_rate)
    return widened(_all_bursts(energy, gaps, core, n_peaks=4), sampling_rate)


def widespread(
    traces: Sequence[np.ndarray], sampling_rate: float, band: Band, gaps: np.ndarray, core: slice
) -> np.ndarray:
    """Where the channels' average has bursts, of which the median channel holds at least half.

    The average alone would condemn the largest focal events, which show in it too.
    """
    if len(traces) < FEWEST_CHANNELS:
        return NOWHERE
    common = band_pass(average(traces), sampling_rate, band)
    spans = _all_bursts(Energy(common, sampling_rate), gaps, core, n_peaks=6)

    def is_shared(start: int, stop: int) -> bool:
        margin = round(_MARGIN * sampling_rate)
        first, burst = max(0, start - margin), common[start:stop]
        # The filter is symmetric, so it can be applied once to the burst and not to each channel.
        probe = np.zeros(min(len(common), stop + margin) - first)
        probe[start - first : stop - first] = burst
        probe = band_pass(probe, sampling_rate, band)
        probe -= probe.mean()
        shares = [trace[first : first + len(probe)] @ probe for trace in traces]
        return bool(np.median(shares) > burst @ burst / 2)

    return widened(spans[np.array([is_shared(*span) for span in spans], bool)], sampling_rate)


def is_borrowed(referenced: np.ndarray, reference: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """For each event, whether the filtered reference is stronger than the contact itself."""
    parts = [slice(*span) for span in spans]
    own = [np.linalg.norm(referenced[part] + reference[part]) for part in parts]
    return np.less(own, [np.linalg.norm(reference[part]) for part in parts])


def average(traces: Sequence[np.ndarray]) -> np.ndarray:
    """The mean trace, without a copy of them all."""
    total = np.zeros(len(traces[0]))
    for trace in traces:
        total += trace
    return total / len(traces)


def _all_bursts(energy: Energy, gaps: np.ndarray, core: slice, n_peaks: int) -> np.ndarray:
    """One large artefact raises the threshold over small ones, so look again without it."""
    found = NOWHERE
    for _ in range(_MOST_ROUNDS):
        baseline = outside(np.vstack([gaps, widened(found, energy.sampling_rate)]), core)
        spans = energy.bursts(baseline, n_peaks=n_peaks).spans
        if overlaps(spans, found).all():
            break
        found = union(found, spans)
    return found
