"""Matching by name: genes that were asked for, and labels that belong to cells."""

from typing import Any

import numpy as np
import pandas as pd

from isotherm.core._checks import examples, suggest


def positions_of(wanted: Any, names: pd.Index | None, size: int, kind: str = "gene") -> np.ndarray:
    """Positions of items given as names, integer positions or a mask, in the order asked for."""
    items = np.atleast_1d(np.asarray(list(wanted) if isinstance(wanted, set) else wanted))
    if items.ndim != 1 or items.size == 0:
        raise ValueError(f"Give at least one {kind}, as a flat list.")
    if items.dtype == bool:
        if len(items) != size:
            raise ValueError(f"The mask has {len(items):,} entries, for {size:,} {kind}s.")
        order = align(wanted, names, f"the {kind} mask", kind)
        return positions_of(np.flatnonzero(items[order]), None, size, kind)
    if items.dtype.kind in "iu" and (names is None or names.dtype.kind not in "iu"):
        if len(outside := items[(items < 0) | (items >= size)]):
            raise ValueError(f"There are {size:,} {kind}s, so none at {examples(outside)}.")
        return items.astype(np.intp)
    if names is None:
        raise ValueError(f"The data has no {kind} names, so give positions, not {examples(items)}.")
    if len(missing := items[~pd.Index(items).isin(names)]):
        raise ValueError(f"No {kind} is named {examples(missing)}. {suggest(missing[0], names)}")
    if len(repeated := names[names.duplicated()].intersection(pd.Index(items))):
        raise ValueError(f"Several {kind}s are named {examples(repeated)}. Make the names unique.")
    return names.get_indexer_for(pd.Index(items))


def align(values: Any, names: pd.Index | None, what: str, kind: str = "cell") -> np.ndarray | slice:
    """The order that puts `values` beside `names`: by name if both have names, else as given.

    `values` may be an Index of names itself. pandas' default index is no set of names.
    """
    index = values.index if isinstance(values, pd.Series | pd.DataFrame) else values
    if names is None or not isinstance(index, pd.Index) or index.equals(names):
        return slice(None)
    if any(side.equals(pd.RangeIndex(len(side))) for side in (index, names)) and (
        index.dtype.kind != names.dtype.kind
    ):
        return slice(None)
    if len(missing := names.difference(index, sort=False)):
        raise ValueError(
            f"{len(missing):,} of {len(names):,} {kind}s are missing from {what}: "
            f"{examples(missing)}."
        )
    if not index.is_unique:
        repeated = examples(index[index.duplicated()].unique())
        raise ValueError(f"Cannot match {what} by name, as these {kind}s repeat: {repeated}.")
    return index.get_indexer(names)


def as_labels(
    labels: Any, n_cells: int, names: pd.Index | None, what: str, *, partial: bool = False
) -> pd.Categorical:
    """One label a cell, with no unused category and, unless `partial`, no missing value."""
    if isinstance(labels, pd.DataFrame) and labels.shape[1] == 1:
        labels = labels.iloc[:, 0]
    if isinstance(labels, pd.Series):
        labels = labels.iloc[align(labels, names, what)].array
    elif not isinstance(labels, pd.api.extensions.ExtensionArray | pd.Index):
        # Through object dtype, since NumPy would turn a missing value among text into "nan".
        labels = np.asarray(labels, dtype=object)
        labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    if labels.shape != (n_cells,):
        raise ValueError(
            f"{what} must hold one value for each of {n_cells:,} cells, not shape {labels.shape}."
        )
    categories = pd.Categorical(labels).remove_unused_categories()
    if (n_missing := int(categories.isna().sum())) and not partial:
        raise ValueError(
            f"{what} is missing for {n_missing:,} of {n_cells:,} cells. Label them or remove them."
        )
    return categories
