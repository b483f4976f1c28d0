"""Decision trees as plain arrays, which can be saved, and the loops that descend them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from isotherm.core import compiled


@dataclass(frozen=True, eq=False)
class Trees:
    """The nodes of all trees. A leaf has feature -1, and its number in place of its children."""

    roots: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray

    @classmethod
    def of(cls, estimators: list[Any]) -> Trees:
        """Copy fitted scikit-learn trees."""
        trees = [estimator.tree_ for estimator in estimators]
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        left, right, features, exact = (
            np.concatenate([getattr(tree, name) for tree in trees])
            for name in ("children_left", "children_right", "feature", "threshold")
        )
        children = np.column_stack([left, right]) + np.repeat(roots, sizes)[:, None]
        children[left < 0] = np.arange(np.count_nonzero(left < 0))[:, None]
        # Rounded down, a threshold parts float32 values exactly as before.
        rounded = exact.astype(np.float32)
        rounded = np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded)
        features = np.where(left < 0, -1, features).astype(np.int32)
        return cls(roots.astype(np.int32), features, rounded, children.astype(np.int32))

    @property
    def n_leaves(self) -> int:
        """In all trees."""
        return (len(self.features) + len(self.roots)) // 2

    def leaves(self, rows: np.ndarray) -> np.ndarray:
        """The leaf of each float32 row in each tree."""
        found = np.empty((len(rows), len(self.roots)), np.int32)
        _descend(self.roots, self.features, self.thresholds, self.children, rows, found)
        return found

    def damage(
        self,
        rows: np.ndarray,
        is_held_out: np.ndarray,
        targets: np.ndarray,
        answers: np.ndarray,
        sources: np.ndarray,
    ) -> np.ndarray:
        """The loss that is added when each variable comes from another of these shuffled rows.

        It is summed over the trees from which a row `is_held_out`. Leaves give `answers`, which
        lose 1 if they are the wrong integer, or their squared error if they are floats.
        """
        added, most = np.zeros(sources.max() + 1), 1.0 if answers.dtype.kind == "i" else np.inf
        nodes = self.roots, self.features, self.thresholds, self.children
        losses = targets.astype(np.float64), answers.astype(np.float64), most
        _add_damage(nodes, rows, is_held_out, losses, sources, added)
        return added


@compiled
def _descend(
    roots: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
) -> None:
    for tree in range(len(roots)):
        for i in range(len(rows)):
            node = roots[tree]
            while features[node] >= 0:
                node = children[node, np.intp(rows[i, features[node]] > thresholds[node])]
            out[i, tree] = children[node, 0]


@compiled
def _add_damage(
    nodes: tuple[np.ndarray, ...],
    rows: np.ndarray,
    is_held_out: np.ndarray,
    losses: tuple[np.ndarray, np.ndarray, float],
    sources: np.ndarray,
    out: np.ndarray,
) -> None:
    """Only the variables on a row's path can change its leaf, and only from their first use."""
    (roots, features, thresholds, children), (targets, answers, most) = nodes, losses
    visits, on_path, visit = np.zeros(len(out), np.int64), np.empty(len(out), np.int64), 0
    for tree in range(len(roots)):
        for i in np.flatnonzero(is_held_out[:, tree]):
            donor, node, count = (i + 1 + tree % max(1, len(rows) - 1)) % len(rows), roots[tree], 0
            visit += 1
            while features[node] >= 0:
                variable = sources[features[node]]
                if visits[variable] < visit:
                    visits[variable], on_path[count], at = visit, variable, node
                    count += 1
                    while features[at] >= 0:
                        feature = features[at]
                        value = rows[donor if sources[feature] == variable else i, feature]
                        at = children[at, np.intp(value > thresholds[at])]
                    out[variable] += min(most, (answers[children[at, 0]] - targets[i]) ** 2)
                node = children[node, np.intp(rows[i, features[node]] > thresholds[node])]
            for k in range(count):
                out[on_path[k]] -= min(most, (answers[children[node, 0]] - targets[i]) ** 2)
