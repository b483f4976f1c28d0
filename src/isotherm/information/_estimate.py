"""An estimate, and its error from splitting the data in halves."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import stats

from isotherm.core import imap, members, working
from isotherm.information._ensemble import Recipe

_SPLITS = 20
FEWEST_GROUPS = 3


@dataclass(frozen=True, eq=False)
class Halving:
    """Estimates on random halves, since a bootstrap's copies would be each other's neighbours.

    `estimate` takes rows. Each half gets half of the rows with each of the `labels`. `groups` are
    too few to halve, and are left out in turn.
    """

    estimate: Callable[[np.ndarray], float]
    labels: np.ndarray
    groups: np.ndarray | None
    seed: int

    def error(self) -> tuple[float, int, float]:
        """The standard error, its degrees of freedom, and the mean estimate on the parts."""
        if self.groups is not None:
            return self._jackknife(pd.factorize(self.groups)[0])
        layers = [rows for rows in members(self.labels) if len(rows)]

        def halves(split: int) -> list[float]:
            rng, is_first = np.random.default_rng([self.seed, split]), np.zeros_like(self.labels)
            for layer in layers:
                is_first[rng.permutation(layer)[: (len(layer) + rng.integers(2)) // 2]] = 1
            return [self.estimate(rows) for rows in members(is_first)]

        found = np.array(list(imap(halves, range(_SPLITS), "Halves")))
        return float(np.sqrt(np.mean(np.diff(found) ** 2)) / 2), _SPLITS, float(found.mean())

    def _jackknife(self, units: np.ndarray) -> tuple[float, int, float]:
        if pd.Series(units).groupby(self.labels).nunique().min() < FEWEST_GROUPS:
            raise ValueError(f"An interval needs {FEWEST_GROUPS} groups in each sample or class.")
        order = np.argsort(self.labels[np.unique(units, return_index=True)[1]], kind="stable")
        dealt = np.argsort(order)[units] % _SPLITS
        rests = [np.flatnonzero(dealt != part) for part in range(dealt.max() + 1)]
        found = np.array(list(imap(self.estimate, rests, "Groups")))
        return float(found.std() * np.sqrt(len(found) - 1)), len(found) - 1, float(found.mean())


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """An information measure, in nats. `se`, `interval` and `pvalue` are found when first read.

    Attributes
    ----------
    measure, method
        What was estimated, and by which recipe.
    value, raw
        The estimate within the measure's range, and as it came out.
    base
        The estimate at each k or bandwidth (`scale`), and its `weight`. `pl.ensemble` draws it.
    dimension
        The dimension that the data was taken to have.
    """

    measure: str
    method: str
    value: float
    raw: float
    base: pd.DataFrame
    dimension: float
    _total: float = field(repr=False)
    _finish: Callable[[float], float]
    _limits: tuple[float, float]
    _halving: Halving
    _test: Callable[[], float] | None
    _n_jobs: int | None

    @classmethod
    def of(
        cls,
        measure: str,
        recipe: Recipe,
        bases: np.ndarray,
        dimension: float,
        halving: Halving,
        *,
        finish: Callable[[float], float] = float,
        limits: tuple[float, float] = (0, np.inf),
        test: Callable[[], float] | None = None,
        n_jobs: int | None = None,
    ) -> Estimate:
        """Weigh the base estimates, and only then `finish` their sum by a monotone function."""
        total = float(recipe.weights @ bases)
        if not np.isfinite(raw := finish(total)):
            raise ValueError(
                f"The {measure} came out as {raw}: the samples hardly overlap, or the function is "
                "not finite on their density ratios. Use kind='henze-penrose', which is bounded."
            )
        columns = {
            "scale": recipe.scales,
            "estimate": list(map(finish, bases)),
            "weight": recipe.weights,
        }
        public = (
            measure,
            recipe.method,
            float(np.clip(raw, *limits)),
            raw,
            pd.DataFrame(columns),
            dimension,
        )
        return cls(*public, total, finish, limits, halving, test, n_jobs)

    @cached_property
    def _error(self) -> tuple[float, int, float]:
        with working(self._n_jobs):
            return self._halving.error()

    @property
    def se(self) -> float:
        """The standard error, from 20 random splits into halves, or by leaving out groups."""
        step = 1e-6 * abs(self._total) or 1e-6
        return self._error[0] * abs(self._finish(self._total + step) - self.raw) / step

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval.

        It covers chance, and reaches on by as much as the estimate moved from half of the rows to
        all. Bias that fades more slowly is not covered.
        """
        return self.interval_at(0.95)

    def interval_at(self, confidence: float) -> tuple[float, float]:
        """`interval` at another confidence, between 0 and 1."""
        if not 0 < confidence < 1:
            raise ValueError(f"confidence must lie between 0 and 1, not {confidence!r}.")
        error, freedom, on_half = self._error
        reach, move = error * stats.t.ppf((1 + confidence) / 2, freedom), self._total - on_half
        ends = min(move, 0) - reach, max(move, 0) + reach
        low, high = np.clip(sorted(self._finish(self._total + x) for x in ends), *self._limits)
        return float(low), float(high)

    @cached_property
    def pvalue(self) -> float:
        """For no difference or no dependence, by shuffling."""
        if self._test is None:
            raise AttributeError(f"The {self.measure} has no null to test. Use its interval.")
        with working(self._n_jobs):
            return self._test()

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        known = vars(self)
        interval = (
            ", 95% interval {:.3g} to {:.3g}".format(*self.interval) if "_error" in known else ""
        )
        test = f", p = {self.pvalue:.2g}" if "pvalue" in known else ""
        return f"Estimate({self.measure} {self.value:.4g}{interval}{test}; {self.method})"
