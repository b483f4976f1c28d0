"""Satellite scenes whose truth is known."""

import numpy as np
from scipy import ndimage

from isotherm.core import RandomState, as_seed, check_integer, check_number

# Bands by classes: rock, clean ice, and ice under debris.
_REFLECTANCE = np.array(
    [[0.12, 0.55, 0.16], [0.15, 0.55, 0.17], [0.18, 0.5, 0.18], [0.26, 0.4, 0.19]]
)
_DECIBELS = np.array([[-11.0, -16, -7], [-18, -23, -13]])


def glacier_scene(
    size: int = 256, *, random_state: RandomState = 0
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """A scene of four "optical" and two "radar" bands, and its labels: rock, ice and debris.

    Either modality suffices, given some context: one pixel's value is too noisy.

    Examples
    --------
    >>> scene, labels = glacier_scene(64)
    >>> scene["radar"].shape, np.unique(labels).tolist()
    ((2, 64, 64), [0, 1, 2])
    """
    check_integer("size", size, 16)
    rng = np.random.default_rng(as_seed(random_state))
    height, cover, light = (_field(rng, size, reach) for reach in (10, 14, 6))
    is_glacier = height > np.quantile(height, 0.55)
    labels = is_glacier * (1 + (cover > np.quantile(cover[is_glacier], 0.65)))
    optical = _REFLECTANCE[:, labels] * np.exp(0.2 * light) + rng.normal(0, 0.04, (4, size, size))
    speckle = 10 * np.log10(rng.gamma(3, 1 / 3, (2, size, size)))
    radar = _DECIBELS[:, labels] + speckle + 0.5 * _field(rng, size, 6)
    return {"optical": optical.astype(np.float32), "radar": radar.astype(np.float32)}, labels


def lake_scene(
    area: float = 600, size: int = 96, *, random_state: RandomState = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Green and near-infrared reflectance around a lake of `area` pixels, and each one's wet share.

    One seed gives the same land and the same basin at any area.

    Examples
    --------
    >>> bands, shares = lake_scene(500)
    >>> bands.shape, round(float(shares.sum()))
    ((2, 96, 96), 500)
    """
    check_integer("size", size, 16)
    check_number("area", area, 0, size**2 / 4)
    rng, fine = np.random.default_rng(as_seed(random_state)), 4 * size
    rows, columns = np.indices((fine, fine)) / fine - 0.5
    waves = np.arange(2, 6)[:, None, None]
    phases = waves * np.arctan2(rows, columns) + rng.uniform(0, 7, (4, 1, 1))
    depth = np.hypot(1.3 * rows, columns) * (1 + (0.3 * np.sin(phases) / waves).sum(axis=0))
    is_wet = depth < np.quantile(depth, area / size**2)
    shares = is_wet.reshape(size, 4, size, 4).mean(axis=(1, 3))
    land = np.array([0.15, 0.24])[:, None, None] * np.exp(0.2 * _field(rng, size, 3))
    land[1] *= np.exp(0.08 * _field(rng, size, 5))
    noise = np.random.default_rng([int(rng.integers(2**31)), int(16 * area)]).normal(
        size=land.shape
    )
    bands = land + shares * (np.array([0.11, 0.04])[:, None, None] - land) + 0.006 * noise
    return bands.astype(np.float32), shares


def _field(rng: np.random.Generator, size: int, reach: float) -> np.ndarray:
    smooth = ndimage.gaussian_filter(rng.normal(size=(size, size)), reach, mode="wrap")
    return (smooth - smooth.mean()) / smooth.std()
