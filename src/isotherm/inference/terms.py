"""Columns of a linear model, from numbers and labels."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from isotherm.core import Matrix, align, examples, suggest

_NO_VALUE = re.compile(r"[?.*/_\u2013\u2014-]*|#.+[!?]|#N/A")
_UNKNOWN = re.compile(r"(?i)unknown|unk|missing|n[./]?a[.n]?|null|tbd")


def shared_names(names: pd.Index | None, *given: Any) -> pd.Index | None:
    """The rows' names; or else those of the first pandas object, to match the others to."""
    if names is not None:
        return names
    parts = [x for own in given for x in (own.values() if isinstance(own, Mapping) else [own])]
    for index in (x.index for x in parts if isinstance(x, pd.Series | pd.DataFrame)):
        if names is None or (names.equals(pd.RangeIndex(len(names))) and index.dtype.kind != "i"):
            names = index
    return names


def as_table(values: Any, n: int | None, names: pd.Index | None, what: str) -> pd.DataFrame:
    """Numbers or labels with no gaps, beside n rows with these names."""
    if isinstance(values, str):
        raise ValueError(f"{what} takes values, such as table[{values!r}], and not a name.")
    if not isinstance(values, pd.Series | pd.DataFrame | Mapping | pd.Categorical):
        values = np.asarray(values, None if hasattr(values, "dtype") else object)
    table = pd.DataFrame(values).infer_objects()
    if isinstance(values, pd.Series | pd.DataFrame | Mapping):
        table = table.iloc[align(table.index, names, what, "subject")]
    if n is not None and len(table) != n:
        raise ValueError(f"{what} has {len(table):,} rows, and must have {n:,}.")
    for name, column in table.items():
        if (is_missing := (column.isna() | column.isin([np.inf, -np.inf])).to_numpy()).any():
            rows = (table.index if names is None else names)[is_missing]
            subject = f"{name!r} in {what}" if isinstance(name, str) else what
            raise ValueError(f"{subject} is missing or infinite for {examples(rows)}.")
    return table


def as_numbers(values: Any, n: int, names: pd.Index | None, what: str) -> np.ndarray:
    """One number for each of n rows with these names."""
    table = as_table(values, n, names, what)
    if table.shape[1] != 1 or not pd.api.types.is_numeric_dtype(table.iloc[:, 0]):
        raise ValueError(f"{what} must be one column of numbers.")
    return table.to_numpy(float)[:, 0]


def as_times(values: pd.Series) -> np.ndarray:
    """Numbers as they are; dates, and spans of time, in days."""
    if pd.api.types.infer_dtype(values) in ("date", "datetime", "datetime64"):
        values = pd.to_datetime(values, utc=True) - pd.Timestamp(0, tz="UTC")
    if pd.api.types.is_timedelta64_dtype(values):
        values = values / pd.Timedelta(days=1)
    if not is_numeric(values):
        raise ValueError(
            f"Times must be numbers or dates, and not {examples(values.unique(), 3)}. Convert text "
            "with pandas.to_datetime."
        )
    return values.to_numpy(float)


def row_codes(table: pd.DataFrame | np.ndarray) -> np.ndarray:
    """A number from 0 for each different row."""
    table = pd.DataFrame(table).set_axis(range(table.shape[1]), axis=1)
    return table.groupby(list(table), observed=True).ngroup().to_numpy(np.intp)


def check_gaps(values: pd.Series, title: str) -> None:
    """Refuse labels that stand for no value, such as "?", or one "unknown"."""
    if is_numeric(values):
        return
    counts = values.astype(str).str.strip().value_counts()
    is_sign = "+" in counts.index
    for text, count in counts.items():
        is_gap = _NO_VALUE.fullmatch(text) and not (is_sign and text in "-\u2013")
        if is_gap or (count == 1 and _UNKNOWN.fullmatch(text)):
            cells = _cells(values, values.astype(str).str.strip() == text)
            raise ValueError(f"{title!r} has no value in {cells}. Fill it in, or drop the row.")


def check_labels(values: pd.Series, title: str) -> None:
    """Refuse gaps, and numbers that only a few cells of text turn into labels."""
    if is_numeric(values):
        return
    check_gaps(values, title)
    numbers = pd.to_numeric(values.astype(str).str.replace(",", "."), errors="coerce")
    if 0 < numbers.isna().mean() <= 0.5 and numbers.nunique() > 1:
        raise ValueError(
            f"{title!r} holds numbers, but also text: {_cells(values, numbers.isna())}. Correct "
            "that or, if all are labels, start each with a letter."
        )


def _cells(values: pd.Series, chosen: pd.Series) -> str:
    own = values[chosen.to_numpy()]
    return f"{examples(own.unique(), 3)} at {examples(own.index, 3)}"


def encode(table: pd.DataFrame, control: Any = None) -> pd.DataFrame:
    """Numbers as they are, dates in days, and labels as indicators of all levels but `control`."""
    columns: list[pd.Series] = []
    for name, values in table.items():
        title = name if isinstance(name, str) else "x"
        if pd.api.types.is_datetime64_any_dtype(values):
            values = (values - values.min()) / pd.Timedelta(days=1)
        check_labels(values, title)
        if is_numeric(values) and control is None:
            columns.append(pd.Series(values.to_numpy(float), name=title))
            continue
        labels = pd.Categorical(values).remove_unused_categories()
        levels = labels.categories
        if len(levels) > max(2, 0.8 * len(values)):
            raise ValueError(
                f"{title!r} holds labels, and nearly all differ: {examples(levels, 3)}. If they "
                "should be numbers, one of them is not."
            )
        first = 0 if control is None else position(control, levels, "control")
        columns += [
            pd.Series(labels.codes == code, name=f"{level} vs {levels[first]}", dtype=float)
            for code, level in enumerate(levels)
            if code != first
        ]
    return pd.concat(columns, axis=1) if columns else pd.DataFrame(index=range(len(table)))


def covariate_columns(
    covariates: Any, n: int, names: pd.Index | None, what: str = "covariates"
) -> np.ndarray:
    """Standardised columns, with none for the intercept."""
    if covariates is None:
        return np.zeros((n, 0))
    return standard(encode(as_table(covariates, n, names, what)).to_numpy(float))


def basis(columns: np.ndarray) -> np.ndarray:
    """Orthonormal columns with the same span, for columns of about unit variance or none."""
    axes, strengths, _ = np.linalg.svd(columns, full_matrices=False)
    return axes[:, strengths > 1e-7 * np.sqrt(len(columns))]


def position(value: Any, levels: pd.Index, what: str) -> int:
    """Levels also match as text, which is all that a command line has."""
    for place, level in enumerate(levels):
        spellings = [str(level), f"{level:g}"] if isinstance(level, float) else [str(level)]
        if level == value or str(value) in spellings:
            return place
    raise ValueError(f"{what}={value!r} is not a condition. {suggest(value, levels.tolist())}")


def is_numeric(values: Any) -> bool:
    """Whether these are quantities, and not labels."""
    kind = values.dtype if hasattr(values, "dtype") else np.asarray(values).dtype
    return pd.api.types.is_numeric_dtype(kind) and not pd.api.types.is_bool_dtype(kind)


def standard(values: np.ndarray) -> np.ndarray:
    """Each column with mean 0, and variance 1 unless it is constant."""
    spreads = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.inf)
    return (values - values.mean(axis=0)) / spreads


def with_intercept(columns: np.ndarray) -> np.ndarray:
    """A column of ones, and then these."""
    return np.column_stack([np.ones(len(columns)), columns])


def feature_names(matrix: Matrix) -> pd.Index:
    """Names, or else positions."""
    return pd.RangeIndex(matrix.shape[1]) if matrix.column_names is None else matrix.column_names


def row_names(matrix: Matrix) -> pd.Index:
    """Names, or else positions."""
    return pd.RangeIndex(matrix.shape[0]) if matrix.row_names is None else matrix.row_names
