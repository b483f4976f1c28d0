"""Where an image's pixels lie on the ground."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from isotherm.core import extra

_SAME_PLACE = 0.05  # pixels
_RADIUS, _FLATTENED = 6378137, 0.00669438  # metres, and the eccentricity squared


@dataclass(frozen=True)
class Grid:
    """A coordinate system, the affine map from columns and rows into it, and the image's shape."""

    crs: Any
    transform: Any
    shape: tuple[int, int]

    def difference(self, other: Grid) -> str | None:
        """What sets another grid apart, if anything does."""
        if self.crs != other.crs:
            return f"its coordinate system is {other.crs}, not {self.crs}"
        sizes = [np.hypot(own.transform.a, own.transform.d) for own in (other, self)]
        if not math.isclose(*sizes, rel_tol=1e-3):
            return "its pixels measure {:g}, not {:g}".format(*sizes)
        if self.shape != other.shape:
            return "it has {} x {} pixels, not {} x {}".format(*other.shape, *self.shape)
        corners = np.array([[0, self.shape[1], 0], [0, 0, self.shape[0]]])
        shift = np.hypot(*((~self.transform @ other.transform) @ tuple(corners) - corners)).max()
        return f"it is shifted by {shift:.2f} pixels" if shift > _SAME_PLACE else None

    def part(self, rows: slice, columns: slice) -> Grid:
        """The grid of a window."""
        moved = self.transform @ self.transform.translation(columns.start, rows.start)
        return Grid(self.crs, moved, (rows.stop - rows.start, columns.stop - columns.start))

    def coarser(self, factor: float) -> Grid:
        """The same ground, in pixels whose sides are that many times as long."""
        height, width = (max(1, round(size / factor)) for size in self.shape)
        return Grid(self.crs, self.transform @ self.transform.scale(factor), (height, width))

    def around(self, bounds: Any, margin: int = 0) -> tuple[slice, slice] | None:
        """The rows and columns within a margin of a box, or None if the box is off the grid."""
        west, south, east, north = bounds
        if not np.isfinite(bounds).all():
            return None
        corners = np.array([west, west, east, east]), np.array([south, north, south, north])
        spans = []
        for places, size in zip((~self.transform @ corners)[::-1], self.shape, strict=True):
            start, stop = int(np.floor(places.min())), int(np.floor(places.max())) + 1
            if stop <= 0 or start >= size:
                return None
            spans.append(slice(max(0, start - margin), min(size, stop + margin)))
        return spans[0], spans[1]

    def pixel_area(self) -> float:
        """The true area of the middle pixel in square metres, whatever the projection."""
        warp = extra("rasterio.warp", "earth")
        columns = self.shape[1] / 2 + np.array([0, 1, 0])
        x, y = self.transform @ (columns, self.shape[0] / 2 + np.array([0, 0, 1]))
        longitudes, latitudes = np.radians(warp.transform(self.crs, "EPSG:4326", x, y))
        east = (longitudes[1:] - longitudes[0] + np.pi) % (2 * np.pi) - np.pi
        steps = np.linalg.det([east, latitudes[1:] - latitudes[0]])
        # The area that a square radian has on the WGS 84 ellipsoid, at this latitude.
        bulge = (1 - _FLATTENED * np.sin(latitudes.mean()) ** 2) ** 2
        return float(abs(steps) * _RADIUS**2 * (1 - _FLATTENED) * np.cos(latitudes.mean()) / bulge)
