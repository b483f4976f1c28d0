"""Multiresolution matrix factorisation."""

import math
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from isotherm.core import (
    Estimator,
    RandomState,
    align,
    as_matrix,
    check_choice,
    check_integer,
    squared_norms,
    working,
)
from isotherm.factor._levels import Levels, exhaustive, greedy, insert
from isotherm.factor._symmetric import symmetric_matrix

_MOST_TUPLES = 10**9
_QUICK_TUPLES = 10**6
_LARGEST_TUPLE = 32


class MMF(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """The hierarchy in a symmetric matrix that has nested blocks, and not low rank.

    C ≈ Q'HQ, with H diagonal but for a small core. Q is a product of rotations of k features. At
    each level one rotated feature, the *wavelet*, is left nearly unrelated to all others and
    retires. So early levels take what a few others explain, and what was unrelated from the start.
    Memory is O(m²) for m features.

    Parameters
    ----------
    k
        The features in each rotation, or all if there are fewer.
    search
        How each level's features are found. "exhaustive" tries all, at a cost of m^(k+1).
        "greedy" tries a few likely ones. "incremental" factors a tenth, and then adds the features
        one by one, as `add_features` does. "auto" is exhaustive while that is quick, then greedy.
    n_levels
        Fewer than the full m - k + 1 leave a larger core, and less error.
    matrix
        "precomputed" if X is the symmetric matrix. "correlation" or "covariance" if X is samples
        by features. Prefer correlation: features of low variance retire first for that alone.
    n_jobs, random_state, verbose
        Threads (None for all cores), seed, and progress (None for only on a terminal).

    Attributes
    ----------
    tuples_, wavelets_, rotations_
        Each level's k positions; the first of them, which retires; and its k-by-k rotation.
    diagonal_, core_, core_indices_
        H: its diagonal, and its block among the positions that never retire.
    errors_, relative_error_
        Each level's part of ‖C - Q'HQ‖², and ‖C - Q'HQ‖ / ‖C‖.
    scores_
        The length of each row of C - Q'HQ: what the hierarchy fails to explain about a feature.
        All are 0 if the matrix factors exactly.
    search_
        The search that was used.

    References
    ----------
    Kondor, Teneva and Garg (2014), "Multiresolution matrix factorization", ICML. Ithapu, Kondor,
    Johnson and Singh (2017), "The incremental multiresolution matrix factorization algorithm",
    CVPR.

    Examples
    --------
    >>> C = [[4, 1, 3, 1], [1, 4, 1, 2], [3, 1, 4, 1], [1, 2, 1, 4]]
    >>> model = MMF(2).fit(C)
    >>> np.allclose(model.approximation(), C)
    True
    >>> sorted(np.sort(model.tuples_[:2]).tolist())
    [[0, 2], [1, 3]]
    """

    def __init__(
        self,
        k: int = 3,
        *,
        search: str = "auto",
        n_levels: int | None = None,
        matrix: str = "precomputed",
        n_jobs: int | None = None,
        random_state: RandomState = 0,
        verbose: bool | int | None = None,
    ) -> None:
        self.k = k
        self.search = search
        self.n_levels = n_levels
        self.matrix = matrix
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.pairwise = True, self.matrix == "precomputed"
        return tags

    def fit(self, X: Any, y: Any = None) -> MMF:
        """Factor the symmetric matrix X, or the correlation or covariance of its columns."""
        check_integer("k", self.k, 2)
        check_choice("search", self.search, ["auto", "exhaustive", "greedy", "incremental"])
        check_integer("n_levels", self.n_levels, also=[None])
        seed = self._seed()
        with working(self.n_jobs, self.verbose):
            values, names = symmetric_matrix(X, self.matrix)
            levels, search = self._search(values, seed)
            self._record(values, levels, names)
        self.search_ = search
        return self

    def add_features(self, X: Any) -> MMF:
        """Extend the fit to a larger X, at O(k²m²) a feature, revising the levels as it goes.

        The old features are found by name, or else come first. All are then in the order of X.
        """
        check_is_fitted(self)
        with working(self.n_jobs, self.verbose):
            values, names = symmetric_matrix(X, self.matrix)
            old = np.arange(len(values))[align(names, self._features, "X", "feature")]
            if len(old := old[: self.n_features_in_]) < self.n_features_in_:
                raise ValueError(
                    f"X has {len(old):,} features, and the fit {self.n_features_in_:,}."
                )
            order = np.append(old, np.delete(np.arange(len(values)), old))
            if self._all_levels.tuples.shape[1] < min(self.k, len(values)):
                return self.fit(X)  # too few features for one whole rotation, so nothing to keep
            levels = insert(_normalized(values, order), self._all_levels)
            self._record(values, Levels(order[levels.tuples], levels.mirrors), names)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Each row x as Qx: a wavelet coefficient in the place of each feature that retired."""
        with working(self.n_jobs, self.verbose):
            return self._levels.apply(self._new_cells(X).to_array().T).T

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Rows of coefficients, back as rows of features."""
        with working(self.n_jobs, self.verbose):
            return self._levels.apply(self._new_cells(X).to_array().T, inverse=True).T

    def approximation(self) -> np.ndarray:
        """Q'HQ, as a dense matrix."""
        check_is_fitted(self)
        return self.dot(np.eye(self.n_features_in_))

    def dot(self, vectors: Any) -> np.ndarray:
        """Q'HQ times a vector, or a table with a row a feature, at O(k m) a vector."""
        return self._through(vectors, np.multiply, np.matmul)

    def solve(self, vectors: Any) -> np.ndarray:
        """As `dot`, with the inverse of Q'HQ."""
        sizes = np.abs(self._eigenvalues())
        if sizes.min() <= 1e-14 * sizes.max():
            raise ValueError(
                "The approximation is singular. Add a little to the matrix's diagonal."
            )
        return self._through(vectors, lambda diagonal, x: x / diagonal, np.linalg.solve)

    def slogdet(self) -> tuple[float, float]:
        """The sign of the determinant of Q'HQ, and the logarithm of its size."""
        with np.errstate(divide="ignore"):
            values = self._eigenvalues()
            return float(np.sign(values).prod()), float(np.log(np.abs(values)).sum())

    def edges(self) -> pd.DataFrame:
        """The hierarchy as a graph: at each `level`, from every other `feature` to the `wavelet`.

        `weight` is that feature's share of the wavelet, and `error` the level's.
        """
        names, (n_levels, k) = self.feature_labels(), self.tuples_.shape
        features, wavelets = self.tuples_[:, 1:].ravel(), self.wavelets_.repeat(k - 1)
        columns = {
            "level": np.arange(1, n_levels + 1).repeat(k - 1),
            "feature": names[features],
            "wavelet": names[wavelets],
            "weight": self.rotations_[:, 0, 1:].ravel() ** 2,
            "error": self.errors_.repeat(k - 1),
            "feature_index": features,
            "wavelet_index": wavelets,
        }
        return pd.DataFrame(columns)

    def feature_labels(self) -> pd.Index:
        """The features' names, or else their positions."""
        check_is_fitted(self)
        return pd.RangeIndex(self.n_features_in_) if self._features is None else self._features

    def stability(self, X: Any, n_seeds: int = 20) -> pd.DataFrame:
        """For every two features, the share of seeds with which they meet in a rotation."""
        check_integer("n_seeds", n_seeds)
        with working(self.n_jobs, self.verbose):
            values, names = symmetric_matrix(X, self.matrix)
            counts, first = np.zeros(values.shape), self._seed()
            for seed in range(first, first + n_seeds):
                tuples = self._search(values, seed)[0].tuples[: self.n_levels]
                counts[tuples[:, :, None], tuples[:, None]] += 1  # once, however often they meet
        np.fill_diagonal(counts, n_seeds)
        return pd.DataFrame(counts / n_seeds, names, names)

    def _search(self, values: np.ndarray, seed: int) -> tuple[Levels, str]:
        size, k, search = len(values), min(self.k, len(values)), self.search
        if k > _LARGEST_TUPLE:
            raise ValueError(
                f"k={k}, and the limit is {_LARGEST_TUPLE}. Larger blocks are for PCA."
            )
        n_tuples = math.comb(size + 1, k + 1) + size**4 // 1000
        if search == "auto":
            search = "exhaustive" if n_tuples <= _QUICK_TUPLES else "greedy"
        if search == "exhaustive" and n_tuples > _MOST_TUPLES:
            raise ValueError(
                f"An exhaustive search of {size:,} features with k={k} is too long. Use "
                "search='greedy' or 'incremental'."
            )
        # Shuffled from an order that the values dictate, so that the given one changes nothing.
        order = np.random.default_rng(seed).permutation(
            np.argsort(squared_norms(values), kind="stable")
        )
        work = _normalized(values, order)
        if search == "incremental":
            first = min(size, max(k + 1, -(-size // 10)))
            levels = insert(work, greedy(work[:first, :first], k, seed))
        else:
            levels = exhaustive(work, k) if search == "exhaustive" else greedy(work, k, seed)
        return Levels(order[levels.tuples], levels.mirrors), search

    def _record(self, values: np.ndarray, levels: Levels, names: pd.Index | None) -> None:
        if (self.n_levels or 0) > len(levels.tuples):
            raise ValueError(
                f"n_levels={self.n_levels}, but there are only {len(levels.tuples):,}."
            )
        used = Levels(levels.tuples[: self.n_levels], levels.mirrors[: self.n_levels])
        wavelets, rest = used.tuples[:, 0].copy(), used.apply(used.apply(values).T)
        core = np.delete(np.arange(len(values)), wavelets)
        self.diagonal_, self.core_ = rest.diagonal().copy(), rest[np.ix_(core, core)]
        rest[np.ix_(core, core)] = 0
        np.fill_diagonal(rest, 0)
        # Later rotations keep a retired row's length, so the error splits exactly by level.
        order = np.append(wavelets, core)
        self.errors_ = np.array(
            [2 * np.sum(rest[w, order[at:]] ** 2) for at, w in enumerate(wavelets)]
        )
        self.relative_error_ = float(np.sqrt(self.errors_.sum()) / (np.linalg.norm(values) or 1))
        self.scores_ = np.sqrt(squared_norms(used.apply(rest, inverse=True)))
        self.scores_ *= self.relative_error_ > 1e-14  # what is left is rounding
        self.tuples_, self.wavelets_, self.core_indices_ = used.tuples, wavelets, core
        self.rotations_ = (
            np.eye(used.mirrors.shape[1]) - 2 * used.mirrors[:, :, None] * used.mirrors[:, None]
        )
        self._levels, self._all_levels = used, levels
        self._set_features(names, len(values))

    def _eigenvalues(self) -> np.ndarray:
        check_is_fitted(self)
        return np.append(self.diagonal_[self.wavelets_], np.linalg.eigvalsh(self.core_))

    def _through(self, vectors: Any, by_diagonal: Any, by_core: Any) -> np.ndarray:
        check_is_fitted(self)
        is_flat = np.ndim(vectors) == 1
        table = as_matrix(pd.DataFrame(vectors) if is_flat else vectors, "vectors")
        with working(self.n_jobs, self.verbose):
            rows = self._levels.apply(
                table.to_array()[self._fitted_columns(table.row_names, table.shape[0])]
            )
            rows[self.wavelets_] = by_diagonal(
                self.diagonal_[self.wavelets_, None], rows[self.wavelets_]
            )
            rows[self.core_indices_] = by_core(self.core_, rows[self.core_indices_])
            rows = self._levels.apply(rows, inverse=True)
        return rows[:, 0] if is_flat else rows


def _normalized(values: np.ndarray, order: np.ndarray) -> np.ndarray:
    """In that order, and of a size whose fourth powers neither overflow nor vanish."""
    work = values[np.ix_(order, order)]
    return np.ldexp(work, -np.frexp(max(work.max(), -work.min()))[1], out=work)
