"""Growing a random forest in which replicates are held out together."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from isotherm.core import imap, narrow_indices, positions_of
from isotherm.embed._targets import Targets
from isotherm.embed._trees import Trees

_MOST_REPLICATES = 5


def replicates(hashes: np.ndarray) -> np.ndarray:
    """A few copies of a row are one unit. Many are a common state, which the trees should see."""
    _, copies, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    return np.where(
        counts[copies] <= _MOST_REPLICATES, copies, len(counts) + np.arange(len(copies))
    )


def grow(
    values: Any,
    targets: Targets,
    rows: np.ndarray,
    units: np.ndarray,
    n_trees: int,
    settings: dict[str, Any],
    seed: int,
) -> tuple[Trees, np.ndarray]:
    """Trees on bootstrap samples of these rows' units, and each row's weight in each tree."""
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor  # slow to import

    y, settings, units = targets.for_growing(rows), dict(settings), pd.factorize(units)[0]
    emphasis = _class_weights(settings.pop("class_weight", None), y, targets.classes)
    # A split reads one column at a time.
    X = (
        narrow_indices(values[rows]).tocsc()
        if sparse.issparse(values)
        else np.asfortranarray(values[rows])
    )
    weights, n_units = np.zeros((n_trees, values.shape[0])), units.max() + 1

    def one(number: int) -> Any:
        rng = np.random.default_rng([seed, number])
        draws = np.bincount(rng.integers(n_units, size=n_units), minlength=n_units)
        weights[number, rows] = own = draws[units] * emphasis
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
