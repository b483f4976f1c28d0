"""RF-PHATE."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from isotherm.core import (
    Estimator,
    Matrix,
    RandomState,
    as_labels,
    check_integer,
    check_memory,
    check_number,
    group_means,
    sparse_product,
    working,
)
from isotherm.embed._arrange import upright_frame
from isotherm.embed._bagging import grow, replicates
from isotherm.embed._columns import Columns, as_table
from isotherm.embed._diffusion import check_walk_fits, potential, row_distances
from isotherm.embed._forest import Forest, find_leaves
from isotherm.embed._mds import classical_mds, smacof
from isotherm.embed._targets import Targets
from isotherm.embed._teleport import forest_kernel, teleporting_walk

_JUDGED_ROWS = 10_000


class RFPHATE(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A map of what matters for a label: `PHATE` on a random forest's proximities.

    Features that say nothing of the label are ignored. Each row is placed by the trees that never
    saw it, just as a new row is, so classes lie apart only as far as they can be predicted.
    Beyond the forest, time and memory are linear in rows times trees.

    Parameters
    ----------
    n_components
        Dimensions of the map.
    prediction_type
        "classification" or "regression". "auto" takes floats, and integers with over 50 different
        values, for a quantity.
    n_estimators
        The number of trees. "auto" is 500 up to 2,000 rows, and falls to 100 at 10,000.
    tree_params
        Settings of scikit-learn's decision trees, such as `{"min_samples_leaf": 5}` or
        `{"class_weight": "balanced"}`. The defaults are those of its random forests.
    n_landmark, t, gamma
        As for `PHATE`.
    beta
        The chance that a step follows the proximities. Otherwise it jumps anywhere, which joins
        classes that share no leaf. "auto" is the published 0.9, or more if over half of all walks
        would then jump, which curls up a long continuum.
    n_jobs, random_state, verbose
        Threads (None for all cores), seed, and progress (None for only on a terminal).

    Attributes
    ----------
    embedding_
        The map: centred, on its principal axes, with a root-mean-square radius of 1.
    oob_score_, oob_prediction_
        The forest's out-of-bag accuracy or R², and its prediction for each row.
    feature_importances_
        How much of that score is lost when a variable is shuffled, tree by tree (Breiman 2001).
        An irrelevant variable has about 0, however many values it takes.
    prediction_type_, classes_, n_estimators_, t_, beta_
        What was used. `classes_` is None for a quantity.

    References
    ----------
    Rhodes, Cutler, Wolf and Moon (2021), "Random forest-based diffusion information geometry for
    supervised visualization and data exploration", IEEE Statistical Signal Processing Workshop.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 10))
    >>> model = RFPHATE().fit(X, X[:, 3])
    >>> int(model.feature_importances_.argmax())
    3
    >>> bool(abs(np.corrcoef(model.embedding_[:, 0], X[:, 3])[0, 1]) > 0.85)
    True
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        prediction_type: str = "auto",
        n_estimators: int | str = "auto",
        tree_params: dict[str, Any] | None = None,
        n_landmark: int | None = 2000,
        t: int | str = "auto",
        gamma: float | str = 1,
        beta: float | str = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = 0,
        verbose: bool | int | None = None,
    ) -> None:
        self.n_components = n_components
        self.prediction_type = prediction_type
        self.n_estimators = n_estimators
        self.tree_params = tree_params
        self.n_landmark = n_landmark
        self.t = t
        self.gamma = gamma
        self.beta = beta
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: Any, groups: Any = None) -> RFPHATE:
        """Map the rows of X by what predicts y. Rows whose y is missing are placed as new ones.

        X is an array, sparse matrix or AnnData; or a DataFrame, which may hold text, categories,
        dates and gaps. `groups` marks rows that are not independent, such as one patient's cells.
        Each group is held out as one, and without them so are copies of a row, up to 5% of all.
        """
        self._check_settings()
        seed = self._seed()
        with working(self.n_jobs, self.verbose):
            table = as_table(X)
            columns, numbers = Columns.of(table)
            targets, n = Targets.of(y, numbers, self.prediction_type), numbers.shape[0]
            check_walk_fits(min(n, self.n_landmark or n))
            if groups is not None:
                groups = as_labels(groups, n, numbers.row_names, "groups").codes
            forest, known, hashes = self._grow(columns.for_growing(numbers), targets, groups, seed)
            at_leaves, t, beta = self._map_leaves(forest, known, seed)
            center, turn = upright_frame(forest.average(at_leaves))
            judged = np.random.default_rng(seed).permutation(known)[:_JUDGED_ROWS]
            importances = targets.importances(forest, columns, numbers, judged)
            predictions = targets.predict(forest, forest.asking)
        self._columns, self._forest, self._targets, self._hashes = columns, forest, targets, hashes
        self._at_leaves, self._n_features_out = (at_leaves - center) @ turn, self.n_components
        self.embedding_, self.t_, self.beta_ = forest.average(self._at_leaves), t, beta
        self.classes_, self.n_estimators_ = targets.classes, forest.leaves.shape[1]
        self.prediction_type_ = "regression" if targets.classes is None else "classification"
        self.oob_prediction_, self.oob_score_ = predictions, targets.score(predictions, known)
        self.feature_importances_ = importances
        self._set_features(_names(table), table.shape[1])
        return self

    def fit_transform(self, X: Any, y: Any, groups: Any = None) -> np.ndarray:
        """Map X, and return the map, of shape (rows, n_components)."""
        return self.fit(X, y, groups).embedding_.copy()

    def transform(self, X: Any) -> np.ndarray:
        """Place rows without their labels, at the mean position of their leaves.

        A training row lands on its own position, or on the mean of its copies' positions.
        """
        with working(self.n_jobs, self.verbose):
            numbers = self._new_numbers(X)
            positions = sparse_product(self._forest.spread(self._leaves(numbers)), self._at_leaves)
            size = 2**20 // numbers.shape[1] + 1
            hashes = np.concatenate(
                list(numbers.map_blocks(partial(_hashes, self._columns), size=size))
            )
            copies, distinct = pd.factorize(self._hashes)
            twins = pd.Index(distinct).get_indexer(hashes)
            positions[twins >= 0] = group_means(self.embedding_, copies)[twins[twins >= 0]]
            return positions

    def predict(self, X: Any) -> np.ndarray:
        """The forest's prediction of y for new rows."""
        with working(self.n_jobs, self.verbose):
            leaves = self._leaves(self._new_numbers(X))
            return self._targets.predict(self._forest, self._forest.spread(leaves))

    def proximities(self, X: Any = None, *, kind: str = "rfgap") -> sparse.csr_array:
        """The training rows, or new ones, by the training rows; see `forest_proximities`."""
        check_is_fitted(self)
        with working(self.n_jobs, self.verbose):
            leaves = None if X is None else self._leaves(self._new_numbers(X))
            return self._forest.proximities(leaves, kind)

    def _check_settings(self) -> None:
        check_integer("n_components", self.n_components)
        check_integer("n_estimators", self.n_estimators, also=["auto"])
        check_integer("n_landmark", self.n_landmark, self.n_components + 1, also=[None])
        check_integer("t", self.t, also=["auto", "knee"])
        check_number("gamma", self.gamma, -1, 1, also=["fisher"])
        check_number("beta", self.beta, 0, 1, exclusive=True, also=["auto"])
        if not isinstance(self.tree_params, dict | None):
            raise ValueError(f"tree_params must be a dict, not {self.tree_params!r}.")
        if "random_state" in (self.tree_params or {}):
            raise ValueError("Pass random_state to RFPHATE itself, and not in tree_params.")

    def _grow(
        self, scaled: Any, targets: Targets, groups: np.ndarray | None, seed: int
    ) -> tuple[Forest, np.ndarray, np.ndarray]:
        """The forest; the labelled rows, in an order that their values dictate; and all hashes."""
        hashes = Matrix(scaled).summary.row_hashes
        known = np.lexsort((targets.values, hashes))
        known = known[~np.isnan(targets.values[known])]
        units = replicates(hashes[known]) if groups is None else groups[known]
        n_trees = self.n_estimators
        n_trees = int(np.clip(10**6 // len(known), 100, 500) if n_trees == "auto" else n_trees)
        check_memory(150 * len(hashes) * n_trees, "The forest", "Lower n_estimators.")
        trees, weights = grow(
            scaled, targets, known, units, groups is not None, n_trees, self.tree_params or {}, seed
        )
        leaves = find_leaves(trees, Matrix(scaled), partial(Matrix.dense, dtype=np.float32))
        return Forest(trees, leaves, weights), known, hashes

    def _map_leaves(
        self, forest: Forest, known: np.ndarray, seed: int
    ) -> tuple[np.ndarray, int, float]:
        """Each leaf's position, which is the mean of its rows' landmarks; and t and β."""
        kernel, landmarks = forest_kernel(forest, known, self.n_landmark, seed)
        ends, t, beta = teleporting_walk(kernel, self.t, self.beta, exact=self.n_landmark is None)
        distances = row_distances(
            potential(ends, self.gamma), "euclidean", is_arc=self.gamma == "fisher"
        )
        positions = np.zeros((len(forest.leaves), self.n_components))
        positions[known] = smacof(distances, classical_mds(distances, self.n_components))[landmarks]
        return forest.leaf_means(positions), t, beta

    def _new_numbers(self, X: Any) -> Matrix:
        check_is_fitted(self)
        table = as_table(X)
        order = self._fitted_columns(_names(table), table.shape[1])
        ordered = table.columns(order) if isinstance(table, Matrix) else table.iloc[:, order]
        return self._columns.numbers(ordered)

    def _leaves(self, numbers: Matrix) -> np.ndarray:
        return find_leaves(self._forest.trees, numbers, self._columns.scaled)


def _names(table: pd.DataFrame | Matrix) -> pd.Index | None:
    return table.column_names if isinstance(table, Matrix) else table.columns


def _hashes(columns: Columns, block: Matrix) -> np.ndarray:
    return Matrix(columns.scaled(block)).summary.row_hashes
