"""A sparse regression at each of several sites, which may share their support."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from isotherm.core import RandomState, as_seed, check_number, compiled, imap, working
from isotherm.inference._pooling import adjusted_site, each_site, feature_order

_FOLDS, _PENALTIES = 5, np.geomspace(1, 0.01, 25)
_RATIOS = (0.05, 0.25, 0.5, 0.75, 0.95)


@dataclass(frozen=True, eq=False, repr=False)
class MultisiteLasso:
    """Each site's `coefficients`; the settings chosen; and the held-out `errors` of all of them."""

    coefficients: pd.DataFrame
    l1_ratio: float
    penalty: float
    errors: pd.DataFrame

    def __repr__(self) -> str:
        used = self.coefficients.loc[:, self.coefficients.any()]
        return (
            f"Lasso over {len(used)} sites: {used.shape[1]:,} features are used, "
            f"{used.all().sum():,} of them at every site (l1_ratio {self.l1_ratio:g}, penalty "
            f"{self.penalty:.3g}).\n" + used.T.to_string(max_rows=12, float_format="{:.4g}".format)
        )


def multisite_lasso(
    sites: Any,
    *,
    l1_ratio: float | None = None,
    n_jobs: int | None = None,
    random_state: RandomState = 0,
) -> MultisiteLasso:
    """Regress y on more features than a site has rows, with strength from the other sites.

    For standardised features it minimises half the squared error, plus a penalty times the sum over
    features of `l1_ratio` ‖β‖₁ + (1 - `l1_ratio`) √sites ‖β‖₂. Both are chosen by five folds. A low
    ratio says that the sites share their features. `sites` is as for `pooling_test`.

    References
    ----------
    Zhou, Zhang, Ithapu, Johnson, Wahba and Singh (2017). Simon et al. (2013).
    """
    check_number("l1_ratio", l1_ratio, 0, 1, also=[None])
    found, rng = each_site(sites, adjusted_site), np.random.default_rng(as_seed(random_state))
    names = next(iter(found.values()))[0].columns
    X = np.vstack([x.iloc[:, feature_order(x.columns, names, k)] for k, (x, *_) in found.items()])
    y, sizes = np.concatenate([x[1] for x in found.values()]), [len(x[1]) for x in found.values()]
    if min(sizes) < _FOLDS or not np.abs(X.T @ y).any():
        raise ValueError(f"Each site needs {_FOLDS} rows, and X and y must vary.")
    spreads = np.where(X.any(axis=0), X.std(axis=0), 1)
    X, site = X / spreads, np.repeat(np.arange(len(sizes)), sizes)
    folds = np.concatenate([rng.permutation(size) % _FOLDS for size in sizes])
    penalties = _PENALTIES * max(
        np.abs(y[site == i] @ X[site == i]).max() for i in range(len(sizes))
    )
    ratios = _RATIOS if l1_ratio is None else (l1_ratio,)

    def held_out(task: tuple[float, int]) -> list[float]:
        is_out = folds == task[1]
        # Centred anew, or the other rows would give away the held-out ones' mean.
        both = pd.DataFrame(np.column_stack([X, y]))
        both = both.to_numpy() - both[~is_out].groupby(site[~is_out]).mean().to_numpy()[site]
        path = _path(both[~is_out], site[~is_out], task[0], penalties * (1 - is_out.mean()))
        rows, outcome = both[is_out, :-1], both[is_out, -1]
        return [np.sum((outcome - (rows * b.T[site[is_out]]).sum(axis=1)) ** 2) for b in path]

    with working(n_jobs):
        errors = np.array(list(imap(held_out, list(product(ratios, range(_FOLDS))), "Folds")))
    errors = errors.reshape(len(ratios), _FOLDS, -1).sum(axis=1) / len(y)
    row, column = np.unravel_index(errors.argmin(), errors.shape)
    *_, best = _path(np.column_stack([X, y]), site, ratios[row], penalties[: column + 1])
    return MultisiteLasso(
        pd.DataFrame(best.T / spreads, list(found), names),
        ratios[row],
        float(penalties[column]),
        pd.DataFrame(
            errors.T, pd.Index(penalties, name="penalty"), pd.Index(ratios, name="l1_ratio")
        ),
    )


def _path(
    both: np.ndarray, site: np.ndarray, ratio: float, penalties: np.ndarray
) -> Iterator[np.ndarray]:
    """Features by sites at each penalty, from rows of X with y last."""
    columns, residuals = np.ascontiguousarray(both[:, :-1].T), both[:, -1].copy()
    starts = np.searchsorted(site, np.arange(site.max() + 2))
    curvatures = np.add.reduceat(columns**2, starts[:-1], axis=1).max(axis=1).clip(1e-12)
    weights, tolerance = np.zeros((len(columns), len(starts) - 1)), 1e-8 * residuals @ residuals
    for penalty in penalties:
        limits = penalty * ratio, penalty * (1 - ratio) * np.sqrt(weights.shape[1])
        state, every = (
            (columns, starts, curvatures, limits, weights, residuals),
            np.arange(len(columns)),
        )
        while _sweeps(every, 1, tolerance, *state) > tolerance:
            _sweeps(np.flatnonzero(weights.any(axis=1)), 1000, tolerance, *state)
        yield weights.copy()


@compiled
def _sweeps(
    features: np.ndarray,
    most: int,
    tolerance: float,
    columns: np.ndarray,
    starts: np.ndarray,
    curvatures: np.ndarray,
    limits: tuple[float, float],
    weights: np.ndarray,
    residuals: np.ndarray,
) -> float:
    """A proximal step for each feature in turn: soft-threshold, and then shrink the group."""
    trial, largest = np.empty(weights.shape[1]), 0.0
    for _ in range(most):
        largest = 0.0
        for j in features:
            norm = 0.0
            for k in range(len(trial)):
                pull = curvatures[j] * weights[j, k]
                for i in range(np.uint64(starts[k]), np.uint64(starts[k + 1])):
                    pull += columns[j, i] * residuals[i]
                trial[k] = np.sign(pull) * max(abs(pull) - limits[0], 0)
                norm += trial[k] ** 2
            share = (1 - limits[1] / np.sqrt(norm)) / curvatures[j] if norm > limits[1] ** 2 else 0
            for k in range(len(trial)):
                change = share * trial[k] - weights[j, k]
                if change:
                    weights[j, k] = share * trial[k]
                    largest = max(largest, curvatures[j] * change**2)
                    for i in range(np.uint64(starts[k]), np.uint64(starts[k + 1])):
                        residuals[i] -= change * columns[j, i]
        if largest <= tolerance:
            break
    return largest
