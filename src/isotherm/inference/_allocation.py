"""Dealing samples to batches, so that no batch stands for a condition."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import LinearConstraint, milp

from isotherm.core import RandomState, as_seed, check_integer, suggest
from isotherm.inference.terms import as_table, check_labels, is_numeric, row_codes, standard

_PASSES, _PARTNERS, _GOOD_ENOUGH = 5, 500, 1e-3


@dataclass(frozen=True, eq=False, repr=False)
class Allocation:
    """Each sample's `batch`, from 1; and the `balance`, with a row a batch.

    That holds its `size`, its count of each label and its mean of each quantity. `explained` is the
    share of each one's variance that lies between batches.
    """

    batch: pd.Series
    balance: pd.DataFrame
    explained: pd.Series

    def __repr__(self) -> str:
        return (
            f"{len(self.batch):,} samples in {len(self.balance):,} batches, which explain at most "
            f"{self.explained.max():.1%} of any variable ({self.explained.idxmax()}).\n"
            + self.balance.to_string(max_rows=12, max_cols=10, float_format="{:.3g}".format)
        )


def allocate(
    samples: Any, batches: Any, *, subject: str | None = None, random_state: RandomState = 0
) -> Allocation:
    """Deal samples to batches at random within strata, and then swap some to even out the rest.

    Parameters
    ----------
    samples
        A row a sample, with the labels and quantities to balance.
    batches
        How many, or a list of their capacities.
    subject
        A column whose rows stay in one batch, such as one person's visits.

    Examples
    --------
    >>> allocate(pd.DataFrame({"arm": [*"aaaabbbb"]}), 2).balance.to_numpy().tolist()
    [[4, 2, 2], [4, 2, 2]]
    """
    table, rng = (
        as_table(samples, None, None, "samples"),
        np.random.default_rng(as_seed(random_state)),
    )
    if subject is not None and subject not in table:
        raise ValueError(f"subject={subject!r} is no column. {suggest(subject, table.columns)}")
    units = np.arange(len(table)) if subject is None else row_codes(table[[subject]])
    table = table.drop(columns=[subject] * (subject is not None)).rename(columns=str)
    names = [k for k, own in table.items() if not is_numeric(own) and own.nunique() == len(own)]
    labels = [k for k, own in table.items() if not is_numeric(own) and k not in names]
    for name in labels:
        check_labels(table[name], name)
    columns = pd.get_dummies(table.drop(columns=names), columns=labels, prefix_sep=": ", dtype=int)
    if columns.empty:
        raise ValueError("samples has no label or quantity to balance.")
    for size in np.atleast_1d(batches).tolist():
        check_integer("batches", size)
    rooms = np.asarray(batches, float) if np.ndim(batches) else np.full(batches, float(len(table)))
    sizes, scores = np.bincount(units), standard(columns.to_numpy(float))
    if len(rooms) > len(sizes):
        raise ValueError(f"There are {len(rooms)} batches, but only {len(sizes)} subjects to deal.")
    strata = row_codes(table[labels]) if labels else 0 * units
    strata = strata[np.unique(units, return_index=True)[1]]
    homes = _deal(np.lexsort((rng.random(len(sizes)), strata, -sizes)), sizes, rooms)
    _even_out(homes, sizes, pd.DataFrame(scores).groupby(units).sum().to_numpy(), rng)
    batch = rng.permutation(len(rooms))[homes] if not np.ptp(rooms) else homes
    batch = batch[units] + 1
    balance = columns.groupby(batch).agg({k: "mean" if k in table else "sum" for k in columns})
    balance.insert(0, "size", np.bincount(batch)[balance.index], allow_duplicates=True)
    explained = pd.DataFrame(scores, columns=columns.columns).groupby(batch).transform("mean") ** 2
    return Allocation(
        pd.Series(batch, table.index, name="batch"), balance.rename_axis("batch"), explained.mean()
    )


def _deal(
    order: np.ndarray, sizes: np.ndarray, rooms: np.ndarray, quotas: np.ndarray | None = None
) -> np.ndarray:
    """Each to the batch that is least full; within `quotas` if that alone leaves one out."""
    homes, loads = np.empty(len(sizes), int), np.zeros(len(rooms))
    for unit in order:
        fits = loads + sizes[unit] <= rooms if quotas is None else quotas[sizes[unit]] > 0
        if not fits.any():
            return _deal(order, sizes, rooms, _quotas(sizes, rooms))
        homes[unit] = np.where(fits, (loads + sizes[unit] / 2) / rooms, np.inf).argmin()
        loads[homes[unit]] += sizes[unit]
        if quotas is not None:
            quotas[sizes[unit], homes[unit]] -= 1
    return homes


def _quotas(sizes: np.ndarray, rooms: np.ndarray) -> np.ndarray:
    """How many subjects of each size each batch takes, so that all fit."""
    kinds, counts = np.unique(sizes, return_counts=True)
    constraints = [
        LinearConstraint(np.kron(np.eye(len(kinds)), np.ones(len(rooms))), counts, counts),
        LinearConstraint(np.kron(kinds, np.eye(len(rooms))), ub=rooms),
    ]
    found = milp(np.zeros(len(kinds) * len(rooms)), integrality=1, constraints=constraints)
    if not found.success:
        raise ValueError(
            f"The {sizes.sum():,} samples do not fit in these batches, of {rooms.sum():,.0f} "
            "places in all, with each subject's together. Add room."
        )
    quotas = np.zeros((kinds.max() + 1, len(rooms)), int)
    quotas[kinds] = found.x.round().reshape(len(kinds), -1)
    return quotas


def _even_out(
    homes: np.ndarray, sizes: np.ndarray, scores: np.ndarray, rng: np.random.Generator
) -> None:
    """Swap subjects of one size while that lowers the variance between batches."""
    loads, sums = np.bincount(homes, sizes).clip(1), np.zeros((homes.max() + 1, scores.shape[1]))
    np.add.at(sums, homes, scores)
    for unit in np.concatenate([rng.permutation(len(homes)) for _ in range(_PASSES)]):
        if np.max((sums**2).T @ (1 / loads)) < _GOOD_ENOUGH * sizes.sum() / len(homes):
            return
        others, own = rng.integers(len(homes), size=_PARTNERS), homes[unit]
        others = others[(sizes[others] == sizes[unit]) & (homes[others] != own)]
        moves, theirs = scores[others] - scores[unit], homes[others]
        changes = (moves * (moves + 2 * sums[own])).sum(axis=1) / loads[own]
        changes += (moves * (moves - 2 * sums[theirs])).sum(axis=1) / loads[theirs]
        if changes.min(initial=0) < -1e-9:
            best = changes.argmin()
            sums[own] += moves[best]
            sums[theirs[best]] -= moves[best]
            homes[unit], homes[others[best]] = theirs[best], own
