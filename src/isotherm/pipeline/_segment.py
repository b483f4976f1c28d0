"""Training a model of a scene's pixels, applying it, and the files of both."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from sklearn.base import clone

from isotherm import pl
from isotherm.applications import earth
from isotherm.io import output_folder, save, write_csv
from isotherm.neural import Segmenter
from isotherm.pipeline._files import write_figure, write_files, write_summary

_MOST_MODALITIES, _SHOWN = 6, 1024
_TRUE_COLOR = (["RED", "GREEN", "BLUE"], ["B4", "B3", "B2"])


@dataclass(frozen=True, eq=False)
class SceneTraining:
    """The fitted `mapper`, and the `scores` of it and its rivals on the `held` blocks."""

    mapper: earth.Mapper
    scores: pd.DataFrame | None
    held: list[Any]
    scenes: list[earth.Scene]
    labels: list[np.ndarray]

    @classmethod
    def of(
        cls,
        segmenter: Segmenter,
        scenes: Sequence[earth.Scene],
        labels: list[np.ndarray],
        class_names: dict[int, str],
        *,
        test_share: float = 0.25,
        block: int | None = None,
        compare: bool = False,
    ) -> SceneTraining:
        """Fit on the labels outside some blocks, and score there, beside a `PixelForest`.

        With `compare`, a model of each modality alone is fitted and scored too.
        """
        band_names = {
            name: getattr(own, "names", None)
            for scene in scenes[::-1]
            for name, own in scene.items()
        }
        if len(band_names) > _MOST_MODALITIES:
            raise ValueError(
                f"There are {len(band_names)} modalities, and the limit is {_MOST_MODALITIES}. "
                "Join the bands of one sensor with +, as in optical=B2.tif+B3.tif."
            )
        pixel_size = scenes[0].grid.pixel_area() ** 0.5
        linear = {
            name
            for scene in scenes
            for name, own in scene.items()
            if getattr(own, "to_decibels", False)
        }
        scenes = [earth.match(own, band_names, pixel_size, linear) for own in scenes]
        held = earth.held_out_blocks(scenes, labels, test_share, block, segmenter.random_state)
        n_bytes = sum(4 * np.prod(own.shape) for scene in scenes for own in scene.values())
        if n_bytes < min(2**31, psutil.virtual_memory().available / 4):
            scenes = [own.in_memory() for own in scenes]
        taught = earth.without(labels, held)
        is_forest = isinstance(segmenter, earth.PixelForest)
        models = {"forest" if is_forest else "network": segmenter.fit(scenes, taught)}
        names = [class_names.get(code, f"class {code}") for code in segmenter.classes_.tolist()]
        mapper = earth.Mapper(segmenter, band_names, names, pixel_size, linear)
        if not held:
            return cls(mapper, None, held, scenes, labels)
        if not is_forest:
            models["forest"] = earth.PixelForest(random_state=segmenter.random_state).fit(
                scenes, taught
            )
        for name in segmenter.bands_ if compare and len(band_names) > 1 else ():
            having = [k for k, own in enumerate(scenes) if name in own]
            alone = [{name: scenes[k][name]} for k in having], [taught[k] for k in having]
            models[f"{name} alone"] = clone(segmenter).fit(*alone)
        tables = {
            name: earth.modality_table(own, scenes, labels, held) for name, own in models.items()
        }
        scores = pd.concat(tables, names=["model"]).reset_index()
        scores["class"] = [class_names.get(code, f"class {code}") for code in scores["class"]]
        return cls(mapper, scores, held, scenes, labels)

    def summary(self) -> str:
        """The result in words."""
        bands = ", ".join(f"{name} ({n})" for name, n in self.mapper.segmenter.bands_.items())
        lines = [f"Bands: {bands}. Pixels of {self.mapper.pixel_size:.3g} m."]
        if self.scores is None:
            return "\n".join([*lines, "No block was held out, so there are no scores."])
        wide = self.scores.pivot_table("iou", ["model", "modalities"], "class", sort=False)
        title = f"Intersection over union on {len(self.held)} held-out blocks:"
        return "\n".join([*lines, title, wide.to_string(float_format="{:.3f}".format)])

    def figure(self) -> Figure:
        """Part of one scene with its labels and the model's, and the scores."""
        number, rows, columns = self.held[0] if self.held else (0, slice(0, 0), slice(0, 0))
        scene, labels = self.scenes[number], self.labels[number]
        corner = [
            max(0, min(own.start, size - _SHOWN))
            for own, size in zip((rows, columns), labels.shape, strict=True)
        ]
        window = [slice(start, start + _SHOWN) for start in corner]
        part = {name: own[:, *window] for name, own in scene.items()}
        figure, first = Figure((13, 10), layout="constrained"), next(iter(part))
        axes = figure.subplots(2, 2).ravel()
        colors = _color_bands(self.mapper.band_names[first], len(part[first]))
        pl.scene(part[first][colors], ax=axes[0]).set_title(first, parse_math=False)
        legend, found = self.mapper.legend(), self.mapper.segmenter.predict(part, check_units=False)
        pl.class_map(labels[*window], legend, ax=axes[1]).set_title(
            "Labels, with held-out blocks framed"
        )
        pl.class_map(found, legend, ax=axes[3]).set_title("Predicted")
        for _, rows, columns in (own for own in self.held if own[0] == number):
            place = columns.start - corner[1] - 0.5, rows.start - corner[0] - 0.5
            for ax in axes[1::2]:
                size = columns.stop - columns.start, rows.stop - rows.start
                ax.add_artist(Rectangle(place, *size, fill=False, linewidth=1.2))
        if self.scores is None:
            axes[2].remove()
        else:
            pl.modality_scores(self.scores, ax=axes[2])
        return figure

    def write(self, folder: Path, overwrite: bool) -> list[Path]:
        """Write the model, the scores, the picture and the summary."""
        writers: dict[str, Any] = {
            "model.isotherm": partial(save, self.mapper),
            "picture.png": partial(write_figure, self.figure),
            "summary.txt": partial(write_summary, self.summary()),
        }
        if self.scores is not None:
            writers["scores.csv"] = partial(write_csv, self.scores)
        return write_files(writers, folder, overwrite, owned=["scores.csv"])


def write_segmented(
    mapper: earth.Mapper,
    scene: earth.Scene,
    folder: Path,
    overwrite: bool,
    *,
    check_units: bool = True,
) -> tuple[pd.DataFrame, list[Path]]:
    """Write a scene's classes, probabilities, areas and picture. Return the areas and the files."""
    paths = ["classes.tif", "probabilities.tif", "areas.csv", "picture.png"]
    with output_folder(folder, overwrite) as staged:
        classes, probabilities, table, picture = (staged / name for name in paths)
        areas, preview = mapper.write(scene, classes, probabilities, check_units=check_units)
        write_csv(areas, table)
        write_figure(partial(_beside, mapper, scene, preview), picture)
    return areas, [folder / name for name in sorted(paths)]


def _beside(mapper: earth.Mapper, scene: earth.Scene, preview: np.ndarray) -> Figure:
    name, image = next(iter(scene.items()))
    if isinstance(image, earth.Raster):
        image = image.select(_color_bands(image.names, image.shape[0]))
    step = earth.preview_step(scene.grid.shape)
    tops = range(0, scene.grid.shape[0], 128 * step)
    small = np.hstack(
        [image[:, top : top + 128 * step, :][:, ::step, ::step].copy() for top in tops]
    )
    figure = Figure((13, 5.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    pl.scene(small, ax=left).set_title(name, parse_math=False)
    pl.class_map(preview, mapper.legend(), ax=right).set_title("Predicted")
    return figure


def _color_bands(names: pd.Index | None, n_bands: int) -> list[int]:
    for wanted in _TRUE_COLOR:
        if names is not None and set(wanted) <= set(names):
            return list(map(list(names).index, wanted))
    return list(range(min(3, n_bands)))
