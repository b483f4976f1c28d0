"""Recordings, and the windows of time that they are cut into."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from isotherm.core import Matrix, align, as_labels, as_matrix, examples
from isotherm.embed._columns import ISO_DATE

_MOST_LABELS = 20


@dataclass(frozen=True, eq=False)
class Recording:
    """Samples by channels, with the samples' times; their positions if none were given."""

    name: Any
    matrix: Matrix
    times: pd.Index

    @classmethod
    def of(cls, name: Any, X: Any, what: str) -> Recording:
        """Check one recording. A flat array is one channel."""
        if isinstance(X, pd.Series):
            X = X.to_frame()
        elif isinstance(X, list | tuple | np.ndarray) and np.ndim(X) == 1:
            X = np.reshape(X, (-1, 1))
        matrix = as_matrix(X, what)
        times = _times(matrix.row_names, matrix.shape[0])
        if not times.is_monotonic_increasing:
            raise ValueError(
                f"The times in the index of {what} go backwards or are missing. Sort it, or pass "
                "separate recordings as a list or dict."
            )
        return cls(name, matrix, times)

    def runs(self, window: int) -> Iterator[slice]:
        """The stretches that hold a window, between breaks in time that are longer than one."""
        steps = self.times[1:] - self.times[:-1]
        steps = np.asarray(steps.total_seconds() if steps.dtype.kind == "m" else steps, float)
        usual = steps[steps > 0]
        breaks = np.flatnonzero(steps > window * np.median(usual)) if len(usual) else usual
        for start, stop in pairwise([0, *(breaks + 1), len(self.times)]):
            if stop - start >= window:
                yield slice(start, stop)


def _times(index: pd.Index | None, n_samples: int) -> pd.Index:
    """Numbers and dates, also as periods or ISO text. Other names say nothing of time."""
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp()
    if index is not None and index.dtype.kind in "iufmM":
        return index
    if index is not None and re.match(ISO_DATE, str(index[0])):
        dates = pd.to_datetime(index.astype(str), format="ISO8601", errors="coerce", utc=True)
        if not dates.hasnans:
            return dates.tz_convert(pd.Timestamp(str(index[0])).tz)
    return pd.RangeIndex(n_samples)


def as_recordings(X: Any) -> list[Recording]:
    """One recording, or a list or dict of them, with their channels in one order."""
    shape: Any = getattr(X[0], "shape", ()) if isinstance(X, list | tuple) and X else ()
    # Flat arrays are recordings of one channel if they are long, and otherwise samples.
    if len(shape) == 2 or (len(shape) == 1 and shape[0] > len(X)):
        X = dict(enumerate(X))
    if not isinstance(X, Mapping):
        return [Recording.of(0, X, "X")]
    if not X:
        raise ValueError("X holds no recordings.")
    first, *rest = (Recording.of(name, own, f"recording {name!r}") for name, own in X.items())
    for number, other in enumerate(rest):
        what, width = f"recording {other.name!r}", other.matrix.shape[1]
        order = np.arange(width)[
            align(other.matrix.column_names, first.matrix.column_names, what, "channel")
        ]
        if not width == len(order) == first.matrix.shape[1]:
            raise ValueError(
                f"The first recording has {first.matrix.shape[1]} channels, but {what} {width}."
            )
        rest[number] = Recording(other.name, other.matrix.columns(order), other.times)
    return [first, *rest]


def cut(
    recordings: list[Recording], window: int, stride: int
) -> tuple[list[np.ndarray], pd.DataFrame]:
    """The values of each unbroken stretch, and a table of all their windows."""
    stretches: list[np.ndarray] = []
    tables = []
    for recording in recordings:
        (n, width), times = recording.matrix.shape, recording.times
        if not (runs := list(recording.runs(window))):
            advice = "Samples go in rows: transpose it." if width > n else "Lower window."
            raise ValueError(
                f"Recording {examples([recording.name])}, of {n:,} samples and {width:,} channels, "
                f"holds no unbroken window of {window:,} samples. {advice}"
            )
        values = recording.matrix.to_array("Pass fewer channels.")
        by_run = [np.arange(run.start, run.stop - window + 1, stride) for run in runs]
        numbers = np.repeat(len(stretches) + np.arange(len(runs)), list(map(len, by_run)))
        stretches += [values[run] for run in runs]
        starts = np.concatenate(by_run)
        ends = {"start_time": times[starts], "end_time": times[starts + window - 1]}
        names = {"recording": [recording.name] * len(starts), "stretch": numbers}
        tables.append(pd.DataFrame(names | {"start": starts, "stop": starts + window} | ends))
    return stretches, pd.concat(tables, ignore_index=True)


def by_window(values: Any, windows: pd.DataFrame, lengths: dict[Any, int]) -> pd.Series:
    """See `DIG.per_window`."""
    if isinstance(values, Mapping):
        if missing := [name for name in lengths if name not in values]:
            raise ValueError(f"There are no values for the recordings {examples(missing)}.")
        values = [values[name] for name in lengths]
    if isinstance(values, list | tuple) and len(values) == len(lengths) and np.ndim(values[0]):
        for own, (name, n) in zip(values, lengths.items(), strict=True):
            if len(own) != n:
                raise ValueError(f"Recording {name!r} has {n:,} samples, but {len(own):,} values.")
        values = pd.concat(map(pd.Series, values))
    if len(series := pd.Series(values)) != (n := sum(lengths.values())):
        raise ValueError(f"There are {len(series):,} values, for {n:,} samples.")
    edges = np.cumsum([0, *lengths.values()])
    if not all(
        _times(series.index[a:b], b - a).is_monotonic_increasing for a, b in pairwise(edges)
    ):
        raise ValueError(
            "The values' index is out of order. Give them in the order of the samples."
        )
    offsets = edges[pd.factorize(windows["recording"])[0]]
    starts, stops = (offsets + windows[end].to_numpy() for end in ("start", "stop"))

    def totals(numbers: np.ndarray) -> np.ndarray:
        running = np.append(0, np.cumsum(numbers, dtype=np.float64))
        return running[stops] - running[starts]

    if series.dtype.kind == "f" or (series.dtype.kind in "iu" and series.nunique() > _MOST_LABELS):
        numbers = series.to_numpy(float, na_value=np.nan)
        counts = totals(is_known := np.isfinite(numbers))
        means = totals(np.where(is_known, numbers, 0)) / np.where(counts > 0, counts, np.nan)
        return pd.Series(means, name=series.name)
    labels = as_labels(series.array, n, None, "values", partial=True)
    codes = labels.codes + np.intp(1)
    commonest = [_commonest(codes[a:b]) - 1 for a, b in zip(starts, stops, strict=True)]
    found = pd.Categorical.from_codes(commonest, dtype=labels.dtype).remove_unused_categories()
    return pd.Series(found, name=series.name)


def _commonest(codes: np.ndarray) -> int:
    """Of the codes above 0, if there are any."""
    known = codes[codes > 0]
    return int(known.min() + np.bincount(known - known.min()).argmax()) if len(known) else 0
