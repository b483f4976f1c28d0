"""Several tables on the same samples, matched by name."""

import heapq
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from isotherm.core import Matrix, align, as_columns, examples, suggest

_BY_POSITION = (
    "scikit-learn pairs rows by position, so give it y in the samples' order: y.loc[X.index], "
    "where X is the Views or the table."
)


class Views:
    """Tables whose rows scikit-learn's cross-validation can split together.

    Parameters
    ----------
    views
        A list or dict of arrays, DataFrames, sparse matrices or AnnData; a MuData; or a DataFrame
        whose columns' first level names the view. Rows are matched by name, or else by position. A
        sample lacks a view if its row is absent or all NaN.

    Attributes
    ----------
    samples
        The samples' names, or None. Results and any y without names are in this order: a MuData's
        `obs_names`; else that of the first view with every sample; else one that agrees with all
        the views, if there is one.

    Examples
    --------
    >>> rna = pd.DataFrame({"gene": [1, 2, 3]}, ["a", "b", "c"])
    >>> Views({"rna": rna, "protein": pd.DataFrame({"CD4": [5, 6]}, ["c", "a"])})
    Views of 3 samples: 'rna' (3 x 1), 'protein' (2 x 1)
    """

    def __init__(self, views: Any) -> None:
        self.is_listed = isinstance(views, list | tuple)
        read = {name: _read(view, f"view {name!r}") for name, view in _named(views).items()}
        self.samples, self.n_samples, places = _match(
            {name: own for name, (own, _) in read.items()},
            None if isinstance(views, pd.DataFrame) else getattr(views, "obs_names", None),
        )
        self.tables: dict[Any, Matrix] = {}
        self.rows: dict[Any, np.ndarray] = {}
        self.gaps: dict[Any, np.ndarray | None] = {}
        for name, (table, gaps) in read.items():
            self._add(name, table, gaps, np.argsort(places[name]), np.sort(places[name]))

    def _add(
        self, name: Any, table: Matrix, gaps: Any, order: np.ndarray, rows: np.ndarray
    ) -> None:
        """Keep the table's rows in this order, as these samples, without the empty ones."""
        if gaps is not None:
            is_seen = ~gaps[order].all(axis=1)
            order, rows, gaps = order[is_seen], rows[is_seen], gaps[order[is_seen]]
        is_whole = np.array_equal(order, np.arange(table.shape[0]))
        kept = table if is_whole else Matrix(table.values[order])
        self.tables[name], self.rows[name] = kept.named(None, table.column_names), rows
        self.gaps[name] = gaps if gaps is not None and gaps.any() else None

    def keep(self, name: Any, rows: np.ndarray) -> None:
        """Drop all but these rows of one table."""
        self._add(name, self.tables[name], self.gaps[name], rows, self.rows[name][rows])

    @classmethod
    def of(cls, views: Any) -> Views:
        """The views, checked once."""
        return views if isinstance(views, cls) else cls(views)

    @property
    def shape(self) -> tuple[int]:
        """The number of samples."""
        return (self.n_samples,)

    @property
    def index(self) -> pd.Index:
        """Names, or else positions."""
        return pd.RangeIndex(self.n_samples) if self.samples is None else self.samples

    def __len__(self) -> int:
        return self.n_samples

    def __getitem__(self, key: Any) -> Self:
        chosen = chosen_rows(key, self.n_samples)
        part = object.__new__(type(self))
        part.is_listed, part.n_samples = self.is_listed, len(chosen)
        part.samples = None if self.samples is None else self.samples[chosen]
        part.tables, part.rows, part.gaps = {}, {}, {}
        for name, table in self.tables.items():
            found = pd.Index(self.rows[name]).get_indexer_for(pd.Index(chosen))
            part._add(name, table, self.gaps[name], found[found >= 0], np.flatnonzero(found >= 0))
        return part

    def __repr__(self) -> str:
        sizes = (f"{k!r} ({t.shape[0]:,} x {t.shape[1]:,})" for k, t in self.tables.items())
        return f"Views of {self.n_samples:,} samples: {', '.join(sizes)}"

    def complete(self) -> list[Matrix]:
        """The tables, which must have every sample and every value."""
        way_out = "Leave them out, or fill them in with MosaicFactors."
        for name, rows in self.rows.items():
            if len(lacking := self.index.delete(rows)):
                raise ValueError(
                    f"{len(lacking):,} of {self.n_samples:,} samples are missing from view "
                    f"{name!r}: {examples(lacking)}. {way_out}"
                )
            if (gaps := self.gaps[name]) is not None:
                holed = examples(self.index[gaps.any(axis=1)])
                raise ValueError(f"View {name!r} has NaN for the samples {holed}. {way_out}")
        return list(self.tables.values())

    def label(self, values: np.ndarray, columns: Any) -> Any:
        """A row a sample, as a DataFrame if they have names."""
        return values if self.samples is None else pd.DataFrame(values, self.samples, columns)


def chosen_rows(key: Any, n: int) -> np.ndarray:
    """Positions for a slice, a mask or positions. scikit-learn adds an ellipsis."""
    return np.atleast_1d(np.arange(n)[key[0] if isinstance(key, tuple) else key])


def _named(views: Any) -> dict[Any, Any]:
    if isinstance(views, pd.DataFrame) and views.columns.nlevels == 2:
        views = {name: views[name] for name in views.columns.unique(0)}
    elif not isinstance(views, pd.DataFrame):
        views = getattr(views, "mod", views)
    if not isinstance(views, Mapping | list | tuple):
        raise ValueError(
            f"Give the views as a list, a dict or a MuData, and not one {type(views).__name__}."
        )
    named = dict(views if isinstance(views, Mapping) else enumerate(views))
    if not (named := {name: view for name, view in named.items() if view is not None}):
        raise ValueError("There are no views.")
    return named


def _read(view: Any, what: str) -> tuple[Matrix, np.ndarray | None]:
    """The table with zeros in its gaps, and where those are."""
    try:
        return as_columns(view, what), None
    except ValueError:
        if isinstance(getattr(view, "X", None), np.ndarray) and hasattr(view, "to_df"):
            view = view.to_df()
        if isinstance(view, pd.DataFrame | pd.Series) and view.isna().any(axis=None):
            return as_columns(view.fillna(0), what), pd.DataFrame(view).isna().to_numpy()
        if isinstance(view, np.ndarray) and view.dtype.kind == "f" and np.isnan(view).any():
            table = as_columns(np.where(np.isnan(view), 0, view), what)
            return table, np.isnan(view).reshape(table.shape)
        raise


def _match(
    tables: dict[Any, Matrix], order: pd.Index | None
) -> tuple[pd.Index | None, int, dict[Any, np.ndarray]]:
    """All the samples' names, their number, and the place of each table's rows among them."""
    names = {k: table.row_names for k, table in tables.items() if table.row_names is not None}
    real = {k: own for k, own in names.items() if not own.equals(pd.RangeIndex(len(own)))}
    if any(own.dtype.kind in "iu" for own in real.values()):
        real = names
    indexes, sizes = list(real.values()), {k: table.shape[0] for k, table in tables.items()}
    wanted = next(iter(indexes), None) if order is None else order
    if all(own.equals(wanted) for own in indexes) and len(set(sizes.values())) == 1:
        n = max(sizes.values())
        return next(iter((real or names).values()), None), n, {k: np.arange(n) for k in tables}
    if len(real) < len(tables):
        unnamed = examples([name for name in tables if name not in real])
        raise ValueError(
            f"The views have {examples(sizes.values())} rows, which do not line up, and these "
            f"have no row names to match them by: {unnamed}."
        )
    for name, own in real.items():
        if not own.is_unique:
            repeated = examples(own[own.duplicated()].unique())
            raise ValueError(f"Cannot match view {name!r} by name, as these repeat: {repeated}.")
    samples = indexes[0].append(indexes[1:]).unique()
    if order is not None and not (order.is_unique and samples.isin(order).all()):
        raise ValueError("The MuData's obs_names do not match its views'. Call its update().")
    samples = _merged(indexes, samples) if order is None else order
    return samples, len(samples), {k: samples.get_indexer_for(own) for k, own in real.items()}


def _merged(indexes: list[pd.Index], samples: pd.Index) -> pd.Index:
    """The samples in the order of a view that has them all, or else in one that suits each view."""
    for own in indexes:
        if len(own) == len(samples):
            return own
    sorter = TopologicalSorter[int](dict.fromkeys(range(len(samples)), ()))
    for own in indexes:
        for earlier, later in pairwise(samples.get_indexer_for(own).tolist()):
            sorter.add(later, earlier)
    try:
        sorter.prepare()
    except CycleError:
        return samples
    # Names settle what the views leave open, with "s9" before "s10".
    keys = [(len(name), name, place) for place, name in enumerate(map(str, samples))]
    ready: list[tuple[int, str, int]] = []
    order = []
    while sorter.is_active():
        for place in sorter.get_ready():
            heapq.heappush(ready, keys[place])
        order.append(heapq.heappop(ready)[-1])
        sorter.done(order[-1])
    return samples[order]


def outcome_beside(y: Any, samples: pd.Index | None) -> Any:
    """Y in the samples' order."""
    if not isinstance(y, pd.Series | pd.DataFrame):
        return y
    try:
        return y.iloc[align(y, samples, "y", "sample")]
    except ValueError as error:
        raise ValueError(f"{error} {_BY_POSITION}") from None


def check_outcome_order(y: Any, samples: pd.Index | None) -> None:
    """Refuse a named y in another order, which a pipeline's next step would take by position."""
    if isinstance(y, pd.Series | pd.DataFrame) and not outcome_beside(y, samples).index.equals(
        y.index
    ):
        raise ValueError(f"y is not in the order of the views' samples. {_BY_POSITION}")


class ViewEstimator(BaseEstimator):
    """Remembers the views and features of a fit, and matches new input to them by name."""

    def _remember(self, views: Views) -> None:
        self._names = {name: table.column_names for name, table in views.tables.items()}
        self.features_ = {
            name: pd.RangeIndex(table.shape[1]) if own is None else own
            for (name, own), table in zip(self._names.items(), views.tables.values(), strict=True)
        }

    def _new_views(self, X: Any) -> Views:
        """Some of the fitted views, with their features in the fitted order."""
        check_is_fitted(self)
        if isinstance(X, list | tuple):
            if len(X) != len(self.features_):
                raise ValueError(
                    f"The fit has {len(self.features_)} views, and the list has {len(X)}. Put None "
                    "for a view that is absent."
                )
            views = Views(dict(zip(self.features_, X, strict=True)))
            views.is_listed = True
        else:
            if isinstance(X, Mapping) and not hasattr(X, "obs_names"):
                # The fit's order of views, and not this dict's, settles the order of samples.
                X = {name: X[name] for name in self.features_ if name in X} | dict(X)
            views = Views.of(X)[:]
        for name, table in views.tables.items():
            if name not in self.features_:
                raise ValueError(f"The fit has no view {name!r}. {suggest(name, self.features_)}")
            found = align(table.column_names, self._names[name], f"view {name!r}", "feature")
            if len(order := np.arange(table.shape[1])[found]) != len(self.features_[name]):
                raise ValueError(
                    f"View {name!r} has {len(order):,} features, and had "
                    f"{len(self.features_[name]):,} in the fit."
                )
            views.tables[name], gaps = table.columns(order), views.gaps[name]
            views.gaps[name] = None if gaps is None else gaps[:, order]
        return views
