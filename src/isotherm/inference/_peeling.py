"""Removing the most deviant row, again and again, by rank-one updates."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from isotherm.core import compiled
from isotherm.inference.terms import basis, standard, with_intercept

_FEWEST_WATCHED = 1000


class Collapse(ValueError):
    """The rows that are left no longer vary in some direction."""

    def __init__(self, left: np.ndarray) -> None:
        self.left = left


@dataclass(frozen=True, eq=False)
class Path:
    """The rows removed; and for each its b, the share of det S that went with it, and p-value."""

    order: np.ndarray
    shares: np.ndarray
    pvalues: np.ndarray


def peel(
    values: np.ndarray,
    covariates: np.ndarray,
    n_steps: int,
    *,
    is_eligible: np.ndarray | None = None,
    forced: np.ndarray | None = None,
) -> Path:
    """Remove rows by their b, or in a `forced` order. The values are about white.

    With leverages h in the covariates alone and H with the values too, b = (H - h) / (1 - h). Each
    round starts from scratch, and watches only the rows that can come first before the next.
    """
    n, d = values.shape
    order: list[int] = []
    shares, ranks = [], []
    is_left, is_eligible = (
        np.ones(n, bool),
        np.ones(n, bool) if is_eligible is None else is_eligible,
    )
    while True:
        left = np.flatnonzero(is_left)
        fitted = basis(with_intercept(standard(covariates[left])))
        whole = np.hstack([fitted, _whitened(values[left], fitted, left)])
        if len(order) == n_steps:
            break
        own, both = (np.einsum("ij,ij->i", x, x) for x in (fitted, whole))
        found = np.where(is_eligible[left], (both - own) / np.maximum(1 - own, 1e-9), -1)
        if forced is None:
            ranked, size = np.argsort(-found), max(_FEWEST_WATCHED, int(10 * np.sqrt(n)))
            watched, rest = np.sort(ranked[:size]), ranked[size:]
            watched, rest = watched[found[watched] > -1], rest[found[rest] > -1]
            ceiling = (found[rest].max(), own[rest].max()) if len(rest) else (-1.0, 0.0)
        else:
            watched, ceiling = (
                np.searchsorted(left, forced[len(order) :][:_FEWEST_WATCHED]),
                (-1.0, 0.0),
            )
        out = np.empty((min(n_steps - len(order), len(watched)), 2))
        columns = np.ascontiguousarray(whole[watched].T)
        count = _steps(columns, fitted.shape[1], ceiling, forced is not None, out)
        gone = left[watched[out[:count, 0].astype(int)]]
        is_left[gone] = False
        order += gone.tolist()
        shares += out[:count, 1].tolist()
        ranks += [fitted.shape[1]] * count
    sizes, found = n - np.arange(n_steps), np.clip(shares, 0, 1 - 1e-16)
    tails = stats.beta.sf(found, d / 2, (sizes - np.array(ranks) - d) / 2)
    return Path(np.array(order, np.intp), found, np.minimum(1, sizes * tails))


def _whitened(values: np.ndarray, fitted: np.ndarray, left: np.ndarray) -> np.ndarray:
    rest = values - fitted @ (fitted.T @ values)
    strengths, axes = np.linalg.eigh(rest.T @ rest)
    if strengths[0] > 1e-6 * strengths[-1] + 1e-20:
        return rest @ (axes / np.sqrt(strengths))
    found, strengths, _ = np.linalg.svd(rest, full_matrices=False)
    if strengths[-1] < 1e-12:  # all rows together have 1 in each direction
        raise Collapse(left)
    return found


@compiled
def _steps(
    columns: np.ndarray, q: int, ceiling: tuple[float, float], is_forced: bool, out: np.ndarray
) -> int:
    """Fill rows of (position, b), until an unwatched row could lead or rounding could build up."""
    width, n = columns.shape
    both, own = _column_squares(columns), _column_squares(columns[:q])
    spent, is_left = 0.0, np.ones(n, np.bool_)
    inverse, small = np.eye(width), np.eye(q)
    for step in range(len(out)):
        best, largest = step, -1.0
        for i in range(step, step + 1) if is_forced else range(0, n):
            share = (both[i] - own[i]) / max(1 - own[i], 1e-9)
            if is_left[i] and share > largest * (1 + 1e-9):
                best, largest = i, share
        # No leverage has grown by more than 1 / (1 - spent).
        room = 1 - spent - ceiling[1]
        if step and (
            spent > 0.5 or largest * room < ceiling[0] * (1 - ceiling[1]) + ceiling[1] * spent
        ):
            return step
        out[step, 0], out[step, 1], is_left[best] = best, largest, False
        _drop(columns, best, inverse, both)
        _drop(columns[:q], best, small, own)
        spent = 1 - 1 / (1 + np.sqrt(np.sum((inverse - np.eye(width)) ** 2)))
    return len(out)


@compiled
def _column_squares(columns: np.ndarray) -> np.ndarray:
    totals = np.zeros(columns.shape[1])
    for k in range(len(columns)):
        for i in range(len(totals)):
            totals[i] += columns[k, i] ** 2
    return totals


@compiled
def _drop(columns: np.ndarray, row: int, inverse: np.ndarray, leverages: np.ndarray) -> None:
    """Sherman and Morrison's update."""
    pull, products = np.zeros(len(columns)), np.zeros(len(leverages))
    for k in range(len(pull)):
        for j in range(len(pull)):
            pull[k] += inverse[k, j] * columns[j, row]
    factor = 1 / max(1 - leverages[row], 1e-12)
    for k in range(len(columns)):
        for j in range(len(pull)):
            inverse[k, j] += factor * pull[k] * pull[j]
        for i in range(len(products)):
            products[i] += pull[k] * columns[k, i]
    for i in range(len(products)):
        leverages[i] += factor * products[i] ** 2


def robust_order(values: np.ndarray) -> np.ndarray:
    """From the furthest, by the tightest half that concentration steps reach from the median."""
    gaps = np.abs(values - np.median(values, axis=0))
    distances = np.square(gaps / np.quantile(gaps, 0.5, axis=0).clip(1e-9)).sum(axis=1)
    for _ in range(10):
        half = values[np.argsort(distances)[: (sum(values.shape) + 1) // 2]]
        rest, scatter = values - half.mean(axis=0), np.atleast_2d(np.cov(half.T))
        distances = np.einsum("ij,ij->i", rest @ np.linalg.pinv(scatter, hermitian=True), rest)
    return np.argsort(-distances, kind="stable")
