"""A model of pixels, with what it assumes of the files that it is given."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from isotherm.applications.earth._rasters import Raster, create_raster
from isotherm.applications.earth._scenes import Scene
from isotherm.core import align
from isotherm.neural import Segmenter

_MOST_STRETCH, _PREVIEW = 1.5, 1000


@dataclass(frozen=True, eq=False)
class Mapper:
    """A fitted `segmenter`, the names of its bands and classes, and its pixels' size in metres.

    `linear` names the radar that came in linear units, and not in decibels.
    """

    segmenter: Segmenter
    band_names: dict[str, pd.Index | None]
    class_names: list[str]
    pixel_size: float
    linear: set[str] = field(default_factory=set)

    def matched(self, scene: Scene) -> Scene:
        """The scene with its bands in the order of training, if its pixels are of a like size."""
        return match(scene, self.band_names, self.pixel_size, self.linear)

    def write(
        self, scene: Scene, classes: Path, probabilities: Path, *, check_units: bool = True
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """Write both GeoTIFFs, a strip at a time. Return each class's area, and a small preview."""
        model, grid = self.segmenter, scene.grid
        strips, step = (
            model.strips(self.matched(scene), check_units=check_units),
            preview_step(grid.shape),
        )
        dtype, nodata = (np.uint8, 255) if model.classes_.max() < 255 else (np.int16, -1)
        counts, areas = np.zeros(len(model.classes_), int), np.zeros(len(model.classes_))
        preview = []
        with ExitStack() as files:
            hard = files.enter_context(create_raster(classes, grid, ["class"], dtype, nodata))
            soft = create_raster(probabilities, grid, self.class_names, np.float32, np.nan)
            files.enter_context(soft)
            hard.update_tags(1, **{f"CLASS_{k}": v for k, v in self.legend().items()})
            for rows, shares in strips:
                found, window = (
                    model.classes_of(shares),
                    ((rows.start, rows.stop), (0, grid.shape[1])),
                )
                hard.write(found.astype(dtype), 1, window=window)
                # Steps of 1/1024 are finer than any model is right, and compress well.
                soft.write(np.round(shares * 1024).astype(np.float32) / 1024, window=window)
                own = np.array([np.count_nonzero(found == k) for k in model.classes_])
                counts += own
                areas += own * grid.part(rows, slice(0, grid.shape[1])).pixel_area() / 1e6
                preview.append(found[-rows.start % step :: step, ::step].copy())
        if not counts.any():
            raise ValueError("The images hold no data: every pixel is marked as missing.")
        table = {"code": model.classes_, "class": self.class_names, "pixels": counts, "km2": areas}
        return pd.DataFrame(table), np.vstack(preview)

    def legend(self) -> dict[int, str]:
        """Each class's name, by its code."""
        return dict(zip(self.segmenter.classes_.tolist(), self.class_names, strict=True))


def match(
    scene: Scene, band_names: dict[str, pd.Index | None], pixel_size: float, linear: set[str]
) -> Scene:
    """Order each modality's bands by these names, where it has names too."""
    size = scene.grid.pixel_area() ** 0.5
    if not 1 / _MOST_STRETCH < size / pixel_size < _MOST_STRETCH:
        raise ValueError(
            f"The pixels measure {size:.3g} m, but the model's measure {pixel_size:.3g} m. Pass "
            "--warp to resample them."
        )
    ordered = {}
    for name, own in scene.items():
        if isinstance(own, Raster):
            if name in band_names and own.to_decibels != (name in linear):
                raise ValueError(
                    f"{name!r} is linear in one scene and in decibels in another, and linear could "
                    "mean power or amplitude. Give it as in training."
                )
            order = align(own.names, band_names.get(name), repr(name), "band")
            ordered[name] = own.select(np.arange(own.shape[0])[order].tolist())
    return Scene(scene | ordered, scene.grid)


def preview_step(shape: tuple[int, int]) -> int:
    """Every so many pixels make a picture."""
    return -(-max(shape) // _PREVIEW)
