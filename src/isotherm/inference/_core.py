"""Deductive mode finding: peeling a cohort down to its typical core."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import OutlierMixin
from sklearn.utils import Tags

from isotherm.core import (
    Estimator,
    Matrix,
    RandomState,
    as_columns,
    as_matrix,
    as_seed,
    beside,
    check_choice,
    check_integer,
    check_number,
    examples,
    imap,
    working,
)
from isotherm.inference._peeling import Collapse, Path, peel, robust_order
from isotherm.inference.terms import (
    as_table,
    basis,
    covariate_columns,
    encode,
    feature_names,
    row_names,
    with_intercept,
)

_SIMULATIONS, _MOST_COMPONENTS, _FEWEST = 199, 10, 8


@dataclass(frozen=True, eq=False, repr=False)
class Core:
    """What `find_core` found.

    Attributes
    ----------
    mask, n_outliers
        Who is in the core, and how many are significantly outside it.
    path
        A row for each subject removed, in order: twice the log `likelihood_ratio`, and `pvalue`.
    mean
        The core's mean, which is the mode.
    contributions
        For each subject outside the core, each feature's term of its squared distance.
    """

    mask: pd.Series
    n_outliers: int
    path: pd.DataFrame
    mean: pd.Series
    contributions: pd.DataFrame
    alpha: float
    _deviations: np.ndarray
    _whitening: np.ndarray
    _powers: np.ndarray | None
    _is_adjusted: bool

    @property
    def covariance(self) -> pd.DataFrame:
        """That of the core, after any covariates."""
        return pd.DataFrame(self._deviations.T @ self._deviations, self.mean.index, self.mean.index)

    def pvalues(self, X: Any) -> np.ndarray:
        """For each new row on its own, the p-value of its belonging to the core."""
        (n, d), distances = (self.mask.sum(), self._whitening.shape[1]), self.distances(X)
        return stats.f.sf(distances * n * (n - d) / (d * (n**2 - 1)), d, n - d)

    def distances(self, X: Any) -> np.ndarray:
        """The squared Mahalanobis distances of rows from the core."""
        if self._is_adjusted:
            raise ValueError("New rows cannot be judged by a core that was found with covariates.")
        matrix = beside(Matrix(self._deviations, None, self.mean.index), X, "X")
        values = _transformed(matrix.to_dense("Pass fewer rows.", float), self._powers)
        return np.square((values - self.mean.to_numpy()) @ self._whitening).sum(axis=1)

    def __repr__(self) -> str:
        outside = self.path.iloc[: len(self.contributions)]
        text = (
            f"A core of {self.mask.sum():,} of {len(self.mask):,} subjects. At a level of "
            f"{self.alpha:g}, {self.n_outliers:,} of the {len(self.path):,} peeled are outliers."
        )
        if self.n_outliers == len(self.path):
            text += "\nThere may be more; or the data is skewed, and needs power_transform=True."
        if outside.empty:
            return text
        table = outside.assign(mostly=self.contributions.idxmax(axis=1).to_numpy())
        return f"{text}\n{table.to_string(max_rows=12, float_format='{:.3g}'.format)}"


def find_core(
    X: Any,
    *,
    covariates: Any = None,
    alpha: float = 0.05,
    max_fraction: float = 0.25,
    core_size: int | None = None,
    direction: Any = None,
    power_transform: bool = False,
    start: str = "all",
    n_jobs: int | None = None,
    random_state: RandomState = 0,
) -> Core:
    """Remove the subject who deviates most by likelihood ratio, one at a time, down to a core.

    The outliers are all who left up to the last significant step, so that they cannot hide each
    other. Gaussian data gives any with probability `alpha`. With more features than a quarter of
    the rows, up to 10 principal components are peeled. Compare the core with the rest only on other
    variables: on these they differ by construction.

    Parameters
    ----------
    covariates
        Numbers or labels, such as age and sex, that may explain a deviation.
    max_fraction, core_size
        The share to peel, up to a half; or the size to peel down to, with no error control.
    direction
        A weight for each feature. Only subjects above the mean of that score may leave.
    power_transform
        Make skewed features more Gaussian first (Yeo and Johnson 2000).
    start
        "robust" removes rows by their distance from the tightest half. It finds a tight group of
        outliers that is over 1 / (features + 1) of the rows, and is calibrated by simulation.

    References
    ----------
    The outline is Ithapu's, the statistic Wilks' (1963), and the stopping rule Rosner's (1983).

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> X[:4] += 6
    >>> find_core(X).n_outliers
    4
    """
    check_number("alpha", alpha, 0, 0.5, exclusive=True)
    check_number("max_fraction", max_fraction, 0, 0.5, exclusive=True)
    check_integer("core_size", core_size, also=[None])
    check_choice("start", start, ["all", "robust"])
    matrix, seed = as_columns(X, "X"), as_seed(random_state)
    n, names, features = matrix.shape[0], row_names(matrix), feature_names(matrix)
    if n < _FEWEST:
        raise ValueError(f"X has {n} sample(s), and needs at least {_FEWEST}.")
    values = matrix.to_dense("Use fewer features.", float)
    powers = _powers(values) if power_transform else None
    values, others = (
        _transformed(values, powers),
        covariate_columns(covariates, n, matrix.row_names),
    )
    with working(n_jobs):
        fitted = basis(with_intercept(others))
        rest, axes = _axes(values, fitted)
        scores, d = (values - values.mean(axis=0)) @ axes, axes.shape[1]
        is_eligible = (
            np.ones(n, bool) if direction is None else rest @ _weights(direction, features) > 0
        )
        most = min(n - max(2 * d + 2, fitted.shape[1] + d + 2), int(is_eligible.sum()))
        if most < 1 or (core_size is not None and not n - most <= core_size <= n):
            raise ValueError(f"Of these {n} rows, the core must keep at least {max(n - most, 0)}.")
        n_steps = max(min(int(max_fraction * n), most), n - (core_size or n), 1)

        def run(own: np.ndarray, eligible: np.ndarray) -> Path:
            forced = robust_order(own - fitted @ (fitted.T @ own)) if start == "robust" else None
            forced = None if forced is None else forced[eligible[forced]]
            return peel(own, others, n_steps, is_eligible=eligible, forced=forced)

        try:
            path = run(scores, is_eligible)
        except Collapse as collapse:
            flat = features[
                (np.ptp(values[collapse.left], axis=0) == 0) & (np.ptp(values, axis=0) > 0)
            ]
            raise ValueError(
                f"Most rows are equal in {examples(flat) or 'a sum of features'}, so all others "
                "would pass for outliers. Leave that out, or give it as a covariate."
            ) from None
        pvalues = path.pvalues
        if start == "robust":

            def least(draw: int) -> float:
                noise = np.random.default_rng([seed, draw]).normal(size=scores.shape)
                return run(noise, np.ones(n, bool)).pvalues.min()

            null = np.sort(
                list(imap(least, range(max(_SIMULATIONS, int(1 / alpha))), "Simulations"))
            )
            pvalues = (1 + np.searchsorted(null, pvalues, "right")) / (1 + len(null))
    n_outliers = int(np.flatnonzero(pvalues <= alpha).max(initial=-1)) + 1
    outside = path.order[: n_outliers if core_size is None else n - core_size]
    mask, design = ~np.isin(np.arange(n), outside), with_intercept(others)
    weights, _, rank, _ = np.linalg.lstsq(design[mask], values[mask])
    deviations = values - design @ weights
    inside = deviations[mask] / np.sqrt(mask.sum() - rank)
    whitening = axes @ np.linalg.inv(np.linalg.qr(inside @ axes, mode="r"))
    ratios = -(n - np.arange(n_steps)) * np.log1p(-path.shares)
    terms = deviations[outside] * (deviations[outside] @ whitening @ whitening.T)
    return Core(
        pd.Series(mask, names),
        n_outliers,
        pd.DataFrame({"likelihood_ratio": ratios, "pvalue": pvalues}, names[path.order]),
        pd.Series(values[mask].mean(axis=0), features),
        pd.DataFrame(terms, names[outside], features),
        alpha,
        inside,
        whitening,
        powers,
        covariates is not None,
    )


def _axes(values: np.ndarray, fitted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The residuals, and the directions to peel in.

    Principal components of Gaussian rows keep the Beta law exactly (Läuter 1996).
    """
    rest = values - values.mean(axis=0)
    rest -= fitted @ (fitted.T @ rest)
    spreads = np.where(rest.std(axis=0) > 1e-7 * values.std(axis=0), rest.std(axis=0), np.inf)
    spreads[np.ptp(values, axis=0) == 0] = np.inf
    _, strengths, axes = np.linalg.svd(rest / spreads, full_matrices=False)
    if not (d := int(np.sum(strengths > 1e-6 * np.sqrt(len(values))))):
        raise ValueError("Every feature of X is constant, or follows from the covariates.")
    d = d if 4 * d <= len(values) else min(_MOST_COMPONENTS, len(values) // 5)
    return rest, axes[:d].T / strengths[:d] / spreads[:, None]


def _weights(direction: Any, features: pd.Index) -> np.ndarray:
    if isinstance(direction, dict | pd.Series):
        if len(unknown := pd.Series(direction).index.difference(features)):
            raise ValueError(f"direction names no feature of X: {examples(unknown)}.")
        return pd.Series(direction).reindex(features, fill_value=0).to_numpy(float)
    return as_table(np.atleast_1d(direction), len(features), None, "direction").to_numpy(float)[
        :, 0
    ]


def _powers(values: np.ndarray) -> np.ndarray:
    """Each column's unit and exponent."""
    units = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1) / 100
    fits = [stats.yeojohnson_normmax(x) if np.ptp(x) else 1 for x in (values / units).T]
    return np.array([units, fits])


def _transformed(values: np.ndarray, powers: np.ndarray | None) -> np.ndarray:
    if powers is None:
        return values
    return np.column_stack(
        list(map(stats.yeojohnson, (values / powers[0]).T, powers[1], strict=True))
    )


class CoreDetector(OutlierMixin, Estimator):
    """`find_core` as a scikit-learn outlier detector.

    Attributes
    ----------
    core_
        The result.
    offset_
        The score under which a row is an outlier: that of the last of the fitted ones or, if it is
        higher, that which any of as many typical rows passes with probability `alpha`.
    """

    def __init__(
        self, alpha: float = 0.05, *, max_fraction: float = 0.25, start: str = "all"
    ) -> None:
        self.alpha = alpha
        self.max_fraction = max_fraction
        self.start = start

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any = None) -> CoreDetector:
        """Find the core of X's rows."""
        matrix = as_matrix(X)
        self.core_ = core = find_core(matrix, **self.get_params())
        self._set_features(matrix.column_names, matrix.shape[1])
        n, d = core.mask.sum(), core._whitening.shape[1]
        usual = stats.f.isf(self.alpha / n, d, n - d) * d * (n**2 - 1) / (n * (n - d))
        distances = core.distances(matrix)
        bar = min(usual, distances[~core.mask].min(initial=np.inf) * (1 - 1e-9))
        self.offset_ = -max(bar, distances[core.mask].max() * (1 + 1e-9))
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """The negated squared distance from the core."""
        matrix = self._new_cells(X)
        return -self.core_.distances(matrix.named(None, None))

    def decision_function(self, X: Any) -> np.ndarray:
        """The scores less `offset_`."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """1 for a typical row, and -1 for an outlier."""
        return np.where(self.decision_function(X) < 0, -1, 1)


def visit_trends(X: Any, subject: Any, time: Any) -> pd.DataFrame:
    """From visits to a row a subject: each feature's level at the mean time, and its slope."""
    matrix = as_columns(X, "X")
    n, rows = matrix.shape[0], matrix.row_names
    who = as_table(subject, n, rows, "subject").iloc[:, 0].to_numpy()
    times = encode(as_table(time, n, rows, "time"))
    if times.shape[1] != 1:
        raise ValueError("time must hold numbers or dates.")
    when = times.iloc[:, 0] - times.iloc[:, 0].mean()
    if len(single := (counts := when.groupby(who).nunique()).index[counts < 2]):
        raise ValueError(f"A slope needs two times, and these have one: {examples(single)}.")
    if counts.nunique() > 1:
        warnings.warn(
            "Subjects with fewer visits have noisier slopes, and leave a core too readily.",
            stacklevel=2,
        )
    values, lags = (
        pd.DataFrame(matrix.to_array(), columns=feature_names(matrix)),
        when - when.groupby(who).transform("mean"),
    )
    slopes = values.mul(lags, axis=0).groupby(who).sum().div((lags**2).groupby(who).sum(), axis=0)
    levels = values.groupby(who).mean() - slopes.mul(when.groupby(who).mean(), axis=0)
    return levels.add_suffix(" level").join(slopes.add_suffix(" slope"))
