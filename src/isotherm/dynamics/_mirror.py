"""Which features an intervention moves, with control of false discoveries."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from isotherm.core import (
    RandomState,
    as_seed,
    check_integer,
    check_number,
    examples,
    imap,
    members,
    working,
)
from isotherm.dynamics._baselines import within
from isotherm.dynamics._courses import TimeCourses
from isotherm.dynamics._lags import Windows
from isotherm.dynamics._transfer import TransferFunction, checked

_FEWEST_SUBJECTS = 4
_MOST_STARTS = 200


@dataclass(frozen=True, eq=False)
class Responders:
    """The features that respond.

    Attributes
    ----------
    table
        For each intervention, horizon and feature: the `effect` of switching it on, the mean
        `mirror` statistic, the `inclusion` rate over splits, and whether it is `selected`.
    mirrors
        The statistics in the same rows, with a column a split.
    """

    table: pd.DataFrame
    mirrors: pd.DataFrame
    q: float

    @property
    def selected(self) -> pd.DataFrame:
        """The rows of `table` that are selected."""
        return self.table[self.table["selected"]].drop(columns="selected")

    def __repr__(self) -> str:
        lines = [f"Features that respond, at a false discovery rate of {self.q:g}:"]
        for (name, horizon), own in self.table.groupby(level=[0, 1], sort=False):
            found = own[own["selected"]].sort_values("mirror", ascending=False).index.unique(2)
            names = f" ({examples(found, 3)})" * bool(len(found))
            lines.append(f"  {name}, step {horizon}: {len(found):,} of {len(own):,}{names}")
        return "\n".join(lines)


def select_features(
    courses: TimeCourses,
    model: TransferFunction | None = None,
    *,
    q: float = 0.2,
    horizon: int = 3,
    n_splits: int = 20,
    n_jobs: int | None = None,
    random_state: RandomState = 0,
    verbose: bool | int | None = None,
) -> Responders:
    """Select the features that each intervention moves, by mirror statistics (Dai et al. 2023).

    The `model`, by default linear, is fitted to random halves of the subjects. A real effect has
    one sign in both. The false discovery rate is about `q` at each horizon, and a split selects at
    least 1/q features or none. A bias that all subjects share, such as a trend when all are treated
    at once and none is a control, looks like an effect.
    """
    check_number("q", q, 0, 1, exclusive=True)
    check_integer("horizon", horizon)
    check_integer("n_splits", n_splits)
    if reason := why_no_selection(checked(courses), q):
        raise ValueError(reason)
    if message := _too_rare(courses):
        warnings.warn(f"{message} Only the other interventions have a selection.", stacklevel=2)
    if len(courses) < 10:
        message = f"With {len(courses)} subjects, the false discovery rate is only a rough guide."
        warnings.warn(message, stacklevel=2)
    arms = members(np.unique(_had(courses), axis=0, return_inverse=True)[1])
    with working(n_jobs, verbose):
        model = clone(TransferFunction() if model is None else model).fit(courses)
        windows, Y, subjects = model.grid.training(courses)
        X, seed = windows.inputs(model.memory), as_seed(random_state)
        count = 1 if model.is_linear else min(len(X), _MOST_STARTS)
        starts = windows[np.linspace(0, len(X) - 1, count).astype(int)]
        effects = _effects(model, starts, horizon)
        # In units of each feature's noise, or the noisiest would set the threshold for all.
        noise = within(Y - model.run(windows)[:, 0], subjects).std(axis=0)
        noise = np.where(noise > 1e-9 * np.abs(Y).max(axis=0), noise, np.inf)

        def mirror(split: int) -> np.ndarray:
            rng = np.random.default_rng([seed, split])
            order = np.concatenate([rng.permutation(arm) for arm in arms])
            is_first = np.isin(subjects, order[::2])
            first, second = (
                _effects(model.refitted(X[rows], Y[rows], subjects[rows]), starts, horizon) / noise
                for rows in (is_first, ~is_first)
            )
            return np.sign(first * second) * (np.abs(first) + np.abs(second)) / 2

        mirrors = np.stack(list(imap(mirror, range(n_splits), "Splits")), axis=-1)
    each = mirrors.reshape(-1, *mirrors.shape[-2:])
    rates, chosen = map(np.ravel, zip(*(select_mirrors(own, q) for own in each), strict=True))
    index = pd.MultiIndex.from_product(
        [courses.interventions, range(1, horizon + 1), courses.features],
        names=["intervention", "horizon", "feature"],
    )
    table = {"effect": effects.ravel(), "mirror": mirrors.mean(axis=-1).ravel()}
    return Responders(
        pd.DataFrame(table | {"inclusion": rates, "selected": chosen}, index),
        pd.DataFrame(mirrors.reshape(len(index), -1), index),
        q,
    )


def _had(courses: TimeCourses) -> np.ndarray:
    """Subjects by interventions."""
    every = range(len(courses.interventions))
    return np.array([np.isin(every, own.spells[:, 0]) for own in courses.courses])


def why_no_selection(courses: TimeCourses, q: float) -> str | None:
    """What keeps `select_features` from these time courses, if anything."""
    if not len(courses.interventions):
        return "The time courses have no intervention."
    if len(courses) < _FEWEST_SUBJECTS or q * len(courses.features) < 1:
        return (
            f"Selection at q={q:g} needs at least {_FEWEST_SUBJECTS} subjects and "
            f"{np.ceil(1 / q):.0f} features, and there are {len(courses)} and "
            f"{len(courses.features):,}."
        )
    return _too_rare(courses) if (_had(courses).sum(axis=0) < 2).all() else None


def _too_rare(courses: TimeCourses) -> str | None:
    if len(rare := courses.interventions[_had(courses).sum(axis=0) < 2]):
        return f"Fewer than 2 subjects had {examples(rare)}, so halves cannot be compared."
    return None


def _effects(model: TransferFunction, starts: Windows, horizon: int) -> np.ndarray:
    """Interventions by horizons by features: a step to the usual level, against none."""
    doses = np.zeros((len(starts.history), model.memory - 1 + horizon, len(model.levels_)))
    calm = replace(starts, doses=doses)
    steps = (model.scenario({name: level}, horizon) for name, level in model.levels_.items())
    return np.array([model.effect(calm.under(step), calm) for step in steps])


def select_mirrors(mirrors: Any, q: float, offset: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Inclusion rates and the selection, for mirror statistics of features by splits.

    A split's threshold is the least t with (offset + #{M ≤ -t}) / #{M ≥ t} ≤ q. An `offset` of 0
    gives the published rule, with < q, which makes a discovery in most data without any effect.

    Examples
    --------
    >>> select_mirrors([[5], [4], [3], [-1], [0.5]], 0.34)[0].round(2).tolist()
    [0.33, 0.33, 0.33, 0.0, 0.0]
    """
    mirrors = np.asarray(mirrors, float)
    rates = np.zeros(len(mirrors))
    for own in mirrors.T:
        ordered, cuts = np.sort(own), np.unique(np.abs(own[own != 0]))
        above = len(own) - np.searchsorted(ordered, cuts)
        below = np.searchsorted(ordered, -cuts, "right")
        is_within = offset + below <= q * above if offset else below < q * above
        if len(good := cuts[is_within & (above > 0)]):
            rates += (own >= good[0]) / (own >= good[0]).sum() / mirrors.shape[1]
    ordered = np.sort(rates)
    within = ordered[np.cumsum(ordered) <= q]
    if len(within) == len(rates):
        return rates, np.zeros(len(rates), bool)
    # Features that every split selects tie at the top, and a cut among them would drop them all.
    return rates, (rates > within.max(initial=0)) | (rates == ordered[-1])
