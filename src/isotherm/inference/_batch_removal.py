"""Linear removal of batch effects."""

from typing import Any

import numpy as np
import pandas as pd

from isotherm.core import Matrix, examples
from isotherm.counts import FeatureTransformer
from isotherm.inference.terms import as_table, basis, covariate_columns, with_intercept


class BatchRemover(FeatureTransformer):
    """Fit each feature on batches and on what to `keep`, and subtract only the batches' part.

    For a test, put the batch in the model instead. For prediction, never `keep` the outcome.

    Parameters
    ----------
    batch, keep
        Labels; and numbers or labels. As pandas objects they are matched to X's rows by name, so
        they may list all samples, and serve every fold of a cross-validation.

    Attributes
    ----------
    shifts_
        A row a batch, which sum to zero.
    explained_
        The share of each feature's variance that lies between batches, `before` and `after`.

    Examples
    --------
    >>> BatchRemover([*"aabb"]).fit_transform([[0], [2], [4], [6]]).round(9).ravel().tolist()
    [2.0, 4.0, 2.0, 4.0]
    """

    _takes_counts = False

    def __init__(self, batch: Any = None, *, keep: Any = None) -> None:
        self.batch = batch
        self.keep = keep

    def transform(self, X: Any, batch: Any = None) -> Any:
        """The corrected values. Give `batch` for rows that the one of the fit does not name."""
        matrix = self._new_cells(X)
        names, listed = matrix.row_names, getattr(self.batch, "index", None)
        is_known = isinstance(listed, pd.Index) and names is not None and names.isin(listed).all()
        # A new table's default index is no set of names.
        is_known = is_known and not pd.RangeIndex(matrix.shape[0]).equals(names)
        if batch is None and not (is_known or matrix.fingerprint == self._fingerprint):
            raise ValueError("The batch of these rows is unknown. Use transform(X, batch=...).")
        labels = _labels(self.batch if batch is None else batch, matrix)
        if (codes := self.shifts_.index.get_indexer(labels)).min() < 0:
            raise ValueError(f"The fit never saw the batch {examples(labels[codes < 0].unique())}.")
        values = matrix.to_dense("Keep fewer features.")
        values -= self.shifts_.to_numpy(values.dtype)[codes]
        return matrix.label(values)

    def _learn(self, matrix: Matrix) -> None:
        if self.batch is None:
            raise ValueError("Give each sample's batch: BatchRemover(batch).")
        codes, levels = pd.factorize(_labels(self.batch, matrix), sort=True)
        n, indicators = matrix.shape[0], np.eye(len(levels))[codes]
        kept = basis(with_intercept(covariate_columns(self.keep, n, matrix.row_names, "keep")))
        design = np.hstack([indicators[:, :-1] - indicators[:, -1:], kept * np.sqrt(n)])
        if basis(design).shape[1] < design.shape[1]:
            raise ValueError(
                "The design is confounded: some of what to keep follows from the batch."
            )
        if n <= design.shape[1]:
            raise ValueError(
                f"{n} sample(s) in {len(levels)} batches would lose all their variation."
            )
        readers = np.vstack([np.linalg.pinv(design)[: len(levels) - 1], indicators.T])
        effects, sums = np.split(matrix.total(_weighted, readers.T), [len(levels) - 1])
        shifts, sizes = np.vstack([effects, -effects.sum(axis=0)]), np.bincount(codes)

        def between(means: np.ndarray) -> np.ndarray:
            return sizes @ (means - sizes @ means / n) ** 2 / n

        before, after = between(sums / sizes[:, None]), between(sums / sizes[:, None] - shifts)
        within = np.maximum(matrix.summary.variances - before, 0) + 1e-300
        shares = {"before": before / (before + within), "after": after / (after + within)}
        self.shifts_ = pd.DataFrame(shifts, levels, matrix.column_names)
        self.explained_, self._fingerprint = (
            pd.DataFrame(shares, matrix.column_names),
            matrix.fingerprint,
        )


def _labels(batch: Any, matrix: Matrix) -> pd.Index:
    return pd.Index(
        as_table(batch, matrix.shape[0], matrix.row_names, "batch").iloc[:, 0].to_numpy()
    )


def _weighted(block: Matrix, weights: np.ndarray) -> np.ndarray:
    return weights.T @ block.values
