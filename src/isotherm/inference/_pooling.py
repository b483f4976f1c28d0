"""Whether pooling sites helps a regression, judged from what each can share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from isotherm.core import align, as_columns, check_number
from isotherm.inference.terms import (
    as_table,
    basis,
    covariate_columns,
    feature_names,
    is_numeric,
    standard,
    with_intercept,
)


@dataclass(frozen=True, eq=False)
class SiteSummary:
    """A site's `coefficients`, the inverse of their covariance, and its residual `df`."""

    coefficients: pd.Series
    precision: np.ndarray
    df: float


def adjusted_site(X: Any, y: Any, covariates: Any = None) -> tuple[pd.DataFrame, np.ndarray, int]:
    """X and y less their fit on the intercept and covariates, and the degrees of freedom left."""
    matrix = as_columns(X, "X")
    n, rows = matrix.shape[0], matrix.row_names
    outcome = as_table(y, n, rows, "y")
    if outcome.shape[1] != 1 or not is_numeric(outcome.iloc[:, 0]):
        raise ValueError("y must be one column of numbers.")
    fitted = basis(with_intercept(covariate_columns(covariates, n, rows)))
    values = np.hstack([matrix.to_dense("Use fewer features.", float), outcome.to_numpy(float)])
    rest = values - fitted @ (fitted.T @ values)
    rest *= np.abs(rest).max(axis=0) > 1e-10 * np.abs(values).max(axis=0)
    return (
        pd.DataFrame(rest[:, :-1], columns=feature_names(matrix)),
        rest[:, -1],
        n - fitted.shape[1],
    )


def summarize_site(X: Any, y: Any, covariates: Any = None) -> SiteSummary:
    """All that `pooling_test` needs of a site's regression of y on X. It holds no rows."""
    table, outcome, df = adjusted_site(X, y, covariates)
    values, width = table.to_numpy(), table.shape[1]
    if df <= width:
        raise ValueError(
            f"{len(table)} rows are too few for {width} features. Use multisite_lasso."
        )
    if basis(standard(values)).shape[1] < width:
        raise ValueError("A feature is constant, or follows from the others and the covariates.")
    spreads = values.std(axis=0)
    coefficients = np.linalg.lstsq(values / spreads, outcome)[0] / spreads
    variance = np.sum((outcome - values @ coefficients) ** 2) / (df - width)
    if variance <= 1e-20 * outcome.var():
        raise ValueError("y is constant, or follows exactly from X, so its noise is unknown.")
    return SiteSummary(
        pd.Series(coefficients, table.columns), values.T @ values / variance, df - width
    )


def each_site(sites: Any, read: Any) -> dict[Any, Any]:
    """Read each site's (X, y) or (X, y, covariates), with its name in any error."""
    if not isinstance(sites, Mapping | list | tuple) or len(sites) < 2:
        raise ValueError(
            "sites must be a dict or list of 2 or more, each (X, y) or (X, y, covariates)."
        )
    found = {}
    for name, site in sites.items() if isinstance(sites, Mapping) else enumerate(sites):
        if isinstance(site, SiteSummary) and read is summarize_site:
            found[name] = site
        elif not isinstance(site, tuple | list) or len(site) not in (2, 3):
            raise ValueError(f"Site {name!r} must be (X, y) or (X, y, covariates).")
        else:
            try:
                found[name] = read(*site)
            except ValueError as error:
                raise ValueError(f"At site {name!r}: {error}") from None
    return found


def feature_order(own: pd.Index, wanted: pd.Index, site: Any) -> np.ndarray:
    """Where the first site's features stand at another."""
    if len(own) != len(wanted):
        raise ValueError(f"Site {site!r} has {len(own)} features, and the first has {len(wanted)}.")
    return np.arange(len(own))[align(own, wanted, f"site {site!r}", "feature")]


@dataclass(frozen=True, eq=False, repr=False)
class PoolingTest:
    """What `pooling_test` found.

    Attributes
    ----------
    statistic, df, pvalue
        A small p-value says that pooling may add more bias than it saves variance.
    noncentrality
        An estimate of that bias over that variance.
    pooled, covariance
        The pooled coefficients, and their covariance.
    coefficients, errors, terms
        Each site's coefficients, their standard errors, and its share of the statistic.
    """

    statistic: float
    df: int
    pvalue: float
    noncentrality: float
    pooled: pd.Series
    covariance: pd.DataFrame
    coefficients: pd.DataFrame
    errors: pd.DataFrame
    terms: pd.Series
    alpha: float

    def __repr__(self) -> str:
        verdict = (
            f"Do not pool; site {self.terms.idxmax()!r} is furthest from the rest."
            if self.pvalue <= self.alpha
            else "These data do not speak against pooling."
        )
        table = pd.concat([self.coefficients.T, self.pooled], axis=1)
        return (
            f"Pooling {len(self.terms)} sites: T = {self.statistic:.3g} on {self.df} degrees of "
            f"freedom, p = {self.pvalue:.2g}. {verdict}\n"
            + table.to_string(max_rows=12, max_cols=8, float_format="{:.4g}".format)
        )


def pooling_test(sites: Any, *, alpha: float = 0.05) -> PoolingTest:
    """Test that the sites' coefficients are so alike that pooling cannot raise their error.

    `sites` is a dict or list. Each is (X, y), (X, y, covariates), or its `summarize_site`. X must
    have the same units everywhere. Intercepts, covariates and noise are each site's own.

    References
    ----------
    Zhou, Zhang, Ithapu, Johnson, Wahba and Singh (2017). Small sites are allowed for as by
    Johansen (1980).

    Examples
    --------
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 100))
    >>> pooling_test([(x, x + noise), (x, 2 * x - noise)]).pvalue < 0.001
    True
    """
    check_number("alpha", alpha, 0, 1, exclusive=True)
    summaries = each_site(sites, summarize_site)
    names = next(iter(summaries.values())).coefficients.index
    rows, matrices = [], []
    for site, own in summaries.items():
        order = feature_order(own.coefficients.index, names, site)
        rows.append(own.coefficients.to_numpy()[order])
        matrices.append(own.precision[np.ix_(order, order)])
    estimates, precisions, labels = np.array(rows), np.array(matrices), list(summaries)
    covariance = np.linalg.inv(precisions.sum(axis=0))
    pooled = covariance @ np.einsum("sij,sj->i", precisions, estimates)
    terms = np.einsum("si,sij,sj->s", estimates - pooled, precisions, estimates - pooled)
    total, df = float(terms.sum()), (len(labels) - 1) * len(names)
    rest = np.eye(len(names)) - covariance @ precisions
    traces = np.einsum("sij,sji->s", rest, rest) + np.einsum("sii->s", rest) ** 2
    doubt = np.sum(traces / [own.df for own in summaries.values()]) / 2
    if doubt < 1e-7:
        pvalue = stats.ncx2.sf(total, df, 1)
    else:
        scale = df + 2 * doubt - 6 * doubt / (df + 2)
        pvalue = stats.ncf.sf(total / scale, df, df * (df + 2) / (3 * doubt), 1)
    return PoolingTest(
        total,
        df,
        float(pvalue),
        max(total - df, 0),
        pd.Series(pooled, names, name="pooled"),
        pd.DataFrame(covariance, names, names),
        pd.DataFrame(estimates, labels, names),
        pd.DataFrame(np.sqrt(np.einsum("sii->si", np.linalg.inv(precisions))), labels, names),
        pd.Series(terms, labels),
        alpha,
    )
