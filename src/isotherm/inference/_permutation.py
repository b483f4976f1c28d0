"""Permutation tests that control the family-wise error over many features."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from isotherm.core import (
    Matrix,
    RandomState,
    as_columns,
    as_seed,
    check_choice,
    check_integer,
    check_number,
    working,
)
from isotherm.inference._linear_model import LinearModel, linear_model
from isotherm.inference._max_statistic import Features, Null, Plan, bars_of
from isotherm.inference._rapid import recovered_maxima
from isotherm.inference._spread import safe_models
from isotherm.inference._tail import fit_tail

_MOST_SHUFFLES = 10**8


@dataclass(frozen=True, eq=False, repr=False)
class PermutationTest:
    """What `permutation_test` found. Values for features are Series if the features have names.

    Attributes
    ----------
    statistic, pvalue
        Each feature's t or F, and its family-wise p-value. A constant feature has NaN and 1.
    threshold
        A statistic beyond this is significant at `alpha`. Stepping down can add a few more.
    null
        The most extreme statistic of each shuffle, as a magnitude.
    uncorrected
        Each feature's p-value on its own, if that was asked for.
    is_extrapolated
        Which p-values come from a fitted tail.
    """

    statistic: Any
    pvalue: Any
    threshold: float
    null: np.ndarray
    uncorrected: Any
    is_extrapolated: Any
    kind: str
    df: int
    alpha: float
    alternative: str
    is_exhaustive: bool
    description: str

    @property
    def n_permutations(self) -> int:
        """The number of shuffles, apart from the data as it is."""
        return len(self.null)

    def table(self) -> pd.DataFrame:
        """A row a feature, the most significant first."""
        table = pd.DataFrame({"statistic": self.statistic, "pvalue": self.pvalue})
        if self.uncorrected is not None:
            table["uncorrected"] = self.uncorrected
        return table.iloc[np.lexsort((-table["statistic"].abs(), table["pvalue"]))]

    def __repr__(self) -> str:
        sides = "" if self.kind == "F" else f", {self.alternative}"
        shuffles = f"all {len(self.null) + 1:,}" if self.is_exhaustive else f"{len(self.null):,}"
        found = f"{np.sum(self.pvalue <= self.alpha):,} of {len(self.pvalue):,} features"
        verdict = (
            f"{found} are significant at a family-wise error of {self.alpha:g}. "
            f"The threshold is {self.kind} = {self.threshold:.3f}."
            if np.isfinite(self.threshold)
            else f"These are too few to give a p-value of {self.alpha:g}."
        )
        return (
            f"Permutation {self.kind} test of {self.description} ({self.df} degrees of freedom"
            f"{sides}), with {shuffles} shuffles.\n{verdict}\nThe least p-value is "
            f"{np.min(self.pvalue):.2g}."
        )


def permutation_test(
    Y: Any,
    x: Any = None,
    *,
    covariates: Any = None,
    blocks: Any = None,
    control: Any = None,
    alternative: str = "two-sided",
    alpha: float = 0.05,
    n_permutations: int | None = None,
    method: str = "exact",
    step_down: bool = False,
    uncorrected: bool = False,
    equal_var: bool = True,
    scheme: str = "auto",
    exchange: str = "auto",
    n_jobs: int | None = None,
    random_state: RandomState = 0,
    verbose: bool | int | None = None,
) -> PermutationTest:
    """Test each column of Y, and compare it with the most extreme column of each shuffle.

    Y has a row a subject, and may be sparse. With a Dask client, the shuffles run on its workers.

    Parameters
    ----------
    x
        None tests the mean against 0. A quantity, or two labels, gives a t test; `control` is the
        baseline, by default the first. More labels or columns give an F test.
    covariates
        Numbers or labels to adjust for. With them the test is exact only in large samples.
    blocks
        Rows that belong together, such as one subject's scans. Those that share a block and a
        value of x are averaged. If x varies within blocks, it is tested within them, so two levels
        give the paired test.
    alternative
        "two-sided", "greater" or "less".
    n_permutations
        By default 9,999, or 499 for a tail. If there are no more than that, all are used.
    method
        "exact"; "tail", which extrapolates p-values under 0.1 from few shuffles; or "rapidpt",
        which recovers each maximum from a sample of features, and gains only with covariates.
    step_down, uncorrected
        Compare each feature only with weaker ones, which can find more at the same error. Also
        give each feature's own p-value.
    equal_var
        False takes Welch's t for two groups, which is fairer to features of different spreads.
    scheme
        "permute" assumes that errors are exchangeable, "flip" that they are symmetric, and "both"
        both. By default a mean is tested by flips, and x by permuting unless the spread differs
        with it. The result says when x was tested by flips.
    exchange
        Move rows "within" blocks, move "whole" blocks of one size, do "both", or test "means".
        "within" averages nothing, so it suits blocks of independent subjects, such as sites.

    References
    ----------
    Westfall and Young (1993). Nichols and Holmes (2002). Winkler, Ridgway, Webster, Smith and
    Nichols (2014). RapidPT: Hinrichs, Ithapu, Sun, Johnson and Singh (2013).

    Examples
    --------
    >>> permutation_test(np.arange(1, 11)).pvalue * 1024
    array([2.])
    """
    check_choice("method", method, ["exact", "tail", "rapidpt"])
    check_choice("alternative", alternative, ["two-sided", "greater", "less"])
    check_number("alpha", alpha, 0, 0.5, exclusive=True)
    check_integer("n_permutations", n_permutations, also=[None])
    n_permutations = n_permutations or (499 if method == "tail" else 9999)
    check_number("n_permutations", n_permutations, 1, _MOST_SHUFFLES)
    if method != "exact" and (step_down or uncorrected):
        raise ValueError("step_down and uncorrected need method='exact'.")
    options = {"control": control, "scheme": scheme, "exchange": exchange, "equal_var": equal_var}
    matrix, model = linear_model(as_columns(Y, "Y"), x, covariates, blocks, **options)
    if model.effect.shape[1] > 1 and (alternative != "two-sided" or method == "rapidpt"):
        raise ValueError("An F test has no sides, and no method='rapidpt'.")
    seed = as_seed(random_state)
    with working(n_jobs, verbose):
        tests = [
            _test(
                matrix,
                own,
                alternative,
                alpha,
                n_permutations,
                method,
                step_down,
                uncorrected,
                seed,
            )
            for own in safe_models(matrix, model)
        ]
    return max(tests, key=lambda test: test.threshold * (-1 if alternative == "less" else 1))


def _test(
    matrix: Matrix,
    model: LinearModel,
    alternative: str,
    alpha: float,
    n_permutations: int,
    method: str,
    step_down: bool,
    uncorrected: bool,
    seed: int,
) -> PermutationTest:
    is_f, sign = model.effect.shape[1] > 1, -1 if alternative == "less" else 1
    if sign < 0:
        model = replace(model, effect=1 - model.effect if model.is_welch else -model.effect)
    plan = Plan.of(
        model, n_permutations, seed, may_walsh=method != "rapidpt" and not model.is_welch
    )
    convert = partial(_statistic, model)
    features = Features.of(matrix, model)
    scores = np.abs(features.scores) if alternative == "two-sided" else features.scores
    if not len(order := np.flatnonzero(np.isfinite(scores))):
        raise ValueError("Every feature of Y is constant, or follows from the covariates.")
    order = order[np.argsort(scores[order], kind="stable")] if step_down else order
    bars, statistic = bars_of(scores[order]), sign * convert(features.scores)
    values = features.values[order] if step_down or len(order) < len(scores) else features.values
    null = Null(
        plan, values, alternative == "two-sided", bars[: len(bars) * (step_down or uncorrected)]
    )
    del features
    if method == "rapidpt":
        maxima = recovered_maxima(null)
    else:
        maxima, counts = null.run()
    maxima = convert(maxima.astype(float))
    ranked = np.sort(maxima[1:])
    pvalues = (plan.size - np.searchsorted(ranked, convert(bars.astype(float)))) / plan.size
    if step_down:
        pvalues = np.maximum.accumulate(counts[::-1, 0].clip(1))[::-1] / plan.size
    rank = int(alpha * plan.size + 1e-9)
    threshold, is_fitted = ranked[-rank] if rank else np.inf, np.zeros(len(order), bool)
    if method == "tail" and plan.listed is None and (tail := fit_tail(ranked, plan.seed)):
        (share, law), is_fitted = tail, pvalues < min(0.1, tail[0])
        extreme = convert(scores[order][is_fitted])
        floor = (
            len(order) * (1 + (alternative == "two-sided" and not is_f)) * _law(model).sf(extreme)
        )
        pvalues[is_fitted] = np.maximum(share * law.sf(extreme), floor.clip(1e-300, 1 / plan.size))
        threshold = law.isf(alpha / share) if alpha < min(0.1, share) else threshold

    def named(found: np.ndarray, fill: Any, places: Any = order) -> Any:
        full = np.full(len(scores), fill)
        full[places] = found
        return full if matrix.column_names is None else pd.Series(full, matrix.column_names)

    return PermutationTest(
        named(statistic, np.nan, slice(None)),
        named(pvalues, 1.0),
        float(sign * threshold),
        maxima[1:],
        named(counts[:, 1].clip(1) / plan.size, 1.0) if uncorrected else None,
        named(is_fitted, False),
        "F" if is_f else "t",
        model.df,
        alpha,
        alternative,
        plan.listed is not None,
        model.description,
    )


def _statistic(model: LinearModel, scores: np.ndarray) -> np.ndarray:
    """From scores to t or F."""
    squares = model.df * np.abs(scores) / np.maximum(1 - np.abs(scores), 1e-15)
    n_tested = model.effect.shape[1]
    return np.sign(scores) * (squares / n_tested if n_tested > 1 else np.sqrt(squares))


def _law(model: LinearModel) -> Any:
    n_tested = model.effect.shape[1]
    return stats.f(n_tested, model.df) if n_tested > 1 else stats.t(model.df)
