"""Choosing whom to measure, on a budget."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from isotherm.core import (
    Matrix,
    RandomState,
    as_columns,
    as_seed,
    check_choice,
    check_number,
    positions_of,
    working,
)
from isotherm.inference._criteria import Budget, Criterion, Information, relax
from isotherm.inference.terms import as_table, encode, is_numeric, row_names, standard

_METHODS = ("ed-i", "ed-s", "d-optimal", "leverage", "random")
_SLACK, _MARGIN, _SWAPS = 1e-9, 100, 200


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The subjects that `select_design` chose, with those already measured.

    Attributes
    ----------
    mask, weights, leverages
        For each candidate: whether it is chosen; its weight before rounding; and x' M⁻¹ x.
    cost, log_det
        What the new measurements cost, and the log determinant of the information that all give.
    objective, relaxed_objective
        The criterion, after and before rounding. Lower is better.
    efficiency, overlap
        A lower bound on the D-efficiency, and the share of the chosen whom D-optimality favours.
    scores
        Each candidate's first two principal components.
    """

    mask: pd.Series
    weights: pd.Series
    leverages: pd.Series
    cost: float
    log_det: float
    objective: float
    relaxed_objective: float
    efficiency: float
    overlap: float
    scores: np.ndarray
    method: str

    @property
    def indices(self) -> np.ndarray:
        """The positions of the chosen."""
        return np.flatnonzero(self.mask)

    @property
    def chosen(self) -> pd.Index:
        """Their names."""
        return self.mask.index[self.indices]

    def __repr__(self) -> str:
        return (
            f"Design by {self.method}: {self.mask.sum():,} of {len(self.mask):,} subjects, at a "
            f"cost of {self.cost:g}.\nIts D-efficiency is at least {self.efficiency:.3f}, its "
            f"largest leverage is {self.leverages[self.mask].max():.3f}, and {self.overlap:.0%} of "
            "it is the D-optimal choice."
        )


def select_design(
    X: Any,
    budget: Any,
    *,
    method: str = "ed-i",
    cost: Any = None,
    measured: Any = None,
    alpha: float = 1,
    ridge: float = 1,
    standardize: bool = True,
    rounding: str = "best",
    n_jobs: int | None = None,
    random_state: RandomState = 0,
) -> Any:
    """Choose the rows of X whose outcome to measure, for a sparse linear model of it.

    All but "random" favour unusual rows, so correct errors in X first. The chosen do not represent
    the population.

    Parameters
    ----------
    budget
        A number of subjects, or a total `cost`. A list gives a list of designs.
    method
        "d-optimal" maximises the determinant of the information. "ed-i" also keeps the largest
        leverage low, and "ed-s" the variance along the leading component, both weighted by `alpha`.
        "leverage" and "random" draw at random.
    measured
        Rows that have their outcome already, as names, positions or a mask. They cost nothing.
    ridge
        Prior information, beside that of the longest row.
    rounding
        "random" includes each row with its weight as the probability.

    References
    ----------
    Ravi, Ithapu, Johnson and Singh (2016). Pipage rounding: Ageev and Sviridenko (2004).

    Examples
    --------
    >>> select_design(np.arange(9), 2).indices
    array([0, 8])
    """
    check_choice("method", method, _METHODS)
    check_choice("rounding", rounding, ["best", "random"])
    check_number("alpha", alpha)
    check_number("ridge", ridge, exclusive=True)
    matrix, rng = _candidates(X), np.random.default_rng(as_seed(random_state))
    names, n = row_names(matrix), matrix.shape[0]
    costs, floors = np.ones(n), np.zeros(n)
    if cost is not None:
        prices = as_table(cost, n, matrix.row_names, "cost").iloc[:, 0]
        if not is_numeric(prices) or (costs := prices.to_numpy(float)).min() <= 0:
            raise ValueError("cost must hold positive numbers.")
    if measured is not None and len(measured):
        floors[positions_of(measured, matrix.row_names, n, "subject")] = 1
    costs, totals = costs * (1 - floors), np.atleast_1d(budget).tolist()
    for total in totals:
        check_number("budget", total)
        if total < (least := costs[costs > 0].min(initial=np.inf)):
            raise ValueError(f"A budget of {total:g} buys nobody: the least cost is {least:g}.")
    with working(n_jobs):
        rows, scores = _scaled(matrix.to_dense("Use fewer features.", float), standardize)
        found, optimal = [], None
        for total in totals:
            limit = Budget(costs, floors, total * (1 + 1e-12))
            even = Information.of(rows, np.maximum(floors, min(1, total / costs.sum())), ridge)
            start = Information.of(rows, limit.nearest(optimal.weights), ridge) if optimal else even
            optimal, _, gap = relax(start, Criterion("d-optimal"), limit, ridge)
            criterion = Criterion.of(method, alpha, even)
            if method in ("leverage", "random"):
                odds = even.variances.clip(1e-300) if method == "leverage" else np.ones(n)
                relaxed, mask = even, _filled(floors > 0, rng.exponential(size=n) / odds, limit)
            else:
                relaxed, criterion, _ = relax(optimal, criterion, limit, ridge)
                mask = _pipage(
                    relaxed, criterion, limit, ridge, rng if rounding == "random" else None
                )
                mask = (
                    _polished(rows, mask, criterion, limit, ridge) if rounding == "best" else mask
                )
            final = Information.of(rows, mask.astype(float), ridge)
            found.append(
                Selection(
                    pd.Series(mask, names),
                    pd.Series(relaxed.weights, names),
                    pd.Series(final.variances, names),
                    float(costs @ mask),
                    float(final.log_det),
                    float(criterion.turned(final).value(final)),
                    float(criterion.value(relaxed)),
                    float(np.exp((final.log_det - optimal.log_det - gap) / rows.shape[1])),
                    float(np.mean(_filled(floors > 0, -optimal.weights, limit)[mask])),
                    scores,
                    method,
                )
            )
    return found if np.ndim(budget) else found[0]


def _candidates(X: Any) -> Matrix:
    if isinstance(X, pd.DataFrame) and not all(is_numeric(column) for _, column in X.items()):
        X = encode(as_table(X, None, None, "X")).set_axis(X.index)
    return as_columns(X, "X")


def _scaled(values: np.ndarray, standardize: bool) -> tuple[np.ndarray, np.ndarray]:
    """Rows no longer than 1, in no more columns than rows; and two components to draw them by."""
    values = standard(values[:, np.ptp(values, axis=0) > 0]) if standardize else values
    if not values.any():
        raise ValueError("All candidates are alike, so there is nothing to choose by.")
    values = values / np.linalg.norm(values, axis=1).max()
    if values.shape[1] > len(values):
        strengths, axes = np.linalg.eigh(values @ values.T)
        values = axes * np.sqrt(strengths.clip(0))
    leading = np.linalg.eigh(values.T @ values)[1][:, :-3:-1]
    return values, np.pad(values @ leading, ((0, 0), (0, 2 - leading.shape[1])))


def _filled(mask: np.ndarray, ranks: np.ndarray, budget: Budget) -> np.ndarray:
    """With further rows that fit, the lowest rank first."""
    mask, left = mask.copy(), budget.total - budget.costs @ mask
    for row in np.argsort(ranks, kind="stable"):
        if not mask[row] and budget.costs[row] <= left:
            mask[row], left = True, left - budget.costs[row]
    return mask


def _pipage(
    relaxed: Information, criterion: Criterion, budget: Budget, ridge: float, rng: Any
) -> np.ndarray:
    """Trade weight between two fractional rows, at one cost, until one of them is whole."""
    used = np.flatnonzero(relaxed.weights > _SLACK)
    at, costs = Information.of(relaxed.rows[used], relaxed.weights[used], ridge), budget.costs[used]
    waiting = np.flatnonzero(at.weights < 1 - _SLACK).tolist()
    while len(waiting) > 1:
        pair, ends, reaches = [waiting.pop(), waiting.pop()], [], []
        for gains, loses in (pair, pair[::-1]):
            reach = min((1 - at.weights[gains]) * costs[gains], at.weights[loses] * costs[loses])
            changes = {gains: reach / costs[gains], loses: -reach / costs[loses]}
            ends.append(at.with_weights({i: at.weights[i] + x for i, x in changes.items()}))
            reaches.append(reach)
        at = (
            ends[int(rng.random() * sum(reaches) < reaches[0])]
            if rng
            else min(ends, key=criterion.value)
        )
        waiting += [i for i in pair if _SLACK < at.weights[i] < 1 - _SLACK]
    mask = np.isin(np.arange(len(budget.costs)), used[at.weights >= 1 - 1e-6])
    return _filled(mask, criterion.gradient(relaxed) / budget.costs.clip(1e-300), budget)


def _polished(
    rows: np.ndarray, mask: np.ndarray, criterion: Criterion, budget: Budget, ridge: float
) -> np.ndarray:
    """Swap one of the least useful rows for one of the most useful others while that helps."""
    at, costs = Information.of(rows, mask.astype(float), ridge), budget.costs
    for _ in range(_SWAPS):
        order = np.argsort(criterion.gradient(at) / costs.clip(1e-150))
        order = order[budget.floors[order] == 0]
        ins, outs = (
            order[at.weights[order] == 0][:_MARGIN],
            order[at.weights[order] == 1][-_MARGIN:],
        )
        factors = np.outer(1 + at.variances[ins], 1 - at.variances[outs])
        factors += (rows[ins] @ at.inverse @ rows[outs].T) ** 2
        fits = costs[ins, None] - costs[outs] <= budget.total - costs @ at.weights
        pairs = np.argwhere(fits)[np.argsort(-factors[fits])[:5]]
        heaviest = np.argwhere(fits & (at.variances[outs] == at.variances[outs].max(initial=0)))
        pairs = np.vstack([pairs, heaviest[:10]]) if criterion.sharpness else pairs
        trials = (at.with_weights({ins[i]: 1, outs[j]: 0}) for i, j in pairs)
        bar = criterion.value(at) - 1e-7
        if (better := next((x for x in trials if criterion.value(x) < bar), None)) is None:
            break
        at = better
    return _filled(at.weights > 0, criterion.gradient(at) / costs.clip(1e-150), budget)
