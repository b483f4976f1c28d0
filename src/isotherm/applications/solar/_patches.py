"""Small squares of an image, as rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from isotherm.core import check_integer, check_memory


@dataclass(frozen=True, eq=False)
class Patches:
    """A row of `values` for each of the `pixels`, which are places in the flattened image."""

    values: np.ndarray
    pixels: np.ndarray
    shape: tuple[int, int]

    def image(self, values: np.ndarray) -> np.ndarray:
        """A value for each patch at its pixel, and NaN elsewhere."""
        image = np.full(self.shape, np.nan, np.float32)
        image.flat[self.pixels] = values
        return image


def as_image(image: Any) -> np.ndarray:
    """Rows by columns by channels, as floats."""
    if np.ndim(image) not in (2, 3) or not np.size(image):
        raise ValueError(f"An image is rows by columns by channels, not {np.shape(image)}.")
    return np.atleast_3d(np.ma.filled(np.ma.asarray(image, np.float32), np.nan))


def patches(image: Any, size: int = 3, where: Any = None) -> Patches:
    """The square about each pixel, or each one `where` a mask is true, a channel after another.

    The image is mirrored at its edges. Patches with NaN are left out.

    Examples
    --------
    >>> patches(np.arange(12).reshape(3, 4)).values[5].tolist()
    [0.0, 1.0, 2.0, 4.0, 5.0, 6.0, 8.0, 9.0, 10.0]
    """
    check_integer("size", size)
    if not size % 2:
        raise ValueError(f"size must be odd, so that a patch has a centre, not {size}.")
    image, reach = as_image(image), size // 2
    if where is not None and np.shape(where) != image.shape[:2]:
        raise ValueError(
            f"The mask has the shape {np.shape(where)}, and the image {image.shape[:2]}."
        )
    chosen = ndimage.minimum_filter(np.isfinite(image).all(axis=2), size, mode="mirror")
    chosen &= True if where is None else np.asarray(where, bool)
    width = image.shape[2] * size**2
    check_memory(4 * width * int(chosen.sum()), "Cutting the patches", "Use smaller ones.")
    padded = np.pad(image, [(reach, reach), (reach, reach), (0, 0)], "reflect")
    values = sliding_window_view(padded, (size, size), (0, 1))[chosen].reshape(-1, width)
    return Patches(values, np.flatnonzero(chosen), image.shape[:2])


def standardize(images: Sequence[Any], *, center: bool = True) -> list[np.ndarray]:
    """Give each channel one mean and spread in all the images together, so that they compare."""
    given = list(map(as_image, images))
    counts = sum(np.isfinite(own).sum(axis=(0, 1)) for own in given)
    mean = sum(np.nansum(own, axis=(0, 1), dtype=float) for own in given) / counts
    spread = np.sqrt(sum(np.nansum((own - mean) ** 2, axis=(0, 1)) for own in given) / counts)
    shift, scale = np.array([mean * center, np.where(spread > 0, spread, 1)], np.float32)
    return [(own - shift) / scale for own in given]
