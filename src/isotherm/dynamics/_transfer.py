"""Transfer functions: each feature's next value, from recent values and interventions."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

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
from isotherm.dynamics._baselines import fit_linear, within
from isotherm.dynamics._boosting import Trees
from isotherm.dynamics._composition import common_shift, sensitivities
from isotherm.dynamics._counterfactual import Counterfactual, margin
from isotherm.dynamics._courses import Course, TimeCourses
from isotherm.dynamics._lags import Grid, Windows, tangled
from isotherm.dynamics._linear import Net, strongest_pairs
from isotherm.inference import terms


class TransferFunction(BaseEstimator):
    """Forecast time courses with and without interventions (Sankaran and Jeganathan 2024).

    The linear model is y_t = c + Σ A_p y_(t-p) + Σ B_q w_(t-q) + Γz, for values y, interventions w
    and covariates z. Each subject has its own c, which a forecast learns from the subject's past.
    Subjects are put on a regular grid by linear interpolation. Gaps over four times the usual one
    are not learned from. Time grows as the square of the features.

    Parameters
    ----------
    lags, memory
        How many steps of values, and of interventions from the present one, are inputs.
    model
        "linear"; "boosted", which adds trees for what the linear model leaves; or a scikit-learn
        regressor to fit to each feature instead, which cannot be saved.
    alpha, l1_ratio
        The elastic net, on scaled columns; by default the best for held-out subjects. Interventions
        and a feature's own past have no penalty, so that effects are not shrunk.
    interactions
        Add this many products of two inputs, and as many of an intervention and another input.
    step
        The grid's spacing, in days for dates. By default the median gap between samples.

    Attributes
    ----------
    coef_, intercept_
        The linear part, with a row an input, such as ("taxon", 1) for a lag of 1.
    alpha_, step_
        The values used.
    levels_
        Each intervention's mean size while it is on.
    spectral_radius_
        Linear forecasts grow without limit if this is above 1.

    Examples
    --------
    >>> dose = [0, 0, 1, 0, 0, 1, 1, 0, 0]
    >>> y = [0, 0, 1, 0.5, 0.25, 1.125, 1.5625, 0.78125, 0.390625]
    >>> courses = TimeCourses(y, ["mouse"] * 9, range(9), {"drug": dose})
    >>> model = TransferFunction(lags=1, memory=1).fit(courses)
    >>> model.counterfactual(courses, {"drug": 1}, horizon=4).effect[0].round(3).tolist()
    [1.0, 1.5, 1.75, 1.875]
    """

    def __init__(
        self,
        *,
        lags: int = 2,
        memory: int = 2,
        model: Any = "linear",
        alpha: Any = "cv",
        l1_ratio: float = 0.5,
        interactions: int = 0,
        step: Any = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = 0,
        verbose: bool | int | None = None,
    ) -> None:
        self.lags = lags
        self.memory = memory
        self.model = model
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.interactions = interactions
        self.step = step
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, courses: TimeCourses, y: Any = None) -> Self:
        """Learn from `TimeCourses`. y is ignored."""
        check_integer("lags", self.lags)
        check_integer("memory", self.memory)
        check_integer("interactions", self.interactions, 0)
        check_number("alpha", self.alpha, also=["cv"])
        check_number("l1_ratio", self.l1_ratio, 0, 1)
        check_number("step", self.step, exclusive=True, also=["auto"])
        if not hasattr(self.model, "fit"):
            check_choice("model", self.model, ["linear", "boosted"])
        courses = checked(courses)
        self.features_, self.interventions_ = courses.features, courses.interventions
        self._covariates = courses.covariates
        self.step_ = courses.usual_gap() if self.step == "auto" else float(self.step)
        with working(self.n_jobs, self.verbose):
            windows, Y, subjects = self.grid.training(courses)
            X, self.alpha_ = windows.inputs(self.memory), self.alpha
            doses = windows.doses[:, -1]
            levels = np.abs(doses).sum(axis=0) / np.count_nonzero(doses, axis=0).clip(1)
            self.levels_ = pd.Series(levels, self.interventions_, float)
            if self.alpha == "cv":
                runs = subjects if np.ptp(subjects) > 1 else np.arange(len(X)) * 5 // len(X)
                changes = within(X, subjects), within(Y, subjects)
                self.alpha_ = self._net().best_alpha(*changes, runs % 5)
            self._slopes, self._tangled = sensitivities(Y, courses.scale), tangled(doses)
            self._learn(X, Y, subjects)
        return self

    @property
    def grid(self) -> Grid:
        """How time courses become inputs."""
        return Grid(self.step_, self.lags, self.memory, len(self.interventions_))

    def _net(self) -> Net:
        width = len(self.features_)
        doses = self.lags * width + np.arange(self.memory * len(self.interventions_))
        return Net(self.l1_ratio, doses, np.arange(self.lags * width).reshape(-1, width).T)

    def _learn(self, X: np.ndarray, Y: np.ndarray, subjects: np.ndarray) -> None:
        self._pairs, self._center = np.zeros((2, 0), int), X.mean(axis=0)
        self._trees, self._regressors, self._seen = None, [], (Y.min(axis=0), Y.max(axis=0))
        self._linear = fit_linear(net := self._net(), X, Y, subjects, self.alpha_)
        if self.interactions:
            left = within(Y - self._fitted(X), subjects)
            self._pairs = strongest_pairs(X, left, net.shared, self.interactions)
            self._linear = fit_linear(net, X := self._with_products(X), Y, subjects, self.alpha_)
        if self.model == "linear":
            return
        left = within(Y - self._fitted(X), subjects)
        if self.model == "boosted":
            always = np.hstack([net.own, np.tile(net.shared, (len(net.own), 1))])
            self._trees = Trees.fit(X, left, always, as_seed(self.random_state))
        else:
            targets = list((self._fitted(X) + left).T)
            self._regressors = list(imap(lambda y: clone(self.model).fit(X, y), targets, "Models"))

    def _fitted(self, X: np.ndarray) -> np.ndarray:
        return X @ self._linear.weights + self._linear.intercepts

    def refitted(self, X: np.ndarray, Y: np.ndarray, subjects: np.ndarray) -> Self:
        """A copy with the same step and penalty, fitted to some rows of `grid.training`."""
        other = copy.copy(self)
        other._learn(X, Y, subjects)
        return other

    def _with_products(self, X: np.ndarray) -> np.ndarray:
        first, second = (X[:, side] - self._center[side] for side in self._pairs)
        return np.hstack([X, first * second]) if first.size else X

    @property
    def is_linear(self) -> bool:
        """Whether effects are the same from any history."""
        return self.model == "linear" and not self.interactions

    @property
    def coef_(self) -> pd.DataFrame:
        """Inputs by features. Products are of inputs less their means."""
        names = [(name, lag + 1) for lag in range(self.lags) for name in self.features_]
        names += [(name, lag) for lag in range(self.memory) for name in self.interventions_]
        names += [(name, 0) for name in self._covariates]
        names += [("{} ({}) x {} ({})".format(*names[a], *names[b]), 0) for a, b in self._pairs.T]
        inputs, lags = zip(*names, strict=True)
        index = pd.MultiIndex.from_arrays([pd.Index(inputs, object), lags], names=["input", "lag"])
        return pd.DataFrame(self._linear.weights, index, self.features_)

    @property
    def intercept_(self) -> pd.Series:
        """One for each feature, in the average subject."""
        return pd.Series(self._linear.intercepts, self.features_)

    @property
    def spectral_radius_(self) -> float:
        """The largest eigenvalue of the linear part's companion matrix, in size."""
        width = len(self.features_)
        companion = np.eye(self.lags * width, k=-width)
        companion[:width] = self._linear.weights[: self.lags * width].T
        return float(np.abs(np.linalg.eigvals(companion)).max())

    def run(self, windows: Windows) -> np.ndarray:
        """Moments by steps by features, as far as the windows' interventions reach."""
        steps, (low, high) = [], self._seen
        for _ in range(windows.doses.shape[1] - self.memory + 1):
            X = self._with_products(windows.inputs(self.memory))
            if self._regressors:
                values = np.column_stack([own.predict(X) for own in self._regressors])
            else:
                values = self._fitted(X)
                values += 0 if self._trees is None else self._trees.predict(X)
            values += windows.offsets
            if self.interactions:  # products would otherwise feed on themselves, and overflow
                values = values.clip(2 * low - high, 2 * high - low)
            steps.append(values)
            windows = windows.after(values)
        return np.stack(steps, axis=1)

    def effect(self, treated: Windows, untreated: Windows) -> np.ndarray:
        """Steps by features: the mean difference, less any shift that normalising gave to all."""
        found = (self.run(treated) - self.run(untreated)).mean(axis=0)
        return found - common_shift(found, self._slopes, self._linear.noise)

    def _personal(self, course: Course, starts: np.ndarray, horizon: int) -> Windows:
        """Windows with the offsets that the subject has shown by each start."""
        times, misses = self.grid.times(course, self.step_), np.zeros((0, len(self.features_)))
        if len(times):
            past = self.grid.windows(course, times - self.step_, 1)
            misses = course.at(times) - self.run(past)[:, 0]
        offsets = [self._linear.offsets(misses[times <= own + 1e-6 * self.step_]) for own in starts]
        return replace(self.grid.windows(course, starts, horizon), offsets=np.array(offsets))

    def _possible(self, values: np.ndarray) -> np.ndarray:
        """Abundances, which have been zero and never less, are not forecast below zero."""
        return values.clip(0) if self._seen[0].min() == 0 else values

    def _matched(self, courses: TimeCourses) -> TimeCourses:
        check_is_fitted(self)
        return checked(courses).like(self.features_, self.interventions_, self._covariates)

    def _windows(
        self, courses: TimeCourses, starts: Any, horizon: int
    ) -> tuple[Windows, np.ndarray]:
        """From each subject's last sample up to its start, and that sample's time."""
        check_integer("horizon", horizon)
        times = []
        for name, own, start in zip(courses.subjects, courses.courses, starts, strict=True):
            if not len(earlier := own.times[own.times <= start]):
                raise ValueError(f"The subject {name!r} has no sample by the start.")
            times.append(earlier[-1:])
        parts = zip(courses.courses, times, strict=True)
        return Windows.join([self._personal(*part, horizon) for part in parts]), np.ravel(times)

    def forecast(self, courses: TimeCourses, start: Any = None, horizon: int = 5) -> pd.DataFrame:
        """The next `horizon` steps under the recorded interventions, by subject and time.

        They follow each subject's last sample, or its last one up to `start`, which is a time or a
        dict of them by subject. Later samples are not looked at.
        """
        courses = self._matched(courses)
        starts = np.full(len(courses), np.inf) if start is None else _starts(courses, start)
        windows, times = self._windows(courses, starts, horizon)
        ahead = courses.as_given((times[:, None] + self.step_ * np.arange(1, horizon + 1)).ravel())
        index = pd.MultiIndex.from_arrays([courses.subjects.repeat(horizon), ahead])
        values = self._possible(self.run(windows)).reshape(len(index), -1)
        return pd.DataFrame(values, index.set_names(["subject", "time"]), self.features_)

    def scenario(self, levels: Mapping[Any, Any], horizon: int) -> np.ndarray:
        """Steps by interventions. A number holds throughout; a list is followed by zeros."""
        if not isinstance(levels, Mapping):
            raise ValueError("A scenario is a dict, such as {'diet': 1} or {'drug': [1, 1, 0]}.")
        found = np.zeros((horizon, len(self.interventions_)))
        for name, own in levels.items():
            if name not in self.interventions_:
                raise ValueError(
                    f"There is no intervention {name!r}. {suggest(name, self.interventions_)}"
                )
            if len(twins := self.interventions_[self._tangled]) and name in twins:
                raise ValueError(
                    f"The effects of {examples(twins)} cannot be told apart, as some always come "
                    "with others. Give those that come together one name."
                )
            listed = np.full(horizon, own) if np.ndim(own) == 0 else np.asarray(own)[:horizon]
            values = terms.as_numbers(listed, len(listed), None, f"The scenario of {name!r}")
            found[: len(values), self.interventions_.get_loc(name)] = values
        return found

    def counterfactual(
        self,
        courses: TimeCourses,
        scenario: Mapping[Any, Any] | None = None,
        baseline: Mapping[Any, Any] | None = None,
        *,
        start: Any = None,
        horizon: int = 10,
        n_bootstraps: int = 40,
        level: float = 0.9,
    ) -> Counterfactual:
        """Forecasts under a scenario and a baseline, and their difference.

        Parameters
        ----------
        scenario, baseline
            Levels by intervention: {"diet": 1} is a step, and {"drug": [1, 1]} a pulse of two. By
            default what was recorded, for the treated subjects, against no intervention.
        start
            As for `forecast`. By default just before each subject's first intervention.
        n_bootstraps, level
            The band comes from new fits to resamples of the subjects in `courses`. With fewer than
            8, runs of their steps are resampled, and the band speaks only of these subjects.
        """
        check_integer("n_bootstraps", n_bootstraps, 0)
        check_number("level", level, 0, 1, exclusive=True)
        everyone = courses = self._matched(courses)
        if scenario is None:
            courses = courses[[bool(len(own.spells)) for own in courses.courses]]
            if not len(courses):
                raise ValueError("No subject has an intervention. Give a scenario.")
        firsts = [
            np.append(own.starts(), own.times[0 if len(own.spells) else -1])[0]
            for own in courses.courses
        ]
        windows, _ = self._windows(
            courses, firsts if start is None else _starts(courses, start), horizon
        )
        pair = [
            windows if scenario is None else windows.under(self.scenario(scenario, horizon)),
            windows.under(self.scenario(baseline or {}, horizon)),
        ]
        with working(self.n_jobs, self.verbose):
            treated, untreated = map(self.run, pair)
            effect = self.effect(*pair)
            reach = self._margin(everyone, pair, n_bootstraps, level)
        treated += effect - (treated - untreated).mean(axis=0)
        steps = pd.RangeIndex(1, horizon + 1, name="horizon")
        index = pd.MultiIndex.from_product([courses.subjects, steps], names=["subject", "horizon"])
        rows = (
            pd.DataFrame(own.reshape(len(index), -1), index, self.features_)
            for own in (treated, untreated)
        )
        mean = pd.DataFrame(effect, steps, self.features_)
        return Counterfactual(next(rows), next(rows), mean, mean - reach, mean + reach, self.step_)

    def _margin(self, courses: TimeCourses, pair: list[Windows], count: int, level: float) -> Any:
        if count < 2:
            return np.nan
        windows, Y, subjects = self.grid.training(courses)
        X = windows.inputs(self.memory)

        def effect(rows: np.ndarray, owners: np.ndarray) -> np.ndarray:
            return self.refitted(X[rows], Y[rows], owners).effect(*pair)

        return margin(effect, subjects, count, level, as_seed(self.random_state))

    def errors(self, courses: TimeCourses, horizon: int = 5) -> pd.DataFrame:
        """Mean absolute errors of forecasts from just before each intervention, at real samples.

        Each row has a `subject`, `start` and `horizon`; the `model`'s error; and that of the
        `last_value` carried forward. If no subject has an intervention, every sample is a start.
        """
        check_integer("horizon", horizon)
        courses, rows = self._matched(courses), []
        has_starts = any(len(own.starts()) for own in courses.courses)
        for name, own in zip(courses.subjects, courses.courses, strict=True):
            if not len(starts := own.starts() if has_starts else own.times[:-1]):
                continue
            forecasts = self._possible(self.run(self._personal(own, starts, horizon)))
            for start, last, ahead in zip(starts, own.at(starts), forecasts, strict=True):
                steps = np.rint((own.times - start) / self.step_).astype(int)
                for i in np.flatnonzero((steps >= 1) & (steps <= horizon)):
                    misses = np.abs([ahead[steps[i] - 1], last] - own.values[i]).mean(axis=1)
                    rows.append((name, start, steps[i], *misses))
        table = pd.DataFrame(rows, columns=["subject", "start", "horizon", "model", "last_value"])
        return table.assign(start=courses.as_given(table["start"].to_numpy(float)))

    def score(self, courses: TimeCourses, y: Any = None) -> float:
        """The share of the last value's error that the model saves; see `errors`."""
        totals = self.errors(courses)[["model", "last_value"]].sum()
        return float(1 - totals["model"] / totals["last_value"]) if totals.any() else np.nan


def checked(courses: Any) -> TimeCourses:
    """The time courses, or an error that says how to make them."""
    if not isinstance(courses, TimeCourses):
        raise ValueError(
            f"Give TimeCourses(values, subjects, time, ...), and not a {type(courses).__name__}."
        )
    return courses


def _starts(courses: TimeCourses, start: Any) -> np.ndarray:
    if isinstance(start, Mapping | pd.Series):
        if lacking := [name for name in courses.subjects if name not in start]:
            raise ValueError(f"start has no time for the subjects {examples(lacking)}.")
        values = pd.Series([start[name] for name in courses.subjects])
    else:
        values = pd.Series([start] * len(courses))
    if courses.is_dated and terms.is_numeric(values):
        raise ValueError("The samples have dates, so start must be a date.")
    return terms.as_times(pd.to_datetime(values, format="ISO8601") if courses.is_dated else values)
