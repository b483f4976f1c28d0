"""What a mosaic's missing values are expected to be."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from isotherm.core import members
from isotherm.multiview._scaled import Scaled
from isotherm.multiview._translation import Principal, translate
from isotherm.multiview._variational import Block, Factors, Loadings


@dataclass(frozen=True, eq=False)
class Imputation:
    """For each view, tables with a row for every sample. They are no data for a hypothesis test.

    `values` are measured where they can be. `sd` is the error to expect of the others, and
    `is_imputed` says which those are.
    """

    values: dict[Any, pd.DataFrame]
    sd: dict[Any, pd.DataFrame]
    is_imputed: dict[Any, pd.DataFrame]


def completed(block: Block, view: Loadings, means: np.ndarray) -> Scaled:
    """The scaled view, with its scattered gaps filled from the factors."""
    if block.seen is None:
        return block.table
    guess = means[block.rows] @ view.weights.T + view.shift
    return Scaled.plain(np.where(block.seen, block.table.values, guess))


def from_factors(view: Loadings, factors: Factors) -> tuple[np.ndarray, np.ndarray]:
    """Each scaled value's posterior mean and variance."""
    z, width = factors.means, len(view.weights)
    spreads = factors.covariances[factors.kinds].reshape(len(z), -1)
    moments = (z[:, :, None] * z[:, None]).reshape(len(z), -1) + spreads
    squares = (view.weights[:, :, None] * view.weights[:, None]).reshape(width, -1)
    variances = spreads @ squares.T + moments @ view.covariances().reshape(width, -1).T
    return z @ view.weights.T + view.shift, variances + 1 / view.precisions


def from_other_views(
    name: Any,
    fitted: dict[Any, Principal],
    new: dict[Any, Principal],
    values: np.ndarray,
    variances: np.ndarray,
) -> None:
    """Overwrite the rows of the samples that lack this view, wherever a regression can."""
    present = np.transpose([np.isin(range(len(values)), own.rows) for own in new.values()])
    patterns, kinds = np.unique(present, axis=0, return_inverse=True)
    for pattern, rows in zip(patterns, members(kinds), strict=True):
        names = [other for other, has in zip(new, pattern, strict=True) if has]
        if name not in names and (
            found := translate(
                [fitted[k] for k in names], [new[k].at(rows) for k in names], fitted[name]
            )
        ):
            values[rows], variances[rows] = found
