"""One embedding for data sets that share only some features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csgraph
from sklearn.metrics import r2_score

from isotherm.core import Matrix, as_matrix, check_integer, check_number, examples, pca, suggest
from isotherm.inference import terms
from isotherm.multiview._scaled import Scaled, column_moments
from isotherm.multiview._translation import ridge

_MOST_SHARED = 1000


@dataclass(frozen=True, eq=False)
class Bridge:
    """The `embedding`, with a row for each data set and sample; and the `hops`' held-out R²."""

    embedding: pd.DataFrame
    hops: pd.DataFrame


def bridge(
    datasets: dict[Any, Any],
    references: Any = None,
    *,
    n_components: int = 50,
    alpha: Any = "auto",
    scale: bool = True,
) -> Bridge:
    """Carry principal components along chains of shared features (StabMap; Ghazanfar et al. 2024).

    The data sets have different samples, and named features. Each hop is a ridge regression, whose
    `alpha` is by default the best in leave-one-out. Components of each of the `references`, by
    default all, stand side by side. Carried scores are shrunken, and batch effects remain. With
    `scale`, features are standardised within each data set, which assumes a like mix of samples.

    Examples
    --------
    >>> z = np.random.default_rng(0).normal(size=(40, 1))
    >>> table = pd.DataFrame(z * [1, 2, 3], columns=["a", "b", "c"])
    >>> sets = {"old": table[:20], "new": table[20:][["b", "c"]]}
    >>> bridge(sets, "old", n_components=1).embedding.shape
    (40, 1)
    """
    check_integer("n_components", n_components)
    check_number("alpha", alpha, also=["auto"])
    tables = {name: as_matrix(own, f"data set {name!r}") for name, own in datasets.items()}
    features = {name: _features(name, table) for name, table in tables.items()}
    names, chosen = list(tables), list(tables) if references is None else references
    links = [[features[a].isin(features[b]).any() for b in names] for a in names]
    hops, before = csgraph.shortest_path(np.array(links), unweighted=True, return_predecessors=True)
    if len(apart := [name for name, far in zip(names, hops[0], strict=True) if np.isinf(far)]):
        raise ValueError(
            f"No chain of shared features leads from {names[0]!r} to {examples(apart)}."
        )

    def standard(name: Any, wanted: pd.Index) -> np.ndarray:
        values = tables[name].values[:, features[name].get_indexer(wanted)]
        return (Scaled.of(values) if scale else Scaled.plain(values)).dense()

    blocks, report = {}, []
    for reference in chosen if isinstance(chosen, list) else [chosen]:
        if reference not in tables:
            raise ValueError(f"There is no data set {reference!r}. {suggest(reference, names)}")
        root, table = names.index(reference), tables[reference]
        own = Scaled.of(table.values, scale=scale)
        axes = pca(as_matrix(own.values * own.factors), n_components).loadings
        scores = {reference: own.times(axes.astype(float))}
        for place in np.argsort(hops[root], kind="stable")[1:]:
            source, target = names[before[root, place]], names[place]
            shared = features[source].intersection(features[target], sort=False)
            known = tables[source].values[:, features[source].get_indexer(shared)]
            shared = shared[np.argsort(-column_moments(known.astype(float))[1])[:_MOST_SHARED]]
            scores[target], left_out = ridge(
                standard(source, shared), scores[source], standard(target, shared), alpha
            )
            quality = r2_score(scores[source], left_out, multioutput="variance_weighted")
            report.append((reference, source, target, len(shared), quality))
        stacked = np.vstack([scores[name] for name in names])
        stacked = (stacked - stacked.mean(axis=0)) / np.sqrt(scores[reference].var(axis=0).sum())
        blocks[reference] = pd.DataFrame(stacked, columns=range(1, stacked.shape[1] + 1))
    rows = {k: pd.Series(0, terms.row_names(own)) for k, own in tables.items()}
    index = pd.concat(rows, names=["dataset", "sample"]).index
    columns = ["reference", "source", "target", "n_shared", "held_out_r2"]
    return Bridge(pd.concat(blocks, axis=1).set_axis(index), pd.DataFrame(report, columns=columns))


def _features(name: Any, table: Matrix) -> pd.Index:
    if table.column_names is None or not table.column_names.is_unique:
        raise ValueError(f"Data set {name!r} needs a different name for each feature.")
    return table.column_names
