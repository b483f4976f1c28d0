"""Images of one place by several sensors, and the crops that models learn from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from isotherm.core import blocks, examples

MAX_CLASSES = 64
UNLABELLED = -1
_CENTERS_OF_A_CLASS, _BLOCK_PIXELS = 20_000, 2**22


@dataclass(frozen=True, eq=False)
class Scene:
    """Each modality's image: anything of bands by rows by columns that can be sliced."""

    images: dict[str, Any]
    shape: tuple[int, int]

    @classmethod
    def of(cls, given: Any) -> Scene:
        """Check a dict of images. One of a single band may have two axes."""
        if not isinstance(given, Mapping):
            raise TypeError(
                "A scene is a dict from each modality's name to its image, such as "
                f"{{'optical': array}}, not {type(given).__name__}."
            )
        images = {
            name: np.asanyarray(own)[None] if np.ndim(own) == 2 else own
            for name, own in given.items()
            if own is not None
        }
        if not images:
            raise ValueError("The scene has no image.")
        shapes = {name: tuple(np.shape(own)) for name, own in images.items()}
        if len({own[1:] for own in shapes.values()}) > 1 or any(
            len(own) != 3 or not all(own) for own in shapes.values()
        ):
            listed = ", ".join(f"{name!r} is {own}" for name, own in shapes.items())
            raise ValueError(f"Images must be bands by rows by columns, on one grid, but {listed}.")
        _, height, width = next(iter(shapes.values()))
        return cls(images, (height, width))

    def window(self, bands: dict[str, int], rows: slice, columns: slice) -> np.ndarray:
        """The bands of all these modalities, as float32, with NaN where there is no data."""
        size = len(range(self.shape[0])[rows]), len(range(self.shape[1])[columns])
        values = np.full((sum(bands.values()), *size), np.nan, np.float32)
        for name, span in spans(bands).items():
            if name in self.images:
                part = self.images[name][:, rows, columns]
                values[span] = part
                if np.ma.is_masked(part):
                    values[span][part.mask] = np.nan
        return values


def some_rows(image: Any) -> np.ndarray:
    """Bands by the pixels of a few rows, spread over an image."""
    height = image.shape[1]
    tops = range(height // 32, height, height // 16 + 1)
    rows = np.ma.hstack([image[:, top : top + 1, :] for top in tops]).astype(float)
    return np.ma.filled(rows, np.nan).reshape(len(rows), -1)


def spans(bands: dict[str, int]) -> dict[str, slice]:
    """Where each modality's bands stand among all."""
    ends = np.cumsum(list(bands.values())).tolist()
    return {name: slice(end - n, end) for (name, n), end in zip(bands.items(), ends, strict=True)}


def as_label_image(labels: Any, shape: Sequence[int]) -> np.ndarray:
    """Whole numbers, with `UNLABELLED` in place of what is negative, NaN or masked."""
    values = np.asanyarray(labels)
    if values.shape != tuple(shape):
        raise ValueError(
            f"The labels have the shape {values.shape}, and the images {tuple(shape)}."
        )
    if values.dtype.kind not in "biuf":
        raise ValueError(f"Labels must be whole numbers, not {values.dtype}.")
    known = np.ma.filled(values >= 0, False)
    found = np.where(known, np.ma.getdata(values), 0)
    if found.max() > np.iinfo(np.int16).max or (found.dtype.kind == "f" and (found % 1).any()):
        raise ValueError(
            f"Labels must be whole numbers up to 32,767, but they reach {found.max():g} or hold "
            "fractions. Mark unlabelled pixels with a negative number."
        )
    return np.where(known, found.astype(np.int16), np.int16(UNLABELLED))


class Crops:
    """Squares of labelled scenes. Half are found at random, and half from each class alike."""

    def __init__(self, scenes: Any, labels: Any, rng: np.random.Generator) -> None:
        if not isinstance(scenes, list | tuple):
            scenes, labels = [scenes], [labels]
        if len(scenes) != len(labels) or not scenes:
            raise ValueError(f"There are {len(scenes)} scenes, but {len(labels)} label images.")
        self.scenes, self.rng = list(map(Scene.of, scenes)), rng
        self.labels = [
            as_label_image(own, scene.shape) for own, scene in zip(labels, self.scenes, strict=True)
        ]
        self.bands: dict[str, int] = {}
        for name, image in (item for scene in self.scenes for item in scene.images.items()):
            if self.bands.setdefault(name, image.shape[0]) != image.shape[0]:
                raise ValueError(
                    f"{name!r} has {self.bands[name]} bands in one scene, and {image.shape[0]} in "
                    "another."
                )
        self._find_centers()

    def _find_centers(self) -> None:
        parts = [
            (number, rows.start, own[rows])
            for number, own in enumerate(self.labels)
            for rows in blocks(len(own), _BLOCK_PIXELS // own.shape[1])
        ]
        counts = np.zeros(2**15, int)
        for *_, own in parts:
            counts += np.bincount(own[own >= 0], minlength=len(counts))
        self.classes = np.flatnonzero(counts)
        if not 2 <= len(self.classes) <= MAX_CLASSES:
            raise ValueError(
                f"The labels must hold from 2 to {MAX_CLASSES} classes, but they hold "
                f"{len(self.classes):,}: {examples(self.classes.tolist()) or 'none'}."
            )
        # The last entries are for the unlabelled, which index -1 finds.
        self._codes = np.full(len(counts) + 1, UNLABELLED)
        self._codes[self.classes] = np.arange(len(self.classes))
        chances = np.append(_CENTERS_OF_A_CLASS / counts.clip(1), 0).astype(np.float32)
        found = []
        for number, top, own in parts:
            rows, columns = np.nonzero(self.rng.random(own.shape, np.float32) < chances[own])
            found.append([np.full(len(rows), number), rows + top, columns, own[rows, columns]])
        *self._centers, classes = np.hstack(found)
        shares = (counts[classes] / counts.sum() + 1 / len(self.classes)) / 2
        self._cumulated = np.cumsum(shares / np.bincount(classes)[classes])

    def draw(self, n: int, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Crops by bands by rows by columns, and each pixel's position among the classes."""
        values = np.full((n, sum(self.bands.values()), size, size), np.nan, np.float32)
        codes = np.full((n, size, size), UNLABELLED)
        picks = self._cumulated.searchsorted(self.rng.random(n) * self._cumulated[-1])
        for place, pick in enumerate(picks):
            number, *center = (int(own[pick]) for own in self._centers)
            scene = self.scenes[number]
            # The pixel may fall anywhere in the crop, or its place would give its class away.
            corner = (center - self.rng.integers(size, size=2)).clip(0)
            corner = np.minimum(corner, np.subtract(scene.shape, size).clip(0))
            rows, columns = (slice(start, start + size) for start in corner.tolist())
            labels = self.labels[number][rows, columns]
            height, width = labels.shape
            codes[place, :height, :width] = self._codes[labels]
            values[place, :, :height, :width] = scene.window(self.bands, rows, columns)
        return values, codes

    def drop_modalities(self, values: np.ndarray, chance: float) -> None:
        """With that chance, leave a crop only some of the modalities that it has."""
        places = list(spans(self.bands).values())
        for crop in values:
            present = [span for span in places if np.isfinite(crop[span]).any()]
            if len(present) > 1 and self.rng.random() < chance:
                for number in self.rng.permutation(len(present))[
                    self.rng.integers(1, len(present)) :
                ]:
                    crop[present[number]] = np.nan
