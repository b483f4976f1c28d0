"""From a map of probabilities to lesions and their volumes."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import ndimage

from isotherm.applications.brain._anatomy import NEAR
from isotherm.core import check_choice, check_number

Split = Literal["connected", "cut"]
_SPECK = 64  # cubic mm


@dataclass(frozen=True, eq=False)
class Lesions:
    """A scan's `probability` of lesion, its `labels`, its `ventricles` and its `burden`.

    A label is 1 for a periventricular lesion, 2 for a deep one, and otherwise 0.
    """

    probability: np.ndarray
    labels: np.ndarray
    ventricles: np.ndarray
    burden: pd.Series

    @property
    def mask(self) -> np.ndarray:
        """All lesions."""
        return self.labels > 0

    def __repr__(self) -> str:
        return (
            "{n_lesions:,.0f} lesions with an effective volume of {effective_ml:.2f} mL: "
            "{periventricular_ml:.2f} periventricular and {deep_ml:.2f} deep"
        ).format_map(self.burden)


def without_specks(mask: np.ndarray, to_edge: np.ndarray, spacing: Any) -> np.ndarray:
    """Drop small bodies that lie mostly along the region's edge, where cortex is bright."""
    bodies = ndimage.label(mask)[0]
    sizes = np.bincount(bodies[mask], minlength=1)
    at_edge = np.bincount(bodies[mask], to_edge[mask] <= NEAR, 1)
    return mask & ((sizes * np.prod(spacing) >= _SPECK) | (2 * at_edge <= sizes))[bodies]


def split_lesions(mask: np.ndarray, zone: np.ndarray, split: Split = "connected") -> np.ndarray:
    """Label lesions 1 if they are periventricular, and 2 if deep.

    "cut" counts the voxels within `zone` as periventricular, and "connected" whole lesions that
    reach it.
    """
    check_choice("split", split, ["connected", "cut"])
    mask, zone = np.asarray(mask, bool), np.asarray(zone, bool)
    if split == "connected":
        bodies = _bodies(mask)[0]
        zone = np.isin(bodies, np.unique(bodies[mask & zone]))
    return mask * (np.uint8(2) - zone)


def lesion_burden(
    probability: np.ndarray, labels: np.ndarray, spacing: Any, icv: float, power: float = 1
) -> pd.Series:
    """The volumes of the lesions that `split_lesions` labelled.

    The effective volume (Ithapu et al. 2014) weighs each voxel by its probability to that `power`.
    It is given in mL, and normalised by the intracranial volume `icv`, which is in mL too.

    Examples
    --------
    >>> cube = np.ones((10, 10, 10))
    >>> print(lesion_burden(0.8 * cube, cube, (1, 1, 2), icv=1500)["effective_ml"].round(6))
    1.6
    """
    check_number("icv", icv, 0, 5000, exclusive=True)  # which catches cubic mm
    check_number("power", power)
    voxel = np.prod(spacing) / 1000
    near, deep = (voxel * np.sum(probability[labels == k].astype(float) ** power) for k in (1, 2))
    volumes = {"effective": near + deep, "periventricular": near, "deep": deep}
    return pd.Series(
        {f"{name}_ml": own for name, own in volumes.items()}
        | {f"{name}_normalized": own / icv for name, own in volumes.items()}
        | {"mask_ml": voxel * np.count_nonzero(labels), "n_lesions": _bodies(labels > 0)[1]}
        | {"icv_ml": icv}
    )


def dice(found: Any, truth: Any) -> float:
    """Twice the overlap of two masks over the sum of their sizes. Two empty ones agree."""
    found, truth = np.asarray(found) > 0.5, np.asarray(truth) > 0.5
    if found.shape != truth.shape:
        raise ValueError(f"The masks have different shapes: {found.shape} and {truth.shape}.")
    total = np.count_nonzero(found) + np.count_nonzero(truth)
    return float(2 * np.count_nonzero(found & truth) / total) if total else 1.0


def _bodies(mask: np.ndarray) -> tuple[np.ndarray, int]:
    """Voxels that touch, if only at a corner, are one lesion."""
    return ndimage.label(mask, np.ones((3, 3, 3)))
