"""Prediction from several views, with a reward for their agreement."""

from collections.abc import Collection, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import log_expit, log_softmax
from sklearn.base import ClassifierMixin, RegressorMixin, clone
from sklearn.metrics import accuracy_score, r2_score

from isotherm.core import (
    RandomState,
    as_seed,
    check_choice,
    check_integer,
    check_number,
    examples,
    imap,
    suggest,
    working,
)
from isotherm.inference import Loss, lasso_path, terms
from isotherm.multiview._agreement import Columns, Losses, Training
from isotherm.multiview._scaled import Scaled
from isotherm.multiview._structure import Fold, Structure, checked_structure, folds, splitter_beside
from isotherm.multiview._views import ViewEstimator, Views, outcome_beside

_AGREEMENTS = np.array([0, 0.2, 0.4, 0.6, 0.8, 1, 3, 5, 9])


class _Cooperative(ViewEstimator):
    _is_quadratic: bool

    def __init__(
        self,
        *,
        agreement: Any = "cv",
        alpha: Any = "cv",
        l1_ratio: float = 1.0,
        penalty_factors: Any = None,
        adaptive: bool = False,
        n_alphas: int = 100,
        cv: Any = 10,
        choice: str = "best",
        n_jobs: int | None = None,
        random_state: RandomState = 0,
        verbose: bool | int | None = None,
    ) -> None:
        self.agreement = agreement
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.penalty_factors = penalty_factors
        self.adaptive = adaptive
        self.n_alphas = n_alphas
        self.cv = cv
        self.choice = choice
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _targets(self, y: Any, views: Views) -> tuple[np.ndarray, np.ndarray | None]:
        """A column for each model, and the classes that folds balance."""
        raise NotImplementedError

    def _errors(self, fits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The mean loss at each penalty, for fits of models by rows by penalties."""
        raise NotImplementedError

    def _check(self) -> None:
        for name in ("agreement", "alpha"):
            for value in np.ravel(np.array(getattr(self, name), object)):
                check_number(name, value, also=["cv"] * np.isscalar(getattr(self, name)))
        check_number("l1_ratio", self.l1_ratio, 0, 1)
        check_integer("n_alphas", self.n_alphas, 2)
        check_choice("choice", self.choice, ["best", "sparsest"])
        check_choice("adaptive", self.adaptive, [False, True])

    def fit(self, views: Any, y: Any, *, structure: Structure | None = None) -> Self:
        """Learn to predict y; see `Views`.

        A structure sets the folds. Its batches and covariates are fitted without a penalty, and
        are held at their means in predictions.
        """
        self._check()
        with working(self.n_jobs, self.verbose):
            views = Views.of(views)
            tables = [Scaled.of(own, ddof=0) for own in views.complete()]
            targets, classes = self._targets(outcome_beside(y, views.samples), views)
            n = len(views)
            structure = checked_structure(structure, n, views.samples)
            free = np.ones((n, 1)) if structure is None else structure.nuisance()
            self._remember(views)
            rhos = self._agreements(len(tables))
            is_fixed = len(rhos) == np.size(self.alpha) == 1 and str(self.alpha) != "cv"
            splits = []
            if not is_fixed or self.adaptive:
                cv = splitter_beside(self.cv, views)
                splits = folds(n, cv, as_seed(self.random_state), structure, classes)
            level = targets.mean(axis=0) * self._is_quadratic
            training = Training(
                [*tables, Scaled.plain(free)],
                targets - level,
                [train for train, _ in splits],
                is_quadratic=self._is_quadratic,
            )
            columns, losses = training.fold(None)
            factors = [self._factors(tables, targets, rho, splits, free.shape[1]) for rho in rhos]
            grids = [
                self._alphas(losses, own, n) for own in factors[: None if self.adaptive else 1]
            ]
            grids = list(np.broadcast_to(grids, (len(rhos), len(grids[0]))))
            settings = list(zip(rhos, grids, factors, strict=True))
            best, stop = self._choose(training, splits, settings)
            rho, grid, own = settings[best]
            self.agreement_, self.alpha_, self.alphas_ = float(rho), float(grid[stop]), grid
            paths = [self._path(loss, grid, own, 1e-8) for loss in losses.each(rho)]
            self._report(columns, paths, stop, level)
        return self

    def _agreements(self, n_views: int) -> np.ndarray:
        if n_views == 1:
            return np.zeros(1)
        if isinstance(self.agreement, str):  # a logistic loss bends a quarter as much
            return _AGREEMENTS / (1 if self._is_quadratic else 4)
        return np.unique(np.array(self.agreement, float))

    def _factors(
        self, tables: list[Scaled], targets: np.ndarray, rho: float, splits: list[Fold], n_free: int
    ) -> np.ndarray:
        given = self.penalty_factors if self.penalty_factors is not None else {}
        if not isinstance(given, Mapping | pd.Series):
            if not isinstance(given, Collection) or len(given) != len(tables):
                raise ValueError(
                    f"penalty_factors needs one entry for each of {len(tables)} views. An entry is "
                    "a number, or a list with one for each of that view's features."
                )
            given = zip(self.features_, given, strict=True)
        given = dict(given)
        if unknown := [name for name in given if name not in self.features_]:
            raise ValueError(
                f"penalty_factors names no view. {suggest(unknown[0], self.features_)}"
            )
        shares = _view_penalties(tables, targets, rho, splits) if self.adaptive else None
        parts = []
        for m, (name, features) in enumerate(self.features_.items()):
            own = given.get(name, 1)
            own = np.full(len(features), own) if np.isscalar(own) else own
            own = terms.as_numbers(own, len(features), self._names[name], "penalty_factors")
            parts.append(own * (1 if shares is None else shares[m]))
        if (joined := np.concatenate(parts)).min() < 0 or not joined.any():
            raise ValueError("penalty_factors cannot be negative, or all zero.")
        return np.append(joined / joined.mean(), np.zeros(n_free))

    def _alphas(self, losses: Losses, factors: np.ndarray, n: int) -> np.ndarray:
        if not isinstance(self.alpha, str):
            return np.unique(np.array(self.alpha, float))[::-1]
        largest, is_penalized = 0.0, factors > 0
        for loss in losses.each(0):
            pull = loss.at(*next(lasso_path(loss, np.array([1e150]), factors, 1, 1e-9)))[1][0]
            largest = max(largest, np.abs(pull[is_penalized] / factors[is_penalized]).max())
        least = 0.01 if n < is_penalized.sum() else 1e-4
        return (largest or 1) / max(self.l1_ratio, 1e-3) * np.geomspace(1, least, self.n_alphas)

    def _path(self, loss: Loss, grid: np.ndarray, factors: np.ndarray, tol: float) -> Any:
        """The features that ever enter, and their weights at each penalty."""
        pieces = list(lasso_path(loss, grid, factors, self.l1_ratio, tol))
        pieces = [(used[own.any(axis=0)], own[:, own.any(axis=0)]) for used, own in pieces]
        ever, done = np.unique(np.concatenate([used for used, _ in pieces])), 0
        weights = np.zeros((len(grid), len(ever)))
        for used, own in pieces:
            weights[done : done + len(own), np.searchsorted(ever, used)] = own
            done += len(own)
        return ever, weights

    def _choose(
        self, training: Training, splits: list[Fold], settings: list[Any]
    ) -> tuple[int, int]:
        """Positions of the weight of agreement, and of its penalty."""
        self.cv_results_ = None
        if not splits:
            return 0, 0

        def in_fold(fold: int) -> list[np.ndarray]:
            (columns, losses), test, found = training.fold(fold), splits[fold][1], []
            held_out = Columns([table.like(table.values[test]) for table in columns.tables])
            for rho, grid, factors in settings:
                tol = 1e-6 if self._is_quadratic else 2e-3
                paths = (self._path(loss, grid, factors, tol) for loss in losses.each(rho))
                fits = np.array([held_out.dense(used) @ weights.T for used, weights in paths])
                found.append(self._errors(fits, training.targets[test]))
            return found

        errors = np.array(list(imap(in_fold, range(len(splits)), "Folds")))
        sizes = [len(test) for _, test in splits]
        means = np.average(errors, axis=0, weights=sizes)
        variances = np.average((errors - means) ** 2, axis=0, weights=sizes)
        spreads = np.sqrt(variances / max(len(splits) - 1, 1))
        rhos, grids, _ = zip(*settings, strict=True)
        table = np.repeat(rhos, means.shape[1]), np.ravel(grids), means.ravel(), spreads.ravel()
        self.cv_results_ = pd.DataFrame(
            np.transpose(table), None, ["agreement", "alpha", "error", "se"]
        )
        best, stop = np.unravel_index(means.argmin(), means.shape)
        if self.choice == "sparsest":
            stop = np.argmax(means[best] <= means[best, stop] + spreads[best, stop])
        return int(best), int(stop)

    def _report(self, columns: Columns, paths: list[Any], stop: int, level: np.ndarray) -> None:
        *views, _ = columns.tables
        factors = np.concatenate([table.factors for table in columns.tables])
        weights, self.path_ = np.zeros((len(factors), len(paths))), []
        for model, (used, own) in enumerate(paths):
            weights[used, model] = own[stop]
            wide = sparse.csr_array(own * factors[used])
            wide = sparse.csr_array(
                (wide.data, used[wide.indices], wide.indptr), (len(own), len(factors))
            )
            self.path_.append(wide[:, : columns.edges[-2]])
        *parts, free = np.split(weights * factors[:, None], columns.edges[1:-1])
        self._means = dict(zip(self.features_, (table.means for table in views), strict=True))
        self._coef = dict(zip(self.features_, parts, strict=True))
        self._level = level + free[0] - columns.tables[-1].means @ free
        intercept = self._level - sum(self._means[name] @ own for name, own in self._coef.items())
        is_single = len(paths) == 1
        self.intercept_ = float(intercept[0]) if is_single else intercept
        self.coef_ = {
            name: pd.Series(own[:, 0], self.features_[name])
            if is_single
            else pd.DataFrame(own, self.features_[name], getattr(self, "classes_", None))
            for name, own in self._coef.items()
        }

    def _parts(self, views: Views) -> dict[Any, np.ndarray]:
        return {
            name: table.values @ self._coef[name] - self._means[name] @ self._coef[name]
            for name, table in zip(views.tables, views.complete(), strict=True)
        }

    def _linear(self, views: Any) -> np.ndarray:
        views = self._new_views(views)
        if lacking := [name for name in self.features_ if name not in views.tables]:
            raise ValueError(
                f"A prediction needs every view, and these are absent: {examples(lacking)}. Fill "
                "them in with MosaicFactors, or fit without them."
            )
        return self._level + sum(self._parts(views).values())

    def predict_views(self, views: Any) -> pd.DataFrame:
        """Each view's part of the linear predictor, about its mean: a column a view (and class)."""
        views = self._new_views(views)
        parts = {name: pd.DataFrame(own, views.index) for name, own in self._parts(views).items()}
        table = pd.concat(parts, axis=1)
        if len(self._level) == 1:
            return table.droplevel(1, axis=1)
        return table.rename(columns=dict(enumerate(getattr(self, "classes_", []))), level=1)

    def contributions(self, views: Any, y: Any, *, structure: Structure | None = None) -> pd.Series:
        """How much the cross-validated error rises when each view is left out of a new fit."""
        views = Views.of(views)
        if len(views.complete()) < 2 or self.penalty_factors is not None:
            raise ValueError("Contributions need at least 2 views, and no penalty_factors.")
        tables = {k: own.named(views.samples, own.column_names) for k, own in views.tables.items()}

        def error(names: list[Any]) -> float:
            model = clone(self).set_params(alpha="cv")
            model.fit({name: tables[name] for name in names}, y, structure=structure)
            return model.cv_results_["error"].min()

        without = {name: error([k for k in tables if k != name]) for name in tables}
        return pd.Series(without, name="contribution") - error(list(tables))


class CooperativeRegressor(RegressorMixin, _Cooperative):
    """Cooperative learning (Ding, Li, Narasimhan and Tibshirani 2022).

    With each view's fit f_m, it minimises ‖y - Σf_m‖²/2n + ρ Σ‖f_a - f_b‖²/2n over pairs of views,
    plus an elastic net on the scaled features. ρ = 0 is one lasso on all views, and ρ = 1 averages
    separate ones. Sparse input stays sparse.

    Parameters
    ----------
    agreement, alpha
        ρ and the penalty: a number, a list to choose from, or "cv" for the usual lists.
    l1_ratio
        1 is the lasso, and 0 is ridge regression.
    penalty_factors
        A dict or list with an entry a view: its share of the penalty, or each of its features'.
        0 is no penalty.
    adaptive
        Learn each view's share, which shuts out a useless one. `cv_results_` is then optimistic.
    n_alphas, cv
        The number of penalties; and the number of folds, or a splitter.
    choice
        "best" has the least held-out error. "sparsest" is within a standard error of it.

    Attributes
    ----------
    coef_, intercept_
        For each view, its coefficients on the scale of the input; and the intercept.
    agreement_, alpha_
        The values chosen.
    cv_results_
        The held-out `error` and its `se`, at each `agreement` and `alpha`.
    alphas_, path_
        The penalties at `agreement_`, and a list of one sparse matrix of their coefficients.

    Examples
    --------
    >>> X, Z = np.random.default_rng(0).normal(size=(2, 100, 3))
    >>> model = CooperativeRegressor().fit({"x": X, "z": Z}, 2 * X[:, 0] - Z[:, 1])
    >>> round(model.coef_["x"][0]), round(model.coef_["z"][1])
    (2, -1)
    """

    _is_quadratic = True

    def _targets(self, y: Any, views: Views) -> tuple[np.ndarray, None]:
        values = terms.as_numbers(y, len(views), views.samples, "y")
        if len(values) < 4 or not np.ptp(values):
            raise ValueError("y must vary, over at least 4 samples.")
        return values[:, None], None

    def _errors(self, fits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return ((fits[0] - targets) ** 2).mean(axis=0)

    def predict(self, views: Any) -> np.ndarray:
        """Y for each sample, in the order of `Views.samples`."""
        return self._linear(views)[:, 0]

    def score(self, views: Any, y: Any) -> float:
        """R², with y matched by name."""
        views = self._new_views(views)
        return float(r2_score(outcome_beside(y, views.samples), self.predict(views)))


class CooperativeClassifier(ClassifierMixin, _Cooperative):
    """`CooperativeRegressor` with a logistic loss, in which the views' log-odds are to agree.

    With three classes or more, each is fitted against the rest at one `agreement_` and `alpha_`,
    and has a column in `coef_` and a matrix in `path_`. The held-out error is the deviance.

    Examples
    --------
    >>> X, Z = np.random.default_rng(0).normal(size=(2, 100, 2))
    >>> model = CooperativeClassifier(agreement=0.1).fit([X, Z], X[:, 0] > 0)
    >>> model.predict([[[2, 0]], [[0, 0]]])
    array([ True])
    """

    _is_quadratic = False

    def _targets(self, y: Any, views: Views) -> tuple[np.ndarray, np.ndarray]:
        labels = terms.as_table(y, len(views), views.samples, "y")
        self.classes_, codes, sizes = np.unique(
            labels.iloc[:, 0].to_numpy(), return_inverse=True, return_counts=True
        )
        if labels.shape[1] > 1 or len(sizes) < 2 or sizes.min() < 3:
            raise ValueError(
                "y must be one column with 2 classes or more, of at least 3 samples each. The "
                f"rarest is {examples(self.classes_[[sizes.argmin()]])}, with {sizes.min()}."
            )
        return np.eye(len(sizes))[codes][:, int(len(sizes) == 2) :], codes

    def _errors(self, fits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        wanted = np.vstack([1 - targets.T, targets.T]) if len(fits) == 1 else targets.T
        return -2 * np.einsum("ci,cil->l", wanted, _log_chances(fits)) / len(targets)

    def decision_function(self, views: Any) -> np.ndarray:
        """The log-odds of the second class, or of each against the rest."""
        fits = self._linear(views)
        return fits[:, 0] if fits.shape[1] == 1 else fits

    def predict_proba(self, views: Any) -> np.ndarray:
        """The chance of each of `classes_`."""
        return np.exp(_log_chances(self._linear(views).T)).T

    def predict(self, views: Any) -> np.ndarray:
        """The likeliest class of each sample, in the order of `Views.samples`."""
        likeliest = self.predict_proba(views).argmax(axis=1)
        return self.classes_[likeliest]

    def score(self, views: Any, y: Any) -> float:
        """Accuracy, with y matched by name."""
        views = self._new_views(views)
        return float(accuracy_score(outcome_beside(y, views.samples), self.predict(views)))


def _log_chances(fits: np.ndarray) -> np.ndarray:
    return log_softmax(log_expit(np.vstack([-fits, fits]) if len(fits) == 1 else fits), axis=0)


def _view_penalties(
    tables: list[Scaled], targets: np.ndarray, rho: float, splits: list[Fold]
) -> np.ndarray:
    """The penalty that each view's own lasso chooses, when the views are fitted in turn."""
    found, count = [], len(tables)
    lasso = CooperativeRegressor(cv=splits, n_alphas=30, verbose=False)
    for y in (targets - targets.mean(axis=0)).T:
        tries = []
        for order in (range(count), range(count)[::-1]):
            fits, last = np.zeros((count, len(y))), np.inf
            for _ in range(5):
                errors, alphas = np.zeros((2, count))
                for m in order:
                    rest = y - (1 - rho) * (fits.sum(axis=0) - fits[m])
                    lasso.fit([tables[m].values], rest / (1 + rho * (count - 1)))
                    fits[m], alphas[m] = lasso.predict([tables[m].values]), lasso.alpha_
                    errors[m] = lasso.cv_results_["error"].min()  # type: ignore[index]
                total = fits.sum(axis=0)
                loss = ((y - total) ** 2).sum() + rho * (count * (fits**2).sum() - total @ total)
                if loss < last:
                    kept = errors.sum(), alphas
                if loss > 0.95 * last:
                    break
                last = loss
            tries.append(kept)
        found.append(min(tries, key=lambda own: own[0])[1])
    return np.mean(found, axis=0)
