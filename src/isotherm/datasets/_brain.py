"""Brains with white-matter lesions in known places."""

from dataclasses import dataclass

import numpy as np

from isotherm.core import RandomState, as_seed, check_integer, check_number

# Grey matter, white matter and fluid.
_FLAIR = 120, 100, 15
_T1 = 65, 100, 25


@dataclass(frozen=True, eq=False, repr=False)
class BrainPhantom:
    """Brain-extracted images on voxels of `spacing` mm, with the true masks.

    `tissues` are grey matter, white matter and fluid. As on a real T1, lesions pass for grey.
    """

    flair: np.ndarray
    spacing: tuple[float, ...]
    lesions: np.ndarray
    t1: np.ndarray
    tissues: list[np.ndarray]
    ventricles: np.ndarray


def brain_phantom(
    n_lesions: int = 12,
    *,
    contrast: float = 5.0,
    length: float = 120.0,
    spacing: tuple[float, ...] = (1.5, 1.5, 1.5),
    random_state: RandomState = 0,
) -> BrainPhantom:
    """A brain of that `length` in mm, with a folded cortex, two ventricles and round lesions.

    The lesions have radii of 3 to 6 mm, and are `contrast` s.d. of the noise above white matter.
    Cortex is 3.3 s.d. above it, so no threshold parts the two. Each seed has its own gain.

    Examples
    --------
    >>> brain_phantom(spacing=(2, 2, 4)).flair.shape
    (51, 65, 25)
    """
    check_integer("n_lesions", n_lesions, 0)
    check_number("contrast", contrast)
    check_number("length", length, 60)
    rng, radii = np.random.default_rng(as_seed(random_state)), length * np.array([0.4, 0.5, 0.375])
    counts = (1.08 * radii / spacing).astype(int)
    sides = zip(counts, spacing, strict=True)
    x, y, z = np.ix_(*(np.arange(-n, n + 1, dtype=np.float32) * side for n, side in sides))

    def reach(center: np.ndarray, axes: np.ndarray) -> np.ndarray:
        parts = zip((x, y, z), center.tolist(), axes.tolist(), strict=True)
        return np.sqrt(sum(((own - middle) / axis) ** 2 for own, middle, axis in parts))

    radius = reach(np.zeros(3), radii)
    depth, phases = (1 - radius) * radii.mean(), rng.uniform(0, 2 * np.pi, 3)
    # Sulci are the zeros of a wave over the surface, carried inwards.
    waves = (own / (6 * np.maximum(radius, 0.1)) for own in (x, y, z))
    to_sulcus = 5 * np.abs(sum(np.sin(own + at) for own, at in zip(waves, phases, strict=True)))
    to_fluid = np.minimum(depth - 1.5, np.hypot(to_sulcus, np.maximum(depth - length / 14, 0)) - 1)
    size = radii * [0.11, 0.36, 0.16] * rng.uniform(0.85, 1.15)
    ventricles = np.any([reach(radii * [side, 0, 0.05], size) < 1 for side in (-0.15, 0.15)], 0)
    brain, white = depth > 0, (to_fluid > 3) & ~ventricles
    fluid = brain & ((to_fluid < 0) | ventricles)
    lesions, room = np.zeros_like(brain), np.argwhere(white & (to_fluid > 8))
    for center in (rng.choice(room, n_lesions) - counts) * spacing:
        lesions |= white & (reach(center, np.full(3, rng.uniform(3, 6))) <= 1)
    masks = [brain & ~white & ~fluid, white, fluid]

    def image(levels: tuple[int, ...], change: float) -> np.ndarray:
        clean = np.select(masks, levels) + change * lesions
        noisy = np.abs(clean + 6 * rng.standard_normal(clean.shape, np.float32))
        return (noisy * brain * rng.uniform(0.5, 5)).astype(np.float32)

    tissues = [own.astype(np.float32) for own in (masks[0] | lesions, white & ~lesions, fluid)]
    flair, t1 = image(_FLAIR, 6 * contrast), image(_T1, -25)
    return BrainPhantom(flair, tuple(spacing), lesions, t1, tissues, ventricles)
