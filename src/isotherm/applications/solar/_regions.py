"""An active region: its brightness, its field, and the classes of its pixels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import polynomial
from scipy import ndimage

from isotherm.core import check_choice
from isotherm.neural import as_label_image

CLASSES = {0: "quiet", 1: "magnetic", 2: "penumbra", 3: "umbra"}
_PENUMBRA, _UMBRA = 0.89, 0.6  # of the quiet Sun's brightness
_STRONG, _POLARISED = 100, 50  # gauss
_LINE_REACH, _MOST_FITTED = 3, 20_000


@dataclass(frozen=True, eq=False)
class Region:
    """A `continuum` that is 1 on the quiet Sun, a `magnetogram` in gauss, and `classes`."""

    continuum: np.ndarray
    magnetogram: np.ndarray
    classes: np.ndarray
    class_names: dict[int, str]

    @classmethod
    def of(
        cls, continuum: Any, magnetogram: Any, classes: Any = None, *, within: Any = None
    ) -> Region:
        """Divide out limb darkening and, unless `classes` are given, find spots and strong field.

        Class 0 is the quiet Sun. Whatever lies outside the mask `within` gets no class, or -1.
        """
        light, field = (np.asarray(own, np.float32) for own in (continuum, magnetogram))
        if light.ndim != 2 or light.shape != field.shape:
            raise ValueError(
                f"The continuum has the shape {light.shape} and the magnetogram {field.shape}, but "
                "they must be images on one grid."
            )
        is_known = np.isfinite(light) & np.isfinite(field) & (light > 0)
        if is_known.sum() < max(100, 0.75 * np.isfinite(light + field).sum()):
            raise ValueError(
                "The continuum must be a brightness above 0, over 100 pixels or more. Check that "
                "it has not been swapped with the magnetogram."
            )
        is_strong = ndimage.gaussian_filter(np.where(is_known, np.abs(field), 0), 1) > _STRONG
        light = np.where(is_known, light / _quiet_level(light, is_known, is_strong), np.nan)
        if classes is None:
            found, names = is_strong * (1 + (light < _PENUMBRA) + (light < _UMBRA)), CLASSES
        else:
            found = as_label_image(classes, light.shape)
            names = {code: f"class {code}" for code in np.unique(found[found >= 0]).tolist()}
        is_outside = False if within is None else ~np.asarray(within, bool) & (found > 0)
        return cls(
            light,
            field,
            np.where(is_known & ~np.asarray(is_outside), found, -1).astype(np.int16),
            names,
        )

    def image(self, field: str = "signed") -> np.ndarray:
        """Both as channels, with the field "signed", its "strength", or "split" into two signs.

        The sign is set so that the net flux is positive, since it turns with the hemisphere and
        the cycle. The units are fixed, so that no region's result depends on another's: a tenth of
        the quiet Sun's brightness, and 250 gauss, which are the spreads of a usual active region.
        """
        check_choice("field", field, ["signed", "strength", "split"])
        turned = self.magnetogram * (-1 if self.magnetogram[self.classes > 0].sum() < 0 else 1)
        channels = {
            "signed": [turned],
            "strength": [np.abs(turned)],
            "split": [turned.clip(0), (-turned).clip(0)],
        }
        return np.dstack([self.continuum * 10, *(own / 250 for own in channels[field])])

    def neutral_line(self, reach: float = 0) -> np.ndarray:
        """A mask of where opposite polarities meet, and of `reach` pixels around."""
        smooth = ndimage.gaussian_filter(np.nan_to_num(self.magnetogram), 1)
        north, south = (_near(sign * smooth > _POLARISED, _LINE_REACH) for sign in (1, -1))
        return _near(north & south, reach)


def _near(mask: np.ndarray, reach: float) -> np.ndarray:
    return ndimage.distance_transform_edt(~mask) <= reach if mask.any() else mask


def _quiet_level(light: np.ndarray, is_known: np.ndarray, is_strong: np.ndarray) -> np.ndarray:
    """A quadratic surface through the pixels of weak field, or a bright level if they are few."""
    places = np.flatnonzero(is_known & ~is_strong)
    if len(places) < 0.2 * is_known.sum():
        return np.quantile(light[is_known], 0.9).astype(np.float32)
    places = np.random.default_rng(0).permutation(places)[:_MOST_FITTED]
    down, across = (np.linspace(-1, 1, size) for size in light.shape)
    rows, columns = np.unravel_index(places, light.shape)
    terms = polynomial.polyvander2d(down[rows], across[columns], (2, 2))
    weights = np.linalg.lstsq(terms, light.flat[places])[0]
    return polynomial.polygrid2d(down, across, weights.reshape(3, 3)).astype(np.float32)
