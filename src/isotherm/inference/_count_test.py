"""A moderated test of one effect on counts, for many rows at once."""

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

from isotherm.core import imap
from isotherm.inference._design import Design
from isotherm.inference._negative_binomial import regress

_PSEUDOCOUNT = 0.25
_DISPERSIONS = np.log([1e-4, 30])
_ROWS_PER_BAND, _MAX_BANDS = 400, 10
_MAX_PRIOR_DF = 15
_ODD = stats.chi2.isf(1e-3, 1)  # the deviance that one sample rarely adds by chance
_ENOUGH_ARRANGEMENTS = 200
_SHUFFLES, _ROWS_PER_SHUFFLE = 500, 256


def count_test(
    counts: np.ndarray,
    sizes: np.ndarray,
    design: Design,
    seed: int = 0,
    *,
    trend: bool = False,
    shuffle: bool = True,
) -> pd.DataFrame:
    """Test the design's effect in each row of `counts`, which has a column a sample.

    This is a quasi-likelihood F test (Lund, Nettleton, McCarthy, Smyth 2012): a negative-binomial
    regression with the log of `sizes` as offset, in which each row's variance is drawn toward that
    of all rows (Smyth 2004). With `trend`, the shared dispersion follows the mean count. With
    `shuffle`, and samples that can be arranged in 200 ways or more, the null comes from shuffling
    them, pooled over rows; otherwise from the F distribution, and a row with an outlying sample is
    also tested without it. `attrs["null"]` says which.

    Returns `log2_fold_change`, its `se`, and `pvalue`.
    """
    rng, sizes = np.random.default_rng(seed), sizes / sizes.mean()
    counts = counts + _PSEUDOCOUNT * sizes
    levels, unit = counts.mean(axis=1), np.ptp(design.effect)

    def model(design: Design) -> np.ndarray:
        return np.column_stack([design.nuisance, (design.effect - design.effect.min()) / unit])

    dispersions = _dispersions(counts, sizes, model(design), levels, trend)
    fits = regress(counts, sizes, model(design), dispersions)
    without = regress(counts, sizes, design.nuisance, dispersions).deviance
    df = design.residual_df
    prior_df, prior = _variance_prior(fits.deviance / df, df)
    poisson = 1 / (1 + dispersions * levels)  # replicates cannot agree better than counting does

    def variances(deviance: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        return np.maximum((deviance + prior_df * prior) / (df + prior_df), poisson[rows])

    def statistic(deviance: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return np.maximum(without[rows] - deviance, 0) / variances(deviance, rows)

    def shuffled(draw: tuple[Design, np.ndarray]) -> np.ndarray:
        rows = draw[1]
        refits = regress(counts[rows], sizes, model(draw[0]), dispersions[rows])
        return statistic(refits.deviance, rows)

    observed = statistic(fits.deviance)
    if can_shuffle := shuffle and design.n_arrangements() >= _ENOUGH_ARRANGEMENTS:
        subsets = rng.integers(len(counts), size=(_SHUFFLES, _ROWS_PER_SHUFFLE))
        draws = [(design.shuffled(rng), rows) for rows in subsets]
        null = np.sort(np.concatenate(list(imap(shuffled, draws, "Shuffles"))))
        pvalues = (1 + len(null) - np.searchsorted(null, observed * (1 - 1e-6))) / (1 + len(null))
    else:
        # One odd sample in a small group can pass for an effect, which a shuffle would see through.
        odd = np.flatnonzero(fits.deviance > _ODD)
        gains = _gain_without_outliers(
            counts[odd], sizes, model(design), dispersions[odd], fits.deviance[odd]
        )
        observed[odd] = np.minimum(observed[odd], gains / variances(fits.deviance[odd], odd))
        pvalues = stats.f.sf(observed, 1, df + prior_df)
    errors = np.sqrt(fits.variance * variances(fits.deviance, slice(None)))
    per_log2 = unit * np.log(2)
    table = pd.DataFrame(
        {
            "log2_fold_change": fits.coefficient / per_log2,
            "se": errors / per_log2,
            "pvalue": pvalues,
        }
    )
    table.attrs = {"contrast": design.contrast, "null": "shuffles" if can_shuffle else "F"}
    return table


def _gain_without_outliers(
    counts: np.ndarray,
    sizes: np.ndarray,
    model: np.ndarray,
    dispersions: np.ndarray,
    deviances: np.ndarray,
) -> np.ndarray:
    """The deviance that the effect explains without a highest or lowest sample that is odd."""
    gains, rates = np.full(len(counts), np.inf), counts / sizes
    for sample in range(len(sizes)):
        rows = np.flatnonzero((rates.argmax(axis=1) == sample) | (rates.argmin(axis=1) == sample))
        kept = np.arange(len(sizes)) != sample
        without, with_effect = (
            regress(counts[rows][:, kept], sizes[kept], columns[kept], dispersions[rows]).deviance
            for columns in (model[:, :-1], model)
        )
        is_odd = deviances[rows] - with_effect > _ODD
        rest = np.where(is_odd, np.maximum(without - with_effect, 0), np.inf)
        gains[rows] = np.minimum(gains[rows], rest)
    return gains


def _dispersions(
    counts: np.ndarray, sizes: np.ndarray, model: np.ndarray, levels: np.ndarray, trend: bool
) -> np.ndarray:
    """The dispersion at which a typical row's deviance is what chance would give."""
    expected = stats.chi2.median(len(model) - model.shape[1])

    def typical(rows: np.ndarray) -> float:
        sample = counts[rows[:: -(-len(rows) // 2000)]]

        def excess(log_dispersion: float) -> float:
            dispersions = np.full(len(sample), np.exp(log_dispersion))
            return np.median(regress(sample, sizes, model, dispersions).deviance) - expected

        if excess(_DISPERSIONS[0]) <= 0:
            return _DISPERSIONS[0]
        if excess(_DISPERSIONS[1]) >= 0:
            return _DISPERSIONS[1]
        return optimize.brentq(excess, *_DISPERSIONS, xtol=0.01)

    n_bands = int(np.clip(len(levels) // _ROWS_PER_BAND, 1, _MAX_BANDS)) if trend else 1
    bands = np.array_split(np.argsort(levels, kind="stable"), n_bands)
    centers = np.log([np.median(levels[band]) for band in bands])
    return np.exp(np.interp(np.log(levels), centers, [typical(band) for band in bands]))


def _variance_prior(variances: np.ndarray, df: int) -> tuple[float, float]:
    """The degrees of freedom and scale of the rows' true variances, from the moments of the logs.

    The cap allows for rows that are far fewer than they seem, as overlapping neighbourhoods are.
    """
    # Rows that fit perfectly, as where a group is all zero, would pass for a very wide prior.
    low, high = stats.chi2.ppf([0.01, 0.9999], df) / df
    logs = np.log(np.maximum(variances, low))
    chance = np.log(np.clip(stats.chi2.ppf(np.linspace(0, 1, 2001)[1:-1], df) / df, low, high))
    candidates = np.geomspace(1, _MAX_PRIOR_DF, 60)
    spreads = special.polygamma(1, candidates / 2)
    prior_df = candidates[np.abs(spreads - (logs.var() - chance.var())).argmin()]
    bias = chance.mean() + np.log(prior_df / 2) - special.digamma(prior_df / 2)
    return float(prior_df), float(np.exp(logs.mean() - bias))
