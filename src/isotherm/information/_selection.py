"""Choosing features by what they say about a target."""

from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from isotherm.core import (
    Estimator,
    Matrix,
    RandomState,
    as_matrix,
    as_seed,
    check_choice,
    check_integer,
    imap,
    progress,
    working,
)
from isotherm.information._bayes import bayes_error
from isotherm.information._mutual import Variable, kraskov, shannon
from isotherm.information._near import queried
from isotherm.information._points import dense, parted_scores
from isotherm.information._spacings import label_information

_SHORTLIST = 50


def feature_information(
    X: Any, y: Any, *, n_jobs: int | None = None, random_state: RandomState = 0
) -> np.ndarray:
    """Each column's `mutual_information` with y, a label or a quantity. It suits `SelectKBest`.

    X may be sparse or on disk. Against a label, the cost is one sort of each column's non-zeros.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 4))
    >>> int(feature_information(X, np.abs(X[:, 2]) > 1).argmax())
    2
    """
    matrix, seed = as_matrix(X), as_seed(random_state)
    with working(n_jobs):
        return _scores(matrix, _target(y, matrix, seed), seed)


def _target(y: Any, matrix: Matrix, seed: int) -> Variable:
    if y is None:
        raise ValueError("Ranking features requires y to be passed, but the target y is None.")
    if matrix.shape[0] < 4:
        raise ValueError(f"X has {matrix.shape[0]} sample(s), and needs at least 4.")
    return (
        Variable.of(y, "y")
        .beside(matrix.row_names, matrix.shape[0], "y")
        .scored(np.random.default_rng(seed))
    )


def _scores(matrix: Matrix, y: Variable, seed: int) -> np.ndarray:
    width = max(1, 2**20 // matrix.shape[0])
    parts: list[np.ndarray] = []
    # A few thousand columns at a time, since a panel is dense.
    for columns in np.array_split(np.arange(matrix.shape[1]), -(-matrix.shape[1] // (32 * width))):
        own = matrix.columns(columns)
        parts += own.map_columns(
            partial(_panel, y, seed), width=min(width, len(columns) // 2 + 1), label="Features"
        )
    return np.maximum(np.concatenate(parts), 0)


def _panel(y: Variable, seed: int, columns: np.ndarray) -> np.ndarray:
    if y.is_label:
        return label_information(columns, y.values[:, 0], seed)
    k = np.array([int(np.clip(np.sqrt(len(columns)) / 5, 3, 10))])
    scores = (parted_scores(x[:, None], np.random.default_rng([seed, 1])) for x in columns.T)
    return np.array([kraskov(x, y.values, k)[0] for x in scores]) * (np.ptp(columns, axis=0) > 0)


def _best_pair(values: np.ndarray, y: Variable, seed: int) -> list[int]:
    """The two columns that say most together, though each may say nothing alone."""
    rows, pairs = queried(values, 2000), list(map(list, combinations(range(values.shape[1]), 2)))
    values, y, k = values[rows], y.rows(rows), min(10, len(rows) - 1)

    def together(pair: list[int]) -> float:
        return shannon(Variable(values[:, pair], False, None), y, "knn", k, seed)[1][0]

    return pairs[np.argmax(list(imap(together, pairs, "Pairs")))]


class InformationSelector(SelectorMixin, Estimator):
    """Choose features one at a time, by what each adds to the others about y.

    Parameters
    ----------
    n_features
        How many to choose, or all if there are fewer.
    criterion
        "mrmr": information about y, less the mean information about those chosen (Peng, Long and
        Ding 2005). "joint": information of the whole set, from the best pair on. "bayes": the
        upper bound of `bayes_error`. The last two lose their edge past about 10 features. All
        choose among the best max(50, 5 `n_features`) by `feature_information`.
    n_jobs, random_state, verbose
        Threads (None for all cores), seed, and progress (None for only on a terminal).

    Attributes
    ----------
    scores_
        Each feature's own information about y.
    chosen_, gains_
        The positions in the order of choice, and the criterion at each.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 5))
    >>> X[:, 1] = X[:, 0] + 0.01 * X[:, 1]
    >>> int(InformationSelector(2).fit(X, 2 * X[:, 0] + X[:, 3]).chosen_[1])
    3
    """

    def __init__(
        self,
        n_features: int = 10,
        *,
        criterion: str = "mrmr",
        n_jobs: int | None = None,
        random_state: RandomState = 0,
        verbose: bool | int | None = None,
    ) -> None:
        self.n_features = n_features
        self.criterion = criterion
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: Any) -> InformationSelector:
        """Choose among the columns of X, for a label or a quantity y."""
        check_integer("n_features", self.n_features)
        check_choice("criterion", self.criterion, ["mrmr", "joint", "bayes"])
        seed, matrix = self._seed(), as_matrix(X)
        target = _target(y, matrix, seed)
        if not np.ptp(target.values):
            raise ValueError("y has one class or value, so no feature can say anything about it.")
        if self.criterion == "bayes" and not target.is_label:
            raise ValueError("criterion='bayes' needs y to be a label.")
        with working(self.n_jobs, self.verbose):
            scores = _scores(matrix, target, seed)
            varies = matrix.summary.highs > matrix.summary.lows
            pool = np.lexsort((-scores, ~varies))[: max(_SHORTLIST, 5 * self.n_features)]
            chosen, gains = self._forward(dense(matrix.columns(pool)), scores[pool], target, seed)
        self.scores_, self.chosen_, self.gains_ = scores, pool[chosen], np.array(gains)
        self._set_features(matrix.column_names, matrix.shape[1])
        return self

    def transform(self, X: Any) -> Any:
        """The chosen columns, in their order in the fit."""
        return self._new_cells(X).columns(np.sort(self.chosen_)).values

    def _forward(
        self, values: np.ndarray, own: np.ndarray, y: Variable, seed: int
    ) -> tuple[list[int], list[float]]:
        chosen: list[int] = []
        gains, overlap, varies = [], np.zeros(len(own)), np.ptp(values, axis=0) > 0

        def together(column: int) -> float:
            part = values[:, [*chosen, column]]
            if self.criterion == "bayes":
                return -bayes_error(part, y.values[:, 0], random_state=seed).upper
            return float(
                shannon(Variable(part, False, None), y, "knn", min(10, len(part) - 1), seed)[1][0]
            )

        for count in progress(range(min(self.n_features, len(own))), "Choices"):
            left = np.delete(np.arange(len(own)), chosen)
            left = left[varies[left]] if varies[left].any() else left
            if self.criterion == "mrmr":
                merits = own[left] - overlap[left] / max(1, count)
            else:
                merits = np.fromiter(imap(together, left.tolist()), float)
            if self.criterion == "joint" and not count and min(self.n_features, len(left)) > 1:
                merits[
                    np.delete(np.arange(len(left)), _best_pair(values[:, left], y, seed))
                ] = -np.inf
            chosen.append(int(left[merits.argmax()]))
            gains.append(float(merits.max()))
            if self.criterion == "mrmr":
                last = Variable.of(values[:, chosen[-1]], "X").scored(
                    np.random.default_rng([seed, 2])
                )
                overlap[left] += _scores(Matrix(values[:, left]), last, seed)
        return chosen, gains

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.chosen_)
