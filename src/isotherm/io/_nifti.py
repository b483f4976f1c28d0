"""NIfTI volumes on one grid."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from isotherm.core import check_memory, extra
from isotherm.io._reading import Refusal, existing, reading

ENDING = re.compile(r"(?i)\.(nii|img|hdr)(\.gz)?$")


@dataclass(frozen=True, eq=False)
class Volumes:
    """`values` as volumes by three axes, on the grid of `affine`; and each one's file."""

    values: np.ndarray
    affine: np.ndarray
    paths: list[Path]
    space: int

    @property
    def names(self) -> list[str]:
        """A name for each volume, for messages."""
        counts = Counter(self.paths)
        return [
            name + f" (volume {i - self.paths.index(path) + 1})" * (counts[path] > 1)
            for i, (path, name) in enumerate(zip(self.paths, short_names(self.paths), strict=True))
        ]

    def without(self, path: Path) -> Volumes:
        """All but one file's, such as a mask that lies among the maps."""
        kept = [i for i, own in enumerate(self.paths) if not own.samefile(path)]
        if len(kept) in (0, len(self.paths)):
            return self
        return Volumes(self.values[kept], self.affine, [self.paths[i] for i in kept], self.space)

    def write(self, volume: np.ndarray, path: Path, intent: tuple[Any, ...] = ("none",)) -> None:
        """Save a volume on this grid, with NIfTI's name and parameters for what it holds."""
        values = volume if volume.dtype == np.uint8 else volume.astype(np.float32)
        image = extra("nibabel", "imaging").Nifti1Image(values, self.affine)
        image.set_sform(self.affine, self.space)
        image.header.set_xyzt_units("mm")
        image.header.set_intent(*intent)
        image.to_filename(path)

    def upright(self, volume: np.ndarray) -> tuple[np.ndarray, tuple[float, ...]]:
        """A volume with axes that run to the right, front and top; and its voxels' sizes."""
        nibabel = extra("nibabel", "imaging")
        image = nibabel.as_closest_canonical(nibabel.Nifti1Image(volume.astype(float), self.affine))
        return image.get_fdata(), image.header.get_zooms()


def natural_key(path: Path) -> list[Any]:
    """For sorting, with 2 before 10."""
    return [int(x) if i % 2 else x.lower() for i, x in enumerate(re.split(r"(\d+)", str(path)))]


def short_names(paths: list[Path]) -> list[str]:
    """Files' names, with as many of their folders as it takes to tell them apart."""
    if len({own.name for own in paths}) == len(set(paths)):
        return [own.name for own in paths]
    root = os.path.commonpath([own.absolute() for own in paths])
    return [own.absolute().relative_to(root).as_posix() for own in paths]


def read_volumes(inputs: Iterable[str | PathLike[str]], like: Volumes | None = None) -> Volumes:
    """Read 3-D or 4-D NIfTI files, or folders of them, on one grid, or on that of `like`."""
    nibabel, images = extra("nibabel", "imaging"), {}
    for path in (path for given in inputs for path in _files(existing(given))):
        if path in images:
            raise ValueError(f"{path} is given twice.")
        with reading(path, "a NIfTI image"):
            images[path] = image = nibabel.load(path)
            if not 2 <= image.ndim <= 4:
                raise Refusal(
                    f"it has {image.ndim} dimensions, and must have 3, or 4 for several maps."
                )
    if not images:
        raise ValueError("Give NIfTI files, or a folder of them.")
    source, first = next(iter(images.items()))
    shape, affine = (*first.shape, 1)[:3], first.affine
    if like is not None:
        source, shape, affine = like.paths[0], like.values.shape[1:], like.affine
    paths = [path for path, image in images.items() for _ in range((*image.shape, 1, 1)[3])]
    check_memory(12.0 * len(paths) * np.prod(shape, dtype=float), "Reading the maps", "Crop them.")
    values, count = np.empty((len(paths), *shape), np.float32), 0
    for path, image in images.items():
        if (own := (*image.shape, 1)[:3]) != shape or not np.allclose(
            image.affine, affine, 0, 1e-3
        ):
            cause = f"has {own} voxels, not {shape}" if own != shape else "lies elsewhere in space"
            raise ValueError(
                f"{path} is on a different grid from {source}: it {cause}. Resample it."
            )
        with reading(path, "a NIfTI image"):
            found = np.moveaxis(image.get_fdata("unchanged", np.float32).reshape(*shape, -1), -1, 0)
        values[count : count + len(found)], count = found, count + len(found)
    return Volumes(values, affine, paths, int(dict(first.header).get("sform_code", 0)) or 2)


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = [own for own in path.iterdir() if ENDING.search(own.name) and own.name[0] != "."]
    if not (found := [own for own in found if ".hdr" not in own.name.lower()]):
        raise ValueError(f"{path} holds no NIfTI file.")
    return sorted(found, key=natural_key)
