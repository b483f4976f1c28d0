"""A table of mixed types, as numbers on which trees can split."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from scipy import sparse

from isotherm.core import Matrix, as_matrix

ISO_DATE = r"\d{4}-\d\d"
_LOCAL_DATE = r"\d{1,2}[/.-]\d{1,2}[/.-](?:\d{4}|\d\d)(?: |$)"
_THOUSANDS = r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?"
_MOST_INDICATORS = 32
_DENSE_IS_CHEAP = 2**24  # entries
_HEADROOM = 2.0**40  # scikit-learn takes values within 1e-7 of each other as equal


@dataclass(frozen=True, eq=False)
class Columns:
    """How a table's variables become columns.

    A number, date or ordered category is one column; if it has gaps they hold its mean, and are
    marked in a second. Any other category has a column for each common level, and so have words
    among numbers, such as "?" or the chromosome "X". Text that never repeats, as names, is unused.

    Attributes
    ----------
    levels
        For each variable with text, its levels and its kind: "nominal", "ordered" or "mixed".
    gaps
        The variables that had missing values.
    sources
        The variable behind each column.
    means, shifts, scales
        By column. Shifts and scales keep float32 from merging different values.
    """

    levels: dict[int, tuple[pd.Index, str]]
    gaps: list[int]
    sources: np.ndarray
    means: np.ndarray
    shifts: np.ndarray
    scales: np.ndarray

    @classmethod
    def of(cls, table: pd.DataFrame | Matrix) -> tuple[Columns, Matrix]:
        """Learn the columns, and return them with the table's numbers."""
        levels, gaps, sources = {}, [], np.arange(table.shape[1])
        if isinstance(table, pd.DataFrame):
            found = (_levels(column) for _, column in table.items())
            levels = {at: known for at, known in enumerate(found) if known is not None}
            gaps = [at for at, (_, x) in enumerate(table.items()) if x.isna().any()]
            numbers, sources = _numbers(table, levels, gaps)
            table = _filled(numbers, numbers.mean().fillna(0).to_numpy())
        lows, highs = table.summary.lows, table.summary.highs
        shifts = np.clip(0, lows, highs)
        # Powers of two are exact, so no unit changes a comparison.
        scales = np.ldexp(_HEADROOM, -np.frexp(np.maximum(highs - lows, 1e-250))[1])
        return cls(levels, gaps, sources, table.summary.means, shifts, scales), table

    def numbers(self, table: pd.DataFrame | Matrix) -> Matrix:
        """The columns of new rows. A level that the fit did not have is like none of its levels."""
        if isinstance(table, Matrix):
            if not self.levels and not self.gaps:
                return table
            values = table.to_array().astype(np.float64, copy=False)
            table = pd.DataFrame(values, table.row_names, table.column_names)
        return _filled(_numbers(table, self.levels, self.gaps)[0], self.means)

    def scaled(self, block: Matrix) -> np.ndarray:
        """What the trees see of a block of `numbers`."""
        values = block.dense(np.float64, self.shifts) * self.scales
        return np.clip(values, -1e30, 1e30, out=values).astype(np.float32)

    def for_growing(self, numbers: Matrix) -> Any:
        """All of `scaled`; sparse if that is far smaller, whichever way the input was held."""
        n, width = numbers.shape
        size = max(1, 2**20 // width)
        if n * width <= max(_DENSE_IS_CHEAP, 4 * numbers.summary.n_nonzero.sum()):
            return numbers.fill(np.empty((n, width), np.float32), self.scaled, size=size)
        parts = numbers.map_blocks(partial(_sparse, self), size=size)
        return sparse.vstack(list(parts), format="csr")


def as_table(X: Any) -> pd.DataFrame | Matrix:
    """A DataFrame if it holds anything but plain numbers, and otherwise a checked `Matrix`."""
    if isinstance(X, pd.DataFrame) and X.size:
        X = X.infer_objects()
        if not all(map(types.is_numeric_dtype, X.dtypes)) or X.isna().any(axis=None):
            return X
    return as_matrix(X)


def _sparse(columns: Columns, block: Matrix) -> sparse.csr_array:
    return sparse.csr_array(columns.scaled(block))


def _levels(column: pd.Series) -> tuple[pd.Index, str] | None:
    """The words that repeat, the commonest first, and the variable's kind; None for numbers."""
    is_category = isinstance(column.dtype, pd.CategoricalDtype)
    if is_category and column.cat.ordered:
        return pd.Index(_spelled(pd.Series(column.cat.categories)), object), "ordered"
    if column.dtype.kind in "biufmM":
        return None
    numbers, words = _parsed(column := column.dropna()), _spelled(column)
    is_mixed = not is_category and numbers.nunique() > words[numbers.isna()].nunique()
    words = words[numbers.isna()] if is_mixed else words
    if not is_category and words.str.match(_LOCAL_DATE).mean() > 0.5 and words.nunique() > 2:
        raise ValueError(
            f"{column.name!r} holds dates such as {words.iloc[0]!r}, in which day and month cannot "
            "be told apart. Convert it with pandas.to_datetime."
        )
    counts = words.value_counts().sort_index()
    repeated = counts[counts > 1].sort_values(ascending=False, kind="stable").index
    return pd.Index(repeated, object), "mixed" if is_mixed else "nominal"


def _spelled(column: pd.Series) -> pd.Series:
    """One spelling for a level, whether it comes as text, an integer, a float or a truth value."""
    words = column.astype(object).astype(str).str.strip()
    return words.str.replace(r"^(-?\d+)\.0$", r"\1", regex=True).replace(
        {"True": "1", "False": "0"}
    )


def _parsed(column: pd.Series) -> pd.Series:
    """Numbers, and dates in seconds, from any type or from text. The rest is NaN."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "M":
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
    if column.dtype.kind == "m":
        return column.dt.total_seconds()
    if column.dtype.kind in "biuf":
        return pd.Series(column.to_numpy(np.float64, na_value=np.nan), column.index)
    words = _spelled(column).fillna("")
    words = words.mask(words.str.fullmatch(_THOUSANDS), words.str.replace(",", ""))
    numbers = pd.to_numeric(words, errors="coerce").astype(np.float64)
    if (is_date := words.str.match(ISO_DATE)).any():
        dates = pd.to_datetime(words.where(is_date), format="ISO8601", errors="coerce", utc=True)
        return numbers.mask(is_date, _parsed(dates).to_numpy())
    return numbers


def _numbers(
    table: pd.DataFrame, levels: dict[int, tuple[pd.Index, str]], gaps: list[int]
) -> tuple[pd.DataFrame, np.ndarray]:
    """The columns, still with their gaps and under their variables' names; and their sources."""
    parts = []
    for at, (name, column) in enumerate(table.items()):
        (known, kind), missing = levels.get(at, (pd.Index([]), "mixed")), column.isna().to_numpy()
        codes = np.where(missing, -1, known.get_indexer(_spelled(column)) if len(known) else -1)
        marked = 0 if kind == "ordered" else min(len(known), _MOST_INDICATORS)
        own = [codes == code for code in range(marked)]
        if kind == "mixed":
            own.append(_parsed(column).to_numpy())
            if np.isnan(own[-1]).all() and ((codes < 0) & ~missing).any():
                raise ValueError(f"{name!r} held numbers in the fit, but now holds none.")
        elif marked < len(known) or not marked:
            own.append(np.where(codes < 0, np.nan, codes))
        parts.append(np.column_stack(own + [missing] * (at in gaps)).astype(np.float64))
    sources = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
    return pd.DataFrame(np.hstack(parts), table.index, table.columns[sources]), sources


def _filled(numbers: pd.DataFrame, means: np.ndarray) -> Matrix:
    values = np.where(numbers.isna(), means, numbers)
    return as_matrix(values, names=(numbers.index, numbers.columns))
