"""Mapping one site's measurements onto another's, and testing whether they then agree."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

from isotherm.core import (
    Matrix,
    RandomState,
    as_columns,
    as_seed,
    beside,
    check_choice,
    check_integer,
    check_number,
    examples,
    group_means,
    imap,
    members,
    panels,
    permutations,
    working,
)
from isotherm.inference._maps import FAMILIES, Family, Matching
from isotherm.inference._mmd import Clouds
from isotherm.inference.terms import (
    as_table,
    check_labels,
    feature_names,
    is_numeric,
    row_codes,
    standard,
)

_FEWEST, _MOST_PARAMETERS, _BINS = 10, 250, 5
_FEWEST_TO_CURVE, _FEWEST_SPLITS = 50, 19


@dataclass(frozen=True, eq=False)
class _Sites:
    """Some features of both sites, pooled: the first `m` rows are the source's."""

    points: np.ndarray
    m: int
    strata: np.ndarray
    weights: np.ndarray
    family: Family
    origin: np.ndarray
    units: np.ndarray

    def matching(self, orders: np.ndarray) -> Matching:
        """With the rows in each of these orders, which keep each row in its stratum."""
        x, y = (
            Clouds(self.points[orders[:, side]], np.tile(self.weights[side], (len(orders), 1)))
            for side in (slice(self.m), slice(self.m, None))
        )
        return Matching(self.family, x, y, self.origin, self.units)

    def refits(self, orders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`Matching.fit` for each order."""
        n, d = self.points.shape
        size = 1 + 2**21 // (n * (1 if d == 1 else 512 + d**3))
        parts = imap(
            lambda span: self.matching(orders[span]).fit(), panels(len(orders), min(size, 100))
        )
        parameters, values = map(np.concatenate, zip(*parts, strict=True))
        return parameters, values

    def mapped(self, parameters: np.ndarray) -> _Sites:
        """With the source's rows transformed."""
        moved = self.family.apply(self.points[None, : self.m], parameters[None])[0]
        return replace(self, points=np.vstack([moved, self.points[self.m :]]))


@dataclass(frozen=True, eq=False, repr=False)
class Harmonization:
    """A map from the source site's values to the target's, and the test of its fit.

    Attributes
    ----------
    parameters
        A row a feature, with its `scale` and `shift`; for "affine", the weight of each source
        feature in it, and the shift. With `log`, they act on the logarithms.
    tests
        A row a feature, or one for all: the squared MMD `before` and `after`, a `lower_bound` on
        its minimum, the `pvalue`, and that `adjusted` for the number of features.
    pvalue
        For "some map of the family makes the sites agree in every feature".
    n_left_out
        The rows whose covariates have no like at the other site.
    source, target
        The values that were fitted.
    """

    parameters: pd.DataFrame
    tests: pd.DataFrame
    pvalue: float
    n_left_out: int
    source: pd.DataFrame
    target: pd.DataFrame
    family: str
    log: bool
    _parts: list[tuple[slice, _Sites, np.ndarray]]
    _seed: int
    _can_reject: bool

    def transform(self, X: Any) -> Any:
        """New rows of the source site, on the target's scale."""
        matrix = beside(Matrix(self.source.to_numpy(), None, self.source.columns), X, "X")
        values = _values(matrix, "X", self.log)
        for span, sites, parameters in self._parts:
            values[:, span] = sites.family.apply(values[None, :, span], parameters[None])[0]
        values = np.exp(values) if self.log else values
        if isinstance(X, pd.Series):
            return pd.Series(values[:, 0], X.index, name=X.name)
        return values[:, 0] if np.ndim(X) == 1 else matrix.label(values)

    def intervals(self, confidence: float = 0.95, n_bootstraps: int = 200) -> pd.DataFrame:
        """The `low` and `high` end for each of the `parameters`, from refits on resampled rows."""
        check_number("confidence", confidence, 0, 1, exclusive=True)
        check_integer("n_bootstraps", n_bootstraps, 2)
        first, rng = self._parts[0][1], np.random.default_rng(self._seed)
        orders = np.empty((n_bootstraps, len(first.strata)), np.intp)
        for rows in filter(
            len, members(2 * first.strata + (np.arange(len(first.strata)) < first.m))
        ):
            orders[:, rows] = rng.choice(rows, (n_bootstraps, len(rows)))
        draws = list(imap(lambda part: part[1].refits(orders)[0], self._parts, "Features"))
        ends = {
            end: _table(
                [np.quantile(own, level, axis=0) for own in draws], self.family, self.source.columns
            )
            for end, level in (("low", (1 - confidence) / 2), ("high", (1 + confidence) / 2))
        }
        return pd.concat(ends, axis=1).swaplevel(axis=1)[self.parameters.columns]

    def __repr__(self) -> str:
        verdict = (
            "no map of this family makes the sites agree"
            if self.pvalue <= 0.05
            else "no difference remains that these samples can show"
            if self._can_reject
            else f"nothing is tested: it takes {_FEWEST_SPLITS} permutations to reach 0.05"
        )
        table = (
            self.tests
            if len(self.parameters) != len(self.tests) or self.family == "custom"
            else self.parameters.join(self.tests.set_axis(self.parameters.index))
        )
        left_out = f" {self.n_left_out:,} rows have no like at the other site." * bool(
            self.n_left_out
        )
        return (
            f"Harmonisation ({self.family}{' of logs' * self.log}) of {len(self.source):,} rows to "
            f"{len(self.target):,}: p = {self.pvalue:.2g}, so {verdict}.{left_out}\n"
            + table.to_string(max_rows=12, float_format="{:.4g}".format)
        )


def harmonize(
    source: Any,
    target: Any,
    *,
    family: Any = "scale_shift",
    joint: bool = False,
    log: bool = False,
    covariates: Any = None,
    method: str = "refit",
    n_permutations: int = 199,
    n_jobs: int | None = None,
    random_state: RandomState = 0,
    verbose: bool | int | None = None,
) -> Harmonization:
    """Find the map of the source's values with the least MMD from the target's, and test its fit.

    Parameters
    ----------
    family
        "shift", "scale_shift" or "affine". Or a pair: a smooth function of (rows, parameters), and
        the parameters at which it changes nothing. Too free a family fits anything.
    joint
        Fit and test all features together, and so their dependence too. "affine" and functions do.
    log
        Map the logarithms, as suits positive assay values.
    covariates
        The source's and the target's, such as age and diagnosis, where their people differ. Both
        sites are weighted to one make-up, so that the map does not erase what these explain.
    method
        "refit" splits the matched rows anew and fits again each time. "bound" is valid at any size,
        but needs thousands of rows to see anything.

    References
    ----------
    Zhou, Ithapu, Ravi, Singh, Wahba and Johnson (2016). Zhou, Singh, Johnson and Wahba (2018).

    Examples
    --------
    >>> x = np.random.default_rng(0).exponential(size=50)
    >>> harmonize(x, 2 * x + 3).parameters.round(3).to_numpy()
    array([[2., 3.]])
    """
    check_choice("method", method, ["refit", "bound"])
    check_integer("n_permutations", n_permutations)
    first, seed = as_columns(source, "source"), as_seed(random_state)
    second, names = beside(first, target, "target"), feature_names(first)
    name, maps = _family(family)
    x, y = _values(first, "source", log), _values(second, "target", log)
    kept, m, strata, weights, binned = _strata(covariates, first, second)
    points, d = np.vstack([x, y])[kept], len(names)
    if (is_flat := np.minimum(np.ptp(points[:m], axis=0), np.ptp(points[m:], axis=0)) == 0).any():
        raise ValueError(f"These features are constant at a site: {examples(names[is_flat])}.")
    points = _leveled(points, m, strata, binned)
    spans = panels(d, d if joint or name in ("affine", "custom") else 1)
    if (size := {"affine": d + 1, "shift": 1}.get(name, 2) * spans[0].stop) > _MOST_PARAMETERS:
        raise ValueError(
            f"That is {size:,} parameters to fit together, and the limit is {_MOST_PARAMETERS}. "
            "Fit each feature alone, or use fewer."
        )
    orders = permutations(np.random.default_rng(seed), n_permutations * (method == "refit"), strata)

    def fit(span: slice) -> tuple[tuple[slice, _Sites, np.ndarray], dict[str, float], np.ndarray]:
        sites = _Sites(points[:, span], m, strata, weights, maps, *_units(points[m:, span]))
        matching = sites.matching(np.arange(len(points))[None])
        row = {"before": matching.measure(matching.x.points, np.zeros(1, int))[0][0]}
        (parameters,), (row["after"],) = matching.fit()
        if name in ("shift", "scale_shift") and span.stop - span.start == 1:
            row["lower_bound"], best = matching.lower_bound(parameters, row["after"])
            (parameters,), (row["after"],) = matching.descend(best[None])
        null = sites.mapped(parameters).refits(orders)[1] if len(orders) else np.zeros(0)
        return (span, sites, parameters), row, np.append(row["after"], null)

    with working(n_jobs, verbose):
        parts, rows, found = zip(*imap(fit, spans, "Features"), strict=True)
    tests = pd.DataFrame(rows, names if len(spans) == d else ["all"])
    sizes = [1 / np.sum(own**2) for own in np.split(weights, [m])]
    roots = np.sqrt(found)
    tests["pvalue"], tests["adjusted"] = (
        _by_refits(roots) if len(orders) else _by_bound(roots, *sizes)
    )
    frames = (pd.DataFrame(own.to_array(), own.row_names, names) for own in (first, second))
    return Harmonization(
        _table([part[2] for part in parts], name, names),
        tests,
        float(tests["adjusted"].min()),
        len(x) + len(y) - len(kept),
        next(frames),
        next(frames),
        name,
        log,
        list(parts),
        seed,
        method == "bound" or n_permutations >= _FEWEST_SPLITS,
    )


def _family(family: Any) -> tuple[str, Family]:
    if isinstance(family, tuple | list) and len(family) == 2 and callable(family[0]):
        return "custom", Family.of(family[0], np.ravel(family[1]).astype(float))
    check_choice("family", family, FAMILIES)
    return family, FAMILIES[family]


def _values(matrix: Matrix, name: str, log: bool) -> np.ndarray:
    values = matrix.to_dense("Use fewer features.", float)
    if log and values.min() <= 0:
        raise ValueError(f"log=True needs positive values, but {name} has {values.min():g}.")
    return np.log(values) if log else values


def _strata(
    covariates: Any, *sites: Matrix
) -> tuple[np.ndarray, int, np.ndarray, np.ndarray, np.ndarray]:
    """The pooled rows in shared strata; how many are the source's; strata; weights; quantities."""
    sides = np.repeat([0, 1], [site.shape[0] for site in sites])
    strata, binned = np.zeros_like(sides), np.zeros((len(sides), 0))
    if covariates is not None:
        if not isinstance(covariates, tuple | list) or len(covariates) != 2:
            raise ValueError("covariates must be a pair: the source's, and the target's.")
        first, second = (
            as_table(own, site.shape[0], site.row_names, "covariates")
            for own, site in zip(covariates, sites, strict=True)
        )
        if set(first) != set(second):
            raise ValueError(f"The sites' covariates differ: {examples(set(first) ^ set(second))}.")
        table = pd.concat([first, second], ignore_index=True)
        for name, values in table.items():
            check_labels(values, str(name))
            if is_numeric(values) and values.nunique() > _BINS:
                binned = np.column_stack([binned, values.to_numpy(float)])
                table[name] = pd.qcut(values, _BINS, labels=False, duplicates="drop")
        strata = row_codes(table)
    counts = pd.crosstab(strata, sides).to_numpy()
    masses = counts.min(axis=1)
    if masses.sum() < _FEWEST:
        shared = " with covariates that both share" * (covariates is not None)
        raise ValueError(f"Each site needs {_FEWEST} rows{shared}, but one has {masses.sum()}.")
    kept = np.flatnonzero(masses[strata])
    weights = masses[strata] / masses.sum() / counts[strata, sides]
    return kept, int(np.sum(sides[kept] == 0)), strata[kept], weights[kept], binned[kept]


def _leveled(points: np.ndarray, m: int, strata: np.ndarray, binned: np.ndarray) -> np.ndarray:
    """Each row as if at its stratum's mean of the binned covariates, by its own site's trend.

    Within a bin, the older site's people are still the older.
    """
    if not binned.size:
        return points

    def within(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
        codes = pd.factorize(groups)[0]
        return values - group_means(values, codes)[codes]

    terms = standard(binned)
    if min(m, len(points) - m) >= _FEWEST_TO_CURVE * terms.shape[1]:
        terms = np.hstack([terms, terms**2])
    offsets, leveled = within(terms, strata), points.copy()
    for side in (slice(m), slice(m, None)):
        own, values = (within(x[side], strata[side]) for x in (terms, points))
        leveled[side] -= offsets[side] @ np.linalg.lstsq(own, values, 1e-8)[0]
    return leveled


def _units(target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The target's centre; and its spreads, times the median distance between its rows."""
    spreads = target.std(axis=0)
    distances = pdist(target[np.argsort(target[:, 0])[:: 1 + len(target) // 1000]] / spreads)
    distances = distances[distances > 0]
    return np.median(target, axis=0), spreads * (np.median(distances) if len(distances) else 1)


def _by_refits(found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From a row a feature: what was observed, and then each split's. All share the splits."""
    scores = found / found.mean(axis=1, keepdims=True).clip(1e-12)
    bars = scores[:, :1] - 1e-6
    return (scores >= bars).mean(axis=1), (scores.max(axis=0) >= bars).mean(axis=1)


def _by_bound(found: np.ndarray, m: float, n: float) -> tuple[np.ndarray, np.ndarray]:
    excess = np.maximum(found[:, 0] - 2 / np.sqrt(m) - 2 / np.sqrt(n), 0)
    pvalues = np.exp(-(excess**2) * m * n / (2 * (m + n)))
    return pvalues, np.minimum(1, len(pvalues) * pvalues)


def _table(parameters: list[np.ndarray], family: str, names: pd.Index) -> pd.DataFrame:
    if family == "custom":
        return pd.DataFrame({"value": parameters[0]})
    columns = {"shift": [], "scale_shift": ["scale"], "affine": list(names)}[family] + ["shift"]
    return pd.DataFrame(
        np.hstack([x.reshape(len(columns), -1) for x in parameters]).T, names, columns
    )
