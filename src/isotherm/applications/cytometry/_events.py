"""A mass cytometer's FCS file, and corrected copies of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from isotherm.applications.cytometry._beads import DNA_MASSES, masses_of
from isotherm.core import examples, suggest
from isotherm.counts import MARKER, describe_channels
from isotherm.io import Refusal, copy_fcs, existing, open_fcs, output_file, reading


@dataclass(frozen=True, eq=False)
class Events:
    """The events of an FCS file.

    Attributes
    ----------
    counts
        Events by mass channels, as stored.
    time
        When each was acquired, in the file's unit.
    markers
        The channels of antibodies and DNA, as against beads, barcodes and background.
    names
        The marker that each mass channel carries.
    """

    path: Path
    counts: pd.DataFrame
    time: np.ndarray
    markers: list[str]
    names: pd.Series
    _file: Any
    _columns: np.ndarray

    def __repr__(self) -> str:
        return f"{len(self.counts):,} events in {self.counts.shape[1]} mass channels"

    def write(
        self, path: str | PathLike[str], counts: Any, *, drop: Any = None, overwrite: bool = False
    ) -> None:
        """Write the file with new counts, and every other byte as it was.

        `drop` is a mask of events to leave out.
        """
        if np.shape(counts) != self.counts.shape:
            raise ValueError(f"counts must have shape {self.counts.shape}, not {np.shape(counts)}.")
        if isinstance(counts, pd.DataFrame):
            counts = counts[self.counts.columns]
        events = self._file.events.copy()
        events[:, self._columns] = counts
        if drop is not None:
            events = events[~np.asarray(drop, bool)]
        if not len(events):
            raise ValueError(f"{self.path}: no event would be left.")
        with output_file(Path(path), overwrite) as scratch:
            copy_fcs(self.path, self._file, events, scratch)


def read_events(
    path: str | PathLike[str], *, time: str | None = None, channels: Sequence[str] = ()
) -> Events:
    """Read an FCS file for correction.

    Parameters
    ----------
    path
        A file of raw counts.
    time
        The channel of times, if it is not called Time, or "order" to go by the order of the rows.
    channels
        The channels to correct, by name or marker. By default those with a mass in their name.
    """
    source = existing(path)
    with reading(source, "an FCS file"):
        file = open_fcs(source)
        var = describe_channels(file.pnn_labels, file.pns_labels, [1] * file.channel_count)
        masses = masses_of(var["channel"])
        columns = np.unique([_column(var, name) for name in channels] or np.flatnonzero(masses))
        if not file.event_count:
            raise Refusal("it holds no events.")
        if time == "order":
            times = np.arange(file.event_count, dtype=float)
        elif time is None and not (var["feature_types"] == "Time").any():
            raise Refusal(
                "it has no Time channel. Name another with --time, or pass --time order if the "
                "rows are in the order of acquisition."
            )
        else:
            clock = _column(var, time) if time else np.argmax(var["feature_types"] == "Time")
            times, columns = file.events[:, clock].astype(float), columns[columns != clock]
        if not len(columns):
            raise Refusal(
                "no channel is named for a mass, as 'Nd142Di' is. It has "
                f"{examples(var['channel'])}. If it is from a mass cytometer, pass --channels."
            )
        if file.events.dtype.kind != "f":
            raise Refusal("it stores integers, which cannot hold corrected counts. Export floats.")
    var, masses = var.iloc[columns], masses[columns]
    names = pd.Index(var["channel"].tolist())
    if names.has_duplicates:
        raise ValueError(f"{source} repeats the channel {examples(names[names.duplicated()])}.")
    stored = file.events.take(columns, axis=1)
    stored = stored.astype(stored.dtype.newbyteorder("="), copy=False)
    is_marker = (var["feature_types"] == MARKER).to_numpy() | np.isin(masses, DNA_MASSES)
    counts, markers = pd.DataFrame(stored, columns=names, copy=False), names[is_marker].tolist()
    return Events(source, counts, times, markers, pd.Series(var.index, names), file, columns)


def _column(var: pd.DataFrame, name: str) -> int:
    known = [*var["channel"], *var.index]
    folded = [option.casefold() for option in known]
    if name.casefold() not in folded:
        raise Refusal(f"it has no channel {name!r}. {suggest(name, known)}")
    return folded.index(name.casefold()) % len(var)
