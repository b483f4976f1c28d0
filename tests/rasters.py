"""GeoTIFFs and outlines for the tests to read."""

import numpy as np
import pandas as pd
import rasterio
import shapely
from rasterio import Affine, features, warp

from isotherm.applications import earth

UTM = rasterio.CRS.from_epsg(32645)
PLACE = Affine(10, 0, 500_000, 0, -10, 3_100_000)


def geotiff(path, bands, names=None, transform=PLACE, crs=UTM, nodata=None):
    bands = np.reshape(bands, (-1, *np.shape(bands)[-2:]))
    grid = earth.Grid(crs, transform, bands.shape[1:])
    with earth.create_raster(path, grid, names or [""] * len(bands), bands.dtype, nodata) as file:
        file.write(bands)
    return path


def outlines(path, masks, crs="EPSG:4326", **fields):
    """A shape for each mask, in another coordinate system than the images'."""
    shapes = []
    for mask in masks:
        parts = features.shapes(mask.astype(np.uint8), mask, transform=PLACE)
        whole = shapely.MultiPolygon([shapely.geometry.shape(own) for own, _ in parts])
        shapes.append(shapely.geometry.shape(warp.transform_geom(UTM, crs, whole)))
    earth.Outlines(np.array(shapes), crs, pd.DataFrame(fields)).write(path)
    return path
