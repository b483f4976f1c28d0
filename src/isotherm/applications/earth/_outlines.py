"""Polygons from a GeoPackage, shapefile or GeoJSON file."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from isotherm.applications.earth._grid import Grid
from isotherm.core import examples, extra, suggest
from isotherm.io import Refusal, existing, reading

SUFFIXES = (".fgb", ".geojson", ".gpkg", ".json", ".kml", ".shp", ".zip")
_SAFE_SHARE = 0.4


@dataclass(frozen=True, eq=False)
class Outlines:
    """Shapely polygons in a coordinate system, with a row of `table` for each."""

    shapes: np.ndarray
    crs: Any
    table: pd.DataFrame

    def column(self, name: str) -> pd.Series:
        """A field, whose name may be in any case."""
        titles = {str(own).lower(): own for own in self.table}
        if name.lower() not in titles:
            raise ValueError(
                f"The outlines have no field {name!r}. {suggest(name, self.table.columns)}"
            )
        if (values := self.table[titles[name.lower()]]).isna().any():
            raise ValueError(f"{name!r} is empty for {values.isna().sum():,} outlines.")
        return values

    def on(self, grid: Grid) -> np.ndarray:
        """The shapes in a grid's coordinates. Those far outside it are empty."""
        shapely, warp = extra("shapely", "earth"), extra("rasterio.warp", "earth")
        if grid.crs == self.crs:
            return self.shapes
        # A national or global inventory reaches where the image's projection is not defined.
        bounds = extra("rasterio.transform", "earth").array_bounds(*grid.shape, grid.transform)
        west, south, east, north = warp.transform_bounds(grid.crs, self.crs, *bounds)
        is_near = shapely.intersects(
            shapely.envelope(self.shapes), shapely.box(west, south, east, north)
        )
        kept = np.where(is_near | (west > east), self.shapes, shapely.Polygon())
        return moved(kept, self.crs, grid.crs)

    def in_metres(self, chosen: np.ndarray) -> np.ndarray:
        """Some neighbouring shapes, in metres east and north of the first."""
        center = moved(self.shapes[chosen][0].centroid, self.crs, "EPSG:4326")
        local = f"+proj=laea +lat_0={center.y} +lon_0={center.x} +datum=WGS84"
        return moved(self.shapes[chosen], self.crs, local)

    def interiors(self, grid: Grid) -> np.ndarray:
        """A mask of each shape's safe interior, which an old inventory still gets right."""
        mask = np.zeros(grid.shape, np.uint8)
        for shape in self.on(grid):
            if window := grid.around(shape.bounds):
                mask[window] |= safe_interior(footprint(shape, grid.part(*window)))
        return mask

    def write(self, path: Path) -> None:
        """Write a GeoPackage."""
        extra("pyogrio.raw", "earth").write(
            path,
            extra("shapely", "earth").to_wkb(self.shapes),
            [own.to_numpy() for _, own in self.table.items()],
            list(self.table),
            driver="GPKG",
            geometry_type="MultiPolygon",
            crs=str(self.crs),
            promote_to_multi=True,
        )


def read_outlines(path: str | PathLike[str]) -> Outlines:
    """Read a file's one layer of polygons."""
    pyogrio, shapely, path = extra("pyogrio", "earth"), extra("shapely", "earth"), existing(path)
    with reading(path, "a file of outlines"):
        kinds = {name: kind for name, kind in pyogrio.list_layers(path) if kind}
        layers = [name for name, kind in kinds.items() if "Polygon" in kind] or list(kinds)
        if len(layers) != 1:
            raise Refusal(
                f"it must have one layer of polygons, but has {examples(layers) or 'none'}."
            )
        about, _, packed, fields = pyogrio.raw.read(path, layer=layers[0], force_2d=True)
        shapes = shapely.from_wkb(packed)
        table = pd.DataFrame(dict(zip(about["fields"], fields, strict=True)), range(len(shapes)))
        is_drawn = ~(shapely.is_missing(shapes) | shapely.is_empty(shapes))
        if about["crs"] is None:
            raise Refusal("it has no coordinate system. A shapefile needs its .prj file beside it.")
        if not is_drawn.any() or (shapely.get_dimensions(shapes[is_drawn]) != 2).any():
            raise Refusal("it must hold polygons, and no points or lines.")
        crs = extra("rasterio.crs", "earth").CRS.from_user_input(about["crs"])
    return Outlines(shapes[is_drawn], crs, table[is_drawn])


def moved(shapes: Any, source: Any, target: Any) -> Any:
    """Shapes in another coordinate system."""
    transform = extra("rasterio.warp", "earth").transform
    return extra("shapely", "earth").transform(
        shapes, lambda points: np.column_stack(transform(source, target, *points.T))
    )


def burn(shapes: Any, values: Any, grid: Grid, *, all_touched: bool = False) -> np.ndarray:
    """Each pixel gets the value of the last shape that covers its centre, or else 0."""
    pairs = [(own, int(k)) for own, k in zip(shapes, values, strict=True) if not own.is_empty]
    return extra("rasterio.features", "earth").rasterize(
        pairs, grid.shape, transform=grid.transform, dtype="int16", all_touched=all_touched
    )


def footprint(shape: Any, grid: Grid) -> np.ndarray:
    """A shape's pixels. One that misses every centre has those that it touches."""
    mask = burn([shape], [1], grid)
    return (mask if mask.any() else burn([shape], [1], grid, all_touched=True)) > 0


def safe_interior(mask: np.ndarray) -> np.ndarray:
    """The deepest two fifths of a mask, and at least one pixel."""
    if not mask.any():
        return mask
    depths = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
    return depths >= np.quantile(depths[mask], 1 - _SAFE_SHARE)
