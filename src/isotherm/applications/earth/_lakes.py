"""Lakes in a series of images, found from an old inventory (after Ortiz et al. 2022)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from isotherm.applications.earth._dates import date_of
from isotherm.applications.earth._grid import Grid
from isotherm.applications.earth._mapper import Mapper
from isotherm.applications.earth._outlines import Outlines, burn, footprint, moved, safe_interior
from isotherm.applications.earth._rasters import Raster, band_name
from isotherm.applications.earth._scenes import Scene, read_scene, split_files
from isotherm.applications.earth._water import Shore, outline_lake, touching
from isotherm.core import examples, extra, progress

CLEAR, INVENTORY = "clear", "inventory"
_MOST_HIDDEN, _GLARE, _LEAST_MARGIN, _N_WIDENINGS = 0.1, 1.25, 16, 3


@dataclass(frozen=True, eq=False)
class Lakes:
    """A row of `areas` for each lake in each image, and the `outlines` of those that were clear."""

    areas: pd.DataFrame
    outlines: Outlines
    n_unseen: int
    """The inventory's lakes that lie on none of the images."""


def measure_lakes(
    inventory: Outlines,
    images: Sequence[str | PathLike[str]],
    *,
    green: int | str | None = None,
    nir: int | str | None = None,
    name: str | None = None,
    model: Mapper | None = None,
) -> Lakes:
    """Outline each lake of an inventory in each image, whose name holds its date.

    An image may be several files, joined by "+".
    `green` and `nir` are bands, by name or counted from 1. The field `name` names the lakes.
    A `model` replaces the water index: its last class is water. Images may be on any grids.
    """
    names = inventory.column(name) if name else pd.Series(inventory.table.index + 1)
    if not names.is_unique:
        raise ValueError(f"{name!r} repeats for some lakes: {examples(names[names.duplicated()])}.")
    files = [split_files(str(own)) for own in images]
    dates = [date_of(own[0]) for own in files]
    colors = [_colors(_opened(own), green, nir) for own in files]
    rows = []
    for paths, date, bands in progress(list(zip(files, dates, colors, strict=True)), "Images"):
        image = _Image(_opened(paths), bands, inventory, model)
        about = {"date": date, "image": paths[0].name}
        rows += [{"lake": names.iloc[k]} | about | own for k, own in image.lakes()]
    if not rows:
        raise ValueError("No lake of the inventory lies on any of the images.")
    table = pd.DataFrame(rows).sort_values(["lake", "date"], ignore_index=True)
    # On a snowy or cloudy date the land is bright too, so the lake's darker dates set the level.
    land = table.groupby("lake")["land"].transform("quantile", 0.25).clip(upper=table.pop("land"))
    is_hidden = (table.pop("glare") > _GLARE * land) & (table["status"] != "no data")
    table.loc[is_hidden, "status"] = "cloud or ice"
    shapes, is_clear = table.pop("shape"), table["status"] == CLEAR
    table.loc[~is_clear, "km2"] = np.nan
    outlines = Outlines(shapes[is_clear].to_numpy(), inventory.crs, table[is_clear])
    return Lakes(table, outlines, len(names) - table["lake"].nunique())


def _opened(paths: list[Path]) -> Raster:
    """Bands of one image may differ in their size of pixel."""
    return read_scene({"image": paths}, warp=True)["image"]


def _colors(raster: Raster, green: int | str | None, nir: int | str | None) -> list[int]:
    names = [name for own in raster.layers for name in own.names]
    # Landsat's band 8 is not infrared. Its files have a band 5, and no 8A.
    is_sentinel = "B8" in names and ("B8A" in names or "B5" not in names)
    usual = ("B3", "B8") if is_sentinel else ("GREEN", "NIR")
    found = []
    for given, fallback, option in zip((green, nir), usual, ("green", "nir"), strict=True):
        text = band_name(str(given)) if given is not None else fallback
        if text.isdecimal() and 1 <= int(text) <= len(names):
            found.append(int(text) - 1)
        elif text in names:
            found.append(names.index(text))
        else:
            known = examples([own for own in names if own], 15) or "without names"
            raise ValueError(
                f"{raster.layers[0].path} has no band {given or option!r} among its "
                f"{len(names)} bands, {known}. Give its name or number with --{option}."
            )
    if found[0] == found[1]:
        raise ValueError("The green and near-infrared bands must differ.")
    return found


class _Image:
    """One date's image, with the inventory on it."""

    def __init__(
        self, raster: Raster, colors: list[int], inventory: Outlines, model: Mapper | None
    ) -> None:
        self.grid, self.crs, self.model = raster.layers[0].grid, inventory.crs, model
        self.colors, self.shapes = raster.select(colors), inventory.on(self.grid)
        self.tree = extra("shapely", "earth").STRtree(self.shapes)
        if model is not None:
            if len(names := set(model.segmenter.bands_) - {INVENTORY}) != 1:
                raise ValueError(
                    f"The model must take one image, and perhaps {INVENTORY!r}, but it takes "
                    f"{examples(model.segmenter.bands_)}."
                )
            self.scene = model.matched(Scene({names.pop(): raster}, self.grid))

    def lakes(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each lake that the image shows, by its place in the inventory."""
        for number in self._near(self.grid):
            if box := self.grid.around(self.shapes[number].bounds):
                margin = max(_LEAST_MARGIN, *((own.stop - own.start) // 2 for own in box))
                for _ in range(_N_WIDENINGS):
                    found = self._measure(number, margin)
                    if found["status"] not in ("cut off", "no water"):  # it may fill the window
                        break
                    margin *= 3
                yield number, found

    def _near(self, grid: Grid) -> list[int]:
        corners = np.array([0, 0, 1, 1]) * grid.shape[1], np.array([0, 1, 1, 0]) * grid.shape[0]
        frame = extra("shapely", "earth").Polygon(np.column_stack(grid.transform @ corners))
        return sorted(self.tree.query(frame, "intersects"))

    def _measure(self, number: int, margin: int) -> dict[str, Any]:
        window = self.grid.around(self.shapes[number].bounds, margin)
        assert window is not None
        grid, (green, nir) = self.grid.part(*window), self.colors[:, *window]
        old, is_blank = footprint(self.shapes[number], grid), np.isnan(green + nir)
        if not old.any() or is_blank[old].mean() > _MOST_HIDDEN or is_blank[~old].all():
            return {"status": "no data"} | dict.fromkeys(["km2", "land", "glare", "shape"], np.nan)
        if (
            is_blank.any()
        ):  # narrow gaps, such as Landsat 7's stripes, take their neighbours' values
            _, nearest = ndimage.distance_transform_edt(is_blank, return_indices=True)
            green, nir = green[*nearest], nir[*nearest]
        shore = self._shore(green, nir, old, window)
        others = [self.shapes[k] for k in self._near(grid) if k != number]
        taken = burn(others, np.ones(len(others)), grid) > 0 if others else np.zeros_like(old)
        mask, pixels = shore.mask, shore.pixels
        if (mask & taken & ~old).any():  # lakes that have merged share the water out
            mask = mask & (_distances(old) <= _distances(taken))
            pixels *= mask.sum() / shore.mask.sum()
        faults = {
            "no water": not mask.any(),
            "no data": is_blank[mask].sum() > _MOST_HIDDEN * mask.sum(),
            "cut off": mask[1:-1, 1:-1].sum() < mask.sum(),
        }
        return {
            "status": next(filter(faults.get, faults), CLEAR),
            "km2": pixels * grid.pixel_area() / 1e6,
            "land": np.median(green[~old & ~is_blank]),
            "glare": np.quantile(
                np.where(~mask & _is_grey(green, nir, old), green, 0)[old], 1 - _MOST_HIDDEN
            ),
            "shape": self._polygon(mask, grid),
        }

    def _shore(
        self, green: np.ndarray, nir: np.ndarray, old: np.ndarray, window: tuple[slice, slice]
    ) -> Shore:
        if self.model is None:
            return outline_lake(green, nir, old)
        segmenter = self.model.segmenter
        part = {name: own[:, *window] for name, own in self.scene.items()}
        if INVENTORY in segmenter.bands_:
            part[INVENTORY] = safe_interior(old)
        mask = touching(segmenter.predict(part, check_units=False) == segmenter.classes_[-1], old)
        return Shore(mask, float(mask.sum()))

    def _polygon(self, mask: np.ndarray, grid: Grid) -> Any:
        shapely, features = extra("shapely", "earth"), extra("rasterio.features", "earth")
        parts = features.shapes(mask.astype(np.uint8), mask, transform=grid.transform)
        whole = shapely.MultiPolygon([shapely.geometry.shape(own) for own, _ in parts])
        return moved(whole, grid.crs, self.crs)


def _is_grey(green: np.ndarray, nir: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Cloud and ice are about as bright in green as in infrared, and a dry bed is not."""
    index = (green - nir) / (green + nir).clip(1e-30)
    return index > np.clip(np.median(index[~old]) / 2, -0.06, -0.02)


def _distances(mask: np.ndarray) -> np.ndarray:
    return ndimage.distance_transform_edt(~mask)
