"""How near a random forest puts rows to each other."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from isotherm.core import (
    Matrix,
    blocks,
    check_choice,
    check_memory,
    sparse_product,
)
from isotherm.embed._trees import Trees


@dataclass(frozen=True, eq=False, repr=False)
class Forest:
    """A forest's trees, with each training row's leaf and weight in each of them.

    RF-GAP proximities (Rhodes, Cutler and Moon 2023) are the product `asking @ answering.T`.
    Both factors have a column a leaf, so products with the proximities need nothing rows by rows.
    """

    trees: Trees
    leaves: np.ndarray
    weights: np.ndarray

    def __post_init__(self) -> None:
        if n_always := np.count_nonzero(self.weights.all(axis=1)):
            raise ValueError(
                f"{n_always:,} rows are in every tree's sample, so no tree can judge them. "
                "Raise n_estimators."
            )

    @cached_property
    def asking(self) -> sparse.csr_array:
        """Each row's even weights on its leaves in the trees that did not see it."""
        return self.spread(self.leaves, self.weights == 0)

    @cached_property
    def answering(self) -> sparse.csr_array:
        """Each row's share of its leaf, in the trees that did see it."""
        return self._by_leaf(self.leaves, self.weights / self.masses[self.leaves])

    @cached_property
    def masses(self) -> np.ndarray:
        """The weight of the rows that each leaf was grown on."""
        return np.bincount(self.leaves.ravel(), self.weights.ravel(), self.trees.n_leaves)

    def spread(self, leaves: np.ndarray, counts: np.ndarray | None = None) -> sparse.csr_array:
        """Even weights on each row's leaves, in all trees or in those that count."""
        counts = np.ones(leaves.shape, bool) if counts is None else counts
        return self._by_leaf(leaves, counts / counts.sum(axis=1, keepdims=True))

    def _by_leaf(self, leaves: np.ndarray, values: np.ndarray) -> sparse.csr_array:
        kept = values != 0
        starts = np.append(0, kept.sum(axis=1).cumsum()).astype(
            np.int32 if kept.size < 2**31 else int
        )
        shape = len(leaves), self.trees.n_leaves
        return sparse.csr_array((values[kept], leaves[kept], starts), shape)

    def leaf_means(self, values: np.ndarray) -> np.ndarray:
        """The weighted mean, in each leaf, of a table with a row a training row."""
        return self.answering.T @ values

    def average(self, at_leaves: np.ndarray) -> np.ndarray:
        """For each training row, the mean of a table over its out-of-bag leaves."""
        return sparse_product(self.asking, at_leaves)

    def proximities(self, new_leaves: np.ndarray | None, kind: str) -> sparse.csr_array:
        """See `forest_proximities`."""
        check_choice("kind", kind, ["rfgap", "oob", "original"])
        is_out, n_trees = self.weights == 0, self.leaves.shape[1]
        counted = np.ones_like(is_out) if kind == "original" else is_out
        leaves = self.leaves if new_leaves is None else new_leaves
        asks = counted if new_leaves is None else np.ones(leaves.shape, bool)
        if kind == "rfgap":
            return _product(self.spread(leaves, asks), self.answering)
        shared = _product(
            self._by_leaf(leaves, 1.0 * asks), self._by_leaf(self.leaves, 1.0 * counted)
        )
        if kind == "original":
            return shared / n_trees
        rows, mine, theirs = shared.tocoo().row, np.packbits(asks, 1), np.packbits(counted, 1)
        for span in blocks(shared.nnz, 2**18):
            both = mine[rows[span]] & theirs[shared.indices[span]]
            shared.data[span] /= np.bitwise_count(both).sum(axis=1)
        return shared


def forest_proximities(
    forest: Any, X: Any, y: Any, new: Any = None, *, kind: str = "rfgap"
) -> sparse.csr_array:
    """How near a scikit-learn forest puts its training rows, or `new` rows, to the training rows.

    Parameters
    ----------
    forest
        A fitted random forest or extra-trees model, with `bootstrap=True`.
    X, y
        What it was fitted on, in the same order.
    new
        Other rows, which count as out of bag in every tree.
    kind
        "rfgap": j's share of i's leaf, averaged over the trees that did not see i. Rows sum to 1,
        and `proximities @ y` is exactly the forest's out-of-bag prediction. "oob": of the trees
        that saw neither, the share in which they have one leaf. "original": that share of all
        trees, which overstates how far classes are apart.

    References
    ----------
    Rhodes, Cutler and Moon (2023), "Geometry- and accuracy-preserving random forest proximities",
    IEEE Transactions on Pattern Analysis and Machine Intelligence 45. Breiman (2001).

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> X = np.random.default_rng(0).normal(size=(60, 3))
    >>> forest = RandomForestRegressor(oob_score=True, random_state=0).fit(X, X[:, 0])
    >>> np.allclose(forest_proximities(forest, X, X[:, 0]) @ X[:, 0], forest.oob_prediction_)
    True
    """
    check_is_fitted(forest)
    if not getattr(forest, "bootstrap", False) or not hasattr(forest, "estimators_samples_"):
        raise ValueError("Proximities need a random forest or extra trees, with bootstrap=True.")
    trees = Trees.of(forest.estimators_)

    def leaves(rows: Any) -> np.ndarray:
        return trees.children[trees.roots + forest.apply(rows), 0]

    own = leaves(X)
    if len(y) != len(own) or max(map(np.max, forest.estimators_samples_)) >= len(own):
        raise ValueError(_NOT_AS_FITTED)
    grown = Forest(trees, own, _bag_weights(forest, np.asarray(y)))
    recorded = [
        x.tree_.weighted_n_node_samples[x.tree_.children_left < 0] for x in forest.estimators_
    ]
    if not np.allclose(grown.masses, np.concatenate(recorded)):
        raise ValueError(_NOT_AS_FITTED)
    return grown.proximities(None if new is None else leaves(new), kind)


_NOT_AS_FITTED = (
    "X and y must be the forest's training rows, in order, fitted without sample_weight."
)


def find_leaves(trees: Trees, matrix: Matrix, prepare: Any) -> np.ndarray:
    """The leaf of each row in each tree. `prepare` turns a block into what the trees split on."""
    out = np.empty((matrix.shape[0], len(trees.roots)), np.int32)
    size = min(2**20 // matrix.shape[1] + 1, matrix.shape[0] // 2 + 256)
    return matrix.fill(out, partial(_block_leaves, trees, prepare), size=size)


def _block_leaves(trees: Trees, prepare: Any, block: Matrix) -> np.ndarray:
    return trees.leaves(prepare(block))


def _bag_weights(forest: Any, y: np.ndarray) -> np.ndarray:
    """The weight that each tree gave each row: its draws, times its class's weight."""
    weights = np.empty((len(y), len(forest.estimators_)))
    is_weighted = is_classifier(forest) and forest.class_weight is not None
    classes = np.searchsorted(forest.classes_, y.ravel()) if is_weighted else None
    for own, grown, drawn in zip(
        weights.T, forest.estimators_, forest.estimators_samples_, strict=True
    ):
        own[:] = np.bincount(drawn, minlength=len(y))
        if classes is not None:
            # Read off the root, since scikit-learn's releases apply class weights differently.
            masses = grown.tree_.value[0, 0] * grown.tree_.weighted_n_node_samples[0]
            own *= (masses / np.maximum(np.bincount(classes, own, len(masses)), 1))[classes]
    return weights


def _product(left: sparse.csr_array, right: sparse.csr_array) -> sparse.csr_array:
    """The product left @ right.T, if it fits."""
    sizes = np.bincount(right.indices, minlength=right.shape[1])
    reach = np.minimum(np.add.reduceat(sizes[left.indices], left.indptr[:-1]), right.shape[0])
    check_memory(24 * int(reach.sum()), "The proximity matrix", "Ask for fewer rows' proximities.")
    return sparse.csr_array(left @ right.T).sorted_indices()
