"""Points in groups and shells, and which of those a query must scan for its neighbours."""

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage

from isotherm.core import blocks, compiled, each, kmeans, members, squared_norms

_SHELL, _MOST_SHELLS = 200, 4
_FEWEST = 4  # in noise, many seeds keep only themselves
_TILE_ENTRIES = 2**19


class Partition:
    """k-means groups, each sorted by distance from its centre and cut into shells.

    A query q first scans its home group, which gives a bound on its neighbours' distance. A point x
    of a group with centre c is within that bound only if q - c and x - c make a small enough angle.
    In many dimensions such offsets are nearly perpendicular, so shells that would need a cosine
    above some limit are skipped. A limit of 1 is the triangle inequality, and misses nothing.

    Squared distances are in units of `unit`².
    """

    def __init__(self, points: np.ndarray, origin: np.ndarray, unit: float, seed: int) -> None:
        n_groups = max(2, int(1.5 * len(points) ** 0.5))
        centers, labels = kmeans(
            points, n_groups, seed, n_iter=2, fewest=_FEWEST, origin=origin, unit=unit
        )
        # Number the groups so that a run of them, and so a block of queries, lies together.
        order = leaves_list(linkage(centers, "ward")) if len(centers) > 1 else [0]
        self.home, self.unit = np.argsort(order).astype(np.int32)[labels], unit
        self.centers = centers[order].astype(points.dtype) * unit + origin
        self.groups = members(self.home, len(centers))
        self.sizes = np.array([len(group) for group in self.groups])
        n_shells = int(np.clip(round(len(points) / len(centers) / _SHELL), 2, _MOST_SHELLS))
        self.ends = np.arange(n_shells + 1) * self.sizes[:, None] // n_shells
        self.radii = np.empty(self.ends.shape, np.float32)
        """Each shell's inner radius, and then the group's outer one."""
        self.shell = np.empty(len(points), np.int8)

        def sort(span: slice) -> None:
            for group in range(span.start, span.stop):
                ids, ends = self.groups[group], self.ends[group]
                radii = np.sqrt(squared_norms((points[ids] - self.centers[group]) / unit))
                ids[:] = ids[order := np.argsort(radii, kind="stable")]
                self.radii[group] = radii[order[np.minimum(ends, len(ids) - 1)]]
                self.shell[ids] = np.repeat(np.arange(n_shells), np.diff(ends))

        each(sort, blocks(len(centers), 256))

    def first(self, home: int, n_points: int) -> np.ndarray:
        """The groups that a home's queries scan first: the nearest that hold so many points."""
        if self.sizes[home] >= n_points:
            return np.array([home])
        nearest = np.argsort(squared_norms(self.centers - self.centers[home]), kind="stable")
        return nearest[: np.searchsorted(self.sizes[nearest].cumsum(), n_points) + 1]

    def visits(
        self, queries: np.ndarray, home: int, done: np.ndarray, bounds: np.ndarray, limit: float
    ) -> np.ndarray:
        """Rows of query, group and number of shells, for one home's queries."""
        left = lift(queries, None, self.centers[home], self.unit)
        right = lift(self.centers, None, self.centers[home], self.unit, is_target=True)
        right[done, -1] = 1e30
        spare = np.empty((_TILE_ENTRIES + len(right), 3), np.int32)

        def tile(rows: slice) -> np.ndarray:
            squares = left[rows] @ right.T
            count = _plan(squares, bounds[rows], self.radii, np.float32(limit), rows.start, spare)
            return spare[:count].copy()

        return np.vstack(list(map(tile, blocks(len(queries), _TILE_ENTRIES // len(right)))))

    def cosines(self, queries: np.ndarray, ids: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """The least limit at which each query would scan each of its row of points."""
        groups = self.home[ids]
        offsets = (queries[:, None] - self.centers[groups]).astype(np.float64) / self.unit
        squares = (offsets**2).sum(axis=2)
        excess = squares - bounds[:, None]
        inner, outer = self.radii[groups, self.shell[ids]], self.radii[groups, -1]
        radii = np.clip(np.sqrt(np.maximum(excess, 0)), inner, outer)
        return np.clip((excess + radii**2) / (2 * np.sqrt(squares) * radii + 1e-30), -1, 1)


def lift(
    points: np.ndarray,
    rows: np.ndarray | None,
    center: np.ndarray,
    unit: float,
    *,
    is_target: bool = False,
    dtype: type = np.float32,
) -> np.ndarray:
    """Rows whose products are squared distances: (q, |q|², 1) · (-2x, 1, |x|²), about a centre."""
    rows = np.arange(len(points)) if rows is None else rows
    out: np.ndarray = np.empty((len(rows), len(center) + 2), dtype)
    _lift(points, rows, center, np.array([1 / unit, -2 if is_target else 1], center.dtype), out)
    return out


@compiled
def _lift(
    points: np.ndarray, rows: np.ndarray, center: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    width, scale, factor = len(center), factors[0], factors[1]
    for a in range(len(rows)):  # a short loop, so that many rows are fetched at once
        point, lifted = points[np.uint64(rows[a])], out[a]
        for j in range(width):
            lifted[j] = (point[j] - center[j]) * (scale * factor)
    for a in range(len(rows)):
        lifted, total = out[a], out.dtype.type(0)
        for j in range(width):
            total += lifted[j] * lifted[j]
        lifted[width + (factor < 0)], lifted[width + (factor > 0)] = total / (factor * factor), 1


@compiled
def _plan(
    squares: np.ndarray,
    bounds: np.ndarray,
    radii: np.ndarray,
    limit: np.float32,
    first: int,
    out: np.ndarray,
) -> int:
    """The radii r to scan are those with |q - c|² + r² - 2 limit |q - c| r under the bound."""
    count, n_shells, across = 0, radii.shape[1] - 1, np.float32(1) - limit * limit
    for a in range(len(squares)):
        row, bound = squares[a], bounds[a]
        for group in range(len(row)):
            room = bound - across * row[group]
            if room >= 0:
                middle, half = limit * np.sqrt(np.abs(row[group])), np.sqrt(room)
                depth = 0
                for shell in range(n_shells):
                    depth += radii[group, shell] <= middle + half
                out[count, 0], out[count, 1], out[count, 2] = first + a, group, depth
                count += (depth > 0) & (middle - half <= radii[group, n_shells])
    return count
