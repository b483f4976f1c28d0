"""Drift in a batch of cytometry files or images, and the corrected files."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from isotherm import pl
from isotherm.applications import cytometry
from isotherm.core import check_choice, examples, progress
from isotherm.io import existing, write_csv
from isotherm.pipeline._files import Writer, write_figure, write_files, write_summary
from isotherm.pl._style import shorten

_MOST_DRAWN = 6
_TABLES = ("beads.csv", "hot_pixels.csv")


def drift_inputs(inputs: Sequence[Path], output: Path) -> tuple[list[Path], bool]:
    """The files named or in the folders named, and whether they are images."""
    paths: list[Path] = []
    for path in map(existing, inputs):
        paths += _files_in(path) if path.is_dir() else [path]
    if not paths:
        raise ValueError("Give at least one FCS file, image or folder.")
    if any(output.resolve() in (x.resolve().parent, x.parent.resolve()) for x in paths):
        raise ValueError(f"{output} holds the raw files, which would be lost. Choose a new folder.")
    if len(kinds := {path.suffix.lower() in cytometry.SCAN_SUFFIXES for path in paths}) > 1:
        raise ValueError("Give either FCS files or images, not both.")
    return paths, kinds.pop()


def _files_in(folder: Path) -> list[Path]:
    """One kind only, since the instrument writes each region both to MCD and as text."""
    files = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    for endings in ([".fcs"], [".mcd"], [".tif", ".tiff"], [".txt"]):
        if found := [path for path in files if path.suffix.lower() in endings]:
            return found
    raise ValueError(f"{folder} holds no FCS, MCD, TIFF or text file.")


@dataclass(frozen=True, eq=False)
class _Run:
    """What is kept of an FCS file, whose counts are read again for writing."""

    path: Path
    names: pd.Series
    drift: cytometry.Drift
    beads: cytometry.Beads | None

    def bead_signal(self) -> pd.DataFrame | None:
        if self.beads is None:
            return None
        counts, time = self.beads.counts, self.drift.time[self.beads.mask]
        logs = self.drift.log_gains(time)[:, self.drift.gains.columns.get_indexer(counts.columns)]
        signal = {"before": counts.mean(axis=1), "after": (counts / np.exp(logs)).mean(axis=1)}
        return pd.DataFrame(signal).set_axis(pd.Index(time, name="time")).sort_index()


@dataclass(frozen=True, eq=False)
class EventDriftStudy:
    """The drift of FCS files, by name. They are held in memory one at a time."""

    runs: dict[str, _Run]
    read: Any
    notes: list[str]

    @classmethod
    def of(
        cls,
        paths: Sequence[Path],
        method: str = "auto",
        *,
        masses: Sequence[int] | None = None,
        baseline: Path | None = None,
        time: str | None = None,
        channels: Sequence[str] = (),
        random_state: int = 0,
    ) -> EventDriftStudy:
        """Gate every file's beads, and then find its drift; see `isotherm drift`."""
        check_choice("method", method, ["auto", "cells", "beads"])
        if method == "cells" and baseline is not None:
            raise ValueError("A baseline is for beads, so it does not go with --method cells.")
        _check_distinct([path.name for path in paths])
        # A lone file is read once. Several are read again at each pass, so that memory stays flat.
        kept = lru_cache(1 if len(paths) == 1 else 0)
        read = kept(partial(cytometry.read_events, time=time, channels=channels))
        needs_beads = method == "beads" or baseline is not None
        gates = [_gate(read(path), masses, needs_beads) for path in progress(paths, "Gating beads")]
        found = [beads for beads in gates if beads is not None]
        notes, aims, runs = [], None, {}
        if baseline is not None:
            found = [_gate(cytometry.read_events(baseline, time="order"), masses, True)]
        if method != "cells" and found:
            aims = cytometry.bead_baseline(found)
            levels = ", ".join(f"{count:.4g} at mass {mass}" for mass, count in aims.items())
            notes.append(f"Levels are set by the beads' baseline: {levels}.")
            if bare := [path.name for path, own in zip(paths, gates, strict=True) if own is None]:
                notes.append(f"Without beads, these keep their own level: {examples(bare)}.")
        elif len(paths) > 1:
            notes.append("Each file keeps its own level: only beads can link them.")
        for path, beads in progress(list(zip(paths, gates, strict=True)), "Files"):
            events = read(path)
            with _about(path.name, notes):
                drift = _drift(events, beads, aims, method, random_state)
            runs[path.name] = _Run(path, events.names, drift, beads)
        return cls(runs, read, notes)

    def bead_signals(self) -> dict[str, pd.DataFrame]:
        """For each file with beads, their mean count `before` and `after` correction, by time."""
        signals = {name: run.bead_signal() for name, run in self.runs.items()}
        return {name: table for name, table in signals.items() if table is not None}

    def summary(self) -> str:
        """The result in words."""
        lines = []
        for name, run in self.runs.items():
            drift, n_beads = run.drift, 0 if run.beads is None else len(run.beads.counts)
            source = "beads" if (drift.source == "beads").all() else "cells"
            lines.append(
                f"{name}: {len(drift.time):,} events, {n_beads:,} beads. {drift!r}, by the "
                f"{source}." + f" The clock starts {len(drift.runs)} times." * (len(drift.runs) > 1)
            )
        stretches = [
            table.groupby(np.arange(len(table)) * min(10, len(table) // 200) // len(table)).median()
            for table in self.bead_signals().values()
        ]
        if sum(map(len, stretches)) > 1:
            before, after = pd.concat(stretches).max() / pd.concat(stretches).min()
            lines.append(f"The beads ranged {before:.2f}-fold, and now range {after:.2f}-fold.")
        return "\n".join([*lines, *self.notes])

    def figure(self) -> Figure:
        """The gains of the files that drift most, and all the beads."""
        shown = _largest({name: run.drift.fold_change.median() for name, run in self.runs.items()})
        signals, n_columns = self.bead_signals(), min(2, len(shown))
        n_rows = -(-len(shown) // n_columns) + bool(signals)
        figure = Figure((5 + 4 * n_columns, 3.4 * n_rows), layout="constrained")
        grid = figure.add_gridspec(n_rows, n_columns)
        for place, name in enumerate(shown):
            run, ax = self.runs[name], figure.add_subplot(grid[place])
            pl.gains(run.drift, names=run.names, ax=ax).set_title(shorten(name), parse_math=False)
        if signals:
            pl.bead_signal(signals, ax=figure.add_subplot(grid[-1, :]))
        return figure

    def write(
        self, folder: Path, overwrite: bool = False, remove_beads: bool = False
    ) -> list[Path]:
        """Write the corrected files, the tables, the picture and the summary."""

        def correct(run: _Run, path: Path) -> None:
            events = self.read(run.path)
            drop = run.beads.near if remove_beads and run.beads else None
            events.write(path, run.drift.correct(events.counts), drop=drop)

        writers: dict[str, Writer] = {k: partial(correct, run) for k, run in self.runs.items()}
        tables = {
            "gains.csv": {name: run.drift.gains for name, run in self.runs.items()},
            "channels.csv": {
                name: run.drift.table().assign(marker=run.names) for name, run in self.runs.items()
            },
            "beads.csv": self.bead_signals(),
        }
        return write_files(writers | _reports(self, tables), folder, overwrite, owned=_TABLES)


def _gate(events: cytometry.Events, masses: Sequence[int] | None, is_needed: bool) -> Any:
    with _about(events.path.name, []):
        beads = cytometry.find_beads(events.counts, masses)
        if beads is None and (is_needed or masses):
            tried = " or ".join(map(str, [tuple(masses)] if masses else cytometry.BEAD_MASSES))
            raise ValueError(f"No beads were found at masses {tried}. --beads names others.")
    return beads


def _drift(
    events: cytometry.Events,
    beads: cytometry.Beads | None,
    aims: pd.Series | None,
    method: str,
    random_state: int,
) -> cytometry.Drift:
    by_beads = partial(cytometry.bead_drift, events.counts, events.time, beads, aims)
    cells = None if beads is None else ~beads.near
    has_few_cells = cells is not None and cells.sum() < cytometry.FEWEST_CELLS
    if method == "beads" or (method == "auto" and has_few_cells):
        return by_beads()
    drift = cytometry.detrend(
        events.counts,
        events.time,
        cells=cells,
        markers=events.markers or None,
        random_state=random_state,
    )
    return drift if aims is None or beads is None else drift.at_level_of(by_beads())


@dataclass(frozen=True, eq=False)
class ImageDriftStudy:
    """The faults of images, by name. They are held in memory one at a time."""

    scans: dict[str, cytometry.Scan]
    drifts: dict[str, cytometry.ImageDrift]
    notes: list[str]

    @classmethod
    def of(cls, paths: Sequence[Path], **settings: Any) -> ImageDriftStudy:
        """Examine every acquisition in these files, with the settings of `image_drift`."""
        scans = [scan for path in paths for scan in cytometry.list_scans(path)]
        _check_distinct([scan.name for scan in scans])
        notes: list[str] = []
        drifts = {}
        for scan in progress(scans, "Images"):
            image = scan.read()
            with _about(scan.name, notes):
                drifts[scan.name] = cytometry.image_drift(image, scan.channels, **settings)
        return cls({scan.name: scan for scan in scans}, drifts, notes)

    def summary(self) -> str:
        """The result in words."""
        return "\n".join([*(f"{name}: {own!r}." for name, own in self.drifts.items()), *self.notes])

    def figure(self) -> Figure:
        """A row for each image that changes most: its summed channels, and its gains."""
        spreads = {name: np.log(own.gains).std().median() for name, own in self.drifts.items()}
        shown = _largest(spreads, _MOST_DRAWN // 2)
        figure = Figure((14, 4.2 * len(shown)), layout="constrained")
        grid = figure.subplots(len(shown), 3, squeeze=False, width_ratios=[1, 1, 1.2])
        for name, (left, middle, right) in zip(shown, grid, strict=True):
            image, drift = self.scans[name].read(), self.drifts[name]
            high = np.quantile(image.sum(axis=0), 0.99)
            pl.ion_image(image, high, ax=left).set_title(shorten(name), size=10, parse_math=False)
            pl.ion_image(drift.correct(image), high, ax=middle).set_title("Corrected", size=10)
            pl.gains(drift, 3, ax=right)
        return figure

    def write(self, folder: Path, overwrite: bool = False) -> list[Path]:
        """Write the corrected images, the tables, the picture and the summary."""

        def correct(scan: cytometry.Scan, path: Path) -> None:
            scan.write(path, self.drifts[scan.name].correct(scan.read()))

        writers: dict[str, Writer] = {k: partial(correct, own) for k, own in self.scans.items()}
        tables: dict[str, dict[str, pd.DataFrame]] = {}
        for name, drift in self.drifts.items():
            hot = drift.hot_pixels.set_index("channel").rename(dict(enumerate(drift.gains)))
            parts = drift.gains.rename_axis("row"), drift.table(), hot
            for file, part in zip(("gains", "channels", "hot_pixels"), parts, strict=True):
                tables.setdefault(f"{file}.csv", {})[name] = part
        return write_files(writers | _reports(self, tables), folder, overwrite, owned=_TABLES)


def _reports(
    study: EventDriftStudy | ImageDriftStudy, tables: dict[str, dict[str, pd.DataFrame]]
) -> dict[str, Writer]:
    """Writers of the picture, the summary, and tables that have a part for each file."""
    writers: dict[str, Writer] = {
        name: partial(write_csv, pd.concat(parts, names=["file"]).reset_index())
        for name, parts in tables.items()
        if parts
    }
    return writers | {
        "picture.png": partial(write_figure, study.figure),
        "summary.txt": partial(write_summary, study.summary()),
    }


@contextmanager
def _about(name: str, notes: list[str]) -> Iterator[None]:
    """Errors name the file, and warnings become notes on it."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            yield
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    notes += [f"{name}: {own.message}" for own in caught or []]


def _check_distinct(names: list[str]) -> None:
    seen = Counter(name.casefold() for name in names)
    if repeated := sorted({name for name in names if seen[name.casefold()] > 1}):
        raise ValueError(f"Several inputs would be written as {examples(repeated)}. Rename them.")


def _largest(sizes: dict[str, float], n: int = _MOST_DRAWN) -> list[str]:
    """The names of the n largest, in their own order."""
    kept = pd.Series(sizes).nlargest(n)
    return [name for name in sizes if name in kept]
