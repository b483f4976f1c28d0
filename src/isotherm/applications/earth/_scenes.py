"""Scenes and their labels, from files."""

import math
import re
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from isotherm.applications.earth._grid import Grid
from isotherm.applications.earth._outlines import SUFFIXES, burn, read_outlines
from isotherm.applications.earth._rasters import Layer, Raster
from isotherm.core import blocks, check_memory, examples
from isotherm.io import read_labels
from isotherm.neural import as_label_image

type Source = str | PathLike[str]

LABELS = "labels"
_RADAR = re.compile(r"(?i)radar|(?<![a-z])(sar|s1|sentinel.?1)(?![a-z\d])")
_POLARISATIONS = ("HH", "HV", "VH", "VV")


class Scene(dict[str, Any]):
    """Each modality's image by its name, and the `grid` that they share."""

    def __init__(self, images: Mapping[str, Any], grid: Grid) -> None:
        super().__init__(images)
        self.grid = grid

    def in_memory(self) -> Scene:
        """With the images as arrays."""
        read = {name: own.in_memory() for name, own in self.items() if isinstance(own, Raster)}
        return Scene(self | read, self.grid)


def read_scene(
    sources: Mapping[str, Source | Sequence[Source]],
    *,
    warp: bool = False,
    pixel_size: float | None = None,
) -> Scene:
    """Open each modality's files, whose bands are stacked. Pixels are read when they are needed.

    All must be on the first image's grid, unless `warp` resamples them onto it, with pixels of
    `pixel_size` metres if that is given. Radar in linear units becomes decibels. A file of
    outlines becomes a mask of their safe interiors.
    """
    files = {
        name: [Path(path) for path in ([own] if isinstance(own, str | PathLike) else own)]
        for name, own in sources.items()
    }
    first = next((path for own in files.values() for path in own if not _has_outlines(path)), None)
    if first is None:
        raise ValueError("A scene needs at least one image.")
    grid, images = Layer.of(first, None).grid, dict[str, Any]()
    if warp and pixel_size and abs(np.log(factor := pixel_size / grid.pixel_area() ** 0.5)) > 0.1:
        grid = grid.coarser(factor)
    for name, paths in files.items():
        if all(map(_has_outlines, paths)):
            images[name] = np.stack([read_outlines(path).interiors(grid) for path in paths])
            continue
        raster = Raster.of([Layer.of(path, grid, "bilinear" if warp else None) for path in paths])
        is_polarised = raster.names is not None and raster.names.isin(_POLARISATIONS).all()
        images[name] = raster.as_backscatter() if is_polarised or _RADAR.search(name) else raster
    return Scene(images, grid)


def read_classes(
    paths: Sequence[Source], grids: Sequence[Grid], *, field: str | None = None, warp: bool = False
) -> tuple[list[np.ndarray], dict[int, str]]:
    """Read each scene's labels onto its grid, and the names of any classes that have one.

    A file is an image of whole numbers, or outlines, with class 0 outside them. Inside, the class
    is the value of `field`, or 1. Unlabelled pixels are -1.
    """
    check_memory(sum(8 * math.prod(own.shape) for own in grids), "Holding the labels", "Crop them.")
    outlines = {path: read_outlines(path) for path in set(paths) if _has_outlines(Path(path))}
    if field and not outlines:
        raise ValueError(f"The labels are an image, which has no field {field!r}.")
    values = {
        path: own.column(field) if field else pd.Series(1, own.table.index)
        for path, own in outlines.items()
    }
    names, every = {}, pd.concat(values.values()) if values else pd.Series(dtype=int)
    if not pd.api.types.is_numeric_dtype(every):
        names = dict(enumerate(["background", *sorted(every.astype(str).unique())]))
        codes = {name: code for code, name in names.items()}
        values = {path: own.astype(str).map(codes) for path, own in values.items()}
    images = []
    for path, grid in zip(paths, grids, strict=True):
        if path not in outlines:
            images.append(_read_label_image(path, grid, warp))
            continue
        numbers = as_label_image(values[path].to_numpy(), values[path].shape)
        images.append(burn(outlines[path].on(grid), numbers, grid))
    if outlines and not any(own.any() for own in images):
        raise ValueError(f"No outline of {examples(map(str, outlines))} lies on the images.")
    return images, names


def read_scene_table(path: Source) -> list[dict[str, list[Path]]]:
    """Read a row a scene, with a column of files for each modality, and one called labels.

    Paths start from the table's folder, and "+" joins the files of one modality.
    """
    table = read_labels(path).rename(columns=lambda title: title.strip().lower())
    if LABELS not in table or table[LABELS].isna().any() or not table.columns.is_unique:
        raise ValueError(
            f"{path} needs a file in every row of a column called labels, and one column for each "
            f"modality. It has the columns {examples(table.columns)}."
        )
    return [
        {name: split_files(text, Path(path).parent) for name, text in row.dropna().items()}
        for _, row in table.iterrows()
    ]


def split_files(text: str, folder: Path = Path()) -> list[Path]:
    """The files that "+" joins, unless the whole is a file's name."""
    parts = [text] if (folder / text).exists() else text.split("+")
    return [folder / Path(own.strip()).expanduser() for own in parts]


def _has_outlines(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def _read_label_image(path: Source, grid: Grid, warp: bool) -> np.ndarray:
    layer = Layer.of(path, grid, "nearest" if warp else None)
    if len(layer.numbers) > 1:
        raise ValueError(f"{path} has {len(layer.numbers)} bands, but labels have one.")
    parts = (layer.read(rows, slice(None))[0] for rows in blocks(grid.shape[0], 512))
    return np.vstack([as_label_image(own, own.shape) for own in parts])
