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


@dataclass(frozen=True, eq=False)
class Halving:
    """Estimates on random halves, since a bootstrap's copies would be each other's neighbours.

    `estimate` takes rows. Each half gets half of the rows, or `groups`, with each of the `labels`.
    """

    estimate: Callable[[np.ndarray], float]
    labels: np.ndarray
    groups: np.ndarray | None
    seed: int

    def error(self) -> tuple[float, int, float]:
        """The standard error, its degrees of freedom, and the mean estimate on a half."""
        units = np.arange(len(self.labels)) if self.groups is None else pd.factorize(self.groups)[0]
        least, most = (
            pd.Series(self.labels).groupby(units).agg(end).to_numpy() for end in ("min", "max")
        )
        layers = [x for x in members(np.where(least == most, least + 1, 0)) if len(x)]
        if self.groups is not None and min(map(len, layers)) < 2:
            raise ValueError("An interval needs at least 2 groups in each sample or class.")

        def halves(split: int) -> tuple[float, float, float]:
            rng, is_first = np.random.default_rng([self.seed, split]), np.zeros(len(least), bool)
            for layer in layers:
                is_first[rng.permutation(layer)[: (len(layer) + rng.integers(2)) // 2]] = True
            first, second = (np.flatnonzero(side[units]) for side in (is_first, ~is_first))
            return self.estimate(first), self.estimate(second), is_first.var()

        first, second, balance = np.transpose(list(imap(halves, range(_SPLITS), "Halves")))
        error = float(np.sqrt(np.mean((first - second) ** 2 * balance)))
        return error, min(_SPLITS, len(least) - len(layers)), float(np.mean([first, second]))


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
    ) -> "Estimate":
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
        """The standard error, from 20 random splits into halves, by group if there are groups."""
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
