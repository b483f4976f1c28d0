"""Lakes in a series of images, found from an old inventory (after Ortiz et al. 2022)."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from isotherm.applications.earth._grid import Grid
from isotherm.applications.earth._mapper import Mapper
from isotherm.applications.earth._outlines import Outlines, burn, footprint, moved, safe_interior
from isotherm.applications.earth._rasters import Layer, Raster
from isotherm.applications.earth._scenes import Scene
from isotherm.applications.earth._water import Shore, outline_lake, touching
from isotherm.core import examples, extra, progress

CLEAR, INVENTORY = "clear", "inventory"
_MOST_HIDDEN, _GLARE, _LEAST_MARGIN, _N_WIDENINGS = 0.1, 2, 16, 3
_DATES = {
    r"(?<!\d)(?:19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d(?!\d)": "%Y%m%d",
    r"(?<=^L[CEMOT]\d{7})\d{7}": "%Y%j",  # Landsat's older names
    r"(?<!\d)(?:19|20)\d\d[-_.][01]\d(?![-_.]?\d)": "%Y%m",
    r"(?<!\d)(?<!\d[-_.]\d\d[-_.])(?:19|20)\d\d(?![-_.]?\d)": "%Y",
}


@dataclass(frozen=True, eq=False)
class Lakes:
    """A row of `areas` for each lake in each image, and the `outlines` of those that were clear."""

    areas: pd.DataFrame
    outlines: Outlines


def date_of(path: str | PathLike[str]) -> pd.Timestamp:
    """The first date in a file's name, with the year first.

    Examples
    --------
    >>> str(date_of("S2B_MSIL2A_20211030T044919_N0301.tif").date())
    '2021-10-30'
    """
    for pattern, spelling in _DATES.items():
        for text in re.findall(pattern, Path(path).stem):
            date = pd.to_datetime(re.sub(r"\D", "", text), format=spelling, errors="coerce")
            if pd.notna(date):
                return date
    raise ValueError(f"The name of {path} has no date with the year first, such as 2021-10-30.")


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

    `green` and `nir` are bands, by name or counted from 1. The field `name` names the lakes.
    A `model` replaces the water index: its last class is water. Images may be on any grids.
    """
    names = inventory.column(name) if name else pd.Series(inventory.table.index + 1)
    if not names.is_unique:
        raise ValueError(f"{name!r} repeats for some lakes: {examples(names[names.duplicated()])}.")
    dates = list(map(date_of, images))
    colors = [_colors(Layer.of(path, None), green, nir) for path in images]
    rows = []
    for path, date, bands in progress(list(zip(images, dates, colors, strict=True)), "Images"):
        image = _Image(Raster.of([Layer.of(path, None)]), bands, inventory, model)
        about = {"date": date, "image": Path(path).name}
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
    return Lakes(table, Outlines(shapes[is_clear].to_numpy(), inventory.crs, table[is_clear]))


def _colors(layer: Layer, green: int | str | None, nir: int | str | None) -> list[int]:
    names = [re.sub(r"^B0", "B", (own or "").strip().upper()) for own in layer.names]
    # Landsat's band 8 is not infrared, and only Sentinel-2 has an 8A.
    usual = ("B3", "B8") if "B8A" in names else ("GREEN", "NIR")
    found = []
    for given, fallback, option in zip((green, nir), usual, ("green", "nir"), strict=True):
        text = re.sub(r"^B0", "B", str(given).upper()) if given is not None else fallback
        if text.isdecimal() and 1 <= int(text) <= len(names):
            found.append(int(text) - 1)
        elif text in names:
            found.append(names.index(text))
        else:
            known = examples([own for own in layer.names if own], 15) or "without names"
            raise ValueError(
                f"{layer.path} has no band {given or option!r} among its {len(names)} bands, "
                f"{known}. Give its name or number with --{option}."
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
                    if found["status"] != "cut off":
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
            "glare": np.quantile(np.where(mask, 0, green)[old], 1 - _MOST_HIDDEN),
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


def _distances(mask: np.ndarray) -> np.ndarray:
    return ndimage.distance_transform_edt(~mask)
