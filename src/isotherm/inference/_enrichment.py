"""How large a trial must be, if it enrols only those whom a marker expects to decline."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from isotherm.core import RandomState, as_seed, check_integer, check_number, imap
from isotherm.inference.terms import as_table, is_numeric

_SHARES = (1, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2)
_FEWEST = 30


@dataclass(frozen=True)
class Trial:
    """A trial of two equal arms, with a two-sided test of the change in an outcome.

    Attributes
    ----------
    effect
        The share of the untreated change that treatment removes.
    alpha, power, attrition
        The test's level and power, and the share of subjects who drop out.
    exact
        Use the non-central t distribution, which asks for a few more subjects.
    costs
        Those of one subject in the trial, and of screening one.

    Examples
    --------
    >>> Trial().size(mean=1, sd=1)
    252.0
    """

    effect: float = 0.25
    alpha: float = 0.05
    power: float = 0.8
    attrition: float = 0
    exact: bool = False
    costs: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        check_number("effect", self.effect, 0, 1, exclusive=True)
        check_number("alpha", self.alpha, 0, 0.5, exclusive=True)
        check_number("power", self.power, 0.5, 0.9999)
        check_number("attrition", self.attrition, 0, 0.99)
        if self.costs is not None and (np.shape(self.costs) != (2,) or min(self.costs) < 0):
            raise ValueError("costs must be two amounts: for a subject, and for a screening.")

    def size(self, mean: Any, sd: Any) -> Any:
        """The size of each arm, from the mean and standard deviation of the untreated change."""
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = 2 * np.square(np.divide(sd, self.effect * np.asarray(mean, float)))
        ratios = np.where(np.isnan(ratios), np.inf, ratios.clip(1e-6))
        quantiles = stats.norm.isf(self.alpha / 2) + stats.norm.ppf(self.power)
        sizes = np.array(np.maximum(ratios * quantiles**2, 2))
        if self.exact:
            sizes, is_short = np.array(np.ceil(sizes)), np.array(sizes < 1e7)
            while is_short.any():
                n = sizes[is_short]
                bar = stats.t.isf(self.alpha / 2, 2 * n - 2)
                is_short[is_short.copy()] = (
                    stats.nct.sf(bar, 2 * n - 2, np.sqrt(n / ratios[is_short])) < self.power
                )
                sizes += is_short
        sizes = np.ceil(sizes / (1 - self.attrition) - 1e-9)
        return sizes if sizes.ndim else float(sizes)

    def table(
        self, shares: np.ndarray, mean: np.ndarray, sd: np.ndarray, whole: float
    ) -> pd.DataFrame:
        """A row a share screened in, beside the `whole` size of an arm without screening."""
        sizes = self.size(mean, sd)
        table = pd.DataFrame(
            {"mean": mean, "sd": sd, "per_arm": sizes}, pd.Index(shares, name="share")
        )
        table["reduction"] = whole / table["per_arm"]
        table["screened"] = np.ceil(2 * sizes / shares - 1e-9)
        if self.costs is not None:
            table["cost"] = 2 * sizes * (self.costs[0] + self.costs[1] / shares * (shares < 1))
        return table


def enrichment_table(
    marker: Any,
    change: Any,
    *,
    shares: Any = _SHARES,
    n_bootstraps: int = 2000,
    random_state: RandomState = 0,
    **trial: Any,
) -> pd.DataFrame:
    """Size a `Trial`, which takes `trial`, for each share of subjects with the highest marker.

    `change` is each untreated subject's change in the outcome. The marker must be out of sample if
    it was fitted, and must not contain the outcome's baseline. Subjects who tie stay together.

    Returns
    -------
    A row a share: the `cutoff`, the number `kept` and the `mean` and `sd` of their change, the size
    `per_arm` with its 95% interval (`low`, `high`), the `reduction` of that size by screening, the
    number `screened`, and any `cost`.

    References
    ----------
    Ithapu, Singh, Okonkwo, Chappell, Dowling and Johnson (2015).

    Examples
    --------
    >>> marker, noise = np.random.default_rng(0).normal(size=(2, 1000))
    >>> bool(enrichment_table(marker, 1 + marker + noise).loc[0.5, "reduction"] > 3)
    True
    """
    check_integer("n_bootstraps", n_bootstraps, 0)
    plan, seed, table = (
        Trial(**trial),
        as_seed(random_state),
        as_table(marker, None, None, "marker"),
    )
    both = [
        table,
        as_table(change, len(table), table.index if hasattr(marker, "iloc") else None, "change"),
    ]
    if any(
        own.shape[1] != 1 or not (is_numeric(x := own.iloc[:, 0]) or x.dtype == bool)
        for own in both
    ):
        raise ValueError("marker and change must each be one column of numbers.")
    scores, values = (own.to_numpy(float)[:, 0] for own in both)
    order, n = np.lexsort((values, -scores)), len(scores)
    scores, values, wanted = scores[order], values[order], _shares(shares)
    if wanted.min() * n < 3 or not np.ptp(values):
        raise ValueError(f"The change must vary, and each share of the {n} subjects must keep 3.")
    ends = np.searchsorted(-scores, -scores, "right")
    kept = np.unique(ends[np.ceil(wanted * n - 1e-9).astype(int) - 1])[::-1]
    if kept.min() < _FEWEST:
        warnings.warn(
            f"A share keeps only {kept.min()} subjects, so its size is wild.", stacklevel=2
        )
    center, terms = values.mean(), (values - values.mean()) ** np.arange(3)[:, None]

    def moments(copies: np.ndarray) -> np.ndarray:
        count, first, second = (terms * copies).cumsum(axis=1)[:, kept - 1]
        count = count.clip(2)
        variance = np.maximum(second - first**2 / count, 0) / (count - 1)
        return np.array([center + first / count, np.sqrt(variance)])

    def resampled(draw: int) -> np.ndarray:
        return moments(
            np.bincount(np.random.default_rng([seed, draw]).integers(n, size=n), minlength=n)
        )

    mean, sd = moments(np.ones(n))
    found = plan.table(kept / n, mean, sd, plan.size(center, values.std(ddof=1)))
    found.insert(0, "cutoff", scores[kept - 1])
    found.insert(1, "kept", kept)
    if n_bootstraps:
        draws = (
            imap(resampled, range(n_bootstraps), "Resamples")
            if n > 10**4
            else map(resampled, range(n_bootstraps))
        )
        means, sds = np.stack(list(draws), axis=1)
        low, high = np.quantile(plan.size(means, sds), [0.025, 0.975], axis=0, method="nearest")
        is_signed = np.prod(np.quantile(means, [0.025, 0.975], axis=0), axis=0) > 0
        found.insert(5, "low", low)
        found.insert(6, "high", np.where(is_signed, high, np.inf))
    return found


def expected_enrichment(
    mean: float, sd: float, correlation: float, *, shares: Any = _SHARES, **trial: Any
) -> pd.DataFrame:
    """`enrichment_table` before there is data, for a marker and change that are jointly Gaussian.

    Examples
    --------
    >>> expected_enrichment(0.5, 1, 0.5).loc[0.2, ["per_arm", "screened"]].tolist()
    [141.0, 1410.0]
    """
    check_number("mean", mean, -np.inf)
    check_number("sd", sd, exclusive=True)
    check_number("correlation", correlation, -1, 1)
    plan, kept = Trial(**trial), _shares(shares)
    cutoffs = stats.norm.isf(kept).clip(-40)
    lifts = stats.norm.pdf(cutoffs) / kept
    spreads = sd * np.sqrt(1 - correlation**2 * lifts * (lifts - cutoffs))
    return plan.table(kept, mean + correlation * sd * lifts, spreads, plan.size(mean, sd))


def _shares(shares: Any) -> np.ndarray:
    for share in (found := np.atleast_1d(shares)).tolist():
        check_number("A share", share, 0, 1, exclusive=True)
    return found.astype(float)
