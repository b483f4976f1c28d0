"""Aligning two images of different contrast by their mutual information."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from scipy import ndimage, optimize, stats

from isotherm.core import check_number, compiled

_BINS = 32
_COARSEST = 40  # pixels across
_STARTS = 3


@dataclass(frozen=True, eq=False, repr=False)
class Registration:
    """How the moving image lies on the fixed one.

    Attributes
    ----------
    shift, angle
        The fixed image's centre is `shift` (rows, columns) from the moving one's, which is turned
        `angle` degrees anticlockwise.
    image
        The moving image on the fixed one's pixels, with NaN where it does not reach.
    information
        Their mutual information there, in nats.
    """

    shift: tuple[float, float]
    angle: float
    image: np.ndarray
    information: float

    def __repr__(self) -> str:
        return "Registration(shift ({:.2f}, {:.2f}), angle {:.2f})".format(*self.shift, self.angle)


def register(
    fixed: Any, moving: Any, *, max_shift: float = 0.25, max_angle: float = 30
) -> Registration:
    """Find the shift and turn at which two images of one pixel size say most about each other.

    A grid at low resolution covers `max_shift`, as a share of the image, and `max_angle` in
    degrees. Its best points are refined at finer ones. NaN pixels are left out (Maes et al. 1997).

    Examples
    --------
    >>> image = ndimage.gaussian_filter(np.random.default_rng(0).random((90, 90)), 3)
    >>> np.round(register(image[5:85, 5:85], -image[2:82, 9:89]).shift).tolist()
    [3.0, -4.0]
    """
    check_number("max_shift", max_shift, 0, 0.5)
    check_number("max_angle", max_angle, 0, 180)
    images = _checked(fixed, "fixed"), _checked(moving, "moving")
    factors = 2 ** np.arange(max(0, int(np.log2(min(images[0].shape) / _COARSEST))), -1, -1)
    # A unit of the third coordinate turns the image's edge by about a pixel.
    radius, poses = np.hypot(*images[0].shape) / 3, None
    for factor in factors.tolist():
        small = [_binned(image, factor) for image in images]

        def loss(pose: np.ndarray, small: Any = small, factor: int = factor) -> float:
            return -_information(
                small[0], small[1], pose[0] / factor, pose[1] / factor, pose[2] / radius
            )

        if poses is None:
            reaches = *(max_shift * np.array(images[0].shape)), np.radians(max_angle) * radius
            axes = (np.linspace(-x, x, 2 * int(np.ceil(x / factor / 2)) + 1) for x in reaches)
            poses = sorted(map(np.array, product(*axes)), key=loss)[:_STARTS]
        refined = []
        for pose in poses:
            simplex = pose + factor * np.eye(4, 3, -1) * [1, 1, max_angle > 0]
            options = {"initial_simplex": simplex, "xatol": 0.02 * factor, "fatol": 1e-4}
            refined.append(optimize.minimize(loss, pose, method="Nelder-Mead", options=options).x)
        poses = [min(refined, key=loss)]
    assert poses is not None
    (*shift, turn), (own, other) = poses[0], ((np.array(x.shape) - 1) / 2 for x in images)
    angle = turn / radius
    matrix = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    image = ndimage.affine_transform(
        images[1], matrix, other + shift - matrix @ own, images[0].shape, order=1, cval=np.nan
    )
    return Registration(
        (float(shift[0]), float(shift[1])), float(np.degrees(angle)), image, -loss(poses[0])
    )


def _checked(image: Any, name: str) -> np.ndarray:
    values = np.array(image, np.float64)
    if values.ndim != 2 or min(values.shape) < 16:
        raise ValueError(
            f"{name} must be one channel of at least 16 x 16, not shape {values.shape}."
        )
    values[~np.isfinite(values)] = np.nan
    if np.isnan(values).all() or np.nanmin(values) == np.nanmax(values):
        raise ValueError(f"{name} is blank.")
    return values


def _binned(image: np.ndarray, factor: int) -> np.ndarray:
    """Smaller by the factor about its centre, and as ranks on the scale of the bins.

    It is smoothed first. Else interpolation alone would smooth it, and so favour half-pixel shifts.
    """
    is_known = ~np.isnan(image)
    ranks = np.zeros(image.shape)
    ranks[is_known] = stats.rankdata(image[is_known]) / is_known.sum() * (_BINS - 1.001)
    ranks, known = (ndimage.gaussian_filter(x, 0.5 * factor + 0.3) for x in (ranks, 1.0 * is_known))
    shape = np.array(image.shape) // factor
    offset = (np.array(image.shape) - 1 - factor * (shape - 1)) / 2
    ranks = np.where(is_known, ranks / np.maximum(known, 1e-9), np.nan)
    return ndimage.affine_transform(
        ranks, np.diag([factor, factor]), offset, tuple(shape), order=1, mode="nearest"
    )


def _information(
    fixed: np.ndarray, moving: np.ndarray, down: float, right: float, angle: float
) -> float:
    """Less its bias, which would favour a small overlap."""
    joint, stride = np.zeros((_BINS, _BINS)), 1 + int(np.sqrt(fixed.size / 2e5))
    _add_pixels(fixed, moving, down, right, angle, stride, joint)
    if (n := joint.sum()) < 0.1 * min(fixed.size, moving.size) / stride**2:
        return 0.0
    shares = joint[joint > 0] / n
    chance = np.outer(joint.sum(axis=1), joint.sum(axis=0))[joint > 0] / n**2
    return float(shares @ np.log(shares / chance) - len(shares) / (8 * n))


@compiled
def _add_pixels(
    fixed: np.ndarray,
    moving: np.ndarray,
    down: float,
    right: float,
    angle: float,
    stride: int,
    joint: np.ndarray,
) -> None:
    cos, sin = np.cos(angle), np.sin(angle)
    for i in range(0, fixed.shape[0], stride):
        for j in range(0, fixed.shape[1], stride):
            u, v = i - (fixed.shape[0] - 1) / 2, j - (fixed.shape[1] - 1) / 2
            y = cos * u - sin * v + down + (moving.shape[0] - 1) / 2
            x = sin * u + cos * v + right + (moving.shape[1] - 1) / 2
            if not (0 <= y < moving.shape[0] - 1 and 0 <= x < moving.shape[1] - 1):
                continue
            top, left = int(y), int(x)
            y, x = y - top, x - left
            a = fixed[i, j]
            b = (1 - y) * ((1 - x) * moving[top, left] + x * moving[top, left + 1])
            b += y * ((1 - x) * moving[top + 1, left] + x * moving[top + 1, left + 1])
            if a >= 0 and b >= 0:
                row, column = int(a), int(b)
                a, b = a - row, b - column
                joint[row, column] += (1 - a) * (1 - b)
                joint[row, column + 1] += (1 - a) * b
                joint[row + 1, column] += a * (1 - b)
                joint[row + 1, column + 1] += a * b
