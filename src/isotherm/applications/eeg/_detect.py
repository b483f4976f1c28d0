"""Finding the events of a whole recording, an epoch at a time."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from isotherm.applications.eeg import _artefacts as artefacts
from isotherm.applications.eeg._channels import Derivation, derivations, locate
from isotherm.applications.eeg._features import FAST, FEATURES, measure
from isotherm.applications.eeg._lines import find_lines, is_interference, without_lines
from isotherm.applications.eeg._recording import Recording
from isotherm.applications.eeg._rms import WINDOWS, Energy
from isotherm.applications.eeg._signal import Band, band_pass, check_band
from isotherm.applications.eeg._spans import NOWHERE, outside, overlaps
from isotherm.core import check_choice, check_number, examples, imap, progress, working

_OVERLAP = 1  # second
_AMPLE_RATE, _AMPLE_DURATION = 2000, 60
_MEASURES = ["peak_rms", "threshold", *FEATURES]


@dataclass(frozen=True, eq=False, repr=False)
class Detections:
    """What `detect` found.

    Attributes
    ----------
    events
        A row an event, in order of time, with BIDS's columns and the `FEATURES`. Rejected events
        stay, with a reason in `artefact`; `hfos` holds the others.
    channels
        A row a channel: its `minutes` free of gaps and artefacts, `n_hfos`, `n_fast_ripples`,
        `n_artefacts`, and the `rate` of HFOs a minute.
    notes
        What was left out or could not be checked.
    """

    events: pd.DataFrame
    channels: pd.DataFrame
    notes: list[str]
    settings: dict[str, Any]
    recording: Recording

    @property
    def hfos(self) -> pd.DataFrame:
        """The events that are no artefacts."""
        return self.events[self.events["artefact"].isna()]

    def __repr__(self) -> str:
        n_hfos, n_fast, n_artefacts = self.channels[
            ["n_hfos", "n_fast_ripples", "n_artefacts"]
        ].sum()
        counts = f"HFOs: {n_hfos:,}, of which {n_fast:,} fast ripples. Artefacts: {n_artefacts:,}."
        return "\n".join([*self.notes, counts])

    def trace(self, channel: str, start: int, stop: int) -> np.ndarray:
        """These samples of one of the montage's channels, unfiltered."""
        channels = derivations(self.settings["montage"], self.recording.names, self.recording.types)
        own = channels[locate([channel], list(self.channels.index), "the montage")[0]]
        rate = self.recording.sampling_rate
        traces = [artefacts.mended(trace, rate)[0] for trace in self.recording.read(start, stop)]
        pool = own.pool or own.contacts[1:]
        return traces[own.contacts[0]] - (
            artefacts.average(artefacts.without_noisy([traces[i] for i in pool])) if pool else 0
        )


def detect(
    recording: Any,
    sampling_rate: float | None = None,
    *,
    montage: str = "recorded",
    band: Band = (80, 500),
    threshold: float = 5,
    method: str = "robust",
    notch: bool = True,
    reject: bool = True,
    epoch: float = 600,
    n_jobs: int | None = None,
    verbose: bool | int | None = None,
) -> Detections:
    """Find high-frequency oscillations, flag artefacts, and measure each event.

    Parameters
    ----------
    recording
        A `Recording`, or an array of channels by samples with its `sampling_rate` in Hz.
    montage
        "recorded"; "bipolar", between contacts such as LA1 and LA2; or "average", less the mean
        of the channels of the same type.
    band
        The pass band in Hz.
    threshold
        How many standard deviations above its usual level the RMS must rise.
    method
        "staba" is the published detector, with the mean and standard deviation of the RMS in 3 ms.
        Frequent events raise those, and so hide each other. "robust" takes the median and the
        scaled median deviation of the RMS in 10 ms.
    notch
        Find each channel's steady tones, such as the mains' harmonics, and remove them.
    reject
        Look for artefacts. Gaps are flagged in any case.
    epoch
        The seconds that share a threshold, and are in memory at once.

    References
    ----------
    Staba, Wilson, Bragin, Fried and Engel (2002). Gliske et al. (2016), "Universal automated high
    frequency oscillation detector for real-time, long term EEG".

    Examples
    --------
    >>> from isotherm.datasets import oscillations
    >>> signals, truth = oscillations(30, amplitude=12)
    >>> len(detect(signals, 2000).hfos) == len(truth)
    True
    """
    if not isinstance(recording, Recording):
        recording = Recording.from_array(recording, sampling_rate)  # type: ignore[arg-type]
    elif sampling_rate not in (None, recording.sampling_rate):
        raise ValueError(f"sampling_rate is {sampling_rate}, but this is a {recording!r}.")
    check_band(band, recording.sampling_rate)
    check_number("The width of the band", band[1] - band[0], 10)
    check_number("threshold", threshold, exclusive=True)
    check_choice("method", method, WINDOWS)
    check_choice("notch", notch, [True, False])
    check_number("epoch", epoch, 1)
    if recording.duration < 1:
        raise ValueError(f"A threshold needs a second of signal, but this is a {recording!r}.")
    channels = derivations(montage, recording.names, recording.types)
    search = _Search(
        (float(band[0]), float(band[1])), float(threshold), method, notch, bool(reject)
    )
    size = round(epoch * recording.sampling_rate)
    # A last epoch under a tenth of the others joins the one before.
    edges = [*range(0, max(1, recording.n_samples - size // 10 + 1), size), recording.n_samples]
    lines: set[int] = set()
    with working(n_jobs, verbose):
        places, values, n_valid = zip(
            *(
                _Epoch(recording, channels, search, lines, *span).search()
                for span in progress(list(pairwise(edges)), "Epochs")
            ),
            strict=True,
        )
    names, rate = [own.name for own in channels], recording.sampling_rate
    events = _event_table(np.vstack(places), np.vstack(values), names, rate)
    table = _channel_table(events, np.sum(n_valid, axis=0) / rate / 60)
    settings = {"montage": montage, **vars(search), "epoch": epoch, "sampling_rate": rate}
    return Detections(
        events, table, _notes(recording, channels, search, table, lines), settings, recording
    )


@dataclass(frozen=True)
class _Search:
    band: Band
    threshold: float
    method: str
    notch: bool
    reject: bool


class _Epoch:
    """A stretch of all contacts, with what the montage's channels share."""

    def __init__(
        self,
        recording: Recording,
        channels: list[Derivation],
        how: _Search,
        lines: set[int],
        start: int,
        stop: int,
    ) -> None:
        self.channels, self.how, self.rate = channels, how, recording.sampling_rate
        self.lines = lines
        overlap = round(_OVERLAP * self.rate)
        self.first = max(0, start - overlap)
        self.core = slice(start - self.first, stop - self.first)
        signals = recording.read(self.first, min(recording.n_samples, stop + overlap))
        self.traces, self.gaps = zip(
            *imap(lambda trace: artefacts.mended(trace, self.rate), list(signals)), strict=True
        )
        ends = [[0, 0], [recording.n_samples] * 2]
        marked = np.vstack([recording.bad_spans, ends]) - self.first
        self.marked = artefacts.widened(marked, self.rate)
        is_live = [bool(outside(gaps, self.core)) for gaps in self.gaps]
        self.averages, self.filtered_averages = {}, {}
        for pool in {own.pool for own in channels if own.pool}:
            live = [self.traces[i] for i in pool if is_live[i]] or [self.traces[pool[0]]]
            self.averages[pool] = artefacts.average(artefacts.without_noisy(live))
            self.filtered_averages[pool] = band_pass(
                self._notched(self.averages[pool]), self.rate, how.band
            )
        live = [trace for trace, own in zip(self.traces, is_live, strict=True) if own]
        self.widespread = (
            artefacts.widespread(live, self.rate, how.band, how.method, self.marked, self.core)
            if how.reject
            else NOWHERE
        )

    def search(self) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
        """Each event's channel, start, stop and reason; its measures; and the valid samples."""
        found = imap(self._search_channel, range(len(self.channels)))
        places, values, n_valid = zip(*found, strict=True)
        return np.vstack(places), np.vstack(values, dtype=np.float32), n_valid

    def _notched(self, trace: np.ndarray) -> np.ndarray:
        lines = find_lines(trace, self.rate, self.how.band) if self.how.notch else np.empty(0)
        self.lines.update(np.rint(lines).astype(int).tolist())
        return without_lines(trace, self.rate, lines)

    def _search_channel(self, index: int) -> tuple[np.ndarray, np.ndarray, int]:
        own, how, core, rate = self.channels[index], self.how, self.core, self.rate
        trace, *others = (self.traces[i] for i in own.contacts)
        if own.pool or others:
            trace = np.subtract(
                trace, others[0] if others else self.averages[own.pool], dtype=float
            )
        gaps = np.vstack([self.marked, *(self.gaps[i] for i in own.contacts)])
        if others:  # two contacts that are shorted
            gaps = np.vstack([gaps, artefacts.mended(trace, rate)[1]])
        suspect = {"gap": gaps, "widespread": self.widespread}
        if how.reject:
            suspect["transient"] = artefacts.transients(trace, rate, how.band, gaps, core)
        baseline = outside(np.vstack(list(suspect.values())), core)
        raw, trace = trace, self._notched(trace)
        energy = Energy(band_pass(trace, rate, how.band), rate, how.method)
        bursts = energy.bursts(baseline, how.threshold)
        spans = bursts.spans[overlaps(bursts.spans, np.array([[core.start, core.stop]]))]
        flags = {reason: overlaps(spans, where) for reason, where in suspect.items()}
        heights = np.array([energy.rms[start:stop].max() for start, stop in spans])
        features = measure(energy.filtered, spans, rate, how.band, bursts.peak_threshold)
        if how.reject:
            flags["interference"] = is_interference(raw, trace, energy.filtered, spans, rate)
            flags["ringing"] = artefacts.is_ringing(trace, spans, rate, how.band, bursts.threshold)
        if own.pool and how.reject:
            reference = self.filtered_averages[own.pool]
            flags["reference"] = artefacts.is_borrowed(energy.filtered, reference, spans)
        reasons = np.select(
            list(flags.values()), list(map(list(artefacts.REASONS).index, flags)), -1
        )
        return (
            np.column_stack([np.full(len(spans), index), spans + self.first, reasons]),
            np.column_stack([heights, np.full(len(spans), bursts.threshold), features]),
            sum(part.stop - part.start for part in baseline),
        )


def _event_table(
    places: np.ndarray, values: np.ndarray, names: list[str], rate: float
) -> pd.DataFrame:
    channel, start, stop, reason = places.T
    rows = np.lexsort((start, channel))
    # Both epochs see an event across their boundary.
    is_repeat = np.zeros(len(rows), bool)
    is_repeat[1:] = (np.diff(channel[rows]) == 0) & (start[rows[1:]] < stop[rows[:-1]])
    rows = rows[~is_repeat]
    rows = rows[np.argsort(start[rows], kind="stable")]
    channel, start, stop, reason = places[rows].T
    measures = pd.DataFrame(values[rows], columns=_MEASURES, copy=False).drop(columns="duration")
    kinds = np.where(reason >= 0, 2, measures["peak_frequency"] >= FAST)
    columns = {
        "onset": start / rate,
        "duration": (stop - start) / rate,
        "trial_type": pd.Categorical.from_codes(kinds, ["ripple", "fast_ripple", "artefact"]),
        "channel": pd.Categorical.from_codes(channel, names),
        "sample": start,
        "n_samples": stop - start,
        "artefact": pd.Categorical.from_codes(reason, list(artefacts.REASONS)),
    }
    return pd.DataFrame(columns).join(measures)


def _channel_table(events: pd.DataFrame, minutes: np.ndarray) -> pd.DataFrame:
    counts = np.zeros((len(minutes), 3), int)
    np.add.at(counts, (events["channel"].cat.codes, events["trial_type"].cat.codes), 1)
    ripples, fast, rejected = counts.T
    columns = {
        "minutes": minutes,
        "n_hfos": ripples + fast,
        "n_fast_ripples": fast,
        "n_artefacts": rejected,
        "rate": (ripples + fast) / np.where(minutes > 0, minutes, np.nan),
    }
    return pd.DataFrame(columns, events["channel"].cat.categories.rename("channel"))


def _notes(
    recording: Recording,
    channels: list[Derivation],
    how: _Search,
    table: pd.DataFrame,
    lines: set[int],
) -> list[str]:
    notes, rate = list(recording.notes), recording.sampling_rate
    used = {i for own in channels for i in own.contacts}
    if lone := [name for i, name in enumerate(recording.names) if i not in used]:
        notes.append(f"Left out for want of a neighbour: {examples(lone, 12)}.")
    if len(dead := table.index[table["minutes"] == 0]):
        notes.append(f"Flat, missing or bad throughout: {examples(dead, 12)}.")
    if lines:
        notes.append(f"Steady tones were removed at {examples(sorted(lines), 12)} Hz.")
    if rate < _AMPLE_RATE and rate < 4 * how.band[1]:
        notes.append(f"At {rate:g} Hz, oscillations near {how.band[1]:g} Hz are poorly sampled.")
    if how.reject and not artefacts.transient_band(rate, how.band):
        notes.append(f"At {rate:g} Hz, transients above the band cannot be sought.")
    if how.reject and len(recording.names) < artefacts.FEWEST_CHANNELS:
        notes.append("There are too few channels to look for widespread artefacts.")
    if recording.duration < _AMPLE_DURATION:
        notes.append(f"The thresholds rest on only {recording.duration:.3g} s of signal.")
    return notes
