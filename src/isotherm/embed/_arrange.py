"""One picture from the separate maps of a graph's components."""

import numpy as np
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.distance import pdist, squareform

from isotherm.core import group_means, squared_norms
from isotherm.embed._mds import classical_mds, smacof

MOST_COMPONENTS = 2000
_SMALLEST_RADIUS = 0.06
_CLEARANCE = 1.1
_MAX_DISTANCE_RATIO = 3


def arrange(maps: np.ndarray, components: np.ndarray, points: np.ndarray | None) -> np.ndarray:
    """Give each component's map an area in line with its size, and a place of its own.

    Diffusion says nothing of the gaps, so places follow the distances between the components'
    means in `points`: in their order, but compressed so that no component shrinks to a dot.
    """
    sizes = np.bincount(components)
    if len(sizes) == 1:
        return maps
    maps = maps - group_means(maps, components)[components]
    radii = np.maximum(np.sqrt(sizes / sizes.max()), _SMALLEST_RADIUS)
    extents = np.zeros(len(sizes))
    np.maximum.at(extents, components, np.sqrt(squared_norms(maps)))
    maps *= (radii / np.where(extents > 0, extents, 1))[components, None]
    if points is None:
        return maps + _places(np.ones(len(sizes) * (len(sizes) - 1) // 2), radii, maps)[components]
    means = group_means(points, components).astype(np.float64)
    gaps = pdist(means)
    gaps = np.maximum(gaps, 1e-6 * gaps.max()) if gaps.any() else gaps + 1
    places, gaps = _places(gaps, radii, maps), squareform(gaps)
    for component, own_gaps in enumerate(gaps):
        # Turn each map so that the side nearest another component in the data faces it.
        rows, others = components == component, own_gaps > 0
        weights = (own_gaps[others].min() / own_gaps[others])[:, None] ** 3
        slopes = (points[rows] - means[component]).T @ maps[rows]
        facing = (means[others] - means[component]) @ slopes * weights
        maps[rows] @= orthogonal_procrustes(facing, places[others] - places[component])[0]
    return maps + places[components]


def _places(gaps: np.ndarray, radii: np.ndarray, maps: np.ndarray) -> np.ndarray:
    """Centres for discs of the given radii, which follow the gaps and do not overlap."""
    needed = _CLEARANCE * (radii[:, None] + radii)
    np.fill_diagonal(needed, 0)
    ratios = gaps / gaps.min()
    targets = ratios ** (
        np.log(_MAX_DISTANCE_RATIO) / np.log(max(ratios.max(), _MAX_DISTANCE_RATIO))
    )
    targets = squareform(targets * (squareform(needed) / targets).max())
    start = classical_mds(targets, maps.shape[1])
    nudge = 1e-3 * np.random.default_rng(0).standard_normal(start.shape)  # parts coinciding starts
    places = smacof(targets, start + nudge)
    for _ in range(200):
        apart = squareform(pdist(places)) + np.eye(len(places))
        pushes = np.maximum(needed / apart - 1, 0) / 2
        if pushes.max() < 0.005:
            break
        places += pushes.sum(axis=1)[:, None] * places - pushes @ places
    return places * max(1, (squareform(needed) / pdist(places)).max())


def upright(positions: np.ndarray) -> np.ndarray:
    """Centre, turn to principal axes with the longer tails positive, and scale to radius 1."""
    center, turn = upright_frame(positions)
    return (positions - center) @ turn


def upright_frame(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shift and the matrix of `upright`."""
    positions = positions - (center := positions.mean(axis=0))
    turn = np.linalg.eigh(positions.T @ positions)[1][:, ::-1]
    signs = np.where(((positions @ turn) ** 3).sum(axis=0) < 0, -1, 1)
    return center, turn * signs / (np.linalg.norm(positions) / np.sqrt(len(positions)) or 1)
