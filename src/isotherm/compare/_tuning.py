"""MELD's settings, scored on labels simulated from a known truth."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from isotherm.compare._meld import MELD
from isotherm.core import RandomState, as_seed, check_integer, working
from isotherm.embed import PHATE
from isotherm.graph import Graph, as_graph

_MAX_SCORED = 2000  # cells


def tune_meld(
    X: Any,
    *,
    knn: Sequence[int] | None = None,
    beta: Sequence[float] = (1, 2, 5, 10, 20, 40, 60, 100, 150, 200),
    n_simulations: int = 20,
    n_jobs: int | None = None,
    random_state: RandomState = 0,
    verbose: bool | int | None = None,
) -> pd.DataFrame:
    """Score MELD's `knn` and `beta` on simulated labels, as in Burkhardt et al. (2021).

    Each simulation makes the chance of treatment a logistic function of a random direction in a
    3-D PHATE map, draws labels, and takes the squared error of MELD's likelihood. One neighbour
    search serves every `knn`, and one pass over a graph serves every `beta` and simulation. The
    truth is always smooth and global, which favours heavy smoothing.

    X is normalised data, `Neighbors` or a `Graph`. `knn` is by default 3, 5, 10 and 20, or a given
    graph's own. Returns a row a setting, the best first: `knn`, `beta`, `mse` and its `se`.

    Examples
    --------
    >>> X = np.random.default_rng(0).random((500, 2))
    >>> int(tune_meld(X, beta=[0, 30])["beta"][0])
    30
    """
    check_integer("n_simulations", n_simulations, 2)
    if not np.size(beta) or (knn is not None and not np.size(knn)):
        raise ValueError("Give at least one value of knn and of beta.")
    betas, rng = np.atleast_1d(beta).tolist(), np.random.default_rng(seed := as_seed(random_state))
    with working(n_jobs, verbose):
        graph = as_graph(X, seed)
        if knn is None and isinstance(X, Graph):
            choices: list[Any] = [getattr(graph.settings, "knn", None)]
        elif graph.neighbors is None:
            raise ValueError("knn cannot act on a given affinity. Leave it out.")
        else:
            usual = sorted({min(k, graph.n_nodes - 1) for k in (3, 5, 10, 20)})
            choices = usual if knn is None else np.atleast_1d(knn).tolist()
        by_node = np.argsort(graph.nodes, kind="stable")  # an order that the data dictates
        axes = PHATE(3, random_state=seed).fit_transform(graph)
        axes /= np.maximum(axes.std(axis=0), 1e-6)
        truth = special.expit(axes @ rng.dirichlet(np.ones(3), n_simulations).T)
        treated = np.empty(truth.shape)
        treated[by_node] = rng.random(truth.shape) < truth[by_node]
        scored, shares = (
            rng.permutation(by_node)[:_MAX_SCORED],
            treated.mean(axis=0).clip(1e-9, 1 - 1e-9),
        )
        tables, neighbors = [], graph.neighbors
        for k in sorted(choices, key=lambda k: -(k or 0)):
            if knn is not None or not isinstance(X, Graph):
                graph = Graph.from_data(neighbors, knn=k)
                neighbors = graph.neighbors
            near = MELD().smooth(graph, treated, betas, graph.nodes[scored]).clip(0, 1)
            likelihoods = near / shares / (near / shares + (1 - near) / (1 - shares))
            errors = ((likelihoods - truth[scored]) ** 2).mean(axis=1)
            spread = errors.std(axis=1, ddof=1) / np.sqrt(n_simulations)
            columns = {"knn": k, "beta": betas, "mse": errors.mean(axis=1), "se": spread}
            tables.append(pd.DataFrame(columns))
    return pd.concat(tables).sort_values("mse", ignore_index=True)
