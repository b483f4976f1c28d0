"""A random forest of classes that can be saved."""

from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from isotherm.core import blocks, imap, n_threads
from isotherm.embed._trees import Trees

_ROWS_A_TREE = 100_000  # so that a forest of many rows stays small and quick


@dataclass(frozen=True, eq=False)
class ProbabilityForest:
    """The `trees`, and the `shares` of the classes in each of their leaves."""

    trees: Trees
    shares: np.ndarray

    @classmethod
    def fit(
        cls,
        X: np.ndarray,
        codes: np.ndarray,
        n_classes: int,
        *,
        n_estimators: int,
        min_samples_leaf: int,
        seed: int,
    ) -> ProbabilityForest:
        """Grow the trees with scikit-learn. Classes are counted from 0."""
        forest = RandomForestClassifier(
            n_estimators,
            min_samples_leaf=min_samples_leaf,
            max_samples=min(len(X), _ROWS_A_TREE),
            random_state=seed,
            n_jobs=n_threads(),
        ).fit(X, codes)
        grown = [own.tree_ for own in forest.estimators_]
        seen = np.vstack([own.value[own.children_left < 0, 0] for own in grown])
        shares = np.zeros((len(seen), n_classes), np.float32)
        shares[:, forest.classes_] = seen
        return cls(Trees.of(forest.estimators_), shares)

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        """A column a class, for float32 rows."""

        def vote(span: slice) -> np.ndarray:
            leaves = self.trees.leaves(rows[span])
            return self.shares.take(leaves.T, axis=0).mean(axis=0)

        return np.vstack(list(imap(vote, blocks(len(rows), 4096))))
