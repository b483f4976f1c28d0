"""What a permutation test asks: the effect, what it is adjusted for, and what may be shuffled."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from isotherm.core import Matrix, Shuffles, check_choice, examples, group_means
from isotherm.inference.terms import (
    as_table,
    basis,
    check_gaps,
    covariate_columns,
    encode,
    row_codes,
    shared_names,
    standard,
    with_intercept,
)

_SCHEMES = ("auto", "permute", "flip", "both")
_EXCHANGES = ("auto", "within", "whole", "both", "means")


@dataclass(frozen=True, eq=False)
class LinearModel:
    """A model in the form of Freedman and Lane (1983). Arrays have a row a subject.

    Attributes
    ----------
    effect, nuisance
        Orthonormal columns, together. For Welch's test, the effect is one group's indicator.
    absorbed
        Groups whose means are fitted too. No shuffle changes these, so they cost no product.
    kinds
        Rows of one kind are alike in the design, and swapping them changes nothing.
    tested
        The columns of x, before any adjustment.
    is_free
        Whether single rows are permuted by default, so that flips may take their place.
    """

    effect: np.ndarray
    nuisance: np.ndarray
    absorbed: np.ndarray | None
    shuffles: Shuffles
    kinds: np.ndarray
    df: int
    description: str
    is_welch: bool
    tested: np.ndarray
    is_free: bool

    def flipped(self, reason: str) -> LinearModel:
        """The same free model, with flips of sign in place of permutations."""
        n = len(self.effect)
        return replace(
            self,
            nuisance=np.column_stack([np.full(n, n**-0.5), self.nuisance]),
            absorbed=None,
            shuffles=Shuffles(np.arange(n), flips=True),
            description=f"{self.description}, by sign flips {reason}",
        )

    def residuals(self, values: np.ndarray) -> np.ndarray:
        """What the null model leaves of each column."""
        values = _centered(values, self.absorbed)
        return values - self.nuisance @ (self.nuisance.T @ values) if self.nuisance.size else values

    @property
    def columns(self) -> np.ndarray:
        """The columns that a shuffle moves."""
        is_split = self.is_welch and self.shuffles.flips
        return np.hstack([self.effect, 1 - self.effect if is_split else self.nuisance])


def linear_model(
    Y: Matrix,
    x: Any,
    covariates: Any,
    blocks: Any,
    *,
    control: Any,
    scheme: str,
    exchange: str,
    equal_var: bool,
) -> tuple[Matrix, LinearModel]:
    """The data to test, and its model; see `permutation_test`."""
    check_choice("scheme", scheme, _SCHEMES)
    check_choice("exchange", exchange, _EXCHANGES)
    n, names = Y.shape[0], shared_names(Y.row_names, x, covariates, blocks)
    tested, title = _tested(x, n, names, control)
    others = covariate_columns(covariates, n, names)
    is_free, units = scheme == "auto" and x is not None, None
    scheme = ("flip" if x is None else "permute") if scheme == "auto" else scheme
    if x is None and scheme == "permute":
        raise ValueError("A mean is the same in any order: there is nothing to shuffle but signs.")
    if blocks is None:
        if exchange != "auto":
            raise ValueError(f"exchange={exchange!r} needs blocks.")
        codes, exchange = np.arange(n), "whole"
    else:
        labels = as_table(blocks, n, names, "blocks")
        for name, values in labels.items():
            check_gaps(values, name if isinstance(name, str) else "blocks")
        codes = row_codes(labels)
        varies = np.abs(_centered(tested, codes)).max() > 1e-9
        if exchange == "auto" and varies:
            units = row_codes(np.column_stack([codes, tested]))
            units = units if units.max() + 1 < n else None
        exchange = ("within" if varies else "means") if exchange == "auto" else exchange
        if exchange == "within" and not varies:
            raise ValueError("x is constant in each block, so there is nothing to shuffle in them.")
        title += f", {_BLOCKS[exchange].format(codes.max() + 1)}"
        title += ", on their means at each level" * (units is not None)
        is_free &= exchange == "means"
    if exchange == "means":
        units, exchange = codes, "whole"
    if units is not None:
        averaging = sparse.csr_array((1 / np.bincount(units)[units], (units, np.arange(n))))
        Y = Matrix(averaging @ Y.values, None, Y.column_names)
        tested, others = (averaging @ tested).round(12), averaging @ others
        codes, n = codes[np.unique(units, return_index=True)[1]], units.max() + 1
        others = others - others.mean(axis=0)
    shuffles = _shuffles(codes, exchange, scheme)
    absorbed = codes if exchange == "within" else None if shuffles.flips else np.zeros(n, int)
    if absorbed is None and x is not None:
        others = with_intercept(others)
    nuisance = basis(_centered(others, absorbed))
    n_fitted = nuisance.shape[1] + (0 if absorbed is None else absorbed.max() + 1)
    if (df := int(n - n_fitted - tested.shape[1])) < 1:
        raise ValueError(
            f"There are no replicates: {n} rows leave nothing once {n - df} terms are fitted."
        )
    effect = _adjusted(tested, absorbed, nuisance)
    if shuffles.count(row_codes(tested)) == 1:
        raise ValueError("There is nothing to shuffle: no exchange of these blocks changes x.")
    if not equal_var:
        if scheme == "both":
            raise ValueError("equal_var=False goes with scheme='permute' or 'flip', and not both.")
        effect, title = _second_group(tested, n_fitted), f"{title}, by Welch's t"
    kinds = row_codes(np.hstack([tested, others]).round(9))
    title += ", by sign flips" * (scheme == "flip" and x is not None)
    return Y, LinearModel(
        effect, nuisance, absorbed, shuffles, kinds, df, title, not equal_var, tested, is_free
    )


_BLOCKS = {
    "within": "within {} blocks",
    "whole": "between {} blocks",
    "both": "within and between {} blocks",
    "means": "on the means of {} blocks",
}


def _tested(x: Any, n: int, names: pd.Index | None, control: Any) -> tuple[np.ndarray, str]:
    if x is None:
        if control is not None:
            raise ValueError("control is a level of x, and no x was given.")
        return np.ones((n, 1)), "the mean against 0"
    columns = encode(table := as_table(x, n, names, "x"), control)
    for _, values in table.select_dtypes(exclude=["number", "datetime", "datetimetz"]).items():
        counts = values.astype(str).value_counts()
        if len(counts) > 2 and len(lone := counts.index[counts == 1]):
            raise ValueError(
                f"These groups of x have one member: {examples(lone)}. Correct the spelling, or "
                "drop the row."
            )
    if columns.empty or not np.ptp(columns.to_numpy(), axis=0).all():
        raise ValueError(
            "x is the same for all, so there is nothing to shuffle. To test the mean, leave it out."
        )
    return standard(columns.to_numpy()), " and ".join(columns)


def _shuffles(blocks: np.ndarray, exchange: str, scheme: str) -> Shuffles:
    moves, sizes = scheme != "flip", np.bincount(blocks)
    if (whole := moves and exchange != "within") and np.ptp(sizes):
        raise ValueError(
            f"Whole blocks must have one size, but have {sizes.min()} to {sizes.max()} rows. "
            "Use exchange='means'."
        )
    return Shuffles(blocks, moves and exchange != "whole", whole, scheme != "permute")


def _centered(values: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    if groups is None or not values.size:
        return values
    return values - (group_means(values, groups)[groups] if groups.any() else values.mean(axis=0))


def _adjusted(tested: np.ndarray, absorbed: np.ndarray | None, nuisance: np.ndarray) -> np.ndarray:
    rest = _centered(tested, absorbed)
    is_blocked = basis(rest).shape[1] < basis(tested).shape[1]
    rest = rest - nuisance @ (nuisance.T @ rest)
    if np.linalg.svd(rest, compute_uv=False).min() < 1e-4 * np.sqrt(len(rest)):
        is_repeated = basis(tested).shape[1] < tested.shape[1]
        culprit = "its other columns" if is_repeated else "the blocks" if is_blocked else ""
        raise ValueError(
            f"The design is confounded: x follows from {culprit or 'the covariates'}, so their "
            "effects cannot be told apart."
        )
    return rest / np.linalg.norm(rest) if rest.shape[1] == 1 else basis(rest)


def _second_group(tested: np.ndarray, n_fitted: int) -> np.ndarray:
    sizes = np.unique(tested, axis=0, return_counts=True)[1]
    if len(sizes) != 2 or sizes.min() < 2 or n_fitted != 1:
        raise ValueError(
            "equal_var=False is for two groups of 2 or more, with no covariates or pairs. "
            "The default allows for unequal spreads too."
        )
    return (tested > 0).astype(float)
