"""Recordings, and the windows of time that they are cut into."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from isotherm.core import Matrix, align, as_labels, as_matrix, examples


@dataclass(frozen=True, eq=False)
class Recording:
    """Samples by channels, with the samples' times; their positions if none were given."""

    name: Any
    matrix: Matrix
    times: pd.Index

    @classmethod
    def of(cls, name: Any, X: Any, what: str) -> "Recording":
        """Check one recording. A flat array is one channel."""
        if isinstance(X, pd.Series):
            X = X.to_frame()
        elif isinstance(X, list | tuple | np.ndarray) and np.ndim(X) == 1:
            X = np.reshape(X, (-1, 1))
        matrix = as_matrix(X, what)
        times = matrix.row_names
        if times is None or times.dtype.kind not in "iufmM":
            times = pd.RangeIndex(matrix.shape[0])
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


def as_recordings(X: Any) -> list[Recording]:
    """One recording, or a list or dict of them, with their channels in one order."""
    if isinstance(X, list | tuple) and X and len(getattr(X[0], "shape", ())) == 2:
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
    stretches, tables = [], []
    for recording in recordings:
        (n, width), times = recording.matrix.shape, recording.times
        if not (runs := list(recording.runs(window))):
            advice = "Samples go in rows: transpose it." if width > n else "Lower window."
            raise ValueError(
                f"Recording {examples([recording.name])}, of {n:,} samples and {width:,} channels, "
                f"holds no unbroken window of {window:,} samples. {advice}"
            )
        values = recording.matrix.to_array("Pass fewer channels.")
        stretches += [values[run] for run in runs]
        starts = np.concatenate([np.arange(x.start, x.stop - window + 1, stride) for x in runs])
        ends = {"start_time": times[starts], "end_time": times[starts + window - 1]}
        names = {"recording": [recording.name] * len(starts)}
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
    offsets = np.cumsum([0, *lengths.values()])[pd.factorize(windows["recording"])[0]]
    starts, stops = (offsets + windows[end].to_numpy() for end in ("start", "stop"))

    def totals(numbers: np.ndarray) -> np.ndarray:
        running = np.append(0, np.cumsum(numbers, dtype=np.float64))
        return running[stops] - running[starts]

    if series.dtype.kind == "f":
        numbers = series.to_numpy(float, na_value=np.nan)
        counts = totals(is_known := np.isfinite(numbers))
        means = totals(np.where(is_known, numbers, 0)) / np.where(counts > 0, counts, np.nan)
        return pd.Series(means, name=series.name)
    labels = as_labels(series.array, n, None, "values", partial=True)
    codes = labels.codes + np.intp(1)
    commonest = [_commonest(codes[a:b]) - 1 for a, b in zip(starts, stops, strict=True)]
    return pd.Series(pd.Categorical.from_codes(commonest, dtype=labels.dtype), name=series.name)


def _commonest(codes: np.ndarray) -> int:
    """Of the codes above 0, if there are any."""
    known = codes[codes > 0]
    return int(known.min() + np.bincount(known - known.min()).argmax()) if len(known) else 0
