"""Growing a random forest in which replicates are held out together."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from isotherm.core import imap, members, narrow_indices, positions_of
from isotherm.embed._targets import Targets
from isotherm.embed._trees import Trees

_COMMON_SHARE = 0.05
_HELD_OUT = 0.37  # as by a bootstrap


def replicates(hashes: np.ndarray) -> np.ndarray:
    """Copies of a row are one unit, unless they are a state so common that trees must see it."""
    _, copies, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    is_unit = counts[copies] <= max(5, _COMMON_SHARE * len(copies))
    return np.where(is_unit, copies, len(counts) + np.arange(len(copies)))


def strata(units: np.ndarray, y: np.ndarray, *, is_class: bool) -> list[np.ndarray]:
    """The units that share a class, or a similar quantity. All are one if labels vary in them."""
    labels = np.empty(units.max() + 1)
    labels[units] = y
    if (labels[units] != y).any():
        return [np.arange(len(labels))]
    if is_class:
        return members(labels.astype(int))
    return np.array_split(np.argsort(labels, kind="stable"), max(2, len(labels) // 3))


def _bootstrap(units: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    n_units = units.max() + 1
    return np.bincount(rng.integers(n_units, size=n_units), minlength=n_units)[units]


def _balanced_draw(
    units: np.ndarray, layers: list[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Hold out a share of every stratum, whose other units make up its weight.

    In a plain bootstrap of few units, a held-out unit's own label is always the one in short
    supply. Its rows would go to the other side of the map, and noise would look separated.
    """
    sizes, weights = np.bincount(units), np.zeros(units.max() + 1)
    for layer in layers:
        kept = rng.permutation(layer)[max(1, round(_HELD_OUT * len(layer))) :]
        weights[kept] = sizes[layer].sum() / sizes[kept].sum()
    return weights[units]


def grow(
    values: Any,
    targets: Targets,
    rows: np.ndarray,
    units: np.ndarray,
    is_designed: bool,
    n_trees: int,
    settings: dict[str, Any],
    seed: int,
) -> tuple[Trees, np.ndarray]:
    """Trees on bootstrap samples of these rows' units, and each row's weight in each tree.

    Units that are `is_designed` came from the user, and must be replicated.
    """
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor  # slow to import

    y, settings, units = targets.for_growing(rows), dict(settings), pd.factorize(units)[0]
    emphasis = _class_weights(settings.pop("class_weight", None), y, targets.classes)
    # A split reads one column at a time.
    X = (
        narrow_indices(values[rows]).tocsc()
        if sparse.issparse(values)
        else np.asfortranarray(values[rows])
    )
    weights, layers = np.zeros((n_trees, values.shape[0])), []
    if is_designed or units.max() < len(units) / 2:
        layers = strata(units, y, is_class=targets.classes is not None)
    is_replicated = min(map(len, layers), default=0) > 1
    if not units.max() or (is_designed and not is_replicated):
        raise ValueError(
            f"Too few groups of rows can be held out: there are {units.max() + 1}. Where a label "
            "belongs to whole groups, each class needs at least 2, and a quantity 4."
        )

    def one(number: int) -> Any:
        rng = np.random.default_rng([seed, number])
        draws = _balanced_draw(units, layers, rng) if is_replicated else _bootstrap(units, rng)
        weights[number, rows] = own = draws * emphasis
        tree = (
            DecisionTreeRegressor()
            if targets.classes is None
            else DecisionTreeClassifier(max_features="sqrt")
        )
        tree.set_params(**settings, random_state=int(rng.integers(2**31)))
        return tree.fit(X, y, own, check_input=False)

    with (
        warnings.catch_warnings()
    ):  # scikit-learn changes the filters, which threads would leave so
        trees = Trees.of(list(imap(one, range(n_trees), "Trees")))
    return trees, np.ascontiguousarray(weights.T)


def _class_weights(wanted: Any, y: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    if wanted is None:
        return np.ones(len(y))
    if classes is not None and isinstance(wanted, dict) and min(wanted.values()) > 0:
        weights = np.ones(len(classes))
        weights[positions_of(list(wanted), pd.Index(classes), len(classes), "class")] = [
            *wanted.values()
        ]
        return weights[y]
    if classes is None or wanted != "balanced":
        raise ValueError(
            "class_weight needs classes, and is 'balanced' or a dict of positive weights, not "
            f"{wanted!r}."
        )
    return len(y) / len(classes) / np.bincount(y)[y]
