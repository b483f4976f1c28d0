"""The distribution of each feature of a pilot study."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize, special

from isotherm.core import compiled, group_means, imap
from isotherm.counts import MedianOfRatios

_DISPERSIONS = np.geomspace(1e-3, 30, 36)
_LARGE_MEAN = 200.0
_FEWEST_FOR_SIZES = 20


@dataclass(frozen=True, eq=False)
class Gaussian:
    """Effects are in standard deviations."""

    means: np.ndarray
    spreads: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, groups: np.ndarray) -> tuple[Self, np.ndarray]:
        """The fit, and the residuals as normal scores."""
        means = group_means(values, groups)
        residuals = (values - means[groups]) * (np.ptp(values, axis=0) > 0)
        spreads = np.sqrt((residuals**2).sum(axis=0) / (len(values) - len(means)))
        return cls(means.mean(axis=0), spreads), residuals / np.where(spreads > 0, spreads, 1)

    def draw(self, scores: np.ndarray, effects: np.ndarray, *_: object) -> np.ndarray:
        """Values at these normal scores."""
        return self.means + self.spreads * (scores + effects)


@dataclass(frozen=True, eq=False)
class Counts:
    """Negative binomial, with variance mean + dispersion * mean². Effects are log2 fold changes."""

    means: np.ndarray
    dispersions: np.ndarray
    sizes: np.ndarray

    @classmethod
    def fit(
        cls, counts: np.ndarray, groups: np.ndarray, rng: np.random.Generator
    ) -> tuple[Self, np.ndarray]:
        """The fit, and randomised quantile residuals (Dunn and Smyth 1996)."""
        sizes, codes = size_factors(counts), np.eye(groups.max() + 1)[groups].T

        def levels(dispersions: np.ndarray | float) -> np.ndarray:
            found = (codes @ counts / (codes @ sizes)[:, None]).clip(1e-9)
            for _ in range(3):
                weights = 1 / (1 + dispersions * sizes[:, None] * found[groups])
                found = (codes @ (weights * counts) / ((codes * sizes) @ weights)).clip(1e-9)
            return found

        def likelihood(dispersion: float) -> np.ndarray:
            """Cox and Reid's, up to a constant."""
            odds, size = dispersion * sizes[:, None] * levels(dispersion)[groups], 1 / dispersion
            logs = special.gammaln(counts + size) - special.gammaln(size)
            logs += counts * np.log(odds) - (counts + size) * np.log1p(odds)
            return logs.sum(axis=0) - np.log(codes @ (odds / (1 + odds)) * size).sum(axis=0) / 2

        profile = np.array(list(imap(likelihood, list(_DISPERSIONS))))
        dispersions = _shrunk(profile, levels(0).mean(axis=0))
        found = levels(dispersions)
        chances = 1 / (1 + dispersions * sizes[:, None] * found[groups])
        upper = special.betainc(1 / dispersions, counts + 1, chances)
        lower = np.where(counts > 0, special.betainc(1 / dispersions, counts.clip(1), chances), 0)
        scores = special.ndtri(rng.uniform(lower, np.maximum(lower, upper)).clip(1e-6, 1 - 1e-6))
        return cls(found.mean(axis=0) * counts.any(axis=0), dispersions, sizes), scores

    def draw(
        self, scores: np.ndarray, effects: np.ndarray, depth: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Counts at these normal scores."""
        means = depth * rng.choice(self.sizes, (len(scores), 1)) * self.means * 2**effects
        shares = special.ndtr(scores).clip(0, 1 - 1e-9)
        counts, is_large = _quantiles(shares, means, self.dispersions), means > _LARGE_MEAN
        # Large counts are nearly gamma, and would be slow to count up to.
        scales = (1 + self.dispersions * means)[is_large]
        counts[is_large] = np.rint(
            special.gammaincinv(means[is_large] / scales, shares[is_large]) * scales
        )
        return counts


def size_factors(counts: np.ndarray) -> np.ndarray:
    """Medians of ratios. A few features cannot tell depth from their own noise, and get 1."""
    if counts.shape[1] < _FEWEST_FOR_SIZES:
        return np.ones(len(counts))
    sizes, is_measured = np.ones(len(counts)), counts.any(axis=1)
    sizes[is_measured] = MedianOfRatios().fit(counts[is_measured]).size_factors_
    return sizes


def _shrunk(profile: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Posterior means of the log dispersions, about a trend a + b / mean."""
    logs, means = np.log(_DISPERSIONS)[:, None], means.clip(1e-3)
    likelihoods = np.exp(profile - profile.max(axis=0))

    def prior(point: np.ndarray) -> np.ndarray:
        trend = np.logaddexp(point[0], point[1] - np.log(means))
        return special.softmax(-((logs - trend) ** 2) / (0.1 + 2 * point[2] ** 2), axis=0)

    def cost(point: np.ndarray) -> float:
        return -np.log((prior(point) * likelihoods).sum(axis=0) + 1e-300).mean()

    posterior = prior(optimize.minimize(cost, np.array([-1.0, -1, 1]), method="L-BFGS-B").x)
    posterior = posterior * likelihoods + 1e-300
    return np.exp((posterior * logs).sum(axis=0) / posterior.sum(axis=0))


@compiled
def _quantiles(shares: np.ndarray, means: np.ndarray, dispersions: np.ndarray) -> np.ndarray:
    out = np.zeros(shares.shape, np.int64)
    for i in range(len(shares)):
        for j in range(len(dispersions)):
            if means[i, j] <= _LARGE_MEAN:
                size, odds, count = 1 / dispersions[j], dispersions[j] * means[i, j], 0
                chance, ratio = np.exp(-size * np.log1p(odds)), odds / (1 + odds)
                total = chance
                while total < shares[i, j] and chance > 0:
                    chance *= ratio * (count + size) / (count + 1)
                    total += chance
                    count += 1
                out[i, j] = count
    return out
