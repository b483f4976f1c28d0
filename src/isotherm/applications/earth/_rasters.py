"""GeoTIFFs and other georeferenced images, read a window at a time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from isotherm.applications.earth._grid import Grid
from isotherm.core import extra
from isotherm.io import Refusal, existing, reading
from isotherm.neural import some_rows

_BAND = re.compile(r"(?<![A-Z\d])(B\d\d?A?|[HV]{2})(?![A-Z\d])")
_KIND = "a georeferenced image"
_FAINTEST_ECHO = 1e-5  # -50 dB, below any radar's noise


@dataclass(frozen=True, eq=False)
class Layer:
    """One file, on the grid that it is read on."""

    path: Path
    grid: Grid
    numbers: list[int]
    names: list[str]
    resampling: str | None = None

    @classmethod
    def of(
        cls, path: str | PathLike[str], grid: Grid | None, resampling: str | None = None
    ) -> Layer:
        """Read the header. A file on another `grid` needs a way of `resampling`."""
        rasterio, path = extra("rasterio", "earth"), existing(path)
        with reading(path, _KIND), rasterio.open(path) as file:
            if not file.crs:
                raise Refusal("it has no coordinate system, so its place on the ground is unknown.")
            if any(kind.startswith("complex") for kind in file.dtypes):
                raise Refusal("it holds complex numbers. Give calibrated backscatter.")
            own = Grid(file.crs, file.transform, file.shape)
            numbers = [k for k in file.indexes if file.colorinterp[k - 1].name != "alpha"]
            names = [band_name(file.descriptions[k - 1] or "") for k in numbers]
            if names == [""]:  # as in T45RVL_B03_10m.jp2
                names = [band_name(own) for own in _BAND.findall(path.stem.upper())[-1:]] or names
            if grid is None or not (difference := grid.difference(own)):
                return cls(path, grid or own, numbers, names)
            bounds = extra("rasterio.warp", "earth").transform_bounds(
                own.crs, grid.crs, *file.bounds
            )
            if grid.around(bounds) is None:
                raise Refusal("it shows another place than the first image.")
            if resampling is None:
                raise Refusal(
                    f"it is not on the first image's grid: {difference}. To resample it, pass "
                    "--warp."
                )
            return cls(path, grid, numbers, names, resampling)

    @cached_property
    def _file(self) -> Any:
        return extra("rasterio", "earth").open(self.path)

    @cached_property
    def _view(self) -> Any:
        if self.resampling is None:
            return self._file
        return extra("rasterio.vrt", "earth").WarpedVRT(
            self._file,
            crs=self.grid.crs,
            transform=self.grid.transform,
            height=self.grid.shape[0],
            width=self.grid.shape[1],
            resampling=extra("rasterio.enums", "earth").Resampling[self.resampling],
            dtype="float32",
            nodata=np.nan,
        )

    def read(self, rows: slice, columns: slice, bands: Sequence[int] | None = None) -> np.ndarray:
        """A window of some bands as they are stored, with NaN where it has no data."""
        spans = zip((rows, columns), self.grid.shape, strict=True)
        window = tuple(own.indices(size)[:2] for own, size in spans)
        numbers = self.numbers if bands is None else [self.numbers[k] for k in bands]
        with reading(self.path, _KIND):
            stored = self._view.read(numbers, window=window, masked=True, out_dtype="float32")
        values = stored.filled(np.nan)
        # Files often leave their fill undeclared: one of these, or 0 in every band.
        values[(values <= -9999) | (values > 1e30) | (values == -999)] = np.nan
        if len(numbers) > 1:
            values[:, ~values.any(axis=0)] = np.nan
        return values

    def scaling(self, band: int) -> tuple[float, float]:
        """The factor and offset that turn a band's stored numbers into its units."""
        return self._file.scales[self.numbers[band] - 1], self._file.offsets[self.numbers[band] - 1]


@dataclass(frozen=True, eq=False)
class Raster:
    """The bands of some files on one grid. `raster[:, rows, columns]` reads a window of them."""

    layers: list[Layer]
    bands: list[tuple[int, int]]
    """Each band's layer, and its place there."""
    to_decibels: bool = False

    ndim = 3

    @classmethod
    def of(cls, layers: list[Layer]) -> Raster:
        """All bands of the layers, in order."""
        return cls(layers, [(i, k) for i, own in enumerate(layers) for k in range(len(own.names))])

    @property
    def shape(self) -> tuple[int, int, int]:
        """Bands, rows and columns."""
        return len(self.bands), *self.layers[0].grid.shape

    @property
    def names(self) -> pd.Index | None:
        """The bands' names in upper case, if the files give each its own."""
        names = pd.Index([self.layers[i].names[k] for i, k in self.bands])
        return names if names.is_unique and "" not in names else None

    def select(self, positions: Sequence[int]) -> Raster:
        """Some of the bands."""
        return replace(self, bands=[self.bands[k] for k in positions])

    def as_backscatter(self) -> Raster:
        """In decibels. Values that are nearly all positive are taken to be linear."""
        sample = some_rows(self)
        return replace(self, to_decibels=bool(np.sum(sample > 0) > 4 * np.sum(sample < 0)))

    def in_memory(self) -> np.ndarray:
        """All of it, with no file left open."""
        return replace(self, layers=[replace(own) for own in self.layers])[:, :, :]

    def __getitem__(self, key: tuple[slice, slice, slice]) -> np.ndarray:
        bands, rows, columns = key
        wanted, found = self.bands[bands], dict[tuple[int, int], np.ndarray]()
        for number, layer in enumerate(self.layers):
            if own := [band for band in wanted if band[0] == number]:
                found |= dict(zip(own, layer.read(rows, columns, [k for _, k in own]), strict=True))
        values = np.stack([found[band] for band in wanted])
        if len(wanted) > 1:
            values[:, ~values.any(axis=0)] = np.nan
        for band, (number, place) in zip(values, wanted, strict=True):
            factor, offset = self.layers[number].scaling(place)
            band *= factor
            band += offset
        if self.to_decibels:
            return np.where(values == 0, np.nan, 10 * np.log10(values.clip(_FAINTEST_ECHO)))
        return values


def band_name(text: str) -> str:
    """In upper case, with B3 for B03."""
    return re.sub(r"^B0(?=\d)", "B", text.strip().upper())


def create_raster(path: Path, grid: Grid, names: Sequence[Any], dtype: Any, nodata: Any) -> Any:
    """Open a new tiled, compressed GeoTIFF with these bands."""
    file = extra("rasterio", "earth").open(
        path,
        "w",
        driver="GTiff",
        height=grid.shape[0],
        width=grid.shape[1],
        count=len(names),
        crs=grid.crs,
        transform=grid.transform,
        dtype=dtype,
        nodata=nodata,
        tiled=True,
        compress="deflate",
        zlevel=1,
        bigtiff="if_safer",
    )
    file.descriptions = list(map(str, names))
    return file
