"""What a forest predicts, how well, and from which variables."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from isotherm.core import Matrix, as_labels, blocks, check_choice, examples, imap
from isotherm.embed._columns import Columns
from isotherm.embed._forest import Forest

_MOST_CLASSES = 50


@dataclass(frozen=True, eq=False)
class Targets:
    """A quantity, or the codes of `classes`, as floats with NaN for missing."""

    values: np.ndarray
    classes: np.ndarray | None

    @classmethod
    def of(cls, y: Any, rows: Matrix, kind: str) -> Targets:
        """Check y, and match it to the rows by name."""
        check_choice("prediction_type", kind, ["auto", "classification", "regression"])
        if y is None:
            raise ValueError("RFPHATE requires y to be passed, but the target y is None.")
        labels = as_labels(y, rows.shape[0], rows.row_names, "y", partial=True)
        levels, n_known = labels.categories.infer_objects(), labels.notna().sum()
        if len(levels) < 2:
            raise ValueError(f"y needs at least 2 different values, but has {len(levels)} class.")
        is_category = isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)
        is_many = levels.dtype.kind in "iu" and len(levels) > _MOST_CLASSES
        if kind == "auto" and not is_category and (levels.dtype.kind == "f" or is_many):
            kind = "regression"
        if kind == "regression":
            if levels.dtype.kind not in "iufb" or not np.isfinite(levels.to_numpy(float)).all():
                raise ValueError(
                    f"Regression needs finite numbers, but y holds {examples(levels[::-1])}."
                )
            return cls(np.append(levels.to_numpy(float), np.nan)[labels.codes], None)
        if len(levels) > max(_MOST_CLASSES, n_known / 2):
            raise ValueError(
                f"y has {len(levels):,} classes among {n_known:,} rows, such as "
                f"{examples(levels, 3)}. Pass classes that repeat, or a quantity as numbers."
            )
        return cls(np.where(labels.isna(), np.nan, labels.codes), levels.to_numpy())

    def for_growing(self, rows: np.ndarray) -> np.ndarray:
        """A quantity is standardised, since scikit-learn stops splitting at a tiny variance."""
        y = self.values[rows]
        return (y - y.mean()) / y.std() if self.classes is None else y.astype(int)

    def predict(self, forest: Forest, asking: sparse.csr_array) -> np.ndarray:
        """The prediction for rows that have these weights on the leaves."""
        votes = asking @ self._at_leaves(forest)
        return votes if self.classes is None else self.classes[votes.toarray().argmax(axis=1)]

    def score(self, predictions: np.ndarray, rows: np.ndarray) -> float:
        """Accuracy or R², over these rows."""
        truth = self.values[rows]
        if self.classes is None:
            return float(1 - np.mean((predictions[rows] - truth) ** 2) / truth.var())
        return float(np.mean(predictions[rows] == self.classes[truth.astype(int)]))

    def importances(
        self, forest: Forest, columns: Columns, numbers: Matrix, rows: np.ndarray
    ) -> np.ndarray:
        """How much of a tree's `score` each variable's shuffling takes, on these shuffled rows."""
        answers, unit = self._at_leaves(forest), np.nanvar(self.values)
        if self.classes is not None:
            by_share = np.lexsort((answers.data, answers.tocoo().row))
            answers, unit = answers.indices[by_share[answers.indptr[1:] - 1]], 1

        def damage(span: slice) -> np.ndarray:
            own = rows[span]
            values, is_out = columns.scaled(Matrix(numbers.take(own))), forest.weights[own] == 0
            return forest.trees.damage(values, is_out, self.values[own], answers, columns.sources)

        parts = imap(damage, blocks(len(rows), min(2500, 2**21 // numbers.shape[1] + 32)))
        return np.sum(list(parts), axis=0) / np.count_nonzero(forest.weights[rows] == 0) / unit

    def _at_leaves(self, forest: Forest) -> Any:
        """Each leaf's mean, or its sparse shares of the classes."""
        values, n = np.nan_to_num(self.values), len(self.values)
        if self.classes is None:
            return forest.leaf_means(values)
        ones = np.ones(n), values.astype(np.int32), np.arange(n + 1, dtype=np.int32)
        return sparse.csr_array(forest.leaf_means(sparse.csr_array(ones, (n, len(self.classes)))))
