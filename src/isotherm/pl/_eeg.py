"""Plots of high-frequency oscillations."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from isotherm.applications import eeg
from isotherm.pl._style import MISSING, PALETTE, chart, name_rows, shorten

if TYPE_CHECKING:
    import pandas as pd


_KINDS = {
    "ripple": ("Ripples", PALETTE[0]),
    "fast_ripple": ("Fast ripples", PALETTE[5]),
    "artefact": ("Artefacts", MISSING),
}
_MOST_DOTS = 5000


def hfo_rates(found: eeg.Detections, n_channels: int = 30, *, ax: Axes | None = None) -> Axes:
    """Draw the rates of the busiest channels, in the montage's order."""
    table = _busiest(found, n_channels)
    ax, left = chart(ax, "Events a minute", "", len(table)), np.zeros(len(table))
    counts = (
        table["n_hfos"] - table["n_fast_ripples"],
        table["n_fast_ripples"],
        table["n_artefacts"],
    )
    for (label, color), own in zip(_KINDS.values(), counts, strict=True):
        rates = (own / table["minutes"].where(table["minutes"] > 0)).fillna(0).to_numpy()
        ax.barh(range(len(table)), rates, left=left, color=color, label=label)
        left = left + rates
    name_rows(ax, list(table.index))
    ax.set_xlim(0, 1.05 * left.max() or 1)
    ax.legend(frameon=False, ncols=3, loc="lower left", bbox_to_anchor=(0, 1), columnspacing=1)
    return ax


def hfo_timeline(found: eeg.Detections, n_channels: int = 30, *, ax: Axes | None = None) -> Axes:
    """Draw when the busiest channels have events: each one, or their rate if they are many."""
    names, duration = _busiest(found, n_channels).index, found.recording.duration
    unit, scale = ("h", 3600) if duration > 10800 else ("min", 60) if duration > 180 else ("s", 1)
    ax = chart(ax, f"Time ({unit})", "", len(names))
    events = found.events[found.events["channel"].isin(names)]
    times, rows = events["onset"].to_numpy() / scale, names.get_indexer(events["channel"])
    if len(events) <= _MOST_DOTS:
        for kind, (_, color) in reversed(_KINDS.items()):
            own = (events["trial_type"] == kind).to_numpy()
            ax.vlines(times[own], rows[own] - 0.35, rows[own] + 0.35, color, linewidth=1)
    else:
        own = events["artefact"].isna().to_numpy()
        edges = np.linspace(0, duration / scale, 121), np.arange(len(names) + 1) - 0.5
        rates = np.histogram2d(times[own], rows[own], edges)[0].T / (duration / 120 / 60)
        ax.figure.colorbar(
            ax.pcolormesh(*edges, rates, cmap="Blues", vmin=0), label="HFOs a minute"
        )
    name_rows(ax, list(names))
    ax.set_xlim(0, duration / scale)
    return ax


def hfo_event(found: eeg.Detections, event: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the event with this row label in `found.events`, as recorded and filtered."""
    own, rate = found.events.loc[event], found.recording.sampling_rate
    margin, band = round(0.4 * rate), found.settings["band"]
    start = max(0, own["sample"] - margin)
    stop = min(found.recording.n_samples, own["sample"] + own["n_samples"] + margin)
    trace = found.trace(own["channel"], start, stop)
    times, length = 1000 * (np.arange(start, stop) - own["sample"]) / rate, 1000 * own["duration"]
    is_shown = (times > -100) & (times < length + 100)
    filtered, trace = eeg.band_pass(trace, rate, band)[is_shown], trace[is_shown]
    gain = max(1, int(0.6 * np.ptp(trace) / np.ptp(filtered)))
    ax = chart(ax, "Time from onset (ms)", "")
    ax.axvspan(0, length, color=MISSING, alpha=0.4, linewidth=0)
    ax.plot(times[is_shown], trace - trace.min(), color="black", linewidth=0.8)
    drop = 1.15 * gain * filtered.max()
    color = PALETTE[5] if own["trial_type"] == "fast_ripple" else PALETTE[0]
    ax.plot(times[is_shown], gain * filtered - drop, color=color, linewidth=0.8)
    label = f"{band[0]:g}-{band[1]:g} Hz" + f"\nenlarged {gain}x" * (gain > 1)
    ax.set_yticks([np.median(trace) - trace.min(), -drop], ["Unfiltered", label])
    ax.margins(x=0)
    title = f"{shorten(own['channel'])} at {own['onset']:,.2f} s: {own['peak_frequency']:.0f} Hz"
    ax.set_title(f"{title}, RMS {own['peak_rms']:.3g}", parse_math=False)
    return ax


def hfo_features(found: eeg.Detections, *, ax: Axes | None = None) -> Axes:
    """Draw the peak frequency and duration of up to 5,000 events."""
    events = found.events.sample(min(len(found.events), _MOST_DOTS), random_state=0)
    ax, size = chart(ax, "Peak frequency (Hz)", "Duration (ms)"), 20 if len(events) < 500 else 5
    for kind, (_, color) in reversed(_KINDS.items()):
        own = events[events["trial_type"] == kind]
        ax.scatter(own["peak_frequency"], 1000 * own["duration"], size, color, linewidths=0)
    low, high = found.settings["band"]
    longest = events["duration"].max() if len(events) else 0.1
    ax.set(xlim=(low - 10, high + 10), ylim=(0, 1100 * longest))
    ax.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    return ax


def _busiest(found: eeg.Detections, n: int) -> pd.DataFrame:
    table = found.channels
    return table[table["rate"].fillna(-1).rank(method="first", ascending=False) <= n]
