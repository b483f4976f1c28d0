"""The dimension of an image's patches, and how its channels agree (Moon et al. 2016, paper I)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from isotherm.applications.solar._patches import as_image, patches
from isotherm.core import RandomState, as_seed, check_integer
from isotherm.information import intrinsic_dimension, local_dimension
from isotherm.multiview import CCA

_ROWS_A_COLUMN, _MOST_ROWS, _FEWEST_ROWS = 5, 5000, 48


@dataclass(frozen=True, eq=False)
class ChannelLinks:
    """How the patches of two channels agree.

    Attributes
    ----------
    correlations
        The canonical correlations.
    directions
        Channels by components by a patch's rows and columns.
    variates
        For each channel, the image of its first canonical variate.
    partial
        The correlation of every two of a patch's entries, given all the others.
    """

    correlations: np.ndarray
    directions: np.ndarray
    variates: np.ndarray
    partial: np.ndarray


def dimension_map(
    image: Any, size: int = 3, *, level: int = 0, random_state: RandomState = 0
) -> np.ndarray:
    """The local dimension of each pixel's patch, pooled over like patches, wherever they lie.

    Each `level` first averages the image over blocks of 2 by 2, which halves the map too.
    """
    check_integer("level", level, 0)
    image, side = as_image(image), 2**level
    height, width = (own // side for own in image.shape[:2])
    blocks = image[: height * side, : width * side].reshape(height, side, width, side, -1)
    found = patches(blocks.mean(axis=(1, 3)), size)
    return found.image(local_dimension(found.values, random_state=random_state))


def channel_links(image: Any, size: int = 3, where: Any = None) -> ChannelLinks:
    """Canonical and partial correlations of the patches of an image with two channels."""
    found, n = patches(image, size, where), size**2
    if found.values.shape[1] != 2 * n:
        raise ValueError(f"The image needs 2 channels, not {found.values.shape[1] // n}.")
    if len(found.values) < _ROWS_A_COLUMN * 2 * n:
        raise ValueError(
            f"There are {len(found.values)} patches, and with under {_ROWS_A_COLUMN * 2 * n} "
            "canonical correlations would be near 1 by chance."
        )
    views = np.hsplit(found.values.astype(float), 2)
    model = CCA(n, shrinkage=1e-8, cv=None).fit(views)
    precision = np.linalg.pinv(np.cov(found.values.T), hermitian=True)
    scales = np.sqrt(np.diag(precision))
    return ChannelLinks(
        model.correlations_,
        np.array([np.asarray(own).T.reshape(n, size, size) for own in model.weights_.values()]),
        np.array([found.image(np.asarray(own)[:, 0]) for own in model.transform(views)]),
        2 * np.eye(2 * n) - precision / np.outer(scales, scales),
    )


def class_dimensions(
    image: Any, classes: Any, size: int = 3, *, random_state: RandomState = 0
) -> pd.DataFrame:
    """For each class of pixels: its `patches`, and their `linear` and `neighbour` dimensions.

    The first counts the principal components with 97% of the variance, and the second is from the
    length of the neighbour graph. If it is much smaller, the patches lie on a curved surface.
    Classes with under five patches for each entry of a patch get NaN.
    """
    rng, rows = np.random.default_rng(as_seed(random_state)), {}
    for code in np.unique(classes[classes >= 0]).tolist():
        values = patches(image, size, classes == code).values
        distinct = np.unique(values[rng.permutation(len(values))[:_MOST_ROWS]], axis=0)
        rows[code] = [len(values), np.nan, np.nan]
        if len(distinct) >= max(_FEWEST_ROWS, _ROWS_A_COLUMN * values.shape[1]):
            rows[code][1:] = [
                intrinsic_dimension(distinct, method=own, random_state=rng).value
                for own in ("linear", "graph")
            ]
    table = pd.DataFrame.from_dict(rows, "index", columns=["patches", "linear", "neighbour"])
    return table.rename_axis("class")
