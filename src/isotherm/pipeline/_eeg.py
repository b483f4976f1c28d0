"""A search for high-frequency oscillations, and its files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from isotherm import pl
from isotherm.applications import eeg
from isotherm.core import RandomState, check_integer, examples
from isotherm.io import write_csv
from isotherm.pipeline._files import write_figure, write_files, write_summary

_MOST_CHANNELS, _MOST_DRAWN, _MOST_ROWS = 6, 8, 30


@dataclass(frozen=True, eq=False)
class OscillationStudy:
    """What was `found`; the `dimensions` of groups of HFOs; and their `comparisons`."""

    found: eeg.Detections
    dimensions: pd.DataFrame
    comparisons: pd.DataFrame
    notes: list[str]

    @classmethod
    def of(
        cls,
        recording: eeg.Recording,
        *,
        states: pd.DataFrame | None = None,
        zone: Sequence[str] = (),
        min_events: int = 200,
        random_state: RandomState = 0,
        **options: Any,
    ) -> OscillationStudy:
        """Run `eeg.detect` with the `options`; group its HFOs by state, zone and channel."""
        check_integer("min_events", min_events, 30)
        inside = recording.touching(zone, options.get("montage", "recorded"))
        if states is not None and len(late := states[states["onset"] >= recording.duration]):
            raise ValueError(
                f"Periods begin at {examples(late['onset'])} s, but the recording lasts "
                f"{recording.duration:g} s. Give onsets in seconds from its start."
            )
        found, notes = eeg.detect(recording, **options), []
        if states is not None:
            events = found.events.copy(deep=False)
            events.insert(4, "state", eeg.states_of(events, states))
            found = replace(found, events=events)
        hfos = found.hfos
        groupings = {"state": hfos["state"]} if states is not None else {}
        if zone:
            channels = found.channels.assign(in_zone=found.channels.index.isin(inside))
            found = replace(found, channels=channels)
            groupings["zone"] = hfos["channel"].isin(inside).map({True: "inside", False: "outside"})
        busiest = found.channels["n_hfos"].nlargest(_MOST_CHANNELS).index
        paired = groupings | {"channel": hfos["channel"].where(hfos["channel"].isin(busiest))}
        shared: dict[str, Any] = {"min_events": min_events, "random_state": random_state}
        features = eeg.standardize(hfos)
        dimensions = {
            by: eeg.dimensions(features, groups, **shared).reset_index()
            for by, groups in {"all": None, **groupings, "channel": hfos["channel"]}.items()
        }
        pairs = {by: eeg.compare_groups(features, own, **shared) for by, own in paired.items()}
        if len(hfos) < min_events:
            notes.append(f"Dimensions and comparisons need {min_events:,} HFOs in a group.")
        elif sparse := [by for by, table in pairs.items() if table.empty]:
            notes.append(
                f"Not compared by {' or '.join(sparse)}: no two groups have {min_events:,} HFOs."
            )
        return cls(found, _stacked(dimensions), _stacked(pairs), notes)

    def summary(self) -> str:
        """The result in words."""
        found, rates = self.found, self.found.channels["rate"]
        recording, (low, high) = found.recording, found.settings["band"]
        lines = [
            f"Searched {recording.duration:,.6g} s at {recording.sampling_rate:g} Hz, from {low:g} "
            f"to {high:g} Hz. Channels: {len(rates):,}. Montage: {found.settings['montage']}.",
            repr(found),
        ]
        if len(top := rates[rates > 0].nlargest(5)):
            listed = ", ".join(f"{name} ({rate:.3g})" for name, rate in top.items())
            lines.append(f"Most HFOs a minute: {listed}.")
        if "in_zone" in found.channels:
            value = eeg.asymmetry(rates, rates.index[found.channels["in_zone"]])
            lines += [f"The zone's asymmetry of rates is {value:.2f}."] * bool(np.isfinite(value))
        for own in self.dimensions.query("by == 'all'").itertuples():
            lines.append(
                f"The features have about {own.dimension:.1f} dimensions, and {own.n_components} "
                "principal components hold 97% of their variance."
            )
        for own in self._leading(3).itertuples():
            lines.append(
                f"By {own.by}, {own.first} against {own.second}: the least possible error is "
                f"{own.lower:.2f} to {own.upper:.2f}, where guessing gives 0.50."
            )
        return "\n".join(lines + self.notes)

    def figure(self) -> Figure:
        """Rates, times, a typical event, the features, and how well groups can be told apart."""
        found, hfos = self.found, self.found.hfos
        height = 1.5 + 0.18 * min(len(found.channels), _MOST_ROWS)
        figure = Figure((13, height + 3.6), layout="constrained")
        above, below = figure.subfigures(2, squeeze=False, height_ratios=[height, 3.6])[:, 0]
        left, right = above.subplots(1, 2, width_ratios=[1, 2])
        pl.hfo_rates(found, _MOST_ROWS, ax=left)
        pl.hfo_timeline(found, _MOST_ROWS, ax=right)
        if len(found.channels) > _MOST_ROWS:
            right.set_title(f"The {_MOST_ROWS} busiest of {len(found.channels):,} channels")
        if hfos.empty:
            below.text(0.5, 0.5, "No HFOs were found", ha="center")
            return figure
        axes = below.subplots(1, 2 + (not self.comparisons.empty))
        typical = (hfos["peak_rms"] / hfos["threshold"]).sort_values().index[len(hfos) // 2]
        pl.hfo_event(found, typical, ax=axes[0])
        pl.hfo_features(found, ax=axes[1])
        if len(shown := self._leading(_MOST_DRAWN)):
            names = [f"{own.first} / {own.second}" for own in shown.itertuples()]
            pl.assays(shown.set_axis(names), ax=axes[2]).set_xlim(-0.01, 0.51)
        return figure

    def write(self, folder: Path, overwrite: bool = False) -> list[Path]:
        """Write the events, the tables, the picture and the summary."""
        writers: dict[str, Any] = {
            "events.tsv": partial(eeg.write_events, self.found),
            "events.json": lambda _: None,  # comes with the table
            "rates.csv": partial(write_csv, self.found.channels.reset_index()),
            "dimensions.csv": partial(write_csv, self.dimensions),
            "comparisons.csv": partial(write_csv, self.comparisons),
            "picture.png": partial(write_figure, self.figure),
            "summary.txt": partial(write_summary, self.summary()),
        }
        return write_files(writers, folder, overwrite)

    def _leading(self, n: int) -> pd.DataFrame:
        """The comparisons that were asked for, and then the channels that differ most."""
        table = self.comparisons
        return table.assign(last=table["by"] == "channel").sort_values(["last", "value"]).head(n)


def _stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    filled = {by: table for by, table in tables.items() if len(table)} or tables
    return pd.concat(filled, names=["by"]).reset_index("by").reset_index(drop=True)
