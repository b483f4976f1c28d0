"""Classifiers of voxels, as plain arrays that can be saved.

Each judges `rows @ basis`, or the rows themselves if there is no basis.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from isotherm.core import check_memory
from isotherm.embed import ProbabilityForest

_TRUST = 100  # voxels at the training share, which keep a scan's own from reaching 0 or 1


@dataclass(frozen=True, eq=False)
class Forest:
    """A random forest, and the columns of the basis that it splits on."""

    forest: ProbabilityForest
    basis: np.ndarray | None

    @classmethod
    def fit(cls, rows: np.ndarray, y: np.ndarray, basis: Any, n_trees: int, seed: int) -> Forest:
        """Grow the trees."""
        forest = ProbabilityForest.fit(
            _expand(rows, basis),
            y.astype(int),
            2,
            n_estimators=n_trees,
            min_samples_leaf=5,
            seed=seed,
        )
        if basis is not None:
            used, places = np.unique(np.append(-1, forest.trees.features), return_inverse=True)
            trees = replace(forest.trees, features=places[1:].astype(np.int32) - 1)
            forest, basis = replace(forest, trees=trees), basis[:, used[1:]].astype(np.float32)
        return cls(forest, basis)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """The probability of lesion."""
        return self.forest.probabilities(_expand(rows, self.basis))[:, 1]


@dataclass(frozen=True, eq=False)
class Linear:
    """A linear SVM with its standardising, basis and Platt scaling folded into one filter."""

    weights: np.ndarray
    intercept: float

    @classmethod
    def fit(cls, rows: np.ndarray, y: np.ndarray, basis: Any) -> Linear:
        """Solve within the span of the basis, which gives the same answer in fewer columns."""
        basis = np.eye(rows.shape[1]) if basis is None else basis
        center = rows.mean(axis=0, dtype=float)
        spreads = np.sqrt(np.abs(np.sum(basis * (np.cov(rows.T, bias=True) @ basis), axis=0)))
        left, sizes, _ = np.linalg.svd(basis / np.where(spreads > 1e-9, spreads, np.inf), False)
        turned = (rows - center) @ (left * sizes)
        svm = LinearSVC(dual=False).fit(turned, y)
        platt = LogisticRegression().fit(svm.decision_function(turned)[:, None], y)
        slope, weights = platt.coef_.item(), left * sizes @ svm.coef_[0]
        offset = svm.intercept_.item() - center @ weights
        return cls(slope * weights, float(slope * offset + platt.intercept_.item()))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """The probability of lesion."""
        return expit(rows @ self.weights + self.intercept)


@dataclass(frozen=True, eq=False)
class Borrowed:
    """Any scikit-learn classifier. It cannot be saved."""

    model: Any
    basis: np.ndarray | None

    @classmethod
    def fit(cls, rows: np.ndarray, y: np.ndarray, basis: Any, model: Any) -> Borrowed:
        """Fit a copy of the model."""
        return cls(clone(model).fit(_expand(rows, basis), y), basis)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """The probability of lesion."""
        return self.model.predict_proba(_expand(rows, self.basis))[:, 1]


def at_own_prior(probability: np.ndarray, prior: float, weights: np.ndarray) -> np.ndarray:
    """Move probabilities that were learnt at one share of lesion to the share in this scan.

    Patients' loads differ a hundredfold, so no fixed odds suit them all. The share is estimated
    by the EM steps of Saerens, Latinne and Decaestecker (2002).
    """
    probability, share = probability.astype(float), prior
    for _ in range(1000):
        raised = probability * (share / prior)
        moved = raised / (raised + (1 - probability) * ((1 - share) / (1 - prior)))
        last, share = share, (weights @ moved + _TRUST * prior) / (weights.sum() + _TRUST)
        if abs(share - last) < 1e-5 * last:
            break
    return moved


def _expand(rows: np.ndarray, basis: np.ndarray | None) -> np.ndarray:
    if basis is None:
        return rows
    check_memory(4.0 * len(rows) * basis.shape[1], "Making textons", "Use compact features.")
    return rows @ basis.astype(np.float32, copy=False)
