"""Networks of features that share information."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.stats import false_discovery_control

from isotherm.core import (
    RandomState,
    as_columns,
    as_seed,
    check_choice,
    check_number,
    imap,
    working,
)
from isotherm.information._mutual import kraskov
from isotherm.information._points import check_enough, dense, normal_scores, originals

_MOST_FEATURES = 3000
_SHUFFLES, _TAIL = 2000, 100


def network(
    X: Any,
    *,
    fdr: float = 0.05,
    prune: str | None = None,
    n_jobs: int | None = None,
    random_state: RandomState = 0,
) -> pd.DataFrame:
    """Test every two columns for dependence of any shape, with rows that are independent.

    All columns are taken by rank, so one set of 2,000 shuffles serves all pairs. Past its
    twentieth largest, p-values follow an exponential tail, which errs on the large side.

    Parameters
    ----------
    fdr
        The false discovery rate among the pairs called dependent (Benjamini and Hochberg 1995).
    prune
        Of those, "aracne" drops the weakest link of each triangle (Margolin et al. 2006), and
        "tree" keeps the maximum spanning forest (Chow and Liu 1968).

    Returns
    -------
    A row a pair, the strongest first: `source`, `target`, `information`, `pvalue`, `qvalue` and
    `is_edge`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 4))
    >>> X[:, 3] += X[:, 1] ** 2
    >>> network(X).query("is_edge")[["source", "target"]].to_numpy().tolist()
    [[1, 3]]
    """
    check_number("fdr", fdr, 0, 1, exclusive=True)
    check_choice("prune", prune, [None, "aracne", "tree"])
    matrix, seed = as_columns(X, "X"), as_seed(random_state)
    if not 2 <= (width := matrix.shape[1]) <= _MOST_FEATURES:
        raise ValueError(f"A network takes 2 to {_MOST_FEATURES:,} columns, and X has {width:,}.")
    points = dense(matrix)
    points = points[originals(points)]
    check_enough(n := len(points), "X")
    scores = np.ascontiguousarray(normal_scores(points, np.random.default_rng(seed)).T)[:, :, None]
    k, (sources, targets) = (
        np.array([int(np.clip(np.sqrt(n) / 2, 3, 20))]),
        np.triu_indices(width, 1),
    )

    def row(source: int) -> list[float]:
        return [kraskov(scores[source], other, k)[0] for other in scores[source + 1 :]]

    def shuffled(number: int) -> float:
        return kraskov(scores[0], np.random.default_rng([seed, number]).permutation(scores[0]), k)[
            0
        ]

    with working(n_jobs):
        values = np.concatenate(list(imap(row, range(width - 1), "Pairs")))
        null = np.sort(list(imap(shuffled, range(_SHUFFLES), "Shuffles")))
    n_reached = _SHUFFLES - np.searchsorted(null, values)
    excess = np.maximum(values - null[-20], 0) / np.mean(null[-_TAIL:] - null[-_TAIL - 1])
    pvalues = (1 + np.maximum(n_reached, 20)) / (1 + _SHUFFLES) * np.exp(-np.minimum(excess, 700))
    qvalues, strengths = false_discovery_control(pvalues), np.zeros((width, width))
    strengths[sources, targets] = np.where(qvalues <= fdr, np.maximum(values, 1e-12), 0)
    names = np.arange(width) if matrix.column_names is None else matrix.column_names
    columns = {
        "source": names[sources],
        "target": names[targets],
        "information": np.maximum(values, 0),
    }
    columns |= {
        "pvalue": pvalues,
        "qvalue": qvalues,
        "is_edge": _pruned(strengths + strengths.T, prune)[sources, targets],
    }
    return pd.DataFrame(columns).sort_values(
        "information", ascending=False, kind="stable", ignore_index=True
    )


def _pruned(strengths: np.ndarray, prune: str | None) -> np.ndarray:
    if prune == "tree":
        kept = (
            minimum_spanning_tree(
                np.where(strengths > 0, strengths.max() + 1 - strengths, 0)
            ).toarray()
            > 0
        )
        return kept | kept.T
    if prune == "aracne":
        detours = np.array(
            [
                np.minimum(row[row > 0, None], strengths[row > 0]).max(axis=0, initial=0)
                for row in strengths
            ]
        )
        return (strengths > 0) & (strengths >= detours)
    return strengths > 0
