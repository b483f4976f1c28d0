"""One lake in one image."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from isotherm.applications.earth._outlines import safe_interior

_LEAST_CONTRAST = 0.1  # of the water index, between a lake and its land
_EIGHT = np.ones((3, 3), bool)


@dataclass(frozen=True, eq=False)
class Shore:
    """A lake's `mask`, and its area in `pixels`, with those on the shore counted in part."""

    mask: np.ndarray
    pixels: float


def outline_lake(green: np.ndarray, nir: np.ndarray, old: np.ndarray) -> Shore:
    """Find the water that touches an `old` outline, from the green and near-infrared bands.

    The old outline's interior shows what this lake's water looks like, and the rest what land does.
    Water is where (green - nir) / (green + nir) is nearer the first (McFeeters 1996).
    """
    bands = np.array([green, nir], np.float32).clip(0)
    with np.errstate(invalid="ignore"):
        index = (bands[0] - bands[1]) / bands.sum(axis=0)
    is_known = np.isfinite(index)
    inside, outside = safe_interior(old) & is_known, ~old & is_known
    nothing = Shore(np.zeros_like(old), 0.0)
    if not inside.any() or not outside.any():
        return nothing
    # The wetter and drier parts, since the lake may have shrunk or grown.
    wet = np.quantile(index[inside], 0.75)
    outside &= index < wet - _LEAST_CONTRAST
    if wet <= 0 or outside.sum() < 0.25 * (~old & is_known).sum():
        return nothing
    inside &= index >= wet
    if np.median(bands[1, inside]) >= np.median(bands[1, outside]):  # cloud or snow
        return nothing
    is_water = index > (wet + np.quantile(index[outside], 0.75)) / 2
    return _with_shore(touching(is_water, old), is_water | ~is_known, bands, inside)


def touching(mask: np.ndarray, old: np.ndarray) -> np.ndarray:
    """The parts of a mask that share a pixel with another."""
    parts, _ = ndimage.label(mask, _EIGHT)
    return np.isin(parts, np.unique(parts[old & mask]))


def _with_shore(
    lake: np.ndarray, not_land: np.ndarray, bands: np.ndarray, inside: np.ndarray
) -> Shore:
    """Unmix each pixel by the shore into water and nearby land.

    The index is a ratio, which bright land sways more than dark water: a pixel that is half of each
    looks dry, and lakes would come out too small.
    """
    is_land = ~ndimage.binary_dilation(not_land, _EIGHT)
    near = ndimage.uniform_filter(is_land.astype(np.float32), 7)
    rim = ndimage.binary_dilation(lake, _EIGHT) & ~ndimage.binary_erosion(lake, border_value=1)
    rim &= (near > 0.01) & np.isfinite(bands).all(axis=0)
    land = ndimage.uniform_filter(np.where(is_land, bands, 0), 7, axes=(1, 2))[:, rim] / near[rim]
    step = np.median(bands[:, inside], axis=1)[:, None] - land
    shares = lake.astype(np.float32)
    shares[rim] = ((bands[:, rim] - land) * step).sum(0) / (step**2).sum(0).clip(1e-30)
    # Land varies, so a share near 0 or 1 is noise, which clipping alone would turn into bias.
    shares = ((shares - 0.5) / 0.7 + 0.5).clip(0, 1)
    return Shore(shares > 0.5, float(shares.sum()))
