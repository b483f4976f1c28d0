"""What a classifier sees of a voxel."""

from functools import cache
from itertools import pairwise

import numpy as np
from scipy import ndimage

from isotherm.applications.brain._anatomy import Anatomy, blur
from isotherm.core import imap

_SCALES = (0.5, 1.0, 2.0, 4.0)  # mm
_FAR = 30.0  # mm, past which distances tell only the size of the head


def compact_features(anatomy: Anatomy, voxels: np.ndarray) -> np.ndarray:
    """A row for each of these flat indices. No column depends on the head's orientation."""
    scan, image = anatomy.scan, anatomy.image
    spacing = np.array(scan.spacing, np.float32)
    steps = _steps(anatomy)[:, None]

    def at_scale(sigma: float) -> list[np.ndarray]:
        # Differences stay right where slices are thicker than sigma; sampled derivatives do not.
        smooth = blur(image, sigma, spacing).ravel()
        value, before, after = smooth[voxels], smooth[voxels - steps], smooth[voxels + steps]
        laplacian = spacing**-2 @ (before + after - 2 * value)
        return [value, laplacian, np.sqrt((2 * spacing) ** -2 @ (after - before) ** 2)]

    columns = [own for three in imap(at_scale, _SCALES) for own in three]
    value, volumes = image.take(voxels), [image]
    # A lesion's border lies part of the way down from its own peak.
    widths = 2 * np.rint(2 / spacing).astype(int) + 1
    peak = ndimage.maximum_filter(blur(image, 1, spacing), widths).take(voxels)
    columns += [peak, value - peak]
    # Against the tissue nearby, what is left of the bias field cancels.
    tissue = ~anatomy.fluid
    share, total = (blur(own, 8, spacing).take(voxels) for own in (tissue, image * tissue))
    columns += [value - total / np.maximum(share, 1e-3)]
    if scan.t1 is not None:
        t1 = anatomy.crop(scan.t1)
        if (level := np.median(t1[anatomy.white])) <= 0:
            raise ValueError(f"The T1 of {scan.name} is not positive in white matter.")
        volumes.append(t1 / level)
    distances = [anatomy.to_ventricles, anatomy.to_sulci, anatomy.depth]
    if scan.tissues is not None:
        volumes += map(anatomy.crop, scan.tissues)
        distances.append(anatomy.to_edge)
    columns += [own.take(voxels) for own in volumes]
    columns += [np.minimum(own.take(voxels), _FAR) for own in distances]
    return np.stack(columns, axis=1, dtype=np.float32)


def patches(anatomy: Anatomy, voxels: np.ndarray) -> np.ndarray:
    """The 5 x 5 x 5 values around each voxel, upright, with zeros outside the region."""
    offsets = (np.indices((5, 5, 5)).reshape(3, -1).T - 2) @ anatomy.scan.axes @ _steps(anatomy)
    image, rows = anatomy.image * anatomy.region, np.empty((len(voxels), 125), np.float32)
    for column, offset in zip(rows.T, offsets, strict=True):
        column[:] = image.take(voxels + offset)
    return rows


@cache
def texton_matrix() -> np.ndarray:
    """The 125 x 2,000 matrix that takes a flat patch to the textons of Ithapu et al. (2014).

    They are the patch and its convolutions with 15 kernels, and so are linear in it.

    Examples
    --------
    >>> texton_matrix().shape
    (125, 2000)
    """
    filters = [(_gaussian(3, 2.5) / 27, 0), (_laplacian(5, 1.095) / 125, 0)]
    for kernel, scales, of_patch in (
        (_gaussian, (0.5, 1.1, 1.75, 2.5), 1),
        (_laplacian, (0.75, 0.95, 1.2, 1.4), -1),
    ):
        filters += [
            ((kernel(width, wide) - kernel(width, narrow)) / width**3, of_patch)
            for width in (3, 5)
            for narrow, wide in pairwise(scales)
        ]
    sobel = np.einsum("i,j,k", [1, 0, -1], [1, 2, 1], [1, 2, 1])
    filters.append((np.sqrt(sum(np.moveaxis(sobel, 0, k) ** 2 for k in range(3))) / 81, 0))
    impulses = np.eye(125).reshape(125, 5, 5, 5)
    responses = [
        ndimage.convolve(impulses, kernel[None], mode="constant") + of_patch * impulses
        for kernel, of_patch in filters
    ]
    matrix = np.stack([impulses, *responses], axis=1).reshape(125, -1)
    matrix.flags.writeable = False
    return matrix


def _steps(anatomy: Anatomy) -> np.ndarray:
    """How far a flat index moves along each axis."""
    _, rows, columns = anatomy.image.shape
    return np.array([rows * columns, columns, 1])


def _squared_radii(width: int) -> np.ndarray:
    return ((np.indices((width,) * 3) - width // 2) ** 2).sum(axis=0)


def _gaussian(width: int, scale: float) -> np.ndarray:
    return np.exp(-_squared_radii(width) / (2 * scale**2 * width))


def _laplacian(width: int, scale: float) -> np.ndarray:
    variance = scale**2 * width
    kernel = (_squared_radii(width) - 3 * variance) / variance**2 * _gaussian(width, scale)
    low, high = abs(kernel.min()), abs(kernel.max())
    return (2 * kernel + low - high) / (low + high)
